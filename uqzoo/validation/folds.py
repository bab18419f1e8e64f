"""Which rows are held out together. The split depends on the rows alone, so all models share it."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, did_you_mean
from uqzoo.base.labels import as_trained
from uqzoo.data import columns
from uqzoo.data.alignment import RowIndex
from uqzoo.data.frames import as_series
from uqzoo.data.rows import Data

DEFAULT_FOLDS = 10


def check_count(name: str, value: Any, least: int) -> None:
    """Refuse a number of folds or refits that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def row_values(given: Any, X: pd.DataFrame, index: RowIndex | None, what: str) -> pd.Series:
    """A value for each row of `X`: its column of that name, or values aligned with its `index`."""
    if not isinstance(given, str):
        values = as_series(given, len(X), what, index)
    elif given in X.columns:
        values = X[given]
    else:
        raise InputError(
            f"There is no input {given!r} to take the {what} from. "
            f"{did_you_mean(given, X.columns)} Or give one value for each row."
        )
    columns.refuse_unusable([values], "Give every row a value.")
    return values


def group_codes(groups: Any, X: pd.DataFrame, index: RowIndex | None = None) -> Array | None:
    """Each row's group as 0, 1, ..., from one label per row or from the name of a column of `X`."""
    if groups is None:
        return None
    labels = as_trained(row_values(groups, X, index, "groups"))
    codes = np.asarray(pd.factorize(labels)[0])
    if not codes.any():
        raise InputError("All rows are in one group, so none can be held out. Give two or more.")
    return codes


def split(data: Data, folds: int, groups: Array | None = None) -> list[Array]:
    """The positions that each fold holds out.

    Groups stay whole, and go from the largest down to the fold with the fewest rows. Without
    groups the rows are shuffled, and each class is spread evenly. Duplicates share a fold, and
    no fold is empty. Of weighted rows, only a group takes more than single counts with it.
    """
    check_count("folds", folds, 2)
    if groups is None and data.original is not None:
        firsts = np.unique(data.original)
        return [
            np.flatnonzero(np.isin(data.original, firsts[f])) for f in split(data.distinct(), folds)
        ]
    if groups is None:
        # Unlike Generator's, RandomState's stream is fixed for good, so saved folds stay valid.
        order = np.random.RandomState(0).permutation(len(data))
        order = order[data.weight[order] == 1]
        if data.n_classes:
            order = order[np.argsort(data.observed[order], kind="stable")]
        return deal(order, folds)
    sizes = np.bincount(groups)
    totals = np.zeros(min(folds, len(sizes)), dtype=int)
    home = np.empty_like(sizes)
    order = np.random.RandomState(0).permutation(len(sizes))
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        home[group] = totals.argmin()
        totals[home[group]] += sizes[group]
    return [np.flatnonzero(home[groups] == fold) for fold in range(len(totals))]


def deal(positions: Array, folds: int) -> list[Array]:
    """Deal positions out in turn, like cards."""
    return [np.sort(positions[fold::folds]) for fold in range(min(folds, len(positions)))]
