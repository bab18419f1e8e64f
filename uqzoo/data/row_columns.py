"""Per-row columns: those of X that describe a row's target, and are no inputs.

Each is declared once, in `ROW_COLUMNS`, and reaches a model as `rows.per_row[key]`. Folds, saved
files, duplicates and blends carry whatever is declared there.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.data import columns

type Censoring = Literal["left", "right", "both"] | None


def _unchanged(values: Array, censoring: Censoring) -> Array:
    return values


@dataclass(frozen=True, kw_only=True)
class RowColumn:
    """One kind of per-row column.

    Attributes
    ----------
    option
        The option of a model that names the column.
    default
        Each row's value where no column is given. Its type is that of the array.
    encode
        From the column's name, its numbers and the model's `censoring` to the checked array.
    decode
        The inverse: from that array to what the user's column held.
    needed_to_predict
        Whether new rows must have the column.
    defines_target
        Whether it changes what `y` means, so that all members of a blend must name it.
    """

    option: str
    default: np.generic
    encode: Callable[[str, Array, Censoring], Array]
    decode: Callable[[Array, Censoring], Array] = _unchanged
    needed_to_predict: bool = False
    defines_target: bool = False


def _known_errors(name: str, values: Array, censoring: Censoring) -> Array:
    negative = (values < 0).sum()
    if negative:
        raise InputError(
            f"Column {name!r} has {negative} negative values. "
            "Give each row's measurement error as a standard deviation."
        )
    return values


def _exposures(name: str, values: Array, censoring: Censoring) -> Array:
    columns.refuse_rows(name, values, values <= 0, "An exposure must be positive: drop such rows.")
    return values


def _trials(name: str, values: Array, censoring: Censoring) -> Array:
    bad = (values < 0) | (values % 1 != 0)
    columns.refuse_rows(name, values, bad, "The trials are a whole number from zero up.")
    return values


def _weights(name: str, values: Array, censoring: Censoring) -> Array:
    remedy = "A weight says how many times its row counts, so it cannot be negative."
    columns.refuse_rows(name, values, values < 0, remedy)
    return values


def _censored_sides(name: str, values: Array, censoring: Censoring) -> Array:
    if censoring == "both":
        allowed = [-1, 0, 1]
        remedy = "Mark rows with -1 for left, 1 for right and 0."
    else:
        allowed = [0, 1]
        remedy = "Mark rows with true or 1 if censored, and else 0."
    columns.refuse_rows(name, values, ~np.isin(values, allowed), remedy)
    return np.asarray(-values if censoring == "left" else values, dtype=np.int8)


def _censored_flags(sides: Array, censoring: Censoring) -> Array:
    return sides if censoring == "both" else sides != 0


#: Every kind of per-row column, by its key in `Rows.per_row`.
ROW_COLUMNS = {
    "error": RowColumn(option="noise_column", default=np.float64(0), encode=_known_errors),
    "exposure": RowColumn(
        option="exposure_column", default=np.float64(1), encode=_exposures, needed_to_predict=True
    ),
    "censored": RowColumn(
        option="censored_column",
        default=np.int8(0),
        encode=_censored_sides,
        decode=_censored_flags,
        defines_target=True,
    ),
    "trials": RowColumn(
        option="trials_column", default=np.float64(1), encode=_trials, needed_to_predict=True
    ),
    "weight": RowColumn(
        option="weight_column", default=np.float64(1), encode=_weights, defines_target=True
    ),
}


def named_by(model: object) -> dict[str, str]:
    """By key, the columns that a model's options name."""
    names = {key: getattr(model, kind.option, None) for key, kind in ROW_COLUMNS.items()}
    return {key: name for key, name in names.items() if name is not None}


def with_defaults(given: Mapping[str, Array], rows: int) -> dict[str, Array]:
    """An array for every key: the given one, or else its default at each row."""
    return {
        key: given[key] if key in given else np.full(rows, kind.default)
        for key, kind in ROW_COLUMNS.items()
    }


def read(frame: pd.DataFrame, names: Mapping[str, str], censoring: Censoring) -> dict[str, Array]:
    """An array for every key, from those of the named columns that the table has."""
    given = {
        key: ROW_COLUMNS[key].encode(name, columns.as_numbers(name, frame[name]), censoring)
        for key, name in names.items()
        if name in frame
    }
    return with_defaults(given, len(frame))
