"""Which column of a run is its time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import serial_blas
from uqzoo.data.calendar import Clock
from uqzoo.data.periods import Period, Series, find_periods, usual_cycles
from uqzoo.data.rows import Data
from uqzoo.data.series import FEWEST_TIMES, clocked, may_be_time, restarts_yearly, series_column
from uqzoo.findings import Finding, forecasting
from uqzoo.models.additive.formula import parse
from uqzoo.tables.joined_dates import is_count_in_year
from uqzoo.workflow.group_search import unread_codes
from uqzoo.workflow.job import Job
from uqzoo.workflow.shared_errors import held_out_errors
from uqzoo.workflow.time_dependence import dependence_on_time, own_drift
from uqzoo.workflow.time_model import MOST_ROWS, Time
from uqzoo.workflow.training_rows import Training, open_source

#: The correlation from which an input is only another count of the time.
_COPY = 0.98
#: Weeks or days that never reach this may be those of a month.
_IN_YEAR = 32
#: A column that is empty in more of the rows than this dates some event, and not the rows.
_MOST_EMPTY = 0.1


def time_in_formula(job: Job) -> str | None:
    """The time of the user's formula, unless they hold out groups."""
    terms = parse(job.modelling.formula).in_time if job.modelling.formula else []
    return terms[0].time if terms and not job.roles.group else None


def find_time(job: Job, training: Training, data: Data, seeks_groups: bool) -> Time | None:
    """The time that the user named, or else the finest on which held-out errors depend."""
    candidates: list[tuple[pd.Series, tuple[str, ...]]] = []
    if job.roles.time:
        times = training.groups
        assert times is not None
        is_input = training.columns[str(times.name)]["role"] == "input"
        is_usable = times.dtype.kind in "fM" and times.nunique() >= FEWEST_TIMES
        candidates = [(times, ())] if is_input and is_usable else []
    elif not (job.roles.group or data.schema.observation.weight_column):
        candidates = sorted(_candidates(job, training), key=lambda each: -each[0].nunique())
    if not candidates:
        return None
    effects = [training.X[name] for name in training.input_options["effects"] if name in training.X]
    labels = training.X.copy()
    for codes in [*effects, *(unread_codes(job, training) if seeks_groups else [])]:
        labels[codes.name] = codes.astype(str).to_numpy()
    for times, parts in candidates:
        found = _tested(times, parts, labels, training, data, bool(job.roles.time))
        if found.matters or job.roles.time:
            return found
    return None


def faults_of_times(job: Job, training: Training) -> Iterator[Finding]:
    """Of a time that does not order the rows, or of any that a few empty cells kept from a test."""
    if job.roles.time:
        assert training.groups is not None
        if restarts_yearly(training.groups, training.X):
            yield forecasting.time_restarts(str(training.groups.name))
        return
    for name, times in training.X.items():
        if job.roles.group or not (0 < times.isna().mean() <= _MOST_EMPTY and may_be_time(times)):
            continue
        clock, values = clocked(times.dropna())
        if _is_series(Series.of(clock, values, values), values, has_key=False):
            yield forecasting.time_has_gaps(str(name), int(times.isna().sum()))


def _candidates(job: Job, training: Training) -> Iterator[tuple[pd.Series, tuple[str, ...]]]:
    """Each column that may be the time, and the inputs that it is made of, if any."""
    inputs = [name for name, column in training.columns.items() if column["role"] == "input"]
    for name in inputs:
        times = training.X[name]
        if may_be_time(times) and not (times.hasnans or restarts_yearly(times, training.X)):
            yield times, ()
    if job.roles.features:
        return
    table = open_source(job.table, "table", job.reading, [job.roles.target])
    for name, parts in table.spare_dates.items():
        if set(parts) & {*training.columns} - {*inputs}:
            continue
        if is_count_in_year(parts):
            counts = training.X.get(parts[1])
            if counts is None or not restarts_yearly(counts, training.X) or counts.max() < _IN_YEAR:
                continue
        try:
            read = table.read([name])
        except InputError:  # the parts are no year and month after all
            continue
        times = read.frame[name][np.isin(read.rows, training.rows)].reset_index(drop=True)
        if may_be_time(times) and not times.hasnans and len(times) == len(training.X):
            yield times, parts


