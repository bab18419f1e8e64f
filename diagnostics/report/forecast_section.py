"""The report's section on time: the forecast, how earlier ones fared, the trend and the seasons."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from uqzoo.api.answer import Answer
from uqzoo.base.errors import InputError
from uqzoo.diagnostics.plots import forecasts
from uqzoo.diagnostics.report.answer import Entry
from uqzoo.diagnostics.report.page import Block, Group, Section, Text, attempt, percent, plot, table
from uqzoo.posterior.timeline import rows_ahead
from uqzoo.validation.schemes import Forward

_MOST_SERIES = 4
_STEPS = 12
_FAN = "The darker band should hold half of what is to come, and the lighter nine rows in ten."
_PAST = (
    "Each fan was forecast from the rows before it alone, with any other inputs as they turned out."
)
_HORIZONS = "The error is the mean absolute one. The 90% intervals should hold nine rows in ten."
_TREND = "The level, without seasons or other inputs. Beyond the rows, its band widens."
_SEASON = "What the season adds to the level, over its latest turns."


def forecast_section(entry: Entry, answer: Answer | None) -> Section:
    """For a fit that has terms in time."""
    horizon = entry.scheme.horizon if isinstance(entry.scheme, Forward) else None
    steps = 2 * (horizon or _STEPS)
    series = forecasts.series_of(entry.fit)
    lead = [Text(f"These plots show {_MOST_SERIES} of the {len(series):,} series, or the first.")]
    shown = series[:_MOST_SERIES] or [None]
    groups = [
        Group("The forecast", attempt("The forecast", partial(_fans, entry, shown, steps)), True),
        Group("Trend and seasons", attempt("The terms", partial(_terms, entry, steps)), True),
    ]
    if answer is not None and len(answer.by_horizon) > 1:
        groups.insert(1, Group("By horizon", [_horizons(answer)], True))
    lead = lead * (len(series) > _MOST_SERIES)
    return Section("forecast", "Forecast", [group for group in groups if group.blocks], lead)


def _fans(entry: Entry, shown: list[object], steps: int) -> Iterator[Block]:
    fit = entry.fit
    if fit.classes:
        return
    try:
        rows = rows_ahead(fit.model_average, steps)
    except InputError:
        rows = None
        yield Text("A forecast needs the other inputs' future values, so none is drawn here.")
    for series in shown:
        if rows is not None:
            draw = partial(forecasts.plot_forecast, series=series)
            yield plot(f"The next {steps:,} steps", _FAN, draw, fit, steps)
        is_later = isinstance(entry.scheme, Forward) or entry.scheme.is_test
        if is_later and forecasts.in_series(fit, entry.held.X, series).any():
            draw = partial(forecasts.plot_past_forecasts, series=series)
            yield plot("Earlier forecasts", _PAST, draw, fit, entry.held)


def _horizons(answer: Answer) -> Block:
    parts = pd.DataFrame(answer.by_horizon)
    names = [
        f"{first} to {last}" if first < last else str(first)
        for first, last in zip(parts["first"], parts["last"], strict=True)
    ]
    shown = parts[["rows", "error"]].assign(**{"90% holds": parts["coverage"].map(percent)})
    return table(
        "Held-out forecasts", _HORIZONS, shown.set_axis(pd.Index(names, name="steps ahead"))
    )


def _terms(entry: Entry, steps: int) -> Iterator[Block]:
    fit = entry.fit
    if fit.data.n_logits > 2:
        return
    kinds = {term.kind for term in fit.model_average.time_terms.values()}
    if "trend" in kinds:
        yield plot("The trend", _TREND, forecasts.plot_trend, fit, steps)
    if "season" in kinds:
        for name, term in forecasts.with_terms_in_time(fit, "season").posterior.time_terms.items():
            if term.kind == "season":
                yield plot(name, _SEASON, forecasts.plot_season, fit, name)
