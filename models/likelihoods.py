"""The observed part of programs that are linear in their weights."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from uqzoo.base.arrays import Array
from uqzoo.contract.ops import observe


def observe_gaussian(y: Array, design: Any, weights: Any, sd: Any, error: Array) -> None:
    """y ~ N(design · weights, sd² + error²).

    Without known errors, the residuals' squared length is that of R(weights, -1), where R is the
    triangle of the QR factorisation of (design, y). R is a sufficient statistic, and is computed
    once, so a gradient's cost does not grow with the rows.
    """
    if error.any():
        total = pt.sqrt(sd**2 + pm.Data("error", error) ** 2)
        pm.Normal("y", pt.dot(design, weights), total, observed=pm.Data("observed", y), dims="obs")
        return

    def logp(value: Any, design: Any, weights: Any, sd: Any) -> Any:
        triangle = pt.linalg.qr(pt.concatenate([design, value[:, None]], axis=1), mode="economic")[
            1
        ]
        residuals = pt.dot(triangle[:, :-1], weights) - triangle[:, -1]
        rows = value.shape[0].astype("float64")
        return -0.5 * (pt.sum(residuals**2) / sd**2 + rows * pt.log(2 * pt.pi * sd**2))

    observe(y, design, weights, sd, logp=logp, dist=lambda x, w, s: pm.Normal.dist(pt.dot(x, w), s))


def observe_classes(y: Array, log_odds: Any) -> None:
    """Observe classes, from each later class's log odds against the first: a vector for two."""
    observed = pm.Data("observed", y)
    if log_odds.ndim == 1:
        pm.Bernoulli("y", logit_p=log_odds, observed=observed, dims="obs")
    else:
        logits = pt.concatenate([pt.zeros_like(log_odds[:, :1]), log_odds], axis=1)
        pm.Categorical("y", logit_p=logits, observed=observed, dims="obs")
