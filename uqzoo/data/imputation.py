"""Imputation of a row's missing values from its other inputs, which are taken as jointly Gaussian.

The target takes no part. Everything is in standardised units, and NaN marks a missing value.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uqzoo.base.arrays import Array, chunks, some_counts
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
    def learnt(cls, z: Array, weight: Array | None = None) -> "Imputer":
        """By expectation-maximisation, with a ridge that matters only if the rows are few."""
        ends = np.nan_to_num([np.fmin.reduce(z), np.fmax.reduce(z)])
        weight = np.ones(len(z)) if weight is None else weight
        some = some_counts(weight, _ROWS)
        z = z[np.sort(np.r_[some, np.setdiff1d(np.isfinite(z).argmax(axis=0), some)])]
        rows, size = z.shape
        ridge = min(size / min(rows, weight.sum()), 1.0) ** 4
        conditional = np.diag(np.isnan(z).sum(axis=0))
        filled = np.nan_to_num(z)
        log_det = np.inf
        with serial_blas():
            for _ in range(_ROUNDS if conditional.any() else 1):
                centred = filled - filled.mean(axis=0)
                covariance = (centred.T @ centred + conditional) / rows
                covariance += np.diag(ridge * np.diag(covariance) + 1e-10)
                found = cls(filled.mean(axis=0), np.linalg.inv(covariance), *ends)
                before = log_det
                log_det = np.linalg.slogdet(covariance)[1]
                if abs(before - log_det) < 1e-3:
                    break
                conditional = np.zeros((size, size))
                for index, columns, means, covariances in found.conditionals(z):
                    filled[index, columns] = means
                    np.add.at(conditional, (columns[:, :, None], columns[:, None]), covariances)
        return found

    def conditionals(self, z: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Rows with equally many missing values, those columns, their means and covariances."""
        missing = np.isnan(z)
        counts = missing.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for some in chunks(len(alike), 2_000_000 // (count * z.shape[1])):
                index = alike[some]
                columns = np.nonzero(missing[index])[1].reshape(-1, count)
                covariances = np.linalg.inv(self.precision[columns[:, :, None], columns[:, None]])
                pull = np.nan_to_num(z[index] - self.mean) @ self.precision
                shifts = covariances @ np.take_along_axis(pull, columns, axis=1)[..., None]
                yield index[:, None], columns, self.mean[columns] - shifts[..., 0], covariances

    def fill(self, z: Array) -> Array:
        """Each missing value at its conditional mean."""
        filled = z.copy()
        for index, columns, means, _ in self.conditionals(z):
            filled[index, columns] = means
        return filled

    def scatter(self, z: Array, scores: Array) -> Array:
        """Rows x draws x inputs, from draws x inputs of standard normal `scores`.

        No draw leaves the training range by far, since a model may be wild there.
        """
        drawn = np.repeat(z[:, None], len(scores), axis=1)
        for index, columns, means, covariances in self.conditionals(z):
            values, vectors = np.linalg.eigh(covariances)
            roots = vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.swapaxes(1, 2)
            reach = np.sqrt(3 * np.maximum(np.einsum("ijj->ij", covariances), 0))
            low = np.minimum(self.low[columns] - means, -reach)[..., None]
            high = np.maximum(self.high[columns] - means, reach)[..., None]
            drawn[index, :, columns] = means[..., None] + np.clip(
                roots @ scores.T[columns], low, high
            )
        return drawn
