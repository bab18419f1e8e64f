"""Numbers that have one right value."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import uqzoo
from uqzoo.contract.spec import checked, prepared
from uqzoo.models import GP, MLE, Linear, Polynomial


@pytest.mark.parametrize(("rows", "inputs"), [(20, 5), (30, 10), (100, 50), (30, 28), (30, 60)])
def test_linear_intervals_hold_with_many_inputs(rows, inputs):
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        x = rng.normal(size=(rows + 100, inputs))
        y = x @ rng.normal(size=inputs) + rng.normal(0, 0.5, len(x))
        data = prepared(Linear(), checked(Linear(), x[:rows], y[:rows]))
        parts, shares = Linear().closed_form(data).predictive(data.schema.encode(x[rows:]))
        pit = (parts.cdf(y[rows:, None]) * shares).sum(axis=1)
        covered.append(np.mean(np.abs(pit - 0.5) < 0.45))
    error = stats.sem(covered)
    assert 0.87 - 2 * error < np.mean(covered) < 0.94 + 2 * error


@pytest.mark.parametrize("model", [MLE(), Linear(prior_cov_scale=100)], ids=repr)
def test_the_far_tail_is_students(model, sine):
    predictive = model.fit(*sine(), method="exact", seed=0).predict([[5.0]])
    df = 58 if isinstance(model, MLE) else 62
    [centre], [upper] = predictive.median(), predictive.ppf(0.75)
    truth = stats.t(df, centre, (upper - centre) / stats.t.ppf(0.75, df))
    far = centre + 100 * truth.std()
    assert predictive.logpdf(far) == pytest.approx(truth.logpdf(far), rel=1e-6)


@pytest.mark.parametrize("method", ["crps", "logpdf", "cdf"])
def test_a_masked_value_is_missing(fitted, method):
    predictive = fitted(Linear()).predict([[1.0], [2.0]])
    with pytest.raises(uqzoo.InputError, match="missing"):
        getattr(predictive, method)(np.ma.array([0.0, 1.0], mask=[False, True]))


def test_a_masked_member_is_missing():
    with pytest.raises(uqzoo.InputError, match=r"missing|finite"):
        uqzoo.decompose(mean=np.ma.array([[0.0], [1.0]], mask=[[False], [True]]), sd=1.0)


def test_replicates_and_observations_share_one_scale(sine):
    X, y = sine()
    model, y = Polynomial(5, transform="log"), 235 * np.exp(y / 4)
    idata = model.fit(X, y, method="exact", seed=0, draws=100).idata
    uncompiled = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    copies = pm.sample_posterior_predictive(idata, model.build(X, y), random_seed=0, **uncompiled)
    observed = idata["observed_data"]["y"].mean().item()
    assert copies["posterior_predictive"]["y"].mean().item() == pytest.approx(observed, abs=0.01)


def test_a_gps_pointwise_terms_are_conditional_and_its_joint_likelihood_is_kept(fitted, sine):
    fit, (X, y) = fitted(GP("rbf")), sine()
    draw = fit.idata.isel(chain=0, draw=0, missing_dims="ignore")
    p = {name: values.item() for name, values in draw["posterior"].data_vars.items()}
    gaps = np.subtract.outer(X["x"].to_numpy(), X["x"].to_numpy()) / p["lengthscale"]
    covariance = p["amplitude"] ** 2 * np.exp(-(gaps**2) / 2) + p["noise_sd"] ** 2 * np.eye(60)
    whole, rest = (
        stats.multivariate_normal.logpdf(y[i:] - p["intercept"], cov=covariance[i:, i:])
        for i in (0, 1)
    )
    assert draw["sample_stats"]["joint_log_likelihood"].item() == pytest.approx(whole, abs=1e-5)
    assert draw["log_likelihood"]["y"][0].item() == pytest.approx(whole - rest, abs=1e-5)


@pytest.mark.parametrize("df", [1e7, 1e16])
def test_a_t_with_vast_degrees_of_freedom_is_gaussian(df):
    given = {"mean": np.array([[0.0], [0.5]]), "sd": 2.0, "measure": "entropy"}
    found, expected = uqzoo.decompose(**given, df=df), uqzoo.decompose(**given)
    assert found["total"].item() == pytest.approx(expected["total"].item(), abs=1e-5)


def test_every_weight_has_a_label_of_its_own():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(40, 2)), columns=["x", "x^2"])
    summary = Polynomial(2).fit(X, rng.normal(size=40), method="exact", seed=0).summary()
    assert summary.index.is_unique
    assert summary.index.str.startswith("w[").sum() == 6


def test_the_tail_ess_does_not_depend_on_the_level(fitted):
    fit = fitted(Linear())
    pd.testing.assert_series_equal(fit.summary(level=0.5)["ess_tail"], fit.summary()["ess_tail"])
    assert fit.summary(level=0.5)["ess_tail"].min() >= fit.health.ess_tail - 1e-6


def test_known_errors_under_a_log_have_a_recipe():
    rng = np.random.default_rng(0)
    x, relative = rng.uniform(0, 5, 400), rng.uniform(0.02, 0.3, 400)
    y = np.exp(x + rng.normal(0, np.hypot(0.1, relative)))
    X = pd.DataFrame({"x": x, "error": relative * y})
    with pytest.raises(uqzoo.InputError, match="make ln y the target, with error / y"):
        Linear(transform="log", noise_column="error").fit(X, y)
    fit = Linear(noise_column="error").fit(X.assign(error=X["error"] / y), np.log(y), seed=0)
    noise = fit.summary().loc["noise_sd"]
    assert abs(noise["mean"] - 0.1) < 3 * noise["sd"]
