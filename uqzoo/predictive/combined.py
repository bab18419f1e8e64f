"""Distributions made from others: a blend, and rows from several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.data.support import Support
from uqzoo.predictive import quadrature
from uqzoo.predictive.mixture import (
    Distribution,
    Mixture,
    Parts,
    SummedMixture,
    choose,
    grid_quantile,
    solve_quantile,
)
from uqzoo.predictive.recorded import Recorded


@dataclass(frozen=True)
class Blended:
    """A mixture of several models' distributions.

    Its epistemic part is `parametric`, within the models, plus `structural`, between them.
    `shares` has one for each model, or is rows x models.
    """

    parts: Sequence[Distribution]
    shares: Array
    smooth: bool = True
    support: Support = field(default_factory=Support)

    def __len__(self) -> int:
        return len(self.parts[0])

    def take(self, index: Array) -> "Blended":
        parts = [part.take(index) for part in self.parts]
        return replace(self, parts=parts, shares=self._by_row[index])

    @property
    def _by_row(self) -> Array:
        return np.broadcast_to(self.shares, (len(self), len(self.parts)))

    def _average(self, values: Sequence[Array]) -> Array:
        """A model of no share adds nothing, even where its value is infinite."""
        each = np.array(values).T  # any classes x rows x models
        return np.asarray((np.where(self._by_row > 0, each, 0.0) * self._by_row).sum(axis=-1).T)

    def _log_average(self, values: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(special.logsumexp(values + np.log(self.shares), axis=1))

    def mean(self) -> Array:
        return self._average([part.mean() for part in self.parts])

    def logpdf(self, y: Array) -> Array:
        return self._log_average(self._each(y))

    def cdf(self, y: Array) -> Array:
        return np.minimum(self._average([part.cdf(y) for part in self.parts]), 1.0)

    def sf(self, y: Array) -> Array:
        return np.minimum(self._average([part.sf(y) for part in self.parts]), 1.0)

    def ppf(self, q: Array) -> Array:
        each = [part.ppf(q) for part in self.parts]
        low = np.min(each, axis=0)
        high = np.max(each, axis=0)
        support = self.support
        if support.step:
            return support.record(grid_quantile(self, q, low, high, support.step))
        found = solve_quantile(self, q, np.array(each).T, self._average(each), self.smooth)
        for bound, tail in ((support.lower, q), (support.upper, 1 - q)):
            if np.isfinite(bound):
                found[np.exp(self.logpdf(np.full(len(q), bound))) >= tail] = bound
        return found

    def log_between(self, low: Array, high: Array) -> Array:
        return self._log_average(np.array([part.log_between(low, high) for part in self.parts]).T)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        chosen = choose(self._by_row, size, rng)
        samples = np.array([part.rvs(size, rng) for part in self.parts])
        return np.take_along_axis(samples, chosen[None], axis=0)[0]

    def variance(self) -> Parts:
        means = np.array([part.mean() for part in self.parts])
        between = self._average(list((means - self._average(list(means))) ** 2))
        between = between.sum(axis=1) if between.ndim == 2 else between
        return self._split([part.variance() for part in self.parts], between)

    def entropy(self) -> Parts:
        within = [part.entropy() for part in self.parts]
        parts = self._split(within, np.maximum(self._disagreement(), 0.0))
        return {**parts, "near_ceiling": np.any([p["near_ceiling"] for p in within], axis=0)}

    def _split(self, within: list[Parts], structural: Array) -> Parts:
        parametric = self._average([parts["epistemic"] for parts in within])
        return {
            "aleatoric": self._average([parts["aleatoric"] for parts in within]),
            "epistemic": parametric + structural,
            "parametric": parametric,
            "structural": structural,
        }

    def _disagreement(self) -> Array:
        """The mutual information of y and the choice of model."""
        return np.array([self.take(np.array([i])).divergence() for i in range(len(self))])

    def divergence(self) -> float:
        """That of a single row."""
        return quadrature.divergence(self._each, self._by_row[0], *self._nodes())

    def _each(self, y: Array) -> Array:
        return np.array([part.logpdf(y) for part in self.parts]).T

    def _nodes(self) -> tuple[Array, Array]:
        return quadrature.support_rule(self.edges(), self.support)

    def edges(self) -> Array:
        return np.unique(np.concatenate([part.edges() for part in self.parts]))


class BlendedClasses(Blended):
    """A mixture of several models' class probabilities."""

    def _nodes(self) -> tuple[Array, Array]:
        classes = self.mean().shape[1]
        return np.arange(classes), np.ones(classes)


