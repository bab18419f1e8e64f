"""A monotone warp of the probit scale, and the distributions that it gives.

    F(y) = Φ(T(z)),  z = (y - loc) / scale,  T'(z) = Σⱼ cⱼ Bⱼ(z),  T(0) = 0

The slopes cⱼ are positive, and the Bⱼ are differences of logistic steps that sum to one. So T
rises, `loc` is the median, and equal slopes of one give a Gaussian.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.families.shared.interval_probability import FAR, normal_cells
from uqzoo.native import simd, simd_math
from uqzoo.native.elementary import LOG_ROOT_TWO_PI, exp, kernel, log

KNOTS = np.linspace(-2.25, 2.25, 7)
WIDTH = 0.3
SLOPES = len(KNOTS) + 1
#: The log slopes are held within this distance of zero.
MOST_LOG_SLOPE = 15.0
AT_ZERO = np.logaddexp(0, -KNOTS / WIDTH)
AT_KNOT = np.exp(KNOTS / WIDTH)
_SHARES_AT_ZERO = -np.diff(special.expit(-KNOTS / WIDTH), prepend=1, append=0)
#: The quadrature's finest spacing, and the value of T beyond which no mass is left.
_FINEST = 0.025
_FARTHEST = 8.0
_LANES = simd.BYTES // 8


@kernel
def _steps(z: Array, ramps: Array, steps: Array) -> None:
    """Fill row k with the k-th logistic step at z, and with its integral from zero. Row 0 is 1."""
    # One exponential serves every knot. Row 0 is used as scratch space until the end.
    falling = ramps[0]
    rising = steps[0]
    for i in range(len(z)):
        falling[i] = exp(-min(max(z[i] / WIDTH, -90.0), 90.0))
        rising[i] = 1 / falling[i]
    for k in range(1, SLOPES):
        ramp = ramps[k]
        step = steps[k]
        knot = KNOTS[k - 1]
        zero = AT_ZERO[k - 1]
        up = AT_KNOT[k - 1]
        down = 1 / AT_KNOT[k - 1]
        for i in range(len(z)):
            a = (z[i] - knot) / WIDTH
            small = min(falling[i] * up, rising[i] * down)
            ramp[i] = WIDTH * ((a if a > 0 else 0.0) + log(1 + small) - zero)
            step[i] = (1.0 if a > 0 else small) / (1 + small)
    for i in range(len(z)):
        falling[i] = z[i]
        rising[i] = 1.0


@kernel
def _combine(jumps: Array, basis: Array, out: Array) -> None:
    for i in range(len(out)):
        total = 0.0
        for k in range(SLOPES):
            total += jumps[k, i] * basis[k, i]
        out[i] = total


@kernel
def _jumps(slopes: Array, jumps: Array) -> None:
    """The change of slope at each step, as steps x draws, from draws x slopes."""
    for i in range(len(slopes)):
        jumps[0, i] = slopes[i, 0]
        for k in range(1, SLOPES):
            jumps[k, i] = slopes[i, k] - slopes[i, k - 1]


@kernel
def warp(z: Array, slopes: Array) -> tuple[Array, Array]:
    """T and T' for rows x draws of z. `slopes` has those rows, or one row that serves all."""
    value = np.empty(z.shape)
    slope = np.empty(z.shape)
    size = z.shape[1]
    jumps = np.empty((SLOPES, size))
    ramps = np.empty((SLOPES, size))
    steps = np.empty((SLOPES, size))
    for row in range(len(z)):
        if row < len(slopes):
            _jumps(slopes[row], jumps)
        _steps(z[row], ramps, steps)
        _combine(jumps, ramps, value[row])
        _combine(jumps, steps, slope[row])
    return value, slope


@kernel
def unwarp(target: Array, slopes: Array) -> Array:
    """The z at which T is `target`, by Newton's method within a bracket."""
    z = np.empty(target.shape)
    size = target.shape[1]
    low = np.empty(size)
    high = np.empty(size)
    for row in range(len(z)):
        slope_row = min(row, len(slopes) - 1)
        for i in range(size):
            least = most = slopes[slope_row, i, 0]
            for k in range(1, SLOPES):
                least = min(least, slopes[slope_row, i, k])
                most = max(most, slopes[slope_row, i, k])
            first = target[row, i] / least
            second = target[row, i] / most
            low[i] = min(first, second)
            high[i] = max(first, second)
            z[row, i] = second
        for attempt in range(100):
            value, slope = warp(z[row : row + 1], slopes[slope_row : slope_row + 1])
            worst = 0.0
            for i in range(size):
                here = z[row, i]
                miss = value[0, i] - target[row, i]
                if abs(miss) > 1e-11:
                    if miss < 0:
                        low[i] = here
                    else:
                        high[i] = here
                    following = here - miss / slope[0, i]
                    # Every eighth step bisects, in case Newton's steps cycle.
                    inside = low[i] <= following <= high[i] and attempt % 8 != 7
                    z[row, i] = following if inside else (low[i] + high[i]) / 2
                    worst = max(worst, abs(miss))
            if worst == 0:
                break
    return z


