"""Plots of pooled effects."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uqzoo.api.fit import Fit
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
    effects = fit.data.schema.effects
    ends = np.quantile(fit.posterior.draws["effect_sd"], [0.5, 0.05, 0.95], axis=0)
    table = pd.DataFrame(ends.T, [each.name for each in effects], ["sd", "5%", "95%"])
    table.insert(0, "levels", [len(each.levels) for each in effects])
    return table.rename_axis("effect")


def function_label(fit: Fit) -> str:
    """What effects and coefficients add to."""
    schema = fit.data.schema
    if fit.classes:
        return (
            "log odds" if len(fit.classes) > 2 else f"log odds of {style.plain(fit.classes[1], 22)}"
        )
    root = "√" * (schema.observation.transform == "sqrt")
    return "ln mean " * schema.support.counted + root + target_label(fit, modelled=True)


@styled
def plot_effects(fit: Fit, column: str | None = None) -> Figure:
    """The most unusual levels of one effect, with 90% intervals, against where a new level may lie.

    Parameters
    ----------
    fit
        A fit with effects.
    column
        The effect. By default, the first.
    """
    if not isinstance(fit, Fit):
        raise InputError("A blend has no effects of its own. Plot a member, from .fits.")
    levels = levels_of(fit)
    sds = effect_sds(fit)
    check_choice("column", column := sds.index[0] if column is None else str(column), sds.index)
    own = levels.loc[column]
    shown = own.iloc[np.argsort(-own["mean"].abs().to_numpy())[:_MOST_LEVELS]].sort_values(
        "mean", ascending=False
    )
    figure, axes = style.canvas(1.5 + 0.2 * len(shown))
    places = np.arange(len(shown))
    reach = 1.645 * sds["sd"][column]
    axes.axvspan(-reach, reach, color=PALE, lw=0, label="90% of all levels")
    axes.axvline(0, color=GREY, lw=0.8)
    axes.hlines(
        places, shown["lower"], shown["upper"], color=KINDS["epistemic"], label="90% interval"
    )
    axes.plot(shown["mean"], places, "o", color=INK, ms=4)
    names = [": ".join(map(str, key)) if isinstance(key, tuple) else key for key in shown.index]
    style.label_rows(
        axes, [f"{name} ({rows})" for name, rows in zip(names, shown["rows"], strict=True)]
    )
    axes.set_xlabel(f"effect on {function_label(fit)}")
    return style.finish(figure, fit)
