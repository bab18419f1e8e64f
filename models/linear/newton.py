"""The peak of any likelihood of one function that is linear in its weights, by Newton's method.

Each row depends on the weights through f alone, so differences in f and in the likelihood's few
parameters give every derivative. The slopes of a further linear predictor share its intercept's.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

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
        return np.hstack([np.zeros(self.design.shape[1]), *(f.start for f in self.free.values())])

    @property
    def n_free(self) -> int:
        """How many free numbers there are."""
        return len(self.start) - self.design.shape[1]

    @cached_property
    def places(self) -> dict[str, Array]:
        """By parameter, the position among the free numbers of its own one, or of its vector."""
        places = {}
        first = 0
        for name, free in self.free.items():
            places[name] = first + np.arange(np.size(free.start)).reshape(np.shape(free.start))
            first += np.size(free.start)
        return places

    @cached_property
    def _predictors(self) -> list[tuple[Array, Array]]:
        """For f and each other number that a row meets, its design and its places in a point."""
        terms = self.design.shape[1]
        ones = np.ones((len(self.data), 1))
        found = {place: (ones, np.array([terms + place])) for place in range(self.n_free)}
        for name, free in self.free.items():
            if free.slopes_of is not None:
                intercept, design = free.slopes_of
                first = int(self.places[intercept])
                found[first] = np.c_[ones, design], terms + np.r_[first, self.places[name]]
                found = {k: own for k, own in found.items() if k not in self.places[name]}
        return [(self.design, np.arange(terms)), *found.values()]

    def parameters(self, numbers: Array) -> Draws:
        """The likelihood's parameters, from draws x free numbers."""
        return {name: free.value(numbers[:, self.places[name]]) for name, free in self.free.items()}

    def _terms(self, point: Array, moves: Array) -> Array:
        """Rows x moves, weighted. A move shifts f, and then each of the other `_predictors`."""
        terms = self.design.shape[1]
        f = (self.offset + self.design @ point[:terms])[:, None] + moves[:, 0]
        numbers = np.tile(point[terms:], (len(moves), 1))
        numbers[:, [places[0] - terms for _, places in self._predictors[1:]]] += moves[:, 1:]
        weight = self.data.weight[:, None]
        with np.errstate(all="ignore"):  # a trial step may go anywhere
            parts = self.likelihood.components(f, self.parameters(numbers), self.data)
            return np.where(weight > 0, weight * log_terms(parts, self.data), 0.0)

    def noise(self, point: Array) -> float:
        """The scale of the noise, or 1 if the family has none."""
        name = self.likelihood.scale_parameter
        if name is None:
            return 1.0
        return float(self.parameters(point[None, self.design.shape[1] :])[name][0])

    def rows(self, point: Array) -> Array:
        """Each row's log likelihood."""
        return self._terms(point, np.zeros((1, len(self._predictors))))[:, 0]

    def objective(self, point: Array) -> float:
        """The log likelihood, less the penalty."""
        total = self.rows(point).sum()
        return float(total - np.sum(self.precision * (point - self.start) ** 2) / 2)

    def slopes(self, point: Array) -> tuple[Array, Array]:
        """Each row's gradient and Hessian, by f and then by the other `_predictors`."""
        size = len(self._predictors)
        steps = _STEP * np.r_[self.noise(point), np.ones(size - 1)]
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
        penalty = self.precision * np.ones(len(point))
        gradient = -penalty * (point - self.start)
        information = np.diag(penalty)
        for j, (design, places) in enumerate(self._predictors):
            gradient[places] += first[:, j] @ design
        for (j, (left, rows)), (k, (right, columns)) in product(
            enumerate(self._predictors), repeat=2
        ):
            information[np.ix_(rows, columns)] -= (left.T * second[:, j, k]) @ right
        return gradient, information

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
