"""Each family's predictive mixture, against SciPy's distributions and against brute force."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, special, stats

from uqzoo.data.levels import OrderedLevels
from uqzoo.data.support import AMOUNTS, COUNTS, PROPORTIONS
from uqzoo.families.beta import Proportions
from uqzoo.families.binomial import Successes
from uqzoo.families.counts import Counts
from uqzoo.families.gamma import Amounts
from uqzoo.families.ordinal import Ordered
from uqzoo.predictive import operations
from uqzoo.predictive.chunked import Chunked
from uqzoo.predictive.distribution import Predictive
from uqzoo.predictive.inflated import Inflated
from uqzoo.predictive.mixture import mix

OFFSETS = np.array([-0.2, 0.0, 0.3])
LEVELS = np.array([1e-4, 0.05, 0.3, 0.5, 0.8, 0.97, 1 - 1e-4])
SIZE = 20_000


def predictive(parts, support=COUNTS, classes=()):
    chunked = Chunked(lambda index: lambda: mix(parts).take(index), len(parts.loc), 100)
    return Predictive(chunked, classes) if classes else Predictive(chunked, support=support)


def assert_is_of_counts(p, each):
    """`each` is draws x the probabilities of 0, 1, 2 and so on."""
    pmf = each.mean(axis=0)
    k = np.arange(len(pmf))
    cdf = pmf.cumsum()
    some = np.unique(np.r_[0, 1, k[-1], np.searchsorted(cdf, LEVELS)])
    np.testing.assert_allclose(p.pdf(some[:, None])[:, 0], pmf[some], rtol=1e-6, atol=1e-300)
    np.testing.assert_allclose(p.cdf(some[:, None])[:, 0], cdf[some], atol=1e-4)
    np.testing.assert_allclose(p.sf(some[:, None])[:, 0], 1 - cdf[some], atol=1e-4)
    quantiles = p.ppf(LEVELS[:, None])[:, 0].astype(int)
    assert (cdf[quantiles] > LEVELS - 1e-4).all()
    assert (cdf[quantiles] - pmf[quantiles] < LEVELS + 1e-4).all()
    mean = pmf @ k
    assert p.mean() == pytest.approx(mean, rel=1e-6)
    assert p.var() == pytest.approx(pmf @ (k - mean) ** 2, rel=1e-5)
    y = quantiles[2]
    assert p.crps(y) == pytest.approx(((cdf - (k >= y)) ** 2).sum(), rel=2e-3)
    parts = p.chunked.parts("entropy")
    assert parts["aleatoric"] == pytest.approx(special.entr(each).sum(axis=1).mean(), rel=1e-3)
    whole = special.entr(pmf).sum()
    assert parts["aleatoric"] + parts["epistemic"] == pytest.approx(whole, rel=1e-3)
    values = p.rvs(SIZE, seed=0)
    assert values.max() <= k[-1]
    assert abs(values.mean() - mean) <= 4 * p.std()[0] / SIZE**0.5


@pytest.mark.parametrize(
    ("trials", "loc", "dispersion"),
    [
        (1, 0.5, 0.3),
        (2, -1.0, 0.0),
        (35, 3.0, 0.2),
        (300, 4.0, 0.0),
        (700, 0.0, 2.0),
        (5000, -4.0, 0.01),
        (5000, 0.4, 0.0),
        (5000, -1.0, 0.002),
        (5000, 1.0, 0.05),
    ],
)
def test_successes_are_beta_binomial(trials, loc, dispersion):
    p, k = special.expit(loc + OFFSETS)[:, None], np.arange(trials + 1)
    each = stats.binom.pmf(k, trials, p)
    if dispersion:
        each = stats.betabinom.pmf(k, trials, p / dispersion, (1 - p) / dispersion)
    parts = Successes(
        (loc + OFFSETS)[None], np.full((1, 3), dispersion), np.array([[trials * 1.0]])
    )
    found = predictive(parts)
    assert_is_of_counts(found, each)
    assert (found.cdf(trials), found.pdf(trials + 1)) == (1, 0)
    assert found.ppf(1.0) <= trials


def test_each_row_keeps_to_its_own_trials():
    trials = np.array([0.0, 1, 2, 40, 1e9])
    found = predictive(Successes(np.full((5, 2), 30.0), np.full((1, 2), 1e-3), trials[:, None]))
    np.testing.assert_array_equal(found.interval(0.99), [trials, trials])
    np.testing.assert_array_equal(found.rvs(3, seed=0), [trials] * 3)
    assert found.logpdf(0)[0] == 0


def inflated(kind, support, loc, dispersion, extras):
    """The components, and draws x the probabilities of the body and then of each extra value."""
    odds = np.array([[-1.0, -2.0], [-0.5, -1.0], [-2.0, -1.5]])[:, : len(extras)]
    by_f = np.full(odds.shape, 0.1)
    f = loc + OFFSETS
    parts = Inflated(
        f[None], np.full((1, 3), dispersion), odds[None], by_f[None], extras, support, kind
    )
    return parts, special.softmax(np.c_[np.zeros(3), odds + by_f * f[:, None]], axis=1)


@pytest.mark.parametrize(("loc", "dispersion"), [(1.0, 0.0), (2.0, 0.5), (7.0, 0.01)])
def test_extra_zeros_add_to_those_of_the_counts(loc, dispersion):
    parts, chances = inflated(Counts, COUNTS, loc, dispersion, (0.0,))
    mean, k = np.exp(loc + OFFSETS)[:, None], np.arange(4000)
    body = stats.poisson.pmf(k, mean)
    if dispersion:
        body = stats.nbinom.pmf(k, 1 / dispersion, 1 / (1 + dispersion * mean))
    assert_is_of_counts(predictive(parts), chances[:, :1] * body + chances[:, 1:] * (k == 0))


@pytest.mark.parametrize(
    ("kind", "loc", "dispersion", "extras"),
    [
        (Amounts, 3.0, 0.01, ()),
        (Amounts, -5.0, 1.0, (0.0,)),
        (Amounts, 1.0, 4.0, (0.0,)),
        (Proportions, -1.0, 0.002, ()),
        (Proportions, -2.0, 0.3, (0.0, 1.0)),
        (Proportions, 0.5, 0.5, (1.0,)),
    ],
)
def test_amounts_and_proportions_have_a_density_between_their_ends(kind, loc, dispersion, extras):
    f = loc + OFFSETS
    support, body = AMOUNTS, stats.gamma(1 / dispersion, scale=dispersion * np.exp(f))
    if kind is Proportions:
        shapes = special.expit([f, -f]) / dispersion
        support, body = PROPORTIONS, stats.beta(*shapes)
    parts, chances = inflated(kind, support, loc, dispersion, extras)
    p, own, ends = predictive(parts, support), chances[:, 0], chances[:, 1:].mean(axis=0)

    def cdf(y):
        return np.mean(own * body.cdf(y)) + ends @ (y >= np.array(extras))

    def integral(function):
        """Over the body, by the quantiles of the middle draw."""
        cuts = np.r_[
            0, body.ppf(np.array([[1e-9], [1e-3], [0.5], [1 - 1e-9]]))[:, 1], support.upper
        ]
        return sum(integrate.quad(function, a, b)[0] for a, b in pairwise(cuts))

    quantiles = p.ppf(LEVELS[:, None])[:, 0]
    assert support.allows(quantiles).all()
    for level, y in zip(LEVELS, quantiles, strict=True):
        assert (p.cdf(y), p.sf(y)) == pytest.approx((cdf(y), 1 - cdf(y)), abs=1e-9)
        if y in extras:
            assert p.pdf(y) == pytest.approx(ends[extras.index(y)])
            assert cdf(y) - p.pdf(y) <= level <= cdf(y)
        else:
            assert cdf(y) == pytest.approx(level, abs=1e-8)
            assert p.pdf(y) == pytest.approx(np.mean(own * body.pdf(y)))
    assert (p.pdf(0) > 0, p.pdf(-1), p.cdf(-1)) == (0 in extras, 0, 0)
    mean = np.mean(own * body.mean()) + ends @ extras
    assert p.mean() == pytest.approx(mean)
    assert p.var() == pytest.approx(np.mean(own * body.moment(2)) + ends @ extras - mean**2)
    y = quantiles[4]
    score = integral(lambda t: cdf(t) ** 2 if t < y else 0) + integral(
        lambda t: (1 - cdf(t)) ** 2 if t >= y else 0
    )
    assert p.crps(y) == pytest.approx(score, rel=1e-3)
    noise = np.mean(special.entr(chances).sum(axis=1) + own * body.entropy())
    assert p.chunked.parts("entropy")["aleatoric"] == pytest.approx(noise, abs=2e-3)
    assert abs(p.rvs(SIZE, seed=0).mean() - mean) < 4 * p.std()[0] / SIZE**0.5


def test_ordered_levels_have_a_cdf_quantiles_and_a_ranked_probability_score():
    cuts = np.array([-1.0, 0.0, 2.0])
    ends = np.tile(np.r_[-1e30, cuts, 1e30], (1, 3, 1))
    parts = Ordered(np.array([OFFSETS, OFFSETS + 3]), ends)
    p = predictive(parts, classes=OrderedLevels(["poor", "fair", "good", "best"]))
    below = special.expit(cuts - parts.loc[..., None]).mean(axis=1)
    np.testing.assert_allclose(p.proba(), np.diff(below, prepend=0, append=1))
    np.testing.assert_allclose(p.pdf(["good", "poor"]), p.proba()[[0, 1], [2, 0]])
    np.testing.assert_allclose(p.cdf(["fair", "best"]), [below[0, 1], 1])
    np.testing.assert_allclose(p.sf("fair"), 1 - below[:, 1])
    np.testing.assert_allclose(p.crps("fair"), ((below - [0, 1, 1]) ** 2).sum(axis=1))
    assert np.array(p.interval(0.5)).tolist() == [["poor", "good"], ["good", "best"]]
    many = Ordered(np.zeros((1, SIZE)), ends[:, :1])
    shares = np.bincount(operations.sampled(many, np.random.default_rng(0))[0]) / SIZE
    np.testing.assert_allclose(shares.cumsum()[:-1], special.expit(cuts), atol=2 / SIZE**0.5)
