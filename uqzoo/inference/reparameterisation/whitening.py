"""Exact changes of variable that make a posterior look like a standard normal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np
from scipy import optimize

from uqzoo.base.arrays import Array
from uqzoo.base.errors import SamplingError
from uqzoo.inference.density.callback import Callback, floats, inner, matrix, vector
from uqzoo.native.elementary import kernel

#: Gives the log density at a point, and its gradient.
type LogDensity = Callable[[Array], tuple[float, Array]]


class Whitened(Protocol):
    """A log density in other coordinates, with the Jacobian of the change included."""

    def __call__(self, v: Array, /) -> tuple[float, Array]: ...

    @property
    def callback(self) -> Callback:
        """The same density, for compiled callers."""

    def forward(self, v: Array, /) -> tuple[Array, float]:
        """The program's point, and the log Jacobian."""


@dataclass(frozen=True)
class Plain:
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

    def __init__(self, inner: Whitened, centre: Array, root: Array) -> None:
        self.inner = inner
        self.centre = centre
        self.root = root
        self._log_jacobian = float(np.linalg.slogdet(root)[1])

    def __call__(self, v: Array) -> tuple[float, Array]:
        value, gradient = self.inner(self.centre + self.root @ v)
        return value + self._log_jacobian, gradient @ self.root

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
    for i in range(size):
        work[0, i] = centre[i]
        by_v[i] = 0.0
        for j in range(size):
            work[0, i] += root[i, j] * v[j]
    value = inner(table, work[0], work[1])
    for i in range(size):
        for j in range(size):
            by_v[j] += work[1, i] * root[i, j]
    return float(value + vector(table, 3)[0])


class Skewed:
    """The coordinates v in which the point of `inner` is v + skew (√(v² + 4) - 2).

    Far from zero, the slope is 1 + skew on one side and 1 - skew on the other.
    """

    def __init__(self, inner: Whitened, skew: Array) -> None:
        self.inner = inner
        self.skew = skew

    def _bend(self, v: Array) -> tuple[Array, Array, Array]:
        radius = np.hypot(v, 2.0)
        return v + self.skew * (radius - 2), 1 + self.skew * v / radius, radius

    def __call__(self, v: Array) -> tuple[float, Array]:
        point, slope, radius = self._bend(v)
        value, gradient = self.inner(point)
        return value + np.log(slope).sum(), gradient * slope + 4 * self.skew / (radius**3 * slope)

    @cached_property
    def callback(self) -> Callback:
        return Callback(_skewed, self.inner.callback, self.skew)

    def forward(self, v: Array) -> tuple[Array, float]:
        bent, slope, _ = self._bend(v)
        point, log_jacobian = self.inner.forward(bent)
        return point, log_jacobian + float(np.log(slope).sum())

    def backward(self, point: Array) -> Array:
        """The coordinates of a point of `inner`."""
        shifted = point + 2 * self.skew
        product = 1 - self.skew**2
        return np.asarray((shifted - self.skew * np.sqrt(shifted**2 + 4 * product)) / product)


@kernel
def _skewed(at: int, gradient_at: int, table: int) -> float:
    skew = vector(table, 1)
    size = len(skew)
    v = floats(at, size)
    by_v = floats(gradient_at, size)
    work = np.empty((2, size))
    for i in range(size):
        work[0, i] = v[i] + skew[i] * (np.hypot(v[i], 2.0) - 2)
    value = inner(table, work[0], work[1])
    for i in range(size):
        radius = np.hypot(v[i], 2.0)
        slope = 1 + skew[i] * v[i] / radius
        value += np.log(slope)
        by_v[i] = work[1, i] * slope + 4 * skew[i] / (radius**3 * slope)
    return value


def unskew(space: Whitened, starts: list[Array]) -> tuple[Whitened, list[Array]]:
    """Bend coordinates that are whitened at a mode, so that the density falls alike on each side.

    A lengthscale that the data bound only from below has a wall on one side and a plain on the
    other, and no one step size suits both.
    """
    size = len(starts[0])
    reach = 2.5
    with np.errstate(all="ignore"):
        sides = [[space(side * reach * axis)[0] for axis in np.eye(size)] for side in (1, -1)]
    drops = np.nan_to_num(space(np.zeros(size))[0] - np.array(sides), nan=np.inf)
    right, left = np.clip(drops, 0.3, 100) ** -0.5
    skew = np.clip((right - left) / (right + left) * reach / (np.hypot(reach, 2) - 2), -0.8, 0.8)
    if np.abs(skew).max() < 0.2:
        return space, starts
    bent = Skewed(space, skew)
    return bent, [bent.backward(start) for start in starts]


