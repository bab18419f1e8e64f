"""The checked, encoded rows that a model sees, and everything frozen from them."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, is_constant
from uqzoo.base.errors import InputError, TrustWarning, listed
from uqzoo.data import columns as encoding
from uqzoo.data.columns import MAX_LEVELS, Column

MIN_ROWS = 3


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

    columns: tuple[Column, ...]
    named: bool
    centre: Array
    scale: Array
    target: str
    y_centre: float
    y_scale: float
    classes: tuple[Any, ...] = ()
    logged: bool = False
    noise_column: str | None = None

    @property
    def features(self) -> list[str]:
        """The name of each column of the encoded inputs."""
        return [name for column in self.columns for name in column.features]

    @property
    def owners(self) -> list[Column]:
        """The user's column behind each feature."""
        return [column for column in self.columns for _ in column.features]

    def encode(self, table: Any) -> Rows:
        """Check new inputs, match their columns to the training ones, and encode them."""
        frame, named = encoding.as_frame(table)
        names = [column.name for column in self.columns]
        if not named or not (self.named or set(names) <= set(frame.columns)):
            if self.noise_column is not None and frame.shape[1] != len(names):
                encoding.pick(frame, [*names, self.noise_column])
            elif frame.shape[1] != len(names):
                raise InputError(
                    f"X has {frame.shape[1]} columns, but the model was fitted on {len(names)}: "
                    f"{listed(names)}. Give an array of rows x {len(names)} columns."
                )
            else:
                frame = frame.set_axis(names, axis=1)
        if self.noise_column in frame.columns:
            names = [*names, str(self.noise_column)]
        frame = encoding.pick(frame, names)
        encoding.refuse_unusable([frame[name] for name in names], "Fill or drop those rows.")
        return self.rows(_encode(self.columns, frame), _error(frame, self.noise_column))

    def rows(self, x: Array, error: Array) -> Rows:
        """Rows from inputs that are already numbers."""
        return Rows(x, (x - self.centre) / self.scale, error)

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
    """

    observed: Array
    schema: Schema
    state: Mapping[str, Array] = field(default_factory=dict)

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
        return replace(super().take(index), observed=self.observed[index])


def check_data(
    table: Any,
    target: Any,
    *,
    task: str | None = None,
    logged: bool = False,
    noise_column: str | None = None,
    drop_missing: bool = False,
) -> Data:
    """Check a training table, freeze its encoding and encode it."""
    frame, named = encoding.as_frame(table)
    y = encoding.as_series(target, len(frame))
    frame = encoding.pick(frame, list(frame.columns))
    if noise_column is not None:
        encoding.pick(frame, [noise_column])
        if logged:
            raise InputError(
                f"The errors in {noise_column!r} are in the units of y, so they do not fit a log "
                "transform. Leave the transform out, or make ln y the target, with error / y as "
                "the noise column."
            )
    encoding.refuse_shuffled({"X": table, "y": target})
    if named and y.name in frame.columns and frame[y.name].equals(y):
        raise InputError(f"The target {y.name!r} is also a column of X. Drop it from X.")
    cells = [*(frame[name] for name in frame.columns), y]
    if not drop_missing:
        encoding.refuse_unusable(cells, "Fill them, or pass drop_missing=True to drop those rows.")
    elif (bad := np.any([encoding.unusable(values) for values in cells], axis=0)).any():
        message = f"Dropped {bad.sum()} of {len(bad)} rows, which have missing or infinite cells."
        warnings.warn(message, TrustWarning, stacklevel=4)
        frame, y = frame[~bad], y[~bad]
    if len(frame) < MIN_ROWS:
        raise InputError(f"A fit needs at least {MIN_ROWS} rows, and X has {len(frame)}. Add rows.")
    columns = tuple(encoding.learn_column(frame[name]) for name in frame if name != noise_column)
    if not columns:
        raise InputError("X has no input columns. Give at least one.")

    x = _encode(columns, frame)
    observed, classes = _target(y, task, logged)
    modelled = np.log(observed) if logged else observed
    schema = Schema(
        columns,
        named,
        *_scaling(columns, x),
        target=str(y.name),
        y_centre=float(modelled.mean()),
        y_scale=float(modelled.std()),
        classes=classes,
        logged=logged,
        noise_column=noise_column,
    )
    if len(set(schema.features)) < len(schema.features):
        raise InputError("A column is named like another's level, as in 'a[b]'. Rename it.")
    rows = schema.rows(x, _error(frame, noise_column))
    return Data(rows.x, rows.z, rows.error, observed, schema)


def _encode(columns: tuple[Column, ...], frame: pd.DataFrame) -> Array:
    return np.ascontiguousarray(np.hstack([c.encode(frame[c.name]) for c in columns]), dtype=float)


def _scaling(columns: tuple[Column, ...], x: Array) -> tuple[Array, Array]:
    indicator = np.array([c.kind in ("text", "boolean") for c in columns for _ in c.features])
    constant, sizes = is_constant(x), np.abs(x).max(axis=0)
    if ((sizes > 1e100) | ((sizes < 1e-100) & (sizes > 0))).any():
        raise InputError("X has a column outside 1e-100 to 1e100. Correct it, or use other units.")
    scale = np.where(constant, np.where(x[0] == 0, 1.0, np.abs(x[0])), x.std(axis=0))
    # A rare level's standard deviation is tiny, and would put its rows far from all others.
    return np.where(constant, x[0], x.mean(axis=0)), np.where(indicator, 0.5, scale)


def _error(frame: pd.DataFrame, noise_column: str | None) -> Array:
    if noise_column is None or noise_column not in frame.columns:
        return np.zeros(len(frame))
    error = encoding.as_numbers(noise_column, frame[noise_column])
    if (error < 0).any():
        raise InputError(
            f"Column {noise_column!r} has {(error < 0).sum()} negative values. "
            "Give each row's measurement error as a standard deviation."
        )
    return error


def _target(y: pd.Series, task: str | None, logged: bool) -> tuple[Array, tuple[Any, ...]]:
    kind = encoding.kind_of(y)
    if y.nunique() < 2:
        raise InputError(
            f"The target {y.name!r} is constant, so there is nothing to learn. "
            "Check that it is the right column."
        )
    if kind == "date":
        raise InputError(f"The target {y.name!r} holds dates. Convert it to a duration in numbers.")
    if task == "classification" or (task is None and kind != "number"):
        return _classes(y, logged)
    values = encoding.as_numbers(str(y.name), y)
    if not 1e-100 < np.abs(values).max() < 1e100:
        raise InputError(f"The target {y.name!r} is outside 1e-100 to 1e100. Use other units.")
    if logged and (values <= 0).any():
        raise InputError(
            f"A log transform needs a positive target, but {y.name!r} has {(values <= 0).sum()} "
            "values of zero or less. Leave the transform out."
        )
    return values, ()


def _classes(y: pd.Series, logged: bool) -> tuple[Array, tuple[Any, ...]]:
    if logged:
        raise InputError(f"The target {y.name!r} holds classes, so leave the log transform out.")
    encoding.refuse_stray_words(y)
    labels = [label.item() if isinstance(label, np.generic) else label for label in y.unique()]
    if len(labels) > MAX_LEVELS or len(labels) == len(y):
        raise InputError(
            f"The target {y.name!r} has {len(labels)} classes in {len(y)} rows (the limit is "
            f"{MAX_LEVELS}, and some must repeat). If it is a quantity, convert it to numbers and "
            "use regression."
        )
    labels.sort(key=lambda label: (isinstance(label, str), label))
    return pd.Index(labels, dtype=object).get_indexer(y.astype(object)), tuple(labels)
