"""Predictions for rows that a fit has not seen: by LOO, by K-fold, or on a test table."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from uqzoo.base.arrays import Array, thin
from uqzoo.base.errors import InputError, TrustWarning, counted
from uqzoo.base.parallel import Executor
from uqzoo.data import columns
from uqzoo.data.observation_model import refuse_rows
from uqzoo.data.support import Support, common
from uqzoo.data.training import MIN_ROWS
from uqzoo.inference.psis import smooth
from uqzoo.posterior import prediction
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import MOST_COMPONENTS, Posterior
from uqzoo.predictive.chunked import Chunked, Recipe, assemble
from uqzoo.predictive.combined import Interleaved
from uqzoo.predictive.distribution import Predictive, on_support, some_of
from uqzoo.predictive.mixture import Distribution
from uqzoo.predictive.recorded import as_recorded
from uqzoo.validation import new_groups, refits
from uqzoo.validation.folds import DEFAULT_FOLDS, Timeline, by_time, group_codes, split

_LOO_DRAWS = 1000


@runtime_checkable
class Scorable(Protocol):
    """A fit or a blend."""

    @property
    def model_average(self) -> ModelAverage: ...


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
        Such as `"LOO"`, `"LOO with 3 refits"`, `"10-fold"`, `"grouped 5-fold"`,
        `"forward 5-fold"` or `"test rows"`.
    reliable, note
        Whether the scores can be trusted, and what was done or went wrong.
    rows, complete
        The rows' positions in their table, and whether these are all of it. The rows of a fold
        whose refit failed are missing.
    groups
        Each row's independent unit, as a number, if groups were given or some rows are copies.
    slight
        Whether scores that are not `reliable` are so nearly right that no ranking could change.
    scope
        For a fit with effects, whether the score is for new rows of known groups or for new groups.
    new_shares
        By effect, the share of the rows that were predicted as those of new groups.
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
    slight: bool = False
    scope: str = ""
    new_shares: Mapping[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        doubt = "" if self.reliable else ", unreliable"
        return f"<HeldOut: {len(self)} rows by {self.method}{doubt}>"

    @property
    def in_doubt(self) -> bool:
        """Whether the scores could be wrong by enough to matter."""
        return not (self.reliable or self.slight)

    @property
    def remarks(self) -> str:
        """The `note` and the `scope`."""
        return f"{self.note} {self.scope}".strip()

    def take(self, index: Array) -> "HeldOut":
        """Some of the rows."""
        return replace(
            self,
            predictive=some_of(self.predictive, index),
            X=self.X.iloc[index],
            y=self.y.iloc[index],
            elpd=self.elpd[index],
            rows=self.rows[index],
            complete=self.complete and len(index) == len(self),
            groups=None if self.groups is None else self.groups[index],
        )


def rescored(held: HeldOut, support: Support) -> HeldOut:
    """The same predictions, scored on the cells of a coarser gauge."""
    if support == held.predictive.support:
        return held
    predictive = on_support(held.predictive, support)
    y = held.y.to_numpy(float)
    elpd = held.elpd.copy()
    refuse_rows(
        str(held.y.name),
        y,
        ~support.allows(y) & held.predictive.support.allows(y),
        "Another fit's bounds or counts rule that out, so the fits have no cells in common there. "
        "Correct the row, or leave that fit out.",
    )
    changed = np.flatnonzero(
        np.not_equal(support.interval(y), held.predictive.support.interval(y)).any(axis=0)
    )
    elpd[changed] = some_of(predictive, changed).logpdf(y[changed])
    return replace(held, predictive=predictive, elpd=elpd)


def shared_support(fits: Iterable[Scorable]) -> Support:
    """The cells on which these fits are all scored, so that no density meets a probability."""
    return common(fit.model_average.support for fit in fits)


def held_out(
    fit: Scorable,
    *,
    groups: Any = None,
    folds: int | None = None,
    test: tuple[Any, Any] | None = None,
    time: Any = None,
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
    time
        One time per training row, or the name of an input. See `Fit.kfold`.
    executor
        Where to run the refits, such as a Dask client.
    """
    if not isinstance(fit, Scorable):
        raise InputError(f"{fit!r} is not a fit. Pass the result of model.fit(X, y).")
    return scored(fit.model_average, by_time(time, groups, test), folds, test, executor)


