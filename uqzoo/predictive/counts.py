"""Poisson and negative binomial components.

Between whole numbers, their functions follow the gamma function, so that a long sum can be an
integral.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.native.elementary import kernel

#: A mean is held below e to this, which is near the largest whole number that a float can hold.
MOST_LOG_MEAN = 34.5


@dataclass(frozen=True)
class Counts:
    """y has the mean μ = exp(loc) and the variance μ + `dispersion` μ². At zero it is Poisson."""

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

    def sample(self, rng: np.random.Generator) -> Array:
        """One count for each row and draw."""
        rate = self.mean()
        phi = self.dispersion
        if phi.any():
            rate = rng.gamma(1 / phi, phi * rate)
        return np.asarray(rng.poisson(np.minimum(rate, 1e18)), dtype=float)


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
