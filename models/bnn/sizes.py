"""How large a network is by default, and how large it may be."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from uqzoo.base.errors import InputError
from uqzoo.models.bnn.state import Architecture

MAX_WEIGHTS = 5_000


class Limits(NamedTuple):
    """The most rows, and the most rows x weights, which is what a gradient's cost grows with."""

    rows: int
    work: int

    def weights(self, rows: int) -> int:
        """The most weights at so many rows."""
        return min(MAX_WEIGHTS, self.work // rows)


SAMPLED = Limits(500_000, 1_500_000_000)
#: Every step of an optimised network reads all the rows.
OPTIMISED = Limits(50_000, 100_000_000)


def checked_widths(hidden: Any) -> tuple[int, ...]:
    """The units in each hidden layer, from what a user gave."""
    widths = list(hidden) if np.iterable(hidden) else [hidden]
    whole = all(isinstance(w, Integral) and not isinstance(w, bool) for w in widths)
    if not (widths and whole and min(widths) >= 1):
        raise InputError(
            f"hidden must give the units in each hidden layer, such as 32 or (16, 16), not "
            f"{hidden!r}. For no hidden layer, use Linear."
        )
    return tuple(int(width) for width in widths)


def first_width(rows: int, inputs: int, usual: int, limits: Limits) -> int:
    """The first hidden layer's default units: fewer than `usual` if there are many inputs."""
    room = limits.weights(rows) // 2 // (inputs + 1)
    return max(min(usual, room), 4)


def default_widths(rows: int, inputs: int, outputs: int, gains: int = 1) -> tuple[int, ...]:
    """Three hidden layers or, if a user gave several `gains`, one for each.

    They have 16 units, which grow with the cube root of the rows beyond 2,000 to at most 32.
    """
    layers = gains if gains > 1 else 3
    widest = 4 * int(np.clip(round(4 * (rows / 2000) ** (1 / 3)), 4, 8))
    for width in range(widest, 15, -4):
        hidden = (first_width(rows, inputs, width, SAMPLED), *[width] * (layers - 1))
        if Architecture([inputs, *hidden, outputs]).n_weights <= SAMPLED.weights(rows):
            break
    return hidden


def spare_inputs(rows: int, architecture: Architecture, limits: Limits) -> int:
    """How many more inputs a network could read within the limit on its weights."""
    spare = max(limits.weights(rows) - architecture.n_weights, 0)
    return spare // (architecture.hidden[0] + architecture.linear)


def with_linear_path(rows: int, sizes: list[int], outputs: int, limits: Limits) -> Architecture:
    """A network with a linear path to its first `outputs`, unless that would pass the limit."""
    joined = Architecture(sizes, outputs)
    return joined if joined.n_weights <= limits.weights(rows) else Architecture(sizes)


def check_limits(rows: int, architecture: Architecture, limits: Limits) -> None:
    """Refuse a network that would take too long."""
    weights = architecture.n_weights
    most = limits.weights(rows)
    if rows > limits.rows:
        raise InputError(
            f"This network takes at most {limits.rows:,} rows, and X has {rows:,}. Fit a random "
            "sample of the rows, or use Linear or Polynomial, which take them all."
        )
    if weights > most:
        raise InputError(
            f"This network has {weights:,} weights, for {architecture.n_inputs} inputs, and the "
            f"limit at {rows:,} rows is {most:,}. Use a smaller hidden, fewer inputs or levels, "
            "or Linear."
        )
