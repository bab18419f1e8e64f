"""Plots of an additive model's terms."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, check_choice
from uqzoo.data.columns import Input
from uqzoo.data.grouping import Grouping
from uqzoo.diagnostics.plots import grids, style
from uqzoo.diagnostics.plots.random_effects import function_label
from uqzoo.diagnostics.plots.style import GREY, INK, KINDS, SERIES, plain, styled, tint
from uqzoo.posterior.by_term import term_draws, with_terms

_DRAWS = 400
_POINTS = 80
_PLANE = 30
_MOST_LINES = 40
_MOST_BARS = 12
_BLUE = KINDS["epistemic"]


def terms_of(fit: Predictor) -> dict[str, Any]:
    """By name, each term's kind and columns. Only an additive fit has any."""
    only = fit.model_average.only
    return {} if only is None else dict(only.model.terms(only.data))


@grids.per_fit
def at_training_rows(fit: Predictor) -> tuple[pd.DataFrame, dict[str, Array], Array]:
    """Some training rows, each term's draws there, and the residuals on the function's scale.

    Under a link they are working residuals. Classes and censored rows have none, which is NaN.
    """
    posterior = with_terms(fit.model_average)
    data = posterior.data.take(grids.some(len(posterior.data)))
    X = data.schema.decode(data)
    drawn = term_draws(posterior, data, _DRAWS)
    if data.n_classes:
        return X, drawn, np.full(len(data), np.nan)
    link = data.schema.observation.link
    if link == "identity":
        residuals = data.y - sum(values.mean(axis=1) for values in drawn.values())
    else:
        mean = fit.predict(X, progress=False).mean()
        slope = mean if link == "log" else mean * (1 - mean / np.maximum(data.trials, 1))
        residuals = (data.observed - mean) / np.where(slope > 0, slope, np.nan)
    return X, drawn, np.where(data.censored == 0, residuals, np.nan)


def sizes(fit: Predictor) -> pd.Series:
    """How far each term moves the function, as the sd of its mean over the rows, largest first."""
    drawn = at_training_rows(fit)[1]
    names = [name for name in terms_of(fit) if name != "intercept"]
    spread = {name: np.sqrt(drawn[name].mean(axis=1).var(axis=0).sum()) for name in names}
    return pd.Series(spread, dtype=float).sort_values(ascending=False, kind="stable")


def axes_of(fit: Predictor, term: str) -> list[Input]:
    """The inputs along which `plot_term` draws a term, numbers first. Empty if it cannot."""
    info = terms_of(fit)[term]
    inputs = {column.name: column for column in fit.data.schema.columns}
    names = list(dict.fromkeys(info.columns))
    if info.kind == "group":
        own = info.columns[: -len(grouping_of(fit, term).columns)]
        slopes = [inputs[name] for name in own if grids.is_continuous(inputs[name])]
        return slopes[:1] if fit.data.n_logits <= 2 else []
    most = 1 if fit.data.n_logits > 2 else 2
    if info.kind not in ("fixed", "smooth", "label") or len(names) > most:
        return []
    schema = fit.data.schema
    if term in schema.features[len(schema.sources) :]:  # it marks the rows with an empty cell
        return []
    return sorted((inputs[name] for name in names), key=lambda c: not grids.is_continuous(c))


@styled
def plot_term(fit: Predictor, term: str | None = None, *, ax: Axes | None = None) -> Figure:
    """One term of an additive fit, with its 90% band and the partial residuals.

    Labels are points with intervals, and a term of two numbers is a map. Slopes by group are drawn
    as each group's line, which includes the intercept and the common term of that input.

    Parameters
    ----------
    fit
        A fit of `Additive`.
    term
        Its name, as `decompose_terms` lists it. By default, the largest that can be drawn.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_term
    >>> from uqzoo.models import Additive
    >>> figure = plot_term(Additive("s(x) + z").fit(X, y, seed=0), "s(x)")
    """
    with_terms(fit.model_average)
    if term is None:
        term = next((name for name in sizes(fit).index if axes_of(fit, name)), "intercept")
    check_choice("term", term, dict.fromkeys(["intercept", *terms_of(fit)]))
    if term == "intercept" or not (columns := axes_of(fit, term)):
        raise InputError(
            f"The term {term!r} has no curve, points or map. Use coefficients() or plot_effects."
        )
    figure, axes = style.canvas(ax=ax)
    axes.set(xlabel=plain(columns[0].name), ylabel=f"effect on {function_label(fit)}")
    continuous = sum(map(grids.is_continuous, columns))
    if terms_of(fit)[term].kind == "group":
        _group_lines(axes, fit, term, columns[0])
    elif continuous == 2:
        _map(axes, fit, term, columns)
    else:
        _curves_or_points(axes, fit, term, columns)
    return style.finish(figure, fit, ax=ax)


