"""Opening a file of any format or a DataFrame, and reading its columns whole or in chunks."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, did_you_mean, nearest
from uqzoo.findings import Finding, reading
from uqzoo.tables import sizes
from uqzoo.tables.cells import BLOCK_ROWS, Block, Cells, Source
from uqzoo.tables.columns import Columns
from uqzoo.tables.conventions import Conventions
from uqzoo.tables.convert import convert, describe
from uqzoo.tables.dataframe import FrameSource
from uqzoo.tables.delimited import open_delimited
from uqzoo.tables.excel import open_excel
from uqzoo.tables.joined_dates import join, joined_dates
from uqzoo.tables.kinds import infer_rule
from uqzoo.tables.limits import has_limits, has_undetected, sides_name, split_limits
from uqzoo.tables.names import expand, find, fold, unmarked
from uqzoo.tables.options import ReadOptions
from uqzoo.tables.packed import OPENERS, unpack
from uqzoo.tables.parquet import Parquet
from uqzoo.tables.rules import ColumnRule
from uqzoo.tables.spellings import commonest_spellings, spellings_differ


class Table:
    """A file whose header has been found. No cell is judged until its column is read.

    Use `open_table` or `open_frame` to make one. It holds no open file.

    Attributes
    ----------
    name : str
        What messages call it.
    options : ReadOptions
    names : list of str
        The columns, in the file's order, without stray spaces.
    unnamed : set of str
        Those that the file gives no name. They are called "column 1" and so on.
    spare_dates : dict
        The dates that can be read by name though they are no column, each with the columns that
        it is made of: a year with its month, or the index of a DataFrame.
    """

    def __init__(
        self,
        name: str,
        source: Source,
        options: ReadOptions,
        file: Path | None = None,
        ends_in_index: bool = False,
    ) -> None:
        self.name = name
        self.options = options
        self._file = file
        self.names = [name or f"column {i}" for i, name in enumerate(source.names, start=1)]
        self.unnamed = set(self.names) - set(source.names)
        joined = joined_dates(self.names)
        self._readable = [*self.names, *joined]
        self.spare_dates = {self.names.pop(): (), **joined} if ends_in_index else joined
        self._source = source
        self._cells: dict[int, Cells] = {}
        self._conventions = Conventions(source, options)

    @property
    def notes(self) -> list[Finding]:
        """What was assumed or left out, for the user. Complete once the file has been read."""
        return list(self._source.notes)

    @property
    def is_file(self) -> bool:
        """False for a DataFrame."""
        return self._file is not None

    def estimated_rows(self) -> int | None:
        """About how many rows there are, for a progress bar. A spreadsheet's are not known."""
        if isinstance(self._source, Parquet | FrameSource):
            return self._source.rows
        return self._lines or None

    @cached_property
    def _lines(self) -> int:
        if self._file is None or self._source.delimiter is None:
            return 0
        with self._file.open("rb") as file:
            parts = iter(lambda: file.read(1 << 20), b"")
            return max(sum(part.count(b"\n") or part.count(b"\r") for part in parts) - 1, 0)

    def has(self, name: str) -> bool:
        """Whether a column, or one of the `spare_dates`, goes by this name."""
        return find(name, self._readable) is not None

    def column(self, name: str) -> str:
        """The column that a user means by `name`, whatever its case and spaces."""
        found = find(name, self.names) or find(name, self._readable)
        if found is None and fold(unmarked(name)) == fold(unmarked(self.names[0])) != "":
            return self.names[0]  # its # or % may have marked the header as a remark
        if found is None:
            raise InputError(f"{self.name} has no column {name!r}. {self._advice(name)}")
        return found

    def _advice(self, name: str) -> str:
        """What to try when there is no column of this name."""
        named = [each for each in self.names if each not in self.unnamed]
        advice = did_you_mean(name, named)
        if self.is_file and nearest(name, named) is None:
            advice += (
                f" If those are not its column names, pass {option('header_row', ...)} or "
                f"{option('delimiter', ...)}."
            )
        if self._source.encoding:
            advice += f" {reading.encoding_assumed(self._source.encoding).message}"
        return advice

    def select(self, typed: str | Iterable[str]) -> list[str]:
        """The columns meant by names, patterns such as ``pred_*``, or comma-separated lists."""
        parts = [typed] if isinstance(typed, str) else typed
        matches = (name for part in parts for name in expand(part, self.names))
        return list(dict.fromkeys(map(self.column, matches)))

    def cells(self, names: Iterable[str]) -> list[Cells]:
        """Whole columns, as the file holds them. Each is read only once."""
        positions = [self._position(name) for name in names]
        rows = self.estimated_rows() or 0
        remedy = "Train on a sample of the rows"
        sizes.check_size(self.name, rows, sizes.MAX_ROWS, "rows", f"{remedy}.")
        remedy += f", or name fewer columns in {option('features', ...)}."
        sizes.check_size(self.name, rows * len(positions), sizes.MAX_CELLS, "cells", remedy)
        unread = [position for position in positions if position not in self._cells]
        source = self._blocks(unread, BLOCK_ROWS) if unread else ()
        blocks = [block.columns for block in source]
        self._cells |= {
            position: replace(
                parts[0],
                name=self._readable[position],
                text=pd.concat([part.text for part in parts]),
                native=np.concatenate([part.native for part in parts]),
                stored=None,
            )
            for position, parts in zip(unread, zip(*blocks, strict=True), strict=True)
        }
        return [self._cells[position] for position in positions]

    def read(
        self,
        names: Iterable[str],
        *,
        target: str | None = None,
        limits: str | None = None,
        flags: Collection[str] = (),
        labels: Collection[str] = (),
    ) -> Columns:
        """Read training columns whole, deciding from its cells what each one holds.

        Parameters
        ----------
        names : iterable of str
            The columns to read. The result spells them as the file does.
        target : str, optional
            The column by which to judge whether two spellings of a label are one level.
        limits : str, optional
            A column that may hold limits such as <0.5. If it does, the frame gains their sides.
        flags : collection of str
            Columns whose words, such as yes and no, mean true and false.
        labels : collection of str
            Columns that name groups, and so are never numbers.
        """
        as_text = self.select(self.options.text)
        values = {}
        rules = {}
        written = {}
        for cells in self.cells(names):
            if cells.text.empty:
                raise InputError(f"{self.name} has column names, but no rows of data.")
            name = cells.name
            position = self._position(cells.name)
            measured = cells.present(self.options.missing) if name == limits else None
            measured = None if name in as_text else measured
            limited = measured is not None and has_limits(measured)
            if limited:
                cells, values[sides_name(name)] = split_limits(cells)
            rule = infer_rule(
                cells, self.options.missing, as_text=name in as_text, groups=name in labels
            )
            if name in flags and rule.kind == "text":
                rule = ColumnRule("boolean", missing=rule.missing)
            elif rule.kind == "text" and measured is not None and has_undetected(measured):
                rule = ColumnRule("number", missing=rule.missing)  # so that the limit is asked for
            values[name] = convert(cells, rule, self._conventions, position, training=True)
            written[name] = cells
            rules[name] = replace(
                rule,
                limits=limited,
                decimal=self._conventions.marks.get(position),
                date_order=self._conventions.orders.get(position),
                years=_years(values[name]) if rule.kind == "date" else (),
            )
        for name, rule in rules.items():
            if rule.kind == "text" and not rule.verbatim:
                values[name], rules[name] = _with_spellings_merged(name, rule, values, target)
        descriptions = {name: describe(written[name], values[name], rules[name]) for name in rules}
        rows = next(iter(values.values())).index if values else pd.Index([], dtype="int64")
        return Columns(_frame(values, rows), rows.to_numpy(), rules, _frame({}, rows), descriptions)

    def chunks(
        self, rules: Mapping[str, ColumnRule], *, keep: Iterable[str] = (), size: int = BLOCK_ROWS
    ) -> Iterator[Columns]:
        """Read new rows by the rules of the training columns, a chunk at a time.

        Memory is bounded for text and Parquet files, and the values do not depend on `size`.
        A file with no rows gives one empty chunk.

        Parameters
        ----------
        rules : mapping of str to ColumnRule
            The columns to read. The result has these names, in this order.
        keep : iterable of str
            Names or patterns of columns to pass through unread.
        size : int
            The most rows in a chunk.
        """
        if size < 1:
            raise InputError(f"A chunk needs at least one row, not {size}.")
        owners: dict[int, str] = {}
        for name in rules:
            position = self._position(name)
            if owners.setdefault(position, name) != name:
                raise InputError(
                    f"The model needs both {owners[position]!r} and {name!r}, "
                    f"but {self.name} has only {self._readable[position]!r}."
                )
        extended = {
            name: replace(rule, missing=(*rule.missing, *self.options.missing))
            for name, rule in rules.items()
        }
        kept = {name: self._position(name) for name in self.select(keep)}
        return self._chunks(extended, list(owners), kept, size)

    def _chunks(
        self, rules: dict[str, ColumnRule], positions: list[int], kept: dict[str, int], size: int
    ) -> Iterator[Columns]:
        for block in self._blocks([*positions, *kept.values()], size):
            values = {}
            for name, position, cells in zip(rules, positions, block.columns, strict=False):
                if rules[name].limits:
                    cells, values[sides_name(name)] = split_limits(cells)
                values[name] = convert(
                    cells, rules[name], self._conventions, position, training=False
                )
            verbatim = {
                name: cells.text if cells.stored is None else cells.stored
                for name, cells in zip(kept, block.columns[len(positions) :], strict=True)
            }
            rows = block.rows
            yield Columns(_frame(values, rows), rows.to_numpy(), rules, _frame(verbatim, rows))

    def _blocks(self, positions: Sequence[int], size: int) -> Iterator[Block]:
        """The source's, with any dates joined from their parts."""
        parts = [
            [*map(self._position, self.spare_dates.get(self._readable[at], ()))] or [at]
            for at in positions
        ]
        needed = list(dict.fromkeys(at for own in parts for at in own))
        for block in self._source.blocks(needed, size):
            read = dict(zip(needed, block.columns, strict=True))
            columns = [
                read[at] if at in read else join(self._readable[at], [read[part] for part in own])
                for at, own in zip(positions, parts, strict=True)
            ]
            yield Block(block.rows, columns)

    def _position(self, name: str) -> int:
        name = self.column(name)
        count = self.names.count(name)
        if count > 1:
            remedy = "Give each its own name"
            if self.is_file:
                remedy += f", or pass {option('header_row', ...)} if the names are in another row"
            raise InputError(f"{self.name} has {count} columns named {name!r}. {remedy}.")
        return self._readable.index(name)


