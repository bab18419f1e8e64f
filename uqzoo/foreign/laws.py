"""Families of distributions, as functions of arrays of their parameters.

A `Law` holds no numbers. It reads those that it needs, by their slots, from `Parameters`: arrays of
rows x draws, or 1 x draws where they are the same for all rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from uqzoo.base.arrays import Array

type Parameters = Mapping[Any, Array]

# The tanh-sinh rule for an integral over the probabilities from 0 to 1
_STEPS = np.linspace(-3, 3, 25)
_LEVELS = special.expit(np.pi * np.sinh(_STEPS))
_WEIGHTS = np.cosh(_STEPS) * _LEVELS * _LEVELS[::-1]
_WEIGHTS /= _WEIGHTS.sum()

#: By the name of PyMC's Op: SciPy's family, and from the Op's parameters its shapes, loc and scale.
LISTED: dict[str, tuple[Any, Callable[..., tuple]]] = {
    "NormalRV": (stats.norm, lambda mu, sigma: (mu, sigma)),
    "StudentTRV": (stats.t, lambda nu, mu, sigma: (nu, mu, sigma)),
    "CauchyRV": (stats.cauchy, lambda mu, scale: (mu, scale)),
    "LaplaceRV": (stats.laplace, lambda mu, scale: (mu, scale)),
    "LogisticRV": (stats.logistic, lambda mu, scale: (mu, scale)),
    "GumbelRV": (stats.gumbel_r, lambda mu, scale: (mu, scale)),
    "SkewNormalRV": (stats.skewnorm, lambda mu, sigma, alpha: (alpha, mu, sigma)),
    "AsymmetricLaplaceRV": (stats.laplace_asymmetric, lambda b, kappa, mu: (kappa, mu, 1 / b)),
    "HalfNormalRV": (stats.halfnorm, lambda low, sigma: (low, sigma)),
    "HalfCauchyRV": (stats.halfcauchy, lambda scale: (0.0, scale)),
    "ExponentialRV": (stats.expon, lambda mu: (0.0, mu)),
    "GammaRV": (stats.gamma, lambda alpha, scale: (alpha, 0.0, scale)),
    "InvGammaRV": (stats.invgamma, lambda alpha, beta: (alpha, 0.0, beta)),
    "LogNormalRV": (stats.lognorm, lambda mu, sigma: (sigma, 0.0, np.exp(mu))),
    "WeibullBetaRV": (stats.weibull_min, lambda alpha, beta: (alpha, 0.0, beta)),
    "WaldRV": (stats.invgauss, lambda mu, lam, shift: (mu / lam, shift, lam)),
    "ParetoRV": (stats.pareto, lambda alpha, least: (alpha, 0.0, least)),
    "BetaRV": (stats.beta, lambda alpha, beta: (alpha, beta, 0.0, 1.0)),
    "UniformRV": (stats.uniform, lambda low, high: (low, high - low)),
    "PoissonRV": (stats.poisson, lambda mu: (mu,)),
    "NegBinomialRV": (stats.nbinom, lambda n, p: (n, p)),
    "BinomialRV": (stats.binom, lambda n, p: (np.floor(n), p)),
    "BernoulliRV": (stats.bernoulli, lambda p: (p,)),
    "GeometricRV": (stats.geom, lambda p: (p,)),
}


class Law(ABC):
    """A family. Parameters that it does not allow give NaN."""

    @property
    @abstractmethod
    def is_discrete(self) -> bool:
        """Whether its values are whole numbers, and `logpdf` is a log probability."""

    @property
    def is_signed(self) -> bool:
        """Whether its values are whole numbers that may be negative."""
        return False

    @abstractmethod
    def logpdf(self, p: Parameters, y: Array) -> Array: ...

    @abstractmethod
    def cdf(self, p: Parameters, y: Array) -> Array: ...

    @abstractmethod
    def sf(self, p: Parameters, y: Array) -> Array: ...

    @abstractmethod
    def ppf(self, p: Parameters, q: Any) -> Array: ...

    @abstractmethod
    def moments(self, p: Parameters) -> tuple[Array, Array]:
        """The mean and the variance. They are infinite or NaN where they do not exist."""

    @property
    def parts(self) -> Sequence["Law"]:
        """The laws that it mixes, or else itself."""
        return [self]

    def from_uniform(self, p: Parameters, first: Array, second: Array) -> Array:
        """Values of y, from two independent uniform ones."""
        return self.ppf(p, first)

    def expected(self, p: Parameters, function: Callable[[Array], Array]) -> Array:
        """The mean of a function of a continuous y."""
        return _integral(lambda q: function(self.ppf(p, q)))

    def clipped_moments(self, p: Parameters, lower: float, upper: float) -> tuple[Array, Array]:
        """`moments` of a continuous y that stops at these bounds."""
        below = self.cdf(p, np.array(lower)) if np.isfinite(lower) else np.zeros(1)
        above = self.sf(p, np.array(upper)) if np.isfinite(upper) else np.zeros(1)
        if not (below.any() or above.any()):
            return self.moments(p)
        inside = np.maximum(1 - below - above, 0.0)
        ends = [(w, end) for w, end in ((below, lower), (above, upper)) if np.isfinite(end)]

        def quantile(q: float) -> Array:
            return np.clip(
                self.ppf(p, np.clip(below + q * inside, 1e-300, 1 - 2e-16)), lower, upper
            )

        centre = quantile(0.5)
        first, second = inside * _integral(lambda q: _powers(quantile(q) - centre))
        for weight, end in ends:
            first, second = [first, second] + weight * _powers(end - centre)
        return self.with_tails(p, centre + first, second - first**2, lower, upper)

    def with_tails(
        self, p: Parameters, mean: Array, variance: Array, lower: Any, upper: Any
    ) -> tuple[Array, Array]:
        """Moments between bounds, made infinite where a tail beyond quadrature's reach does so."""
        whole_mean, whole_variance = self.moments(p)
        if np.isfinite(whole_variance).all():
            return mean, np.maximum(variance, 0.0)
        rising = np.isinf(upper)
        falling = np.isinf(lower) & (self.cdf(p, np.array(-1e12)) > 0)
        endless = np.where(rising, np.inf, 0.0) + np.where(falling, -np.inf, 0.0)
        is_open = rising | falling
        return (
            np.where(is_open & ~np.isfinite(whole_mean), endless, mean),
            np.where(is_open & ~np.isfinite(whole_variance), np.inf, np.maximum(variance, 0.0)),
        )


