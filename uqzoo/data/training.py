"""Checking a training table, and freezing how it becomes numbers."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, is_constant
from uqzoo.base.errors import InputError, TrustWarning
from uqzoo.data import columns
from uqzoo.data.columns import MAX_LEVELS, Input
from uqzoo.data.rows import Data, Schema, as_features, known_errors

MIN_ROWS = 3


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
    frame, named = columns.as_frame(table)
    y = columns.as_series(target, len(frame))
    frame = columns.pick(frame, list(frame.columns))
    if noise_column is not None:
        columns.pick(frame, [noise_column])
        if logged:
            raise InputError(
                f"The errors in {noise_column!r} are in the units of y, so they do not fit a log "
                "transform. Leave the transform out, or make ln y the target, with error / y as "
                "the noise column."
            )
    columns.refuse_shuffled({"X": table, "y": target})
    if named and y.name in frame.columns and frame[y.name].equals(y):
        raise InputError(f"The target {y.name!r} is also a column of X. Drop it from X.")
    cells = [*(frame[name] for name in frame.columns), y]
    if not drop_missing:
        columns.refuse_unusable(cells, "Fill them, or pass drop_missing=True to drop those rows.")
    elif (bad := np.any([columns.unusable(values) for values in cells], axis=0)).any():
        message = f"Dropped {bad.sum()} of {len(bad)} rows, which have missing or infinite cells."
        warnings.warn(message, TrustWarning, stacklevel=4)
        frame, y = frame[~bad], y[~bad]
    if len(frame) < MIN_ROWS:
        raise InputError(f"A fit needs at least {MIN_ROWS} rows, and X has {len(frame)}. Add rows.")
    inputs = tuple(columns.learn_column(frame[name]) for name in frame if name != noise_column)
    if not inputs:
        raise InputError("X has no input columns. Give at least one.")

    x = as_features(inputs, frame)
    observed, classes = _target(y, task, logged)
    modelled = np.log(observed) if logged else observed
    schema = Schema(
        inputs,
        named,
        *_scaling(inputs, x),
        target=str(y.name),
        y_centre=float(modelled.mean()),
        y_scale=float(modelled.std()),
        classes=classes,
        logged=logged,
        noise_column=noise_column,
    )
    if len(set(schema.features)) < len(schema.features):
        raise InputError("A column is named like another's level, as in 'a[b]'. Rename it.")
    rows = schema.rows(x, known_errors(frame, noise_column))
    return Data(rows.x, rows.z, rows.error, observed, schema)


def _scaling(inputs: tuple[Input, ...], x: Array) -> tuple[Array, Array]:
    indicator = np.array([c.kind in ("text", "boolean") for c in inputs for _ in c.features])
    constant, sizes = is_constant(x), np.abs(x).max(axis=0)
    if ((sizes > 1e100) | ((sizes < 1e-100) & (sizes > 0))).any():
        raise InputError("X has a column outside 1e-100 to 1e100. Correct it, or use other units.")
    scale = np.where(constant, np.where(x[0] == 0, 1.0, np.abs(x[0])), x.std(axis=0))
    # A rare level's standard deviation is tiny, and would put its rows far from all others.
    return np.where(constant, x[0], x.mean(axis=0)), np.where(indicator, 0.5, scale)


def _target(y: pd.Series, task: str | None, logged: bool) -> tuple[Array, tuple[Any, ...]]:
    kind = columns.kind_of(y)
    if y.nunique() < 2:
        raise InputError(
            f"The target {y.name!r} is constant, so there is nothing to learn. "
            "Check that it is the right column."
        )
    if kind == "date":
        raise InputError(f"The target {y.name!r} holds dates. Convert it to a duration in numbers.")
    if task == "classification" or (task is None and kind != "number"):
        return _classes(y, logged)
    values = columns.as_numbers(str(y.name), y)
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
    columns.refuse_stray_words(y)
    labels = [label.item() if isinstance(label, np.generic) else label for label in y.unique()]
    if len(labels) > MAX_LEVELS or len(labels) == len(y):
        raise InputError(
            f"The target {y.name!r} has {len(labels)} classes in {len(y)} rows (the limit is "
            f"{MAX_LEVELS}, and some must repeat). If it is a quantity, convert it to numbers and "
            "use regression."
        )
    labels.sort(key=lambda label: (isinstance(label, str), label))
    return pd.Index(labels, dtype=object).get_indexer(y.astype(object)), tuple(labels)
