"""A last change of variable, for the curved ridges and funnels that whitening leaves.

Each coordinate is moved and stretched by those before it: vₖ = wₖ exp(bₖ·φ) + φᵀAₖφ, where φ has a
one and then the earlier w, softly clipped. To first order this adds (1 - wₖ²) bₖ·φ - wₖ φᵀAₖφ to
the log density, so least squares on its gradients finds the A and b that leave a standard normal.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import solve

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, floats, inner, matrix, vector
from uqzoo.inference.reparameterisation.marginal_transforms import Bent
from uqzoo.native.elementary import kernel

#: The terms grow as the cube of the coordinates, so only the last so many are coupled.
_MOST_COUPLED = 14
_CLIP = 3.0
_RIDGE = 60.0


@kernel
def _clipped(w: Array) -> tuple[Array, Array]:
    """φ, and its slopes."""
    phi = np.ones(len(w) + 1)
    slopes = np.zeros(len(w) + 1)
    for i in range(len(w)):
        shrink = 1 / np.sqrt(1 + (w[i] / _CLIP) ** 2)
        phi[i + 1] = w[i] * shrink
        slopes[i + 1] = shrink**3
    return phi, slopes


def _least_squares(v: Array, gradients: Array) -> tuple[Array, Array]:
    """Each term's (k, i, j), where j is -1 for a stretch, and its coefficient."""
    draws, size = v.shape
    earlier = [[0, *range(max(size - _MOST_COUPLED, 0) + 1, k + 1)] for k in range(size)]
    terms = [(k, *ij) for k in range(size) for ij in combinations_with_replacement(earlier[k], 2)]
    k, i, j = table = np.array(terms + [(k, i, -1) for k in range(size) for i in earlier[k]]).T
    phi, slopes = np.array([_clipped(w) for w in v]).swapaxes(0, 1)
    moves = j >= 0
    own = np.where(moves, -v[:, k], 1 - v[:, k] ** 2)
    by_own = np.where(moves, -1, -2 * v[:, k])
    other = phi[:, j * moves]
    design = np.zeros((draws, size + 1, len(k)))
    each = np.arange(len(k))
    design[:, k + 1, each] = by_own * phi[:, i] * other
    design[:, i, each] += own * slopes[:, i] * other
    design[:, j * moves, each] += own * phi[:, i] * slopes[:, j * moves]
    rest = gradients + v
    sizes = np.linalg.norm(rest, axis=1)
    weights = np.minimum(1, np.quantile(sizes, 0.9) / sizes)[:, None] ** 0.5  # walls count for less
    flat = (design[:, 1:] * weights[..., None]).reshape(-1, len(k))
    gram = flat.T @ flat + _RIDGE * np.mean(rest**2) * np.eye(len(k)) + 1e-6 * np.eye(len(k))
    return np.ascontiguousarray(table.T, float), solve(gram, -(rest * weights).ravel() @ flat)


class Coupled:
    """`bent` in the coordinates w, given some of the program's `points` and its `gradients`."""

    def __init__(self, bent: Bent, points: Array, gradients: Array) -> None:
        self.bent = bent
        v = bent.backward(points)[0]
        by_v = bent.pull(points, gradients)
        self._terms, found = _least_squares(v, by_v)

        def loss(share: float) -> float:
            form = self._terms, share * found
            each = [_uncouple(point, *form) for point in v]
            return float(
                np.mean([(_pull(w, g, *form) + w) ** 2 for w, g in zip(each, by_v, strict=True)])
            )

        self._weights = min((0.0, 0.5, 1.0), key=loss) * found  # first order can overshoot
        self.callback = Callback(_coupled, bent.callback, self._terms, self._weights)
        #: The greatest sd of the points along any axis. It is 1 where the fit is perfect.
        self.spread = float(np.sqrt(np.mean(self.backward(points)[0] ** 2, axis=0).max()))

    def __call__(self, w: Array) -> tuple[float, Array]:
        return self.callback(w)

    def forward(self, w: Array) -> tuple[Array, float]:
        shifts, logs = _moves(np.array(w), self._terms, self._weights)
        point, log_jacobian = self.bent.forward(w * np.exp(logs) + shifts)
        return point, log_jacobian + float(logs.sum())

    def backward(self, points: Array) -> tuple[Array, Array]:
        """The coordinates of each of the program's points, and the log Jacobian there."""
        v, log_jacobians = self.bent.backward(points)
        form = (self._terms, self._weights)
        w = np.array([_uncouple(point, *form) for point in v])
        return w, log_jacobians + np.array([_moves(point, *form)[1].sum() for point in w])


@kernel
def _moves(w: Array, terms: Array, weights: Array) -> tuple[Array, Array]:
    """Each coordinate's shift, and the log of its stretch."""
    phi = _clipped(w)[0]
    shifts = np.zeros(len(w))
    logs = np.zeros(len(w))
    for term in range(len(terms)):
        k = int(terms[term, 0])
        i = int(terms[term, 1])
        j = int(terms[term, 2])
        if j < 0:
            logs[k] += weights[term] * phi[i]
        else:
            shifts[k] += weights[term] * phi[i] * phi[j]
    return shifts, logs


@kernel
def _uncouple(v: Array, terms: Array, weights: Array) -> Array:
    """w. Each pass settles one more coordinate."""
    w = v.copy()
    for _ in range(len(v)):
        shifts, logs = _moves(w, terms, weights)
        w = (v - shifts) * np.exp(-logs)
    return w


@kernel
def _pull(w: Array, by_v: Array, terms: Array, weights: Array) -> Array:
    """The gradient by w, with that of the log Jacobian."""
    phi, slopes = _clipped(w)
    by_phi = np.zeros(len(w) + 1)
    by_w = by_v * np.exp(_moves(w, terms, weights)[1])
    for term in range(len(terms)):
        k = int(terms[term, 0])
        i = int(terms[term, 1])
        j = int(terms[term, 2])
        if j < 0:
            by_phi[i] += weights[term] * (by_w[k] * w[k] + 1)
        else:
            by_phi[i] += weights[term] * by_v[k] * phi[j]
            by_phi[j] += weights[term] * by_v[k] * phi[i]
    return np.asarray(by_w + (by_phi * slopes)[1:])


@kernel
def _coupled(at: int, gradient_at: int, table: int) -> float:
    terms = matrix(table, 1)
    weights = vector(table, 2)
    size = int(terms[-1, 0]) + 1
    w = floats(at, size)
    by_w = floats(gradient_at, size)
    work = np.empty((2, size))
    shifts, logs = _moves(w, terms, weights)
    for i in range(size):
        work[0, i] = w[i] * np.exp(logs[i]) + shifts[i]
    value = inner(table, work[0], work[1])
    for i, slope in enumerate(_pull(w, work[1], terms, weights)):
        by_w[i] = slope
    return float(value + logs.sum())
