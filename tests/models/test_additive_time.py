"""Trends, seasons and autocorrelation, against statsmodels' Kalman filter and dense algebra.

Most fits here have every scale fixed, so that nothing is sampled but the coefficients.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.tsa.statespace.structural import UnobservedComponents

import uqzoo
from uqzoo import InputError, Prior
from uqzoo.models import Additive
from uqzoo.posterior import prediction

MONTHS = pd.date_range("2015-01-01", periods=72, freq="MS")
STEPS = np.arange(72)
rng = np.random.default_rng(0)
VALUES = 5 + np.cumsum(rng.normal(0, 0.2, 72)) + np.sin(STEPS * np.pi / 6) + rng.normal(0, 0.3, 72)
SEEN = np.delete(STEPS[:60], [7, 8, 30])


def known(formula, table, y, *, time_sd, term_sd=1.0, noise_sd=0.3, draws=250, **priors):
    priors = {"time_sd": time_sd, "term_sd": term_sd, "noise_sd": noise_sd, **priors}
    model = Additive(formula, priors={k: v for k, v in priors.items() if v is not None})
    return model.fit(table, y, seed=0, draws=draws)


@pytest.fixture(scope="module")
def monthly():
    """An autoregression, a level, and one drifting harmonic, on rows out of order and with gaps."""
    order = np.random.default_rng(1).permutation(SEEN)
    return known(
        "trend(date) + season(date, harmonics=1) + ar(date)",
        pd.DataFrame({"date": MONTHS[order]}),
        VALUES[order],
        time_sd=[0.25, 0.2, 0.0, 0.05],
        term_sd=[0.0, 1.5],
        ar_rho=0.6,
        w=Prior("Normal", mu=4, sigma=3),
    )


@pytest.fixture(scope="module")
def theirs():
    model = UnobservedComponents(
        np.where(np.isin(STEPS, SEEN), VALUES, np.nan),
        level="local level",
        freq_seasonal=[{"period": 12, "harmonics": 1}],
        autoregressive=1,
        loglikelihood_burn=0,
    )
    model.ssm.initialize_known(np.array([4.0, 0, 0, 0]), np.diag([9, 2.25, 2.25, 0.25**2 / 0.64]))
    model.initialize_default = lambda *_, **__: None
    model.ssm.loglikelihood_burn = 0
    return model.smooth([0.3**2, 0.2**2, 0.05**2, 0.25**2, 0.6])


def test_the_likelihood_is_that_of_statsmodels_filter(monthly, theirs):
    assert monthly.evidence().log_evidence == pytest.approx(theirs.llf_obs.sum(), abs=1e-6)


def test_forecasts_and_gaps_are_those_of_statsmodels_smoother(monthly, theirs):
    asked = np.setdiff1d(STEPS, SEEN)
    ours = monthly.predict({"date": MONTHS[asked]})
    loadings = np.array([1.0, 1, 0, 1])
    mean = loadings @ theirs.smoothed_state[:, asked]
    variance = np.einsum("i,ijt,j->t", loadings, theirs.smoothed_state_cov[..., asked], loadings)
    # Only the three coefficients are drawn, and given the rows they hardly move a prediction.
    error = np.sqrt(monthly.posterior.model.components(*_at(monthly, asked)).loc.var(axis=1) / 400)
    assert (np.abs(ours.mean() - mean) < 4 * error + 1e-9).all()
    assert error.max() < 0.02
    np.testing.assert_allclose(ours.var(), variance + 0.3**2, rtol=4 * np.sqrt(2 / 400) * 0.3)


def _at(fit, steps):
    return fit.data, fit.posterior.draws, fit.data.schema.encode({"date": MONTHS[steps]})


def test_a_step_alone_is_forecast_as_it_is_among_others(monthly):
    together = monthly.predict({"date": MONTHS[60:]})
    alone = monthly.predict({"date": MONTHS[-1:]})
    assert alone.mean()[0] == pytest.approx(together.mean()[-1])
    assert alone.var()[0] == pytest.approx(together.var()[-1])
    assert (np.diff(together.var()[::4]) > 0).all()


def dense(fit, table):
    """The mean and the covariance of the plain program, with its rows set to the `table`'s."""
    program = fit.model.build(fit.X, fit.y)
    new = program.conditional("new", table)
    mean, covariance = (each.eval(mode="FAST_COMPILE") for each in new.owner.inputs[-2:])
    return mean, covariance


@pytest.fixture(scope="module")
def stores():
    """Three stores at uneven and repeated times, with a damped slope and a season each."""
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"t": rng.integers(0, 40, 60) / 2, "store": rng.choice(list("abc"), 60)})
    y = np.sin(table["t"]) + 0.1 * table["t"] + (table["store"] == "a") + rng.normal(0, 0.3, 60)
    formula = "trend(t, by=store) + season(t, 6, by=store, harmonics=2)"
    scales = {"time_sd": [0.5, 0.1, 0.05, 0.3, 0.04], "effect_sd": 0.7}
    return known(formula, table, y, draws=1000, **scales)


