"""A program's compiled density is its own, and is never taken for another's."""

import numpy as np
import pymc as pm
import pytensor.sparse
import pytest
from scipy import sparse, stats

from uqzoo.inference.density.graphs import fingerprint, hoist
from uqzoo.inference.density.log_density import Density
from uqzoo.models import GP, Linear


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


def form(program):
    logp, inputs, _ = hoist(program.logp(), program.value_vars)
    return fingerprint([logp], [*program.value_vars, *inputs])


def test_one_compiled_form_serves_any_data_but_no_other_program(fused, sine):
    wide = np.random.default_rng(0).normal(size=(9, 3))
    assert form(fused(GP(), *sine())) == form(fused(GP("rbf"), wide, wide[:, 0] ** 2)) is not None
    assert form(fused(Linear(), *sine())) == form(fused(Linear(basis="radial"), *sine(7)))
    forms = set()
    for function in (lambda a: a**2, lambda a: a**3, pm.math.sin, pm.math.cos):
        with pm.Model() as program:
            pm.Normal("y", function(pm.Normal("a")), observed=np.zeros(20))
        forms.add(form(program))
    assert len(forms) == 4


def test_the_compiled_density_is_the_plain_likelihood_plus_the_prior(fused, sine):
    X, y = sine()
    density = Density(fused(Linear(prior_cov=1, noise_sd=0.5), X, y))
    point = np.array([0.3, -0.2])
    [w] = density.variables(point[None])[0]["w"]
    expected = stats.norm.logpdf(w).sum() + stats.norm.logpdf(y, w[0] + w[1] * X["x"], 0.5).sum()
    assert density(point)[0] == pytest.approx(expected)


@pytest.mark.parametrize("wrap", [pytensor.sparse.as_sparse_variable, pytensor.shared])
def test_sparse_matrices_of_one_shape_keep_their_own_values(wrap):
    point = np.array([0.3, -0.2])
    for Z in (np.eye(2)[np.arange(6) % 2], 5 * np.eye(2)[np.arange(6) // 3], np.ones((6, 2))):
        with pm.Model() as program:
            w = pm.Flat("w", shape=2)
            mean = pytensor.sparse.structured_dot(wrap(sparse.csr_matrix(Z)), w[:, None])
            pm.Normal("y", mean[:, 0], observed=np.ones(6))
        assert Density(program)(point)[0] == pytest.approx(stats.norm.logpdf(1, Z @ point).sum())
