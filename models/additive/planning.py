"""How an additive model is sampled."""

from typing import Any

import numpy as np

from uqzoo.contract.effects_and_imputation import prior_scale
from uqzoo.contract.plan import Plan
from uqzoo.models.additive import priors
from uqzoo.models.additive.structure import Structure

#: Up to so many operations a gradient, a long run costs less than the rest of a fit.
_CHEAP = 1e5
_NUISANCE = ("w_raw", "basis_raw", "basis", "noise_w_raw", "noise_basis_raw", "noise_basis")


def plan_for(structure: Structure, noise_name: str | None) -> Plan:
    """`noise_name` is the family's parameter for the scale of the noise, if it has one."""
    design = structure.design
    data = structure.data
    rough = structure.rough
    spread = prior_scale(data)
    change = float(rough["change"])
    sds = priors.block_scales(design, spread, change, priors.has_logit_link(data))[0]
    sds[: len(rough["sds"])] = rough["sds"]
    usual = [priors.process_scale(each, spread, change) for each in design.filtered]
    in_time = bool(design.filtered or design.knotted)
    start: dict[str, Any] = {"term_sd": sds, "time_sd": usual, "ar_rho": 0.5}
    signed: dict[str, Any] = {"noise_sd": change, "time_sd": usual} if usual else {}
    if structure.is_integrated and len(design.effects):
        signed["effect_sd"] = spread * design.effects.units / 3
    if noise_name:
        start[noise_name] = 0.7 * rough["change"] if in_time else rough["noise"]

    per_column = max(data.n_logits - 1, 1)
    sizes = {}
    if design.blocks and not structure.is_integrated:
        sizes[""] = [size * per_column for size in design.sizes]
    if structure.noise_design and structure.noise_design.blocks:
        sizes["noise_"] = structure.noise_design.sizes
    if not data.n_logits:
        scores = np.pad(rough["scores"], (0, design.width - len(rough["scores"])))
        start["w_raw"], start["basis_raw"] = np.split(scores, [len(design.names)])

    dims = {
        "w": "term",
        "basis": "basis_index",
        "effect": "effect_level",
        "effect_slope": "group_mean",
    }
    integrated = {name: (dim,) for name, dim in dims.items() if structure.is_integrated}
    return Plan(
        draws=_draws(structure),
        tune=150 if integrated else 200,
        target_accept=0.92 if design.knotted and not integrated else 0.8,
        starts=[start],
        geometry="blocks" if sizes else "laplace",
        blocks=[(f"{prefix}basis_raw", f"{prefix}term_sd") for prefix in sizes],
        block_sizes={f"{prefix}basis_raw": own for prefix, own in sizes.items()},
        integrated=integrated,
        signed={name: units for name, units in signed.items() if name not in structure.given},
        nuisance=_NUISANCE,
        # A term that the rows do not need is meant to sink to wherever its scale's prior lets it.
        pooled=("term_sd", "noise_term_sd", "time_sd", "ar_rho"),
        unused=[name for name in _NUISANCE if name.endswith("_raw")],
        predictive_draws=400 if design.filtered else 1000,
        loo_draws=800 if design.filtered else None,
    )


def _draws(structure: Structure) -> int:
    """Enough to pass the checks, as a rule. A run that falls short goes on."""
    if structure.design.filtered:
        return 500
    if structure.operations < _CHEAP:
        return 1000
    return 400 if structure.is_integrated else 600
