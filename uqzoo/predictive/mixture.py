"""The predictive distribution of a chunk of rows: a mixture over posterior draws."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.data.support import COUNTS, Support
from uqzoo.predictive import quadrature
from uqzoo.predictive.families import (
    Categorical,
    Components,
    log_between,
    take_draws,
    take_rows,
)

#: Named parts of an uncertainty, one value per row: `aleatoric`, `epistemic`, and perhaps more.
type Parts = dict[str, Array]


class Distribution(Protocol):
    """A distribution of y for each of a few rows.

    `y` and `q` have one value per row. With a single row, `y` may have any length. Classes are
    given by position, and their `mean` is rows x classes of probabilities. Between the points of a
    discrete support, `logpdf`, `cdf` and `sf` are those of an interval that is centred there.
    """

    def __len__(self) -> int: ...
    def take(self, index: Array) -> Self: ...
    def mean(self) -> Array: ...
    def logpdf(self, y: Array) -> Array: ...
    def cdf(self, y: Array) -> Array: ...
    def sf(self, y: Array) -> Array: ...
    def ppf(self, q: Array) -> Array: ...
    def rvs(self, size: int, rng: np.random.Generator) -> Array: ...
    def variance(self) -> Parts: ...
    def entropy(self) -> Parts: ...

    def log_between(self, low: Array, high: Array) -> Array:
        """The log probability that y, before any rounding, lies between two values."""

    def edges(self) -> Array:
        """Quadrature panels that resolve the density of a single row."""


def mix(components: Components, shares: Array | None = None) -> Distribution:
    """The mixture of `components`, with equal shares unless these are given."""
    lead = components.log_p if isinstance(components, Categorical) else components.loc
    if shares is None:
        shares = np.full(lead.shape[1], 1 / lead.shape[1])
    shares = np.broadcast_to(shares, lead.shape[:2])
    if hasattr(components, "mixed"):
        own: Distribution = components.mixed(shares)
        return own
    if isinstance(components, Categorical):
        return ClassMixture(components, shares)
    return Mixture(components, shares)


def choose(shares: Array, size: int, rng: np.random.Generator) -> Array:
    """For each row of `shares`, `size` positions drawn with those probabilities."""
    uniform = rng.random((len(shares), size))
    totals = np.cumsum(shares, axis=1)
    chosen = [np.searchsorted(t, u * t[-1]) for t, u in zip(totals, uniform, strict=True)]
    return np.array(chosen, dtype=int).reshape(uniform.shape)


def defined_classes(values: Array) -> Array:
    """Probabilities or positions of classes, if none is NaN. No label can stand for that."""
    if np.isnan(values).any():
        raise InputError(
            "The probabilities of the classes are NaN at some rows, so no class can be given "
            "there. Leave out the rows at which proba() is NaN, or give the model a link that "
            "keeps its parameters in range."
        )
    return values


def near_ceiling(information: Array, draws: int) -> Array:
    """Where S draws, which cannot show more than ln S nats, probably understate the truth."""
    return information > max(np.log(draws) - 3, np.log(draws) / 2, 1e-9)


@dataclass(frozen=True)
class Mixture:
    """A mixture of continuous components. `shares` is rows x draws."""

    components: Any
    shares: Array

    def __len__(self) -> int:
        return len(self.shares)

    def take(self, index: Array) -> Self:
        return type(self)(take_rows(self.components, index), self.shares[index])

    def _average(self, values: Array) -> Array:
        return np.asarray(np.einsum("ij,ij->i", *np.broadcast_arrays(values, self.shares)))

    def mean(self) -> Array:
        return self._average(self.components.mean())

    def logpdf(self, y: Array) -> Array:
        if not self.components.resolution().all():
            raise InputError(
                "Without noise, this prediction is a set of draws and has no density. "
                "Use cdf, interval or rvs."
            )
        return self._log_average(self.components.logpdf(y[:, None]))

    def log_between(self, low: Array, high: Array) -> Array:
        return self._log_average(log_between(self.components, low[:, None], high[:, None]))

    def _log_average(self, terms: Array) -> Array:
        top = np.maximum(terms.max(axis=1, initial=-np.inf), -1e300)
        with np.errstate(divide="ignore"):
            return np.asarray(top + np.log(self._average(np.exp(terms - top[:, None]))))

    def cdf(self, y: Array) -> Array:
        return np.minimum(self._average(self.components.cdf(y[:, None])), 1.0)

    def sf(self, y: Array) -> Array:
        return np.minimum(self._average(self.components.sf(y[:, None])), 1.0)

    def ppf(self, q: Array) -> Array:
        same = len(q) and (q == q[0]).all()
        each = self.components.ppf(float(q[0]) if same else q[:, None])
        smooth = bool(self.components.resolution().all())
        return solve_quantile(self, q, each, self._average(each), smooth)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        chosen = take_draws(self.components, choose(self.shares, size, rng))
        values = chosen.ppf(rng.uniform(2**-53, 1, (len(self), size)))
        # Where some components are NaN, the others are no sample of the mixture.
        return np.where(np.isnan(self.components.loc).any(axis=1, keepdims=True), np.nan, values)

    def variance(self) -> Parts:
        means = self.components.mean()
        noise, latent = self.components.variances()
        between = self._average((means - self._average(means)[:, None]) ** 2)
        return {"aleatoric": self._average(noise), "epistemic": between + self._average(latent)}

    def entropy(self) -> Parts:
        """By the chain rule: the mutual information of y and the draw, and then the latent's."""
        noise, latent = self.components.entropies()
        between = np.maximum(self._divergence(), 0.0)
        return {
            "aleatoric": self._average(noise),
            "epistemic": between + self._average(latent),
            "near_ceiling": near_ceiling(between, self.shares.shape[1]),
        }

    def _divergence(self) -> Array:
        parts = self.components
        if self.shares.shape[1] == 1:
            return np.zeros(len(self))
        if hasattr(parts, "mutual_information"):
            return np.asarray(parts.mutual_information(self.shares))
        return np.array([self.take(np.array([i])).divergence() for i in range(len(self))])

    def divergence(self) -> float:
        """The mutual information of y and the draw, for a single row."""
        rule = quadrature.rule(self.edges())
        return quadrature.divergence(
            lambda y: self.components.logpdf(y[:, None]), self.shares[0], *rule
        )

    def edges(self) -> Array:
        tail = quadrature.TAIL
        core = quadrature.CORE
        low, starts, ends, high = self.components.ppf(
            np.array([[tail], [core], [1 - core], [1 - tail]])
        )
        widths = np.array(np.broadcast_to(self.components.resolution()[0], starts.shape))
        cores = (starts.copy(), ends.copy())
        most = 1000.0 + 10 * len(starts)
        edges = quadrature.panel_edges(low.min(), high.max(), *cores, widths, most)
        if edges[-1] >= high.max():
            return edges
        # A spike, as at a tied target, is far narrower than its draw. Quantiles find where it is.
        levels = np.r_[tail, special.ndtr(np.linspace(-4, 4, 25)), 1 - tail]
        return np.unique(self.components.ppf(levels[:, None]))


