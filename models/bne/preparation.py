"""Learning the BNE's state before sampling: its members, its scales and its bases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from scipy.special import ndtr

from uqzoo.base.arrays import Array, is_constant
from uqzoo.base.errors import InputError, did_you_mean
from uqzoo.contract.effects_and_imputation import rough_effects, start_at
from uqzoo.contract.labelled import numbers
from uqzoo.contract.priors import Prior, sized
from uqzoo.data.rows import Data
from uqzoo.models.bne.basis import Basis, eigenbasis, fit_pilot, given_kernel
from uqzoo.models.bne.state import (
    LENGTHSCALES,
    Ensemble,
    State,
    neighbour_distance,
    on_modelled_scale,
)
from uqzoo.models.bne.warp import KNOTS, SLOPES
from uqzoo.models.linear.ridge import Ridge

MAX_ROWS = 100_000
MAX_COLUMNS = 100
#: The median absolute value of a standard normal variable.
_NORMAL_MEDIAN_SIZE = 0.6745
#: The sd of a tail of the noise is at most this multiple of the pilot's largest residual.
_WIDEST_TAIL = 2.0


def _knot_modes() -> Array:
    """A root of the covariance of g across the slopes: a Matérn 3/2 process, less its mean.

    The mean weighs each slope by the mass that it governs. Otherwise the outer slopes, which few
    rows inform, would leave the inner ones free to duplicate σ.
    """
    distances = np.sqrt(3) * np.abs(np.subtract.outer(np.arange(SLOPES), np.arange(SLOPES))) / 2.5
    centring = np.eye(SLOPES) - np.diff(ndtr(KNOTS), prepend=0, append=1)
    values, vectors = np.linalg.eigh(centring @ ((1 + distances) * np.exp(-distances)) @ centring.T)
    root = (vectors * np.sign(vectors[0]))[:, :0:-1] * np.sqrt(values[:0:-1])
    return np.asarray(root / np.sqrt((root**2).sum(axis=1).mean()))


def find_members(members: Sequence[str] | None, data: Data) -> tuple[Array, Array]:
    """The positions of the members, and of the inputs of δ and G."""
    schema = data.schema
    everything = np.arange(data.x.shape[1])
    if members is None:
        return everything, everything
    names = [column.name for column in schema.columns]
    chosen = []
    for wanted in members:
        matches = [wanted] if wanted in names else [n for n in names if fnmatchcase(n, wanted)]
        if not matches:
            raise InputError(f"X has no member {wanted!r}. {did_you_mean(wanted, names)}")
        chosen += matches
    for column in schema.columns:
        if column.name in chosen and schema.places and column.name in schema.places.names:
            raise InputError(f"{column.name!r} is both a member and a place. Give it one role.")
        if column.name in chosen and column.kind != "number":
            raise InputError(
                f"The member {column.name!r} holds {column.kind} values. "
                "Members are predictions: give numbers."
            )
    positions = np.array([schema.features.index(name) for name in dict.fromkeys(chosen)])
    # An imputed member is nearly the member itself, so δ needs no missingness indicator for it.
    indicators = [
        len(schema.sources) + i for i, at in enumerate(schema.marked) if names[at] in chosen
    ]
    others = np.setdiff1d(everything, [*positions, *indicators])
    return positions, others if len(others) else positions


def check_table(members: Sequence[str] | None, priors: Mapping[str, Any], data: Data) -> None:
    """Refuse what `learn` would, without its pilot fits."""
    rows = len(data)
    if rows > MAX_ROWS or data.x.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"The BNE takes at most {MAX_ROWS:,} rows and {MAX_COLUMNS} columns, not {rows:,} and "
            f"{data.x.shape[1]}. Use Linear, or fewer rows or columns."
        )
    positions, inputs = find_members(members, data)
    if members is not None:
        on_modelled_scale(data.x[:, positions], data)
    for name in LENGTHSCALES:
        _fixed_kernel(priors, name, data, inputs)


def learn(members: Sequence[str] | None, priors: Mapping[str, Any], data: Data) -> State:
    """The state for these training rows."""
    check_table(members, priors, data)
    rows = len(data)
    positions, inputs = find_members(members, data)
    real_members = members is not None
    values = data.x[:, positions]
    if real_members:
        values = on_modelled_scale(values, data)
    centre = values.mean(axis=0)
    weight_mean, weight_sd = _weight_prior(data, positions, values, real_members)
    stack = _fit_stack(data, values - centre, weight_mean, weight_sd)

    z = data.z[:, inputs]
    spreads = (values - centre).var(axis=1)
    typical_spread = float(np.median(spreads))
    members_differ = typical_spread > 1e-12 * data.schema.y_scale**2
    has_noise_covariates = real_members and len(positions) > 2 and members_differ
    delta_kernel = _fixed_kernel(priors, "delta_lengthscale", data, inputs)
    # Where inputs repeat, δ is evaluated once for each site, so it cannot depend on the members.
    mostly_distinct = len(np.unique(z, axis=0)) > rows / 2
    ensemble = Ensemble(
        members=positions,
        inputs=inputs,
        real_members=real_members,
        member_centre=centre,
        weights_vary=has_noise_covariates and delta_kernel is None and mostly_distinct,
        deviation_size=float(np.sqrt(len(positions) * spreads.mean())),
    )
    delta = _fit_delta(data, ensemble, stack, delta_kernel)
    scale = _scale_basis(z, delta, _fixed_kernel(priors, "scale_lengthscale", data, inputs))
    scale_centre = scale(z).mean(axis=0)
    return State(
        ensemble=ensemble,
        weight_mean=weight_mean,
        weight_sd=weight_sd,
        stack=stack.coefficients,
        residual_sd=stack.residual_sd,
        delta=delta.basis,
        delta_start=delta.coefficients,
        pilot_amplitude=delta.amplitude,
        pilot_noise=delta.noise,
        scale=scale,
        scale_centre=scale_centre,
        knot_modes=_knot_modes(),
        drift_size=min(len(scale_centre), 6 if rows < 2000 else 10),
        # On many rows, a few outliers can inflate the drift until the posterior is multimodal.
        fixes_drift=rows > 5000,
        has_noise_covariates=has_noise_covariates,
        typical_spread=typical_spread,
        typical_distance=float(np.median(neighbour_distance(delta.basis, z))),
        log_tail_floor=_log_tail_floor(delta.loo_residuals),
        follows_noise=True,
        sites_pooled=delta.sites_pooled,
        effect_start=delta.effect_start,
    )


def _weight_prior(
    data: Data, positions: Array, values: Array, real_members: bool
) -> tuple[Array, Array]:
    """The mean and sd of each member's weight."""
    schema = data.schema
    size = len(positions)
    constant = is_constant(values)
    relative = schema.y_scale / np.where(constant, schema.scale[positions], values.std(axis=0))
    if real_members:
        return np.full(size, 1 / size), np.where(constant, 1.0, relative)
    return np.zeros(size), 2.5 * relative


