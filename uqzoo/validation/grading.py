"""The one verdict on a fit, which Python, the terminal and the report all show."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from uqzoo.base.arrays import count, select, some_rows, spread_out
from uqzoo.base.parallel import serial_blas
from uqzoo.findings import Finding, calibration, distinct, messages
from uqzoo.inference.convergence import Convergence
from uqzoo.posterior import prediction
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.predictive.mixture import mix
from uqzoo.validation import calibration_tests, refits, varying_slopes
from uqzoo.validation.loo_repair import repaired_loo
from uqzoo.validation.psis_loo import Pointwise, importance_loo, standard_error
from uqzoo.validation.schemes import HeldOut, LeaveOneOut

type Grade = Literal["sound", "caution", "unusable"]

#: The share of divergent draws that makes any fit unusable.
_MANY_DIVERGENT = 0.25
#: A table of fewer rows than this has its effective number of parameters, p_loo, checked.
_FEW_ROWS = 100
#: The most that p_loo may then be, as a share of the rows.
_MOST_PARAMETERS = 0.3
#: In nats a row, what a density may gain from tied targets before it is suspect, and unusable.
_SUSPECT_GAIN = 0.05
_COLLAPSED_GAIN = 0.3
#: In nats a row, how far refits may fall below the fit's own score.
_CONTRADICTED = 2.0
#: The most by which two runs of an ensemble may differ in a typical row's probability.
_ALIKE = 0.1


@dataclass(frozen=True)
class Verdict:
    """The findings that set a fit's grade, the worst first. With none, it is sound."""

    findings: tuple[Finding, ...] = ()

    @property
    def unusable(self) -> tuple[Finding, ...]:
        """Why the fit cannot be used, if that is so."""
        return tuple(finding for finding in self.findings if finding.severity == "unusable")

    @property
    def caution(self) -> tuple[Finding, ...]:
        """What else calls for caution."""
        return tuple(finding for finding in self.findings if finding.severity == "caution")

    @property
    def grade(self) -> Grade:
        """The verdict in a word."""
        if self.unusable:
            return "unusable"
        return "caution" if self.caution else "sound"

    @property
    def reasons(self) -> tuple[str, ...]:
        """Each fault and its remedy, in words."""
        return messages(self.findings)


def judge(fit: ModelAverage, held: HeldOut) -> Verdict:
    """Grade a fit on its table, its sampling, and its predictions for the rows `held`."""
    members = list(fit.members.values())
    found = [
        *fit.gathered([_failures(member) for member in members]),
        *sampling_cautions(fit, held),
        *(finding for member in members for finding in member.findings),
        *held.findings,
    ]
    if not held.scheme.is_test:
        found += fit.gathered([_many_parameters_of(member) for member in members])
        if impossible := int(np.isneginf(held.elpd).sum()):
            found.append(calibration.impossible_rows(impossible))
    if len(held) and not fit.data.n_classes:
        found += _collapsed_noise(held)
    if all(finding.severity != "unusable" for finding in found):
        found += varying_slopes.findings(fit, held)
    inputs = held.X[[column.name for column in fit.data.schema.columns]]
    verdict = verdict_on(found, replace(held, X=inputs), members[0].memory.setdefault("faults", {}))
    return _given_terms_in_time(verdict, fit)


def _given_terms_in_time(verdict: Verdict, fit: ModelAverage) -> Verdict:
    """A trend is a model of wandering, and a season's fault has another remedy than its absence."""
    terms = [(term.kind, term.columns[0]) for term in fit.time_terms.values()]
    kept = []
    for found in verdict.findings:
        if found.code == "seasonal_errors" and ("season", found.figures["column"]) in terms:
            kept.append(replace(found, figures={**found.figures, "is_modelled": True}))
        elif found.code != "random_walk" or ("trend", found.figures["along"]) not in terms:
            kept.append(found)
    return Verdict(tuple(kept))


def verdict_on(
    found: list[Finding], held: HeldOut | None, known: dict[Any, list[Finding]] | None = None
) -> Verdict:
    """The verdict from these findings, and from the calibration of any `held` predictions.

    A run asks for the same verdict many times, so faults of calibration are kept in `known`.
    """
    unusable = [finding for finding in found if finding.severity == "unusable"]
    if held and not unusable:
        known = {} if known is None else known
        rows = pd.util.hash_pandas_object(held.X.assign(_units=held.groups), index=False)
        key = (type(held.scheme), held.elpd.tobytes(), rows.to_numpy().tobytes(), *held.X)
        if key not in known:
            known[key] = calibration_tests.faults(held)
        found = [*found, *known[key]]
    caution = [
        finding
        for finding in found
        if finding.severity == "caution" and finding.with_severity("unusable") not in unusable
    ]
    return Verdict(distinct([*unusable, *caution]))


