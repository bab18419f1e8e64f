"""The BNE's Gaussian processes inside its program."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from uqzoo.data.rows import Data
from uqzoo.families.shared.base import Variables
from uqzoo.models.bne.state import State


def _coefficients(name: str, p: Variables, *shape: int) -> Any:
    """A GP's coefficients in non-centred form: its amplitude times standard normals."""
    dims = tuple(f"{name}_{axis}" for axis in ("function", "mode")[: len(shape)])
    pm.modelcontext(None).add_coords(dict(zip(dims, map(range, shape), strict=True)))
    return p[f"{name}_amplitude"] * pm.Normal(f"{name}_raw", dims=dims)


def delta(data: Data, state: State, p: Variables) -> Any:
    """δ at each row. It is evaluated once for each distinct input."""
    sites, site = np.unique(state.ensemble.delta_inputs(data, data), axis=0, return_inverse=True)
    basis = state.delta(sites)
    values = pt.dot(pm.Data("delta_basis", basis), _coefficients("delta", p, basis.shape[1]))
    return values[pm.Data("site", site)]


def noise_shape(data: Data, state: State, p: Variables) -> tuple[Any, Any]:
    """ln σ + h at each row, and g as slopes x rows."""
    # The basis is centred on the training rows, so that h is not confounded with σ.
    basis = state.scale(data.z[:, state.ensemble.inputs]) - state.scale_centre
    h = pt.dot(pm.Data("scale_basis", basis), _coefficients("scale", p, basis.shape[1]))
    for name, covariate in state.noise_covariates(data, data).items():
        h += p[name] * pm.Data(name.removesuffix("_weight"), covariate)

    modes = state.knot_modes.shape[1]
    slow = np.column_stack([np.ones(len(data)), basis[:, : state.drift_size]])
    drift = _coefficients("drift", p, slow.shape[1] - 1, modes)
    by_mode = pt.concatenate([_coefficients("shape", p, modes)[None], drift]).T
    g = pt.dot(pt.dot(pm.Data("knot_modes", state.knot_modes), by_mode), pm.Data("slow", slow.T))
    floors = pm.Data("log_slope_floors", state.log_slope_floors())
    return pt.log(p["noise_sd"]) + h, pt.maximum(g, floors[:, None])
