"""The seasons of a series, and the rows that follow it."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from uqzoo import InputError
from uqzoo.data.future import following, future_rows
from uqzoo.data.periods import Series, find_periods
from uqzoo.data.series import clocked, may_be_time, series_column
from uqzoo.tables import open_frame, open_table


def periods(dates, values):
    return find_periods(Series.of(*clocked(pd.Series(dates, name="date")), values))


@pytest.mark.parametrize("rho", [0, 0.7, 1])
def test_drift_is_seldom_taken_for_a_season(rho):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2000", periods=100, freq="MS")
    series = signal.lfilter([1], [1, -rho], rng.normal(size=(40, 100)))
    assert sum(bool(periods(dates, y)) for y in series) <= stats.binom.isf(0.001, 40, 0.02)


def test_seasons_are_found_by_the_calendar_and_by_their_length():
    rng = np.random.default_rng(0)
    days = np.flatnonzero(rng.random(1500) < 0.9)
    dates = pd.Timestamp("2015") + pd.to_timedelta(days, "D")
    y = rng.normal(0, 0.05, len(days)).cumsum() + rng.normal(size=len(days))
    assert periods(dates, y + (days % 7 > 4) + 2 * np.sin(days / 58.13)) == ["week", "year"]
    assert periods(dates, y + 2 * np.sin(2 * np.pi * days / 23)) == [23]


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(
    "frequency", ["MS", "ME", "BME", "BMS", "QE", "YS", "W", "D", "B", "h", "bh", "15min"]
)
def test_future_times_follow_the_calendar_across_a_change_of_clocks(frequency, zone):
    known = pd.date_range(end="2021-03-26 15:00", periods=150, freq=frequency, tz=zone)
    expected = pd.date_range(known[-1], periods=201, freq=frequency)[1:]
    assert following(pd.Series(known.delete(100), name="t"), 200).tolist() == expected.tolist()


DAYS = pd.date_range("2019", "2022")


@pytest.mark.parametrize(
    "times",
    [
        DAYS[DAYS.day_of_week.isin([0, 2, 4])],
        DAYS[DAYS.day.isin([1, 15])],
        DAYS[DAYS.is_month_end | (DAYS.day == 15)],
        (DAYS + pd.Timedelta("8h")).union(DAYS + pd.Timedelta("17h")),
    ],
    ids=["three days a week", "twice a month", "mid-month and month end", "twice a day"],
)
def test_future_times_keep_a_timetable(times):
    known = pd.Series(times[:-30].delete(10), name="t")
    assert following(known, 30).tolist() == times[-30:].tolist()


def test_dated_inputs_are_never_taken_for_other_steps():
    table = pd.DataFrame({"date": DAYS[:20], "price": range(20)})
    rows = future_rows(table[:10], "date", [], list(table), 3, table)
    assert rows["price"].tolist() == [10, 11, 12]
    with pytest.raises(InputError, match="have 'ds', and the fit's time is 'date'"):
        future_rows(
            table[:10], "date", [], list(table), 3, table[15:18].rename(columns={"date": "ds"})
        )


def test_a_short_series_is_told_from_a_long_one_but_a_chance_label_is_none():
    times = np.r_[np.arange(100), np.arange(80, 100)]
    stores = np.repeat(["old", "new"], [100, 20])
    assert series_column(pd.DataFrame({"store": stores}), times) == "store"
    rng = np.random.default_rng(0)
    labels = pd.DataFrame({"clerk": rng.choice([*"abcdefghij"], 200)})
    assert series_column(labels, rng.integers(0, 600, 200)) is None


MONTHS = pd.date_range("1998", periods=60, freq="MS")
WEEKS = pd.date_range("2019-12-02", periods=60, freq="7D")


@pytest.mark.parametrize(
    ("name", "dates", "form"),
    [
        ("month", MONTHS, "%Y%m"),
        ("Date", MONTHS, "%Y.%m"),
        ("Monat", MONTHS, "%m.%Y"),
        ("when", MONTHS, "%m-%Y"),
        ("when", MONTHS, "%b-%y"),
        ("month", MONTHS, "%Y%m%d"),
        ("year_week", WEEKS, "%G%V"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_codes_of_periods_are_dates(name, dates, form, tmp_path):
    pd.DataFrame({name: dates.strftime(form), "y": 0.5}).to_csv(tmp_path / "a.csv", index=False)
    assert open_table(tmp_path / "a.csv").read([name]).frame[name].tolist() == dates.tolist()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("day", DAYS[:365].strftime("%b-%d")),
        ("week", DAYS[:365:7].strftime("%b-%d")),
        ("account", MONTHS.strftime("%Y%m").astype(int)),
        ("time", np.round(2000 + np.arange(60) / 10, 1)),
    ],
    ids=["days", "weeks", "another name", "decimal years"],
)
def test_what_only_resembles_such_codes_is_no_date(name, cells):
    read = open_frame(pd.DataFrame({name: cells}), "table").read([name])
    assert read.frame[name].dtype.kind != "M"


@pytest.mark.parametrize("name", ["dateofbirth", "yearbuilt", "HireDate", "Geburtsdatum"])
def test_an_attribute_is_known_by_its_name_however_that_is_joined(name):
    assert not may_be_time(pd.Series(DAYS, name=name))


def test_rounded_decimal_years_do_not_slip():
    years = pd.Series(np.round(2000 + np.arange(37) / 12, 2), name="year")
    assert following(years, 120)[-1] == pytest.approx(2013)


def test_each_series_gets_its_rows_and_keeps_what_never_changed():
    past = pd.DataFrame({"t": np.repeat(np.arange(4.0), 2), "store": [*"ab"] * 4})
    past = past.assign(size=[10, 20] * 4, price=range(8))
    rows = future_rows(past, "t", ["store"], list(past), 2, {"price": [7, 8]})
    assert rows[list(past)].to_numpy().tolist() == [
        [4, "a", 10, 7],
        [5, "a", 10, 8],
        [4, "b", 20, 7],
        [5, "b", 20, 8],
    ]
    with pytest.raises(InputError, match="2 rows, and there are 3 steps"):
        future_rows(past, "t", ["store"], list(past), 3, {"price": [7, 8]})


@pytest.mark.parametrize(
    ("cell", "date"),
    [("2019 Q2", "2019-04-01"), ("Q4-2019", "2019-10-01"), ("2020-W01", "2019-12-30")],
)
def test_quarters_and_weeks_are_dates(cell, date):
    read = open_frame(pd.DataFrame({"t": [cell]}), "table").read(["t"])
    assert read.frame["t"].item() == pd.Timestamp(date)


def test_a_stored_zone_is_kept():
    times = pd.date_range("2021-03-27", periods=3, tz="Europe/Berlin")
    read = open_frame(pd.DataFrame({"t": times}), "table").read(["t"])
    assert read.frame["t"].dt.hour.tolist() == [0, 0, 0]
