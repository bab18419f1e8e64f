"""Calibration, against scoringrules, scikit-learn and known truths."""

import numpy as np
import pandas as pd
import pytest
import scoringrules
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

import uqzoo
from uqzoo import InputError
from uqzoo.models import MLE, Linear
from uqzoo.models.linear.state import basis_of

EXACT = {"method": "exact", "seed": 0}


@pytest.fixture(scope="module")
def tables(sine):
    return sine(), sine(30, seed=1)


def test_scores_of_a_gaussian(fitted, tables):
    fit, (X, y) = fitted(Linear(noise_sd=0.5, prior_cov=4), method="exact"), tables[1]
    mean, sd = fit.predict(X).mean(), fit.predict(X).std()
    checked = uqzoo.calibration(fit, test=(X, y), levels=[0.8])
    crps = scoringrules.crps_normal(y.to_numpy(), mean, sd)
    print(f"Largest CRPS difference: {np.abs(checked.pointwise['crps'] - crps).max():.1e}")
    np.testing.assert_allclose(checked.pointwise["crps"], crps, rtol=1e-5)
    expected = [stats.norm.logpdf(y, mean, sd), crps, metrics.root_mean_squared_error(y, mean)]
    np.testing.assert_allclose(checked.scores, [np.mean(e) for e in expected], rtol=1e-5)
    half = stats.norm.ppf(0.9) * sd
    row = [(abs(y - mean) < half).mean(), np.sqrt(0.8 * 0.2 / 30), 2 * half.mean()]
    np.testing.assert_allclose(checked.coverage.loc[0.8], row)


def test_crps_of_a_student_t(tables):
    (X, y), (X_test, y_test) = tables
    fit = MLE().fit(X[:8], y[:8], seed=0)
    predictive = fit.predict(X_test)
    scale = (predictive.ppf(0.9) - predictive.median()) / stats.t.ppf(0.9, 6)
    expected = scoringrules.crps_t(y_test.to_numpy(), 6.0, predictive.median(), scale)
    found = uqzoo.calibration(fit, test=(X_test, y_test)).pointwise["crps"]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_crps_of_a_blend_with_two_modes(fitted, tables):
    models = [Linear(noise_sd=0.05, prior_cov=4), Linear(basis="radial", noise_sd=0.2, prior_cov=4)]
    fits, (X, y) = [fitted(model, method="exact") for model in models], tables[1]
    means, sds = (np.array([getattr(f.predict(X), m)() for f in fits]).T for m in ("mean", "std"))
    expected = scoringrules.crps_mixnorm(y.to_numpy(), means, sds, np.tile([0.3, 0.7], (30, 1)))
    found = uqzoo.calibration(uqzoo.blend(fits, [0.3, 0.7]), test=(X, y)).pointwise["crps"]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_crps_of_a_log_model(tables):
    (X, y), (X_test, y_test) = tables
    test = (X_test, np.exp(y_test))
    fit = Linear(noise_sd=0.5, prior_cov=4, transform="log").fit(X, np.exp(y), **EXACT)
    inner, checked = fit.predict(X_test).log_scale(), uqzoo.calibration(fit, test=test)
    expected = scoringrules.crps_lognormal(test[1].to_numpy(), inner.mean(), inner.std())
    np.testing.assert_allclose(checked.pointwise["crps"], expected, rtol=1e-5)
    assert "median" in checked.note
    few = MLE(transform="log").fit(X[:12], np.exp(y[:12]), seed=0).predict(X_test[:1])
    draws = few.rvs(100_000, seed=0).reshape(2, -1)
    terms = np.abs(draws - 1.0).mean(axis=0) - np.abs(draws[0] - draws[1]) / 2
    assert few.crps(1.0)[0] == pytest.approx(terms.mean(), abs=4 * stats.sem(terms))
    heavy = uqzoo.calibration(MLE(transform="log").fit(X[:7], np.exp(y[:7]), seed=0), test=test)
    assert heavy.scores["crps"] == np.inf
    assert "too heavy" in heavy.note


