"""A fit's time and its series, and the rows that follow its table."""

from numbers import Integral
from typing import Any, NamedTuple

import pandas as pd

from uqzoo.base.errors import InputError, listed
from uqzoo.data.future import future_rows
from uqzoo.data.series import may_be_time, series_column
from uqzoo.posterior.model_average import ModelAverage

_MOST_STEPS = 100_000


class Timeline(NamedTuple):
    """The column of times, and those that tell several series apart."""

    time: str
    series: tuple[str, ...]


def timeline_of(fit: ModelAverage) -> Timeline:
    """As its terms in time name them, or else as its table shows them."""
    X = fit.X
    terms = fit.time_terms.values()
    times = list(dict.fromkeys(term.columns[0] for term in terms))
    times = times or [str(name) for name, values in X.items() if may_be_time(values)]
    if len(times) != 1:
        fault = f"several times, {listed(times)}" if times else "no input of dates or years"
        raise InputError(
            f"This fit has {fault}, so its future rows are not known. Make them yourself, and "
            "predict those."
        )
    named = [name for term in terms for name in term.columns[1:]]
    found = series_column(X, X[times[0]].to_numpy())
    return Timeline(times[0], tuple(dict.fromkeys(named or filter(None, [found]))))


def rows_ahead(fit: ModelAverage, steps: int | None, given: Any = None) -> pd.DataFrame:
    """See `Predictor.forecast`."""
    is_whole = isinstance(steps, Integral) and not isinstance(steps, bool)
    if steps is not None and not (is_whole and 1 <= steps <= _MOST_STEPS):
        raise InputError(f"steps must be a whole number from 1 to {_MOST_STEPS:,}, not {steps!r}.")
    schema = fit.data.schema
    needed = [*schema.names, *schema.observation.columns_to_predict]
    time, series = timeline_of(fit)
    return future_rows(fit.X, time, series, needed, steps, given)
