"""Checks of a training table: fill codes, identifiers, confounded effects, collinearity."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, some_rows
from uqzoo.data.collinear import nearly_collinear
from uqzoo.data.columns import MISSING
from uqzoo.data.grouping import UNLABELLED
from uqzoo.data.leakage import leaks
from uqzoo.data.rows import Data
from uqzoo.data.training import MIN_ROWS
from uqzoo.findings import Finding, reading, table

_CODE = re.compile(r"-?9{2,}(\.9+)?|-?9{3,}[0-8]|-(9|100|200|1000|8{3,}|7{3,})|-?3276[78]|65535")
_NAMED_ID = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid))|.*[a-z]I[Dd]")
_FEWEST_ROWS = 20


def findings(data: Data) -> list[Finding]:
    """Everything that is found in the rows, whatever the model."""
    if len(data) < MIN_ROWS:
        return []
    distinct = data.distinct()
    given = distinct.folded()  # a row that a weight has repeated would predict itself
    return [
        *_fill_codes(data),
        *_off_resolution(data),
        *leaks(given.take(some_rows(len(given), 2000))),
        *_confounded_effects(distinct),
        *_identifiers(given),
        *_missing_values(data),
        *_collinearity(distinct),
        *map(reading.constant_left_out, data.schema.constants),
    ]


def duplicates(data: Data, counted_again: bool) -> Iterator[Finding]:
    """Rows that were entered twice. They matter more to a model that counts them again."""
    if data.original is None:
        return
    repeats = np.flatnonzero(data.original != np.arange(len(data)))
    found = table.duplicate_rows(
        duplicates=len(repeats),
        rows=len(data),
        target=data.schema.target,
        position=int(repeats[0]),
        original=int(data.original[repeats[0]]),
        counted_again=counted_again,
    )
    are_many = 10 * len(repeats) > len(data)
    yield found.with_severity("caution") if counted_again and are_many else found


def _fill_codes(data: Data) -> Iterator[Finding]:
    measured = data.observed[data.censored == 0]
    if len(measured) and not data.n_classes:
        yield from fill_codes(data.schema.target, measured)
    X = data.schema.decode(data)
    for column in data.schema.columns:
        if column.kind == "number":
            yield from fill_codes(column.name, X[column.name].dropna().to_numpy())


def fill_codes(name: str, values: Array) -> Iterator[Finding]:
    """The least or greatest value, if it stands far from the rest and looks made up."""
    for value in (values.min(), values.max()):
        rest = values[values != value]
        text = f"{value:.7g}"
        is_code = bool(_CODE.fullmatch(text)) or abs(value) >= 1e20
        count = len(values) - len(rest)
        is_repeated = count > 2 and abs(value) >= 100
        if not (is_code or is_repeated) or len(np.unique(rest)) < 5:
            continue
        is_only_negative = is_code and value < 0 <= rest.min()
        is_far = np.abs(rest - value).min() > (1 if is_code else 10) * np.ptp(rest)
        if is_only_negative or is_far:
            yield table.fill_code(name, text, count, float(rest.min()), float(rest.max()))


def _off_resolution(data: Data) -> Iterator[Finding]:
    """A resolution that the target does not follow, though predictions will."""
    support = data.schema.support
    y = data.observed
    off = (np.abs(y - support.record(y)) > support.step / 50) & (data.censored == 0)
    if support.step and off.mean() > 0.05:
        example = float(y[off][0])
        yield table.off_resolution(data.schema.target, support.step, int(off.sum()), example)


def _confounded_effects(data: Data) -> Iterator[Finding]:
    """Random effects that the rows cannot tell from something else."""
    effects = data.schema.effects
    counts = [np.count_nonzero(sizes) for sizes in data.sizes]
    for place, (effect, count) in enumerate(zip(effects, counts, strict=True)):
        if count == 1:
            yield table.single_group(effect.name)
        elif count == len(data):
            yield table.singleton_groups(effect.name)
        for other in range(place):
            pairs = len(np.unique(data.levels[:, [other, place]], axis=0))
            if pairs == count == counts[other]:
                yield table.identical_groupings(effects[other].name, effect.name)


def _missing_values(data: Data) -> Iterator[Finding]:
    schema = data.schema
    cells = {schema.columns[i].name: int(data.missing[:, i].sum()) for i in schema.incomplete}
    if cells:
        yield table.imputed_cells(int(data.missing.any(axis=1).sum()), cells)
    if labelled := [column.name for column in schema.columns if MISSING in column.levels]:
        yield table.missing_level(MISSING, labelled)
    for effect in schema.factors:
        if rows := sum(level.startswith(UNLABELLED) for level in effect.levels):
            yield table.unlabelled_groups(effect.name, rows)


def _identifiers(data: Data) -> Iterator[Finding]:
    if len(data) < _FEWEST_ROWS:
        return
    X = data.schema.decode(data)
    for column in data.schema.columns:
        values = X[column.name]
        is_text = column.kind == "text" and not column.coded
        is_whole = column.kind == "number" and bool((values % 1 == 0).all())
        if not (is_text or is_whole) or values.nunique() < 0.95 * len(data):
            continue
        if is_text or _NAMED_ID.fullmatch(column.name) or _are_serial_numbers(values):
            yield table.identifier_input(column.name, int(values.nunique()), len(data))


def _are_serial_numbers(values: pd.Series) -> bool:
    """Long numbers of one length. Seconds since 1970 look the same, but come in order."""
    same_length = len(f"{values.min():.0f}") == len(f"{values.max():.0f}")
    return bool(values.min() >= 1e6 and same_length and not values.is_monotonic_increasing)


def _collinearity(data: Data) -> Iterator[Finding]:
    names = data.schema.features
    found = list(nearly_collinear(data))
    if found:
        feature, weights, remainder = found[0]
        sources = [names[i] for i in np.flatnonzero(np.abs(weights) > 0.05)]
        others = [names[other] for other, _, _ in found[1:]]
        yield table.collinear_inputs(names[feature], sources, remainder, others)
