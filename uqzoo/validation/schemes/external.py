"""Scoring on test rows, which are no part of the training table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.base.labels import positions
from uqzoo.base.parallel import Executor
from uqzoo.data import columns, frequencies
from uqzoo.data.alignment import RowIndex
from uqzoo.data.frames import as_series
from uqzoo.data.subsampling import scored_rows
from uqzoo.findings import calibration, cross_validation
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.posterior.random_effects import is_new
from uqzoo.predictive.distribution import label_array, some_of
from uqzoo.validation.folds import group_codes
from uqzoo.validation.refits import Refit
from uqzoo.validation.schemes.base import HeldOut, Scheme, new_group_shares


@dataclass(frozen=True, eq=False)
class OnTestRows(Scheme):
    """The rows `X` and `y` are predicted by the whole fit. Any `groups` are their own."""

    X: Any
    y: Any
    groups: Any = None

    is_test: ClassVar[bool] = True
    rows_phrase: ClassVar[str] = "the test rows"

    @property
    def arguments(self) -> dict[str, Any]:
        return {"test": (self.X, self.y), "groups": self.groups}

    @property
    def names_units(self) -> bool:
        return self.groups is not None

    def refits(
        self, fit: ModelAverage, member: Posterior, executor: Executor | None = None
    ) -> Sequence[Refit]:
        return ()

    def hold_out(self, fit: ModelAverage, executor: Executor | None = None) -> HeldOut:
        schema = fit.data.schema
        X = fit.frame(self.X)
        counted, scale = _counted(X, schema.observation.weight_column)
        predictive = fit.predict(self.X)
        shares: dict[str, float] = {}
        for data in (member.data for member in fit.members.values()):
            if data.schema.effects and len(X):
                shares |= new_group_shares(
                    data, is_new(data, data.schema.encode(X).levels)[counted]
                )
        # Dates may have been given as text, and durations in any unit.
        names = [column.name for column in schema.columns if column.kind == "date"]
        names += [name for name in schema.durations or () if name in X and name != schema.target]
        if names:
            read = schema.decode(schema.encode(X))
            X = X.assign(**{name: read[name].array for name in names})
        y = self._target(fit, len(X))
        groups = group_codes(self.groups, X, RowIndex.of(self.X, self.y))
        in_order = np.array_equal(counted, np.arange(len(X)))
        if not in_order:
            predictive = some_of(predictive, counted)
            X = X.iloc[counted].assign(**{str(schema.observation.weight_column): 1.0})
            y = y.iloc[counted]
        elpd = predictive.logpdf(y.to_numpy())
        findings = []
        if impossible := int(np.isneginf(elpd).sum()):
            findings.append(calibration.impossible_test_rows(impossible))
        marks = schema.observation.censored_column
        if marks is not None and marks not in X:
            findings.append(cross_validation.test_rows_uncensored(marks))
        return HeldOut(
            predictive=predictive,
            X=X.reset_index(drop=True),
            y=y.reset_index(drop=True),
            elpd=elpd,
            scheme=self,
            method="test rows",
            findings=tuple(findings),
            rows=np.arange(len(y)),
            scale=scale,
            in_order=in_order,
            groups=None if groups is None else groups[counted],
            new_shares=shares,
        )

    def _target(self, fit: ModelAverage, rows: int) -> pd.Series:
        schema = fit.data.schema
        RowIndex.of(self.X).refuse_if_ambiguous(self.y, "y")
        y = as_series(self.y, rows, index=RowIndex.of(self.X)).rename(schema.target)
        columns.refuse_unusable([y], "Drop those test rows.")
        if len(y) < 2:
            raise InputError(f"Scores need at least 2 test rows, and there are {len(y)}. Add rows.")
        if schema.classes:
            places = positions(y, schema.classes, schema.target)
            trained = pd.Series(label_array(schema.classes)[places], name=y.name)
            return y if (places < 0).any() else trained  # a new class is refused when it is scored
        schema.check_unit(y)
        return pd.Series(columns.as_numbers(str(y.name), y), name=y.name)


def _counted(X: pd.DataFrame, name: str | None) -> tuple[Array, float]:
    """The positions to score, repeated as any weights say, and how many counts each stands for."""
    if name not in X:
        return np.arange(len(X)), 1.0
    given = frequencies.read(X[name])
    frequencies.refuse_fractions(name, given)
    source, weight = frequencies.written_out(given)
    if (weight != 1).any():
        source = source[scored_rows(len(source))]
    return source, float(given.sum() / max(len(source), 1))
