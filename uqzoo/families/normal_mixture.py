"""y = f + σe, where e is a mixture of normals whose shape a model sets row by row.

The first Gaussian is standard. Each later one takes three outputs: its mean, its log width, which
is squeezed into (-3, 1), and its log odds against the first. All are in units of σ, so one that
the data leave idle cannot inflate the noise by the target's own spread. It may not be much wider
either: a rare and very wide one costs no likelihood, and would multiply the variance.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array, Draws
from uqzoo.data.rows import Rows
from uqzoo.families.dispatch import Score
from uqzoo.families.gaussian import Gaussian
from uqzoo.families.shared.interval_probability import FAR, each_normal_cell
from uqzoo.families.shared.offsets import taking_terms
from uqzoo.native.elementary import LOG_ROOT_TWO_PI, exp, kernel, log
from uqzoo.predictive import quadrature
from uqzoo.predictive.families import Normal
from uqzoo.predictive.mixture import Mixture, Parts, summed_entropy

#: Half the range of a Gaussian's log width.
REACH = 2.0
#: The middle of that range.
MIDDLE = -1.0
#: What makes an output of 0 give a log width of 0.
SHIFT = 2 / 3**0.5


def _log_width(t: Any) -> Any:
    return MIDDLE + REACH * (t + SHIFT) / np.sqrt(REACH**2 + (t + SHIFT) ** 2)


class NormalMixtureNoise(Gaussian):
    """The last axis of f has the centre, and then the later Gaussians' outputs."""

    name = "normal_mixture"
    conjugate = False

    def compiled_score(self, has_terms: bool) -> Score:
        return taking_terms(score, has_terms)

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        first = pt.zeros_like(f[:, :1])
        sd = pt.shape_padright(values[0] * pt.exp(log_scale))
        d, t, logits = (pt.concatenate([first, f[:, k::3]], axis=1) for k in (1, 2, 3))
        return pm.NormalMixture.dist(
            pt.special.softmax(logits, axis=1),
            mu=f[:, :1] + sd * d,
            sigma=sd * pt.exp(_log_width(t)),
        )

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Any:
        first = np.zeros_like(f[..., :1])
        sd = (draws["noise_sd"] * np.exp(log_scale))[..., None]
        d, t, logits = (np.concatenate([first, f[..., k::3]], axis=2) for k in (1, 2, 3))
        return NormalMixture(
            f[..., :1] + sd * d, sd * np.exp(_log_width(t)), special.softmax(logits, axis=2)
        )