def _tested(
    times: pd.Series,
    parts: tuple[str, ...],
    labels: pd.DataFrame,
    training: Training,
    data: Data,
    is_named: bool,
) -> Time:
    """`labels` has the inputs, and as text every column that may tell series apart."""
    clock, values = clocked(times)
    others = training.X.drop(columns=[times.name, *parts], errors="ignore")
    copies = [
        str(name)
        for name, column in others.items()
        if training.columns.get(str(name), {}).get("role") == "input"
        if column.dtype.kind in "fM" and _counts_time(column, clock, values)
    ]
    key = series_column(labels, values)
    codes = pd.factorize(labels[key])[0] if key else np.zeros(len(values), int)
    if (sources := data.schema.index.copies) is not None:  # weights have repeated the rows
        values, codes = values[sources], codes[sources]
    count = len(np.unique(values))
    latest = np.argsort(values, kind="stable")[-MOST_ROWS:]
    rows, codes = data.take(latest), codes[latest]
    errors = pd.Series(held_out_errors(rows, [str(times.name), *parts, *copies]))
    errors = (errors - errors.groupby(codes).transform("mean")).to_numpy()
    with serial_blas():
        series = Series.of(clock, values[latest], errors)
        is_series = is_named or _is_series(series, values, key is not None)
        found = dependence_on_time(series, errors, is_series)
        own = own_drift(values[latest], codes, errors) if key and is_series else 0.0
        matters = found.is_clear or own > 0
        periods = _periods(series, rows, values[latest], found.periods) if matters else ()
    return Time(clock, periods, max(found.share, own), matters, tuple(copies), count, key)


def _counts_time(column: pd.Series, clock: Clock, times: Array) -> bool:
    """Whether an input never falls as time goes on, and takes even steps or is a date.

    A price that only rises does neither. It stays, so that a forecast heeds its future values.
    """
    ordered = column.iloc[np.argsort(times, kind="stable")]
    if not ordered.is_monotonic_increasing or column.nunique() < 2:
        return False
    if may_be_time(column) or column.name in ("year", "Year"):
        return True
    if column.dtype.kind != "f" or np.corrcoef(column, times)[0, 1] <= _COPY:
        return False
    rises = np.diff(ordered)
    gaps = np.diff(np.sort(clock.steps(times)))
    usual = rises[gaps == 1]
    return bool(len(usual) and np.ptp(usual) < 0.15 * np.median(usual))


def _periods(
    series: Series, rows: Data, times: Array, found: tuple[Period, ...]
) -> tuple[Period, ...]:
    """The seasons of the errors, or else any of the calendar's that the log of the target shows.

    A season that grows with the level is plainer in the log.
    """
    if found or rows.n_classes or rows.observed.min() <= 0:
        return found
    logs = Series.of(series.clock, times, np.log(rows.observed))
    cycles = usual_cycles(series.clock, series.steps[-1] + 1)
    return tuple(period for period in find_periods(logs, 0.005) if period in cycles)


def _is_series(series: Series, times: Array, has_key: bool) -> bool:
    """Whether the rows are in the order of time, or come evenly, as no attribute's do."""
    changes = np.diff(times)
    if (changes >= 0).all() or (changes <= 0).all():
        return True
    is_even = np.mean(np.abs(np.diff(series.steps) - 1) < 0.1) > 0.7
    is_balanced = pd.Series(series.counts).value_counts().iloc[0] > 0.7 * len(series)
    return bool(is_even and (is_balanced or has_key))