def scored(
    fit: ModelAverage,
    groups: Any = None,
    folds: int | None = None,
    test: tuple[Any, Any] | None = None,
    executor: Executor | None = None,
) -> HeldOut:
    """`held_out`, for the lower layers."""
    if test is None and len(fit.data) < MIN_ROWS:
        raise InputError(f"Holding rows out needs at least {MIN_ROWS}. Add rows, or give test=.")
    if test is not None:
        if folds is not None:
            raise InputError("Score either on test rows or by K-fold. Leave out one of the two.")
        held = _on_test(fit, test, groups)
        new = new_groups.in_test(fit, test[0])
    elif groups is None and folds is None:
        for member in fit.members.values():
            refits.stand_in(member, executor)
        held = _combined(fit, [_by_loo(member) for member in fit.members.values()])
        new = new_groups.in_folds(fit, None)
    elif isinstance(groups, Timeline):
        times = groups.stretches(fit.X, DEFAULT_FOLDS if folds is None else folds)
        held = _combined(fit, [_by_time(m, times, executor) for m in fit.members.values()])
        new = new_groups.in_time(fit, times)
    else:
        codes = group_codes(groups, fit.X)
        parts = split(fit.data, DEFAULT_FOLDS if folds is None else folds, codes)
        held = _combined(fit, [_by_folds(m, parts, codes, executor) for m in fit.members.values()])
        new = new_groups.in_folds(fit, parts)
    words = new_groups.in_words(new, groups is not None or test is not None)
    return replace(held, scope=words, new_shares=new)


def fold_fits(
    fit: ModelAverage, folds: int, groups: Any = None, executor: Executor | None = None
) -> list[tuple[Array, ModelAverage]]:
    """For each fold, the positions that it holds out, and the fit without them.

    A blend keeps its weights. If a refit fails, `InputError` says why.
    """
    held = split(fit.data, folds, group_codes(groups, fit.X))
    each = [refits.kfold(member, held, executor) for member in fit.members.values()]
    for member in each:
        if problems := refits.judge(member)[0]:
            if any(refit.fit is None for refit in member):
                raise InputError(problems[0])
            warnings.warn(problems[0], TrustWarning, stacklevel=2)
    fits = [[refit.fit for refit in fold if refit.fit] for fold in zip(*each, strict=True)]
    return [(rows, fit.with_members(parts)) for rows, parts in zip(held, fits, strict=True)]


def repair(fit: ModelAverage, budget: int, executor: Executor | None) -> None:
    """Repair each member's LOO."""
    for member in fit.members.values():
        refits.repair(member, budget, executor)


def _on_test(fit: ModelAverage, test: Any, groups: Any) -> HeldOut:
    if not (isinstance(test, tuple | list) and len(test) == 2):
        raise InputError("test must be a pair: test=(X_test, y_test).")
    X = fit.frame(test[0])
    predictive = fit.predict(test[0])
    dates = [column for column in fit.data.schema.columns if column.kind == "date"]
    if dates:  # they may be text
        read = fit.data.schema.decode(fit.data.schema.encode(X))
        X = X.assign(**{column.name: read[column.name].array for column in dates})
    y = columns.as_series(test[1], len(X)).rename(fit.data.schema.target)
    columns.refuse_unusable([y], "Drop those test rows.")
    if len(y) < 2:
        raise InputError(f"Scores need at least 2 test rows, and there are {len(y)}. Add rows.")
    columns.refuse_shuffled({"X_test": test[0], "y_test": test[1]})
    y = y if fit.data.n_classes else pd.Series(columns.as_numbers(str(y.name), y), name=y.name)
    elpd = predictive.logpdf(y.to_numpy())
    note = ""
    if impossible := int(np.isneginf(elpd).sum()):
        note = f"The model holds {counted(impossible, 'test row')} to be impossible."
    if (marks := fit.data.schema.observation.censored_column) is not None and marks not in X:
        note += f" The test rows have no column {marks!r}, so each is taken as measured."
    return HeldOut(
        predictive=predictive,
        X=X.reset_index(drop=True),
        y=y.reset_index(drop=True),
        elpd=elpd,
        method="test rows",
        reliable=True,
        note=note.strip(),
        rows=np.arange(len(y)),
        groups=group_codes(groups, X),
    )


def _table(fit: Posterior) -> dict[str, Any]:
    alone = ModelAverage({"": fit})
    return {"X": alone.X, "y": alone.y}


def _by_loo(fit: Posterior) -> HeldOut:
    state = refits.leaving(fit)
    return HeldOut(
        predictive=_patchwork(fit, state.refits),
        **_table(fit),
        elpd=state.scores.elpd[fit.source],
        method=state.method,
        reliable=state.reliable,
        note=state.note,
        rows=np.arange(len(fit.table)),
        groups=fit.table.original,
        slight=state.slight,
    )


def _by_folds(
    fit: Posterior, held: list[Array], groups: Array | None, executor: Executor | None
) -> HeldOut:
    method = f"{'' if groups is None else 'grouped '}{len(held)}-fold"
    units = fit.table.original if groups is None else groups
    return _by_refits(fit, refits.kfold(fit, held, executor), method, units)


