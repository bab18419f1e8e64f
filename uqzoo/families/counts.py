"""y ~ Poisson(μ), or negative binomial with the variance μ + dispersion μ², for μ = exposure eᶠ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data, Rows
from uqzoo.families.base import Free, Likelihood, Variables, compiled
from uqzoo.native.elementary import exp, kernel, log
from uqzoo.predictive.counts import MOST_LOG_MEAN, Counts

CODE = 3
#: Keeps 1 / dispersion small enough for differences of its log gamma to hold their digits.
_LEAST_DISPERSION = 1e-9


@dataclass(frozen=True, eq=False)
class Poisson(Likelihood):
    """It has no parameter. `exposure` is that of the training rows."""

    exposure: Array
    code = CODE

    def values(self, p: Variables) -> list[Any]:
        return [np.float64(0)]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm

        return pm.Poisson.dist(np.exp(f) * self.exposure)

    def log_constant(self, values: Any, y: Any) -> Any:
        import pytensor.tensor as pt

        return -pt.gammaln(y + 1.0).sum()

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Counts:
        return Counts(f + np.log(rows.exposure)[:, None], *self.values(draws))

    def observe(self, data: Data, f: Any, p: Variables) -> None:
        self.observe_signal(data, compiled(f, (given_f, given_terms)), p)

    def blurred(self, f: Any, values: Any, log_scale: Any, variance: Any) -> Any:
        """Doubt about the log of the mean is more dispersion."""
        import pymc as pm

        dispersion = pm.math.maximum(values[0] + variance, 1e-7)  # PyMC loses digits beneath it
        return pm.NegativeBinomial.dist(mu=np.exp(f) * self.exposure, alpha=1 / dispersion)

    def blur_constant(self, values: Any, y: Any, variance: Any) -> Any:
        return _ways(y, values[0] + variance + _LEAST_DISPERSION).sum()


def _ways(y: Any, dispersion: Any) -> Any:
    import pytensor.tensor as pt

    return pt.gammaln(y + 1 / dispersion) - pt.gammaln(1 / dispersion) + y * pt.log(dispersion)


class NegativeBinomial(Poisson):
    """The root of `dispersion` is half-normal, so that counts may turn out to be Poisson."""

    def priors(self, data: Data) -> dict[str, Any]:
        return {"dispersion": Prior("Gamma", alpha=0.5, beta=0.25)}

    def free(self, data: Data) -> dict[str, Free]:
        """No dispersion at all can be the peak."""
        unit = 1 / (1 + data.y.mean())
        start = np.arcsinh(np.sqrt(0.5 / unit))
        return {"dispersion": Free("excess", start, lambda t: unit * np.sinh(t) ** 2)}

    def values(self, p: Variables) -> list[Any]:
        return [p["dispersion"] + _LEAST_DISPERSION]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm

        return pm.NegativeBinomial.dist(mu=np.exp(f) * self.exposure, alpha=1 / values[0])

    def log_constant(self, values: Any, y: Any) -> Any:
        """The gamma function is costly, so it is evaluated once for each different count."""
        import pytensor.tensor as pt

        k, times = pt.unique(y.astype("float64"), return_counts=True)
        ways = times.astype("float64") * _ways(k, values[0])
        return super().log_constant(values, y) + ways.sum()

    def blur_constant(self, values: Any, y: Any, variance: Any) -> Any:
        return super().blur_constant(values, y, variance) - _ways(y, values[0]).sum()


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
def given_f(f: Array, values: Array, code: Array, marks: Array) -> tuple[float, Array, Array]:
    """`score` as an Op takes it."""
    by_f = np.empty(len(f))
    by_values = np.zeros(len(values))
    total, by_values[0] = score(f, marks[:, 0].copy(), marks[:, 3].copy(), values[0], by_f)
    return total, by_f, by_values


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
    """See `likelihoods.score_with`. Rows that have a variance are scored one by one."""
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


@kernel
def given_terms(
    f: Array, values: Array, terms: Array, code: Array, marks: Array
) -> tuple[float, Array, Array, Array]:
    """`score_with` as an Op takes it."""
    by_f = np.empty((1, len(f)))
    by_values = np.zeros(len(values))
    by_terms = np.empty(terms.shape)
    total = score_with(f.reshape((1, len(f))), terms, marks, values, by_f, by_values, by_terms)
    return total, by_f[0], by_values, by_terms
