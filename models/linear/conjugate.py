"""Closed forms for y = Φc + noise, with a Gaussian prior on c whose scale may be unknown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

from uqzoo.base.arrays import Array, Draws
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data, Rows
from uqzoo.families.gaussian import with_known_error
from uqzoo.models.linear.ridge import Ridge
from uqzoo.models.linear.state import Basis
from uqzoo.predictive.families import Marginalised, Normal, take_draws

_STEP = 0.02
#: Log densities that differ by less than this are the same to any check of calibration.
_ALIKE = 1e-3
#: Values of a learnt scale, evenly spaced in its log, where the trapezoid rule converges
#: exponentially. The posterior of that log has an sd of at least 0.03, at 500 terms.
SCALES = np.exp(np.arange(-20, 30, _STEP))
#: Its density is (1 + scale²)^(-3/2). A half-Cauchy's tail would let σ fall to nothing where the
#: terms outnumber the rows, since the intercept's prior is centred on y and narrows with σ.
SCALE_PRIOR = Prior("HalfStudentT", nu=2, sigma=0.5**0.5)
LOG_MASSES = np.log(_STEP * SCALES) - 1.5 * np.log1p(SCALES**2)


@dataclass(frozen=True)
class Conjugate:
    """The exact posterior: a mixture over `ratios` of t/σ, which have the prior `log_masses`.

    There is one ratio, or one for each of the `SCALES`.
    Given the ratio it is Gaussian if the noise's sd is `known`, and then weights the ridge.
    Otherwise it is normal-inverse-gamma, with the prior σ² ~ InverseGamma(`alpha`, `betas`).
    """

    ridge: Ridge
    basis: Basis
    ratios: Array
    log_masses: Array
    known: float | None = None
    alpha: float = 0.0
    betas: Array | float = 0.0

    @cached_property
    def _variances(self) -> tuple[float, Array]:
        """The posterior of σ², given each ratio."""
        return self.alpha + self.ridge.rows / 2, self.betas + self.ridge.misfit(self.ratios)[0] / 2

    @cached_property
    def log_joint(self) -> Array:
        """ln p(y, ratio)."""
        if self.known is not None:
            return self.log_masses + self.ridge.log_evidence(1.0, self.ratios)
        shape, scales = self._variances
        log_det = self.ridge.misfit(self.ratios)[1] + self.ridge.rows * np.log(2 * np.pi)
        gammas = special.gammaln(shape) - special.gammaln(self.alpha)
        powers = self.alpha * np.log(self.betas) - shape * np.log(scales)
        return np.asarray(self.log_masses + gammas + powers - log_det / 2)

    @property
    def log_evidence(self) -> float:
        return float(special.logsumexp(self.log_joint))

    def _nodes(self, depth: float) -> tuple[Array, Array]:
        """Positions among the ratios, within `depth` nats of the best, and their shares.

        They are as far apart as the greatest curvature of the posterior allows.
        """
        near = self.log_joint > self.log_joint.max() - depth
        curvature = np.abs(np.diff(self.log_joint, 2))[near[1:-1]].max(initial=0.0025)
        stride = max(int(0.8 / np.sqrt(curvature)), 1)
        index = np.flatnonzero(
            near & ((np.arange(len(near)) - self.log_joint.argmax()) % stride == 0)
        )
        return index, special.softmax(self.log_joint[index])

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        chosen = np.zeros(size, int)
        drawn = {}
        sigma = np.ones(size)
        if len(self.ratios) > 1:
            chosen = rng.choice(len(self.ratios), size, p=special.softmax(self.log_joint))
            drawn["w_scale"] = SCALES[chosen]
        if self.known is None:
            shape, scales = self._variances
            variance = stats.invgamma.rvs(shape, scale=scales[chosen], random_state=rng)
            sigma = np.sqrt(variance)
            drawn |= {"noise_variance": variance, "noise_sd": sigma}
        means, variances = self.ridge.moments(sigma, sigma * self.ratios[chosen])
        along = rng.normal(means, np.sqrt(variances))
        coefficients = self.ridge.mean + along @ self.ridge.axes.T
        raw = along @ self.ridge.rotation.T
        return {
            "w": coefficients @ self.basis.to_user.T,
            **drawn,
            "w_basis": coefficients,
            "w_raw": raw,
        }

    def log_likelihood(self, draws: Draws) -> Array:
        """That of all the rows at each of `sample`'s draws, up to a constant."""
        sigma = draws["noise_sd"] if self.known is None else 1.0
        square = self.ridge.sum_of_squares(draws["w_raw"])
        return np.asarray(-square / (2 * sigma**2) - self.ridge.rows * np.log(sigma))

    def predictive(self, rows: Rows) -> tuple[Normal | Marginalised, Array]:
        index, shares = self._nodes(16)
        mean, variance = self.ridge.function(
            self.basis.design(rows), np.ones(1), self.ratios[index]
        )
        if self.known is not None:
            return Normal(mean, with_known_error(np.array([self.known]), rows), variance), shares
        shape, scales = self._variances
        scale = np.sqrt(scales[index] / shape * (1 + variance))
        return Marginalised(mean, scale, np.array(2 * shape), 1 / (1 + variance)), shares

    def leave_one_out(self, rows: Data) -> tuple[Array, bool]:
        """ln p(yᵢ | the other rows) at training rows, and whether it keeps its digits."""
        parts, shares, slack = self._without_each(rows)
        accurate = bool((slack[:, shares > 1e-6] > 1e-11).all())
        return -special.logsumexp(-parts.logpdf(rows.y[:, None]), b=shares, axis=1), accurate

    def left_out(self, rows: Data) -> tuple[Normal | Marginalised, Array]:
        """Those distributions. Without a row, a ratio's share is divided by the row's density."""
        parts, shares, _ = self._without_each(rows)
        terms = parts.logpdf(rows.y[:, None])
        own = special.softmax(np.log(shares) - terms, axis=1)
        likeliest = np.full((len(rows), 1), shares.argmax())
        # With very many rows the ratio no longer moves a prediction, and one serves for all.
        if (np.abs(terms - terms[:, likeliest[:1, 0]]) * own).sum(axis=1).max() < _ALIKE:
            return take_draws(parts, likeliest), np.ones(likeliest.shape)
        return parts, own

    def _without_each(self, rows: Data) -> tuple[Normal | Marginalised, Array, Array]:
        """Given each ratio: the rows' LOO distributions, the ratio's share, and 1 - h.

        With leverage h, leaving a row out divides its residual, and its noise variance, by 1 - h.
        """
        index, shares = self._nodes(40)
        unit = 1.0 if self.known is None else with_known_error(np.array([self.known]), rows)
        mean, variance = self.ridge.function(
            self.basis.design(rows), np.ones(1), self.ratios[index]
        )
        slack = np.maximum(1 - variance / unit**2, 1e-16)
        residuals = (rows.y[:, None] - mean) / slack
        centre = rows.y[:, None] - residuals
        if self.known is not None:
            return Normal(centre, np.asarray(unit), variance / slack), shares, slack
        shape = self._variances[0] - 0.5
        least = np.broadcast_to(self.betas, self.ratios.shape)
        scales = np.maximum(self._variances[1][index] - slack * residuals**2 / 2, least[index])
        scale = np.sqrt(scales / shape / slack)
        return Marginalised(centre, scale, np.array(2 * shape), slack), shares, slack
