"""A GP's solvers. Each has a form that generates y, and a fast density of the same."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.contract.ops import Fused, observe
from uqzoo.data.rows import Data
from uqzoo.families.base import Likelihood, Signal, Variables, or_none
from uqzoo.families.gaussian import Gaussian, variance
from uqzoo.models.gp import densities, vecchia
from uqzoo.models.gp.kernels import NamedKernel, OwnKernel
from uqzoo.models.gp.neighbours import search_of

EXACT = Fused(densities.exact_logp, 3)
MATRIX = Fused(densities.matrix_logp, 3)
SPARSE = Fused(densities.sparse_logp, 3)
NEIGHBOURS = Fused(vecchia.neighbour_logp, 3)
LATENT = Fused(densities.latent_logp, 5)
POOLED = Fused(densities.pooled_logp, 4)


def coords(data: Data, likelihood: Likelihood) -> dict[str, Any]:
    """The program's dimensions."""
    found = {"obs": range(len(data)), "input": data.schema.features}
    if isinstance(likelihood, Gaussian):
        return found
    latents = [str(c) for c in data.schema.classes[data.n_classes == 2 :]] or ["f"]
    return found | {"inducing": range(len(data.state["inducing"])), "latent": latents}


def observe_process(
    data: Data, mean: Any, kernel: NamedKernel | OwnKernel, likelihood: Likelihood, p: Variables
) -> None:
    """Observe y from mean + f, where f ~ GP(0, kernel), by the solver that suits the data."""
    x = kernel.inputs(data, data.x)
    inducing = data.state.get("inducing")
    if isinstance(kernel, OwnKernel):
        matrix = kernel.build(x.shape[1])(pm.Data("x", x))
        for name in {"intercept", "slope"} & (pm.modelcontext(None).named_vars.keys() - p.keys()):
            raise InputError(f"{name!r} names part of the mean. Rename it in the kernel.")
        if data.schema.effects:
            matrix += _shared(p["effect_sd"], pm.Data("levels", data.levels.T.copy()))
        _matrix(data.y, mean, matrix, variance(data, p))
    elif not isinstance(likelihood, Gaussian):
        likelihood.observe_signal(data, _latent(data, mean, kernel, kernel.theta(data, p), x), p)
    elif data.schema.effects:
        _pooled(data, mean, kernel, x, p)
    elif "metric" in data.state:
        sets = search_of(data, x).sets
        _neighbours(data.y, mean, kernel, kernel.theta(data, p), x, variance(data, p), sets)
    elif inducing is None:
        _exact(data.y, mean, kernel, kernel.theta(data, p), x, variance(data, p))
    else:
        _sparse(data.y, mean, kernel, kernel.theta(data, p), x, variance(data, p), inducing)


def _marginal(mean: Any, matrix: Any, noise: Any) -> Any:
    return pm.MvNormal.dist(mean, cov=matrix + pt.diag(noise + densities.JITTER * pt.diag(matrix)))


def _features(function: Any, x: Any, inducing: Any) -> Any:
    own = function(inducing)
    lower = pt.linalg.cholesky(own + pt.diag(densities.INDUCING_JITTER * pt.diag(own)))
    return pt.linalg.solve_triangular(lower, function(inducing, x), lower=True).T


def _matrix(y: Array, mean: Any, matrix: Any, noise: Any) -> None:
    """y ~ N(mean, matrix + diag(noise))."""
    observe(
        y, mean, matrix, noise, dist=_marginal, logp=lambda v, m, k, s: MATRIX.logp(k, v - m, s)
    )


def _exact(y: Array, mean: Any, kernel: NamedKernel, theta: Any, x: Array, noise: Any) -> None:
    """y ~ N(mean, k(x, x) + diag(noise))."""

    def dist(mean: Any, theta: Any, noise: Any, kinds: Any, points: Any) -> Any:
        return _marginal(mean, kernel.symbolic(theta, x.shape[1])(points), noise)

    def logp(value: Any, mean: Any, theta: Any, *rest: Any) -> Any:
        return EXACT.logp(theta, value - mean, *rest)

    observe(
        y, mean, theta, noise, pm.Data("kinds", kernel.kinds), pm.Data("x", x), dist=dist, logp=logp
    )


def _shared(sds: Any, levels: Any) -> Any:
    """The covariance that effects give the rows, from effects x rows of their levels."""
    return (sds[:, None, None] ** 2 * pt.eq(levels[:, :, None], levels[:, None])).sum(axis=0)


