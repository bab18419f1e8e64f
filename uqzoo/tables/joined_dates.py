"""A date that a table spreads over a column of years and one of quarters, months, weeks or days."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from uqzoo.tables.cells import Cells
from uqzoo.tables.names import fold

_YEARS = ("year", "yr", "jahr")
_MONTHS = ("month", "mon", "mnth", "monat")
_QUARTERS = ("quarter", "qtr", "quartal")
_WEEKS = ("week", "wk", "week no", "week number", "week of year", "weekofyear", "woche", "kw")
_DAYS = ("day", "tag")
_DAYS_OF_YEAR = ("doy", "yday", "day of year", "dayofyear")


def joined_dates(names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """By the name of each date that these columns may make, such as `year_month`, its parts.

    The finest comes first.
    """

    def named(words: Sequence[str]) -> list[str]:
        return [name for name in names if fold(name) in words][:1]

    year, month, quarter, week, day = map(named, (_YEARS, _MONTHS, _QUARTERS, _WEEKS, _DAYS))
    day_of_year = named(_DAYS_OF_YEAR if month else _DAYS_OF_YEAR + _DAYS)
    ways = [(year, month, day), (year, day_of_year), (year, week), (year, month), (year, quarter)]
    parts = [tuple(name for [name] in way) for way in ways if all(way)]
    return {"_".join(each): each for each in parts if "_".join(each) not in names}


def is_count_in_year(parts: Sequence[str]) -> bool:
    """Whether a date's parts are a year and its week or day. Such a count may also run on."""
    return len(parts) == 2 and fold(parts[1]) in _WEEKS + _DAYS_OF_YEAR + _DAYS


def join(name: str, parts: Sequence[Cells]) -> Cells:
    """The cells of such a date. Where any part is empty, so is the whole."""
    year, within, *day = (
        part.text.str.strip().str.replace(r"\.0$", "", regex=True) for part in parts
    )
    if fold(parts[1].name) in _QUARTERS:
        text = year + " Q" + within.str.lstrip("Qq")
    elif fold(parts[1].name) in _WEEKS:
        text = year + "-W" + within.str.lstrip("Ww").str.zfill(2)
    elif fold(parts[1].name) in _DAYS_OF_YEAR + _DAYS:
        dates = pd.to_datetime(year + " " + within, format="%Y %j", errors="coerce")
        text = (year + " " + within).where(dates.isna(), dates.dt.strftime("%Y-%m-%d"))
    elif day:
        text = (year + "-" + within + "-" + day[0]).where(
            within.str.isdecimal(), day[0] + " " + within + " " + year
        )
    else:
        text = year + "-" + within.str.zfill(2)
    is_whole = np.all([part.text.str.strip() != "" for part in parts], axis=0)
    native = np.zeros(len(text), bool)
    return Cells(name, text.where(is_whole, ""), native, in_file=parts[0].in_file)
