"""Telling rows that were entered twice from repeats that agree by chance."""

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from uqzoo.base.arrays import Array, some_rows
from uqzoo.data.rows import Data

_FEWEST_PLACES = 8
#: No Poisson count but zero has a higher probability.
_COUNTS_AGREE = np.exp(-1)


def find_duplicates(data: Data) -> Array | None:
    """Each row's first occurrence, if identical rows are more common than noise allows.

    On a coarse design, or with a target of few values, identical rows are to be expected, and each
    is a measurement of its own. So rows count as copies only if, where inputs repeat, the targets
    all agree at least a third of the time, and more often than those of neighbouring inputs do.
    """
    if any(len(np.unique(column)) == len(data) for column in (data.observed, *data.x.T[:5])):
        return None
    table = np.column_stack([data.x, data.error, data.exposure, data.censored, data.levels])
    _, firsts, place, sizes = np.unique(table, True, True, True, axis=0)
    agree = np.bincount(place, data.observed != data.observed[firsts][place]) == 0
    if len(firsts) < _FEWEST_PLACES:
        return None
    places = data.take(firsts)
    repeated = sizes > 1
    copied = not data.n_classes and _beyond_chance(places, repeated, agree)
    # Labels, zeros and limits agree anyway, so there only inputs that never repeat by chance tell.
    if data.n_classes or data.schema.support or data.censored.any():
        fine = max(len(np.unique(column)) for column in data.x.T) >= 0.9 * len(firsts)
        alike = repeated.any() and agree[repeated].mean() >= 0.9
        copied |= bool(fine and alike and len(data) <= 3 * len(firsts))
    _, first, kind = np.unique(np.column_stack([place, data.observed]), True, True, axis=0)
    return np.asarray(first[kind]) if copied else None


def _beyond_chance(places: Data, repeated: Array, agree: Array) -> bool:
    """Whether repeats agree too often, where their target is neither a limit nor at a bound."""
    telling = np.flatnonzero(repeated & np.isfinite(places.ends).all(axis=0))
    tied = int(agree[telling].sum())
    stepped = bool(places.schema.support.step)
    if not tied or 3 * tied < len(telling):
        return False
    if tied == len(telling) and not stepped:
        return True
    chance = max(_neighbours_agree(places, telling), _COUNTS_AGREE * stepped)
    return bool(special.bdtrc(tied - 1, len(telling), chance) < 0.01)


def _neighbours_agree(places: Data, repeated: Array) -> float:
    """How often a repeated input has the target of the nearest other input."""
    chosen = repeated[some_rows(len(repeated), 200)]
    others = some_rows(len(places), 20_000)
    distances = cdist(places.z[chosen], places.z[others])
    distances[chosen[:, None] == others] = np.inf
    return float(np.mean(places.observed[chosen] == places.observed[others][distances.argmin(1)]))
