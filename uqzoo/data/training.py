"""Checking a training table, and freezing how it becomes numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from uqzoo.base.arrays import Array, is_constant, moments, some_counts
from uqzoo.base.audience import option, tracing_rows
from uqzoo.base.errors import InputError
from uqzoo.base.labels import UNDETECTED
from uqzoo.data import columns, frequencies
from uqzoo.data.alignment import RowIndex
from uqzoo.data.collinear import unmixing
from uqzoo.data.columns import MAX_LEVELS
from uqzoo.data.frames import as_frame, as_series
from uqzoo.data.grouping import Grouping
from uqzoo.data.imputation import Imputer
from uqzoo.data.levels import in_order
from uqzoo.data.observation_model import ObservationModel
from uqzoo.data.places import Places
from uqzoo.data.rows import Data
from uqzoo.data.schema import Schema
from uqzoo.findings import warn
from uqzoo.findings.table import incomplete_rows_dropped

MIN_ROWS = 3
MAX_CELLS = 100_000_000
#: From this many missing values in a column, a model can learn what they mean.
MANY_MISSING = 10
#: What a schema learns of the sizes of the inputs and the target.
SCALES = ("centre", "scale", "unmix", "y_centre", "y_scale")
_FOR_NUMBERS = "the noise, censoring, bounds and resolution"
_TRANSFORMED_ERRORS = {"log": ("ln y", "error / y"), "sqrt": ("√y", "error / 2√y")}


def check_data(
    table: Any,
    target: Any,
    *,
    task: str | None = None,
    observation: ObservationModel | None = None,
    inputs: Sequence[str | EllipsisType] | None = None,
    ignored: Sequence[str] = (),
    labels: Sequence[str] = (),
    effects: Sequence[str | tuple[str, ...]] = (),
    places: Sequence[str] | None = None,
    members: Sequence[str] = (),
    drop_missing: bool = False,
    fill_missing: bool = False,
    any_rows: bool = False,
    keep_constants: bool = False,
) -> Data:
    """Check a training table, freeze its encoding and encode it. `any_rows` may even be none.

    The `inputs` are those named, which may be effects too. None, or `...` among them, stands for
    every column that has no role and is not `ignored`. No other column is looked at. The numbers of
    `labels` are levels. An effect is a column, or the interaction of a tuple of columns.

    A constant input is left out, unless it is named in `inputs`, `places` or an ensemble's
    `members`, or the user's prior has a term for it: `keep_constants` says so, and `any_rows`
    implies it.
    """
    frame, named = as_frame(table)
    observation = observation or ObservationModel()
    RowIndex.of(table).refuse_if_ambiguous(target, "y")
    y = as_series(target, len(frame), index=RowIndex.of(table))
    if observation.ordinal and isinstance(getattr(target, "dtype", None), pd.CategoricalDtype):
        y = y.astype(target.dtype)  # one that has no name has come as a plain array
    whole = list(frame.columns)
    groupings = [(each,) if isinstance(each, str) else tuple(each) for each in effects]
    chosen = [name for name in inputs or () if isinstance(name, str)]
    grouped = [name for each in groupings for name in each]
    roles = {*observation.columns, *grouped}
    used = {*chosen, *(places or ())}
    if inputs is None or ... in inputs:
        used |= set(whole) - roles - set(ignored)
    plain = [each[0] for each in groupings if len(each) == 1]
    _check_roles(frame, observation, [*plain, *(places or ())])
    _check_roles(frame, observation, list(dict.fromkeys([*chosen, *grouped])))
    frame = columns.pick(frame, [name for name in whole if name in used or name in roles])
    if (
        named
        and y.name in frame.columns
        and len(y)
        and frame[y.name].equals(y.set_axis(frame.index))
    ):
        raise InputError(f"The target {y.name!r} is also a column of X. Drop it from X.")
    frame, y, index = _counted(
        frame, y, RowIndex.of(table, target), observation, drop_missing, fill_missing
    )
    if len(frame) < MIN_ROWS and not any_rows:
        raise InputError(
            f"A fit needs at least {MIN_ROWS} rows, and X has {len(frame)}. Add rows, or give a "
            "Linear model its prior_cov and noise_sd."
        )
    learnt = tuple(columns.learn_column(frame[n], n in labels) for n in frame if n in used)
    given = tuple(column.name for column in learnt)
    kept = given if any_rows or keep_constants else (*chosen, *members, *(places or ()))
    constants = {
        column.name: value
        for column in learnt
        if column.name not in kept
        and (value := columns.only_value(frame[column.name], column)) is not None
    }
    learnt = tuple(column for column in learnt if column.name not in constants)
    if not named and frame.shape[1] < len(whole):
        given = tuple(whole)
    elif not constants:
        given = ()
    for column in learnt:
        if column.name in (places or ()) and column.kind != "number":
            raise InputError(f"The place {column.name!r} holds {column.kind} values. Give degrees.")
    _check_size(learnt, len(frame))

    schema = Schema(
        learnt,
        named,
        centre=np.empty(0),
        scale=np.empty(0),
        target=str(y.name),
        y_centre=0.0,
        y_scale=1.0,
        observation=observation,
        effects=tuple(Grouping.of(frame, each) for each in groupings),
        places=Places.learnt(frame, *places) if places else None,
        constants=constants,
        given=given,
        durations=tuple(str(n) for n, v in [*frame.items(), (y.name, y)] if columns.is_duration(v)),
        index=index,
    )
    with tracing_rows(index.places(len(y)).tolist()):
        observed, classes = _target(y, task, observation, any_rows)
        x, beside = schema.read(frame, fill_missing, training=True)
        if len(y) and not classes:
            observation = observation.learnt(str(y.name), observed, beside["per_row"])
    weight = beside["per_row"]["weight"]
    if observation.ordinal:  # the cut nearest the median is the one that the rows know best
        below = np.bincount(observed, weight, len(classes)).cumsum()[:-1]
        observation = replace(observation, pivot=int(np.abs(below - weight.sum() / 2).argmin()))
    weighted = bool((weight != 1).any())
    schema = replace(schema, classes=classes, observation=observation, weighted=weighted)
    schema = scaled(schema, x, beside, fill_missing)
    if len(set(schema.features)) < len(schema.features):
        raise InputError("A column is named like another's level, as in 'a[b]'. Rename it.")
    return with_target_scale(
        Data(**vars(schema.filled(x, beside)), observed=observed, schema=schema)
    )


def _check_roles(frame: pd.DataFrame, observation: ObservationModel, others: list[str]) -> None:
    """Refuse columns that are absent or have two roles, and known errors on another scale."""
    roles = [*observation.columns, *others]
    columns.pick(frame, roles)
    repeated = [name for name in roles if roles.count(name) > 1]
    if repeated:
        raise InputError(
            f"Column {repeated[0]!r} has two roles. Give it one, or make a copy of it."
        )
    noise_column = observation.row_columns.get("error")
    if noise_column is not None and observation.transform:
        target, error = _TRANSFORMED_ERRORS[observation.transform]
        raise InputError(
            f"The errors in {noise_column!r} are in the units of y, so they do not fit a "
            f"{observation.transform} transform. Leave the transform out, or make {target} the "
            f"target, with {error} as the noise column."
        )


def _counted(
    frame: pd.DataFrame,
    y: pd.Series,
    index: RowIndex,
    observation: ObservationModel,
    drop: bool,
    fill: bool,
) -> tuple[pd.DataFrame, pd.Series, RowIndex]:
    """The rows that count, as often as any weights say, and where they came from."""
    name = observation.weight_column
    if name is None:
        unusable = _unusable(frame, y, observation.columns, drop, fill)
        if unusable.any():
            return frame[~unusable], y[~unusable], index.without(unusable)
        return frame, y, index
    weight = frequencies.read(frame[name], drop)
    absent = weight == 0
    absent[weight != 0] = _unusable(frame[~absent], y[~absent], observation.columns, drop, fill)
    copies, weight = frequencies.written_out(weight[~absent])
    rows = np.flatnonzero(~absent)[copies]
    frame = frame.iloc[rows].reset_index(drop=True)
    frame[name] = weight
    return frame, y.iloc[rows].reset_index(drop=True), index.without(absent).repeated(copies)


def _unusable(
    frame: pd.DataFrame, y: pd.Series, extras: list[str], drop: bool, fill: bool
) -> Array:
    """Which rows cannot be used. They are refused unless they may be dropped."""
    filled = set(frame.columns) - {*extras} if fill else set()
    cells = [
        *(frame[name] for name in frame.columns),
        y.rename("the target") if y.name in filled else y,
    ]
    if not drop:
        remedy = f"Fill them, or pass {option('drop_missing', True)} to drop those rows"
        remedy += "." if fill else ", or fill_missing=True to have the inputs filled."
        columns.refuse_unusable(cells, remedy, filled)
        return np.zeros(len(y), bool)
    bad = np.any([columns.unusable(values, filled) for values in cells], axis=0)
    if bad.any():
        warn(incomplete_rows_dropped(int(bad.sum()), len(bad)), stacklevel=6)
    return np.asarray(bad)


def scaled(schema: Schema, x: Array, beside: Mapping[str, Any], fill: bool) -> Schema:
    """The schema with the indicators, the scales and any imputer that its features call for."""
    missing = beside["missing"]
    weight = beside["per_row"]["weight"]
    counts = weight @ missing
    firsts: dict[bytes, int] = {}  # columns that go missing together share one indicator
    for place in np.flatnonzero(counts >= MANY_MISSING):
        firsts.setdefault(missing[:, place].tobytes(), int(place))
    incomplete = tuple(np.flatnonzero(counts).tolist())
    schema = replace(schema, incomplete=incomplete, marked=tuple(firsts.values()), imputer=None)
    centre, scale = _scaling(schema, schema.with_indicators(x, missing), weight)
    schema = replace(schema, centre=centre, scale=scale)
    imputer = Imputer.learnt(schema.standard(x, missing), weight) if fill else None
    return replace(schema, imputer=imputer)


def without(data: Data, held: Array, imputer: Imputer | None = None) -> Data:
    """The other rows, with missing values imputed from them alone, or by an `imputer` so learnt."""
    rest = data.take(np.delete(np.arange(len(data)), held))
    if not data.schema.incomplete:
        return rest
    imputer = imputer or Imputer.learnt(data.schema.standard(rest.x, rest.missing), rest.weight)
    schema = replace(data.schema, imputer=imputer)
    return replace(schema.refilled(rest), schema=schema)


def before(data: Data, later: Array) -> Data:
    """`without`, where not even the `SCALES` know the `later` rows, since priors follow them."""
    past = data.take(np.delete(np.arange(len(data)), later))
    schema = data.schema
    if len(past) < MIN_ROWS or np.ptp(past.observed) == 0:
        raise InputError("The first stretch has too few different targets. Use fewer folds.")
    x = past.x.copy()
    if schema.incomplete:
        x[:, : len(schema.sources)][past.missing[:, schema.sources]] = np.nan
    x = np.where(np.isnan(x).all(axis=0), schema.centre, x)
    centre, scale = _scaling(schema, x, past.weight)
    past = without(rescaled(data, centre=centre, scale=scale, unmix=None), later)
    past = past if schema.unmix is None else rescaled(past, unmix=unmixing(past))
    return past if data.n_logits else with_target_scale(past)


def rescaled(data: Data, **scales: Any) -> Data:
    """The same rows under other `SCALES`."""
    schema = replace(data.schema, **scales)
    return replace(data, z=schema.rows(data.x, vars(data)).z, schema=schema)


def _check_size(inputs: Sequence[columns.Input], rows: int) -> None:
    """Refuse a table that would fill the memory as numbers."""
    width = sum(len(column.features) for column in inputs)
    most = MAX_CELLS if width <= 500 else MAX_CELLS // 4
    if rows * width > most:
        raise InputError(
            f"The {rows:,} rows of {width:,} inputs make {rows * width:,} numbers, and the limit "
            f"is {most:,}. Each level of a text column counts as an input. Leave columns out, "
            "merge rare labels, or fit a sample of the rows."
        )


def with_target_scale(data: Data) -> Data:
    """The rows with the centre and the spread that default priors follow."""
    if not len(data) or np.ptp(data.working) == 0:  # no default prior is then in use
        return data
    centre, variance = moments(data.working, data.weight)
    spread = np.sqrt(variance)
    if (rough := data.rough) is not None:
        _, centre, spread = rough
    elif np.isinf(data.ends).any():  # limits understate the spread of what lies beyond them
        bounded = np.flatnonzero(np.isfinite(data.ends).any(axis=0))
        some = bounded[some_counts(data.weight[bounded], 2000)]
        low, high = (np.array(data.ends)[:, some] - centre) / spread
        shift, factor = stats.norm.fit(stats.CensoredData.interval_censored(low, high))
        centre = centre + spread * np.clip(shift, -5, 5)
        spread = spread * np.clip(factor, 0.2, 5)
    return replace(data, schema=replace(data.schema, y_centre=float(centre), y_scale=float(spread)))


def _scaling(schema: Schema, x: Array, weight: Array) -> tuple[Array, Array]:
    indicator = np.array([owner.kind in ("text", "boolean") for owner in schema.owners])
    if not len(x):
        return np.zeros(x.shape[1]), np.ones(x.shape[1])
    known = np.average(np.isfinite(x), axis=0, weights=weight)
    if not known.all():
        raise InputError("No row has both a longitude and a latitude. Leave the places out.")
    if np.isnan(x).any():
        times = weight[:, None] * np.isfinite(x)
        x = np.where(np.isnan(x), np.nansum(times * x, axis=0) / times.sum(axis=0), x)
    constant = is_constant(x)
    sizes = np.abs(x).max(axis=0)
    if ((sizes > 1e100) | ((sizes < 1e-100) & (sizes > 0))).any():
        raise InputError("X has a column outside 1e-100 to 1e100. Correct it, or use other units.")
    mean, variance = moments(x, weight)
    scale = np.where(constant, np.where(x[0] == 0, 1.0, np.abs(x[0])), np.sqrt(variance))
    scale = np.where(constant, scale, scale / np.sqrt(known))
    axes = schema.axes
    if axes:  # one scale keeps the distances between places
        scale[axes] = np.sqrt(variance[axes].sum() / 2) or 1.0
    # A rare level's standard deviation is tiny, and would put its rows far from all others.
    return np.where(constant, x[0], mean), np.where(indicator, 0.5, scale)


def _target(
    y: pd.Series, task: str | None, observation: ObservationModel, any_rows: bool
) -> tuple[Array, tuple[Any, ...]]:
    kind = columns.kind_of(y)
    if y.nunique() < 2 and not (any_rows and kind == "number"):
        raise InputError(
            f"The target {y.name!r} is constant, so there is nothing to learn. "
            "Check that it is the right column."
        )
    if kind == "date":
        raise InputError(f"The target {y.name!r} holds dates. Convert it to a duration in numbers.")
    if observation.is_ordered:
        _refuse_options_for_numbers(y, observation)
        return in_order(y, observation.levels)
    if task == "classification" or (task is None and kind != "number"):
        if task is None:
            _refuse_undetected(y)
        return _classes(y, observation)
    values = columns.as_numbers(str(y.name), y)
    if values.any() and not 1e-100 < np.abs(values).max() < 1e100:
        raise InputError(f"The target {y.name!r} is outside 1e-100 to 1e100. Use other units.")
    return values, ()


def _refuse_undetected(y: pd.Series) -> None:
    """Refuse to take measurements for classes because many of them are marked ND or <0.5."""
    if isinstance(y.dtype, pd.CategoricalDtype):
        return
    distinct = y.drop_duplicates().astype(str).str.strip()
    words = distinct[pd.to_numeric(distinct, errors="coerce").isna()]
    if 0 < len(words) < len(distinct) and all(map(UNDETECTED.fullmatch, words)):
        raise InputError(
            f"The target {y.name!r} holds numbers and {words.iloc[0]!r}. If that marks a value "
            f"beyond a limit, give the limit in its place, and flag those rows in a "
            f"{option('censored_column')}. If these are classes, pass "
            f"{option('task', 'classification')}."
        )


def _refuse_options_for_numbers(y: pd.Series, observation: ObservationModel) -> None:
    if observation.transform or observation.support or observation.censoring:
        given = f"the {observation.transform} transform" if observation.transform else _FOR_NUMBERS
        raise InputError(f"The target {y.name!r} holds classes, so leave {given} out.")


def _classes(y: pd.Series, observation: ObservationModel) -> tuple[Array, tuple[Any, ...]]:
    _refuse_options_for_numbers(y, observation)
    columns.refuse_stray_words(y)
    labels = [label.item() if isinstance(label, np.generic) else label for label in y.unique()]
    if len(labels) > MAX_LEVELS or len(labels) == len(y):
        raise InputError(
            f"The target {y.name!r} has {len(labels)} classes in {len(y)} rows (the limit is "
            f"{MAX_LEVELS}, and some must repeat). If it is a quantity, convert it to numbers and "
            "use regression."
        )
    labels.sort(key=lambda label: (isinstance(label, str), label))
    return pd.Index(labels, dtype=object).get_indexer(y.astype(object)), tuple(labels)
