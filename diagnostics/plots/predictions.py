"""Plots of a fit, and of the parts of its uncertainty, along one input."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.data.levels import OrderedLevels
from uqzoo.diagnostics.plots import grids, style
from uqzoo.diagnostics.plots.grids import Grid, is_continuous
from uqzoo.diagnostics.plots.style import GREY, INK, KINDS, SERIES, plain, styled, tint

#: What each part is called in plots and tables.
NAMES = {
    "aleatoric": "aleatoric (noise)",
    "epistemic": "epistemic",
    "parametric": "parametric",
    "structural": "structural",
    "structural_mean": "structural: mean",
    "structural_shape": "structural: shape",
}
_BINS = 12


@styled
def plot_fit(fit: Predictor, column: str | None = None, *, ax: Axes | None = None) -> Figure:
    """The prediction along one input, with its 90% epistemic and aleatoric bands.

    For classes, each one's probability, which is stacked if they have an order. Successes are shown
    as shares of their trials, and extra zeros or ones get a panel of their own. Other inputs stay
    at those of a central training row. An ensemble's members cannot be held still: they are
    interpolated along a single input, and with several inputs the plot is of training rows.

    Parameters
    ----------
    fit
        A fit or a blend.
    column
        The input. By default, the one that moves the prediction most.
    ax
        The axes to draw on. By default, those of a new figure. On yours, the panel of extra zeros
        or ones is left out.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from uqzoo.diagnostics import plot_fit
    >>> plot_fit(fit).savefig("fit.png")

    Two fits, side by side:

    >>> left, right = Figure(figsize=(10, 4)).subplots(1, 2)
    >>> figure = plot_fit(line, "x", ax=left)
    >>> figure = plot_fit(fit, "x", ax=right)
    """
    grid = grids.grid(fit, grids.find_column(fit, column))
    figure, axes = style.canvas(ax=ax)
    if isinstance(fit.classes, OrderedLevels):
        _stacked_levels(axes, fit, grid)
    elif fit.classes:
        _probabilities(axes, fit, grid)
    elif grid.scattered:
        _residuals(axes, fit, grid)
    else:
        _bands(axes, fit, grid)
    frame_along(axes, fit, grid)
    if fit.data.schema.observation.inflated_at and not grid.scattered and ax is None:
        _extra_values(_panel_beneath(figure, axes), fit, grid)
    return style.finish(figure, fit, 3 if fit.classes else 2, ax=ax)


@styled
def plot_decomposition(
    fit: Predictor, column: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """The aleatoric and epistemic parts along one input, stacked.

    They are variances in regression and entropies for classes.

    Parameters
    ----------
    fit
        A fit or a blend.
    column
        The input. By default, the one that moves the prediction most.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_decomposition
    >>> figure = plot_decomposition(fit, "x")
    """
    grid = grids.grid(fit, grids.find_column(fit, column))
    figure, axes = style.canvas(ax=ax)
    _stack(axes, fit, grid, ["aleatoric", "epistemic"], "total")
    return style.finish(figure, fit, 2, ax=ax)


@styled
def plot_epistemic_split(
    fit: Predictor, column: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """The parametric and structural parts along one input, for a fit that has them.

    Negative parts are stacked below zero.

    Parameters
    ----------
    fit
        A BNE's fit, or a blend.
    column
        The input. By default, the one that moves the prediction most.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_epistemic_split
    >>> figure = plot_epistemic_split(uqzoo.blend([line, fit], [0.5, 0.5]), "x")
    """
    grid = grids.grid(fit, grids.find_column(fit, column))
    terms = epistemic_terms(grid)
    if not terms:
        raise InputError(
            "This fit does not split its epistemic part. Use a BNE or a blend, or "
            "plot_decomposition."
        )
    figure, axes = style.canvas(ax=ax)
    _stack(axes, fit, grid, terms, "epistemic")
    return style.finish(figure, fit, 2, ax=ax)


def epistemic_terms(grid: Grid) -> list[str]:
    """The finest parts that add up to the epistemic one."""
    terms = [
        name for name in NAMES if name in grid.values and name not in ("aleatoric", "epistemic")
    ]
    return [name for name in terms if not any(other.startswith(f"{name}_") for other in terms)]


def measure_label(fit: Predictor) -> str:
    """The measure of uncertainty that is decomposed."""
    if fit.model_average.measure == "entropy":
        return "entropy (nats)"
    return f"variance of {target_label(fit, modelled=True)}"


def target_label(fit: Predictor, modelled: bool = False) -> str:
    """The target's name or, if `modelled`, that of its transform."""
    schema = fit.data.schema
    name = plain(schema.target, 22)
    return f"ln {name}" if modelled and schema.logged else name


