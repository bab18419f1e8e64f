"""Leave-one-out scores from one fit, by Pareto-smoothed importance sampling."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from uqzoo.base.arrays import Array, chunks, count
from uqzoo.inference.psis import good_k, smooth
from uqzoo.posterior.posterior import MOST_LOG_LIKELIHOODS, Posterior, per_row


@dataclass(frozen=True)
class Pointwise:
    """For each training row: its LOO log density, its in-sample one, and Pareto k."""

    elpd: Array
    fitted: Array
    k: Array
    draws: int
    #: A class that is predicted above this log probability has little to lose, whatever its k.
    certain: float = np.inf

    @property
    def doubtful(self) -> Array:
        """Which rows have a Pareto k that is too high, and could matter."""
        return np.asarray(~(self.k <= good_k(self.draws)) & ~(self.elpd > self.certain))

    def take(self, index: Array) -> "Pointwise":
        """Some of the rows."""
        return replace(self, elpd=self.elpd[index], fitted=self.fitted[index], k=self.k[index])


def importance_loo(fit: Posterior) -> Pointwise:
    """LOO before any repair, found in bounded memory, and remembered."""
    if "loo" not in fit.memory:
        fit.memory["loo"] = _reweigh(fit)
    scores: Pointwise = fit.memory["loo"]
    return replace(scores, certain=np.log(0.95)) if fit.data.n_classes else scores


def _reweigh(fit: Posterior) -> Pointwise:
    draws = count(fit.draws)
    rows = len(fit.data)
    log_likelihood: Callable[[Array], Array] = fit.log_likelihood
    if fit.keeps_log_likelihood:
        kept = fit.idata["log_likelihood"].to_dataset()["y"].values
        log_likelihood = kept.reshape(draws, -1).T.__getitem__
    efficiency = np.clip(np.nan_to_num(fit.convergence.ess_bulk or draws) / draws, 0.1, 1)
    pieces = []
    for index in chunks(rows, MOST_LOG_LIKELIHOODS // draws):
        values = log_likelihood(index)
        weights, k = smooth(-values * fit.repeats[index, None], efficiency)
        fitted = logsumexp(values, axis=1) - np.log(draws)
        pieces.append((logsumexp(weights + values, axis=1), fitted, k))
    elpd, fitted, k = (np.concatenate(column) for column in zip(*pieces, strict=True))
    return Pointwise(elpd, fitted, k, draws)


def standard_error(values: Array, groups: Array | None = None) -> float:
    """The standard error of a sum over rows. Rows of one group count as one independent unit."""
    if groups is None:
        return float(np.sqrt(len(values) * values.var()))
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    return float(np.sqrt(len(totals) * totals.var(ddof=1))) if len(totals) > 1 else np.nan


def as_arviz(scores: Pointwise, warning: bool, groups: Array | None, note: str = "") -> Any:
    """ArviZ's LOO result, with a `note` of what was done."""
    from arviz_stats.utils import ELPDDataLOO

    k = per_row(scores.k, "pareto_k")
    result = ELPDDataLOO(
        **_totals(scores, warning, groups), good_k=good_k(scores.draws), pareto_k=k
    )
    result.note = note
    return result


def as_arviz_kfold(
    scores: Pointwise, warning: bool, folds: int, groups: Array | None = None, note: str = ""
) -> Any:
    """ArviZ's K-fold result, with a `note` of what was done."""
    from arviz_stats.utils import ELPDDataLOOKFold

    result = ELPDDataLOOKFold(**_totals(scores, warning, groups), good_k=None, n_folds=folds)
    result.note = note
    return result


def _totals(scores: Pointwise, warning: bool, groups: Array | None = None) -> dict[str, Any]:
    return {
        "elpd": float(scores.elpd.sum()),
        "se": standard_error(scores.elpd, groups),
        "p": float((scores.fitted - scores.elpd).sum()),
        "n_samples": scores.draws,
        "n_data_points": len(scores.elpd),
        "scale": "log",
        "warning": warning,
        "elpd_i": per_row(scores.elpd, "elpd_i"),
    }
