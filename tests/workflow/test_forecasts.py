"""A run finds its time, scores it as a forecast, and forecasts."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import uqzoo
from uqzoo import InputError, diagnostics
from uqzoo.cli import main
from uqzoo.models import Linear
from uqzoo.workflow.forecasts import read_inputs
from uqzoo.workflow.job import Job, Reading, Roles
from uqzoo.workflow.log import Log
from uqzoo.workflow.preparation import prepare

EXACT = {"method": "exact", "seed": 0}
MONTHS = pd.date_range("2010", periods=96, freq="ME")
WAVE = np.sin(np.arange(96) * np.pi / 6)


def prepared(table, **roles):
    log = Log()
    found = prepare(Job(table=table, out=None, roles=Roles("y", **roles)), log)
    return found, {finding.code: finding.figures for finding in log.findings}


def seasonal(size=96):
    return 3 * WAVE[:size] + np.random.default_rng(0).normal(size=size)


# Finding the time


@pytest.mark.parametrize(
    ("columns", "name"),
    [
        ({"month": MONTHS.strftime("%Y-%m")}, "month"),
        ({"month": MONTHS.strftime("%YM%m")}, "month"),
        ({"month": MONTHS.strftime("%b-%y")}, "month"),
        ({"period": 100 * MONTHS.year + MONTHS.month}, "period"),
        ({"time": np.round(2010 + np.arange(96) / 12, 3)}, "time"),
        ({"Year": MONTHS.year, "Month": MONTHS.month}, "Year_Month"),
        ({"year": MONTHS.year, "month": MONTHS.month_name()}, "year_month"),
        ({}, "date"),
    ],
    ids=["month", "M", "short", "code", "decimal", "two columns", "names", "index"],
)
def test_a_month_is_found_however_it_is_saved(columns, name):
    table = pd.DataFrame({**columns, "y": seasonal()}, None if columns else MONTHS)
    found, said = prepared(table.sample(frac=1, random_state=0))
    assert (said["time_found"]["column"], said["time_found"]["seasons"]) == (name, ["yearly"])
    assert list(found.training.X) == [name]
    assert list(found.entries) == ["linear", "timeseries"]
    assert (found.scoring.folds, found.scoring.horizon) == (4, 12)


@pytest.mark.parametrize("part", ["week", "day"])
def test_a_count_that_restarts_each_year_is_joined_to_its_year(part):
    dates = pd.date_range("2018-01-01", periods=208, freq="7D")
    year, count = dates.year, dates.day_of_year
    if part == "week":
        year, count, _ = dates.isocalendar().to_numpy(int).T
    y = 3 * np.sin(np.arange(208) / 8.3) + np.random.default_rng(0).normal(size=208)
    found, said = prepared(pd.DataFrame({"year": year, part: count, "y": y}))
    assert found.training.X[f"year_{part}"].tolist() == dates.tolist()
    assert said["time_found"]["seasons"] == ["yearly"]


def test_a_named_time_that_restarts_each_year_is_warned_of():
    table = pd.DataFrame({"year": MONTHS.year, "month": MONTHS.month, "y": seasonal()})
    assert "time_restarts" in prepared(table, time="month")[1]


def test_a_price_that_only_rises_is_an_input_and_a_counter_is_not():
    steps = np.arange(96)
    table = pd.DataFrame({"date": MONTHS, "t": steps, "price": steps // 12 / 2, "y": seasonal()})
    assert prepared(table)[0].entries["timeseries"].model.formula.endswith("s(.) - t")


def test_an_empty_date_is_not_passed_over_in_silence():
    table = pd.DataFrame({"date": MONTHS.where(np.arange(96) != 40), "y": seasonal()})
    assert prepared(table)[1]["time_has_gaps"] == {"column": "date", "rows": 1}


def test_none_turns_the_search_off():
    found, said = prepared(pd.DataFrame({"date": MONTHS, "y": seasonal()}), time="none")
    assert "time_found" not in said
    assert "timeseries" not in found.entries
    assert not found.scoring.is_given


def test_a_date_that_is_an_attribute_is_left_alone():
    rng = np.random.default_rng(0)
    age = rng.integers(0, 18_000, 600)
    dates = pd.Timestamp("1950") + pd.to_timedelta(age, "D")
    y = np.sin(age / 6000) + rng.normal(0, 0.2, 600)
    assert "time_found" not in prepared(pd.DataFrame({"date": dates, "y": y}))[1]
    in_order = pd.DataFrame({"birth_date": dates, "y": y}).sort_values("birth_date")
    assert "time_found" not in prepared(in_order)[1]


def test_a_year_with_a_trend_and_shared_errors_is_a_time():
    rng = np.random.default_rng(0)
    years = np.repeat(np.arange(15), 20)
    y = 0.3 * years + rng.normal(size=15)[years] + rng.normal(size=300)
    said = prepared(pd.DataFrame({"year": 2000 + years, "y": y}).sample(frac=1, random_state=0))[1]
    assert said["time_found"]["seasons"] == []
    assert "shared_error_ignored" not in said


@pytest.mark.parametrize("shared", [0, 1])
def test_each_store_is_a_series_with_any_shared_level_and_a_year_is_no_further_input(shared):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"date": MONTHS.repeat(3), "store": [*"abc"] * 96})
    table["year"] = table["date"].dt.year
    table["y"] = (rng.normal(size=(96, 3)) + shared * rng.normal(size=(96, 1))).cumsum(0).ravel()
    model = prepared(table)[0].entries["timeseries"].model
    assert {term.by for term in model.parsed.in_time} == ({None, "store"} if shared else {"store"})
    assert model.formula.endswith("- year")


@pytest.mark.parametrize("name", ["store_id", "store"])
def test_many_numbered_series_are_found_though_their_drifts_cancel(name):
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(40, 30)).cumsum(axis=1)
    y = walks - walks.mean(axis=0) + rng.normal(0, 30, (40, 1))
    years, stores = np.meshgrid(np.arange(1990, 2020), np.arange(40))
    table = pd.DataFrame({"year": years.ravel(), name: stores.ravel(), "y": y.ravel()})
    assert f"trend(year, by={name})" in prepared(table)[0].entries["timeseries"].model.formula


def test_a_horizon_needs_a_time():
    with pytest.raises(InputError, match="no time was found"):
        uqzoo.run(pd.DataFrame({"x": WAVE, "y": seasonal()}), target="y", horizon=3)


# Scoring


@pytest.fixture(scope="module")
def line():
    y = pd.Series(seasonal() + np.arange(96) / 10, name="y")
    return Linear().fit(pd.DataFrame({"date": MONTHS}), y, **EXACT)


def test_the_latest_stretches_are_scored_against_the_last_value_and_the_last_season(line):
    y = line.y.to_numpy()
    found = uqzoo.answer(line, time="date", folds=3, horizon=12)
    starts = (60, 72, 84)
    last = np.mean([np.abs(y[at : at + 12] - y[at - 1]) for at in starts])
    assert found.baselines["repeating the last value"] == pytest.approx(last)
    assert found.baseline == "repeating the last season"
    assert found.baseline_error == pytest.approx(np.abs(y[60:] - y[48:84]).mean())
    assert not found.gained

    fits = [Linear().fit(line.X[:at], y[:at], **EXACT) for at in starts]
    means = [fit.predict(line.X[len(fit.X) :][:12]).mean() for fit in fits]
    by_third = np.abs(means - y[60:].reshape(3, 12)).reshape(3, 3, 4).mean(axis=(0, 2))
    np.testing.assert_allclose([part["error"] for part in found.by_horizon], by_third, rtol=1e-4)
    assert [part["last"] for part in found.by_horizon] == [4, 8, 12]


def test_the_baselines_are_the_same_on_rounded_decimal_years(line):
    years = pd.DataFrame({"date": np.round(2010 + np.arange(96) / 12, 3)})
    fits = line, Linear().fit(years, line.y, **EXACT)
    exact, rounded = (uqzoo.answer(fit, time="date", folds=3, horizon=12) for fit in fits)
    assert rounded.baselines == pytest.approx(exact.baselines)


def test_a_series_that_has_stopped_is_named_if_it_is_forecast():
    X = pd.DataFrame({"date": MONTHS[:40].repeat(2), "store": [*"ab"] * 40})
    X = X.drop(range(31, 80, 2))
    fit = Linear().fit(X, seasonal(len(X)), **EXACT)
    for given, expected in [(None, True), ({"store": "a"}, False)]:
        with pytest.warns(uqzoo.TrustWarning) as caught:
            fit.forecast(2, given)
        assert any("'b' stop" in str(each.message) for each in caught) == expected


@pytest.mark.parametrize("how", [{}, {"time": "date", "folds": 4, "horizon": 12}], ids=str)
def test_no_model_is_sound_while_its_errors_hold_a_season(line, how):
    table = uqzoo.compare({"line": line}, **how)
    assert "seasonal_errors" in [found["code"] for found in table.attrs["findings"]["line"]]
    assert table.attrs["grade"] == "caution"


def test_a_model_without_drift_says_so_and_asks_for_its_inputs():
    X = pd.DataFrame({"date": MONTHS, "price": WAVE, "quarter": MONTHS.quarter})
    fit = Linear().fit(X, seasonal(), **EXACT)
    with pytest.raises(InputError, match=r"future values of 'price'\."):
        fit.forecast(3)
    with pytest.warns(uqzoo.TrustWarning, match="no change to come"):
        ahead = fit.forecast(4, {"price": 0.5})
    assert ahead.X["quarter"].tolist() == [1, 1, 1, 2]
    assert ahead.total()["mean"].item() == pytest.approx(ahead.table["mean"].sum(), rel=1e-12)


# A whole run


@pytest.fixture(scope="module")
def growing():
    """A season that grows with a wandering level."""
    rng = np.random.default_rng(0)
    level = rng.normal(0.02, 0.03, 96).cumsum()
    y = np.exp(5 + level + 0.3 * WAVE + rng.normal(0, 0.02, 96))
    return pd.DataFrame({"date": MONTHS, "y": y})


@pytest.fixture(scope="module")
def result(growing):
    return uqzoo.run(growing[:84], target="y", seed=0, folds=2, progress=False)


def test_a_default_run_forecasts_a_growing_season_on_the_log_scale(result, growing):
    assert result.answer.model == "timeseries"
    assert result.best.data.schema.logged
    table = result.forecast(12).table
    assert table["date"].tolist() == MONTHS[84:].tolist()
    errors = np.log(growing["y"][84:].to_numpy() / table["median"])
    assert (errors.abs() < 3.5 * np.sqrt(0.03**2 * np.arange(1, 13) + 2 * 0.02**2)).all()
    assert np.log(table["upper"] / table["lower"]).is_monotonic_increasing


def test_change_to_come_is_a_part_of_its_own_that_no_rows_could_remove(result):
    fit, rows = result.best, result.forecast(24).X
    parts = fit.decompose(rows)
    assert not parts["outside"].any()
    assert fit.outside(pd.DataFrame({"date": [pd.Timestamp("2000")]})).all()
    assert not fit.decompose(fit.X[:5])["future_change"].any()
    # The true walk adds 0.03² at each step.
    assert 0.5 < parts["future_change"][11] / (12 * 0.03**2) < 3
    learnable = float((parts["epistemic"] - parts["future_change"]).mean())
    assert fit.suggest(rows).attrs["epistemic"] == pytest.approx(learnable, rel=0.2)

    year = parts.isel(obs=slice(12))
    narrowest = np.sqrt(year["aleatoric"]).mean() / np.sqrt(year["total"]).mean()
    assert result.answer.reducible < (1 - narrowest) / 2


def test_a_total_allows_for_what_the_steps_share(result):
    ahead = result.forecast(12)
    total = ahead.total().iloc[0]
    widths = ahead.table["upper"] - ahead.table["lower"]
    assert 1.5 * np.linalg.norm(widths) < total["upper"] - total["lower"] < widths.sum()
    assert ahead.total(ahead.X["date"].dt.quarter)["rows"].tolist() == [3] * 4


def test_the_command_writes_the_same_forecast(result, tmp_path, capsys):
    result.best.save(tmp_path / "fit.nc")
    line = f"forecast {tmp_path}/fit.nc --out {tmp_path}/ahead.csv --json"
    assert main([*line.split(), "--steps", "6", "--total"]) == 0
    assert json.loads(capsys.readouterr().out)["totals"][0]["rows"] == 6
    written = pd.read_csv(tmp_path / "ahead.csv", parse_dates=["date"])
    expected = result.forecast(6).table
    pd.testing.assert_frame_equal(written[list(expected)], expected, check_dtype=False)
    assert "log_var_future_change" in written
    assert main(line.split()) == 2
    assert "Give --steps" in capsys.readouterr().err


def test_a_file_that_is_dated_under_another_name_is_refused(tmp_path):
    fit = Linear().fit(pd.DataFrame({"date": MONTHS, "price": WAVE}), seasonal(), **EXACT)
    (tmp_path / "later.csv").write_text("ds,price\n2030-06-30,1\n")
    with pytest.raises(InputError, match="have 'ds', and the fit's time is 'date'"):
        read_inputs(fit, tmp_path / "later.csv", Reading(), Log())


def test_the_plots_show_the_forecast_and_the_true_season(result):
    fan, trend, season = Figure().subplots(3)
    diagnostics.plot_forecast(result.best, 12, ax=fan)
    np.testing.assert_allclose(fan.lines[-1].get_ydata(), result.forecast(12).table["median"])
    diagnostics.plot_season(result.best, ax=season)
    np.testing.assert_allclose(season.lines[1].get_ydata(), 0.3 * WAVE[48:84], atol=0.05)
    diagnostics.plot_trend(result.best, ax=trend)
    rows, level = (each.get_ydata() for each in trend.lines)
    assert stats.describe(rows - level).variance < 0.03**2
