"""What the BNE learns before sampling, and how that is stored in `data.state`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.contract.form import library, squared_distances
from uqzoo.data.rows import Data, Rows
from uqzoo.models.bne.basis import Basis
from uqzoo.models.bne.warp import SLOPES

#: Entries of `priors` that shape a basis. They take fixed values, and are not sampled.
LENGTHSCALES = ("delta_lengthscale", "scale_lengthscale")
_NEIGHBOURS = 20


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """The ensemble's members, and the inputs of its GPs.

    Attributes
    ----------
    members, inputs
        The positions among the features of the members, and of the inputs of δ and G.
    real_members
        Whether the members are predictions of y. Otherwise the inputs stand in for them.
    member_centre
        Each member's mean over the training rows.
    weights_vary
        Whether δ lets the members' weights change with x.
    deviation_size
        The typical length of the vector of the members' deviations from their mean.
    """

    members: Array
    inputs: Array
    real_members: bool
    member_centre: Array
    weights_vary: bool
    deviation_size: float

    def values(self, data: Data, rows: Rows) -> Array:
        """Rows x members, on the scale on which y is modelled."""
        values = rows.x[:, self.members]
        return on_modelled_scale(values, data) if self.real_members else values

    def delta_inputs(self, data: Data, rows: Rows) -> Array:
        """What δ depends on: its inputs and, where the weights vary, the members' deviations."""
        z = rows.z[:, self.inputs]
        if not self.weights_vary:
            return z
        centred = self.values(data, rows) - self.member_centre
        deviations = centred - centred.mean(axis=1, keepdims=True)
        both: Array = library(z).concatenate([z, deviations / self.deviation_size], axis=1)
        return both


@dataclass(frozen=True, kw_only=True)
class State:
    """The state that the three nested models share.

    Attributes
    ----------
    ensemble
        The members and the inputs.
    weight_mean, weight_sd
        The default prior of the members' weights.
    stack, residual_sd
        The level and weights of a linear stack of the members, and its residuals' sd.
    delta, delta_start
        The basis of δ, and the coefficients at which sampling starts.
    pilot_amplitude, pilot_noise
        The amplitude of the pilot GP for δ, and the root mean square of its LOO residuals.
    scale, scale_centre
        The basis of h, and the mean of each of its functions over the training rows.
    knot_modes
        A root of the prior covariance of g across the slopes, as slopes x modes.
    drift_size, fixes_drift
        How many of h's functions let g drift with x, and whether that drift's amplitude is fixed.
    has_noise_covariates, typical_spread, typical_distance
        Whether h includes `noise_covariates`, and the training medians that scale those.
    log_tail_floor
        The least value of g in the warp's two tails. Older fits have none.
    follows_noise
        Whether the variance that δ's basis misses is scaled by the local noise. In fits of
        format 1 it is not.
    sites_pooled
        Whether a random effect supplies δ's finest detail.
    effect_start
        Starting values for the random effects' variables, if there are any.
    """

    ensemble: Ensemble
    weight_mean: Array
    weight_sd: Array
    stack: Array
    residual_sd: float
    delta: Basis
    delta_start: Array
    pilot_amplitude: float
    pilot_noise: float
    scale: Basis
    scale_centre: Array
    knot_modes: Array
    drift_size: int
    fixes_drift: bool
    has_noise_covariates: bool
    typical_spread: float
    typical_distance: float
    log_tail_floor: float | None
    follows_noise: bool
    sites_pooled: bool
    effect_start: Mapping[str, Array]

    @classmethod
    def read(cls, stored: Mapping[str, Array]) -> Self:
        """The record in a `data.state`. Saved fits hold these keys, so they cannot change."""
        ensemble = Ensemble(
            members=stored["members"],
            inputs=stored["inputs"],
            real_members=bool(stored["real_members"]),
            member_centre=stored["member_centre"],
            weights_vary=bool(stored["weights_vary"]),
            deviation_size=float(stored["deviation_size"]),
        )
        return cls(
            ensemble=ensemble,
            weight_mean=stored["weight_mean"],
            weight_sd=stored["weight_sd"],
            stack=stored["stack"],
            residual_sd=float(stored["residual_sd"]),
            delta=_read_basis(stored, "delta"),
            delta_start=stored["delta_start"],
            pilot_amplitude=float(stored["pilot_amplitude"]),
            pilot_noise=float(stored["pilot_noise"]),
            scale=_read_basis(stored, "scale"),
            scale_centre=stored["scale_centre"],
            knot_modes=stored["knot_modes"],
            drift_size=int(stored["drift_size"]),
            fixes_drift=bool(stored["fixes_drift"]),
            has_noise_covariates=bool(stored["uses_strain"]),
            typical_spread=float(stored["typical_spread"]),
            typical_distance=float(stored["typical_reach"]),
            log_tail_floor=float(stored["log_tail_floor"]) if "log_tail_floor" in stored else None,
            follows_noise="follows_noise" in stored,
            sites_pooled="sites_pooled" in stored,
            effect_start={key: stored[key] for key in ("effect_sd", "effect_raw") if key in stored},
        )

    def stored(self) -> dict[str, Array]:
        """The inverse of `read`."""
        values = {
            "members": self.ensemble.members,
            "inputs": self.ensemble.inputs,
            "real_members": self.ensemble.real_members,
            "member_centre": self.ensemble.member_centre,
            "weights_vary": self.ensemble.weights_vary,
            "deviation_size": self.ensemble.deviation_size,
            "weight_mean": self.weight_mean,
            "weight_sd": self.weight_sd,
            "stack": self.stack,
            "residual_sd": self.residual_sd,
            **_stored_basis(self.delta, "delta"),
            "delta_start": self.delta_start,
            "pilot_amplitude": self.pilot_amplitude,
            "pilot_noise": self.pilot_noise,
            **_stored_basis(self.scale, "scale"),
            "scale_centre": self.scale_centre,
            "knot_modes": self.knot_modes,
            "drift_size": self.drift_size,
            "fixes_drift": self.fixes_drift,
            "uses_strain": self.has_noise_covariates,
            "typical_spread": self.typical_spread,
            "typical_reach": self.typical_distance,
            **self.effect_start,
        }
        if self.log_tail_floor is not None:
            values["log_tail_floor"] = self.log_tail_floor
        if self.follows_noise:
            values["follows_noise"] = True
        if self.sites_pooled:
            values["sites_pooled"] = True
        return {key: np.asarray(value) for key, value in values.items()}

    def log_slope_floors(self) -> Array:
        """The least value of g for each of the warp's slopes. Only the outer two have one."""
        floors = np.full(SLOPES, -np.inf)
        if self.log_tail_floor is not None:
            floors[[0, -1]] = self.log_tail_floor
        return floors

    def noise_covariates(self, data: Data, rows: Rows) -> dict[str, Array]:
        """Two covariates of the heteroscedastic noise, by the name of their weight in h.

        They are the members' disagreement, and the distance to the nearest training inputs, each
        as the log of its ratio to the typical value. The distance is capped, so that far from the
        data the epistemic uncertainty grows and the noise does not.
        """
        if not self.has_noise_covariates:
            return {}
        centred = self.ensemble.values(data, rows) - self.ensemble.member_centre
        spread = centred.var(axis=1) / self.typical_spread
        distance = neighbour_distance(self.delta, rows.z[:, self.ensemble.inputs])
        return {
            "spread_weight": 0.5 * np.log((spread + 0.25) / 1.25),
            "sparsity_weight": np.log((distance / self.typical_distance).clip(0.25, 4)),
        }


