"""Coordinates for a few parameters whose posterior is far from Gaussian, learnt from its draws.

A lengthscale often has a sharp peak, and beside it a long plain where its input is switched off.
So each parameter x is first bent on its own, by u = h(x), whose slope steps smoothly from one level
to the next at some knots. The bent parameters are then whitened together: u = centre + root v.

The bends minimise the Fisher divergence E|∇ ln p(v) + v|², as nutpie's mass matrix does.
That uses each draw's gradient too, so a few hundred draws are enough. They affect efficiency alone.
"""

from functools import cached_property

import numpy as np
from scipy import optimize

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, floats, inner, matrix, vector
from uqzoo.inference.density.log_density import Density
from uqzoo.native.elementary import kernel

_KNOTS = np.array([0.03, 0.15, 0.5, 0.85, 0.97])
#: The weight, in draws, of the wish that neighbouring slopes be alike.
_SMOOTHNESS = 3.0


def _basis(x: Array, knots: Array, widths: Array) -> Array:
    """What each slope adds to h, h' and h'', at draws x parameters."""
    t = (x[..., None] - knots) / widths[:, None]
    root = np.sqrt(1 + t * t)
    line = np.array([x, np.ones_like(x), 0 * x])[..., None]
    steps = np.array([widths[:, None] * (t + root), 1 + t / root, root**-3 / widths[:, None]]) / 2
    return np.asarray(-np.diff(steps, prepend=line, append=0, axis=3))


def _power(table: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(table)
    return np.asarray(vectors * np.maximum(values, 1e-300) ** exponent @ vectors.T)


def _covariance(u: Array, scores: Array) -> Array:
    """The Σ of the nearest Gaussian, which solves Σ Cov(scores) Σ = Cov(u)."""
    a, b = (w.T @ w / len(w) for w in (u, scores))
    a, b = (w + np.diag(np.diag(w)) * 0.1 * len(w) / len(u) ** 1.5 for w in (a, b))
    root = _power(b, 0.5)
    inverse = _power(b, -0.5)
    return np.asarray(inverse @ _power(root @ a @ root, 0.5) @ inverse)


class Bent:
    """`density` in the coordinates v, given some of its `points` and the `gradients` there."""

    def __init__(self, density: Density, points: Array, gradients: Array) -> None:
        self.density = density
        self._origin = points.mean(axis=0)
        self._unit = points.std(axis=0) + 1e-12
        x = (points - self._origin) / self._unit
        gradients = gradients * self._unit
        self._knots = np.ascontiguousarray(np.quantile(x, _KNOTS, axis=0).T)
        self._widths = np.diff(self._knots, axis=1).min(axis=1) + 0.1
        terms = _basis(x, self._knots, self._widths)
        self._heights = _fit_heights(terms, gradients)
        u, slope, bend = np.einsum("ondk,dk->ond", terms, self._heights)
        self._centre = u.mean(axis=0)
        self._root = _power(_covariance(u - self._centre, (gradients - bend / slope) / slope), 0.5)
        self._constant = float(np.linalg.slogdet(self._root)[1] + np.log(self._unit).sum())

    @cached_property
    def callback(self) -> Callback:
        ends = self._origin, self._unit, self._centre, self._root, np.array([self._constant])
        return Callback(
            _bent, self.density.callback, self._knots, self._widths, self._heights, *ends
        )

    def __call__(self, v: Array) -> tuple[float, Array]:
        return self.callback(v)

    def forward(self, v: Array) -> tuple[Array, float]:
        x, slope, _ = _unbend(
            self._centre + self._root @ v, self._knots, self._widths, self._heights
        )
        return self._origin + self._unit * x, self._constant - float(np.log(slope).sum())

    def _bends(self, points: Array) -> Array:
        terms = _basis((points - self._origin) / self._unit, self._knots, self._widths)
        return np.asarray(np.einsum("ondk,dk->ond", terms, self._heights))

    def backward(self, points: Array) -> tuple[Array, Array]:
        """The coordinates of each of the program's points, and the log Jacobian there."""
        u, slope, _ = self._bends(points)
        v = np.ascontiguousarray(np.linalg.solve(self._root, (u - self._centre).T).T)
        return v, self._constant - np.log(slope).sum(axis=1)

    def pull(self, points: Array, gradients: Array) -> Array:
        """The gradients by v, from the program's."""
        _, slope, bend = self._bends(points)
        return np.asarray((gradients * self._unit - bend / slope) / slope @ self._root)


def _fit_heights(terms: Array, gradients: Array) -> Array:
    """Each parameter's slopes."""
    draws, size, count = terms.shape[1:]
    by_parameter = np.ascontiguousarray(terms.transpose(2, 0, 1, 3)).reshape(size, -1, count)

    def loss(logs: Array) -> tuple[float, Array]:
        heights = np.exp(logs.reshape(size, -1))
        u, slope, bend = (by_parameter @ heights[..., None]).reshape(size, 3, -1).transpose(1, 2, 0)
        u = u - u.mean(axis=0)
        scores = (gradients - bend / slope) / slope
        covariance = _covariance(u, scores)
        by_u = np.linalg.solve(covariance, u.T).T + scores
        by_scores = scores @ covariance + u
        value = float((by_u * by_scores).sum())
        by_slope = by_scores * (bend / slope**2 - scores) / slope
        each = np.array([by_u - by_u.mean(axis=0), by_slope, -by_scores / slope**2])
        by_heights = 2 * (each.transpose(2, 0, 1).reshape(size, 1, -1) @ by_parameter)[:, 0]
        steps = np.diff(logs.reshape(size, -1))
        smooth = -2 * _SMOOTHNESS * np.diff(steps, prepend=0, append=0)
        gradient = by_heights * heights + smooth
        return (value + _SMOOTHNESS * (steps**2).sum()) / draws, gradient.ravel() / draws

    start = np.zeros(size * count)
    options = {"maxiter": 25}
    found = optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=optimize.Bounds(-2, 2), options=options
    )
    return np.exp(found.x if np.isfinite(found.fun) else start).reshape(size, -1)