def solve_quantile(
    distribution: Distribution, q: Array, candidates: Array, start: Array, smooth: bool = True
) -> Array:
    """A mixture's quantile, which lies among its parts' quantiles, the `candidates`.

    Newton's method on the probit scale, falling back on bisection whenever it leaves the bracket.
    """
    low = candidates.min(axis=1, initial=np.inf)
    high = candidates.max(axis=1, initial=-np.inf)
    y = np.clip(start, low, high)
    goal = special.ndtri(q)
    tolerance = 1e-13 * (high - low) + 2 * np.spacing(np.abs(y))
    upper = bool(len(q)) and q.min() > 0.5  # the survival function keeps more digits there
    active = np.flatnonzero(high > low)
    for attempt in range(120):
        if not len(active):
            break
        part = distribution if len(active) == len(y) else distribution.take(active)
        here = y[active]
        score = -special.ndtri(part.sf(here)) if upper else special.ndtri(part.cdf(here))
        miss = score - goal[active]
        low[active] = np.where(miss < 0, here, low[active])
        high[active] = np.where(miss < 0, high[active], here)
        following = (low[active] + high[active]) / 2
        settled = high[active] - low[active] <= tolerance[active]
        if smooth and attempt < 40:
            with np.errstate(over="ignore", invalid="ignore"):
                slope = np.exp(-0.5 * score**2 - part.logpdf(here)) / np.sqrt(2 * np.pi)
                newton = here - miss * slope
            inside = (newton >= low[active]) & (newton <= high[active])
            following = np.where(inside, newton, following)
            settled |= inside & (np.abs(miss) < 1e-6)  # the step just taken squares that error
        y[active] = following
        active = active[~settled]
    return y


