"""Plots of held-out predictions and their calibration."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy import stats

from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.diagnostics.plots import grids, style
from uqzoo.diagnostics.plots.predictions import limits, strokes, target_label
from uqzoo.diagnostics.plots.style import GREY, INK, MARKERS, PALE, SERIES, plain, styled
from uqzoo.predictive.distribution import label_codes
from uqzoo.validation.baselines import centres
from uqzoo.validation.calibration import Calibration, calibration
from uqzoo.validation.calibration_tests import MOST_ROWS, share_error
from uqzoo.validation.holdout import HeldOut, held_out

_PIT_STEPS = 100
_SIMULATIONS = 2000
_CHANCE = "95% of calibrated models"


@styled
def plot_held_out(
    fit: Predictor,
    *,
    groups: Any = None,
    folds: int | None = None,
    test: Any = None,
    time: Any = None,
    horizon: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The error of each held-out prediction, beside its 90% interval.

    Parameters
    ----------
    fit
        A fit or a blend, in regression.
    groups, folds, test, time, horizon
        How to hold rows out, as in `uqzoo.compare`. By default, LOO.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_held_out
    >>> figure = plot_held_out(fit)
    """
    if fit.classes:
        raise InputError("Classes have no intervals. Use plot_reliability.")
    held = held_out(fit, groups=groups, folds=folds, test=test, time=time, horizon=horizon)
    held = held.take(grids.some(len(held), 300))
    lower, centre, upper = held.predictive.ppf([[0.05], [0.5], [0.95]])
    y = held.y.to_numpy()
    sides = held.predictive.sides
    missed = ((y < lower) & (sides <= 0)) | ((y > upper) & (sides >= 0))
    inside = ~missed & (sides == 0)
    figure, axes = style.canvas(ax=ax)
    strokes(axes, centre, lower - centre, upper - centre, color="#CBD2D9", label="90% interval")
    axes.axhline(0, color=GREY, lw=0.8)
    style.dots(axes, centre[inside], (y - centre)[inside], label="inside")
    limits(axes, centre, y - centre, np.where(missed, 0, sides))
    look = {"color": style.ALARM, "marker": "D", "ms": 3.5}
    style.dots(axes, centre[missed], (y - centre)[missed], label="outside", **look)
    axes.set(xlabel=f"predicted {target_label(fit)}", ylabel="observed − predicted")
    return _finish(figure, held, ax=ax)


@styled
def plot_outcomes(held: HeldOut) -> Figure:
    """What held-out rows turned out to be, against what was predicted for them."""
    figure, axes = style.canvas(3.5)
    if held.predictive.classes:
        _confusion_matrix(axes, held)
    else:
        _observed_against_predicted(axes, held)
    name = plain(held.y.name, 22)
    axes.set(xlabel=f"predicted {name}", ylabel=f"true {name}")
    return _finish(figure, held)


def _confusion_matrix(axes: Axes, held: HeldOut) -> None:
    """For the ten commonest classes."""
    classes = held.predictive.classes
    true = label_codes(classes, held.y)
    predicted = held.predictive.proba().argmax(axis=1)
    shown = np.sort(np.argsort(-np.bincount(true, minlength=len(classes)))[:10])
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (true, predicted), 1)
    counts = counts[np.ix_(shown, shown)]
    positions = np.arange(len(shown))
    darkest = 2.5 * counts.max() ** 0.5
    axes.pcolormesh(positions, positions, counts**0.5, cmap=style.ramp(GREY), vmin=0, vmax=darkest)
    for (row, column), count in np.ndenumerate(counts):
        colour = style.ALARM if count and row != column else INK
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    style.label_ticks(axes, [classes[k] for k in shown])
    style.label_rows(axes, [plain(classes[k], 14) for k in shown])


def _observed_against_predicted(axes: Axes, held: HeldOut) -> None:
    some = held.take(grids.some(len(held), 300))
    x = centres(some)
    y = some.y.to_numpy(float)
    sides = some.predictive.sides
    low = min(x.min(), y.min())
    high = max(x.max(), y.max())
    axes.plot([low, high], [low, high], color=GREY, lw=1, label="a perfect prediction")
    style.dots(axes, x[sides == 0], y[sides == 0], color=SERIES[0], label="a held-out row")
    limits(axes, x, y, sides)
    if some.predictive.logged and high > 100 * low > 0:
        axes.set(xscale="log", yscale="log")


@styled
def plot_pit(checked: Calibration | Predictor, *, ax: Axes | None = None) -> Figure:
    """How far the distribution of the held-out PIT values lies from uniform.

    Parameters
    ----------
    checked
        From `uqzoo.calibration`, or a fit to check by LOO.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    References
    ----------
    Säilynoja, Bürkner and Vehtari (2022). Graphical test for discrete uniformity and its
    applications in goodness-of-fit evaluation and multiple sample comparison.

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_pit
    >>> figure = plot_pit(uqzoo.calibration(fit))
    """
    checked = _calibration(checked)
    u = np.linspace(0, 1, _PIT_STEPS + 1)
    rows = len(checked.pit)
    below = np.searchsorted(np.sort(checked.pit), u, side="right") / rows
    figure, axes = style.canvas(ax=ax)
    lower, upper = uniform_band(_effective_rows(checked))
    axes.fill_between(u, lower - u, upper - u, color=PALE, lw=0, label=_CHANCE)
    axes.axhline(0, color=GREY, lw=0.8)
    axes.plot(u, below - u, color=INK, label="this model")
    axes.set(xlabel=f"PIT ({checked.method})", ylabel="share of rows below, less PIT", xlim=(0, 1))
    return _finish(figure, checked, ax=ax)


