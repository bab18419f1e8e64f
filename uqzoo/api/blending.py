"""A mixture of fits, which predicts, decomposes and saves like any one of them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from uqzoo.api.display import card
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Fitted, Measure
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, TrustWarning, check_choice, listed
from uqzoo.base.parallel import Executor
from uqzoo.base.progress import Progress
from uqzoo.data.rows import Data
from uqzoo.inference.convergence import Health
from uqzoo.inference.evidence import Evidence
from uqzoo.inference.importance import good_k
from uqzoo.predictive.public import Predictive
from uqzoo.validation.folds import shared_groups
from uqzoo.validation.holding import HeldOut, blended, held_out
from uqzoo.validation.loo import Pointwise, as_arviz
from uqzoo.validation.refits import leaving
from uqzoo.validation.weighing import by_name, has_prior, is_tie, probabilities, stacking

_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Blend(Fitted):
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
    data: Data = field(init=False)

    def __post_init__(self) -> None:
        logged = any(fit.data.schema.logged for fit, _ in self._members)
        object.__setattr__(self, "data", _merged(self.fits, logged))

    def __repr__(self) -> str:
        parts = ", ".join(f"{name} {weight:.0%}" for name, weight in self.weights.items())
        verdict = "has problems, see .health" if self.sampling_problems else "ok"
        return f"<Blend of {parts} ({self.weighting} weights): {verdict}>"

    def _repr_html_(self) -> str:
        table = self.weights.to_frame().assign(model=[repr(f.model) for f in self.fits.values()])
        how, notes = f"with {self.weighting} weights", self.doubts + self.notes
        return card("Blend", self.data, how, table, self.sampling_problems, notes)

    @property
    def method(self) -> str:
        return "blend"

    @property
    def weights(self) -> pd.Series:
        """Each member's share. They sum to 1."""
        return pd.Series(self.shares, index=list(self.fits), name="weight", copy=True)

    def predict(
        self, X: Any, *, noise: bool = True, executor: Executor | None = None, progress: bool = True
    ) -> Predictive:
        frame, shown = self._frame(X), Progress("Blend", progress)
        parts = [fit.predict(frame, noise=noise) for fit, _ in self._members]
        return blended(parts, self._positive, noise=noise, executor=executor, progress=shown)

    def outside(self, X: Any) -> Array:
        frame = self._frame(X)
        return np.asarray(np.any([fit.outside(frame) for fit, _ in self._members], axis=0))

    def function_draws(self, X: Any, size: int = 1000, *, seed: int | None = None) -> Array:
        if size < 1:
            raise InputError(f"size must be at least 1, not {size}.")
        frame, rng = self._frame(X), np.random.default_rng(seed)
        counts = rng.multinomial(size, self._positive)
        pieces = [
            fit.function_draws(frame, count, seed=int(rng.integers(2**31)))
            for (fit, _), count in zip(self._members, counts, strict=True)
            if count
        ]
        return rng.permutation(np.concatenate(pieces))

    def evidence(self, method: str | None = None) -> Evidence:
        """Always missing: a blend mixes predictions, and has no marginal likelihood of its own."""
        return Evidence.missing("A blend has no evidence of its own. See its members'.")

    @property
    def sampling_problems(self) -> tuple[str, ...]:
        return self._gathered([fit.sampling_problems for fit, _ in self._members])

    @property
    def health(self) -> Health:
        each = [fit.health for fit, _ in self._members]
        return Health(
            sampling_problems=self.sampling_problems,
            high_k=int(self._pointwise.doubtful.sum()),
            loo_problems=self._gathered([health.loo_problems for health in each]),
            notes=(
                *self.doubts,
                *self.notes,
                *self._optimism,
                *self._gathered([health.notes for health in each]),
            ),
        )

    def _by_position(self, X: Any) -> pd.DataFrame:
        names = [column.name for column in self.data.schema.columns]
        each = [[column.name for column in fit.data.schema.columns] for fit in self.fits.values()]
        if names not in each or any(own != [n for n in names if n in own] for own in each):
            raise InputError(
                "The members have different columns, or have them in different orders, so these "
                f"cannot be matched by position. Give a DataFrame with the columns {listed(names)}."
            )
        return super()._by_position(X)

    def _loo_result(self) -> Any:
        scored = held_out(self)
        return as_arviz(self._pointwise, not scored.reliable, scored.note)

    @property
    def _pointwise(self) -> Pointwise:
        """The members' LOO, mixed. Each row takes the worst of their Pareto k."""
        each, log_shares = [leaving(fit).scores for fit, _ in self._members], np.log(self._positive)
        draws = max((scores.draws for scores in each), key=good_k)
        # A member with few draws has a lower threshold, and a row that fails it must still fail.
        limit = np.nextafter(good_k(draws), 1)
        return Pointwise(
            logsumexp([scores.elpd for scores in each] + log_shares[:, None], axis=0),
            logsumexp([scores.fitted for scores in each] + log_shares[:, None], axis=0),
            np.max([np.where(s.doubtful, np.fmax(s.k, limit), s.k) for s in each], axis=0),
            draws,
        )

    @property
    def _optimism(self) -> tuple[str, ...]:
        if self.weighting == "given" or len(self.fits) == 1:
            return ()
        return (
            "The blend's weights were fitted to the rows that it is scored on, so its "
            "cross-validated score is slightly optimistic.",
        )

    @property
    def _default_measure(self) -> Measure:
        one_scale = len({fit.data.schema.logged for fit, _ in self._members}) == 1
        return super()._default_measure if one_scale else "entropy"

    @cached_property
    def _names(self) -> list[str]:
        return [name for name, share in zip(self.fits, self.shares, strict=True) if share > 0]

    @property
    def _positive(self) -> Array:
        return self.shares[self.shares > 0]

    @property
    def _members(self) -> list[tuple[Fit, float]]:
        return [(self.fits[n], share) for n, share in zip(self._names, self._positive, strict=True)]

    def _with_members(self, fits: Sequence[Fit]) -> "Blend":
        return replace(self, fits=dict(zip(self._names, fits, strict=True)), shares=self._positive)

    def _gathered(self, each: Sequence[Sequence[str]]) -> tuple[str, ...]:
        pairs = zip(self._names, each, strict=True)
        return tuple(f"In {name!r}: {line}" for name, lines in pairs for line in lines)


