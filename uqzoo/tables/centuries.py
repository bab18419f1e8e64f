"""Giving dates their century, where a file writes two-digit years or a spreadsheet's numbers."""

from datetime import date

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.tables.cells import Cells
from uqzoo.tables.dates import POSIX_FIRST_YEAR, from_serials, to_dates
from uqzoo.tables.period_codes import spelt_out

#: Dates are taken to centre on no later than this many years from now.
_AHEAD = 10
#: One gap between years is plainly the widest if it is this many times the next.
_PLAINLY = 1.5
#: Other programs count days from 60 or 70 years later, so a number must fall near the known dates.
_NEAR = 30


def read_dates(
    cells: Cells, order: str | None, years: tuple[int, ...], *, training: bool
) -> pd.Series:
    """The dates of cells that are all present, or NaT. `years` are training's first and last."""
    spelt = spelt_out(cells)
    dates = to_dates(spelt, order)
    # Only a two-digit year moves with the century.
    text = spelt[~spelt.str.match("[0-9]{4}")]
    moved = to_dates(text, order, POSIX_FIRST_YEAR + 400) > to_dates(text, order)
    is_short = moved.reindex(dates.index, fill_value=False)
    if is_short.any() and (training or years):
        years = years or _span(dates.dt.year[is_short], dates.dt.year[~is_short].dropna())
        if not years or years[1] - years[0] >= 100:
            raise cells.refusal(
                cells.text.index[is_short],
                "and the column's other dates do not show its century. Write the years with four "
                "digits.",
            )
        dates = to_dates(spelt, order, first_year_of(years))
    if not dates.hasnans or dates.dt.tz is not None:
        return dates
    serials = from_serials(cells.text[dates.isna()])
    if training and dates.count() > serials.count():
        years = (dates.min().year, dates.max().year)
    if years:
        serials = serials[serials.dt.year.between(years[0] - _NEAR, years[1] + _NEAR)]
    return dates.fillna(serials) if training or years else dates


def first_year_of(years: tuple[int, ...]) -> int:
    """The start of the hundred years that centre on a column's first and last, if it has any."""
    return (years[0] + years[1] + 1) // 2 - 50 if years else POSIX_FIRST_YEAR


def _span(short: pd.Series, full: pd.Series) -> tuple[int, ...]:
    """The first and the last year, if one reading leaves plainly less of a gap than any other."""
    digits: Array = np.unique(np.r_[short, full].astype(int) % 100)
    gaps = np.diff(digits, append=digits[0] + 100)
    if (gaps * _PLAINLY > gaps.max()).sum() > 1:
        return ()
    length = 100 - int(gaps.max())
    first = int(digits[(gaps.argmax() + 1) % len(digits)])
    latest_first = date.today().year + _AHEAD - length // 2 if full.empty else int(full.min())
    first = latest_first - (latest_first - first) % 100
    return first, int(max([first + length, *full]))
