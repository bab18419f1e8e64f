"""How far off held-out predictions are, beside the plainest ones that need no model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from uqzoo.base.arrays import Array, some_rows
from uqzoo.data.rows import Data
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.predictive.distribution import label_codes
from uqzoo.validation.calibration_tests import MOST_ROWS
from uqzoo.validation.psis_loo import standard_error
from uqzoo.validation.schemes import HeldOut

#: The least share of a baseline's loss that counts as a gain.
_LEAST_GAIN = 0.01


@dataclass(frozen=True)
class Errors:
    """A model's mean absolute error or its share of wrong classes, and the same of a `baseline`."""

    own: float
    baseline: str
    theirs: float
    gained: bool


def centres(held: HeldOut) -> Array:
    """Each row's point prediction: the mean, or the median where there may be none."""
    return held.predictive.median() if held.predictive.logged else held.predictive.mean()


def errors(fit: ModelAverage, whole: HeldOut, members: Sequence[str]) -> Errors:
    """Against the `members`' mean, the training rows' average, or their commonest class."""
    data = fit.data
    some = some_rows(len(whole), MOST_ROWS)
    held = whole.take(some)
    if classes := data.schema.classes:
        codes = label_codes(classes, held.y.to_numpy())
        rows = np.arange(len(held))
        own = held.predictive.proba()
        counts = whole.scheme.known_totals(whole, np.eye(len(classes))[data.observed])
        usual = (counts[some] + 0.5) / (counts[some] + 0.5).sum(axis=1, keepdims=True)
        commonest = np.bincount(data.observed).argmax()
        mine, theirs = (-np.log(np.maximum(p[rows, codes], 1e-300)) for p in (own, usual))
        return Errors(
            float(np.mean(own.argmax(axis=1) != codes)),
            f"always answering {classes[commonest]}",
            float(np.mean(codes != commonest)),
            _beats(mine, theirs, held.groups),
        )
    y = held.y.to_numpy(float)
    sides = held.predictive.sides
    own = _misses(centres(held), y, sides)
    column = data.schema.observation.exposure_column
    exposure = held.X[column].to_numpy(float) if column else 1.0
    sums = whole.scheme.known_totals(whole, np.column_stack([data.observed, data.exposure]))[some]
    name = "predicting the average"
    plain = exposure * sums[:, 0] / sums[:, 1]
    if members:
        name = "the members' mean"
        plain = held.X[list(members)].mean(axis=1).fillna(plain.mean()).to_numpy()
    theirs = _misses(plain, y, sides)
    gained = _beats(own, theirs, held.groups)
    if not members:  # where y is lopsided or censored, a better constant would beat the average
        squared = not sides.any() and _beats(own**2, theirs**2, held.groups)
        if gained and not squared:
            mine = _misses(held.predictive.median(), y, sides)
            middle = _misses(exposure * _medians(data, whole)[some], y, sides)
            if not (gained := _beats(mine, middle, held.groups)):
                name = "predicting the median"
                own = mine
                theirs = middle
        gained = gained or squared
    return Errors(float(own.mean()), name, float(theirs.mean()), gained)


def _misses(predicted: Array, y: Array, sides: Array) -> Array:
    return np.where(sides * (predicted - y) > 0, 0.0, np.abs(predicted - y))


def _medians(data: Data, held: HeldOut) -> Array:
    """For each held-out row, the constant rate with the least `_misses` on the rows before it."""
    found = np.empty(len(held))
    for index, later in held.scheme.futures(held):
        known = np.delete(np.arange(len(data)), later)
        known = known[np.argsort((data.observed / data.exposure)[known])]
        sides = data.censored[known]
        slopes = np.cumsum(sides <= 0) - ((sides >= 0).sum() - np.cumsum(sides >= 0))
        found[index] = (data.observed / data.exposure)[known[np.argmax(slopes >= 0)]]
    return found


def _beats(own: Array, theirs: Array, groups: Array | None) -> bool:
    """Whether losses are lower by two standard errors, and by enough to matter."""
    enough = bool(own.sum() < (1 - _LEAST_GAIN) * theirs.sum())
    return enough and is_clear(theirs - own, groups, stats.norm.sf(2))


def is_clear(gains: Array, groups: Array | None, chance: float) -> bool:
    """Whether the rows' mean gain is above zero, where so much would arise by `chance`.

    A few groups that gain very unequally fail a t test. It is then enough that each one gains, and
    that the rows pass as if they were independent.
    """
    codes = np.arange(len(gains)) if groups is None else np.unique(groups, return_inverse=True)[1]
    reach = stats.t.isf(chance, max(codes.max(), 1)) * standard_error(gains, groups)
    if gains.sum() > reach or groups is None:
        return bool(gains.sum() > reach)
    return bool(np.bincount(codes, gains).min() > 0) and is_clear(gains, None, chance)
