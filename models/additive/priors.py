"""An additive model's priors, and the rough fit that scales some of them and starts the sampler.

A fixed coefficient is read by people, so its prior is weak. The prior is that of the columns once
they are decorrelated, so `a*b` and `x + I(x**2)` do not depend on where the inputs' zeros lie.
A block's scale is log-normal, and wide enough for its term to vanish.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from uqzoo.base.arrays import Array, is_constant, moments, some_rows
from uqzoo.base.errors import InputError
from uqzoo.contract.effects_and_imputation import prior_scale, rough_effects
from uqzoo.contract.priors import ByElement, Indexed, Prior, for_the_rest, sized
from uqzoo.data.rows import Data
from uqzoo.models.additive.design import INTERCEPT, Design
from uqzoo.models.additive.processes import Process

#: The prior sd of what one direction of the fixed terms adds to f, in sds of the target.
_WEAK = 2.5
#: The sd of the log of a scale: of a block's, and of a process's, whose median is better known.
_BLOCK_WIDTH = 2.0
_PROCESS_WIDTH = 1.5
_LOGIT_WIDTH = 1.0
_TAILS = 4
#: It keeps ρ from 0 and from 1, where an autoregression would only mimic the noise or the level.
_RHO_SHAPE = 3.0
_ROUGH_ROWS = 5000
#: What stands for the sd of the target, in the formula of the log of the noise's scale.
NOISE_SPREAD = 0.5


class FixedPrior(NamedTuple):
    """w = mean + root z, for standard normal z."""

    mean: Array
    root: Array


def fixed_prior(
    design: Design, data: Data, name: str, given: Any, centre: float | None, spread: float
) -> FixedPrior:
    """That of the coefficients called `name`, with any that the user has `given` in their place.

    With no `centre`, their sum is exactly zero at the average row.
    """
    names = design.names
    mean, sds = _given(name, given, names)
    root = np.diag(np.nan_to_num(sds))
    columns = design.fixed_columns(data)
    has_intercept = INTERCEPT in design.fixed
    averages = moments(columns, data.weight)[0] * has_intercept
    free = np.flatnonzero(np.isnan(sds) & (np.arange(len(names)) >= has_intercept))
    if len(free):
        own = (columns - averages)[:, free] * np.sqrt(data.weight / data.weight.sum())[:, None]
        is_flat = is_constant(columns[:, free]) & (has_intercept | (columns[0, free] == 0))
        sizes = np.where(is_flat, np.maximum(abs(averages[free]), 1), np.linalg.norm(own, axis=0))
        triangle = np.linalg.qr(own * ~is_flat / sizes, mode="r")
        _, found, axes = np.linalg.svd(triangle)
        # A direction that the rows cannot tell is given the prior of a column that stands alone.
        extents = np.ones(len(free))
        extents[: len(found)] = np.where(found > 1e-8, found, 1.0)
        reach = spread if has_intercept else np.hypot(spread, centre or 0.0)
        root[np.ix_(free, free)] = _WEAK * reach * (axes.T / extents @ axes) / sizes[:, None]
    if centre is None or (has_intercept and np.isnan(sds[0])):  # this is for the average row
        mean[0] = (centre or 0.0) - averages[1:] @ mean[1:]
        root[0] = -averages[1:] @ root[1:]
        root[0, 0] = _WEAK * spread
    return FixedPrior(mean, root[:, 1:] if centre is None else root)


def _given(name: str, given: Any, names: list[str]) -> tuple[Array, Array]:
    """The user's means and sds. An sd that is left to the default is NaN."""

    def normal(prior: Any) -> tuple[Array, Array]:
        if prior is None:
            return np.zeros(len(names)), np.full(len(names), np.nan)
        if not isinstance(prior, Prior):
            return sized(name, prior, [names]), np.zeros(len(names))
        if prior.family != "Normal":
            raise InputError(
                f"The prior of {name} must be Normal in an Additive model, not {prior.family}. Use "
                "Prior('Normal', mu=..., sigma=...), or Linear, whose weights take any family."
            )
        return sized(name, prior["mu"], [names]), sized(name, prior["sigma"], [names])

    mean, sds = normal(for_the_rest(given))
    if isinstance(given, ByElement):
        for place, prior in given.matched(name, [names]).items():
            mean[place], sds[place] = (values[place] for values in normal(prior))
    return mean, sds


def centre_and_spread(data: Data) -> tuple[float, float]:
    """Those of f, which the fixed coefficients' prior follows."""
    return (0.0, 1.0) if data.n_logits else (data.schema.y_centre, data.schema.y_scale)


