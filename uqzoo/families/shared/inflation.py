"""A base for families with extra zeros or ones, whose probabilities depend on the inputs.

Against all other values, an extra zero has the log odds

    zero_intercept + zero_slope · (x - x̄)  [ + zero_by_f (f - f̄) ]

The last term is for a nonlinear f, with which those odds then bend. An extra one has the like.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.contract.form import by_row, zeros
from uqzoo.contract.priors import Indexed, Prior
from uqzoo.data.rows import Data, Rows
from uqzoo.data.schema import Schema
from uqzoo.families.shared.base import Free, Likelihood, Variables, compiled
from uqzoo.families.shared.rows import NEVER
from uqzoo.predictive.inflated import Inflated

_NAMES = {0.0: "zero", 1.0: "one"}
#: The prior sd of the log odds at the average input, and of what all the inputs add to them.
_SPREAD = 2.5


@dataclass(frozen=True, eq=False)
class Inflation(Likelihood):
    """A subclass describes the body: the distribution of y where it is no extra value.

    Attributes
    ----------
    body
        The body's components, which take its `loc` and its `dispersion`.
    """

    schema: Schema | None = None
    follows_f: bool = False

    body: ClassVar[Any]
    smooth = True

    @abstractmethod
    def body_priors(self, data: Data) -> dict[str, Any]:
        """The default prior of any parameter that the body has."""

    @abstractmethod
    def dispersion(self, p: Variables) -> Any:
        """The body's dispersion, from that parameter."""

    def body_free(self, data: Data) -> dict[str, Free]:
        """See `free`. The search starts at the prior's median."""
        priors = self.body_priors(data).items()
        return {name: Free(f"log_{name}", prior["mu"], np.exp) for name, prior in priors}

    def body_loc(self, f: Array, rows: Rows) -> Array:
        """The `loc` of the body's components, which may be f plus a number for each row."""
        return f

    @property
    def _schema(self) -> Schema:
        assert self.schema is not None
        return self.schema

    @property
    def extras(self) -> tuple[float, ...]:
        """The values that have a probability of their own."""
        return self._schema.observation.inflated_at

    @property
    def _parts(self) -> list[str]:
        return [_NAMES[value] for value in self.extras]

    def for_rows(self, data: Data) -> Self:
        return replace(self, schema=data.schema)

    def for_nonlinear(self) -> Self:
        return replace(self, follows_f=True)

    def priors(self, data: Data) -> dict[str, Any]:
        schema = data.schema
        slope = Prior("Normal", mu=0, sigma=_SPREAD / np.sqrt(len(schema.scale)) / schema.scale)
        priors = self.body_priors(data)
        for part in self._parts:
            priors[f"{part}_intercept"] = Prior("Normal", mu=-1, sigma=_SPREAD)
            if schema.columns:
                priors[f"{part}_slope"] = Indexed(slope, "input", tuple(schema.features))
            if self.follows_f:
                priors[f"{part}_by_f"] = Prior("Normal", mu=0, sigma=1 / schema.y_scale)
        return priors

    def free(self, data: Data) -> dict[str, Free]:
        schema = data.schema
        free = self.body_free(data)
        for part in self._parts:
            free[f"{part}_intercept"] = Free(f"free_{part}_intercept", -1.0, lambda number: number)
            if schema.columns:
                free[f"{part}_slope"] = Free(
                    f"free_{part}_slope",
                    np.zeros(len(schema.scale)),
                    lambda numbers: numbers / schema.scale,
                    (f"{part}_intercept", (data.x - schema.centre) / schema.scale),
                )
        return free

    def values(self, p: Variables) -> list[Any]:
        return [self.dispersion(p), *(p.get(f"{n}_by_f", np.float64(0)) for n in _NAMES.values())]

    def _at_zero_f(self, part: str, p: Variables) -> Any:
        """The log odds at the average input, where f is zero."""
        intercept = p[f"{part}_intercept"]
        return (
            intercept - p[f"{part}_by_f"] * self._schema.y_centre if self.follows_f else intercept
        )

    def predictors(self, data: Data, p: Variables) -> list[Any]:
        """The log odds of an extra zero and of an extra one, less what f adds. Or neither."""
        import pymc as pm

        if not self.extras:
            return []
        centred = by_row("centred_inputs", data, lambda rows: rows.x - data.schema.centre)
        at_rows = [by_row("never", data, lambda rows: zeros(rows) + NEVER)] * len(_NAMES)
        for value, part in zip(self.extras, self._parts, strict=True):
            slope = p.get(f"{part}_slope", np.zeros(1))
            at_rows[int(value)] = self._at_zero_f(part, p) + pm.math.dot(centred, slope)
        return at_rows

    def log_odds(self, f: Any, values: Any) -> tuple[Any, Any]:
        """In `distribution`, those of an extra zero and of an extra one."""
        _, zero_by_f, one_by_f, zero, one = values
        return zero + zero_by_f * f, one + one_by_f * f

    def observe(self, data: Data, f: Any, p: Variables) -> None:
        self.observe_signal(data, compiled(f), p)

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Inflated:
        loc = self.body_loc(f, rows)
        odds = np.zeros((*f.shape, len(self.extras)))
        by_f = np.zeros((1, *odds.shape[1:]))
        for k, part in enumerate(self._parts):
            by_f[..., k] = draws[f"{part}_by_f"] if self.follows_f else 0.0
            odds[..., k] = self._at_zero_f(part, draws) + by_f[..., k] * (f - loc)
            if f"{part}_slope" in draws:
                odds[..., k] += (rows.x - self._schema.centre) @ draws[f"{part}_slope"].T
        dispersion = np.atleast_2d(self.dispersion(draws))
        return Inflated(loc, dispersion, odds, by_f, self.extras, self.support, self.body)
