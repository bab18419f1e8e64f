"""Held-out scores, as the results that ArviZ takes."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from uqzoo.base.parallel import Executor
from uqzoo.findings import warn
from uqzoo.inference.psis import good_k
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.validation.loo_repair import repaired_loo
from uqzoo.validation.psis_loo import Pointwise, as_arviz, as_arviz_kfold
from uqzoo.validation.schemes import Forward, KFold, LeaveOneOut, Scheme


def kfold_result(fit: ModelAverage, scheme: Scheme, executor: Executor | None) -> Any:
    """ArviZ's K-fold result. Rows whose refit failed are NaN, and so is the total."""
    held = scheme.hold_out(fit, executor)
    warn(*held.problems, stacklevel=3)
    elpd = np.full(len(fit.data), np.nan)
    elpd[held.rows] = held.elpd
    scores = replace(mixed_loo(fit), elpd=elpd)
    if isinstance(scheme, KFold):
        codes = scheme.codes(fit)
        units = fit.data.original if codes is None else codes
        folds = len(scheme.split(fit))
        return as_arviz_kfold(scores, not held.reliable, folds, units, held.remarks)
    assert isinstance(scheme, Forward)
    stretches = scheme.stretches(fit.X, fit.data.schema.index)
    rows = held.rows if held.complete else np.flatnonzero(stretches)  # the first has no score
    stretches[held.rows] = held.groups
    result = as_arviz_kfold(
        scores.take(rows), not held.reliable, int(stretches.max()), stretches[rows], held.remarks
    )
    result.elpd_i = result.elpd_i.assign_coords(obs=rows)
    return result


def loo_result(fit: ModelAverage) -> Any:
    """ArviZ's result for LOO as it stands."""
    held = LeaveOneOut().hold_out(fit)
    scores = mixed_loo(fit)
    if any(member.data.schema.support != fit.support for member in fit.members.values()):
        scores = replace(scores, elpd=held.elpd, fitted=scores.fitted + held.elpd - scores.elpd)
    if fit.only and held.scheme.is_kfold:
        folds = len(repaired_loo(fit.only).refits)
        return as_arviz_kfold(scores, not held.reliable, folds, held.groups, held.remarks)
    return as_arviz(scores, not held.reliable, held.groups, held.remarks)


def mixed_loo(fit: ModelAverage) -> Pointwise:
    """The members' LOO, mixed. Each row takes the worst of their Pareto k."""
    each = [repaired_loo(member).scores.take(member.source) for member in fit.members.values()]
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
