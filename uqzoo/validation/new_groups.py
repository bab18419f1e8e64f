"""What a score is for: new rows of known groups, or new groups."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.random_effects import is_new, rows_behind

#: A score is for one kind of row if at least this share of its rows are of that kind.
_NEARLY_ALL = 0.9


def in_test(fit: ModelAverage, X: Any) -> dict[str, float]:
    """By effect, the share of the rows of `X` that are in new groups."""
    shares: dict[str, float] = {}
    for data in (member.data for member in fit.members.values() if member.data.schema.effects):
        new = is_new(data, data.schema.encode(fit.frame(X)).levels).mean(axis=0)
        shares |= dict(zip((each.name for each in data.schema.effects), new, strict=True))
    return shares


def in_folds(fit: ModelAverage, folds: Sequence[Array] | None) -> dict[str, float]:
    """The same for the training rows, as these `folds` hold them out, or else one at a time."""
    shares: dict[str, float] = {}
    for table in (member.table for member in fit.members.values() if member.data.schema.effects):
        behind = rows_behind(table.distinct(), table.levels) - 1
        for held in folds or ():
            rest = table.take(np.delete(np.arange(len(table)), held))
            behind[held] = rows_behind(rest, table.levels[held])
        names = (each.name for each in table.schema.effects)
        shares |= dict(zip(names, (behind == 0).mean(axis=0), strict=True))
    return shares


def in_time(fit: ModelAverage, stretches: Array) -> dict[str, float]:
    """The same where each stretch but the first is predicted from those before it."""
    shares = {}
    for table in fit.tables:
        for each, codes in zip(table.schema.effects, table.levels.T, strict=True):
            first = np.full(len(each.levels), stretches.max())
            np.minimum.at(first, codes, stretches)
            shares[each.name] = float(np.mean((first[codes] == stretches)[stretches > 0]))
    return shares


def in_words(shares: Mapping[str, float], chosen: bool) -> str:
    """A sentence, and how to get the other score unless the user has `chosen` this one."""
    kinds = []
    known = [name for name, share in shares.items() if share <= 1 - _NEARLY_ALL]
    for name, share in shares.items():
        if name in known:
            kinds.append(f"new rows of known {name!r} groups")
        elif share >= _NEARLY_ALL:
            kinds.append(f"new {name!r} groups")
        else:
            kinds.append(
                f"a mix of known and new {name!r} groups ({share:.0%} of its rows are in new ones)"
            )
    advice = (
        f" For new groups, hold them out with groups={known[0]!r}." if known and not chosen else ""
    )
    return f"The score is for {', and '.join(kinds)}.{advice}" if kinds else ""
