"""Random effects in predictions: of known levels, of new ones, and of a row that is left out."""

from dataclasses import replace
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws, count, even_scores
from uqzoo.contract.terms import firsts
from uqzoo.data.grouping import AVERAGE
from uqzoo.data.rows import Data
from uqzoo.predictive.families import Categorical, Components, Normal, log_terms
from uqzoo.predictive.operations import shifted

#: In sds of a level's posterior, the nodes over which it is integrated out, and their log widths.
_STEPS = np.linspace(-4, 4, 33)
_NODES = np.sinh(_STEPS)
_LOG_WIDTHS = np.log(np.cosh(_STEPS) / 4)


def rows_behind(data: Data, levels: Array) -> Array:
    """Rows x effects: how many of the training rows have that level."""
    found = np.zeros(levels.shape, int)
    for k, sizes in enumerate(data.sizes):
        found[:, k] = np.where(levels[:, k] < 0, 0, sizes[np.maximum(levels[:, k], 0)])
    return found


def is_new(data: Data, levels: Array) -> Array:
    """Rows x effects: which levels must be drawn from the population."""
    return np.asarray((rows_behind(data, levels) == 0) & (levels != AVERAGE))


def _sum(data: Data, draws: Draws, levels: Array, chosen: Array) -> Array:
    """Rows x draws, and any classes: the sum of each row's `chosen` effects."""
    by_level = np.moveaxis(draws["effect"], 1, 0)
    total = np.zeros((len(levels), *by_level.shape[1:]))
    for k, first in enumerate(firsts(data)[:-1]):
        total[chosen[:, k]] += by_level[first + levels[chosen[:, k], k]]
    return total


def with_known(parts: Components, data: Data, draws: Draws, levels: Array) -> Components:
    """With the effects of all but `AVERAGE` levels, unless the model has seen to them."""
    return shifted(parts, _sum(data, draws, levels, levels >= 0)) if "effect" in draws else parts


def with_new(parts: Components, data: Data, draws: Draws, new: Array) -> Components:
    """With the variance among groups. One value per draw serves all rows, as for a finite basis."""
    if not new.any():
        return parts
    variance = new @ (draws["effect_sd"] ** 2).T
    if isinstance(parts, Normal):
        return replace(parts, latent_variance=parts.latent_variance + variance)
    scores = even_scores(count(draws), max(data.n_classes, 1), purpose=1)
    offset = np.sqrt(variance)[..., None] * scores
    return shifted(parts, offset if data.n_classes > 2 else offset[..., 0])


def with_drawn(parts: Components, data: Data, draws: Draws, levels: Array, key: int) -> Components:
    """With a draw of each new level, which depends on the `key` and the level alone."""
    new = is_new(data, levels)
    shape = (count(draws), data.n_classes) if data.n_classes > 2 else (count(draws),)
    if not new.any():
        return parts
    offset = np.zeros((len(levels), *shape))
    for k, sds in enumerate(draws["effect_sd"].T):
        codes, which = np.unique(levels[new[:, k], k], return_inverse=True)
        scores = [
            np.random.default_rng([key, k, int(c) % 2**63]).standard_normal(shape) for c in codes
        ]
        scaled = np.reshape(scores, (-1, *shape)) * sds.reshape(-1, *[1] * (len(shape) - 1))
        offset[new[:, k]] += scaled[which]
    return shifted(parts, offset)


def integrated(parts: Any, data: Data, draws: Draws, rows: Data, alone: Array) -> Array:
    """Rows x draws of log likelihoods, with the effects that a row has `alone` integrated out.

    `parts` lack those effects. The nodes lie about each draw's own value of them, as closely as
    the curvature there asks. Classes have a bounded likelihood, and use the population's.
    """
    sd = np.sqrt(alone @ (draws["effect_sd"] ** 2).T) + 1e-100

    def at(offset: Array) -> Array:
        return log_terms(shifted(parts, offset), rows)

    if isinstance(parts, Categorical):
        many = data.n_classes > 2
        nodes = even_scores(128 if many else 48, data.n_classes, purpose=2)
        total = sum(np.exp(at(sd[..., None] * node if many else sd * node[0])) for node in nodes)
        return np.log(np.maximum(total / len(nodes), 1e-300))
    own = _sum(data, draws, rows.levels, alone)
    width = sd
    for _ in range(2):
        bend = (2 * at(own) - at(own + width) - at(own - width)) / width**2
        width = (sd**-2 + np.maximum(np.nan_to_num(bend, posinf=0), 0)) ** -0.5
    total = np.full(own.shape, -np.inf)
    for node, log_width in zip(_NODES, _LOG_WIDTHS, strict=True):
        value = own + width * node
        total = np.logaddexp(total, at(value) - (value / sd) ** 2 / 2 + log_width)
    return np.asarray(total + np.log(width / sd / np.sqrt(2 * np.pi)))
