"""The kinds of new row, which differ in what is not known of them."""

from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import listed
from uqzoo.posterior.model_average import ModelAverage


class RowKind(NamedTuple):
    """The effects and labels in which a row's level is `new`, and the columns that are `empty`."""

    new: tuple[str, ...] = ()
    empty: tuple[str, ...] = ()

    def __str__(self) -> str:
        facts = [f"a new {listed(self.new)}"] if self.new else []
        facts += [f"no {listed(self.empty)}"] if self.empty else []
        return f"rows with {' and '.join(facts)}" if facts else "complete rows"


def kinds_of(fit: ModelAverage, X: pd.DataFrame) -> dict[RowKind, Array]:
    """The positions of the rows of each kind."""
    schema = fit.data.schema
    new = fit.new_labels(X)
    missing = schema.encode(X).missing
    empty = {
        column.name: flags & ~new.get(column.name, np.False_)
        for column, flags in zip(schema.columns, missing.T, strict=False)
    }
    flags = np.column_stack([np.zeros((len(X), 0), bool), *new.values(), *empty.values()])
    patterns, which = np.unique(flags, axis=0, return_inverse=True)
    found = {}
    for number, pattern in enumerate(patterns):
        names = tuple(compress([*new, *empty], pattern))
        count = pattern[: len(new)].sum()
        found[RowKind(names[:count], names[count:])] = np.flatnonzero(which == number)
    return found


def one_of_each_kind(fit: ModelAverage, X: pd.DataFrame) -> pd.DataFrame:
    """The first row of each kind."""
    return X.iloc[[index[0] for index in kinds_of(fit, X).values()]]


def disguised(fit: ModelAverage, X: pd.DataFrame, kind: RowKind) -> pd.DataFrame:
    """Training rows made into rows of this kind.

    A column that something known also reads keeps its values, as `g` does for a new level of `g:h`.
    """
    reads = {each.name: (each.name,) for each in fit.data.schema.columns} | fit.groupings
    kept = {column for name in reads.keys() - {*kind.new} for column in reads[name]}
    kept |= {each.name for each in fit.data.schema.columns if each.kind != "text"}
    renamed = {column for name in kind.new for column in reads[name]} - kept
    changes = {name: X[name].mask(np.ones(len(X), bool)) for name in kind.empty}
    return X.assign(**changes, **dict.fromkeys(renamed, "(a level that is held out)"))
