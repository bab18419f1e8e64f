"""Finding the table among the titles, units and totals that surround it."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median
from typing import NamedTuple

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.base.labels import UNDETECTED
from uqzoo.tables.cells import MISSING_VALUES
from uqzoo.tables.names import fold, tidy, unmarked
from uqzoo.tables.numbers import UNIT

type Record = tuple[int, Sequence[str]]
"""A row's number in the file, and its cells."""

#: The start of a remark. #12 and #N/A are cells.
REMARK = re.compile(r"\s*[#%](?![0-9]|(?:N/A|NV|DIV/0!|[A-Z]+[!?])(?!\w))")
_SAMPLE_ROWS = 300
_SAMPLE_SIZE = 4_000_000
_MOST_SUBHEADS = 4

_FIGURE = re.compile(
    r"(?:[<>]=? ?|[≤≥] ?)?[-+−(]?[.,]?\d[\d\s.,'’/:TZ+-]*([eEdD][-+]?\d+| ?[AP]M)?\)?|[-+]?[Ii]nf"
)
_PROSE = re.compile(r"[^(\[]*\w \w+ \w|.*[a-z]{3} [a-z]+[.:!]$")
_TITLE = re.compile(r"(?i)^\S+ vs\.? \S+$| (versus|against|the) ")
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
    subheads : list of int
        Rows of units and the like, beneath the names.
    row_names : bool
        Whether the header lacked a cell above the rows' names, as R writes it.
    numeric : set of int
        The positions of the columns that hold numbers or dates.
    """

    header: Record
    body: list[Record]
    subheads: list[int]
    row_names: bool
    numeric: set[int]


class _Candidate(NamedTuple):
    """A row that may be the header. The highest `rank` is the most like one."""

    at: int
    wanted_names: int
    is_remark: bool
    rank: tuple[int, ...]


def first_rows[T](rows: Iterable[T], size: Callable[[T], int]) -> list[T]:
    """Enough rows to show the layout, and fewer if they are very long."""
    sample = []
    total = 0
    for row in islice(rows, _SAMPLE_ROWS):
        sample.append(row)
        total += size(row)
        if total > _SAMPLE_SIZE and len(sample) > 4:
            break
    return sample


def find_layout(
    remarks: list[Record],
    sample: list[Record],
    headings: Mapping[int, Sequence[str]],
    header_row: int | None,
    expected: Sequence[str],
    row_names: bool,
) -> Layout:
    """Find the column names among a file's first rows, or among the last remarks above them.

    No row is empty. `headings` has each remark's cells as names, by its row. A row that holds
    `expected` names is preferred.
    """
    if header_row is not None and (not sample or sample[0][0] != header_row):
        raise InputError(
            f"{option('header_row', header_row)} names a row that is empty or past the end."
        )
    if not sample:
        raise InputError("The file is empty. It needs a row of column names, then the data.")

    lower = [cells for _, cells in sample[len(sample) // 2 :]]
    filled = Counter(i for cells in lower for i, cell in enumerate(cells) if cell.strip())
    figures = Counter(i for cells in lower for i, cell in enumerate(cells) if is_figure(cell))
    absent = Counter(i for cells in lower for i, cell in enumerate(cells) if _is_absent(cell))
    used = {i for i, count in filled.items() if count >= len(lower) / 2}
    numeric = {i for i, count in figures.items() if count >= 0.3 * (filled[i] - absent[i])}
    [(width, _)] = Counter(map(len, lower)).most_common(1)

    rows = [(row, headings.get(row, cells)) for row, cells in remarks + sample]
    short = set()
    if row_names and numeric and width - 1 in used and _name_rows([cells[0] for cells in lower]):
        short = {row for row, cells in sample if len(cells) == width - 1} - set(headings)
        rows = [(row, ["", *cells] if row in short else cells) for row, cells in rows]
    wanted = {fold(unmarked(name)) for name in expected}
    at = 0 if header_row else _header_position(rows, headings, used, numeric, width, wanted)
    at = len(remarks) if at is None else at
    header = rows[at]
    body = sample[max(at + 1 - len(remarks), 0) :]
    subheads: list[int] = []
    while len(body) > 1 and len(subheads) < _MOST_SUBHEADS and _is_subhead(body, numeric):
        subheads.append(body.pop(0)[0])
    return Layout(header, body, subheads, header[0] in short, numeric)


def without_legend(sample: list[Record]) -> list[Record]:
    """The rows less any last paragraphs whose lines all have fewer figures than the table's."""
    paragraphs: list[list[int]] = []
    for at, (row, cells) in enumerate(sample):
        if at == 0 or row > sample[at - 1][0] + 1:
            paragraphs.append([])
        paragraphs[-1].append(sum(map(is_figure, cells)))
    usual = max((median(figures) for figures in paragraphs), default=0)
    while len(paragraphs) > 1 and max(paragraphs[-1]) < usual:
        paragraphs.pop()
    return sample[: sum(map(len, paragraphs))]


def is_word(cell: str) -> bool:
    """Whether a cell is neither a figure nor missing."""
    return cell.strip().lower() not in MISSING_VALUES and not is_figure(cell)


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


