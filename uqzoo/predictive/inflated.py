"""Distributions with extra zeros or ones, beside a body that has all the other values."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.data.support import Support
from uqzoo.predictive import operations
from uqzoo.predictive.families import CONSTANT
from uqzoo.predictive.mixture import SummedMixture


@dataclass(frozen=True)
class Inflated:
    """y is one of the `extras`, or else is from the body, which is `kind(loc, dispersion)`.

    Attributes
    ----------
    odds, by_f
        Rows x draws x extras. Against the body, an extra value has the log odds `odds + by_f loc`.
    variance
        What the body is to be widened by.
    """

    loc: Array
    dispersion: Array
    odds: Array
    by_f: Array
    extras: tuple[float, ...] = field(metadata=CONSTANT)
    support: Support = field(metadata=CONSTANT)
    kind: Any = field(metadata=CONSTANT)
    variance: Array = field(default_factory=lambda: np.zeros((1, 1)))

    @cached_property
    def body(self) -> Any:
        body = self.kind(self.loc, self.dispersion)
        return body.widened(self.variance) if self.variance.any() else body

    @cached_property
    def _log_chances(self) -> tuple[Array, Array]:
        log_odds = self.odds + self.by_f * self.loc[..., None]
        log_body = -np.logaddexp.reduce(log_odds, axis=2, initial=0.0)
        return log_body, log_odds + log_body[..., None]

    @cached_property
    def chances(self) -> tuple[Array, Array]:
        """The probability of the body, and that of each extra value along a last axis."""
        return np.exp(self._log_chances[0]), np.exp(self._log_chances[1])

    def mean(self) -> Array:
        body, extra = self.chances
        return np.asarray(body * self.body.mean() + extra @ np.array(self.extras))

    def variances(self) -> tuple[Array, Array]:
        body, extra = self.chances
        mean = self.mean()
        within = body * (self.body.variances()[0] + (self.body.mean() - mean) ** 2)
        apart = (extra * (np.array(self.extras) - mean[..., None]) ** 2).sum(axis=2)
        return within + apart, np.zeros((1, 1))

    def logpdf(self, y: Array) -> Array:
        log_body, log_extra = self._log_chances
        terms = log_body + self.body.logpdf(y)
        for k, value in enumerate(self.extras):
            at = np.broadcast_to(y == value, terms.shape)
            terms[at] = np.logaddexp(terms[at], np.broadcast_to(log_extra[..., k], terms.shape)[at])
        return np.asarray(terms)

    def _chosen(self, values: Array, uniform: Array) -> Array:
        """The body's `values`, with the extra ones in their place wherever `uniform` is low."""
        ends = self.chances[1].cumsum(axis=2)
        for k in reversed(range(len(self.extras))):
            values = np.where(uniform < ends[..., k], self.extras[k], values)
        return values

    def sampled(self, rng: np.random.Generator) -> Array:
        return self._chosen(self.body.sampled(rng), rng.random(self.loc.shape))

    def from_scores(self, scores: Array) -> Array:
        return self._chosen(self.body.from_scores(scores), special.ndtr(scores[1]))

    def widened(self, variance: Array) -> "Inflated":
        return replace(self, variance=self.variance + variance)

    def shift_and_variance(self, moves: Array) -> tuple[Array, Array]:
        return operations.shift_and_variance(self.body, moves)

    def monitored(self) -> Array:
        return self.loc.T

    def mixed(self, shares: Array) -> "InflatedMixture":
        return InflatedMixture(self, shares)


class InflatedMixture(SummedMixture):
    """A mixture of `Inflated`: the extra values, and then the mixture of the bodies."""

    @cached_property
    def _split(self) -> tuple[Array, Array, Array, Any]:
        """The probabilities of an extra zero, of an extra one and of the rest; and that rest."""
        parts = self.components
        body, extra = parts.chances
        masses = np.einsum("isk,is->ik", extra, self.shares)
        is_zero = np.array(parts.extras) == 0
        shares = self.shares * np.maximum(body, 1e-200)
        rest = shares.sum(axis=1)
        return masses @ is_zero, masses @ ~is_zero, rest, parts.body.mixed(shares / rest[:, None])

    @property
    def support(self) -> Support:
        support: Support = self.components.support
        return support

    def cdf(self, y: Array) -> Array:
        zero, _, rest, body = self._split
        below = np.minimum(zero * (y >= 0) + rest * body.cdf(y), 1.0)
        return np.where(y >= self.support.upper, 1.0, below)

    def sf(self, y: Array) -> Array:
        _, one, rest, body = self._split
        return np.where(y < 0, 1.0, np.minimum(one * (y < 1) + rest * body.sf(y), 1.0))

    def ppf(self, q: Array) -> Array:
        zero, one, rest, body = self._split
        inside = (q > zero) & (1 - q >= one)
        level = np.clip((q - zero) / rest, 1e-300, 1 - 2**-53)
        return np.where(inside, body.ppf(np.where(inside, level, 0.5)), np.where(q > zero, 1.0, 0))

    def edges(self) -> Array:
        return np.union1d(self._split[3].edges(), self.support.bounds)
