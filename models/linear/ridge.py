"""A ridge regression for every noise and every scale of its prior, from one factorisation."""

import numpy as np
from scipy import linalg, optimize

from uqzoo.base.arrays import Array


def _svd(matrix: Array) -> tuple[Array, Array, Array]:
    """Columns of very different sizes, as of plain powers, need Jacobi's slower method."""
    sizes = np.abs(matrix).max(axis=0)
    if sizes.max() <= 1e4 * sizes.min(initial=np.inf, where=sizes > 0):
        return np.linalg.svd(matrix)
    singular, left, right, scaling, _, failed = linalg.lapack.dgejsv(matrix, joba=2)
    if failed:
        raise np.linalg.LinAlgError("The singular value decomposition did not converge.")
    return left, singular * scaling[0] / scaling[1], right.T


class Ridge:
    """The posterior of c = mean + root u, with u ~ N(0, t²I), given the noise sd σ and given t.

    One singular value decomposition, Φ root = U diag(s) Vᵀ, makes it diagonal for every σ and t.
    Rows with a known noise sd of `unit` times σ are weighted by it. If `pinned`, the first of u has
    the sd σ whatever t is, and is eliminated before the decomposition. A row counts as many
    times as its `frequency`.
    """

    def __init__(
        self,
        design: Array,
        y: Array,
        mean: Array,
        root: Array,
        unit: Array | float = 1.0,
        pinned: bool = False,
        frequency: Array | float = 1.0,
    ):
        unit = np.broadcast_to(unit, len(y))
        frequency = np.broadcast_to(frequency, len(y))
        terms = design.shape[1]
        first = int(pinned)
        table = np.column_stack([design @ root, y - design @ mean]) / unit[:, None]
        table *= np.sqrt(frequency)[:, None]
        triangle = np.zeros((terms + 1, terms + 1))
        triangle[: len(y) + first] = np.linalg.qr(np.vstack([table, np.eye(first, terms + 1)]), "r")
        self.singular = np.ones(terms)
        self.projected = triangle[:terms, -1].copy()
        self.rotation = np.eye(terms)
        rest = slice(first, terms)
        if terms > first:
            left, self.singular[rest], right = _svd(triangle[rest, rest])
            self.rotation[rest, rest] = right.T
            self.projected[rest] = self.projected[rest] @ left
        if pinned:
            shifts = -triangle[0, rest] @ self.rotation[rest, rest]
            self.rotation[0] = np.r_[1, shifts] / triangle[0, 0]
        self.mean = mean
        self.axes = root @ self.rotation
        self.rows = float(frequency.sum())
        self.scaled = np.arange(terms) >= first
        self._residual_square = triangle[-1, -1] ** 2
        log_units = (frequency * np.log(unit)).sum()
        self._log_units = float(log_units + np.log(np.abs(triangle[0, :first])).sum())

    def moments(self, sigma: Array, t: Array) -> tuple[Array, Array]:
        """The means and variances along `axes`, as draws x terms."""
        variance = 1 / (self.singular**2 / sigma[:, None] ** 2 + self.scaled / t[:, None] ** 2)
        return variance * self.singular * self.projected / sigma[:, None] ** 2, variance

    def function(self, design: Array, sigma: Array, t: Array) -> tuple[Array, Array]:
        """The mean and variance of φᵀc, as rows x draws."""
        along = design @ self.axes
        means, variances = self.moments(sigma, t)
        return (design @ self.mean)[:, None] + along @ means.T, along**2 @ variances.T

    def jackknife(
        self, design: Array, y: Array, unit: Array, t: float, new: Array
    ) -> tuple[Array, Array]:
        """At σ = 1: leave-one-out residuals, and predictions at `new` as rows x rows left out."""
        [mean], [variance] = self.moments(np.ones(1), np.array([t]))
        coefficients = self.mean + self.axes @ mean
        along = design @ self.axes
        influence = along * variance / unit[:, None] ** 2
        residuals = (y - design @ coefficients) / (1 - (influence * along).sum(axis=1))
        shifts = new @ self.axes @ (influence * residuals[:, None]).T
        return residuals, (new @ coefficients)[:, None] - shifts

    def misfit(self, ratios: Array) -> tuple[Array, Array]:
        """rᵀC⁻¹r and ln det C, where σ²C is the covariance of y, for each of the `ratios` t/σ."""
        inflation = 1 + np.outer(ratios, self.singular[self.scaled]) ** 2
        square = self._residual_square + (self.projected[self.scaled] ** 2 / inflation).sum(axis=1)
        return square, np.log(inflation).sum(axis=1) + 2 * self._log_units

    def sum_of_squares(self, u: Array) -> Array:
        """That of the weighted residuals, for each row of `u`."""
        along = np.linalg.solve(self.rotation, u.T).T
        square = ((self.singular * along - self.projected) ** 2).sum(axis=1)
        # The factorisation holds a pinned coefficient's prior as one more row.
        return np.asarray(square + self._residual_square - (u[:, ~self.scaled] ** 2).sum(axis=1))

    def log_evidence(self, sigma: Array | float, t: Array | float) -> Array:
        """ln p(y | σ, t)."""
        square, log_det = self.misfit(np.atleast_1d(t / sigma))
        return np.asarray(
            -(square / sigma**2 + log_det + self.rows * np.log(2 * np.pi * sigma**2)) / 2
        )

    def rough_noise(self, y_scale: float) -> float:
        """The most probable σ at t = 1, under a prior so wide that it matters only if n ≤ terms."""

        def loss(logs: Array) -> Array:
            return ((logs + 1) / 2.5) ** 2 / 2 - self.log_evidence(y_scale * np.exp(logs), 1.0)

        grid = np.linspace(np.log(1e-7), 2, 200)
        best = grid[loss(grid).argmin()]
        bounds = (max(best - 0.1, grid[0]), best + 0.1)
        found = optimize.minimize_scalar(
            lambda v: loss(v)[0], bounds=bounds, options={"xatol": 1e-10}
        )
        return float(y_scale * np.exp(found.x))


def fits_exactly(residuals: Array, y: Array) -> bool:
    """Whether the residuals are no more than rounding error."""
    return bool(np.sqrt(np.mean(residuals**2)) <= 1e-14 * np.abs(y).max())