def blend(
    fits: Mapping[str, Fit] | Sequence[Fit],
    weights: str | Mapping[str, float] | Sequence[float] = "stacking",
    *,
    groups: Any = None,
    folds: int | None = None,
    executor: Executor | None = None,
) -> Blend:
    """Mix fits of the same rows into one predictive distribution.

    Parameters
    ----------
    fits
        By name. They may use different input columns.
    weights
        `"stacking"` maximises the mixture's held-out log score. `"probability"` takes the posterior
        model probabilities. Numbers, by name or in order, are scaled to sum to 1.
    groups, folds, executor
        Stack on grouped or plain K-fold scores in place of LOO, as in `compare`.

    Warns
    -----
    TrustWarning
        If stacking rests on unreliable scores.
    """
    named = by_name(fits)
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
        return Blend(fits=members, shares=_probable(members), weighting=weighting)

    groups = shared_groups(groups, [fit.X for fit in members.values()])
    scored = {
        name: held_out(fit, groups=groups, folds=folds, executor=executor)
        for name, fit in members.items()
    }
    whole = {name: held for name, held in scored.items() if held.complete}
    if not whole:
        raise InputError(
            f"No model could be scored on every row. {next(iter(scored.values())).note}"
        )
    found = stacking(np.column_stack([held.elpd for held in whole.values()]))
    shares = dict(zip(whole, found, strict=True))
    doubts = tuple(
        f"The stacking weights rest on an unreliable score for {name!r}. {held.note}"
        if held.complete
        else f"{name!r} has no weight, for want of a score. {held.note}"
        for name, held in scored.items()
        if not held.reliable
    )
    if doubts:
        warnings.warn(" ".join(doubts), TrustWarning, stacklevel=2)
    return Blend(
        fits=members,
        shares=np.array([shares.get(name, 0.0) for name in members]),
        weighting=weighting,
        notes=_lopsided(shares, whole),
        doubts=doubts,
    )


def _given(weights: Any, names: list[str]) -> Array:
    if isinstance(weights, Mapping | pd.Series):
        given = {str(name): weight for name, weight in weights.items()}
        if set(given) != set(names):
            raise InputError(f"The weights are for {listed(given)}. Give them for {listed(names)}.")
        weights = [given[name] for name in names]
    try:
        shares = np.array(weights, dtype=float)
    except (TypeError, ValueError):
        shares = np.empty(0)
    if shares.shape != (len(names),) or not ((shares >= 0).all() and 0 < shares.sum() < np.inf):
        raise InputError(
            f"Give {len(names)} weights, one for each fit: finite, not negative, and not all zero."
        )
    return np.asarray(shares / shares.sum())


def _probable(fits: Mapping[str, Fit]) -> Array:
    if lacking := [name for name, fit in fits.items() if not has_prior(fit)]:
        raise InputError(f"{listed(lacking)} has no evidence. Leave it out, or use stacking.")
    chances, withheld = probabilities(fits)
    if withheld:
        raise InputError(f"{withheld} Use weights='stacking'.")
    return np.array(list(chances.values()))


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


def _merged(fits: Mapping[str, Fit], logged: bool) -> Data:
    """The training rows, with every column that any member has, in the widest member's order."""
    datas = [fit.data for fit in fits.values()]
    found: dict[str, tuple[Any, ...]] = {}
    for name in sorted(fits, key=lambda name: -len(fits[name].data.schema.columns)):
        data, schema = fits[name].data, fits[name].data.schema
        for column in schema.columns:
            own = np.array([owner.name == column.name for owner in schema.owners])
            entry = (column, data.x[:, own], schema.centre[own], schema.scale[own], name)
            first = found.setdefault(column.name, entry)
            if first[0] != column or not np.allclose(first[1], entry[1], rtol=1e-9, atol=0):
                raise InputError(
                    f"{first[4]!r} and {name!r} both have a column {column.name!r}, with different "
                    "values. A blend gives all its members one table, so rename it for one of them."
                )
    columns, blocks, centres, scales, _ = zip(*found.values(), strict=True)
    errors = {
        d.schema.noise_column: d for d in datas if d.schema.noise_column not in (None, *found)
    }
    if len(errors) > 1:
        raise InputError(
            f"The members have different noise columns, {listed(errors)}, for the same "
            "measurements. Fit them with one."
        )
    noisy = next(iter(errors.values()), None)
    modelled = np.log(datas[0].observed) if logged else datas[0].observed
    schema = replace(
        datas[0].schema,
        columns=columns,
        named=any(data.schema.named for data in datas),
        centre=np.concatenate(centres),
        scale=np.concatenate(scales),
        y_centre=float(modelled.mean()),
        y_scale=float(modelled.std()),
        logged=logged,
        noise_column=None if noisy is None else noisy.schema.noise_column,
    )
    rows = schema.rows(np.hstack(blocks), np.zeros(len(modelled)) if noisy is None else noisy.error)
    return Data(rows.x, rows.z, rows.error, datas[0].observed, schema)
