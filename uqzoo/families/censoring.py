"""Interval censoring: a censored, bounded or rounded row has the probability of its interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.errors import InputError
from uqzoo.data.rows import Data, Rows
from uqzoo.families import gaussian, normal_mixture, student
from uqzoo.families.dispatch import Score, around
from uqzoo.families.shared import offsets
from uqzoo.families.shared.base import AdditiveNoise, Free, Likelihood, Variables, compiled
from uqzoo.families.shared.interval_probability import FAR, normal_cells, student_cells
from uqzoo.native.elementary import exp, kernel, log
from uqzoo.predictive.families import Components


def as_observed(family: Likelihood, data: Data) -> Likelihood:
    """The family, censored if any of these rows is not exact."""
    return IntervalCensored(family, data) if data.schema.observation.interval_censored else family


def recorded(data: Data, value: Any) -> Any:
    """What a program observes where the true values, on the modelled scale, are these.

    Only a censored row's limit is known, so only those rows can be censored again.
    """
    import pytensor.tensor as pt

    transform = data.schema.observation.transform
    support = data.schema.support
    y = {"log": pt.exp(value), "sqrt": pt.maximum(value, 0) ** 2, None: value}[transform]
    if support.step:
        y = support.origin + support.step * pt.ceil((y - support.origin) / support.step - 0.5)
    floor = np.where(data.censored < 0, data.observed, support.lower)
    ceiling = np.where(data.censored > 0, data.observed, support.upper)
    y = pt.clip(y, floor, ceiling)
    least = support.step / 4 or np.where(data.observed > 0, 0.0, np.exp(data.y))  # as in `data.y`
    return {"log": pt.log(pt.maximum(y, least)), "sqrt": pt.sqrt(y), None: y}[transform]


@dataclass(frozen=True, eq=False)
class IntervalCensored(AdditiveNoise):
    """A continuous likelihood, for the training rows `data`, of which not all are exact."""

    inner: Likelihood
    data: Data

    def __post_init__(self) -> None:
        if type(self.inner) not in _SCORES:
            raise InputError(self.inner.refusal("censored, bounded or rounded rows"))

    @property
    def scale_parameter(self) -> str | None:  # type: ignore[override]
        return self.inner.scale_parameter

    def compiled_score(self, has_terms: bool) -> Score:
        return offsets.taking_terms(_SCORES[type(self.inner)], has_terms)

    def row_constant(self, data: Data) -> Array:
        return data.error

    def priors(self, data: Data) -> dict[str, Any]:
        return self.inner.priors(data)

    def free(self, data: Data) -> dict[str, Free]:
        return self.inner.free(data)

    def values(self, p: Variables) -> list[Any]:
        return self.inner.values(p)

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        if self.data.error.any():
            values = [(values[0] ** 2 + self.data.error**2) ** 0.5]
        return recorded(self.data, self.inner.distribution(f, values, log_scale))

    def for_tensors(self, rows: Any) -> Likelihood:
        return self.inner.for_tensors(rows)

    def uncensored(self, weight: Any, known: Any) -> Any:
        return weight * (known[:, 0] >= known[:, 1])

    def log_constant(self, values: Any, y: Any, weight: Any) -> Any:
        return self.inner.log_constant(values, y, weight)

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Components:
        return self.inner.components(f, draws, rows, log_scale)

    def observe(self, data: Data, f: Any, p: Variables) -> None:
        self.observe_signal(data, compiled(f), p)


@kernel
def _standard_gaussian(
    low: Array, high: Array, exact: int, df: float, by_low: Array, by_high: Array
) -> tuple[float, float]:
    """The sum at unit scale, of which the first rows are `exact`, and its derivative by `df`."""
    total = normal_cells(low[exact:], high[exact:], by_low[exact:], by_high[exact:])
    for i in range(exact):
        total -= 0.5 * low[i] * low[i]
        by_low[i] = -low[i]
        by_high[i] = 0.0
    return total, 0.0


@kernel
def _standard_student(
    low: Array, high: Array, exact: int, df: float, by_low: Array, by_high: Array
) -> tuple[float, float]:
    """The same under Student's t."""
    slopes = np.empty((1, exact))
    by_values = np.zeros(2)
    a = low[exact:]
    b = high[exact:]
    by_a = by_low[exact:]
    by_b = by_high[exact:]
    total = student.score(np.zeros((1, exact)), low[:exact], np.array([1.0, df]), slopes, by_values)
    # The distribution function has no closed derivative by its degrees of freedom.
    more = student_cells(a, b, df * (1 + 1e-4), by_a, by_b)
    by_values[1] += (more - student_cells(a, b, df * (1 - 1e-4), by_a, by_b)) / (2e-4 * df)
    total += student_cells(a, b, df, by_a, by_b)
    for i in range(exact):
        by_low[i] = -slopes[0, i]
        by_high[i] = 0.0
    return total, by_values[1]


def _scaled(standard: Any) -> Score:
    """A kernel for `offsets.taking_terms`, from the sum at unit scale."""

    @around(standard)
    def score(f: Array, marks: Array, values: Array, by_f: Array, by_values: Array) -> float:
        rows = len(marks)
        varying = len(f) == 2
        shift = f[1] if varying else np.zeros(rows)
        place = np.empty(rows, np.int64)
        own = np.empty(rows)
        inverse = np.empty(rows)
        logs = np.empty(rows)
        for i in range(rows):
            own[i] = (values[0] * exp(shift[i])) ** 2
            variance = own[i] + marks[i, 3] ** 2
            inverse[i] = 1 / np.sqrt(variance)
            logs[i] = log(variance) / 2
        low = np.empty(rows)
        high = np.empty(rows)
        exact = 0
        total = 0.0
        for i in range(rows):  # exact rows go to the front, and the others to the back
            is_exact = marks[i, 1] == marks[i, 2]
            place[i] = exact if is_exact else rows - 1 - i + exact
            exact += is_exact
            total -= logs[i] * is_exact
            low[place[i]] = max((marks[i, 0 if is_exact else 1] - f[0, i]) * inverse[i], -FAR)
            high[place[i]] = min((marks[i, 2] - f[0, i]) * inverse[i], FAR)
        by_low = np.empty(rows)
        by_high = np.empty(rows)
        by_log = 0.0
        found, by_df = standard(low, high, exact, values[1], by_low, by_high)
        for i in range(rows):
            j = place[i]
            by_f[0, i] = -(by_low[j] + by_high[j]) * inverse[i]
            stretch = -(by_low[j] * low[j] + by_high[j] * high[j] + (j < exact))
            stretch *= own[i] * inverse[i] ** 2
            by_log += stretch
            if varying:
                by_f[1, i] = stretch
        by_values[0] += by_log / values[0] if values[0] > 0 else 0.0
        by_values[1] += by_df
        return float(total + found)

    return score


_SCORES: dict[type, Score] = {
    gaussian.Gaussian: _scaled(_standard_gaussian),
    student.Student: _scaled(_standard_student),
    normal_mixture.NormalMixtureNoise: normal_mixture.score,
}
