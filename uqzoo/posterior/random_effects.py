"""Random effects in predictions: of known levels, of new ones, and of a row that is left out."""

from dataclasses import replace
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws, count, even_scores
from uqzoo.contract.effect_terms import EffectTerms
from uqzoo.contract.group_means import GroupMeans
from uqzoo.data.grouping import AVERAGE
from uqzoo.data.rows import Data, Rows
from uqzoo.predictive.families import Categorical, Components, Normal, log_terms
from uqzoo.predictive.operations import shift_and_variance, shifted, widened

#: In sds of a level's posterior, the nodes over which it is integrated out, and their log widths.
_STEPS = np.linspace(-4, 4, 33)
_NODES = np.sinh(_STEPS)
_LOG_WIDTHS = np.log(np.cosh(_STEPS) / 4)
#: Equally likely scores with a standard normal's first five moments.
_SCORES = np.sqrt(3) * np.array([-1, 0, 0, 0, 0, 1])


def level_counts(data: Data, levels: Array) -> Array:
    """Rows x effects: how many of the training rows have that level."""
    found = np.zeros(levels.shape, int)
    for k, sizes in enumerate(data.sizes):
        found[:, k] = np.where(levels[:, k] < 0, 0, sizes[np.maximum(levels[:, k], 0)])
    return found


def is_new(data: Data, levels: Array) -> Array:
    """Rows x effects: which levels must be drawn from the population."""
    return np.asarray((level_counts(data, levels) == 0) & (levels != AVERAGE))


def known_sum(terms: EffectTerms, draws: Draws, rows: Rows, chosen: Array) -> Array:
    """Rows x draws, and any classes: what each row's `chosen` effects add to f."""
    by_level = np.moveaxis(draws["effect"], 1, 0)
    loadings = terms.loadings(rows)
    total = np.zeros((len(rows), *by_level.shape[1:]))
    for k, owner in enumerate(terms.owners):
        some = chosen[:, owner]
        values = by_level[terms.firsts[k] + rows.levels[some, owner]]
        total[some] += (values.T * loadings[some, k]).T if terms.is_slope[k] else values
    return total


def _variance(terms: EffectTerms, draws: Draws, rows: Rows, chosen: Array) -> Array:
    """Rows x draws: the variance among groups of what the `chosen` effects add."""
    loadings = terms.loadings(rows) * chosen[:, terms.owners]
    sds = draws["effect_sd"]
    variance = loadings**2 @ (sds**2).T
    later, earlier = terms.pairs
    if len(later):
        covariances = sds[:, later] * sds[:, earlier] * draws["effect_corr"]
        variance += 2 * (loadings[:, later] * loadings[:, earlier]) @ covariances.T
    return np.maximum(variance, 0)


def with_known(
    parts: Components, terms: EffectTerms, data: Data, draws: Draws, rows: Rows
) -> Components:
    """With the effects of all but `AVERAGE` levels, unless the model has integrated them out."""
    if "effect" not in draws:
        return parts
    parts = with_known_means(parts, data, draws, rows.levels)
    return shifted(parts, known_sum(terms, draws, rows, rows.levels >= 0))


def with_known_means(parts: Components, data: Data, draws: Draws, levels: Array) -> Components:
    """With the part of those effects that follows the groups' means of the inputs."""
    means = GroupMeans.read(data.state)
    return shifted(parts, means.at(levels) @ draws["effect_slope"].T) if means else parts


