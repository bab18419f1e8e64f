"""A posterior with no more draws and digits than its predictions need."""

from dataclasses import replace

import numpy as np
import xarray as xr

from uqzoo.base.arrays import Array, count, spread_out
from uqzoo.posterior.posterior import Posterior

_LEAST_DRAWS = 200
_SKETCH_DRAWS = 16
#: A variable with more values than this in all is rounded, to this share of its posterior sd.
_LARGE = 20_000
_PRECISION = 2.0**-19


def compact(fit: Posterior, values: int) -> Posterior:
    """The fit with evenly spaced draws that hold about so many `values`, and no log likelihood.

    Its diagnostics, its evidence and whatever it remembers stay those of all the draws.
    """
    posterior = fit.trace["posterior"]
    width = sum(array[0, 0].size for array in posterior.data_vars.values())
    each = max(values // width, _LEAST_DRAWS) // posterior.sizes["chain"]
    kept = spread_out(posterior.sizes["draw"], max(each, 4))
    groups = {}
    if "drawn" in fit.memory and len(kept) == posterior.sizes["draw"]:
        return replace(fit, memory=dict(fit.memory))
    for name, node in fit.trace.drop_nodes("log_likelihood", errors="ignore").children.items():
        groups[name] = group = node.to_dataset()
        if "draw" in group.dims:
            groups[name] = group.isel(draw=kept).assign_coords(draw=np.arange(len(kept)))
    groups["posterior"] = groups["posterior"].map(lambda a: a.copy(data=_rounded(a.values)))
    memory = {"drawn": count(fit.draws), **fit.memory}
    memory.pop("loo_distribution", None)
    return replace(fit, trace=xr.DataTree.from_dict(groups), memory=memory)


def sketch(fit: Posterior) -> Posterior:
    """The fit with few draws, if each costs a factorisation. Its parameters then matter little."""
    return thinned(fit, _SKETCH_DRAWS) if fit.plan.marginalised else fit


def thinned(fit: Posterior, draws: int) -> Posterior:
    """The fit with only what it needs in order to predict, from about so many draws."""
    posterior = fit.trace["posterior"].to_dataset().drop_vars(fit.plan.unused, errors="ignore")
    kept = spread_out(posterior.sizes["draw"], max(draws // posterior.sizes["chain"], 2))
    groups = {"posterior": posterior.isel(draw=kept)}
    if "constant_data" in fit.trace:
        groups["constant_data"] = fit.trace["constant_data"].to_dataset()
    return replace(fit, trace=xr.DataTree.from_dict(groups), evidences={}, memory={})


def _rounded(draws: Array) -> Array:
    """Steps that are powers of two leave trailing zero bits, which compress."""
    if draws.size <= _LARGE:
        return draws
    step = 2.0 ** np.floor(np.log2(np.maximum(draws.std(axis=(0, 1)) * _PRECISION, 1e-200)))
    return np.where(np.abs(draws) < 2**52 * step, np.round(draws / step) * step, draws)
