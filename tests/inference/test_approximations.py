"""Laplace and ADVI against closed forms, and their verdict where a Gaussian cannot serve."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

from uqzoo import InputError, TrustWarning
from uqzoo.base.progress import SILENT
from uqzoo.contract.plan import Plan
from uqzoo.inference.approximations import advi, approximate, lower_bound
from uqzoo.inference.convergence import judge_approximation
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.settings import Settings
from uqzoo.models import BNN, Linear

methods = pytest.mark.parametrize("method", ["laplace", "advi"])


class Written:
    """A density written in NumPy, which needs no compiling."""

    def __init__(self, size, function):
        self.size, self.function = size, function

    def __call__(self, point):
        return self.function(point)

    def point(self, values):
        return np.full(self.size, values.get("all", 0.1))

    def compile(self):
        pass


def run(density, method, **plan):
    """The draws, the verdict, and the log evidence with its standard error."""
    sample = approximate(density, Plan(**plan), Settings(method, seed=0, cores=1), SILENT)
    ratios = sample.log_ratios.ravel()
    evidence = special.logsumexp(ratios) - np.log(len(ratios))
    se = np.exp(ratios - evidence).std() / np.sqrt(len(ratios))
    return sample.unwhitened[0], judge_approximation(method, ratios), evidence, se


@methods
def test_a_gaussian_posterior_is_recovered(method, sine):
    X, y = sine()
    model = Linear(prior_mean=[0, 0], prior_cov=2 * np.eye(2), noise_sd=0.2)
    fit = model.fit(X, y, method=method, seed=0)
    design = np.column_stack([np.ones(len(X)), X])
    covariance = np.linalg.inv(np.eye(2) / 2 + design.T @ design / 0.04)
    w = fit.idata["posterior"]["w"].values.reshape(-1, 2) - covariance @ design.T @ y / 0.04
    white = np.linalg.solve(np.linalg.cholesky(covariance), w.T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=4 / len(w) ** 0.5)
    np.testing.assert_allclose(np.cov(white), np.eye(2), atol=4 * (2 / len(w)) ** 0.5)

    marginal = stats.multivariate_normal(cov=0.04 * np.eye(len(y)) + 2 * design @ design.T)
    assert fit.evidence("importance").log_evidence == pytest.approx(marginal.logpdf(y), abs=1e-4)
    assert (fit.method, fit.health.ok) == (method, True)


@methods
def test_unknown_noise_matches_the_normal_inverse_gamma(fused, method, sine):
    X, y = sine(200)
    exact, density = Linear().fit(X, y, method="exact", seed=0), Density(fused(Linear(), X, y))
    points, _, evidence, se = run(density, method)
    ours = density.variables(points)[0]["noise_sd"]
    theirs = exact.idata["posterior"]["noise_sd"].values
    # Resampling costs some precision: allow for half as many draws as there are.
    assert ours.mean() == pytest.approx(theirs.mean(), abs=4 * theirs.std() * (3 / 4000) ** 0.5)
    assert evidence == pytest.approx(exact.evidence().log_evidence, abs=4 * se)


def test_resampling_corrects_a_skewed_posterior():
    """ln x for x ~ Gamma(20), in 3 dimensions, whose mean is 0.11 sd below its mode."""
    density = Written(3, lambda v: ((20 * v - np.exp(v)).sum(), 20 - np.exp(v)))
    draws, verdict, evidence, se = run(density, "laplace")
    assert verdict.ok
    error = np.sqrt(2 * special.polygamma(1, 20) / draws.size)
    assert np.log(20) - special.digamma(20) > 8 * error
    assert draws.mean() == pytest.approx(special.digamma(20), abs=4 * error)
    assert evidence == pytest.approx(3 * special.gammaln(20), abs=4 * se)


@methods
def test_a_funnel_fails_the_verdict(method):
    def funnel(v):
        precision, square = np.exp(-v[0]), v[1:] @ v[1:]
        by_first = -v[0] / 9 - 4.5 + precision * square / 2
        value = -(v[0] ** 2) / 18 - 4.5 * v[0] - precision * square / 2
        return value, np.array([by_first, *(-precision * v[1:])])

    verdict = run(Written(10, funnel), method)[1]
    assert verdict.approximation_k > 0.7
    assert "method='nuts'" in verdict.sampling_problems[0]


@methods
def test_separate_modes_get_their_true_shares(method):
    centres, sds, shares = np.array([-4.0, 4.0]), np.array([0.3, 0.6]), np.array([0.25, 0.75])

    def mixture(v):
        scores = (v - centres) / sds
        terms = np.log(shares / sds) - (scores**2 + np.log(2 * np.pi)) / 2
        return np.logaddexp(*terms), -np.array([special.softmax(terms) @ (scores / sds)])

    starts = [{"all": -3}, {"all": 3}]
    plan = {"geometry": "separate", "starts": starts, "chains": 2}
    draws, verdict, evidence, _ = run(Written(1, mixture), method, **plan)
    assert verdict.ok
    assert evidence == pytest.approx(0, abs=0.01)
    assert (draws > 0).mean() == pytest.approx(0.75, abs=0.01)
    assert draws[draws > 0].std() == pytest.approx(0.6, rel=4 / 2000**0.5)


@methods
def test_whitened_blocks_match_quadrature(method):
    y = np.random.default_rng(0).normal(0, 2, 20)
    with pm.Model() as program:
        amplitude = pm.LogNormal("amplitude", 0, 0.5)
        pm.Normal("y", amplitude * pm.Normal("raw", shape=len(y)), 0.3, observed=y)

    def joint(a):
        return stats.norm.pdf(y, 0, np.hypot(a, 0.3)).prod() * stats.lognorm.pdf(a, 0.5)

    exact = np.log(integrate.quad(joint, 0.2, 10, epsabs=0)[0])
    plan = {"geometry": "blocks", "blocks": [("raw", "amplitude")], "chains": 2}
    _, _, evidence, se = run(Density(program), method, **plan)
    assert se < 1 / 2000**0.5  # the weights vary by less than their mean
    assert evidence == pytest.approx(exact, abs=4 * se)


@pytest.mark.parametrize("size", [3, 40])
def test_advi_finds_the_best_gaussian_of_its_family(size):
    """Full rank recovers a Gaussian. Mean field has the variances 1 / Pᵢᵢ, for precision P."""
    rng = np.random.default_rng(0)
    root = np.eye(size) + rng.normal(size=(size, size)) / (3 * size**0.5)
    precision, mean = 4 * root @ root.T, rng.normal(size=size)

    def density(v):
        return -(v - mean) @ precision @ (v - mean) / 2, -precision @ (v - mean)

    q = advi(density, np.zeros(size), 1.0, 0.05, 200, rng)
    np.testing.assert_allclose(q.centre, mean, atol=0.01)
    if size == 3:
        np.testing.assert_allclose(q.root @ q.root.T @ precision, np.eye(3), atol=0.01)
    else:
        np.testing.assert_allclose(q.root**2 * np.diag(precision), 1, atol=0.2)


def test_the_bounds_gradient_is_unbiased():
    def density(v):
        return -(v**4).sum() / 4 + v[0] * v[1], -(v**3) + v[::-1]

    def average(state):
        """Gauss-Hermite quadrature, which is exact for a quartic."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(4)
        below = np.tril_indices(2, -1)
        each = [
            [np.hstack(lower_bound(density, state, below, np.array([a, b]))) for a in nodes]
            for b in nodes
        ]
        return np.einsum("i,j,ijk", weights, weights, each) / (2 * np.pi)

    state = np.array([0.3, -0.5, -0.2, 0.4, 0.7])
    slopes = [(average(state + h) - average(state - h))[0] / 2e-6 for h in 1e-6 * np.eye(5)]
    np.testing.assert_allclose(average(state)[1:], slopes, rtol=1e-6)


@methods
def test_a_network_is_far_from_gaussian_and_says_so(method, sine):
    with pytest.warns(TrustWarning, match=f"does not support the {method}"):
        fit = BNN(hidden=8).fit(*sine(), method=method, seed=0, chains=2, cores=1)
    assert not fit.health.ok
    assert not fit.evidence().reliable
    assert np.isfinite(fit.predict(fit.X).interval()).all()


def test_laplace_refuses_too_many_parameters(sine):
    with pytest.raises(InputError, match=r"at most 2,000 parameters.*advi"):
        BNN(hidden=(50, 50)).fit(*sine(), method="laplace")
