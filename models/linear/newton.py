"""The peak of any likelihood of one function that is linear in its weights, by Newton's method.

Each row depends on the weights through f alone, so differences in f and in the likelihood's few
parameters give every derivative.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.data.rows import Data
from uqzoo.families.shared.base import Free, Likelihood
from uqzoo.predictive.families import log_terms

_STEP = 1e-3


@dataclass(frozen=True, eq=False)
class PenalisedLikelihood:
    """The log likelihood at a point: the weights of `design`, and then the `free` numbers.

    f is `offset` plus the design's terms. `precision` is that of a Gaussian penalty on the point's
    distance from `start`.
    """

    likelihood: Likelihood
    data: Data
    design: Array
    offset: Array | float
    precision: Array | float = 0.0

    @cached_property
    def free(self) -> dict[str, Free]:
        return self.likelihood.free(self.data)

    @cached_property
    def start(self) -> Array:
        return np.r_[np.zeros(self.design.shape[1]), [free.start for free in self.free.values()]]

    def parameters(self, numbers: Array) -> Draws:
        """The likelihood's parameters, from draws x free numbers."""
        pairs = zip(self.free.items(), numbers.T, strict=True)
        return {name: free.value(column) for (name, free), column in pairs}

    def _terms(self, point: Array, moves: Array) -> Array:
        """Rows x moves. A move's first number shifts f, and the others the free numbers."""
        weights, numbers = np.split(point, [self.design.shape[1]])
        f = (self.offset + self.design @ weights)[:, None] + moves[:, 0]
        with np.errstate(all="ignore"):  # a trial step may go anywhere
            parts = self.likelihood.components(
                f, self.parameters(numbers + moves[:, 1:]), self.data
            )
            return log_terms(parts, self.data)

    def noise(self, point: Array) -> float:
        """The scale of the noise, or 1 if the family has none."""
        name = self.likelihood.scale_parameter
        if name is None:
            return 1.0
        return float(self.parameters(point[None, self.design.shape[1] :])[name][0])

    def rows(self, point: Array) -> Array:
        """Each row's log likelihood."""
        return self._terms(point, np.zeros((1, 1 + len(self.free))))[:, 0]

    def objective(self, point: Array) -> float:
        """The log likelihood, less the penalty."""
        total = self.rows(point).sum()
        return float(total - np.sum(self.precision * (point - self.start) ** 2) / 2)

    def slopes(self, point: Array) -> tuple[Array, Array]:
        """Each row's gradient and Hessian, by f and then by the free numbers."""
        size = 1 + len(self.free)
        steps = _STEP * np.r_[self.noise(point), np.ones(len(self.free))]
        pairs = list(combinations(range(size), 2))
        axes = np.diag(steps)
        moves = np.vstack([axes, *(axes[j] + axes[k] for j, k in pairs)])
        terms = self._terms(point, np.vstack([moves, -moves, np.zeros(size)]))
        ahead, behind = np.split(terms[:, :-1] - terms[:, -1:], 2, axis=1)
        second = ahead + behind
        hessian = second[:, :size, None] * np.eye(size)
        for number, (j, k) in enumerate(pairs, size):
            hessian[:, j, k] = hessian[:, k, j] = (
                second[:, number] - second[:, j] - second[:, k]
            ) / 2
        return (ahead - behind)[:, :size] / (2 * steps), hessian / np.outer(steps, steps)

    def curvature(self, point: Array) -> tuple[Array, Array]:
        """The gradient of `objective`, and the observed information."""
        first, second = self.slopes(point)
        design = self.design
        cross = design.T @ second[:, 0, 1:]
        blocks = [(design.T * second[:, 0, 0]) @ design, cross], [cross.T, second[:, 1:, 1:].sum(0)]
        gradient = np.r_[design.T @ first[:, 0], first[:, 1:].sum(axis=0)]
        penalty = self.precision * np.ones(len(point))
        return gradient - penalty * (point - self.start), np.diag(penalty) - np.block(list(blocks))

    def climb(self, point: Array, along: Array, enough: float = 1e-12) -> tuple[float, Array]:
        """The top, and where it is, on moving along the columns of a matrix."""
        objective = self.objective(point)
        for _ in range(100):
            gradient, information = self.curvature(point)
            if not np.isfinite(information).all():
                break
            values, vectors = np.linalg.eigh(along.T @ information @ along)
            axes = along @ vectors  # where it curves the wrong way, the step still goes uphill
            step = axes @ (gradient @ axes / np.maximum(np.abs(values), 1e-12))
            if not gradient @ step > enough:
                break
            step /= max(1.0, np.abs(step[self.design.shape[1] :]).max(initial=0.0))
            for _ in range(40):
                reached = self.objective(point + step)
                if reached > objective:
                    break
                step /= 2
            else:
                break
            point = point + step
            objective = reached
        return objective, point