def with_new_means(
    parts: Components, data: Data, draws: Draws, rows: Rows
) -> tuple[Components, Array | None]:
    """With that part of new levels' effects, whose means are known only roughly.

    What their error leaves to each row alone widens its noise. What a level's rows share is
    returned, as rows x effects x draws of variances.
    """
    means = GroupMeans.read(data.state)
    new = is_new(data, rows.levels)
    if means is None or not new.any():
        return parts, None
    slopes = draws["effect_slope"]
    shift = np.zeros((len(rows), len(slopes)))
    whole = np.zeros(shift.shape)
    shared = np.zeros((*new.shape, len(slopes)))
    known = level_counts(data, rows.levels) > 0
    patterns, which = np.unique(np.hstack([known, new]), axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        alike = np.flatnonzero(which == number)
        expected, total, between = means.of_new(rows.take(alike), *np.split(pattern, 2))
        shift[alike] = expected @ slopes.T
        whole[alike] = np.maximum(np.sum(slopes @ total * slopes, axis=-1), 0)
        shared[alike] = np.maximum(np.sum(slopes @ between * slopes, axis=-1), 0)
    # Nested effects claim the same part twice. Classes have no noise, so they share it all.
    is_class = isinstance(parts, Categorical)
    claimed = shared.sum(axis=1) + 1e-300
    shared *= ((whole if is_class else np.minimum(whole, claimed)) / claimed)[:, None]
    if is_class:
        return shifted(parts, shift), shared
    own_sd = np.sqrt(np.maximum(whole - claimed, 0))
    moved, variance = shift_and_variance(parts, own_sd[:, None] * _SCORES[:, None])
    return widened(shifted(parts, shift + moved), variance), shared


def with_new(
    parts: Components,
    terms: EffectTerms,
    data: Data,
    draws: Draws,
    rows: Rows,
    new: Array,
    shared: Array | None = None,
) -> Components:
    """With the variance among groups, and any more that `with_new_means` found to be `shared`.

    One value per draw serves all rows, as for a finite basis.
    """
    if not new.any():
        return parts
    variance = _variance(terms, draws, rows, new)
    if shared is not None:
        variance = variance + shared.sum(axis=1)
    if isinstance(parts, Normal):
        return replace(parts, latent_variance=parts.latent_variance + variance)
    scores = even_scores(count(draws), max(data.n_logits, 1), purpose=1)
    offset = np.sqrt(variance)[..., None] * scores
    return shifted(parts, offset if data.n_logits > 2 else offset[..., 0])


def drawn_sum(
    terms: EffectTerms,
    data: Data,
    draws: Draws,
    rows: Rows,
    new: Array,
    key: int,
    shared: Array | None = None,
) -> Array:
    """What a draw of each `new` level adds to f. It depends on the `key` and the level alone."""
    shape = (count(draws), data.n_logits) if data.n_logits > 2 else (count(draws),)
    offset = np.zeros((len(rows), *shape))
    loadings = terms.loadings(rows)
    root = terms.root(draws)
    for k in np.flatnonzero(new.any(axis=0)).tolist():
        some = new[:, k]
        own = np.flatnonzero(terms.owners == k)
        sds = [loadings[some][:, own] @ root[:, own, j].T for j in own]
        if shared is not None:
            sds.append(np.sqrt(shared[some, k]))
        codes, which = np.unique(rows.levels[some, k], return_inverse=True)
        streams = [np.random.default_rng([key, k, int(code) % 2**63]) for code in codes]
        for sd in sds:
            scores = np.array([stream.standard_normal(shape) for stream in streams])
            offset[some] += (sd[..., None] if data.n_logits > 2 else sd) * scores[which]
    return offset


def marginal_log_likelihood(
    parts: Any, terms: EffectTerms, data: Data, draws: Draws, rows: Data, alone: Array
) -> Array:
    """Rows x draws of log likelihoods, with the effects that a row has `alone` integrated out.

    `parts` lack those effects. The nodes lie about each draw's own value of them, as closely as
    the curvature there asks. Classes have a bounded likelihood, and use the population's.
    """
    sd = np.sqrt(_variance(terms, draws, rows, alone)) + 1e-100

    def at(offset: Array) -> Array:
        return log_terms(shifted(parts, offset), rows)

    if isinstance(parts, Categorical):
        many = data.n_logits > 2
        nodes = even_scores(128 if many else 48, data.n_logits, purpose=2)
        total = sum(np.exp(at(sd[..., None] * node if many else sd * node[0])) for node in nodes)
        return np.log(np.maximum(total / len(nodes), 1e-300))
    own = known_sum(terms, draws, rows, alone)
    width = sd
    for _ in range(2):
        curvature = (2 * at(own) - at(own + width) - at(own - width)) / width**2
        width = (sd**-2 + np.maximum(np.nan_to_num(curvature, posinf=0), 0)) ** -0.5
    total = np.full(own.shape, -np.inf)
    for node, log_width in zip(_NODES, _LOG_WIDTHS, strict=True):
        value = own + width * node
        total = np.logaddexp(total, at(value) - (value / sd) ** 2 / 2 + log_width)
    return np.asarray(total + np.log(width / sd / np.sqrt(2 * np.pi)))
