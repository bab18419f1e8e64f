"""Text files and spreadsheets: rows of cells, with a header somewhere near the top."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from uqzoo.base.errors import InputError, counted
from uqzoo.tables.cells import TEXT, Block, Cells, Native, rows_phrase
from uqzoo.tables.layout import SAMPLE_ROWS, Record, count_summaries, find_layout
from uqzoo.tables.names import tidy
from uqzoo.tables.options import ReadOptions

_MOST_SUMMARIES = 6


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
    """

    def __init__(
        self,
        records: Callable[[], Iterable[Record]],
        options: ReadOptions,
        delimiter: str | None = None,
    ) -> None:
        self.delimiter = delimiter
        self.notes: list[str] = []
        self._records = records
        self._skipped = set(options.skip_rows)

        sample = list(islice(self._filled(options.header_row or 1), SAMPLE_ROWS))
        layout = find_layout(sample, options.header_row)
        self._header_row, header = layout.header
        self._body = layout.body
        if self._header_row != sample[0][0]:
            self.notes.append(f"Took the column names from row {self._header_row}.")
        if layout.units_row is not None:
            self._skipped.add(layout.units_row)
            self.notes.append(f"Left out row {layout.units_row}, which holds units.")

        self.names = [tidy(cell) for cell in header]
        if delimiter is None:
            self.names += [""] * (max(len(cells) for _, cells in sample) - len(header))
        self._named = max((i + 1 for i, name in enumerate(self.names) if name), default=0)
        lengths = Counter(len(cells) >= self._named for _, cells in self._body)
        # Some programs drop a row's trailing empty cells. Otherwise a short row has lost one.
        self._ragged = lengths[False] > max(1, lengths[True] / 10)
        self.regularity = sum(len(cells) == len(header) for _, cells in self._body)

    def blocks(self, positions: Sequence[int], size: int) -> Iterator[Block]:
        """Read from the top, `size` rows at a time."""
        records = self._data()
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

    def _data(self) -> Iterator[Record]:
        """The data rows, each as long as the header. The last few wait, as they may be totals."""
        width = len(self.names)
        waiting: deque[Record] = deque()
        for record in self._filled(self._header_row + 1):
            cells = record[1]
            if len(cells) == 1 < self._named and cells[0].startswith("# "):
                continue
            waiting.append(record)
            if len(waiting) > _MOST_SUMMARIES:
                ready = waiting.popleft()
                yield ready if len(ready[1]) == width else self._fitted(*ready)

        tail = list(waiting)
        end = len(tail) - count_summaries(tail, self._body)
        if summaries := [row for row, _ in tail[end:]]:
            note = f"Left out {rows_phrase(summaries)}: totals or averages below the data."
            if note not in self.notes:
                self.notes.append(note)
        for record in tail[:end]:
            yield self._fitted(*record)

    def _fitted(self, row: int, cells: Sequence[str]) -> Record:
        width = len(self.names)
        too_long = len(cells) > width and "".join(cells[self._named :]).strip()
        too_short = len(cells) < self._named and not self._ragged
        if self.delimiter is not None and (too_long or too_short):
            cause = (
                f"Put quotes round any cell that holds {self.delimiter!r}, name every column"
                if too_long
                else "Complete the row"
            )
            raise InputError(
                f"Row {row} ({self.delimiter.join(cells)[:60]!r}) has "
                f"{counted(len(cells), 'cell')}, but the header in row {self._header_row} has "
                f"{self._named}. {cause}, or pass --skip-rows {row}. "
                "If the whole file is misread, pass --delimiter or --header-row."
            )
        return row, [*cells, *[""] * (width - len(cells))]
