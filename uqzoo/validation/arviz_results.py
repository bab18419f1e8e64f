"""Held-out scores, as the results that ArviZ takes."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from uqzoo.base.errors import TrustWarning
from uqzoo.base.parallel import Executor
from uqzoo.inference.psis import good_k
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.validation import refits
from uqzoo.validation.folds import Timeline, group_codes, split
from uqzoo.validation.holdout import scored
from uqzoo.validation.psis_loo import Pointwise, as_arviz, as_arviz_kfold


def kfold_result(fit: ModelAverage, folds: int, groups: Any, executor: Executor | None) -> Any:
    """ArviZ's K-fold result. Rows whose refit failed are NaN, and so is the total."""
    held = scored(fit, groups, folds, executor=executor)
    if not held.reliable:
        warnings.warn(held.note, TrustWarning, stacklevel=3)
    if isinstance(groups, Timeline):  # the first stretch has no past, and so no score
        stretches = groups.stretches(fit.X, folds)
        rows = np.flatnonzero(stretches)
        elpd = np.full(len(stretches), np.nan)
        elpd[held.rows] = held.elpd
        rows = held.rows if held.complete else rows
        stretches[held.rows] = held.groups
        scores = replace(mixed_loo(fit), elpd=elpd).take(rows)
        result = as_arviz_kfold(
            scores, not held.reliable, int(stretches.max()), stretches[rows], held.remarks
        )
        result.elpd_i = result.elpd_i.assign_coords(obs=rows)
        return result
    elpd = np.full(len(fit.data), np.nan)
    codes = group_codes(groups, fit.X)
    elpd[held.rows] = held.elpd
    scores = replace(mixed_loo(fit), elpd=elpd)
    used = len(split(fit.data, folds, codes))
    return as_arviz_kfold(
        scores, not held.reliable, used, fit.data.original if codes is None else codes, held.remarks
    )


def loo_result(fit: ModelAverage) -> Any:
    """ArviZ's result for LOO as it stands."""
    held = scored(fit)
    scores = mixed_loo(fit)
    if any(member.data.schema.support != fit.support for member in fit.members.values()):
        scores = replace(scores, elpd=held.elpd, fitted=scores.fitted + held.elpd - scores.elpd)
    if fit.only and held.method.endswith("-fold"):
        folds = len(refits.leaving(fit.only).refits)
        return as_arviz_kfold(scores, not held.reliable, folds, held.groups, held.remarks)
    return as_arviz(scores, not held.reliable, held.groups, held.remarks)


def mixed_loo(fit: ModelAverage) -> Pointwise:
    """The members' LOO, mixed. Each row takes the worst of their Pareto k."""
    each = [refits.leaving(member).scores.take(member.source) for member in fit.members.values()]
    draws = max((s.draws for s in each), key=good_k)
    log_shares = np.log(fit.shares)[:, None]
    # A member with few draws has a lower threshold, and a row that fails it must still fail.
    limit = np.nextafter(good_k(draws), 1)
    return Pointwise(
        logsumexp([scores.elpd for scores in each] + log_shares, axis=0),
        logsumexp([scores.fitted for scores in each] + log_shares, axis=0),
        np.max([np.where(s.doubtful, np.fmax(s.k, limit), s.k) for s in each], axis=0),
        draws,
        min(scores.certain for scores in each),
    )