def frame_along(axes: Axes, fit: Predictor, grid: Grid) -> None:
    """Label the horizontal axis, and shade what lies outside the training data."""
    column = grid.columns[0]
    x = grid.position()
    axes.set_xlabel(plain(column.name))
    if not is_continuous(column):
        style.label_ticks(axes, _shown_levels(grid))
        starts = np.arange(len(x)) - 0.5
        ends = np.arange(len(x)) + 0.5
    else:
        middles = x[:-1] + (x[1:] - x[:-1]) / 2
        starts = np.r_[x[:1], middles]
        ends = np.r_[middles, x[-1:]]
        if x[0] < x[-1] and not grid.scattered:
            axes.set_xlim(x[0], x[-1])
    changes = np.flatnonzero(np.diff(np.r_[False, grid.values["outside"], False]))
    for first, after in changes.reshape(-1, 2):
        look: dict[str, Any] = {
            "color": GREY,
            "alpha": 0.25,
            "lw": 0,
            "zorder": 1.5,
            "label": "outside the data",
        }
        axes.axvspan(starts[first], ends[after - 1], **look)


def positions(grid: Grid) -> Array:
    """The rows' horizontal positions, with the levels that are shown side by side."""
    x = grid.position()
    return x if is_continuous(grid.columns[0]) else np.unique(x, return_inverse=True)[1]


def _shown_levels(grid: Grid) -> list[Any]:
    return [grids.levels(grid.columns[0])[code] for code in np.unique(grid.position())]


def centre_name(fit: Predictor) -> str:
    """The statistic of y that a prediction without noise estimates."""
    return "median" if fit.data.schema.logged else "mean"


def _band_labels(fit: Predictor) -> dict[str, str]:
    return {
        "aleatoric": "90% with noise (aleatoric)",
        "epistemic": f"90% of the {centre_name(fit)} (epistemic)",
    }


def _bands(axes: Axes, fit: Predictor, grid: Grid) -> None:
    x = positions(grid)
    trials_column = fit.data.schema.observation.trials_column
    trials = grids.usual_trials(fit)
    values = grid.values[["centre", "lower", "upper", "mean_lower", "mean_upper"]] / trials
    values["outside"] = grid.values["outside"]
    continuous = is_continuous(grid.columns[0])
    labels = _band_labels(fit)
    for kind, low, high, strength in [
        ("aleatoric", values["lower"], values["upper"], 0.45),
        ("epistemic", values["mean_lower"], values["mean_upper"], 0.6),
    ]:
        colour = tint(KINDS[kind], strength)
        if continuous:
            axes.fill_between(x, low, high, color=colour, lw=0, label=labels[kind])
        else:
            bars = axes.bar(x, high - low, 0.55, low, color=colour, label=labels[kind])
            for bar in bars:
                bar.sticky_edges.y.clear()
    centre = centre_name(fit)
    if continuous:
        axes.plot(x, values["centre"], color=INK, lw=1.2, label=centre)
    else:
        axes.hlines(values["centre"], x - 0.275, x + 0.275, color=INK, lw=1.2, label=centre)

    inside = values if values["outside"].all() else values[~values["outside"]]
    ends = [inside["lower"].min(), inside["upper"].max()]
    if not grids.is_slice(fit):
        observed = _training_rows(axes, fit, grid)
        ends += [observed.min(), observed.max()]
    elif continuous:
        _rug(axes, fit, grid)
    _limit_height(axes, fit, min(ends), max(ends))
    share = (
        f" / {plain(trials_column, 14)}\n(noise as in {trials:g} trials)" if trials_column else ""
    )
    axes.set_ylabel(target_label(fit) + share)


