"""The times and the rows that follow a table's."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.audience import for_audience
from uqzoo.base.errors import InputError, counted, listed
from uqzoo.base.labels import fold, positions
from uqzoo.data.calendar import Clock
from uqzoo.data.columns import kind_of
from uqzoo.data.frames import as_frame
from uqzoo.data.series import clocked

_HOUR = pd.Timedelta(hours=1)
_DAY = pd.Timedelta(days=1)
_WEEK = pd.Timedelta(weeks=1)
#: A weekday or an hour with less than this share of the usual rows is one on which nothing happens.
_CLOSED = 0.2
#: The share of the times that must keep to a rule, for it to be theirs.
_ON_TIME = 0.9
#: A series has ended if it is absent for longer than ever before, and for more times than these.
_LATE = 3
#: The inputs that a date gives by itself.
_PARTS: list[Callable[[pd.DatetimeIndex], Any]] = [
    lambda dates: dates.year,
    lambda dates: dates.quarter,
    lambda dates: dates.month,
    lambda dates: dates.month_name(),
    lambda dates: dates.month_name().str[:3],
    lambda dates: dates.isocalendar()["week"],
    lambda dates: dates.day,
    lambda dates: dates.day_of_year,
    lambda dates: dates.day_of_week,
    lambda dates: dates.day_of_week + 1,
    lambda dates: (dates.day_of_week + 1) % 7,
    lambda dates: dates.day_name(),
    lambda dates: dates.day_name().str[:3],
    lambda dates: dates.day_of_week >= 5,
    lambda dates: dates.day_of_week < 5,
    lambda dates: dates.hour,
]


def following(times: pd.Series, steps: int) -> pd.Index:
    """The next times, spaced and stamped as these are.

    Months keep their day, or their first or last working day. Days keep their hour across a change
    of clocks. Weekdays and hours that the rows always skip are skipped, and a timetable is kept.
    """
    clock, values = clocked(times.dropna())
    values = np.unique(values)
    if clock.column.kind != "date":
        return pd.Index(_numbers(clock, values, steps), name=times.name)
    known = pd.DatetimeIndex(times.dropna().unique()).sort_values()
    try:
        wall = known.tz_localize(None)
        if clock.months:
            later = _months(wall, clock.months, steps)
        elif (later := _by_timetable(wall, clock.step, steps)) is None:
            step = pd.Timedelta(days=clock.step).round("ms")
            on_the_wall = step > _HOUR and np.mean(np.diff(wall) == step) >= np.mean(
                known[1:] - known[:-1] == step
            )
            later = _spaced(wall if on_the_wall else known, step, steps)
    except (OverflowError, ValueError) as error:
        raise InputError(f"{steps:,} steps pass the end of the calendar. Ask for fewer.") from error
    if later.tz is None:
        later = later.tz_localize(known.tz, np.ones(steps, bool), "shift_forward")
    return later.rename(times.name)


def _numbers(clock: Clock, values: Array, steps: int) -> Array:
    """Decimal years are rounded, so their step is the mean of the usual gaps."""
    gaps = np.diff(values)
    step = float(gaps[np.abs(gaps - clock.step) < 0.2 * clock.step].mean())
    if clock.unit == "year" and step < 1 and abs(step * round(1 / step) - 1) < 0.002:
        step = 1 / round(1 / step)
    return np.asarray(values[-1] + step * np.arange(1, steps + 1))


def _months(known: pd.DatetimeIndex, months: int, steps: int) -> pd.DatetimeIndex:
    days = known.normalize()
    firsts = pd.date_range(days[-1].replace(day=1), periods=steps + 1, freq=f"{months}MS")[1:]
    ends = firsts + pd.offsets.MonthEnd(0)
    usual_day = pd.Series(days.day).mode()[0]
    working = pd.offsets.BMonthEnd(), pd.offsets.BMonthBegin()
    # Each way of stamping a month, with the share of the known stamps that follow it.
    ways = [
        (np.mean(days.day == days.days_in_month), ends),
        (
            np.mean(days.day == np.minimum(usual_day, days.days_in_month)),
            firsts + pd.to_timedelta(np.minimum(usual_day, ends.day) - 1, "D"),
        ),
        (np.mean([*map(working[0].is_on_offset, days)]), firsts + working[0]),
        (np.mean([*map(working[1].is_on_offset, days)]), firsts.map(working[1].rollforward)),
    ]
    return max(ways, key=lambda way: way[0])[1] + (known[-1] - days[-1])


def _by_timetable(known: pd.DatetimeIndex, step: float, steps: int) -> pd.DatetimeIndex | None:
    """For times that recur each week or month off any even `step`, as Tuesdays and Fridays do."""
    gaps = np.asarray((known[1:] - known[:-1]) / _DAY) / step
    if np.mean(np.abs(gaps - gaps.round()) < 1e-3) > _ON_TIME:
        return None
    for unit in ("W", "M"):
        turns = known.to_period(unit)
        places = known - turns.start_time
        if unit == "M":  # the last day of a month is one place, whatever its number
            places = places.where(~known.is_month_end, known - (turns + 1).start_time)
        counts = places.value_counts()
        span = turns[-1].ordinal - turns[0].ordinal + 1
        usual = counts[counts >= max(span / 2, 3)]
        if usual.sum() > _ON_TIME * len(known):
            starts = pd.period_range(turns[-1], periods=steps // len(usual) + 4).start_time
            later = pd.DatetimeIndex(
                np.add.outer(starts.to_numpy(), usual.index.to_numpy()).ravel()
            )
            return later[later > known[-1]].unique().sort_values()[:steps]
    return None


def _spaced(known: pd.DatetimeIndex, step: pd.Timedelta, steps: int) -> pd.DatetimeIndex:
    """Evenly spaced times, less those at which the `known` ones show the week to be closed."""
    span = known[-1] - known[0]
    cycle = _WEEK if span >= 2 * _WEEK else _DAY
    slot = min(max(step, _HOUR / 4), _DAY)

    def slots(times: pd.DatetimeIndex) -> Array:
        return np.asarray((times.tz_localize(None) - pd.Timestamp(0)) % cycle // slot)

    counts = np.bincount(slots(known), minlength=int(np.ceil(cycle / slot)))
    usual = np.median(counts[counts > 0])
    has_hours = step <= _DAY and span >= 2 * cycle and usual >= 0.6 * (span // cycle)
    is_open = counts >= _CLOSED * usual if has_hours else np.ones(len(counts), bool)
    size = int(steps / is_open.mean() + 2 * cycle / step) + 1 if has_hours else steps
    later = pd.date_range(known[-1] + step, periods=size, freq=step)
    return later[is_open[slots(later)]][:steps]


def future_rows(
    past: pd.DataFrame,
    time: str,
    series: Sequence[str],
    needed: Sequence[str],
    steps: int | None,
    given: Any = None,
) -> pd.DataFrame:
    """The rows to forecast: a row for each series at each step, with the `needed` inputs.

    Inputs come from the `given` table if it has them. Otherwise they must follow from the date, or
    be constant within each series. A table that has the `time` names the rows itself.
    """
    inputs = pd.DataFrame() if given is None else as_table(given)
    if time not in inputs and isinstance(inputs.index, pd.DatetimeIndex):
        inputs = inputs.assign(**{time: inputs.index})
    inputs = inputs.reset_index(drop=True)
    if time in inputs:
        rows = _dated(inputs, past[time], steps)
    elif steps is None:
        table = for_audience(library="X", shell="--inputs")
        number = for_audience(library="steps", shell="--steps")
        raise InputError(f"Give {number}, or rows with their {time!r} in {table}.")
    else:
        for column, values in inputs.items():
            if column not in needed and (names_time(str(column), time) or values.dtype.kind == "M"):
                raise other_time(str(column), time)
        rows = _undated(inputs, following(past[time], steps), [n for n in series if n in inputs])
    if absent := [name for name in series if name not in rows]:
        rows = _for_each_series(rows, past, series, absent)
    lacking = []
    for name in needed:
        if name not in rows:
            known = _from_the_date(past, rows, time, name)
            known = _from_the_series(past, rows, series, name) if known is None else known
            if known is None:
                lacking.append(name)
            rows[name] = known
    if lacking:
        way = for_audience(library="Give X", shell="Give --inputs a table")
        raise InputError(
            f"The forecast needs the future values of {listed(lacking, 20)}. {way} with a column "
            f"for each, and a row for each step, or one row for them all. It may have {time!r} too."
        )
    first = [time, *series]
    return rows[[*first, *(name for name in rows if name not in first)]]


def as_table(given: Any) -> pd.DataFrame:
    """Future inputs as a table. In a dict, a single value serves every row."""
    if isinstance(given, Mapping):
        rows = max((np.size(values) for values in given.values()), default=1)
        given = {name: v if np.ndim(v) else [v] * rows for name, v in given.items()}
    return as_frame(given)[0]


def _dated(inputs: pd.DataFrame, known: pd.Series, steps: int | None) -> pd.DataFrame:
    """The given rows, or those at the first `steps` of their times after the `known` ones."""
    name = str(known.name)
    clock, past = clocked(known.dropna())
    if inputs[name].hasnans:
        raise InputError(f"Some of the future rows have no {name!r}. Fill or drop them.")
    values = clock.column.encode(inputs[name])
    times = np.unique(values if steps is None else values[values > past.max()])
    if steps is not None and len(times) < steps:
        raise InputError(
            f"The future inputs cover {counted(len(times), 'step')} after the training rows, and "
            f"{steps} are asked for. Add rows, or ask for fewer steps."
        )
    rows = inputs.assign(**{name: clock.column.decode(values)})
    return rows[np.isin(values[:, 0], times[:steps])].reset_index(drop=True)


def names_time(name: str, time: str) -> bool:
    """Whether a column is named as the time is, or as one of the parts that it was joined from."""
    return fold(name) in (fold(time), *fold(time).split())


def other_time(name: str, time: str) -> InputError:
    """For rows that are dated under another name, which would be taken for the next steps."""
    return InputError(
        f"The future inputs have {name!r}, and the fit's time is {time!r}. Give their times under "
        f"that name, or leave {name!r} out to take the rows in order."
    )


def ended(past: pd.DataFrame, time: str, key: str, asked: pd.Series) -> list[str]:
    """Those of the `asked` series whose rows stop well before the table's do."""
    places = past[time].rank(method="dense").sort_values()
    own = places.groupby(past[key])
    longest = own.diff().groupby(past[key]).max().fillna(0).clip(lower=_LATE)
    labels = longest.index[places.max() - own.max() > longest].tolist()
    return [str(labels[at]) for at in np.unique(positions(asked, labels, key)) if at >= 0]


