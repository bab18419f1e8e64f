"""How forecasts fare as they reach further ahead."""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.validation.baselines import centres
from uqzoo.validation.calibration_tests import is_inside, pit_of
from uqzoo.validation.censored_values import possible_values
from uqzoo.validation.schemes import Forward, HeldOut

_PARTS = 3


def by_horizon(fit: ModelAverage, held: HeldOut) -> list[dict[str, float]]:
    """The mean absolute error and the 90% coverage in each third of the steps ahead."""
    if not isinstance(held.scheme, Forward) or fit.data.n_classes:
        return []
    ahead = held.scheme.steps_ahead(fit)[held.rows]
    truth = possible_values(held.predictive, held.y.to_numpy(float))
    misses = np.abs(centres(held)[:, None] - truth).mean(axis=1)
    inside = is_inside(pit_of(held), 0.9)
    parts = []
    for steps in np.array_split(np.arange(1, ahead.max() + 1), _PARTS):
        if (own := np.isin(ahead, steps)).any():
            parts.append(
                {
                    "first": int(steps[0]),
                    "last": int(steps[-1]),
                    "rows": int(own.sum()),
                    "error": float(misses[own].mean()),
                    "coverage": float(inside[own].mean()),
                }
            )
    return parts


def future_change(fit: ModelAverage, held: HeldOut) -> Array:
    """The part of each held-out row's doubt that was change yet to happen when it was predicted."""
    change = np.zeros(len(held))
    sources = []
    if fit.time_terms and held.scheme.is_test:
        sources = [(np.arange(len(held)), fit)]
    elif fit.time_terms and isinstance(held.scheme, Forward):
        members = list(fit.members.values())
        for fold in zip(*(held.scheme.refits(fit, member) for member in members), strict=True):
            own = np.flatnonzero(np.isin(members[0].source[held.rows], fold[0].held))
            if len(own):  # a row is scored only if every member's refit succeeded
                sources.append((own, fit.with_members([each.fit for each in fold if each.fit])))
    for index, source in sources:
        X = held.X.iloc[index]
        change[index] = source.parts(X, source.predict(X), fit.measure)["future_change"]
    return change
