"""Mixtures of amounts or of proportions, which are worked out on the scale of their link.

A density may have a pole at a bound. That of its log, or of its log odds, is smooth.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.predictive import quadrature
from uqzoo.predictive.mixture import Mixture, solve_quantile

#: On the link's scale, panels are at most 2.5 times this wide, so that a power of y is smooth.
_WIDEST = 0.6
#: The log of the mass that each exponential tail has beyond a core, and beyond the last edge.
_CORE_TAIL = 10.0
_LAST_TAIL = 23.0


@dataclass(frozen=True)
class Linked(ABC):
    """Components whose y lies strictly between its bounds. t is y on the scale of the link."""

    loc: Array
    dispersion: Array

    @staticmethod
    @abstractmethod
    def link(y: Array) -> Array:
        """t, which is infinite at the bounds and beyond."""

    @staticmethod
    @abstractmethod
    def inverse(t: Array) -> Array:
        """y, which rounding never takes to a bound."""

    @staticmethod
    @abstractmethod
    def log_slope(t: Array) -> Array:
        """The log of dy/dt."""

    @abstractmethod
    def rates(self) -> tuple[Array, Array]:
        """How fast the log density of t falls in its lower and in its upper tail."""

    @abstractmethod
    def link_logpdf(self, t: Array) -> Array: ...

    @abstractmethod
    def link_cdf(self, t: Array) -> Array: ...

    @abstractmethod
    def link_sf(self, t: Array) -> Array: ...

    def logpdf(self, y: Array) -> Array:
        t = self.link(y)
        inside = np.isfinite(t)
        t = np.where(inside, t, 0.0)
        return np.where(inside, self.link_logpdf(t) - self.log_slope(t), -np.inf)

    def mixed(self, shares: Array) -> "LinkedMixture":
        return LinkedMixture(_OnLinkScale(self, shares))


class _OnLinkScale(Mixture):
    """The distribution of t."""

    def logpdf(self, y: Array) -> Array:
        return self._log_average(self.components.link_logpdf(y[:, None]))

    def cdf(self, y: Array) -> Array:
        return np.minimum(self._average(self.components.link_cdf(y[:, None])), 1.0)

    def sf(self, y: Array) -> Array:
        return np.minimum(self._average(self.components.link_sf(y[:, None])), 1.0)

    def ppf(self, q: Array) -> Array:
        """Cantelli's inequality brackets it, from a bound on its mean square about the centre."""
        loc = self.components.loc
        a, b = (1 / rate for rate in self.components.rates())
        centre = self._average(loc)
        variance = self._average((loc - centre[:, None]) ** 2 + a + b + a**2 + b**2)
        reach = 2 * np.sqrt(variance / np.minimum(q, 1 - q))
        bracket = np.clip(np.c_[centre - reach, centre + reach], -745, 709)
        start = centre + np.sqrt(variance) * special.ndtri(q) / (1 + self._average(a + b))
        return solve_quantile(self, q, bracket, start)

    def edges(self) -> Array:
        loc = self.components.loc[0]
        a, b = (np.broadcast_to(1 / rate[0], loc.shape) for rate in self.components.rates())
        sd = np.sqrt(a + b)
        # Where the upper tail is shorter than any exponential, a long lower one does not widen it.
        above = np.where(b > 0, sd, np.log1p(3 * sd + 4 * a) / 3)
        low = max((loc - 7 * sd - _LAST_TAIL * a).min(), -600.0)
        high = min((loc + 7 * above + _LAST_TAIL * b).max(), 600.0)
        cores = loc - 2.6 * sd - _CORE_TAIL * a, loc + 2.6 * above + _CORE_TAIL * b
        return quadrature.panel_edges(low, high, *cores, np.minimum(sd, _WIDEST), 2000.0)


@dataclass(frozen=True)
class LinkedMixture:
    """What `InflatedMixture` asks of a body, from the distribution of t."""

    inner: Mixture

    def cdf(self, y: Array) -> Array:
        return self.inner.cdf(self.inner.components.link(y))

    def sf(self, y: Array) -> Array:
        return self.inner.sf(self.inner.components.link(y))

    def ppf(self, q: Array) -> Array:
        return np.asarray(self.inner.components.inverse(self.inner.ppf(q)))

    def edges(self) -> Array:
        return np.unique(self.inner.components.inverse(self.inner.edges()))
