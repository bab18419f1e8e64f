"""Random effects that go with the inputs: the note on them, and the shift that older fits hold.

A fit of today has a term for them: see `contract.group_means`. One of format 3 may instead hold
constants by which a new level's effect follows its row's own prediction f:

    effect = slope (f - centre) + a part that the level's rows share + a part of each row's own
"""

from typing import Any, NamedTuple

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.contract.effect_terms import EffectTerms
from uqzoo.contract.group_means import GroupMeans
from uqzoo.data.rows import Data
from uqzoo.findings import Finding, fitting
from uqzoo.posterior.random_effects import is_new, level_counts
from uqzoo.predictive.families import Categorical
from uqzoo.predictive.operations import shifted, widened

#: The name among a fit's constants of a table with one `Trend` for each effect.
NAME = "effect_leaning"
#: That of effects x all levels of what each level of another effect adds to the centre.
USUAL = "effect_leaning_usual"


class Trend(NamedTuple):
    """How a new level's effect follows the prediction. Each field has a value by effect."""

    slope: Array
    centre: Array
    #: The share of the effect's variance that the trend leaves for a level's rows to share.
    shared: Array
    #: The variance that it leaves to each row alone.
    within: Array


def _function(parts: Any) -> Array:
    """Rows x draws of what an effect adds to, for a quantity or for two classes."""
    return np.diff(parts.log_p)[..., 0] if isinstance(parts, Categorical) else np.asarray(parts.loc)


def applied(parts: Any, data: Data, draws: Draws, levels: Array) -> tuple[Any, Draws]:
    """The components of rows with these `levels`, and the draws with the sds that remain to add."""
    if NAME not in draws or not (new := is_new(data, levels)).any():
        return parts, draws
    trend = Trend(*draws[NAME][0].T)
    known = level_counts(data, levels) > 0
    firsts = EffectTerms.intercepts(data.schema).firsts
    usual = (draws[USUAL][0][:, np.where(known, levels + firsts[:-1], 0)] * known).sum(axis=2)
    slopes = new * trend.slope
    offset = slopes.sum(axis=1)[:, None] * _function(parts)
    parts = shifted(parts, offset - (slopes * (trend.centre + usual.T)).sum(axis=1)[:, None])
    if not isinstance(parts, Categorical):
        parts = widened(parts, (new @ trend.within)[:, None])
    return parts, {**draws, "effect_sd": draws["effect_sd"] * np.sqrt(trend.shared)}


def findings(data: Data, draws: Draws) -> list[Finding]:
    """A note on each effect that goes with an input, or with the prediction."""
    if means := GroupMeans.read(data.state):
        slopes = draws["effect_slope"].mean(axis=0).tolist()
        return [
            fitting.correlated_effects(effect, slope, feature)
            for (effect, feature), slope in zip(means.names(data), slopes, strict=True)
        ]
    if NAME not in draws:
        return []
    return [
        fitting.correlated_effects(effect.name, float(slope))
        for effect, slope in zip(data.schema.effects, Trend(*draws[NAME][0].T).slope, strict=True)
        if slope
    ]
