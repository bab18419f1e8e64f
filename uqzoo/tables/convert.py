"""Turning cells into a typed column by a rule, and saying what was done."""

import re

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.audience import option, quoted_option
from uqzoo.base.errors import InputError, counted, listed
from uqzoo.base.labels import UNDETECTED
from uqzoo.tables.cells import Cells
from uqzoo.tables.centuries import read_dates
from uqzoo.tables.conventions import Conventions
from uqzoo.tables.labels import read_labels, to_booleans
from uqzoo.tables.names import tidy
from uqzoo.tables.numbers import has_unit, is_number, read_numbers, to_hours, to_numbers
from uqzoo.tables.rules import ColumnRule
from uqzoo.tables.spellings import commonest_spellings

_SECONDS_PER_HOUR = 3600
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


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
        if cells.durations and not (rule.durations or rule.hours):
            raise InputError(
                f"Column {cells.name!r} holds durations, and held numbers of no known unit in "
                "training. Give numbers in that unit."
            )
        if rule.durations:
            values = values.fillna(_SECONDS_PER_HOUR * to_hours(present.text[values.isna()]))
        elif rule.hours and cells.durations:
            values = values / _SECONDS_PER_HOUR
        elif rule.hours:
            values = to_hours(present.text).fillna(values)
            expected = "a time such as 18:30"
    elif rule.kind == "date":
        order = conventions.date_order(position, present, rule)
        values = read_dates(present, order, rule.years, training=training)
        if rule.zone and values.dt.tz:
            values = values.dt.tz_convert(rule.zone)
        expected = "a date"
        if order:
            expected += f" with the {_ORDERS[order]} (see {option('date_order', ...)})"
    else:
        values = to_booleans(present.text)
        expected = "true or false"

    stray = present.text[values.isna()]
    if not stray.empty:
        if rule.kind == "number" and is_number(stray[:1]).all():
            expected += f" with {mark!r} as its decimal mark (see {option('decimal', ...)})"
        remedy = _remedy(stray[:1], rule, in_file=cells.in_file)
        if training:
            remedy += f" If the column holds labels, pass {quoted_option('text', cells.name)}."
        raise cells.refusal(stray.index, f"which is not {expected}. {remedy}")

    if rule.kind == "number" and rule.missing:
        values = values.mask(values.isin(_codes(pd.Series(rule.missing, dtype=cells.text.dtype))))
    values = values.reindex(cells.text.index)
    return values.astype(bool) if rule.kind == "boolean" and values.notna().all() else values


def _remedy(stray: pd.Series, rule: ColumnRule, *, in_file: bool) -> str:
    """What to do about one cell that is not of its column's kind."""
    way_out = f"pass {option('skip_rows', int(stray.index[0]))}" if in_file else "drop the row"
    correct = f"Correct or empty the cell, or {way_out}."
    if rule.kind != "number" or is_number(stray).all():
        return correct
    cell = stray.iloc[0]
    as_missing = quoted_option("missing", cell[:20])
    if re.match(r"[<>≤≥]=?\s*[-+.,0-9]", cell):
        return (
            "Such a limit is read only in the target, if the training rows have limits too. "
            "Otherwise give every file the bare numbers, and mark them with "
            f"{option('censored_column', ...)}."
        )
    if UNDETECTED.fullmatch(cell):
        return (
            f"{correct} If it lies below a limit, write the limit in the target, as in <0.5. "
            f"To take it as missing, pass {as_missing}."
        )
    if has_unit(stray).all():
        return "Leave only the number in each cell, and put any unit in the column's name."
    return f"{correct} If it stands for a missing value, pass {as_missing}."


def _number_remarks(text: pd.Series) -> list[str]:
    """What is unusual in how a column's numbers are written."""
    remarks = {
        r"\(.*\)|.*[0-9]-": "negatives written as (1) or 1-",
        r"0[0-9]+": f"leading zeros (if these are codes, pass {option('text', ...)})",
        r"-9{3,}(?:[.,]0+)?": (
            f"has a value like -999 (if that means missing, pass {option('missing', ...)})"
        ),
    }
    return [remark for form, remark in remarks.items() if text.str.fullmatch(form).any()]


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
        held = "durations, in seconds" if rule.durations else "numbers"
        held = "times, in hours" if rule.hours else held
        parts = [f"{held} from {found.min():.10g} to {found.max():.10g}"]
        if rule.decimal == ",":
            parts.append("decimal comma")
        parts += _number_remarks(text)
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
            remedy = f"{option('text', ...)} keeps them apart"
            parts.append(f"read {', '.join(merged[:3])}{more} ({remedy})")
        elif not rule.verbatim and (rarer := commonest_spellings(found)):
            label, commonest = next(iter(rarer.items()))
            parts.append(f"kept {label!r} apart from {commonest!r}, since their rows differ")
    else:
        parts = ["true or false"]
    if len(found) < len(values):
        spellings = cells.text[values.isna()].str.strip().unique()
        parts.append(f"{len(values) - len(found)} missing ({listed(spellings, most=3)})")
    return "; ".join(parts)
