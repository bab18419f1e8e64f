"""PSIS-LOO with exact refits in place of the rows where importance sampling fails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.audience import for_audience
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import Executor
from uqzoo.findings import Finding, cross_validation
from uqzoo.inference.psis import good_k
from uqzoo.posterior.posterior import Posterior
from uqzoo.validation.folds import check_count, deal, split
from uqzoo.validation.psis_loo import Pointwise, importance_loo
from uqzoo.validation.refits import Refit, among, findings_of, is_ensemble, refit_without

#: Importance sampling errs by a part of what a row gains from being seen. While the rows of high
#: Pareto k gain less than this in all, the error is under the 4 nats within which models are tied.
_NEGLIGIBLE_NATS = 4.0


@dataclass(frozen=True, eq=False)
class RepairedLoo:
    """A fit's LOO with any repair.

    Attributes
    ----------
    scores
        At the rows `fit.scored`. A refitted row has its refit's score, and a Pareto k of 0.
    refits
        Those that gave a fit.
    folds
        If K-fold stands in for LOO, the number of its folds. Otherwise 0.
    problems, findings
        What a repair could mend; and that with everything else there is to say.
    """

    scores: Pointwise
    refits: Sequence[Refit]
    folds: int
    problems: tuple[Finding, ...]
    findings: tuple[Finding, ...]

    @property
    def slight(self) -> bool:
        """Whether its only fault is a few rows of high k, too light to change a ranking."""
        return any(finding.severity == "warning" for finding in self.problems)


def repair(fit: Posterior, budget: int, executor: Executor | None, by_folds: bool = False) -> None:
    """Refit where importance sampling fails, at most `budget` times, unless that has been done.

    `by_folds` spends them on K-fold, to be level with a rival that is scored so.
    """
    check_count("budget", budget, 1)
    every_row = by_folds or bool(_why_folds(fit))
    doubtful = among(fit.data, fit.scored[importance_loo(fit).doubtful | every_row])
    if len(_repairs(fit)) >= min(budget, len(doubtful)):
        return
    if budget == 1 and 2 * len(doubtful) > len(fit.data):
        more = for_audience(library="a budget of 2", run="refits=2", shell="--refits 2")
        raise InputError(f"Most rows need refitting, which takes K-fold. Give {more} or more.")
    # Neighbours in the table are often neighbours in x, so they go to different folds.
    folds = _scored_folds(fit, budget) if every_row else _deal_rows(fit, doubtful, budget)
    fit.memory.pop("verdict", None)
    fit.memory["repair"] = refit_without(fit, folds, not every_row, executor)


def _scored_folds(fit: Posterior, folds: int) -> list[Array]:
    """K-fold's folds, cut down to the scored rows and their duplicates. Refits keep the rest."""
    firsts = np.arange(len(fit.data)) if fit.data.original is None else fit.data.original
    is_scored = np.isin(firsts, firsts[among(fit.data, fit.scored)])
    return [held[is_scored[held]] for held in split(fit.data, folds) if is_scored[held].any()]


def _deal_rows(fit: Posterior, rows: Array, folds: int) -> list[Array]:
    """Folds of these rows, in which duplicates stay together."""
    original = fit.data.original
    if original is None:
        return deal(rows, folds)
    dealt = deal(np.unique(original[rows]), folds)
    return [np.flatnonzero(np.isin(original, firsts)) for firsts in dealt]


def kfold_if_optimised(fit: Posterior, executor: Executor | None = None) -> None:
    """Score an optimised fit by K-fold, unless that has been done. It has no LOO to begin from."""
    if fit.settings.method == "optimise" and "repair" not in fit.memory:
        repair(fit, 5, executor)


def repaired_loo(fit: Posterior) -> RepairedLoo:
    """Importance-sampled LOO, with the refits that have been made so far."""
    refits = _repairs(fit)
    done = [refit for refit in refits if refit.fit is not None]
    scores = _with_refits(importance_loo(fit), fit.scored, done)
    reason = _why_folds(fit)

    of_refits = findings_of(refits)
    problems = [finding for finding in of_refits if finding.severity != "note"]
    notes = [finding for finding in of_refits if finding.severity == "note"]
    if reason and not refits:
        problems.append(cross_validation.loo_needs_folds(reason))
    has_good_draws = fit.convergence.ok or fit.convergence.predictions_agree
    has_poor_draws = fit.saw_scored_rows and not (has_good_draws or reason)
    if doubtful := int(scores.doubtful.sum()):
        high_k = cross_validation.high_pareto_k(
            doubtful, len(fit.scored), float(good_k(scores.draws)), repaired=bool(refits)
        )
        at_stake = (scores.fitted - scores.elpd)[scores.doubtful].sum()
        is_slight = not problems and not has_poor_draws and at_stake < _NEGLIGIBLE_NATS
        problems.append(high_k.with_severity("warning") if is_slight else high_k)

    findings = list(problems)
    if has_poor_draws:
        findings.append(cross_validation.loo_of_poor_draws())
    sizes = [len(refit.held) for refit in done]
    if done and reason:
        findings.append(cross_validation.folds_replace_loo(reason, len(refits), max(sizes)))
    elif done:
        findings.append(cross_validation.loo_repaired(sum(sizes), len(done), max(sizes)))
    folds = len(refits) if done and reason else 0
    return RepairedLoo(scores, done, folds, tuple(problems), (*findings, *notes))


def _with_refits(scores: Pointwise, scored: Array, refits: Sequence[Refit]) -> Pointwise:
    elpd = scores.elpd.copy()
    k = scores.k.copy()
    for refit in refits:
        _, places, own = np.intersect1d(scored, refit.held, assume_unique=True, return_indices=True)
        elpd[places] = refit.elpd[own]
        k[places] = 0.0
    return replace(scores, elpd=elpd, k=k)


def _why_folds(fit: Posterior) -> str:
    """A clause that says why no row's LOO can be trusted, if that is so."""
    if not fit.saw_scored_rows:
        return ""
    if is_ensemble(fit) and fit.settings.method == "nuts" and not fit.convergence.ok:
        return "The chains disagree"
    if fit.plan.needs_folds:
        return fit.plan.needs_folds
    if fit.memory.get("repair", "").startswith("kfold"):
        return "Its rival is scored by folds"
    return ""


def _repairs(fit: Posterior) -> list[Refit]:
    return fit.memory["refits"][fit.memory["repair"]] if "repair" in fit.memory else []
