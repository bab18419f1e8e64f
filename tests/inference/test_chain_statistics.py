"""r-hat and ESS for many quantities at once are ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from uqzoo.inference.chain_statistics import chain_statistics


@pytest.mark.parametrize(("chains", "draws"), [(4, 500), (3, 101), (2, 4), (2, 13), (1, 200)])
def test_they_are_those_of_arviz(chains, draws):
    noise = np.random.default_rng(0).normal(size=(60, chains, draws))
    memories = np.linspace(-0.9, 0.999, len(noise))
    table = np.array(
        [signal.lfilter([1], [1, -m], e) for m, e in zip(memories, noise, strict=True)]
    )
    table[::5] = table[::5].round()  # ties
    table[1, 0] += 3
    table[2, 0] *= 5
    table[3] = 1.0
    table[4, 0, 2] = np.nan
    compared = table if chains > 1 else table.reshape(len(table), 2, -1)
    with np.errstate(invalid="ignore", divide="ignore"):
        expected = [
            array_stats.rhat(compared),
            array_stats.ess(table, method="bulk"),
            array_stats.ess(table, method="tail", prob=(0.05, 0.95)),
        ]
    np.testing.assert_allclose(chain_statistics(table), expected, rtol=1e-8)
