"""CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from uqzoo.base.errors import InputError
from uqzoo.tables.charsets import detect_encoding
from uqzoo.tables.grid import Grid
from uqzoo.tables.layout import SAMPLE_ROWS, Record, is_figure
from uqzoo.tables.options import ReadOptions

_DELIMITERS = "\t;|,"  # a tie goes to the one that is rarer inside cells
_ONE_COLUMN = "\x1f"
_LONGEST_CELL = 1 << 24


def open_delimited(path: Path, options: ReadOptions) -> Grid:
    """Open a text file, finding its encoding, its delimiter and its header."""
    encoding, guessed = (options.encoding, False) if options.encoding else detect_encoding(path)
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    try:
        with path.open(encoding=encoding, errors="replace") as file:
            head = list(islice(file, (options.header_row or 1) + SAMPLE_ROWS))
    except UnicodeError:
        raise InputError(f"{path.name} is not {encoding} text. Pass another --encoding.") from None
    first = head[0].lstrip("\ufeff") if head else ""
    if re.match(r"\s*(<(!doctype|html|table|\?xml)|\[?\s*\{\s*\"|\{\\rtf|%PDF)", first, re.I):
        raise InputError(f"{path.name} holds a document, not a plain table. Save it as CSV.")

    hint = re.fullmatch(r'"?sep=([^"\n])"?[,;\t]*\s*', first, re.I)

    def split_at(delimiter: str) -> Grid:
        records = partial(_records, path, encoding, delimiter, hinted=hint is not None)
        return Grid(records, options, delimiter)

    if stated := options.delimiter or (hint and hint[1]):
        grid = split_at(stated)
    else:
        lines = [line for line in head[(options.header_row or 1) - 1 :] if line.strip()]
        grids, refusals = [], []
        for delimiter in _DELIMITERS:
            if sum(delimiter in line for line in lines) >= max(len(lines) / 3, 1):
                try:
                    grids.append(split_at(delimiter))
                except InputError as refusal:
                    refusals.append(refusal)
        grids = [grid for grid in grids if len(grid.names) > 1]
        if refusals and not grids and not _is_one_column(lines):
            raise refusals[0]
        grid = max(grids, key=lambda grid: grid.regularity) if grids else split_at(_ONE_COLUMN)

    if guessed:
        grid.notes.append(f"Read the text as {encoding}. If names look wrong, pass --encoding.")
    return grid


def has_one_column(delimiter: str | None) -> bool:
    """Whether this is the delimiter given to a file in which none was found."""
    return delimiter == _ONE_COLUMN


def _is_one_column(lines: list[str]) -> bool:
    """Whether the lines are one name over numbers, so that their commas are not delimiters."""
    one_name = not is_figure(lines[0]) and set(lines[0]).isdisjoint(_DELIMITERS)
    return one_name and sum(map(is_figure, lines)) >= len(lines) / 2


def _records(path: Path, encoding: str, delimiter: str, *, hinted: bool) -> Iterator[Record]:
    """Every row of the file, with the line on which it starts."""
    latest = ""

    def lines(file: TextIO) -> Iterator[str]:
        nonlocal latest
        first = file.readline().lstrip("\ufeff")
        for line in chain(["" if hinted else first], file):
            latest = line.replace("\t", " ").strip() + "\n" if delimiter == " " else line
            # Code fences come with a table copied from a page; Ctrl-Z ends old Windows files.
            yield "" if line.startswith(("```", "\x1a")) else latest

    with path.open(encoding=encoding, errors="replace") as file:
        split = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
        reader = split(lines(file), strict=True)
        row = 1
        while True:
            try:
                for cells in reader:
                    if reader.line_num > row and _swallowed_rows(cells, delimiter):
                        raise _open_quote(row)
                    yield row, cells
                    row = reader.line_num + 1
                return
            except csv.Error:
                # Text after a closing quote is harmless, unless the quote was opened lines ago.
                if reader.line_num > row or latest.count('"') % 2 or len(latest) > _LONGEST_CELL:
                    raise _open_quote(row) from None
                yield row, next(split([latest]))
                row += 1


def _swallowed_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a row that spans lines is really several rows, joined by two stray quotes."""
    lines = delimiter.join(cells).split("\n")
    return len(cells) > 2 and all(line.count(delimiter) == len(cells) - 1 for line in lines)


def _open_quote(row: int) -> InputError:
    return InputError(
        f'Row {row} opens a quote (") that is not closed at the end of its cell. '
        "Close or remove it. The file may also have been cut short."
    )