@kernel
def _nodes(slopes: Array) -> tuple[Array, Array]:
    """Nodes z and their weights, for the trapezoid rule in u where z = `core` sinh u.

    They serve all the draws x slopes given. The positive ones are first, and each half runs out
    from zero. The steps' width limits how fast T can grow away from zero. So no spacing need be
    finer than `_FINEST`, and a spike at zero is met by a narrower core.
    """
    least = np.inf
    most = 0.0
    at_zero = 0.0
    for i in range(len(slopes)):
        central = 0.0
        for k in range(SLOPES):
            least = min(least, slopes[i, k])
            most = max(most, slopes[i, k])
            central += slopes[i, k] * _SHARES_AT_ZERO[k]
        at_zero = max(at_zero, central)
    spacing = min(0.09, 0.4 / most)
    core = 2.5
    if not spacing >= _FINEST:
        spacing = _FINEST
        core = min(core, 0.5 / (spacing * at_zero))
    reach = np.arcsinh(_FARTHEST / (least * core))
    half = int((reach if reach < 40 else 40) / spacing) + 2
    z = np.empty(2 * half)
    weights = np.empty(2 * half)
    for node in range(half):
        growth = np.exp((node + 0.5) * spacing)
        z[node] = core * (growth - 1 / growth) / 2
        z[half + node] = -z[node]
        weights[node] = weights[half + node] = growth + 1 / growth
    return z, weights


@kernel
def _integrate(jumps: Array, z: Array, weights: Array, table: Array, sums: Array) -> None:
    """For a draw in each lane, sum the density times 1, z, z², z³ and its log, up to constants.

    `table` holds the ramps and then the steps, at each node.
    """
    zero = simd.zeros(jumps)
    one = simd_math.fill(zero, 1.0)
    farthest = simd_math.fill(zero, _FARTHEST**2)
    mass = first = second = third = logs = zero
    half = len(z) // 2
    for start in range(0, len(z), half):
        for node in range(start, start + half):
            value = slope = zero
            for k in range(SLOPES):
                jump = simd.load(jumps, k * _LANES)
                value += jump * simd.spread(table, k * len(z) + node)
                slope += jump * simd.spread(table, (SLOPES + k) * len(z) + node)
            square = value * value
            if simd.total(simd_math.where_less(square, farthest, one, zero)) == 0:
                break
            exponent = square * simd_math.fill(zero, -0.5)
            density = simd.spread(weights, node) * slope * simd_math.exp(exponent)
            density = simd_math.where_less(square, farthest, density, zero)
            here = simd.spread(z, node)
            mass += density
            first += density * here
            second += density * here * here
            third += density * here * here * here
            logs += density * (simd_math.log(slope) + exponent)
    simd.store(sums, 0, mass)
    simd.store(sums, _LANES, first)
    simd.store(sums, 2 * _LANES, second)
    simd.store(sums, 3 * _LANES, third)
    simd.store(sums, 4 * _LANES, logs)


@kernel
def moments(slopes: Array) -> Array:
    """The mean, variance, skewness and entropy of z, as 4 x rows x draws."""
    rows, size = slopes.shape[:2]
    result = np.empty((4, rows, size))
    jumps = np.zeros((SLOPES, _LANES))
    sums = np.empty((5, _LANES))
    for row in range(rows):
        z, weights = _nodes(slopes[row])
        table = np.empty((2, SLOPES, len(z)))
        _steps(z, table[0], table[1])
        for start in range(0, size, _LANES):
            draws = min(_LANES, size - start)
            _jumps(slopes[row, start : start + draws], jumps)
            _integrate(jumps, z, weights, table, sums)
            for i in range(draws):
                mean = sums[1, i] / sums[0, i]
                variance = sums[2, i] / sums[0, i] - mean * mean
                third = sums[3, i] / sums[0, i] - mean * (3 * variance + mean * mean)
                result[0, row, start + i] = mean
                result[1, row, start + i] = variance
                result[2, row, start + i] = third / (variance * np.sqrt(variance))
                result[3, row, start + i] = LOG_ROOT_TWO_PI - sums[4, i] / sums[0, i]
    return result


