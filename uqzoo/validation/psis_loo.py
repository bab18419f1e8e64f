"""Leave-one-out scores from one fit, with no refit.

They come from a closed form, or else from Pareto-smoothed importance sampling. A row that the fit
never saw needs neither.
"""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from uqzoo.base.arrays import Array, Draws, chunks, count, thin
from uqzoo.base.parallel import serial_blas
from uqzoo.base.progress import Progress
from uqzoo.data.rows import Data
from uqzoo.data.subsampling import scored_rows
from uqzoo.inference.psis import good_k, log_sum_exp, smooth
from uqzoo.posterior import prediction
from uqzoo.posterior.posterior import MOST_COMPONENTS, MOST_LOG_LIKELIHOODS, Posterior
from uqzoo.predictive.families import Components, log_terms


@runtime_checkable
class ExactLoo(Protocol):
    """A closed form from which a row can be taken out."""

    def leave_one_out(self, rows: Data) -> tuple[Array, bool]:
        """ln p(yᵢ | the other rows) at training rows, and whether it keeps its digits."""

    def left_out(self, rows: Data) -> tuple[Components, Array]:
        """The components of those distributions, and rows x components of their shares."""


@dataclass(frozen=True)
class Pointwise:
    """For each scored row: its LOO log density, its in-sample one, and Pareto k.

    A row that the fit never saw has a k of 0, and NaN for its in-sample density.
    """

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
    """LOO at the rows `fit.scored`, before any repair. It is remembered."""
    if "loo" not in fit.memory:
        with serial_blas():
            fit.memory["loo"] = _leave_out(fit)
    scores: Pointwise = fit.memory["loo"]
    return replace(scores, certain=np.log(0.95)) if fit.data.n_classes else scores


def in_table(fit: Posterior, scores: Pointwise) -> Pointwise:
    """Scores at `fit.scored`, for each of the table's scored rows. Duplicates share one."""
    return scores.take(np.searchsorted(fit.scored, fit.source[scored_rows(len(fit.table))]))


def exact_loo(fit: Posterior) -> ExactLoo | None:
    """An exact fit's closed form, if it can leave out each scored row, and keep its digits."""
    if fit.settings.method != "exact" or fit.data.original is not None:
        return None
    if "exact_loo" not in fit.memory:
        closed = fit.model.closed_form(fit.data)
        rows = fit.data.take(fit.scored[fit.scored < len(fit.data)])
        is_exact = isinstance(closed, ExactLoo) and closed.leave_one_out(rows)[1]
        fit.memory["exact_loo"] = closed if is_exact else None
    found: ExactLoo | None = fit.memory["exact_loo"]
    return found


def _leave_out(fit: Posterior) -> Pointwise:
    """The rows that the fit saw come first among the scored ones."""
    seen, unseen = np.split(fit.scored, [np.searchsorted(fit.scored, len(fit.data))])
    pieces = []
    if len(seen) and (closed := exact_loo(fit)):
        rows = fit.data.take(seen)
        elpd = closed.leave_one_out(rows)[0] + rows.log_jacobian
        pieces.append((elpd, _predicted(fit, rows), np.zeros(len(seen))))
    elif len(seen):
        pieces += _reweighted(fit, seen)
    if len(unseen):
        elpd = _predicted(fit, fit.pool.take(unseen))
        pieces.append((elpd, np.full(len(unseen), np.nan), np.zeros(len(unseen))))
    elpd, fitted, k = (np.concatenate(column) for column in zip(*pieces, strict=True))
    return Pointwise(elpd, fitted, k, count(scoring_draws(fit)))


def scoring_draws(fit: Posterior) -> Draws:
    """Every draw, unless each is so costly that the model asks for fewer."""
    return fit.draws if fit.plan.loo_draws is None else thin(fit.draws, fit.plan.loo_draws)


def _reweighted(fit: Posterior, seen: Array) -> list[tuple[Array, Array, Array]]:
    """The fields of `Pointwise`, a chunk of rows at a time."""
    chosen = scoring_draws(fit)
    draws = count(chosen)
    efficiency = np.clip(np.nan_to_num(fit.convergence.ess_bulk or draws) / draws, 0.1, 1)
    # A GP pays for all its rows whichever are asked for.
    size = (MOST_LOG_LIKELIHOODS if fit.plan.marginalised else MOST_COMPONENTS) // draws
    batches = [seen[index] for index in chunks(len(seen), size)]
    pieces = []
    with Progress(type(fit.model).__name__).stage("leaving rows out", len(batches)) as step:
        for index in batches:
            terms = prediction.left_out(fit.model, fit.data, chosen, index)[1]
            values = np.ascontiguousarray(terms + fit.data.take(index).log_jacobian[:, None])
            weights, k = smooth(-values * fit.repeats[index, None], efficiency)
            fitted = log_sum_exp(values) - np.log(draws)
            pieces.append((log_sum_exp(weights + values), fitted, k))
            step()
    return pieces


def _predicted(fit: Posterior, rows: Data) -> Array:
    """Each row's log density, just as `predict` gives it."""
    return replace(fit.predictive(rows), classes=()).logpdf(rows.observed)


def log_densities(fit: Posterior, rows: Data) -> tuple[Array, Array]:
    """Each row's log predictive density, and its Monte Carlo standard error."""
    if fit.settings.method in ("exact", "optimise"):
        return _predicted(fit, rows), np.zeros(len(rows))
    draws = scoring_draws(fit)
    size = count(draws)
    elpd = []
    error = []
    for index in chunks(len(rows), MOST_COMPONENTS // (size * max(rows.n_classes, 1))):
        some = rows.take(index)
        with serial_blas():
            terms = log_terms(prediction.components(fit.model, fit.data, draws, some), some)
        total = log_sum_exp(terms)
        elpd.append(total - np.log(size) + some.log_jacobian)
        error.append(np.sqrt(size) * np.exp(terms - total[:, None]).std(axis=1))
    return np.concatenate(elpd), np.concatenate(error)


def standard_error(values: Array, groups: Array | None = None) -> float:
    """The standard error of a sum over rows. Rows of one group count as one independent unit."""
    if groups is None:
        return float(np.sqrt(len(values) * values.var()))
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    return float(np.sqrt(len(totals) * totals.var(ddof=1))) if len(totals) > 1 else np.nan
