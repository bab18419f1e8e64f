"""A DataFrame as a `Source`, so that it is read by the same rules as a file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from uqzoo.findings import Finding
from uqzoo.tables.arrow import typed_cells
from uqzoo.tables.cells import TEXT, Block, Cells
from uqzoo.tables.names import tidy
from uqzoo.tables.sizes import check_columns, rows_per_block


class FrameSource:
    """A DataFrame's columns. The index is not one of them.

    Rows go by their index if it holds distinct integers, and otherwise by their position from 0.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        check_columns("The DataFrame", frame.shape[1])
        self.delimiter: str | None = None
        self.encoding: str | None = None
        self.notes: list[Finding] = []
        self.names = [tidy(str(name)) for name in frame.columns]
        self.rows = len(frame)
        index = frame.index
        is_numbered = pd.api.types.is_integer_dtype(index) and index.is_unique and not index.hasnans
        self._numbers = pd.Index(index.to_numpy() if is_numbered else range(len(frame)), "int64")
        self._frame = frame

    def blocks(self, positions: Sequence[int], size: int) -> Iterator[Block]:
        """Read from the top, `size` rows at a time."""
        size = rows_per_block(size, len(positions))
        columns = [self._frame.iloc[:, position] for position in positions]
        arrays = [_as_arrow(column) for column in columns]
        for start in range(0, max(self.rows, 1), size):
            rows = self._numbers[start : start + size]
            cells = [
                _cells(self.names[position], array[start : start + size], rows)
                for position, array in zip(positions, arrays, strict=True)
            ]
            yield Block(rows, cells)


def _cells(name: str, array: pa.Array, rows: pd.Index) -> Cells:
    return replace(typed_cells(name, array, rows), in_file=False)


def _as_arrow(column: pd.Series) -> pa.Array:
    """A column of Arrow's, which is a dictionary if its type says that it holds labels."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = _as_arrow(pd.Series(column.cat.categories))
        levels = levels.dictionary_decode() if pa.types.is_dictionary(levels.type) else levels
        codes = column.cat.codes.to_numpy()
        return pa.DictionaryArray.from_arrays(codes, levels, mask=codes < 0, ordered=True)
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.astype(object)
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # objects of mixed types
        return _as_text(column)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    # Periods, intervals and tuples go by how pandas prints them.
    is_composite = isinstance(array.type, pa.BaseExtensionType) or pa.types.is_nested(array.type)
    if is_composite:
        array = _as_text(column)
    if pa.types.is_null(array.type):
        return array
    return array.dictionary_encode() if _holds_codes(array) else array


def _as_text(column: pd.Series) -> pa.Array:
    absent = column.isna().tolist()
    spelt = [None if gone else str(value) for value, gone in zip(column, absent, strict=True)]
    return pa.array(spelt, pa.large_string())


def _holds_codes(array: pa.Array) -> bool:
    """Whether digits alone are stored as text, which pandas does only when it is told to."""
    if array.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return False
    text = pd.Series(array.cast(pa.large_string()).drop_null(), dtype=TEXT)
    return not text.empty and bool(text.str.fullmatch("[0-9]+").all())
