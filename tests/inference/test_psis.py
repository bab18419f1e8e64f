"""Pareto smoothing, on ratios whose tail is known."""

import numpy as np
import pytest
from scipy import stats

from uqzoo.inference.psis import smooth


@pytest.mark.parametrize("shape", [0.3, 0.9])
def test_smoothing_finds_the_tail_of_pareto_ratios_and_keeps_their_order(shape):
    ratios = stats.pareto(1 / shape).ppf((np.arange(4000) + 0.5) / 4000)
    [weights], [k] = smooth(np.log(ratios)[None])
    assert k == pytest.approx(shape, abs=0.05)
    np.testing.assert_allclose(np.diff(weights[:3000]), np.diff(np.log(ratios[:3000])))
    assert np.exp(weights).sum() == pytest.approx(1)
