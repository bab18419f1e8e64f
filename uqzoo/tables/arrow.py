"""The cells of a typed column, as Parquet files and DataFrames have them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from uqzoo.tables.cells import TEXT, Cells

_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def typed_cells(name: str, array: pa.Array, rows: pd.Index) -> Cells:
    """Spell each value so that it can be read back exactly. A duration is in seconds."""
    labels = pa.types.is_dictionary(array.type)
    order: tuple[str, ...] = ()
    if labels and array.type.ordered:
        levels = typed_cells(name, array.dictionary, pd.RangeIndex(len(array.dictionary)))
        order = tuple(levels.text)
    if labels:
        array = array.dictionary_decode()
    kind = array.type
    stored = pd.Series(pd.arrays.ArrowExtensionArray(array), index=rows)
    native = pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
    if pa.types.is_floating(kind):
        array = array.cast(pa.float64())
    elif pa.types.is_duration(kind):
        ticks = array.cast(pa.int64()).to_numpy(zero_copy_only=False)
        array = pa.array(ticks / _TICKS_PER_SECOND[kind.unit])
    elif pa.types.is_timestamp(kind):
        array = array.cast(pa.timestamp(kind.unit, kind.tz and "UTC"))
    try:
        spelt = array.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:  # lists, records and raw bytes: refused only if they are used
        spelt = pa.array([f"\ufffd {kind}"] * len(array), pa.large_string())
    text = pd.Series(spelt, index=rows, dtype=TEXT)
    cells = Cells(name, text, np.full(len(rows), native), stored, labels, order=order)
    zone = kind.tz if pa.types.is_timestamp(kind) else None
    return replace(cells, durations=pa.types.is_duration(kind), zone=zone or "")
