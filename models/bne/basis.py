"""Finite bases for the BNE's Gaussian processes.

A pilot fit sets the shape of a kernel: a smooth Matérn 5/2 term and a shorter, rougher Matérn 3/2
term, with one lengthscale per input. The basis is the kernel's leading eigenfunctions on the
training rows, so it needs no box around the data, and serves one input or many.

A row may carry the members' deviations d after its inputs. The kernel then has a third term,
k(x, x') d·d', which is the covariance of Σ βₖ(x) dₖ when each weight βₖ is a GP.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, chunks
from uqzoo.inference.optimisation import climb
from uqzoo.models.gp import covariance
from uqzoo.models.gp.conditioning import Features
from uqzoo.models.gp.densities import matrix_logp
from uqzoo.models.gp.kernels import Covariance

_KINDS = np.array([covariance.MATERN52, covariance.MATERN32, covariance.MATERN32])
_PLAIN = slice(0, 2)
_WEIGHTS = slice(2, 3)


def _theta(amplitudes: Array, lengths: Array) -> Array:
    """The kernel's parameters as `gp.covariance` takes them, with one row for each term."""
    return np.column_stack([amplitudes, lengths, np.ones_like(lengths)])


def given_kernel(lengths: Array) -> Array:
    """A Matérn 5/2 kernel of unit amplitude, with lengthscales that a user fixed."""
    return _theta(np.array([1.0, 0.0]), np.array([lengths, lengths]))


def _kernel(parameters: Array) -> Covariance:
    theta = np.array(parameters)
    inputs = parameters.shape[1] // 2

    def matrix(a: Array, b: Array) -> Array:
        z = a[:, :inputs], b[:, :inputs]
        result = covariance.between(_KINDS[_PLAIN], theta[_PLAIN], *z)
        if len(theta) > 2:
            products = a[:, inputs:] @ b[:, inputs:].T
            result += covariance.between(_KINDS[_WEIGHTS], theta[_WEIGHTS], *z) * products
        return result

    def diagonal(a: Array) -> Array:
        plain = np.sum(theta[_PLAIN, 0] ** 2)
        weights = np.sum(theta[_WEIGHTS, 0] ** 2)
        return np.asarray(plain + weights * (a[:, inputs:] ** 2).sum(axis=1))

    return Covariance(matrix, diagonal)


@dataclass(frozen=True)
class Pilot:
    """The most probable GP for some values: its kernel at unit amplitude, and its scales."""

    theta: Array
    amplitude: float
    noise: float


def fit_pilot(rows: Array, inputs: int, values: Array, most: int) -> Pilot:
    """Maximise the posterior of a GP's hyperparameters, on at most `most` distinct rows."""
    points, index, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    unit = float(np.sqrt(np.mean(values**2))) or 1.0
    weights_vary = rows.shape[1] > inputs
    terms = 3 if weights_vary else 2

    # Rows with the same inputs enter through their mean, and their scatter about it.
    means = np.bincount(index, values / unit) / counts
    within = np.bincount(index, (values / unit - means[index]) ** 2)
    kept = np.sort(np.random.default_rng(0).permutation(len(points))[:most])
    points = points[kept]
    means = means[kept]
    counts = counts[kept]
    scatter = within[kept].sum()
    repeats = float((counts - 1).sum())
    z = np.array(points[:, :inputs], order="C")
    deviations = points[:, inputs:]
    pair = z, np.array(z.T, order="C")

    # Logs of: the ratio of the first two terms' lengthscales, the noise, the amplitudes, and the
    # lengthscales of the first term and of the third.
    lengths = [1.2 * np.sqrt(inputs)] * inputs * (terms - 1)
    centre = np.log([0.25, 0.5, *[0.5, 0.15, 0.15][:terms], *lengths])
    spread = np.array([0.8, 1.5, *[1.0, 1.25, 1.25][:terms], *np.ones(len(lengths))])

    def unpack(logs: Array) -> tuple[Array, float]:
        ratio, noise, *rest = np.exp(np.clip(logs, -12, 12))
        smooth, *third = np.reshape(rest[terms:], (-1, inputs))
        return _theta(np.array(rest[:terms]), np.array([smooth, ratio * smooth, *third])), noise**2

    def density(logs: Array) -> tuple[float, Array]:
        theta, noise = unpack(logs)
        scores = (logs - centre) / spread
        matrix = _kernel(theta).matrix(points, points)
        by_theta = np.zeros(theta.shape)
        value, by_matrix, _, by_noise = matrix_logp(matrix, means, noise / counts)
        covariance.add_gradient(
            by_theta[_PLAIN], _KINDS[_PLAIN], theta[_PLAIN], *pair, by_matrix, True
        )
        if weights_vary:
            by_matrix *= deviations @ deviations.T
            covariance.add_gradient(
                by_theta[_WEIGHTS], _KINDS[_WEIGHTS], theta[_WEIGHTS], *pair, by_matrix, True
            )
        by_log = by_theta * theta
        smooth, rough, *third = by_log[:, 1 : 1 + inputs]
        by_sd = 2 * by_noise @ (noise / counts) + scatter / noise - repeats
        value -= (scatter / noise + repeats * np.log(noise) + scores @ scores) / 2
        gradient = np.hstack([rough.sum(), by_sd, by_log[:, 0], smooth + rough, *third])
        return value, gradient - scores / spread

    # A fast wave can pass for noise, so small tables are also tried from shorter lengthscales.
    shorter = np.r_[np.zeros(2 + terms), np.full(len(lengths), -1.5)]
    starts = [centre + steps * shorter for steps in range(3 if len(points) <= 600 else 1)]
    optima = [climb(density, start, 30) for start in starts]
    _, best = max(optima, key=lambda optimum: optimum[0])
    theta, noise = unpack(best)
    amplitude = float(np.linalg.norm(theta[:, 0]))
    theta[:, 0] /= amplitude
    return Pilot(theta, unit * amplitude, unit * float(np.sqrt(noise)))


