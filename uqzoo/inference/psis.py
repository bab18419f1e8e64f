"""Pareto-smoothed importance sampling, from ArviZ, with its edge cases settled."""

import numpy as np
from scipy.special import logsumexp

from uqzoo.base.arrays import Array

_MIN_DRAWS = 30


def good_k(draws: int) -> float:
    """The largest Pareto k at which `draws` draws give a reliable estimate."""
    return 0.7 if draws == 1 else float(np.clip(1 - 1 / np.log10(draws), 0, 0.7))


def smooth(log_ratios: Array, efficiency: float = 1.0) -> tuple[Array, Array]:
    """Normalised log weights, and Pareto k, for each row of `log_ratios`.

    Ratios that are all but constant need no smoothing, and get k = 0. Where there are too few
    distinct draws to fit a tail, k is infinite.
    """
    from arviz_stats.base import array_stats

    weights = log_ratios - logsumexp(log_ratios, axis=1, keepdims=True)
    flat = np.ptp(log_ratios, axis=1) < 1e-6
    k = np.where(flat, 0.0, np.inf)
    if log_ratios.shape[1] >= _MIN_DRAWS:
        # A tail that is constant is bounded, which is the best case.
        tops = np.partition(log_ratios, -5, axis=1)[:, -5:]
        tail_range = np.ptp(tops, axis=1)
        bounded = (tail_range < 1e-9) & (weights.max(axis=1) < np.log(0.01))
        k[bounded] = 0.0
        fitted = ~flat & (tail_range >= 1e-9)
        if fitted.any():
            with np.errstate(all="ignore"):  # one dominant ratio overflows, and leaves k infinite
                smoothed, shapes = array_stats.psislw(-log_ratios[fitted], r_eff=efficiency)
            sound = np.isfinite(shapes) & ~np.isnan(smoothed).any(axis=1)
            weights[fitted] = np.where(sound[:, None], smoothed, weights[fitted])
            k[fitted] = np.where(sound, shapes, np.inf)
    return weights, k