def _effective_rows(checked: Calibration) -> int:
    """The effective sample size of the PIT values, where the rows of a group are correlated."""
    inflation = 1.0
    for quartile in np.quantile(checked.pit, [0.25, 0.5, 0.75]):
        below = (checked.pit < quartile).astype(float)
        clustered = share_error(below, below.mean(), checked.groups)
        independent = share_error(below, below.mean(), None)
        if independent:
            inflation = max(inflation, (clustered / independent) ** 2)
    return max(round(len(checked.pit) / inflation), 2)


def uniform_band(rows: int) -> Array:
    """Lower and upper curves between which 95% of uniform samples' whole ECDFs stay.

    The pointwise level is found by simulation, as in Säilynoja, Bürkner and Vehtari (2022).
    """
    u = np.linspace(0, 1, _PIT_STEPS + 1)[1:-1]
    counts = np.random.default_rng(0).multinomial(rows, [1 / _PIT_STEPS] * _PIT_STEPS, _SIMULATIONS)
    counts = counts.cumsum(axis=1)[:, :-1]
    # The same count recurs at a step, so each pair's tail is found once.
    pairs, which = np.unique(counts * len(u) + np.arange(len(u)), return_inverse=True)
    below, at = pairs // len(u), u[pairs % len(u)]
    tails = np.minimum(stats.binom.cdf(below, rows, at), stats.binom.sf(below - 1, rows, at))
    tail = np.quantile(tails[which].min(axis=1), 0.05)
    ends = stats.binom.ppf([[tail], [1 - tail]], rows, u) / rows
    return np.hstack([np.zeros((2, 1)), ends, np.ones((2, 1))])


