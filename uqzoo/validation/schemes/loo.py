"""Leave-one-out cross-validation, with any repair that has been made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from uqzoo.base.errors import counted
from uqzoo.base.parallel import Executor
from uqzoo.data.rows import Data
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.posterior.random_effects import level_counts
from uqzoo.validation import loo_repair
from uqzoo.validation.psis_loo import in_table
from uqzoo.validation.refits import Refit
from uqzoo.validation.schemes.base import HeldOut, new_group_shares
from uqzoo.validation.schemes.training_rows import TrainingRows


@dataclass(frozen=True)
class LeaveOneOut(TrainingRows):
    """Each row is predicted from all the others."""

    is_loo: ClassVar[bool] = True
    interpolates: ClassVar[bool] = True

    def refits(
        self, fit: ModelAverage, member: Posterior, executor: Executor | None = None
    ) -> Sequence[Refit]:
        return loo_repair.repaired_loo(member).refits

    def hold_out_member(
        self, fit: ModelAverage, member: Posterior, executor: Executor | None
    ) -> HeldOut:
        loo_repair.kfold_if_optimised(member, executor)
        loo = loo_repair.repaired_loo(member)
        if loo.folds:
            method = f"{loo.folds}-fold"
        elif not member.saw_scored_rows:
            method = "holdout"
        else:
            method = f"LOO with {counted(len(loo.refits), 'refit')}" if loo.refits else "LOO"
        scheme = FoldsInPlaceOfLoo() if loo.folds else LeaveOneOut()
        elpd = in_table(member, loo.scores).elpd
        return scheme.at_scored_rows(
            member, loo.refits, elpd, method, loo.findings, member.table.original
        )

    def blended(self, fit: ModelAverage, parts: Mapping[str, HeldOut]) -> HeldOut:
        held = super().blended(fit, parts)
        own = [parts[name] for name in fit.members]
        if len({part.method for part in own}) == 1:
            return replace(held, scheme=own[0].scheme, method=own[0].method)
        is_loo = all(part.scheme.is_loo for part in own)
        method = "LOO with refits" if is_loo else "LOO and K-fold"
        if is_loo and not all(member.saw_scored_rows for member in fit.members.values()):
            method = "LOO and holdout"
        return replace(held, scheme=LeaveOneOut(), method=method)

    def new_shares(self, fit: ModelAverage, table: Data) -> dict[str, float]:
        return new_group_shares(table, level_counts(table.distinct(), table.levels) == 1)


class FoldsInPlaceOfLoo(LeaveOneOut):
    """What LOO becomes where no row's importance weights can be trusted, and it is repaired."""

    is_loo = False
    is_kfold = True
