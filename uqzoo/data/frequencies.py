"""Frequency weights: how a table's rows become those that a fit holds.

Whole weights are written out, a row for each count, so all that is learnt or scored is that of the
expanded table. Past `MOST_WRITTEN_OUT`, only the counts that are to be scored get rows of their
own, and the rest of each weight stays on one row. A fractional weight always stays on its row.
"""

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, some_counts
from uqzoo.base.errors import InputError
from uqzoo.data import columns
from uqzoo.data.row_columns import ROW_COLUMNS
from uqzoo.data.rows import Data
from uqzoo.data.subsampling import MOST_SCORED, scored_rows

MOST_WRITTEN_OUT = 50_000


def read(values: pd.Series, drop_missing: bool = False) -> Array:
    """A column's checked weights. A missing one that is to be dropped stays NaN."""
    name = str(values.name)
    unusable = np.asarray(columns.unusable(values, ()))
    weight = columns.as_numbers(name, values.astype(object).mask(unusable, 1))
    if not drop_missing:
        given = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
        columns.refuse_rows(name, given, unusable, "Say how many times the row counts, or drop it.")
    ROW_COLUMNS["weight"].encode(name, weight, None)
    if len(weight) and not weight[~unusable].any():
        raise InputError(f"Every weight in {name!r} is zero. Check the column.")
    return np.where(unusable, np.nan, weight)


def written_out(weight: Array) -> tuple[Array, Array]:
    """For each row to hold, the position of the row that it comes from, and its own weight."""
    rows = np.arange(len(weight))
    if (weight % 1).any():
        return rows, weight
    if weight.sum() <= MOST_WRITTEN_OUT or weight.max() == 1:
        source = np.repeat(rows, weight.astype(int))
        return source, np.ones(len(source))
    singles = some_counts(weight, MOST_SCORED)
    rest = weight - np.bincount(singles, minlength=len(weight))
    is_single = np.zeros(len(singles) + np.count_nonzero(rest), bool)
    is_single[scored_rows(len(is_single))] = True
    source = np.empty(len(is_single), int)
    source[is_single] = singles
    source[~is_single] = np.flatnonzero(rest)
    return source, np.where(is_single, 1.0, rest[source])


def refuse_weighted(data: Data, model: str) -> None:
    """For a model that counts each row once: refuse weights that were not written out."""
    if data.is_weighted:
        raise InputError(
            f"{model} takes only whole weights that add up to {MOST_WRITTEN_OUT:,} or less. "
            "Use Linear."
        )


def refuse_fractions(name: str | None, weight: Array) -> None:
    """Refuse weights that cannot be scored, since a score leaves out one count at a time."""
    if (weight % 1).any():
        raise InputError(
            f"Held-out scores need whole weights, and {name!r} has {weight[weight % 1 > 0][0]:g}. "
            "Give frequencies, or score a fit on test rows that have whole weights or none."
        )
