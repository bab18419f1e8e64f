"""Rows of inputs as numbers, with what else is known of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from uqzoo.base.arrays import Array


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded inputs.

    Attributes
    ----------
    x
        Rows x features, in the user's units.
    z
        The same, centred and scaled as the training rows were.
    per_row
        An array for each key of `ROW_COLUMNS`, which holds its default if no column was given.
    levels
        Rows x random effects: each row's level, as `Grouping.encode` gives it.
    missing
        Rows x input columns: which values were imputed. It has no columns if none may be.
    degrees
        Rows x 2: any declared longitude and latitude.
    """

    x: Array
    z: Array
    per_row: Mapping[str, Array]
    levels: Array
    missing: Array
    degrees: Array

    def __len__(self) -> int:
        return len(self.x)

    @property
    def error(self) -> Array:
        """Each row's known measurement error, as a standard deviation, or else zero."""
        return self.per_row["error"]

    @property
    def exposure(self) -> Array:
        """What a count's mean is proportional to, or else one."""
        return self.per_row["exposure"]

    @property
    def trials(self) -> Array:
        """The trials, of which a binomial y counts the successes, or else one."""
        return self.per_row["trials"]

    @property
    def weight(self) -> Array:
        """How many times each row counts."""
        return self.per_row["weight"]

    @property
    def censored(self) -> Array:
        """-1 where the true target is at most the recorded one, 1 where at least, and else 0."""
        return self.per_row["censored"]

    def take(self, index: Array) -> Self:
        """Some of the rows."""
        arrays = {name: getattr(self, name)[index] for name in _ARRAYS}
        per_row = {key: values[index] for key, values in self.per_row.items()}
        return replace(self, per_row=per_row, **arrays)


#: What is known of each row beside its features.
BESIDE = tuple(item.name for item in fields(Rows) if item.name not in ("x", "z"))
_ARRAYS = tuple(item.name for item in fields(Rows) if item.name != "per_row")


def stacked(parts: Sequence[Rows]) -> Rows:
    """Several sets of rows, end to end."""
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
    per_row = {key: np.concatenate([p.per_row[key] for p in parts]) for key in parts[0].per_row}
    return Rows(per_row=per_row, **arrays)