def test_joint_draws_have_the_covariance_that_dense_algebra_gives(stores):
    table = pd.DataFrame({"t": [3.25, 21, 26, 26, 40], "store": list("aaabb")})
    mean, covariance = dense(stores, table)
    draws = stores.function_draws(table, 4000, seed=0)
    expected = covariance - 0.3**2 * np.eye(5)
    sds = np.sqrt(np.diag(expected))
    assert (np.abs(draws.mean(axis=0) - mean) < 4 * sds / np.sqrt(4000)).all()
    scaled = (np.cov(draws.T) - expected) / np.outer(sds, sds)
    assert np.abs(scaled).max() < 4 * np.sqrt(2 / 4000)


def test_leaving_a_row_out_is_exact_given_the_coefficients(stores):
    program = stores.model.build(stores.X, stores.y)
    mean, covariance = (v.eval(mode="FAST_COMPILE") for v in program["y"].owner.inputs[-2:])
    precision = np.linalg.inv(covariance)
    sds = np.diag(precision) ** -0.5
    expected = stats.norm.logpdf(precision @ (stores.data.y - mean) * sds**2, scale=sds)
    terms = prediction.left_out(stores.model, stores.data, stores.posterior.draws, np.arange(60))[1]
    weights = np.exp(-terms)
    error = weights.std(axis=1) / weights.mean(axis=1) / np.sqrt(4000)
    assert (np.abs(-np.log(weights.mean(axis=1)) - expected) < 4.5 * error + 1e-6).all()


def test_a_new_store_and_the_time_before_the_rows_are_in_doubt(stores):
    table = pd.DataFrame({"t": [10, 10, 0, -20], "store": ["a", "new", "a", "a"]})
    known_store, new_store, first, earlier = stores.predict(table, noise=False).var()
    assert new_store > known_store + 0.7**2 + 20 * 0.1**2  # its own intercept and its own level
    assert earlier > first + 40 * 0.1**2


def test_the_terms_add_up_to_the_function(stores):
    rows = stores.data.schema.encode(pd.DataFrame({"t": [5, 30, 30], "store": ["a", "b", "new"]}))
    given = stores.model, stores.data, stores.posterior.draws, rows
    total = sum(prediction.by_term(*given, np.random.default_rng(0)).values())
    whole = prediction.components(*given)
    variance = whole.loc.var(axis=1) + whole.latent_variance.mean(axis=1)
    assert (
        np.abs(total.mean(axis=1) - whole.loc.mean(axis=1)) < 4 * np.sqrt(variance / 4000)
    ).all()
    np.testing.assert_allclose(total.var(axis=1), variance, rtol=4 * np.sqrt(2 / 4000))


def test_without_the_future_a_level_stays_as_well_known_as_it_is_now():
    table = pd.DataFrame({"t": STEPS})
    fit = known("trend(t)", table, VALUES, time_sd=[0.2, 0.0], term_sd=0.0)
    rows = fit.data.schema.encode({"t": [71, 81]})
    whole, still = (
        fit.model.components(data, fit.posterior.draws, rows).latent_variance[:, 0]
        for data in (fit.data, fit.model.without_future(fit.data))
    )
    np.testing.assert_allclose(
        [whole[1] - whole[0], still[1] - still[0]], [10 * 0.2**2, 0], atol=1e-9
    )


def test_what_a_stopped_series_did_before_the_last_row_is_no_future_change():
    table = pd.DataFrame({"t": np.r_[STEPS[:40], STEPS[:20]], "store": [*"a" * 40, *"b" * 20]})
    scales = {"time_sd": [0.0, 0.2, 0.0], "term_sd": 0.0, "effect_sd": 1.0}
    fit = known("trend(t, by=store)", table, VALUES[:60], draws=20, **scales)
    change = fit.decompose({"t": [49, 49], "store": ["a", "b"]})["future_change"]
    np.testing.assert_allclose(change, 10 * 0.2**2)


@pytest.mark.parametrize("unit", ["M", "Q"])
def test_any_day_of_a_month_or_a_quarter_stands_for_it(unit):
    ends = pd.date_range("2010", periods=44, freq=f"{unit}E")
    formula = "season(date, harmonics=1, drift=False)"
    fit = known(formula, {"date": ends[:40]}, VALUES[:40], time_sd=None, draws=20)
    starts = ends[40:].to_period().start_time
    np.testing.assert_allclose(*(fit.predict({"date": at}).mean() for at in (starts, ends[40:])))


