"""A `Law` and its parameters, as the mixture components that predictions are made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce, wraps
from typing import Any, Self

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array, spread_out
from uqzoo.data.support import COUNTS, INTEGERS, Support
from uqzoo.families.counts import Counts
from uqzoo.foreign.laws import Law, Listed, Parameters, bracket
from uqzoo.foreign.scored_laws import FOUND, Scored
from uqzoo.predictive.families import CONSTANT, Components, Normal, StudentT, take_draws
from uqzoo.predictive.mixture import (
    Mixture,
    Parts,
    SummedMixture,
    choose,
    grid_quantile,
    solve_quantile,
)

#: The draws whose quantiles show where a row's distribution lies.
_FEW_DRAWS = 48
#: The normal scores of the probabilities at which panels of quadrature end, in each tail.
_TAIL_SCORES = np.array([6.4, 5.2, 4.1, 3.1, 2.2, 1.4, 0.7])
_MOST_PANELS = 300


def as_components(law: Law, values: Sequence[Array], rows: int, draws: int) -> Components:
    """From the array in each of the law's slots. The zoo's own components serve where they can."""
    name = law.name if isinstance(law, Listed) else ""
    own = [values[slot] for slot in law.slots] if isinstance(law, Listed) else []

    def full(array: Array) -> Array:
        return np.ascontiguousarray(np.broadcast_to(array, (rows, draws)))

    def positive(array: Array) -> Array:
        return np.where(array > 0, array, np.nan) + np.zeros(draws)

    if name == "NormalRV":
        return Normal(full(own[0]), positive(own[1]))
    if name == "StudentTRV":
        return StudentT(full(own[1]), positive(own[2]), positive(own[0]))
    with np.errstate(divide="ignore", invalid="ignore"):
        # The zoo's counts take no NaN, which a parameter beyond its range must give.
        if name == "PoissonRV" and (own[0] >= 0).all():
            return Counts(full(np.log(own[0])), np.zeros((1, 1)))
        if name == "NegBinomialRV" and (own[0] > 0).all() and (np.abs(own[1] - 0.5) <= 0.5).all():
            return Counts(full(np.log(own[0] * (1 - own[1]) / own[1])), 1 / positive(own[0]))
    kind = WholeNumbers if law.is_discrete else RealNumbers
    return kind.packed(law, dict(enumerate(values)), rows, draws)


def _quietly[F: Callable[..., Any]](method: F) -> F:
    """Infinities and NaN are results here, and not accidents."""
    return wraps(method)(np.errstate(all="ignore")(method))  # type: ignore[return-value]


@dataclass(frozen=True)
class _OfLaw:
    """The parameters lie along the last axis of two arrays, in the order of their `keys`."""

    by_row: Array
    shared: Array
    law: Law = field(metadata=CONSTANT)
    keys: tuple[Any, ...] = field(metadata=CONSTANT)

    @classmethod
    def packed(cls, law: Law, p: Parameters, rows: int, draws: int) -> Self:
        varying = [key for key in p if len(p[key]) != 1]
        fixed = [key for key in p if len(p[key]) == 1]
        arrays = np.empty((len(varying), rows, draws)), np.empty((len(fixed), 1, draws))
        for array, keys in zip(arrays, (varying, fixed), strict=True):
            for place, key in enumerate(keys):
                array[place] = p[key]
        by_row, shared = (np.moveaxis(array, 0, 2) for array in arrays)
        return cls(by_row, shared, law, (*varying, *fixed))

    @cached_property
    def p(self) -> Parameters:
        arrays = [*np.moveaxis(self.by_row, 2, 0), *np.moveaxis(self.shared, 2, 0)]
        return dict(zip(self.keys, arrays, strict=True))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.by_row.shape[:2]

    @cached_property
    def _is_undefined(self) -> Array:
        """Where every slot is NaN. A search for a quantile would still end at some number."""
        slots = (np.isnan(values) for key, values in self.p.items() if isinstance(key, int))
        return np.asarray(reduce(np.logical_and, slots))

    @property
    def undefined_rows(self) -> Array:
        """Those at which some draw has no distribution."""
        is_nan = self._is_undefined
        for law in self.law.parts:
            if isinstance(law, Listed):  # it reads all of its slots
                is_nan = reduce(np.logical_or, (np.isnan(self.p[k]) for k in law.slots), is_nan)
        return np.asarray(np.broadcast_to(is_nan, self.shape).any(axis=1))

    def _full(self, values: Array) -> Array:
        if self._is_undefined.any():
            values = np.where(self._is_undefined, np.nan, values)
        shape = np.broadcast_shapes(self.shape, values.shape)
        return values if values.shape == shape else np.array(np.broadcast_to(values, shape))

    @cached_property
    @_quietly
    def with_found(self) -> Self:
        """The same, where what quadrature must search for is found once and kept."""
        found = {
            (law, name): values
            for law in self.law.parts
            if isinstance(law, Scored) and (law, FOUND[0]) not in self.p
            for name, values in zip(FOUND, law.found(self.p), strict=True)
        }
        return self.packed(self.law, {**self.p, **found}, *self.shape) if found else self

    def few(self) -> Self:
        """Some of the draws."""
        some = spread_out(self.shape[1], _FEW_DRAWS)
        return replace(self, by_row=self.by_row[:, some], shared=self.shared[:, some])

    @cached_property
    def loc(self) -> Array:
        """The mean or, where there is none, the median."""
        mean = self.with_found.mean()
        lacks_mean = ~np.isfinite(mean) & np.isinf(self.with_found.variances()[0])
        return np.where(lacks_mean, self.with_found.ppf(0.5), mean) if lacks_mean.any() else mean

    @cached_property
    @_quietly
    def _moments(self) -> list[Array]:
        return [self._full(np.asarray(values)) for values in self.law.moments(self.p)]

    def mean(self) -> Array:
        return self._moments[0]

    def variances(self) -> tuple[Array, Array]:
        return self._moments[1], np.zeros((1, 1))

    @_quietly
    def ppf(self, q: Array | float) -> Array:
        return self._full(self.law.ppf(self.p, q))

    @_quietly
    def sampled(self, rng: np.random.Generator) -> Array:
        return self._full(self.law.from_uniform(self.p, *rng.uniform(2**-53, 1, (2, *self.shape))))

    @_quietly
    def from_scores(self, scores: Array) -> Array:
        return self._full(self.law.from_uniform(self.p, *special.ndtr(scores)))

    def monitored(self) -> Array:
        """The probabilities below a few of the predictions' values, which always exist."""
        marks = np.median(self.few().ppf(0.3), axis=1, keepdims=True)
        return self.cdf(marks).T

    def _at(self, y: Array) -> Array:
        return y

    @_quietly
    def logpdf(self, y: Array) -> Array:
        return self._full(self.law.logpdf(self.p, self._at(y)))

    @_quietly
    def cdf(self, y: Array) -> Array:
        return self._full(self.law.cdf(self.p, self._at(y)))

    @_quietly
    def sf(self, y: Array) -> Array:
        return self._full(self.law.sf(self.p, self._at(y)))


