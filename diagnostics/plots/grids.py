"""Where plots look at a fit, and what it predicts there.

A prediction can cost a factorisation per draw however few its rows, so the rows of all plots go
into one call, and the result is kept for as long as the fit lives.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array, some_rows
from uqzoo.base.errors import InputError, check_choice
from uqzoo.data.collinear import ties
from uqzoo.data.columns import Input
from uqzoo.predictive.distribution import Predictive

MOST_INPUTS = 4
MOST_ROWS = 400
MOST_LEVELS = 12
_POINTS = 100
_PLANE = 36
_PERMUTED_ROWS = 40
_MARGIN = 0.12

_kept: WeakKeyDictionary[Predictor, dict[Any, Any]] = WeakKeyDictionary()


def per_fit[F: Callable[..., Any]](function: F) -> F:
    """Remember the results of `function(fit, *arguments)`. They must not refer to the fit."""

    @wraps(function)
    def remembered(fit: Predictor, *arguments: Any) -> Any:
        kept = _kept.setdefault(fit, {})
        key = (function, arguments)
        if key not in kept:
            kept[key] = function(fit, *arguments)
        return kept[key]

    return cast(F, remembered)


@dataclass(frozen=True)
class Grid:
    """Rows that run along one input or over two, and the fit's `values` at each.

    `rows` are training rows if `observed` is given, and otherwise synthetic. `values` has the parts
    of the uncertainty, `outside`, and each class's probability under its position. Along one
    input in regression it has `lower`, `upper`, `mean_lower`, `mean_upper` and `centre`, which is
    the mean or, under a log transform, the median.
    """

    columns: tuple[Input, ...]
    rows: pd.DataFrame
    observed: Array | None
    values: pd.DataFrame

    @property
    def scattered(self) -> bool:
        """Whether the rows differ in other inputs too, so that no curve joins them."""
        return self.observed is not None

    def position(self, axis: int = 0) -> Array:
        """Where the rows lie on a plot's axis."""
        return position(self.columns[axis], self.rows)


def is_continuous(column: Input) -> bool:
    """Whether a column has values between its values."""
    return column.kind in ("number", "date")


def levels(column: Input) -> list[Any]:
    """The values of a text or boolean column."""
    return [False, True] if column.kind == "boolean" else list(column.levels)


def position(column: Input, rows: pd.DataFrame) -> Array:
    """Numbers and dates as they are, and levels by their place."""
    values = rows[column.name]
    if is_continuous(column):
        return np.asarray(values.dt.tz_localize(None) if column.zone else values)
    return np.asarray(pd.Index(levels(column)).get_indexer(values))


def some(total: int, most: int = MOST_ROWS) -> Array:
    """The rows that a plot shows."""
    return some_rows(total, most)


def members(fit: Predictor) -> tuple[str, ...]:
    """The columns that hold other models' predictions."""
    return tuple(name for name in fit.data.schema.names if name in fit.model_average.ensemble)


def restricted(fit: Predictor) -> set[str]:
    """The inputs that must stay within their training range."""
    models = [member.model for member in fit.model_average.posteriors.values()]
    return {name for model in models for name in model.restricted_inputs()}


def find_column(fit: Predictor, name: str | None) -> Input:
    """The input of that name, or else the most important one."""
    if not fit.data.schema.columns:
        raise InputError("This fit has effects alone, and no input to follow. Use plot_effects.")
    if name is None:
        return important(fit)[0]
    columns = {column.name: column for column in fit.data.schema.columns}
    check_choice("column", str(name), columns)
    return columns[str(name)]


@per_fit
def tied(fit: Predictor) -> list[list[str]]:
    """The sets of nearly collinear inputs, which must move together. Members are left out."""
    return [tie for tie in ties(fit.data) if not {*tie} & {*members(fit)}]


def moved(fit: Predictor, rows: pd.DataFrame, changes: dict[str, Any]) -> pd.DataFrame:
    """The rows with new values in some columns. Collinear ones follow, as in the data."""
    after = rows.assign(**changes)
    columns = {column.name: column for column in fit.data.schema.columns}

    def numbers(table: pd.DataFrame, names: list[str]) -> Array:
        return np.hstack([columns[name].encode_with_missing(table[name]) for name in names])

    for tie in tied(fit):
        changed = [name for name in tie if name in changes]
        others = [name for name in tie if name not in changes]
        if not (changed and others):
            continue
        x = fit.data.x[:, [fit.data.schema.features.index(name) for name in changed + others]]
        x = x - x.mean(axis=0)
        slopes = np.linalg.lstsq(x[:, : len(changed)], x[:, len(changed) :])[0]
        steps = np.nan_to_num(numbers(after, changed) - numbers(rows, changed))
        followed = numbers(rows, others) + steps @ slopes
        for name, values in zip(others, followed.T, strict=True):
            seen = fit.data.x[:, fit.data.schema.features.index(name)]
            kept = values.clip(seen.min(), seen.max()) if name in restricted(fit) else values
            after[name] = columns[name].decode(kept[:, None])
    return after


