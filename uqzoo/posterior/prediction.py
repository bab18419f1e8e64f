"""A model's predictive components, with random effects and imputation variance added."""

from dataclasses import replace

import numpy as np

from uqzoo.base.arrays import Array, Draws, chunks, some_rows, thin
from uqzoo.contract.spec import ClosedForm, Spec
from uqzoo.contract.terms import firsts, rough_effects
from uqzoo.data.grouping import AVERAGE
from uqzoo.data.rows import Data, Rows
from uqzoo.posterior import correlated_effects, imputation_variance, random_effects
from uqzoo.predictive.families import Components, Normal, log_terms, take_rows

#: The draws over which the spread of an imputed value is averaged.
_FEW_DRAWS = 16


def is_plain(data: Data, rows: Rows) -> bool:
    """Whether a model's own answers are the whole of them."""
    return not (data.schema.effects or rows.missing.any())


def _known(data: Data, rows: Rows) -> Rows:
    """The rows as this fit fills them, with every new level at the population's average."""
    levels = np.where(random_effects.is_new(data, rows.levels), AVERAGE, rows.levels)
    return replace(data.schema.refilled(rows), levels=levels)


def _completed(parts: Components, model: Spec, data: Data, draws: Draws, rows: Rows) -> Components:
    some = draws if data.n_classes else thin(draws, _FEW_DRAWS)
    parts = imputation_variance.with_missing(
        parts, data, draws, rows, lambda at: model.components(data, some, at)
    )
    return (
        random_effects.with_known(parts, data, draws, rows.levels) if data.schema.effects else parts
    )


def components(model: Spec, data: Data, draws: Draws, rows: Rows) -> Components:
    """The distribution of y at `rows`, for each of the `draws`."""
    if is_plain(data, rows):
        return model.components(data, draws, rows)
    known = _known(data, rows)
    parts = _completed(model.components(data, draws, known), model, data, draws, known)
    parts, draws = correlated_effects.applied(parts, data, draws, rows.levels)
    return random_effects.with_new(parts, data, draws, random_effects.is_new(data, rows.levels))


def in_closed_form(closed: ClosedForm, data: Data, rows: Rows) -> tuple[Components, Array]:
    """The same, with the components' shares."""
    rows = data.schema.refilled(rows)
    parts, shares = closed.predictive(rows)
    return imputation_variance.with_missing(
        parts, data, {}, rows, lambda at: closed.predictive(at)[0]
    ), shares


def jointly(
    model: Spec, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
) -> Components:
    """The distribution of y given `size` joint draws of all that the rows share.

    Unless the model `has_latent`, generators in the same state give the same draws at any rows.
    """
    key = int(rng.integers(2**63)) if data.schema.effects else 0
    known = _known(data, rows)
    parts, chosen = model.joint_parts(data, draws, known, size, rng)
    if isinstance(parts, Normal) and parts.latent_variance.any():  # a model of the user's own
        parts = Normal(model.joint_draws(data, draws, known, size, rng), parts.noise_sd)
    parts = _completed(parts, model, data, chosen, known)
    parts, chosen = correlated_effects.applied(parts, data, chosen, rows.levels)
    return random_effects.with_drawn(parts, data, chosen, rows.levels, key)


def left_out(model: Spec, data: Data, draws: Draws, index: Array) -> tuple[Components, Array]:
    """For each draw, the training rows `index` given the others, and their log likelihoods.

    A level's only row is a row of a new level. Its own effect would have seen it.
    """
    rows = data.take(index)
    parts = imputation_variance.with_learnt(
        model.loo_components(data, draws, index), data, draws, rows.missing
    )
    if not data.schema.effects or model.integrates_effects(data):
        return parts, log_terms(parts, rows)
    alone = random_effects.rows_behind(data, rows.levels) == 1
    parts = random_effects.with_known(parts, data, draws, np.where(alone, AVERAGE, rows.levels))
    whole = random_effects.with_new(parts, data, draws, alone)
    terms = log_terms(whole, rows)
    some = np.flatnonzero(alone.any(axis=1))
    if len(some) and not isinstance(parts, Normal):
        terms[some] = random_effects.integrated(
            take_rows(parts, some), data, draws, rows.take(some), alone[some]
        )
    return whole, terms


def in_training(model: Spec, data: Data, draws: Draws, index: Array) -> Components:
    """The training rows `index` as the sampler moves them, for judging its convergence."""
    parts = model.loo_components(data, draws, index)
    return (
        random_effects.with_known(parts, data, draws, data.levels[index])
        if data.schema.effects
        else parts
    )


def effect_correlations(model: Spec, data: Data, draws: Draws) -> Draws:
    """The constants of `correlated_effects`, if any effect goes with the prediction."""
    if not data.schema.effects or data.n_classes > 2:
        return {}
    rows = data.take(some_rows(len(data), 25_000))
    few = thin(draws, _FEW_DRAWS)
    levels = np.split(model.effect_draws(data, thin(draws, 40)).mean(axis=0), firsts(data)[1:-1])
    found = []
    usual = np.zeros((len(levels), firsts(data)[-1]))
    for k, values in enumerate(levels):
        own = np.arange(len(levels)) == k
        others = replace(rows, levels=np.where(own, AVERAGE, rows.levels))
        pieces = (others.take(index) for index in chunks(len(others), 4096))
        f = np.concatenate(
            [
                correlated_effects.function(components(model, data, few, p)).mean(axis=1)
                for p in pieces
            ]
        )
        usual[k, rows.levels + firsts(data)[:-1]] = by_level = rough_effects(rows, f)[1] * ~own
        variance = np.mean(draws["effect_sd"][:, k] ** 2)
        found.append(
            correlated_effects.learnt(f - by_level.sum(axis=1), rows.levels[:, k], values, variance)
        )
    correlated = any(trend.slope for trend in found)
    return (
        {correlated_effects.NAME: np.array(found), correlated_effects.USUAL: usual}
        if correlated
        else {}
    )
