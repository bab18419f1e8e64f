"""Signs that rows are not independent, so that leaving one out flatters a model."""

import numpy as np
import pandas as pd
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.data import periods
from uqzoo.data.series import clocked, may_be_time
from uqzoo.findings import Finding, calibration, forecasting
from uqzoo.validation.schemes import Forward, HeldOut

#: How often each family of tests may accuse a model that is right.
FALSE_ALARMS = 0.01
#: The number of inputs along which the tests look.
MOST_INPUTS = 30
_LEAST_CORRELATION = 0.3
_FEWEST_STEPS = 40
#: The share of the errors' variance from which a season in them matters.
_LEAST_SEASON = 0.1
#: A target is sorted if this share of its steps go one way, as they do within groups of seven.
_SORTED = 0.85


def correlated(held: HeldOut, scores: Array) -> list[Finding]:
    """Errors that neighbouring rows share, or rows with one value of an input, unless in a group.

    `scores` are the held-out errors on the scale of a standard normal.
    """
    units = np.arange(len(held)) if held.groups is None else held.groups
    scores = (scores - scores.mean()) / (scores.std() or 1.0)
    orders: dict[str | None, Array] = {None: _table_order(held)} if held.in_order else {}
    orders.update(_axes(held).items())
    critical = -special.ndtri(FALSE_ALARMS / 4 / max(len(orders), 1))
    correlations = {}
    for name, order in orders.items():
        products = (scores[order][1:] * scores[order][:-1])[np.diff(units[order]) != 0]
        if len(products) <= 10:
            continue
        if products.mean() > max(_LEAST_CORRELATION, critical / len(products) ** 0.5):
            correlations[name] = float(products.mean())
    if not correlations:
        return []
    along = max(correlations, key=correlations.__getitem__)
    interpolated = held.scheme.interpolates
    return [calibration.correlated_errors(correlations[along], along, len(held), interpolated)]


def seasonal(held: HeldOut, scores: Array) -> list[Finding]:
    """A season in the errors, along any input that may be a time."""
    for name, times in list(held.X.items())[:MOST_INPUTS]:
        if not may_be_time(times):
            continue
        known = times.notna().to_numpy()
        clock, values = clocked(times[known])
        series = periods.Series.of(clock, values, scores[known])
        beside = []
        if isinstance(held.scheme, Forward) and held.groups is not None:
            # Errors start afresh with each stretch, which is no season.
            stretches = periods.Series.of(clock, values, held.groups[known]).values.round()
            beside.append((stretches[:, None] == np.unique(stretches)).astype(float))
        if found := periods.find_periods(series, FALSE_ALARMS / 2, beside):
            share = series.explained([*map(series.harmonics, found)], beside) / scores.var()
            if share > _LEAST_SEASON:
                seasons = [periods.in_words(clock, period) for period in found]
                return [forecasting.seasonal_errors(str(name), seasons, min(share, 1.0), False)]
    return []


def wandering(held: HeldOut) -> list[Finding]:
    """A target that moves as a random walk does, which a flexible model follows from row to row.

    Its second differences over h steps have a mean square that grows as h. That of independent
    noise is level, and that of a smooth curve grows as h⁴.
    """
    if not held.scheme.interpolates or len(held) < _FEWEST_STEPS:
        return []
    for name, order in _axes(held).items():
        if not held.X[name].is_unique:
            continue
        y = held.y.to_numpy(dtype=float)[order]
        sizes = [np.mean(np.abs(y[2 * h :] - 2 * y[h:-h] + y[: -2 * h])) ** 2 for h in (1, 2, 4, 8)]
        growth = np.divide(sizes[1:], np.maximum(sizes[:-1], 1e-300))
        beyond_noise = growth[0] > max(1.4, np.exp(4 / len(y) ** 0.5))
        if beyond_noise and 1.2 < growth.min() < growth.max() < 3.5:
            return [calibration.random_walk(str(held.y.name), name, len(y))]
    return []


def _table_order(held: HeldOut) -> Array:
    """The rows' own order, but shuffled within any stretches that are sorted by the target.

    Sorting makes neighbours of like errors. A target that only grows, along an input by which the
    rows are in order, needed no sorting.
    """
    steps = np.sign(np.diff(held.y.to_numpy(dtype=float)))
    way = np.sign(steps.sum())
    is_sorted = way and np.sum(steps == way) >= _SORTED * np.count_nonzero(steps)
    if not is_sorted or any(_is_in_order(values) for _, values in held.X.items()):
        return np.arange(len(held))
    return _ordered_by(np.r_[0, np.cumsum(steps == -way)])


def _is_in_order(values: pd.Series) -> bool:
    is_monotonic = values.is_monotonic_increasing or values.is_monotonic_decreasing
    return values.dtype.kind in "iufM" and is_monotonic and 2 * values.nunique() > len(values)


def _ordered_by(values: Array) -> Array:
    """Ties are broken at random, since the table's own order is judged apart."""
    shuffled = np.random.default_rng(0).permutation(len(values))
    return np.asarray(shuffled[np.argsort(values[shuffled], kind="stable")])


def _axes(held: HeldOut) -> dict[str, Array]:
    """The rows' order along each input that may be a time or a site."""
    return {
        str(name): _ordered_by(values.to_numpy())
        for name, values in list(held.X.items())[:MOST_INPUTS]
        if not values.hasnans
        if values.dtype.kind == "M" or (values.dtype.kind in "iuf" and _is_steps(values))
    }


def _is_steps(values: pd.Series) -> bool:
    """Whether an input moves in even steps, as a time does, or has few values, as a site's does."""
    steps = np.diff(np.unique(values))
    return len(steps) >= 4 and (3 * len(steps) < len(values) or np.allclose(steps, steps[0]))
