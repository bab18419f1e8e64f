"""How far off held-out predictions are, beside the plainest ones that need no model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from uqzoo.base.arrays import Array
from uqzoo.posterior.committee import Committee
from uqzoo.predictive.public import label_codes
from uqzoo.validation.holding import HeldOut
from uqzoo.validation.loo import standard_error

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


def errors(fit: Committee, held: HeldOut, members: Sequence[str]) -> Errors:
    """Against the `members`' mean, the training rows' average, or their commonest class."""
    if classes := fit.data.schema.classes:
        codes, rows = label_codes(classes, held.y.to_numpy()), np.arange(len(held))
        own, counts = (
            held.predictive.proba(),
            _totals(fit, held, np.eye(len(classes))[fit.data.observed]),
        )
        usual = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
        commonest = np.bincount(fit.data.observed).argmax()
        mine, plain_loss = (-np.log(np.maximum(p[rows, codes], 1e-300)) for p in (own, usual))
        wrong = float(np.mean(own.argmax(axis=1) != codes)), float(np.mean(codes != commonest))
        return Errors(
            wrong[0],
            f"always answering {classes[commonest]}",
            wrong[1],
            _beats(mine, plain_loss, held.groups),
        )
    held = (
        held.take(measured) if len(measured := np.flatnonzero(held.predictive.sides == 0)) else held
    )
    y, data = held.y.to_numpy(float), fit.data
    own, column = np.abs(y - centres(held)), data.schema.recording.exposure_column
    exposure = held.X[column].to_numpy(float) if column else 1.0
    sums = _totals(fit, held, np.column_stack([data.observed, data.exposure]))
    name, plain = "predicting the average", [exposure * sums[:, 0] / sums[:, 1]]
    if members:
        name, plain = (
            "the members' mean",
            [held.X[list(members)].mean(axis=1).fillna(plain[0].mean()).to_numpy()],
        )
    misses = np.abs(y - plain[0])
    gained = _beats(own, misses, held.groups)
    if not members:  # where y is lopsided, a mere median would beat the average
        middle = np.median(data.observed / data.exposure) * exposure
        gained = gained and own.mean() < np.abs(y - middle).mean()
        gained = gained or _beats(own**2, misses**2, held.groups)
    return Errors(float(own.mean()), name, float(misses.mean()), gained)


def _totals(fit: Committee, held: HeldOut, values: Array) -> Array:
    """For each held-out row, the sum of `values` over the training rows that it may know of."""
    if held.method == "test rows":
        return np.tile(values.sum(axis=0), (len(held), 1))
    units = (
        np.arange(len(held))
        if held.groups is None
        else np.unique(held.groups, return_inverse=True)[1]
    )
    own = np.zeros((units.max() + 1, values.shape[1]))
    np.add.at(own, units, values[held.rows])
    unknown = own[::-1].cumsum(axis=0)[::-1] if held.method.startswith("forward") else own
    return np.asarray(values.sum(axis=0) - unknown[units])


def _beats(own: Array, theirs: Array, groups: Array | None) -> bool:
    """Whether losses are lower by two standard errors, and by enough to matter."""
    units, gains = len(own) if groups is None else len(np.unique(groups)), theirs - own
    reach = stats.t.ppf(stats.norm.cdf(2), max(units - 1, 1)) * standard_error(gains, groups)
    return bool(gains.sum() > np.fmax(reach, _LEAST_GAIN * theirs.sum()))
