"""Parquet files."""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from uqzoo.base.errors import InputError
from uqzoo.findings import Finding
from uqzoo.tables.arrow import typed_cells
from uqzoo.tables.cells import Block
from uqzoo.tables.names import tidy
from uqzoo.tables.options import ReadOptions
from uqzoo.tables.sizes import check_columns, rows_per_block


class Parquet:
    """A `Source` that reads only the columns asked for. Rows are counted from 1."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.delimiter: str | None = None
        self.encoding: str | None = None
        self.notes: list[Finding] = []
        self._path = path
        self._skipped = options.skip_rows
        self._wide = _has_wide_integers(path)
        with self._opened() as file:
            self._schema = file.schema_arrow
            self.rows: int = file.metadata.num_rows
        check_columns(path.name, len(self._schema))
        self.names = [
            "" if name.startswith("__index_level_") else tidy(name) for name in self._schema.names
        ]

    def blocks(self, positions: Sequence[int], size: int) -> Iterator[Block]:
        """Read from the top, `size` rows at a time."""
        fields = [self._schema.names[position] for position in positions]
        start = 1
        size = rows_per_block(size, len(fields))
        with self._opened() as file:
            batches = (
                file.iter_batches(size, columns=list(dict.fromkeys(fields)), use_threads=False)
                if file.metadata.num_rows
                else [pa.RecordBatch.from_pylist([], schema=self._schema)]
            )
            for batch in batches:
                numbers = np.arange(start, start + batch.num_rows)
                start += batch.num_rows
                keep = ~np.isin(numbers, self._skipped)
                rows = pd.Index(numbers[keep])
                columns = [
                    typed_cells(self.names[position], self._plain(batch[field]).filter(keep), rows)
                    for position, field in zip(positions, fields, strict=True)
                ]
                yield Block(rows, columns)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            source = _without_arrow_types(self._path) if self._wide else self._path
            with pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError, KeyError, UnicodeError) as error:
            raise InputError(
                f"{self._path.name} cannot be read as Parquet ({error}). "
                "It may be damaged or cut short. Export it again."
            ) from error

    def _plain(self, array: pa.Array) -> pa.Array:
        """Arrow cannot filter views of strings, and has no integers of 128 bits."""
        if self._wide and array.type == pa.binary(16):
            return pa.array([cell and _integer(cell) for cell in array.to_pylist()], pa.string())
        return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def _integer(cell: bytes) -> str:
    """Parquet lays down no order for these bytes, and only a small number confirms this one."""
    value = int.from_bytes(cell, "little", signed=True)
    return str(value) if abs(value) < 2**64 else "\ufffd int128"


def _has_wide_integers(path: Path) -> bool:
    """Whether Arrow refuses the file for Polars' integers of 128 bits."""
    try:
        pq.read_schema(path)
    except (pa.ArrowException, OSError, KeyError, UnicodeError) as error:
        return "more than 64 bits" in str(error)
    return False


def _without_arrow_types(path: Path) -> pa.BufferReader:
    """The file with its note of Arrow's types renamed, in memory alone."""
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    content[content.rfind(b"ARROW:schema")] = ord("_")
    return pa.BufferReader(content)
