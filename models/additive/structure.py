"""An additive model as it stands on one table: its designs, its priors, and how it is computed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws, count
from uqzoo.base.errors import InputError
from uqzoo.contract.effects_and_imputation import line_residuals
from uqzoo.data.rows import Data, Rows
from uqzoo.models.additive import priors, slopes
from uqzoo.models.additive.design import Design, design_of
from uqzoo.models.additive.marginal import Marginal, least_noise
from uqzoo.models.additive.priors import FixedPrior
from uqzoo.models.additive.processes import Process
from uqzoo.models.additive.terms import Formula
from uqzoo.models.additive.variables import Variables

#: The most columns beside a filter, and the most rows x columns.
_MOST_DENSE = 1500
_MOST_DENSE_CELLS = 60_000_000
#: Integrating is always chosen if a gradient takes fewer operations than this.
_CHEAP = 2e7
#: Sampling the coefficients costs about so many operations for each row and column, all told.
_SAMPLING_COST = 30
_ROUGH = ("sds", "scores", "noise", "change")


@dataclass(frozen=True, eq=False)
class Structure:
    """Whatever this learns from `data` is kept in `state`, and what is there already is used."""

    formula: Formula
    noise_formula: Formula | None
    given: Mapping[str, Any]
    is_gaussian: bool
    data: Data
    state: dict[str, Array]

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self.data, self.state)

    @cached_property
    def _unplaced(self) -> Design:
        """The design before any process is put on knots."""
        design = design_of(self.formula, self._variables, self.is_gaussian)
        design.check_size(len(self.data))
        return design

    @cached_property
    def _filtered(self) -> list[Process]:
        """The processes that one filter can carry: those of the same times and the same series."""
        ranked = sorted(self._unplaced.filtered, key=lambda p: (p.kind != "ar", p.by is None))
        return [each for each in ranked if (each.time, each.by) == (ranked[0].time, ranked[0].by)]

    @cached_property
    def _series(self) -> int | None:
        if self._filtered:
            return self._filtered[0].by
        terms = self._unplaced.effects
        return int(np.bincount(terms.owners, terms.sizes).argmax()) if len(terms) else None

    @cached_property
    def is_integrated(self) -> bool:
        """Whether the coefficients are integrated out, or else sampled."""
        chosen = bool(self._variables.frozen("is integrated", self._can_integrate))
        autoregressions = [each for each in self._unplaced.filtered if each.kind == "ar"]
        if len(autoregressions) > chosen:
            raise InputError(
                "A model may have one ar() term. It needs Gaussian noise, no censoring, bounds or "
                f"rounding, and at most {_MOST_DENSE:,} other coefficients. Leave it out: trend() "
                "also lets neighbouring times share an error."
            )
        return chosen

    def _can_integrate(self) -> bool:
        if not self.is_gaussian or "effect_slope" in self.given:
            return False
        design = self._unplaced.with_knots(Variables(self.data, dict(self.state)), self._filtered)
        columns, operations = self._cost(design)
        if columns > _MOST_DENSE or columns * len(self.data) > _MOST_DENSE_CELLS:
            return False
        return bool(self._filtered) or operations < max(_CHEAP, self._sampling_cost(design))

    def _sampling_cost(self, design: Design) -> float:
        """The operations that stand for a gradient, if the coefficients are sampled."""
        return _SAMPLING_COST * len(self.data) * (design.width + 10)

    def _cost(self, design: Design) -> tuple[int, float]:
        """The regression's columns, and the operations in a gradient, if all is integrated out."""
        data = self.data
        terms = design.effects
        is_carried = terms.owners == self._series
        columns = design.width + int(terms.sizes[~is_carried].sum())
        states = sum(each.states for each in design.filtered) + is_carried.sum()
        own = (
            len(data) if self.noise_formula else (data.missing.any(axis=1) | (data.error > 0)).sum()
        )
        rows = own + terms.sizes[is_carried].sum()
        if design.filtered:
            series = 1 if self._series is None else len(data.sizes[self._series])
            rows = own + series * (design.filtered[0].end + 1)
        # Small loops run several times slower than the products that BLAS takes.
        each = columns**2 + 20 * (states + 1) * (states + columns)
        return columns, float(min(rows, len(data)) * each + columns**3)

    @property
    def operations(self) -> float:
        """Roughly those of one gradient."""
        if self.is_integrated:
            return self._cost(self.design)[1]
        return self._sampling_cost(self.design)

    @cached_property
    def design(self) -> Design:
        """That of f."""
        filtered = self._filtered if self.is_integrated else []
        design = self._unplaced.with_knots(self._variables, filtered)
        design.check_size(len(self.data))
        terms = design.effects
        if self.is_integrated or not len(terms.pairs[0]):
            return design
        data = self.data
        centring = self._variables.frozen(
            "centring", lambda: slopes.centring(terms, data, line_residuals(data))
        )
        return replace(design, effects=replace(terms, centring=centring))

    @cached_property
    def prior(self) -> FixedPrior:
        """That of the fixed coefficients."""
        return self._prior(self._unplaced, "w", *priors.centre_and_spread(self.data))

    def _prior(self, design: Design, name: str, centre: float | None, spread: float) -> FixedPrior:
        def learn() -> Array:
            given = self.given.get(name)
            return np.column_stack(
                priors.fixed_prior(design, self.data, name, given, centre, spread)
            )

        both = self._variables.frozen(f"prior of {name}", learn)
        return FixedPrior(both[:, 0], both[:, 1:])

    @cached_property
    def averages(self) -> Array:
        """The training means of the fixed columns."""
        read = self._unplaced.fixed_columns
        return self._variables.frozen("averages", lambda: self._variables.moments(read)[0])

    @cached_property
    def rough(self) -> dict[str, Array]:
        """See `priors.rough_fit`."""
        if f"rough {_ROUGH[0]}" not in self.state:
            fitted = priors.rough_fit(self._unplaced, self.data, self.prior)
            self.state.update({f"rough {key}": np.asarray(fitted[key]) for key in _ROUGH})
        return {key: self.state[f"rough {key}"] for key in _ROUGH}

    @cached_property
    def noise_design(self) -> Design | None:
        """That of the log of the factor on the noise's scale."""
        if self.noise_formula is None:
            return None
        variables = Variables(self.data, self.state, "noise ")
        design = design_of(self.noise_formula, variables, is_gaussian=False, with_groups=False)
        design.check_size(len(self.data))
        return design

    @cached_property
    def noise_prior(self) -> FixedPrior:
        """That of its coefficients. The noise's own scale is the intercept, at the average row."""
        assert self.noise_design is not None
        return self._prior(self.noise_design, "noise_w", None, priors.NOISE_SPREAD)

    def learn(self) -> dict[str, Array]:
        """The whole state."""
        _ = self.design, self.averages, self.rough, self.noise_design and self.noise_prior
        return self.state

    @cached_property
    def marginal(self) -> Marginal:
        """The rows, as the filter takes them."""
        return Marginal(
            self.design, self.prior, self.data, self._series, self.noise_formula is None
        )

    def static(self, draws: Draws, rows: Rows) -> Array:
        """Rows x draws, and any later classes: the fixed terms and the blocks."""
        return _sum(self.design, draws, rows, "")

    def log_scale(self, draws: Draws, rows: Rows) -> Array | float:
        """Rows x draws of the log of the factor on the noise's scale."""
        return 0.0 if self.noise_design is None else _sum(self.noise_design, draws, rows, "noise_")

    def variances(self, draws: Draws, rows: Rows) -> Array:
        """Draws x training rows of the whole variance of Gaussian noise."""
        own = (draws["noise_sd"] * np.exp(self.log_scale(draws, rows))) ** 2
        total = own + rows.error[:, None] ** 2 + least_noise(self.data) ** 2
        if "gap_sd" in draws:
            total += rows.missing[:, list(self.data.schema.incomplete)] @ (draws["gap_sd"] ** 2).T
        return np.asarray(total.T)


def _sum(design: Design, draws: Draws, rows: Rows, prefix: str) -> Array:
    names = [prefix + name for name in ("w", "basis") if prefix + name in draws]
    if not names:
        return np.zeros((len(rows), count(draws)))
    columns = design.columns(rows)
    return np.tensordot(columns, np.concatenate([draws[name] for name in names], axis=1), (1, 1))
