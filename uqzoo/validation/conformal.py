"""Jackknife+ and CV+ intervals (Barber, Candès, Ramdas and Tibshirani, 2021).

Each training row i, left out, gives a residual Rᵢ and a prediction μᵢ(x). The interval runs from a
low quantile of μᵢ(x) - |Rᵢ| to a high one of μᵢ(x) + |Rᵢ|.

The residuals are those of rows of the new row's own kind. If it has empty cells, held-out rows lose
the same cells (Zaffran, Dieuleveut, Josse and Romano, 2023). If its group is new, whole groups are
held out, and each counts as one unit (Lee, Barber and Willett, 2023).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, chunks, some_rows
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import Executor, serial_blas
from uqzoo.contract.effects_and_imputation import has_terms
from uqzoo.data.frequencies import refuse_fractions
from uqzoo.data.observation_model import ObservationModel, backward
from uqzoo.data.subsampling import scored_rows
from uqzoo.data.support import AMOUNTS, COUNTS
from uqzoo.findings import prediction, warn
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.predictive.distribution import check_level
from uqzoo.validation.holdout import fold_fits
from uqzoo.validation.row_kinds import RowKind, disguised, kinds_of

#: The most predictions, over new rows and training rows, that are held at once.
_CHUNK = 4_000_000
#: Keeps 0.1 x 10 from rounding to less than 1.
_ROUNDING = 1e-9
#: Training rows that lack just the same cells serve alone if there are this many times enough.
_PLENTY = 5
#: Rows with imputed cells are slow to predict, and each pattern needs its own. This many times
#: enough leave the coverage of a 90% interval an sd of 0.01.
_AMPLE = 100

#: From positions of new rows to the training rows' residuals, and new rows x training rows of μ.
type LeftOut = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False, repr=False)
class Conformal:
    """An interval for y at each row, in the user's units.

    Attributes
    ----------
    lower, upper
        The ends. They are infinite where the training rows cannot bound them.
    level
        The coverage that was asked for, and that is usual in practice.
    method
        `"jackknife+"`, `"CV+"` or, for rows of several kinds, `"jackknife+ and CV+"`.
    least_coverage
        The coverage that theory guarantees, for the kind of row where that is least.
    guarantee
        That guarantee and its assumptions, in words.
    """

    lower: Array
    upper: Array
    level: float
    method: str
    least_coverage: float
    guarantee: str

    def __repr__(self) -> str:
        return f"<{self.method} intervals for {len(self.lower)} rows. {self.guarantee}>"


@dataclass(frozen=True, eq=False)
class _Calibration:
    """The training `rows` that calibrate one kind of new row, and any `groups` that they are in."""

    rows: Array
    groups: Array | None = None

    @property
    def units(self) -> int:
        """How many are independent."""
        return len(self.rows) if self.groups is None else len(np.unique(self.groups))

    def alpha(self, level: float) -> float:
        """The rate of misses that the guarantee is for.

        The theory counts the new unit as one more, wholly missed. A new group's rows seldom all
        miss together, so it counts as half, and the guarantee is weaker by the other half.
        """
        return 1 - level + (0 if self.groups is None else level / (2 * (self.units + 1)))

    def quantile(self, values: Array, alpha: float) -> Array:
        """For each row of `values`, the highest that leaves at most `alpha` at or beneath it."""
        share = alpha * (self.units + 1) - 1 + _ROUNDING  # in units
        if self.groups is None:
            rank = min(int(share), len(self.rows) - 1)
            return np.asarray(np.partition(values, rank, axis=1)[:, rank])
        weights = 1 / np.bincount(self.groups)[self.groups]
        q = min(share / self.units, 1.0)
        return np.asarray(np.quantile(values, q, axis=1, weights=weights, method="inverted_cdf"))


def conformal(
    fit: ModelAverage, X: Any, level: float, folds: int, executor: Executor | None
) -> Conformal:
    """See `Predictor.conformal`."""
    check_level(level)
    if fit.data.n_classes:
        raise InputError("Conformal intervals are for a quantity. For classes, use proba().")
    refuse_fractions(fit.data.schema.observation.weight_column, fit.data.weight)
    sides = 2 if fit.data.censored.any() else 1
    needed = int(np.ceil(sides / (1 - level) - 1 - _ROUNDING))
    if (rows := len(_counted(fit))) < needed:
        raise InputError(
            f"A {100 * level:g}% conformal interval needs {needed} training rows, and this fit has "
            f"{rows}. Add rows, or lower the level."
        )
    X = fit.frame(X)
    scale = _scale(fit)
    lower = np.full(len(X), -np.inf)
    upper = np.full(len(X), np.inf)
    methods = set()
    least = max(2 * level - 1, 0.0)
    for kind, index in kinds_of(fit, X).items():
        calibration = _calibration(fit, kind, needed)
        if calibration.units < needed:
            units = "groups" if kind.new else "rows with no other empty cell"
            found = prediction.conformal_unbounded(str(kind), units, needed, calibration.units)
            warn(found, stacklevel=3)
            continue
        some = X.iloc[index]
        slack = 0.0
        if kind == RowKind() and (left_out := _closed_form(fit, some)):
            methods.add("jackknife+")
        else:
            left_out, count = _refits(fit, some, kind, calibration, folds, executor)
            methods.add("CV+")
            slack = _slack(calibration.units, count)
        alpha = calibration.alpha(level)
        least = min(least, max(1 - 2 * alpha - slack, 0.0))
        lower[index], upper[index] = _ends(fit, left_out, len(index), calibration, alpha)
    lower, upper = (fit.support.record(backward(scale.transform, end)) for end in (lower, upper))
    for table in fit.tables:  # a blend's own rows may hold the trials as another member's input
        if trials := table.schema.observation.trials_column:
            lower, upper = (np.minimum(end, X[trials].to_numpy(float)) for end in (lower, upper))
    method = " and ".join(sorted(methods, reverse=True)) or "CV+"
    return Conformal(lower, upper, level, method, least, _guarantee(level, least))


def _guarantee(level: float, least: float) -> str:
    return (
        f"Coverage is at least {np.floor(1000 * least + _ROUNDING) / 10:g}%, and usually near "
        f"{100 * level:g}%, even if the model is wrong. That is an average over new rows that are "
        "exchangeable with the training rows, over new groups that are exchangeable with the "
        "training groups, and over rows that lack the same cells by chance. It does not hold at "
        "each input or in each group, nor for later times, extrapolation, or new sites that no "
        "column of the fit names. The scaling, any blend's weights and, for jackknife+, the "
        "hyperparameters come from all the rows, which makes the guarantee approximate."
    )


def _slack(units: int, folds: int) -> float:
    """The coverage that CV+ may lose against jackknife+."""
    return max(min(2 * (1 - 1 / folds) / (units / folds + 1), (1 - folds / units) / (folds + 1)), 0)


def _ends(
    fit: ModelAverage, left_out: LeftOut, size: int, calibration: _Calibration, alpha: float
) -> tuple[Array, Array]:
    """The interval of each of `size` new rows, on the scale of the residuals."""
    lower = np.empty(size)
    upper = np.empty(size)
    censored = fit.data.censored[calibration.rows]
    for index in chunks(size, _CHUNK // len(censored)):
        residuals, predictions = left_out(index)
        below = above = np.abs(residuals)
        tail = alpha
        if censored.any():  # each side on its own, with every censored row at its worst
            below = np.where(censored < 0, np.inf, -residuals)
            above = np.where(censored > 0, np.inf, residuals)
            tail = alpha / 2
        lower[index] = calibration.quantile(predictions - below, tail)
        upper[index] = -calibration.quantile(-predictions - above, tail)
    return lower, upper


def _counted(fit: ModelAverage) -> Array:
    """The positions of the training rows, with duplicates once unless the model counts them.

    A model that is too slow to fit every row is too slow to predict them, so a sample serves.
    Of weighted rows, that sample is the single counts.
    """
    is_slow = any(table.kept is not None for table in fit.tables)
    rows = (
        scored_rows(len(fit.data)) if is_slow or fit.data.is_weighted else np.arange(len(fit.data))
    )
    if fit.data.original is None or (fit.only and fit.only.data.original is not None):
        return rows
    return np.unique(fit.data.original[rows])


def _calibration(fit: ModelAverage, kind: RowKind, needed: int) -> _Calibration:
    """The training rows that are of this kind, or can be made so."""
    rows = _counted(fit)
    missing = fit.data.missing[rows]
    wanted = np.isin([column.name for column in fit.data.schema.columns], kind.empty)
    wanted = wanted[: missing.shape[1]]
    alike = rows[(missing == wanted).all(axis=1)]
    # Rows that really lack the cells are the best guide, since there may be a reason for it.
    if kind.new or len(alike) < _PLENTY * needed:
        alike = rows[~(missing & ~wanted).any(axis=1)]
    if kind.empty:
        alike = alike[some_rows(len(alike), _AMPLE * needed)]
    if not kind.new:
        return _Calibration(alike)
    return _Calibration(alike, pd.factorize(fit.X_with_groups[_held_out_by(fit, kind)])[0][alike])


def _held_out_by(fit: ModelAverage, kind: RowKind) -> str:
    """The new grouping with the fewest levels, in which any other is likely to be nested."""
    return str(fit.X_with_groups[list(kind.new)].nunique().idxmin())


def _scale(fit: ModelAverage) -> ObservationModel:
    """Where residuals are measured: on the models' common scale, which for a gamma is the log.

    Counts, and amounts that may be zero, take their roots. Their noise grows with their mean, so
    intervals of one width would miss the large ones.
    """
    each = [part.data.schema.observation for part in fit.posteriors.values()]
    transforms = {
        "log" if one.support == AMOUNTS and not one.inflated_at else one.transform for one in each
    }
    shared = transforms.pop() if len(transforms) == 1 else None
    roots = fit.support in (COUNTS, AMOUNTS)
    return ObservationModel(shared or ("sqrt" if roots else None), fit.support)


def _closed_form(fit: ModelAverage, X: pd.DataFrame) -> LeftOut | None:
    only = fit.only
    if only is None or has_terms(only.data) or only.table.kept is not None or only.data.is_weighted:
        return None
    rows = only.data.schema.encode(X)

    def left_out(index: Array) -> Any:
        with serial_blas():
            return only.model.jackknife(only.data, only.draws, rows.take(index))

    with serial_blas():
        probe = only.model.jackknife(only.data, only.draws, only.data.take(np.arange(1)))
    return None if probe is None else left_out


def _refits(
    fit: ModelAverage,
    X: pd.DataFrame,
    kind: RowKind,
    calibration: _Calibration,
    folds: int,
    executor: Executor | None,
) -> tuple[LeftOut, int]:
    """The point prediction is the median, which every model has on every scale."""
    scale = _scale(fit).modelled
    refits = fold_fits(fit, folds, _held_out_by(fit, kind) if kind.new else None, executor)
    rows = calibration.rows
    fold = np.empty(len(fit.data), dtype=int)
    for number, (held, _) in enumerate(refits):
        fold[held] = number
    fold = fold[rows]

    def median(number: int, inputs: pd.DataFrame) -> Array:
        return scale(refits[number][1].predict(inputs, executor=executor).median())

    key = ("conformal", kind, folds, rows.tobytes())
    if key not in fit.memory:
        inputs = disguised(fit, fit.X.iloc[rows], kind)
        found = np.array(scale(fit.data.observed[rows]))
        for number in np.unique(fold):
            found[fold == number] -= median(number, inputs[fold == number])
        fit.memory[key] = found
    residuals = fit.memory[key]
    table = np.column_stack([median(number, X) for number in range(len(refits))])
    return (lambda index: (residuals, table[index][:, fold])), len(refits)
