"""Stacking weights that are stable on small tables, and weights by which to score them honestly.

Stacking is repeated on bootstrap samples of the held-out rows, and the weights are averaged
(Breiman, 1996). A sample leaves out over a third of the rows, so each row also has out-of-bag
weights, which it had no part in choosing. `benchmarks/blending.py` tests both on fresh rows.
"""

from typing import NamedTuple

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.parallel import serial_blas

_SAMPLES = 200
_STEPS = 100
#: A smaller share is not worth the cost of predicting with its model.
_LEAST_SHARE = 0.02
#: In nats, how far a contender may be behind at the median row. It is about 2.7 times the variance.
_MOST_BEHIND = 0.5


class Bagged(NamedTuple):
    """The models' `weights`, and rows x models of those that were found without each row."""

    weights: Array
    out_of_bag: Array


def contenders(elpd: Array) -> Array:
    """Which models are near enough to the best to be mixed with it. `elpd` is rows x models.

    A far vaguer model can earn a little weight from a few outliers. Its misfit would then make up
    most of the mixture's variance, and be reported as noise.
    """
    floored = np.maximum(elpd, -1e10)
    shortfalls = floored[:, [floored.sum(axis=0).argmax()]] - floored
    return np.asarray(np.median(shortfalls, axis=0) <= _MOST_BEHIND)


def bagged_stacking(elpd: Array, groups: Array | None = None) -> Bagged:
    """The weights for rows x models of held-out log densities. `groups` are resampled whole."""
    rows, models = elpd.shape
    if not rows:
        return Bagged(np.full(models, 1 / models), np.empty((0, models)))
    unit = np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    units = unit.max() + 1
    counts = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), _SAMPLES)
    counts = counts[:, unit].astype(float)
    floored = np.fmax(elpd, -1e10)
    density = np.maximum(np.exp(floored - floored.max(axis=1, keepdims=True)), 1e-100)
    weights = np.full((_SAMPLES, models), 1 / models)
    with serial_blas():
        # Expectation-maximisation, for all the samples at once. It stops short only between models
        # that predict almost alike, and so leaves their shares more even.
        for _ in range(_STEPS):
            weights *= (counts / (weights @ density.T)) @ density
            weights /= weights.sum(axis=1, keepdims=True)
        # A row that is in every sample, as that of a lone group is, gets even weights.
        out_of_bag = (counts == 0).T @ weights + 1e-100
    return Bagged(_pruned(weights.sum(axis=0)), _pruned(out_of_bag))


def _pruned(weights: Array) -> Array:
    shares = weights / weights.sum(axis=-1, keepdims=True)
    shares[shares < np.minimum(_LEAST_SHARE, shares.max(axis=-1, keepdims=True))] = 0.0
    return np.asarray(shares / shares.sum(axis=-1, keepdims=True))
