"""Ways of holding rows out, one to a file, and the choice among them from a user's arguments."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from uqzoo.base.errors import InputError
from uqzoo.data.alignment import RowIndex
from uqzoo.validation.folds import DEFAULT_FOLDS, row_values
from uqzoo.validation.schemes.base import HeldOut, Scheme, rescored
from uqzoo.validation.schemes.external import OnTestRows
from uqzoo.validation.schemes.forward import Forward
from uqzoo.validation.schemes.kfold import GroupedKFold, KFold
from uqzoo.validation.schemes.loo import LeaveOneOut

__all__ = [
    "Forward",
    "GroupedKFold",
    "HeldOut",
    "KFold",
    "LeaveOneOut",
    "OnTestRows",
    "Scheme",
    "choose_scheme",
    "rescored",
]


def choose_scheme(
    tables: Iterable[pd.DataFrame] = (),
    indexes: Iterable[RowIndex] = (),
    *,
    groups: Any = None,
    folds: int | None = None,
    test: Any = None,
    time: Any = None,
    horizon: int | None = None,
) -> Scheme:
    """The scheme that these arguments of `uqzoo.compare` ask for.

    `tables` are the inputs of several fits. A column that one of them has then serves them all.
    So does the first of their `indexes` that has labels, so that they all get the same folds.
    """
    if time is not None and (groups is not None or test is not None):
        raise InputError("Score by time, by groups or on test rows. Give only one of them.")
    if horizon is not None and time is None:
        raise InputError("A horizon counts times. Give time= too.")
    if test is not None:
        if folds is not None:
            raise InputError("Score either on test rows or by K-fold. Leave out one of the two.")
        if not (isinstance(test, tuple | list) and len(test) == 2):
            raise InputError("test must be a pair: test=(X_test, y_test).")
        return OnTestRows(test[0], test[1], groups)
    count = DEFAULT_FOLDS if folds is None else folds
    index = next((index for index in indexes if _can_align(index)), None)
    if time is not None:
        return Forward(count, _column(time, tables, index, "time"), horizon)
    if groups is not None:
        return GroupedKFold(count, _column(groups, tables, index, "groups"))
    return LeaveOneOut() if folds is None else KFold(folds)


def _can_align(index: RowIndex) -> bool:
    return index.keys is not None or index.copies is not None


def _column(given: Any, tables: Iterable[pd.DataFrame], index: RowIndex | None, what: str) -> Any:
    """The values in the order of the rows, with no index, as far as these tables can tell it."""
    for table in tables:
        if given in table if isinstance(given, str) else index is not None:
            values = row_values(given, table, index, what)
            # Only their labels tell the values of repeated rows from those of the given ones.
            return index.labelled(values) if index and index.copies is not None else values.array
    return given
