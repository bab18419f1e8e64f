"""The BNE's Gaussian processes inside its program."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from uqzoo.data.rows import Data
from uqzoo.families.base import Variables
from uqzoo.models.bne.basis import Basis
from uqzoo.models.bne.state import delta_rows, member_values, scale_basis, strain


def _coefficients(name: str, p: Variables, *shape: int) -> Any:
    dims = tuple(f"{name}_{axis}" for axis in ("function", "mode")[: len(shape)])
    pm.modelcontext(None).add_coords(dict(zip(dims, map(range, shape), strict=True)))
    return p[f"{name}_amplitude"] * pm.Normal(f"{name}_raw", dims=dims)


def delta(data: Data, p: Variables) -> Any:
    """δ at each row. It is evaluated once for each distinct input."""
    sites, site = np.unique(delta_rows(data, data.state, data), axis=0, return_inverse=True)
    basis = Basis(data.state, "delta")(sites)
    values = pt.dot(pm.Data("delta_basis", basis), _coefficients("delta", p, basis.shape[1]))
    return values[pm.Data("site", site)]


def noise_shape(data: Data, p: Variables) -> tuple[Any, Any]:
    """ln σ + h at each row, and g as slopes x rows."""
    state = data.state
    members = member_values(data, data.state, data)
    basis = scale_basis(state, data)
    modes = state["knot_modes"].shape[1]
    h = pt.dot(pm.Data("scale_basis", basis), _coefficients("scale", p, basis.shape[1]))
    for name, sign in strain(state, members, data.z[:, state["inputs"]]).items():
        h += p[name] * pm.Data(name.removesuffix("_weight"), sign)
    slow = np.column_stack([np.ones(len(data)), basis[:, : state["drift_size"]]])
    drift = _coefficients("drift", p, slow.shape[1] - 1, modes)
    by_mode = pt.concatenate([_coefficients("shape", p, modes)[None], drift]).T
    g = pt.dot(pt.dot(pm.Data("knot_modes", state["knot_modes"]), by_mode), pm.Data("slow", slow.T))
    return pt.log(p["noise_sd"]) + h, g
