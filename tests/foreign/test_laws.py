"""The distribution of y that is read from a graph, against SciPy and against PyMC's own logp."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

from uqzoo import InputError
from uqzoo.foreign.adopted import PyMC
from uqzoo.foreign.evaluation import Values
from uqzoo.foreign.laws import LISTED, Listed
from uqzoo.posterior.posterior import distribution

X = np.array([0.6, 1.0, 1.3, 2.0])
DRAWS = {"b": np.array([1.0, 1.25])}
#: Rows x draws of the parameter that each family is given.
M = X[:, None] * DRAWS["b"]


def read(observe, y):
    """The components and the mixture at the rows X, of a y that depends on b x."""
    with pm.Model() as model:
        observe(pm.LogNormal("b") * pm.Data("x", X), observed=np.resize(y, len(X)))
    spec = PyMC.of(model)
    data = spec.table()
    mixture = distribution(spec, data, DRAWS, data.schema.observation, data)
    return spec.components(data, DRAWS, data), mixture


def listed(name, first, **fixed):
    return lambda m: getattr(pm, name).dist(**{first: m}, **fixed)


LISTED_FAMILIES = {
    "Normal": listed("Normal", "mu", sigma=0.7),
    "StudentT": listed("StudentT", "mu", nu=3, sigma=0.7),
    "Cauchy": listed("Cauchy", "alpha", beta=0.7),
    "Laplace": listed("Laplace", "mu", b=0.7),
    "Logistic": listed("Logistic", "mu", s=0.7),
    "Gumbel": listed("Gumbel", "mu", beta=0.7),
    "SkewNormal": listed("SkewNormal", "mu", sigma=0.7, alpha=3),
    "AsymmetricLaplace": listed("AsymmetricLaplace", "mu", b=0.7, kappa=3),
    "HalfNormal": listed("HalfNormal", "sigma"),
    "HalfCauchy": listed("HalfCauchy", "beta"),
    "Exponential": listed("Exponential", "lam"),
    "Gamma": listed("Gamma", "alpha", beta=0.7),
    "InverseGamma": listed("InverseGamma", "alpha", beta=0.7),
    "LogNormal": listed("LogNormal", "mu", sigma=0.7),
    "Weibull": listed("Weibull", "alpha", beta=0.7),
    "Wald": listed("Wald", "mu", lam=0.7, alpha=0.1),
    "Pareto": listed("Pareto", "alpha", m=0.2),
    "Beta": listed("Beta", "alpha", beta=0.7),
    "Uniform": listed("Uniform", "upper", lower=-0.7),
    "Poisson": listed("Poisson", "mu"),
    "NegativeBinomial": listed("NegativeBinomial", "mu", alpha=0.7),
    "Binomial": lambda m: pm.Binomial.dist(7, m / 3),
    "Bernoulli": lambda m: pm.Bernoulli.dist(m / 3),
    "Geometric": lambda m: pm.Geometric.dist(m / 3),
}


def test_every_closed_form_has_the_density_that_pymc_gives():
    names = set()
    for make in LISTED_FAMILIES.values():
        rv = make(X)
        y = np.ones(4, int) if rv.dtype == "int64" else np.full(4, 0.45)
        p = dict(enumerate(Values()[v] * 1.0 for v in rv.owner.op.dist_params(rv.owner)))
        law = Listed(type(rv.owner.op).__name__, tuple(p))
        expected = pm.logp(rv, y).eval(mode="FAST_COMPILE")
        np.testing.assert_allclose(law.logpdf(p, y), expected, rtol=1e-6, err_msg=law.name)
        names.add(law.name)
    assert names == set(LISTED)


def only_logp(logp, dtype="float64"):
    return lambda m, **y: pm.CustomDist("y", m, logp=logp, dtype=dtype, **y)


def through(name, *fixed):
    """A family that is known only by its logp."""
    dtype = getattr(pm, name).dist(1.0, *fixed).dtype
    return only_logp(lambda y, m: pm.logp(getattr(pm, name).dist(m, *fixed), y), dtype)


def truncated(m, **y):
    return pm.Truncated("y", pm.Normal.dist(m, 0.5), lower=1, upper=4, **y)


def beta_binomial(m, **y):
    return pm.BetaBinomial("y", n=40, alpha=m, beta=2, **y)


def shifted_exp(m, **y):
    return pm.CustomDist("y", m, dist=lambda m, size: pm.Normal.dist(m, size=size).exp() + 5, **y)


CASES = {
    "listed": (lambda m, **y: pm.Gamma("y", m, 2, **y), stats.gamma(M, scale=0.5)),
    "truncated": (truncated, stats.truncnorm((1 - M) / 0.5, (4 - M) / 0.5, M, 0.5)),
    "summed": (beta_binomial, stats.betabinom(40, M, 2)),
    "derived": (shifted_exp, stats.lognorm(1, 5, np.exp(M))),
    "pole at zero": (through("Gamma", 2.0), stats.gamma(M, scale=0.5)),
    "two poles": (through("Beta", 0.7), stats.beta(M, 0.7)),
    "narrow": (through("Normal", 1e-4), stats.norm(M, 1e-4)),
    "counts": (through("NegativeBinomial", 0.5), stats.nbinom(0.5, 0.5 / (0.5 + M))),
}


@pytest.mark.parametrize("case", CASES)
def test_sums_and_quadrature_agree_with_closed_forms(case):
    observe, exact = CASES[case]
    y = exact.ppf(0.6)[:, 0]
    is_whole = hasattr(exact.dist, "pmf")
    parts, mixture = read(observe, y.astype(int) if is_whole else y)
    scale = exact.std()
    np.testing.assert_allclose(parts.mean() / scale, exact.mean() / scale, atol=1e-4)
    np.testing.assert_allclose(mixture.variance()["aleatoric"], exact.var().mean(axis=1), rtol=1e-3)
    np.testing.assert_allclose(mixture.cdf(y), exact.cdf(y[:, None]).mean(axis=1), atol=1e-4)
    np.testing.assert_allclose(mixture.entropy()["aleatoric"], exact.entropy().mean(1), atol=5e-3)
    quantile = mixture.ppf(np.full(4, 0.9))[:, None]
    assert (exact.cdf(quantile).mean(axis=1) > 0.9 - 1e-4).all()
    assert (exact.cdf(quantile - is_whole).mean(axis=1) < 0.9 + 1e-4).all()
    values = mixture.rvs(2000, np.random.default_rng(0))
    assert np.abs((values <= y[:, None]).mean(axis=1) - mixture.cdf(y)).max() < 4 * 0.5 / 2000**0.5
    np.testing.assert_allclose(mixture.take(np.array([2])).mean(), mixture.mean()[2], rtol=1e-6)


@pytest.mark.parametrize(
    "observe", [lambda m, **y: pm.Pareto("y", m, 1, **y), through("Pareto", 1)]
)
def test_a_moment_that_does_not_exist_is_infinite(observe):
    parts, _ = read(observe, [1.5, 2.0])
    assert (np.isposinf(parts.mean()) == (M <= 1)).all()
    assert (np.isposinf(parts.variances()[0]) == (M <= 2)).all()
    assert parts.mean()[3, 1] == pytest.approx(2.5 / 1.5, rel=1e-3)
    assert parts.variances()[0][3, 1] == pytest.approx(2.5 / 1.5**2 / 0.5, rel=1e-2)


def test_tails_that_are_heavy_on_both_sides_give_no_mean():
    parts, mixture = read(through("Cauchy", 1.0), [1.5, 2.0])
    assert np.isnan(parts.mean()).all()
    np.testing.assert_allclose(mixture.ppf(np.full(4, 0.5)), M.mean(axis=1), atol=1e-3)


def test_a_weighted_logp_is_no_distribution():
    with pytest.raises(InputError, match="add up to"):
        read(only_logp(lambda y, m: 2 * pm.logp(pm.Normal.dist(m), y)), [1.5, 2.0])


def test_a_hurdle_has_a_probability_at_zero():
    _, mixture = read(lambda m, **y: pm.HurdleGamma("y", 0.7, m, 2, **y), [0.0, 2.0])
    np.testing.assert_allclose(np.exp(mixture.logpdf(np.zeros(4))), 0.3)
    np.testing.assert_allclose(mixture.mean(), 0.7 * M.mean(axis=1) / 2, rtol=1e-6)
    assert (mixture.ppf(np.full(4, 0.2)) == 0).all()


def test_a_fixed_bound_censors_the_predictions():
    def observe(m, **y):
        pm.Censored("y", pm.Weibull.dist(0.8, m), None, 2.0, **y)

    _, mixture = read(observe, [0.5, 2.0])
    survival = stats.weibull_min(0.8, scale=M).sf
    np.testing.assert_allclose(np.exp(mixture.logpdf(np.full(4, 2.0))), survival(2.0).mean(axis=1))
    mean = integrate.quad_vec(survival, 0, 2)[0].mean(axis=1)
    np.testing.assert_allclose(mixture.mean(), mean, rtol=1e-5)


def test_a_mixture_has_the_information_that_brute_force_finds():
    def observe(m, **y):
        pm.NormalMixture("y", [0.3, 0.7], m[:, None] * np.array([-4, 1]), sigma=[0.1, 1], **y)

    _, mixture = read(observe, [0.5, 2.0])
    y = np.linspace(-12, 10, 20001)[:, None, None]
    each = 0.3 * stats.norm.pdf(y, -4 * M, 0.1) + 0.7 * stats.norm.pdf(y, M, 1)
    noise, total = (special.entr(p).sum(axis=0) * 22 / 20000 for p in (each, each.mean(axis=2)))
    parts = mixture.entropy()
    np.testing.assert_allclose(parts["aleatoric"], noise.mean(axis=1), atol=1e-3)
    np.testing.assert_allclose(parts["epistemic"], total - noise.mean(axis=1), atol=1e-3)


def test_zero_inflation_adds_zeros():
    _, mixture = read(lambda m, **y: pm.ZeroInflatedPoisson("y", 0.6, 10 * m, **y), [0, 7])
    expected = 0.4 + 0.6 * stats.poisson.cdf(7, 10 * M).mean(axis=1)
    np.testing.assert_allclose(mixture.cdf(np.full(4, 7.0)), expected)
    each = 6 * M * (1 + 0.4 * 10 * M)
    np.testing.assert_allclose(mixture.variance()["aleatoric"], each.mean(axis=1))
    assert (mixture.ppf(np.full(4, 0.3)) == 0).all()


@pytest.mark.parametrize("y", [[-3, 0, 2], [0, 1]])
def test_whole_numbers_may_be_negative(y):
    def logp(value, m):
        return pm.logp(pm.Poisson.dist(30 * m), value + 40)

    parts, mixture = read(lambda m, **y: pm.CustomDist("y", m, logp=logp, dtype="int64", **y), y)
    exact = stats.poisson(30 * M, loc=-40)
    np.testing.assert_allclose(parts.mean(), exact.mean(), atol=1e-6)
    np.testing.assert_allclose(parts.variances()[0], exact.var(), rtol=1e-6)
    np.testing.assert_array_equal(parts.ppf(0.2), exact.ppf(0.2))
    np.testing.assert_allclose(mixture.entropy()["aleatoric"], exact.entropy().mean(axis=1), 1e-6)
    median = mixture.ppf(np.full(len(X), 0.5))[:, None]
    assert (exact.cdf(median - 1).mean(axis=1) < 0.5).all()
    assert (exact.cdf(median).mean(axis=1) >= 0.5).all()
