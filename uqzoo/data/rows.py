"""The checked, encoded rows that a model sees, and everything frozen from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, listed
from uqzoo.data import columns
from uqzoo.data.columns import Input


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded inputs.

    Attributes
    ----------
    x
        Rows x features, in the user's units.
    z
        The same, centred and scaled as the training rows were.
    error
        Each row's known measurement error, as a standard deviation. Zero where none is given.
    """

    x: Array
    z: Array
    error: Array

    def __len__(self) -> int:
        return len(self.x)

    def take(self, index: Array) -> Self:
        """Some of the rows."""
        return replace(self, x=self.x[index], z=self.z[index], error=self.error[index])


@dataclass(frozen=True, eq=False)
class Schema:
    """How a table becomes numbers. It is learnt from the training rows, and then frozen."""

    columns: tuple[Input, ...]
    named: bool
    centre: Array
    scale: Array
    target: str
    y_centre: float
    y_scale: float
    classes: tuple[Any, ...] = ()
    logged: bool = False
    noise_column: str | None = None
    #: If some inputs are nearly collinear, what turns them into what is each one's own.
    unmix: Array | None = None

    @property
    def features(self) -> list[str]:
        """The name of each column of the encoded inputs."""
        return [name for column in self.columns for name in column.features]

    @property
    def owners(self) -> list[Input]:
        """The user's column behind each feature."""
        return [column for column in self.columns for _ in column.features]

    def encode(self, table: Any) -> Rows:
        """Check new inputs, match their columns to the training ones, and encode them."""
        frame, named = columns.as_frame(table)
        names = [column.name for column in self.columns]
        if not named or not (self.named or set(names) <= set(frame.columns)):
            if self.noise_column is not None and frame.shape[1] != len(names):
                columns.pick(frame, [*names, self.noise_column])
            elif frame.shape[1] != len(names):
                raise InputError(
                    f"X has {frame.shape[1]} columns, but the model was fitted on {len(names)}: "
                    f"{listed(names)}. Give an array of rows x {len(names)} columns."
                )
            else:
                frame = frame.set_axis(names, axis=1)
        if self.noise_column in frame.columns:
            names = [*names, str(self.noise_column)]
        frame = columns.pick(frame, names)
        columns.refuse_unusable([frame[name] for name in names], "Fill or drop those rows.")
        return self.rows(as_features(self.columns, frame), known_errors(frame, self.noise_column))

    def rows(self, x: Array, error: Array) -> Rows:
        """Rows from inputs that are already numbers."""
        z = (x - self.centre) / self.scale
        return Rows(x, z if self.unmix is None else z @ self.unmix, error)

    def decode(self, rows: Rows) -> pd.DataFrame:
        """The table that these rows came from."""
        ends = np.cumsum([len(column.features) for column in self.columns])
        blocks = zip(self.columns, np.split(rows.x, ends[:-1], axis=1), strict=True)
        frame = pd.DataFrame({column.name: column.decode(block) for column, block in blocks})
        if self.noise_column is not None:
            frame[self.noise_column] = rows.error
        return frame


@dataclass(frozen=True, eq=False)
class Data(Rows):
    """Training rows, as a model receives them.

    Attributes
    ----------
    observed
        The target in the user's units, or each row's position in `schema.classes`.
    schema
        Names, levels and scales. Default priors scale with `schema.y_scale`.
    state
        What the model's `prepare` learnt.
    original
        If some rows are copies, the position of each row's first occurrence.
    """

    observed: Array
    schema: Schema
    state: Mapping[str, Array] = field(default_factory=dict)
    original: Array | None = None

    @property
    def y(self) -> Array:
        """What the PyMC program observes: the target, or its log."""
        return np.log(self.observed) if self.schema.logged else self.observed

    @property
    def log_jacobian(self) -> Array:
        """What each row adds to a log density of `y` to make it one of `observed`."""
        return -self.y if self.schema.logged else np.zeros(len(self))

    @property
    def n_classes(self) -> int:
        """Zero in regression."""
        return len(self.schema.classes)

    def take(self, index: Array) -> Self:
        """Some of the rows, with the same frozen scaling and state."""
        return replace(super().take(index), observed=self.observed[index], original=None)

    def distinct(self) -> Self:
        """The rows that are not copies."""
        return self if self.original is None else self.take(np.unique(self.original))


def as_features(inputs: tuple[Input, ...], frame: pd.DataFrame) -> Array:
    """Rows x features."""
    return np.ascontiguousarray(np.hstack([c.encode(frame[c.name]) for c in inputs]), dtype=float)


def known_errors(frame: pd.DataFrame, noise_column: str | None) -> Array:
    """Each row's measurement error, or zero where the table gives none."""
    if noise_column is None or noise_column not in frame.columns:
        return np.zeros(len(frame))
    error = columns.as_numbers(noise_column, frame[noise_column])
    if (error < 0).any():
        raise InputError(
            f"Column {noise_column!r} has {(error < 0).sum()} negative values. "
            "Give each row's measurement error as a standard deviation."
        )
    return error