class RealNumbers(_OfLaw):
    """Continuous components of any family."""

    @_quietly
    def resolution(self) -> Array:
        widths = [law.ppf(self.p, 0.75) - law.ppf(self.p, 0.25) for law in self.law.parts]
        return self._full(np.min(np.broadcast_arrays(*widths), axis=0) / 1.35)

    @_quietly
    def entropies(self) -> tuple[Array, Array]:
        def surprise(y: Array) -> Array:  # a far quantile may round to the edge of the support
            return -np.clip(self.law.logpdf(self.p, y), -700, 700)

        return self._full(self.law.expected(self.p, surprise)), np.zeros((1, 1))

    @_quietly
    def clipped_moments(self, lower: float, upper: float) -> tuple[Array, Array]:
        mean, variance = self.law.clipped_moments(self.p, lower, upper)
        return self._full(mean), self._full(variance)

    def mixed(self, shares: Array) -> "RealMixture":
        return RealMixture(self.with_found, shares)


class WholeNumbers(_OfLaw):
    """Whole numbers of any family. A value between two stands for the nearer."""

    def _at(self, y: Array) -> Array:
        return np.round(y)

    def mixed(self, shares: Array) -> "WholeMixture":
        return WholeMixture(self.with_found, shares)


class _OfLawMixture(Mixture):
    def logpdf(self, y: Array) -> Array:
        return self._log_average(self.components.logpdf(y[:, None]))

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        values = take_draws(self.components, choose(self.shares, size, rng)).sampled(rng)
        return np.where(self.components.undefined_rows[:, None], np.nan, values)

    @_quietly
    def variance(self) -> Parts:
        return super().variance()

    def _spread(self) -> Array:
        parts = self.variance()
        return parts["aleatoric"] + parts["epistemic"]

    @_quietly
    def _bracket(self, q: Array) -> Array:
        """Rows x values, among which each row's quantile lies."""
        ends = np.column_stack(bracket(self.mean(), self._spread(), q))
        if len(endless := np.flatnonzero(~np.isfinite(ends).all(axis=1))):
            each = self.take(endless).components.ppf(q[endless, None])
            ends[endless] = np.column_stack([each.min(axis=1), each.max(axis=1)])
        return ends


