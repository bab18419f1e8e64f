"""The log probability between two points of a standard distribution, and its derivatives by both.

Either point may be infinite, and both may lie far in one tail.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from uqzoo.base.arrays import Array
from uqzoo.native.elementary import LOG_ROOT_TWO_PI, exp, kernel, log

#: In units of the noise, what stands for an infinite end.
FAR = 1e12
_BEND = 5.0


def _mills_series() -> Array:
    """Φ(-x) exp(x²/2) (1 + x) as a polynomial in (x - 5) / (x + 5), the highest power first."""

    def smooth(t: Any) -> Any:
        x = _BEND * (1 + t) / (1 - t)
        return erfcx(x / np.sqrt(2)) * (1 + x) / 2

    return np.ascontiguousarray(chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth, 22))[::-1])


_SERIES = _mills_series()


@kernel
def _mills(x: Array) -> Array:
    """Φ(-|x|) exp(x²/2), in loops that vectorise."""
    t = np.empty(len(x))
    total = np.zeros(len(x))
    for i in range(len(x)):
        t[i] = (abs(x[i]) - _BEND) / (abs(x[i]) + _BEND)
    for coefficient in _SERIES:
        for i in range(len(x)):
            total[i] = total[i] * t[i] + coefficient
    for i in range(len(x)):
        total[i] /= 1 + abs(x[i])
    return total


@kernel
def _mirrored(low: Array, high: Array) -> tuple[Array, Array]:
    """The ends, or their mirror image, so that the middle is not above zero."""
    a = np.empty(len(low))
    b = np.empty(len(low))
    for i in range(len(low)):
        flip = low[i] > -high[i]
        a[i] = -high[i] if flip else low[i]
        b[i] = -low[i] if flip else high[i]
    return a, b


@kernel
def each_normal_cell(low: Array, high: Array, by_low: Array, by_high: Array) -> Array:
    """ln(Φ(high) - Φ(low)). The ends are finite, and one far beyond the other stands for ∞."""
    a, b = _mirrored(low, high)
    at_a = _mills(a)
    at_b = _mills(b)
    logs = np.empty(len(a))
    height = np.exp(-LOG_ROOT_TWO_PI)
    for i in range(len(a)):
        peak = min(b[i], 0.0) ** 2 / 2
        outer = exp(max(peak - a[i] ** 2 / 2, -300.0))
        inner = exp(max(peak - b[i] ** 2 / 2, -300.0))
        mass = max((1 - at_b[i] * inner if b[i] > 0 else at_b[i]) - at_a[i] * outer, 1e-150)
        logs[i] = log(mass) - peak
        flip = low[i] > -high[i]
        by_low[i] = -height * (inner if flip else outer) / mass
        by_high[i] = height * (outer if flip else inner) / mass
    return logs


@kernel
def normal_cells(low: Array, high: Array, by_low: Array, by_high: Array) -> float:
    """The sum of `each_normal_cell`."""
    total = 0.0
    for each in each_normal_cell(low, high, by_low, by_high):
        total += each
    return total


@kernel
def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22), by Lentz's method."""
    upper = 1e300
    lower = 1.0
    value = 1.0
    for n in range(1, 2000):
        m = n // 2
        top = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        term = top * x / ((a + n - 1) * (a + n))
        lower = 1 / (1 + term * lower)
        upper = 1 + term / upper
        value *= lower * upper
        if n % 2 and abs(lower * upper - 1) < 1e-14:
            break
    return value


@kernel
def _student_cdf(x: Array, df: float) -> tuple[Array, Array]:
    """Student's CDF, and its density."""
    cdf = np.empty(len(x))
    pdf = np.empty(len(x))
    constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - np.log(np.pi * df) / 2
    for i in range(len(x)):
        square = x[i] * x[i]
        pdf[i] = np.exp(constant - (df + 1) / 2 * np.log1p(square / df))
        if square > 3 * df / (df + 2):
            tail = pdf[i] * abs(x[i]) / df * _beta_fraction(df / 2, 0.5, df / (df + square))
        else:
            tail = 0.5 - pdf[i] * abs(x[i]) * _beta_fraction(0.5, df / 2, square / (df + square))
        cdf[i] = tail if x[i] < 0 else 1 - tail
    return cdf, pdf


@kernel
def student_cells(low: Array, high: Array, df: float, by_low: Array, by_high: Array) -> float:
    """The same for Student's distribution."""
    a, b = _mirrored(low, high)
    below, outer = _student_cdf(a, df)
    upto, inner = _student_cdf(b, df)
    total = 0.0
    for i in range(len(a)):
        mass = max(upto[i] - below[i], 1e-300)
        flip = low[i] > -high[i]
        total += np.log(mass)
        by_low[i] = -(inner[i] if flip else outer[i]) / mass
        by_high[i] = (outer[i] if flip else inner[i]) / mass
    return total
