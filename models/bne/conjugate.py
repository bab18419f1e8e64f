"""The posterior of a BNE without its warp, which is Gaussian given the noise and δ's amplitude.

    y = X β + a Φ u + σ ε,      β, u and ε standard normal

X holds a one and the members, times their prior sds, and y is less its prior mean. The singular
value decomposition Φ = U diag(s) Vᵀ makes u's part diagonal for every a and σ. Given the ratio a/σ,
what is left is a small ridge regression for β. The ratio and σ are integrated on a grid.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array, Draws, chunks
from uqzoo.contract.effects_and_imputation import has_terms
from uqzoo.contract.priors import Prior, sized
from uqzoo.data.rows import Data, Rows
from uqzoo.models.bne.state import State
from uqzoo.models.gp import residual_variance
from uqzoo.native.elementary import LOG_ROOT_TWO_PI
from uqzoo.predictive.families import Normal

#: The grid covers the log density down to this far below its peak.
_DEPTH = 16.0
#: The numbers of ratios and of noises in the grid. Predictions take every third and every eighth.
_RATIOS, _NOISES = 96, 160
_STRIDES = 3, 8
#: The number of nodes in each round of the search for the grid's ends.
_PROBES = 48


def applies(data: Data, priors: Mapping[str, Any]) -> bool:
    """Whether the rows are plainly Gaussian, and each prior Gaussian or smooth on a grid."""
    observation = data.schema.observation
    if has_terms(data) or observation.interval_censored or observation.row_columns:
        return False
    return all(
        isinstance(prior, Prior)
        and prior.family
        in (("Normal",) if name in ("level", "weights") else ("LogNormal", "HalfNormal"))
        for name, prior in priors.items()
    )


class _Ridges(NamedTuple):
    """For each ratio, the regression for β with u integrated out, along its principal `axes`."""

    singular: Array
    projected: Array
    axes: Array
    residual_square: Array
    log_determinant: Array


class _Grid(NamedTuple):
    """The ratios, and ratios x nodes of the noise and of ln p(y, node)."""

    ratios: Array
    noises: Array
    log_masses: Array
    ridges: _Ridges


@dataclass(frozen=True)
class Conjugate:
    """The posterior under `priors` for which it `applies`. Nothing is computed until it is needed.

    Without a prior for `delta_amplitude`, there is no δ.
    """

    data: Data
    state: State
    priors: Mapping[str, Prior]

    @property
    def log_evidence(self) -> float:
        return float(special.logsumexp(self._grid.log_masses))

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        ratios, noises, log_masses, ridges = self._grid
        nodes = rng.choice(noises.size, size, p=special.softmax(log_masses).ravel())
        chosen = nodes // _NOISES
        noise = noises.ravel()[nodes, None]
        singular = ridges.singular[chosen]
        total = singular**2 + noise**2
        along = rng.normal(singular * ridges.projected[chosen] / total, noise / np.sqrt(total))
        beta = np.empty(along.shape)
        for number in np.unique(chosen):
            beta[chosen == number] = along[chosen == number] @ ridges.axes[number]
        mean, sds = self._linear_prior
        linear = mean + sds * beta
        draws = {"level": linear[:, 0], "weights": linear[:, 1:], "noise_sd": noise[:, 0]}
        if self._has_delta:
            singular, right, table = self._factors
            own = table[: len(singular)]
            ratio = ratios[chosen, None]
            precision = 1 + (ratio * singular) ** 2
            left_over = own[:, -1] - beta @ own[:, :-1].T
            raw = rng.normal(ratio * singular * left_over / (noise * precision), precision**-0.5)
            draws |= {"delta_amplitude": (ratio * noise)[:, 0], "delta_raw": raw @ right}
        intercept = linear[:, 0] - linear[:, 1:] @ self.state.ensemble.member_centre
        return {**draws, "intercept": intercept}

    def predictive(self, rows: Rows) -> tuple[Normal, Array]:
        ratios, noises, log_masses, ridges = self._grid
        singular, right, table = self._factors
        own = table[: len(singular)]
        design, prior_mean, basis = self._designs(rows)
        missed = np.zeros(len(rows))
        if self._has_delta:
            at = self.state.ensemble.delta_inputs(self.data, rows)
            delta = self.state.delta
            missed = residual_variance.excess_sd(delta.missed(at, basis), delta.typical_missed) ** 2
        basis = basis @ right.T
        squares = basis**2

        nodes = np.zeros(noises.shape, bool)
        nodes[:: _STRIDES[0], :: _STRIDES[1]] = True
        nodes &= log_masses > log_masses.max() - _DEPTH
        means = []
        variances = []
        for number in np.flatnonzero(nodes.any(axis=1)):
            ratio = ratios[number]
            noise = noises[number, nodes[number]]
            spread = ratio**2 / (1 + (ratio * singular) ** 2)  # the variance of δ's part, over σ²
            # Given β, δ is linear in what β leaves of y.
            smoothed = basis @ ((spread * singular)[:, None] * own)
            along = (design - smoothed[:, :-1]) @ ridges.axes[number].T
            values = ridges.singular[number, :, None]
            total = values**2 + noise**2
            beta = values * ridges.projected[number, :, None] / total
            means.append((prior_mean + smoothed[:, -1])[:, None] + along @ beta)
            of_delta = squares @ spread + ratio**2 * missed
            variances.append(noise**2 * (of_delta[:, None] + along**2 @ (1 / total)))
        parts = Normal(np.hstack(means), noises[nodes], np.hstack(variances))
        return parts, special.softmax(log_masses[nodes])

    @property
    def _has_delta(self) -> bool:
        return "delta_amplitude" in self.priors

    @cached_property
    def _linear_prior(self) -> tuple[Array, Array]:
        """The prior means and sds of the level and then the weights."""
        names = [self.data.schema.features[index] for index in self.state.ensemble.members]
        level, weights = self.priors["level"], self.priors["weights"]
        mean, sds = (
            np.r_[sized("level", level[key], []), sized("weights", weights[key], [names])]
            for key in ("mu", "sigma")
        )
        return mean, sds

    def _designs(self, rows: Rows) -> tuple[Array, Array, Array]:
        """X, the prior mean of y, and Φ."""
        ensemble = self.state.ensemble
        centred = ensemble.values(self.data, rows) - ensemble.member_centre
        design = np.column_stack([np.ones(len(rows)), centred])
        basis = np.empty((len(rows), 0))
        if self._has_delta:
            basis = self.state.delta(ensemble.delta_inputs(self.data, rows))
        mean, sds = self._linear_prior
        return design * sds, design @ mean, basis

    @cached_property
    def _factors(self) -> tuple[Array, Array, Array]:
        """s, Vᵀ, and (X, y) in orthonormal coordinates, of which the first are U's columns."""
        functions = len(self.state.delta_start) if self._has_delta else 0
        triangle = np.zeros((functions + len(self._linear_prior[0]) + 1,) * 2)
        for index in chunks(len(self.data), 8192):
            rows = self.data.take(index)
            design, mean, basis = self._designs(rows)
            table = np.column_stack([basis, design, rows.y - mean])
            triangle = np.linalg.qr(np.vstack([table, triangle]), "r")
        left, singular, right = np.linalg.svd(triangle[:functions, :functions])
        table = triangle[:, functions:].copy()
        table[:functions] = left.T @ table[:functions]
        return singular, right, table

    def _ridges(self, ratios: Array) -> _Ridges:
        singular, _, table = self._factors
        inflation = np.ones((len(ratios), len(table)))
        inflation[:, : len(singular)] += np.outer(ratios, singular) ** 2
        triangles = np.linalg.qr(table / np.sqrt(inflation)[:, :, None], "r")
        left, values, axes = np.linalg.svd(triangles[:, :-1, :-1])
        projected = np.einsum("ri,rij->rj", triangles[:, :-1, -1], left)
        log_determinant = np.log(inflation).sum(axis=1)
        return _Ridges(values, projected, axes, triangles[:, -1, -1] ** 2, log_determinant)

    def _over_noise(self, ratios: Array) -> _Grid:
        """A grid for the noise at each ratio. Its masses are densities in the log of the ratio."""
        ridges = self._ridges(ratios)
        rows = len(self.data)

        def log_density(logs: Array) -> Array:
            variance = np.exp(2 * logs)
            inflation = 1 + ridges.singular[:, None] ** 2 / variance[:, :, None]
            square = (ridges.projected[:, None] ** 2 / inflation).sum(axis=2)
            square += ridges.residual_square[:, None]
            log_determinant = np.log(inflation).sum(axis=2) + ridges.log_determinant[:, None]
            total = -(square / variance + log_determinant) / 2 - rows * (logs + LOG_ROOT_TWO_PI)
            total += _log_prior("noise_sd", self.priors, logs)
            if self._has_delta:
                total += _log_prior("delta_amplitude", self.priors, logs + np.log(ratios)[:, None])
            return np.asarray(total)

        centre = np.full(len(ratios), np.log(self.state.residual_sd))
        logs = _covering(log_density, centre, _NOISES)
        log_steps = np.log(logs[:, 1:2] - logs[:, :1])
        return _Grid(ratios, np.exp(logs), log_density(logs) + log_steps, ridges)

    @cached_property
    def _grid(self) -> _Grid:
        if not self._has_delta:
            return self._over_noise(np.zeros(1))

        def log_density(logs: Array) -> Array:
            log_masses = self._over_noise(np.exp(logs[0])).log_masses
            return np.asarray(special.logsumexp(log_masses, axis=1)[None])

        [logs] = _covering(log_density, np.zeros(1), _RATIOS)
        grid = self._over_noise(np.exp(logs))
        return grid._replace(log_masses=grid.log_masses + np.log(logs[1] - logs[0]))