def climb(density: LogDensity, start: Array, steps: int) -> tuple[float, Array]:
    """Go uphill with L-BFGS. Returns the best log density met, and where."""
    best: list[Any] = [-np.inf, start]

    def loss(point: Array) -> tuple[float, Array]:
        value, gradient = density(point)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            # Finite, and worse than the best so far, so that the line search steps back.
            return 1e3 + abs(best[0]) - best[0] if np.isfinite(best[0]) else 0.0, 0 * point
        if value > best[0]:
            best[:] = value, point.copy()
        return -value, -gradient

    options = {"maxiter": steps, "maxfun": 2 * steps + 20, "ftol": 1e-9, "maxcor": 20}
    optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return float(best[0]), np.asarray(best[1])


def find_mode(density: LogDensity, start: Array, steps: int) -> tuple[float, Array]:
    """`climb`, in units of the curvature at `start`, so as not to leap off a narrow peak."""
    units = 1 / np.sqrt(np.maximum(np.abs(np.diag(curvature(density, start, 1e-4, False))), 1.0))

    def scaled(v: Array) -> tuple[float, Array]:
        value, gradient = density(start + units * v)
        return value, units * gradient

    value, v = climb(scaled, np.zeros(len(start)), steps)
    return value, start + units * v


def curvature(density: LogDensity, point: Array, step: float, central: bool = True) -> Array:
    """The negative Hessian, from differences of gradients."""
    base = density(point)[1]
    result = np.empty((len(point), len(point)))
    for index in range(len(point)):
        shift = np.zeros(len(point))
        shift[index] = step
        behind = density(point - shift)[1] if central else base
        result[index] = (behind - density(point + shift)[1]) / (step * (1 + central))
    if not np.isfinite(result).all():
        return curvature(density, point, step / 30) if step > 1e-7 else np.eye(len(point))
    return (result + result.T) / 2


def laplace(density: Whitened, near_mode: Array) -> Affine:
    """The coordinates in which the Laplace approximation at a mode is a standard normal.

    The curvature is measured twice: roughly, and then again in the coordinates that this gives,
    where the mode can be polished and differences are accurate however ill-conditioned it was.
    """
    size = len(near_mode)
    precision = curvature(density, near_mode, 1e-4, central=False)
    scales = 1 / np.sqrt(np.maximum(np.abs(np.diag(precision)), 1e-2))
    root = scales[:, None] * _inverse_root(precision * np.outer(scales, scales), 1e-6)
    left, spreads, _ = np.linalg.svd(root)
    rough = Affine(density, near_mode, left * np.minimum(spreads, 10.0))
    _, mode = climb(rough, np.zeros(size), 50)
    root = rough.root @ _inverse_root(curvature(rough, mode, 0.05), 1e-2)
    # The symmetric root keeps each coordinate near one parameter, so that the sampler's own
    # diagonal adaptation can mend a parameter whose posterior is skewed.
    spreads = np.linalg.norm(root, axis=1)
    left, values, _ = np.linalg.svd(root / spreads[:, None])
    return Affine(
        density, rough.centre + rough.root @ mode, spreads[:, None] * (left * values) @ left.T
    )


def _inverse_root(precision: Array, floor: float) -> Array:
    values, vectors = np.linalg.eigh(precision)
    return np.asarray(vectors / np.sqrt(np.maximum(np.abs(values), floor)))


def rank_optima(optima: Sequence[tuple[float, Array]]) -> list[Array]:
    """The optima that come within 3 nats of the best, best first."""
    ranked = sorted(optima, key=lambda optimum: -optimum[0])
    require_finite(ranked[0][0])
    return [point for value, point in ranked if value > ranked[0][0] - 3]


def require_finite(value: float) -> None:
    """Stop if no starting point has a finite density."""
    if not np.isfinite(value):
        raise SamplingError(
            "The model's density is not finite at any starting point. Check that its priors and "
            "fixed values suit the data's units, and that a fixed noise is not zero."
        )


def from_draws(density: Whitened, draws: Array) -> Affine:
    """The coordinates in which earlier `draws` have zero mean and nearly unit covariance."""
    size = draws.shape[1]
    spreads = draws.std(axis=0) + 1e-9
    shrinkage = size / (size + len(draws) / 20)
    scores = (draws - draws.mean(axis=0)) / spreads
    correlation = (1 - shrinkage) * scores.T @ scores / len(draws) + shrinkage * np.eye(size)
    values, vectors = np.linalg.eigh(correlation)
    root = spreads[:, None] * (vectors * np.sqrt(values)) @ vectors.T
    return Affine(density, draws.mean(axis=0), root)


def near(space: Whitened, centre: Array, rng: np.random.Generator) -> Array:
    """A draw about `centre`, pulled in until its density is not absurdly low."""
    floor = space(centre)[0] - 10 - 2 * len(centre)
    offset = rng.standard_normal(len(centre))
    for _ in range(20):
        if space(centre + offset)[0] > floor:
            break
        offset = offset / 2
    return centre + offset
