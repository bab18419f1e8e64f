"""What the BNE learns before sampling: its members, its scales and its bases."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

from uqzoo.base.arrays import Array, is_constant
from uqzoo.base.errors import InputError, did_you_mean
from uqzoo.contract.priors import Prior, sized
from uqzoo.contract.terms import rough_effects, start_at
from uqzoo.data.rows import Data, Rows
from uqzoo.models.bne.basis import Basis, eigenbasis, fit_pilot, given_kernel
from uqzoo.models.bne.warp import KNOTS, SLOPES
from uqzoo.models.linear.ridge import Ridge

MAX_ROWS = 100_000
MAX_COLUMNS = 100
LENGTHSCALES = ("delta_lengthscale", "scale_lengthscale")


def _knot_modes() -> Array:
    """A root of the covariance of g across the slopes: a Matérn 3/2 process, less its mean.

    The mean weighs each slope by the mass that it governs. Otherwise the outer slopes, which few
    rows inform, would leave the inner ones free to duplicate σ.
    """
    gaps = np.sqrt(3) * np.abs(np.subtract.outer(np.arange(SLOPES), np.arange(SLOPES))) / 2.5
    centring = np.eye(SLOPES) - np.diff(ndtr(KNOTS), prepend=0, append=1)
    values, vectors = np.linalg.eigh(centring @ ((1 + gaps) * np.exp(-gaps)) @ centring.T)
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
    # A filled member is nearly the member itself, so δ needs no mark of it.
    marks = [len(schema.sources) + i for i, at in enumerate(schema.marked) if names[at] in chosen]
    others = np.setdiff1d(everything, [*positions, *marks])
    return positions, others if len(others) else positions


def member_values(data: Data, state: Mapping[str, Array], rows: Rows) -> Array:
    """Rows x members, on the scale on which y is modelled."""
    values = rows.x[:, state["members"]]
    if not (data.schema.observation.transform and state["real_members"]):
        return values
    if not data.schema.logged:  # a negative member says that zero is all the more likely
        return np.asarray(np.sign(values) * np.sqrt(np.abs(values)))
    if (values <= 0).any():
        raise InputError(
            "Under a log transform the members are logged too, so they must be positive."
        )
    return np.log(values)


def delta_rows(data: Data, state: Mapping[str, Array], rows: Rows) -> Array:
    """What δ depends on: its inputs and, where the weights vary, the members' deviations."""
    z = rows.z[:, state["inputs"]]
    if not state["weights_vary"]:
        return z
    centred = member_values(data, state, rows) - state["member_centre"]
    deviations = centred - centred.mean(axis=1, keepdims=True)
    return np.hstack([z, deviations / state["deviation_size"]])


def strain(state: Mapping[str, Array], members: Array, z: Array) -> dict[str, Array]:
    """Two signs that the members are on weak ground at each row, by the name of their weight in h.

    Each is a log of a size relative to the typical one: of the members' disagreement, and of the
    distance to the nearest training inputs. The second is capped, so that far from the data it is
    the doubt that grows, and not the noise.
    """
    if not state["uses_strain"]:
        return {}
    spread = (members - state["member_centre"]).var(axis=1) / state["typical_spread"]
    remoteness = np.clip(_reach(state, z) / state["typical_reach"], 0.25, 4)
    return {
        "spread_weight": 0.5 * np.log((spread + 0.25) / 1.25),
        "sparsity_weight": np.log(remoteness),
    }


def _reach(state: Mapping[str, Array], z: Array) -> Array:
    """The mean distance to 20 training inputs, skipping the nearest, which may be the row's own."""
    points = state["delta_points"][:, : z.shape[1]]
    ranks = list(range(2, min(21, len(points)) + 1))
    return np.asarray(KDTree(points).query(z, ranks)[0].mean(axis=1)) if ranks else np.ones(len(z))


def scale_basis(state: Mapping[str, Array], rows: Rows) -> Array:
    """The basis of h, centred on the training rows so that h does not duplicate σ."""
    return np.asarray(Basis(state, "scale")(rows.z[:, state["inputs"]]) - state["scale_centre"])