@styled
def plot_coverage(
    checked: Calibration | Predictor, column: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """How often the central intervals hold the held-out rows.

    Parameters
    ----------
    checked
        From `uqzoo.calibration`, or a fit to check by LOO.
    column
        An input to follow the intervals nearest 50% and 90% along. By default, every level is
        shown, over all rows.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_coverage
    >>> figure = plot_coverage(line, "x")
    """
    checked = _calibration(checked)
    figure, axes = style.canvas(ax=ax)
    levels = checked.coverage.index.to_numpy()
    if column is None:
        _against_chance(axes, checked.coverage, levels, 0)
        style.label_ticks(axes, [f"{100 * level:g}%" for level in levels])
        axes.set_xlabel("level of the interval")
    else:
        table = checked.along(column)
        kept = table["rows"].groupby("bin", sort=False).first().nlargest(grids.MOST_LEVELS).index
        table = table[table.index.get_level_values("bin").isin(kept)]
        nearest = {levels[np.abs(levels - goal).argmin()] for goal in (0.5, 0.9)}
        for index, level in enumerate(sorted(nearest, reverse=True)):
            part = table.xs(level, level="level")
            _against_chance(axes, part, np.full(len(part), level), index, f"{100 * level:g}%")
        style.label_ticks(axes, _bin_names(part["centre"]))
        axes.set_xlabel(plain(column))
    axes.set(ylabel="held-out rows inside", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _finish(figure, checked, ax=ax)


@styled
def plot_reliability(checked: Calibration | Predictor, *, ax: Axes | None = None) -> Figure:
    """How often each class occurs, or y is at a bound, against the probability it was given.

    Parameters
    ----------
    checked
        From `uqzoo.calibration`, or a fit to check by LOO.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_reliability
    >>> from uqzoo.models import MLE
    >>> figure = plot_reliability(MLE().fit(X, labels, seed=0))
    """
    checked = checked if isinstance(checked, Calibration) else calibration(checked)
    if checked.reliability.empty:
        raise InputError("A reliability diagram is for classes and bounds. Use plot_pit.")
    figure, axes = style.canvas(3.9, ax=ax)
    axes.plot([0, 1], [0, 1], color=GREY, lw=0.8, ls="dashed")
    classes = checked.reliability.groupby("class", sort=False)
    for index, (label, part) in enumerate(classes):
        colour = SERIES[index % len(SERIES)]
        marker = MARKERS[index % len(MARKERS)]
        x = part["predicted"]
        error = 2 * part["se"]
        ends = (x - error).clip(0), (x + error).clip(None, 1)
        strokes(axes, x, *ends, color=colour, alpha=0.25, lw=2)
        size = 14 + 110 * np.sqrt(part["rows"] / checked.reliability["rows"].max())
        if len(checked.pit):  # in regression, the "classes" are the bounds of y
            label = f"at {label:g}"
        name = plain(label, 14) if index < 12 else None
        axes.scatter(x, part["observed"], size, color=colour, marker=marker, lw=0, label=name)
    axes.set(xlabel="predicted probability", ylabel="share of held-out rows")
    return _finish(figure, checked, ax=ax)


@styled
def plot_rootogram(
    fit: Predictor,
    *,
    groups: Any = None,
    folds: int | None = None,
    test: Any = None,
    time: Any = None,
    horizon: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """How many held-out rows have each count, and how many should. Large counts share wider bins.

    Parameters
    ----------
    fit
        A fit or a blend, of counts.
    groups, folds, test, time, horizon
        How to hold rows out, as in `uqzoo.compare`. By default, LOO.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    References
    ----------
    Kleiber and Zeileis (2016). Visualizing count data regressions using rootograms.

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_rootogram
    >>> from uqzoo.models import MLE
    >>> counts = rng.poisson(np.exp(X["x"] / 2))
    >>> figure = plot_rootogram(MLE(noise="poisson").fit(X, counts, seed=0))
    """
    if not has_counts(fit):
        raise InputError("A rootogram is for counts. Use plot_pit.")
    held = held_out(fit, groups=groups, folds=folds, test=test, time=time, horizon=horizon)
    held = held.take(grids.some(len(held), MOST_ROWS))
    y = held.y.to_numpy()
    start = y.min()
    top = max(np.quantile(y, 0.99, method="lower"), y.min() + 2)
    if top - start < 16:
        tops = np.arange(start, top + 1)
    else:
        tops = np.unique(np.round(np.linspace(np.sqrt(start), np.sqrt(top), 16) ** 2))
    probabilities = np.diff(held.predictive.cdf(tops[:, None]), axis=0, prepend=0, append=1)
    expected = probabilities.sum(axis=1)
    error = 2 * np.sqrt((probabilities * (1 - probabilities)).sum(axis=1))
    seen = np.bincount(np.searchsorted(tops, y), minlength=len(probabilities))
    positions = range(len(probabilities))
    figure, axes = style.canvas(ax=ax)
    axes.bar(positions, seen, 0.8, color="#CBD2D9", label="observed")
    look: dict[str, Any] = {"color": INK, "marker": "o", "ms": 4, "ls": "none", "elinewidth": 1}
    axes.errorbar(
        positions, expected, [np.minimum(error, expected), error], label="expected ± 2 se", **look
    )
    spans = zip(np.r_[0, tops[:-1] + 1], tops, strict=True)
    names = [f"{b:.0f}" if a == b else f"{a:.0f}–{b:.0f}" for a, b in spans]
    style.label_ticks(axes, [*names, f"{tops[-1] + 1:.0f}+"])
    axes.tick_params(axis="x", labelsize=7.5)
    axes.set_yscale("function", functions=(lambda v: np.sqrt(np.maximum(v, 0)), np.square))
    axes.set(xlabel=target_label(fit), ylabel="held-out rows (root scale)", ylim=(0, None))
    return _finish(figure, held, ax=ax)


def has_counts(fit: Predictor) -> bool:
    """Whether y takes whole numbers from zero up."""
    support = fit.model_average.support
    return (support.lower, support.step) == (0, 1)


def _against_chance(
    axes: Axes, table: pd.DataFrame, levels: Array, series: int, name: str = "observed"
) -> None:
    positions = np.arange(len(table))
    error = 2 * table["se"].to_numpy()
    low = np.maximum(levels - error, 0)
    high = np.minimum(levels + error, 1)
    axes.bar(positions, high - low, 0.7, low, color=PALE, label="± 2 se")
    axes.hlines(levels, positions - 0.35, positions + 0.35, color=GREY, lw=1)
    look: dict[str, Any] = {
        "marker": MARKERS[series],
        "color": INK,
        "mfc": "white" if series else INK,
    }
    axes.plot(positions, table["coverage"], ls="none", label=name, **look)


def _bin_names(centres: pd.Series) -> list[str]:
    """The shortest names that tell the bins apart."""
    forms = ["{}"]
    if isinstance(centres.index[0], pd.Interval):
        forms = [f"{{:.{digits}g}}" for digits in range(3, 13)]
        if isinstance(centres.iloc[0], pd.Timestamp):
            forms = ["{:%Y-%m-%d}", "{:%m-%d %H:%M}", "{:%H:%M:%S}"]
    for form in forms:
        names = [form.format(centre) for centre in centres]
        if len(set(names)) == len(names):
            break
    return names


def _calibration(checked: Calibration | Predictor) -> Calibration:
    checked = checked if isinstance(checked, Calibration) else calibration(checked)
    if not len(checked.pit):
        raise InputError("Classes have no PIT values or intervals. Use plot_reliability.")
    return checked


def _finish(figure: Figure, checked: Any, ax: Axes | None = None) -> Figure:
    style.legend(figure, ax=ax)
    if isinstance(checked, HeldOut) and not (checked.reliable or checked.in_doubt):
        style.caution(figure, f"{checked.method} is a little too kind to a few of these rows.", ax)
    elif not checked.reliable:
        style.caution(figure, f"These predictions by {checked.method} are unreliable.", ax)
    return figure
