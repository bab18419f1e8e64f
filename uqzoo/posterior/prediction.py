"""A model's predictive components, with random effects and imputation variance added."""

from dataclasses import replace
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws, thin
from uqzoo.contract.spec import ClosedForm, Spec
from uqzoo.data.grouping import AVERAGE
from uqzoo.data.rows import Data, Rows
from uqzoo.posterior import correlated_effects, imputation_variance, random_effects
from uqzoo.predictive.families import Components, Normal, log_terms, take_rows
from uqzoo.predictive.operations import shifted

#: The draws over which the spread of an imputed value is averaged.
_FEW_DRAWS = 16


def is_plain(data: Data, rows: Rows) -> bool:
    """Whether a model's own answers are the whole of them."""
    return not (data.schema.effects or rows.missing.any())


def _at_average(data: Data, rows: Rows) -> Rows:
    """The rows, with every new level at the population's average."""
    is_new = random_effects.is_new(data, rows.levels)
    return replace(rows, levels=np.where(is_new, AVERAGE, rows.levels))


def _known(data: Data, rows: Rows) -> Rows:
    """The same, and as this fit fills them."""
    return _at_average(data, data.schema.refilled(rows))


def _shown(model: Spec, known: Rows, rows: Rows) -> Rows:
    """The `known` rows as the model takes them."""
    return replace(known, levels=rows.levels) if model.sees_new_levels else known


def _completed(
    parts: Components, model: Spec, data: Data, draws: Draws, known: Rows, levels: Array
) -> Components:
    """With the variance of imputed values, and the effects of the `known` rows' levels."""
    terms = model.effect_terms(data)
    some = draws if data.n_logits else thin(draws, _FEW_DRAWS)

    def by_group(rows: Rows) -> Array:
        new = random_effects.is_new(data, rows.levels)
        drawn = random_effects.drawn_sum(terms, data, some, rows, new, key=0)
        return drawn + random_effects.known_sum(terms, some, rows, ~new & (rows.levels >= 0))

    def at(rows: Rows) -> Components:
        common = model.components(data, some, _at_average(data, rows))
        if not terms.is_slope.any():
            return common
        # Another value of a cell also moves f along the group's own slope.
        return shifted(common, by_group(rows) - by_group(data.schema.refilled(rows)))

    parts = imputation_variance.with_missing(parts, data, draws, replace(known, levels=levels), at)
    return random_effects.with_known(parts, terms, data, draws, known)


def components(model: Spec, data: Data, draws: Draws, rows: Rows) -> Components:
    """The distribution of y at `rows`, for each of the `draws`."""
    if is_plain(data, rows):
        return model.components(data, draws, rows)
    known = _known(data, rows)
    parts = model.components(data, draws, _shown(model, known, rows))
    parts = _completed(parts, model, data, draws, known, rows.levels)
    parts, draws = correlated_effects.applied(parts, data, draws, rows.levels)
    rows = replace(known, levels=rows.levels)
    parts, shared = random_effects.with_new_means(parts, data, draws, rows)
    new = random_effects.is_new(data, rows.levels)
    return random_effects.with_new(parts, model.effect_terms(data), data, draws, rows, new, shared)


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
    parts, chosen = model.joint_parts(data, draws, _shown(model, known, rows), size, rng)
    if isinstance(parts, Normal) and parts.latent_variance.any():  # a model of the user's own
        parts = Normal(model.joint_draws(data, draws, known, size, rng), parts.noise_sd)
    parts = _completed(parts, model, data, chosen, known, rows.levels)
    parts, chosen = correlated_effects.applied(parts, data, chosen, rows.levels)
    rows = replace(known, levels=rows.levels)
    parts, shared = random_effects.with_new_means(parts, data, chosen, rows)
    new = random_effects.is_new(data, rows.levels)
    if not new.any():
        return parts
    terms = model.effect_terms(data)
    return shifted(parts, random_effects.drawn_sum(terms, data, chosen, rows, new, key, shared))


def by_term(
    model: Spec, data: Data, draws: Draws, rows: Rows, rng: np.random.Generator
) -> dict[str, Array]:
    """For each draw, what each of the model's `terms` adds to f. New levels are drawn.

    Each is rows x draws, and for more than two classes has the log odds of each against the first.
    """
    key = int(rng.integers(2**63))
    rows = data.schema.refilled(rows)
    values = model.term_values(data, draws, rows, rng)
    terms = model.effect_terms(data)
    new = random_effects.is_new(data, rows.levels)
    is_known = ~new & (rows.levels != AVERAGE)
    groups = [name for name, info in model.terms(data).items() if info.kind == "group"]
    with_means = {"effect": model.effect_draws(data, draws)} if groups else {}
    for k, name in enumerate(groups):
        own = np.arange(len(groups)) == k
        total = random_effects.known_sum(terms, with_means, rows, is_known & own)
        shared = None
        if data.n_logits <= 2:
            alone = replace(rows, levels=np.where(new & ~own, AVERAGE, rows.levels))
            centred: Any = Normal(total, np.zeros(1))
            centred, shared = random_effects.with_new_means(centred, data, draws, alone)
            total = centred.loc
        total = total + random_effects.drawn_sum(terms, data, draws, rows, new & own, key, shared)
        values[name] = total[..., 1:] - total[..., :1] if data.n_logits > 2 else total
    return values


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
    terms = model.effect_terms(data)
    in_company = replace(rows, levels=np.where(alone, AVERAGE, rows.levels))
    parts = random_effects.with_known(parts, terms, data, draws, in_company)
    lone_levels = np.where(alone, rows.levels, AVERAGE)
    parts = random_effects.with_known_means(parts, data, draws, lone_levels)
    whole = random_effects.with_new(parts, terms, data, draws, rows, alone)
    densities = log_terms(whole, rows)
    some = np.flatnonzero(alone.any(axis=1))
    if len(some) and not isinstance(parts, Normal):
        densities[some] = random_effects.marginal_log_likelihood(
            take_rows(parts, some), terms, data, draws, rows.take(some), alone[some]
        )
    return whole, densities


def in_training(model: Spec, data: Data, draws: Draws, index: Array) -> Components:
    """The training rows `index` as the sampler moves them, for judging its convergence."""
    parts = model.loo_components(data, draws, index)
    return random_effects.with_known(parts, model.effect_terms(data), data, draws, data.take(index))
