"""Closed forms for y = Φc + noise, with a Gaussian prior on c."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special, stats

from uqzoo.base.arrays import Array, Draws
from uqzoo.data.rows import Rows
from uqzoo.predictive.families import Normal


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
    Rows with a known noise sd of `unit` times σ are weighted by it.
    """

    def __init__(
        self, design: Array, y: Array, mean: Array, root: Array, unit: Array | float = 1.0
    ):
        unit = np.broadcast_to(unit, len(y))
        terms = design.shape[1]
        table = np.column_stack([design @ root, y - design @ mean]) / unit[:, None]
        triangle = np.zeros((terms + 1, terms + 1))
        triangle[: len(y)] = np.linalg.qr(table, mode="r")
        left, self.singular, right = _svd(triangle[:terms, :terms])
        self.mean, self.axes, self.rotation, self.rows = mean, root @ right.T, right.T, len(y)
        self.projected, self.leftover = left.T @ triangle[:terms, -1], triangle[-1, -1] ** 2
        self._log_units = float(np.log(unit).sum())

    def moments(self, sigma: Array, t: Array) -> tuple[Array, Array]:
        """The means and variances along `axes`, as draws x terms."""
        variance = 1 / (self.singular**2 / sigma[:, None] ** 2 + 1 / t[:, None] ** 2)
        return variance * self.singular * self.projected / sigma[:, None] ** 2, variance

    def function(self, design: Array, sigma: Array, t: Array) -> tuple[Array, Array]:
        """The mean and variance of φᵀc, as rows x draws."""
        along, (means, variances) = design @ self.axes, self.moments(sigma, t)
        return (design @ self.mean)[:, None] + along @ means.T, along**2 @ variances.T

    def jackknife(
        self, design: Array, y: Array, unit: Array, t: float, new: Array
    ) -> tuple[Array, Array]:
        """At σ = 1: leave-one-out residuals, and predictions at `new` as rows x rows left out."""
        [mean], [variance] = self.moments(np.ones(1), np.array([t]))
        coefficients, along = self.mean + self.axes @ mean, design @ self.axes
        influence = along * variance / unit[:, None] ** 2
        residuals = (y - design @ coefficients) / (1 - (influence * along).sum(axis=1))
        shifts = new @ self.axes @ (influence * residuals[:, None]).T
        return residuals, (new @ coefficients)[:, None] - shifts

    def misfit(self, ratio: float) -> tuple[float, float]:
        """rᵀC⁻¹r and ln det C, where σ²C is the covariance of y, and `ratio` is t/σ."""
        stretch = 1 + (ratio * self.singular) ** 2
        square = self.leftover + (self.projected**2 / stretch).sum()
        return float(square), float(np.log(stretch).sum() + 2 * self._log_units)

    def log_evidence(self, sigma: float, t: float) -> float:
        """ln p(y | σ, t)."""
        square, log_det = self.misfit(t / sigma)
        return float(
            -0.5 * (square / sigma**2 + log_det + self.rows * np.log(2 * np.pi * sigma**2))
        )

    def rough_noise(self, y_scale: float) -> float:
        """The most probable σ at t = 1, under a prior so wide that it matters only if n ≤ terms."""

        def loss(log_ratio: float) -> float:
            prior = -0.5 * ((log_ratio + 1) / 2.5) ** 2
            return -prior - self.log_evidence(y_scale * np.exp(log_ratio), 1.0)

        grid = np.linspace(np.log(1e-7), 2, 200)
        best = grid[np.argmin([loss(value) for value in grid])]
        bounds = (max(best - 0.1, grid[0]), best + 0.1)
        found = optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-10})
        return float(y_scale * np.exp(found.x))


def inverse_gamma_nodes(alpha: float, beta: float) -> tuple[Array, Array]:
    """Values of σ, and shares, that stand in for σ² ~ InverseGamma(alpha, beta) in any average.

    The trapezoid rule in ln σ² converges exponentially, so a mixture of Gaussians on these nodes is
    Student's t to about ten digits.
    """
    low, high = (
        special.gammaincinv(max(alpha - 1, alpha / 3), 1e-14),
        special.gammainccinv(alpha, 1e-14),
    )
    step = min(0.3, 0.5 / np.sqrt(alpha))
    log_precision = np.arange(np.log(low), np.log(high) + step, step)
    shares = special.softmax(alpha * log_precision - np.exp(log_precision))
    return np.sqrt(beta * np.exp(-log_precision)), shares


@dataclass(frozen=True)
class Conjugate:
    """The exact posterior: Gaussian if `noise` is a known sd, else normal-inverse-gamma.

    In that case `noise` is the prior's (alpha, beta), and t = σ / `reference`.
    """

    ridge: Ridge
    noise: float | tuple[float, float]
    reference: float
    design: Callable[[Rows], Array]
    to_user: Array
    known_sd: Callable[[Array, Rows], Array]

    def _updated(self) -> tuple[float, float]:
        assert isinstance(self.noise, tuple)
        square = self.ridge.misfit(1 / self.reference)[0]
        return self.noise[0] + self.ridge.rows / 2, self.noise[1] + square / 2

    def _t(self, sigma: Array) -> Array:
        return sigma / self.reference if isinstance(self.noise, tuple) else np.ones(len(sigma))

    @property
    def log_evidence(self) -> float:
        if not isinstance(self.noise, tuple):
            return self.ridge.log_evidence(self.noise, 1.0)
        (alpha, beta), (shape, scale) = self.noise, self._updated()
        log_det = self.ridge.misfit(1 / self.reference)[1] + self.ridge.rows * np.log(2 * np.pi)
        gammas = special.gammaln(shape) - special.gammaln(alpha)
        return float(gammas + alpha * np.log(beta) - shape * np.log(scale) - log_det / 2)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        noise = {}
        if isinstance(self.noise, tuple):
            shape, scale = self._updated()
            variance = stats.invgamma.rvs(shape, scale=scale, size=size, random_state=rng)
            sigma = np.sqrt(variance)
            noise = {"noise_variance": variance, "noise_sd": sigma}
        else:
            sigma = np.full(size, self.noise)
        means, variances = self.ridge.moments(sigma, self._t(sigma))
        along = rng.normal(means, np.sqrt(variances))
        coefficients = self.ridge.mean + along @ self.ridge.axes.T
        return {
            "w": coefficients @ self.to_user.T,
            **noise,
            "w_basis": coefficients,
            "w_raw": along @ self.ridge.rotation.T,
        }

    def predictive(self, rows: Rows) -> tuple[Normal, Array]:
        if isinstance(self.noise, tuple):
            sigma, shares = inverse_gamma_nodes(*self._updated())
        else:
            sigma, shares = np.array([self.noise]), np.ones(1)
        mean, variance = self.ridge.function(self.design(rows), sigma, self._t(sigma))
        return Normal(mean, self.known_sd(sigma, rows), variance), shares


def fits_exactly(residuals: Array, y: Array) -> bool:
    """Whether the residuals are no more than rounding error."""
    return bool(np.sqrt(np.mean(residuals**2)) <= 1e-14 * np.abs(y).max())
