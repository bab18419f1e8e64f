"""A mixture of fits, which predicts, decomposes and saves like any one of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.api.comparability import has_prior, probabilities, scheme_for
from uqzoo.api.display import card
from uqzoo.api.entrants import fits_by_name
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array, as_floats
from uqzoo.base.errors import InputError, check_choice, listed
from uqzoo.base.parallel import Executor
from uqzoo.findings import Finding, comparison, in_words, messages, warn
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.storage import records
from uqzoo.validation.arviz_results import mixed_loo
from uqzoo.validation.grading import Verdict, current_verdict, judge
from uqzoo.validation.health import Health, health_of
from uqzoo.validation.holdout import shared_support
from uqzoo.validation.model_weights import is_tie, stacking
from uqzoo.validation.schemes import HeldOut, rescored

_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Blend(Predictor):
    """A mixture of fits' predictive distributions. It comes from `uqzoo.blend` or `uqzoo.load`.

    Its decomposition splits `epistemic` into `parametric`, the members' own, averaged, and
    `structural`, their disagreement.

    Attributes
    ----------
    fits
        The members, by name. Those of no weight are kept, but take no part in predictions.
    weighting
        `"stacking"`, `"probability"` or `"given"`.
    findings
        What is worth knowing about the weights, and why they may not be trusted.
    """

    fits: Mapping[str, Fit]
    shares: Array
    weighting: str
    findings: tuple[Finding, ...] = ()
    annotations: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _ = self.data  # refuses members that cannot share one table

    @cached_property
    def model_average(self) -> ModelAverage:
        posteriors = {name: fit.posterior for name, fit in self.fits.items()}
        return ModelAverage(posteriors, self.shares.tolist(), self.weighting)

    def __repr__(self) -> str:
        verdict = "has problems, see .health" if self.sampling_problems else "sampling ok"
        return f"<{self.description}: {verdict}>"

    def _repr_html_(self) -> str:
        table = self.weights.to_frame().assign(model=[repr(f.model) for f in self.fits.values()])
        how = f"with {self.weighting} weights"
        notes = self.doubts + self.notes
        return self._first_screen("this blend") + card(
            "Blend", self.data, how, table, self.sampling_problems, notes
        )

    @property
    def description(self) -> str:
        """Its members and their weights, in a line."""
        parts = ", ".join(f"{name} {weight:.0%}" for name, weight in self.weights.items())
        return f"Blend of {parts} ({self.weighting} weights)"

    @property
    def method(self) -> str:
        return "blend"

    @property
    def notes(self) -> tuple[str, ...]:
        """What is worth knowing about the weights."""
        return messages(finding for finding in self.findings if finding.severity == "note")

    @property
    def doubts(self) -> tuple[str, ...]:
        """Why the weights may not be trusted."""
        return messages(finding for finding in self.findings if finding.severity != "note")

    @property
    def weights(self) -> pd.Series:
        """Each member's share. They sum to 1."""
        return pd.Series(self.shares, index=list(self.fits), name="weight", copy=True)

    def evidence(self, method: str | None = None) -> Evidence:
        """Always missing: a blend mixes predictions, and has no marginal likelihood of its own."""
        return Evidence.missing("A blend has no evidence of its own. See its members'.")

    @property
    def health(self) -> Health:
        members = self.model_average
        each = [health_of(member) for member in members.members.values()]
        of_members = members.gathered([health.remarks for health in each])
        return Health(
            sampling_findings=members.sampling_findings,
            high_k=int(mixed_loo(members).doubtful.sum()),
            verdict=current_verdict(members),
            loo_findings=members.gathered([health.loo_findings for health in each]),
            remarks=(*self.findings, *members.optimism, *of_members),
        )

    def _record(self, groups: records.Groups) -> records.Record:
        members = {
            name: records.record(fit.posterior, fit.annotations, f"/members/{index}", groups)
            for index, (name, fit) in enumerate(self.fits.items())
        }
        return {
            "kind": "blend",
            "members": members,
            "weights": self.shares,
            **{key: getattr(self, key) for key in ("weighting", "findings")},
            "annotations": records.savable(self.annotations),
        }


