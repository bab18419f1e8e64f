"""NUTS with a fixed metric, and the learnt transforms that it runs in, on a known density."""

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.optimize import approx_fprime

from uqzoo.base.progress import SILENT
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.reparameterisation.coupling_flow import CouplingFlow
from uqzoo.inference.reparameterisation.marginal_transforms import MarginalTransforms
from uqzoo.inference.samplers import fixed_metric_nuts
from uqzoo.inference.samplers.fixed_metric_nuts import Options
from uqzoo.inference.samplers.nuts import Sampler

LEVELS = np.array([0.02, 0.2, 0.5, 0.8, 0.98])


@pytest.fixture(scope="module")
def density():
    """A skewed first coordinate, and a second on a curved ridge."""
    with pm.Model() as program:
        a = pm.Gumbel("a", 0, 1)
        pm.Normal("b", pm.math.tanh(a) * a, 0.5)
    return Density(program)


@pytest.fixture(scope="module")
def flow(density):
    rng = np.random.default_rng(0)
    a = rng.gumbel(size=400)
    points = np.column_stack([a, rng.normal(np.tanh(a) * a, 0.5)])
    gradients = np.array([density(point)[1] for point in points])
    return (
        CouplingFlow(MarginalTransforms(density, points, gradients), points, gradients),
        points,
        gradients,
    )


def assert_true_quantiles(points):
    a, b = np.moveaxis(points, 2, 0)
    for pit in (stats.gumbel_r.cdf(a), stats.norm.cdf(b, np.tanh(a) * a, 0.5)):
        for level in LEVELS:
            below = 1.0 * (pit < level)
            se = np.sqrt(level * (1 - level) / array_stats.ess(below, method="mean"))
            assert below.mean() == pytest.approx(level, abs=4 * se)
            assert se < 0.01


def test_unequal_steps_sample_the_target(density):
    rng = np.random.default_rng(0)
    steps = np.array([0.5, 0.2])
    points, figures = fixed_metric_nuts.run(
        density.callback,
        np.zeros(2),
        steps,
        Options(tune=100, draws=30_000, max_depth=6, target_accept=0.8),
        rng,
        int,
    )
    assert_true_quantiles(points[None])
    assert figures["lp"][-1] == pytest.approx(density(points[-1])[0])


def test_rotations_in_learnt_coordinates_sample_the_target(flow):
    space = flow[0]
    sampler = Sampler(draws=4000, tune=50, max_depth=6, target_accept=0.8, cores=1, progress=SILENT)
    chains = sampler.run_fixed_metric(space, [np.zeros(2)] * 4, np.random.default_rng(0), "")
    assert_true_quantiles(np.array([[space.forward(w)[0] for w in c] for c in chains.points]))


def test_a_step_that_is_far_too_long_diverges_and_stays_put(density):
    rng = np.random.default_rng(0)
    start = np.zeros(2)
    points, figures = fixed_metric_nuts.run(
        density.callback,
        start,
        np.full(2, 1e3),
        Options(tune=0, draws=20, max_depth=6, target_accept=0.8),
        rng,
        int,
    )
    assert figures["diverging"].all()
    assert not points.any()


def test_the_flow_is_an_exact_change_of_variable_towards_a_standard_normal(density, flow):
    space, points, gradients = flow
    w = np.array([0.7, -1.2])
    point, log_jacobian = space.forward(w)
    jacobian = approx_fprime(w, lambda v: space.forward(v)[0])
    assert log_jacobian == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-5)
    assert space(w)[0] == pytest.approx(density(point)[0] + log_jacobian)
    np.testing.assert_allclose(space(w)[1], approx_fprime(w, lambda v: space(v)[0]), atol=1e-4)
    np.testing.assert_allclose(
        np.concatenate(space.backward(point[None]), None), [*w, log_jacobian]
    )

    root = np.linalg.cholesky(np.cov(points.T))
    whitened = np.linalg.solve(root, (points - points.mean(axis=0)).T).T + gradients @ root
    transformed = np.array([space(v)[1] + v for v in space.backward(points)[0]])
    assert np.mean(transformed**2) < np.mean(whitened**2) / 2