def _pooled(data: Data, mean: Any, kernel: NamedKernel, x: Array, p: Variables) -> None:
    """The same, with the effects integrated out."""

    def dist(
        mean: Any, theta: Any, noise: Any, sds: Any, kinds: Any, points: Any, levels: Any
    ) -> Any:
        return _marginal(
            mean, kernel.symbolic(theta, x.shape[1])(points) + _shared(sds, levels), noise
        )

    def logp(value: Any, mean: Any, theta: Any, *rest: Any) -> Any:
        return POOLED.logp(theta, value - mean, *rest)

    given = pm.Data("kinds", kernel.kinds), pm.Data("x", x), pm.Data("levels", data.levels.T.copy())
    own = mean, kernel.theta(data, p), variance(data, p), p["effect_sd"]
    observe(data.y, *own, *given, dist=dist, logp=logp)


def _sparse(
    y: Array, mean: Any, kernel: NamedKernel, theta: Any, x: Array, noise: Any, inducing: Array
) -> None:
    """The same, with the covariance between different rows passing through inducing points."""

    def dist(mean: Any, theta: Any, noise: Any, kinds: Any, points: Any, centres: Any) -> Any:
        function = kernel.symbolic(theta, x.shape[1])
        features = _features(function, points, centres)
        missed = pt.maximum(function(points, diag=True) - (features**2).sum(axis=1), 0)
        weights = pm.Normal.dist(pt.zeros_like(centres[:, 0]))
        return pm.Normal.dist(mean + features @ weights, pt.sqrt(noise + missed))

    def logp(value: Any, mean: Any, theta: Any, *rest: Any) -> Any:
        return SPARSE.logp(theta, value - mean, *rest)

    data = pm.Data("kinds", kernel.kinds), pm.Data("x", x), pm.Data("inducing_x", inducing)
    observe(y, mean, theta, noise, *data, dist=dist, logp=logp)


def _neighbours(
    y: Array, mean: Any, kernel: NamedKernel, theta: Any, x: Array, noise: Any, sets: Array
) -> None:
    """The same, where each row depends only on its neighbours. Generating y takes rows² memory."""

    def dist(mean: Any, theta: Any, noise: Any, kinds: Any, points: Any, sets: Any) -> Any:
        whole = kernel.symbolic(theta, x.shape[1])(points)
        size = sets.shape[1]
        whole += pt.diag(noise + densities.JITTER * pt.diag(whole))
        present = (sets[:, :, None] >= 0) & (sets[:, None, :] >= 0)
        blocks = pt.where(present, whole[sets[:, :, None], sets[:, None, :]], pt.eye(size))
        b = pt.linalg.solve(blocks, pt.eye(size)[-1], b_ndim=1)
        root = pt.zeros_like(whole)[sets[:, -1, None], sets].inc(b / pt.sqrt(b[:, -1, None]))
        return pm.MvNormal.dist(mean, tau=root.T @ root)

    def logp(value: Any, mean: Any, theta: Any, *rest: Any) -> Any:
        return NEIGHBOURS.logp(theta, value - mean, *rest)

    data = pm.Data("kinds", kernel.kinds), pm.Data("x", x), pm.Data("neighbours", sets)
    observe(y, mean, theta, noise, *data, dist=dist, logp=logp)


def _latent(data: Data, mean: Any, kernel: NamedKernel, theta: Any, x: Array) -> Signal:
    """mean + f, where f is sampled at the inducing points, whitened."""

    def plain(theta: Any, raw: Any, mean: Any, kinds: Any, points: Any, centres: Any) -> Any:
        f = mean + _features(kernel.symbolic(theta, x.shape[1]), points, centres) @ raw
        return f if data.n_classes else f[:, 0], 0.0

    def fused(
        values: Any,
        code: Any,
        y: Any,
        theta: Any,
        raw: Any,
        mean: Any,
        *rest: Any,
        terms: Any = None,
    ) -> Any:
        return LATENT.logp(theta, raw, mean, values, or_none(terms), code, y, *rest)

    raw = pm.Normal("f_raw", dims=("inducing", "latent"))
    places = pm.Data("x", x), pm.Data("inducing_x", data.state["inducing"])
    return Signal([theta, raw, mean, pm.Data("kinds", kernel.kinds), *places], plain, fused)