def _integral(function: Callable[[float], Array]) -> Array:
    return np.asarray(sum(w * function(q) for q, w in zip(_LEVELS, _WEIGHTS, strict=True)))


def _powers(distance: Array) -> Array:
    return np.array([distance, distance**2])


def whole_quantile(law: Law, p: Parameters, q: Any) -> Array:
    """The least whole number whose CDF reaches `q`, by bisection within Cantelli's bounds."""
    low, high = bracket(*law.moments(p), q)
    is_valid = ~np.isnan(law.cdf(p, np.zeros(1)))
    least = -(2.0**52) if law.is_signed else 0.0
    low = np.floor(np.where(is_valid & (low > least), low, least * is_valid))
    high = np.where(is_valid, np.ceil(np.where(high < 2**52, high, 2**52)), low)
    while (low < high).any():
        is_wide = (low >= 0) & (high > 4 * low + 4)
        middle = np.floor(np.where(is_wide, np.sqrt(np.abs((low + 1) * high)), (low + high) / 2))
        is_enough = law.cdf(p, middle) >= q
        low = np.where(is_enough, low, np.minimum(middle + 1, high))
        high = np.where(is_enough, middle, high)
    return np.where(is_valid, high, np.nan)


def bracket(mean: Array, variance: Array, q: Any) -> tuple[Array, Array]:
    """Values between which the `q` quantile of any distribution with these moments lies."""
    return mean - np.sqrt(variance * (1 - q) / q), mean + np.sqrt(variance * q / (1 - q))


