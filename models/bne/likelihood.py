"""The likelihood of the full BNE, whose noise is a warped normal."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from uqzoo.contract.effects_and_imputation import has_terms
from uqzoo.contract.form import is_plain
from uqzoo.contract.ops import Fused, observe
from uqzoo.data.rows import Data
from uqzoo.families.censoring import recorded
from uqzoo.families.shared.base import Variables
from uqzoo.families.shared.recording import observe_rows
from uqzoo.models.bne import densities, warp

ENSEMBLE = Fused(densities.ensemble_logp, 6)
WARPED = Fused(densities.warped_logp, 3)
INTERVAL_CENSORED = Fused(warp.warped_interval_logp, 3)


def plain_warp(z: Any, g: Any) -> Any:
    """T(z), in plain PyTensor operations. `g` is slopes x rows."""
    slopes = pt.exp(g)
    knots = warp.KNOTS[:, None]
    ramps = pt.softplus((z - knots) / warp.WIDTH) - np.logaddexp(0, -knots / warp.WIDTH)
    return slopes[0] * z + warp.WIDTH * ((slopes[1:] - slopes[:-1]) * ramps).sum(axis=0)


def _generate(median: Any, log_scale: Any, g: Any) -> Any:
    """y = median + scale T⁻¹(e) for standard normal e, with T inverted by bisection."""
    from pytensor import scan

    def halve(z: Any, step: Any, target: Any, g: Any) -> tuple[Any, Any]:
        return z + step * pt.sign(target - plain_warp(z, g)), step / 2

    target = pm.Normal.dist(pt.zeros_like(median))
    start = [pt.zeros_like(target), pt.abs(target) * pt.exp(-g.min(axis=0)) / 2]
    path, _ = scan(
        halve, outputs_info=start, non_sequences=[target, g], n_steps=45, return_updates=False
    )
    return median + pt.exp(log_scale) * path[-1]


def _warped_normal(median: Any, log_scale: Any, g: Any) -> Any:
    """The distribution of y, with a plain log density for each row."""

    def dist(median: Any, log_scale: Any, g: Any, size: Any) -> Any:
        return _generate(median, log_scale, g.T)

    def logp(y: Any, median: Any, log_scale: Any, g: Any) -> Any:
        z = (y - median) * pt.exp(-log_scale)
        slopes = pt.exp(g.T)
        steps = pt.sigmoid((z - warp.KNOTS[:, None]) / warp.WIDTH)
        slope = slopes[0] + ((slopes[1:] - slopes[:-1]) * steps).sum(axis=0)
        return pm.logp(pm.Normal.dist(), plain_warp(z, g.T)) + pt.log(slope) - log_scale

    def logcdf(y: Any, median: Any, log_scale: Any, g: Any, *_: Any) -> Any:
        return pm.logcdf(pm.Normal.dist(), plain_warp((y - median) * pt.exp(-log_scale), g.T))

    return pm.CustomDist.dist(
        pm.Deterministic("f", median, dims="obs"),
        log_scale,
        pt.clip(g, -warp.MOST_LOG_SLOPE, warp.MOST_LOG_SLOPE).T,
        dist=dist,
        logp=logp,
        logcdf=logcdf,
        signature="(),(),(slopes)->()",
        class_name="WarpedNormal",
    )


def observe_warped(
    data: Data, median: Any, log_scale: Any, g: Any, p: Variables, sources: Sequence[Any]
) -> None:
    """F(y) = Φ(T((y - median) / exp(log_scale))), where T has the log slopes `g`.

    Those three follow from `sources`. If nothing is added to them, one kernel does all of that.
    """
    if not (is_plain() or has_terms(data) or data.schema.observation.interval_censored):
        return observe(
            data.y,
            median,
            log_scale,
            g,
            *sources,
            dist=lambda median, log_scale, g, *_: _generate(median, log_scale, g),
            logp=lambda y, median, log_scale, g, *sources: ENSEMBLE.logp(*sources, y),
        )
    if "offset" in p:
        median += p["offset"]
    if "imputation_variance" in p:
        log_scale = pt.log(pt.exp(2 * log_scale) + p["imputation_variance"]) / 2
    if is_plain():
        return observe_rows(_warped_normal(median, log_scale, g))
    if not data.schema.observation.interval_censored:
        return observe(data.y, median, log_scale, g, dist=_generate, logp=_exact)

    def dist(median: Any, log_scale: Any, g: Any, ends: Any) -> Any:
        return recorded(data, _generate(median, log_scale, g))

    def logp(y: Any, median: Any, log_scale: Any, g: Any, ends: Any) -> Any:
        lower = ends[0]
        upper = ends[1]
        exact = pt.flatnonzero(lower >= upper)
        censored = pt.flatnonzero(lower < upper)
        intervals = INTERVAL_CENSORED.logp(
            median[censored], log_scale[censored], g[:, censored], ends[:, censored]
        )
        return intervals + _exact(y[exact], median[exact], log_scale[exact], g[:, exact])

    observe(
        data.y, median, log_scale, g, pm.Data("ends", np.array(data.ends)), dist=dist, logp=logp
    )


def _exact(y: Any, median: Any, log_scale: Any, g: Any) -> Any:
    return WARPED.logp(y - median, log_scale, g)
