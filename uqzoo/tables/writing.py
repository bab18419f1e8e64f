"""Writing results as CSV, TSV or Parquet, a chunk at a time."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, listed
from uqzoo.base.files import replacing
from uqzoo.tables.cells import TEXT

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"[\t\r]|\s*[-=+@＝＋－＠]"
_HARMLESS = r" *[-+](?:[0-9.,]*[0-9][.]?(?:[eE][-+]?[0-9]+)?)? *"


def write_table(path: str | os.PathLike[str], frames: pd.DataFrame | Iterable[pd.DataFrame]) -> int:
    """Write a table, or its chunks in turn. An earlier file stays whole unless all succeed.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    Numbers keep every digit. The index is not written.

    Parameters
    ----------
    path : path-like
        Its extension chooses the format: .csv, .tsv or .parquet. It is checked before the
        first chunk is asked for.
    frames : pandas.DataFrame or iterable of pandas.DataFrame
        Chunks with the same columns.

    Returns
    -------
    int
        The number of rows written.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (*_DELIMITERS, ".parquet"):
        raise InputError(f"{path} cannot be written. End its name in .csv, .tsv or .parquet.")
    with replacing(path) as temporary, temporary.open("wb") as file:
        tables = _tables([frames] if isinstance(frames, pd.DataFrame) else frames)
        first = next(tables, pa.table({}))
        count = 0
        if suffix == ".parquet":
            with pq.ParquetWriter(file, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table.cast(first.schema))
                    count += table.num_rows
        else:
            delimiter = _DELIMITERS[suffix]
            names = _defused(pa.array(first.column_names, pa.string())).to_pylist()
            file.write((delimiter.join(map(_quoted, names)) + "\n").encode())
            options = pacsv.WriteOptions(include_header=False, delimiter=delimiter)
            for table in chain([first], tables):
                safe = pa.table([_defused(column) for column in table.columns], names=names)
                pacsv.write_csv(safe, file, options)
                count += table.num_rows
    return count


def _tables(frames: Iterable[pd.DataFrame]) -> Iterator[pa.Table]:
    expected = None
    for frame in frames:
        names = [str(name) for name in frame.columns]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise InputError(
                f"The output would have two columns named {listed(repeated)}. "
                f"Rename the one in your file, or leave it out of {option('keep', ...)}."
            )
        expected = expected or names
        if names != expected:
            raise ValueError(f"A chunk has the columns {names}, but the first had {expected}.")
        columns = [pa.array(values, from_pandas=True) for _, values in frame.items()]
        # A column with no value yet can only be one of objects, which later chunks fill with text.
        typed = [each.cast(pa.string()) if each.type == pa.null() else each for each in columns]
        yield pa.table(typed, names=names)


def _defused(column: pa.Array) -> pa.Array:
    """The column, with an apostrophe before any text that a spreadsheet would run."""
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    try:
        text = pd.Series(column.cast(pa.large_string()), dtype=TEXT)
    except pa.ArrowException:  # lists, records and raw bytes
        text = pd.Series([v if v is None else str(v) for v in column.to_pylist()], dtype=TEXT)
    risky = text.str.match(f"(?:{_FORMULA})", na=False) & ~text.str.fullmatch(_HARMLESS, na=False)
    return pa.array(text.where(~risky, "'" + text))


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w.]+", name) else '"' + name.replace('"', '""') + '"'
