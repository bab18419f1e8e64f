"""The distribution of y as it is recorded, from that of what is modelled."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.data.observation_model import ObservationModel, Transform, backward, forward, log_slope
from uqzoo.data.support import Support
from uqzoo.predictive import quadrature
from uqzoo.predictive.families import Categorical, Components, Normal, log_between
from uqzoo.predictive.mixture import Distribution, Mixture, Parts, mix, summed_entropy
from uqzoo.predictive.moments import explicit, recorded_moments
from uqzoo.predictive.operations import without_noise


@dataclass(frozen=True)
class Recorded:
    """What `support` shows of y, where `inner` is the distribution of its `transform`."""

    inner: Mixture
    transform: Transform
    support: Support

    def __len__(self) -> int:
        return len(self.inner)

    def take(self, index: Array) -> "Recorded":
        return replace(self, inner=self.inner.take(index))

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if self.transform == "log":
            raise InputError(
                "A model of ln y may give y no finite mean or variance. Use median() and "
                "interval(), or the moments of ln y, from .log_scale()."
            )
        return recorded_moments(self.inner.components, self.transform, self.support)

    def mean(self) -> Array:
        return np.asarray((self._moments[0] * self.inner.shares).sum(axis=1))

    def variance(self) -> Parts:
        """The total is exact. Where a function was integrated out, the split is from its draws."""
        means, variances = self._moments
        noise = (variances * self.inner.shares).sum(axis=1)
        between = ((means - self.mean()[:, None]) ** 2 * self.inner.shares).sum(axis=1)
        drawn = self._explicit()
        if drawn.inner.components is self.inner.components:
            return {"aleatoric": noise, "epistemic": between}
        parts = drawn.variance()
        factor = (noise + between) / np.maximum(sum(parts.values()), 1e-300)
        return {name: part * factor for name, part in parts.items()}

    def _explicit(self) -> "Recorded":
        return replace(self, inner=Mixture(*explicit(self.inner.components, self.inner.shares)))

    def _scaled(self, y: Array) -> Array:
        return forward(self.transform, y)

    def logpdf(self, y: Array) -> Array:
        low, high = self.support.interval(y)
        result = np.full(len(y), -np.inf)
        z = self._scaled(y)
        inside = (y >= self.support.lower) & (y <= self.support.upper) & np.isfinite(y)
        exact = np.flatnonzero(inside & (low == high) & np.isfinite(z))
        censored = np.flatnonzero(inside & (low < high))
        if len(exact):
            result[exact] = self._at(exact).inner.logpdf(z[exact])
            result[exact] += log_slope(self.transform, z[exact])
        if len(censored):
            result[censored] = self._at(censored).log_between(low[censored], high[censored])
        return result

    def _at(self, index: Array) -> "Recorded":
        return self if len(self) in (1, len(index)) else self.take(index)

    def log_between(self, low: Array, high: Array) -> Array:
        return self.inner.log_between(self._scaled(low), self._scaled(high))

    def _top(self, y: Array) -> Array:
        return self._scaled(np.where(y < self.support.lower, -np.inf, self.support.interval(y)[1]))

    def cdf(self, y: Array) -> Array:
        return self.inner.cdf(self._top(y))

    def sf(self, y: Array) -> Array:
        return self.inner.sf(self._top(y))

    def ppf(self, q: Array) -> Array:
        return self.support.record(backward(self.transform, self.inner.ppf(q)))

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return self.support.record(backward(self.transform, self.inner.rvs(size, rng)))

    def entropy(self) -> Parts:
        if not self.support:  # mutual information is the same on any scale; entropy gains E ln y
            parts = self.inner.entropy()
            return {**parts, "aleatoric": parts["aleatoric"] + self.inner.mean()}
        drawn = self._explicit()
        each = [drawn.take(np.array([i])).entropies() for i in range(len(self))]
        return summed_entropy(each, drawn.inner.shares.shape[1])

    def entropies(self) -> tuple[float, float]:
        """Those of a single row."""

        def each(y: Array) -> Array:
            low, high = (self._scaled(end)[:, None] for end in self.support.interval(y))
            parts = self.inner.components
            censored = (low < high)[:, 0]
            terms = np.empty((len(y), parts.loc.shape[1]))
            terms[censored] = log_between(parts, low[censored], high[censored])
            terms[~censored] = parts.logpdf(high[~censored]) + log_slope(
                self.transform, high[~censored]
            )
            return np.nan_to_num(terms, nan=-np.inf)

        rule = quadrature.support_rule(self.edges(), self.support)
        return quadrature.entropies(each, self.inner.shares[0], *rule)

    def edges(self) -> Array:
        edges = self.inner.edges()
        if self.transform == "log":  # no panel spans more than a factor of e
            edges = np.unique(np.clip(edges, -300, 300))
            edges = np.union1d(edges, np.arange(edges[0], edges[-1], 1.0))
        elif self.transform == "sqrt" and edges[-1] > 0:  # the density has a pole at zero
            halves = edges[-1] * 0.5 ** np.arange(30)
            edges = np.union1d(edges, halves[halves > edges[0]])
        values = np.clip(backward(self.transform, edges), self.support.lower, self.support.upper)
        return np.unique(values)


def as_recorded(
    parts: Components, shares: Array | None, observation: ObservationModel, noise: bool = True
) -> Distribution:
    """The mixture of a model's components, as a distribution of y or, without `noise`, its mean."""
    transform = observation.transform
    support = observation.support
    if not (noise or isinstance(parts, Categorical)):
        if observation.mean_needs_quadrature:
            own = mix(parts, shares)
            assert isinstance(own, Mixture)
            drawn, shares = explicit(own.components, own.shares)
            return mix(Normal(recorded_moments(drawn, transform, support)[0], np.zeros(1)), shares)
        parts = without_noise(parts)
        support = Support()
    mixture = mix(parts, shares)
    if isinstance(mixture, Mixture) and (transform or support.censors):
        return Recorded(mixture, transform, support)
    return mixture
