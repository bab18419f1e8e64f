"""Plots in time: a forecast's fan, and a trend and its seasons apart."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array, some_rows
from uqzoo.base.errors import InputError, check_choice, listed
from uqzoo.base.labels import positions
from uqzoo.data.future import following
from uqzoo.data.series import clocked
from uqzoo.diagnostics.plots import style
from uqzoo.diagnostics.plots.random_effects import function_label
from uqzoo.diagnostics.plots.style import GREY, INK, KINDS, plain, styled, tint
from uqzoo.posterior.by_term import term_draws
from uqzoo.posterior.timeline import rows_ahead, timeline_of
from uqzoo.predictive.distribution import Predictive, some_of
from uqzoo.validation.schemes import HeldOut

_BLUE = KINDS["epistemic"]
#: By the probability of each of a fan's intervals, the strength of its colour.
_FAN = {0.9: 0.22, 0.5: 0.5}
_DRAWS = 300
_MOST_POINTS = 600
#: The past is drawn for this many times as long as the forecast.
_PAST = 3
_TURNS = 3


@styled
def plot_forecast(
    fit: Predictor,
    steps: int | None = 12,
    X: Any = None,
    *,
    series: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """The latest rows, and the forecast's median with its 50% and 90% intervals.

    Parameters
    ----------
    fit
        A fit or a blend, in regression.
    steps, X
        As for `Fit.forecast`.
    series
        Which to draw, if the table holds several. By default, the first.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_forecast
    >>> from uqzoo.models import Additive
    >>> series = Additive("trend(month) + season(month)").fit(months, sales, seed=0)
    >>> figure = plot_forecast(series, 24)
    """
    if fit.classes:
        raise InputError("Classes have no fan. Plot the probabilities in forecast(steps).table.")
    time = timeline_of(fit.model_average).time
    rows = rows_ahead(fit.model_average, steps, X)
    rows = rows[in_series(fit, rows, series)]
    figure, axes = style.canvas(ax=ax)
    _past(axes, fit, series, _PAST * rows[time].nunique())
    _fan(axes, rows[time], fit.predict(rows, progress=False))
    return style.finish(figure, fit, 4, ax)


@styled
def plot_past_forecasts(fit: Predictor, held: HeldOut, series: Any = None) -> Figure:
    """The forecast of each stretch that was held out, beside what happened."""
    time = timeline_of(fit.model_average).time
    own = np.flatnonzero(in_series(fit, held.X, series))
    if not len(own):
        raise InputError("No row of this series was held out.")
    held = held.take(own[some_rows(len(own), _MOST_POINTS)])
    figure, axes = style.canvas()
    every = fit.model_average.X[time]
    _past(axes, fit, series, int(1.4 * every[every >= held.X[time].min()].nunique()))
    stretches = np.zeros(len(held)) if held.scheme.is_test else held.groups
    for index in held.X.groupby(stretches).indices.values():
        _fan(axes, held.X[time].iloc[index], some_of(held.predictive, index))
    if held.scheme.is_test:
        style.dots(axes, _on_axis(held.X[time]), held.y)
    return style.finish(figure, fit, 4)


@styled
def plot_trend(
    fit: Predictor, steps: int = 0, *, series: Any = None, ax: Axes | None = None
) -> Figure:
    """The level of a fit with a trend, its 90% band, and the rows less all other terms.

    Parameters
    ----------
    fit
        A fit of `Additive` with `trend()`, or a blend that has one.
    steps
        How far to carry it on beyond the rows.
    series
        Which to draw, if the table holds several. By default, the first.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_trend
    >>> from uqzoo.models import Additive
    >>> series = Additive("trend(month) + season(month)").fit(months, sales, seed=0)
    >>> figure = plot_trend(series, 12)
    """
    own = with_terms_in_time(fit, "trend")
    time, keys = timeline_of(own.model_average)
    terms = own.model.terms(own.posterior.data)
    names = [
        name
        for name, term in terms.items()
        if term.kind == "trend" or (term.kind == "group" and {*term.columns} <= {*keys})
    ]
    X = own.model_average.X
    index = np.flatnonzero(in_series(own, X, series))
    index = index[some_rows(len(index), _MOST_POINTS)]
    rows = X.iloc[index]
    if steps:
        later = following(X[time], steps)
        rows = pd.concat([rows, rows.iloc[[-1] * steps].assign(**{time: later})])
    drawn = _drawn(own, rows)
    level = np.sum([drawn[name] for name in ("intercept", *names)], axis=0)
    figure, axes = style.canvas(ax=ax)
    if not own.classes and own.data.schema.observation.link == "identity":
        rest = [name for name in drawn if name not in terms or terms[name].kind != "ar"]
        others = (np.sum([drawn[name] for name in rest], axis=0) - level).mean(axis=1)[: len(index)]
        label = "rows, less other terms" if len(rest) > len(names) + 1 else "rows"
        at = _on_axis(X[time].iloc[index])
        style.dots(axes, at, own.data.y[index] - others, color=GREY, label=label)
    _band(axes, rows[time], level, "trend")
    _label(axes, own, series, function_label(own))
    return style.finish(figure, fit, ax=ax)


@styled
def plot_season(
    fit: Predictor, term: str | None = None, *, series: Any = None, ax: Axes | None = None
) -> Figure:
    """The latest turns of a season, with its 90% band, and its first turn for comparison.

    Parameters
    ----------
    fit
        A fit of `Additive` with `season()`, or a blend that has one.
    term
        Its name, such as `"season(date, year)"`. By default, the first.
    series
        Which to draw, if the table holds several. By default, the first.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_season
    >>> from uqzoo.models import Additive
    >>> series = Additive("trend(month) + season(month)").fit(months, sales, seed=0)
    >>> figure = plot_season(series)
    """
    own = with_terms_in_time(fit, "season")
    seasons = {n: each for n, each in own.posterior.time_terms.items() if each.kind == "season"}
    term = term or next(iter(seasons))
    check_choice("term", term, seasons)
    time = seasons[term].columns[0]
    period = seasons[term].period or 1.0
    X = own.model_average.X
    X = X[in_series(own, X, series)].drop_duplicates(time).sort_values(time)
    clock = clocked(own.model_average.X[time])[0]
    places = clock.steps(clock.column.encode(X[time])[:, 0])
    latest = np.flatnonzero(places > places[-1] - _TURNS * period + 0.01)
    latest = latest[some_rows(len(latest), _MOST_POINTS)]
    figure, axes = style.canvas(2.8, ax=ax)
    axes.axhline(0, color=GREY, lw=0.8)
    _band(axes, X[time].iloc[latest], _drawn(own, X.iloc[latest])[term], "season")
    if (turns := (places[latest[0]] - places[0]) // period) >= 1:
        first = X.iloc[np.searchsorted(places, places[latest] - turns * period - 0.5)]
        earlier = _drawn(own, first)[term].mean(axis=1)
        at = _on_axis(X[time].iloc[latest])
        axes.plot(at, earlier, color=INK, lw=0.8, ls="--", label="as it began")
    _label(axes, own, series, f"effect on {function_label(own)}")
    return style.finish(figure, fit, ax=ax)


def with_terms_in_time(fit: Predictor, kind: str) -> Fit:
    """The fit, or the heaviest member of a blend, that has a term of this kind."""
    average = fit.model_average
    members = list(average.members.values())
    for place in np.argsort(-average.shares):
        if any(term.kind == kind for term in members[place].time_terms.values()):
            if members[place].data.n_logits > 2:
                raise InputError(f"Each class has a {kind} of its own. Use decompose_terms.")
            return fit if isinstance(fit, Fit) else Fit(members[place])
    raise InputError(f"This fit has no {kind}. Fit Additive with {kind}() in its formula.")


def series_of(fit: Predictor) -> list[Any]:
    """The labels of a table's series, those with the most rows first. It has none if it is one."""
    keys = timeline_of(fit.model_average).series
    return fit.model_average.X[keys[0]].value_counts(sort=True).index.tolist() if keys else []