def on_modelled_scale(predictions: Array, data: Data) -> Array:
    """Members' predictions, transformed as y is."""
    if not data.schema.observation.transform:
        return predictions
    if not data.schema.logged:
        # Under a square root, a negative prediction keeps its sign: it makes zero more likely.
        roots: Array = library(predictions).sign(predictions) * np.sqrt(abs(predictions))
        return roots
    if isinstance(predictions, np.ndarray) and (predictions <= 0).any():
        raise InputError(
            "Under a log transform the members are logged too, so they must be positive."
        )
    return np.log(predictions)


def neighbour_distance(basis: Basis, z: Any) -> Any:
    """The mean distance to 20 of a basis's points. The nearest may be the row, and is skipped."""
    points = basis.points[:, : basis.n_inputs]
    ranks = list(range(2, min(_NEIGHBOURS + 1, len(points)) + 1))
    if not ranks:
        return library(z).ones(z.shape[0])
    if not isinstance(z, np.ndarray):
        squares = library(z).sort(squared_distances(z, points), axis=1)
        return np.sqrt(squares[:, 1 : ranks[-1]]).mean(axis=1)
    distances, _ = KDTree(points).query(z, ranks)
    return np.asarray(distances.mean(axis=1))


def _read_basis(stored: Mapping[str, Array], name: str) -> Basis:
    return Basis(
        theta=stored[f"{name}_kernel"],
        points=stored[f"{name}_points"],
        projection=stored[f"{name}_projection"],
        typical_missed=float(stored[f"{name}_missed"]),
    )


def _stored_basis(basis: Basis, name: str) -> dict[str, Array | float]:
    return {
        f"{name}_kernel": basis.theta,
        f"{name}_points": basis.points,
        f"{name}_projection": basis.projection,
        f"{name}_missed": basis.typical_missed,
    }
