"""Link functions, and what each kind of target says roughly of the function f behind it.

Default priors, the starts of searches and the first guesses at random effects all rest on that.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import logit

from uqzoo.base.arrays import Array, moments

#: What f is of the mean of y or, for ordered levels, of the probability of a higher one.
type Link = Literal["identity", "log", "logit"]

#: The sd of a standard logistic distribution.
LOGISTIC_SD = np.pi / np.sqrt(3)


class Rough(NamedTuple):
    """A rough value of f at each row, and the centre and the spread that default priors follow."""

    values: Array
    centre: float
    spread: float


def of_counts(y: Array, per_row: Mapping[str, Array]) -> Rough:
    """The log of the rate. Counts near zero hide how far that varies, so the spread is wider."""
    exposure = per_row["exposure"]
    weight = per_row["weight"]
    values = np.log((y + 0.5) / exposure)
    centre = np.log(((weight * y).sum() or 0.5) / (weight * exposure).sum())
    variance = moments(values, weight)[1] + 1 / (1 + np.average(y, weights=weight))
    return Rough(values, centre, np.sqrt(variance))


def of_successes(y: Array, per_row: Mapping[str, Array]) -> Rough:
    """The empirical log odds, with the same allowance."""
    trials = per_row["trials"]
    weight = per_row["weight"]
    in_all = (weight * trials).sum()
    share = ((weight * y).sum() + 0.5) / (in_all + 1)
    rough = _where_known(logit((y + 0.5) / (trials + 1)), trials > 0, weight)
    information = share * (1 - share) * in_all / max(weight[trials > 0].sum(), 1)
    return Rough(rough.values, logit(share), np.sqrt(rough.spread**2 + 1 / (1 + information)))


def of_amounts(y: Array, per_row: Mapping[str, Array]) -> Rough:
    """The log of each positive amount, moved so that they centre on the log of the mean."""
    positive = y > 0
    weight = per_row["weight"]
    rough = _where_known(np.log(np.where(positive, y, 1.0)), positive, weight)
    centre = np.log(np.average(y[positive], weights=weight[positive])) if positive.any() else 0.0
    return Rough(rough.values + centre - rough.centre, centre, rough.spread)


def of_proportions(y: Array, per_row: Mapping[str, Array]) -> Rough:
    """The log odds of each proportion between 0 and 1, centred on those of the mean."""
    inside = (y > 0) & (y < 1)
    weight = per_row["weight"]
    rough = _where_known(logit(np.where(inside, y, 0.5)), inside, weight)
    centre = logit(np.average(y[inside], weights=weight[inside])) if inside.any() else 0.0
    return Rough(rough.values + centre - rough.centre, centre, rough.spread)


def of_levels(y: Array, weight: Array, levels: int, pivot: int) -> Rough:
    """The log odds of each level's middle rank, from those of the cut above the `pivot`."""
    counts = np.bincount(y, weight, levels) + 0.5
    below = counts.cumsum() / counts.sum()
    centre = -logit(below[pivot])
    return Rough(centre + logit(below - counts / counts.sum() / 2)[y], centre, LOGISTIC_SD)


def _where_known(values: Array, known: Array, weight: Array) -> Rough:
    """The other rows say nothing of f, and take the average."""
    if not known.any():
        return Rough(np.zeros(len(values)), 0.0, 1.0)
    centre, variance = moments(values[known], weight[known])
    return Rough(np.where(known, values, centre), centre, np.sqrt(variance) or 1.0)


#: By its link and whether it is counted, what a number says of f. Under the identity, it is f.
ROUGH = {
    ("log", True): of_counts,
    ("logit", True): of_successes,
    ("log", False): of_amounts,
    ("logit", False): of_proportions,
}
