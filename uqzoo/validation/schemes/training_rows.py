"""What the schemes share that hold out training rows: predictions pieced together from refits."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from uqzoo.base.arrays import Array, thin
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import Executor
from uqzoo.data.frequencies import refuse_fractions
from uqzoo.data.rows import Data
from uqzoo.data.subsampling import MOST_SCORED, scored_rows
from uqzoo.data.training import MIN_ROWS
from uqzoo.findings import Finding, cross_validation, fitting
from uqzoo.inference.psis import smooth
from uqzoo.posterior import prediction
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import MOST_COMPONENTS, Posterior
from uqzoo.predictive.chunked import Chunked, Recipe, assemble
from uqzoo.predictive.combined import Interleaved
from uqzoo.predictive.distribution import Predictive, label_array
from uqzoo.predictive.mixture import Distribution
from uqzoo.predictive.recorded import as_recorded
from uqzoo.validation import refits
from uqzoo.validation.bagged_stacking import Bagged, bagged_stacking
from uqzoo.validation.psis_loo import exact_loo
from uqzoo.validation.schemes.base import HeldOut, Scheme, rescored

_LOO_DRAWS = 1000
#: The most components, over rows and draws, that a fit's LOO distribution keeps.
_MOST_KEPT = 4_000_000
#: Where a row's prediction comes from, if not from a refit.
_LEFT_OUT = -1
_NEVER_SEEN = -2

#: Shares that differ by no more than this make the same blend.
_SAME_WEIGHTS = 0.03


class TrainingRows(Scheme):
    """A scheme that predicts the training rows themselves, for each member of a blend in turn."""

    @abstractmethod
    def hold_out_member(
        self, fit: ModelAverage, member: Posterior, executor: Executor | None
    ) -> HeldOut:
        """One member's held-out predictions."""

    @abstractmethod
    def new_shares(self, fit: ModelAverage, table: Data) -> dict[str, float]:
        """By a member's random effect, the share of held-out rows whose group is then new."""

    def hold_out(self, fit: ModelAverage, executor: Executor | None = None) -> HeldOut:
        refuse_fractions(fit.data.schema.observation.weight_column, fit.data.weight)
        if len(fit.data) < MIN_ROWS:
            raise InputError(
                f"Holding rows out needs at least {MIN_ROWS}. Add rows, or give "
                f"{option('test', ...)}."
            )
        parts = {
            name: self.hold_out_member(fit, fit.posteriors[name], executor)
            for name in fit.contenders or fit.members
        }
        shares: dict[str, float] = {}
        for table in fit.tables:
            if table.schema.effects:
                shares |= self.new_shares(fit, table)
        held = next(iter(parts.values())) if fit.only else self.blended(fit, parts)
        method = f"{held.method} on {MOST_SCORED:,} rows" if held.scale > 1 else held.method
        return replace(held, new_shares=shares, method=method)

    def blended(self, fit: ModelAverage, parts: Mapping[str, HeldOut]) -> HeldOut:
        """A blend's held-out predictions, at the rows that all its `parts` have.

        Bagged weights give way, at each row, to those that were chosen without it. But where
        these scores would choose other weights, as those of other folds may, that would score
        another blend than this one.
        """
        counts = np.bincount(np.concatenate([part.rows for part in parts.values()]))
        shared = np.flatnonzero(counts == len(parts))
        each = [
            rescored(part.take(np.searchsorted(part.rows, shared)), fit.support)
            for part in parts.values()
        ]
        elpd = np.column_stack([part.elpd for part in each])
        weights = dict(zip(fit.posteriors, fit.weights, strict=True))
        own = np.array([weights[name] for name in parts])
        shares = np.broadcast_to(own, elpd.shape)
        optimism = fit.optimism
        if fit.contenders:
            bagged = _bagged(fit, elpd, each[0].groups)
            if np.allclose(bagged.weights, own, rtol=0, atol=_SAME_WEIGHTS):
                shares = bagged.out_of_bag
            else:
                optimism = (cross_validation.blend_optimism(),)
        used = np.flatnonzero(shares.any(axis=0) | np.isin(list(parts), list(fit.members)))
        with np.errstate(divide="ignore"):
            mixed = logsumexp(elpd + np.log(shares), axis=1)
        return replace(
            each[0],
            predictive=fit.mix([each[k].predictive for k in used], by_row=shares[:, used]),
            X=_table_at(fit.data, shared)[0],
            elpd=mixed,
            findings=(*optimism, *fit.gathered([parts[name].findings for name in fit.members])),
            complete=all(part.complete for part in parts.values()),
        )

    def by_refits(
        self, fit: Posterior, folds: Sequence[refits.Refit], method: str, groups: Array | None
    ) -> HeldOut:
        """The rows that these refits left out."""
        elpd = np.full(len(fit.pool), np.nan)
        # Folds of rows hold out single counts, which stand for the rest of their weights too.
        covered = (fit.pool.weight != 1) & self.interpolates
        for refit in folds:
            elpd[refit.held] = refit.elpd
            covered[refit.held] = refit.fit is not None
        elpd = elpd[fit.source[scored_rows(len(fit.table))]]
        done = [refit for refit in folds if refit.fit is not None]
        whole = self.at_scored_rows(fit, done, elpd, method, refits.findings_of(folds), groups)
        held = whole.take(np.flatnonzero(~np.isnan(elpd)))
        counts = fit.table.weight[covered[fit.source]].sum()
        return replace(held, scale=float(counts / max(len(held), 1)))

    def at_scored_rows(
        self,
        fit: Posterior,
        done: Sequence[refits.Refit],
        elpd: Array,
        method: str,
        findings: Sequence[Finding],
        groups: Array | None,
    ) -> HeldOut:
        """The table's scored rows, which have this `elpd`. `groups` are those of all its rows."""
        rows = scored_rows(len(fit.table))
        X, y = _table_at(fit.table, rows)
        return HeldOut(
            predictive=_held_out_predictive(fit, done, rows),
            X=X,
            y=y,
            elpd=elpd,
            scheme=self,
            method=method,
            findings=(*findings, *left_out_by(fit)),
            rows=rows,
            scale=fit.table.total_weight / len(rows),
            in_order=fit.table.schema.index.copies is None,
            groups=None if groups is None else groups[rows],
        )


