"""Families that are known only by PyMC's `logp`, and perhaps `logcdf`: sums and quadrature."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array, chunks
from uqzoo.base.errors import InputError
from uqzoo.foreign.laws import Law, Parameters, whole_quantile

#: A function of parameters and values of y, which broadcast as rows x draws x nodes.
type Score = Callable[[Parameters, Array], Array]

#: What is found once for each distribution, and then kept among its parameters.
FOUND = ("mean", "variance", "lower", "upper", "centre", "width")
#: The distributions that are tabulated together.
_BLOCK = 2000
#: How far the total probability may be from one.
_TOLERANCE = 0.01
_MOST_COUNT = 2**17
# A density is tabulated at centre + width sinh(1.5 sinh s), which reaches 1e19 widths.
_STEP = 0.05
_S = _STEP * np.arange(-82, 83)
_OFFSETS = np.sinh(1.5 * np.sinh(_S))
_STRETCHES = np.cosh(1.5 * np.sinh(_S)) * 1.5 * np.cosh(_S)


@dataclass(frozen=True, eq=False)
class Scored(Law):
    """What both kinds share. `anchors` are a few values that y had in training."""

    name: str
    slots: tuple[int, ...]
    logp: Score
    logcdf: Score | None
    anchors: Array

    def logpdf(self, p: Parameters, y: Array) -> Array:
        return self.logp(p, np.atleast_2d(y)[..., None])[..., 0]

    def cdf(self, p: Parameters, y: Array) -> Array:
        if self.logcdf is None:
            return self._by_block(p, y, lambda own, at: self._tails(own, at)[0])
        return np.exp(self._logcdf(p, y))

    def sf(self, p: Parameters, y: Array) -> Array:
        if self.logcdf is None:
            return self._by_block(p, y, lambda own, at: self._tails(own, at)[1])
        return -np.expm1(self._logcdf(p, y))

    def _logcdf(self, p: Parameters, y: Array) -> Array:
        assert self.logcdf is not None
        y = np.atleast_2d(y)
        inside = np.minimum(self.logcdf(p, y[..., None])[..., 0], 0.0)
        return np.where(np.isinf(y), np.minimum(y, 0.0), inside)

    def moments(self, p: Parameters) -> tuple[Array, Array]:
        found = self.found(p)
        return found[0], found[1]

    def found(self, p: Parameters) -> Array:
        """`FOUND` x rows x draws."""
        if (self, FOUND[0]) in p:
            return np.array([p[self, name] for name in FOUND])
        return np.concatenate([self._find(own) for own, _ in self._blocks(p)], axis=1)

    def _find(self, p: Parameters) -> Array:
        raise NotImplementedError

    def _tails(self, p: Parameters, y: Array) -> tuple[Array, Array]:
        """The probabilities of at most `y`, and of more."""
        raise NotImplementedError

    def _blocks(self, p: Parameters) -> Iterator[tuple[Parameters, Any]]:
        """Its own parameters for a few rows at a time, and those rows."""
        keys = [key for key in (*self.slots, *((self, name) for name in FOUND)) if key in p]
        rows, draws = np.broadcast_shapes((1, 1), *(p[key].shape for key in keys))
        for index in chunks(rows, max(_BLOCK // draws, 1)):
            own = {key: p[key] if len(p[key]) == 1 else p[key][index] for key in keys}
            yield own, slice(None) if rows == 1 else index

    def _by_block(self, p: Parameters, y: Any, function: Score) -> Array:
        y = np.atleast_2d(y)
        each = [function(own, y if len(y) == 1 else y[index]) for own, index in self._blocks(p)]
        return np.concatenate(each)

    def _shape(self, p: Parameters) -> tuple[int, ...]:
        return np.broadcast_shapes((1, 1), *(p[slot].shape for slot in self.slots))

    def _power(self, p: Parameters, far: Array) -> Array:
        """The power of the distance by which the tail's probability falls, `far` away."""
        near, further = np.moveaxis(self.logp(p, far[..., None] * [1.0, 2.0]), 2, 0)
        return np.where(further > -np.inf, (near - further) / np.log(2) - 1, np.inf)

    def _check_total(self, total: Array) -> None:
        """No probability at all comes of parameters that are not allowed, and gives NaN."""
        wrong = total[(np.abs(total - 1) > _TOLERANCE) & (total > 0)]
        if len(wrong):
            raise InputError(
                f"The probabilities of {self.name} add up to {wrong[0]:.3g}, as far as they can be "
                "summed. Its logp must be a whole density, with its constants and no weights. "
                "Write one that has separate peaks as a pm.Mixture."
            )