def _is_absent(cell: str) -> bool:
    return bool(cell.strip()) and cell.strip().lower() in MISSING_VALUES


def _name_rows(cells: list[str]) -> bool:
    """Whether each cell is a different word or whole number."""
    return len(set(cells)) == len(cells) and all(c.isdecimal() or is_word(c) for c in cells)


def _header_position(
    rows: list[Record],
    remarks: Container[int],
    used: set[int],
    numeric: set[int],
    width: int,
    wanted: set[str],
) -> int | None:
    """Of the rows above the data, the one with the `wanted` names, or else the most like names."""
    candidates: list[_Candidate] = []
    paragraph = 0
    for at, (row, cells) in enumerate(rows):
        if at > 0 and row > rows[at - 1][0] + 1:
            paragraph += 1
        filled = {i for i, cell in enumerate(cells) if cell.strip()}
        remark = row in remarks
        lacks_only_first = bool(filled) and filled == used - {0}
        if used and len(filled & used) <= len(used) / 2 and not lacks_only_first:
            continue
        known = len(wanted & {fold(unmarked(cell)) for cell in cells}) if wanted else 0
        words = {i for i in filled if not is_figure(cells[i])}
        data = (filled - words) & numeric and not any(is_word(cells[i]) for i in words & numeric)
        fits = max(filled, default=0) < width
        if remark and (not fits or len(cells) < width or data):
            continue
        if not any(" " in cell.strip() for cell in cells) and _TITLE.search(" ".join(cells)):
            continue  # a title that spaces have cut into as many words as there are columns
        if data and (candidates or not known):
            if candidates:
                break
            raise InputError(
                f"Row {row} holds data ({', '.join(map(repr, cells[:4]))}), and no row above it "
                f"names its {len(cells)} columns. Add the names, or pass "
                f"{option('header_row', row)} if this row holds them. If the cells are split "
                f"wrongly, pass {option('delimiter', ...)}."
            )
        absent = sum(_is_absent(cells[i]) for i in words & numeric)
        if candidates and absent and absent == len(filled & numeric) and "".join(cells).strip("- "):
            break  # the first row of data, with all its numbers missing
        named = sum(is_word(cells[i]) or not candidates for i in words & used)
        over = [unmarked(cells[i]) for i in filled & numeric]
        symbols = [cell for cell in over if UNIT.fullmatch(cell)]
        units = symbols == over and any(len(cell) > 1 for cell in over)
        plain = not any(_PROSE.match(cell) for cell in cells)
        distinct = len({cells[i] for i in filled}) == len(filled)
        like_names = not units and (plain or not remark)
        last_with_wanted = at if known else 0
        tie_break: tuple[int, ...]
        if remark:
            tie_break = (plain, distinct, -len(symbols), at)
        else:
            tie_break = (paragraph, distinct, plain, -at)
        rank = (known, named, like_names, fits, not remark, last_with_wanted, *tie_break)
        candidates.append(_Candidate(at, known, remark, rank))
        if not numeric and not remark and (known or not wanted):
            break
    if not candidates:
        return None
    if not numeric:  # rows of labels look like names, so the first is taken
        return max(candidates, key=lambda c: (c.wanted_names, not c.is_remark, -c.at)).at
    return max(candidates, key=lambda c: (c.rank, c.at)).at


def _is_subhead(body: list[Record], numeric: set[int]) -> bool:
    """Whether the first row has units or other words where the numbers belong, and no data."""
    (_, cells), *below = body
    filled = {i: tidy(cell) for i, cell in enumerate(cells) if tidy(cell).strip("-=:")}
    if REMARK.match(cells[0]) and cells[0].strip() != "%":
        return False
    if not filled:  # a dash stands for no unit
        return len(numeric) > 1 or "---" in cells[0]
    over = [cell for i, cell in filled.items() if i in numeric]
    words = [cell for cell in over if is_word(cell) and not re.search(r"\d[.,]\d", cell)]
    if any(map(UNDETECTED.fullmatch, over)):
        return False
    units = [cell for cell in over if UNIT.fullmatch(cell)]
    ones = over.count("1") if len(units) > 1 else 0  # the unit of a pure number
    if not words or len(words) + ones < len(over) or not (units or len(words) > 1):
        return False
    lower = [other for _, other in below[_MOST_SUBHEADS:] or below[-1:]]
    return not any(
        i < len(other) and tidy(other[i]) == cell != "1"
        for other in lower
        for i, cell in filled.items()
    )


def _is_summary(cells: Sequence[str], above: list[Sequence[str]]) -> bool:
    """Whether a row starts with a word like "Total" that is no ordinary label of its column."""
    at = next(i for i, cell in enumerate(cells) if cell.strip())
    word = fold(cells[at]).rstrip(": ")
    if word not in _TOTALS | _AVERAGES:
        return False
    column = [fold(row[at]) for row in above if at < len(row)]
    if word in column:
        return False
    if sum(map(is_word, column)) < len(column) / 2:
        return True
    if len(column) >= 10:
        return word in _TOTALS or len(set(column)) == len(column)
    return word in _TOTALS and not all(cell.strip() for cell in cells)
