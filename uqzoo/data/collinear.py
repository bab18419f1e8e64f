"""Inputs that others all but determine, such as a trip's end beside its start."""

from collections.abc import Iterator

import numpy as np

from uqzoo.base.arrays import Array, some_rows
from uqzoo.data.rows import Data

#: An input is nearly collinear if the earlier ones leave this share of its sd, but not nothing.
_NEARLY = 0.01
_EXACTLY = 1e-7
_MOST_INPUTS = 500


def nearly_collinear(data: Data) -> Iterator[tuple[int, Array, float]]:
    """Each such feature, the weights by which earlier ones give it, and the sd that they leave."""
    return (each for each in _determined(data) if each[2] > _EXACTLY)


def ties(data: Data) -> list[list[str]]:
    """The sets of columns that a linear rule binds, exactly or nearly, such as parts and their sum.

    A row in which one of them has changed alone lies far from all the data.
    """
    found: list[set[str]] = []
    owners = data.schema.owners
    for feature, weights, residual_sd in _determined(data):
        own = {
            owners[i].name for i in (feature, *np.flatnonzero(np.abs(weights) > residual_sd + 1e-6))
        }
        if len(own) > 1:
            own = own.union(*(tie for tie in found if tie & own))
            found = [tie for tie in found if not tie & own] + [own]
    return [[name for name in data.schema.names if name in tie] for tie in found]


def _determined(data: Data) -> Iterator[tuple[int, Array, float]]:
    x = data.x[some_rows(len(data), 5000)]
    schema = data.schema
    numbers = [i for i, owner in enumerate(schema.owners) if owner.kind in ("number", "date")]
    numbers = [feature for feature in numbers if feature not in schema.axes]
    if not 1 < len(numbers) <= min(_MOST_INPUTS, len(x) - 10):
        return
    z = (x - x.mean(axis=0)) / schema.scale
    triangle = np.linalg.qr(z[:, numbers], "r") / np.sqrt(len(x))
    kept: list[int] = []
    for place, feature in enumerate(numbers):
        if abs(triangle[place, place]) > _NEARLY:
            kept.append(place)
        elif kept:
            found = np.linalg.lstsq(triangle[:, kept], triangle[:, place])
            weights = np.zeros(len(z.T))
            weights[np.take(numbers, kept)] = found[0]
            yield feature, weights, float((z[:, feature] - z @ weights).std())


def unmixing(data: Data) -> Array | None:
    """The matrix that puts any nearly collinear input's residual in its place, at unit sd."""
    unmix = None
    for feature, weights, residual_sd in nearly_collinear(data):
        unmix = np.eye(len(weights)) if unmix is None else unmix
        unmix[:, feature] = (unmix[:, feature] - weights) / residual_sd
    return unmix
