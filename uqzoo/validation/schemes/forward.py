"""Forward validation: each stretch of time is predicted from its past."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import Executor
from uqzoo.data import columns
from uqzoo.data.alignment import RowIndex
from uqzoo.data.rows import Data
from uqzoo.findings import cross_validation
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.validation.folds import check_count, row_values
from uqzoo.validation.refits import Refit, first_stretches, forward
from uqzoo.validation.schemes.base import HeldOut, new_group_shares
from uqzoo.validation.schemes.training_rows import TrainingRows

_SHORTEST_PAST = 3


@dataclass(frozen=True, eq=False)
class Forward(TrainingRows):
    """The rows are cut into `folds` + 1 stretches by their `times`, and all but the first scored.

    With a `horizon`, each scored stretch has that many distinct times, and the first has the rest.
    Errors within a stretch go together, so the stretches are the independent units.
    """

    folds: int
    times: Any
    horizon: int | None = None

    is_kfold: ClassVar[bool] = True
    rows_phrase: ClassVar[str] = "later rows"
    unit: ClassVar[str] = "stretch of time"
    units: ClassVar[str] = "stretches of time"
    more_units: ClassVar[str] = "Use more folds, or add later rows."

    @property
    def arguments(self) -> dict[str, Any]:
        return {"folds": self.folds, "time": self.times, "horizon": self.horizon}

    @property
    def names_units(self) -> bool:
        return True

    def times_of(self, X: pd.DataFrame, index: RowIndex | None = None) -> pd.Series:
        """Each row's date or number."""
        times = row_values(self.times, X, index, "time")
        is_text = columns.kind_of(times) == "text"  # as an effect's labels are
        return _from_text(times) if is_text else times

    def steps_ahead(self, fit: ModelAverage) -> Array:
        """For each row, the place of its time within its stretch, from 1."""
        X, index = fit.X, fit.data.schema.index
        by_stretch = self.times_of(X, index).groupby(self.stretches(X, index))
        return by_stretch.rank(method="dense").to_numpy(dtype=int)

    def stretches(self, X: pd.DataFrame, index: RowIndex | None = None) -> Array:
        """Each row's stretch, from 0 to at most `folds`. Rows of one time stay together."""
        check_count("folds", self.folds, 1)
        times = self.times_of(X, index)
        if self.horizon is not None:
            return _latest(times, self.folds, self.horizon)
        before = times.rank(method="min").to_numpy(dtype=int) - 1
        found = np.unique(before * (self.folds + 1) // len(X), return_inverse=True)[1]
        if not found.any():
            raise InputError("Too few rows are later than the rest, so none has a past. Add times.")
        return np.asarray(found)

    def refits(
        self, fit: ModelAverage, member: Posterior, executor: Executor | None = None
    ) -> Sequence[Refit]:
        return forward(member, self.stretches(fit.X, fit.data.schema.index), executor)

    def hold_out_member(
        self, fit: ModelAverage, member: Posterior, executor: Executor | None
    ) -> HeldOut:
        stretches = self.stretches(fit.X, fit.data.schema.index)
        folds = forward(member, stretches, executor)
        units = first_stretches(member, stretches)[member.source]  # duplicates share a score
        held = self.by_refits(member, folds, f"forward {len(folds)}-fold", units)
        unscored = cross_validation.first_stretch_unscored(len(folds), int((stretches == 0).sum()))
        complete = all(refit.fit is not None for refit in folds)
        return replace(held, complete=complete, findings=(*held.findings, unscored))

    def new_shares(self, fit: ModelAverage, table: Data) -> dict[str, float]:
        stretches = self.stretches(fit.X, fit.data.schema.index)
        is_new_group = np.zeros(table.levels.shape, bool)
        for k, codes in enumerate(table.levels.T):
            first = np.full(codes.max() + 1, stretches.max())
            np.minimum.at(first, codes, stretches)
            is_new_group[:, k] = first[codes] == stretches
        return new_group_shares(table, is_new_group[stretches > 0])


def _latest(times: pd.Series, folds: int, horizon: int) -> Array:
    check_count("horizon", horizon, 1)
    places = times.rank(method="dense").to_numpy(dtype=int) - 1
    past = places.max() + 1 - folds * horizon
    if past < _SHORTEST_PAST:
        raise InputError(
            f"{folds} stretches of {horizon} times leave too short a past, since there are only "
            f"{places.max() + 1} times. Lower {option('horizon')} or {option('folds')}."
        )
    return np.asarray(np.maximum((places - past) // horizon + 1, 0))


def _from_text(labels: pd.Series) -> pd.Series:
    """The numbers or the dates that a column of labels spells."""
    times = pd.to_numeric(labels.astype(object), errors="coerce")
    if times.hasnans:
        times = pd.to_datetime(labels.astype(str), errors="coerce", format="ISO8601", utc=True)
    if times.hasnans:
        raise InputError("The time holds text, which has no order. Give dates or numbers.")
    return times