def _training_rows(axes: Axes, fit: Predictor, grid: Grid) -> Array:
    """Draw some training rows, and return their values of y."""
    column = grid.columns[0]
    chosen = grids.some(len(fit.data))
    chosen = chosen[fit.data.trials[chosen] > 0]
    x = grids.position(column, fit.X.iloc[chosen])
    y = fit.data.observed[chosen] / fit.data.trials[chosen]
    sides = fit.data.censored[chosen]
    if not is_continuous(column):
        shown = np.unique(grid.position())
        kept = np.isin(x, shown)
        y = y[kept]
        sides = sides[kept]
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(y))
        x = np.searchsorted(shown, x[kept]) + jitter
    style.dots(axes, x[sides == 0], y[sides == 0])
    limits(axes, x, y, sides)
    return np.asarray(y)


def _rug(axes: Axes, fit: Predictor, grid: Grid) -> None:
    """Mark the training inputs along the axis. Their y is not comparable with a slice."""
    rows = fit.X.iloc[grids.some(len(fit.data))]
    x = np.unique(grids.position(grid.columns[0], rows))
    x = x[grids.some(len(x), 100)]
    look = {"marker": "|", "ms": 6, "mew": 0.8, "color": GREY}
    style.dots(axes, x, np.full(len(x), 0.02), transform=axes.get_xaxis_transform(), **look)


def _limit_height(axes: Axes, fit: Predictor, low: float, high: float) -> None:
    """Show little beyond this range. Far from the data, a vast band would flatten the rest."""
    bottom, top = axes.get_ylim()
    if fit.data.schema.logged and high > 100 * low > 0:
        axes.set(yscale="log", ylim=(low / 2, high * 2))
    else:
        margin = 0.3 * (high - low)
        axes.set_ylim(max(bottom, low - margin), min(top, high + margin))


def _residuals(axes: Axes, fit: Predictor, grid: Grid) -> None:
    x = positions(grid)
    values = grid.values
    centre = values["centre"]
    if not is_continuous(grid.columns[0]):
        x = x + np.random.default_rng(0).uniform(-0.3, 0.3, len(x))
    labels = _band_labels(fit)
    for kind, low, high, strength in [
        ("aleatoric", values["lower"], values["upper"], 0.5),
        ("epistemic", values["mean_lower"], values["mean_upper"], 0.7),
    ]:
        colour = tint(KINDS[kind], strength)
        strokes(axes, x, low - centre, high - centre, color=colour, lw=2, label=labels[kind])
    style.dots(axes, x, grid.observed - centre)
    axes.set_ylabel(f"{target_label(fit)} − prediction")


def limits(axes: Axes, x: Array, y: Array, sides: Array) -> None:
    """Censored rows, as open arrowheads that point to their true values."""
    for side, marker, label in ((-1, "v", "at most this"), (1, "^", "at least this")):
        rows = sides == side
        if rows.any():
            look = {"marker": marker, "ms": 4.5, "mew": 0.7, "mfc": "none", "label": label}
            style.dots(axes, x[rows], y[rows], **look)


def strokes(axes: Axes, x: Any, low: Any, high: Any, **look: Any) -> None:
    """Many vertical lines as one artist, which keeps a saved figure small."""
    heights = np.column_stack([low, high, np.full(len(x), np.nan)]).ravel()
    axes.plot(np.repeat(np.asarray(x), 3), heights, solid_capstyle="butt", **look)


def _probabilities(axes: Axes, fit: Predictor, grid: Grid) -> None:
    x = positions(grid)
    joined = is_continuous(grid.columns[0])
    common = np.argsort(-np.bincount(fit.data.observed), kind="stable")[: len(SERIES)]
    for place, index in enumerate(np.sort(common)):
        marker = {"marker": style.MARKERS[place], "ms": 5, "markevery": 12 if joined else 1}
        look: dict[str, Any] = {"color": SERIES[place], "ls": "-" if joined else "none", **marker}
        axes.plot(x, grid.values[index], label=plain(fit.classes[index], 14), **look)
    axes.set(ylim=(-0.03, 1.03), ylabel="probability")


