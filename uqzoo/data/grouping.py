"""The grouping factors of random effects, with their levels as codes."""

from collections.abc import Mapping, Sequence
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
    """A column or an interaction of columns, such as `g:h`, and the levels that training had."""

    name: str
    levels: tuple[str, ...]
    dated: bool = False
    #: An interaction's columns, and for each of them the position that it has in each level.
    parts: tuple["Grouping", ...] = ()
    cells: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, columns: Sequence[str]) -> "Grouping":
        """From one or several training columns."""
        parts = tuple(cls.learnt(frame[name]) for name in columns)
        if len(parts) == 1:
            return parts[0]
        codes = np.column_stack([part.read(frame, training=True) for part in parts])
        cells = np.unique(codes, axis=0).T
        name = ":".join(columns)
        _refuse_too_many(name, cells.shape[1])
        labels = zip(
            *(part.decode(own) for part, own in zip(parts, cells, strict=True)), strict=True
        )
        levels = tuple(map(":".join, labels))
        return cls(name, levels, parts=parts, cells=tuple(map(tuple, cells.tolist())))

    @classmethod
    def rebuilt(cls, saved: Mapping[str, Any]) -> "Grouping":
        """The inverse of `dataclasses.asdict`."""
        return cls(**{**saved, "parts": tuple(map(cls.rebuilt, saved.get("parts", ())))})

    @classmethod
    def learnt(cls, values: pd.Series) -> "Grouping":
        """From a training column."""
        dated = kind_of(values) == "date"
        levels = sorted(set(told_apart(values) if values.hasnans else _labels(values, dated)))
        _refuse_too_many(str(values.name), len(levels))
        return cls(str(values.name), tuple(levels), dated)

    @property
    def title(self) -> str:
        """What a reader calls it."""
        return ":".join(self.columns)

    @property
    def factors(self) -> tuple["Grouping", ...]:
        """The grouping of each of its columns alone."""
        return self.parts or (self,)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(factor.name for factor in self.factors)

    def read(self, frame: pd.DataFrame, training: bool = False) -> Array:
        """Each row's code, as `encode` gives it. In `training`, a row with no label is a level."""
        if not self.parts:
            values = frame[self.name]
            return self.encode(told_apart(values) if training and values.hasnans else values)
        own = [part.read(frame, training) for part in self.parts]
        known = pd.MultiIndex.from_arrays(self.cells)
        codes = known.get_indexer(pd.MultiIndex.from_arrays(own)).astype(np.int64)
        labels = [part.decode(each[codes < 0]) for part, each in zip(self.parts, own, strict=True)]
        codes[codes < 0] = [AVERAGE - 1 - _number(repr(key)) for key in zip(*labels, strict=True)]
        return np.asarray(codes)

    def written(self, codes: Array) -> dict[str, Array]:
        """The inverse of `read`: by column, each row's label."""
        if not self.parts:
            return {self.name: self.decode(codes)}
        return {
            part.name: part.decode(np.where(codes < 0, codes, np.array(own)[np.maximum(codes, 0)]))
            for part, own in zip(self.parts, self.cells, strict=True)
        }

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


def _refuse_too_many(name: str, levels: int) -> None:
    if levels > MAX_LEVELS:
        raise InputError(
            f"The effect {name!r} has {levels:,} levels, and the limit is {MAX_LEVELS:,}. Fit a "
            "random sample of the groups, or merge some."
        )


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
