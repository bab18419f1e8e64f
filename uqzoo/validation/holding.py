"""Predictions for rows that a fit has not seen: by LOO, by K-fold, or on a test table."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Fitted
from uqzoo.base.arrays import Array, thin
from uqzoo.base.errors import InputError, TrustWarning
from uqzoo.base.parallel import Executor
from uqzoo.base.progress import SILENT, Progress
from uqzoo.data import columns as encoding
from uqzoo.inference.importance import smooth
from uqzoo.predictive.combined import Blended, BlendedClasses, Exponentiated, Interleaved
from uqzoo.predictive.mixture import Distribution, mix
from uqzoo.predictive.public import Predictive, Recipe
from uqzoo.validation import refits
from uqzoo.validation.folds import DEFAULT_FOLDS, group_codes, split
from uqzoo.validation.loo import as_arviz_kfold

_LOO_DRAWS, _MOST_COMPONENTS = 1000, 2_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HeldOut:
    """Rows, each with a prediction that was made without it.

    Attributes
    ----------
    predictive, X, y
        The predictions and the rows.
    elpd
        Each row's log density, in the user's units. It uses every draw and `predictive` at most
        1,000, so the two differ by Monte Carlo error. Far in the tail, prefer `elpd`.
    method
        Such as `"LOO"`, `"LOO with 3 refits"`, `"10-fold"`, `"grouped 5-fold"` or `"test rows"`.
    reliable, note
        Whether the scores can be trusted, and what was done or went wrong.
    rows, complete
        The rows' positions in their table, and whether these are all of it. The rows of a fold
        whose refit failed are missing.
    groups
        Each row's group, as a number, if groups were held out.
    """

    predictive: Predictive
    X: pd.DataFrame
    y: pd.Series
    elpd: Array
    method: str
    reliable: bool
    note: str
    rows: Array
    complete: bool = True
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        doubt = "" if self.reliable else ", unreliable"
        return f"<HeldOut: {len(self)} rows by {self.method}{doubt}>"

    def take(self, index: Array) -> "HeldOut":
        """Some of the rows."""
        recipe = self.predictive._recipe
        return replace(
            self,
            predictive=replace(
                self.predictive, _recipe=lambda i: recipe(index[i]), _rows=len(index)
            ),
            X=self.X.iloc[index],
            y=self.y.iloc[index],
            elpd=self.elpd[index],
            rows=self.rows[index],
            complete=self.complete and len(index) == len(self),
            groups=None if self.groups is None else self.groups[index],
        )


def held_out(
    fit: Fitted,
    *,
    groups: Any = None,
    folds: int | None = None,
    test: tuple[Any, Any] | None = None,
    executor: Executor | None = None,
) -> HeldOut:
    """Out-of-sample predictions: by LOO with any repair already made, unless told otherwise.

    Parameters
    ----------
    groups
        One label per training row, or the name of an input. Whole groups are held out.
    folds
        The number of folds for K-fold. With `groups` it is 10 by default, or the number of groups.
    test
        A pair (X, y) of other rows to score on.
    executor
        Where to run the refits, such as a Dask client.
    """
    if not isinstance(fit, Fitted):
        raise InputError(f"{fit!r} is not a fit. Pass the result of model.fit(X, y).")
    if test is not None:
        if groups is not None or folds is not None:
            raise InputError("Score either on test rows or by K-fold. Leave out one of the two.")
        return _on_test(fit, test)
    if groups is None and folds is None:
        return _combined(fit, [_by_loo(member) for member, _ in fit._members])
    codes = group_codes(groups, fit.X)
    held = split(fit.data, DEFAULT_FOLDS if folds is None else folds, codes)
    return _combined(fit, [_by_folds(member, held, codes, executor) for member, _ in fit._members])


def fold_fits(
    fit: Fitted, folds: int, groups: Any = None, executor: Executor | None = None
) -> list[tuple[Array, Fitted]]:
    """For each fold, the positions that it holds out, and the fit without them.

    A blend keeps its weights. If a refit fails, `InputError` says why.
    """
    held = split(fit.data, folds, group_codes(groups, fit.X))
    each = [refits.kfold(member, held, executor) for member, _ in fit._members]
    for member in each:
        if problems := refits.judge(member)[0]:
            if any(refit.fit is None for refit in member):
                raise InputError(problems[0])
            warnings.warn(problems[0], TrustWarning, stacklevel=2)
    fits = [[refit.fit for refit in fold if refit.fit] for fold in zip(*each, strict=True)]
    return [(rows, fit._with_members(parts)) for rows, parts in zip(held, fits, strict=True)]


def kfold_result(fit: Fitted, folds: int, groups: Any, executor: Executor | None) -> Any:
    """ArviZ's K-fold result. Rows whose refit failed are NaN, and so is the total."""
    scored = held_out(fit, groups=groups, folds=folds, executor=executor)
    if not scored.reliable:
        warnings.warn(scored.note, TrustWarning, stacklevel=3)
    elpd, codes = np.full(len(fit.data), np.nan), group_codes(groups, fit.X)
    elpd[scored.rows] = scored.elpd
    scores, used = replace(fit._pointwise, elpd=elpd), len(split(fit.data, folds, codes))
    return as_arviz_kfold(scores, not scored.reliable, used, codes, scored.note)