@dataclass(frozen=True)
class Listed(Law):
    """A family whose functions and moments SciPy has in closed form."""

    name: str
    slots: tuple[int, ...]

    @property
    def family(self) -> Any:
        return LISTED[self.name][0]

    @property
    def is_discrete(self) -> bool:
        return isinstance(self.family, stats.rv_discrete)

    def arguments(self, p: Parameters) -> tuple:
        """SciPy's."""
        return LISTED[self.name][1](*(p[slot] for slot in self.slots))

    def logpdf(self, p: Parameters, y: Array) -> Array:
        method = self.family.logpmf if self.is_discrete else self.family.logpdf
        return np.asarray(method(y, *self.arguments(p)))

    def cdf(self, p: Parameters, y: Array) -> Array:
        return np.asarray(self.family.cdf(y, *self.arguments(p)))

    def sf(self, p: Parameters, y: Array) -> Array:
        return np.asarray(self.family.sf(y, *self.arguments(p)))

    def ppf(self, p: Parameters, q: Any) -> Array:
        return whole_quantile(self, p, q) if self.is_discrete else self._scaled("ppf", p, q)

    def isf(self, p: Parameters, q: Any) -> Array:
        """The value that a continuous y exceeds with probability `q`."""
        return self._scaled("isf", p, q)

    def _scaled(self, method: str, p: Parameters, q: Any) -> Array:
        # Rows often share their shapes, and then a costly inverse is found once for them all.
        *shapes, loc, scale = self.arguments(p)
        return np.where(scale > 0, loc + scale * getattr(self.family, method)(q, *shapes), np.nan)

    def moments(self, p: Parameters) -> tuple[Array, Array]:
        if self.is_discrete:
            mean, variance = self.family.stats(*self.arguments(p), moments="mv")
            return mean, variance
        *shapes, loc, scale = self.arguments(p)
        mean, variance = self.family.stats(*shapes, moments="mv")
        scale = np.where(scale > 0, scale, np.nan)
        lacks_mean = ~np.isfinite(mean) & ~np.isnan(self.family.support(*shapes)[0])
        is_two_sided = np.isinf(self.family.support(*shapes)[0])
        mean = np.where(lacks_mean, np.where(is_two_sided, np.nan, np.inf), mean)
        return loc + scale * mean, scale**2 * np.where(lacks_mean, np.inf, variance)


@dataclass(frozen=True)
class Truncated(Law):
    """A continuous family, given that y lies between two bounds."""

    base: Listed
    lower: int
    upper: int

    is_discrete = False

    def _between(self, p: Parameters, low: Array, high: Array) -> Array:
        """The base's probability, from whichever tail keeps its digits."""
        below = self.base.cdf(p, low)
        from_left = self.base.cdf(p, high) - below
        if (below < 0.999).all():
            return from_left
        return np.where(below < 0.999, from_left, self.base.sf(p, low) - self.base.sf(p, high))

    def _mass(self, p: Parameters) -> Array:
        return self._between(p, p[self.lower], p[self.upper])

    def logpdf(self, p: Parameters, y: Array) -> Array:
        is_outside = (y < p[self.lower]) | (y > p[self.upper])
        return np.where(is_outside, -np.inf, self.base.logpdf(p, y) - np.log(self._mass(p)))

    def cdf(self, p: Parameters, y: Array) -> Array:
        y = np.clip(y, p[self.lower], p[self.upper])
        return self._between(p, p[self.lower], y) / self._mass(p)

    def sf(self, p: Parameters, y: Array) -> Array:
        y = np.clip(y, p[self.lower], p[self.upper])
        return self._between(p, y, p[self.upper]) / self._mass(p)

    def _quantiles(self, p: Parameters) -> Callable[[Any], Array]:
        mass = self._mass(p)
        below = self.base.cdf(p, p[self.lower])
        above = self.base.sf(p, p[self.upper])

        def quantile(q: Any) -> Array:
            level = below + q * mass
            y = self.base.ppf(p, level)
            if (level > 0.999).any():
                y = np.where(level > 0.999, self.base.isf(p, above + (1 - q) * mass), y)
            return np.asarray(np.clip(y, p[self.lower], p[self.upper]))

        return quantile

    def ppf(self, p: Parameters, q: Any) -> Array:
        return self._quantiles(p)(q)

    def moments(self, p: Parameters) -> tuple[Array, Array]:
        quantile = self._quantiles(p)
        centre = quantile(0.5)
        first, second = _integral(lambda q: _powers(quantile(q) - centre))
        ends = p[self.lower], p[self.upper]
        return self.base.with_tails(p, centre + first, second - first**2, *ends)


