"""Telling duplicates, rows that were entered twice, from replicates that agree by chance."""

from typing import Literal

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from uqzoo.base.arrays import Array, row_hashes, some_rows
from uqzoo.data.rows import Data

_FEWEST_POINTS = 8
#: No Poisson count but zero has a higher probability.
_COUNTS_AGREE = np.exp(-1)
#: The share of repeated rows that occur equally often, if they were pasted or merged in again.
_NEARLY_ALL = 0.9
#: Rows that recur this often on average are beyond a bootstrap sample, whose mean is 2.4.
_OFTEN = 4.0

type Origin = Literal["entered again", "resampled", "coincidence"]


def find_duplicates(data: Data) -> Array | None:
    """Each row's first occurrence, if identical rows are more common than noise allows.

    On a coarse design, or with a target of few values, identical rows are to be expected, and each
    is a measurement of its own. So rows count as duplicates only if, where a design point repeats,
    its targets all agree at least a third of the time, and more often than its neighbours' do.
    """
    if data.schema.observation.weight_column:  # the user has said how often each row counts
        return None
    if np.diff(np.sort(row_hashes([data.observed, *data.x.T]))).all():
        return None
    design = row_hashes([*data.x.T, *data.per_row.values(), *data.levels.T])
    _, firsts, point, sizes = np.unique(
        design, return_index=True, return_inverse=True, return_counts=True
    )
    if len(firsts) < _FEWEST_POINTS:
        return None
    agree = np.bincount(point, data.observed != data.observed[firsts][point]) == 0
    repeated = sizes > 1
    duplicated = not data.n_classes and _beyond_chance(data.take(firsts), repeated, agree)
    # Labels, zeros and limits agree anyway. There, the evidence is a repeat of continuous inputs.
    if data.n_classes or data.schema.support or data.censored.any():
        continuous = max(len(np.unique(column)) for column in data.x.T) >= 0.9 * len(firsts)
        alike = repeated.any() and agree[repeated].mean() >= 0.9
        duplicated |= bool(continuous and alike and len(data) <= 3 * len(firsts))
    if not duplicated:
        return None
    whole_rows = row_hashes([point, data.observed])
    _, first, kind = np.unique(whole_rows, return_index=True, return_inverse=True)
    return np.asarray(first[kind])


def likely_origin(data: Data, original: Array) -> Origin:
    """How a table came by its identical rows, judged by how often each occurs.

    Rows that were entered again all occur equally often. Those of a resample do not. Nor do real
    measurements that coincide, as a panel's temperature equals the air's all night. These recur
    often, and only at values of each input that other rows have too.
    """
    firsts, counts = np.unique(original, return_counts=True)
    repeated = counts > 1
    if np.bincount(counts[repeated]).max() >= _NEARLY_ALL * repeated.sum():
        return "entered again"
    has_own_value = np.zeros(len(firsts), bool)
    for column in data.x[firsts].T:
        _, value, rows = np.unique(column, return_inverse=True, return_counts=True)
        has_own_value |= rows[value] == 1
    are_common = has_own_value[repeated].mean() < 1 - _NEARLY_ALL
    return "coincidence" if are_common and counts[repeated].mean() >= _OFTEN else "resampled"


def _beyond_chance(points: Data, repeated: Array, agree: Array) -> bool:
    """Whether repeats agree too often, where their target is neither a limit nor at a bound."""
    is_inside = np.isfinite(points.ends).all(axis=0)
    if points.schema.observation.trials_column:
        is_inside &= points.observed < points.trials
    informative = np.flatnonzero(repeated & is_inside)
    tied = int(agree[informative].sum())
    discrete = bool(points.schema.support.step)
    if not tied or 3 * tied < len(informative):
        return False
    if tied == len(informative) and not discrete:
        return True
    chance = _neighbours_agree(points, informative)
    if discrete:
        chance = max(chance, _COUNTS_AGREE)
    return bool(special.bdtrc(tied - 1, len(informative), chance) < 0.01)


def _neighbours_agree(points: Data, repeated: Array) -> float:
    """How often a repeated design point has the target of the nearest other one."""
    chosen = repeated[some_rows(len(repeated), 200)]
    others = some_rows(len(points), 20_000)
    distances = cdist(points.z[chosen], points.z[others])
    distances[chosen[:, None] == others] = np.inf
    return float(np.mean(points.observed[chosen] == points.observed[others][distances.argmin(1)]))