def _values_of(fit: Predictor, column: Input, points: int) -> Any:
    """Its levels or, for a number, points over its range in training."""
    seen = fit.model_average.X[column.name].dropna()
    if not grids.is_continuous(column):
        common = {*seen.value_counts().index[: 2 * grids.MOST_LEVELS]}
        return [level for level in grids.levels(column) if level in common]
    if column.kind == "date":
        return pd.date_range(seen.min(), seen.max(), periods=points)
    return np.linspace(seen.min(), seen.max(), points)


def _drawn_at(fit: Predictor, changes: pd.DataFrame) -> dict[str, Array]:
    """Each term's draws at a central row with these values."""
    rows = grids.typical_row(fit).iloc[[0] * len(changes)].reset_index(drop=True)
    rows[list(changes.columns)] = changes.reset_index(drop=True)
    posterior = with_terms(fit.model_average)
    return term_draws(posterior, posterior.data.schema.encode(rows), _DRAWS)


def _grid(fit: Predictor, columns: list[Input], points: int) -> pd.DataFrame:
    values = [_values_of(fit, column, points) for column in columns]
    return pd.DataFrame(list(product(*values)), columns=[column.name for column in columns])


def _curves_or_points(axes: Axes, fit: Predictor, term: str, columns: list[Input]) -> None:
    """One series, or else one for each class or for each level of a second column."""
    first = columns[0]
    grid = _grid(fit, columns, _POINTS)
    values = _drawn_at(fit, grid)[term]
    X, drawn, residuals = at_training_rows(fit)
    partial = drawn[term].mean(axis=1) + residuals if values.ndim == 2 else residuals
    every = np.ones(len(grid), bool)
    if values.ndim == 3:
        series = [(label, every, values[..., k], X[:0]) for k, label in enumerate(fit.classes)]
    elif len(columns) == 2:
        by = columns[1].name
        series = [(v, grid[by] == v, values, X[X[by] == v]) for v in grid[by].unique()]
    else:
        series = [(None, every, values, X)]
    shown = series[: len(SERIES)]
    if len(shown) < len(series):
        axes.set_title(f"the first {len(shown)} of {len(series)}", loc="right")
    levels = pd.Index(grid[first.name].unique())
    rng = np.random.default_rng(0)
    ends = []
    for place, (label, chosen, own, rows) in enumerate(shown):
        colour = _BLUE if label is None else SERIES[place]
        name = None if label is None else plain(label, 14)
        low, high = np.quantile(own[chosen], [0.05, 0.95], axis=1)
        ends += [low.min(), high.max()]
        rows = rows[rows[first.name].notna()]
        if grids.is_continuous(first):
            x, at = (grids.position(first, table) for table in (grid[chosen], rows))
            band = None if name else "90% band"
            axes.fill_between(x, low, high, color=colour, alpha=0.25, lw=0, label=band, zorder=3)
            axes.plot(x, own[chosen].mean(axis=1), color=colour, label=name, zorder=4)
        else:
            width = 0.6 / len(shown)
            x = np.arange(len(levels)) + width * (place - (len(shown) - 1) / 2)
            rows = rows[rows[first.name].isin(levels)]
            at = x[levels.get_indexer(rows[first.name])] + width * rng.uniform(-0.4, 0.4, len(rows))
            axes.vlines(x, low, high, color=colour, lw=2, zorder=3, label=name or "90% interval")
            axes.plot(x, own[chosen].mean(axis=1), "o", color=colour, ms=5, zorder=4)
            style.label_ticks(axes, levels)
        if np.isfinite(partial[rows.index]).any():
            look = {"color": colour} if name else {"color": GREY, "label": "partial residuals"}
            style.dots(axes, at, partial[rows.index], alpha=0.45, **look)
    axes.axhline(0, color=GREY, lw=0.8)
    if fit.classes and grids.is_continuous(first):
        rug = grids.position(first, X.dropna(subset=first.name))
        axes.plot(rug, np.full(len(rug), 0.02), "|", c=GREY, transform=axes.get_xaxis_transform())
    _without_outliers(axes, ends, partial)


def _without_outliers(axes: Axes, ends: list[float], partial: Array) -> None:
    """A few far residuals, as working ones often are, would flatten the term."""
    if np.isfinite(partial).any():
        low, high = np.nanquantile(partial, [0.025, 0.975])
        reach = 0.5 * (high - low)
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, min(low, *ends) - reach), min(top, max(high, *ends) + reach))


