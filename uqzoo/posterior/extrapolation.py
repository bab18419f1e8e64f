"""Where the training data are."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from uqzoo.base.arrays import Array, row_hashes, some_rows

_MOST_REFERENCE_ROWS = 4000
_MOST_CHECKED_ROWS = 40_000


class TrainingRegion:
    """Flags rows beyond any input's training range, or unusually far from every training row.

    Unusually far means twice the distance within which 99% of the distinct training rows have a
    neighbour, in standardised inputs.
    """

    def __init__(self, z: Array) -> None:
        self._low = z.min(axis=0, initial=np.inf) - 1e-9
        self._high = z.max(axis=0, initial=-np.inf) + 1e-9
        if not len(z):
            return
        firsts = np.unique(row_hashes(z.T), return_index=True)[1]
        distinct = np.unique(z[firsts[some_rows(len(firsts), _MOST_CHECKED_ROWS)]], axis=0)
        reference = distinct[some_rows(len(distinct), _MOST_REFERENCE_ROWS)]
        self._neighbours = NearestNeighbors(n_neighbors=1).fit(reference)
        self._reach = np.inf
        if len(reference) > 1:
            self._reach = 2 * np.quantile(self._neighbours.kneighbors()[0], 0.99)
        if len(reference) < len(distinct):  # no training row is outside, even if it was not kept
            self._reach = max(self._reach, self._neighbours.kneighbors(distinct)[0].max())

    def outside(self, z: Array) -> Array:
        """One flag per row."""
        flags = np.asarray(((z < self._low) | (z > self._high)).any(axis=1))
        if not flags.all():
            flags[~flags] = self._neighbours.kneighbors(z[~flags])[0][:, 0] > self._reach
        return flags