def blend(
    fits: Mapping[str, Fit] | Sequence[Fit],
    weights: str | Mapping[str, float] | Sequence[float] = "stacking",
    *,
    groups: Any = None,
    folds: int | None = None,
    time: Any = None,
    executor: Executor | None = None,
) -> Blend:
    """Mix fits of the same rows into one predictive distribution.

    Parameters
    ----------
    fits
        By name. They may use different input columns.
    weights
        `"stacking"` maximises the mixture's held-out log score. `"probability"` takes the posterior
        model probabilities. Numbers, by name or in order, are scaled to sum to 1. Unless you
        give it some, a fit that is graded unusable gets no weight.
    groups, folds, time, executor
        Stack on K-fold scores in place of LOO, as in `compare`.

    Warns
    -----
    TrustWarning
        If stacking rests on unreliable scores.
    """
    named = fits_by_name(fits)
    members = {name: fit for name, fit in named.items() if isinstance(fit, Fit)}
    if len(members) < len(named):
        raise InputError("A blend cannot be a member of another. Pass its members, from .fits.")
    scheme = scheme_for(members, groups=groups, folds=folds, time=time)
    weighting = weights if isinstance(weights, str) else "given"
    if isinstance(weights, str):
        check_choice("weights", weights, ("stacking", "probability"))
    if weighting != "stacking" and not scheme.is_loo:
        raise InputError("groups and folds choose the scores for stacking. Leave them out.")
    if weighting == "given":
        return Blend(fits=members, shares=_given(weights, list(members)), weighting=weighting)
    if weighting == "probability":
        given, notes = _probable(members)
        return Blend(fits=members, shares=given, weighting=weighting, findings=notes)

    support = shared_support(members.values())
    scored = {
        name: rescored(scheme.hold_out(fit.model_average, executor), support)
        for name, fit in members.items()
    }
    stacked = _stacked(members, scored)
    warn(*(finding for finding in stacked.findings if finding.severity != "note"), stacklevel=2)
    return stacked


def _stacked(fits: Mapping[str, Fit], scored: Mapping[str, HeldOut]) -> Blend:
    failed = _unusable({name: judge(fit.model_average, scored[name]) for name, fit in fits.items()})
    usable = {name: held for name, held in scored.items() if held.complete and name not in failed}
    if not usable:
        why = in_words(failed.values()) or next(iter(scored.values())).note
        raise InputError(f"No usable model was scored on every row. {why}")
    weights = stacking(np.column_stack([held.elpd for held in usable.values()]))
    shares = dict(zip(usable, weights, strict=True))
    findings = []
    for name, held in scored.items():
        if not held.in_doubt or name in failed:
            continue
        if not held.complete:
            findings.append(comparison.unscored_member(name, held.problems[0]))
        elif shares[name] > 0:
            findings.append(comparison.unreliable_weight(name, held.problems[0]))
    return Blend(
        fits=fits,
        shares=np.array([shares.get(name, 0.0) for name in fits]),
        weighting="stacking",
        findings=(*findings, *failed.values(), *_lopsided(shares, usable)),
    )


def _given(weights: Any, names: list[str]) -> Array:
    if isinstance(weights, Mapping | pd.Series):
        given = {str(name): weight for name, weight in weights.items()}
        if set(given) != set(names):
            raise InputError(f"The weights are for {listed(given)}. Give them for {listed(names)}.")
        weights = [given[name] for name in names]
    try:
        shares = as_floats(weights)
    except (TypeError, ValueError):
        shares = np.empty(0)
    if shares.shape != (len(names),) or not ((shares >= 0).all() and 0 < shares.sum() < np.inf):
        raise InputError(
            f"Give {len(names)} weights, one for each fit: finite, not negative, and not all zero."
        )
    return np.asarray(shares / shares.sum())


def _unusable(verdicts: Mapping[str, Verdict]) -> dict[str, Finding]:
    return {
        name: comparison.unusable_member(name, verdict.unusable[0])
        for name, verdict in verdicts.items()
        if verdict.unusable
    }


def _probable(fits: Mapping[str, Fit]) -> tuple[Array, tuple[Finding, ...]]:
    if lacking := [name for name, fit in fits.items() if not has_prior(fit)]:
        raise InputError(f"{listed(lacking)} has no evidence. Leave it out, or use stacking.")
    failed = _unusable({name: current_verdict(fit.model_average) for name, fit in fits.items()})
    chances, caveats = probabilities(fits, failed, shared_support(fits.values()))
    if not chances:
        raise InputError(f"{in_words(caveats)} Use weights='stacking'.")
    return np.array([chances.get(name, 0.0) for name in fits]), caveats


def _lopsided(shares: Mapping[str, float], scored: Mapping[str, HeldOut]) -> tuple[Finding, ...]:
    top = max(shares, key=shares.__getitem__)
    best = scored[top]
    tied = [
        name
        for name, held in scored.items()
        if name != top and is_tie(held.elpd - best.elpd, best.groups)
    ]
    if shares[top] < _NEARLY_ALL or not tied:
        return ()
    return (comparison.lopsided_weights(top, float(shares[top]), tied),)
