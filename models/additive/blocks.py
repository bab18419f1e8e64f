"""Blocks of columns whose coefficients share a learnt scale: smooths, and the effects of labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import helmert

from uqzoo.base.errors import InputError
from uqzoo.data.rows import Rows
from uqzoo.models.additive import splines
from uqzoo.models.additive.terms import Smooth, Variable
from uqzoo.models.additive.variables import Reader, Variables, crossed, side_by_side


@dataclass(frozen=True, eq=False)
class Block:
    """`size` columns of one `term`, whose coefficients are N(0, sd²) for the sd named `scale`.

    `typical` is the prior median of that sd, in sds of the target.
    """

    term: str
    scale: str
    size: int
    read: Reader
    typical: float = 0.1


def of_label(variables: Variables, variable: Variable) -> list[Block]:
    """An effect for each level, less their mean over the training rows."""
    size = len(variables.levels(variable))
    every = variables.indicators(variable)
    shares = variables.frozen(f"shares of {variable.name}", lambda: variables.moments(every)[0])
    contrasts = helmert(size).T
    name = variable.name
    return [Block(name, name, size - 1, lambda rows: (every(rows) - shares) @ contrasts, 0.2)]


def of_smooth(
    variables: Variables, smooth: Smooth, size: int, lines: list[Variable]
) -> list[Block]:
    """Straight `lines` and a curve of at most `size` columns. Each may shrink to nothing alone."""
    name = smooth.name
    data = variables.data
    centre, scale = np.array([variables.standardising(each) for each in smooth.variables]).T
    plain = side_by_side([variables.number(each) for each in smooth.variables])
    if data.schema.places and tuple(v.name for v in smooth.variables) == data.schema.places.names:
        scale = np.full(2, scale.max())  # a km is a km in either direction

    def standard(rows: Rows) -> Any:
        return (plain(rows) - centre) / scale

    knots = variables.frozen(f"knots of {name}", lambda: splines.place_knots(standard(data), size))
    weights = variables.frozen(
        f"weights of {name}", lambda: splines.learn_weights(standard(data), knots, size)
    )
    sloped = np.flatnonzero([each in lines for each in smooth.variables])

    def line(rows: Rows) -> Any:
        return standard(rows)[:, sloped]

    def curve(rows: Rows) -> Any:
        return splines.raw_columns(standard(rows), knots) @ weights

    parts = {"line": (len(sloped), line), "curve": (weights.shape[1], curve)}
    copies, by = _by(variables, smooth.by) if smooth.by else (1, None)
    return [
        Block(name, f"{name} {part}", copies * width, crossed(by, read) if by else read)
        for part, (width, read) in parts.items()
    ]


def _by(variables: Variables, by: Variable) -> tuple[int, Reader]:
    """What multiplies a smooth: each level's indicator, or a number in units of its usual size."""
    if variables.is_label(by):
        return len(variables.levels(by)) or 2, variables.indicators(by)
    if variables.kind(by) == "date":
        raise InputError(f"A smooth cannot be by the date {by.name!r}. Write s(x, {by.name}).")
    number = variables.number(by)
    size = np.hypot(*variables.standardising(by))
    return 1, lambda rows: number(rows) / size
