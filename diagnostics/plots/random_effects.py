"""Plots of random effects."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqzoo.api.blend import one_model
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError, check_choice
from uqzoo.diagnostics.plots import grids, style
from uqzoo.diagnostics.plots.predictions import target_label
from uqzoo.diagnostics.plots.style import GREY, INK, KINDS, PALE, styled

_MOST_LEVELS = 14


@grids.per_fit
def levels_of(fit: Fit) -> pd.DataFrame:
    """`Fit.effects`, found once."""
    return fit.effects()


def effect_sds(fit: Fit) -> pd.DataFrame:
    """By effect: its `levels`, and the median `sd` with its 90% interval."""
    terms = fit.model.effect_terms(fit.posterior.data)
    ends = np.quantile(fit.posterior.draws["effect_sd"], [0.5, 0.05, 0.95], axis=0)
    table = pd.DataFrame(ends.T, list(terms.names), ["sd", "5%", "95%"])
    table.insert(0, "levels", terms.sizes)
    return table.rename_axis("effect")


def function_label(fit: Predictor) -> str:
    """The scale of the linear predictor, which random effects and coefficients add to."""
    schema = fit.data.schema
    if schema.observation.ordinal:
        return f"log odds of a higher {style.plain(schema.target, 22)}"
    if len(fit.classes) > 2:
        return "log odds"
    if fit.classes:
        return f"log odds of {style.plain(fit.classes[1], 22)}"
    label = target_label(fit, modelled=True)
    if schema.observation.transform == "sqrt":
        return f"√{label}"
    prefixes = {"identity": "", "log": "ln mean ", "logit": "log odds of "}
    return prefixes[schema.observation.link] + label


@styled
def plot_effects(fit: Fit, column: str | None = None, *, ax: Axes | None = None) -> Figure:
    """A random effect's most extreme levels, with 90% intervals, against a new level's range.

    Parameters
    ----------
    fit
        A fit with random effects.
    column
        The effect. By default, the first.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_effects
    >>> site = np.arange(60) % 6
    >>> pooled = Linear(effects=["site"]).fit(X.assign(site=site), y + 2 * site, seed=0)
    >>> figure = plot_effects(pooled)
    """
    fit = one_model(fit, "effects")
    if not isinstance(fit, Fit):
        raise InputError("A blend has no effects of its own. Plot a member, from .fits.")
    levels = levels_of(fit)
    sds = effect_sds(fit)
    column = sds.index[0] if column is None else str(column)
    check_choice("column", column, sds.index)
    own = levels.loc[column]
    extreme = np.argsort(-own["mean"].abs().to_numpy())[:_MOST_LEVELS]
    shown = own.iloc[extreme].sort_values("mean", ascending=False)
    figure, axes = style.canvas(1.5 + 0.2 * len(shown), ax=ax)
    positions = np.arange(len(shown))
    half_width = 1.645 * sds["sd"][column]
    axes.axvspan(-half_width, half_width, color=PALE, lw=0, label="90% of all levels")
    axes.axvline(0, color=GREY, lw=0.8)
    axes.hlines(
        positions, shown["lower"], shown["upper"], color=KINDS["epistemic"], label="90% interval"
    )
    axes.plot(shown["mean"], positions, "o", color=INK, ms=4)
    names = [": ".join(map(str, key)) if isinstance(key, tuple) else key for key in shown.index]
    style.label_rows(
        axes, [f"{name} ({rows})" for name, rows in zip(names, shown["rows"], strict=True)]
    )
    is_slope = column not in fit.model_average.groupings
    axes.set_xlabel(f"effect on {'the slope of ' * is_slope}{function_label(fit)}")
    return style.finish(figure, fit, ax=ax)
