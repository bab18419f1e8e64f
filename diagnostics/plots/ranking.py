"""Plots of model comparison, model weights, and a profile likelihood."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from uqzoo.api.blend import one_model
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError
from uqzoo.diagnostics.plots import style
from uqzoo.diagnostics.plots.priors import estimate
from uqzoo.diagnostics.plots.style import ALARM, GREY, INK, PALE, SERIES, plain, styled

_PEAK_STEPS = 21


@styled
def plot_comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Each model's distance in ELPD from the best, with two standard errors each way.

    Parameters
    ----------
    table
        From `uqzoo.compare`.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_comparison
    >>> figure = plot_comparison(uqzoo.compare({"line": line, "curve": fit}))
    """
    _need_columns(table, ["elpd_diff", "dse", "elpd_ok"], "uqzoo.compare")
    figure, axes = style.canvas(1.3 + 0.32 * len(table), ax=ax)
    axes.axvline(0, color=GREY, lw=0.8, ls="dashed")
    for position, row in enumerate(table.itertuples()):
        look: dict[str, Any] = {"color": INK}
        if not row.elpd_ok:
            look = {"color": ALARM, "mfc": "white", "label": "score in doubt"}
        axes.errorbar(row.elpd_diff, position, xerr=2 * row.dse, fmt="o", **look)
    style.label_rows(axes, table.index)
    axes.set_xlabel("ELPD, less that of the best")
    style.legend(figure, ax=ax)
    return figure


@styled
def plot_occam(degrees: pd.DataFrame | Mapping[str, Any]) -> Figure:
    """Occam's razor: the likelihood keeps rising with a polynomial's degree, the evidence does not.

    Parameters
    ----------
    degrees
        From `uqzoo.compare_degrees`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_occam
    >>> figure = plot_occam(uqzoo.compare_degrees(X[["x"]], y, range(5)))
    """
    table = pd.DataFrame(degrees if isinstance(degrees, pd.DataFrame | Mapping) else {})
    table = table.set_index("degree") if "degree" in table else table
    curves = {
        "log_likelihood": ("maximum likelihood", GREY, "^"),
        "log_evidence": ("evidence", SERIES[0], "o"),
        "elpd": ("LOO", SERIES[1], "s"),
    }
    _need_columns(table, [*curves, "probability", "elpd_ok"], "uqzoo.compare_degrees")
    scores = table[list(curves)].astype(float)
    scores["elpd"] = scores["elpd"].where(table["elpd_ok"].astype(bool))
    figure, grid = style.panels(2, 1, 4.0, sharex=True, height_ratios=[3, 1])
    upper, lower = grid[:, 0]
    for name, (label, colour, marker) in curves.items():
        upper.plot(table.index, scores[name], color=colour, marker=marker, ms=4, label=label)
    best = scores["log_evidence"].idxmax()
    upper.axvline(best, color=PALE, lw=10, zorder=0)
    top = np.nanmax(scores)
    peak = scores["log_evidence"].max()
    floor = min(peak - 2 * (top - peak) - 10, scores["log_evidence"].loc[best:].min())
    if upper.get_ylim()[0] < floor:  # a degree that is far too low would hide the peak
        upper.set_ylim(floor - 0.05 * (top - floor), top + 0.05 * (top - floor))
    upper.set_ylabel("log score")
    lower.bar(table.index, table["probability"], color=SERIES[0], width=0.6)
    lower.set(xlabel="degree", ylabel="probability", ylim=(0, 1))
    lower.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.legend(figure)
    return figure