def test_faults_that_cancel_overall_show_along_an_input():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 1, 2500), "side": rng.choice(["left", "right"], 2500)})
    X["day"] = pd.date_range("2020-01-01", periods=2500)
    sd = np.where(X["x"] < 0.5, 0.5, 1.5)
    fit = Linear().fit(X, X["x"] + rng.normal(0, sd), draws=100, **EXACT)
    checked = uqzoo.calibration(fit, levels=[0.9])
    assert len(checked.pit) == 2000
    assert "a random 2,000 rows of 2,500" in checked.note
    assert checked.scores["log_score"] == pytest.approx(fit.loo().elpd / 2500)
    inside = 2 * stats.norm.cdf(checked.coverage["width"][0.9] / 2 / np.array([0.5, 1.5])) - 1
    ends = checked.along("x", bins=4).iloc[[0, -1]]
    assert list(ends["rows"]) == [500, 500]
    assert (
        abs(ends["coverage"] - inside) < 4 * np.sqrt(inside * (1 - inside) / 500) + 1 / 500
    ).all()
    for column, bins in (("side", 2), ("day", 5)):
        table = checked.along(column)
        assert len(table) == bins
        assert (abs(table["coverage"] - inside.mean()) < 4 * table["se"]).all()
    with pytest.raises(InputError, match="Did you mean 'side'"):
        checked.along("sides")


def test_loo_pit_is_each_rows_cdf_without_it(sine):
    fit = Linear(basis="radial", noise_sd=0.2, prior_cov=4).fit(*sine(), **EXACT)
    fit.loo(repair=True)
    design = basis_of(fit.data).design(fit.data)
    root, y = design @ fit.data.state["root"], fit.y - design @ fit.data.state["mean"]
    precision = np.linalg.inv(root @ root.T + 0.2**2 * np.eye(60))
    exact = stats.norm.cdf(precision @ y / np.sqrt(np.diag(precision)))
    # A draw's CDF has an sd of about 0.15, and a typical row has 500 effective draws.
    bound = 2 * 0.15 / np.sqrt(500)
    assert np.sqrt(np.mean((uqzoo.calibration(fit).pit - exact) ** 2)) < bound
    assert np.sqrt(np.mean((fit.predict(fit.X).cdf(fit.y) - exact) ** 2)) > bound


@pytest.mark.parametrize("classes", [2, 3])
def test_class_scores_match_scikit_learn(classes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = np.array(["a", "b", "c"])[np.digitize(x + rng.logistic(size=400), [0, 1.5][: classes - 1])]
    fit = MLE().fit(x[:200], y[:200], seed=0)
    checked, p, y = uqzoo.calibration(fit, test=(x[200:], y[200:])), fit.predict(x[200:]), y[200:]
    assert checked.scores["log_score"] == pytest.approx(-metrics.log_loss(y, p.proba()))
    brier = metrics.brier_score_loss(y, p.proba(), pos_label="b" if classes == 2 else None)
    assert checked.scores["brier"] == pytest.approx(brier)
    assert checked.scores["accuracy"] == pytest.approx(metrics.accuracy_score(y, p.mode()))
    observed, predicted = calibration_curve(
        y == "b", p.proba()[:, 1], n_bins=10, strategy="uniform"
    )
    table = checked.reliability[checked.reliability["class"] == "b"]
    np.testing.assert_allclose(table[["observed", "predicted"]].T, [observed, predicted])
    if classes == 2:
        error = abs(observed - predicted) @ table["rows"] / 200
        assert checked.scores["calibration_error"] == pytest.approx(error)
    assert checked.along("x0", 4)["brier"].mean() == pytest.approx(brier)
    assert uqzoo.calibration(fit, folds=3).scores["log_score"] == fit.kfold(3).elpd / 200


def test_test_dates_given_as_text_are_binned_as_dates(sine):
    days, y = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=60)}), sine(60)[1]
    fit = Linear().fit(days, y, **EXACT)
    dated, written = (uqzoo.calibration(fit, test=(X, y)) for X in (days, days.astype(str)))
    pd.testing.assert_frame_equal(written.along("day"), dated.along("day"))