@per_fit
def ranked(fit: Predictor) -> list[tuple[Input, float]]:
    """The inputs, by how far the prediction and its spread move when each is permuted."""
    X = fit.model_average.X
    columns = fit.data.schema.columns
    varying = [column for column in columns if X[column.name].nunique() > 1] or list(columns)
    inputs = [column for column in varying if column.name not in members(fit)] or varying
    if len(inputs) <= 1:
        return [(column, 1.0) for column in inputs]
    rng = np.random.default_rng(0)
    size = int(np.clip(800 // len(inputs), 10, _PERMUTED_ROWS))
    base, other = (X.iloc[rng.integers(len(X), size=size)] for _ in range(2))
    changed = [moved(fit, base, {c.name: other[c.name].to_numpy()}) for c in inputs]
    predictive = fit.predict(pd.concat([base, *changed]), progress=False)
    summary = _summary(predictive).reshape(len(inputs) + 1, -1)
    effects = np.nan_to_num(((summary[1:] - summary[0]) ** 2).mean(axis=1))
    return [(inputs[i], float(effects[i])) for i in np.argsort(-effects, kind="stable")]


def _summary(predictive: Predictive) -> Array:
    """A few numbers for each row that follow both the prediction and its spread."""
    if predictive.classes:
        return predictive.proba()
    if not predictive.logged:
        return np.transpose([predictive.mean(), predictive.std()])
    if predictive.partly_logged:
        return np.transpose(predictive.interval(0.5))
    return np.transpose(predictive.log_scale().interval(0.5))


def important(fit: Predictor) -> list[Input]:
    """The few inputs that move the prediction at least a twentieth as far as the first does."""
    inputs = ranked(fit)[:MOST_INPUTS]
    return [column for column, effect in inputs if effect >= inputs[0][1] / 20**2]


def plane_columns(fit: Predictor, names: tuple[str, str] | None = None) -> tuple[Input, ...]:
    """The two named inputs, or else the two most important numbers or dates, if there are two."""
    if names is None:
        chosen = [column for column, _ in ranked(fit) if is_continuous(column)][:2]
        if len(chosen) < 2:
            return ()
        return tuple(column for column in fit.data.schema.columns if column in chosen)
    columns = tuple(find_column(fit, name) for name in names)
    if len(columns) != 2 or len(set(columns)) != 2 or not all(map(is_continuous, columns)):
        raise InputError("A map needs two different columns of numbers or dates. Name two.")
    return columns


def typical_row(fit: Predictor) -> pd.DataFrame:
    """The training row nearest the centre of the inputs. Unlike their medians, it can occur."""
    z = fit.data.z
    distances = np.abs(z - np.median(z, axis=0)).sum(axis=1)
    row = fit.model_average.X.iloc[[np.lexsort([distances, fit.data.missing.sum(axis=1)])[0]]]
    if name := fit.data.schema.observation.trials_column:
        return row.assign(**{name: usual_trials(fit)})
    return row


def usual_trials(fit: Predictor) -> float:
    """The trials of every row that is plotted: the median of those that have any."""
    return float(np.ceil(np.median(fit.data.trials[fit.data.trials > 0])))


def is_slice(fit: Predictor, shown: int = 1) -> bool:
    """Whether a plot along `shown` inputs has to hold others still."""
    others = len(fit.data.schema.effects)
    if np.ptp(fit.data.exposure):
        others += 1
    return not members(fit) and len(ranked(fit)) + others > shown


def needs_real_rows(fit: Predictor) -> bool:
    """Members move with the inputs. Along a single one they can be interpolated, but no further."""
    inputs = [column for column, _ in ranked(fit)]
    return bool(members(fit)) and (len(inputs) > 1 or not is_continuous(inputs[0]))


def has_map(fit: Predictor) -> bool:
    """Whether a map is worth showing: for unordered classes, or for numbers with two inputs."""
    is_worth = fit.data.n_logits if fit.classes else len(ranked(fit)) == 2
    return bool(is_worth and plane_columns(fit))


def has_split(fit: Predictor) -> bool:
    """Whether the fit is made of others, and so has structural terms."""
    return bool(getattr(fit, "fits", None) or getattr(fit, "nested", None))


def grid(fit: Predictor, *columns: Input) -> Grid:
    """The fit along one input or over two. With no columns, at some of its training rows."""
    planned = _planned(fit)
    return planned[columns] if columns in planned else _evaluate(fit, (columns,))[columns]


def _planned(fit: Predictor) -> dict[tuple[Input, ...], Grid]:
    """The grids that the default plots need."""
    wanted: list[tuple[Input, ...]] = [(column,) for column in important(fit)]
    if has_map(fit):
        wanted.append(plane_columns(fit))
    if has_split(fit):
        wanted.append(())
    return _evaluate(fit, tuple(wanted))


@per_fit
def _evaluate(
    fit: Predictor, wanted: tuple[tuple[Input, ...], ...]
) -> dict[tuple[Input, ...], Grid]:
    """The grids over these sets of columns, from one prediction."""
    chosen = some(len(fit.data))
    tables = {c: _synthetic_rows(fit, c) for c in wanted if c and not needs_real_rows(fit)}
    if len(tables) < len(wanted):
        tables[()] = fit.model_average.X.iloc[chosen]
    keys = np.repeat(np.arange(len(tables)), [len(rows) for rows in tables.values()])
    banded = np.array([len(columns) == 1 or needs_real_rows(fit) for columns in tables])
    values = _values(fit, pd.concat(tables.values()), banded[keys])
    grids = {
        columns: Grid(columns, rows, None if columns else fit.data.observed[chosen], own)
        for (columns, rows), (_, own) in zip(tables.items(), values.groupby(keys), strict=True)
    }
    # Any other grid is of the training rows, in order along its first column.
    for columns in set(wanted) - set(grids):
        real = grids[()]
        order = np.argsort(position(columns[0], real.rows), kind="stable")
        complete = real.rows[[c.name for c in columns]].notna().all(axis=1).to_numpy()
        order = order[complete[order]]
        observed = fit.data.observed[chosen][order]
        grids[columns] = Grid(columns, real.rows.iloc[order], observed, real.values.iloc[order])
    return grids


def _synthetic_rows(fit: Predictor, columns: tuple[Input, ...]) -> pd.DataFrame:
    """Copies of a typical row, in which these columns run over a regular grid."""
    X = fit.model_average.X
    points = _POINTS if len(columns) == 1 else _PLANE
    places = fit.data.schema.places
    is_geographic = places and any(column.name in places.names for column in columns)
    # Beyond the training rows, members' predictions are unknown, and a latitude may pass a pole.
    margin = 0.0 if members(fit) or is_geographic else _MARGIN
    margins = {c: 0.0 if c.name in restricted(fit) else margin for c in columns}
    product = pd.MultiIndex.from_product(
        [_steps(c, X[c.name].dropna(), points, margins[c]) for c in columns]
    )
    rows = typical_row(fit).iloc[np.zeros(len(product), int)].reset_index(drop=True)
    rows = moved(fit, rows, {c.name: product.get_level_values(i) for i, c in enumerate(columns)})
    for name in set(members(fit)) - {columns[0].name}:
        known = columns[0].encode_with_missing(X[columns[0].name])[:, 0]
        new = columns[0].encode_with_missing(rows[columns[0].name])[:, 0]
        means = X[name].groupby(known).mean().dropna()
        rows[name] = np.interp(new, means.index, means)
    return rows


def _steps(column: Input, values: pd.Series, points: int, share: float) -> Any:
    """The commonest levels, or even steps that pass each end by a `share` of the range."""
    if not is_continuous(column):
        common = set(values.value_counts().index[:MOST_LEVELS])
        return [level for level in levels(column) if level in common]
    numbers = column.encode(values)[:, 0]
    low = numbers.min()
    high = numbers.max()
    margin = share * ((high - low) or 1.0)
    start = max(low - margin, 0.0) if low >= 0 and column.kind == "number" else low - margin
    return column.decode(np.linspace(start, high + margin, points)[:, None])


def _values(fit: Predictor, rows: pd.DataFrame, banded: Array) -> pd.DataFrame:
    """`Grid.values` at the rows. Only those that are `banded` get intervals, which are costly."""
    split = fit.decompose(rows, progress=False)
    values = pd.DataFrame({name: split[name].values for name in [*split.data_vars, "outside"]})
    if fit.classes:
        values[list(range(len(fit.classes)))] = fit.predict(rows, progress=False).proba()
    elif banded.any():
        noisy = fit.predict(rows[banded], progress=False)
        mean = fit.predict(rows[banded], noise=False, progress=False)
        centre = noisy.median() if noisy.logged else mean.mean()
        bands = np.column_stack([centre, *noisy.interval(0.9), *mean.interval(0.9)])
        names = ["centre", "lower", "upper", "mean_lower", "mean_upper"]
        values = values.join(pd.DataFrame(bands, np.flatnonzero(banded), names))
        for value in fit.data.schema.observation.inflated_at:
            values.loc[banded, f"at {value:g}"] = noisy.pdf(value)
    return values