class ScoredCounts(Scored):
    """Whole numbers from zero up."""

    is_discrete = True

    def _least(self, p: Parameters) -> int:
        """The value at which sums begin."""
        return 0

    def _terms(self, p: Parameters) -> Iterator[tuple[Array, Array]]:
        """Runs of counts without end, and their probabilities."""
        start = self._least(p)
        while start < _MOST_COUNT:
            k = np.arange(start, start + min(max(abs(start) // 2, 16), 1024), dtype=float)
            yield k, np.exp(self.logp(p, k[None, None]))
            start += len(k)

    def _find(self, p: Parameters) -> Array:
        power = self._power(p, np.full((1, 1), 1e8))
        sums = np.zeros((3, *self._shape(p)))
        orders = np.arange(3.0)[:, None, None]
        for k, terms in self._terms(p):
            sums += np.moveaxis(terms @ k[:, None] ** np.arange(3), 2, 0)
            if (end := k[-1] + 0.5) < 0:
                continue
            # What is left of a tail that falls as a power
            rest = terms[..., -1] * (k[-1] / end) ** np.minimum(power + 1, 50) * end ** (orders + 1)
            rest = np.where(power > orders + 1e-3, rest / (power - orders), np.inf)
            left = 1 - sums[0]
            if not ((left > 1e-10) & (np.abs(left - rest[0]) > 1e-7 * (power < 10))).any():
                break
        total, mean, square = sums + rest
        self._check_total(total)
        variance = np.where(np.isinf(square), np.inf, np.maximum(square - mean**2, 0.0))
        moments = np.where(total > 0, [mean, variance], np.nan)
        return np.concatenate([moments, np.zeros((len(FOUND) - 2, *total.shape))])

    def _tails(self, p: Parameters, y: Array) -> tuple[Array, Array]:
        below = np.zeros(np.broadcast_shapes(self._shape(p), y.shape))
        total = np.zeros(self._shape(p))
        for k, terms in self._terms(p):
            sums = total[..., None] + terms.cumsum(axis=2)
            place = np.clip(np.nan_to_num(y - k[0]), 0, len(k) - 1).astype(int)
            place = np.broadcast_to(place, below.shape)[..., None]
            below = np.where(y >= k[0], np.take_along_axis(sums, place, 2)[..., 0], below)
            total = sums[..., -1]
            if not ((y > k[-1]) & (total < 1 - 1e-12)).any():
                break
        below = np.where((y > k[-1]) & (total > 1 - 1e-9), 1.0, np.minimum(below, 1.0))
        return below, 1 - below

    def ppf(self, p: Parameters, q: Any) -> Array:
        found = {(self, name): each for name, each in zip(FOUND, self.found(p), strict=True)}
        return whole_quantile(self, {**p, **found}, q)


class ScoredIntegers(ScoredCounts):
    """Whole numbers of either sign."""

    is_signed = True

    def _least(self, p: Parameters) -> int:
        """Below every distribution's mode, where what is left is too little to count."""
        start = min(int(self.anchors[0]), 0) - 16
        while start > -_MOST_COUNT:
            below, here = np.moveaxis(self.logp(p, np.array([[[start - 1.0, start]]])), 2, 0)
            if not ((here > -30) | (below > here)).any():
                return start
            start *= 2
        raise InputError(
            f"The probabilities of {self.name} reach too far below zero to be summed. Observe y "
            "through a continuous distribution."
        )


class ScoredDensity(Scored):
    """Real numbers. The density is tabulated around its peak, on a scale that has no bounds."""

    is_discrete = False

    def _find(self, p: Parameters) -> Array:
        start = self._likeliest(p)
        lower = self._end(p, start, -1)
        upper = self._end(p, start, 1)
        t = np.nan_to_num(_unbounded(start, lower, upper))
        t = np.where(np.isinf(lower) & np.isinf(upper), t, np.clip(t, -30, 30))
        centre, width = peak(lambda t: self._on_line(p, t, lower, upper)[1], t, 1 + np.abs(t) / 10)
        y, masses = self._table(p, lower, upper, centre, width)
        total = masses.sum(axis=2)
        self._check_total(total)
        mean = (masses * y).sum(axis=2) / total
        variance = (masses * (y - mean[..., None]) * (y - mean[..., None])).sum(axis=2) / total
        for sign in (-1, 1):
            power = self._power(p, sign * 1e15 * (1 + np.abs(start) + width))
            mean = mean + np.where(power > 1.001, 0.0, sign * np.inf)
            variance = np.where(power > 2.001, variance, np.inf)
        return np.array([mean, variance, lower, upper, centre, width])

    def _likeliest(self, p: Parameters) -> Array:
        """A value of y that each distribution allows, from among some guesses."""
        sizes = 10.0 ** np.arange(-6, 9)
        guesses = [*self.anchors, *sizes, *-sizes, *(p[slot] for slot in self.slots[:8])]
        y = np.stack([np.broadcast_to(guess, self._shape(p)) for guess in guesses], axis=2)
        scores = self.logp(p, y)
        best = np.where(np.isfinite(scores), scores, -np.inf).argmax(axis=2)
        return np.take_along_axis(y, best[..., None], 2)[..., 0]

    def _end(self, p: Parameters, start: Array, sign: int) -> Array:
        """The last number on one side at which the density is not zero, or else an infinite one."""
        far = sign * 1e12 * (1 + np.abs(start))
        is_open = self.logpdf(p, far) > -np.inf
        inside = _ranks(start)
        outside = _ranks(far)
        for _ in range(0 if is_open.all() else 64):  # halving the count of floats finds it exactly
            middle = (inside >> 1) + (outside >> 1) + (inside & outside & 1)
            is_inside = self.logpdf(p, _ranks(middle, back=True)) > -np.inf
            inside = np.where(is_inside, middle, inside)
            outside = np.where(is_inside, outside, middle)
        return np.where(is_open, sign * np.inf, _ranks(inside, back=True))

    def _on_line(self, p: Parameters, t: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
        """The y at each t, which is rows x draws x nodes, and the log density of t."""
        y, log_slope = _bounded(t, lower[..., None], upper[..., None])
        scores = self.logp(p, y) + log_slope
        is_used = np.isfinite(scores) & (np.abs(y) < 1e150)
        return np.where(is_used, y, 0.0), np.where(is_used, scores, -np.inf)

    def _table(
        self, p: Parameters, lower: Array, upper: Array, centre: Array, width: Array
    ) -> tuple[Array, Array]:
        """The nodes, and the probability that each stands for."""
        y, scores = self._on_line(p, centre[..., None] + width[..., None] * _OFFSETS, lower, upper)
        return y, np.exp(scores) * (width[..., None] * _STRETCHES * _STEP)

    def _cumulative(self, p: Parameters) -> tuple[Array, Array, Array]:
        """The frame of the table, its probabilities, and the CDF at its nodes."""
        frame = self.found(p)[2:]
        masses = self._table(p, *frame)[1]
        masses /= masses.sum(axis=2, keepdims=True)
        # The trapezoid rule, with the correction of Euler and Maclaurin
        return frame, masses, masses.cumsum(axis=2) - masses / 2 - np.gradient(masses, axis=2) / 12

    def _tails(self, p: Parameters, y: Array) -> tuple[Array, Array]:
        (lower, upper, centre, width), masses, sums = self._cumulative(p)
        t = _unbounded(np.clip(y, lower, upper), lower, upper)
        place = (np.arcsinh(np.arcsinh((t - centre) / width) / 1.5) - _S[0]) / _STEP
        place = np.clip(np.nan_to_num(place), 0, len(_S) - 1 - 1e-9)
        left = place.astype(int)[..., None]
        x = place % 1
        (a, b), (slope_a, slope_b) = (
            [np.take_along_axis(table, left + k, 2)[..., 0] for k in (0, 1)]
            for table in (sums, masses)
        )
        # Hermite's cubic, through the CDF and its slope at the two nodes
        below = a + (b - a) * x**2 * (3 - 2 * x) + x * (1 - x) * (slope_a * (1 - x) - slope_b * x)
        below = np.clip(below, 0.0, 1.0)
        return below, 1 - below

    def ppf(self, p: Parameters, q: Any) -> Array:
        return self._by_block(p, q, self._quantile)

    def _quantile(self, p: Parameters, q: Array) -> Array:
        (lower, upper, centre, width), _, sums = self._cumulative(p)
        scores = special.ndtri(np.clip(np.maximum.accumulate(sums, axis=2), 1e-15, 1 - 1e-15))
        goal = special.ndtri(q)
        left = np.clip((scores < goal[..., None]).sum(axis=2, keepdims=True) - 1, 0, len(_S) - 2)
        a, b = (np.take_along_axis(scores, left + k, 2)[..., 0] for k in (0, 1))
        s = _S[left[..., 0]] + _STEP * np.clip((goal - a) / np.maximum(b - a, 1e-12), 0, 1)
        return _bounded(centre + width * np.sinh(1.5 * np.sinh(s)), lower, upper)[0]


def peak(
    log_density: Callable[[Array], Array], centre: Array, width: Array, steps: int = 40
) -> tuple[Array, Array]:
    """The mode and about the sd of each of many log densities, which take a last axis of nodes.

    A step to either side is taken if it climbs, and then grows. Otherwise a parabola through the
    three values gives the next centre and width.
    """
    for _ in range(steps):
        nodes = centre[..., None] + width[..., None] * [-1.0, 0.0, 1.0]
        left, here, right = np.moveaxis(np.maximum(log_density(nodes), -1e300), -1, 0)
        climbs = np.maximum(left, right) > here
        bend = np.maximum(2 * here - left - right, 1e-12)
        move = np.where(climbs, np.sign(right - left), (right - left) / (2 * bend) * (bend < 8))
        factor = np.where(climbs, np.where(bend < 1, 3.0, 0.7), np.clip(bend**-0.5, 0.15, 2.0))
        centre = centre + move * width
        width = width * factor
        if (~climbs & (np.abs(factor - 1) < 0.15)).all():
            break
    return centre, width


def _ranks(values: Array, back: bool = False) -> Array:
    """Integers in the order of these floats, with no gaps. `back` is the inverse."""
    bits = np.array(values, np.int64 if back else np.float64).view(np.int64)
    flipped = np.where(bits < 0, bits ^ np.int64(2**63 - 1), bits)
    return flipped.view(np.float64) if back else flipped


def _unbounded(y: Array, lower: Array, upper: Array) -> Array:
    """y itself, or the log of its distance from a bound, or its logit between two."""
    rise = np.where(np.isfinite(lower), np.log(y - lower), 0.0)
    fall = np.where(np.isfinite(upper), np.log(upper - y), 0.0)
    return np.where(np.isinf(lower) & np.isinf(upper), y, rise - fall)


def _bounded(t: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The inverse of `_unbounded`, and the log of its slope."""
    has_lower = np.isfinite(lower)
    has_upper = np.isfinite(upper)
    y = t
    log_slope = np.zeros(1)
    if (only := has_lower & ~has_upper).any():
        y, log_slope = np.where(only, lower + np.exp(t), y), np.where(only, t, log_slope)
    if (only := has_upper & ~has_lower).any():
        y, log_slope = np.where(only, upper - np.exp(-t), y), np.where(only, -t, log_slope)
    if (both := has_lower & has_upper).any():
        near = (upper - lower) * special.expit(-np.abs(t))
        y = np.where(both, np.where(t < 0, lower + near, upper - near), y)
        log_slope = np.where(both, np.log(near) - np.log1p(np.exp(-np.abs(t))), log_slope)
    return y, log_slope
