"""The report's table of a linear model's coefficients."""

import numpy as np
import pandas as pd

from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import joined
from uqzoo.diagnostics.plots import priors
from uqzoo.diagnostics.plots.random_effects import function_label
from uqzoo.diagnostics.report.captions import CAPTIONS, caption
from uqzoo.diagnostics.report.page import Block, table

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
    columns = fit.data.schema.columns
    named = [f"{c.levels[0]!r} for {c.name}" for c in columns if len(c.levels) > 1]
    return f" The baseline level is {joined(named)}." if named else ""


def coefficient_table(name: str, fit: Fit, remark: str) -> Block:
    """The slopes with their 90% intervals, the largest standardised one first."""
    peak = priors.estimate(fit)
    if peak is None:
        slopes = _of_posterior(fit)
    else:
        ends = peak.interval(0.9).set_axis(["5%", "95%"], axis=1)
        slopes = pd.concat([peak.params, ends], axis=1).iloc[max(len(fit.classes) - 1, 1) :]
    sds = fit.data.x.std(axis=0)
    standardised = slopes.iloc[:, 0].abs().to_numpy() * np.repeat(sds, len(slopes) // len(sds))
    slopes = slopes.iloc[np.argsort(-standardised, kind="stable")].rename_axis("input")
    against = f" against {fit.classes[0]}" if len(fit.classes) > 2 else ""
    reading = caption("coefficients").format(function_label(fit) + against) + baseline_levels(fit)
    reading += CAPTIONS["of a posterior" if peak is None else "of an estimate"]
    if "shrunk by" in slopes:
        reading += CAPTIONS["shrunk"]
    if len(slopes) > _MOST_TERMS:
        reading += f" These are {_MOST_TERMS} of {len(slopes):,}."
    return table(f"The coefficients of {name}", reading + remark, slopes.head(_MOST_TERMS))


def _of_posterior(fit: Fit) -> pd.DataFrame:
    draws = fit.posterior.draws["w"]
    slopes = draws[:, 1:].reshape(len(draws), -1)
    later = fit.classes[1:] if draws.ndim == 3 else [None]
    names = [n if c is None else f"{n}: {c}" for n in fit.data.schema.features for c in later]
    median, lower, upper = np.quantile(slopes, [0.5, 0.05, 0.95], axis=0)
    columns = {"mean": slopes.mean(axis=0), "median": median, "5%": lower, "95%": upper}
    if hasattr(fit.model, "shrinkage"):
        shares = fit.model.shrinkage(fit.posterior.data, fit.posterior.draws)[1:].ravel()
        if shares.max() > _LEAST_SHRINKAGE:
            columns["shrunk by"] = [f"{share:.0%}" for share in shares]
    return pd.DataFrame(columns, names)
