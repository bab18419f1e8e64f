"""The report's table of a linear model's coefficients."""

import numpy as np

from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import joined
from uqzoo.diagnostics.plots import priors
from uqzoo.diagnostics.plots.random_effects import function_label
from uqzoo.diagnostics.report.captions import CAPTIONS, caption
from uqzoo.diagnostics.report.page import Block, table
from uqzoo.posterior.coefficients import has_coefficients, ratio_name

_MOST_TERMS = 20
#: The least shrinkage that is worth a column.
_LEAST_SHRINKAGE = 0.05


def has_slopes(fit: Predictor) -> bool:
    """Whether the fit has an intercept, and then one weight for each feature."""
    if not (isinstance(fit, Fit) and fit.data.schema.columns and "w" in fit.posterior.draws):
        return False
    terms = fit.trace["posterior"].coords.get("term")
    return terms is not None and list(terms.values[1:]) == fit.data.schema.features


def baseline_levels(fit: Predictor) -> str:
    """A sentence, to follow another, that names the level which each text input's are against."""
    if has_coefficients(fit.model_average):
        firsts = fit.coefficients().attrs["baseline"]
    else:
        firsts = {c.name: c.levels[0] for c in fit.data.schema.columns if len(c.levels) > 1}
    named = [f"{level!r} for {name}" for name, level in firsts.items()]
    return f" The baseline level is {joined(named)}." if named else ""


def coefficient_table(name: str, fit: Fit, remark: str) -> Block:
    """The slopes with their 90% intervals, the largest standardised one first."""
    is_estimate = priors.estimate(fit) is not None
    every = fit.coefficients(level=0.9)
    ratio = ratio_name(fit.posterior)
    names = {"mean": "estimate" if is_estimate else "mean", "lower": "5%", "upper": "95%"}
    names |= {ratio: ratio.replace("_", " ")} if ratio else {}
    shown = every[list(names)].rename(columns=names)
    if every.index.nlevels > 1:
        shown.index = [f"{term}: {label}" for term, label in every.index]
    is_slope = every.index.get_level_values("term").isin(fit.data.schema.features)
    slopes = shown[is_slope].rename_axis("input")
    if hasattr(fit.model, "shrinkage"):
        shares = fit.model.shrinkage(fit.posterior.data, fit.posterior.draws).ravel()[is_slope]
        if shares.max() > _LEAST_SHRINKAGE:
            slopes["shrunk by"] = [f"{share:.0%}" for share in shares]
    sds = fit.data.x.std(axis=0)
    standardised = slopes.iloc[:, 0].abs().to_numpy() * np.repeat(sds, len(slopes) // len(sds))
    slopes = slopes.iloc[np.argsort(-standardised, kind="stable")]
    against = f" against {fit.classes[0]}" if len(fit.classes) > 2 else ""
    reading = caption("coefficients").format(function_label(fit) + against) + baseline_levels(fit)
    reading += CAPTIONS["of an estimate" if is_estimate else "of a posterior"]
    if "shrunk by" in slopes:
        reading += CAPTIONS["shrunk"]
    if len(slopes) > _MOST_TERMS:
        reading += f" These are {_MOST_TERMS} of {len(slopes):,}."
    return table(f"The coefficients of {name}", reading + remark, slopes.head(_MOST_TERMS))
