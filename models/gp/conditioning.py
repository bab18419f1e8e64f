"""A Gaussian process given its data, for one set of hyperparameters."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dtpmv
from scipy.linalg.lapack import dtpttr, dtrttp

from uqzoo.base.arrays import Array
from uqzoo.base.errors import SamplingError
from uqzoo.models.gp.densities import INDUCING_JITTER, JITTER
from uqzoo.models.gp.kernels import Covariance
from uqzoo.native import lapack

#: For more rows than this, a packed triangle is unpacked and multiplied as a matrix.
_FEW_ROWS = 4


def inverse_root(matrix: Array) -> Array:
    """The upper triangle R with RRᵀ = matrix⁻¹. It overwrites `matrix`."""
    if not (lapack.cholesky(matrix) and lapack.triangular_inverse(matrix)):
        raise SamplingError(
            "A covariance matrix is not positive definite. Use a valid kernel, and a noise that is "
            "not fixed at zero."
        )
    return np.triu(matrix)


def _squared_norms(matrix: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))


class Packed:
    """An upper triangle, in half the room."""

    def __init__(self, upper: Array) -> None:
        self._size = len(upper)
        self._entries: Array = dtrttp(upper.T, uplo="L")[0]
        self.nbytes = self._entries.nbytes

    def after(self, values: Array) -> Array:
        """The product of `values` and the triangle."""
        product = values.copy()
        if len(values) > _FEW_ROWS:
            upper = dtpttr(self._size, self._entries, uplo="L")[0].T
            lapack.times_triangle(product, upper, False)
        else:
            for row in product:
                row[:] = dtpmv(self._size, self._entries, row, lower=1)
        return product


@dataclass(frozen=True)
class Factorised:
    """All that predicting needs of a factorisation. It holds only arrays, and so can be kept.

    Attributes
    ----------
    root
        The R of `Features`.
    weights
        What turns the features into the mean of f: a vector, or features x latent functions.
    weight_root
        A root of the weights' covariance, if they are uncertain.
    typical_missed
        Where f is sampled, the variance that the features miss at a typical training row.
    """

    root: Packed
    weights: Array
    weight_root: Packed | None = None
    typical_missed: float = 0.0

    @property
    def nbytes(self) -> int:
        uncertain = self.weight_root.nbytes if self.weight_root else 0
        return self.root.nbytes + self.weights.nbytes + uncertain

    def at(self, kernel: Covariance, points: Array, x: Array) -> tuple[Array, Array]:
        """The mean and variance of f at each row of `x`, a cache-sized block at a time."""
        means = np.empty((len(x), *self.weights.shape[1:]))
        variances = np.array(kernel.diagonal(x))
        for start in range(0, len(x), 512):
            block = slice(start, start + 512)
            values = self.root.after(kernel.matrix(x[block], points))
            means[block] = values @ self.weights
            variances[block] = np.maximum(variances[block] - _squared_norms(values), 0.0)
            if self.weight_root:
                variances[block] += _squared_norms(self.weight_root.after(values))
        return means, variances


class Features:
    """The map φ(x) = k(x, points) R, with φ(x)·φ(x') the covariance that the points explain."""

    def __init__(self, kernel: Covariance, points: Array, noise: Array | None = None) -> None:
        matrix = kernel.matrix(points, points)
        diagonal = np.einsum("ii->i", matrix)
        if noise is None:  # inducing points
            diagonal *= 1 + INDUCING_JITTER
            diagonal += 1e-200
        else:
            diagonal *= 1 + JITTER
            diagonal += noise
        self.kernel = kernel
        self.points = points
        self.root = inverse_root(matrix)

    def __call__(self, x: Array) -> Array:
        # A view is another object, so a kernel never takes `x` for the points and adds white noise.
        values = self.kernel.matrix(x.view(), self.points)
        lapack.times_triangle(values, self.root, False)
        return values

    def missed(self, x: Array, values: Array) -> Array:
        """The prior variance at `x` that its features `values` leave unexplained."""
        return np.maximum(self.kernel.diagonal(x) - _squared_norms(values), 0.0)

    def missed_jointly(self, x: Array, values: Array) -> Array:
        """`missed`, as a covariance matrix."""
        return np.asarray(self.kernel.matrix(x, x) - values @ values.T)


class Exact:
    """f given residuals r = y - mean, through Q = (K + noise)⁻¹ = RRᵀ."""

    def __init__(self, kernel: Covariance, x: Array, residual: Array, noise: Array) -> None:
        self.features = Features(kernel, x, noise)
        self.weights = residual @ self.features.root

    def weight_root(self, values: Array) -> Array:
        """A root of the covariance that uncertain weights add. The exact weights add none."""
        return values[:, :0]

    def factorised(self) -> Factorised:
        """What predictions need."""
        return Factorised(Packed(self.features.root), self.weights)

    def at(self, x: Array) -> tuple[Array, Array]:
        """The mean and variance of f at each row."""
        return self.factorised().at(self.features.kernel, self.features.points, x)

    def jointly(self, x: Array) -> tuple[Array, Array]:
        """The mean and covariance of f."""
        values = self.features(x)
        weight_root = self.weight_root(values)
        return values @ self.weights, self.features.missed_jointly(
            x, values
        ) + weight_root @ weight_root.T

    def left_out(self) -> tuple[Array, Array]:
        """Each row's residual (Qr)ᵢ/Qᵢᵢ and variance 1/Qᵢᵢ, given the others."""
        precision = _squared_norms(self.features.root)
        return self.features.root @ self.weights / precision, 1 / precision

    def smoother(self, x: Array) -> Array:
        """The matrix that turns the training residuals into the mean of f at `x`."""
        return np.asarray(self.features(x) @ self.features.root.T)


class Sparse(Exact):
    """f given the residuals under FITC: a linear model in the inducing points' features.

    The variance that they miss joins the noise in training, and is added back in prediction.
    """

    def __init__(
        self, kernel: Covariance, x: Array, residual: Array, noise: Array, inducing: Array
    ) -> None:
        self.features = Features(kernel, inducing)
        self._scaled = self.features(x)
        self._sd = np.sqrt(noise + self.features.missed(x, self._scaled))
        self._scaled /= self._sd[:, None]
        inner = np.eye(len(inducing))
        lapack.add_gram(inner, self._scaled, 1.0)
        self._root = inverse_root(inner)
        self._scores = residual / self._sd
        self.weights = self._root @ (self._scores @ self._scaled @ self._root)

    def weight_root(self, values: Array) -> Array:
        result = values.copy()
        lapack.times_triangle(result, self._root, False)
        return result

    def factorised(self) -> Factorised:
        return Factorised(Packed(self.features.root), self.weights, Packed(self._root))

    def left_out(self) -> tuple[Array, Array]:
        leverage = _squared_norms(self.weight_root(self._scaled))
        residuals = self._sd * (self._scores - self._scaled @ self.weights)
        return residuals / (1 - leverage), self._sd**2 / (1 - leverage)

    def smoother(self, x: Array) -> Array:
        return np.asarray(
            self.weight_root(self.features(x)) @ self.weight_root(self._scaled).T / self._sd
        )
