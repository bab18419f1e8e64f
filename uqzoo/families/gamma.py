"""A positive amount y is gamma, with the mean eᶠ and the variance mean² / `shape`.

If training has exact zeros, they have a probability of their own, and eᶠ is the mean of the rest.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data
from uqzoo.data.support import AMOUNTS
from uqzoo.families.dispatch import Score
from uqzoo.families.shared.base import Variables
from uqzoo.families.shared.inflation import Inflation
from uqzoo.families.shared.rows import row_by_row
from uqzoo.families.shared.special import MOST_LOG, log_gamma
from uqzoo.native.elementary import kernel
from uqzoo.predictive.linked import Linked
from uqzoo.predictive.operations import mean_and_dispersion

_LEAST = np.finfo(float).tiny


class Amounts(Linked):
    """y is gamma, with the mean μ = exp(loc) and the variance `dispersion` μ²."""

    @staticmethod
    def link(y: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(y, 0))

    @staticmethod
    def inverse(t: Array) -> Array:
        return np.maximum(np.exp(t), _LEAST)

    @staticmethod
    def log_slope(t: Array) -> Array:
        return t

    def rates(self) -> tuple[Array, Array]:
        return 1 / self.dispersion, np.full((1, 1), np.inf)

    def mean(self) -> Array:
        return np.exp(np.clip(self.loc, -MOST_LOG, MOST_LOG))

    def variances(self) -> tuple[Array, Array]:
        return self.dispersion * self.mean() ** 2, np.zeros((1, 1))

    def link_logpdf(self, t: Array) -> Array:
        shape = 1 / self.dispersion
        excess = np.minimum(t - self.loc, MOST_LOG)
        peak = shape * (np.log(shape) - 1) - special.gammaln(shape)
        return np.asarray(peak + shape * (excess - np.expm1(excess)))

    def _standard(self, t: Array) -> tuple[Array, Array]:
        return 1 / self.dispersion, np.exp(np.minimum(t - self.loc, MOST_LOG)) / self.dispersion

    def link_cdf(self, t: Array) -> Array:
        return np.asarray(special.gammainc(*self._standard(t)))

    def link_sf(self, t: Array) -> Array:
        return np.asarray(special.gammaincc(*self._standard(t)))

    def sampled(self, rng: np.random.Generator) -> Array:
        return np.maximum(rng.gamma(1 / self.dispersion, self.dispersion * self.mean()), _LEAST)

    def from_scores(self, scores: Array) -> Array:
        """By Wilson and Hilferty's approximation."""
        spread = np.minimum(self.dispersion / 9, 0.5)
        return np.asarray(self.mean() * np.maximum(1 - spread + scores[0] * spread**0.5, 0) ** 3)

    def widened(self, variance: Array) -> "Amounts":
        return replace(self, dispersion=self.dispersion + variance)

    shift_and_variance = staticmethod(mean_and_dispersion)


class Gamma(Inflation):
    """The prior of `shape` leaves the noise anything from 3% to 3 times the spread of ln y."""

    name = "gamma"
    support = AMOUNTS
    link = "log"
    ratio = "mean_ratio"
    body = Amounts

    def body_priors(self, data: Data) -> dict[str, Any]:
        return {"shape": Prior("LogNormal", mu=np.log(1 + 9 / data.schema.y_scale**2), sigma=2.5)}

    def dispersion(self, p: Variables) -> Any:
        return 1 / p["shape"]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm

        shape = 1 / values[0]
        if not self.extras:
            return pm.Gamma.dist(shape, shape * np.exp(-f))
        positive = pm.math.sigmoid(-self.log_odds(f, values)[0])
        return pm.HurdleGamma.dist(positive, shape, shape * np.exp(-f))

    def widened(self, f: Any, values: Any, log_scale: Any, variance: Any) -> Any:
        return self.distribution(f, [values[0] + variance, *values[1:]])

    def compiled_score(self, has_terms: bool) -> Score:
        return row_by_row(_row)

    def row_constant(self, data: Data) -> Array:
        return np.log(np.where(data.y > 0, data.y, 1.0))


@kernel
def _row(
    f: float, variance: float, y: float, log_y: float, dispersion: float
) -> tuple[float, float, float, float]:
    """See `row_by_row`."""
    shape = 1 / (dispersion + variance)
    excess = np.expm1(min(log_y - f, MOST_LOG))
    norm, by_norm = log_gamma(shape)
    slope = np.log(shape) + (log_y - f - excess)
    by_dispersion = -shape * shape * (slope - by_norm)
    return shape * (slope - 1) - norm - log_y, shape * excess, by_dispersion, by_dispersion