class RealMixture(_OfLawMixture):
    """A mixture of `RealNumbers`. Their quantiles are costly, so it asks for those of few draws."""

    @_quietly
    def ppf(self, q: Array) -> Array:
        few = self.components.few()
        parts = few.law.parts
        if len(parts) == 1:
            start = np.median(few.ppf(q[:, None]), axis=1)
        else:  # the mixture's own quantile would take a search
            start = self.mean() + np.sqrt(self._spread()) * special.ndtri(q)
        return solve_quantile(self, q, self._bracket(q), np.nan_to_num(start))

    @_quietly
    def edges(self) -> Array:
        few = self.components.few()
        levels = special.ndtr(np.r_[-_TAIL_SCORES, _TAIL_SCORES[::-1]])[:, None]
        edges = []
        for law in few.law.parts:
            low, high = np.split(law.ppf(few.p, levels), 2)
            width = (high[0] - low[-1]).min()
            low = low.min(axis=1)
            high = high.max(axis=1)
            # Where the draws lie apart, each needs panels as narrow as itself.
            panels = np.nan_to_num(np.ceil((high[2] - low[-3]) / (1.6 * width)))
            if high[0] - low[-1] < 2 * width:
                panels = 0
            even = np.linspace(low[-3], high[2], int(min(panels, _MOST_PANELS)))
            edges += [low, high, even, [(low[-1] + high[0]) / 2]]
        return np.unique(np.concatenate(edges))


class WholeMixture(_OfLawMixture, SummedMixture):
    """A mixture of `WholeNumbers`."""

    @property
    def support(self) -> Support:
        return INTEGERS if self.components.law.is_signed else COUNTS

    def ppf(self, q: Array) -> Array:
        ends = self._bracket(q)
        low = np.floor(np.nan_to_num(ends[:, 0]).clip(self.support.lower))
        high = np.ceil(np.nan_to_num(ends[:, 1]))
        return np.where(np.isnan(ends[:, 0]), np.nan, grid_quantile(self, q, low, high, 1.0))

    def edges(self) -> Array:
        low, high = np.nan_to_num(self.components.few().ppf(np.array([[1e-9], [1 - 1e-9]])))
        first = low.min()
        last = high.max() + 1
        if last - first < 16 * _MOST_PANELS:  # every count is summed
            return np.r_[np.arange(first, last, 16), last]
        if self.support.lower < 0:
            return np.linspace(first, last, _MOST_PANELS).round()
        near = first + np.arange(0, 256, 16)
        return np.unique(np.r_[near, np.geomspace(near[-1], last, _MOST_PANELS).round()])
