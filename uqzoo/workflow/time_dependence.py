"""Testing whether held-out errors depend on a time, in a way that no curve of an input would.

A birth date may bear on the target through a smooth curve, and so may the time. So a curve counts
only in a table that is laid out as a series. In any other, the errors must have a season, or must
drift about the curve.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from uqzoo.base.arrays import Array
from uqzoo.data.periods import Period, Series, find_periods, ratio_test

#: How often each test may find a time in independent rows.
_FALSE_ALARMS = 0.003
#: The share of the errors' variance from which time is worth a model.
_LEAST_SHARE = 0.03
#: The degree of the curve that an attribute is allowed.
_DEGREE = 4
#: Where each time's rows share an error, an effect is the alternative. That would lose any trend,
#: so a trend then needs little evidence.
_HINT = 0.2
#: The steps over which series' changes are compared. Over one, noise would hide a shared drift.
_LAG = 3


class Dependence(NamedTuple):
    """The seasons of the errors, and the share of their variance that time accounts for."""

    periods: tuple[Period, ...]
    share: float
    is_clear: bool


def dependence_on_time(series: Series, errors: Array, is_series: bool) -> Dependence:
    """Test some rows' `errors`, whose means by time are the `series`."""
    periods = find_periods(series)
    seasons = [series.harmonics(period) for period in periods]
    weight = series.values.var() / max(errors.var(), 1e-300)
    between, is_shared = _shared(series, errors)

    def beyond(*given: Array) -> tuple[float, float]:
        """The p-value of a season or a drift beside these terms, and its share of the variance."""
        white = series.fit(*given, white=True)
        drift = ratio_test(white, series.fit(*given), parameters=1)
        whole = ratio_test(white, series.fit(*given, *seasons), parameters=1)
        left = weight * white.innovations.var() * len(series) / (len(series) - 1)
        is_seasonal = bool(find_periods(series, _FALSE_ALARMS, given))
        return 0.0 if is_seasonal else drift.chance, left * max(whole.share, drift.share)

    chance, share = beyond(series.curve(min(_DEGREE, len(series) // 5)))
    is_clear = chance < _FALSE_ALARMS and share > _LEAST_SHARE
    flat = series.fit(white=True)
    trend = ratio_test(flat, series.fit(series.curve(1), white=True))
    chance, share = beyond()
    share = max(share, weight * trend.share, between if is_shared else 0.0)
    if is_series:
        threshold = _HINT if is_shared else _FALSE_ALARMS
        is_trend = trend.chance < threshold or chance < max(threshold / 4, _FALSE_ALARMS)
        is_clear |= is_trend and share > _LEAST_SHARE
    elif is_shared and trend.chance < _HINT:
        is_clear |= _is_shared_beyond_a_curve(series, errors)
    return Dependence(tuple(periods), float(min(share, 1.0)), bool(is_clear))


def own_drift(times: Array, labels: Array, errors: Array) -> float:
    """The correlation of each series' error with its last, if that is clear, and else 0.

    The means by time would hide it, since many series' drifts cancel.
    """
    order = np.lexsort([times, labels])
    scores = stats.norm.ppf(stats.rankdata(errors) / (len(errors) + 1))[order]
    products = (scores[1:] * scores[:-1])[np.diff(labels[order]) == 0]
    least = max(stats.norm.isf(_FALSE_ALARMS) / np.sqrt(len(products)), np.sqrt(_LEAST_SHARE))
    return float(products.mean()) if products.mean() > least else 0.0


def move_together(
    series: Series, places: Array, labels: Array, errors: Array, periods: Sequence[Period]
) -> bool:
    """Whether several series share their changes, beyond their seasons.

    Each row has its time's place in the `series`, its own series' label, and its error. The sum of
    k independent changes has k times the variance of one, and that of shared changes has more.
    """
    table = pd.Series(errors).groupby([places, labels]).mean().unstack()
    waves = np.column_stack([np.ones(len(series)), *map(series.harmonics, periods)])
    filled = table.interpolate(limit_direction="both").to_numpy()
    table -= waves @ np.linalg.lstsq(waves, filled)[0]
    changes = table.diff(_LAG).iloc[_LAG::_LAG]
    scores = ((changes - changes.mean()) / changes.std()).dropna(how="all")
    squares = scores.sum(axis=1) ** 2 / scores.count(axis=1)
    return bool(stats.chi2.sf(squares.sum(), len(squares)) < _HINT / 4)


def _within(series: Series, errors: Array) -> tuple[float, int]:
    """The errors' variance within times, and its degrees of freedom."""
    df = len(errors) - len(series)
    scatter = errors @ errors - series.counts @ series.values**2
    return max(float(scatter), 1e-300) / max(df, 1), df


def _shared(series: Series, errors: Array, degree: int = 0) -> tuple[float, bool]:
    """The share of the variance that each time's rows share about a curve, and if that is clear."""
    within, df = _within(series, errors)
    if df < len(series) / 2:
        return 0.0, False
    roots = np.sqrt(series.counts)
    curve = np.polynomial.Polynomial.fit(series.steps, series.values, degree, w=roots)
    free = len(series) - 1 - degree
    between = series.counts @ (series.values - curve(series.steps)) ** 2 / free
    share = (between - within) / series.counts.mean() / errors.var()
    return float(share), bool(stats.f.sf(between / within, free, df) < _FALSE_ALARMS)


def _is_shared_beyond_a_curve(series: Series, errors: Array) -> bool:
    share, is_clear = _shared(series, errors, min(_DEGREE, len(series) // 3))
    return is_clear and share > _LEAST_SHARE