def open_table(
    path: str | os.PathLike[str], options: ReadOptions | None = None, expected: Iterable[str] = ()
) -> Table:
    """Open a CSV, TSV, Excel or Parquet file. Its contents tell the format, not its name.

    A file whose name ends in .gz, .bz2, .xz or .zip is unpacked first. Where several rows could be
    the header, it is the one with the `expected` names, such as the target's.

    Raises
    ------
    InputError
        If the file cannot be read, or holds no table.
    """
    path = Path(path)
    try:
        if not path.exists():
            raise InputError(f"The file {path} does not exist.")
        if not path.is_file():
            raise InputError(f"{path} is a folder or a pipe. Give the name of one file.")
        return _open_file(path, options or ReadOptions(), list(expected))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


def open_frame(frame: pd.DataFrame, name: str, options: ReadOptions | None = None) -> Table:
    """A DataFrame as a table, which messages call `name`. Options for a file's layout are idle."""
    if not frame.shape[1]:
        raise InputError(f"{name} has no columns.")
    dates = str(frame.index.name or "date")
    is_dated = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and dates not in frame
    if is_dated:
        frame = frame.assign(**{dates: frame.index})
    return Table(name, FrameSource(frame), options or ReadOptions(), ends_in_index=is_dated)


def _open_file(path: Path, options: ReadOptions, expected: Sequence[str]) -> Table:
    if path.suffix.lower() not in OPENERS:
        return Table(path.name, _source(path, options, expected), options, path)
    with ExitStack() as cleanup:
        folder = tempfile.mkdtemp(prefix="uqzoo-")
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        unpacked = Path(folder, path.name)
        unpack(path, unpacked)
        table = Table(path.name, _source(unpacked, options, expected), options, unpacked)
        weakref.finalize(table, cleanup.pop_all().close)  # the copy lasts as long as the table
    return table


