"""Leave-one-out scores from one fit, by Pareto-smoothed importance sampling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from uqzoo.base.arrays import Array, chunks
from uqzoo.inference.importance import good_k, smooth

#: The most values of the pointwise log likelihood that are kept, or computed at once.
MOST_LOG_LIKELIHOODS = 8_000_000


@dataclass(frozen=True)
class Pointwise:
    """For each training row: its LOO log density, its in-sample one, and Pareto k."""

    elpd: Array
    fitted: Array
    k: Array
    draws: int

    @property
    def doubtful(self) -> Array:
        """Which rows have a Pareto k that is too high."""
        return np.asarray(~(self.k <= good_k(self.draws)))


def importance_loo(
    log_likelihood: Callable[[Array], Array], rows: int, draws: int, efficiency: float
) -> Pointwise:
    """LOO in bounded memory. `log_likelihood` maps row positions to an array of rows x draws."""
    pieces = []
    for index in chunks(rows, MOST_LOG_LIKELIHOODS // draws):
        values = log_likelihood(index)
        weights, k = smooth(-values, efficiency)
        fitted = logsumexp(values, axis=1) - np.log(draws)
        pieces.append((logsumexp(weights + values, axis=1), fitted, k))
    elpd, fitted, k = (np.concatenate(column) for column in zip(*pieces, strict=True))
    return Pointwise(elpd, fitted, k, draws)


def per_row(values: Array, name: str) -> xr.DataArray:
    """Values labelled by training row."""
    return xr.DataArray(values.copy(), coords={"obs": np.arange(len(values))}, name=name)


def standard_error(values: Array, groups: Array | None = None) -> float:
    """The standard error of a sum over rows. Rows of one group count as one independent unit."""
    if groups is None:
        return float(np.sqrt(len(values) * values.var()))
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    return float(np.sqrt(len(totals) * totals.var(ddof=1))) if len(totals) > 1 else np.nan


def as_arviz(scores: Pointwise, warning: bool, note: str = "") -> Any:
    """ArviZ's LOO result, with a `note` of what was done."""
    from arviz_stats.utils import ELPDDataLOO

    k = per_row(scores.k, "pareto_k")
    result = ELPDDataLOO(**_totals(scores, warning), good_k=good_k(scores.draws), pareto_k=k)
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