def blended(
    parts: Sequence[Predictive],
    shares: Array,
    *,
    noise: bool = True,
    executor: Executor | None = None,
    progress: Progress = SILENT,
) -> Predictive:
    """The mixture of several models' predictions for the same rows."""
    kind = partial(BlendedClasses if parts[0].classes else Blended, shares=shares, smooth=noise)
    return Predictive(
        lambda index: partial(_assemble, kind, [part._recipe(index) for part in parts]),
        len(parts[0]),
        int(1 / sum(1 / max(part._chunk, 1) for part in parts)),
        parts[0].classes,
        any(part.logged for part in parts),
        executor,
        progress,
        any(part.logged != parts[0].logged for part in parts),
    )


def _assemble(kind: Callable[[list[Distribution]], Any], recipes: list[Recipe]) -> Distribution:
    return kind([recipe() for recipe in recipes])


def _on_test(fit: Fitted, test: Any) -> HeldOut:
    if not (isinstance(test, tuple | list) and len(test) == 2):
        raise InputError("test must be a pair: test=(X_test, y_test).")
    X, predictive = fit._frame(test[0]), fit.predict(test[0], progress=False)
    dates = [column for column in fit.data.schema.columns if column.kind == "date"]
    X = X.assign(**{c.name: c.decode(c.encode(X[c.name])) for c in dates})  # they may be text
    y = encoding.as_series(test[1], len(X)).rename(fit.data.schema.target)
    encoding.refuse_unusable([y], "Drop those test rows.")
    if len(y) < 2:
        raise InputError(f"Scores need at least 2 test rows, and there are {len(y)}. Add rows.")
    encoding.refuse_shuffled({"X_test": test[0], "y_test": test[1]})
    y = y if fit.classes else pd.Series(encoding.as_numbers(str(y.name), y), name=y.name)
    elpd, note = predictive.logpdf(y.to_numpy()), ""
    if impossible := int(np.isneginf(elpd).sum()):
        note = f"The model holds {refits.counted(impossible, 'test row')} to be impossible."
    return HeldOut(
        predictive=predictive,
        X=X.reset_index(drop=True),
        y=y.reset_index(drop=True),
        elpd=elpd,
        method="test rows",
        reliable=True,
        note=note,
        rows=np.arange(len(y)),
    )


def _by_loo(fit: Fit) -> HeldOut:
    state = refits.leaving(fit)
    return HeldOut(
        predictive=_patchwork(fit, state.refits),
        X=fit.X,
        y=fit.y,
        elpd=state.scores.elpd,
        method=state.method,
        reliable=state.reliable,
        note=state.note,
        rows=np.arange(len(fit.data)),
    )


