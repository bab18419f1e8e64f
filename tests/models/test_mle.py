"""Maximum likelihood against statsmodels, NIST's certified values and simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import integrate, special, stats

from uqzoo import InputError
from uqzoo.contract.spec import checked, prepared
from uqzoo.models import MLE


def table(classes=0, rows=200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(5, 2, rows), "b": rng.normal(0, 30, rows)})
    signal = 0.5 * (X["a"] - 5) + 0.02 * X["b"]
    if not classes:
        return X, signal + rng.normal(0, 0.5, rows)
    logits = np.outer(signal, [0, 1, -1][:classes]) + rng.gumbel(size=(rows, classes))
    return X, np.array(list("pqr"))[logits.argmax(axis=1)]


def peak(model, X, y):
    """The estimate alone, without the draws of a fit."""
    return model.closed_form(prepared(model, checked(model, X, y))).estimate


def test_regression_matches_statsmodels():
    X, y = table(rows=12)
    fit, reference = MLE().fit(X, y, seed=0), sm.OLS(y, sm.add_constant(X)).fit()
    estimate = fit.estimate
    assert list(estimate.params.index) == ["intercept", "a", "b"]
    np.testing.assert_allclose(estimate.params, reference.params)
    np.testing.assert_allclose(estimate.std_errors, reference.bse)
    np.testing.assert_allclose(estimate.covariance, reference.cov_params())
    np.testing.assert_allclose(estimate.fisher_information, np.linalg.inv(reference.cov_params()))
    np.testing.assert_allclose(estimate.interval(0.95), reference.conf_int(0.05))
    assert estimate.log_likelihood == pytest.approx(reference.llf)
    assert estimate.aic == pytest.approx(reference.aic + 2)  # statsmodels does not count the noise
    new = 3 * X[:5]
    expected = reference.get_prediction(sm.add_constant(new))
    for noise in (True, False):
        ends = fit.predict(new, noise=noise).interval(0.9)
        np.testing.assert_allclose(np.transpose(ends), expected.conf_int(noise, 0.1), rtol=1e-7)
    draws = fit.idata["posterior"]["w"].values.reshape(-1, 3)
    scores = (draws[:, 1] - reference.params["a"]) / reference.bse["a"]
    assert stats.kstest(scores, stats.t(9).cdf).pvalue > 1e-3
    assert not fit.evidence().reliable
    assert "no prior" in fit.evidence().note


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_match_statsmodels(classes):
    X, y = table(classes)
    fit = MLE().fit(X, y, seed=0)
    reference = sm.MNLogit(y, sm.add_constant(X).to_numpy()).fit(disp=0, tol=1e-12)
    np.testing.assert_allclose(fit.estimate.params, reference.params.ravel(), rtol=1e-7)
    np.testing.assert_allclose(fit.estimate.std_errors, reference.bse.ravel(), rtol=1e-7)
    assert fit.estimate.log_likelihood == pytest.approx(reference.llf)
    assert fit.estimate.aic == pytest.approx(reference.aic)
    new = pd.DataFrame({"a": [5.0, 15.0], "b": [0.0, -250.0]})
    draws = fit.function_draws(new, 4000, seed=0)
    error = np.abs(fit.predict(new).proba() - draws.mean(axis=0))
    assert (error < 4 * draws.std(axis=0) / np.sqrt(4000)).all()


def test_logistic_predictive_matches_quadrature():
    fit = MLE().fit(*table(2), seed=0)
    row = np.array([1, 15, -200])
    log_odds = stats.norm(row @ fit.estimate.params, np.sqrt(row @ fit.estimate.covariance @ row))
    expected = integrate.quad(lambda t: special.expit(t) * log_odds.pdf(t), -30, 30)[0]
    assert fit.predict([row[1:]]).proba()[0, 1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("name", "degree"), [("Norris", 1), ("Pontius", 2), ("Filip", 10)])
def test_nist_certified_values(real_data, name, degree):
    rows, certified = real_data(f"nist/{name}"), real_data("nist/certified_parameters")
    certified = certified[certified["dataset"] == name]
    estimate = MLE(basis="polynomial", degree=degree).fit(rows[["x"]], rows["y"]).estimate
    np.testing.assert_allclose(estimate.params, certified["estimate"], rtol=1e-9)
    np.testing.assert_allclose(estimate.std_errors, certified["std_error"], rtol=1e-9)
    assert estimate.contains(certified["estimate"].to_numpy(), 0.01)


def test_regions_cover_with_few_rows_to_spare():
    rng, runs = np.random.default_rng(0), 400
    x, truth = np.linspace(0, 2, 12), np.array([1, -2, 0.5, 1, 0])
    model, hits = MLE(basis="polynomial", degree=4), []
    for _ in range(runs):
        estimate = peak(model, x, np.polyval(truth[::-1], x) + rng.normal(0, 0.3, 12))
        hits.append([estimate.contains(w, 0.95) for w in (truth, {"x0": -2, "x0^3": 1})])
    assert np.abs(np.mean(hits, axis=0) - 0.95).max() < 3.3 * np.sqrt(0.95 * 0.05 / runs)


def test_the_ellipse_is_where_the_f_test_turns():
    X, y = table(rows=15)
    reference, estimate = sm.OLS(y, sm.add_constant(X)).fit(), peak(MLE(), X, y)
    for a, b in estimate.ellipse("a", "b", 0.8)[::40]:
        assert reference.f_test((np.eye(3)[1:], [a, b])).pvalue == pytest.approx(0.2)


@pytest.mark.parametrize("classes", [0, 2])
def test_the_profile_matches_fits_with_an_offset(classes):
    X, y = table(classes)
    grid_a, grid_b = [-3, 0.2, 0.6], [0.0, 0.03]
    surface = peak(MLE(), X, y).profile("a", "b", grid_a, grid_b)
    for (i, j), value in np.ndenumerate(surface):
        offset, ones = grid_a[j] * X["a"] + grid_b[i] * X["b"], np.ones(len(X))
        if classes:
            reference = sm.Logit(y == "q", ones, offset=offset).fit(method="bfgs", disp=0)
        else:
            reference = sm.OLS(y - offset, ones).fit()
        assert value == pytest.approx(reference.llf)


def test_a_log_transform_is_scored_on_y():
    X, y = table()
    logged, plain = peak(MLE(transform="log"), X, np.exp(y)), peak(MLE(), X, y)
    assert logged.log_likelihood == pytest.approx(plain.log_likelihood - y.sum())


def test_what_has_no_peak_is_refused_with_its_cause():
    X, y = table()
    labels = table(2)[1]
    lone = np.where(X["a"] == X["a"].max(), "r", labels)
    partly = X.assign(flag=(labels == "q") & (X["a"] > 7))
    for inputs, target, message in [
        (X.assign(c=X["a"] - 2 * X["b"]), y, "'c' is a combination of 'a', 'b'"),
        (X[:5], y[:5], "needs 6 rows"),
        (X, 2 * X["a"].to_numpy() + 1e6, "exactly"),
        (X, X["a"].to_numpy() > 5, "separate"),
        (partly, labels, "separate"),
        (X, lone, "class 'r' has fewer rows"),
    ]:
        with pytest.raises(InputError, match=message):
            MLE().fit(inputs, target)
    with pytest.raises(InputError, match="no priors"):
        MLE(priors={"w": 1.0})


def test_a_one_row_class_amid_the_others_is_finite_and_noted():
    X, y = table(2)
    X.loc[0], y[0] = [5.0, 0.0], "r"
    fit = MLE().fit(X, y, seed=0)
    assert np.isfinite(fit.predict(X).proba()).all()
    assert "rarest class has 1 rows" in fit.health.notes[0]


def test_an_estimate_can_be_pickled(sine):
    X, y = sine()
    for target in (y, y > 0):
        estimate = MLE().fit(X, target, seed=0).estimate
        pd.testing.assert_series_equal(pickle.loads(pickle.dumps(estimate)).params, estimate.params)
