"""Rank-normalised r-hat, and bulk and tail ESS (Vehtari and others, 2021).

The figures are ArviZ's. It takes one quantity at a time and ranks each three times, which for a
hundred quantities can cost more than sampling them. Arrays are quantities x chains x draws.
"""

import numpy as np
from scipy import fft, special

from uqzoo.base.arrays import Array, chunks

_TAILS = 0.05, 0.95
#: The most values that are worked on at once.
_CHUNK = 100_000


def chain_statistics(table: Array) -> Array:
    """Each quantity's r-hat, bulk ESS and tail ESS, as 3 x quantities. NaN where undefined.

    A single chain's two halves stand in for two chains in r-hat.
    """
    size = max(_CHUNK // table[0].size, 1)
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant gives NaN
        found = np.hstack([_statistics(table[index]) for index in chunks(len(table), size)])
    return np.where(np.isnan(table).any(axis=(1, 2)), np.nan, found)


def _statistics(table: Array) -> Array:
    if table.shape[2] < 4:
        return np.full((3, len(table)), np.nan)
    split = _halves(table)
    scores = _normal_scores(split)
    cuts = np.quantile(table, _TAILS, axis=(1, 2), keepdims=True)
    tail = np.minimum(*(_ess((split <= cut).astype(float)) for cut in cuts))
    bulk = _ess(scores)
    if table.shape[1] == 1:
        if split.shape[2] < 4:
            return np.array([np.full(len(table), np.nan), bulk, tail])
        split = _halves(split)
        scores = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    return np.array([np.fmax(_r_hat(scores), _r_hat(folded)), bulk, tail])


def _halves(table: Array) -> Array:
    half = table.shape[2] // 2
    return np.concatenate([table[..., :half], table[..., -half:]], axis=1)


def _normal_scores(table: Array) -> Array:
    """Blom's scores of each quantity's ranks over all its chains. Ties share their mean rank."""
    flat = table.reshape(len(table), -1)
    size = flat.shape[1]
    order = flat.argsort(axis=1) + size * np.arange(len(flat))[:, None]
    ordered = flat.ravel()[order]
    is_first = np.ones(flat.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(is_first)
    ties = np.diff(firsts, append=flat.size)
    by_half_rank = special.ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(flat.size)
    scores[order.ravel()] = np.repeat(by_half_rank[2 * (firsts % size) + ties - 1], ties)
    return scores.reshape(table.shape)


def _r_hat(table: Array) -> Array:
    between = table.mean(axis=2).var(axis=1, ddof=1)
    within = table.var(axis=2, ddof=1).mean(axis=1)
    return np.asarray(np.sqrt(between / within + 1 - 1 / table.shape[2]))


def _ess(table: Array) -> Array:
    """From the autocorrelations, summed in pairs while those are positive and falling (Geyer)."""
    draws = table.shape[2]
    size = table[0].size
    means = table.mean(axis=2)
    length = fft.next_fast_len(2 * draws, real=True)
    spectra = fft.rfft(table - means[:, :, None], length)
    covariances = fft.irfft((spectra.real**2 + spectra.imag**2).mean(axis=1), length) / draws
    variance = covariances[:, :1]
    pooled = variance + means.var(axis=1, ddof=1, keepdims=True)
    lags = 2 * max((draws - 1) // 2, 1)
    correlations = 1 - (variance * draws / (draws - 1) - covariances[:, :lags]) / pooled
    correlations[:, 0] = 1

    pairs = correlations[:, ::2] + correlations[:, 1::2]
    ends = pairs <= 0
    ends[:, -1] = True
    end = ends.argmax(axis=1)
    counted = np.arange(pairs.shape[1]) < end[:, None]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * counted).sum(axis=1) - 1
    # The next lag lowers the estimate's variance for antithetic chains.
    each = np.arange(len(table))
    following = correlations[each, 2 * end]
    time += np.where(pairs[each, end] >= 0, following, np.maximum(following, 0))
    return np.where(pooled[:, 0] > 0, size / np.maximum(time, 1 / np.log10(size)), size)
