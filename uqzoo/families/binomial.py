"""y successes in n trials, with the mean n p for p = expit f.

With a `dispersion` φ they are beta-binomial, and their variance is n p (1 - p) (1 + nφ) / (1 + φ).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array, Draws
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data, Rows
from uqzoo.data.support import COUNTS
from uqzoo.families.dispatch import Score
from uqzoo.families.shared import shares
from uqzoo.families.shared.base import Free, Likelihood, Variables, compiled
from uqzoo.families.shared.rows import row_by_row
from uqzoo.families.shared.special import MOST_LOG, NO_DISPERSION, log_rising
from uqzoo.native.elementary import kernel
from uqzoo.predictive import quadrature
from uqzoo.predictive.mixture import Mixture, SummedMixture, grid_quantile

#: A mixture's CDF is tabled for fewer successes than this, and for fewer failures.
_TABLED = 256
#: A beta whose two shapes are above this has nearly Gaussian log odds.
_NEARLY_GAUSSIAN = 100


@dataclass(frozen=True, eq=False)
class PureBinomial(Likelihood):
    """It has no parameter. `trials` are those of the training rows."""

    trials: Array = field(default_factory=lambda: np.ones(1))

    name = "pure_binomial"
    support = COUNTS
    link = "logit"
    ratio = "odds_ratio"
    options = ("trials_column",)
    needs: ClassVar[Mapping[str, str]] = {
        "trials_column": "Name the column of trials. If each row is one yes or no, leave the noise "
        "out, and treat the target as classes."
    }
    smooth = True

    def for_rows(self, data: Data) -> "PureBinomial":
        return replace(self, trials=data.trials)

    def values(self, p: Variables) -> list[Any]:
        return [p.get("dispersion", np.float64(0))]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm

        return pm.Binomial.dist(self.trials.astype(np.int64), logit_p=f)

    def widened(self, f: Any, values: Any, log_scale: Any, variance: Any) -> Any:
        return self._beta_binomial(*shares.widened(f, values[0], variance))

    def _beta_binomial(self, f: Any, dispersion: Any) -> Any:
        import pymc as pm

        dispersion = pm.math.maximum(dispersion, 1e-8)  # PyMC loses digits beneath it
        a, b = (pm.math.sigmoid(sign * f) / dispersion for sign in (1, -1))
        return pm.BetaBinomial.dist(n=self.trials.astype(np.int64), alpha=a, beta=b)

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> "Successes":
        return Successes(f, np.atleast_2d(self.values(draws)[0]), rows.trials[:, None])

    def observe(self, data: Data, f: Any, p: Variables) -> None:
        self.observe_signal(data, compiled(f), p)

    def compiled_score(self, has_terms: bool) -> Score:
        return row_by_row(shares.of_log_odds(_row))

    def row_constant(self, data: Data) -> Array:
        return data.trials

    def log_constant(self, values: Any, y: Any, weight: Any) -> Any:
        import pytensor
        import pytensor.tensor as pt

        n = pytensor.shared(self.trials)
        return (weight * (pt.gammaln(n + 1) - pt.gammaln(y + 1.0) - pt.gammaln(n - y + 1))).sum()


class Binomial(PureBinomial):
    """The root of `dispersion` is half-normal, so that rows may turn out to be binomial.

    Rows of one trial say nothing of it, so a table of those alone has none.
    """

    name = "binomial"

    def priors(self, data: Data) -> dict[str, Any]:
        return {"dispersion": Prior("Gamma", alpha=0.5, beta=2)} if data.trials.max() > 1 else {}

    def free(self, data: Data) -> dict[str, Free]:
        """The maximum may lie at no dispersion at all, so that must be within reach."""
        unit = 1 / max(data.trials.mean(), 1.0)
        excess = Free("excess", np.arcsinh(1.0), lambda t: unit * np.sinh(t) ** 2)
        return dict.fromkeys(self.priors(data), excess)

    def for_tensors(self, rows: Any) -> PureBinomial:
        return (PureBinomial() if self.trials.max() <= 1 else self).for_rows(rows)

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        if isinstance(self.trials, np.ndarray) and self.trials.max() <= 1:
            return super().distribution(f, values)
        return self._beta_binomial(f, values[0])


@dataclass(frozen=True)
class Successes:
    """y is beta-binomial, with the log odds `loc`. `variance` is what that is to be widened by.

    Between whole numbers `logpdf` follows the gamma function, so that a long sum can be an
    integral.
    """

    loc: Array
    dispersion: Array
    trials: Array
    variance: Array = field(default_factory=lambda: np.zeros((1, 1)))

    @cached_property
    def given(self) -> tuple[Array, Array, Array]:
        """p, 1 - p and the dispersion, each as rows x draws."""
        loc = np.clip(self.loc, -MOST_LOG, MOST_LOG)
        log_odds, dispersion = shares.widened(loc, self.dispersion, self.variance)
        return special.expit(log_odds), special.expit(-log_odds), dispersion

    def mean(self) -> Array:
        return self.trials * self.given[0]

    def variances(self) -> tuple[Array, Array]:
        p, q, phi = self.given
        return self.trials * p * q * (1 + self.trials * phi) / (1 + phi), np.zeros((1, 1))

    def logpdf(self, y: Array) -> Array:
        n = self.trials
        k = np.where((y >= 0) & (y <= n), y, 0.0)
        ways = -np.log1p(n) - special.betaln(n - k + 1, k + 1)
        arrays = (np.array(a, float, order="C") for a in np.broadcast_arrays(*self.given, k, n))
        return np.where(k == y, ways + _log_terms(*arrays), -np.inf)

    def cdf(self, y: Array) -> Array:
        """Good to 1e-4 at least `_TABLED` from both ends, which is all that it is asked for.

        There are at most k successes if the row's own share lies below the (k + 1)th least of n
        uniforms. That is a beta too, and its log odds are nearly Gaussian.
        """
        p, q, phi = self.given
        phi = np.maximum(phi, 1e-30)
        a, b, c, d = np.broadcast_arrays(p / phi, q / phi, y + 1, self.trials - y)
        values = np.empty(a.shape)
        narrow = np.minimum(a, b) > _NEARLY_GAUSSIAN
        own, other = _cumulants(a[narrow], b[narrow]), _cumulants(c[narrow], d[narrow])
        values[narrow] = _below_zero(*(own[j] - (-1) ** j * other[j] for j in range(4)))
        a, b = a[~narrow], b[~narrow]
        mean, variance, third, _ = _cumulants(c[~narrow], d[~narrow])
        values[~narrow] = sum(  # Gauss and Hermite's rule, with the skew
            weight
            * special.betainc(
                a, b, special.expit(mean + z * variance**0.5 + (z * z - 1) * third / variance / 6)
            )
            for z, weight in ((-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6))
        )
        return values

    def sampled(self, rng: np.random.Generator) -> Array:
        p, q, phi = self.given
        step = np.maximum(phi, NO_DISPERSION)
        share = np.where(phi > NO_DISPERSION, rng.beta(p / step, q / step), p)
        return np.asarray(rng.binomial(self.trials.astype(np.int64), share), dtype=float)

    def from_scores(self, scores: Array) -> Array:
        """By the rarer outcome, which is the likelier to be zero, or else is roughly a gamma."""
        p, q, _ = self.given
        is_flipped = p > q
        mean = self.trials * np.minimum(p, q) + 1e-100
        none = np.exp(self.logpdf(self.trials * is_flipped))
        some = np.maximum(1 - none, 1e-12)
        own = np.maximum(mean / some, 1.0)  # the mean of the rest, and then their variance
        variance = np.maximum((self.variances()[0] + mean**2) / some - own**2, 0.0)
        spread = np.minimum(variance / own**2 / 9, 0.5)
        rest = np.round(own * np.maximum(1 - spread + scores[0] * spread**0.5, 0) ** 3)
        count = np.minimum(np.maximum(rest, 1) * (special.ndtr(scores[1]) > none), self.trials)
        return np.where(is_flipped, self.trials - count, count)

    def widened(self, variance: Array) -> "Successes":
        return replace(self, variance=self.variance + variance)

    def monitored(self) -> Array:
        return self.loc.T

    def mixed(self, shares: Array) -> "SuccessMixture":
        return SuccessMixture(self, shares)


def _cumulants(a: Array, b: Array) -> tuple[Array, Array, Array, Array]:
    """The first four of a beta's log odds, where both its shapes are large."""
    u, v = 1 / (a - 0.5), 1 / (b - 0.5)
    return np.log(v / u) + (u**2 - v**2) / 24, u + v, v**2 - u**2, 2 * (u**3 + v**3)


