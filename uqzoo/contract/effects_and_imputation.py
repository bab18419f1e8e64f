"""What every model's program adds to its function: random effects, and imputation variance.

    f  ← f + Σ effect[level],     effect ~ N(0, effect_sd²),  effect_sd ~ HalfNormal(sd y)
    σ² ← σ² + Σ gap_sd²,          over its imputed inputs,   gap_sd ~ HalfNormal(sd y)

For counts the second sum adds to the dispersion. Classes have no noise, and so no `gap_sd`.
Effects that go with the inputs also have a mean: see `group_means`. A model may give the levels
slopes as well (`effect_terms`). Those of one level have a correlation matrix ~ LKJ(2).
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.contract import levels, priors
from uqzoo.contract.effect_terms import EffectTerms
from uqzoo.contract.form import by_row
from uqzoo.contract.group_means import GroupMeans
from uqzoo.contract.plan import Plan
from uqzoo.contract.priors import Prior
from uqzoo.contract.spec import Spec
from uqzoo.data.rows import Data, Rows

_LOGIT_SCALE = 1.5
#: The prior sd of a slope on a standardised group mean, in units of the effects' prior scale.
_SLOPE_SCALE = 2.5


def has_missing(data: Data) -> bool:
    """Whether there is a `gap_sd` to learn."""
    return bool(data.schema.incomplete and not data.n_logits)


def has_terms(data: Data) -> bool:
    """Whether there are random effects or imputation variance to add."""
    return bool(data.schema.effects) or has_missing(data)


def prior_scale(data: Data) -> float:
    """That of an effect's sd."""
    return _LOGIT_SCALE if data.n_logits else data.schema.y_scale


def slope_prior_sds(data: Data, means: GroupMeans) -> Array:
    """Those of the slopes on the groups' means."""
    return _SLOPE_SCALE * prior_scale(data) / means.scale


def variables(
    data: Data, given: Mapping[str, Any], sampled: bool = True, terms: EffectTerms | None = None
) -> dict[str, Any]:
    """Add the terms to the current program, under a user's `given` priors.

    The result has their parameters, and what `at_rows` gives. The levels' own effects are left out
    unless they are `sampled`.
    """
    terms = terms or EffectTerms.intercepts(data.schema)
    p = scales(data, given, terms)
    if data.schema.effects and sampled:
        p["effect"] = levels.effects(data, terms, p)
    if means := GroupMeans.read(data.state):
        prior = Prior("Normal", mu=0, sigma=slope_prior_sds(data, means))
        p["effect_slope"] = _variable("effect_slope", prior, given, "group_mean")
    return p | at_rows(data, data, p, terms=terms)


def scales(data: Data, given: Mapping[str, Any], terms: EffectTerms) -> dict[str, Any]:
    """Add the sds and the correlations alone, and the dimensions of the rest."""
    import pymc as pm

    schema = data.schema
    program = pm.modelcontext(None)
    p = {}
    if schema.effects:
        owned = zip(terms.names, terms.owners, strict=True)
        names = [f"{name}[{level}]" for name, k in owned for level in schema.effects[k].levels]
        program.add_coords({"grouping": terms.names, "effect_level": names})
        prior = Prior("HalfNormal", sigma=prior_scale(data) * terms.units)
        p["effect_sd"] = _variable("effect_sd", prior, given, "grouping")
    if has_missing(data):
        program.add_coord("gapped", [schema.columns[i].name for i in schema.incomplete])
        prior = Prior("HalfNormal", sigma=prior_scale(data))
        p["gap_sd"] = _variable("gap_sd", prior, given, "gapped")
    if means := GroupMeans.read(data.state):
        program.add_coord("group_mean", [f"{x} by {effect}" for effect, x in means.names(data)])
    return p | levels.correlations(terms) if len(terms.pairs[0]) else p


def _variable(name: str, default: Prior, given: Mapping[str, Any], dim: str) -> Any:
    prior = priors.override({name: default}, {name: given.get(name, default)})[name]
    return priors.variable(name, prior, dim)


def at_rows(
    data: Data,
    rows: Rows,
    p: Mapping[str, Any],
    prefix: str = "",
    terms: EffectTerms | None = None,
) -> dict[str, Any]:
    """In a program, the `offset` and the `imputation_variance` of any training rows."""
    import pymc as pm
    import pytensor.tensor as pt

    own = terms or EffectTerms.intercepts(data.schema)

    def term(k: int) -> Any:
        first = own.firsts[k]
        places = by_row(f"{prefix}levels_{k}", rows, lambda r: r.levels[:, own.owners[k]] + first)
        values = p["effect"][places]
        if not own.is_slope[k]:
            return values
        inputs = by_row(f"{prefix}sloped_{k}", rows, lambda r: own.loadings(r)[:, k])
        return values * pt.shape_padright(inputs, values.ndim - 1)

    found = {}
    if "effect" in p:
        each = [term(k) for k in range(len(own))]
        found["offset"] = sum(each[1:], each[0])
    if "effect_slope" in p and (means := GroupMeans.read(data.state)):
        design = by_row(f"{prefix}group_means", rows, lambda r: means.at(r.levels))
        found["offset"] = found.get("offset", 0.0) + pm.math.dot(design, p["effect_slope"])
    if "gap_sd" in p:
        incomplete = list(data.schema.incomplete)
        missing = by_row(f"{prefix}gaps", rows, lambda r: r.missing[:, incomplete].astype(float))
        found["imputation_variance"] = pm.math.dot(missing, p["gap_sd"] ** 2)
    return found


