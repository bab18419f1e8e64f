"""y ~ Poisson(μ), or negative binomial with the variance μ + dispersion μ², for μ = exposure eᶠ."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.audience import option
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data, Rows
from uqzoo.data.support import COUNTS
from uqzoo.families.dispatch import Score
from uqzoo.families.shared.base import Free, Likelihood, Variables, compiled
from uqzoo.native.elementary import exp, kernel, log
from uqzoo.predictive import quadrature
from uqzoo.predictive.families import take_rows
from uqzoo.predictive.mixture import Mixture, SummedMixture, grid_quantile
from uqzoo.predictive.operations import mean_and_dispersion

#: A mean is held below e to this, which is near the largest whole number that a float can hold.
MOST_LOG_MEAN = 34.5
#: A mixture's CDF is tabled for counts below this.
_TABLED = 400
#: Keeps 1 / dispersion small enough for differences of its log gamma to hold their digits.
_LEAST_DISPERSION = 1e-9


@dataclass(frozen=True, eq=False)
class Poisson(Likelihood):
    """It has no parameter. `exposure` is that of the training rows."""

    exposure: Array | float = 1.0

    name = "poisson"
    support = COUNTS
    link = "log"
    ratio = "rate_ratio"
    options = ("exposure_column",)
    smooth = True

    def for_rows(self, data: Data) -> "Poisson":
        return replace(self, exposure=data.exposure)

    def row_constant(self, data: Data) -> Array:
        return np.log(data.exposure)

    def refusal(self, given: str) -> str:
        return (
            f"Counts with {option('noise', self.name)} take no {given}. Leave it out, or use "
            f"continuous noise with {option('transform', 'sqrt')} and {option('resolution', 1)}."
        )

    def values(self, p: Variables) -> list[Any]:
        return [np.float64(0)]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm

        return pm.Poisson.dist(np.exp(f) * self.exposure)

    def compiled_score(self, has_terms: bool) -> Score:
        return score_with if has_terms else score_without

    def log_constant(self, values: Any, y: Any, weight: Any) -> Any:
        import pytensor.tensor as pt

        return -(weight * pt.gammaln(y + 1.0)).sum()

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> "Counts":
        return Counts(f + np.log(rows.exposure)[:, None], *self.values(draws))

    def observe(self, data: Data, f: Any, p: Variables) -> None:
        self.observe_signal(data, compiled(f), p)

    def widened(self, f: Any, values: Any, log_scale: Any, variance: Any) -> Any:
        """Uncertainty about the log of the mean is overdispersion."""
        import pymc as pm

        dispersion = pm.math.maximum(values[0] + variance, 1e-7)  # PyMC loses digits beneath it
        return pm.NegativeBinomial.dist(mu=np.exp(f) * self.exposure, alpha=1 / dispersion)

    def widened_constant(self, values: Any, y: Any, weight: Any, variance: Any) -> Any:
        return (weight * _log_coefficient(y, values[0] + variance + _LEAST_DISPERSION)).sum()


def _log_coefficient(y: Any, dispersion: Any) -> Any:
    """The terms of the negative binomial's log density that do not depend on the mean."""
    import pytensor.tensor as pt

    return pt.gammaln(y + 1 / dispersion) - pt.gammaln(1 / dispersion) + y * pt.log(dispersion)


class NegativeBinomial(Poisson):
    """The root of `dispersion` is half-normal, so that counts may turn out to be Poisson."""

    name = "negative_binomial"

    def priors(self, data: Data) -> dict[str, Any]:
        return {"dispersion": Prior("Gamma", alpha=0.5, beta=0.25)}

    def free(self, data: Data) -> dict[str, Free]:
        """The maximum may lie at no dispersion at all, so that must be within reach."""
        unit = 1 / (1 + np.average(data.y, weights=data.weight))
        start = np.arcsinh(np.sqrt(0.5 / unit))
        return {"dispersion": Free("excess", start, lambda t: unit * np.sinh(t) ** 2)}

    def values(self, p: Variables) -> list[Any]:
        return [p["dispersion"] + _LEAST_DISPERSION]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm

        return pm.NegativeBinomial.dist(mu=np.exp(f) * self.exposure, alpha=1 / values[0])

    def log_constant(self, values: Any, y: Any, weight: Any) -> Any:
        """The gamma function is costly, so it is evaluated once for each different count."""
        import pytensor.tensor as pt

        k, which = pt.unique(y.astype("float64"), return_inverse=True)
        ways = pt.zeros_like(k)[which].inc(weight) * _log_coefficient(k, values[0])
        return super().log_constant(values, y, weight) + ways.sum()

    def widened_constant(self, values: Any, y: Any, weight: Any, variance: Any) -> Any:
        counted_already = (weight * _log_coefficient(y, values[0])).sum()
        return super().widened_constant(values, y, weight, variance) - counted_already


