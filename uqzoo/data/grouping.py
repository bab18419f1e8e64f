"""The grouping factors of random effects, with their levels as codes."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.base.labels import positions, spelt
from uqzoo.data.columns import MISSING, kind_of

MAX_LEVELS = 50_000
#: The code of a row that has the population's average effect, which is zero.
AVERAGE = -1
UNLABELLED = "(no label "


@dataclass(frozen=True)
class Grouping:
    """A column, and the levels that training had."""

    name: str
    levels: tuple[str, ...]
    dated: bool = False

    @classmethod
    def learnt(cls, values: pd.Series) -> "Grouping":
        """From a training column."""
        dated = kind_of(values) == "date"
        levels = sorted(set(told_apart(values) if values.hasnans else _labels(values, dated)))
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"The effect {values.name!r} has {len(levels):,} levels, and the limit is "
                f"{MAX_LEVELS:,}. Fit a random sample of the groups, or merge some."
            )
        return cls(str(values.name), tuple(levels), dated)

    def encode(self, values: pd.Series) -> Array:
        """Each row's position among the levels.

        A new level has a code beneath `AVERAGE` that follows from its label, so that its rows share
        an effect in whichever table they come. Rows with no label share nothing.
        """
        labels = _labels(values, self.dated)
        codes = positions(labels if self.dated else values, self.levels, self.name).astype(np.int64)
        keys = [
            f"{MISSING}{row} {values.index[row]}" if labels[row] == MISSING else labels[row]
            for row in np.flatnonzero(codes < 0)
        ]
        codes[codes < 0] = [AVERAGE - 1 - _number(key) for key in keys]
        return np.asarray(codes)

    def decode(self, codes: Array) -> Array:
        """The labels. A new level's is not known."""
        labels = np.array(self.levels, dtype=object)[np.maximum(codes, 0)]
        labels[codes < 0] = [f"(new {-code})" for code in codes[codes < 0]]
        return labels


def told_apart(values: pd.Series) -> pd.Series:
    """A training column's labels, with one of its own for each row that has none."""
    labels = _labels(values, kind_of(values) == "date")
    empty = values.isna().to_numpy()
    labels[empty] = [f"{UNLABELLED}{number + 1})" for number in range(empty.sum())]
    return pd.Series(labels, values.index, object, values.name)


def _number(label: str) -> int:
    return int.from_bytes(blake2b(label.encode(errors="replace"), digest_size=7).digest())


def _labels(values: pd.Series, dated: bool) -> Array:
    codes, distinct = pd.factorize(values)
    return np.array([*(_label(value, dated) for value in distinct), MISSING], dtype=object)[codes]


def _label(value: Any, dated: bool) -> str:
    """7 and 7.0 are one level, and so is a moment however it is written."""
    moment = pd.to_datetime(str(value), errors="coerce", format="ISO8601") if dated else None
    if pd.notna(moment):
        assert moment is not None
        moment = moment.tz_convert("UTC") if moment.tz else moment
        return str(moment.isoformat(" ")).removesuffix(" 00:00:00")
    return spelt(value)