def line_residuals(data: Data, design: Array | None = None) -> Array:
    """The residuals of a ridge regression of `data.working` on the inputs, or on a `design`.

    They hold any effects. The slopes are fitted net of those, whose spread may dwarf the noise.
    """
    design = np.column_stack([np.ones(len(data)), data.z]) if design is None else design
    gram = design.T @ design
    penalty = np.diag(np.sign(range(len(gram))))
    y = data.working
    residuals = y - design @ np.linalg.solve(gram + penalty, y @ design)
    for _ in range(5 if data.schema.effects else 0):
        effects = rough_effects(data, residuals)[1].sum(axis=1)
        noise_share = np.var(residuals - effects) / data.schema.y_scale**2 + 1e-6
        weights = np.linalg.solve(gram + noise_share * penalty, (y - effects) @ design)
        residuals = y - design @ weights
    return np.asarray(residuals)


def rough_effects(data: Data, residuals: Array) -> tuple[Array, Array]:
    """The effects' sds, and rows x effects of their values, by moments and backfitting."""
    values = np.zeros(data.levels.shape)
    sds = np.zeros(len(data.sizes))
    for _ in range(5):
        for k, (codes, sizes) in enumerate(zip(data.levels.T, data.sizes, strict=True)):
            partial = residuals - residuals.mean() - values.sum(axis=1) + values[:, k]
            means = np.bincount(codes, partial, len(sizes)) / np.maximum(sizes, 1)
            df = len(data) - np.count_nonzero(sizes)
            total = partial.var() + 1e-200
            noise = np.sum((partial - means[codes]) ** 2) / df if df else total / 2
            variance = max(total - noise, 0.02 * total)
            values[:, k] = (means * variance / (variance + noise / np.maximum(sizes, 1)))[codes]
            sds[k] = np.sqrt(variance)
    return sds, values


def start_at(
    data: Data, sds: Array, values: Array, terms: EffectTerms | None = None
) -> dict[str, Array]:
    """The program's variables at such rough effects. Slopes start at zero, with a modest sd."""
    terms = terms or EffectTerms.intercepts(data.schema)
    raw = np.zeros(terms.firsts[-1])
    for k in np.flatnonzero(~terms.is_slope):
        owner = terms.owners[k]
        raw[terms.firsts[k] + data.levels[:, owner]] = values[:, owner] / sds[owner]
    shares = np.where(terms.is_slope, terms.units / 3, 1.0)
    return {"effect_sd": sds[terms.owners] * shares, "effect_raw": raw}


def _start(data: Data, terms: EffectTerms) -> dict[str, Any]:
    if data.n_logits:
        return {"effect_sd": terms.units * _LOGIT_SCALE / 3}
    residuals = line_residuals(data)
    start = {}
    if means := GroupMeans.read(data.state):
        design = means.at(data.levels)
        start["effect_slope"] = np.linalg.lstsq(design, residuals)[0]
        residuals = residuals - design @ start["effect_slope"]
    if data.schema.effects:
        start |= start_at(data, *rough_effects(data, residuals), terms)
    if has_missing(data):
        start["gap_sd"] = np.full(len(data.schema.incomplete), residuals.std() / 2 + 1e-100)
    return start


def planned(model: Spec, data: Data) -> Plan:
    """The model's plan, with its terms in it."""
    plan = model.plan(data)
    if not has_terms(data):
        return plan
    terms = model.effect_terms(data)
    start = _start(data, terms)
    plan = replace(plan, starts=[{**start, **own} for own in plan.starts])
    if not data.schema.effects or model.integrates_effects(data):
        return plan
    nuisance = (*plan.nuisance, "effect_raw", "effect", "effect_partial")
    plan = replace(plan, nuisance=nuisance, unused=(*plan.unused, "effect_raw"))
    if "effect" in plan.integrated:
        return plan
    per_level = data.n_logits if data.n_logits > 2 else 1
    return replace(
        plan,
        geometry="separate" if plan.geometry == "separate" else "blocks",
        effect_sizes=(terms.sizes * per_level).tolist(),
        has_slopes=bool(terms.is_slope.any()),
    )
