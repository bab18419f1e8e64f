"""A mixture of fits, which predicts, decomposes and saves like any one of them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.api.comparability import by_name, has_prior, probabilities
from uqzoo.api.display import card
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array, as_floats
from uqzoo.base.errors import InputError, TrustWarning, check_choice, listed
from uqzoo.base.parallel import Executor
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.storage import records
from uqzoo.validation.arviz_results import mixed_loo
from uqzoo.validation.folds import by_time, shared_groups
from uqzoo.validation.grading import Verdict, judge, standing
from uqzoo.validation.health import Health, health_of
from uqzoo.validation.holdout import HeldOut, held_out, rescored, shared_support
from uqzoo.validation.model_weights import is_tie, stacking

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
    notes, doubts
        What is worth knowing about the weights, and why they may not be trusted.
    """

    fits: Mapping[str, Fit]
    shares: Array
    weighting: str
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    annotations: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _ = self.data  # refuses members that cannot share one table

    @cached_property
    def model_average(self) -> ModelAverage:
        posteriors = {name: fit.posterior for name, fit in self.fits.items()}
        return ModelAverage(posteriors, self.shares.tolist(), self.weighting)

    def __repr__(self) -> str:
        parts = ", ".join(f"{name} {weight:.0%}" for name, weight in self.weights.items())
        verdict = "has problems, see .health" if self.sampling_problems else "sampling ok"
        return f"<Blend of {parts} ({self.weighting} weights): {verdict}>"

    def _repr_html_(self) -> str:
        table = self.weights.to_frame().assign(model=[repr(f.model) for f in self.fits.values()])
        how = f"with {self.weighting} weights"
        notes = self.doubts + self.notes
        return self._first_screen("this blend") + card(
            "Blend", self.data, how, table, self.sampling_problems, notes
        )

    @property
    def method(self) -> str:
        return "blend"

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
        notes = members.gathered([health.notes for health in each])
        return Health(
            sampling_problems=self.sampling_problems,
            high_k=int(mixed_loo(members).doubtful.sum()),
            verdict=standing(members),
            loo_problems=members.gathered([health.loo_problems for health in each]),
            notes=(*self.doubts, *self.notes, *members.optimism, *notes),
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
            **{key: getattr(self, key) for key in ("weighting", "notes", "doubts")},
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
    named = by_name(fits)
    groups = by_time(time, groups)
    members = {name: fit for name, fit in named.items() if isinstance(fit, Fit)}
    if len(members) < len(named):
        raise InputError("A blend cannot be a member of another. Pass its members, from .fits.")
    weighting = weights if isinstance(weights, str) else "given"
    if isinstance(weights, str):
        check_choice("weights", weights, ("stacking", "probability"))
    if weighting != "stacking" and (groups is not None or folds is not None):
        raise InputError("groups and folds choose the scores for stacking. Leave them out.")
    if weighting == "given":
        return Blend(fits=members, shares=_given(weights, list(members)), weighting=weighting)
    if weighting == "probability":
        given, notes = _probable(members)
        return Blend(fits=members, shares=given, weighting=weighting, notes=notes)

    groups = shared_groups(groups, [fit.X for fit in members.values()])
    support = shared_support(members.values())
    scored = {
        name: rescored(held_out(fit, groups=groups, folds=folds, executor=executor), support)
        for name, fit in members.items()
    }
    failed = _unusable({name: judge(members[name].model_average, scored[name]) for name in members})
    whole = {name: held for name, held in scored.items() if held.complete and name not in failed}
    if not whole:
        first = next(iter(scored.values()))
        raise InputError(
            f"No usable model was scored on every row. {' '.join(failed.values()) or first.note}"
        )
    found = stacking(np.column_stack([held.elpd for held in whole.values()]))
    shares = dict(zip(whole, found, strict=True))
    doubts = tuple(
        f"The stacking weights rest on an unreliable score for {name!r}. {held.note}"
        if held.complete
        else f"{name!r} has no weight, for want of a score. {held.note}"
        for name, held in scored.items()
        if held.in_doubt and name not in failed and shares.get(name, 1.0) > 0
    )
    if doubts:
        warnings.warn(" ".join(doubts), TrustWarning, stacklevel=2)
    return Blend(
        fits=members,
        shares=np.array([shares.get(name, 0.0) for name in members]),
        weighting=weighting,
        notes=(*failed.values(), *_lopsided(shares, whole)),
        doubts=doubts,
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


def _unusable(verdicts: Mapping[str, Verdict]) -> dict[str, str]:
    return {
        name: f"{name!r} is unusable, and has no weight. {verdict.unusable[0]}"
        for name, verdict in verdicts.items()
        if verdict.unusable
    }


def _probable(fits: Mapping[str, Fit]) -> tuple[Array, tuple[str, ...]]:
    if lacking := [name for name, fit in fits.items() if not has_prior(fit)]:
        raise InputError(f"{listed(lacking)} has no evidence. Leave it out, or use stacking.")
    failed = _unusable({name: standing(fit.model_average) for name, fit in fits.items()})
    chances, note = probabilities(fits, failed)
    if not chances:
        raise InputError(f"{note} Use weights='stacking'.")
    return np.array([chances.get(name, 0.0) for name in fits]), (note,) * bool(note)


def _lopsided(shares: Mapping[str, float], scored: Mapping[str, HeldOut]) -> tuple[str, ...]:
    top = max(shares, key=shares.__getitem__)
    best = scored[top]
    rivals = [n for n, h in scored.items() if n != top and is_tie(h.elpd - best.elpd, best.groups)]
    if shares[top] < _NEARLY_ALL or not rivals:
        return ()
    return (
        f"Stacking puts {shares[top]:.0%} of the weight on {top!r}, although the data cannot tell "
        f"it from {listed(rivals)}. That hides their disagreement, so the structural uncertainty "
        "is understated, above all beyond the data. To see it, blend them with equal weights.",
    )
