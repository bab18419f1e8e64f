"""Plots of where and how an ensemble is wrong."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqzoo.api.blend import one_model
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError
from uqzoo.data.columns import Input
from uqzoo.diagnostics.plots import grids, maps, predictions, style
from uqzoo.diagnostics.plots.predictions import target_label
from uqzoo.diagnostics.plots.style import GREY, INK, KINDS, SERIES, plain, styled, tint
from uqzoo.validation.baselines import centres
from uqzoo.validation.censored_values import possible_values
from uqzoo.validation.holdout import HeldOut

_DASHES = ("solid", "dashed", "dotted", "dashdot")


def is_ensemble(fit: Predictor) -> bool:
    """Whether the fit has simpler fits nested in it, against which it measures a bias."""
    return isinstance(fit, Fit) and bool(fit.nested)


@styled
def plot_bias(fit: Fit, column: str | None = None) -> Figure:
    """The ensemble's bias in its mean, and in the size and skew of its noise, with 90% intervals.

    Parameters
    ----------
    fit
        A BNE's fit.
    column
        The input to plot along. By default, the one that moves the prediction most.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_bias
    >>> from uqzoo.models import BNE
    >>> table = X.assign(guess=4 * X["x"] - 3)
    >>> ensemble = BNE(members="guess", warp=False).fit(table, y, method="exact", seed=0)
    >>> figure = plot_bias(ensemble, "x")
    """
    fit = one_model(fit, "bias")
    _need_ensemble(fit)
    grid = grids.grid(fit, grids.find_column(fit, column))
    bias = _bias(fit, *grid.columns)
    x = predictions.positions(grid)
    joined = grids.is_continuous(grid.columns[0]) and not grid.scattered
    figure, rows = style.panels(3, 1, 5.0, sharex=True)
    mean_title = f"mean of {target_label(fit, modelled=True)}, less the ensemble's"
    panels = [
        ("mean", "structural_mean", 0, mean_title),
        ("sd_ratio", "structural_shape", 1, "noise's sd, over the constant one"),
        ("skewness", "structural_shape", 0, "noise's skewness"),
    ]
    for axes, (name, kind, unbiased, title) in zip(rows[:, 0], panels, strict=True):
        ends = (bias[f"{name}_lower"], bias[f"{name}_upper"])
        colour = tint(KINDS[kind], 0.4)
        if joined:
            axes.fill_between(x, *ends, color=colour, lw=0)
            axes.plot(x, bias[name], color=INK, lw=1.2)
        else:
            predictions.strokes(axes, x, *ends, color=colour, lw=2 if len(x) > 20 else 8)
            style.dots(axes, x, bias[name])
        axes.axhline(unbiased, color=GREY, lw=1, ls="dashed", label="no bias")
        predictions.frame_along(axes, fit, grid)
        axes.set_title(title)
        axes.label_outer()
    return style.finish(figure, fit)


@styled
def plot_bias_map(
    fit: Fit, columns: tuple[str, str] | None = None, *, ax: Axes | None = None
) -> Figure:
    """The bias of a BNE's ensemble in its mean, over two inputs.

    Parameters
    ----------
    fit
        A BNE's fit.
    columns
        Two inputs that hold numbers or dates. By default, the two that move the prediction most.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_bias_map
    >>> from uqzoo.models import BNE
    >>> table = X.assign(guess=4 * X["x"] - 3)
    >>> ensemble = BNE(members="guess", warp=False).fit(table, y, method="exact", seed=0)
    >>> figure = plot_bias_map(ensemble, ("x", "z"))
    """
    fit = one_model(fit, "bias")
    _need_ensemble(fit)
    grid = maps.plane(fit, columns)
    label = f"mean of {target_label(fit, modelled=True)}, less the ensemble's"
    values = _bias(fit, *grid.columns)["mean"].values
    figure = maps.draw_map(fit, grid, values, KINDS["structural_mean"], label, ax=ax)
    return style.finish(figure, fit, ax=ax)


@styled
def plot_warp(fit: Fit, X: Any = None, *, ax: Axes | None = None) -> Figure:
    """The learnt G against the identity, with 90% intervals.

    Parameters
    ----------
    fit
        A BNE's fit.
    X
        A few rows. By default, three training rows spread along the most important input.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_warp
    >>> from uqzoo.models import BNE
    >>> table = X.assign(guess=4 * X["x"] - 3)
    >>> ensemble = BNE(members="guess").fit(table, y, seed=0)
    >>> figure = plot_warp(ensemble)
    """
    fit = one_model(fit, "warp")
    _need_ensemble(fit)
    rows, labels = _few_rows(fit, X)
    warp = fit.warp(rows)
    figure, axes = style.canvas(3.9, ax=ax)
    for index, label in enumerate(labels):
        one = warp.isel(obs=index)
        look = _look(index)
        ends = one["G_lower"], one["G_upper"]
        axes.fill_between(one["u"], *ends, color=look["color"], alpha=0.15, lw=0)
        axes.plot(one["u"], one["G"], label=label, **look)
    axes.plot([0, 1], [0, 1], color=INK, lw=0.7, label="identity")
    axes.set(xlabel="u: probability under Gaussian noise", ylabel="G(u)", xlim=(0, 1), ylim=(0, 1))
    return style.finish(figure, fit, 2, ax=ax)


@styled
def plot_densities(fit: Predictor, X: Any = None, *, ax: Axes | None = None) -> Figure:
    """The predictive density at a few rows.

    Parameters
    ----------
    fit
        A fit or a blend, in regression.
    X
        A few rows. By default, three training rows spread along the most important input.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_densities
    >>> figure = plot_densities(fit, X_new)
    """
    if fit.classes:
        raise InputError("Classes have no density. Use plot_fit, for their probabilities.")
    rows, labels = _few_rows(fit, X)
    predictive = fit.predict(rows, progress=False)
    predictive = replace(predictive, censored=None)
    support = predictive.support
    y = np.linspace(*predictive.interval(0.998), 200)
    densities = predictive.pdf(support.record(y)) / (support.step or 1.0)
    masses = []
    if not support.step:  # a continuous y has a point mass at each bound
        masses = [(end, predictive.pdf(end)) for end in support.bounds]
    densities[np.isin(y, [end for end, _ in masses])] = np.nan
    figure, axes = style.canvas(ax=ax)
    for index, (label, density) in enumerate(zip(labels, densities.T, strict=True)):
        look = _look(index)
        label += "".join(f" ({mass[index]:.0%} at {end:g})" for end, mass in masses)
        axes.fill_between(y[:, index], density, color=look["color"], alpha=0.12, lw=0)
        axes.plot(y[:, index], density, label=label, **look)
    axes.set(xlabel=target_label(fit), ylabel="density", ylim=(0, None))
    return style.finish(figure, fit, 1 if masses else 2, ax=ax)


def member_scores(fit: Predictor, held: HeldOut, name: str) -> pd.DataFrame:
    """The errors of each member, of their mean, and of the fit on rows that it has not seen."""
    members = held.X[list(grids.members(fit))].astype(float)
    predictions = np.column_stack([members, members.mean(axis=1), centres(held)]).T
    errors = predictions[:, :, None] - possible_values(held.predictive, held.y.to_numpy(float))
    scores = {
        "RMSE": np.sqrt((errors**2).mean(axis=(1, 2))),
        "mean absolute error": np.abs(errors).mean(axis=(1, 2)),
        "mean error": errors.mean(axis=(1, 2)),
    }
    return pd.DataFrame(scores, [*members.columns, "mean of the members", name])


@grids.per_fit
def _bias(fit: Fit, *columns: Input) -> xr.Dataset:
    return fit.bias(grids.grid(fit, *columns).rows)


def _few_rows(fit: Predictor, X: Any) -> tuple[pd.DataFrame, list[str]]:
    """The rows of X, or else three training rows, and a label for each."""
    column = grids.find_column(fit, None)
    schema = fit.data.schema
    if X is None:
        order = np.argsort(grids.position(column, fit.X), kind="stable")
        rows = fit.X.iloc[order[(len(order) * np.array([0.15, 0.5, 0.85])).astype(int)]]
    else:
        rows = schema.decode(schema.encode(X))
    if not 0 < len(rows) <= len(SERIES):
        raise InputError(f"X has {len(rows)} rows. Give from 1 to {len(SERIES)}.")
    form = {"number": "{:.4g}", "date": "{:%Y-%m-%d}"}.get(column.kind, "{}")
    name = plain(column.name, 10)
    labels = [f"{name} = {plain(form.format(value), 10)}" for value in rows[column.name]]
    if len(set(labels)) < len(labels):
        labels = [f"{label} ({index + 1})" for index, label in enumerate(labels)]
    for index in np.flatnonzero(fit.outside(rows)):
        labels[index] += ", outside"
    return rows, labels


def _look(index: int) -> dict[str, Any]:
    return {"color": SERIES[index], "ls": _DASHES[index % len(_DASHES)]}


def _need_ensemble(fit: Predictor) -> None:
    if not is_ensemble(fit):
        raise InputError("This fit has no ensemble to correct. Give a BNE's fit, with δ or G.")
