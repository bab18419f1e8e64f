"""A coupling flow, for the curved ridges and funnels that whitening leaves.

It is an affine autoregressive flow. Each coordinate is shifted and scaled by those before it:

    vₖ = wₖ exp(bₖ·φ) + φᵀAₖφ,

where φ has a one and then the earlier w, softly clipped. To first order this adds
(1 - wₖ²) bₖ·φ - wₖ φᵀAₖφ to the log density, so least squares on its gradients finds the A and b
that leave a standard normal. They affect efficiency alone.

A term is one entry of A or b: a row (k, i, j) for Aₖᵢⱼ, or (k, i, -1) for bₖᵢ.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import solve

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, floats, inner, matrix, vector
from uqzoo.inference.reparameterisation.marginal_transforms import MarginalTransforms
from uqzoo.native.elementary import kernel

#: The terms grow as the cube of the coordinates, so only the last so many are coupled.
_MOST_COUPLED = 14
_CLIP = 3.0
_RIDGE = 60.0


@kernel
def _clipped(w: Array) -> tuple[Array, Array]:
    """φ, and its derivatives."""
    phi = np.empty(len(w) + 1)
    slopes = np.zeros(len(w) + 1)
    phi[0] = 1.0
    for i in range(len(w)):
        shrink = 1 / np.sqrt(1 + (w[i] / _CLIP) ** 2)
        phi[i + 1] = w[i] * shrink
        slopes[i + 1] = shrink**3
    return phi, slopes


def _all_terms(size: int) -> Array:
    """The terms of every A, and then of every b."""
    first_coupled = max(size - _MOST_COUPLED, 0)
    shift_terms: list[tuple[int, int, int]] = []
    scale_terms: list[tuple[int, int, int]] = []
    for k in range(size):
        earlier = [0, *range(first_coupled + 1, k + 1)]  # places in φ, which starts with the one
        shift_terms += [(k, i, j) for i, j in combinations_with_replacement(earlier, 2)]
        scale_terms += [(k, i, -1) for i in earlier]
    return np.array(shift_terms + scale_terms)


def _least_squares(v: Array, gradients: Array) -> tuple[Array, Array]:
    """The terms, and their coefficients."""
    draws, size = v.shape
    terms = _all_terms(size)
    k, i, j = terms.T
    is_shift = j >= 0
    j = np.maximum(j, 0)  # φ₀ = 1 stands in for the factor that a term of b lacks
    phi, slopes = np.array([_clipped(w) for w in v]).swapaxes(0, 1)
    # Each term adds own · φᵢ · φⱼ to the log density. The design holds the gradients of that.
    own = np.where(is_shift, -v[:, k], 1 - v[:, k] ** 2)
    by_own = np.where(is_shift, -1, -2 * v[:, k])
    design = np.zeros((draws, size + 1, len(k)))
    each = np.arange(len(k))
    design[:, k + 1, each] = by_own * phi[:, i] * phi[:, j]
    design[:, i, each] += own * slopes[:, i] * phi[:, j]
    design[:, j, each] += own * phi[:, i] * slopes[:, j]
    residuals = gradients + v  # a standard normal's gradient is -v
    # Draws where the density drops steeply would dominate the fit, so they count for less.
    norms = np.linalg.norm(residuals, axis=1)
    weights = np.minimum(1, np.quantile(norms, 0.9) / norms)[:, None] ** 0.5
    flat = (design[:, 1:] * weights[..., None]).reshape(-1, len(terms))
    identity = np.eye(len(terms))
    gram = flat.T @ flat + _RIDGE * np.mean(residuals**2) * identity + 1e-6 * identity
    return np.ascontiguousarray(terms, float), solve(gram, -(residuals * weights).ravel() @ flat)


class CouplingFlow:
    """`marginals` in the coordinates w, given some of the program's `points` and `gradients`."""

    def __init__(self, marginals: MarginalTransforms, points: Array, gradients: Array) -> None:
        self.marginals = marginals
        v = marginals.backward(points)[0]
        by_v = marginals.pull_back(points, gradients)
        self._terms, coefficients = _least_squares(v, by_v)

        def fisher_divergence(share: float) -> float:
            weights = share * coefficients
            squares = []
            for point, gradient in zip(v, by_v, strict=True):
                w = _invert(point, self._terms, weights)
                squares.append((_pull_back(w, gradient, self._terms, weights) + w) ** 2)
            return float(np.mean(squares))

        # The fit is only to first order, and can overshoot.
        self._weights = min((0.0, 0.5, 1.0), key=fisher_divergence) * coefficients
        self.callback = Callback(_flow_logp, marginals.callback, self._terms, self._weights)
        #: The largest sd of the points along any axis. It is 1 where the fit is perfect.
        self.largest_sd = float(np.sqrt(np.mean(self.backward(points)[0] ** 2, axis=0).max()))

    def __call__(self, w: Array) -> tuple[float, Array]:
        return self.callback(w)

    def forward(self, w: Array) -> tuple[Array, float]:
        shifts, log_scales = _shifts_and_scales(np.array(w), self._terms, self._weights)
        point, log_jacobian = self.marginals.forward(w * np.exp(log_scales) + shifts)
        return point, log_jacobian + float(log_scales.sum())

    def backward(self, points: Array) -> tuple[Array, Array]:
        """The coordinates of each of the program's points, and the log Jacobian there."""
        v, log_jacobians = self.marginals.backward(points)
        form = (self._terms, self._weights)
        w = np.array([_invert(point, *form) for point in v])
        return w, log_jacobians + np.array(
            [_shifts_and_scales(point, *form)[1].sum() for point in w]
        )


