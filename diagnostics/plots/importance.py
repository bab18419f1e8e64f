"""Plots of permutation importance, Sobol indices and accumulated local effects."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError
from uqzoo.diagnostics.plots import grids, style
from uqzoo.diagnostics.plots.local_effects import local_effects
from uqzoo.diagnostics.plots.predictions import target_label
from uqzoo.diagnostics.plots.style import GREY, INK, KINDS, SERIES, plain, styled, tint

_MOST_BARS = 12


@styled
def plot_sensitivity(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Sobol indices or permutation importance, with intervals.

    Parameters
    ----------
    table
        From `Fit.sensitivity`.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_sensitivity
    >>> figure = plot_sensitivity(fit.sensitivity())
    """
    kinds = [kind for kind in ("total", "first", "worth") if kind in table]
    if not kinds:
        raise InputError("Give plot_sensitivity the table from fit.sensitivity().")
    shown = table.sort_values(kinds[0], ascending=False, kind="stable").head(_MOST_BARS)
    figure, axes = style.canvas(1.3 + 0.22 * len(kinds) * len(shown), ax=ax)
    for number, kind in enumerate(kinds):
        positions = np.arange(len(shown)) + 0.36 * number - 0.18 * (len(kinds) - 1)
        height = 0.7 / len(kinds)
        strong = shown["important"] if "important" in shown else np.full(len(shown), number == 0)
        colours = [tint(SERIES[0], 0.75 if is_strong else 0.25) for is_strong in strong]
        label = kind if len(kinds) > 1 else None
        axes.barh(positions, shown[kind], height, color=colours, label=label)
        axes.hlines(positions, shown[f"{kind}_lower"], shown[f"{kind}_upper"], color=INK, lw=1)
    shared = shown["shared_with"] if "shared_with" in shown else [()] * len(shown)
    names = [
        f"{name} *" if others else name for name, others in zip(shown.index, shared, strict=True)
    ]
    style.label_rows(axes, names)
    axes.axvline(0, color=GREY, lw=0.8)
    if "worth" in shown:
        axes.set_xlabel(f"rise in {plain(table.attrs['score'])} if unknown")
    else:
        axes.set_xlabel("share of the variance")
    style.legend(figure, ax=ax)
    if table.attrs.get("problems"):
        style.caution(
            figure, "This fit or its score failed a check, so these numbers may be off.", ax=ax
        )
    return figure


@styled
def plot_input_effect(
    fit: Predictor, column: str | None = None, among: Sequence[str] = (), *, ax: Axes | None = None
) -> Figure:
    """The accumulated local effect (ALE) of one input, with a 90% band.

    It adds up small changes at rows that really occur (Apley and Zhu, 2020), so it holds where
    inputs are correlated. The band joins the posterior's doubt with that of averaging over a
    sample of rows. It describes the model, and says nothing of causes.

    Parameters
    ----------
    fit
        A fit or a blend.
    column
        The input. By default, the one that moves the prediction most.
    among
        Other inputs that will be plotted too, which is quicker when they are drawn together.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    References
    ----------
    Apley and Zhu (2020). Visualizing the effects of predictor variables in black box supervised
    learning models.

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_input_effect
    >>> figure = plot_input_effect(fit, "x")
    """
    own = grids.find_column(fit, column)
    if fit.X[own.name].nunique() < 2:
        raise InputError(f"{own.name!r} is constant, so it has no effect. Choose another input.")
    together = tuple(among) if own.name in among else (own.name,)
    values, draws = local_effects(fit, together)[own.name]
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    figure, axes = style.canvas(3.0, ax=ax)
    joined = grids.is_continuous(own)
    x = grids.position(own, pd.DataFrame({own.name: values})) if joined else np.arange(len(values))
    first = 1 if len(fit.classes) == 2 else 0  # of two classes, one mirrors the other
    outputs = range(first, min(draws.shape[2], len(SERIES)))
    for k in outputs:
        colour = SERIES[k] if len(outputs) > 1 else KINDS["epistemic"]
        label = plain(fit.classes[k], 14) if fit.classes else None
        if joined:
            axes.fill_between(x, low[:, k], high[:, k], color=colour, alpha=0.25, lw=0)
            axes.plot(x, middle[:, k], color=colour, marker=".", label=label)
        else:
            at = x + 0.12 * (k - np.mean(outputs))
            axes.vlines(at, low[:, k], high[:, k], color=colour)
            axes.plot(at, middle[:, k], "o", color=colour, ms=4, label=label)
    if not joined:
        style.label_ticks(axes, values)
    axes.axhline(0, color=GREY, lw=0.8)
    what = "probability" if fit.classes else target_label(fit, modelled=True)
    axes.set(xlabel=plain(own.name), ylabel=f"change in {what}")
    if any(part.settings.method == "optimise" for part in fit.model_average.members.values()):
        style.caution(
            figure, "This band is the spread of a few optima, and no 90% interval.", ax=ax
        )
    return style.finish(figure, fit, ax=ax)
