"""The proper score behind a model's gain and its inputs' worth: the CRPS, or for classes Brier's.

Both are E d(Y, y) - E d(Y, Y') / 2, for a distance d (Gneiting and Raftery, 2007). Unlike a log
density, that can be estimated without bias from draws, so it can judge any mixture or sample.
"""

import numpy as np
from scipy import stats

from uqzoo.base.arrays import Array
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.predictive.distribution import Predictive
from uqzoo.validation.psis_loo import standard_error
from uqzoo.validation.schemes import HeldOut

#: The least share of a score that counts as a gain, or makes an input important.
LEAST_SHARE = 0.01
#: Unlike a seed that a user would choose, so that no numbers are shared with simulated data.
SEED = 0x85EBCA6B
DRAWS = 400
#: A draw from a model of ln y can pass the range of floats.
_EXTREME = 1e150


def is_logged(fit: ModelAverage) -> bool:
    """Whether ln y is scored, since y may have no mean."""
    return fit.data.schema.logged and fit.measure == "variance"


def score_name(fit: ModelAverage) -> str:
    """The score, as a sentence names it."""
    if fit.data.n_classes:
        return "Brier score"
    return f"CRPS of {'ln ' if is_logged(fit) else ''}{fit.data.schema.target}"


def scaled(fit: ModelAverage, values: Array) -> Array:
    """Values of y on the scale that is scored. Under a log, a rounded zero is a quarter step."""
    if not is_logged(fit):
        return np.asarray(np.clip(values, -_EXTREME, _EXTREME))
    return np.asarray(np.log(np.clip(values, max(fit.support.step / 4, 1 / _EXTREME), _EXTREME)))


def as_seen(fit: ModelAverage, held: HeldOut, values: Array) -> tuple[Array, Array]:
    """Anything x rows x draws of y, and a column of the true y, as the score compares them.

    Draws stop at the limits within which the row could be measured. For the score to stay proper,
    that must be so for the rows that were measured too, and not only for the censored ones.
    """
    y = held.y.to_numpy(float)
    sides = held.predictive.sides
    lower = -_upper_limits(-y, sides < 0)
    upper = _upper_limits(y, sides > 0)
    return scaled(fit, np.clip(values, lower[:, None], upper[:, None])), scaled(fit, y)[:, None]


def _upper_limits(y: Array, censored: Array) -> Array:
    """Where each row was censored, or would have been.

    A measured row's limit is known only to exceed its y. It is drawn from the Kaplan-Meier
    estimate of the limits, which amounts to the weights of Graf and others (1999).
    """
    if not censored.any():
        return np.full(len(y), np.inf)
    survival = stats.ecdf(stats.CensoredData.right_censored(y, ~censored)).sf
    before = np.r_[1.0, survival.probabilities][np.searchsorted(survival.quantiles, y)]
    levels = before * np.random.default_rng(SEED).random(len(y))
    drawn = np.r_[survival.quantiles, np.inf][np.searchsorted(-survival.probabilities, -levels)]
    return np.where(censored, y, drawn)


def draws_of(predictive: Predictive) -> Array:
    """Rows x draws of y, the same at every call."""
    with np.errstate(over="ignore"):  # under a log; `scaled` stops them short of infinity
        return predictive.rvs(DRAWS, seed=SEED).T


def evenly(ordered: Array, size: int = DRAWS) -> Array:
    """Evenly spaced quantiles of some sorted values, which serve as draws from them."""
    return np.asarray(ordered[((np.arange(size) + 0.5) / size * len(ordered)).astype(int)])


def crps(fit: ModelAverage, held: HeldOut, draws: Array) -> Array:
    """Each row's CRPS, from rows x independent draws of y."""
    values, y = as_seen(fit, held, draws)
    size = values.shape[1]
    misses = np.sort(values - y, axis=1)
    half_spread = misses @ (2 * np.arange(size) - size + 1) / (size * (size - 1))
    return np.asarray(np.abs(misses).mean(axis=1) - half_spread)


def is_clear(gains: Array, groups: Array | None, chance: float) -> bool:
    """Whether the rows' mean gain is above zero, where so much would arise by `chance`.

    A few groups that gain very unequally fail a t test. It is then enough that each one gains, and
    that the rows pass as if they were independent.
    """
    codes = np.arange(len(gains)) if groups is None else np.unique(groups, return_inverse=True)[1]
    reach = stats.t.isf(chance, max(codes.max(), 1)) * standard_error(gains, groups)
    if gains.sum() > reach or groups is None:
        return bool(gains.sum() > reach)
    return bool(np.bincount(codes, gains).min() > 0) and is_clear(gains, None, chance)
