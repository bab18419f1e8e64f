"""The checked, encoded rows that a model sees, and everything frozen from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, listed
from uqzoo.data import columns
from uqzoo.data.columns import Input
from uqzoo.data.gauge import Gauge
from uqzoo.data.recording import Recording, forward, log_slope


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
    exposure
        What a count is proportional to. One where none is given.
    censored
        -1 where the true target is at most the recorded one, 1 where it is at least, and else 0.
    """

    x: Array
    z: Array
    error: Array
    exposure: Array
    censored: Array

    def __len__(self) -> int:
        return len(self.x)

    def take(self, index: Array) -> Self:
        """Some of the rows."""
        return replace(self, **{f.name: getattr(self, f.name)[index] for f in fields(Rows)})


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
    recording: Recording = field(default_factory=Recording)
    noise_column: str | None = None
    #: If some inputs are nearly collinear, what turns them into what is each one's own.
    unmix: Array | None = None

    @property
    def logged(self) -> bool:
        """Whether ln y is modelled."""
        return self.recording.transform == "log"

    @property
    def gauge(self) -> Gauge:
        """The values that y can take."""
        return self.recording.gauge

    @property
    def extras(self) -> list[str]:
        """The columns of X that are no inputs. New rows need only an exposure."""
        return [name for name in (self.noise_column, *self.recording.columns) if name is not None]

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
            if self.extras and frame.shape[1] != len(names):
                columns.pick(frame, [*names, *self.extras])
            elif frame.shape[1] != len(names):
                raise InputError(
                    f"X has {frame.shape[1]} columns, but the model was fitted on {len(names)}: "
                    f"{listed(names)}. Give an array of rows x {len(names)} columns."
                )
            else:
                frame = frame.set_axis(names, axis=1)
        names += [n for n in self.extras if n in frame or n == self.recording.exposure_column]
        frame = columns.pick(frame, names)
        columns.refuse_unusable([frame[name] for name in names], "Fill or drop those rows.")
        error = known_errors(frame, self.noise_column)
        marks = self.recording.exposures(frame), self.recording.sides(frame)
        return self.rows(as_features(self.columns, frame), error, *marks)

    def rows(self, x: Array, error: Array, exposure: Array, censored: Array) -> Rows:
        """Rows from inputs that are already numbers."""
        z = (x - self.centre) / self.scale
        return Rows(x, z if self.unmix is None else z @ self.unmix, error, exposure, censored)

    def decode(self, rows: Rows) -> pd.DataFrame:
        """The table that these rows came from."""
        ends = np.cumsum([len(column.features) for column in self.columns])
        blocks = zip(self.columns, np.split(rows.x, ends[:-1], axis=1), strict=True)
        frame = pd.DataFrame({column.name: column.decode(block) for column, block in blocks})
        if self.noise_column is not None:
            frame[self.noise_column] = rows.error
        if (name := self.recording.exposure_column) is not None:
            frame[name] = rows.exposure
        if (name := self.recording.censored_column) is not None:
            both = self.recording.censoring == "both"
            frame[name] = rows.censored if both else rows.censored != 0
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
        """What the PyMC program observes: the target, or its log or its root."""
        return self.schema.recording.modelled(self.observed)

    @property
    def working(self) -> Array:
        """A rough value of the model's function at each row: `y`, or the log of a count's rate."""
        counted = self.schema.gauge.counted
        return np.log((self.observed + 0.5) / self.exposure) if counted else self.y

    @property
    def ends(self) -> tuple[Array, Array]:
        """On the scale of `y`, what each row is known to lie between. Exact rows have y twice."""
        low, high = self.schema.gauge.cells(self.observed, self.censored)
        transform = self.schema.recording.transform
        return forward(transform, low), forward(transform, high)

    @property
    def log_jacobian(self) -> Array:
        """What each row adds to a log density of `y` to make it one of `observed`."""
        exact = np.equal(*self.ends)
        return np.where(exact, log_slope(self.schema.recording.transform, self.y), 0.0)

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
