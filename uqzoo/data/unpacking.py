"""New rows for a PyMC model, which may give a matrix whole, or an index by its labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from uqzoo.base.errors import InputError
from uqzoo.data.columns import Input, pick, refuse_unusable
from uqzoo.data.frames import as_frame


def unpacked(table: Any, inputs: Sequence[Input]) -> Any:
    """New rows, with each matrix that they give whole split into the columns of `inputs`."""
    if not isinstance(table, Mapping | pd.DataFrame):
        return table
    for matrix in {column.matrix for column in inputs if column.matrix}:
        if isinstance(table, Mapping) and matrix in table:
            names = [column.name for column in inputs if column.matrix == matrix]
            table = {
                **{k: v for k, v in table.items() if k != matrix},
                **_split(table, matrix, names),
            }
    for column in inputs:
        if column.labelled_in and column.labelled_in in table:
            table = _with_positions(table, column)
        if column.remedy and column.name not in table:
            raise InputError(f"X has no column {column.name!r}. {column.remedy}")
    return table


def _with_positions(table: Any, column: Input) -> Any:
    """New rows, with the positions of the labels that they give for an index."""
    frame = as_frame(dict(table) if isinstance(table, Mapping) else table)[0]
    given = pick(frame, [column.labelled_in])[column.labelled_in]
    refuse_unusable([given], "Fill or drop those rows.")
    positions = Input(column.labelled_in, "text", column.labels, coded=True).encode(given)[:, 0]
    if column.name not in frame:
        return frame.assign(**{column.name: positions.astype(int)})
    if (column.encode(pick(frame, [column.name])[column.name])[:, 0] != positions).any():
        raise InputError(
            f"The positions in {column.name!r} and the labels in {column.labelled_in!r} name "
            "different groups. Give only one of these columns."
        )
    return frame


def _split(table: Mapping[str, Any], matrix: str, names: list[str]) -> dict[str, Any]:
    given, named = as_frame(table[matrix])
    if named and set(names) <= set(given.columns):
        return {name: given[name] for name in names}
    if given.shape[1] != len(names):
        raise InputError(
            f"X[{matrix!r}] has {given.shape[1]} columns, but the model was fitted on "
            f"{len(names)}. Give an array of rows x {len(names)} columns."
        )
    return {name: given.iloc[:, place].to_numpy() for place, name in enumerate(names)}
