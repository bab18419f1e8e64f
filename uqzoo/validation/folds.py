"""Which rows are held out together. The split depends on the rows alone, so all models share it."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, did_you_mean
from uqzoo.data import columns
from uqzoo.data.rows import Data

DEFAULT_FOLDS = 10


def check_count(name: str, value: Any, least: int) -> None:
    """Refuse a number of folds or refits that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def group_codes(groups: Any, X: pd.DataFrame) -> Array | None:
    """Each row's group as 0, 1, ..., from one label per row or from the name of a column of `X`."""
    if groups is None:
        return None
    if isinstance(groups, str):
        if groups not in X.columns:
            raise InputError(
                f"There is no input {groups!r} to group by. {did_you_mean(groups, X.columns)} "
                "Or give one label for each row."
            )
        groups = X[groups]
    labels = columns.as_series(groups, len(X), "groups")
    columns.refuse_unusable([labels], "Give every row a group.")
    codes = np.asarray(pd.factorize(labels)[0])
    if not codes.any():
        raise InputError("All rows are in one group, so none can be held out. Give two or more.")
    return codes


@dataclass(frozen=True, eq=False)
class Timeline:
    """In place of `groups`: each row's time, or the name of the column that holds it."""

    times: Any

    def stretches(self, X: pd.DataFrame, folds: int) -> Array:
        """Each row's stretch, from 0 to at most `folds`. Rows of one time stay together."""
        check_count("folds", folds, 1)
        if isinstance(self.times, str) and self.times not in X:
            raise InputError(
                f"There is no input {self.times!r} to tell the time. "
                f"{did_you_mean(self.times, X.columns)} Or give one time for each row."
            )
        given = X[self.times] if isinstance(self.times, str) else self.times
        times = columns.as_series(given, len(X), "time")
        columns.refuse_unusable([times], "Give every row a time.")
        if columns.kind_of(times) == "text":  # as an effect's labels are
            numbers = pd.to_numeric(times.astype(object), errors="coerce")
            text = times.astype(str)
            moments = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True)
            if (times := moments if numbers.hasnans else numbers).hasnans:
                raise InputError("The time holds text, which has no order. Give dates or numbers.")
        before = times.rank(method="min").to_numpy(dtype=int) - 1
        found = np.unique(before * (folds + 1) // len(X), return_inverse=True)[1]
        if not found.any():
            raise InputError("Too few rows are later than the rest, so none has a past. Add times.")
        return np.asarray(found)


def by_time(time: Any, groups: Any, test: Any = None) -> Any:
    """What the lower layers take as `groups`, from a user's arguments."""
    if time is not None and (groups is not None or test is not None):
        raise InputError("Score by time, by groups or on test rows. Give only one of them.")
    return groups if time is None else Timeline(time)


def split(data: Data, folds: int, groups: Array | None = None) -> list[Array]:
    """The positions that each fold holds out.

    Groups stay whole, and go from the largest down to the fold with the fewest rows. Without
    groups the rows are shuffled, and each class is spread evenly. Copies stay with their originals,
    and no fold is empty.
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


def shared_groups(groups: Any, tables: list[pd.DataFrame], test: Any = None) -> Any:
    """The labels for several fits at once: a column that one of them has serves them all."""
    if isinstance(groups, Timeline):
        return Timeline(shared_groups(groups.times, tables))
    if isinstance(groups, str) and test is None:
        return next((table[groups] for table in tables if groups in table), groups)
    return groups