@kernel
def warped_interval_logp(
    loc: Array, log_scale: Array, g: Array, ends: Array
) -> tuple[float, Array, Array, Array]:
    """The log probability that each y lies between its two `ends`, and its gradients."""
    rows = len(loc)
    block = 128
    logp = 0.0
    by_loc = np.zeros(rows)
    by_log_scale = np.zeros(rows)
    by_g = np.zeros((SLOPES, rows))
    slopes = np.zeros((SLOPES, block))
    jumps = np.zeros((SLOPES, block))
    inverse = np.zeros(block)
    ramps = np.zeros((2, SLOPES + 1, block))
    steps = np.zeros((2, SLOPES + 1, block))
    z = np.zeros((2, block))
    value = np.zeros((2, block))
    slope = np.zeros((2, block))
    by_ends = np.zeros((2, block))
    for first in range(0, rows, block):
        size = min(block, rows - first)
        for k in range(SLOPES):
            logs = g[k, first:]
            c = slopes[k]
            jump = jumps[k]
            before = slopes[k - 1]
            has_before = 1.0 if k > 0 else 0.0
            for i in range(size):
                c[i] = exp(min(max(logs[i], -MOST_LOG_SLOPE), MOST_LOG_SLOPE))
            for i in range(size):
                jump[i] = c[i] - has_before * before[i]
        locs = loc[first:]
        log_scales = log_scale[first:]
        for i in range(size):
            inverse[i] = exp(-log_scales[i])
        for side in range(2):
            here = z[side, :size]
            end = ends[side, first:]
            for i in range(size):
                here[i] = min(max((end[i] - locs[i]) * inverse[i], -FAR), FAR)
            _steps(here, ramps[side], steps[side])
            _combine(jumps, ramps[side], value[side, :size])
            _combine(jumps, steps[side], slope[side, :size])
        logp += normal_cells(value[0, :size], value[1, :size], by_ends[0], by_ends[1])
        for side in range(2):
            out = by_loc[first:]
            out_log = by_log_scale[first:]
            by_value = by_ends[side]
            for i in range(size):
                out[i] -= by_value[i] * slope[side, i] * inverse[i]
                out_log[i] -= by_value[i] * slope[side, i] * z[side, i]
            for k in range(SLOPES):
                out = by_g[k, first:]
                c = slopes[k]
                ramp = ramps[side, k]
                next_ramp = ramps[side, k + 1]
                for i in range(size):
                    out[i] += by_value[i] * c[i] * (ramp[i] - next_ramp[i])
    return logp, by_loc, by_log_scale, by_g


class _Moments(NamedTuple):
    """Those of z, each as rows x draws."""

    mean: Array
    variance: Array
    skewness: Array
    entropy: Array


@dataclass(frozen=True)
class Warped:
    """The components F(y) = Φ(T((y - loc) / scale)). `slopes` is rows x draws x 8."""

    loc: Array
    scale: Array
    slopes: Array

    @cached_property
    def _slopes(self) -> Array:
        return np.ascontiguousarray(self.slopes)

    @cached_property
    def _moments(self) -> _Moments:
        return _Moments(*moments(self._slopes))

    def _warp(self, y: Array) -> tuple[Array, Array]:
        return warp(
            np.ascontiguousarray(np.clip((y - self.loc) / self.scale, -1e100, 1e100)), self._slopes
        )

    def mean(self) -> Array:
        return np.asarray(self.loc + self.scale * self._moments.mean)

    def variances(self) -> tuple[Array, Array]:
        return self.scale**2 * self._moments.variance, np.zeros((1, 1))

    def skewness(self) -> Array:
        return np.asarray(self._moments.skewness)

    def entropies(self) -> tuple[Array, Array]:
        return np.log(self.scale) + self._moments.entropy, np.zeros((1, 1))

    def logpdf(self, y: Array) -> Array:
        value, slope = self._warp(y)
        return np.asarray(np.log(slope / self.scale) - value**2 / 2 - LOG_ROOT_TWO_PI)

    def probit(self, y: Array) -> Array:
        return np.where(np.isinf(y), y, self._warp(y)[0])

    def cdf(self, y: Array) -> Array:
        return np.asarray(special.ndtr(self._warp(y)[0]))

    def sf(self, y: Array) -> Array:
        return np.asarray(special.ndtr(-self._warp(y)[0]))

    def ppf(self, q: Array | float) -> Array:
        target = np.array(special.ndtri(q) + np.zeros(self.loc.shape), order="C")
        return np.asarray(self.loc + self.scale * unwarp(target, self._slopes))

    def resolution(self) -> Array:
        return np.asarray(self.scale / np.maximum(self.slopes.max(axis=2), 2.0))
