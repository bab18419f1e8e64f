"""Cells such as <0.5 and >100, which give a limit in place of a value."""

from dataclasses import replace

import pandas as pd

from uqzoo.base.labels import UNDETECTED
from uqzoo.tables.cells import Cells
from uqzoo.tables.numbers import is_number

_SIGN = r"^\s*(?:[<>]=?|[≤≥])\s*"


def sides_name(column: str) -> str:
    """The name of the column that says which of another's cells are limits."""
    return f"{column} censored"


def has_limits(cells: Cells) -> bool:
    """Whether limits stand among numbers. Labels such as <5, 5-10 and >10 do not."""
    signed = cells.text.str.contains(_SIGN)
    if cells.labels or not signed.any():
        return False
    bare = is_number(cells.text.str.replace(_SIGN, "", regex=True))
    if signed.all():  # two sides of one threshold are classes
        return bool(bare.all() and cells.text.str.contains("[<≤]").nunique() == 1)
    return bool(bare[signed].mean() > 0.5 and bare[~signed].mean() > 0.5)


def has_undetected(cells: Cells) -> bool:
    """Whether the cells are measurements, though many or most are words such as ND."""
    distinct = cells.text.drop_duplicates()
    words = distinct[~is_number(distinct.str.replace(_SIGN, "", regex=True))]
    is_mixed = 0 < len(words) < len(distinct)
    return is_mixed and not cells.labels and all(map(UNDETECTED.fullmatch, words))


def split_limits(cells: Cells) -> tuple[Cells, pd.Series]:
    """The bare numbers, and -1 where the true value is below its number, 1 where above, else 0."""
    sign = cells.text.str.lstrip().str[:1]
    sides = sign.isin([">", "≥"]).astype(float) - sign.isin(["<", "≤"]).astype(float)
    return replace(cells, text=cells.text.str.replace(_SIGN, "", regex=True)), sides
