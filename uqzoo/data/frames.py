"""Any table or column that a user gives, as a pandas object."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.errors import InputError
from uqzoo.data.alignment import RowIndex


def as_frame(table: Any) -> tuple[pd.DataFrame, bool]:
    """A DataFrame with text column names, and whether the user named the columns."""
    table = _to_pandas(table)
    if isinstance(table, pd.Series):
        table = table.to_numpy() if table.name is None else table.to_frame()
    if isinstance(table, dict):
        table = _from_columns(table)
    if isinstance(table, np.ndarray) and table.dtype.names:
        table = pd.DataFrame(table)
    if isinstance(table, pd.DataFrame):
        return _plain(table.set_axis([str(name) for name in table.columns], axis=1)), True
    if hasattr(table, "toarray"):
        raise InputError("X is a sparse matrix. Pass X.toarray().")
    if np.ma.isMaskedArray(table):
        table = np.ma.filled(table.astype(object), np.nan)
    array = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
    if array.ndim > 2 or table is None:
        raise InputError("X must be a DataFrame, or an array of rows x columns.")
    array = array if array.ndim == 2 else array.reshape(-1, 1)
    names = [f"x{index}" for index in range(array.shape[1])]
    return pd.DataFrame(array, columns=names).infer_objects(), False


def _to_pandas(table: Any) -> Any:
    """A table or a column of Polars, Arrow or xarray. pandas has no integers of 128 bits."""
    if not hasattr(table, "to_pandas") or isinstance(table, pd.DataFrame | pd.Series):
        return table
    if str(getattr(table, "dtype", "")).endswith("Int128"):
        table = table.cast(float)
    elif hasattr(table, "collect_schema"):
        table = table.cast({kind: float for kind in table.dtypes if str(kind).endswith("Int128")})
    return table.to_pandas()


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with each of Arrow's dictionary columns as a categorical one."""
    for at, kind in enumerate(frame.dtypes):
        if isinstance(kind, pd.ArrowDtype) and hasattr(kind.pyarrow_dtype, "index_type"):
            frame.isetitem(at, pd.Categorical(frame.iloc[:, at].to_numpy(object, na_value=None)))
    return frame


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """A dict of columns as a table, in the order of its first Series."""
    first = next((each for each in columns.values() if isinstance(each, pd.Series)), None)
    cells = {}
    for name, column in columns.items():
        if first is not None and isinstance(column, pd.Series):
            RowIndex.of(first).refuse_if_ambiguous(column, f"X[{name!r}]")
            column = as_series(column, len(first), f"X[{name!r}]", RowIndex.of(first))
        column = _to_pandas(column)
        cells[name] = pd.Series(column if np.ndim(column) else np.atleast_1d(column)).array
    try:
        return pd.DataFrame(cells)
    except ValueError as error:
        raise InputError(f"X's columns do not make a table: {error}.") from error


def as_series(target: Any, rows: int, what: str = "y", index: RowIndex | None = None) -> pd.Series:
    """One value for each of a table's `rows`, as a named Series, aligned with any `index`."""
    frame, named = as_frame(target if target is not None else [])
    if frame.shape[1] != 1:
        raise InputError(f"{what} has {frame.shape[1]} columns. Give one at a time.")
    places = (index or RowIndex()).positions(target, len(frame), rows, what)
    return frame.iloc[places, 0].rename(frame.columns[0] if named else what)
