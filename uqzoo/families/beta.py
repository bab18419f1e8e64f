"""A proportion y is beta, with the mean p = expit f and the variance p (1 - p) / (1 + `precision`).

If training has exact zeros or ones, each has a probability of its own, and p is the mean of the
rest.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data
from uqzoo.data.support import PROPORTIONS
from uqzoo.families.dispatch import Score
from uqzoo.families.shared import shares
from uqzoo.families.shared.base import Variables
from uqzoo.families.shared.inflation import Inflation
from uqzoo.families.shared.rows import row_by_row
from uqzoo.families.shared.special import MOST_LOG, log_gamma
from uqzoo.native.elementary import kernel
from uqzoo.predictive.linked import Linked

_INSIDE = np.finfo(float).tiny, 1 - 2**-53


class Proportions(Linked):
    """y is beta, with the mean expit(loc) and the precision 1 / `dispersion`."""

    @staticmethod
    def link(y: Array) -> Array:
        return np.asarray(special.logit(np.clip(y, 0, 1)))

    @staticmethod
    def inverse(t: Array) -> Array:
        return np.asarray(np.clip(special.expit(t), *_INSIDE))

    @staticmethod
    def log_slope(t: Array) -> Array:
        return np.asarray(special.log_expit(t) + special.log_expit(-t))

    @cached_property
    def _shapes(self) -> tuple[Array, Array]:
        loc = np.clip(self.loc, -MOST_LOG, MOST_LOG)
        return special.expit(loc) / self.dispersion, special.expit(-loc) / self.dispersion

    @cached_property
    def _log_beta(self) -> Array:
        return np.asarray(special.betaln(*self._shapes))

    def rates(self) -> tuple[Array, Array]:
        return self._shapes

    def mean(self) -> Array:
        return np.asarray(special.expit(self.loc))

    def variances(self) -> tuple[Array, Array]:
        spread = self.mean() * special.expit(-self.loc)
        return spread * self.dispersion / (1 + self.dispersion), np.zeros((1, 1))

    def link_logpdf(self, t: Array) -> Array:
        a, b = self._shapes
        return np.asarray(a * special.log_expit(t) + b * special.log_expit(-t) - self._log_beta)

    def link_cdf(self, t: Array) -> Array:
        return np.asarray(special.betainc(*self._shapes, special.expit(t)))

    def link_sf(self, t: Array) -> Array:
        return np.asarray(special.betainc(*self._shapes[::-1], special.expit(-t)))

    def sampled(self, rng: np.random.Generator) -> Array:
        return np.asarray(np.clip(rng.beta(*self._shapes), *_INSIDE))

    def from_scores(self, scores: Array) -> Array:
        """As a logit-normal with about the same mean and variance of its log odds."""
        a, b = self._shapes
        sd = np.sqrt((1 + 1 / (2 * a)) / a + (1 + 1 / (2 * b)) / b)
        return self.inverse(special.digamma(a) - special.digamma(b) + sd * scores[0])

    def widened(self, variance: Array) -> "Proportions":
        loc = np.clip(self.loc, -MOST_LOG, MOST_LOG)
        return Proportions(*shares.widened(loc, self.dispersion, variance))


class Beta(Inflation):
    """The prior of `precision` leaves the noise anything from 3% to 3 times the target's spread."""

    name = "beta"
    support = PROPORTIONS
    link = "logit"
    ratio = "odds_ratio"
    body = Proportions

    def body_priors(self, data: Data) -> dict[str, Any]:
        schema = data.schema
        unexplained = (2 + 2 * np.cosh(schema.y_centre)) / schema.y_scale**2
        return {"precision": Prior("LogNormal", mu=np.log(1 + 9 * unexplained), sigma=2.5)}

    def dispersion(self, p: Variables) -> Any:
        return 1 / p["precision"]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        return self._with_extras(f, values, f, values[0])

    def widened(self, f: Any, values: Any, log_scale: Any, variance: Any) -> Any:
        return self._with_extras(f, values, *shares.widened(f, values[0], variance))

    def _with_extras(self, f: Any, values: Any, log_odds: Any, dispersion: Any) -> Any:
        import pymc as pm

        a, b = (pm.math.sigmoid(sign * log_odds) / dispersion for sign in (1, -1))
        if not self.extras:
            return pm.Beta.dist(a, b)
        return pm.CustomDist.dist(
            a,
            b,
            *self.log_odds(f, values),
            dist=_inflated_beta,
            logp=_inflated_beta_logp,
            class_name="ZeroOneInflatedBeta",
        )

    def compiled_score(self, has_terms: bool) -> Score:
        return row_by_row(shares.of_log_odds(_row), top=1.0)


def _inflated_beta(a: Any, b: Any, zero: Any, one: Any, size: Any) -> Any:
    """A beta, but for zeros and ones that have these log odds against it."""
    import pymc as pm
    import pytensor.tensor as pt

    kind = pm.Categorical.dist(logit_p=pt.stack([zero, one, pt.zeros_like(a)], -1), size=size)
    return pt.where(kind < 2, kind, pm.Beta.dist(a, b, size=size))


def _inflated_beta_logp(y: Any, a: Any, b: Any, zero: Any, one: Any) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    inside = pm.logp(pm.Beta.dist(a, b), pt.where(pt.eq(y, 0) | pt.eq(y, 1), 0.5, y))
    chosen = pt.where(pt.eq(y, 0), zero, pt.where(pt.eq(y, 1), one, inside))
    return chosen - pt.softplus(pt.logaddexp(zero, one))


@kernel
def _row(
    p: float, q: float, dispersion: float, y: float, constant: float
) -> tuple[float, float, float]:
    """See `shares.of_log_odds`."""
    precision = 1 / dispersion
    whole, by_whole = log_gamma(precision)
    first, by_first = log_gamma(p * precision)
    second, by_second = log_gamma(q * precision)
    low = np.log(y)
    high = np.log1p(-y)
    total = whole - first - second + (p * precision - 1) * low + (q * precision - 1) * high
    by_a = by_whole - by_first + low
    by_b = by_whole - by_second + high
    return total, precision * (by_a - by_b), -precision * precision * (p * by_a + q * by_b)
