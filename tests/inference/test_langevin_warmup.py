"""The Langevin warm-up, on a density that is known."""

import numpy as np
import pymc as pm

from uqzoo.contract.plan import WarmUp
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.samplers.langevin_warmup import Warmer


def test_the_warm_up_reaches_the_typical_set_and_gives_stiff_parameters_short_steps():
    sds = np.repeat([0.01, 1.0], [20, 180])
    with pm.Model() as program:
        pm.Normal("x", 1, sds)
    density, rng = Density(program), np.random.default_rng(0)
    point, steps = Warmer.of(density, WarmUp())(np.zeros(200), 60, rng, int)
    # Unadjusted steps run a little warm, but neither stay at the mode nor fly off.
    assert 0.5 < np.mean(((point - 1) / sds) ** 2) < 2
    assert steps[:20].max() < steps[20:].min() / 10
