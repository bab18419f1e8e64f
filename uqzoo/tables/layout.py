"""Finding the table among the titles, units and totals that surround it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from uqzoo.base.errors import InputError
from uqzoo.tables.cells import MISSING_VALUES
from uqzoo.tables.names import fold, tidy

type Record = tuple[int, Sequence[str]]
"""A row's number in the file, and its cells."""

SAMPLE_ROWS = 300

_FIGURE = re.compile(r"[-+−(]?[.,]?\d[\d\s.,'’/:TZ+-]*([eE][-+]?\d+)?\)?")
_UNIT = re.compile(
    r"\(\D.*\)|\[\D.*\]|%|°[CF]?|deg|ppm|ppb|min|sec|years?|days?|USD|EUR|[$€£]"
    r"|[kcmµμnMGh]?(m|g|s|l|L|Pa|N|J|W|V|A|K|Hz|eV|mol|bar|h)[23²³]?(/\w+)?"
)
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"}
_AVERAGES = {"mean", "average", "avg", "median", "sd", "std", "stdev", "min", "max", "count"}


@dataclass(frozen=True)
class Layout:
    """Where a table starts.

    Attributes
    ----------
    header : Record
        The row of column names.
    body : list of Record
        The first data rows.
    units_row : int or None
        A row of units beneath the names.
    """

    header: Record
    body: list[Record]
    units_row: int | None


def find_layout(sample: list[Record], header_row: int | None) -> Layout:
    """Find the column names among a file's first rows, none of which is empty."""
    if header_row is not None and (not sample or sample[0][0] != header_row):
        raise InputError(f"--header-row {header_row} names a row that is empty or past the end.")
    if not sample:
        raise InputError("The file is empty. It needs a row of column names, then the data.")

    lower = [cells for _, cells in sample[len(sample) // 2 :]]
    filled = Counter(i for cells in lower for i, cell in enumerate(cells) if cell.strip())
    figures = Counter(i for cells in lower for i, cell in enumerate(cells) if is_figure(cell))
    used = {i for i, count in filled.items() if count >= len(lower) / 2}
    numeric = {i for i, count in figures.items() if count >= 0.3 * filled[i]}

    at = 0 if header_row is not None else _header_position(sample, used, numeric)
    body = sample[at + 1 :]
    if len(body) > 1 and _is_units(body[0][1], numeric):
        return Layout(sample[at], body[1:], body[0][0])
    return Layout(sample[at], body, None)


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number or a date, in any locale."""
    return _FIGURE.fullmatch(cell.strip()) is not None


def count_summaries(tail: list[Record], body: list[Record]) -> int:
    """How many of a table's last rows are totals or averages. `body` holds its first rows."""
    count = 0
    while count < len(tail) - 1:
        row, cells = tail[-1 - count]
        earlier = {number: above for number, above in body + tail if number < row}
        if not _is_summary(cells, list(earlier.values())):
            break
        count += 1
    return count


def _is_word(cell: str) -> bool:
    return cell.strip().lower() not in MISSING_VALUES and not is_figure(cell)


def _header_position(sample: list[Record], used: set[int], numeric: set[int]) -> int:
    """The row above the first data row that has the most words over the table's columns."""
    candidates: list[tuple[int, bool, int, int]] = []
    paragraph = 0
    for at, (row, cells) in enumerate(sample):
        paragraph += at > 0 and row > sample[at - 1][0] + 1
        filled = {i for i, cell in enumerate(cells) if cell.strip()}
        if used and len(filled & used) <= len(used) / 2 and not (filled == used - {0} != set()):
            continue
        words = {i for i in filled if not is_figure(cells[i])}
        if (filled - words) & numeric and not any(_is_word(cells[i]) for i in words & numeric):
            if candidates:
                break
            raise InputError(
                f"Row {row} holds data ({', '.join(map(repr, cells[:4]))}), and no row above it "
                f"names its {len(cells)} columns. Add the names, or pass --header-row {row} if "
                "this row holds them. If the cells are split wrongly, pass --delimiter."
            )
        remark = cells[0].lstrip().startswith("#")
        if not numeric and not remark:
            return at
        named = sum(_is_word(cells[i]) or not candidates for i in words & used)
        candidates.append((named, not remark, paragraph, -at))
    return -max(candidates)[-1] if candidates else 0


def _is_units(cells: Sequence[str], numeric: set[int]) -> bool:
    """Whether a row has units where the numbers belong, and nothing but units elsewhere."""
    filled = {i: tidy(cell) for i, cell in enumerate(cells) if tidy(cell).strip("-")}
    if not filled:  # a dash stands for no unit
        return len(numeric) > 1
    return bool(numeric & set(filled)) and all(_UNIT.fullmatch(cell) for cell in filled.values())


def _is_summary(cells: Sequence[str], above: list[Sequence[str]]) -> bool:
    """Whether a row starts with a word like "Total" that is no ordinary label of its column."""
    at = next(i for i, cell in enumerate(cells) if cell.strip())
    word = fold(cells[at]).rstrip(": ")
    if word not in _TOTALS | _AVERAGES:
        return False
    column = [fold(row[at]) for row in above if at < len(row)]
    if word in column:
        return False
    if sum(map(_is_word, column)) < len(column) / 2:
        return True
    if len(column) >= 10:
        return word in _TOTALS or len(set(column)) == len(column)
    return word in _TOTALS and not all(cell.strip() for cell in cells)