def _by_time(fit: Posterior, stretches: Array, executor: Executor | None) -> HeldOut:
    """Errors within a stretch go together, so the stretches are the independent units."""
    each = refits.forward(fit, stretches, executor)
    units = refits.first_stretches(fit, stretches)[fit.source]  # copies share a score
    held = _by_refits(fit, each, f"forward {len(each)}-fold", units)
    note = (
        f"Each of {len(each)} stretches of time was predicted from the rows before it, so the "
        f"first {int((stretches == 0).sum()):,} rows have no score."
    )
    complete = all(refit.fit is not None for refit in each)
    return replace(held, complete=complete, note=f"{held.note} {note}".strip())


def _by_refits(
    fit: Posterior, each: list[refits.Refit], method: str, groups: Array | None
) -> HeldOut:
    problems, notes = refits.judge(each)
    elpd = np.full(len(fit.data), np.nan)
    for refit in each:
        elpd[refit.held] = refit.elpd
    elpd = elpd[fit.source]
    whole = HeldOut(
        predictive=_patchwork(fit, [refit for refit in each if refit.fit is not None]),
        **_table(fit),
        elpd=elpd,
        method=method,
        reliable=not problems,
        note=" ".join(problems + notes),
        rows=np.arange(len(elpd)),
        groups=groups,
    )
    return whole.take(np.flatnonzero(~np.isnan(elpd)))


def _patchwork(fit: Posterior, done: Sequence[refits.Refit]) -> Predictive:
    """Each training row's prediction: from the refit that left it out, or else by reweighting."""
    source = np.full(len(fit.data), -1)
    for number, refit in enumerate(done):
        source[refit.held] = number

    def piece(number: int, index: Array) -> Recipe:
        if number >= 0 and (refitted := done[number].fit) is not None:
            rows = refitted.data.schema.adopted(fit.data.take(index))
            return refitted.predictive(rows).chunked.recipe(np.arange(len(index)))
        return partial(_reweighted, fit, index)

    def recipe(index: Array) -> Recipe:
        used, codes = np.unique(source[index], return_inverse=True)
        pieces = [piece(number, index[source[index] == number]) for number in used]
        return partial(assemble, partial(Interleaved, source=codes), pieces or [piece(-1, index)])

    return Predictive(
        Chunked(recipe, len(source), _loo_chunk(fit)).take(fit.source),
        fit.data.schema.classes,
        fit.data.schema.logged,
        support=fit.data.schema.support,
        censored=fit.table.censored,
    )


def _loo_chunk(fit: Posterior) -> int:
    return MOST_COMPONENTS // (_LOO_DRAWS * max(fit.data.n_classes, 1))


def _reweighted(fit: Posterior, index: Array) -> Distribution:
    """The leave-one-out distribution of some rows, by Pareto-smoothed importance sampling."""
    # A model that asks for few predictive draws has costly ones.
    size = min(max(fit.plan.predictive_draws, 600 if len(fit.data) <= 500 else 400), _LOO_DRAWS)

    def build(rows: Array) -> Distribution:
        parts, terms = prediction.left_out(fit.model, fit.data, thin(fit.draws, size), rows)
        shares = np.exp(smooth(-terms)[0])
        return as_recorded(parts, shares, fit.data.schema.observation)

    if len(fit.data) > _loo_chunk(fit):
        return build(index)
    # A GP pays for all its rows whichever are asked for, so a table that fits is built only once.
    if "loo_distribution" not in fit.memory:
        fit.memory["loo_distribution"] = build(np.arange(len(fit.data)))
    whole: Distribution = fit.memory["loo_distribution"]
    return whole.take(index)


def _combined(fit: ModelAverage, parts: list[HeldOut]) -> HeldOut:
    """A blend's held-out predictions, from its members'."""
    if fit.only:
        return parts[0]
    shared = np.flatnonzero(np.bincount(np.concatenate([p.rows for p in parts])) == len(parts))
    complete = all(part.complete for part in parts)
    parts = [rescored(p.take(np.searchsorted(p.rows, shared)), fit.support) for p in parts]
    shares = fit.shares
    methods = {p.method for p in parts}
    notes = [f"{name}: {p.note}" for name, p in zip(fit.members, parts, strict=True) if p.note]
    mixed = "LOO with refits" if all(m.startswith("LOO") for m in methods) else "LOO and K-fold"
    return replace(
        parts[0],
        predictive=fit.mix([part.predictive for part in parts]),
        X=fit.X.iloc[shared],
        elpd=logsumexp([part.elpd for part in parts] + np.log(shares)[:, None], axis=0),
        method=methods.pop() if len(methods) == 1 else mixed,
        reliable=all(part.reliable for part in parts),
        slight=not any(part.in_doubt for part in parts),
        note=" ".join([*fit.optimism, *notes]),
        complete=complete,
    )
