"""A cheap likeness of a costly log density of a few parameters, learnt from its gradients.

It is a concave quadratic, plus an interpolation of what that misses. The interpolation is a
Gaussian process that observes values and gradients (Rasmussen, 2003), with the inverse multiquadric
kernel k = (1 + r²)^(-1/2). It only proposes draws, and so affects efficiency alone.

A point's depth is how far its log density lies below the highest.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, floats, matrix, vector
from uqzoo.native.elementary import kernel

#: The kernel's lengthscale, over the root mean square distance of the points from their centre.
_LENGTHSCALE = 2.0
#: The share of the kernel's variance that is taken for rounding error.
_NUGGET = 1e-8
#: The relative error that is allowed at points far in the tails, where walls are steep.
_TAIL_ERROR = 0.05


def tail_depth(size: int) -> float:
    """The depth beyond which a Gaussian of this `size` has about a thousandth of its mass."""
    return size / 2 + 3 * (size / 2) ** 0.5 + 2


@dataclass(frozen=True)
class Emulated:
    """An emulator's log density and its gradient, for callers in Python and compiled ones."""

    callback: Callback

    def __call__(self, point: Array) -> tuple[float, Array]:
        return self.callback(point)


class Emulator:
    """The likeness of a density that has these `values` and `gradients` at the `points`."""

    def __init__(self, points: Array, values: Array, gradients: Array) -> None:
        self._top = values.max()
        self._tail = tail_depth(points.shape[1])
        beyond = np.maximum(self._top - values - self._tail, 0.0)
        shares = (1 + beyond / self._tail) ** -4
        shares /= shares.sum()
        self._centre = shares @ points
        sds = np.sqrt(shares @ (points - self._centre) ** 2)
        z = (points - self._centre) / sds
        slope, precision = _quadratic(z, gradients * sds, shares)
        missed = values - z @ slope + (z @ precision * z).sum(axis=1) / 2
        self._level = shares @ missed
        missed -= self._level
        missed_slopes = gradients * sds - slope + z @ precision

        # A process whose slope varies more along one axis has a shorter lengthscale there.
        roughness = np.sqrt(shares @ missed_slopes**2) + 1e-6
        amplitude = _LENGTHSCALE * np.linalg.norm(roughness)
        stretch = roughness / amplitude
        self._scales = stretch / sds
        self._nodes = z * stretch
        observed = np.column_stack([missed, missed_slopes / stretch])
        errors = _TAIL_ERROR * np.minimum(beyond / self._tail, 1.0)[:, None] * np.abs(observed)
        gram = _gram(self._nodes)
        np.einsum("ii->i", gram)[:] += _NUGGET + (errors.ravel() / amplitude) ** 2
        factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
        self._weights = cho_solve(factor, observed.ravel(), check_finite=False)
        self._trend = np.vstack([precision / np.outer(stretch, stretch), slope / stretch])
        self._range = missed.min(), missed[beyond < self._tail].max()

    def flattened(self, depth: float) -> Emulated:
        """The emulator, but falling half as fast beyond a `depth`.

        Tails that are too heavy only waste proposals, while those too light would hide a region.
        """
        callback = Callback(
            _emulated_logp,
            self._centre,
            self._scales,
            self._trend,
            self._nodes.T,
            self._weights.reshape(len(self._nodes), -1).T,
            np.array([self._level, *self._range, self._top - depth]),
        )
        return Emulated(callback)

    def farthest(self, candidates: Array, size: int) -> Array:
        """So many of the `candidates`, each the farthest from all that is known before it."""
        places = (candidates - self._centre) * self._scales
        gaps = _squared_distances(places, self._nodes).min(axis=1)
        chosen = []
        for _ in range(size):
            chosen.append(gaps.argmax())
            gaps = np.minimum(gaps, ((places - places[chosen[-1]]) ** 2).sum(axis=1))
        return candidates[np.unique(chosen)]


def _squared_distances(a: Array, b: Array) -> Array:
    return np.asarray((a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T)


def _quadratic(z: Array, gradients: Array, shares: Array) -> tuple[Array, Array]:
    """The slope at zero and the precision of the concave quadratic that best fits the gradients."""
    roots = np.sqrt(shares)[:, None]
    slope = shares @ gradients
    hessian = np.linalg.lstsq(roots * z, roots * (gradients - slope))[0]
    values, vectors = np.linalg.eigh(-(hessian + hessian.T) / 2)
    return slope, vectors * np.maximum(values, 0.1) @ vectors.T


def _gram(nodes: Array) -> Array:
    """The covariances of each node's value and gradient. Only the upper triangle is filled."""
    count, size = nodes.shape
    gram = np.zeros((count, size + 1, count, size + 1))
    axes = np.arange(1, size + 1)
    for i, node in enumerate(nodes):
        offsets = node - nodes[i:]
        k = 1 / np.sqrt(1 + (offsets**2).sum(axis=1))
        block = gram[i, :, i:]
        block[0, :, 0] = k
        block[0, :, 1:] = k[:, None] ** 3 * offsets
        block[1:, :, 0] = -block[0, :, 1:].T
        block[1:, :, 1:] = (-3 * k**5 * offsets.T)[:, :, None] * offsets
        block[axes, :, axes] += k**3
    return gram.reshape(count * (size + 1), -1)


@kernel
def _emulated_logp(at: int, gradient_at: int, table: int) -> float:
    """Its arguments are listed in `Emulator.flattened`."""
    centre = vector(table, 0)
    scales = vector(table, 1)
    trend = matrix(table, 2)
    nodes = matrix(table, 3)
    weights = matrix(table, 4)
    levels = vector(table, 5)
    size = len(centre)
    point = floats(at, size)
    gradient = floats(gradient_at, size)
    count = nodes.shape[1]
    u = np.empty(size)
    squares = np.zeros(count)
    along = np.zeros(count)
    for j in range(size):
        here = (point[j] - centre[j]) * scales[j]
        u[j] = here
        for i in range(count):
            offset = here - nodes[j, i]
            squares[i] += offset * offset
            along[i] += offset * weights[1 + j, i]
    missed = 0.0
    cubes = np.empty(count)
    radial = np.empty(count)
    for i in range(count):
        k = 1 / np.sqrt(1 + squares[i])
        cubes[i] = k * k * k
        missed += weights[0, i] * k + cubes[i] * along[i]
        radial[i] = cubes[i] * (weights[0, i] + 3 * k * k * along[i])
    for j in range(size):
        here = u[j]
        total = 0.0
        for i in range(count):
            total += cubes[i] * weights[1 + j, i] - radial[i] * (here - nodes[j, i])
        gradient[j] = total

    # Far from the nodes an interpolation can swing widely, so it levels off beyond what was seen.
    within = min(max(missed, levels[1]), levels[2])
    damping = 1 / np.sqrt(1 + (missed - within) * (missed - within) / 4)
    value = levels[0] + within + (missed - within) * damping
    for j in range(size):
        pull = 0.0
        for i in range(size):
            pull += trend[j, i] * u[i]
        value += (trend[size, j] - pull / 2) * u[j]
        gradient[j] = gradient[j] * damping * damping * damping + trend[size, j] - pull

    # Adding half of a smooth max(below, 0) halves the slope there.
    below = levels[3] - value
    root = np.sqrt(below * below + 1)
    for j in range(size):
        gradient[j] *= scales[j] * (1 - (1 + below / root) / 4)
    return float(value + (below + root) / 4)
