"""A monotone warp of the probit scale, and the distributions that it gives.

    F(y) = Φ(T(z)),  z = (y - loc) / scale,  T'(z) = Σⱼ cⱼ Bⱼ(z),  T(0) = 0

The slopes cⱼ are positive, and the Bⱼ are differences of logistic steps that sum to one. So T
rises, `loc` is the median, and equal slopes of one give a Gaussian.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.base.native import LOG_ROOT_TWO_PI, exp, kernel, log
from uqzoo.contract.likelihoods.cells import normal_cells
from uqzoo.contract.likelihoods.coarse import FAR

KNOTS, WIDTH = np.linspace(-2.25, 2.25, 7), 0.3
SLOPES = len(KNOTS) + 1
_AT_ZERO, _AT_KNOT = np.logaddexp(0, -KNOTS / WIDTH), np.exp(KNOTS / WIDTH)


@kernel
def _steps(z: Array, ramps: Array, steps: Array) -> None:
    """Fill row k with the k-th logistic step at z, and with its integral from zero. Row 0 is 1."""
    falling, rising = ramps[0], steps[0]  # one exponential serves every knot
    for i in range(len(z)):
        falling[i] = exp(-min(max(z[i] / WIDTH, -90.0), 90.0))
        rising[i] = 1 / falling[i]
    for k in range(1, SLOPES):
        ramp, step, knot, zero = ramps[k], steps[k], KNOTS[k - 1], _AT_ZERO[k - 1]
        up, down = _AT_KNOT[k - 1], 1 / _AT_KNOT[k - 1]
        for i in range(len(z)):
            a, small = (z[i] - knot) / WIDTH, min(falling[i] * up, rising[i] * down)
            ramp[i] = WIDTH * ((a if a > 0 else 0.0) + log(1 + small) - zero)
            step[i] = (1.0 if a > 0 else small) / (1 + small)
    for i in range(len(z)):
        falling[i], rising[i] = z[i], 1.0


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
    value, slope, size = np.empty(z.shape), np.empty(z.shape), z.shape[1]
    jumps, ramps, steps = (
        np.empty((SLOPES, size)),
        np.empty((SLOPES, size)),
        np.empty((SLOPES, size)),
    )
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
    z, size = np.empty(target.shape), target.shape[1]
    low, high = np.empty(size), np.empty(size)
    for row in range(len(z)):
        own = min(row, len(slopes) - 1)
        for i in range(size):
            first, second = (
                target[row, i] / slopes[own, i].min(),
                target[row, i] / slopes[own, i].max(),
            )
            low[i], high[i], z[row, i] = min(first, second), max(first, second), second
        for attempt in range(100):
            value, slope = warp(z[row : row + 1], slopes[own : own + 1])
            worst = 0.0
            for i in range(size):
                here, miss = z[row, i], value[0, i] - target[row, i]
                if abs(miss) > 1e-11:
                    low[i], high[i] = (here, high[i]) if miss < 0 else (low[i], here)
                    following = here - miss / slope[0, i]
                    inside = low[i] <= following <= high[i] and attempt % 8 != 7
                    z[row, i] = following if inside else (low[i] + high[i]) / 2
                    worst = max(worst, abs(miss))
            if worst == 0:
                break
    return z


@kernel
def moments(slopes: Array) -> Array:
    """The mean, variance, skewness and entropy of z, as 4 x rows x draws.

    The trapezoid rule, in u where z = 2.5 sinh u, runs out from zero until no mass is left.
    """
    rows, size = slopes.shape[:2]
    result, jumps, sums = np.empty((4, rows, size)), np.empty((SLOPES, size)), np.empty((5, size))
    z, ramps, steps = np.empty(1), np.empty((SLOPES, 1)), np.empty((SLOPES, 1))
    value, slope = np.empty(size), np.empty(size)
    for row in range(rows):
        _jumps(slopes[row], jumps)
        sums[:] = 0.0
        spacing = max(min(0.09, 0.4 / slopes[row].max()), 1e-3)
        for side in (-1, 1):
            for node in range(int(20 / spacing)):
                u = side * (node + 0.5) * spacing
                here, weight = 2.5 * np.sinh(u), np.cosh(u)
                z[0] = here
                _steps(z, ramps, steps)
                value[:], slope[:] = 0.0, 0.0
                for k in range(SLOPES):
                    jump, ramp, step = jumps[k], ramps[k, 0], steps[k, 0]
                    for i in range(size):
                        value[i] += jump[i] * ramp
                        slope[i] += jump[i] * step
                alive = 0
                for i in range(size):
                    alive += value[i] * value[i] < 64
                    value[i] = log(slope[i]) - min(value[i] * value[i] / 2, 300.0)
                    slope[i] = weight * exp(value[i])
                for power in range(4):
                    total, factor = sums[power], here**power
                    for i in range(size):
                        total[i] += slope[i] * factor
                total = sums[4]
                for i in range(size):
                    total[i] += slope[i] * value[i]
                if alive == 0:
                    break
        for i in range(size):
            mean, second, third = (
                sums[1, i] / sums[0, i],
                sums[2, i] / sums[0, i],
                sums[3, i] / sums[0, i],
            )
            variance = second - mean**2
            result[0, row, i], result[1, row, i] = mean, variance
            result[2, row, i] = (third - 3 * mean * variance - mean**3) / variance**1.5
            result[3, row, i] = LOG_ROOT_TWO_PI - sums[4, i] / sums[0, i]
    return result


@kernel
def warped_logp(residual: Array, log_scale: Array, g: Array) -> tuple[float, Array, Array, Array]:
    """The log density of residuals y - loc, and its gradients. `g` is slopes x rows of ln cⱼ."""
    rows, block = len(residual), 128
    by_residual, by_log_scale, by_g = np.empty(rows), np.empty(rows), np.empty((SLOPES, rows))
    slopes, jumps = np.zeros((SLOPES, block)), np.zeros((SLOPES, block))
    ramps, steps = np.zeros((SLOPES + 1, block)), np.zeros((SLOPES + 1, block))
    scratch, logp = np.zeros((5, block)), -rows * LOG_ROOT_TWO_PI
    for first in range(0, rows, block):
        size = min(block, rows - first)
        z, inverse, value, slope, bend = (
            scratch[0, :size],
            scratch[1],
            scratch[2, :size],
            scratch[3, :size],
            scratch[4],
        )
        own, own_log = residual[first:], log_scale[first:]
        for i in range(size):
            inverse[i] = exp(-own_log[i])
            z[i], bend[i] = own[i] * inverse[i], 0.0
        _steps(z, ramps, steps)
        for k in range(SLOPES):
            logs, c, jump, step = g[k, first:], slopes[k], jumps[k], steps[k]
            before, has_before = slopes[k - 1], 1.0 * (k > 0)
            for i in range(size):
                c[i] = exp(min(max(logs[i], -15.0), 15.0))
            for i in range(size):
                jump[i] = c[i] - has_before * before[i]
                bend[i] += jump[i] * step[i] * (1 - step[i]) / WIDTH
        _combine(jumps, ramps, value)
        _combine(jumps, steps, slope)
        out, out_log = by_residual[first:], by_log_scale[first:]
        for i in range(size):
            logp += log(max(slope[i], 1e-300)) - value[i] * value[i] / 2 - own_log[i]
            bend[i] = bend[i] / slope[i] - value[i] * slope[i]
        for i in range(size):
            out[i], out_log[i] = bend[i] * inverse[i], -bend[i] * z[i] - 1
        for k in range(SLOPES):
            out, c = by_g[k, first:], slopes[k]
            step, next_step, ramp, next_ramp = steps[k], steps[k + 1], ramps[k], ramps[k + 1]
            for i in range(size):
                out[i] = c[i] * (
                    (step[i] - next_step[i]) / slope[i] - value[i] * (ramp[i] - next_ramp[i])
                )
    return logp, by_residual, by_log_scale, by_g


@kernel
def warped_cells(
    loc: Array, log_scale: Array, g: Array, ends: Array
) -> tuple[float, Array, Array, Array]:
    """The log probability that each y lies between its two `ends`, and its gradients."""
    rows, block, logp = len(loc), 128, 0.0
    by_loc, by_log_scale, by_g = np.zeros(rows), np.zeros(rows), np.zeros((SLOPES, rows))
    slopes, jumps, inverse = np.zeros((SLOPES, block)), np.zeros((SLOPES, block)), np.zeros(block)
    ramps, steps = np.zeros((2, SLOPES + 1, block)), np.zeros((2, SLOPES + 1, block))
    z, value, slope, pull = (
        np.zeros((2, block)),
        np.zeros((2, block)),
        np.zeros((2, block)),
        np.zeros((2, block)),
    )
    for first in range(0, rows, block):
        size = min(block, rows - first)
        for k in range(SLOPES):
            logs, c, jump, before = g[k, first:], slopes[k], jumps[k], slopes[k - 1]
            for i in range(size):
                c[i] = exp(min(max(logs[i], -15.0), 15.0))
            for i in range(size):
                jump[i] = c[i] - (k > 0) * before[i]
        own, own_log = loc[first:], log_scale[first:]
        for i in range(size):
            inverse[i] = exp(-own_log[i])
        for side in range(2):
            here, end = z[side, :size], ends[side, first:]
            for i in range(size):
                here[i] = min(max((end[i] - own[i]) * inverse[i], -FAR), FAR)
            _steps(here, ramps[side], steps[side])
            _combine(jumps, ramps[side], value[side, :size])
            _combine(jumps, steps[side], slope[side, :size])
        logp += normal_cells(value[0, :size], value[1, :size], pull[0], pull[1])
        for side in range(2):
            out, out_log, by_value = by_loc[first:], by_log_scale[first:], pull[side]
            for i in range(size):
                out[i] -= by_value[i] * slope[side, i] * inverse[i]
                out_log[i] -= by_value[i] * slope[side, i] * z[side, i]
            for k in range(SLOPES):
                out, c, ramp, next_ramp = (
                    by_g[k, first:],
                    slopes[k],
                    ramps[side, k],
                    ramps[side, k + 1],
                )
                for i in range(size):
                    out[i] += by_value[i] * c[i] * (ramp[i] - next_ramp[i])
    return logp, by_loc, by_log_scale, by_g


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
    def _moments(self) -> Array:
        return moments(self._slopes)

    def _warp(self, y: Array) -> tuple[Array, Array]:
        return warp(
            np.ascontiguousarray(np.clip((y - self.loc) / self.scale, -1e100, 1e100)), self._slopes
        )

    def mean(self) -> Array:
        return np.asarray(self.loc + self.scale * self._moments[0])

    def variances(self) -> tuple[Array, Array]:
        return self.scale**2 * self._moments[1], np.zeros((1, 1))

    def skewness(self) -> Array:
        return np.asarray(self._moments[2])

    def entropies(self) -> tuple[Array, Array]:
        return np.log(self.scale) + self._moments[3], np.zeros((1, 1))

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
