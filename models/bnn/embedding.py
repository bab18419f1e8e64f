"""What a network reads of a row: its inputs, and then their steps, logs and contrasts."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np

from uqzoo.base.arrays import Array, some_rows
from uqzoo.contract.form import library
from uqzoo.data.rows import Data
from uqzoo.data.training import MANY_MISSING
from uqzoo.models.bnn.ratios import Contrasts, Logs, skewed_amounts
from uqzoo.models.bnn.steps import Steps, n_values, stepped_inputs

_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Embedding:
    """The features that a network derives from standardised inputs."""

    steps: Steps
    logs: Logs
    contrasts: Contrasts

    @classmethod
    def learnt(cls, data: Data, room: int, *, has_ratios: bool) -> Self:
        """At most `room` features. Steps come first, then any logs, and then any contrasts."""
        z = _sample(data)
        stepped = stepped_inputs(z, room)
        numbers = _numbers(data, z) if has_ratios else np.empty(0, int)
        logged = skewed_amounts(z, _zeros(data), _as_given(data, numbers))[: room - len(stepped)]
        logs = Logs.learnt(z, _zeros(data), logged)
        contrasts = _contrasts(z, logs, numbers)
        left = room - len(stepped) - len(logged)
        contrasts = Contrasts(contrasts.loadings[:, :left], contrasts.means[:left])
        return cls(Steps.learnt(z, stepped), logs, contrasts)

    def learnt_again(self, data: Data) -> Self:
        """As many features of the same inputs, from a fold's rows."""
        z = _sample(data)
        logs = Logs.learnt(z, _zeros(data), self.logs.inputs)
        # The loadings have a row for each input, and then one for each log.
        input_of_row = np.r_[np.arange(z.shape[1]), logs.inputs]
        numbers = np.unique(input_of_row[self.contrasts.loadings.any(axis=1)])
        contrasts = _contrasts(z, logs, numbers, len(self.contrasts.means))
        return type(self)(Steps.learnt(z, self.steps.inputs), logs, contrasts)

    @classmethod
    def read(cls, stored: Mapping[str, Array]) -> Self | None:
        """The record in a `data.state`. A plain perceptron has none."""
        if "steps" not in stored:
            return None
        stepped, *steps = stored["steps"].reshape(4, -1)
        logged, *logs = stored["logs"].reshape(5, -1)
        return cls(
            Steps(stepped.astype(np.int64), *steps),
            Logs(logged.astype(np.int64), *logs),
            Contrasts(stored["contrasts"][:-1], stored["contrasts"][-1]),
        )

    def stored(self) -> dict[str, Array]:
        """The inverse of `read`. Saved fits hold these keys, and each part's fields in order."""
        return {
            "steps": np.vstack(astuple(self.steps)),
            "logs": np.vstack(astuple(self.logs)),
            "contrasts": np.vstack(astuple(self.contrasts)),
        }

    @property
    def n_features(self) -> int:
        """How many it adds to the inputs."""
        return len(self.steps.inputs) + len(self.logs.inputs) + len(self.contrasts.means)

    def beside(self, z: Any) -> Any:
        """Standardised inputs, as an array or a tensor, and then their features."""
        xp = library(z)
        logs = self.logs.of(z)
        contrasts = self.contrasts.of(xp.concatenate([z, logs], axis=1))
        return xp.concatenate([z, self.steps.of(z), logs, contrasts], axis=1)


def _sample(data: Data) -> Array:
    return np.asarray(data.z[some_rows(len(data), _MOST_ROWS)])


def _numbers(data: Data, z: Array) -> Array:
    """The inputs that have more than two values, other than the axes of a place."""
    is_number = [owner.kind in ("number", "date") for owner in data.schema.owners]
    return np.setdiff1d(np.flatnonzero((n_values(z) > 2) & is_number), data.schema.axes)


def _as_given(data: Data, inputs: Array) -> Array:
    """Those of the `inputs` that may have a log: neither dates nor residuals of others.

    Nor may one with many gaps. A linear fill can land near zero, and its log would be far off.
    """
    schema = data.schema
    gaps = data.missing.sum(axis=0)
    gappy = [schema.columns[i].name for i in schema.incomplete if gaps[i] >= MANY_MISSING]
    is_own = np.array([own.kind == "number" and own.name not in gappy for own in schema.owners])
    if schema.unmix is not None:
        is_residual = np.diag(schema.unmix) != 1
        is_own &= ~is_residual
    return np.asarray(inputs[is_own[inputs]])


def _zeros(data: Data) -> Array:
    """The standardised value at which each input is zero."""
    return np.asarray(-data.schema.centre / data.schema.scale)


def _contrasts(z: Array, logs: Logs, numbers: Array, count: int | None = None) -> Contrasts:
    """Those of the `numbers`, where a log stands in for its input."""
    columns = np.arange(z.shape[1])
    columns[logs.inputs] = z.shape[1] + np.arange(len(logs.inputs))
    return Contrasts.learnt(np.c_[z, logs.of(z)], columns[numbers], count)