@dataclass(frozen=True)
class Counts:
    """y has the mean μ = exp(loc) and the variance μ + `dispersion` μ². At zero it is Poisson.

    Between whole numbers its functions follow the gamma function, so that a long sum can be an
    integral.
    """

    loc: Array
    dispersion: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "loc", np.clip(self.loc, -600, MOST_LOG_MEAN))
        object.__setattr__(self, "dispersion", np.atleast_2d(self.dispersion))

    def mean(self) -> Array:
        return np.exp(self.loc)

    def variances(self) -> tuple[Array, Array]:
        return self.mean() * (1 + self.dispersion * self.mean()), np.zeros((1, 1))

    def logpdf(self, y: Array) -> Array:
        k = np.where(np.isfinite(y) & (y >= 0), y, 0)
        phi = self.dispersion
        if phi.any():
            ways = -np.log(k + 1 / phi) - special.betaln(1 / phi, k + 1)
            odds = phi * self.mean()
            terms = ways - k * np.log1p(1 / odds) - np.log1p(odds) / phi
        else:
            terms = k * self.loc - self.mean() - special.gammaln(k + 1)
        return np.where(k == y, terms, -np.inf)

    def cdf(self, y: Array) -> Array:
        k = np.clip(y + 1, 1e-300, 1e300)
        phi = self.dispersion
        if phi.any():
            return np.where(y > -1, special.betainc(1 / phi, k, 1 / (1 + phi * self.mean())), 0.0)
        return np.where(y > -1, special.gammaincc(k, self.mean()), 0.0)

    def sf(self, y: Array) -> Array:
        k = np.clip(y + 1, 1e-300, 1e300)
        phi = self.dispersion
        if phi.any():
            return np.where(y > -1, special.betainc(k, 1 / phi, 1 / (1 + 1 / phi / self.mean())), 1)
        return np.where(y > -1, special.gammainc(k, self.mean()), 1.0)

    def sampled(self, rng: np.random.Generator) -> Array:
        """One count for each row and draw."""
        rate = self.mean()
        phi = self.dispersion
        if phi.any():
            rate = rng.gamma(1 / phi, phi * rate)
        return np.asarray(rng.poisson(np.minimum(rate, 1e18)), dtype=float)

    def from_scores(self, scores: Array) -> Array:
        """As a gamma of the same mean and variance, by Wilson and Hilferty's approximation."""
        spread = np.minimum(self.variances()[0] / self.mean() ** 2 / 9, 0.5)
        return np.asarray(self.mean() * np.maximum(1 - spread + scores[0] * spread**0.5, 0) ** 3)

    def widened(self, variance: Array) -> "Counts":
        return Counts(self.loc, np.maximum(self.dispersion + variance, _LEAST_DISPERSION))

    shift_and_variance = staticmethod(mean_and_dispersion)

    def monitored(self) -> Array:
        return self.loc.T

    def mixed(self, shares: Array) -> "CountMixture":
        return CountMixture(self, shares)


class CountMixture(SummedMixture):
    """A mixture of `Counts`. The CDF of small counts comes from a table."""

    @cached_property
    def _table(self) -> Array:
        arrays = np.broadcast_arrays(
            self.components.mean(), self.components.dispersion, self.shares
        )
        mean, dispersion, shares = (np.array(a, dtype=float, order="C") for a in arrays)
        return cumulative(mean, dispersion, shares, _TABLED)

    def _rows(self, index: Array) -> Mixture:
        if len(self) == 1:
            return Mixture(self.components, self.shares)
        return Mixture(take_rows(self.components, index), self.shares[index])

    def cdf(self, y: Array) -> Array:
        k = np.clip(y, 0, _TABLED - 1).astype(int)
        values = self._table[np.arange(len(self)), k]
        others = np.flatnonzero(k != y)
        values[others] = self._rows(others).cdf(y[others])
        return np.asarray(values)

    def sf(self, y: Array) -> Array:
        values = 1 - self.cdf(y)
        small = np.flatnonzero(values < 1e-6)
        values[small] = self._rows(small).sf(y[small])
        return values

    def ppf(self, q: Array) -> Array:
        values = (self._table < q[:, None]).sum(axis=1).astype(float)
        far = np.flatnonzero(values == _TABLED)
        markov = np.maximum(self.mean()[far] / (1 - q[far]), _TABLED)
        values[far] = grid_quantile(self._rows(far), q[far], values[far], markov, 1.0)
        return np.asarray(values)

    def edges(self) -> Array:
        reach = np.searchsorted(self._table[0], 1 - quadrature.TAIL)
        if reach < _TABLED:
            return np.r_[np.arange(0, reach, 16), reach].astype(float)
        mean = self.components.mean()[0]
        sd = np.sqrt(self.components.variances()[0][0])
        low = max((mean - 7 * sd).min(), 0.0)
        high = (mean + 7 * sd + 25 * self.components.dispersion[0] * mean).max() + _TABLED
        edges = quadrature.panel_edges(low, high, mean - 2.6 * sd, mean + 2.6 * sd, sd, 2000.0)
        doubling = np.r_[
            np.arange(0, _TABLED, 16), _TABLED * 2 ** np.arange(np.log2(high / _TABLED))
        ]
        return np.unique(np.r_[edges, high, doubling[doubling > low]])