def _map(axes: Axes, fit: Predictor, term: str, columns: list[Input]) -> None:
    grid = _grid(fit, columns, _PLANE)
    values = _drawn_at(fit, grid)[term].reshape(_PLANE, _PLANE, -1)
    x, y = (grids.position(column, grid).reshape(_PLANE, _PLANE) for column in columns)
    mean = values.mean(axis=2)
    top = float(np.abs(mean).max()) or 1.0
    steps = MaxNLocator(10, symmetric=True).tick_values(-top, top)
    ramp = style.ramp(_BLUE, signed=True)
    filled = axes.contourf(x, y, mean, steps, cmap=ramp, norm=Normalize(steps[0], steps[-1]))
    axes.figure.colorbar(filled, ax=axes, label=axes.get_ylabel()).outline.set_visible(False)
    look: dict[str, Any] = {"linewidths": 0.8, "linestyles": "dashed"}
    lines = axes.contour(x, y, values.std(axis=2), 3, colors=KINDS["aleatoric"], **look)
    axes.clabel(lines, fmt=lambda sd: f"sd {sd:.2g}", fontsize=8)
    X = at_training_rows(fit)[0].dropna(subset=[column.name for column in columns])
    style.dots(axes, *(grids.position(column, X) for column in columns), ms=2, alpha=0.5)
    axes.set_ylabel(plain(columns[1].name, 30))


def grouping_of(fit: Predictor, term: str) -> Grouping:
    """The groups by which a term differs."""
    grouped = [name for name, info in terms_of(fit).items() if info.kind == "group"]
    return fit.data.schema.effects[grouped.index(term)]


def _group_lines(axes: Axes, fit: Predictor, term: str, column: Input) -> None:
    grouping = grouping_of(fit, term)
    terms = terms_of(fit)
    common = ["intercept"] + [
        name
        for name, info in terms.items()
        if info.kind in ("fixed", "smooth") and {*info.columns} == {column.name}
    ]
    X, drawn, residuals = at_training_rows(fit)
    shown = X[list(grouping.columns)].drop_duplicates().iloc[:_MOST_LINES]
    along = _grid(fit, [column], 20)
    values = _drawn_at(fit, shown.drop(columns=column.name, errors="ignore").merge(along, "cross"))
    average = np.sum([values[name][: len(along)] for name in common], axis=0)
    lines = average.mean(axis=1) + values[term].mean(axis=1).reshape(len(shown), -1)
    x = grids.position(column, along)
    partial = residuals + sum(drawn[name].mean(axis=1) for name in (*common, term))
    if np.isfinite(partial).any():
        style.dots(axes, grids.position(column, X), partial, color=GREY, alpha=0.4)
    some = f"{len(shown)} of {len(grouping.levels):,}" * (len(shown) < len(grouping.levels))
    first, *_ = axes.plot(x, lines.T, color=INK, lw=0.7, alpha=0.7)
    first.set_label(f"{some or 'each'} {plain(grouping.title, 16)}")
    low, high = np.quantile(average, [0.05, 0.95], axis=1)
    axes.fill_between(x, low, high, color=_BLUE, alpha=0.3, lw=0, zorder=3, label="90% band")
    axes.plot(x, average.mean(axis=1), color=_BLUE, lw=2, zorder=4, label="average")
    axes.set_ylabel(function_label(fit))
    _without_outliers(axes, [lines.min(), lines.max()], partial)


@styled
def plot_term_variances(fit: Predictor, X: Any = None, *, ax: Axes | None = None) -> Figure:
    """Each term's part in the epistemic variance, and what they share, averaged over rows.

    Parameters
    ----------
    fit
        A fit of `Additive`.
    X
        The rows. By default, some of those of training.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_term_variances
    >>> from uqzoo.models import Additive
    >>> figure = plot_term_variances(Additive("s(x) + z").fit(X, y, seed=0), X_new)
    """
    parts = fit.decompose_terms(at_training_rows(fit)[0] if X is None else X).mean("obs")
    own = parts["variance"].to_series().sort_values(ascending=False)
    bars = list(own.iloc[:_MOST_BARS].items())
    if len(own) > _MOST_BARS:
        bars.append((f"{len(own) - _MOST_BARS} more terms", own.iloc[_MOST_BARS:].sum()))
    colours: list[Any] = [tint(_BLUE, 0.55)] * len(bars) + [GREY, _BLUE]
    bars += [("(shared)", float(parts["shared"])), ("(total)", float(parts["total"]))]
    figure, axes = style.canvas(1.2 + 0.24 * len(bars), ax=ax)
    axes.barh(range(len(bars)), [value for _, value in bars], color=colours)
    axes.axvline(0, color=GREY, lw=0.8)
    style.label_rows(axes, [name for name, _ in bars])
    axes.set_xlabel(f"variance of {function_label(fit)}")
    return style.finish(figure, fit, ax=ax)
