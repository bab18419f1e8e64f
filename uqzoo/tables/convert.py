"""Turning cells into a typed column by a rule, and saying what was done."""

import re

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import counted, listed
from uqzoo.tables.cells import Cells
from uqzoo.tables.conventions import Conventions
from uqzoo.tables.dates import to_dates
from uqzoo.tables.labels import read_labels, to_booleans
from uqzoo.tables.limits import UNDETECTED
from uqzoo.tables.names import tidy
from uqzoo.tables.numbers import has_unit, is_number, read_numbers, to_hours, to_numbers
from uqzoo.tables.rules import ColumnRule

_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_NUMBER_REMARKS = {
    r"\(.*\)|.*[0-9]-": "negatives written as (1) or 1-",
    r"0[0-9]+": "leading zeros (if these are codes, pass --text)",
    r"-9{3,}(?:[.,]0+)?": "has a value like -999 (if that means missing, pass --missing)",
}


def convert(
    cells: Cells, rule: ColumnRule, conventions: Conventions, position: int, *, training: bool
) -> pd.Series:
    """The values of some cells of the column at `position`, indexed by their rows in the file.

    Raises
    ------
    InputError
        If a cell is neither missing nor of the rule's kind.
    """
    if rule.kind == "text":
        return read_labels(cells, rule)
    present = cells.present(rule.missing)
    if rule.kind == "number":
        mark = conventions.decimal(position, present, rule)
        values = read_numbers(present, mark)
        expected = "a number"
        if rule.hours:
            values = to_hours(present.text).fillna(values)
            expected = "a time such as 18:30"
    elif rule.kind == "date":
        order = conventions.date_order(position, present, rule)
        values = to_dates(present.text, order)
        expected = f"a date with the {_ORDERS[order]} (see --date-order)" if order else "a date"
    else:
        values = to_booleans(present.text)
        expected = "true or false"

    stray = present.text[values.isna()]
    if not stray.empty:
        remedy = f"Correct or empty the cell, or pass --skip-rows {stray.index[0]}."
        if rule.kind == "number" and is_number(stray[:1]).all():
            expected += f" with {mark!r} as its decimal mark (see --decimal)"
        elif rule.kind == "number" and re.match(r"[<>≤≥]=?\s*[-+.,0-9]", stray.iloc[0]):
            remedy = (
                "Such a limit is read only in the target, if the training rows have limits too. "
                "Otherwise give every file the bare numbers, and mark them with --censored-column."
            )
        elif rule.kind == "number" and UNDETECTED.fullmatch(stray.iloc[0]):
            remedy += (
                " If it lies below a limit, write the limit in the target, as in <0.5. "
                f"To take it as missing, pass --missing {stray.iloc[0][:20]!r}."
            )
        elif rule.kind == "number" and has_unit(stray[:1]).all():
            remedy = "Leave only the number in each cell, and put any unit in the column's name."
        elif rule.kind == "number":
            remedy += f" If it stands for a missing value, pass --missing {stray.iloc[0][:20]!r}."
        if training:
            remedy += f" If the column holds labels, pass --text {cells.name!r}."
        raise cells.refusal(stray.index, f"which is not {expected}. {remedy}")

    if rule.kind == "number" and rule.missing:
        values = values.mask(values.isin(_codes(pd.Series(rule.missing, dtype=cells.text.dtype))))
    values = values.reindex(cells.text.index)
    return values.astype(bool) if rule.kind == "boolean" and values.notna().all() else values


def _codes(spellings: pd.Series) -> Array:
    """The numbers that mean missing: -99,9 also stands for -99.90, and for its single precision."""
    codes = to_numbers(spellings, ".").fillna(to_numbers(spellings, ",")).to_numpy()
    return np.r_[codes, codes[np.abs(codes) < np.finfo(np.float32).max].astype(np.float32)]


def describe(cells: Cells, values: pd.Series, rule: ColumnRule) -> str:
    """One line on how a column was read, by which a user can catch a misreading."""
    found = values.dropna()
    if found.empty:
        return "empty"
    text = cells.text[values.notna()].str.strip()
    if rule.kind == "number":
        held = "times, in hours" if rule.hours else "numbers"
        parts = [f"{held} from {found.min():.10g} to {found.max():.10g}"]
        if rule.decimal == ",":
            parts.append("decimal comma")
        parts += [say for form, say in _NUMBER_REMARKS.items() if text.str.fullmatch(form).any()]
    elif rule.kind == "date":
        first, last = (str(end).removesuffix(" 00:00:00") for end in (found.min(), found.max()))
        parts = [f"dates from {first} to {last}"]
        if rule.date_order:
            parts.append(_ORDERS[rule.date_order])
    elif rule.kind == "text":
        parts = [f"text, {counted(len(rule.levels), 'level')}: {listed(rule.levels, most=6)}"]
        pairs = dict(zip(text.tolist(), found.tolist(), strict=True)).items()
        merged = [f"{cell!r} as {level!r}" for cell, level in pairs if tidy(cell) != level]
        if merged:
            more = f" and {len(merged) - 3} more" if len(merged) > 3 else ""
            parts.append(f"read {', '.join(merged[:3])}{more} (--text keeps them apart)")
    else:
        parts = ["true or false"]
    if len(found) < len(values):
        spellings = cells.text[values.isna()].str.strip().unique()
        parts.append(f"{len(values) - len(found)} missing ({listed(spellings, most=3)})")
    return "; ".join(parts)
