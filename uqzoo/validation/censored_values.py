"""Stand-ins for censored values, so that an error in the target's units covers every row.

The measured rows alone are no fair sample, and a limit is not the value.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.predictive.distribution import Predictive, some_of
from uqzoo.validation.proper_score import SEED, draws_of, evenly

_STAND_INS = 32


def possible_values(predictive: Predictive, y: Array) -> Array:
    """Rows x equally likely true values: y itself, or the model's quantiles beyond its limit."""
    censored = np.flatnonzero(predictive.sides)
    if not len(censored):
        return y[:, None]
    values = np.repeat(y[:, None], _STAND_INS, axis=1)
    for row, draws in zip(censored, draws_of(some_of(predictive, censored)), strict=True):
        beyond = draws[(predictive.sides[row] * (draws - y[row]) > 0) & np.isfinite(draws)]
        if len(beyond):
            values[row] = evenly(np.sort(beyond), _STAND_INS)
    return values


def completed(predictive: Predictive, y: Array) -> Array:
    """One of those values for each row, at random."""
    values = possible_values(predictive, y)
    chosen = np.random.default_rng(SEED).permutation(len(y)) % values.shape[1]
    return values[np.arange(len(y)), chosen]
