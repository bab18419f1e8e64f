"""Random effects that are correlated with the inputs, as a day's error may be with its warmth.

The model takes effects to be independent of the inputs. Where they are not, large groups teach it
only the slopes within a group, and a new group's effect is not zero on average. If the levels show
that clearly, a new level's effect is regressed on its row's own prediction f:

    effect = slope (f - centre) + a part that the level's rows share + a part of each row's own

Where effects are crossed, the centre is what is usual for the row's other levels: a warm day at a
cold station is still a warm day.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from uqzoo.base.arrays import Array, Draws
from uqzoo.contract.terms import firsts
from uqzoo.data.rows import Data
from uqzoo.findings import Finding, fitting
from uqzoo.posterior.random_effects import is_new, rows_behind
from uqzoo.predictive.families import Categorical
from uqzoo.predictive.operations import shifted, widened

#: The name among a fit's constants of a table with one `Trend` for each effect.
NAME = "effect_leaning"
#: That of effects x all levels of what each level of another effect adds to the centre.
USUAL = "effect_leaning_usual"
#: How often independent effects may pass for correlated.
_FALSE_ALARMS = 0.01
#: The least share of their variance that a trend must explain, or leave.
_LEAST_SHARE = 0.05


class Trend(NamedTuple):
    """How a new level's effect follows the prediction. Fields may be arrays over the effects."""

    slope: Any = 0.0
    centre: Any = 0.0
    #: The share of the effect's variance that the trend leaves for a level's rows to share.
    shared: Any = 1.0
    #: The variance that it leaves to each row alone.
    within: Any = 0.0


def function(parts: Any) -> Array:
    """Rows x draws of what an effect adds to, for a quantity or for two classes."""
    return np.diff(parts.log_p)[..., 0] if isinstance(parts, Categorical) else np.asarray(parts.loc)


def learnt(f: Array, codes: Array, effects: Array, variance: float) -> Trend:
    """One effect's trend, from rows' `f` and `codes`, its levels' values, and their `variance`."""
    used, level = np.unique(codes, return_inverse=True)
    means = np.bincount(level, f) / np.bincount(level)
    own = effects[used]
    if len(used) >= 5 and means.std() > 1e-9 * np.abs(f).max() and np.ptp(own):
        slope = np.cov(f, own[level])[0, 1] / f.var(ddof=1)
        explained = (own.var() - (own - slope * means).var()) / variance
        if explained > _LEAST_SHARE and stats.pearsonr(means, own).pvalue < _FALSE_ALARMS:
            within = slope**2 * (f - means[level]).var()
            return Trend(slope, f.mean(), max(1 - explained, _LEAST_SHARE), within)
    return Trend()


def applied(parts: Any, data: Data, draws: Draws, levels: Array) -> tuple[Any, Draws]:
    """The components of rows with these `levels`, and the draws with the sds that remain to add."""
    if NAME not in draws or not (new := is_new(data, levels)).any():
        return parts, draws
    trend = Trend(*draws[NAME][0].T)
    known = rows_behind(data, levels) > 0
    usual = (draws[USUAL][0][:, np.where(known, levels + firsts(data)[:-1], 0)] * known).sum(axis=2)
    slopes = new * trend.slope
    offset = slopes.sum(axis=1)[:, None] * function(parts)
    parts = shifted(parts, offset - (slopes * (trend.centre + usual.T)).sum(axis=1)[:, None])
    if not isinstance(parts, Categorical):
        parts = widened(parts, (new @ trend.within)[:, None])
    return parts, {**draws, "effect_sd": draws["effect_sd"] * np.sqrt(trend.shared)}


def findings(data: Data, draws: Draws) -> list[Finding]:
    """A note on each effect that is correlated with the prediction."""
    if NAME not in draws:
        return []
    return [
        fitting.correlated_effects(effect.name, float(slope))
        for effect, slope in zip(data.schema.effects, Trend(*draws[NAME][0].T).slope, strict=True)
        if slope
    ]
