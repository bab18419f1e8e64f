"""A compiled score from the density of one row, for families of one function and one parameter."""

from functools import cache
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.families.dispatch import Score, around

#: The log odds of an extra zero or one, where a target has none.
NEVER = -700.0


@cache
def row_by_row(row: Any, is_discrete: bool = False, top: float = np.inf) -> Score:
    """The score of a kernel of (f, its variance, y, the row's constant, the parameter).

    That gives the log density, and its derivatives by f, by the variance and by the parameter. If
    `terms` has four columns, the middle two are log odds against that density: those of an extra
    zero, and of an extra value at the `top`. Each gains f times one of the later `values`.
    """

    @around(row)
    def score(
        f: Array,
        terms: Array,
        marks: Array,
        values: Array,
        by_f: Array,
        by_values: Array,
        by_terms: Array,
    ) -> float:
        columns = terms.shape[1]
        total = 0.0
        for i in range(len(marks)):
            y = marks[i, 0]
            g = f[0, i] + (terms[i, 0] if columns else 0.0)
            variance = terms[i, columns - 1] if columns else 0.0
            is_extra = columns == 4 and not 0 < y < top
            logp, by_g, by_variance, by_value = -np.inf, 0.0, 0.0, 0.0
            if is_discrete or not is_extra:
                logp, by_g, by_variance, by_value = row(g, variance, y, marks[i, 3], values[0])
            own = 1.0  # the probability, given y, that it is no extra value
            if columns == 4:
                low = terms[i, 1] + values[1] * g
                high = terms[i, 2] + values[2] * g
                if is_extra:
                    extra = low if y == 0 else high
                    either = max(logp, extra) + np.log1p(np.exp(-abs(logp - extra)))
                    own = np.exp(logp - either)
                    logp = either
                peak = max(0.0, max(low, high))
                low = np.exp(max(low - peak, NEVER))
                high = np.exp(max(high - peak, NEVER))
                mass = np.exp(-peak) + low + high
                logp -= peak + np.log(mass)
                by_terms[i, 1] = (1 - own) * (y == 0) - low / mass
                by_terms[i, 2] = (1 - own) * (y != 0) - high / mass
                by_values[1] += by_terms[i, 1] * g
                by_values[2] += by_terms[i, 2] * g
                by_g = own * by_g + by_terms[i, 1] * values[1] + by_terms[i, 2] * values[2]
            total += logp
            by_f[0, i] = by_g
            by_values[0] += own * by_value
            if columns:
                by_terms[i, 0] = by_g
                by_terms[i, columns - 1] = own * by_variance
        return total

    return score