def test_a_level_on_knots_goes_on_by_its_prior():
    """Beside a filter for each store, the shared level is a block of columns."""
    table = pd.DataFrame({"t": np.tile(STEPS[:30], 2), "store": np.repeat(["a", "b"], 30)})
    scales = {"time_sd": 0.0, "term_sd": [0.0, 0.2, 0.0], "effect_sd": 1.0}
    fit = known("trend(t) + trend(t, by=store)", table, np.tile(VALUES[:30], 2), **scales)
    later = pd.DataFrame({"t": [29, 54, 54], "store": ["a", "a", "b"]})
    now, then, _ = fit.predict(later, noise=False).var()
    assert then - now == pytest.approx(25 * 0.2**2)
    draws = fit.function_draws(later, 1000, seed=0)
    assert np.corrcoef(draws.T)[1, 2] > 0.95


HOURS = pd.date_range("2024-03-24", "2024-04-07", freq="h", tz="Europe/Berlin")
DAYS = pd.date_range("2019-01-01", "2029-01-01", freq="3D")
MONTH_ENDS = pd.date_range("2018-01-31", periods=72, freq="ME").delete([3, 4, 20])


@pytest.mark.parametrize(
    ("times", "cycle", "truth"),
    [
        (HOURS, "day", lambda t: np.cos(2 * np.pi * t.hour / 24)),
        (DAYS, "year", lambda t: np.cos(2 * np.pi * (t.day_of_year - 1) / (365 + t.is_leap_year))),
        (MONTH_ENDS, "year", lambda t: np.cos(2 * np.pi * t.month / 12)),
        (DAYS.repeat(2)[:400], "week", lambda t: np.cos(2 * np.pi * t.day_of_week / 7)),
    ],
    ids=["a change of clocks", "leap days", "ends of months, some missing", "repeated times"],
)
def test_the_season_stays_in_phase(times, cycle, truth):
    y = np.array(truth(times)) + np.random.default_rng(3).normal(0, 1e-3, len(times))
    early = np.random.default_rng(4).permutation(len(times) * 2 // 5)
    formula = f"season(date, '{cycle}', harmonics=1, drift=False)"
    fit = known(formula, {"date": times[early]}, y[early], time_sd=None, noise_sd=1e-3, draws=20)
    np.testing.assert_allclose(fit.predict({"date": times}).mean(), truth(times), atol=2e-3)


def test_a_default_fit_passes_its_checks_and_finds_the_season(tmp_path):
    model = Additive("trend(date) + season(date) + ar(date)")
    fit = model.fit({"date": MONTHS[:60]}, VALUES[:60], seed=0)
    assert fit.health.ok
    assert [info.period for info in model.terms(fit.data).values() if info.period] == [
        pytest.approx(12)
    ]
    later = {"date": MONTHS[60:]}
    lower, upper = fit.predict(later).interval(0.99)
    assert ((lower < VALUES[60:]) & (VALUES[60:] < upper)).all()
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(
        uqzoo.load(tmp_path / "fit.nc").predict(later).mean(), fit.predict(later).mean(), atol=0.1
    )


def test_the_evidence_counts_each_sign_of_a_scale_once():
    priors = {"term_sd": 0.0, "time_sd": [0.2, 0.0], "w": Prior("Normal", mu=4, sigma=3)}
    model = Additive("trend(t)", priors=priors)
    fit = model.fit({"t": STEPS}, VALUES, seed=0)
    sds = np.linspace(0.2, 1.2, 401)
    covariance = 9 + 0.2**2 * np.minimum.outer(STEPS, STEPS)
    values, vectors = np.linalg.eigh(covariance)
    scores = (VALUES - 4) @ vectors
    logs = stats.norm.logpdf(scores, scale=np.sqrt(values + sds[:, None] ** 2)).sum(axis=1)
    logs += np.log(2) + stats.t.logpdf(sds, 4, scale=fit.data.state["rough change"])
    expected = logs.max() + np.log(np.trapezoid(np.exp(logs - logs.max()), sds))
    evidence = fit.evidence()
    assert evidence.log_evidence == pytest.approx(expected, abs=4 * evidence.se + 1e-3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Additive("season(t)"), "Give the period"),
        (Additive("season(t, 'year')"), "holds numbers"),
        (Additive("season(date, 'week')"), "needs two"),
        (Additive("trend(site)"), "no spacing"),
        (Additive("trend(gaps)"), "cannot be filled"),
        (Additive("ar(t)", noise="student"), "Gaussian noise"),
    ],
    ids=repr,
)
def test_a_time_that_cannot_be_used_is_refused(model, message):
    gaps = np.where(STEPS % 9, STEPS, np.nan)
    table = pd.DataFrame(
        {"t": STEPS, "date": MONTHS, "site": np.resize(["a", "b"], 72), "gaps": gaps}
    )
    with pytest.raises(InputError, match=message):
        model.fit(table, VALUES, fill_missing=True)
