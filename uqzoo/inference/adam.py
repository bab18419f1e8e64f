"""Maximising a program's density by Adam (Kingma and Ba, 2015), while some variables are redrawn.

Redrawn variables, such as a dropout mask, are standard normal. What is maximised is the density's
mean over them. They are drawn in Latin hypercubes, so that every block of draws covers them evenly.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, call
from uqzoo.inference.optimisation import require_finite
from uqzoo.native.elementary import kernel

#: The steps in one round.
ROUND = 25
_RATE = 0.02
#: The rows of a state: three points, and Adam's running moments of the gradient.
_POINT, _LAST_FINITE, _AVERAGE, _MEAN, _MEAN_SQUARE = range(5)


@dataclass(frozen=True)
class Redrawn:
    """The coordinates that are drawn and not optimised, and the draws in a block and a step."""

    places: Array
    block: int
    batch: int = 1

    def values(self, size: int, rng: np.random.Generator) -> Array:
        """Draws x places, in as few whole blocks as hold `size` draws."""
        shape = (math.ceil(size / self.block), self.block, len(self.places))
        strata = rng.random(shape).argsort(axis=1) + rng.uniform(1e-9, 1 - 1e-9, shape)
        return np.asarray(ndtri(strata / self.block).reshape(shape[0] * shape[1], shape[2]))


class Ascent:
    """One run of Adam. Where it has `reached` is an average over about the last tenth of it."""

    def __init__(
        self, density: Callback, start: Array, redrawn: Redrawn, rng: np.random.Generator
    ) -> None:
        require_finite(density(start)[0])
        self._density = density
        self._redrawn = redrawn
        self._rng = rng
        self._state = np.zeros((5, len(start)))
        self._state[[_POINT, _LAST_FINITE, _AVERAGE]] = start
        self._waiting = redrawn.values(0, rng)
        self._rate = _RATE
        self.rounds = 0

    def advance(self, rounds: int) -> None:
        """Go on until so many rounds have been made in all."""
        places = self._redrawn.places
        size = ROUND * self._redrawn.batch
        while self.rounds < rounds:
            if len(self._waiting) < size:
                self._waiting = np.vstack([self._waiting, self._redrawn.values(size, self._rng)])
            values, self._waiting = np.split(self._waiting, [size])
            values = values.reshape(ROUND, size // ROUND, len(places))
            done = self.rounds * ROUND
            self._rate = _adam(self._density.table, self._state, places, values, done, self._rate)
            self.rounds += 1

    def reached(self, draws: int, rng: np.random.Generator) -> Array:
        """The point, once for each of at least so many draws of what is redrawn."""
        values = self._redrawn.values(draws, rng)
        points = np.tile(self._state[_AVERAGE], (len(values), 1))
        points[:, self._redrawn.places] = values
        return points


@kernel
def _adam(table: int, state: Array, places: Array, values: Array, done: int, rate: float) -> float:
    """`values` is steps x draws x places. A step to where there is no density halves the rate."""
    point = state[_POINT]
    last_finite = state[_LAST_FINITE]
    average = state[_AVERAGE]
    mean = state[_MEAN]
    mean_square = state[_MEAN_SQUARE]
    gradient = np.empty(len(point))
    one_gradient = np.empty(len(point))
    for row in range(len(values)):
        step = done + row + 1
        total = 0.0
        gradient[:] = 0.0
        for drawn in values[row]:
            for i in range(len(places)):
                point[places[i]] = drawn[i]
            total += call(table, point, one_gradient)
            for i in range(len(point)):
                gradient[i] += one_gradient[i]
        if not np.isfinite(total + gradient.sum()):
            for i in range(len(point)):
                point[i] = last_finite[i]
            rate /= 2
            continue
        step_size = rate / np.sqrt(1 + step / 1000) / (1 - 0.9**step)
        bias_correction = 1 / (1 - 0.99**step)
        share = 10 / (step + 9)
        for i in range(len(point)):
            last_finite[i] = point[i]
            average[i] += share * (point[i] - average[i])
            mean[i] += 0.1 * (gradient[i] - mean[i])
            mean_square[i] += 0.01 * (gradient[i] ** 2 - mean_square[i])
            point[i] += step_size * mean[i] / (np.sqrt(bias_correction * mean_square[i]) + 1e-8)
    return rate
