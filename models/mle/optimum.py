"""The peak of a likelihood that is linear in its weights, and the sampling distribution there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special, stats
from scipy.linalg import solve_triangular

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.errors import InputError, listed
from uqzoo.data.rows import Data, Rows
from uqzoo.families.categorical import first_at_zero
from uqzoo.models.linear import bases
from uqzoo.models.linear.ridge import fits_exactly
from uqzoo.models.linear.state import Basis, basis_of
from uqzoo.models.mle.estimate import Estimate
from uqzoo.predictive.families import Categorical, Marginalised

MAX_WEIGHTS = 1000


@dataclass(frozen=True)
class LeastSquares:
    """Gaussian regression. With ν = n - p, it draws σ² = RSS/χ²(ν), then c ~ N(ĉ, σ²(ΦᵀΦ)⁻¹).

    That inverts the estimate's exact pivots, so its intervals are the classical t intervals.
    """

    basis: Basis
    coefficients: Array
    root: Array  # of (ΦᵀΦ)⁻¹
    square: float
    df: float
    estimate: Estimate
    log_evidence: None = None

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        sigma = np.sqrt(self.square / rng.chisquare(self.df, size))
        offsets = rng.standard_normal((size, len(self.root))) @ self.root.T
        weights = self.coefficients + sigma[:, None] * offsets
        return {
            "w": weights @ self.basis.to_user.T,
            "noise_sd": sigma,
            "w_basis": weights,
            "log_noise_sd": np.log(sigma),
        }

    def predictive(self, rows: Rows) -> tuple[Marginalised, Array]:
        design = self.basis.design(rows)
        inflation = 1 + ((design @ self.root) ** 2).sum(axis=1, keepdims=True)
        mean = design @ self.coefficients[:, None]
        scale = np.sqrt(self.square / self.df * inflation)
        return Marginalised(mean, scale, np.array(float(self.df)), 1 / inflation), np.ones(1)

    def jackknife(self, data: Data, rows: Rows) -> tuple[Array, Array]:
        """Leave-one-out residuals, and predictions at `rows` as rows x rows left out."""
        design = self.basis.design(data)
        new = self.basis.design(rows)
        along = design @ self.root
        slack = 1 - (along**2).sum(axis=1)  # one less the leverage
        alone = slack < 1e-10  # without such a row, nothing can be said about it
        residuals = (data.y - design @ self.coefficients) / np.where(alone, np.inf, slack)
        shifts = new @ self.root @ (along * residuals[:, None]).T
        return np.where(alone, np.inf, residuals), (new @ self.coefficients)[:, None] - shifts


def least_squares(data: Data) -> LeastSquares:
    """The peak for a Gaussian y."""
    design = basis_of(data).design(data)
    names = bases.term_names(basis_of(data), data)
    rows = data.total_weight
    df = rows - len(names)
    if df < 3:
        raise InputError(
            f"Maximum likelihood needs {len(names) + 3} rows for {len(names)} terms and a finite "
            f"predictive variance, and there are {rows:g}. Use fewer terms, or Linear."
        )
    factor = np.sqrt(data.weight)
    orthogonal, root = orthogonalise(design * factor[:, None], names)
    centred = (data.y - data.schema.y_centre) * factor
    projected = orthogonal.T @ centred
    residuals = centred - orthogonal @ projected
    coefficients = root @ projected
    coefficients[0] += data.schema.y_centre
    if fits_exactly(residuals / factor, data.y):
        raise InputError(
            f"The inputs give {data.schema.target!r} exactly, so the noise is zero and the "
            "likelihood has no peak. Check that no input is derived from the target, or use Linear."
        )
    square = float(residuals @ residuals)
    peak = -rows / 2 * (np.log(2 * np.pi * square / rows) + 1) + data.total_log_jacobian
    noise_sd = float(np.sqrt(square / df))
    to_user = basis_of(data).to_user
    estimate = Estimate(
        float(peak),
        noise_sd,
        df,
        tuple(names),
        to_user @ coefficients,
        noise_sd * to_user @ root,
        partial(_highest_gaussian, peak, rows, df),
        {"noise_sd": noise_sd},
    )
    return LeastSquares(basis_of(data), coefficients, root, square, df, estimate)


def _highest_gaussian(peak: float, rows: float, df: float, u: Array, free: Array) -> float:
    return float(peak - rows / 2 * np.log1p(u @ u / df))


@dataclass(frozen=True)
class Softmax:
    """Logistic or softmax regression, with c ~ N(ĉ, the inverse of the Fisher information)."""

    basis: Basis
    coefficients: Array  # terms x later classes
    root: Array  # of the covariance: terms x later classes x weights
    estimate: Estimate
    log_evidence: None = None

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        normal = rng.standard_normal((size, self.coefficients.size))
        weights = self.coefficients + np.tensordot(normal, self.root, (1, 2))
        draws = {"w": self.basis.to_user @ weights, "w_basis": weights}
        return draws if weights.shape[2] > 1 else {name: w[..., 0] for name, w in draws.items()}

    def predictive(self, rows: Rows) -> tuple[Categorical, Array]:
        """A row's log odds are Gaussian, and are integrated on a fixed set of Sobol points."""
        design = self.basis.design(rows)
        later = self.coefficients.shape[1]
        spread = np.linalg.qr(np.tensordot(design, self.root, 1).swapaxes(1, 2), mode="r")
        points = stats.qmc.Sobol(later, scramble=False).random_base2(10)
        offsets = special.ndtri(points + 0.5 / len(points)) @ spread
        log_odds = (design @ self.coefficients)[:, None] + offsets
        return Categorical.from_logits(first_at_zero(log_odds)), np.full(
            len(points), 1 / len(points)
        )