@dataclass(frozen=True)
class Interleaved:
    """Rows drawn from several distributions: row i is the next row of `parts[source[i]]`."""

    parts: Sequence[Distribution]
    source: Array

    def __len__(self) -> int:
        return len(self.source)

    def take(self, index: Array) -> "Interleaved":
        used, source = np.unique(self.source[index], return_inverse=True)
        ranks = [np.cumsum(self.source == k)[index[source == i]] - 1 for i, k in enumerate(used)]
        return Interleaved(
            [self.parts[k].take(r) for k, r in zip(used, ranks, strict=True)], source
        )

    def gather(self, compute: Callable[[Distribution, Any], Array]) -> Array:
        """Each part's results for its own rows, in the order of the whole."""
        if len(self.parts) == 1:
            return compute(self.parts[0], slice(None))
        pieces = [compute(part, self.source == k) for k, part in enumerate(self.parts)]
        return np.concatenate(pieces)[np.argsort(np.argsort(self.source, kind="stable"))]

    def mean(self) -> Array:
        return self.gather(lambda part, _: part.mean())

    def logpdf(self, y: Array) -> Array:
        return self.gather(lambda part, rows: part.logpdf(y[rows]))

    def cdf(self, y: Array) -> Array:
        return self.gather(lambda part, rows: part.cdf(y[rows]))

    def sf(self, y: Array) -> Array:
        return self.gather(lambda part, rows: part.sf(y[rows]))

    def ppf(self, q: Array) -> Array:
        return self.gather(lambda part, rows: part.ppf(q[rows]))

    def log_between(self, low: Array, high: Array) -> Array:
        return self.gather(lambda part, rows: part.log_between(low[rows], high[rows]))

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return self.gather(lambda part, _: part.rvs(size, rng))

    def variance(self) -> Parts:
        return self._parts({id(part): part.variance() for part in self.parts})

    def entropy(self) -> Parts:
        return self._parts({id(part): part.entropy() for part in self.parts})

    def _parts(self, each: dict[int, Parts]) -> Parts:
        def gather(name: str) -> Array:
            return self.gather(lambda part, _: each[id(part)][name])

        return {name: gather(name) for name in each[id(self.parts[0])]}

    def edges(self) -> Array:
        return self.parts[self.source[0]].edges()


def highest(distribution: Distribution) -> Array:
    """The greatest count that each row can have: its trials, if it has any, or else infinity."""
    if isinstance(distribution, Blended):
        return np.asarray(np.max([highest(part) for part in distribution.parts], axis=0))
    if isinstance(distribution, Interleaved):
        return distribution.gather(lambda part, _: highest(part))
    return np.asarray(getattr(distribution, "trials", np.full(len(distribution), np.inf)))


def log_scale(distribution: Distribution) -> Distribution:
    """The distribution of ln y, from one that was modelled on that scale."""
    if isinstance(distribution, Recorded) and distribution.transform == "log":
        return distribution.inner
    if isinstance(distribution, Blended):
        parts = [log_scale(part) for part in distribution.parts]
        return replace(distribution, parts=parts, support=Support())
    if isinstance(distribution, Interleaved):
        return Interleaved([log_scale(part) for part in distribution.parts], distribution.source)
    raise InputError(
        "Not every model here is a model of ln y, so there is no common scale for means and "
        "variances. Use quantiles, or measure='entropy'."
    )


def with_support(support: Support, distribution: Distribution) -> Distribution:
    """The same prediction, recorded on a support that is at least as coarse as its own."""
    if isinstance(distribution, Blended | Interleaved):
        whole = replace(
            distribution, parts=[with_support(support, part) for part in distribution.parts]
        )
        return replace(whole, support=support) if isinstance(whole, Blended) else whole
    if isinstance(distribution, Recorded):
        return replace(distribution, support=support)
    if isinstance(distribution, Mixture) and not isinstance(distribution, SummedMixture):
        return Recorded(distribution, None, support)
    return distribution
