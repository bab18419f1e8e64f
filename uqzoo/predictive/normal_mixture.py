"""Noise that is itself a small mixture of normals, for each row and draw."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.native.elementary import LOG_ROOT_TWO_PI
from uqzoo.predictive import quadrature


@dataclass(frozen=True)
class NormalMixture:
    """y ~ Σ odds N(places, sds²). The arrays are rows x draws x lumps, and `odds` sum to one."""

    places: Array
    sds: Array
    odds: Array

    def _sum(self, values: Array) -> Array:
        return np.asarray(np.einsum("...k,...k->...", values, self.odds))

    def _scores(self, y: Array) -> Array:
        return np.asarray((np.asarray(y)[..., None] - self.places) / self.sds)

    def mean(self) -> Array:
        return self._sum(self.places)

    loc = property(mean)

    def resolution(self) -> Array:
        return np.asarray(self.sds.min(axis=2))

    def variances(self) -> tuple[Array, Array]:
        gaps = self.places - self.mean()[..., None]
        return self._sum(self.sds**2 + gaps**2), np.zeros((1, 1))

    def within(self) -> Array:
        """What y tells of its lump."""
        arrays = np.broadcast_arrays(self.places, self.sds, self.odds)
        flat = (np.array(a.reshape(-1, a.shape[2]), order="C") for a in arrays)
        return np.asarray(quadrature.gaussian_divergence(*flat).reshape(self.places.shape[:2]))

    def entropies(self) -> tuple[Array, Array]:
        own = self._sum(np.log(self.sds)) + LOG_ROOT_TWO_PI + 0.5
        return own + self.within(), np.zeros((1, 1))

    def logpdf(self, y: Array) -> Array:
        with np.errstate(divide="ignore"):
            terms = np.log(self.odds / self.sds) - 0.5 * self._scores(y) ** 2
        return np.asarray(np.logaddexp.reduce(terms, axis=2) - LOG_ROOT_TWO_PI)

    def cdf(self, y: Array) -> Array:
        return self._sum(special.ndtr(self._scores(y)))

    def sf(self, y: Array) -> Array:
        return self._sum(special.ndtr(-self._scores(y)))

    def ppf(self, q: Array | float) -> Array:
        """By bisection between the lumps' own quantiles."""
        each = self.places + self.sds * special.ndtri(q)[..., None]
        low = each.min(axis=2)
        high = each.max(axis=2)
        sign = np.where(np.greater(q, 0.5), -1.0, 1.0)
        tail = np.minimum(q, 1 - q)
        for _ in range(45):
            middle = (low + high) / 2
            beyond = self._sum(special.ndtr(sign[..., None] * self._scores(middle)))
            short = sign * (beyond - tail) < 0
            low = np.where(short, middle, low)
            high = np.where(short, high, middle)
        return np.asarray((low + high) / 2)
