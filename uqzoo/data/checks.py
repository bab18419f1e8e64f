"""What is suspect in a training table. Each finding names the column, the count and the remedy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, some_rows
from uqzoo.base.errors import counted, listed
from uqzoo.data.collinear import nearly_collinear
from uqzoo.data.columns import MISSING
from uqzoo.data.grouping import UNLABELLED
from uqzoo.data.rows import Data
from uqzoo.data.training import MIN_ROWS

_CODE = re.compile(r"-?9{2,}(\.9+)?|-?9{3,}[0-8]|-(9|100|200|1000|8{3,}|7{3,})|-?3276[78]|65535")
_NAMED_ID = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid))|.*[a-z]I[Dd]")
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class Finding:
    """A sentence, and its weight: a `"doubt"` lowers the grade, and a `"note"` is not warned of."""

    text: str
    weight: Literal["doubt", "warning", "note"]


def findings(data: Data) -> list[Finding]:
    """Everything that is found in the rows, whatever the model."""
    if len(data) < MIN_ROWS:
        return []
    schema = data.schema
    once = data.distinct()
    X = schema.decode(data)
    numbers = {c.name: X[c.name].dropna().to_numpy() for c in schema.columns if c.kind == "number"}
    free = data.observed[data.censored == 0]
    measured = numbers if data.n_classes or not len(free) else {schema.target: free, **numbers}
    return [
        *(Finding(text, "doubt") for name in measured for text in fill_codes(name, measured[name])),
        *(Finding(text, "doubt") for text in _off_grid(data)),
        *(Finding(text, "doubt") for text in _leaks(once.take(some_rows(len(once), 2000)))),
        *(Finding(text, "doubt") for text in _confounded(once)),
        *(Finding(text, "warning") for text in _identifiers(once)),
        *(Finding(text, "note") for text in _filled(data)),
        *(Finding(text, "note") for text in _collinear(once)),
    ]


def fill_codes(name: str, values: Array) -> Iterator[str]:
    """The least or greatest value, if it stands far from the rest and looks made up."""
    for value in (values.min(), values.max()):
        rest = values[values != value]
        text = f"{value:.7g}"
        coded = bool(_CODE.fullmatch(text)) or abs(value) >= 1e20
        count = len(values) - len(rest)
        if not (coded or (count > 2 and abs(value) >= 100)) or len(np.unique(rest)) < 5:
            continue
        gap = np.abs(rest - value).min()
        span = np.ptp(rest)
        if (coded and value < 0 <= rest.min()) or gap > (1 if coded else 10) * span:
            yield (
                f"{name!r} is {text} in {counted(count, 'row')}, and otherwise lies between "
                f"{rest.min():.4g} and {rest.max():.4g}. If {text} stands for a missing value, "
                f"replace it with NaN, or pass --missing={text} on the command line."
            )


def _off_grid(data: Data) -> Iterator[str]:
    """A resolution that the target does not follow, though predictions will."""
    support = data.schema.support
    y = data.observed
    off = (np.abs(y - support.record(y)) > support.step / 50) & (data.censored == 0)
    if support.step and off.mean() > 0.05:
        yield (
            f"{data.schema.target!r} lies between the steps of its resolution, {support.step:g}, "
            f"in {counted(int(off.sum()), 'row')}, as {y[off][0]:.7g} does. Predictions are for "
            "values rounded to that step. Round it so, or give the step that it really has."
        )


def _leaks(data: Data) -> Iterator[str]:
    """An input that gives the target away, where there are others that it would drown."""
    X = data.schema.decode(data)
    y = pd.Series(data.observed)
    close = {}
    if len(data.schema.columns) < 2 or len(data) < _FEWEST_ROWS or y.nunique() < 2:
        return
    for column in data.schema.columns:
        if (levels := (values := X[column.name]).nunique()) < 2 or values.count() < _FEWEST_ROWS:
            continue
        if data.n_classes and levels == y.nunique() and (y.groupby(values).nunique() == 1).all():
            close[column.name] = 0.0
        elif column.kind == "number" and not data.n_classes:
            ranked = 1 - values.rank().corr(y.rank()) ** 2 if levels >= _FEWEST_ROWS else 1.0
            close[column.name] = min(1 - values.corr(y) ** 2, 0.0 if ranked < 1e-12 else 1.0)
    # Several inputs that are all near the target are other models' predictions of it.
    most = 1e-5 if sum(left < 1e-3 for left in close.values()) == 1 else 1e-12
    for name in (name for name, left in close.items() if left < most):
        yield (
            f"The input {name!r} gives {data.schema.target!r} all but exactly, in all "
            f"{len(data):,} rows checked. If it is derived from the target, or is not known "
            "beforehand, the scores are far too good: leave it out."
        )


def _confounded(data: Data) -> Iterator[str]:
    """Effects that the rows cannot tell from something else."""
    effects = data.schema.effects
    counts = [np.count_nonzero(sizes) for sizes in data.sizes]
    for place, (each, count) in enumerate(zip(effects, counts, strict=True)):
        if count == 1:
            yield (
                f"All rows have one level of {each.name!r}, so its effect cannot be told from the "
                "intercept, and the doubt about a new level is the prior's. Add groups."
            )
        elif count == len(data):
            yield (
                f"Every level of {each.name!r} has one row, so its effect cannot be told from the "
                "noise: only their sum is known. Leave the effect out, or repeat some levels."
            )
        for other in range(place):
            if len(np.unique(data.levels[:, [other, place]], axis=0)) == count == counts[other]:
                yield (
                    f"{effects[other].name!r} and {each.name!r} group the rows alike, so their "
                    "effects cannot be told apart: only their sum is known. Leave one out."
                )


def _filled(data: Data) -> Iterator[str]:
    counts = {data.schema.columns[i].name: data.missing[:, i].sum() for i in data.schema.incomplete}
    if names := sorted(counts, key=lambda name: -counts[name]):
        shown = ", ".join(f"{counts[name]:,} in {name!r}" for name in names[:6])
        more = f", and more in {counted(len(names) - 6, 'other column')}" * (len(names) > 6)
        yield (
            f"Filled the empty cells of {counted(int(data.missing.any(axis=1).sum()), 'row')} from "
            f"their other inputs: {shown}{more}. Such rows get wider predictions."
        )
    if labelled := [column.name for column in data.schema.columns if MISSING in column.levels]:
        yield f"An empty cell is a level of its own, {MISSING!r}, in {listed(labelled, 6)}."
    for each in data.schema.effects:
        if alone := sum(level.startswith(UNLABELLED) for level in each.levels):
            yield f"Took each row with no {each.name!r} for a group of its own: {alone:,} in all."


def _identifiers(data: Data) -> Iterator[str]:
    X = data.schema.decode(data)
    for column in data.schema.columns if len(data) >= _FEWEST_ROWS else ():
        values = X[column.name]
        labels = column.kind == "text"
        whole = column.kind == "number" and bool((values % 1 == 0).all())
        if not (labels or whole) or (different := values.nunique()) < 0.95 * len(data):
            continue
        long = (
            whole
            and values.min() >= 1e6
            and len(f"{values.min():.0f}") == len(f"{values.max():.0f}")
        )
        # Seconds since 1970 look the same, but come in order.
        if (
            labels
            or _NAMED_ID.fullmatch(column.name)
            or (long and not values.is_monotonic_increasing)
        ):
            yield (
                f"The input {column.name!r} has {different:,} different values in {len(data):,} "
                "rows, and looks like an identifier. Unless it measures something, leave it out."
            )


def _collinear(data: Data) -> Iterator[str]:
    names = np.array(data.schema.features)
    found = {names[i]: (names[np.abs(w) > 0.05], left) for i, w, left in nearly_collinear(data)}
    if found:
        (name, (others, left)), *more = found.items()
        yield (
            f"The input {str(name)!r} follows from {listed(others, 4)} but for {left:.1g} of its "
            f"sd{f', and the like holds for {listed(dict(more), 4)}' if more else ''}. Their "
            "separate effects mean little. If a difference is what matters, make it an input."
        )
