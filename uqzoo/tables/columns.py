"""Typed columns, and their missing cells."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, counted, rows_phrase
from uqzoo.findings import Finding, reading
from uqzoo.tables.rules import ColumnRule


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns read from a file, or from one chunk of it.

    Attributes
    ----------
    frame : pandas.DataFrame
        Columns of float64, bool, str or datetime64, indexed from 0. A missing cell is NaN or
        NaT; a true-or-false column that has one is of type object.
    rows : numpy.ndarray of int
        Where each row is in the file, counted from 1 as an editor or a spreadsheet does.
    rules : dict of str to ColumnRule
        How each column was read.
    kept : pandas.DataFrame
        Columns that are passed through as the file holds them, indexed like `frame`.
    descriptions : dict of str to str
        A line on each column, for the user. Empty when the rules were given.
    """

    frame: pd.DataFrame
    rows: np.ndarray
    rules: dict[str, ColumnRule]
    kept: pd.DataFrame
    descriptions: dict[str, str] = field(default_factory=dict)


def missing_cells(columns: Columns) -> dict[str, list[int]]:
    """For each column that has missing or infinite cells, their rows in the file."""
    found = {name: columns.rows[_unusable(values)] for name, values in columns.frame.items()}
    return {name: rows.tolist() for name, rows in found.items() if len(rows)}


def refuse_missing(columns: Columns) -> None:
    """Raise an `InputError` that names every column with missing or infinite cells."""
    if missing := missing_cells(columns):
        raise InputError(
            f"Some cells have no usable value: {_account(columns, missing)}. "
            f"Fill them in, or pass {option('drop_missing', True)} to leave those rows out."
        )


def drop_missing(columns: Columns) -> tuple[Columns, Finding | None]:
    """Leave out the rows that have a missing or infinite cell.

    Returns
    -------
    columns : Columns
        The complete rows, of which there may be none.
    note : Finding or None
        What was left out, for the user; None if nothing was.
    """
    missing = missing_cells(columns)
    if not missing:
        return columns, None
    keep = ~np.isin(columns.rows, np.concatenate(list(missing.values())))
    booleans = {name: bool for name, rule in columns.rules.items() if rule.kind == "boolean"}
    complete = replace(
        columns,
        frame=columns.frame[keep].astype(booleans).reset_index(drop=True),
        rows=columns.rows[keep],
        kept=columns.kept[keep].reset_index(drop=True),
    )
    dropped = int((~keep).sum())
    account = _account(columns, missing)
    return complete, reading.incomplete_rows_left_out(dropped, len(keep), account)


def _unusable(values: pd.Series) -> np.ndarray:
    return ~np.isfinite(values.to_numpy()) if values.dtype == float else values.isna().to_numpy()


def _account(columns: Columns, missing: dict[str, list[int]]) -> str:
    parts = []
    for name, rows in list(missing.items())[:12]:
        infinite = len(rows) > columns.frame[name].isna().sum()
        what = "missing or infinite cell" if infinite else "missing cell"
        parts.append(f"{name!r} has {counted(len(rows), what)} ({rows_phrase(rows)})")
    if len(missing) > len(parts):
        parts.append(f"likewise {counted(len(missing) - len(parts), 'more column')}")
    return "; ".join(parts)