@dataclass(frozen=True)
class Basis:
    """The functions k(x, `points`) `projection`, for the kernel with the parameters `theta`."""

    theta: Array
    points: Array
    projection: Array
    #: The share of the variance that the basis misses at the average training row.
    typical_missed: float

    @property
    def n_inputs(self) -> int:
        """The number of a row's inputs, which come before any deviations."""
        return int(self.theta.shape[1] // 2)

    def __call__(self, rows: Any) -> Any:
        """Rows x functions, from an array or a tensor."""
        if not isinstance(rows, np.ndarray):
            return self._symbolic(rows) @ self.projection
        kernel = _kernel(self.theta)
        return np.vstack(
            [
                kernel.matrix(rows[index], self.points) @ self.projection
                for index in chunks(len(rows), 2048)
            ]
        )

    def _symbolic(self, rows: Any) -> Any:
        """k(rows, `points`), through `pm.gp.cov`."""
        from pymc.gp import cov

        size = self.n_inputs
        kinds = cov.Matern52, cov.Matern32, cov.Matern32
        smooth, rough, *weights = (
            own[0] ** 2 * kind(size, ls=own[1 : 1 + size])(rows[:, :size], self.points[:, :size])
            for kind, own in zip(kinds, self.theta, strict=False)
        )
        if not weights:
            return smooth + rough
        return smooth + rough + weights[0] * (rows[:, size:] @ self.points[:, size:].T)

    def variance(self, rows: Array) -> Array:
        """The prior variance at each row."""
        return _kernel(self.theta).diagonal(rows)

    def missed(self, rows: Array, values: Array) -> Array:
        """The variance that the basis, whose `values` are given, misses at each row."""
        return np.asarray(self.variance(rows) - (values**2).sum(axis=1))

    def missed_jointly(self, rows: Array) -> Array:
        """The covariance that the basis misses."""
        values = self(rows)
        return np.asarray(_kernel(self.theta).matrix(rows, rows) - values @ values.T)


def eigenbasis(theta: Array, rows: Array, most: int, floor: float, least: int) -> Basis:
    """A basis of `least` to `most` functions, whose Σφ² over the rows is above `floor`."""
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    size = int(np.clip(4 * most, 200, 2400))
    points = distinct[np.sort(np.random.default_rng(0).permutation(len(distinct))[:size])]
    features = Features(_kernel(theta), points)
    gram = np.zeros((len(points),) * 2)
    for index in chunks(len(distinct), 4096):
        values = features(distinct[index]) * np.sqrt(counts[index, None])
        gram += values.T @ values
    eigenvalues, vectors = np.linalg.eigh(gram)
    eigenvalues = eigenvalues[::-1]
    vectors = vectors[:, ::-1]
    kept = min(max(int((eigenvalues > floor).sum()), least), most, len(points))
    vectors = vectors[:, :kept] * np.where(vectors[:, :kept].sum(axis=0) < 0, -1, 1)
    missed = max(1 - eigenvalues[:kept].sum() / len(rows), 0.0)
    return Basis(theta, points, features.root @ vectors, float(missed))