def _undated(inputs: pd.DataFrame, times: pd.Index, series: list[str]) -> pd.DataFrame:
    """The given rows, taken as each series' steps in order. A single row serves every step."""
    if inputs.columns.empty:
        return times.to_frame(index=False)
    parts = []
    for _, own in inputs.groupby(series, sort=False, dropna=False) if series else [((), inputs)]:
        if len(own) not in (1, len(times)):
            raise InputError(
                f"The future inputs have {counted(len(own), 'row')}"
                f"{' for a series' * bool(series)}, and there are {counted(len(times), 'step')}. "
                f"Give a row for each step, or one for them all, or add the column {times.name!r}."
            )
        parts.append(own.iloc[np.arange(len(times)) % len(own)].assign(**{str(times.name): times}))
    return pd.concat(parts, ignore_index=True)


def _for_each_series(
    rows: pd.DataFrame, past: pd.DataFrame, series: Sequence[str], absent: list[str]
) -> pd.DataFrame:
    """The rows again for each series that the `past` has."""
    every = past[list(series)].drop_duplicates()
    if present := [name for name in series if name not in absent]:
        return rows.astype(dict.fromkeys(present, str)).merge(every, on=present, how="left")
    return every.merge(rows, how="cross")


def _from_the_date(past: pd.DataFrame, rows: pd.DataFrame, time: str, name: str) -> Any:
    """An input that has always been one part of the date, such as its month."""
    if kind_of(past[time]) != "date" or past[time].hasnans or past[name].nunique() < 2:
        return None
    dates = pd.DatetimeIndex(past[time])
    for part in _PARTS:
        if np.array_equal(np.asarray(part(dates), object), past[name].to_numpy(object)):
            return pd.Series(np.asarray(part(pd.DatetimeIndex(rows[time])))).astype(
                past[name].dtype
            )
    return None


def _from_the_series(
    past: pd.DataFrame, rows: pd.DataFrame, series: Sequence[str], name: str
) -> Any:
    """An input that has never changed within a series, such as a store's size."""
    for key in series:
        values = past.groupby(key)[name]
        if (values.nunique() == 1).all():
            own = values.first()
            places = positions(rows[key], own.index.tolist(), key)
            return own.to_numpy()[places] if (places >= 0).all() else None
    return None
