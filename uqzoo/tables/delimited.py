"""CSV, TSV and their kin."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import TextIO

import chardet

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.findings import reading
from uqzoo.tables.grid import Grid
from uqzoo.tables.layout import REMARK, Record, first_rows, is_figure
from uqzoo.tables.names import fold, is_counter
from uqzoo.tables.options import ReadOptions
from uqzoo.tables.sizes import MAX_LINE, check_size

_DELIMITERS = "\t;|,"  # a tie goes to the one that is rarer inside cells
#: Stands for the delimiter of a file that has none.
_ONE_COLUMN = "\x1f"
#: Stands for a delimiter of two spaces or more.
_SPACES = "\x1e"
#: A table has too few letters to tell code pages apart, so only the Western one is a candidate.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_PEEK = 1 << 24


def open_delimited(path: Path, options: ReadOptions, expected: Sequence[str]) -> Grid:
    """Open a text file, finding its encoding, its delimiter and its header."""
    encoding = options.encoding or _encoding_of(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    with path.open(encoding=encoding, errors="replace") as text:
        first = next(_lines(text), "")
        text.seek(0)
        filled = filter(str.strip, islice(_lines(text), (options.header_row or 1) - 1, None))
        lines = first_rows(dropwhile(REMARK.match, filled), len) or [first]
    top = "".join(lines)[:4096]
    control_characters = re.findall(r"[\x00-\x08\x0e-\x19]", top)
    if len(control_characters) > 2 + len(top) / 50:
        raise _not_text(path, f"{encoding} text")
    if re.match(r"\s*(<(!doctype|html|table|\?xml)|\[?\s*\{\s*\"|\{\\rtf|%PDF)", first, re.I):
        raise InputError(f"{path.name} holds a document, not a plain table. Save it as CSV.")

    hint = re.fullmatch(r'"?sep=([^"\n])"?[,;\t]*\s*', first, re.I)

    def split_at(delimiter: str) -> Grid:
        records = partial(_records, path, encoding, delimiter, hinted=hint is not None)
        row_names = _may_name_rows(lines, delimiter)
        return Grid(records, options, delimiter.replace(_SPACES, " "), expected, row_names)

    stated = options.delimiter or (hint and hint[1])
    if not stated and len(expected) == 1 and fold(lines[0]).strip('"') == fold(expected[0]):
        stated = _ONE_COLUMN  # "start time" over "2024-02-01 18:00" is not two columns
    grid = split_at(stated) if stated else _best_split(split_at, lines)
    grid.encoding = codecs.lookup(encoding).name
    if not options.encoding and grid.encoding == "cp1252":
        grid.notes.append(reading.encoding_assumed(grid.encoding))
    return grid


def _encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        found = chardet.detect(file.read(_PEEK), max_bytes=_PEEK, include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        raise _not_text(path, "plain text")
    return found["encoding"]


def _not_text(path: Path, text: str) -> InputError:
    return InputError(
        f"{path.name} is not a table in {text}. Give a CSV, TSV, Excel or Parquet file, or pass "
        f"{option('encoding', ...)}. If it is compressed, end its name in .gz, .bz2, .xz or "
        ".zip; unpack any other archive yourself."
    )


def _may_name_rows(lines: list[str], delimiter: str) -> bool:
    """Whether the rows start as R or pandas writes their names: quoted, counted or set apart.

    Otherwise a row with one cell too many may hold a stray comma, or end in an unnamed column.
    """
    first = re.split(r"\s", lines[-1].strip())[0]
    if first.startswith('"') or delimiter not in ("\t", " ", _SPACES):
        return first.startswith('"')
    starts = [line.split()[0] for line in lines[::-1] if line.strip()]
    rows = len(list(takewhile(str.isdecimal, starts)))
    counted = rows > 0 and starts[:rows] == [str(row) for row in range(rows, 0, -1)]
    if counted and not any(is_counter(name.strip('"')) for name in starts[rows:][:1]):
        return True
    return any(line.startswith(" " * (len(first) + 1)) for line in lines[: len(lines) // 2 + 1])


def _best_split(split_at: Callable[[str], Grid], lines: list[str]) -> Grid:
    lines = [line for line in lines if not REMARK.match(line)] or lines
    grids: list[Grid] = []
    spaced: list[Grid] = []
    refusals = []
    for delimiter in [*_DELIMITERS, " ", _SPACES]:
        occurrences = sum(delimiter in _spaced(line, delimiter) for line in lines)
        if occurrences >= max(len(lines) / 3, 1):
            try:
                grid = split_at(delimiter)
            except InputError as refusal:
                refusals.append(refusal)
                continue
            if delimiter in _DELIMITERS:
                grids.append(grid)
            else:
                spaced.append(grid)
    best = max((g for g in grids if len(g.names) > 1), key=lambda g: g.regularity, default=None)
    # Spaces also occur within cells, so they must do better than any other delimiter.
    for grid in spaced:
        if grid.is_aligned() and (best is None or grid.fitting > best.fitting):
            best = grid
    if best is None and refusals and not _is_one_column(lines):
        raise refusals[0]
    return best or split_at(_ONE_COLUMN)


def has_one_column(delimiter: str | None) -> bool:
    """Whether this is the delimiter given to a file in which none was found."""
    return delimiter == _ONE_COLUMN


def _is_one_column(lines: list[str]) -> bool:
    """Whether the lines are one name over numbers, so that their commas are not delimiters."""
    one_name = not is_figure(lines[0]) and set(lines[0]).isdisjoint(_DELIMITERS)
    return one_name and sum(map(is_figure, lines)) >= len(lines) / 2


def _lines(file: TextIO) -> Iterator[str]:
    try:
        for row, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), start=1):
            if len(line) > MAX_LINE:
                check_size(f"Row {row}", len(line), MAX_LINE, "characters", "Save it as CSV.")
            yield line.lstrip("\ufeff").removeprefix("ï»¿") if row == 1 else line
    except UnicodeError:
        raise InputError(
            f"The file is not {file.encoding} text. Pass {option('encoding', ...)}."
        ) from None


def _spaced(line: str, delimiter: str) -> str:
    """The line as `csv` can split it, if spaces part its cells."""
    if delimiter == _SPACES:
        return re.sub(r"\s{2,}|\t", _SPACES, line.strip()) + "\n"
    return line.replace("\t", " ").strip() + "\n" if delimiter == " " else line


def _records(path: Path, encoding: str, delimiter: str, *, hinted: bool) -> Iterator[Record]:
    """Every row of the file, with the line on which it starts."""
    latest = ""
    row = 1
    spaces = delimiter in (" ", _SPACES)

    def lines(file: TextIO) -> Iterator[str]:
        nonlocal latest
        for number, line in enumerate(_lines(file), start=1):
            if line.startswith(("#", "%")) and number == row and line.count('"') % 2:
                line = line.replace('"', "'")  # a remark's stray quote must not swallow rows
            latest = _spaced(line, delimiter) if spaces else line
            # Code fences come with a table copied from a page; Ctrl-Z ends old Windows files.
            yield "" if line.startswith(("```", "\x1a")) or (hinted and number == 1) else latest

    with path.open(encoding=encoding, errors="replace") as file:
        split = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
        reader = split(lines(file), strict=True)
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
                if reader.line_num > row or latest.count('"') % 2:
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