def _bagged(fit: ModelAverage, elpd: Array, groups: Array | None) -> Bagged:
    """The weights that these scores choose. A run asks often, so a member keeps them."""
    memory = next(iter(fit.members.values())).memory
    known: dict[object, Bagged] = memory.setdefault("bagged", {})
    key = (elpd.tobytes(), None if groups is None else groups.tobytes())
    if key not in known:
        known[key] = bagged_stacking(elpd, groups)
    return known[key]


def left_out_by(fit: Posterior) -> list[Finding]:
    """A finding, if the fit saw only some of its table."""
    kept = fit.table.kept
    return [] if kept is None else [fitting.rows_left_out(len(kept), len(fit.table))]


def _table_at(table: Data, rows: Array) -> tuple[pd.DataFrame, pd.Series]:
    """The inputs and the target at some rows, indexed by their positions."""
    some = table.take(rows)
    schema = table.schema
    y = label_array(schema.classes)[some.observed] if schema.classes else some.observed
    return schema.decode(some).set_axis(rows), pd.Series(y, rows, name=schema.target)


def _held_out_predictive(fit: Posterior, done: Sequence[refits.Refit], rows: Array) -> Predictive:
    """The prediction at these `rows` of the table: from any refit without them, or else the fit."""
    places = fit.source[rows]
    source = np.where(places < len(fit.data), _LEFT_OUT, _NEVER_SEEN)
    for number, refit in enumerate(done):
        source[np.isin(places, refit.held)] = number

    def piece(number: int, index: Array) -> Recipe:
        if number == _LEFT_OUT:
            return partial(_left_out, fit, places[index])
        blind = fit if number == _NEVER_SEEN else done[number].fit
        assert blind is not None
        unseen = blind.data.schema.adopted(fit.pool.take(places[index]))
        return blind.predictive(unseen).chunked.recipe(np.arange(len(index)))

    def recipe(index: Array) -> Recipe:
        used, codes = np.unique(source[index], return_inverse=True)
        pieces = [piece(number, index[source[index] == number]) for number in used]
        pieces = pieces or [piece(_NEVER_SEEN, index)]
        return partial(assemble, partial(Interleaved, source=codes), pieces)

    return Predictive(
        Chunked(recipe, len(rows), _loo_chunk(fit)),
        fit.data.schema.classes,
        fit.data.schema.logged,
        support=fit.data.schema.support,
        censored=fit.table.censored[rows],
    )


def _loo_chunk(fit: Posterior) -> int:
    return MOST_COMPONENTS // (_LOO_DRAWS * max(fit.data.n_classes, 1))


def _left_out(fit: Posterior, index: Array) -> Distribution:
    """The leave-one-out distribution of some rows: in closed form, or by importance sampling."""
    observation = fit.data.schema.observation
    if closed := exact_loo(fit):
        return as_recorded(*closed.left_out(fit.data.take(index)), observation)
    # A model that asks for few predictive draws has costly ones.
    size = min(max(fit.plan.predictive_draws, 600 if len(fit.data) <= 500 else 400), _LOO_DRAWS)
    size = fit.plan.loo_draws or size

    def build(rows: Array) -> Distribution:
        parts, terms = prediction.left_out(fit.model, fit.data, thin(fit.draws, size), rows)
        shares = np.exp(smooth(-terms * fit.repeats[rows, None])[0])
        return as_recorded(parts, shares, observation)

    seen = refits.among(fit.data, fit.scored)
    if len(seen) * size * max(fit.data.n_classes, 1) > _MOST_KEPT:
        return build(index)
    # The checks ask for these rows many times, and a GP pays for all its rows whichever they are.
    if "loo_distribution" not in fit.memory:
        fit.memory["loo_distribution"] = build(seen)
    whole: Distribution = fit.memory["loo_distribution"]
    # The whole keeps any moments that it has found, which may have taken a quadrature.
    return whole if np.array_equal(index, seen) else whole.take(np.searchsorted(seen, index))
