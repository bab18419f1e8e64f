"""The plain form of a Gaussian additive model: one multivariate normal, written out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from uqzoo.contract.form import textbook
from uqzoo.models.additive.marginal import Marginal


def observe(marginal: Marginal, p: Mapping[str, Any], variances: Any) -> None:
    """y ~ N(the prior mean of f, its prior covariance + diag(`variances`))."""
    design = marginal.design
    program = textbook()
    rows = program.rows

    def together(effect: int | None) -> Any:
        return (
            1.0 if effect is None else pt.eq(rows.levels[:, effect, None], rows.levels[:, effect])
        )

    columns = marginal.weak_columns(rows)
    if design.blocks:
        sds = p["term_sd"][np.repeat(np.arange(len(design.blocks)), design.sizes)]
        columns = pt.concatenate([columns, design.block_columns(rows) * sds], axis=1)
    covariance = columns @ columns.T + pt.eye(columns.shape[0]) * variances

    terms = design.effects
    for effect in np.unique(terms.owners).tolist():
        scaled = terms.loadings(rows) * (terms.owners == effect) * p["effect_sd"]
        if "effect_root" in p:
            scaled = scaled @ p["effect_root"]
        covariance += together(effect) * (scaled @ scaled.T)

    for place, process in enumerate(design.filtered):
        steps = pt.maximum(process.steps(rows), 0)
        scaled = process.loadings(rows) * p["time_sd"][place]
        in_time = process.covariance(steps, steps, p.get("ar_rho"))
        covariance += together(process.by) * in_time * (scaled @ scaled.T)

    mean = design.fixed_columns(rows) @ marginal.prior.mean
    program.note_moments(mean, covariance)
    program.observe(pm.MvNormal.dist(mean, cov=covariance))
