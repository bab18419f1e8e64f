"""NUTS on an emulator, against densities whose quantiles are known."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.optimize import approx_fprime

from uqzoo.base.progress import SILENT
from uqzoo.inference.emulator import Emulator
from uqzoo.inference.reparameterisation.whitening import Affine, Identity
from uqzoo.inference.samplers.emulated_nuts import EmulatedNuts
from uqzoo.inference.samplers.nuts import Sampler


def ridge(point):
    """A Gumbel coordinate, and a second on a curved ridge."""
    a, b = point
    miss = (b - np.tanh(a) * a) / 0.5
    by_a = np.exp(-a) - 1 + miss / 0.5 * (np.tanh(a) + a * (1 - np.tanh(a) ** 2))
    return -a - np.exp(-a) - miss**2 / 2, np.array([by_a, -miss / 0.5])


def ridge_levels(a, b):
    return stats.gumbel_r.cdf(a), stats.norm.cdf(b, np.tanh(a) * a, 0.5)


def funnel(point):
    a, b = point
    return -(a**2 + b**2 * np.exp(-a) + a) / 2, np.array(
        [-a + (b**2 * np.exp(-a) - 1) / 2, -b * np.exp(-a)]
    )


def funnel_levels(a, b):
    return stats.norm.cdf(a), stats.norm.cdf(b, 0, np.exp(a / 2))


def sample(taught, sampled, draws):
    """Chains on `sampled`, with an emulator of `taught`."""
    sampler = Sampler(draws=0, tune=40, max_depth=6, target_accept=0.8, cores=1, progress=SILENT)
    nuts = EmulatedNuts(taught, sampled, sampler, np.random.default_rng(0))
    assert nuts.learn(Affine(Identity(taught), np.zeros(2), np.eye(2)), [np.zeros(2)] * 4)
    return nuts.run(draws, "")


def assert_uniform(each):
    for pit in each:
        for level in (0.02, 0.2, 0.5, 0.8, 0.98):
            below = 1.0 * (pit < level)
            se = np.sqrt(level * (1 - level) / array_stats.ess(below, method="mean"))
            assert below.mean() == pytest.approx(level, abs=4 * se)
            assert se < 0.02


@pytest.mark.parametrize(
    ("density", "levels"), [(ridge, ridge_levels), (funnel, funnel_levels)], ids=["ridge", "funnel"]
)
def test_draws_have_the_true_quantiles(density, levels):
    chains = sample(density, density, 700)
    assert_uniform(levels(*np.moveaxis(chains.points, 2, 0)))
    assert chains.stats["lp"][0, -1] == density(chains.points[0, -1])[0]


def test_a_wrong_emulator_changes_only_the_efficiency():
    def shifted(point):
        return funnel(point - [0.5, 0.0])

    chains = sample(shifted, funnel, 1000)
    assert chains.stats["acceptance_rate"].mean() < 0.85
    assert_uniform(funnel_levels(*np.moveaxis(chains.points, 2, 0)))


def test_a_cliff_that_the_emulator_lacks_shows_as_divergences():
    def walled(point):
        return (-np.inf, np.zeros(2)) if point[1] > 2.5 else funnel(point)

    assert sample(funnel, walled, 200).stats["diverging"].any()


def test_the_emulator_passes_through_its_points_and_has_its_own_gradient():
    points = np.random.default_rng(0).normal(size=(12, 2))
    values, gradients = map(np.array, zip(*map(funnel, points), strict=True))
    emulator = Emulator(points, values, gradients)
    found = emulator.flattened(1e4)(points[values.argmax()])
    assert found[0] == pytest.approx(values.max(), abs=0.01)
    np.testing.assert_allclose(found[1], gradients[values.argmax()], atol=0.02)
    flattened = emulator.flattened(3.0)
    for point in np.array([[0.3, -0.4], [4.0, 9.0]]):
        expected = approx_fprime(point, lambda at: flattened(at)[0], 1e-5)
        np.testing.assert_allclose(flattened(point)[1], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_second_mode_in_which_chains_start_is_not_lost(seed):
    far = np.array([10.6, 10.6, 0.0, 0.0])

    def two_modes(point):
        offsets = np.array([point, point - far])
        each = np.log([0.7, 0.3]) - (offsets**2).sum(axis=1) / 2
        logp = np.logaddexp(*each)
        return logp, -np.exp(each - logp) @ offsets

    rng = np.random.default_rng(seed)
    sampler = Sampler(draws=0, tune=60, max_depth=6, target_accept=0.8, cores=1, progress=SILENT)
    nuts = EmulatedNuts(two_modes, two_modes, sampler, rng)
    starts = [share * far + 0.5 * rng.normal(size=4) for share in (0, 1, 0, 1)]
    assert nuts.learn(Affine(Identity(two_modes), np.zeros(4), np.eye(4)), starts)
    assert 0.1 < np.mean(nuts.run(50, "").points[..., 0] > 5.3) < 0.9
