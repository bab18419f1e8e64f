"""Permutation importance, Sobol indices, accumulated local effects, and linear coefficients."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.data.columns import Input
from uqzoo.diagnostics.plots import grids, style
from uqzoo.diagnostics.plots.predictions import target_label
from uqzoo.diagnostics.plots.style import GREY, INK, KINDS, SERIES, plain, styled, tint

_BINS = 12
_ROWS_PER_BIN = 6
_DRAWS = 200
_MOST_BARS = 12


@styled
def plot_sensitivity(table: pd.DataFrame) -> Figure:
    """Sobol indices or permutation importance, with intervals, from `fit.sensitivity`."""
    kinds = [kind for kind in ("total", "first", "worth") if kind in table]
    if not kinds:
        raise InputError("Give plot_sensitivity the table from fit.sensitivity().")
    shown = table.sort_values(kinds[0], ascending=False, kind="stable").head(_MOST_BARS)
    figure, axes = style.canvas(1.3 + 0.22 * len(kinds) * len(shown))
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
    style.legend(figure)
    if table.attrs.get("problems"):
        style.caution(figure, "This fit or its score failed a check, so these numbers may be off.")
    return figure


def _probes(fit: Predictor, column: Input) -> tuple[pd.DataFrame, list[object]]:
    """Training rows moved along one input, and the values that they are moved to.

    For a number these are pairs at the edges of the row's own bin, and for labels each level.
    """
    X = fit.X[fit.X[column.name].notna()]
    rng = np.random.default_rng(0)
    if not grids.is_continuous(column):
        levels = list(X[column.name].value_counts().index[: grids.MOST_LEVELS])
        rows = X.iloc[rng.integers(len(X), size=2 * _ROWS_PER_BIN)]
        return pd.concat([rows.assign(**{column.name: level}) for level in levels]), levels
    values = X[column.name]
    edges = list(values.quantile(np.linspace(0, 1, _BINS + 1), interpolation="nearest").unique())
    pieces = []
    for low, high in pairwise(edges):
        rows = X.iloc[rng.choice(np.flatnonzero(values.between(low, high)), _ROWS_PER_BIN)]
        pieces += [grids.moved(fit, rows, {column.name: edge}) for edge in (low, high)]
    return pd.concat(pieces), edges


@grids.per_fit
def local_effects(fit: Predictor, names: tuple[str, ...]) -> dict[str, tuple[list[object], Array]]:
    """By input: some values, and draws x values x outputs of its accumulated local effect."""
    columns = [grids.find_column(fit, name) for name in names]
    probes = [_probes(fit, column) for column in columns]
    all_rows = pd.concat([rows for rows, _ in probes])
    draws = fit.model_average.sketch().function_draws(all_rows, _DRAWS, 0)
    if fit.data.schema.logged:
        draws = np.log(draws)
    draws = draws.reshape(_DRAWS, len(all_rows), -1)
    ends = np.cumsum([len(rows) for rows, _ in probes])
    by_column = np.split(draws, ends[:-1], axis=1)
    found = {}
    for column, (_, values), own in zip(columns, probes, by_column, strict=True):
        # Draws x bins x a bin's two edges x rows x outputs. A level's rows fill both edges.
        own = own.reshape(_DRAWS, -1, 2, _ROWS_PER_BIN, own.shape[2])
        if grids.is_continuous(column):
            steps = (own[:, :, 1] - own[:, :, 0]).mean(axis=2)
            effect = np.concatenate([np.zeros_like(steps[:, :1]), steps.cumsum(axis=1)], axis=1)
        else:
            effect = own.mean(axis=(2, 3))
        found[column.name] = values, effect - effect.mean(axis=1, keepdims=True)
    return found


@styled
def plot_input_effect(
    fit: Predictor, column: str | None = None, among: Sequence[str] = ()
) -> Figure:
    """The accumulated local effect (ALE) of one input, with a 90% band.

    It adds up small changes at rows that really occur (Apley and Zhu, 2020), so it holds where
    inputs are correlated. It describes the model, and says nothing of causes.

    Parameters
    ----------
    fit
        A fit or a blend.
    column
        The input. By default, the one that moves the prediction most.
    among
        Other inputs that will be plotted too, which is quicker when they are drawn together.
    """
    own = grids.find_column(fit, column)
    if fit.X[own.name].nunique() < 2:
        raise InputError(f"{own.name!r} is constant, so it has no effect. Choose another input.")
    together = tuple(among) if own.name in among else (own.name,)
    values, draws = local_effects(fit, together)[own.name]
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    figure, axes = style.canvas(3.0)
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
    return style.finish(figure, fit)


def coefficients(fit: Predictor) -> pd.DataFrame | None:
    """A linear fit's slopes with 90% intervals, the largest standardised one first. Or None."""
    if not (
        isinstance(fit, Fit)
        and "w" in fit.posterior.draws
        and "term" in fit.trace["posterior"].dims
    ):
        return None
    draws = fit.posterior.draws["w"]
    features = fit.data.schema.features
    if list(fit.trace["posterior"]["term"].values[1:]) != features:
        return None
    slopes = draws[:, 1:].reshape(len(draws), -1)
    later = fit.classes[1:] if draws.ndim == 3 else [None]
    names = [n if c is None else f"{n}: {c}" for n in features for c in later]
    ends = np.quantile(slopes, [0.5, 0.05, 0.95], axis=0)
    table = pd.DataFrame(ends.T, pd.Index(names, name="input"), ["per unit", "5%", "95%"])
    standardised = np.abs(table["per unit"].to_numpy()) * np.repeat(
        fit.data.x.std(axis=0), len(later)
    )
    return table.iloc[np.argsort(-standardised, kind="stable")]
