"""Held-out scores, as the results that ArviZ takes."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from uqzoo.base.arrays import Array
from uqzoo.base.parallel import Executor
from uqzoo.data.subsampling import scored_rows
from uqzoo.findings import warn
from uqzoo.inference.psis import good_k
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import per_row
from uqzoo.validation.loo_repair import repaired_loo
from uqzoo.validation.psis_loo import Pointwise, in_table, standard_error
from uqzoo.validation.schemes import Forward, HeldOut, KFold, LeaveOneOut, Scheme


def kfold_result(fit: ModelAverage, scheme: Scheme, executor: Executor | None) -> Any:
    """ArviZ's K-fold result. Rows whose refit failed are NaN, and so is the total."""
    held = scheme.hold_out(fit, executor)
    warn(*held.problems, stacklevel=3)
    rows = scored_rows(len(fit.data))
    elpd = np.full(len(rows), np.nan)
    elpd[np.searchsorted(rows, held.rows)] = held.elpd
    scores = replace(mixed_loo(fit), elpd=elpd)
    everywhere = np.arange(len(fit.data))
    if isinstance(scheme, KFold):
        return as_arviz(scores, held, rows, everywhere, len(scheme.split(fit)), fit.data.weight)
    assert isinstance(scheme, Forward)
    stretches = scheme.stretches(fit.X, fit.data.schema.index)
    later = np.flatnonzero(stretches)  # the first stretch has no score
    if held.complete:  # nor has a copy of one of its rows
        later = np.setdiff1d(later, rows[np.isnan(elpd)], assume_unique=True)
    has_past = np.isin(rows, later)
    folds = int(stretches.max())
    return as_arviz(scores.take(has_past), held, rows[has_past], later, folds, fit.data.weight)


def loo_result(fit: ModelAverage) -> Any:
    """ArviZ's result for LOO as it stands."""
    held = LeaveOneOut().hold_out(fit)
    scores = mixed_loo(fit)
    if any(member.data.schema.support != fit.support for member in fit.members.values()):
        scores = replace(scores, fitted=scores.fitted + held.elpd - scores.elpd)
    scores = replace(scores, elpd=held.elpd)
    folds = len(repaired_loo(fit.only).refits) if fit.only and held.scheme.is_kfold else 0
    return as_arviz(scores, held, held.rows, np.arange(len(fit.data)), folds, fit.data.weight)


def mixed_loo(fit: ModelAverage) -> Pointwise:
    """The members' LOO at the scored rows, mixed. Each takes the worst of their Pareto k."""
    each = [in_table(member, repaired_loo(member).scores) for member in fit.members.values()]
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


def as_arviz(
    scores: Pointwise,
    held: HeldOut,
    rows: Array,
    population: Array,
    folds: int = 0,
    weight: Array | None = None,
) -> Any:
    """The result for a `population` of positions, from the `scores` of some `rows` of it.

    With no `folds` it is LOO's. It has a `note` of what was done. Any `weight` is the table's.
    """
    from arviz_stats.utils import ELPDDataLOO, ELPDDataLOOKFold, ELPDDataLOOSubsample

    places = np.searchsorted(population, rows)
    counts = np.ones(len(population)) if weight is None else weight[population]

    def labelled(values: Array | float, name: str, elsewhere: float = np.nan) -> Any:
        spread = np.full(len(population), elsewhere)
        spread[places] = values
        return per_row(spread, name).assign_coords(obs=population)

    shared = {
        "elpd": held.total if held.complete else np.nan,
        "se": held.se if held.complete else np.nan,
        "p": held.scale * float((scores.fitted - scores.elpd).sum()),
        "n_samples": scores.draws,
        "n_data_points": int(counts.sum()),
        "scale": "log",
        "warning": not held.reliable,
        "elpd_i": labelled(scores.elpd, "elpd_i"),
        "good_k": None if folds else good_k(scores.draws),
        "pareto_k": None if folds else labelled(scores.k, "pareto_k"),
    }
    if len(rows) < len(population):
        # With one surrogate for all rows, ArviZ's difference estimator is that of a plain sample.
        mean = scores.elpd.mean()
        unscored = 1 - len(rows) / counts.sum()
        result = ELPDDataLOOSubsample(
            **shared,
            subsample_size=len(rows),
            subsampling_se=held.scale * standard_error(scores.elpd) * unscored**0.5,
            loo_subsample_observations=places,
            elpd_loo_approx=labelled(mean, "elpd_loo_approx", mean) * counts,
        )
        if folds:
            result.n_folds = folds
    else:
        result = ELPDDataLOOKFold(**shared, n_folds=folds) if folds else ELPDDataLOO(**shared)
    result.note = held.remarks
    return result
