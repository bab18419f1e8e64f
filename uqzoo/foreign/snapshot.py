"""Private copies of a PyMC model, so that neither its owner nor uqzoo can change the other's."""

from collections.abc import Collection, Mapping
from typing import Any

import pymc as pm
from pymc.model.fgraph import deepcopy_shared_variable
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable, clone_get_equiv
from pytensor.graph.traversal import ancestors


def snapshot(
    model: Any, without: Collection[Any] = (), renamed: Mapping[str, str] | None = None
) -> Any:
    """A copy with data of its own. The variables `without` are left out of its lists.

    PyMC's own `clone_model` refuses a model with an `initval`, as ordered cutpoints need.
    """
    named = [v for v in model.named_vars.values() if v not in without]
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    starts = [v for v in model.rvs_to_initial_values.values() if isinstance(v, Variable)]
    outputs = [*named, *observed, *starts, *model.dim_lengths.values()]
    shared = [v for v in ancestors(outputs) if isinstance(v, SharedVariable)]
    copies = clone_get_equiv([], outputs, memo={v: deepcopy_shared_variable(v) for v in shared})

    copy = pm.Model(model=None)
    for dim, length in model.dim_lengths.items():
        copy.add_coord(dim, model.coords[dim], length=copies[length])
    for old in named:
        new = copies[old]
        new.name = (renamed or {}).get(old.name, old.name)
        if old in model.free_RVs:
            copy.free_RVs.append(new)
            transform = model.rvs_to_transforms[old]
            copy.create_value_var(new, transform=transform, default_transform=None)
            start = model.rvs_to_initial_values[old]
            copy.rvs_to_initial_values[new] = (
                copies[start] if isinstance(start, Variable) else start
            )
        elif old in model.observed_RVs:
            copy.observed_RVs.append(new)
            value = copies[model.rvs_to_values[old]]
            copy.create_value_var(new, transform=None, default_transform=None, value_var=value)
        for kind in ("potentials", "deterministics", "data_vars"):
            if old in getattr(model, kind):
                getattr(copy, kind).append(new)
        copy.add_named_variable(new, model.named_vars_to_dims.get(old.name))
    return copy