def softmax(data: Data) -> Softmax:
    """The peak for classes."""
    design = basis_of(data).design(data)
    names = bases.term_names(basis_of(data), data)
    later = data.n_logits - 1
    y = data.y
    size = len(names) * later
    if size > MAX_WEIGHTS or len(data) <= len(names):
        raise InputError(
            f"Maximum likelihood needs more rows than terms, and at most {MAX_WEIGHTS} weights. "
            f"There are {len(data)} rows, {len(names)} terms and {size} weights. Use fewer terms, "
            "or Linear."
        )
    factor = np.sqrt(data.weight)[:, None]
    orthogonal, unmix = orthogonalise(design * factor, names)
    climb = partial(_climb, orthogonal / factor, y, data.weight)
    peak, found, information = climb(np.zeros(size), np.eye(size))
    # On orthonormal terms the eigenvalues are averages of p(1 - p), which separation sends to zero.
    values, vectors = np.linalg.eigh(information)
    if not values[0] > 1e-9:
        counts = np.bincount(y, data.weight, data.n_logits)
        few = [c for c, rows in zip(data.schema.logits, counts, strict=True) if rows < len(names)]
        rare = f"The class {listed(few)} has fewer rows than there are terms. " if few else ""
        raise InputError(
            "The inputs separate some classes perfectly, so the likelihood has no peak: the "
            f"weights would grow without end. {rare}"
            "One extreme input, far from all others, can look the same. "
            "Use Linear, whose prior keeps the weights finite."
        )
    whiten = vectors / np.sqrt(values)
    coefficients = unmix @ found.reshape(-1, later)
    root = np.kron(unmix, np.eye(later)) @ whiten
    if later > 1:
        names = [f"{name}: {label}" for name in names for label in data.schema.logits[1:]]
    to_user = np.kron(basis_of(data).to_user, np.eye(later))
    estimate = Estimate(
        peak,
        None,
        None,
        tuple(names),
        to_user @ coefficients.ravel(),
        to_user @ root,
        partial(_highest_softmax, climb, found, whiten),
    )
    return Softmax(basis_of(data), coefficients, root.reshape(-1, later, size), estimate)


def _highest_softmax(
    climb: Callable[..., tuple[float, Array, Array]],
    peak: Array,
    whiten: Array,
    u: Array,
    free: Array,
) -> float:
    return climb(peak + whiten @ u, whiten @ free)[0]


def _climb(
    design: Array, y: Array, frequency: Array, start: Array, free: Array
) -> tuple[float, Array, Array]:
    """Newton's method along the columns of `free`. Returns the top, where, and the information."""
    terms = design.shape[1]
    later = len(start) // design.shape[1]

    def evaluate(weights: Array) -> tuple[float, Array]:
        logits = np.column_stack([np.zeros(len(y)), design @ weights.reshape(terms, later)])
        log_p = special.log_softmax(logits, axis=1)
        return float(frequency @ log_p[np.arange(len(y)), y]), np.exp(log_p[:, 1:])

    weights = start
    value, p = evaluate(start)
    indicators = y[:, None] == np.arange(1, later + 1)
    for _ in range(200):
        information = _information(design, frequency, p)
        gradient = free.T @ (design.T * frequency @ (indicators - p)).ravel()
        step = np.linalg.solve(
            free.T @ information @ free + 1e-14 * np.eye(len(gradient)), gradient
        )
        gain = gradient @ step
        if gain < 1e-18:
            break
        for _ in range(60):
            reached, following = evaluate(weights + free @ step)
            if reached >= value - 1e-13 * abs(value):
                break
            step = step / 2
        weights = weights + free @ step
        value = reached
        p = following
    return value, weights, information


def _information(design: Array, frequency: Array, p: Array) -> Array:
    """Σ φφᵀ ⊗ (diag p - ppᵀ), over the rows."""
    terms = design.shape[1]
    later = p.shape[1]
    blocks = np.empty((terms, later, terms, later))
    for j in range(later):
        for k in range(j + 1):
            weighted = design.T * (frequency * p[:, j] * ((j == k) - p[:, k]))
            blocks[:, j, :, k] = blocks[:, k, :, j] = weighted @ design
    return blocks.reshape(terms * later, -1)


def orthogonalise(design: Array, names: list[str]) -> tuple[Array, Array]:
    """Q and R⁻¹, where the design is QR. Terms that repeat earlier ones are refused."""
    orthogonal, triangle = np.linalg.qr(design)
    lengths = np.maximum(np.linalg.norm(design, axis=0), 1.0)
    repeats = np.flatnonzero(np.abs(np.diag(triangle)) < 1e-9 * lengths)
    if repeats.size:
        first = repeats[0]
        shares = solve_triangular(triangle[:first, :first], triangle[:first, first])
        others = [names[i] for i in range(1, first) if abs(shares[i]) > 1e-6]
        cause = f"a combination of {listed(others)}" if others else "constant"
        raise InputError(
            f"The term {names[first]!r} is {cause} in these rows, so the likelihood has no single "
            "peak. Drop it, lower the degree, or use Linear, whose prior settles it."
        )
    return orthogonal, solve_triangular(triangle, np.eye(len(names)))