def grid_quantile(
    distribution: Distribution, q: Array, low: Array, high: Array, step: float
) -> Array:
    """The quantile on a grid that passes through `low`, by bisection. It is at most `high`."""
    first = np.zeros(len(q))
    last = np.ceil((high - low) / step - 1e-6)
    while True:
        active = np.flatnonzero(last - first > 1e-13 * last)
        if not len(active):
            break
        # Halving the logarithm first reaches across many orders of magnitude.
        a = first[active]
        b = last[active]
        middle = np.floor(np.where(b > 4 * a + 4, np.sqrt((a + 1) * b), (a + b) / 2))
        enough = distribution.take(active).cdf(low[active] + step * middle) >= q[active]
        first[active] = np.where(enough, a, middle + 1)
        last[active] = np.where(enough, middle, b)
    return np.asarray(low + step * last)


def summed_entropy(each: Array | list[tuple[float, float]], draws: int) -> Parts:
    """The parts of the entropy, from each row's `quadrature.entropies`."""
    noise, between = np.reshape(each, (-1, 2)).T
    return {"aleatoric": noise, "epistemic": between, "near_ceiling": near_ceiling(between, draws)}


class SummedMixture(Mixture):
    """A mixture in which some or all values have probabilities, and whose components can sample.

    A subclass supplies `ppf` and `edges`, and its `support` if that is not the counts.
    """

    @property
    def support(self) -> Support:
        return COUNTS

    def logpdf(self, y: Array) -> Array:
        return self._log_average(self.components.logpdf(y[:, None]))

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return np.asarray(take_draws(self.components, choose(self.shares, size, rng)).sampled(rng))

    def entropy(self) -> Parts:
        rows = (self.take(np.array([i])) for i in range(len(self)))
        return summed_entropy([row.entropies() for row in rows], self.shares.shape[1])

    def entropies(self) -> tuple[float, float]:
        """Those of a single row."""
        rule = quadrature.support_rule(self.edges(), self.support)
        return quadrature.entropies(
            lambda y: self.components.logpdf(y[:, None]), self.shares[0], *rule
        )


@dataclass(frozen=True)
class ClassMixture:
    """A mixture of components whose `mean` is class probabilities. `shares` is rows x draws."""

    components: Any
    shares: Array

    def __len__(self) -> int:
        return len(self.shares)

    def take(self, index: Array) -> "ClassMixture":
        return ClassMixture(take_rows(self.components, index), self.shares[index])

    def _total(self, values: Array) -> Array:
        return np.asarray(np.einsum("isk,is->i", values, self.shares))

    def mean(self) -> Array:
        return np.asarray(np.einsum("isk,is->ik", self.components.mean(), self.shares))

    def logpdf(self, y: Array) -> Array:
        terms = self.components.logpdf(y[:, None])
        return np.asarray(special.logsumexp(terms, b=self.shares, axis=1))

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return choose(defined_classes(self.mean()), size, rng)

    def variance(self) -> Parts:
        """The variances of the class indicators, summed over the classes."""
        p = self.components.mean()
        between = self._total((p - self.mean()[:, None]) ** 2)
        return {"aleatoric": self._total(p * (1 - p)), "epistemic": between}

    def entropy(self) -> Parts:
        p = self.components.mean()
        between = self._total(special.kl_div(p, np.maximum(self.mean(), 1e-300)[:, None]))
        ceiling = near_ceiling(between, p.shape[1]) & (p.shape[1] < 20 * p.shape[2])
        return {
            "aleatoric": self._total(special.entr(p)),
            "epistemic": np.maximum(between, 0.0),
            "near_ceiling": ceiling,
        }

    def cdf(self, y: Array) -> Array:
        raise InputError("Classes have no order, so no CDF or quantiles. Use proba().")

    sf = ppf = cdf

    def log_between(self, low: Array, high: Array) -> Array:
        return self.cdf(high)

    def edges(self) -> Array:
        raise InputError("Classes have no density to integrate. Use proba().")
