"""What the sampler assumes of other libraries, and programs that strain the compile cache."""

import numpy as np
import pymc as pm
import pytest
from scipy import sparse, stats

from uqzoo.inference.density.callback import Callback, floats
from uqzoo.inference.density.graphs import fingerprint, hoist
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.psis import smooth
from uqzoo.inference.samplers.nutpie_chain import Chain
from uqzoo.native.elementary import kernel


@kernel
def unit_normal(at, gradient_at, table):
    x = floats(at, 1)[0]
    floats(gradient_at, 1)[0] = -x
    return -0.5 * x * x


def test_nutpies_private_interface_is_as_chain_py_expects():
    chain = Chain(Callback(unit_normal), np.zeros(1), draws=2000, tune=200, seed=0)
    points, found = chain.wait(lambda: None)
    assert (points.shape, chain.draws) == ((2000, 1), 2200)
    np.testing.assert_allclose(found["lp"], -0.5 * points[:, 0] ** 2)
    assert points.std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("shape", [0.3, 0.9])
def test_smoothing_finds_the_tail_of_pareto_ratios_and_keeps_their_order(shape):
    ratios = stats.pareto(1 / shape).ppf((np.arange(4000) + 0.5) / 4000)
    [weights], [k] = smooth(np.log(ratios)[None])
    assert k == pytest.approx(shape, abs=0.05)
    np.testing.assert_allclose(np.diff(weights[:3000]), np.diff(np.log(ratios[:3000])))
    assert np.exp(weights).sum() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_an_interpolated_prior_is_never_taken_for_another():
    grid = np.linspace(0, 1, 20)
    for heights, expected in [(grid, 0.5), (1 - grid, 1.5)]:
        with pm.Model() as program:
            pm.Interpolated("a", grid, heights, default_transform=None)
        logp, inputs, _ = hoist(program.logp(), program.value_vars)
        assert fingerprint([logp], [*program.value_vars, *inputs]) is None
        assert Density(program)(np.array([0.25]))[0] == pytest.approx(np.log(expected))


def test_a_sparse_car_prior_has_the_dense_density():
    W = np.eye(4, k=1) + np.eye(4, k=-1)
    with pm.Model() as program:
        alpha = pm.Uniform("alpha", default_transform=None)
        pm.CAR("m", mu=np.zeros(4), W=sparse.csr_matrix(W), alpha=alpha, tau=2.0)
    density = Density(program)
    found = [density(np.array([a, *m]))[0] for a, m in [(0.5, [1, 0, -1, 2]), (0.2, [0, 1, 1, 0])]]
    expected = [
        stats.multivariate_normal(cov=np.linalg.inv(2 * (np.diag(W.sum(0)) - a * W))).logpdf(m)
        for a, m in [(0.5, [1, 0, -1, 2]), (0.2, [0, 1, 1, 0])]
    ]
    assert np.diff(found) == pytest.approx(np.diff(expected))  # PyMC leaves out a constant
    assert np.isfinite(density.point({})).all()
