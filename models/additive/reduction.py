"""Sufficient statistics: the rows of a Gaussian model, as few as they can be.

Rows that share their series, their time and their noise meet the filter's states only through a
few combinations. Those stand for them, and the rest of each is summed into one Gram matrix.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from uqzoo.base.arrays import Array


class Readings(NamedTuple):
    """For each row that a filter takes: its series, its time, z, and which variance it has."""

    series: Array
    steps: Array
    loadings: Array
    noise: Array

    def then(self, later: "Readings") -> "Readings":
        """These rows, and some more."""
        return Readings(*map(np.concatenate, zip(self, later, strict=True)))


@dataclass(frozen=True)
class Reduced:
    """The `readings` that remain and their `table`; and the Gram matrix of all else, `within`."""

    readings: Readings
    table: Array
    within: Array

    @classmethod
    def of(cls, readings: Readings, table: Array, is_shared: Array) -> Self:
        """From all the rows, of which those that are `is_shared` have one and the same noise."""
        series, steps, loadings, noise = readings
        keys = np.column_stack([series, steps, noise])
        _, firsts, cell, sizes = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True, axis=0
        )
        is_merged = is_shared & ((sizes[cell] > 1) | (not loadings.size))
        apart = np.flatnonzero(~is_merged)
        merged = table if is_merged.all() else table[is_merged]
        cells, cell = np.unique(cell[is_merged], return_inverse=True)
        source, few_loadings, few_rows = _combinations(cell, loadings[is_merged], merged)
        rows = np.r_[apart, firsts[cells[source]]]
        remaining = np.vstack([loadings[apart], few_loadings])
        return cls(
            Readings(series[rows], steps[rows], remaining, noise[rows]),
            np.vstack([table[apart], few_rows]),
            merged.T @ merged - few_rows.T @ few_rows,
        )


def _combinations(cell: Array, loadings: Array, table: Array) -> tuple[Array, Array, Array]:
    """Orthonormal combinations of each cell's rows that span its loadings.

    Returns each one's cell, its loadings, and its row of the table.
    """
    if not loadings.size:
        return np.zeros(0, int), loadings[:0], table[:0]
    units = np.abs(loadings).max(axis=0) + 1e-100
    sums = [
        sparse.csr_array((column, (cell, np.arange(len(cell))))) for column in (loadings / units).T
    ]
    values, vectors = np.linalg.eigh(np.stack([each @ loadings / units for each in sums], axis=1))
    source, axis = np.nonzero(values > 1e-12 * values[:, -1:])
    directions = vectors[source, :, axis]
    lengths = np.sqrt(values[source, axis])[:, None]
    rows = sum(directions[:, [j]] * (each @ table)[source] for j, each in enumerate(sums))
    return source, directions * lengths * units, rows / lengths
