"""Predictions of counts, and of bounded and rounded values, against SciPy and plain sums."""

from functools import partial

import numpy as np
import pytest
import scoringrules
from scipy import integrate, special, stats

from uqzoo.data.observation_model import ObservationModel
from uqzoo.data.support import COUNTS, Support
from uqzoo.families.counts import Counts
from uqzoo.predictive.chunked import Chunked
from uqzoo.predictive.combined import Blended, with_support
from uqzoo.predictive.distribution import Predictive
from uqzoo.predictive.families import Marginalised, Normal, StudentT
from uqzoo.predictive.recorded import as_recorded

LOCS, SCALES = np.array([[0.4, 1.1, 1.9]]), np.array([[0.5, 1.0, 0.2]])
FAMILIES = {
    "normal": (Normal(LOCS, SCALES), stats.norm(LOCS[0], SCALES[0])),
    "student": (StudentT(LOCS, SCALES, np.array([9.0])), stats.t(9, LOCS[0], SCALES[0])),
}


def one_row(distribution, support):
    return Predictive(
        Chunked(lambda index: partial(distribution.take, index), 1, 9), support=support
    )


def predictive(parts, transform, support):
    return one_row(as_recorded(parts, None, ObservationModel(transform, support)), support)


def assert_discrete(found, values, masses, step=1.0):
    """`masses` are values x draws."""
    mass, each = masses.mean(axis=1), values @ masses
    cdf, some = mass.cumsum(), np.flatnonzero(mass > 1e-9)[:: max(1, (mass > 1e-9).sum() // 40)]
    np.testing.assert_allclose(found.pdf(values[some, None])[:, 0], mass[some], rtol=1e-6)
    np.testing.assert_allclose(found.cdf(values[some, None] + 0.4 * step)[:, 0], cdf[some], 1e-6)
    np.testing.assert_allclose(found.sf(values[some, None])[:, 0], 1 - cdf[some], atol=1e-7)
    for q in (0.01, 0.3, 0.95):
        assert found.ppf(q) == pytest.approx(values[np.searchsorted(cdf, q)])
    variance, entropy = found.chunked.parts("variance"), found.chunked.parts("entropy")
    assert found.mean() == pytest.approx(each.mean(), rel=2e-4)
    assert variance["epistemic"] == pytest.approx(each.var(), rel=1e-3)
    assert found.var() == pytest.approx((values - each.mean()) ** 2 @ mass, rel=1e-3)
    assert entropy["aleatoric"] == pytest.approx(special.entr(masses).sum(0).mean(), rel=1e-4)
    total = entropy["aleatoric"] + entropy["epistemic"]
    assert total == pytest.approx(special.entr(mass).sum(), rel=1e-4)
    for y in (values[some[0]], values[some[len(some) // 2]] + 0.3 * step):
        pairs = 2 * step * (cdf * (1 - cdf)).sum()
        assert found.crps(y) == pytest.approx(np.abs(values - y) @ mass - pairs / 2, rel=1e-4)
    drawn = found.rvs(4000, seed=0)[:, 0]
    assert np.isclose(drawn[:, None], values[mass > 1e-12][:4000]).any(axis=1)[drawn < 3000].all()
    assert drawn.mean() == pytest.approx(each.mean(), abs=4 * found.std()[0] / np.sqrt(4000))


@pytest.mark.parametrize("dispersion", [0.0, 0.02, 3.0])
@pytest.mark.parametrize("size", [0.05, 4.0, 900.0])
def test_counts_are_scipys(size, dispersion):
    means, k = size * np.array([0.8, 1.0, 1.5]), np.arange(150_000 if size > 100 else 600)
    found = predictive(Counts(np.log(means)[None], np.array([dispersion])), None, COUNTS)
    frozen = stats.poisson(means)
    if dispersion:
        frozen = stats.nbinom(1 / dispersion, 1 / (1 + dispersion * means))
    assert_discrete(found, k, frozen.pmf(k[:, None]))
    assert not found.pdf([[-1], [0.5], [np.inf]]).any()
    assert (found.cdf(-0.5), found.cdf(np.inf), found.ppf(0)) == (0, 1, 0)


def test_a_count_of_a_million_is_finite_and_right():
    found = predictive(Counts(np.log([[1e6]]), np.zeros(1)), None, COUNTS)
    assert found.ppf(0.95) == stats.poisson.ppf(0.95, 1e6)
    assert found.crps(1e6) == pytest.approx(scoringrules.crps_normal(0.0, 0.0, 1e3), rel=1e-3)
    entropy = found.chunked.parts("entropy")["aleatoric"]
    assert entropy == pytest.approx(stats.norm.entropy(0, 1e3), rel=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("transform", "support"),
    [
        (None, Support(step=1.0, origin=0.25)),
        (None, Support(step=0.02)),
        (None, Support(0.0, 2.0, 0.1)),
        ("sqrt", Support(0.0, step=1.0)),
        ("sqrt", Support(0.0, step=0.1)),
    ],
)
def test_rounded_values_have_their_cells(family, transform, support):
    (parts, frozen), step = FAMILIES[family], support.step
    first, last = max(support.lower, -60), min(support.upper, 3000 if transform else 60)
    values = support.origin + step * np.arange(round(first / step), round(last / step) + 1)
    cuts = np.r_[-np.inf, (np.sqrt if transform else np.asarray)(values[:-1] + step / 2), np.inf]
    masses = -np.diff(frozen.sf(cuts[:, None]), axis=0)
    assert_discrete(predictive(parts, transform, support), values, masses, step)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("transform", "lower", "upper"), [(None, 0.5, 2.0), ("sqrt", 0.0, np.inf)])
def test_a_bound_has_a_probability_and_the_rest_a_density(family, transform, lower, upper):
    parts, frozen = FAMILIES[family]
    found, power = predictive(parts, transform, Support(lower, upper)), 2 if transform else 1
    a, b = lower, min(upper, 200)  # on the modelled scale
    atoms = np.array([frozen.cdf(a), frozen.sf(b)])

    def over(function):
        return integrate.quad_vec(function, a, b, points=[1, 2, 4, 10][: 1 + 3 * (b > 2)])[0]

    def density(z):
        return frozen.pdf(z) / (power * z ** (power - 1))

    first, second = (
        over(lambda z, k=k: z ** (k * power) * frozen.pdf(z))
        + np.array([a, b]) ** (k * power) @ atoms
        for k in (1, 2)
    )
    assert found.pdf(lower) == pytest.approx(atoms[0].mean()) == found.cdf(lower)
    assert found.pdf(1.3**power) == pytest.approx(density(1.3).mean())
    assert (found.pdf(lower - 0.1), found.cdf(lower - 0.1), found.cdf(upper)) == (0, 0, 1)
    assert found.ppf(atoms[0].mean() / 2) == lower == found.rvs(500, seed=0).min()
    variance, entropy = found.chunked.parts("variance"), found.chunked.parts("entropy")
    assert found.mean() == pytest.approx(first.mean(), rel=1e-4)
    assert variance["aleatoric"] == pytest.approx((second - first**2).mean(), rel=1e-3)
    assert variance["epistemic"] == pytest.approx(first.var(), rel=1e-3)
    own = over(lambda z: -special.xlogy(frozen.pdf(z), density(z))) + special.entr(atoms).sum(0)
    total = over(lambda z: -special.xlogy(frozen.pdf(z).mean(), density(z).mean()))
    total += special.entr(atoms.mean(axis=1)).sum()
    assert entropy["aleatoric"] == pytest.approx(own.mean(), abs=1e-4)
    assert entropy["epistemic"] == pytest.approx(total - own.mean(), abs=1e-4)
    crps = over(lambda z: (frozen.cdf(z).mean() - (z > 1)) ** 2 * power * z ** (power - 1))
    assert found.crps(1.0) == pytest.approx(crps, rel=1e-4)


@pytest.mark.parametrize("conjugate", [False, True])
def test_doubt_that_was_integrated_out_is_epistemic_at_a_bound(conjugate):
    rng, size = np.random.default_rng(0), 400_000
    parts, sd = Normal(np.array([[0.3]]), np.array([0.6]), np.array([0.64])), np.full(size, 0.6)
    if conjugate:
        parts = Marginalised(*(np.array([[value]]) for value in (0.3, 1.0, 12.0, 0.36)))
        sd = 0.6 * np.sqrt(12 / rng.chisquare(12, size))
    f = 0.3 + sd * 0.8 / 0.6 * rng.normal(size=size)
    means = f * stats.norm.cdf(f / sd) + sd * stats.norm.pdf(f / sd)
    found = predictive(parts, None, Support(0.0))
    # The split rests on 512 stratified draws.
    assert found.chunked.parts("variance")["epistemic"] == pytest.approx(means.var(), rel=512**-0.5)
    y = np.maximum(f + sd * rng.normal(size=size), 0)
    assert found.var() == pytest.approx(y.var(), abs=4 * stats.sem((y - y.mean()) ** 2))


def test_a_blend_of_counts_and_a_density_is_on_the_counts_cells():
    counts = as_recorded(
        Counts(np.log([[3.0]]), np.zeros(1)), None, ObservationModel(support=COUNTS)
    )
    plain = with_support(
        COUNTS, as_recorded(Normal(np.ones((1, 1)), np.array([2.0])), None, ObservationModel())
    )
    found = one_row(Blended([counts, plain], np.array([0.5, 0.5]), support=COUNTS), COUNTS)
    k = np.arange(40)
    cells = np.diff(stats.norm.cdf(k + 0.5, 1, 2), prepend=0)
    assert_discrete(found, k, np.column_stack([stats.poisson.pmf(k, 3), cells]))


@pytest.mark.parametrize("df", [2.1, 2.5, 4.0])
def test_a_finely_rounded_heavy_tail_keeps_its_variance(df):
    found = predictive(
        StudentT(np.zeros((1, 1)), np.ones(1), np.array([df])), None, Support(step=0.2)
    )
    assert found.var() == pytest.approx(df / (df - 2) + 0.2**2 / 12, rel=1e-3)