def current_verdict(fit: ModelAverage) -> Verdict:
    """A single fit's verdict from `store_verdict`, or else that of LOO as it stands."""
    if fit.only is None:
        return judge(fit, LeaveOneOut().hold_out(fit))
    if "verdict" not in fit.only.memory:
        store_verdict(fit.only, judge(fit, LeaveOneOut().hold_out(fit)))
    return Verdict(fit.only.memory["verdict"])


def store_verdict(fit: Posterior, verdict: Verdict) -> None:
    """Keep a verdict with the fit, until its LOO is repaired."""
    fit.memory["verdict"] = verdict.findings


def chain_failures(chains: Convergence) -> list[Finding]:
    """The faults of sampling that make any fit unusable."""
    if not np.isfinite(chains.r_hat or 1.0) or (chains.divergent or 0) >= _MANY_DIVERGENT:
        return [finding.with_severity("unusable") for finding in chains.sampling_findings]
    return []


def _failures(fit: Posterior) -> list[Finding]:
    if failures := chain_failures(fit.convergence):
        return failures
    loo = repaired_loo(fit)
    refitted = np.isfinite(loo.scores.elpd) & np.isin(
        fit.scored, np.concatenate([[], *(refit.held for refit in loo.refits)])
    )
    if not refitted.any() or 2 * refitted.sum() < len(refits.among(fit.data, fit.scored)):
        return []
    shortfalls = (importance_loo(fit).elpd - loo.scores.elpd)[refitted]
    if shortfalls.mean() < _CONTRADICTED or shortfalls.sum() < 3 * standard_error(shortfalls):
        return []
    return [calibration.refits_contradict(float(shortfalls.mean()))]


def many_parameters(scores: Pointwise) -> list[Finding]:
    """Where few rows are left over, their scores rise and fall together (Sivula et al., 2020)."""
    rows = len(scores.elpd)
    p_loo = float(np.nansum(scores.fitted - scores.elpd))
    if rows < _FEW_ROWS and p_loo > _MOST_PARAMETERS * rows:
        return [calibration.many_parameters(p_loo, rows)]
    return []


def _many_parameters_of(fit: Posterior) -> list[Finding]:
    """Chains that disagree have no p_loo, and the folds that score them err on the harsh side."""
    if refits.is_ensemble(fit) and not fit.convergence.ok:
        return []
    return many_parameters(importance_loo(fit))


def _collapsed_noise(held: HeldOut) -> list[Finding]:
    gain = calibration_tests.gain_from_ties(held)
    if not gain > _SUSPECT_GAIN:
        return []
    found = calibration.noise_collapsed(str(held.y.name), gain)
    return [found.with_severity("unusable") if gain > _COLLAPSED_GAIN else found]


def sampling_cautions(fit: ModelAverage, held: HeldOut) -> tuple[Finding, ...]:
    """The findings on its sampling that bear on its predictions."""
    return fit.gathered([_sampling_cautions(member, held) for member in fit.members.values()])


def _sampling_cautions(fit: Posterior, held: HeldOut) -> tuple[Finding, ...]:
    """Chains in separate modes pass as an ensemble, if rows that were truly left out confirm it."""
    chains = fit.convergence
    is_ensemble = chains.separate_modes or fit.plan.geometry == "separate"
    few_diverged = chains.divergent is not None and chains.divergent < refits.FEW_DIVERGENT
    # In a blend's LOO, each member is scored in its own way.
    is_reweighted = held.scheme.is_loo and fit.saw_scored_rows and not repaired_loo(fit).folds
    is_confirmed = is_ensemble and few_diverged and not is_reweighted
    if chains.predictions_agree or (not chains.ok and is_confirmed and _halves_agree(fit)):
        return fit.nested_findings
    return fit.sampling_findings


def _halves_agree(fit: Posterior) -> bool:
    """Whether the first half of the chains predicts as the second does.

    Two whole runs would differ by 1/√2 as much.
    """
    chains = fit.trace["posterior"].sizes["chain"]
    size = count(fit.draws)
    if chains < 2:
        return False
    rows = fit.data.take(some_rows(len(fit.data), 200))
    cut = chains // 2 * size // chains
    halves = []
    for half in np.split(np.arange(size), [cut]):
        draws = select(fit.draws, half[spread_out(len(half), 200)])
        with serial_blas():
            mixture = mix(prediction.components(fit.model, fit.data, draws, rows))
        halves.append(np.exp(mixture.logpdf(rows.y)) if rows.n_classes else mixture.cdf(rows.y))
    return bool(np.sqrt(np.mean(np.subtract(*halves) ** 2) / 2) < _ALIKE)
