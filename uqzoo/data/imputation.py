"""Filling a row's empty cells from its other inputs, which are taken as jointly Gaussian.

The target takes no part. Everything here is in standardised units, and NaN marks a gap.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uqzoo.base.arrays import Array, chunks, some_rows
from uqzoo.base.parallel import serial_blas

_ROWS = 5000
_ROUNDS = 100


@dataclass(frozen=True, eq=False)
class Imputer:
    """The inputs' mean and precision matrix, and the ends of each one's training range."""

    mean: Array
    precision: Array
    low: Array
    high: Array

    @classmethod
    def learnt(cls, z: Array) -> "Imputer":
        """By expectation-maximisation, with a ridge that matters only if the rows are few."""
        ends = np.nan_to_num([np.fmin.reduce(z), np.fmax.reduce(z)])
        z = z[np.union1d(some_rows(len(z), _ROWS), np.isfinite(z).argmax(axis=0))]
        rows, size = z.shape
        ridge = min(size / rows, 1.0) ** 4
        doubt = np.diag(np.isnan(z).sum(axis=0))
        filled = np.nan_to_num(z)
        volume = np.inf
        with serial_blas():
            for _ in range(_ROUNDS if doubt.any() else 1):
                centred = filled - filled.mean(axis=0)
                covariance = (centred.T @ centred + doubt) / rows
                covariance += np.diag(ridge * np.diag(covariance) + 1e-10)
                found = cls(filled.mean(axis=0), np.linalg.inv(covariance), *ends)
                before = volume
                volume = np.linalg.slogdet(covariance)[1]
                if abs(before - volume) < 1e-3:
                    break
                doubt = np.zeros((size, size))
                for index, cells, means, covariances in found.conditionals(z):
                    filled[index, cells] = means
                    np.add.at(doubt, (cells[:, :, None], cells[:, None]), covariances)
        return found

    def conditionals(self, z: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For rows with equally many gaps: the rows, the gaps, and their means and covariances."""
        missing = np.isnan(z)
        counts = missing.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for some in chunks(len(alike), 2_000_000 // (count * z.shape[1])):
                index = alike[some]
                cells = np.nonzero(missing[index])[1].reshape(-1, count)
                covariances = np.linalg.inv(self.precision[cells[:, :, None], cells[:, None]])
                pull = np.nan_to_num(z[index] - self.mean) @ self.precision
                shifts = covariances @ np.take_along_axis(pull, cells, axis=1)[..., None]
                yield index[:, None], cells, self.mean[cells] - shifts[..., 0], covariances

    def fill(self, z: Array) -> Array:
        """Each gap at its mean."""
        filled = z.copy()
        for index, cells, means, _ in self.conditionals(z):
            filled[index, cells] = means
        return filled

    def scatter(self, z: Array, scores: Array) -> Array:
        """Rows x draws x inputs, from draws x inputs of standard normal `scores`.

        No draw leaves the training range by far, since a model may be wild there.
        """
        drawn = np.repeat(z[:, None], len(scores), axis=1)
        for index, cells, means, covariances in self.conditionals(z):
            values, vectors = np.linalg.eigh(covariances)
            roots = vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.swapaxes(1, 2)
            reach = np.sqrt(3 * np.maximum(np.einsum("ijj->ij", covariances), 0))
            low = np.minimum(self.low[cells] - means, -reach)[..., None]
            high = np.maximum(self.high[cells] - means, reach)[..., None]
            drawn[index, :, cells] = means[..., None] + np.clip(roots @ scores.T[cells], low, high)
        return drawn