@dataclass(frozen=True)
class Point(Law):
    """A count that is certain, as the zero of a zero-inflated family is."""

    slot: int
    is_signed: bool = False

    is_discrete = True

    def logpdf(self, p: Parameters, y: Array) -> Array:
        return np.where(y == p[self.slot], 0.0, -np.inf)

    def cdf(self, p: Parameters, y: Array) -> Array:
        return np.asarray(y >= p[self.slot], float)

    def sf(self, p: Parameters, y: Array) -> Array:
        return np.asarray(y < p[self.slot], float)

    def ppf(self, p: Parameters, q: Any) -> Array:
        return np.asarray(p[self.slot] + np.zeros(np.shape(q)))

    def moments(self, p: Parameters) -> tuple[Array, Array]:
        return p[self.slot], np.zeros((1, 1))


@dataclass(frozen=True)
class Mixed(Law):
    """A finite mixture. Each of its `laws` has a slot of `weights`."""

    laws: tuple[Law, ...]
    weights: tuple[int, ...]

    @property
    def is_discrete(self) -> bool:
        return self.laws[0].is_discrete

    @property
    def is_signed(self) -> bool:
        return any(law.is_signed for law in self.laws)

    @property
    def parts(self) -> Sequence[Law]:
        return [part for law in self.laws for part in law.parts]

    def _average(self, p: Parameters, each: Sequence[Array]) -> Array:
        pairs = zip(self.weights, each, strict=True)
        return np.asarray(sum(p[slot] * values for slot, values in pairs))

    def logpdf(self, p: Parameters, y: Array) -> Array:
        total = np.array(-np.inf)
        for law, slot in zip(self.laws, self.weights, strict=True):
            total = np.logaddexp(total, np.log(p[slot]) + law.logpdf(p, y))
        return total

    def cdf(self, p: Parameters, y: Array) -> Array:
        return self._average(p, [law.cdf(p, y) for law in self.laws])

    def sf(self, p: Parameters, y: Array) -> Array:
        return self._average(p, [law.sf(p, y) for law in self.laws])

    def ppf(self, p: Parameters, q: Any) -> Array:
        if self.is_discrete:
            return whole_quantile(self, p, q)
        each = np.array(np.broadcast_arrays(*(law.ppf(p, q) for law in self.laws)))
        low = each.min(axis=0)
        high = each.max(axis=0)
        for _ in range(40):
            middle = (low + high) / 2
            is_enough = self.cdf(p, middle) >= q
            low = np.where(is_enough, low, middle)
            high = np.where(is_enough, middle, high)
        return high

    def from_uniform(self, p: Parameters, first: Array, second: Array) -> Array:
        values = np.array(np.nan)
        start = np.zeros(1)
        for law, slot in zip(self.laws, self.weights, strict=True):
            within = (second - start) / p[slot]
            values = np.where(second >= start, law.from_uniform(p, first, within), values)
            start = start + p[slot]
        return values

    def expected(self, p: Parameters, function: Callable[[Array], Array]) -> Array:
        return self._average(p, [law.expected(p, function) for law in self.laws])

    def _pooled(self, p: Parameters, each: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
        mean = self._average(p, [own for own, _ in each])
        spreads = [
            np.where(np.isinf(variance), np.inf, variance + (own - mean) ** 2)
            for own, variance in each
        ]
        is_endless = sum(np.isinf(spread) for spread in spreads)
        return mean, np.where(is_endless, np.inf, self._average(p, spreads))

    def moments(self, p: Parameters) -> tuple[Array, Array]:
        return self._pooled(p, [law.moments(p) for law in self.laws])

    def clipped_moments(self, p: Parameters, lower: float, upper: float) -> tuple[Array, Array]:
        return self._pooled(p, [law.clipped_moments(p, lower, upper) for law in self.laws])
