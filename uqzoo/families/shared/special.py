"""Gamma functions inside compiled scores, each with its derivatives."""

import numpy as np

from uqzoo.native.elementary import LOG_ROOT_TWO_PI, kernel

#: From here up, Stirling's series is good to 1e-11.
_STIRLING = 8
#: A smaller dispersion counts as none, since derivatives by it would have no digits left.
NO_DISPERSION = 1e-12
#: The most that a log or log odds can be. A product of a few such terms still fits in a float.
MOST_LOG = 300.0


@kernel
def _stirling(x: float) -> tuple[float, float]:
    """What ln Γ(x) has beyond (x - ½) ln x - x + ln √2π, and the derivative of that."""
    s = 1 / (x * x)
    value = (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s / 1680))) / x
    return value, -s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240)))


@kernel
def log_gamma(x: float) -> tuple[float, float]:
    """ln Γ(x), and the digamma function, for a positive x."""
    product = 1.0
    inverses = 0.0
    for _ in range(_STIRLING if x < _STIRLING else 0):
        product *= x
        inverses += 1 / x
        x = x + 1
    rest, by_x = _stirling(x)
    log_x = np.log(x)
    value = (x - 0.5) * log_x - x + LOG_ROOT_TWO_PI + rest - np.log(product)
    return value, log_x - 0.5 / x + by_x - inverses


@kernel
def log_rising(start: float, step: float, count: float) -> tuple[float, float, float]:
    """Σ ln(start + j step) over j from 0 to count - 1, and its derivatives by start and by step.

    A difference of log gammas would lose its digits as the step goes to zero.
    """
    if step < NO_DISPERSION:
        return count * np.log(start), count / start, count * (count - 1) / (2 * start)
    product = 1.0
    by_start = 0.0
    for j in range(int(min(count, _STIRLING))):
        product *= start + j * step
        by_start += 1 / (start + j * step)
    total = np.log(product)
    if count > _STIRLING:
        a = start / step + _STIRLING
        m = count - _STIRLING
        growth = np.log1p(m / a)
        first, by_first = _stirling(a)
        last, by_last = _stirling(a + m)
        total += m * np.log(a * step) + ((a + m - 0.5) * growth - m) + (last - first)
        by_start += (growth + m / (2 * a * (a + m)) + (by_last - by_first)) / step
    return total, by_start, (count - start * by_start) / step
