"""Finite bases for the BNE's Gaussian processes.

A pilot fit sets the shape of a kernel: a smooth Matérn 5/2 term and a shorter, rougher Matérn 3/2
term, with one lengthscale per input. The basis is the kernel's leading eigenfunctions on the
training inputs, so it needs no box around the data, and serves one input or many.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from uqzoo.arrays import Array, chunks
from uqzoo.inference.geometry import climb
from uqzoo.models import covariance
from uqzoo.models.gp_conditioning import Features
from uqzoo.models.gp_kernels import Covariance
from uqzoo.models.gp_ops import exact_logp

_KINDS = np.array([covariance.MATERN52, covariance.MATERN32])


def _theta(amplitudes: Array, lengths: Array, ratio: float) -> Array:
    ones = np.ones(len(lengths))
    return np.array([[amplitudes[0], *lengths, *ones], [amplitudes[1], *(ratio * lengths), *ones]])


def given_kernel(lengths: Array) -> Array:
    """A Matérn 5/2 kernel of unit amplitude, with lengthscales that a user fixed."""
    return _theta(np.array([1.0, 0.0]), lengths, 1.0)


@dataclass(frozen=True)
class Pilot:
    """The most probable GP for some values: its kernel at unit amplitude, and its scales."""

    theta: Array
    amplitude: float
    noise: float


def fit_pilot(z: Array, values: Array, most: int) -> Pilot:
    """Maximise the posterior of a GP's hyperparameters, on at most `most` distinct inputs."""
    points, index, counts = np.unique(z, axis=0, return_inverse=True, return_counts=True)
    unit, inputs = float(np.sqrt(np.mean(values**2))) or 1.0, z.shape[1]
    means = np.bincount(index, values / unit) / counts
    within = np.bincount(index, (values / unit - means[index]) ** 2)
    kept = np.sort(np.random.default_rng(0).permutation(len(points))[:most])
    points, means, counts, scatter = points[kept], means[kept], counts[kept], within[kept].sum()
    repeats = float((counts - 1).sum())

    # Logs of: two amplitudes, the ratio of the lengthscales, the noise, and the lengthscales.
    centre = np.log([0.5, 0.15, 0.25, 0.5, *[1.2 * np.sqrt(inputs)] * inputs])
    spread = np.array([1.0, 1.25, 0.8, 1.5, *[1.0] * inputs])

    def unpack(logs: Array) -> tuple[Array, float]:
        numbers = np.exp(np.clip(logs, -12, 12))
        return _theta(numbers[:2], numbers[4:], numbers[2]), numbers[3] ** 2

    def density(logs: Array) -> tuple[float, Array]:
        theta, noise = unpack(logs)
        value, by_theta, _, by_noise = exact_logp(theta, means, noise / counts, _KINDS, points)
        by_log, scores = by_theta * theta, (logs - centre) / spread
        by_length = by_log[:, 1 : 1 + inputs]
        by_sd = 2 * by_noise @ (noise / counts) + scatter / noise - repeats
        value -= (scatter / noise + repeats * np.log(noise) + scores @ scores) / 2
        gradient = [*by_log[:, 0], by_length[1].sum(), by_sd, *by_length.sum(axis=0)]
        return value, np.array(gradient) - scores / spread

    shorter = centre - np.r_[np.zeros(4), np.full(inputs, 1.5)]
    starts = [centre, shorter] if len(points) <= 600 else [centre]
    theta, noise = unpack(max((climb(density, s, 30) for s in starts), key=lambda end: end[0])[1])
    amplitude = float(np.hypot(*theta[:, 0]))
    theta[:, 0] /= amplitude
    return Pilot(theta, unit * amplitude, unit * float(np.sqrt(noise)))


def eigenbasis(
    name: str, theta: Array, z: Array, most: int, floor: float, least: int
) -> dict[str, Array]:
    """The state of a basis of `least` to `most` functions whose Σφ² is above `floor`."""
    distinct, counts = np.unique(z, axis=0, return_counts=True)
    size = int(np.clip(4 * most, 200, 2400))
    points = distinct[np.sort(np.random.default_rng(0).permutation(len(distinct))[:size])]
    features, gram = (
        Features(Covariance.compiled(_KINDS, theta), points),
        np.zeros((len(points),) * 2),
    )
    for index in chunks(len(distinct), 4096):
        values = features(distinct[index]) * np.sqrt(counts[index, None])
        gram += values.T @ values
    strengths, vectors = (part[..., ::-1] for part in np.linalg.eigh(gram))
    kept = min(max(int((strengths > floor).sum()), least), most, len(points))
    vectors = vectors[:, :kept] * np.where(vectors[:, :kept].sum(axis=0) < 0, -1, 1)
    return {
        f"{name}_kernel": theta,
        f"{name}_points": points,
        f"{name}_projection": features.root @ vectors,
        f"{name}_missed": np.array(max(1 - strengths[:kept].sum() / len(z), 0.0)),
    }


@dataclass(frozen=True)
class Basis:
    """A basis, read from a fit's state."""

    state: Mapping[str, Array]
    name: str

    def _part(self, part: str) -> Array:
        return self.state[f"{self.name}_{part}"]

    @property
    def typical_missed(self) -> float:
        """The share of the variance that the basis misses at the average training row."""
        return float(self._part("missed"))

    def __call__(self, z: Array) -> Array:
        """Rows x functions."""
        kernel, points = np.array(self._part("kernel")), self._part("points")
        return np.vstack(
            [
                covariance.between(_KINDS, kernel, z[index], points) @ self._part("projection")
                for index in chunks(len(z), 2048)
            ]
        )

    def missed_jointly(self, z: Array) -> Array:
        """The covariance that the basis misses."""
        values = self(z)
        return np.asarray(
            covariance.between(_KINDS, np.array(self._part("kernel")), z, z) - values @ values.T
        )