def _stacked_levels(axes: Axes, fit: Predictor, grid: Grid) -> None:
    """The lowest level lies at the bottom, so that each edge is a cumulative probability."""
    x = positions(grid)
    base = np.zeros(len(x))
    shades = colormaps["Purples"](np.linspace(0.2, 0.95, len(fit.classes)))
    for index, (level, shade) in enumerate(zip(fit.classes, shades, strict=True)):
        share = grid.values[index].to_numpy()
        look: dict[str, Any] = {"facecolor": shade, "edgecolor": "white", "lw": 0.6}
        if is_continuous(grid.columns[0]):
            axes.fill_between(x, base, base + share, label=plain(level, 14), **look)
        else:
            axes.bar(x, share, 0.55, base, label=plain(level, 14), **look)
        base = base + share
    axes.set(ylim=(0, 1), ylabel=f"probability of each {target_label(fit)}")


def _panel_beneath(figure: Figure, axes: Axes) -> Axes:
    """Lower axes, which take over the horizontal labels."""
    figure.set_figheight(1.3 * figure.get_figheight())
    rows = figure.add_gridspec(2, 1, height_ratios=[3, 1])
    axes.set_subplotspec(rows[0])
    lower = figure.add_subplot(rows[1], sharex=axes, xlabel=axes.get_xlabel())
    axes.set_xlabel("")
    axes.tick_params(labelbottom=False)
    return lower


def _extra_values(axes: Axes, fit: Predictor, grid: Grid) -> None:
    """The probability of exactly zero, or one. Dots are its share in bins of the training rows."""
    column = grid.columns[0]
    joined = is_continuous(column)
    for place, value in enumerate(fit.data.schema.observation.inflated_at):
        look: dict[str, Any] = {"color": SERIES[place], "marker": "" if joined else "_", "ms": 14}
        chance = grid.values[f"at {value:g}"]
        axes.plot(
            positions(grid), chance, ls="-" if joined else "", label=f"exactly {value:g}", **look
        )
        if joined and not grids.is_slice(fit):
            x = pd.Series(grids.position(column, fit.X))
            rows = pd.DataFrame({"x": x, "hit": fit.data.observed == value})
            means = rows.groupby((x.rank() - 0.5) * min(_BINS, len(x) // 15 + 1) // len(x)).mean()
            style.dots(axes, means["x"], means["hit"], color=SERIES[place])
    axes.set(ylim=(-0.05, 1.05), ylabel="probability")


def _stack(axes: Axes, fit: Predictor, grid: Grid, terms: list[str], total: str) -> None:
    """Stack the `terms`, the negative ones below zero. Scattered rows are averaged in bins."""
    x = positions(grid)
    values = grid.values[[*terms, total]]
    inside = ~grid.values["outside"].to_numpy()
    bars = not is_continuous(grid.columns[0])
    width = 0.55
    if grid.scattered:
        if not bars:
            edges = x[0] + (x[-1] - x[0]) * np.linspace(0, 1, _BINS + 1)
            width = 0.9 * (edges[1] - edges[0])
            bars = True
            bins = np.searchsorted(edges[1:-1], x)
            x = edges[bins] + (edges[1] - edges[0]) / 2
        values = values.groupby(pd.Index(x)).mean()
        x = values.index.to_numpy()
        inside = np.ones(len(values), bool)
    above = np.zeros(len(x))
    below = np.zeros(len(x))
    for term in terms:
        look: dict[str, Any] = {"color": KINDS[term], "lw": 0, "label": NAMES[term]}
        for base, part in ((above, values[term].clip(0)), (below, values[term].clip(None, 0))):
            if bars:
                axes.bar(x, part, width, base.copy(), **look)
            else:
                axes.fill_between(x, base.copy(), base + part, **look)
            base += part.to_numpy()
    if total == "epistemic" or below.any():
        line = {"ls": "none", "marker": "o", "ms": 3} if bars else {"lw": 1.2}
        axes.plot(x, values[total], color=INK, label=f"their sum ({total})", **line)
        axes.axhline(0, color=GREY, lw=0.8)
    near = inside if inside.any() else ~inside
    top = min(above.max() * 1.05, above[near].max() * 2.5)
    if np.isfinite(top) and top > 0:
        axes.set_ylim(max(below.min() * 1.05, min(below[near].min() * 1.05, -top)), top)
    axes.set_ylabel(measure_label(fit))
    frame_along(axes, fit, grid)
