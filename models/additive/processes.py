"""The Gaussian processes in time that trends, seasons and autocorrelated errors are made of.

Each is Markov, in continuous time, so steps may be uneven. Time is in steps since the first row,
and each process has unit scale:

    constant   never moves. It is one group's own departure from a shared slope or season
    walk       a random walk from 0, whose variance is t
    slope      the integral of a slope of variance 1, which forgets itself over `timescale` steps
    ar         stationary, with the correlation ρ^|t - s|, and a shock of variance 1 at each step
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.contract.form import library
from uqzoo.data.rows import Rows


@dataclass(frozen=True, eq=False)
class Process:
    """Independent copies of one process, each of which multiplies a column of `loadings`.

    Attributes
    ----------
    term, scale
        The name of the formula's term that it is a part of, and that of its own scale.
    time, steps, end
        The column of times, what gives the rows' steps, and the last training row's.
    by
        The position of the effect whose levels have copies of their own, if any do.
    typical
        The prior median of its scale, in units of the change from one row to the next.
    """

    term: str
    scale: str
    kind: Literal["constant", "walk", "slope", "ar"]
    time: str
    steps: Callable[[Rows], Any]
    end: float
    by: int | None
    loadings: Callable[[Rows], Any]
    typical: float
    copies: int = 1
    timescale: float = np.inf

    @property
    def states(self) -> int:
        """The numbers that a filter carries for it."""
        return 2 if self.kind == "slope" else self.copies

    @property
    def initial(self) -> Array:
        """Their variances at the first time. `kernels` adds an autoregression's factor of ρ."""
        if self.kind == "slope":
            return np.array([0.0, 1.0])
        return np.full(self.copies, float(self.kind != "walk"))

    def state_loadings(self, rows: Rows) -> Array:
        """Rows x states."""
        own = self.loadings(rows)
        return np.asarray(own * [1.0, 0.0] if self.kind == "slope" else own)

    def bands(self, gaps: Array) -> Array:
        """Gaps x 4 x states of its transitions, as `kernels` takes them. That adds ρ itself."""
        bands = np.zeros((4, self.states, len(gaps)))
        decay, carry, variance, covariance = bands
        decay[:] = 1.0
        if self.kind == "slope":
            tau = self.timescale
            lost = -np.expm1(-gaps / tau)
            decay[1] = 1 - lost
            carry[0] = tau * lost
            variance[0] = tau**2 * np.maximum(2 * (gaps / tau - lost) - lost**2, 0)
            variance[1] = lost * (2 - lost)
            covariance[0] = tau * lost**2
        elif self.kind != "constant":
            variance[:] = gaps if self.kind == "walk" else 1.0
        return np.moveaxis(bands, 2, 0)

    def covariance(self, first: Any, second: Any, rho: Any = None) -> Any:
        """That of one copy, between two vectors of steps. Either may be a tensor."""
        xp = library(first)
        s = first[:, None]
        t = second[None, :]
        if self.kind == "constant":
            return xp.ones_like(s + t)
        if self.kind == "ar":
            return xp.exp(abs(s - t) * xp.log(rho)) / (1 - rho**2)
        if self.kind == "walk":
            return xp.minimum(s, t)
        tau = self.timescale
        fading = xp.expm1(-s / tau) + xp.expm1(-t / tau) - xp.expm1(-abs(s - t) / tau)
        return 2 * tau * xp.minimum(s, t) + tau**2 * fading

    def on_knots(self, knots: int) -> Callable[[Any], Any]:
        """From steps to columns that give its mean, given its values at the knots.

        Those lie closer towards the end, where they are a step apart, since forecasts start there.
        """
        back = np.arange(knots)
        step = min(self.end / knots, 1.0)
        widening = back * (back - 1) / (knots * (knots - 1))
        at = self.end - step * back - (self.end - step * knots) * widening
        values, vectors = np.linalg.eigh(self.covariance(at, at))
        root = vectors / np.sqrt(np.maximum(values, 1e-13 * values[-1]))
        return lambda steps: self.covariance(library(steps).maximum(steps, 0), at) @ root