def _log_prior(name: str, priors: Mapping[str, Prior], logs: Array) -> Array:
    """The prior density of a scale's log."""
    prior = priors[name]
    log_sigma = np.log(sized(name, prior["sigma"], []))
    if prior.family == "HalfNormal":
        relative = logs - log_sigma
        return np.asarray(relative - np.exp(2 * relative) / 2 + np.log(2) - LOG_ROOT_TWO_PI)
    scores = (logs - sized(name, prior["mu"], [])) / np.exp(log_sigma)
    return np.asarray(-(scores**2) / 2 - log_sigma - LOG_ROOT_TWO_PI)


def _covering(log_density: Callable[[Array], Array], centres: Array, size: int) -> Array:
    """For each of several densities, `size` even nodes over where it is not negligible.

    Each round keeps the nodes that are near enough to the highest, and one more on either side.
    """
    low, high = centres - 50, centres + 50
    each = np.arange(len(centres))
    for _ in range(5):
        nodes = np.linspace(low, high, _PROBES, axis=1)
        values = log_density(nodes)
        near = values >= values.max(axis=1, keepdims=True) - _DEPTH
        first = np.maximum(near.argmax(axis=1) - 1, 0)
        last = np.minimum(_PROBES - near[:, ::-1].argmax(axis=1), _PROBES - 1)
        low, high = nodes[each, first], nodes[each, last]
        if (last - first >= _PROBES / 2).all():
            break
    return np.linspace(low, high, size, axis=1)
