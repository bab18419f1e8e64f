"""Marginal transforms for a few parameters whose posterior is far from Gaussian.

A lengthscale's posterior often has a sharp peak, and beside it a long plateau where its input is
switched off. So each parameter x is first transformed on its own by an increasing spline u = h(x),
whose slope steps smoothly from one level to the next at some knots. The transformed parameters are
then whitened together: u = centre + root v.

The splines are fitted to pilot draws, by minimising the Fisher divergence E|∇ ln p(v) + v|², as
nutpie's mass matrix is. That uses each draw's gradient (its score) too, so a few hundred draws are
enough. They affect efficiency alone. `by_a` is a gradient with respect to `a`.
"""

from functools import cached_property

import numpy as np
from scipy import optimize

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, floats, inner, matrix, vector
from uqzoo.inference.density.log_density import Density
from uqzoo.native.elementary import kernel

#: The quantiles of the draws at which the knots lie.
_KNOTS = np.array([0.03, 0.15, 0.5, 0.85, 0.97])
#: The weight, in draws, of the penalty on differences between neighbouring log slopes.
_SMOOTHNESS = 3.0


def _basis(x: Array, knots: Array, widths: Array) -> Array:
    """What each level of the slope adds to h, h' and h'', as 3 x draws x parameters x levels."""
    t = (x[..., None] - knots) / widths[:, None]
    root = np.sqrt(1 + t * t)
    line = np.array([x, np.ones_like(x), 0 * x])[..., None]
    steps = np.array([widths[:, None] * (t + root), 1 + t / root, root**-3 / widths[:, None]]) / 2
    return np.asarray(-np.diff(steps, prepend=line, append=0, axis=3))


def _matrix_power(symmetric: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(symmetric)
    return np.asarray(vectors * np.maximum(values, 1e-300) ** exponent @ vectors.T)


def _second_moments(values: Array) -> Array:
    """E[wwᵀ] over the rows w, with its diagonal raised a little so that it can be inverted."""
    draws, size = values.shape
    moments = values.T @ values / draws
    return np.asarray(moments + np.diag(np.diag(moments)) * 0.1 * size / draws**1.5)


def _covariance(u: Array, scores: Array) -> Array:
    """The Σ of the nearest Gaussian, which solves Σ Cov(scores) Σ = Cov(u)."""
    of_u = _second_moments(u)
    of_scores = _second_moments(scores)
    root = _matrix_power(of_scores, 0.5)
    inverse = _matrix_power(of_scores, -0.5)
    return np.asarray(inverse @ _matrix_power(root @ of_u @ root, 0.5) @ inverse)


class MarginalTransforms:
    """`density` in the coordinates v, given some of its `points` and the `gradients` there."""

    def __init__(self, density: Density, points: Array, gradients: Array) -> None:
        self.density = density
        self._origin = points.mean(axis=0)
        self._unit = points.std(axis=0) + 1e-12
        x = (points - self._origin) / self._unit
        gradients = gradients * self._unit
        self._knots = np.ascontiguousarray(np.quantile(x, _KNOTS, axis=0).T)
        self._widths = np.diff(self._knots, axis=1).min(axis=1) + 0.1
        basis = _basis(x, self._knots, self._widths)
        self._levels = _fit_slopes(basis, gradients)
        u, slope, curvature = np.einsum("ondk,dk->ond", basis, self._levels)
        self._centre = u.mean(axis=0)
        scores = (gradients - curvature / slope) / slope
        self._root = _matrix_power(_covariance(u - self._centre, scores), 0.5)
        self._constant = float(np.linalg.slogdet(self._root)[1] + np.log(self._unit).sum())

    @cached_property
    def callback(self) -> Callback:
        return Callback(
            _transformed_logp,
            self.density.callback,
            self._knots,
            self._widths,
            self._levels,
            self._origin,
            self._unit,
            self._centre,
            self._root,
            np.array([self._constant]),
        )

    def __call__(self, v: Array) -> tuple[float, Array]:
        return self.callback(v)

    def forward(self, v: Array) -> tuple[Array, float]:
        u = self._centre + self._root @ v
        x, slope, _ = _invert(u, self._knots, self._widths, self._levels)
        return self._origin + self._unit * x, self._constant - float(np.log(slope).sum())

    def _splines(self, points: Array) -> Array:
        """h, h' and h'' at each of the program's points."""
        basis = _basis((points - self._origin) / self._unit, self._knots, self._widths)
        return np.asarray(np.einsum("ondk,dk->ond", basis, self._levels))

    def backward(self, points: Array) -> tuple[Array, Array]:
        """The coordinates of each of the program's points, and the log Jacobian there."""
        u, slope, _ = self._splines(points)
        v = np.ascontiguousarray(np.linalg.solve(self._root, (u - self._centre).T).T)
        return v, self._constant - np.log(slope).sum(axis=1)

    def pull_back(self, points: Array, gradients: Array) -> Array:
        """The gradients with respect to v, from the program's."""
        _, slope, curvature = self._splines(points)
        return np.asarray((gradients * self._unit - curvature / slope) / slope @ self._root)


def _fit_slopes(basis: Array, gradients: Array) -> Array:
    """The levels of each parameter's slope that minimise the penalised Fisher divergence."""
    draws, size, count = basis.shape[1:]
    per_parameter = np.ascontiguousarray(basis.transpose(2, 0, 1, 3)).reshape(size, -1, count)

    def loss(logs: Array) -> tuple[float, Array]:
        levels = np.exp(logs.reshape(size, -1))
        splines = (per_parameter @ levels[..., None]).reshape(size, 3, -1)
        u, slope, curvature = splines.transpose(1, 2, 0)
        u = u - u.mean(axis=0)
        scores = (gradients - curvature / slope) / slope
        covariance = _covariance(u, scores)
        by_u = np.linalg.solve(covariance, u.T).T + scores
        by_scores = scores @ covariance + u
        value = float((by_u * by_scores).sum())
        by_slope = by_scores * (curvature / slope**2 - scores) / slope
        by_splines = np.array([by_u - by_u.mean(axis=0), by_slope, -by_scores / slope**2])
        by_levels = 2 * (by_splines.transpose(2, 0, 1).reshape(size, 1, -1) @ per_parameter)[:, 0]
        steps = np.diff(logs.reshape(size, -1))
        by_penalty = -2 * _SMOOTHNESS * np.diff(steps, prepend=0, append=0)
        gradient = by_levels * levels + by_penalty
        return (value + _SMOOTHNESS * (steps**2).sum()) / draws, gradient.ravel() / draws

    start = np.zeros(size * count)
    options = {"maxiter": 25}
    found = optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=optimize.Bounds(-2, 2), options=options
    )
    return np.exp(found.x if np.isfinite(found.fun) else start).reshape(size, -1)


