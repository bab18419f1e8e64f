"""Pareto-smoothed importance sampling (Vehtari et al., 2024), for many rows at once."""

import numpy as np

from uqzoo.base.arrays import Array

_MIN_DRAWS = 30
#: The rows whose tails are fitted together. Their grid of candidates then stays in the cache.
_BLOCK = 32
#: The weight, in draws, of the prior that pulls k towards 1/2.
_PRIOR_DRAWS = 10


def good_k(draws: int) -> float:
    """The largest Pareto k at which `draws` draws give a reliable estimate."""
    return 0.7 if draws == 1 else float(np.clip(1 - 1 / np.log10(draws), 0, 0.7))


def log_sum_exp(values: Array) -> Array:
    """Along each row. SciPy's takes several times as long, for the sake of its last digit."""
    top = np.nan_to_num(values.max(axis=1), posinf=0.0, neginf=0.0)
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(top + np.log(np.exp(values - top[:, None]).sum(axis=1)))


def smooth(log_ratios: Array, efficiency: float = 1.0) -> tuple[Array, Array]:
    """Normalised log weights, and Pareto k, for each row of `log_ratios`.

    Ratios that are all but constant need no smoothing, and get k = 0. Where there are too few
    distinct draws to fit a tail, k is infinite.
    """
    weights = log_ratios - log_ratios.max(axis=1, keepdims=True)
    flat = weights.min(axis=1) > -1e-6
    k = np.where(flat, 0.0, np.inf)
    draws = weights.shape[1]
    if draws >= _MIN_DRAWS:
        size = int(3 * (draws / efficiency) ** 0.5 if draws * efficiency > 225 else draws / 5)
        for first in range(0, len(weights), _BLOCK):
            block = slice(first, first + _BLOCK)
            k[block] = np.where(flat[block], 0.0, _smooth_tails(weights[block], size))
    return weights - log_sum_exp(weights)[:, None], k


def _smooth_tails(logs: Array, size: int) -> Array:
    """Replace each row's `size` largest by the quantiles of a fitted tail, and return its k.

    The largest of each row is 0. A row whose tail cannot be fitted stays as it is.
    """
    rows = np.arange(len(logs))[:, None]
    places = np.argpartition(logs, -size - 1, axis=1)[:, -size - 1 :]
    places = places[rows, np.argsort(logs[rows, places], axis=1)]
    ordered = logs[rows, places]
    with np.errstate(all="ignore"):  # one dominant ratio overflows, and leaves k infinite
        cutoff = np.exp(ordered[:, :1])
        k, scale = _fit_pareto(np.exp(ordered[:, 1:]) - cutoff)
        survival = 1 - (np.arange(size) + 0.5) / size
        quantiles = cutoff + scale * np.expm1(-k * np.log(survival)) / k
        smoothed = np.minimum(np.log(quantiles), 0.0)
    is_level = ordered[:, -5] > -1e-9
    sound = ~is_level & (scale[:, 0] > 0) & np.isfinite(k[:, 0]) & ~np.isnan(smoothed).any(axis=1)
    logs[rows[sound], places[sound, 1:]] = smoothed[sound]
    shapes = np.where(sound, k[:, 0], np.inf)
    # A tail that is constant is bounded, which is the best case, unless few draws hold the weight.
    shapes[is_level] = np.where(log_sum_exp(logs[is_level]) > np.log(100), 0.0, np.inf)
    return shapes


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """Columns of a generalised Pareto's shape and scale, for rows of sorted values.

    This is the estimate of Zhang and Stephens (2009): the posterior mean, over a grid, of
    θ = shape / scale, given which the shape's maximum likelihood is the mean of ln(1 + θx).
    """
    size = excess.shape[1]
    nodes = 30 + int(size**0.5)
    quartile = excess[:, [int(size / 4 + 0.5) - 1]]
    quartile = np.where(quartile > excess[:, :1], quartile, np.nan)  # ties are no Pareto's
    spread = np.sqrt(nodes / (np.arange(nodes) + 0.5)) - 1
    thetas = spread / (3 * quartile) - 1 / excess[:, -1:]
    shapes = np.log1p(thetas[:, :, None] * excess[:, None, :]).mean(axis=2)
    profile = size * (np.log(thetas / shapes) - shapes - 1)
    shares = np.exp(profile - log_sum_exp(profile)[:, None])
    theta = (shares * thetas).sum(axis=1, keepdims=True)
    shape = np.log1p(theta * excess).mean(axis=1, keepdims=True)
    return (size * shape + _PRIOR_DRAWS / 2) / (size + _PRIOR_DRAWS), shape / theta