@kernel
def cumulative(mean: Array, dispersion: Array, shares: Array, size: int) -> Array:
    """Rows x `size`: a mixture's CDF from zero up. The arrays are rows x draws."""
    rows, draws = mean.shape
    result = np.empty((rows, size))
    terms = np.empty(draws)
    odds = np.empty(draws)
    for row in range(rows):
        mu = mean[row]
        phi = dispersion[row]
        total = 0.0
        for j in range(draws):
            log_zero = -np.log1p(phi[j] * mu[j]) / phi[j] if phi[j] > 0 else -mu[j]
            terms[j] = shares[row, j] * np.exp(log_zero)
            odds[j] = mu[j] / (1 + phi[j] * mu[j])
        for k in range(size):
            for j in range(draws):
                term = terms[j] if terms[j] > 1e-280 else 0.0
                total += term
                terms[j] = term * odds[j] * (1 + k * phi[j]) * (1 / (k + 1))
            result[row, k] = min(total, 1.0)
    return result


@kernel
def score(f: Array, y: Array, log_exposure: Array, phi: float, by_f: Array) -> tuple[float, float]:
    """Σ y ln μ - (y + 1/φ) ln(1 + φμ), and its derivative by φ. That by f is written to `by_f`."""
    total = 0.0
    by_phi = 0.0
    for i in range(len(y) if phi == 0 else 0):
        log_mean = f[i] + log_exposure[i]
        mean = exp(log_mean)
        total += y[i] * log_mean - mean
        by_f[i] = y[i] - mean
    for i in range(len(y) if phi > 0 else 0):
        log_mean = f[i] + log_exposure[i]
        mean = exp(min(log_mean, 10 * MOST_LOG_MEAN))
        a = phi * mean
        stretch = log(1 + a) if a > 1e-4 else a * (1 - a * (1 / 2 - a / 3))
        stretch += max(log_mean - 10 * MOST_LOG_MEAN, 0.0)
        total += y[i] * log_mean - (y[i] + 1 / phi) * stretch
        by_f[i] = (y[i] - mean) / (1 + a)
        by_phi += (stretch / phi - (y[i] * phi + 1) * mean / (1 + a)) / phi
    return total, by_phi


@kernel
def score_without(
    f: Array,
    terms: Array,
    marks: Array,
    values: Array,
    by_f: Array,
    by_values: Array,
    by_terms: Array,
) -> float:
    """See `dispatch.score_with`. It is for rows with no `terms`."""
    total, by_phi = score(f[0], marks[:, 0].copy(), marks[:, 3].copy(), values[0], by_f[0])
    by_values[0] += by_phi
    return total


@kernel
def score_with(
    f: Array,
    terms: Array,
    marks: Array,
    values: Array,
    by_f: Array,
    by_values: Array,
    by_terms: Array,
) -> float:
    """See `dispatch.score_with`. Rows that have a variance are scored one by one."""
    g = f[0] + terms[:, 0]
    y = marks[:, 0].copy()
    exposure = marks[:, 3].copy()
    plain = np.flatnonzero(terms[:, 1] == 0)
    slopes = np.empty(len(y))
    total, by_phi = score(g[plain], y[plain], exposure[plain], values[0], slopes)
    for place, i in enumerate(plain):
        by_f[0, i] = slopes[place]
        by_terms[i, 1] = 0.0
    for i in np.flatnonzero(terms[:, 1]):
        phi = values[0] + terms[i, 1] + _LEAST_DISPERSION
        row = slice(i, i + 1)
        own, by_terms[i, 1] = score(g[row], y[row], exposure[row], phi, slopes)
        total = total + own
        by_phi = by_phi + by_terms[i, 1]
        by_f[0, i] = slopes[0]
    for k in range(len(y)):
        by_terms[k, 0] = by_f[0, k]
    by_values[0] += by_phi
    return total
