"""Cells as a file holds them, and what every kind of file must supply."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from uqzoo.base.errors import InputError, rows_phrase
from uqzoo.findings import Finding

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
BLOCK_ROWS = 50_000

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV")
# Among labels, case counts and the list is short: "Na", "None" and "-" can all be real levels.
MISSING_LABELS = frozenset(
    {"", "NA", "N/A", "n/a", "N.A.", "n.a.", "NaN", "nan", "NULL", "null", "<NA>", "\\N", "?", "."}
).union(_SHEET_ERRORS)
MISSING_VALUES = frozenset(
    {"none", "nil", "nat", "-nan", "missing", "(blank)", "..", "-", "--", "---", "–", "—"}
).union(spelling.lower() for spelling in MISSING_LABELS)
MISSING_VALUES |= {"*" * width for width in range(2, 30)}  # Fortran's for a number too wide


class Native(str):
    """A number or a date that the file stores as such, spelt the same way in every locale."""

    __slots__ = ()


@dataclass(frozen=True)
class Cells:
    """Some rows of one column, before they are given a kind.

    Attributes
    ----------
    name : str
        The column's name in the file.
    text : pandas.Series
        The cells as written, indexed by their row in the file. An empty cell is "".
    native : numpy.ndarray of bool
        Which cells the file stores as numbers or dates. No decimal mark applies to them.
    stored : pandas.Series, optional
        The cells in the file's own type, where a whole column has one.
    labels : bool
        Whether the file itself declares the column to be categorical.
    in_file : bool
        False for the cells of a DataFrame.
    order : tuple of str
        Its labels, if the user has put them in an order.
    durations : bool
        Whether the column is stored as lengths of time. They are spelt in seconds.
    zone : str
        The time zone of a column that is stored with one. Its cells are spelt in UTC.
    """

    name: str
    text: pd.Series
    native: np.ndarray
    stored: pd.Series | None = None
    labels: bool = False
    in_file: bool = True
    order: tuple[str, ...] = ()
    durations: bool = False
    zone: str = ""

    def present(self, missing: Iterable[str] = ()) -> "Cells":
        """The cells that are not missing, as numbers and dates spell that, without padding."""
        text = self.text.str.strip()
        spellings = MISSING_VALUES.union(spelling.strip().lower() for spelling in missing)
        keep = ~text.str.lower().isin(spellings).to_numpy()
        return replace(self, text=text[keep], native=self.native[keep], stored=None)

    def refusal(self, rows: pd.Index, problem: str) -> InputError:
        """An error that shows the first of the `rows`, followed by `problem`."""
        value = self.text.loc[rows[0]]
        shown = repr(value if len(value) <= 60 else value[:57] + "...")
        others = f" (see also {rows_phrase(rows[1:], count=False)})" if len(rows) > 1 else ""
        return InputError(f"Row {rows[0]} of column {self.name!r} holds {shown}{others}, {problem}")


@dataclass(frozen=True)
class Block:
    """Consecutive data rows: their numbers in the file, and the cells of the columns asked for."""

    rows: pd.Index
    columns: list[Cells]


class Source(Protocol):
    """A file of any format or a DataFrame, seen as named columns of cells.

    Attributes
    ----------
    names : list of str
        One per column; "" where the file gives none.
    delimiter : str or None
        What separates the cells, if anything does.
    encoding : str or None
        The codec by which a text file is read.
    notes : list of Finding
        What was assumed or left out. Reading to the end may add to it.
    """

    names: list[str]
    delimiter: str | None
    encoding: str | None
    notes: list[Finding]

    def blocks(self, positions: Sequence[int], size: int) -> Iterator[Block]:
        """Read from the top, `size` rows at a time. A table with no rows gives one empty block."""
        ...
