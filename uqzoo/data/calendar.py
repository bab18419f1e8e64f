"""How a column of times becomes steps, and where in a year, a week or a day each time falls."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.base.labels import fold
from uqzoo.data.columns import Input

#: The calendar's cycles, in days.
CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}
_MONTH = CYCLES["year"] / 12
#: How far a month's stamp may lie from its usual place, in days, as a last working day does.
_MONTH_SLACK = 5
#: A cycle is seen only if the rows go through it about this often.
_LEAST_REPEATS = 1.5
_OF_YEARS = frozenset(
    {"year", "years", "yr", "fy", "date", "time", "t", "period", "jahr", "année", "año", "ano"}
)


@dataclass(frozen=True)
class Clock:
    """The spacing of the training times. A date is given in days since 1970, as rows hold it.

    Attributes
    ----------
    column
        The input that holds the times.
    origin
        The first time.
    step
        The usual gap between two times, in days or in the numbers' own units.
    months
        The calendar months in a step, or 0 if the times are not stamped by month.
    by_calendar
        Whether each of those steps is a month, a quarter or a year of the calendar. Any of its days
        then stands for it, so that 2023-01 is the month that training would stamp 31 January.
    """

    column: Input
    origin: float
    step: float
    months: int = 0
    by_calendar: bool = False

    @classmethod
    def learnt(cls, values: Array, column: Input) -> Self:
        """From the training times, in any order."""
        if column.kind not in ("date", "number"):
            raise InputError(
                f"The time {column.name!r} holds {column.kind} values, which have no spacing. "
                "Give dates, as from pandas.to_datetime, or numbers."
            )
        times = np.unique(values)
        if len(times) < 3:
            raise InputError(
                f"A trend or a season needs three different times, and {column.name!r} has "
                f"{len(times)}. Add rows, or leave those terms out."
            )
        gaps = np.diff(times)
        clock = cls(column, float(times[0]), float(np.quantile(gaps, 0.5, method="lower")))
        if column.kind != "date":
            return clock
        in_months = (times - times[0]) / _MONTH
        is_monthly = np.abs(in_months - in_months.round()).max() * _MONTH < _MONTH_SLACK
        if is_monthly and gaps.min() > _MONTH - 2 * _MONTH_SLACK:
            months = int(np.quantile(np.diff(in_months.round()), 0.5, method="lower"))
            clock = cls(column, clock.origin, months * _MONTH, months)
            by_calendar = replace(clock, by_calendar=True)
            # Another zone could move a month's first hours into the month before.
            is_safe = not column.zone and (by_calendar.steps(times) == clock.steps(times)).all()
            return by_calendar if is_safe else clock
        if clock.step > 0.9:  # a change of clocks makes a day of 23 or 25 hours
            gaps = np.diff(clock.local(times))
            return cls(column, clock.origin, float(np.quantile(gaps, 0.5, method="lower")))
        return clock

    @property
    def unit(self) -> str:
        """What a column of numbers counts, such as `"year"`, if its name tells that."""
        return unit_of(self.column.name, self.origin) if self.column.kind == "number" else ""

    def local(self, values: Array) -> Array:
        """The days since 1970 by the wall clock, which people's habits follow."""
        if not self.column.zone:
            return np.asarray(values, float)
        stamps = self.column.decode(np.reshape(values, (-1, 1))).tz_localize(None)
        return np.asarray((stamps - pd.Timestamp(0)) / pd.Timedelta(days=1), float)

    def steps(self, values: Array) -> Array:
        """The steps since the first time. All months are equally long."""
        if self.by_calendar:
            days = np.floor(self.local(np.append(values, self.origin))).astype("datetime64[D]")
            periods = days.astype("datetime64[M]").astype(int) // self.months
            return np.asarray(periods[:-1] - periods[-1], float)
        if self.months:
            return np.asarray(np.round((values - self.origin) / _MONTH) / self.months)
        # Rounding lets equal gaps share their arithmetic.
        return np.asarray(np.round((values - self.origin) / self.step, 6))

    def length(self, period: str | float) -> float:
        """A period in steps. For dates a number is steps already."""
        if not isinstance(period, str):
            return float(period if self.column.kind == "date" else period / self.step)
        if self.column.kind != "date":
            raise InputError(
                f"{self.column.name!r} holds numbers, so its period cannot be {period!r}. Give the "
                "period as a number in the same units, such as 12 for months or 1 for years."
            )
        return (CYCLES.get(period) or _in_days(period)) / self.step

    def cycles(self, span: float) -> list[str]:
        """The calendar's cycles that rows over so many steps can show."""
        if self.column.kind != "date":
            return []
        lengths = {name: self.length(name) for name in CYCLES}
        return [name for name, steps in lengths.items() if 1.99 < steps <= span / _LEAST_REPEATS]

    def phase(self, values: Array, period: str | float) -> Array:
        """The turns of a cycle since the first time."""
        if self.months or self.column.kind != "date":
            return np.asarray(self.steps(values) / self.length(period))
        days = self.local(np.append(values, self.origin))
        turns = _in_years(days) if period == "year" else days / (self.length(period) * self.step)
        return np.asarray(turns[:-1] - turns[-1])


def words_of(name: str) -> list[str]:
    """The words of a column's name, however they are joined."""
    return re.findall(r"[^\W\d]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def unit_of(name: str, first: float) -> str:
    """The calendar's unit that numbers count, from their name and the least of them, or else ""."""
    words = [word for word in words_of(name) if word not in ("no", "nr", "num", "number", "index")]
    if 1000 <= first < 2200 and _OF_YEARS.intersection(words):
        return "year"
    return words[0] if words in (["quarter"], ["month"], ["week"], ["day"]) else ""


def _in_days(period: str) -> float:
    try:
        days = pd.Timedelta(period) / pd.Timedelta(days=1)
    except ValueError:
        days = np.nan
    if not days > 0 or period.replace(".", "").isdigit():
        raise InputError(
            f"{period!r} is no period. Give 'year', 'week', 'day', a length such as '28 days', or "
            "a number of steps."
        )
    return float(days)


def _in_years(days: Array) -> Array:
    """Years since 1970. Each has its own length, so that leap days do not add up."""
    year = np.floor(days).astype("datetime64[D]").astype("datetime64[Y]")
    start = year.astype("datetime64[D]").astype(float)
    end = (year + np.timedelta64(1, "Y")).astype("datetime64[D]").astype(float)
    return np.asarray(year.astype(float) + (days - start) / (end - start))
