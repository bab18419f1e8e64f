"""Checking a training table, and freezing how it becomes numbers."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from uqzoo.base.arrays import Array, is_constant, some_rows
from uqzoo.base.errors import InputError, TrustWarning
from uqzoo.data import columns
from uqzoo.data.columns import MAX_LEVELS, Input
from uqzoo.data.recording import Recording
from uqzoo.data.rows import Data, Schema, as_features, known_errors

MIN_ROWS, MAX_CELLS = 3, 100_000_000
_FOR_NUMBERS = "counts, censoring, bounds and resolution"


def check_data(
    table: Any,
    target: Any,
    *,
    task: str | None = None,
    recording: Recording | None = None,
    noise_column: str | None = None,
    drop_missing: bool = False,
) -> Data:
    """Check a training table, freeze its encoding and encode it."""
    (frame, named), recording = columns.as_frame(table), recording or Recording()
    y = columns.as_series(target, len(frame))
    frame = columns.pick(frame, list(frame.columns))
    extras = [name for name in (noise_column, *recording.columns) if name is not None]
    columns.pick(frame, extras)
    if noise_column is not None and recording.transform:
        own = ("ln y", "error / y") if recording.transform == "log" else ("√y", "error / 2√y")
        raise InputError(
            f"The errors in {noise_column!r} are in the units of y, so they do not fit a "
            f"{recording.transform} transform. Leave the transform out, or make {own[0]} the "
            f"target, with {own[1]} as the noise column."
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
    inputs = tuple(columns.learn_column(frame[name]) for name in frame if name not in extras)
    if not inputs:
        raise InputError("X has no input columns. Give at least one.")
    _check_size(inputs, len(frame))

    x = as_features(inputs, frame)
    observed, classes = _target(y, task, recording)
    exposure, censored = recording.exposures(frame), recording.sides(frame)
    schema = Schema(
        inputs,
        named,
        *_scaling(inputs, x),
        target=str(y.name),
        y_centre=0.0,
        y_scale=1.0,
        classes=classes,
        recording=recording if classes else recording.learnt(str(y.name), observed, censored),
        noise_column=noise_column,
    )
    if len(set(schema.features)) < len(schema.features):
        raise InputError("A column is named like another's level, as in 'a[b]'. Rename it.")
    rows = schema.rows(x, known_errors(frame, noise_column), exposure, censored)
    return with_target_scale(Data(**vars(rows), observed=observed, schema=schema))


def _check_size(inputs: Sequence[columns.Input], rows: int) -> None:
    """Refuse a table that would fill the memory as numbers."""
    width = sum(len(column.features) for column in inputs)
    if rows * width > (most := MAX_CELLS if width <= 500 else MAX_CELLS // 4):
        raise InputError(
            f"The {rows:,} rows of {width:,} inputs make {rows * width:,} numbers, and the limit "
            f"is {most:,}. Each level of a text column counts as an input. Leave columns out, "
            "merge rare labels, or fit a sample of the rows."
        )


def with_target_scale(data: Data) -> Data:
    """The rows with the centre and the spread that default priors follow."""
    centre, spread = data.working.mean(), data.working.std()
    if data.schema.gauge.counted:  # counts near zero hide how far their log rate varies
        centre = np.log(data.observed.sum() / data.exposure.sum())
        spread = np.sqrt(spread**2 + 1 / (1 + data.observed.mean()))
    elif np.isinf(data.ends).any():  # limits understate the spread of what lies beyond them
        told = np.flatnonzero(np.isfinite(data.ends).any(axis=0))
        low, high = (np.array(data.ends)[:, told[some_rows(len(told), 2000)]] - centre) / spread
        shift, stretch = stats.norm.fit(stats.CensoredData.interval_censored(low, high))
        centre, spread = centre + spread * np.clip(shift, -5, 5), spread * np.clip(stretch, 0.2, 5)
    return replace(data, schema=replace(data.schema, y_centre=float(centre), y_scale=float(spread)))


def _scaling(inputs: tuple[Input, ...], x: Array) -> tuple[Array, Array]:
    indicator = np.array([c.kind in ("text", "boolean") for c in inputs for _ in c.features])
    constant, sizes = is_constant(x), np.abs(x).max(axis=0)
    if ((sizes > 1e100) | ((sizes < 1e-100) & (sizes > 0))).any():
        raise InputError("X has a column outside 1e-100 to 1e100. Correct it, or use other units.")
    scale = np.where(constant, np.where(x[0] == 0, 1.0, np.abs(x[0])), x.std(axis=0))
    # A rare level's standard deviation is tiny, and would put its rows far from all others.
    return np.where(constant, x[0], x.mean(axis=0)), np.where(indicator, 0.5, scale)


def _target(y: pd.Series, task: str | None, recording: Recording) -> tuple[Array, tuple[Any, ...]]:
    kind = columns.kind_of(y)
    if y.nunique() < 2:
        raise InputError(
            f"The target {y.name!r} is constant, so there is nothing to learn. "
            "Check that it is the right column."
        )
    if kind == "date":
        raise InputError(f"The target {y.name!r} holds dates. Convert it to a duration in numbers.")
    if task == "classification" or (task is None and kind != "number"):
        return _classes(y, recording)
    values = columns.as_numbers(str(y.name), y)
    if not 1e-100 < np.abs(values).max() < 1e100:
        raise InputError(f"The target {y.name!r} is outside 1e-100 to 1e100. Use other units.")
    return values, ()


def _classes(y: pd.Series, recording: Recording) -> tuple[Array, tuple[Any, ...]]:
    if recording != Recording():
        option = f"the {recording.transform} transform" if recording.transform else _FOR_NUMBERS
        raise InputError(f"The target {y.name!r} holds classes, so leave {option} out.")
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
