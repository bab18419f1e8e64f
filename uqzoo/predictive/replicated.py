"""A distribution of y that is known only by weighted draws of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from uqzoo.base.arrays import Array, spread_out
from uqzoo.base.errors import InputError
from uqzoo.predictive.mixture import choose

_EDGES = 60


@dataclass(frozen=True, eq=False)
class Replicated:
    """Rows x draws of `values`, rising along each row, and their `shares`.

    `cdf` includes the part `of_ties` of any probability at its argument. That is 1 for counts.
    Elsewhere it is random, which keeps the PIT uniform where draws pile up at a bound.
    """

    values: Array
    shares: Array
    of_ties: Array

    def __len__(self) -> int:
        return len(self.values)

    def take(self, index: Array) -> "Replicated":
        return Replicated(self.values[index], self.shares[index], self.of_ties[index])

    @cached_property
    def _totals(self) -> Array:
        return np.column_stack([np.zeros(len(self)), self.shares.cumsum(axis=1)])

    def _below(self, y: Array, side: Any) -> Array:
        if len(self) == 1:
            return np.asarray(self._totals[0, np.searchsorted(self.values[0], y, side)])
        counts = [np.searchsorted(row, at, side) for row, at in zip(self.values, y, strict=True)]
        return np.asarray(self._totals[np.arange(len(self)), counts])

    def mean(self) -> Array:
        return np.asarray((self.values * self.shares).sum(axis=1))

    def logpdf(self, y: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self._below(y, "right") - self._below(y, "left")))

    def cdf(self, y: Array) -> Array:
        below = self._below(y, "left")
        return np.minimum(below + self.of_ties * (self._below(y, "right") - below), 1.0)

    def sf(self, y: Array) -> Array:
        return 1 - self.cdf(y)

    def log_between(self, low: Array, high: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self._below(high, "right") - self._below(low, "right")))

    def ppf(self, q: Array) -> Array:
        places = (self._totals[:, 1:-1] < q[:, None]).sum(axis=1)
        return np.asarray(self.values[np.arange(len(self)), places])

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return np.take_along_axis(self.values, choose(self.shares, size, rng), axis=1)

    def variance(self) -> NoReturn:
        raise InputError("Draws of y do not tell noise from doubt. Use uqzoo.from_pymc.")

    entropy = variance

    def edges(self) -> Array:
        return np.unique(self.values[0, spread_out(self.values.shape[1], _EDGES)])


def replicated(draws: Array, shares: Array, observed: Array, of_ties: Array) -> Replicated:
    """From rows x draws. The observed value counts as one more, as it does in a rank statistic.

    Otherwise a row beyond all its draws would seem impossible, and not merely rare.
    """
    size = draws.shape[1]
    values = np.column_stack([draws, observed])
    shares = np.column_stack([size * shares, np.ones(len(draws))]) / (size + 1)
    order = np.argsort(values, axis=1)
    ordered = (np.take_along_axis(table, order, axis=1) for table in (values, shares))
    return Replicated(next(ordered), next(ordered), of_ties)
