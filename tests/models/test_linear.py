"""Linear models against textbook formulas, and NUTS against the closed form."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import uqzoo
from uqzoo import Prior
from uqzoo.models import Linear, Polynomial

KNOWN = Linear(prior_mean=[0, 0], prior_cov=2 * np.eye(2), noise_sd=0.2)
NEW = np.array([-3.0, 0.0, 0.4, 50.0])


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 20)
    return x, -0.3 + 0.5 * x + rng.normal(0, 0.2, 20)


def powers(x, degree=1):
    return np.vander(x, degree + 1, increasing=True)


def posterior(design, y, mean, covariance, variances):
    precision = np.linalg.inv(covariance)
    updated = np.linalg.inv(precision + design.T / variances @ design)
    return updated @ (precision @ mean + design.T @ (y / variances)), updated


@pytest.mark.parametrize("method", ["nuts", "exact"])
def test_known_noise_matches_the_textbook(line, method):
    x, y = line
    fit = KNOWN.fit(x, y, seed=0, method=method)
    mean, covariance = posterior(powers(x), y, np.zeros(2), 2 * np.eye(2), 0.04)
    table = fit.summary()
    sds = np.sqrt(np.diag(covariance))
    assert list(table.index) == ["w[intercept]", "w[x0]"]
    assert (np.abs(table["mean"] - mean) < 4 * table.get("mcse_mean", sds / np.sqrt(4000))).all()
    assert (np.abs(table["sd"] - sds) < 4 * table.get("mcse_sd", sds / np.sqrt(8000))).all()
    marginal = 0.04 * np.eye(20) + 2 * powers(x) @ powers(x).T
    expected = stats.multivariate_normal.logpdf(y, cov=marginal)
    assert fit.evidence().log_evidence == pytest.approx(expected, abs=1e-8)
    latent = np.diag(powers(NEW) @ covariance @ powers(NEW).T)
    np.testing.assert_allclose(fit.predict(NEW).mean(), powers(NEW) @ mean)
    np.testing.assert_allclose(fit.predict(NEW).var(), 0.04 + latent)
    information = fit.decompose(NEW, measure="entropy", unit="bits")["epistemic"]
    np.testing.assert_allclose(information, 0.5 * np.log2(1 + latent / 0.04), rtol=1e-6)


def test_unknown_noise_gives_students_t_on_plain_powers(line):
    x, y = line
    start, scale = np.array([0.1, 0.2, 0.0]), np.array([[3, 1, 0], [1, 2, 0], [0, 0, 5.0]])
    noise = {"noise_variance": Prior("InverseGamma", alpha=2, beta=0.1)}
    model = Polynomial(2, prior_mean=start, prior_cov_scale=scale, priors=noise)
    design, new = powers(x, 2), powers(NEW, 2)
    spread = np.eye(20) + design @ scale @ design.T
    mean, covariance = posterior(design, y, start, scale, 1.0)
    beta = 0.1 + (y - design @ start) @ np.linalg.solve(spread, y - design @ start) / 2
    expected = stats.t(24, new @ mean, np.sqrt(beta / 12 * (1 + np.diag(new @ covariance @ new.T))))

    exact = model.fit(x, y, seed=0, method="exact")
    predictive, values = exact.predict(NEW), expected.ppf(0.999)
    np.testing.assert_allclose(predictive.logpdf(values), expected.logpdf(values), atol=1e-8)
    np.testing.assert_allclose(predictive.interval(0.99), expected.interval(0.99), rtol=1e-8)
    np.testing.assert_allclose(predictive.std(), expected.std(), rtol=1e-8)
    evidence = stats.multivariate_t.logpdf(y, design @ start, 0.05 * spread, df=4)
    assert exact.evidence().log_evidence == pytest.approx(evidence, abs=1e-8)

    sampled = model.fit(x, y, seed=0)
    table = sampled.summary().drop("noise_sd")
    assert (np.abs(table["mean"] - [beta / 11, *mean]) < 4 * table["mcse_mean"]).all()
    bridge = sampled.evidence("bridge")
    assert bridge.log_evidence == pytest.approx(evidence, abs=4 * bridge.se)


def test_known_errors_weight_the_rows(line):
    x, y = line
    error = np.linspace(0.05, 1, 20)
    model = Linear(prior_cov=2, noise_sd=0, noise_column="error")
    fit = model.fit(pd.DataFrame({"x": x, "error": error}), y, method="exact")
    mean, covariance = posterior(powers(x), y, np.zeros(2), 2 * np.eye(2), error**2)
    predictive = fit.predict(pd.DataFrame({"x": NEW, "error": 0.3}))
    np.testing.assert_allclose(predictive.mean(), powers(NEW) @ mean)
    np.testing.assert_allclose(
        predictive.var(), 0.09 + np.diag(powers(NEW) @ covariance @ powers(NEW).T)
    )
    marginal = np.diag(error**2) + 2 * powers(x) @ powers(x).T
    assert fit.evidence().log_evidence == pytest.approx(
        stats.multivariate_normal.logpdf(y, cov=marginal)
    )
    with pytest.raises(uqzoo.InputError, match="units of y"):
        Linear(transform="log", noise_column="error").fit(fit.X, np.exp(y))


def test_default_prior_does_not_inflate_a_tiny_noise():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(1990, 2020, 40), rng.normal(0, 1e-4, 40)
    summary = Linear().fit(x, 3 * x + noise, method="exact", seed=0).summary()
    assert (
        summary.loc["noise_sd", "eti90_lb"]
        < noise.std(ddof=1)
        < summary.loc["noise_sd", "eti90_ub"]
    )


def test_radial_basis_follows_a_sine(fitted):
    fit = fitted(Linear(basis="radial"), method="exact")
    grid = np.linspace(0.5, 9.5, 19)
    function = fit.predict({"x": grid}, noise=False)
    assert (np.abs(function.mean() - np.sin(grid)) < 4 * function.std()).all()
    assert function.std().max() < 0.2


def test_student_noise_ignores_outliers(line):
    x, y = line
    spoilt = np.where(np.arange(20) == x.argmax(), 30.0, y)
    robust = Linear(noise="student").fit(x, spoilt, seed=0).summary().loc["w[x0]"]
    plain = Linear().fit(x, spoilt, seed=0, method="exact").summary().loc["w[x0]"]
    assert robust["mean"] == pytest.approx(0.5, abs=3 * robust["sd"])
    assert robust["sd"] < plain["sd"] / 5


def test_log_transform_scores_on_the_original_scale(line):
    x, y = line
    logged = Linear(transform="log").fit(x, np.exp(y), seed=0, method="exact")
    plain = Linear().fit(x, y, seed=0, method="exact")
    assert logged.evidence().log_evidence == pytest.approx(plain.evidence().log_evidence - y.sum())
    assert logged.loo().elpd == pytest.approx(plain.loo().elpd - y.sum())
    np.testing.assert_allclose(logged.predict(x).logpdf(np.exp(y)), plain.predict(x).logpdf(y) - y)
    np.testing.assert_allclose(logged.predict(x).ppf(0.9), np.exp(plain.predict(x).ppf(0.9)))
    assert logged.decompose(x).attrs["scale"] == "log"
    with pytest.raises(uqzoo.InputError, match="median"):
        logged.predict(x).mean()


def test_logistic_regression_matches_quadrature():
    rng = np.random.default_rng(0)
    x = rng.normal(size=30)
    y = rng.random(30) < 1 / (1 + np.exp(-2 * x))
    fit = Linear(prior_cov=4).fit(x, y, seed=0)
    grid = np.linspace(-10, 10, 401)
    a, b = (axis.ravel() for axis in np.meshgrid(grid, grid))
    logp = -np.logaddexp(0, -(a[:, None] + b[:, None] * x) * np.where(y, 1, -1)).sum(axis=1)
    mass = np.exp(logp + stats.norm.logpdf(a, 0, 2) + stats.norm.logpdf(b, 0, 2)) * 0.05**2
    table, evidence = fit.summary(), fit.evidence()
    assert fit.classes == (False, True)
    assert (
        np.abs(table["mean"] - np.array([a, b]) @ mass / mass.sum()) < 4 * table["mcse_mean"]
    ).all()
    assert evidence.log_evidence == pytest.approx(np.log(mass.sum()), abs=4 * evidence.se)


def test_softmax_copes_with_separable_classes_and_a_class_of_one_row():
    x = np.r_[np.linspace(-3, -1, 15), np.linspace(1, 3, 15), 9]
    labels = ["cold"] * 15 + ["warm"] * 15 + ["hot"]
    fit = Linear().fit(x, labels, seed=0)
    predictive = fit.predict([-2, 2, 12])
    assert fit.health.ok
    assert list(predictive.mode()) == ["cold", "warm", "hot"]
    np.testing.assert_allclose(predictive.proba().sum(axis=1), 1)
    np.testing.assert_allclose(fit.decompose([2])["total"], stats.entropy(predictive.proba()[1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_cov": np.eye(3)}, "2 x 2"),
        ({"prior_cov": [[1, 2], [2, 1]]}, "positive definite"),
        ({"prior_cov": 1, "prior_cov_scale": 1}, "once"),
        ({"noise_sd": -1}, "positive"),
        ({"degree": 2}, "basis='polynomial'"),
        ({"prior_cov": 1}, "no closed form"),
    ],
)
def test_bad_options_name_their_remedy(line, options, message):
    with pytest.raises(uqzoo.InputError, match=message):
        Linear(**options).fit(*line, method="exact")


def rational_posterior(x, y, degree, sd, at):
    """The mean and sd of the polynomial at `at`, under N(0, I), with no rounding."""
    *design, new = np.array([[Fraction(v) ** k for k in range(degree + 1)] for v in [*x, at]])
    scaled = np.array(design).T / Fraction(sd) ** 2
    right = scaled @ [Fraction(v) for v in y]
    rows = np.column_stack([scaled @ design + np.eye(degree + 1, dtype=int), right, new])
    for i in range(degree + 1):
        pivot = rows[i] / rows[i, i]
        rows -= np.outer(rows[:, i], pivot)
        rows[i] = pivot
    return float(new @ rows[:, -2]), float(new @ rows[:, -1]) ** 0.5


@pytest.mark.parametrize(
    ("low", "high", "degree", "rows"),
    [(1e5, 1e6, 4, 41), (19000, 20000, 4, 41), (1980, 2020, 6, 41), (0, 100, 9, 41), (0, 50, 5, 4)],
)
def test_a_prior_on_large_plain_powers_keeps_its_accuracy(low, high, degree, rows):
    x = np.linspace(low, high, rows)
    y = np.random.default_rng(0).normal(np.sin(np.linspace(0, 4, rows)), 0.25)
    fit = Polynomial(degree, prior_cov=1, noise_sd=0.25).fit(x, y, method="exact")
    found, (mean, sd) = (
        fit.predict(x[1:2], noise=False),
        rational_posterior(x, y, degree, 0.25, x[1]),
    )
    assert (found.mean(), found.std()) == pytest.approx((mean, sd), abs=1e-3 * sd)


def test_a_prior_that_rounding_would_swamp_is_refused():
    x = np.linspace(1e6, 1e6 + 100, 40)
    with pytest.raises(uqzoo.InputError, match="rescale the inputs"):
        Polynomial(9, prior_cov=1, noise_sd=0.25).fit(x, np.sin(x / 20), method="exact")


def test_every_form_of_a_table_gives_the_same_fit(line):
    X = pd.DataFrame({"x": line[0], "g": pd.Categorical([1, 2, 3, 3] * 5)}).sort_values("x")
    y = pd.Series(line[1])[X.index]
    expected = Linear().fit(X, y.to_numpy(), method="exact").evidence().log_evidence
    for table in (X, dict(X.items()), X.astype({"g": str}).to_records(index=False)):
        assert Linear().fit(table, y, method="exact").evidence().log_evidence == expected


def test_rounding_in_a_constant_column_is_not_a_signal(line):
    fits = [
        Polynomial(2).fit({"x": line[0], "c": [0.3, other] * 10}, line[1], method="exact")
        for other in (0.3, 0.1 + 0.2)
    ]
    exact, rounded = (fit.predict({"x": 0.5, "c": 0.3 + 1e-12}).mean() for fit in fits)
    assert rounded == pytest.approx(exact)