def block_scales(
    design: Design, spread: float, change: float, is_logit: bool
) -> tuple[Array, Array]:
    """The prior median of each block's scale, and the sd of its log."""
    # Classes that can be told apart set no upper limit to log odds, so the prior must.
    unit, width = (2 * spread, _LOGIT_WIDTH) if is_logit else (spread, _BLOCK_WIDTH)
    medians = {block.scale: (block.typical * unit, width) for block in design.blocks}
    for each in design.knotted:
        medians[each.scale] = process_scale(each, spread, change), min(_PROCESS_WIDTH, width)
    median, widths = np.reshape(list(medians.values()), (-1, 2)).T
    return median, widths


def has_logit_link(data: Data) -> bool:
    """Whether f is log odds."""
    return bool(data.n_classes) or data.schema.observation.link == "logit"


def process_scale(process: Process, spread: float, change: float) -> float:
    """Its usual size."""
    return process.typical * (spread if process.kind == "constant" else change)


def half_t(scale: Any) -> Prior:
    """The prior of a filtered process's scale, and of the noise beside it. It is flat at zero."""
    return Prior("HalfStudentT", nu=_TAILS, sigma=scale)


def scale_priors(
    design: Design, prefix: str, spread: float, change: float, is_logit: bool = False
) -> dict[str, Any]:
    """The defaults for `term_sd`, `time_sd` and `ar_rho`, if the design has them."""
    found: dict[str, Any] = {}
    if design.blocks:
        median, width = block_scales(design, spread, change, is_logit)
        prior = Prior("LogNormal", mu=np.log(median), sigma=width)
        names = tuple(block.scale for block in design.blocks)
        found[f"{prefix}term_sd"] = Indexed(prior, f"{prefix}scale", names)
    if design.filtered:
        prior = half_t([process_scale(each, spread, change) for each in design.filtered])
        found["time_sd"] = Indexed(prior, "process", tuple(each.scale for each in design.filtered))
    if any(each.kind == "ar" for each in design.filtered):
        found["ar_rho"] = Prior("Beta", alpha=_RHO_SHAPE, beta=_RHO_SHAPE)
    return found


def rough_fit(design: Design, data: Data, prior: FixedPrior) -> Mapping[str, Any]:
    """A ridge regression of `data.working`, in a few rounds that also learn the scales.

    It gives `sds` and standard `scores` for the coefficients, the sd of the `noise`, and that of
    the `change` from one time to the next.
    """
    spread = prior_scale(data)
    sds = np.array([3 * block.typical * spread for block in design.blocks])
    owner = np.repeat(np.arange(len(sds)), design.sizes)
    if data.n_logits:
        return {"sds": sds, "scores": np.zeros(design.width), "noise": 1.0, "change": 0.5}
    fixed = design.fixed_columns(data)
    table = np.hstack([fixed @ prior.root, design.block_columns(data)])
    y = data.working - fixed @ prior.mean
    some = some_rows(len(data), _ROUGH_ROWS)
    gram = table[some].T @ table[some]
    least = 1e-4 * spread
    noise = spread / 2
    effects = np.zeros(len(data))
    for _ in range(6):
        scales = np.r_[np.ones(len(prior.mean)), sds[owner]]
        covariance = np.linalg.inv(gram * np.outer(scales, scales) / noise**2 + np.eye(len(gram)))
        scores = covariance @ (scales * ((y - effects)[some] @ table[some])) / noise**2
        residuals = y - table @ (scales * scores)
        if data.schema.effects:
            effects = rough_effects(data, residuals)[1].sum(axis=1)
        learnt = 1 - np.diag(covariance)
        squares = np.sum((residuals - effects)[some] ** 2)
        noise = max(np.sqrt(squares / max(len(some) - learnt.sum(), 1)), least)
        # MacKay's update, with a tenth of a coefficient's worth of the earlier value.
        own = slice(len(prior.mean), None)
        powers = np.bincount(owner, scores[own] ** 2, len(sds)) + 0.1
        growth = np.sqrt(powers / (np.bincount(owner, learnt[own], len(sds)) + 0.1))
        sds = sds * growth
        scores[own] /= growth[owner]
    change = max(_change(design, data, residuals), least) if design.filtered else noise
    return {"sds": sds, "scores": scores, "noise": noise, "change": change}


def _change(design: Design, data: Data, residuals: Array) -> float:
    """The sd that independent errors would need, to differ as much as neighbours in time do."""
    order = np.lexsort([design.filtered[0].steps(data), *data.levels.T])
    differences = np.diff(residuals[order])
    is_within = (np.diff(data.levels[order], axis=0) == 0).all(axis=1)
    return float(np.sqrt(np.mean(differences[is_within | ~is_within.any()] ** 2) / 2))