def learn(members: Sequence[str] | None, priors: Mapping[str, Any], data: Data) -> dict[str, Array]:
    """The state that the three nested models share."""
    rows = len(data)
    schema = data.schema
    if rows > MAX_ROWS or data.x.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"The BNE takes at most {MAX_ROWS:,} rows and {MAX_COLUMNS} columns, not {rows:,} and "
            f"{data.x.shape[1]}. Use Linear, or fewer rows or columns."
        )
    positions, inputs = find_members(members, data)
    state = {"members": positions, "inputs": inputs, "real_members": np.array(members is not None)}
    values = member_values(data, state, data)
    z = data.z[:, inputs]
    centre = values.mean(axis=0)
    size = len(positions)
    spreads = np.where(is_constant(values), np.inf, values.std(axis=0))
    state |= {
        "member_centre": centre,
        "weight_mean": np.full(size, 1 / size if members else 0.0),
        "typical_spread": np.array(np.median((values - centre).var(axis=1))),
    }
    relative = np.where(
        np.isfinite(spreads), schema.y_scale / spreads, schema.y_scale / schema.scale[positions]
    )
    state["weight_sd"] = (
        np.where(np.isfinite(spreads), relative, 1.0) if members else 2.5 * relative
    )
    state["uses_strain"] = np.array(
        bool(members) and size > 2 and state["typical_spread"] > 1e-12 * schema.y_scale**2
    )

    # Members are often far larger than their errors, so the linear stack's residuals set the scale.
    design = np.column_stack([np.ones(rows), values - centre])
    mean = np.r_[schema.y_centre, state["weight_mean"]]
    sds = np.r_[schema.y_scale, state["weight_sd"]]
    stack = Ridge(design, data.y, mean, np.diag(sds))
    residual_sd = stack.rough_noise(schema.y_scale)
    coefficients = mean + stack.axes @ stack.moments(np.array([residual_sd]), np.ones(1))[0][0]
    residuals = data.y - design @ coefficients
    state |= {
        "residual_sd": np.array(residual_sd),
        "stack": coefficients,
        "knot_modes": _knot_modes(),
    }

    distinct = len(np.unique(z, axis=0))
    most = int(min(max(rows // 3, 8), np.clip(1.3e6 / distinct, 250, 1000)))
    theta = _given(priors, "delta_lengthscale", data, inputs)
    # Where inputs repeat, δ is evaluated once for each site, so it cannot depend on the members.
    state["weights_vary"] = np.array(state["uses_strain"] and theta is None and distinct > rows / 2)
    state["deviation_size"] = np.array(np.sqrt(size * (values - centre).var(axis=1).mean()))
    places = delta_rows(data, state, data)
    # An effect whose rows share their inputs is δ's finest detail. Any other would be its noise.
    sited = np.array([_is_sited(codes, z) for codes in data.levels.T], bool)
    apart = rough_effects(data, residuals)[1] * ~sited
    residuals = residuals - apart.sum(axis=1)
    if sited.any():
        most = min(most, 250)
        state["sites_pooled"] = np.array(True)
    if theta is None:
        pilot = fit_pilot(places, len(inputs), residuals, 2400 if distinct <= 2400 else 1500)
        theta = pilot.theta
        amplitude = max(pilot.amplitude, 0.05 * residual_sd)
        noise = max(pilot.noise, 1e-3 * residual_sd)
        floor = 0.01 * (noise / amplitude) ** 2  # functions that the data could not tell from zero
    else:
        amplitude = residual_sd
        noise = residual_sd / 2
        floor = 1e-3 * rows
    state |= eigenbasis("delta", theta, places, most, floor, least=8)
    state["typical_reach"] = np.array(np.median(_reach(state, z)))

    basis = Basis(state, "delta")(places) * amplitude
    strengths = np.einsum("ij,ij->j", basis, basis)  # its columns are orthogonal on these rows
    start = residuals @ basis / (strengths + noise**2)
    inverse = 1 / (strengths + noise**2)
    leverage = np.einsum("ij,ij,j->i", basis, basis, inverse)
    left_out = (residuals - basis @ start) / np.sqrt(np.maximum(1 - leverage, 1e-3))
    if data.schema.effects:
        sds, values = rough_effects(data, residuals - basis @ start + apart.sum(axis=1))
        state = state | start_at(data, sds, values)
        left_out = left_out - values @ sited
    noise = max(float(np.sqrt(np.mean(left_out**2))), 1e-3 * residual_sd)
    state |= {
        "delta_start": start,
        "pilot_amplitude": np.array(amplitude),
        "pilot_noise": np.array(noise),
        "follows_noise": np.array(True),
    }

    if (theta := _given(priors, "scale_lengthscale", data, inputs)) is None:
        log_size = 0.5 * np.log((left_out / noise) ** 2 + 0.003)
        theta = fit_pilot(z, len(inputs), log_size - log_size.mean(), 1000).theta
    most = int(np.clip(2 * np.sqrt(rows), 2, min(80, max(rows // 5, 2))))
    state |= eigenbasis("scale", theta, z, most, 1e-3 * rows, least=6)
    state["scale_centre"] = Basis(state, "scale")(z).mean(axis=0)
    state["drift_size"] = np.array(min(len(state["scale_centre"]), 6 if rows < 2000 else 10))
    # On many rows, a few gross errors can inflate the drift until the posterior has many modes.
    state["fixes_drift"] = np.array(rows > 5000)
    return state


def _is_sited(codes: Array, z: Array) -> bool:
    """Whether nearly all of a level's rows have the same inputs."""
    return len(np.unique(np.column_stack([codes, z]), axis=0)) <= 1.2 * len(np.unique(codes))


def _given(priors: Mapping[str, Any], name: str, data: Data, inputs: Array) -> Array | None:
    if name not in priors:
        return None
    if isinstance(priors[name], Prior) or np.min(priors[name]) <= 0:
        raise InputError(f"{name} shapes a basis and is not sampled. Give it positive numbers.")
    return given_kernel(sized(name, priors[name], (len(inputs),)) / data.schema.scale[inputs])