@dataclass(frozen=True)
class NormalMixture:
    """y ~ Σ weights N(means, sds²). Each array is rows x draws x Gaussians."""

    means: Array
    sds: Array
    weights: Array

    def _sum(self, values: Array) -> Array:
        return np.asarray(np.einsum("...k,...k->...", values, self.weights))

    def _scores(self, y: Array) -> Array:
        return np.asarray((np.asarray(y)[..., None] - self.means) / self.sds)

    def mean(self) -> Array:
        return self._sum(self.means)

    loc = property(mean)

    def resolution(self) -> Array:
        return np.asarray(self.sds.min(axis=2))

    def variances(self) -> tuple[Array, Array]:
        deviations = self.means - self.mean()[..., None]
        return self._sum(self.sds**2 + deviations**2), np.zeros((1, 1))

    def within(self) -> Array:
        """The mutual information of y and the Gaussian that it came from."""
        arrays = np.broadcast_arrays(self.means, self.sds, self.weights)
        flat = (np.array(a.reshape(-1, a.shape[2]), order="C") for a in arrays)
        return np.asarray(quadrature.gaussian_divergence(*flat).reshape(self.means.shape[:2]))

    def entropies(self) -> tuple[Array, Array]:
        own = self._sum(np.log(self.sds)) + LOG_ROOT_TWO_PI + 0.5
        return own + self.within(), np.zeros((1, 1))

    def logpdf(self, y: Array) -> Array:
        with np.errstate(divide="ignore"):
            terms = np.log(self.weights / self.sds) - 0.5 * self._scores(y) ** 2
        return np.asarray(np.logaddexp.reduce(terms, axis=2) - LOG_ROOT_TWO_PI)

    def cdf(self, y: Array) -> Array:
        return self._sum(special.ndtr(self._scores(y)))

    def sf(self, y: Array) -> Array:
        return self._sum(special.ndtr(-self._scores(y)))

    def ppf(self, q: Array | float) -> Array:
        """By bisection between the Gaussians' own quantiles."""
        each = self.means + self.sds * special.ndtri(q)[..., None]
        low = each.min(axis=2)
        high = each.max(axis=2)
        sign = np.where(np.greater(q, 0.5), -1.0, 1.0)
        tail = np.minimum(q, 1 - q)
        for _ in range(45):
            middle = (low + high) / 2
            beyond = self._sum(special.ndtr(sign[..., None] * self._scores(middle)))
            short = sign * (beyond - tail) < 0
            low = np.where(short, middle, low)
            high = np.where(short, high, middle)
        return np.asarray((low + high) / 2)

    def sampled(self, rng: np.random.Generator) -> Array:
        which = self._subcomponent(rng.random((*self.means.shape[:2], 1)))
        means = np.take_along_axis(self.means, which, axis=2)
        sds = np.take_along_axis(self.sds, which, axis=2)
        return rng.normal(means[..., 0], sds[..., 0])

    def from_scores(self, scores: Array) -> Array:
        which = self._subcomponent(special.ndtr(scores[1])[:, None])
        each = self.means + self.sds * scores[0][:, None]
        return np.take_along_axis(each, which, axis=2)[..., 0]

    def _subcomponent(self, uniform: Array) -> Array:
        """Rows x draws x 1: the Gaussian that each uniform number selects."""
        return np.asarray(
            (self.weights.cumsum(axis=2)[..., :-1] < uniform).sum(axis=2, keepdims=True)
        )

    def subcomponents(self) -> tuple[Normal, Array]:
        """Its Gaussians as rows x (draws · Gaussians), and their weights within each draw."""
        means, sds, weights = np.broadcast_arrays(self.means, self.sds, self.weights)
        shape = len(means), means.shape[1] * means.shape[2]
        return Normal(means.reshape(shape), sds.reshape(shape)), weights

    def shifted(self, offset: Array) -> "NormalMixture":
        return replace(self, means=self.means + offset[..., None])

    def widened(self, variance: Array) -> "NormalMixture":
        """The whole shape stretches about the first Gaussian, which gains the variance."""
        first = self.means[..., :1]
        factor = np.sqrt(1 + variance[..., None] / self.sds[..., :1] ** 2)
        return NormalMixture(first + factor * (self.means - first), factor * self.sds, self.weights)

    def mixed(self, shares: Array) -> "NestedMixture":
        return NestedMixture(self, shares)


class NestedMixture(Mixture):
    """A mixture of `NormalMixture`. Whatever ignores the draws sees one large mixture."""

    @cached_property
    def _flat(self) -> Mixture:
        gaussians, weights = self.components.subcomponents()
        return Mixture(gaussians, (weights * self.shares[..., None]).reshape(gaussians.loc.shape))

    def logpdf(self, y: Array) -> Array:
        return self._flat.logpdf(y)

    def ppf(self, q: Array) -> Array:
        return self._flat.ppf(q)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return self._flat.rvs(size, rng)

    def edges(self) -> Array:
        return self._flat.edges()

    def entropy(self) -> Parts:
        """By the chain rule, I(y; draw) = I(y; draw, Gaussian) - I(y; Gaussian | draw)."""
        flat = self._flat.entropy()
        within = self._average(self.components.within())
        between = np.maximum(flat["epistemic"] - within, 0.0)
        return summed_entropy(np.c_[flat["aleatoric"] + within, between], self.shares.shape[1])