def in_series(fit: Predictor, X: pd.DataFrame, series: Any) -> Array:
    """Which rows belong to a series, or by default to the first."""
    labels = series_of(fit)
    if not labels:
        if series is not None:
            raise InputError("This table is a single series. Leave series out.")
        return np.ones(len(X), bool)
    key = timeline_of(fit.model_average).series[0]
    place = 0 if series is None else positions([series], labels, key)[0]
    if place < 0:
        raise InputError(f"There is no series {series!r}. Use one of {listed(labels)}.")
    return np.asarray(positions(X[key], labels, key) == place)


def _drawn(fit: Fit, rows: pd.DataFrame) -> dict[str, Array]:
    drawn = term_draws(fit.posterior, fit.posterior.data.schema.encode(rows), _DRAWS)
    # Two classes come as two centred functions, whose difference is the log odds.
    return {n: np.diff(v, axis=2)[..., 0] if v.ndim == 3 else v for n, v in drawn.items()}


def _on_axis(times: pd.Series | pd.Index) -> Array:
    times = pd.Series(times)
    return np.asarray(times.dt.tz_localize(None) if times.dtype.kind == "M" else times)


def _label(axes: Axes, fit: Predictor, series: Any, y: str) -> None:
    time, keys = timeline_of(fit.model_average)
    axes.set(xlabel=plain(time), ylabel=y)
    if keys:
        axes.set_title(plain(f"{keys[0]} {series_of(fit)[0] if series is None else series}"))