@kernel
def _unbend(u: Array, knots: Array, widths: Array, heights: Array) -> tuple[Array, Array, Array]:
    """x, h'(x) and h''(x), by Newton's method within a bracket."""
    x = np.empty(len(u))
    slopes = np.empty(len(u))
    bends = np.empty(len(u))
    for i in range(len(u)):
        low = -np.inf
        high = np.inf
        here = 0.0
        for attempt in range(200):
            miss = heights[i, 0] * here - u[i]
            slope = heights[i, 0]
            bend = 0.0
            for k in range(knots.shape[1]):
                t = (here - knots[i, k]) / widths[i]
                rise = (heights[i, k + 1] - heights[i, k]) / 2
                root = np.sqrt(1 + t * t)
                miss += rise * widths[i] * (t + root)
                slope += rise * (1 + t / root)
                bend += rise / (root**3 * widths[i])
            x[i] = here
            slopes[i] = slope
            bends[i] = bend
            if not abs(miss) > 1e-13 * (1 + abs(here)):
                break
            low, high = (here, high) if miss < 0 else (low, here)
            here -= miss / slope
            if np.isfinite(high - low) and (attempt % 8 == 7 or not low < here < high):
                here = (low + high) / 2
    return x, slopes, bends


@kernel
def _bent(at: int, gradient_at: int, table: int) -> float:
    origin = vector(table, 4)
    unit = vector(table, 5)
    root = matrix(table, 7)
    size = len(origin)
    u = vector(table, 6).copy()
    v = floats(at, size)
    by_v = floats(gradient_at, size)
    work = np.empty((2, size))
    for i in range(size):
        for j in range(size):
            u[i] += root[i, j] * v[j]
    x, slope, bend = _unbend(u, matrix(table, 1), vector(table, 2), matrix(table, 3))
    for i in range(size):
        work[0, i] = origin[i] + unit[i] * x[i]
        by_v[i] = 0.0
    value = inner(table, work[0], work[1]) + vector(table, 8)[0]
    for i in range(size):
        value -= np.log(slope[i])
        by_u = (work[1, i] * unit[i] - bend[i] / slope[i]) / slope[i]
        for j in range(size):
            by_v[j] += by_u * root[i, j]
    return float(value)
