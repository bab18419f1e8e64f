"""Telling duplicates, rows that were entered twice, from replicates that agree by chance."""

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from uqzoo.base.arrays import Array, some_rows
from uqzoo.data.rows import Data

_FEWEST_POINTS = 8
#: No Poisson count but zero has a higher probability.
_COUNTS_AGREE = np.exp(-1)


def find_duplicates(data: Data) -> Array | None:
    """Each row's first occurrence, if identical rows are more common than noise allows.

    On a coarse design, or with a target of few values, identical rows are to be expected, and each
    is a measurement of its own. So rows count as duplicates only if, where a design point repeats,
    its targets all agree at least a third of the time, and more often than its neighbours' do.
    """
    if any(len(np.unique(column)) == len(data) for column in (data.observed, *data.x.T[:5])):
        return None
    design = np.column_stack([data.x, *data.per_row.values(), data.levels])
    _, firsts, point, sizes = np.unique(
        design, return_index=True, return_inverse=True, return_counts=True, axis=0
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
    whole_rows = np.column_stack([point, data.observed])
    _, first, kind = np.unique(whole_rows, return_index=True, return_inverse=True, axis=0)
    return np.asarray(first[kind])


def _beyond_chance(points: Data, repeated: Array, agree: Array) -> bool:
    """Whether repeats agree too often, where their target is neither a limit nor at a bound."""
    informative = np.flatnonzero(repeated & np.isfinite(points.ends).all(axis=0))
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