@styled
def plot_likelihood_peak(
    fit: Fit, weights: tuple[str, str] | None = None, *, level: float = 0.95, ax: Axes | None = None
) -> Figure:
    """The profile log likelihood over two weights, with their confidence ellipse.

    Parameters
    ----------
    fit
        A fit with an `estimate`.
    weights
        Two names from `fit.estimate.params`. By default, the two that lie the most standard errors
        from zero.
    level
        The ellipse's confidence level.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_likelihood_peak
    >>> from uqzoo.models import MLE
    >>> figure = plot_likelihood_peak(MLE().fit(X, y, seed=0), ("intercept", "x"))
    """
    fit = one_model(fit, "estimate")
    peak = estimate(fit)
    if peak is None or len(peak.params) < 2:
        raise InputError("This plot needs an MLE fit with at least two weights.")
    most_significant = (peak.params / peak.std_errors).abs().nlargest(2).index
    a, b = weights or [name for name in peak.params.index if name in most_significant]
    ellipse = peak.ellipse(a, b, level)
    centre = peak.params[[a, b]].to_numpy()
    half_widths = 1.5 * np.abs(ellipse - centre).max(axis=0)
    # Strongly correlated weights make a ridge too thin for a square grid, so the grid follows it.
    covariance = peak.covariance.loc[[a, b], [a, b]].to_numpy()
    slope = covariance[0, 1] / covariance[0, 0]
    across = 1.5 * np.abs((ellipse - centre) @ [-slope, 1]).max()
    steps = np.linspace(-1, 1, _PEAK_STEPS)
    x = np.repeat(centre[0] + half_widths[0] * steps[:, None], len(steps), axis=1)
    y = centre[1] + slope * (x - centre[0]) + across * steps
    surface = [peak.profile(a, b, xs[:1], ys)[:, 0] for xs, ys in zip(x, y, strict=True)]
    drop = np.array(surface) - peak.log_likelihood
    lowest = max(drop[[0, -1]].max(), drop[:, [0, -1]].max())
    figure, axes = style.canvas(3.9, ax=ax)
    levels = np.array(MaxNLocator(7).tick_values(lowest, 0))
    levels = levels[(levels >= lowest) & (levels <= 0)]
    drawn = axes.contourf(x, y, np.minimum(drop, 0), levels, cmap=style.ramp("#C3CAD3"))
    figure.colorbar(drawn, label="log likelihood, less its peak").outline.set_visible(False)
    colour = style.KINDS["epistemic"]
    axes.plot(*ellipse.T, color=colour, lw=2, label=f"{100 * level:g}% confidence region")
    axes.plot(*centre, "o", color="white", mec=INK, label="estimate")
    axes.set(xlabel=plain(a), ylabel=plain(b, 30))
    axes.set_ylim(centre[1] - half_widths[1], centre[1] + half_widths[1])
    axes.locator_params(axis="x", nbins=5)
    style.legend(figure, ax=ax)
    return figure


@styled
def plot_weights(fit: Predictor, *, ax: Axes | None = None) -> Figure:
    """A blend's weights, or the posterior of an ensemble's, with 50% and 90% intervals.

    Parameters
    ----------
    fit
        A blend, or a BNE's fit.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_weights
    >>> figure = plot_weights(uqzoo.blend({"line": line, "curve": fit}))
    """
    if hasattr(fit, "fits") and hasattr(fit, "weights"):
        shares = pd.Series(fit.weights)
        figure, axes = style.canvas(1.0 + 0.32 * len(shares), ax=ax)
        bars = axes.barh(range(len(shares)), shares, 0.6, color=GREY)
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=9)
        style.label_rows(axes, shares.index)
        axes.set(xlabel="weight", xlim=(0, 1.1))
        return style.finish(figure, fit, ax=ax)
    draws = ensemble_weights(fit)
    if draws is None:
        raise InputError("This fit has no weights over models. Give a BNE's fit or a blend.")
    ends = draws.quantile([0.05, 0.25, 0.5, 0.75, 0.95])
    largest = np.argsort(-ends.loc[0.5].abs().to_numpy())[:20]
    ends = ends.iloc[:, np.sort(largest)]
    figure, axes = style.canvas(1.3 + 0.28 * ends.shape[1], ax=ax)
    positions = np.arange(ends.shape[1])
    colour = style.KINDS["parametric"]
    axes.axvline(0, color=GREY, lw=0.8, ls="dashed")
    axes.hlines(positions, ends.loc[0.05], ends.loc[0.95], color=colour, lw=2, label="90%")
    axes.hlines(positions, ends.loc[0.25], ends.loc[0.75], color=colour, lw=7, label="50%")
    axes.plot(ends.loc[0.5], positions, "o", color=INK, ms=4, label="median")
    style.label_rows(axes, ends.columns)
    axes.set_xlabel("weight")
    return style.finish(figure, fit, ax=ax)


def ensemble_weights(fit: Predictor) -> pd.DataFrame | None:
    """Draws x members, if the fit has weights over members."""
    if not isinstance(fit, Fit) or "weights" not in fit.trace["posterior"]:
        return None
    draws = fit.trace["posterior"].dataset["weights"]
    if draws.dims[2:] != ("member",):
        return None
    return pd.DataFrame(draws.values.reshape(-1, draws.shape[2]), columns=draws["member"].values)


def _need_columns(table: Any, names: list[str], source: str) -> None:
    if not isinstance(table, pd.DataFrame) or not set(names) <= set(table.columns):
        raise InputError(f"This plot is of the table that {source} returns. Pass that table.")
