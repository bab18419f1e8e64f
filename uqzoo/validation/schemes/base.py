"""A way of holding rows out, and the held-out predictions that it gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.parallel import Executor
from uqzoo.data.columns import refuse_rows
from uqzoo.data.rows import Data
from uqzoo.data.subsampling import MOST_SCORED
from uqzoo.data.support import Support
from uqzoo.findings import Finding, cross_validation, in_words
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.predictive.distribution import Predictive, on_support, some_of
from uqzoo.validation.psis_loo import standard_error
from uqzoo.validation.refits import Refit

#: With fewer independent units than this, a standard error is itself mostly error.
_FEW_UNITS = 6


class Scheme(ABC):
    """A way of holding rows out. It splits a fit's rows, and describes itself."""

    #: Whether the training rows are left out one at a time, or in folds; or test rows are scored.
    is_loo: ClassVar[bool] = False
    is_kfold: ClassVar[bool] = False
    is_test: ClassVar[bool] = False
    #: Whether a held-out row's neighbours stay among the training rows.
    interpolates: ClassVar[bool] = False
    #: Whether the user named groups, and each is held out whole.
    holds_out_groups: ClassVar[bool] = False
    #: The held-out rows, as a sentence names them.
    rows_phrase: ClassVar[str] = "rows that it had not seen"
    #: One and several of its independent units, where those are not rows, and how to get more.
    unit: ClassVar[str] = "group"
    units: ClassVar[str] = "groups"
    more_units: ClassVar[str] = "Add groups."

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords of `uqzoo.compare` that ask for it."""
        return {}

    @property
    def names_units(self) -> bool:
        """Whether the user said which rows belong together."""
        return False

    @abstractmethod
    def hold_out(self, fit: ModelAverage, executor: Executor | None = None) -> "HeldOut":
        """The fit's predictions for rows that it has not seen."""

    @abstractmethod
    def refits(
        self, fit: ModelAverage, member: Posterior, executor: Executor | None = None
    ) -> Sequence[Refit]:
        """The member's fits without some of its rows, from which those rows are predicted."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HeldOut:
    """Rows, each with a prediction that was made without it.

    Attributes
    ----------
    predictive, X, y
        The predictions and the rows.
    elpd
        Each row's log density, in the user's units. It uses every draw and `predictive` at most
        1,000, so the two differ by Monte Carlo error. Far in the tail, prefer `elpd`.
    scheme, method
        How the rows were held out; and its name, such as `"LOO"`, `"LOO with 3 refits"`,
        `"10-fold"`, `"grouped 5-fold"`, `"forward 5-fold"`, `"test rows"` or `"LOO on 4,000 rows"`.
    findings
        What was done or went wrong.
    rows, complete
        The rows' positions in their table, and whether all have a score that should. The rows of
        a fold whose refit failed are missing.
    scale
        How many rows each stands for. It is above 1 where a long table is scored on a sample.
    in_order
        Whether the rows' order can show anything. It cannot where weights have repeated them.
    groups
        Each row's independent unit, as a number, if groups were given or some rows are duplicates.
    new_shares
        By random effect, the share of the rows that were predicted as those of new groups.
    """

    predictive: Predictive
    X: pd.DataFrame
    y: pd.Series
    elpd: Array
    scheme: Scheme
    method: str
    findings: tuple[Finding, ...] = ()
    rows: Array
    complete: bool = True
    scale: float = 1.0
    in_order: bool = True
    groups: Array | None = None
    new_shares: Mapping[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        doubt = "" if self.reliable else ", unreliable"
        return f"<HeldOut: {len(self)} rows by {self.method}{doubt}>"

    @property
    def total(self) -> float:
        """The ELPD: the sum of `elpd`, scaled to the table."""
        return self.summed(self.elpd)[0]

    @property
    def se(self) -> float:
        """The standard error of the `total`."""
        return self.summed(self.elpd)[1]

    def summed(self, values: Array) -> tuple[float, float]:
        """The table's total of a value that each of these rows has, and its standard error.

        Of a sample of m rows in n, with variance s², the error's square is n² s² / m. That is the
        table's own n s², plus the n² s² (1 - m/n) / m of subsampling (Magnusson et al., 2020).
        """
        return self.scale * float(values.sum()), self.scale * standard_error(values, self.groups)

    @property
    def problems(self) -> tuple[Finding, ...]:
        """Why the scores may be wrong."""
        return tuple(
            finding
            for finding in self.findings
            if finding.severity != "note" and finding.topic == "cross_validation"
        )

    @property
    def reliable(self) -> bool:
        """Whether the scores can be trusted."""
        return not self.problems

    @property
    def in_doubt(self) -> bool:
        """Whether the scores could be wrong by enough to change a ranking."""
        return any(finding.severity == "caution" for finding in self.problems)

    @property
    def note(self) -> str:
        """The findings, in words."""
        return in_words(self.findings)

    @property
    def scope(self) -> tuple[Finding, ...]:
        """Whether the score is from a sample, and whether it is for known groups or new ones."""
        found = []
        if self.scale > 1:
            found.append(cross_validation.scored_on_sample(MOST_SCORED))
        if self.new_shares:
            chosen = self.scheme.names_units or self.scheme.is_test
            found.append(cross_validation.score_scope(dict(self.new_shares), chosen))
        return tuple(found)

    @property
    def remarks(self) -> str:
        """The findings and the `scope`, in words."""
        return in_words([*self.findings, *self.scope])

    @property
    def n_units(self) -> int:
        """How many independent rows, groups or stretches were held out."""
        return len(self) if self.groups is None else len(np.unique(self.groups))

    @property
    def few_unit_findings(self) -> tuple[Finding, ...]:
        """A finding, if too few groups or stretches were held out to be sure of a figure."""
        if self.groups is None or self.n_units >= _FEW_UNITS:
            return ()
        units = self.scheme.unit if self.n_units == 1 else self.scheme.units
        return (cross_validation.few_units(self.n_units, units, self.scheme.more_units),)

    def take(self, index: Array) -> "HeldOut":
        """Some of the rows."""
        return replace(
            self,
            predictive=some_of(self.predictive, index),
            X=self.X.iloc[index],
            y=self.y.iloc[index],
            elpd=self.elpd[index],
            rows=self.rows[index],
            complete=self.complete and len(index) == len(self),
            groups=None if self.groups is None else self.groups[index],
        )


def rescored(held: HeldOut, support: Support) -> HeldOut:
    """The same predictions, scored on the intervals of a coarser support."""
    if support == held.predictive.support:
        return held
    predictive = on_support(held.predictive, support)
    y = held.y.to_numpy(float)
    elpd = held.elpd.copy()
    refuse_rows(
        str(held.y.name),
        y,
        ~support.allows(y) & held.predictive.support.allows(y),
        "Another fit's bounds or counts rule that out, so the fits have no cells in common there. "
        "Correct the row, or leave that fit out.",
    )
    changed = np.flatnonzero(
        np.not_equal(support.interval(y), held.predictive.support.interval(y)).any(axis=0)
    )
    elpd[changed] = some_of(predictive, changed).logpdf(y[changed])
    return replace(held, predictive=predictive, elpd=elpd)


def new_group_shares(data: Data, is_new_group: Array) -> dict[str, float]:
    """By random effect, the share of rows in new groups, from rows x effects of flags."""
    names = [effect.name for effect in data.schema.effects]
    return dict(zip(names, is_new_group.mean(axis=0).tolist(), strict=True))
