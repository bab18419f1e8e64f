"""Durations and dates mean the same whatever their unit, spelling or storage."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_runs import EXACT, ROWS, mean_at, predicted, run, workbook

import uqzoo
from uqzoo.models import MLE, Linear

pytestmark = pytest.mark.usefixtures("bare_runs")


def durations(days, unit):
    spans = pd.Series(pd.to_timedelta(days, unit="D"))
    if unit == "object":
        return pd.Series([span.to_pytimedelta() for span in spans], dtype=object)
    return spans.astype("duration[ms][pyarrow]" if unit == "arrow" else f"timedelta64[{unit}]")


UNITS = ["s", "ms", "us", "ns", "object", "arrow"]


def test_an_exposure_has_one_unit_whatever_its_storage():
    rng = np.random.default_rng(0)
    days = rng.integers(1, 30, ROWS)
    y = rng.poisson(2 * days)
    X = pd.DataFrame({"x": rng.normal(size=ROWS), "span": durations(days, "ms")})
    model = MLE(noise="poisson", exposure_column="span")
    fit = model.fit(X, y, seed=0)
    for unit in UNITS:
        assert mean_at(fit, span=durations([10], unit)) == pytest.approx(20, rel=4 / y.sum() ** 0.5)
    with pytest.raises(uqzoo.InputError, match="does not know the unit"):
        mean_at(model.fit(X.assign(span=days), y, seed=0), span=durations([10], "s"))


def test_a_duration_is_in_seconds_as_an_input_or_a_target():
    days = np.arange(1, 31)
    y = durations(2 * days + 0.01 * np.cos(days), "ns")
    fit = Linear().fit({"span": durations(days, "s")}, y, **EXACT)
    assert mean_at(fit, span=durations([10], "us")) == pytest.approx(20 * 86_400, rel=0.01)


def test_a_spreadsheets_durations_keep_their_sign_and_meet_a_dataframes():
    hours = np.arange(-9.5, 30)
    rows = [(dt.timedelta(hours=h), h + 0.01 * np.cos(h)) for h in hours.tolist()]
    workbook("data.xlsx", [("late", "y"), *rows])
    run("data.xlsx")
    found = predicted(late=pd.to_timedelta([-1.5, 20], unit="h"))
    assert found == pytest.approx([-1.5, 20], abs=0.05)


def dated(first, last, spell, name="born"):
    """Write a table whose y is the year of its date."""
    dates = pd.Series(pd.date_range(f"{first}-01-14", f"{last}-12-20", periods=ROWS)).dt.floor("D")
    y = dates.dt.year + dates.dt.day_of_year / 365 + 0.01 * np.cos(np.arange(ROWS))
    pd.DataFrame({name: spell(dates), "y": y}).to_csv("data.csv", index=False)


def short(dates):
    return dates.dt.strftime("%d/%m/%y")


def serial(dates):
    return (dates - pd.Timestamp("1899-12-30")).dt.days


@pytest.mark.parametrize(
    ("years", "spell"), [((1940, 1999), short), ((1940, 1999), serial), ((1955, 2010), pd.Series)]
)
def test_fit_and_prediction_agree_on_a_dates_century(years, spell):
    dated(*years, spell)
    run("data.csv", "--date-order dmy")
    new = pd.Series(pd.to_datetime(["1960-07-01"]))
    written = [new.dt.strftime("%Y-%m-%d"), short(new), serial(new).astype(str)]
    assert predicted(born=pd.concat(written)) == pytest.approx(1960.5, abs=0.1)


def test_two_digit_years_with_no_plain_gap_are_refused():
    dated(1925, 2024, short)
    assert "century" in run("data.csv", "--date-order dmy", code=2)


@pytest.fixture(scope="module")
def reference():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "g": rng.choice(["007", "12", "North Sea"], 40),
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, 40), "D"),
            "span": durations(rng.integers(1, 9, 40), "s"),
        },
        index=range(40),
    )
    y = pd.Series(rng.normal(size=40)) + 3 * (X["g"] == "007") + X["span"].dt.days
    return X, y, Linear().fit(X, y, fill_missing=True, **EXACT).predict(X).mean()


SPELLINGS = {"007": ["007", "7", 7, 7.0], "12": ["12", 12, "12.0"], "North Sea": ["NORTH_SEA "]}


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    spelling=st.fixed_dictionaries({k: st.sampled_from(v) for k, v in SPELLINGS.items()}),
    storage=st.sampled_from([object, "category", "str"]),
    units=st.tuples(*[st.sampled_from(UNITS)] * 2),
    resolution=st.sampled_from(UNITS[:4]),
    order=st.permutations(range(40)),
    labelled=st.sampled_from([lambda row: row + 1, str, lambda row: pd.Timestamp(row, unit="D")]),
)
def test_type_unit_and_order_change_no_prediction(
    reference, spelling, storage, units, resolution, order, labelled
):
    X, y, expected = reference
    days = X["span"].dt.days
    training = X.assign(span=durations(days, units[0])).rename(index=labelled)
    fit = Linear().fit(training, y.iloc[order].rename(index=labelled), fill_missing=True, **EXACT)
    new = {
        "g": X["g"].map(spelling).astype(storage),
        "when": X["when"].dt.as_unit(resolution).iloc[order],
        "span": durations(days, units[1]),
    }
    new = {name: column.rename(index=labelled) for name, column in new.items()}
    np.testing.assert_allclose(fit.predict(new).mean(), expected, rtol=1e-6)
