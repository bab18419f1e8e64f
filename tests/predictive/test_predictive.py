"""Mixtures against adaptive quadrature and SciPy."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from uqzoo.native import elementary, lapack
from uqzoo.predictive.families import Normal, StudentT
from uqzoo.predictive.mixture import mix

RANDOM = np.random.default_rng(0)
CASES = {
    "information near 0.001": (RANDOM.normal(0, 0.045, 40), np.ones(40)),
    "ordinary": (RANDOM.normal(0, 1, 20), RANDOM.uniform(0.5, 2, 20)),
    "well separated": (np.array([-500.0, 0, 40, 9000]), np.array([1, 0.3, 2, 1])),
    "scales 100 times apart": (np.array([0.0, 0.3, 1, -70]), np.array([0.01, 1, 100, 1])),
}


def adaptive(components, means, sds):
    """The entropy of an equal mixture, and its mutual information."""
    cuts = np.unique(np.round(means + np.outer([-1e4, -100, -9, -3, 0, 3, 9, 100, 1e4], sds), 1))
    cuts = np.union1d(cuts, means[0] + sds[0] * np.array([-8, 8]))

    def integrand(y):
        """Of points x 1, so that SciPy's distribution is called once for many points."""
        log_p = components.logpdf(y)
        log_mean = special.logsumexp(log_p, axis=1, keepdims=True) - np.log(len(means))
        p = np.exp(log_p)
        return np.stack([-p * log_mean, p * (log_p - log_mean)], axis=-1).mean(axis=1)

    pieces = [integrate.cubature(integrand, [a], [b], atol=1e-10) for a, b in pairwise(cuts)]
    assert all(piece.status == "converged" for piece in pieces)
    return sum(piece.estimate for piece in pieces)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("df", [None, 3.0])
def test_entropy_matches_adaptive_quadrature(case, df):
    means, sds = CASES[case]
    ours = Normal(means, sds) if df is None else StudentT(means, sds, np.full(len(sds), df))
    theirs = stats.norm(means, sds) if df is None else stats.t(df, means, sds)
    entropy, information = adaptive(theirs, means, sds)
    parts = mix(ours).entropy()
    assert parts["aleatoric"] + parts["epistemic"] == pytest.approx(entropy, abs=1e-3)
    assert parts["epistemic"] == pytest.approx(information, rel=1e-3)


@pytest.mark.parametrize("gap", [1e-4, 1, 3, 5, 8, 100, 400])
def test_two_gaussians_at_any_distance(gap):
    """The even grid is at its worst near 5 sds, and gives way to panels between the last two."""
    means, sds = np.array([0.0, gap]), np.ones(2)
    information = gap**2 / 8 if gap < 0.01 else adaptive(stats.norm(means, sds), means, sds)[1]
    assert mix(Normal(means, sds)).entropy()["epistemic"] == pytest.approx(information, rel=1e-3)


def test_the_ceiling_is_flagged():
    means = np.outer([0.1, 1e5], np.linspace(-1, 1, 200))
    parts = mix(Normal(means, np.ones(200))).entropy()
    assert list(parts["near_ceiling"]) == [False, True]
    assert parts["epistemic"][1] == pytest.approx(np.log(200))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.floats(-1e3, 1e3), st.floats(1e-2, 1e2)), min_size=1, max_size=6),
    st.floats(1e-9, 1 - 1e-9),
)
def test_quantiles_invert_the_cdf(parts, q):
    means, sds = np.array(parts).T
    [y] = mix(Normal(means, sds)).ppf(np.array([q]))
    assert stats.norm.cdf(y, means, sds).mean() == pytest.approx(q, rel=1e-6)
    assert stats.norm.sf(y, means, sds).mean() == pytest.approx(1 - q, rel=1e-6)


def test_point_draws_have_empirical_quantiles():
    values = np.random.default_rng(1).normal(size=101)
    [median] = mix(Normal(values, np.zeros(101))).ppf(np.array([0.5]))
    assert median == pytest.approx(np.median(values))


def test_compiled_functions_match_numpy():
    x = np.linspace(-600, 600, 4001)
    np.testing.assert_allclose([elementary.exp(v) for v in x], np.exp(x), rtol=1e-13)
    np.testing.assert_allclose([elementary.log(v) for v in np.exp(x)], x, atol=1e-12)
    np.testing.assert_allclose([elementary.tanh(v) for v in x / 50], np.tanh(x / 50), atol=1e-15)


@pytest.mark.parametrize("size", [1, 24, 25, 97, 200])
def test_the_inverse_by_blocks_matches_numpys(size):
    root = np.random.default_rng(size).normal(size=(size, 2 * size))
    work = root @ root.T
    assert lapack.cholesky(work)
    assert lapack.cholesky_inverse(work)
    np.testing.assert_allclose(np.triu(work), np.triu(np.linalg.inv(root @ root.T)), atol=1e-12)