def _source(path: Path, options: ReadOptions, expected: Sequence[str]) -> Source:
    with path.open("rb") as file:
        magic = file.read(8)
    if magic.startswith(b"PAR1") and (b"\x15" in magic or path.suffix.lower() == ".parquet"):
        return Parquet(path, options)
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return open_excel(path, options, expected, legacy=not magic.startswith(b"PK"))
    return open_delimited(path, options, expected)


def _with_spellings_merged(
    name: str, rule: ColumnRule, values: Mapping[str, pd.Series], target: str | None
) -> tuple[pd.Series, ColumnRule]:
    """A column of labels with each in its commonest spelling, unless the rows tell them apart."""
    labels = values[name]
    rarer = commonest_spellings(labels)
    if not rarer:
        return labels, rule
    others = [column for other, column in values.items() if other not in (name, target)]
    is_input = target is not None and target != name
    outcomes, covariates = ([values[str(target)]], others) if is_input else (others, [])
    if spellings_differ(labels, rarer, outcomes, covariates):
        return labels, rule
    levels = tuple(level for level in rule.levels if level not in rarer)
    return labels.map(rarer).fillna(labels).astype(labels.dtype), replace(rule, levels=levels)


def _years(dates: pd.Series) -> tuple[int, ...]:
    return (dates.min().year, dates.max().year)


def _frame(values: Mapping[str, pd.Series], rows: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(values, index=rows).reset_index(drop=True)