@kernel
def _shifts_and_scales(w: Array, terms: Array, weights: Array) -> tuple[Array, Array]:
    """Each coordinate's shift, and the log of its scale."""
    phi = _clipped(w)[0]
    shifts = np.zeros(len(w))
    log_scales = np.zeros(len(w))
    for term in range(len(terms)):
        k = int(terms[term, 0])
        i = int(terms[term, 1])
        j = int(terms[term, 2])
        if j < 0:
            log_scales[k] += weights[term] * phi[i]
        else:
            shifts[k] += weights[term] * phi[i] * phi[j]
    return shifts, log_scales


@kernel
def _invert(v: Array, terms: Array, weights: Array) -> Array:
    """w from v. Each pass settles one more coordinate."""
    w = np.zeros(len(v))
    for _ in range(len(v)):
        shifts, log_scales = _shifts_and_scales(w, terms, weights)
        for i in range(len(v)):
            w[i] = (v[i] - shifts[i]) * np.exp(-log_scales[i])
    return w


@kernel
def _pull_back(w: Array, by_v: Array, terms: Array, weights: Array) -> Array:
    """The gradient with respect to w, from that for v, with that of the log Jacobian."""
    phi, slopes = _clipped(w)
    by_phi = np.zeros(len(w) + 1)
    by_w = _shifts_and_scales(w, terms, weights)[1]
    for i in range(len(w)):
        by_w[i] = by_v[i] * np.exp(by_w[i])
    for term in range(len(terms)):
        k = int(terms[term, 0])
        i = int(terms[term, 1])
        j = int(terms[term, 2])
        if j < 0:
            by_phi[i] += weights[term] * (by_w[k] * w[k] + 1)
        else:
            by_phi[i] += weights[term] * by_v[k] * phi[j]
            by_phi[j] += weights[term] * by_v[k] * phi[i]
    for i in range(len(w)):
        by_w[i] += by_phi[i + 1] * slopes[i + 1]
    return by_w


@kernel
def _flow_logp(at: int, gradient_at: int, table: int) -> float:
    terms = matrix(table, 1)
    weights = vector(table, 2)
    size = int(terms[-1, 0]) + 1
    w = floats(at, size)
    by_w = floats(gradient_at, size)
    work = np.empty((2, size))
    point = work[0]
    gradient = work[1]
    shifts, log_scales = _shifts_and_scales(w, terms, weights)
    for i in range(size):
        point[i] = w[i] * np.exp(log_scales[i]) + shifts[i]
    logp = inner(table, point, gradient)
    slopes = _pull_back(w, gradient, terms, weights)
    for i in range(size):
        by_w[i] = slopes[i]
        logp += log_scales[i]
    return float(logp)
