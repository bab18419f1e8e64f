"""From held-out scores: which models are tied, and how much weight each deserves."""

import numpy as np
from scipy import optimize, stats

from uqzoo.base.arrays import Array
from uqzoo.validation.psis_loo import standard_error

#: Below this difference in ELPD, its standard error is itself unreliable (Sivula et al., 2025).
SMALL_DIFFERENCE = 4.0


def is_tie(differences: Array, groups: Array | None = None) -> bool:
    """Whether pointwise differences in ELPD sum to under 4, or to under two standard errors.

    With few rows or groups, Student's t widens the two.

    One wild miss by the worse model adds as much to the standard error as to the lead. So the
    lead is also tested with its largest hundredth capped, which can only understate it.
    """
    if not np.isfinite(differences).all():
        return False
    gains = differences if differences.sum() > 0 else -differences
    capped = np.minimum(gains, np.quantile(gains, 0.99, method="higher"))
    return not (_is_clear(gains, groups) or _is_clear(capped, groups))


def _is_clear(differences: Array, groups: Array | None) -> bool:
    units = len(differences) if groups is None else len(np.unique(groups))
    reach = stats.t.ppf(stats.norm.cdf(2), units - 1) * standard_error(differences, groups)
    return not differences.sum() < max(SMALL_DIFFERENCE, reach)


def stacking(elpd: Array) -> Array:
    """The weights whose mixture has the best held-out log score (Yao et al., 2018).

    `elpd` is rows x models. This is the objective of `arviz.compare`, with each row scaled by its
    best density, because unscaled densities underflow at an outlier. Equal models share equally.
    """
    elpd = elpd[np.isfinite(elpd.max(axis=1))]
    keys = np.array([column.tobytes() for column in elpd.T], dtype=object)
    _, firsts, which, repeats = np.unique(keys, True, True, True)
    distinct = elpd[:, firsts]
    density = np.exp(distinct - distinct.max(axis=1, keepdims=True))

    def loss(weights: Array) -> tuple[float, Array]:
        mixture = np.maximum(density @ weights, 1e-100)
        return -np.log(mixture).mean(), -(density / mixture[:, None]).mean(axis=0)

    weights = np.full(len(repeats), 1 / len(repeats))
    if len(repeats) > 1 and len(elpd):
        for _ in range(50):  # expectation-maximisation: slow to finish, but it cannot go astray
            weights = -weights * loss(weights)[1]
        found = optimize.minimize(
            loss,
            weights,
            jac=True,
            method="SLSQP",
            bounds=optimize.Bounds(0, 1),
            constraints=optimize.LinearConstraint(np.ones(len(weights)), 1, 1),
            options={"ftol": 1e-14, "maxiter": 1000},
        ).x
        found = np.where(found < 1e-9, 0.0, found)
        weights = min(found / found.sum(), weights, key=lambda w: round(loss(w)[0], 9))
    return np.asarray((weights / repeats)[which.ravel()])
