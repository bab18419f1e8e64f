"""What successes and proportions have in common: a share p with the log odds f, and a dispersion φ.

Each row's own share is beta, with the mean p and the variance p (1 - p) φ / (1 + φ). Where imputed
inputs leave f uncertain, p moves towards a half (Zeger, Liang and Albert, 1988) and φ grows.
"""

from functools import cache
from typing import Any

import numpy as np

from uqzoo.families.dispatch import Score, around
from uqzoo.families.shared.special import MOST_LOG

#: A logistic curve is close to a normal CDF with one over this variance.
_PROBIT = 0.346


def widened(f: Any, dispersion: Any, variance: Any) -> tuple[Any, Any]:
    """The log odds and the dispersion that stand in for an f with this variance."""
    g = f / np.sqrt(1 + _PROBIT * variance)
    return g, dispersion + variance / (2 + 2 * np.cosh(g))


@cache
def of_log_odds(row: Score) -> Score:
    """A kernel for `rows.row_by_row`, from one of (p, 1 - p, φ, y, the row's constant).

    That gives the log density, and its derivatives by p and by φ.
    """

    @around(row)
    def of_f(f: float, variance: float, y: float, constant: float, dispersion: float) -> Any:
        shrink = 1 / np.sqrt(1 + _PROBIT * variance)
        odds = np.exp(min(max(f * shrink, -MOST_LOG), MOST_LOG))
        q = 1 / (1 + odds)
        p = odds * q
        found: Any = row(p, q, dispersion + p * q * variance, y, constant)
        total, by_p, by_dispersion = found
        by_g = p * q * (by_p + by_dispersion * (q - p) * variance)
        by_variance = by_dispersion * p * q - by_g * f * _PROBIT * shrink**3 / 2
        return total, by_g * shrink, by_variance, by_dispersion

    return of_f
