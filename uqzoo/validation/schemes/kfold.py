"""K-fold cross-validation, by rows or by whole groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.parallel import Executor
from uqzoo.data.rows import Data
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.posterior.random_effects import level_counts
from uqzoo.validation.folds import group_codes, split
from uqzoo.validation.refits import Refit, kfold
from uqzoo.validation.schemes.base import HeldOut, new_group_shares
from uqzoo.validation.schemes.training_rows import TrainingRows


@dataclass(frozen=True, eq=False)
class KFold(TrainingRows):
    """The rows are shuffled into `folds` folds, and each is predicted from the others."""

    folds: int

    is_kfold: ClassVar[bool] = True
    interpolates: ClassVar[bool] = True
    prefix: ClassVar[str] = ""

    @property
    def arguments(self) -> dict[str, Any]:
        return {"folds": self.folds}

    def codes(self, fit: ModelAverage) -> Array | None:
        """Each row's group, as a number, if there are groups."""
        return None

    def split(self, fit: ModelAverage) -> list[Array]:
        """The positions that each fold holds out."""
        return split(fit.data, self.folds, self.codes(fit))

    def refits(
        self, fit: ModelAverage, member: Posterior, executor: Executor | None = None
    ) -> Sequence[Refit]:
        return kfold(member, self.split(fit), executor)

    def hold_out_member(
        self, fit: ModelAverage, member: Posterior, executor: Executor | None
    ) -> HeldOut:
        folds = self.refits(fit, member, executor)
        codes = self.codes(fit)
        units = member.table.original if codes is None else codes
        return self.by_refits(member, folds, f"{self.prefix}{len(folds)}-fold", units)

    def new_shares(self, fit: ModelAverage, table: Data) -> dict[str, float]:
        is_new_group = np.zeros(table.levels.shape, bool)
        for held in self.split(fit):
            rest = table.take(np.delete(np.arange(len(table)), held))
            is_new_group[held] = level_counts(rest, table.levels[held]) == 0
        return new_group_shares(table, is_new_group)


@dataclass(frozen=True, eq=False)
class GroupedKFold(KFold):
    """Whole `groups` are held out: one label for each row, or the name of an input."""

    groups: Any

    interpolates: ClassVar[bool] = False
    holds_out_groups: ClassVar[bool] = True
    rows_phrase: ClassVar[str] = "groups that it had not seen"
    prefix: ClassVar[str] = "grouped "

    @property
    def arguments(self) -> dict[str, Any]:
        return {"folds": self.folds, "groups": self.groups}

    @property
    def names_units(self) -> bool:
        return True

    def codes(self, fit: ModelAverage) -> Array | None:
        return group_codes(self.groups, fit.X_with_groups, fit.data.schema.index)
