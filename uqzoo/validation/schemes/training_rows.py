"""What the schemes share that hold out training rows: predictions pieced together from refits."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import logsumexp

from uqzoo.base.arrays import Array, thin
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import Executor
from uqzoo.data.rows import Data
from uqzoo.data.training import MIN_ROWS
from uqzoo.inference.psis import smooth
from uqzoo.posterior import prediction
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import MOST_COMPONENTS, Posterior
from uqzoo.predictive.chunked import Chunked, Recipe, assemble
from uqzoo.predictive.combined import Interleaved
from uqzoo.predictive.distribution import Predictive
from uqzoo.predictive.mixture import Distribution
from uqzoo.predictive.recorded import as_recorded
from uqzoo.validation import refits
from uqzoo.validation.schemes.base import HeldOut, Scheme, rescored

_LOO_DRAWS = 1000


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
        if len(fit.data) < MIN_ROWS:
            raise InputError(
                f"Holding rows out needs at least {MIN_ROWS}. Add rows, or give "
                f"{option('test', ...)}."
            )
        parts = [self.hold_out_member(fit, member, executor) for member in fit.members.values()]
        shares: dict[str, float] = {}
        for table in fit.tables:
            if table.schema.effects:
                shares |= self.new_shares(fit, table)
        return replace(parts[0] if fit.only else self.blended(fit, parts), new_shares=shares)

    def blended(self, fit: ModelAverage, parts: list[HeldOut]) -> HeldOut:
        """A blend's held-out predictions, at the rows that all its members have."""
        counts = np.bincount(np.concatenate([part.rows for part in parts]))
        shared = np.flatnonzero(counts == len(parts))
        complete = all(part.complete for part in parts)
        parts = [rescored(p.take(np.searchsorted(p.rows, shared)), fit.support) for p in parts]
        return replace(
            parts[0],
            predictive=fit.mix([part.predictive for part in parts]),
            X=fit.X.iloc[shared],
            elpd=logsumexp([part.elpd for part in parts] + np.log(fit.shares)[:, None], axis=0),
            findings=(*fit.optimism, *fit.gathered([part.findings for part in parts])),
            complete=complete,
        )

    def by_refits(
        self, fit: Posterior, folds: Sequence[refits.Refit], method: str, groups: Array | None
    ) -> HeldOut:
        """The rows that these refits left out."""
        elpd = np.full(len(fit.data), np.nan)
        for refit in folds:
            elpd[refit.held] = refit.elpd
        elpd = elpd[fit.source]
        alone = ModelAverage({"": fit})
        whole = HeldOut(
            predictive=held_out_predictive(fit, [r for r in folds if r.fit is not None]),
            X=alone.X,
            y=alone.y,
            elpd=elpd,
            scheme=self,
            method=method,
            findings=refits.findings_of(folds),
            rows=np.arange(len(elpd)),
            groups=groups,
        )
        return whole.take(np.flatnonzero(~np.isnan(elpd)))


def held_out_predictive(fit: Posterior, done: Sequence[refits.Refit]) -> Predictive:
    """Each training row's prediction: from the refit that left it out, or else by reweighting."""
    source = np.full(len(fit.data), -1)
    for number, refit in enumerate(done):
        source[refit.held] = number

    def piece(number: int, index: Array) -> Recipe:
        if number >= 0 and (refitted := done[number].fit) is not None:
            rows = refitted.data.schema.adopted(fit.data.take(index))
            return refitted.predictive(rows).chunked.recipe(np.arange(len(index)))
        return partial(_reweighted, fit, index)

    def recipe(index: Array) -> Recipe:
        used, codes = np.unique(source[index], return_inverse=True)
        pieces = [piece(number, index[source[index] == number]) for number in used]
        return partial(assemble, partial(Interleaved, source=codes), pieces or [piece(-1, index)])

    return Predictive(
        Chunked(recipe, len(source), _loo_chunk(fit)).take(fit.source),
        fit.data.schema.classes,
        fit.data.schema.logged,
        support=fit.data.schema.support,
        censored=fit.table.censored,
    )


def _loo_chunk(fit: Posterior) -> int:
    return MOST_COMPONENTS // (_LOO_DRAWS * max(fit.data.n_classes, 1))


def _reweighted(fit: Posterior, index: Array) -> Distribution:
    """The leave-one-out distribution of some rows, by Pareto-smoothed importance sampling."""
    # A model that asks for few predictive draws has costly ones.
    size = min(max(fit.plan.predictive_draws, 600 if len(fit.data) <= 500 else 400), _LOO_DRAWS)

    def build(rows: Array) -> Distribution:
        parts, terms = prediction.left_out(fit.model, fit.data, thin(fit.draws, size), rows)
        shares = np.exp(smooth(-terms * fit.repeats[rows, None])[0])
        return as_recorded(parts, shares, fit.data.schema.observation)

    if len(fit.data) > _loo_chunk(fit):
        return build(index)
    # A GP pays for all its rows whichever are asked for, so a table that fits is built only once.
    if "loo_distribution" not in fit.memory:
        fit.memory["loo_distribution"] = build(np.arange(len(fit.data)))
    whole: Distribution = fit.memory["loo_distribution"]
    return whole.take(index)
