"""The BNE's Gaussian processes inside its program."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from uqzoo.contract.form import by_row, constant, is_plain, library, textbook
from uqzoo.data.rows import Data
from uqzoo.families.shared.base import Variables
from uqzoo.models.bne.state import State


class Delta(NamedTuple):
    """δ at unit amplitude. Its `basis` is functions x distinct inputs, one of which is a `site`.

    A plain program has no sites, and its basis has a column for each row.
    """

    raw: Any
    basis: Any
    site: Any

    def at_rows(self) -> Any:
        values = pt.dot(self.raw, self.basis)
        return values if self.site is None else values[self.site]


class Noise(NamedTuple):
    """h and g at unit amplitudes.

    `design` has a row for each of h's functions, and then for each covariate that `weights`
    multiply. The first functions also let g drift.
    """

    scale_raw: Any
    drift_raw: Any
    shape_raw: Any
    weights: list[Any]
    design: Any
    knot_modes: Any
    floors: Any

    def log_scale(self, p: Variables) -> Any:
        """ln σ + h at each row."""
        coefficients = [p["scale_amplitude"] * self.scale_raw, *(w[None] for w in self.weights)]
        return pt.log(p["noise_sd"]) + pt.dot(pt.concatenate(coefficients), self.design)

    def g(self, p: Variables) -> Any:
        """The log slopes, as slopes x rows."""
        shared = pt.dot(self.knot_modes, p["shape_amplitude"] * self.shape_raw)
        drift = pt.dot(self.knot_modes, p["drift_amplitude"] * self.drift_raw.T)
        g = shared[:, None] + pt.dot(drift, self.design[: self.drift_raw.shape[0]])
        return pt.maximum(g, self.floors[:, None])


def _standard_normals(name: str, *shape: int) -> Any:
    """A GP's coefficients in non-centred form, before its amplitude multiplies them."""
    dims = tuple(f"{name}_{axis}" for axis in ("function", "mode")[: len(shape)])
    pm.modelcontext(None).add_coords(dict(zip(dims, map(range, shape), strict=True)))
    return pm.Normal(f"{name}_raw", dims=dims)


def delta(data: Data, state: State) -> Delta:
    """Add δ's coefficients to the current program."""
    raw = _standard_normals("delta", state.delta.projection.shape[1])
    if is_plain():
        return Delta(raw, state.delta(state.ensemble.delta_inputs(data, textbook().rows)).T, None)
    sites, site = np.unique(state.ensemble.delta_inputs(data, data), axis=0, return_inverse=True)
    return Delta(raw, pm.Data("delta_basis", state.delta(sites).T), pm.Data("site", site))


def no_delta(data: Data) -> Delta:
    """A δ of no functions."""
    site = constant("site", np.zeros(len(data), int))
    return Delta(constant("no_delta", np.zeros(0)), constant("delta_basis", np.zeros((0, 1))), site)


def noise(data: Data, state: State, p: Variables) -> Noise:
    """Add the coefficients of h and g to the current program."""
    rows: Any = textbook().rows if is_plain() else data
    # The basis is centred on the training rows, so that h is not confounded with σ.
    basis = state.scale(rows.z[:, state.ensemble.inputs]) - state.scale_centre
    covariates = state.noise_covariates(data, rows)
    design = library(basis).concatenate([basis.T, *(c[None] for c in covariates.values())])
    modes = state.knot_modes.shape[1]
    return Noise(
        scale_raw=_standard_normals("scale", len(state.scale_centre)),
        drift_raw=_standard_normals("drift", state.drift_size, modes),
        shape_raw=_standard_normals("shape", modes),
        weights=[p[name] for name in covariates],
        design=by_row("scale_design", data, lambda _: design),
        knot_modes=constant("knot_modes", state.knot_modes),
        floors=constant("log_slope_floors", state.log_slope_floors()),
    )


def fused_arguments(p: Variables, members: Any, delta: Delta, noise: Noise) -> list[Any]:
    """The arguments of `densities.ensemble_logp` before y. `members` is centred members x rows."""
    scalars = [
        p["level"],
        p["noise_sd"],
        p.get("delta_amplitude", np.float64(0)),
        p["scale_amplitude"],
        p["drift_amplitude"],
        p["shape_amplitude"],
        *noise.weights,
    ]
    raws = [delta.raw, noise.scale_raw, noise.drift_raw, noise.shape_raw]
    designs = [members, delta.basis, delta.site, noise.design, noise.knot_modes, noise.floors]
    return [pt.stack(scalars), p["weights"], *raws, *designs]
