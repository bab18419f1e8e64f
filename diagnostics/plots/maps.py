"""Plots over two inputs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, check_choice
from uqzoo.diagnostics.plots import grids, style
from uqzoo.diagnostics.plots.grids import Grid
from uqzoo.diagnostics.plots.predictions import NAMES, measure_label
from uqzoo.diagnostics.plots.style import GREY, INK, KINDS, MARKERS, SERIES, plain, styled

#: Height and width in inches. Three maps have to be legible side by side.
_SIZE = (3.8, 4.3)


@styled
def plot_decision_regions(
    fit: Predictor, columns: tuple[str, str] | None = None, *, ax: Axes | None = None
) -> Figure:
    """The most probable class over two inputs, with the training rows.

    Parameters
    ----------
    fit
        A fit or a blend, of classes.
    columns
        Two inputs that hold numbers or dates. By default, the two that move the prediction most.
        Other inputs stay at those of a central training row.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_decision_regions
    >>> from uqzoo.models import MLE
    >>> figure = plot_decision_regions(MLE().fit(X, labels, seed=0))
    """
    if not fit.classes:
        raise InputError("Decision regions are for classes. Use plot_fit or plot_uncertainty_map.")
    grid = plane(fit, columns)
    figure, axes = style.canvas(*_SIZE, ax=ax)
    proba = grid.values[list(range(len(fit.classes)))].to_numpy()
    chosen = grids.some(len(fit.data))
    x, y = (grids.position(column, fit.X.iloc[chosen]) for column in grid.columns)
    for index, label in enumerate(fit.classes):
        colour = SERIES[index % len(SERIES)]
        margin = proba[:, index] - np.delete(proba, index, axis=1).max(axis=1)
        if margin.max() > 0:
            shade = ListedColormap([style.tint(colour, 0.25)])
            axes.contourf(*_mesh(grid, margin), levels=[0, 2], cmap=shade)
        rows = fit.data.observed[chosen] == index
        marker = MARKERS[(index + index // len(SERIES)) % len(MARKERS)]
        name = plain(label, 14) if index < 11 else None
        style.dots(axes, x[rows], y[rows], color=colour, marker=marker, ms=4, alpha=0.9, label=name)
    _frame(axes, grid)
    return style.finish(figure, fit, 2 if len(fit.classes) < 6 else 3, ax=ax)


@styled
def plot_uncertainty_map(
    fit: Predictor,
    part: str = "epistemic",
    columns: tuple[str, str] | None = None,
    *,
    ax: Axes | None = None,
) -> Figure:
    """One part of the uncertainty over two inputs.

    Parameters
    ----------
    fit
        A fit or a blend.
    part
        `"aleatoric"`, `"epistemic"`, or any part of that which the fit's `decompose` gives.
    columns
        As in `plot_decision_regions`.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_uncertainty_map
    >>> figure = plot_uncertainty_map(fit, "epistemic", ("x", "z"))
    """
    grid = plane(fit, columns)
    check_choice("part", part, [name for name in NAMES if name in grid.values])
    values = grid.values[part].to_numpy()
    figure = draw_map(fit, grid, values, KINDS[part], measure_label(fit), ax=ax)
    (ax or figure.axes[0]).set_title(NAMES[part])
    return style.finish(figure, fit, ax=ax)


def plane(fit: Predictor, names: tuple[str, str] | None) -> Grid:
    """The fit over the two inputs of a map."""
    columns = grids.plane_columns(fit, names)
    if not columns:
        raise InputError("A map needs two inputs that hold numbers or dates. Use plot_fit.")
    return grids.grid(fit, *columns)


def draw_map(
    fit: Predictor, grid: Grid, values: Array, colour: str, label: str, ax: Axes | None = None
) -> Figure:
    """Values over a grid's two inputs: white at zero, `colour` above and grey below."""
    figure, axes = style.canvas(*_SIZE, ax=ax)
    top = float(np.quantile(np.abs(values), 0.98)) or 1.0
    signed = bool(values.min() < -0.01 * top)
    steps = MaxNLocator(8, symmetric=signed).tick_values(-top if signed else 0, top)
    look: dict[str, Any] = {
        "cmap": style.ramp(colour, signed),
        "norm": Normalize(steps[0], steps[-1]),
    }
    extend = "both" if signed else "max"
    if grid.observed is None:
        shown = values if signed else np.maximum(values, 0)
        drawn: Any = axes.contourf(*_mesh(grid, shown), levels=steps, extend=extend, **look)
        rows = fit.X.iloc[grids.some(len(fit.data), 200)]
        style.dots(axes, *(grids.position(c, rows) for c in grid.columns), ms=2, alpha=0.5)
    else:
        edge: dict[str, Any] = {"edgecolors": GREY, "linewidths": 0.3}
        drawn = axes.scatter(grid.position(0), grid.position(1), 24, values, **look, **edge)
    figure.colorbar(drawn, label=label, extend=extend).outline.set_visible(False)
    _frame(axes, grid)
    return figure


def _mesh(grid: Grid, values: Array) -> tuple[Array, Array, Array]:
    x, y = (np.unique(grid.position(axis)) for axis in (0, 1))
    return x, y, values.reshape(len(x), len(y)).T


def _frame(axes: Axes, grid: Grid) -> None:
    axes.set(xlabel=plain(grid.columns[0].name), ylabel=plain(grid.columns[1].name, 30))
    outside = grid.values["outside"].to_numpy()
    if grid.observed is None and outside.all():
        axes.set_title("all outside the data", loc="right")
    elif grid.observed is None and outside.any():
        look: dict[str, Any] = {"colors": INK, "linewidths": 0.8, "linestyles": "dashed"}
        axes.contour(*_mesh(grid, outside.astype(float)), levels=[0.5], **look)
        axes.add_line(Line2D([], [], color=INK, lw=0.8, ls="dashed", label="edge of the data"))
