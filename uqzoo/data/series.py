"""Which columns of a table may hold its time, and which tells its several series apart."""

import re

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.data.calendar import Clock, unit_of, words_of
from uqzoo.data.columns import kind_of, learn_column

#: With fewer distinct times than this, a column is no time and a label has no series.
FEWEST_TIMES = 8
#: A count of days or weeks is a time only beyond the days of a month.
_FEWEST_COUNTED = 32
#: Numbers from here on are codes, such as 201952, which jump at the end of each year.
_LEAST_CODE = 180_000
#: Words that name a date of something other than the row.
_ATTRIBUTE = re.compile(
    r"\w*birth\w*|geburts\w+|naissance|nacimiento|born|dob|yob|\w*built|build|blt|baujahr"
    r"|construct\w+|remod\w*|renovat\w+|founded|established|hire(d|date)?|joined|vintage"
    r"|model(year)?|manufactur\w+|expir\w+|cohort"
)


def may_be_time(values: pd.Series) -> bool:
    """Whether a column holds dates, years or a count of calendar steps, and is no attribute."""
    name = str(values.name)
    values = values.dropna()
    if _is_attribute(name) or values.nunique() < FEWEST_TIMES:
        return False
    if values.dtype.kind not in "iuf":
        return bool(values.dtype.kind == "M")
    unit = unit_of(name, float(values.min()))
    if unit == "year":
        return bool(values.max() < 2200)
    times = np.unique(values)
    is_count = bool(unit) and len(times) >= _FEWEST_COUNTED and times[0] < _LEAST_CODE
    return is_count and bool(np.mean(np.diff(times) == 1) > 0.75)


def restarts_yearly(counts: pd.Series, X: pd.DataFrame) -> bool:
    """Whether numbers are the months, weeks or days within the years that another column holds."""
    if counts.dtype.kind not in "iuf" or counts.max() > 366:
        return False
    return any(
        not counts.iloc[np.lexsort([counts, years])].dropna().is_monotonic_increasing
        for name, years in X.items()
        if years.dtype.kind in "iuf" and unit_of(str(name), float(years.min())) == "year"
        if not _is_attribute(str(name))
    )


def _is_attribute(name: str) -> bool:
    return any(map(_ATTRIBUTE.fullmatch, words_of(name)))


def clocked(times: pd.Series) -> tuple[Clock, Array]:
    """The clock of a column of dates or numbers, and its values as that takes them."""
    column = learn_column(times)
    values = column.encode(times)[:, 0]
    return Clock.learnt(values, column), values


def series_column(X: pd.DataFrame, times: Array) -> str | None:
    """The column of labels whose levels each have their own row at many of the `times`."""
    moments = pd.factorize(times, sort=True)[0]
    found = {}
    for name, labels in X.items():
        if kind_of(labels) != "text":
            continue
        codes, levels = pd.factorize(labels, use_na_sentinel=False)
        cells = len(np.unique(moments * len(levels) + codes))
        if cells < max(0.95 * len(X), FEWEST_TIMES * len(levels)):
            continue
        # Series of unequal length share few times, but each has most of those within its span.
        spans = pd.Series(moments).groupby(codes).agg(np.ptp) + 1
        shared = cells - (moments.max() + 1)
        if shared >= cells / 3 or (shared >= FEWEST_TIMES and cells >= 0.8 * spans.sum()):
            found[str(name)] = len(levels)
    return min(found, key=found.__getitem__, default=None)
