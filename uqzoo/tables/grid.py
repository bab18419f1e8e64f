"""Text files and spreadsheets: rows of cells, with a header somewhere near the top."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, counted
from uqzoo.base.labels import UNDETECTED
from uqzoo.findings import Finding, reading
from uqzoo.tables.cells import TEXT, Block, Cells, Native
from uqzoo.tables.layout import (
    REMARK,
    Record,
    count_summaries,
    find_layout,
    first_rows,
    is_figure,
    is_word,
    without_legend,
)
from uqzoo.tables.names import fold, tidy, unmarked
from uqzoo.tables.options import ReadOptions
from uqzoo.tables.sizes import check_columns, rows_per_block

_MOST_SUMMARIES = 6
_LAST_REMARKS = 300
_LONGEST_LEGEND = 1000
_SENTENCE = re.compile(r"[^\W\d]\s*[:=]|=\s*[^\W\d]|[^\W\d] +[^\W\d]")
#: What a spreadsheet shows for a number that is too wide, or for an error in any language.
_BROKEN = re.compile(r"#{3,}|#[¡¿]?[A-ZÀ-Ý][A-ZÀ-Ý/.0]+[!?]?")


class Grid:
    """A `Source` made of rows.

    Parameters
    ----------
    records : callable
        Gives every row of the file, from the top, each time that it is called.
    options : ReadOptions
    delimiter : str, optional
        What separates the cells of a text file. Unset for a spreadsheet, whose cells cannot
        slip into the wrong column.
    expected : sequence of str
        Names that the header is likely to hold.
    row_names : bool
        Whether a header that is one name short may stand above rows that have names.
    """

    def __init__(
        self,
        records: Callable[[], Iterable[Record]],
        options: ReadOptions,
        delimiter: str | None = None,
        expected: Sequence[str] = (),
        row_names: bool = False,
    ) -> None:
        self.delimiter = delimiter
        self.encoding: str | None = None
        self.notes: list[Finding] = []
        self._records = records
        self._skipped = set(options.skip_rows)

        remarks, sample = self._top(options.header_row)
        sample = without_legend(sample)
        headings = {
            row: self._without_mark(cells, sum(c[0][:1] == cells[0][:1] for _, c in remarks) > 1)
            for row, cells in remarks + sample
            if REMARK.match(cells[0])
        }
        layout = find_layout(remarks, sample, headings, options.header_row, expected, row_names)
        self._header_row, header = layout.header
        self._body = layout.body
        self._numeric = layout.numeric
        if self._header_row != (remarks or sample)[0][0]:
            self.notes.append(reading.header_found(self._header_row))
        below = [row for row, _ in remarks if row > self._header_row] + layout.subheads
        if below:
            self._skipped.update(below)
            self.notes.append(reading.unit_rows_left_out(below))
        if layout.row_names:
            self.notes.append(reading.row_names_assumed())

        self.names = [tidy(cell) for cell in header]
        marked = sum(cells[0].startswith("# ") for _, cells in self._body)
        self._mostly_marked = marked > len(self._body) / 2
        self._body = [record for record in self._body if not self._is_remark(record[1])]
        if delimiter is None:
            self.names += [""] * (max(len(cells) for _, cells in sample) - len(header))
        self._named = max((i + 1 for i, name in enumerate(self.names) if name), default=0)
        lengths = Counter(len(cells) >= self._named for _, cells in self._body)
        # Some programs drop a row's trailing empty cells. Otherwise a short row has lost one.
        self._ragged = delimiter != " " and lengths[False] > max(1, lengths[True] / 10)
        known = len(set(map(fold, expected)) & set(map(fold, self.names))) if expected else 0
        #: For ranking delimiters: the expected names found, then the rows as long as the header.
        self.regularity = known, sum(len(cells) == len(header) for _, cells in self._body)
        #: The same, but counting the rows that can be read.
        self.fitting = known, sum(not self._misfit(cells) for _, cells in self._body)

    def is_aligned(self) -> bool:
        """Whether spaces may be what parts the cells: names stand over even rows with numbers."""
        parted = any(re.search(r"[,;|]$|[;|]", name) for name in self.names)
        even = self.regularity[1] > len(self._body) / 2
        return (
            len(self.names) > 1 and even and bool(self._numeric or self.fitting[0]) and not parted
        )

    def _top(self, header_row: int | None) -> tuple[list[Record], list[Record]]:
        """The last of the remarks that open the file, and the first rows after them."""
        remarks: deque[Record] = deque(maxlen=_LAST_REMARKS)
        records = self._filled(header_row or 1)
        rest: list[Record] = []
        for record in records:
            check_columns(f"Row {record[0]}", len(record[1]))
            if header_row or not REMARK.match(record[1][0]):
                rest = [record]
                break
            remarks.append(record)
        rows = chain(rest, records) if rest else self._filled(header_row or 1)
        sample = first_rows(rows, lambda record: 8 * len(record[1]) + sum(map(len, record[1])))
        check_columns("The table", max((len(cells) for _, cells in sample), default=0))
        return list(remarks) if rest else [], sample

    def _without_mark(self, cells: Sequence[str], among_others: bool) -> Sequence[str]:
        """A remark as the names that it may be. The first of "% fat,y" and "# of legs,y" stays."""
        first, *rest = cells
        if self.delimiter == " ":
            return [unmarked(first), *rest] if unmarked(first) else rest
        own = first.startswith("# of ") or (first.startswith("%") and not among_others)
        return [first if own else unmarked(first) or first, *rest]

    def _is_remark(self, cells: Sequence[str]) -> bool:
        """Whether a row among the data starts as a remark does, and is no row of the table."""
        if not (cells[0].startswith(("#", "%")) and REMARK.match(cells[0])):
            return False
        if (
            len(cells) == len(self.names)
            and _BROKEN.fullmatch(cells[0])
            and any(map(is_figure, cells))
        ):
            return False
        if 0 in self._numeric or (self.delimiter == " " and cells[0] in "#%"):
            return True
        if cells[0].startswith("# ") and not self._mostly_marked:
            return True
        figures = (is_figure(cells[i]) for i in self._numeric if i < len(cells))
        return len(cells) != len(self.names) and not any(figures)

    def blocks(self, positions: Sequence[int], size: int) -> Iterator[Block]:
        """Read from the top, at most `size` rows at a time."""
        records = self._data()
        size = rows_per_block(size, len(positions))
        first = True
        while True:
            numbers: list[int] = []
            flat: list[str] = []
            for row, cells in islice(records, size):
                numbers.append(row)
                flat += [cells[position] for position in positions]
            if not numbers and not first:
                return
            first = False
            rows = pd.Index(numbers, dtype="int64")
            step = len(positions)
            yield Block(
                rows, [self._cells(at, flat[i::step], rows) for i, at in enumerate(positions)]
            )

    def _cells(self, position: int, cells: list[str], rows: pd.Index) -> Cells:
        native = np.zeros(len(cells), dtype=bool)
        if self.delimiter is None:
            native[:] = [isinstance(cell, Native) for cell in cells]
        text = pd.Series(pa.array(cells, pa.large_string()), index=rows, dtype=TEXT)
        return Cells(self.names[position], text, native)

    def _filled(self, start: int) -> Iterator[Record]:
        for record in self._records():
            row, cells = record
            if row >= start and row not in self._skipped and "".join(cells).strip():
                yield record

    def _above_legend(self) -> Iterator[Record]:
        """The rows beneath the header, less any text that follows the table after an empty row."""
        legend: list[Record] = []
        previous = self._header_row
        has_data = False
        for record in self._filled(self._header_row + 1):
            row, cells = record
            may_be_legend = has_data and (legend or row > previous + 1)
            previous = row
            if may_be_legend and len(legend) < _LONGEST_LEGEND and not self._is_data(cells):
                legend.append(record)
                continue
            has_data = True
            if legend:
                yield from legend
                legend = []
            yield record
        if any(self._is_sentence(cells) for _, cells in legend):
            self._note_once(reading.legend_left_out(legend[0][0], legend[-1][0]))
        else:
            yield from legend

    def _is_data(self, cells: Sequence[str]) -> bool:
        """Whether a row has the table's shape, with few words where the numbers belong."""
        is_full = sum(bool(cell.strip()) for cell in cells) > self._named / 2
        numbers = [cells[i] for i in self._numeric if i < len(cells)]
        if not any(map(is_word, numbers)) and (is_full or len(cells) == len(self.names)):
            return is_full or any(map(is_figure, numbers))
        fits = is_full and len(cells) == len(self.names)
        return fits and sum(map(is_word, numbers)) <= sum(map(is_figure, numbers))

    def _is_sentence(self, cells: Sequence[str]) -> bool:
        if self._is_remark(cells) or any(map(UNDETECTED.fullmatch, cells)):
            return False
        return bool(_SENTENCE.search((" " if self.delimiter == " " else ",").join(cells)))

    def _data(self) -> Iterator[Record]:
        """The data rows, each as long as the header. The last few wait, as they may be totals."""
        width = len(self.names)
        waiting: deque[Record] = deque()
        remarks: list[int] = []
        first_remarked = 0
        remarked = None
        for record in self._above_legend():
            row, cells = record
            if cells[0][:1] in "#%" and self._is_remark(cells):
                remarks = [*remarks, row][:6]
                continue
            if len(cells) > width and (words := self._trailing_words(cells)):
                first_remarked = first_remarked or row
                remarked = reading.trailing_words_left_out(first_remarked, row, words)
            waiting.append(record)
            if len(waiting) > _MOST_SUMMARIES:
                ready = waiting.popleft()
                yield ready if len(ready[1]) == width else self._fitted(*ready)

        if remarked:
            self._note_once(remarked)
        tail = list(waiting)
        end = len(tail) - count_summaries(tail, self._body)
        totals = [row for row, _ in tail[end:]]
        if remarks:
            self._note_once(reading.comment_rows_left_out(remarks))
        if totals:
            self._note_once(reading.total_rows_left_out(totals))
        for record in tail[:end]:
            yield self._fitted(*record)

    def _note_once(self, note: Finding) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _trailing_words(self, cells: Sequence[str]) -> str:
        """Any words after a row's last number, such as "Provisional".

        A stray delimiter would push that number out instead, or a word into a column of numbers.
        """
        extra = [cell.strip() for cell in cells[self._named :] if cell.strip()]
        ends_in_number = self._named - 1 in self._numeric
        if not (ends_in_number and all(map(is_word, extra))) or re.search("[0-9]", "".join(extra)):
            return ""
        numbers = (cells[i].rstrip("*#") for i in self._numeric if i < self._named)
        return "" if any(map(is_word, numbers)) else " ".join(extra)

    def _misfit(self, cells: Sequence[str]) -> bool:
        if len(cells) > len(self.names):
            return bool("".join(cells[self._named :]).strip()) and not self._trailing_words(cells)
        return len(cells) < self._named and not self._ragged

    def _fitted(self, row: int, cells: Sequence[str]) -> Record:
        width = len(self.names)
        if self.delimiter is not None and self._misfit(cells):
            cause = (
                f"Put quotes round any cell that holds {self.delimiter!r}, name every column, "
                "also one of row names"
                if len(cells) > width
                else "Complete the row"
            )
            alike = [
                other
                for other, own in self._above_legend()
                if len(own) == len(cells) and self._misfit(own) and not self._is_remark(own)
            ]
            others = ""
            skipped: int | str = row
            if len(alike) > 1:
                others = f" In all, {len(alike):,} rows from {row} to {alike[-1]} are like it."
                if alike[-1] - row == len(alike) - 1:
                    skipped = f"{row}-{alike[-1]}"
            raise InputError(
                f"Row {row} ({self.delimiter.join(cells)[:60]!r}) has "
                f"{counted(len(cells), 'cell')}, but the header in row {self._header_row} has "
                f"{self._named}.{others} {cause}, or pass {option('skip_rows', skipped)}. "
                f"If the whole file is misread, pass {option('delimiter', ...)} or "
                f"{option('header_row', ...)}."
            )
        return row, [*cells, *[""] * (width - len(cells))]
