"""Predictions for rows that a fit has not seen: by LOO, by K-fold, or on a test table."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import Executor
from uqzoo.data.support import Support, common
from uqzoo.findings import warn
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.validation import loo_repair, refits
from uqzoo.validation.folds import group_codes, split
from uqzoo.validation.schemes import HeldOut, choose_scheme


@runtime_checkable
class Scorable(Protocol):
    """A fit or a blend."""

    @property
    def model_average(self) -> ModelAverage: ...


def shared_support(fits: Iterable[Scorable]) -> Support:
    """The support on which these fits are all scored, so that no density meets a probability."""
    return common(fit.model_average.support for fit in fits)


def held_out(
    fit: Scorable,
    *,
    groups: Any = None,
    folds: int | None = None,
    test: tuple[Any, Any] | None = None,
    time: Any = None,
    horizon: int | None = None,
    executor: Executor | None = None,
) -> HeldOut:
    """Out-of-sample predictions: by LOO with any repair already made, unless told otherwise.

    Parameters
    ----------
    groups
        One label per training row, or the name of an input. Whole groups are held out. With
        `test`, they are the test rows' groups, and are the independent units of its errors.
    folds
        The number of folds for K-fold. With `groups` it is 10 by default, or the number of groups.
    test
        A pair (X, y) of other rows to score on.
    time, horizon
        One time per training row, or the name of an input; and the times in a stretch. See
        `Fit.kfold`.
    executor
        Where to run the refits, such as a Dask client.
    """
    if not isinstance(fit, Scorable):
        raise InputError(f"{fit!r} is not a fit. Pass the result of model.fit(X, y).")
    scheme = choose_scheme(groups=groups, folds=folds, test=test, time=time, horizon=horizon)
    return scheme.hold_out(fit.model_average, executor)


def fold_fits(
    fit: ModelAverage, folds: int, groups: Any = None, executor: Executor | None = None
) -> list[tuple[Array, ModelAverage]]:
    """For each fold, the positions that it holds out, and the fit without them.

    A blend keeps its weights. If a refit fails, `InputError` says why.
    """
    held = split(fit.data, folds, group_codes(groups, fit.X_with_groups, fit.data.schema.index))
    by_member = [refits.kfold(member, held, executor) for member in fit.members.values()]
    for own in by_member:
        problems = [found for found in refits.findings_of(own) if found.severity != "note"]
        if any(refit.fit is None for refit in own):
            raise InputError(problems[0].message)
        warn(*problems, stacklevel=2)
    fits = [[refit.fit for refit in fold if refit.fit] for fold in zip(*by_member, strict=True)]
    whole = None if fit.only else fit.data
    return [
        (rows, replace(fit.with_members(parts), whole=whole))
        for rows, parts in zip(held, fits, strict=True)
    ]


def repair(fit: ModelAverage, budget: int, executor: Executor | None) -> None:
    """Repair each member's LOO."""
    for member in fit.members.values():
        loo_repair.repair(member, budget, executor)