def _below_zero(mean: Array, variance: Array, third: Array, fourth: Array) -> Array:
    """The probability of a negative value, by Cornish and Fisher's series in its cumulants."""
    z = np.clip(-mean / np.sqrt(variance), -10, 10)
    skew = third / variance**1.5
    later = fourth / variance**2 * (z**3 - 3 * z) / 24 - skew**2 * (4 * z**3 - 7 * z) / 36
    return np.asarray(special.ndtr(z - skew * (z * z - 1) / 6 - later))


class SuccessMixture(SummedMixture):
    """A mixture of `Successes`. Near either end, its CDF comes from a table."""

    @property
    def trials(self) -> Array:
        return np.asarray(self.components.trials[:, 0])

    @cached_property
    def _tables(self) -> tuple[Array, Array]:
        """Rows x k: the probabilities of fewer than k successes, and of fewer than k failures."""
        p, q, phi = self.components.given
        trials = np.array(self.trials, float)
        size = int(min(trials.max(initial=0) // 2 + 2, _TABLED + 1))
        rest = np.array(phi, order="C"), np.array(self.shares, order="C"), trials, size
        p, q = np.array(p, order="C"), np.array(q, order="C")
        return _cumulative(p, q, *rest), _cumulative(q, p, *rest)

    def _tails(self, y: Array) -> tuple[Array, Array]:
        """The probabilities of at most y successes, and of more."""
        n = self.trials
        k = np.clip(y, -1, n)
        is_low = 2 * k < n - 1
        place = np.where(is_low, k + 1, n - k)
        last = self._tables[0].shape[1] - 1
        whole = np.minimum(place, last).astype(int)
        rows = np.arange(len(self))
        here, following = (
            np.where(is_low, *(table[rows, at] for table in self._tables))
            for at in (whole, np.minimum(whole + 1, last))
        )
        tail = here + (place - whole) * (following - here)
        below, above = np.where(is_low, [tail, 1 - tail], [1 - tail, tail])
        far = np.flatnonzero(place > _TABLED)
        if len(far):
            some = self if len(self) == 1 else self.take(far)
            below[far] = Mixture.cdf(some, k[far])
            above[far] = 1 - below[far]
        return below, above

    def cdf(self, y: Array) -> Array:
        return self._tails(y)[0]

    def sf(self, y: Array) -> Array:
        return self._tails(y)[1]

    def ppf(self, q: Array) -> Array:
        n = self.trials
        fewer, more = (table[:, 1:] for table in self._tables)
        known = np.arange(fewer.shape[1]) <= n[:, None] // 2
        size = known.sum(axis=1)
        least = (known & (fewer < q[:, None])).sum(axis=1)
        most = n - (known & (more <= 1 - q[:, None])).sum(axis=1)
        values = np.where(least < size, least, np.maximum(most, np.minimum(least, n)))
        far = np.flatnonzero((least == _TABLED) & (n - most == _TABLED))
        values[far] = grid_quantile(self.take(far), q[far], least[far], values[far], 1.0)
        return np.asarray(values)

    def edges(self) -> Array:
        n = self.trials[0]
        if n < 2 * _TABLED:
            return np.r_[np.arange(0, n, 16), n]
        mean = self.components.mean()[0]
        sd = np.sqrt(self.components.variances()[0][0]) + 1
        bulk = quadrature.panel_edges(0.0, n, mean - 2.6 * sd, mean + 2.6 * sd, sd, 2000.0)
        near = np.r_[0, 16, 32 * 2 ** np.arange(np.log2(n / 64))]  # either end may have a pole
        return np.unique(np.r_[bulk, near, n - near])


@kernel
def _row(
    p: float, q: float, dispersion: float, y: float, trials: float
) -> tuple[float, float, float]:
    """See `shares.of_log_odds`. It leaves out the binomial coefficient."""
    won, by_p, by_won = log_rising(p, dispersion, y)
    lost, by_q, by_lost = log_rising(q, dispersion, trials - y)
    whole, _, by_whole = log_rising(1.0, dispersion, trials)
    return won + lost - whole, by_p - by_q, by_won + by_lost - by_whole


@kernel
def _log_terms(p: Array, q: Array, dispersion: Array, y: Array, trials: Array) -> Array:
    """`_row` for rows x draws."""
    result = np.empty(p.shape)
    for i in range(len(p)):
        for j in range(p.shape[1]):
            result[i, j] = _row(p[i, j], q[i, j], dispersion[i, j], y[i, j], trials[i, j])[0]
    return result


@kernel
def _cumulative(p: Array, q: Array, phi: Array, shares: Array, trials: Array, size: int) -> Array:
    """Rows x k up to `size` - 1: a mixture's probability of fewer than k successes."""
    result = np.zeros((len(p), size))
    terms = np.empty(p.shape[1])
    for i in range(len(p)):
        n = trials[i]
        for j in range(len(terms)):
            terms[j] = shares[i, j] * np.exp(_row(p[i, j], q[i, j], phi[i, j], 0.0, n)[0])
        for k in range(size - 1):
            total = 0.0
            for j in range(len(terms) if k <= n else 0):
                term = terms[j] if terms[j] > 1e-280 else 0.0
                total += term
                odds = (p[i, j] + k * phi[i, j]) / (q[i, j] + max(n - k - 1, 0.0) * phi[i, j])
                terms[j] = term * odds * ((n - k) / (k + 1))
            result[i, k + 1] = min(result[i, k] + total, 1.0)
    return result
