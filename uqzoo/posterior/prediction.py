"""A model's predictive components, with random effects and imputation variance added."""

from dataclasses import replace

import numpy as np

from uqzoo.base.arrays import Array, Draws, thin
from uqzoo.contract.spec import ClosedForm, Spec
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
    some = draws if data.n_logits else thin(draws, _FEW_DRAWS)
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
    parts, shared = random_effects.with_new_means(
        parts, data, draws, replace(known, levels=rows.levels)
    )
    new = random_effects.is_new(data, rows.levels)
    return random_effects.with_new(parts, data, draws, new, shared)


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
    parts, shared = random_effects.with_new_means(
        parts, data, chosen, replace(known, levels=rows.levels)
    )
    return random_effects.with_drawn(parts, data, chosen, rows.levels, key, shared)


def left_out(model: Spec, data: Data, draws: Draws, index: Array) -> tuple[Components, Array]:
    """For each draw, the training rows `index` given the others, and their log likelihoods.

    A level's only row is a row of a new level. Its own effect would have seen it.
    """
    rows = data.take(index)
    parts = imputation_variance.with_learnt(
        model.loo_components(data, draws, index), data, draws, rows.missing
    )
    if not data.schema.effects or model.integrates_effects(data):
        own = model.loo_log_likelihood(data, draws, index)
        return parts, log_terms(parts, rows) if own is None else own
    alone = random_effects.level_counts(data, rows.levels) == 1
    parts = random_effects.with_known(parts, data, draws, np.where(alone, AVERAGE, rows.levels))
    lone_levels = np.where(alone, rows.levels, AVERAGE)
    parts = random_effects.with_known_means(parts, data, draws, lone_levels)
    whole = random_effects.with_new(parts, data, draws, alone)
    terms = log_terms(whole, rows)
    some = np.flatnonzero(alone.any(axis=1))
    if len(some) and not isinstance(parts, Normal):
        terms[some] = random_effects.marginal_log_likelihood(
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
