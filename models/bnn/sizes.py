"""How large a network is by default, and how large it may be."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from uqzoo.base.errors import InputError

MAX_ROWS = 50_000
MAX_WEIGHTS = 5_000
#: The most rows x weights, which is what a gradient's cost grows with.
MAX_WORK = 100_000_000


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


def default_widths(rows: int, inputs: int, gains: int) -> tuple[int, ...]:
    """Three layers, unless a user gave several `gains`. Many inputs narrow the first."""
    room = min(MAX_WEIGHTS, MAX_WORK // rows) // 2 // (inputs + 1)
    return (max(min(16, room), 4), *[16] * (gains - 1 if gains > 1 else 2))


def count_weights(sizes: Sequence[int]) -> int:
    """The weights and biases, from the inputs, each layer's units and the outputs."""
    return sum((inputs + 1) * units for inputs, units in pairwise(sizes))


def check_limits(rows: int, sizes: Sequence[int]) -> None:
    """Refuse a network that would take too long."""
    weights = count_weights(sizes)
    most = min(MAX_WEIGHTS, MAX_WORK // rows)
    if rows > MAX_ROWS:
        raise InputError(
            f"BNN takes at most {MAX_ROWS:,} rows, and X has {rows:,}. Fit a random sample of the "
            "rows, or use Linear or Polynomial, which take them all."
        )
    if weights > most:
        raise InputError(
            f"This network has {weights:,} weights, for {sizes[0]} inputs, and the limit at "
            f"{rows:,} rows is {most:,}. Use a smaller hidden, fewer inputs or levels, or Linear."
        )
