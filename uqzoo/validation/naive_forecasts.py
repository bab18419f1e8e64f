"""The forecasts to beat: each series' last value, and its value in the last season."""

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, even_scores
from uqzoo.data.periods import Series, find_periods
from uqzoo.data.series import FEWEST_TIMES, clocked, series_column
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.validation.proper_score import DRAWS, is_logged, scaled
from uqzoo.validation.schemes import Forward, HeldOut

#: The latest rows, whose errors give a rule its spread.
_MOST_ROWS = 5000
#: Steps and periods need not be whole, so a lag goes to the nearest step.
_SLACK = 0.5


def naive_forecasts(fit: ModelAverage, held: HeldOut) -> dict[str, tuple[Array, Array]]:
    """By name, each held-out row's point forecast and draws of y, if rows are scored in time.

    The draws are Gaussian on the scale that is scored, with the spread of the rule's past errors.
    Of several seasons, the one that errs least is given.
    """
    scheme = held.scheme
    if not isinstance(scheme, Forward):
        return {}
    X, index = fit.X, fit.data.schema.index
    times = scheme.times_of(X, index)
    if times.nunique() < FEWEST_TIMES:
        return {}
    clock, values = clocked(times)
    key = series_column(X, values)
    rows = pd.DataFrame(
        {
            "series": pd.factorize(X[key])[0] if key else 0,
            "step": clock.steps(values),
            "y": scaled(fit, fit.data.observed.astype(float)),
            "stretch": scheme.stretches(X, index),
        }
    )
    scored = rows.iloc[held.rows]
    found = {"repeating the last value": _repeated(rows, scored, 1)}
    periods = find_periods(Series.of(clock, values, rows["y"].to_numpy()))
    if seasons := [_repeated(rows, scored, clock.length(each)) for each in periods]:
        least = min(seasons, key=lambda each: np.abs(each[0] - scored["y"]).mean())
        found["repeating the last season"] = least
    back = np.exp if is_logged(fit) else np.asarray
    normals = even_scores(DRAWS, 1)[:, 0]
    return {
        name: (back(centre), fit.support.record(back(centre[:, None] + sd[:, None] * normals)))
        for name, (centre, sd) in found.items()
    }


def _repeated(rows: pd.DataFrame, scored: pd.DataFrame, period: float) -> tuple[Array, Array]:
    """The latest known value a whole number of periods before each row, and its error's sd."""
    centre, sd = np.empty((2, len(scored)))
    for stretch, places in scored.groupby("stretch").indices.items():
        own = scored.iloc[places]
        past = rows[rows["stretch"] < stretch]
        means = past.groupby(["series", "step"], as_index=False)["y"].mean().to_numpy()
        ahead = own["step"].to_numpy() - past["step"].max()
        turns = np.maximum(np.ceil((ahead - _SLACK) / period), period > 1)
        centre[places] = np.nan_to_num(_looked_up(means, own, turns * period), nan=past["y"].mean())
        latest = past.iloc[np.argsort(past["step"].to_numpy())[-_MOST_ROWS:]]
        variances = {}
        for count in np.unique(np.geomspace(1, max(turns.max(), 1), 4).round()):
            misses = _looked_up(means, latest, count * period) - latest["y"].to_numpy()
            if np.isfinite(misses).sum() > 1:
                variances[count] = np.nanmean(misses**2)
        variances = variances or {1: past["y"].var(ddof=0)}
        sd[places] = np.sqrt(np.interp(turns, list(variances), list(variances.values())))
    return centre, sd


def _looked_up(means: Array, rows: pd.DataFrame, lag: Array | float) -> Array:
    """Each row's series' mean `lag` steps earlier, or its latest before that, or else NaN.

    `means` has the series, the step and the mean in its columns, and is sorted in that order.
    """
    series, steps, values = means.T
    own = rows["series"].to_numpy()
    wanted = rows["step"].to_numpy() - lag + _SLACK
    # Complex numbers sort by their real part first.
    places = np.searchsorted(series + 1j * steps, own + 1j * wanted) - 1
    return np.where((places >= 0) & (series[places] == own), values[places], np.nan)
