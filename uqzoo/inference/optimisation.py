"""Finding a posterior's modes, and its curvature there."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from uqzoo.base.arrays import Array
from uqzoo.base.errors import SamplingError

#: Gives the log density at a point, and its gradient.
type LogDensity = Callable[[Array], tuple[float, Array]]
#: A mode whose log density is further than this below the best one's is ignored.
_NEGLIGIBLE = 3


def climb(density: LogDensity, start: Array, steps: int) -> tuple[float, Array]:
    """Maximise by L-BFGS. Returns the best log density met, and where."""
    best_logp = -np.inf
    best_point = start

    def loss(point: Array) -> tuple[float, Array]:
        nonlocal best_logp, best_point
        logp, gradient = density(point)
        if not (np.isfinite(logp) and np.isfinite(gradient).all()):
            # Finite, and worse than the best so far, so that the line search steps back.
            penalty = 1e3 + abs(best_logp) - best_logp if np.isfinite(best_logp) else 0.0
            return penalty, np.zeros(len(point))
        if logp > best_logp:
            best_logp = logp
            best_point = point.copy()
        return -logp, -gradient

    options = {"maxiter": steps, "maxfun": 2 * steps + 20, "ftol": 1e-9, "maxcor": 20}
    optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return float(best_logp), np.asarray(best_point)


def find_mode(density: LogDensity, start: Array, steps: int) -> tuple[float, Array]:
    """`climb`, in units of the curvature at `start`, so as not to leap off a narrow peak."""
    precisions = np.abs(np.diag(curvature(density, start, 1e-4, central=False)))
    units = 1 / np.sqrt(np.maximum(precisions, 1.0))

    def scaled(v: Array) -> tuple[float, Array]:
        logp, gradient = density(start + units * v)
        return logp, units * gradient

    logp, v = climb(scaled, np.zeros(len(start)), steps)
    return logp, start + units * v


def laplace_evidence(
    density: LogDensity, starts: Sequence[Array], steps: int
) -> tuple[float, Array]:
    """The log of the density's integral about a mode, and that mode. NaN if none is found.

    The search begins at the best of the `starts`.
    """
    logp, point = find_mode(density, max(starts, key=lambda start: density(start)[0]), steps)
    try:
        factor = np.linalg.cholesky(curvature(density, point, 1e-4, central=False))
    except np.linalg.LinAlgError:
        return np.nan, point
    return float(logp + np.log(np.sqrt(2 * np.pi) / np.diag(factor)).sum()), point


def curvature(density: LogDensity, point: Array, step: float, central: bool = True) -> Array:
    """The negative Hessian, from central or forward differences of gradients."""
    gradient = density(point)[1]
    width = 2 * step if central else step
    result = np.empty((len(point), len(point)))
    for index in range(len(point)):
        shift = np.zeros(len(point))
        shift[index] = step
        behind = density(point - shift)[1] if central else gradient
        ahead = density(point + shift)[1]
        result[index] = (behind - ahead) / width
    if np.isfinite(result).all():
        return (result + result.T) / 2
    if step > 1e-7:
        return curvature(density, point, step / 30)
    return np.eye(len(point))


def rank_optima(optima: Sequence[tuple[float, Array]]) -> list[Array]:
    """Of pairs of a log density and a point, the points that are not negligible, best first."""
    ranked = sorted(optima, key=lambda optimum: -optimum[0])
    best_logp, _ = ranked[0]
    require_finite(best_logp)
    return [point for logp, point in ranked if logp > best_logp - _NEGLIGIBLE]


def require_finite(logp: float) -> None:
    """Stop if no starting point has a finite density."""
    if not np.isfinite(logp):
        raise SamplingError(
            "The model's density is not finite at any starting point. Check that its priors and "
            "fixed values suit the data's units, and that a fixed noise is not zero."
        )
