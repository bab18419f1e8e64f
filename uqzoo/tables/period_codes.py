"""Months, quarters and weeks that only their whole column shows to be dates, such as 201903."""

import re

import pandas as pd

from uqzoo.tables.cells import Cells
from uqzoo.tables.dates import to_dates
from uqzoo.tables.names import fold

_YEAR = r"((?:1[89]|20)\d\d)"
_MONTH = r"(0[1-9]|1[0-2])"
#: By what a column's name must hold, its codes and how to spell them out. The first name counts.
_CODES = {
    r"week|wk|woche|yyww": {_YEAR + r"-?(\d\d)": r"\1-W\2"},
    r"quarter|qtr|quartal|yyq": {_YEAR + r"[-.]?([1-4])": r"\1 Q\2"},
    r"month|monat|period|date|datum|fecha|time|yymm|\by(ea)?r? ?m(on?)?\b": {
        _YEAR + r"\.?" + _MONTH: r"\1-\2",
        _YEAR + r"\.1": r"\1-10",  # as a number, October loses its zero
        r"(0?[1-9]|1[0-2])\." + _YEAR: r"\1/\2",
    },
}
#: How a spreadsheet shows a month, as in Mar-19.
_SHORT_MONTH = {r"([A-Za-z]{3,4})[- ](\d\d)": r"1 \1 \2"}
_FEWEST = 8
_DAYS_IN_ANY_MONTH = 28


def spelt_out(cells: Cells) -> pd.Series:
    """The text in a form that `to_dates` reads, if most of it is such codes."""
    name = fold(cells.name)
    own = next((codes for words, codes in _CODES.items() if re.search(words, name)), {})
    codes = {**own, **_SHORT_MONTH}
    text = cells.text
    if not text.str.fullmatch("|".join(f"(?:{code})" for code in codes)).mean() > 0.5:
        return text
    for code, spelling in codes.items():
        text = text.str.replace(f"^{code}$", spelling, regex=True)
    return text


def holds_periods(cells: Cells) -> bool:
    """Whether all the cells are such codes, of periods that mostly follow one another."""
    text = spelt_out(cells)
    if text.equals(cells.text):
        return False
    dates = to_dates(text.drop_duplicates(), None).sort_values()
    if dates.hasnans or len(dates) < _FEWEST:
        return False
    if text.str.startswith("1 ").all() and dates.dt.year.nunique() >= _DAYS_IN_ANY_MONTH:
        # Mar-19 may then be the nineteenth of March.
        return not dates.dt.year.between(2001, 2031).all() and _are_even(dates)
    return _are_even(dates)


def _are_even(dates: pd.Series) -> bool:
    gaps = dates.diff().dt.days.dropna()
    return bool(gaps.median() < 100 and ((gaps - gaps.median()).abs() <= 3).mean() > 0.75)