def _by_folds(
    fit: Fit, held: list[Array], groups: Array | None, executor: Executor | None
) -> HeldOut:
    each = refits.kfold(fit, held, executor)
    problems, notes = refits.judge(each)
    elpd = np.empty(len(fit.data))
    for refit in each:
        elpd[refit.held] = refit.elpd
    whole = HeldOut(
        predictive=_patchwork(fit, [refit for refit in each if refit.fit is not None]),
        X=fit.X,
        y=fit.y,
        elpd=elpd,
        method=f"{'' if groups is None else 'grouped '}{len(held)}-fold",
        reliable=not problems,
        note=" ".join(problems + notes),
        rows=np.arange(len(elpd)),
        groups=groups,
    )
    return whole.take(np.flatnonzero(~np.isnan(elpd)))


def _patchwork(fit: Fit, done: Sequence[refits.Refit]) -> Predictive:
    """Each training row's prediction: from the refit that left it out, or else by reweighting."""
    source = np.full(len(fit.data), -1)
    for number, refit in enumerate(done):
        source[refit.held] = number

    def piece(number: int, index: Array) -> Recipe:
        if number >= 0 and (refitted := done[number].fit) is not None:
            return refitted._predictive(fit.data.take(index))._recipe(np.arange(len(index)))
        return partial(_reweighted, fit, index)

    def recipe(index: Array) -> Recipe:
        used, codes = np.unique(source[index], return_inverse=True)
        pieces = [piece(number, index[source[index] == number]) for number in used]
        return partial(_assemble, partial(Interleaved, source=codes), pieces or [piece(-1, index)])

    return Predictive(recipe, len(source), _loo_chunk(fit), fit.classes, fit.data.schema.logged)


def _loo_chunk(fit: Fit) -> int:
    return _MOST_COMPONENTS // (_LOO_DRAWS * max(fit.data.n_classes, 1))


def _reweighted(fit: Fit, index: Array) -> Distribution:
    """The leave-one-out distribution of some rows, by Pareto-smoothed importance sampling."""

    # On a large table, a model that asks for few predictive draws has costly ones.
    size = (
        _LOO_DRAWS
        if len(fit.data) <= 500
        else min(max(fit._plan.predictive_draws, 400), _LOO_DRAWS)
    )

    def build(rows: Array) -> Distribution:
        parts = fit.model.loo_components(fit.data, thin(fit._draws, size), rows)
        mixture = mix(parts, np.exp(smooth(-parts.logpdf(fit.data.y[rows, None]))[0]))
        return Exponentiated(mixture) if fit.data.schema.logged else mixture

    if len(fit.data) > _loo_chunk(fit):
        return build(index)
    # A GP pays for all its rows whichever are asked for, so a table that fits is built only once.
    if "loo_distribution" not in fit.memory:
        fit.memory["loo_distribution"] = build(np.arange(len(fit.data)))
    whole: Distribution = fit.memory["loo_distribution"]
    return whole.take(index)


def _combined(fit: Fitted, parts: list[HeldOut]) -> HeldOut:
    """A blend's held-out predictions, from its members'."""
    from uqzoo.api.blending import Blend

    if not isinstance(fit, Blend):
        return parts[0]
    shared = np.flatnonzero(np.bincount(np.concatenate([p.rows for p in parts])) == len(parts))
    parts = [part.take(np.searchsorted(part.rows, shared)) for part in parts]
    shares, methods = np.array([share for _, share in fit._members]), {p.method for p in parts}
    notes = [f"{name}: {p.note}" for name, p in zip(fit._names, parts, strict=True) if p.note]
    mixed = "LOO with refits" if all(m.startswith("LOO") for m in methods) else "LOO and K-fold"
    return replace(
        parts[0],
        predictive=blended([part.predictive for part in parts], shares),
        X=fit.X.iloc[shared],
        elpd=logsumexp([part.elpd for part in parts] + np.log(shares)[:, None], axis=0),
        method=methods.pop() if len(methods) == 1 else mixed,
        reliable=all(part.reliable for part in parts),
        note=" ".join([*fit._optimism, *notes]),
        complete=len(shared) == len(fit.data),
    )
