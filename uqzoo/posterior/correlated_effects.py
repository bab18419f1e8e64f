"""Effects that go with the inputs, as a day's error may go with how warm the day is.

The model takes effects to be independent of the inputs. Where they are not, large groups teach it
only the slopes within a group, and a new group's effect is not zero on average. If the levels show
that clearly, a new level's effect is regressed on its row's own prediction f:

    effect = slope (f - centre) + a part that the level's rows share + a part of each row's own

Where effects are crossed, the centre is what is usual for the row's other levels: a warm day at a
cold station is still a warm day.
"""

from typing import Any

import numpy as np
from scipy import stats

from uqzoo.base.arrays import Array, Draws
from uqzoo.contract.terms import firsts
from uqzoo.data.rows import Data
from uqzoo.findings import Finding, fitting
from uqzoo.posterior.random_effects import is_new, rows_behind
from uqzoo.predictive.families import Categorical
from uqzoo.predictive.operations import shifted, widened

#: The name among a fit's constants of effects x (slope, centre, shared share, own variance).
NAME = "effect_leaning"
#: That of effects x all levels of what each level of another effect adds to the centre.
USUAL = "effect_leaning_usual"
#: How often independent effects may be taken to lean, and the least share of their variance.
_FALSE_ALARMS = 0.01
_LEAST_SHARE = 0.05


def function(parts: Any) -> Array:
    """Rows x draws of what an effect adds to, for a quantity or for two classes."""
    return np.diff(parts.log_p)[..., 0] if isinstance(parts, Categorical) else np.asarray(parts.loc)


def learnt(f: Array, codes: Array, effects: Array, variance: float) -> Array:
    """One effect's row, from rows' `f` and `codes`, its levels' values, and their `variance`."""
    used, level = np.unique(codes, return_inverse=True)
    means = np.bincount(level, f) / np.bincount(level)
    own = effects[used]
    if len(used) >= 5 and means.std() > 1e-9 * np.abs(f).max() and np.ptp(own):
        slope = np.cov(f, own[level])[0, 1] / f.var(ddof=1)
        explained = (own.var() - (own - slope * means).var()) / variance
        if explained > _LEAST_SHARE and stats.pearsonr(means, own).pvalue < _FALSE_ALARMS:
            within = slope**2 * (f - means[level]).var()
            return np.array([slope, f.mean(), max(1 - explained, _LEAST_SHARE), within])
    return np.array([0.0, 0.0, 1.0, 0.0])


def applied(parts: Any, data: Data, draws: Draws, levels: Array) -> tuple[Any, Draws]:
    """The components of rows with these `levels`, and the draws with the sds that remain to add."""
    if NAME not in draws or not (new := is_new(data, levels)).any():
        return parts, draws
    slopes, centres, shares, within = draws[NAME][0].T
    known = rows_behind(data, levels) > 0
    usual = (draws[USUAL][0][:, np.where(known, levels + firsts(data)[:-1], 0)] * known).sum(axis=2)
    slopes = new * slopes
    offset = slopes.sum(axis=1)[:, None] * function(parts)
    parts = shifted(parts, offset - (slopes * (centres + usual.T)).sum(axis=1)[:, None])
    if not isinstance(parts, Categorical):
        parts = widened(parts, (new @ within)[:, None])
    return parts, {**draws, "effect_sd": draws["effect_sd"] * np.sqrt(shares)}


def findings(data: Data, draws: Draws) -> list[Finding]:
    """A note on each effect that is correlated with the prediction."""
    if NAME not in draws:
        return []
    return [
        fitting.correlated_effects(effect.name, float(slope))
        for effect, slope in zip(data.schema.effects, draws[NAME][0, :, 0], strict=True)
        if slope
    ]
