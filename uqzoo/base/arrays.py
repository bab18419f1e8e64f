"""Array types, and small array helpers."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
#: Posterior draws by parameter name. The first axis of each array runs over draws.
type Draws = Mapping[str, Array]

#: 2⁶⁴ over the golden ratio, a multiplier that stirs every bit.
_ODD = np.uint64(0x9E3779B97F4A7C15)


def spread_out(total: int, most: int) -> Array:
    """At most `most` evenly spaced positions out of `total`. For rows, use `some_rows`."""
    return np.unique(np.linspace(0, total - 1, min(total, most)).round().astype(np.int64))


def some_rows(total: int, most: int) -> Array:
    """At most `most` positions, in order, at random: even steps can alias with a table."""
    return np.sort(_shuffled(total)[:most])


def some_counts(weight: Array, most: int) -> Array:
    """`some_rows`, where rows have weights: each recurs in proportion to its own, to within one."""
    if (weight == 1).all():
        return some_rows(len(weight), most)
    order = _shuffled(len(weight))
    ends = weight[order].cumsum()
    return np.sort(order[np.searchsorted(ends, (np.arange(most) + 0.5) * ends[-1] / most)])


def moments(values: Array, weight: Array) -> tuple[Any, Any]:
    """The mean and the variance over the first axis, where each row counts `weight` times."""
    mean = np.average(values, axis=0, weights=weight)
    return mean, np.average((values - mean) ** 2, axis=0, weights=weight)


@lru_cache(maxsize=8)
def _shuffled(total: int) -> Array:
    return np.random.RandomState(0).permutation(total)


def row_hashes(columns: Iterable[Array]) -> Array:
    """A number for each row of these columns. Equal rows share one, and others all but never."""
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        # Adding zero gives -0 the bits of 0.
        hashes = (hashes ^ (np.asarray(column, float) + 0.0).view(np.uint64)) * _ODD
        hashes ^= hashes >> np.uint64(32)
    return hashes


def as_floats(values: Any) -> Array:
    """An array of floats, in which what was masked is NaN."""
    return np.asarray(np.ma.asarray(values, dtype=float).filled(np.nan))


def is_constant(columns: Array) -> Array:
    """Which columns vary by no more than rounding."""
    return np.asarray(np.ptp(columns, axis=0) <= 4 * np.spacing(np.abs(columns).max(axis=0)))


def count(draws: Draws) -> int:
    """The number of draws."""
    return len(next(iter(draws.values())))


def select(draws: Draws, index: Array | slice) -> Draws:
    """Some of the draws."""
    return {name: values[index] for name, values in draws.items()}


def thin(draws: Draws, most: int) -> Draws:
    """At most `most` evenly spaced draws."""
    return select(draws, spread_out(count(draws), most))


def resample(draws: Draws, size: int, rng: np.random.Generator) -> Draws:
    """`size` draws at random, with as few repeats as can be."""
    return select(draws, np.resize(rng.permutation(count(draws)), size))


def chunks(total: int, size: int) -> Iterator[Array]:
    """Consecutive positions, `size` at a time. No rows still give one chunk, an empty one."""
    size = max(size, 1)
    for start in range(0, max(total, 1), size):
        yield np.arange(start, min(start + size, total))


def correlated_normal(covariance: Array, size: int, rng: np.random.Generator) -> Array:
    """Zero-mean Gaussian draws, rows x `size`, from a covariance that may be singular."""
    try:
        jitter = 1e-10 * np.diag(covariance).max(initial=0.0)
        root = np.linalg.cholesky(covariance + jitter * np.eye(len(covariance)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(covariance)
        root = vectors * np.sqrt(np.maximum(values, 0.0))
    return np.asarray(root @ rng.standard_normal((len(covariance), size)))


@cache
def even_scores(draws: int, streams: int, purpose: int = 0) -> Array:
    """Draws x streams of evenly spread standard normal values, the same at every call.

    One value per draw serves all rows, so a row's prediction does not depend on its companions.
    Those of different purposes are unrelated.
    """
    quantiles = np.array([NormalDist().inv_cdf((rank + 0.5) / draws) for rank in range(draws)])
    rng = np.random.default_rng([draws, purpose] if purpose else draws)
    return np.array([rng.permutation(quantiles) for _ in range(streams)]).reshape(streams, draws).T
