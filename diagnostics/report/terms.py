"""The report's account of an additive model's terms."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from uqzoo.api.fit import Fit
from uqzoo.base.errors import listed
from uqzoo.diagnostics.plots import terms
from uqzoo.diagnostics.plots.grids import is_continuous
from uqzoo.diagnostics.plots.random_effects import function_label
from uqzoo.diagnostics.report.answer import Entry
from uqzoo.diagnostics.report.captions import CAPTIONS, caption
from uqzoo.diagnostics.report.coefficients import baseline_levels
from uqzoo.diagnostics.report.page import Block, Text, plot, table, to_precision
from uqzoo.posterior.coefficients import has_coefficients, ratio_name

_MOST_PLOTS = 12
_MOST_ROWS = 30
#: By variable, how the table of scales names one of its elements.
_SCALES = {
    "noise_w": "ln noise: {}",
    "noise_term_sd": "ln noise: sd of {}",
    "effect_sd": "sd of {}",
    "effect_corr": "correlation of {}",
    "term_sd": "sd of {}",
}


def term_blocks(entry: Entry) -> Iterator[Block]:
    """Each term that can be drawn, the largest first, and then the tables and the variances."""
    fit = entry.fit
    assert isinstance(fit, Fit)
    drawn = [name for name in terms.sizes(fit).index if terms.axes_of(fit, name)]
    for name in drawn[:_MOST_PLOTS]:
        yield _term(fit, name)
    if rest := drawn[_MOST_PLOTS:]:
        yield Text(f"The smallest terms are not drawn: {listed(rest)}. Use plot_term for those.")
    reading = CAPTIONS["term variances"]
    yield plot("Where the doubt comes from", reading, terms.plot_term_variances, fit)
    if has_coefficients(fit.model_average):
        yield _coefficients(fit)
    yield from _scales(fit)


def _term(fit: Fit, name: str) -> Block:
    columns = terms.axes_of(fit, name)
    residuals = not fit.classes
    if terms.terms_of(fit)[name].kind == "group":
        title = f"Each {terms.grouping_of(fit, name).title} along {columns[0].name}"
        return plot(title, CAPTIONS["group lines"], terms.plot_term, fit, name)
    if sum(map(is_continuous, columns)) == 2:
        return plot(f"The term {name}", CAPTIONS["term surface"], terms.plot_term, fit, name)
    reading = caption("term", partial_residuals=residuals)
    return plot(f"The term {name}", reading, terms.plot_term, fit, name)


def _coefficients(fit: Fit) -> Block:
    every = fit.coefficients(level=0.9)
    if every.index.nlevels > 1:
        every.index = pd.Index([f"{term}: {label}" for term, label in every.index], name="term")
    shown = to_precision(every[["mean", "sd", "lower", "upper"]], every["sd"])
    shown = shown.rename(columns={"lower": "5%", "upper": "95%"})
    if ratio := ratio_name(fit.posterior):
        shown[ratio.replace("_", " ")] = every[ratio]
    against = f" against {fit.classes[0]}" if fit.data.n_logits > 2 else ""
    reading = CAPTIONS["fixed terms"].format(function_label(fit) + against)
    reading += baseline_levels(fit)
    return table("Coefficients", reading + _first_of(shown), shown.head(_MOST_ROWS), wide=False)


def _scales(fit: Fit) -> Iterator[Block]:
    posterior = fit.trace["posterior"]
    draws = {"sd of the noise": posterior["noise_sd"]} if "noise_sd" in posterior else {}
    for name, wording in _SCALES.items():
        if name in posterior:
            values = posterior[name]
            for label in values[values.dims[2]].values:
                draws[wording.format(label)] = values.sel({values.dims[2]: label})
    if draws:
        ends = [np.quantile(values, [0.5, 0.05, 0.95]) for values in draws.values()]
        shown = pd.DataFrame(ends, pd.Index(draws, name="scale"), ["median", "5%", "95%"])
        yield table("Scales", CAPTIONS["scales"] + _first_of(shown), shown.head(_MOST_ROWS))


def _first_of(shown: pd.DataFrame) -> str:
    return f" These are {_MOST_ROWS} of {len(shown):,}." if len(shown) > _MOST_ROWS else ""
