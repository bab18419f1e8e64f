"""Penalised linear fits of a few rows, by which to judge what kind of target a table has."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.parallel import serial_blas
from uqzoo.contract.effects_and_imputation import rough_effects
from uqzoo.contract.spec import checked, prepared
from uqzoo.data.rows import Data
from uqzoo.families import likelihood_of
from uqzoo.models.linear.degrees import default_degrees, plainly, score_degrees
from uqzoo.models.linear.model import Linear
from uqzoo.models.linear.newton import PenalisedLikelihood
from uqzoo.models.linear.polynomial import Polynomial
from uqzoo.posterior.random_effects import level_counts
from uqzoo.validation.model_weights import is_tie

type Options = dict[str, Any]

_ROWS = 2000
_MOST_INPUTS = 100
#: A smaller group's fitted effect is too much its own rows' noise.
_LEAST_GROUP = 5
#: The most rows x terms² of a curve.
_MOST_WORK = 3e7
#: The quantiles of a curve's predictions at which a link may bend them.
_KNOTS = (0.0, 0.05, 0.2, 0.5, 0.8)


@dataclass(frozen=True, eq=False)
class QuickFits:
    """Fits of some `rows` under any options for the target, each with the same `terms`."""

    rows: Data
    terms: Array
    _optima: dict[str, tuple[PenalisedLikelihood, Array]] = field(default_factory=dict)

    @classmethod
    def lines(cls, data: Data) -> Self:
        """Fits that are linear in the inputs."""
        rows = data.sample(_ROWS)
        return cls(rows, rows.z[:, :_MOST_INPUTS])

    @cached_property
    def curves(self) -> "QuickFits":
        """Fits that can follow a curved mean under any link, so that only their noise differs.

        Otherwise a log link would win wherever the mean grows faster than a line, and a skewed
        family wherever the groups' effects are skewed.
        """
        curve = self._curve
        if self.rows.schema.effects:
            curve = np.full(len(self.rows), self.rows.y.mean()) if curve is None else curve
            effects = rough_effects(self.rows, self.rows.y - curve)[1]
            is_large = level_counts(self.rows, self.rows.levels) >= _LEAST_GROUP
            curve = curve + (effects * is_large).sum(axis=1)
        if curve is None:
            return self
        hinges = np.maximum(curve[:, None] - np.quantile(curve, _KNOTS), 0)
        hinges = hinges[:, hinges.std(axis=0) > 0]
        standard = (hinges - hinges.mean(axis=0)) / hinges.std(axis=0)
        return QuickFits(self.rows, np.column_stack([self.terms, standard]))

    @cached_property
    def _curve(self) -> Array | None:
        """The predictions of the polynomial with the highest evidence, unless that is flat."""
        if self.rows.x.shape[1] > _MOST_INPUTS:
            return None
        rows = plainly(self.rows)
        degree = score_degrees(Polynomial(), rows, default_degrees(rows, _MOST_WORK)).attrs["best"]
        if not degree:
            return None
        model = Polynomial(degree, shrink=True)
        closed = model.closed_form(prepared(model, rows))
        assert closed is not None
        with serial_blas():
            parts, shares = closed.predictive(rows)
        return np.asarray((parts.mean() * shares).sum(axis=1))

    def noise(self) -> float:
        """The sd of a plain Gaussian's noise."""
        surface, point = self._optimum({})
        return surface.noise(point)

    def beats(self, options: Options, rival: Options) -> bool:
        """Whether some options fit clearly better than others that record y in the same way."""
        gains = self._scores(options) - self._scores(rival)
        return bool(gains.sum() > 0) and not is_tie(gains, None)

    def gain(self, options: Options, rival: Options) -> float:
        """By how many nats they fit better."""
        return float(np.sum(self._scores(options) - self._scores(rival)))

    def _scores(self, options: Options) -> Array:
        """Each row's log likelihood of y, less its share of AIC's charge for the family."""
        surface, point = self._optimum(options)
        charge = surface.n_free / len(self.rows)
        return np.asarray(surface.rows(point) + surface.data.log_jacobian - charge)

    def _optimum(self, options: Options) -> tuple[PenalisedLikelihood, Array]:
        key = repr(options)
        if key not in self._optima:
            model = Linear(**options)
            inputs = self.rows.z[:, :_MOST_INPUTS]
            data = checked(model, inputs, self.rows.observed, count_copies=True)
            design = data.schema.y_scale * np.column_stack([np.ones(len(data)), self.terms])
            likelihood = likelihood_of(data, model.noise)
            surface = PenalisedLikelihood(likelihood, data, design, data.schema.y_centre, 1.0)
            with serial_blas():
                _, point = surface.climb(surface.start, np.eye(len(surface.start)), enough=0.01)
            self._optima[key] = surface, point
        return self._optima[key]
