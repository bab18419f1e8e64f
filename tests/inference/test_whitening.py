"""Affine whitening and the skew correction are exact changes of variable."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime

from uqzoo.inference.density.log_density import Density
from uqzoo.inference.reparameterisation import whitening
from uqzoo.models import Linear


def test_compiled_changes_of_variable_match_numpy(sine):
    density, rng = Density(Linear().build(*sine())), np.random.default_rng(0)
    centre, skew, v, *root = rng.uniform(-0.8, 0.8, (density.size + 3, density.size))
    space = whitening.SkewCorrected(
        whitening.Affine(whitening.Identity(density), centre, np.array(root).T), skew
    )
    np.testing.assert_allclose(np.hstack(space.callback(v)), np.hstack(space(v)), rtol=1e-10)


def test_the_skew_correction_is_an_exact_change_of_variable_that_evens_the_tails():
    def density(x):  # of the log of a unit exponential, and of its mirror image
        signs = np.array([1, -1])
        return (signs * x - np.exp(signs * x)).sum(), signs * (1 - np.exp(signs * x))

    start = np.array([0.7, -3.0])
    space, [v] = whitening.correct_skew(whitening.Identity(density), [start])
    np.testing.assert_allclose(space.forward(v)[0], start)
    np.testing.assert_allclose(space(v)[1], approx_fprime(v, lambda u: space(u)[0]), atol=1e-4)
    assert space(v)[0] == pytest.approx(density(start)[0] + space.forward(v)[1])
    axis = np.linspace(-15, 15, 61)
    mass = np.exp([[space(np.array([a, b]))[0] for b in axis] for a in axis]) / 4
    assert mass.sum() == pytest.approx(1, abs=1e-4)
    for margin in (mass.sum(axis=0), mass.sum(axis=1)):
        skewness = stats.rv_discrete(values=(axis, margin / margin.sum())).stats(moments="s")
        assert abs(skewness) < stats.gumbel_r.stats(moments="s") / 2