def _past(axes: Axes, fit: Predictor, series: Any, count: int) -> None:
    """The rows at the latest `count` times."""
    X, y = fit.model_average.X, fit.model_average.y
    y = y.set_axis(X[timeline_of(fit.model_average).time])[in_series(fit, X, series)].sort_index()
    y = y[y.index >= y.index.unique()[-count:][0]]
    if y.index.is_unique and len(y) <= 4 * _MOST_POINTS:
        axes.plot(_on_axis(y.index), y, color=INK, lw=1, marker=".", ms=3, label="rows", zorder=4)
    else:
        y = y.iloc[some_rows(len(y), _MOST_POINTS)]
        style.dots(axes, _on_axis(y.index), y, label="rows", zorder=4)
    _label(axes, fit, series, plain(y.name, 30))


def _fan(axes: Axes, times: pd.Series, predictive: Predictive) -> None:
    """Where rows share a time, their quantiles are averaged."""
    levels = [0.5, *((1 + side * level) / 2 for level in _FAN for side in (-1, 1))]
    quantiles = pd.DataFrame(predictive.ppf(np.array(levels)[:, None]).T)
    quantiles = quantiles.groupby(_on_axis(times)).mean()
    x = quantiles.index.to_numpy()
    median, *ends = quantiles.to_numpy().T
    for (level, strength), low, high in zip(_FAN.items(), ends[::2], ends[1::2], strict=True):
        look: dict[str, Any] = {"color": tint(_BLUE, strength), "label": f"{level:.0%}"}
        if len(x) > 1:
            axes.fill_between(x, low, high, lw=0, **look)
        else:
            axes.vlines(x, low, high, lw=6, **look)
    axes.plot(x, median, color=_BLUE, marker="_" * (len(x) == 1), label="forecast", zorder=3)


def _band(axes: Axes, times: pd.Series, draws: Array, label: str) -> None:
    x, firsts = np.unique(_on_axis(times), return_index=True)
    low, high = np.quantile(draws[firsts], [0.05, 0.95], axis=1)
    axes.plot(x, draws[firsts].mean(axis=1), color=_BLUE, label=label, zorder=4)
    axes.fill_between(x, low, high, color=_BLUE, alpha=0.25, lw=0, label="90% band", zorder=3)
