"""Whitening: exact reparameterisations that bring a posterior near to a standard normal.

Whitening by a covariance does what a dense mass matrix would. Each class here is the log density in
the new coordinates v, once in NumPy and once compiled. `by_a` is the gradient with respect to `a`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, floats, inner, matrix, vector
from uqzoo.inference.optimisation import LogDensity, climb, curvature
from uqzoo.native.elementary import kernel


class Reparameterised(Protocol):
    """A log density in other coordinates, with the Jacobian of the change included."""

    def __call__(self, v: Array, /) -> tuple[float, Array]: ...

    @property
    def callback(self) -> Callback:
        """The same density, for compiled callers."""

    def forward(self, v: Array, /) -> tuple[Array, float]:
        """The program's point, and the log Jacobian."""


@dataclass(frozen=True)
class Identity:
    """No change of variable."""

    density: Any

    def __call__(self, v: Array) -> tuple[float, Array]:
        return cast(LogDensity, self.density)(v)

    @property
    def callback(self) -> Callback:
        return cast(Callback, self.density.callback)

    def forward(self, v: Array) -> tuple[Array, float]:
        return v, 0.0


class Affine:
    """The coordinates v in which the point of `inner` is centre + root v."""

    def __init__(self, inner: Reparameterised, centre: Array, root: Array) -> None:
        self.inner = inner
        self.centre = centre
        self.root = root
        self._log_jacobian = float(np.linalg.slogdet(root)[1])

    def __call__(self, v: Array) -> tuple[float, Array]:
        logp, gradient = self.inner(self.centre + self.root @ v)
        return logp + self._log_jacobian, gradient @ self.root

    @cached_property
    def callback(self) -> Callback:
        constant = np.array([self._log_jacobian])
        return Callback(_affine, self.inner.callback, self.centre, self.root, constant)

    def forward(self, v: Array) -> tuple[Array, float]:
        point, log_jacobian = self.inner.forward(self.centre + self.root @ v)
        return point, log_jacobian + self._log_jacobian

    def backward(self, point: Array) -> Array:
        """The coordinates of a point of `inner`."""
        return np.linalg.solve(self.root, point - self.centre)


@kernel
def _affine(at: int, gradient_at: int, table: int) -> float:
    centre = vector(table, 1)
    root = matrix(table, 2)
    size = len(centre)
    v = floats(at, size)
    by_v = floats(gradient_at, size)
    work = np.empty((2, size))
    point = work[0]
    gradient = work[1]
    for i in range(size):
        point[i] = centre[i]
        by_v[i] = 0.0
        for j in range(size):
            point[i] += root[i, j] * v[j]
    logp = inner(table, point, gradient)
    for i in range(size):
        for j in range(size):
            by_v[j] += gradient[i] * root[i, j]
    return float(logp + vector(table, 3)[0])


def laplace(density: Reparameterised, near_mode: Array) -> Affine:
    """The coordinates in which the Laplace approximation at a mode is a standard normal.

    The curvature is measured twice: roughly, and then again in the coordinates that this gives,
    where the mode can be polished and differences are accurate however ill-conditioned it was.
    """
    size = len(near_mode)
    precision = curvature(density, near_mode, 1e-4, central=False)
    scales = 1 / np.sqrt(np.maximum(np.abs(np.diag(precision)), 1e-2))
    root = scales[:, None] * _inverse_root(precision * np.outer(scales, scales), 1e-6)
    left, sds, _ = np.linalg.svd(root)
    rough = Affine(density, near_mode, left * np.minimum(sds, 10.0))
    _, mode = climb(rough, np.zeros(size), 50)
    root = rough.root @ _inverse_root(curvature(rough, mode, 0.05), 1e-2)
    # The symmetric root keeps each coordinate near one parameter, so that the sampler's own
    # diagonal mass matrix can mend a parameter whose posterior is skewed.
    sds = np.linalg.norm(root, axis=1)
    left, values, _ = np.linalg.svd(root / sds[:, None])
    symmetric_root = sds[:, None] * (left * values) @ left.T
    return Affine(density, rough.centre + rough.root @ mode, symmetric_root)


def _inverse_root(precision: Array, floor: float) -> Array:
    values, vectors = np.linalg.eigh(precision)
    return np.asarray(vectors / np.sqrt(np.maximum(np.abs(values), floor)))


def from_draws(density: Reparameterised, draws: Array) -> Affine:
    """The coordinates in which earlier `draws` have zero mean and nearly unit covariance."""
    size = draws.shape[1]
    sds = draws.std(axis=0) + 1e-9
    shrinkage = size / (size + len(draws) / 20)
    scores = (draws - draws.mean(axis=0)) / sds
    correlation = (1 - shrinkage) * scores.T @ scores / len(draws) + shrinkage * np.eye(size)
    values, vectors = np.linalg.eigh(correlation)
    root = sds[:, None] * (vectors * np.sqrt(values)) @ vectors.T
    return Affine(density, draws.mean(axis=0), root)


def jittered(space: Reparameterised, centre: Array, rng: np.random.Generator) -> Array:
    """A chain's start: a draw about `centre`, pulled in until its density is not absurdly low."""
    floor = space(centre)[0] - 10 - 2 * len(centre)
    offset = rng.standard_normal(len(centre))
    for _ in range(20):
        logp, gradient = space(centre + offset)
        if logp > floor and np.isfinite(gradient).all():  # an overflow can pass for a high density
            break
        offset = offset / 2
    return centre + offset