@kernel
def score(f: Array, marks: Array, values: Array, by_f: Array, by_values: Array) -> float:
    """See `dispatch.score_with`. The outputs are the centre, ln of σ's factor, then the shape.

    A row that is not exact has the probability of its interval.
    """
    rows = len(marks)
    count = (len(f) + 1) // 3
    # Each is Gaussians x rows, in units of σ. The first Gaussian is standard.
    work = np.zeros((7, count, rows))
    means = work[0]
    log_widths = work[1]
    logits = work[2]
    slopes = work[3]  # of the log widths, by their outputs
    terms = work[4]
    by_means = work[5]
    by_log_widths = work[6]
    for k in range(1, count):
        for i in range(rows):
            t = f[3 * k, i] + SHIFT
            squeeze = REACH / np.sqrt(REACH**2 + t**2)
            log_widths[k, i] = MIDDLE + t * squeeze
            slopes[k, i] = squeeze**3
        for i in range(rows):
            means[k, i] = f[3 * k - 1, i]
            logits[k, i] = f[3 * k + 1, i]
    log_sd = np.empty(rows)
    inverse = np.empty(rows)
    log_baseline = np.log(values[0])
    for i in range(rows):
        log_sd[i] = log_baseline + f[1, i]
        inverse[i] = exp(-log_sd[i])
    _log_terms(marks, f[0], log_sd, inverse, means, log_widths, terms, by_means, by_log_widths)

    for k in range(1, count):
        for i in range(rows):
            terms[k, i] += logits[k, i]
    total = _softmax(terms) - _softmax(logits)  # these now hold the posterior and prior shares
    for i in range(rows):
        by_f[0, i] = 0.0
        by_f[1, i] = 0.0
    for k in range(count):
        for i in range(rows):
            by_means[k, i] *= terms[k, i]
            by_log_widths[k, i] *= terms[k, i]
        for i in range(rows):
            by_f[0, i] += by_means[k, i] * inverse[i]
            by_f[1, i] += by_log_widths[k, i] + by_means[k, i] * means[k, i]
        if k == 0:  # the first normal has no outputs of its own
            continue
        for i in range(rows):
            by_f[3 * k - 1, i] = by_means[k, i]
            by_f[3 * k, i] = by_log_widths[k, i] * slopes[k, i]
            by_f[3 * k + 1, i] = terms[k, i] - logits[k, i]
    by_values[0] += by_f[1].sum() / values[0]
    return float(total)


@kernel
def _log_terms(
    marks: Array,
    centre: Array,
    log_sd: Array,
    inverse: Array,
    means: Array,
    log_widths: Array,
    terms: Array,
    by_means: Array,
    by_log_widths: Array,
) -> None:
    """Write each row's log likelihood under each Gaussian to `terms`, and its two derivatives."""
    rows = len(marks)
    e = np.empty(rows)
    narrow = np.empty(rows)
    inexact = np.empty(rows, np.int64)
    n_inexact = 0
    for i in range(rows):
        e[i] = (marks[i, 0] - centre[i]) * inverse[i]
        inexact[n_inexact] = i
        n_inexact += marks[i, 1] < marks[i, 2]
    ends = np.empty((4, n_inexact))
    low = ends[0]
    high = ends[1]
    by_low = ends[2]
    by_high = ends[3]
    for k in range(len(means)):
        for i in range(rows):
            narrow[i] = exp(-log_widths[k, i])
        for i in range(rows):
            r = (e[i] - means[k, i]) * narrow[i]
            terms[k, i] = -0.5 * r * r - log_widths[k, i] - log_sd[i]
            by_means[k, i] = r * narrow[i]
            by_log_widths[k, i] = r * r - 1
        if not n_inexact:
            continue
        for j in range(n_inexact):
            i = inexact[j]
            low[j] = max(((marks[i, 1] - centre[i]) * inverse[i] - means[k, i]) * narrow[i], -FAR)
            high[j] = min(((marks[i, 2] - centre[i]) * inverse[i] - means[k, i]) * narrow[i], FAR)
        cells = each_normal_cell(low, high, by_low, by_high)
        for j in range(n_inexact):
            i = inexact[j]
            terms[k, i] = cells[j]
            by_means[k, i] = -(by_low[j] + by_high[j]) * narrow[i]
            by_log_widths[k, i] = -(by_low[j] * low[j] + by_high[j] * high[j])


@kernel
def _softmax(logs: Array) -> float:
    """Turn Gaussians x rows of logs into shares, in place. Returns the sum of their logsumexps."""
    rows = logs.shape[1]
    peak = logs[0].copy()
    mass = np.zeros(rows)
    for k in range(1, len(logs)):
        for i in range(rows):
            peak[i] = max(peak[i], logs[k, i])
    for k in range(len(logs)):
        for i in range(rows):
            logs[k, i] = exp(max(logs[k, i] - peak[i], -99.0))
            mass[i] += logs[k, i]
    total = 0.0
    for i in range(rows):
        total += peak[i] + log(mass[i])
        mass[i] = 1 / mass[i]
    for k in range(len(logs)):
        for i in range(rows):
            logs[k, i] *= mass[i]
    return total
