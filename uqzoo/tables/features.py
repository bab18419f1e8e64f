"""Choosing the inputs, without row numbers and identifiers."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.findings import Finding, reading
from uqzoo.tables.cells import Cells
from uqzoo.tables.kinds import infer_rule
from uqzoo.tables.names import IDENTIFIER, SERIAL, fold
from uqzoo.tables.numbers import to_numbers
from uqzoo.tables.table import Table

_AXIS = re.compile(r"\b([txn]|(time|year|month|week|day|hour|minute|second|step|period|age)s?)\b")
_CODE = re.compile(r"[A-Za-z]{1,3}(ID|id)")
_FEWEST_ROWS = 5


class Features(NamedTuple):
    """The input columns, and notes for the user on what was left out or is suspect."""

    names: list[str]
    notes: list[Finding]


def choose_features(
    table: Table, *, features: str | Iterable[str] | None = None, exclude: Iterable[str] = ()
) -> Features:
    """The columns to use as inputs.

    Parameters
    ----------
    table : Table
    features : str or iterable of str, optional
        The user's own names or patterns, which are never questioned. By default, every column
        that is not empty, a row number or an identifier.
    exclude : iterable of str
        Columns with another role, such as the target. A pattern passes over them, and to name
        one in `features` is an error.

    Returns
    -------
    Features
        There may be no names, if the table has nothing but the excluded columns.
    """
    taken = {table.column(name) for name in exclude}
    if features:
        typed = [features] if isinstance(features, str) else list(features)
        literal = {fold(part) for item in typed for part in (item, *item.split(","))}
        chosen = table.select(typed)
        for name in chosen:
            if name in taken and fold(name) in literal:
                raise InputError(
                    f"{name!r} already has another role. Remove it from {option('features', ...)}."
                )
        return Features([name for name in chosen if name not in taken], [])

    as_text = table.select(table.options.text)
    names = []
    notes = []
    counters = []
    # The taken columns will be wanted too, and one pass through the file serves them all.
    for cells in table.cells(table.names):
        name = cells.name
        if name in taken:
            continue
        present = cells.present(table.options.missing)
        if present.text.empty and not cells.text.empty:
            if name not in table.unnamed:
                notes.append(reading.empty_column_left_out(name))
        elif name in as_text:
            names.append(name)
        elif reason := _why_identifier(present, unnamed=name in table.unnamed):
            notes.append(reading.identifier_left_out(name, reason))
        elif _is_serial(present):
            counters.append(name)
        else:
            start = _counts_from(present)
            if start is None:
                names.append(name)
            elif start > 1 or _AXIS.search(fold(name)):
                names.append(name)
                notes.append(reading.serial_number_used(name))
            else:
                counters.append(name)
    if not names and len(counters) == 1:
        return Features(counters, [*notes, reading.serial_number_used(counters[0])])
    notes += [reading.identifier_left_out(name, "it seems to number the rows") for name in counters]
    return Features(names, notes)


def _why_identifier(cells: Cells, *, unnamed: bool) -> str | None:
    text = cells.text
    name = fold(cells.name)
    if unnamed:
        return "it has no name"
    if IDENTIFIER.fullmatch(name) or re.search(r"[a-z]I[Dd]$", cells.name):
        return "it is named like an identifier"
    if _all_differ(text) and infer_rule(cells, (), as_text=False).kind == "text":
        return "nearly every row has a label of its own"
    return None


def _is_serial(cells: Cells) -> bool:
    """Whether the column holds a whole number for each row, named or padded like a code."""
    text = cells.text
    name = fold(cells.name)
    if _AXIS.search(name) or not _all_differ(text):
        return False
    if SERIAL.fullmatch(name):
        return bool(text.str.fullmatch("[0-9]+[A-Za-z]*").all())
    if not text.str.fullmatch("[0-9]+").all():
        return False
    return bool(text.str.match("0[0-9]").any()) or (
        bool(_CODE.fullmatch(cells.name)) and text.str.len().min() > 5
    )


def _all_differ(text: pd.Series) -> bool:
    return len(text) >= _FEWEST_ROWS and text.nunique() >= 0.95 * len(text)


def _counts_from(cells: Cells) -> float | None:
    """The first value, if the column holds each of a run of whole numbers once, in any order."""
    if len(cells.text) < _FEWEST_ROWS:
        return None
    values = np.sort(to_numbers(cells.text, ".").to_numpy())
    whole = np.isfinite(values).all() and values[0] >= 0 and values[0] % 1 == 0
    return float(values[0]) if whole and (np.diff(values) == 1).all() else None
