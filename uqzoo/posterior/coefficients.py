"""The coefficients of a model that is linear in its weights, in the user's units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.data.schema import Schema
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior


def has_coefficients(fit: ModelAverage) -> bool:
    """Whether it is a single fit, with a weight `w` for each `term`."""
    if fit.only is None:
        return False
    weights = fit.only.trace["posterior"].data_vars.get("w")
    return weights is not None and weights.dims[2:3] == ("term",)


def coefficients(fit: ModelAverage, level: float, part: str) -> pd.DataFrame:
    """See `Predictor.coefficients`."""
    if fit.only is None:
        raise InputError(
            "A blend has no coefficients of its own. Take those of a member, from its .fits, or "
            "use contrast(X_a, X_b), which gives the difference that a change of inputs makes."
        )
    if not has_coefficients(fit):
        name = type(fit.only.model).__name__
        raise InputError(
            f"{name} has no coefficients, since an input's effect may differ from row to row. Use "
            "contrast(X_a, X_b), which gives the difference that a change of inputs makes."
        )
    posterior = fit.only
    schema = posterior.data.schema
    terms = list(map(str, posterior.trace["posterior"].coords["term"].values))
    index = pd.Index(terms, name="term")
    if posterior.draws["w"].ndim == 3:
        index = pd.MultiIndex.from_product([terms, schema.classes[1:]], names=["term", "class"])
    if part == "main":
        table = pd.DataFrame(_estimates(posterior, level), index)
    else:
        index = pd.Index(["intercept", *schema.features * bool(schema.columns)], name="term")
        table = pd.DataFrame(summarised(_of_extra_values(posterior, part), level), index)
    if ratio := ratio_name(posterior) if part == "main" else "odds_ratio":
        with np.errstate(over="ignore"):  # the intercept of an input far from zero, such as a year
            ratios = np.exp(table[["mean", "lower", "upper"]].to_numpy())
        table[[ratio, f"{ratio}_lower", f"{ratio}_upper"]] = ratios
    names = list(index.get_level_values("term"))
    against = baselines(schema, names)
    if any(against.values()):
        table["baseline"] = [", ".join(against[term].values()) for term in names]
    table.attrs = {
        "level": level,
        "baseline": {name: first for own in against.values() for name, first in own.items()},
        "baseline_class": str(schema.logits[0]) if schema.logits else None,
        "problems": " ".join(fit.sampling_problems),
    }
    return table


def baselines(schema: Schema, terms: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each term, by column, the level that it is measured from.

    There is none where the first level has such a term too, as under the formula `0 + arm`.
    """
    columns = {name: own for own in schema.columns if len(own.levels) > 1 for name in own.features}
    found: dict[str, dict[str, str]] = {term: {} for term in terms}
    for term in found:
        for part in [term] if term in columns else term.split(":"):
            if column := columns.get(part):
                first = column.levels[0]
                if term.replace(part, f"{column.name}[{first}]") not in found:
                    found[term][column.name] = first
    return found


def ratio_name(fit: Posterior) -> str:
    """What the exponential of a coefficient is called. It is empty where that has no meaning."""
    if fit.data.n_classes:
        return "odds_ratio"
    if fit.data.schema.logged:
        return "ratio"
    family = getattr(fit.model, "family", None)  # a model of the user's own may have none
    return family.ratio if family else ""


def summarised(draws: Array, level: float) -> dict[str, Array]:
    """The mean, the sd and a central interval of each column of `draws`."""
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    sd = draws.std(axis=0, ddof=1)
    return {"mean": draws.mean(axis=0), "sd": sd, "lower": lower, "upper": upper}


def _of_extra_values(fit: Posterior, part: str) -> Array:
    """Draws x terms of the log odds of an extra zero or one, with the intercept at x = 0."""
    if f"{part}_intercept" not in fit.draws:
        raise InputError(f"This fit gives no probability of its own to a {part}. Leave part out.")
    level = fit.draws[f"{part}_intercept"]
    if f"{part}_slope" not in fit.draws:
        return level[:, None]
    slopes = fit.draws[f"{part}_slope"]
    return np.column_stack([level - slopes @ fit.data.schema.centre, slopes])


def _estimates(fit: Posterior, level: float) -> dict[str, Array]:
    """Maximum likelihood has its standard errors and intervals in closed form."""
    peak = getattr(fit.model.closed_form(fit.data), "estimate", None)
    if peak is None:
        draws = fit.draws["w"]
        return summarised(draws.reshape(len(draws), -1), level)
    columns = {"mean": peak.params, "sd": peak.std_errors, **peak.interval(level)}
    return {name: values.to_numpy() for name, values in columns.items()}
