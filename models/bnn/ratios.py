"""Logs of skewed amounts, and contrasts of correlated inputs, which a network reads beside them.

A target often follows a ratio, such as rooms per household. Where both amounts grow with the size
of a district, their ratio is a direction in which the rows hardly vary, so a network needs large
weights to see it. A contrast of their logs gives it that direction at unit scale.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.contract.form import library

#: The most logs of a table, and the most contrasts.
MOST_RATIOS = 12
#: The share of an amount's positive values below which its log turns into a line through zero.
_LINEAR_SHARE = 0.02
_LINEAR_SHARE_WITH_ZEROS = 0.1
#: By how much a log must lessen an input's skewness.
_LESS_SKEW = 0.2
#: The variances of the principal components that are contrasts, where each input's is 1. Below
#: the first, inputs are copies of each other.
_MINOR = (1e-6, 0.5)
#: It is added to a contrast's variance, lest the rounding of nearly equal inputs be magnified.
_RIDGE = 1e-3
#: In sds, where a contrast begins to grow only as its logarithm.
_SOFTNESS = 2.0


@dataclass(frozen=True)
class Logs:
    """For each, (asinh((z[input] - zero) / width) - mean) / sd. That is a log which takes zero."""

    inputs: Array
    zeros: Array
    widths: Array
    means: Array
    sds: Array

    @classmethod
    def learnt(cls, z: Array, zeros: Array, inputs: Array) -> Self:
        """The logs of these `inputs`. `zeros` has the z at which each input is zero."""
        amounts = z[:, inputs] - zeros[inputs]
        widths = np.array([_width(amount) for amount in amounts.T])
        logs = np.arcsinh(amounts / widths)
        return cls(inputs, zeros[inputs], widths, logs.mean(axis=0), _sds(logs))

    def of(self, z: Any) -> Any:
        """Rows x logs, from standardised inputs as an array or a tensor."""
        logs = library(z).arcsinh((z[:, self.inputs] - self.zeros) / self.widths)
        return (logs - self.means) / self.sds


def skewed_amounts(z: Array, zeros: Array, candidates: Array) -> Array:
    """Those of the `candidates` that are never negative, and that a log makes most symmetric."""
    amounts = candidates[(z[:, candidates] > zeros[candidates] - 1e-9).all(axis=0)]
    logs = Logs.learnt(z, zeros, amounts).of(z)
    gains = _skewness(z[:, amounts]) - np.abs(_skewness(logs))
    best = np.argsort(-gains, kind="stable")[:MOST_RATIOS]
    return np.sort(amounts[best[gains[best] > _LESS_SKEW]])


@dataclass(frozen=True)
class Contrasts:
    """Minor principal components at unit sd: `values @ loadings - means`, with outliers damped."""

    loadings: Array
    means: Array

    @classmethod
    def learnt(cls, values: Array, columns: Array, count: int | None = None) -> Self:
        """Those of some `columns` of the values: so many, or else all that are minor."""
        own = values[:, columns]
        sds = _sds(own)
        standard = (own - own.mean(axis=0)) / sds
        variances, directions = np.linalg.eigh(standard.T @ standard / len(own))
        if count is None:
            # With fewer rows, a small variance is an accident of the sample.
            has_rows = len(own) > 2 * len(columns)
            is_minor = (variances > _MINOR[0]) & (variances < _MINOR[1])
            count = min(int(is_minor.sum()), MOST_RATIOS) if has_rows else 0
        kept = np.argsort(variances <= _MINOR[0], kind="stable")[:count]
        directions = directions[:, kept] / np.sqrt(variances[kept] + _RIDGE)
        loadings = np.zeros((values.shape[1], count))
        # An eigenvector's sign is arbitrary, and a seed should give one fit in any units.
        loadings[columns] = directions * np.sign(np.sqrt(1 + columns) @ directions) / sds[:, None]
        return cls(loadings, values.mean(axis=0) @ loadings)

    def of(self, values: Any) -> Any:
        """Rows x contrasts, from an array or a tensor."""
        contrasts = values @ self.loadings - self.means
        return _SOFTNESS * library(values).arcsinh(contrasts / _SOFTNESS)


def _width(amount: Array) -> float:
    positive = amount[amount > 1e-9]
    share = _LINEAR_SHARE if len(positive) == len(amount) else _LINEAR_SHARE_WITH_ZEROS
    return float(np.quantile(positive, share)) if len(positive) else 1.0


def _sds(values: Array) -> Array:
    """An input may be constant in a fold."""
    sds = values.std(axis=0)
    return np.where(sds > 1e-9, sds, 1.0)


def _skewness(values: Array) -> Array:
    return np.asarray((((values - values.mean(axis=0)) / _sds(values)) ** 3).mean(axis=0))
