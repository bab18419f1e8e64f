"""Soft steps of single inputs, which a network reads beside the inputs themselves.

A network is slow to learn a sharp turn in one input, or detail where a skewed input is crowded.
Steps at the input's quantiles give it both. They are a smooth form of the piecewise linear encoding
of Gorishniy, Rubachev and Babenko (2022).
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.contract.form import library

#: The most steps of all the inputs together, and of any one.
MOST_STEPS = 32
MOST_EACH = 10
#: So many steps can carry a whole curve, which would then level off beyond the rows with no doubt
#: about it. So two of them lie beyond the rows, by this share of their range.
_CARRY_A_CURVE = 8
_BEYOND = 1 / 16
#: Standardised values that agree to so many decimals differ only by rounding.
_DECIMALS = 9
#: Gaps are sought between the quantiles that leave this share of the rows on each side.
_TAIL = 0.05
#: The share of that range which an empty stretch must exceed, and the weight of the excess.
_LEAST_GAP = 0.05
_GAP_WEIGHT = 3.0


@dataclass(frozen=True)
class Steps:
    """For each step, tanh((z[input] - centre) / width) - mean."""

    inputs: Array
    centres: Array
    widths: Array
    means: Array

    @classmethod
    def learnt(cls, z: Array, inputs: Array) -> Self:
        """A step for each of the sorted `inputs`."""
        quartiles = np.empty((3, len(inputs)))
        for column in np.unique(inputs):
            own = inputs == column
            quartiles[:, own] = _quartiles(z[:, column], own.sum())
        lower, centres, upper = quartiles
        widths = np.where(upper > lower, upper - lower, 1.0)  # an input may be constant in a fold
        return cls(inputs, centres, widths, np.tanh((z[:, inputs] - centres) / widths).mean(axis=0))

    def of(self, z: Any) -> Any:
        """Rows x steps, from standardised inputs as an array or a tensor."""
        return library(z).tanh((z[:, self.inputs] - self.centres) / self.widths) - self.means


def _quartiles(column: Array, steps: int) -> Array:
    """3 x steps: the quartiles of the stretch of an input that each step rises over."""
    has_outer = steps >= _CARRY_A_CURVE
    inner = steps - 2 * has_outer
    values, places = _ruler(column, inner)
    shares = (np.arange(inner) + np.c_[[0.25, 0.5, 0.75]]) / inner
    quartiles = np.interp(shares * places[-1], places, values)
    if not has_outer:
        return np.asarray(quartiles)
    outside = _BEYOND * np.ptp(values) * np.array([0.75, 1, 1.25])
    return np.column_stack([values[0] - outside[::-1], quartiles, values[-1] + outside])


def _ruler(column: Array, steps: int) -> tuple[Array, Array]:
    """An input's distinct values, and their places on a scale along which steps are spread evenly.

    The scale is the rank, but a gap among the rows has a length too. Without steps of its own,
    whose weights no row settles, a gap would be crossed by a flat line with no doubt about it.
    """
    values, counts = np.unique(column.round(_DECIMALS), return_counts=True)
    if len(values) == 1:
        return values, np.zeros(1)
    counts = _capped(counts, steps)
    shares = counts[1:] + counts[:-1]
    shares = shares / shares.sum()
    low, high = np.interp([_TAIL, 1 - _TAIL], np.r_[0, shares.cumsum()], values)
    spans = np.diff(values.clip(low, high)) / (high - low)
    gaps = np.maximum(spans - shares - _LEAST_GAP, 0)
    return values, np.r_[0, np.cumsum(shares + _GAP_WEIGHT * gaps)]


def _capped(counts: Array, steps: int) -> Array:
    """Each value's rows, but at most one step's share: more steps on a tie would be copies."""
    beyond = np.sort(counts).cumsum()[::-1][:steps]  # without the 0, 1, ... commonest values
    return np.asarray(np.minimum(counts, np.min(beyond / (steps - np.arange(len(beyond))))))


def n_values(z: Array) -> Array:
    """The number of different values of each standardised input."""
    return np.array([len(np.unique(column)) for column in z.round(_DECIMALS).T])


def stepped_inputs(z: Array, room: int) -> Array:
    """The input of each step, with at most `room` in all. One with two values needs none."""
    needed = np.maximum(n_values(z) - 2, 0)
    each = min(min(room, MOST_STEPS) // max(int(np.count_nonzero(needed)), 1), MOST_EACH)
    return np.repeat(np.arange(len(needed)), np.minimum(needed, each))
