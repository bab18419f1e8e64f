"""A mixture of fits, which predicts, decomposes and saves like any one of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal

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
from uqzoo.validation.bagged_stacking import bagged_stacking, contenders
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

    It predicts, scores and saves by the methods of `Fit`.

    Attributes
    ----------
    fits
        The members, by name. Those of no weight are kept, but take no part in predictions.
    weighting
        `"stacking"`, `"bagged"`, `"probability"` or `"given"`.
    findings
        What is worth knowing about the weights, and why they may not be trusted.
    best_single
        If a run recommends this blend, the model that it would otherwise recommend. What only one
        model has, such as `idata`, `summary` or `coefficients`, is then that model's, with a
        warning.

    Examples
    --------
    >>> both = uqzoo.blend({"line": line, "curve": fit}, weights=[1, 1])
    >>> list(both.decompose(X_new))
    ['total', 'aleatoric', 'epistemic', 'parametric', 'structural']
    """

    fits: Mapping[str, Fit]
    shares: Array
    weighting: str
    findings: tuple[Finding, ...] = ()
    annotations: Mapping[str, Any] = field(default_factory=dict)
    #: For bagged weights, the members among which they were chosen.
    contenders: tuple[str, ...] = ()
    #: The findings behind its grade, where a run judged it on folds or test rows, and not by LOO.
    graded: tuple[Finding, ...] | None = None
    best_single: str | None = None

    def __post_init__(self) -> None:
        _ = self.data  # refuses members that cannot share one table

    @cached_property
    def model_average(self) -> ModelAverage:
        posteriors = {name: fit.posterior for name, fit in self.fits.items()}
        return ModelAverage(posteriors, self.shares.tolist(), self.weighting, None, self.contenders)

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

    def coefficients(
        self, *, level: float = 0.9, part: Literal["main", "zero", "one"] = "main"
    ) -> pd.DataFrame:
        """A blend has none. One that a run recommends gives the best single model's, and warns."""
        return Predictor.coefficients(one_model(self, "coefficients"), level=level, part=part)

    if not TYPE_CHECKING:  # to a type checker, this would make every name an attribute

        def __getattr__(self, name: str) -> Any:
            """A run may recommend a blend where a program expects one model's fit."""
            if name.startswith("_") or hasattr(Blend, name) or not hasattr(Fit, name):
                return object.__getattribute__(self, name)
            if self.best_single is not None:
                return getattr(one_model(self, name), name)
            raise AttributeError(
                f"A blend has no {name} of its own. Take that of a member, such as "
                f".fits[{self.weights.idxmax()!r}].{name}."
            )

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
            verdict=current_verdict(members) if self.graded is None else Verdict(self.graded),
            loo_findings=members.gathered([health.loo_findings for health in each]),
            remarks=(*self.findings, *members.optimism, *of_members),
        )

    def _record(self, groups: records.Groups) -> records.Record:
        members = {
            name: records.record(fit.posterior, fit.annotations, f"/members/{index}", groups)
            for index, (name, fit) in enumerate(self.fits.items())
        }
        plain = ("weighting", "findings", "contenders", "graded", "best_single")
        return {
            "kind": "blend",
            "members": members,
            "weights": self.shares,
            **{key: getattr(self, key) for key in plain},
            "annotations": records.savable(self.annotations),
        }


def one_model[T](fit: T, wanted: str) -> T | Fit:
    """The `fit`, unless it is a run's recommended blend, which lacks what is `wanted`."""
    if not isinstance(fit, Blend) or (name := fit.best_single) is None:
        return fit
    warn(comparison.taken_from_member(wanted, name, fit.weights[name]), stacklevel=3)
    return fit.fits[name]


def blend(
    fits: Mapping[str, Fit] | Sequence[Fit],
    weights: str | Mapping[str, float] | Sequence[float] = "stacking",
    *,
    groups: Any = None,
    folds: int | None = None,
    time: Any = None,
    horizon: int | None = None,
    executor: Executor | None = None,
) -> Blend:
    """Mix fits of the same rows into one predictive distribution.

    Parameters
    ----------
    fits
        By name. They may use different input columns.
    weights
        `"stacking"` maximises the mixture's held-out log score. `"bagged"`, which `run` uses,
        averages that over bootstrap samples of the rows: it is steadier on small tables, and the
        blend's score at each row is then by weights that were chosen without it. `"probability"`
        takes the posterior model probabilities. Numbers, by name or in order, are scaled to sum
        to 1. Unless you give it some, a fit that is graded unusable gets no weight.
    groups, folds, time, horizon, executor
        Stack on K-fold scores in place of LOO, as in `compare`.

    Returns
    -------
    Blend
        It is used as a `Fit` is.

    Warns
    -----
    TrustWarning
        If stacking rests on unreliable scores.

    References
    ----------
    Yao, Vehtari, Simpson and Gelman (2018). Using stacking to average Bayesian predictive
    distributions.

    Examples
    --------
    >>> both = uqzoo.blend({"line": line, "curve": fit})
    >>> both.weights.idxmax()
    'curve'
    >>> both.predict(X_new).mean().round()
    array([1., 9.])
    """
    named = {name: one_model(fit, "posterior") for name, fit in fits_by_name(fits).items()}
    members = {name: fit for name, fit in named.items() if isinstance(fit, Fit)}
    if len(members) < len(named):
        raise InputError("A blend cannot be a member of another. Pass its members, from .fits.")
    scheme = scheme_for(members, groups=groups, folds=folds, time=time, horizon=horizon)
    weighting = weights if isinstance(weights, str) else "given"
    if isinstance(weights, str):
        check_choice("weights", weights, ("stacking", "bagged", "probability"))
    if weighting in ("given", "probability") and not scheme.is_loo:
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
    stacked = _stacked(members, scored, weighting)
    warn(*(finding for finding in stacked.findings if finding.severity != "note"), stacklevel=2)
    return stacked


def _stacked(fits: Mapping[str, Fit], scored: Mapping[str, HeldOut], weighting: str) -> Blend:
    failed = _unusable({name: judge(fit.model_average, scored[name]) for name, fit in fits.items()})
    usable = {name: held for name, held in scored.items() if held.complete and name not in failed}
    if not usable:
        why = in_words(failed.values()) or next(iter(scored.values())).note
        raise InputError(f"No usable model was scored on every row. {why}")
    elpd = np.column_stack([held.elpd for held in usable.values()])
    names: tuple[str, ...] = ()
    if weighting == "bagged":
        near = contenders(elpd)
        names = tuple(compress(usable, near))
        weights = np.zeros(len(usable))
        weights[near] = bagged_stacking(elpd[:, near], usable[names[0]].groups).weights
    else:
        weights = stacking(elpd)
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
        weighting=weighting,
        contenders=names,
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