@kernel
def _invert(u: Array, knots: Array, widths: Array, levels: Array) -> tuple[Array, Array, Array]:
    """x, h'(x) and h''(x), by Newton's method within a bracket."""
    x = np.empty(len(u))
    slopes = np.empty(len(u))
    curvatures = np.empty(len(u))
    for i in range(len(u)):
        low = -np.inf
        high = np.inf
        guess = 0.0
        for attempt in range(200):
            residual = levels[i, 0] * guess - u[i]
            slope = levels[i, 0]
            curvature = 0.0
            for k in range(knots.shape[1]):
                t = (guess - knots[i, k]) / widths[i]
                rise = (levels[i, k + 1] - levels[i, k]) / 2
                root = np.sqrt(1 + t * t)
                residual += rise * widths[i] * (t + root)
                slope += rise * (1 + t / root)
                curvature += rise / (root**3 * widths[i])
            x[i] = guess
            slopes[i] = slope
            curvatures[i] = curvature
            if not abs(residual) > 1e-13 * (1 + abs(guess)):
                break
            if residual < 0:
                low = guess
            else:
                high = guess
            guess -= residual / slope
            # Bisect if Newton's step left the bracket, and now and then in case it is cycling.
            if np.isfinite(high - low) and (attempt % 8 == 7 or not low < guess < high):
                guess = (low + high) / 2
    return x, slopes, curvatures


@kernel
def _transformed_logp(at: int, gradient_at: int, table: int) -> float:
    """The log density of v. Its arguments are listed in `MarginalTransforms.callback`."""
    knots = matrix(table, 1)
    widths = vector(table, 2)
    levels = matrix(table, 3)
    origin = vector(table, 4)
    unit = vector(table, 5)
    root = matrix(table, 7)
    size = len(origin)
    shift = vector(table, 6)
    v = floats(at, size)
    by_v = floats(gradient_at, size)
    work = np.empty((3, size))
    point = work[0]
    gradient = work[1]
    u = work[2]
    for i in range(size):
        u[i] = shift[i]
        for j in range(size):
            u[i] += root[i, j] * v[j]
    x, slope, curvature = _invert(u, knots, widths, levels)
    for i in range(size):
        point[i] = origin[i] + unit[i] * x[i]
        by_v[i] = 0.0
    value = inner(table, point, gradient) + vector(table, 8)[0]
    for i in range(size):
        value -= np.log(slope[i])
        by_u = (gradient[i] * unit[i] - curvature[i] / slope[i]) / slope[i]
        for j in range(size):
            by_v[j] += by_u * root[i, j]
    return float(value)
