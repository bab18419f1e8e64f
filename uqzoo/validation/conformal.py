"""Jackknife+ and CV+ intervals (Barber, Candès, Ramdas and Tibshirani, 2021).

Each training row i, left out, gives a residual Rᵢ and a prediction μᵢ(x). The interval runs from a
low quantile of μᵢ(x) - |Rᵢ| to a high one of μᵢ(x) + |Rᵢ|.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, chunks
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import Executor, serial_blas
from uqzoo.contract.terms import has_terms
from uqzoo.data.observation_model import ObservationModel, backward
from uqzoo.findings import prediction, warn
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.predictive.distribution import check_level
from uqzoo.validation.holdout import fold_fits

#: The most predictions, over new rows and training rows, that are held at once.
_CHUNK = 4_000_000
#: Keeps 0.1 x 10 from rounding to less than 1.
_ROUNDING = 1e-9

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
        `"jackknife+"` or `"CV+"`.
    least_coverage
        The coverage that theory guarantees.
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


def conformal(
    fit: ModelAverage, X: Any, level: float, folds: int, executor: Executor | None
) -> Conformal:
    """See `Predictor.conformal`."""
    check_level(level)
    if fit.data.n_classes:
        raise InputError("Conformal intervals are for a quantity. For classes, use proba().")
    rows = len(fit.only.data if fit.only else fit.data.distinct())
    alpha = 1 - level
    rank = int(alpha * (rows + 1) + _ROUNDING)
    sides = 1 + fit.data.censored.any()
    if rank < sides:
        raise InputError(
            f"A {100 * level:g}% conformal interval needs "
            f"{np.ceil(sides / alpha - 1 - _ROUNDING):.0f} training rows, and this fit has "
            f"{rows}. Add rows, or lower the level."
        )
    new = fit.data.schema.encode(X)
    size = len(new)
    imputed = new.missing.any(axis=1).sum()
    if imputed:
        warn(prediction.conformal_on_imputed(int(imputed)), stacklevel=3)
    scale = _scale(fit)
    if left_out := fit.only and _closed_form(fit.only, X):
        method = "jackknife+"
        slack = 0.0
        held = "Hyperparameters and scaling are held at their values from all the rows"
    else:
        left_out, folds = _refits(fit, X, folds, executor, scale)
        method = "CV+"
        slack = min(2 * (1 - 1 / folds) / (rows / folds + 1), (1 - folds / rows) / (folds + 1))
        held = "The refits reuse the scaling and any blend weights of all the rows"

    lower = np.empty(size)
    upper = np.empty(size)
    k = min(rank, rows) - 1
    censored = (fit.only.data if fit.only else fit.data.distinct()).censored
    for index in filter(len, chunks(size, _CHUNK // rows)):
        residuals, predictions = left_out(index)
        below = above = np.abs(residuals)
        if censored.any():  # each side on its own, with every censored row at its worst
            below = np.where(censored < 0, np.inf, -residuals)
            above = np.where(censored > 0, np.inf, residuals)
            k = rank // 2 - 1
        lower[index] = np.partition(predictions - below, k, axis=1)[:, k]
        upper[index] = -np.partition(-predictions - above, k, axis=1)[:, k]
    lower, upper = (fit.support.record(backward(scale.transform, end)) for end in (lower, upper))
    least = max(1 - 2 * alpha - slack, 0.0)
    guarantee = (
        f"Coverage is at least {np.floor(1000 * least + _ROUNDING) / 10:g}%, and usually near "
        f"{100 * level:g}%, even if the model is wrong. That is an average over new rows that are "
        "exchangeable with the training rows: it does not hold at each input, nor for rows with "
        f"empty cells alone, new sites, later times or extrapolation. {held}, which makes the "
        "guarantee approximate."
    )
    return Conformal(lower, upper, level, method, least, guarantee)


def _scale(fit: ModelAverage) -> ObservationModel:
    """Where residuals are measured: on the models' common scale, and for counts on their roots."""
    transforms = {part.data.schema.observation.transform for part in fit.posteriors.values()}
    shared = transforms.pop() if len(transforms) == 1 else None
    return ObservationModel(shared or ("sqrt" if fit.support.counted else None), fit.support)


def _closed_form(fit: Posterior, X: Any) -> LeftOut | None:
    if has_terms(fit.data):
        return None
    rows = fit.data.schema.encode(X)

    def left_out(index: Array) -> Any:
        with serial_blas():
            return fit.model.jackknife(fit.data, fit.draws, rows.take(index))

    with serial_blas():
        probe = fit.model.jackknife(fit.data, fit.draws, fit.data.take(np.arange(1)))
    return None if probe is None else left_out


def _refits(
    fit: ModelAverage, X: Any, folds: int, executor: Executor | None, observation: ObservationModel
) -> tuple[LeftOut, int]:
    """The point prediction is the median, which every model has on every scale."""
    scale = observation.modelled
    X = fit.frame(X)
    inputs = fit.X
    fold = np.empty(len(fit.data), dtype=int)
    residuals = np.array(scale(fit.data.observed))
    medians = []
    for number, (held, refit) in enumerate(fold_fits(fit, folds, executor=executor)):
        fold[held] = number
        residuals[held] -= scale(refit.predict(inputs.iloc[held], executor=executor).median())
        medians.append(scale(refit.predict(X, executor=executor).median()))
    table = np.column_stack(medians)
    once = np.arange(len(fold))
    if fit.data.original is not None and not (fit.only and fit.only.data.original is not None):
        once = np.unique(fit.data.original)
    return (lambda index: (residuals[once], table[index][:, fold[once]])), len(medians)