@dataclass(frozen=True)
class _Stack:
    """A linear stack of the members. Its `coefficients` are the level and then the weights."""

    coefficients: Array
    residuals: Array
    residual_sd: float


def _fit_stack(data: Data, centred: Array, weight_mean: Array, weight_sd: Array) -> _Stack:
    """Members are often far larger than their errors, so this fit's residuals set the scales."""
    design = np.column_stack([np.ones(len(data)), centred])
    mean = np.r_[data.schema.y_centre, weight_mean]
    sds = np.r_[data.schema.y_scale, weight_sd]
    ridge = Ridge(design, data.y, mean, np.diag(sds))
    residual_sd = ridge.rough_noise(data.schema.y_scale)
    coefficients = mean + ridge.axes @ ridge.moments(np.array([residual_sd]), np.ones(1))[0][0]
    return _Stack(coefficients, data.y - design @ coefficients, residual_sd)


@dataclass(frozen=True, kw_only=True)
class _DeltaFit:
    """A point estimate of δ and of any random effects, from the stack's residuals."""

    basis: Basis
    coefficients: Array
    amplitude: float
    noise: float
    loo_residuals: Array
    sites_pooled: bool
    effect_start: Mapping[str, Array]


def _fit_delta(data: Data, ensemble: Ensemble, stack: _Stack, theta: Array | None) -> _DeltaFit:
    """Choose δ's basis and fit it. `theta` is its kernel, if the user fixed that."""
    rows = len(data)
    z = data.z[:, ensemble.inputs]
    at = ensemble.delta_inputs(data, data)
    distinct = len(np.unique(z, axis=0))
    most = int(min(max(rows // 3, 8), np.clip(1.3e6 / distinct, 250, 1000)))
    least_noise = 1e-3 * stack.residual_sd

    # A random effect whose rows share their inputs is left in, as δ's finest detail. Any other is
    # subtracted, since the pilot would take it for noise.
    is_site = np.array([_is_sited(codes, z) for codes in data.levels.T], bool)
    _, effects = rough_effects(data, stack.residuals)
    other_effects = np.where(is_site, 0.0, effects).sum(axis=1)
    residuals = stack.residuals - other_effects
    if is_site.any():
        most = min(most, 250)

    if theta is None:
        pilot = fit_pilot(at, z.shape[1], residuals, 2400 if distinct <= 2400 else 1500)
        theta = pilot.theta
        amplitude = max(pilot.amplitude, 0.05 * stack.residual_sd)
        noise = max(pilot.noise, least_noise)
        floor = 0.01 * (noise / amplitude) ** 2  # functions that the data could not tell from zero
    else:
        amplitude = stack.residual_sd
        noise = stack.residual_sd / 2
        floor = 1e-3 * rows
    basis = eigenbasis(theta, at, most, floor, least=8)

    # The design's columns are orthogonal on these rows, so ridge regression needs no solve.
    design = basis(at) * amplitude
    precisions = np.einsum("ij,ij->j", design, design) + noise**2
    coefficients = residuals @ design / precisions
    leverage = np.einsum("ij,ij,j->i", design, design, 1 / precisions)
    unexplained = residuals - design @ coefficients
    loo_residuals = unexplained / np.sqrt(np.maximum(1 - leverage, 1e-3))
    effect_start = {}
    if data.schema.effects:
        sds, effects = rough_effects(data, unexplained + other_effects)
        effect_start = start_at(data, sds, effects)
        loo_residuals = loo_residuals - effects @ is_site
    return _DeltaFit(
        basis=basis,
        coefficients=coefficients,
        amplitude=amplitude,
        noise=max(float(np.sqrt(np.mean(loo_residuals**2))), least_noise),
        loo_residuals=loo_residuals,
        sites_pooled=bool(is_site.any()),
        effect_start=effect_start,
    )


def _scale_basis(z: Array, delta: _DeltaFit, theta: Array | None) -> Basis:
    """The basis of h. Unless `theta` is given, a pilot GP on the residuals' log size sets it."""
    rows = len(z)
    if theta is None:
        log_size = 0.5 * np.log((delta.loo_residuals / delta.noise) ** 2 + 0.003)
        theta = fit_pilot(z, z.shape[1], log_size - log_size.mean(), 1000).theta
    most = int(np.clip(2 * np.sqrt(rows), 2, min(80, max(rows // 5, 2))))
    return eigenbasis(theta, z, most, 1e-3 * rows, least=6)


def _log_tail_floor(residuals: Array) -> float:
    """The least log slope of the warp's tails, which keeps the predictive variance finite.

    A tail of slope c has the sd σ/c. If no row lies in that tail, the likelihood cannot keep c from
    zero, and the prior alone leaves 1/c² with no finite mean. So a tail may be wide enough for the
    largest residual with room to spare, and no wider.
    """
    sizes = np.abs(residuals)
    robust_sd = max(np.median(sizes) / _NORMAL_MEDIAN_SIZE, 1e-300)
    widest = _WIDEST_TAIL * max(sizes.max(), 2 * robust_sd)
    return float(np.log(robust_sd) - np.log(widest))


def _is_sited(codes: Array, z: Array) -> bool:
    """Whether nearly all of a level's rows have the same inputs."""
    return len(np.unique(np.column_stack([codes, z]), axis=0)) <= 1.2 * len(np.unique(codes))


def _fixed_kernel(priors: Mapping[str, Any], name: str, data: Data, inputs: Array) -> Array | None:
    """The kernel with the lengthscales `priors[name]`, if the user gave any."""
    if name not in priors:
        return None
    if isinstance(priors[name], Prior) or numbers(priors[name]).min() <= 0:
        raise InputError(f"{name} shapes a basis and is not sampled. Give it positive numbers.")
    names = [data.schema.features[index] for index in inputs]
    return given_kernel(sized(name, priors[name], [names]) / data.schema.scale[inputs])
