"""The observed part of a GP's program: how it generates y, and the fast density of the same."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from uqzoo.base.arrays import Array
from uqzoo.contract.ops import Fused, observe
from uqzoo.models.gp import covariance
from uqzoo.models.gp import densities as gp_ops
from uqzoo.models.gp.kernels import NamedKernel

EXACT = Fused(gp_ops.exact_logp, 3, [covariance])
MATRIX = Fused(gp_ops.matrix_logp, 3)
SPARSE = Fused(gp_ops.sparse_logp, 3, [covariance])
CLASSES = Fused(gp_ops.class_logp, 3, [covariance])


def _marginal(mean: Any, matrix: Any, noise: Any) -> Any:
    return pm.MvNormal.dist(mean, cov=matrix + pt.diag(noise + gp_ops.JITTER * pt.diag(matrix)))


def _features(function: Any, x: Any, inducing: Any) -> Any:
    own = function(inducing)
    lower = pt.linalg.cholesky(own + pt.diag(gp_ops.INDUCING_JITTER * pt.diag(own)))
    return pt.linalg.solve_triangular(lower, function(inducing, x), lower=True).T


def observe_matrix(y: Array, mean: Any, matrix: Any, noise: Any) -> None:
    """y ~ N(mean, matrix + diag(noise))."""
    observe(
        y, mean, matrix, noise, dist=_marginal, logp=lambda v, m, k, s: MATRIX.logp(k, v - m, s)
    )


def observe_exact(
    y: Array, mean: Any, kernel: NamedKernel, theta: Any, x: Array, noise: Any
) -> None:
    """y ~ N(mean, k(x, x) + diag(noise))."""

    def dist(mean: Any, theta: Any, noise: Any, kinds: Any, points: Any) -> Any:
        return _marginal(mean, kernel.symbolic(theta, x.shape[1])(points), noise)

    def logp(value: Any, mean: Any, theta: Any, *rest: Any) -> Any:
        return EXACT.logp(theta, value - mean, *rest)

    observe(
        y, mean, theta, noise, pm.Data("kinds", kernel.kinds), pm.Data("x", x), dist=dist, logp=logp
    )


def observe_sparse(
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


def observe_latent_classes(
    y: Array, mean: Any, kernel: NamedKernel, theta: Any, x: Array, raw: Any, inducing: Array
) -> None:
    """Classes with logits mean + f, where `raw` is f at the inducing points, whitened."""

    def dist(theta: Any, raw: Any, mean: Any, kinds: Any, points: Any, centres: Any) -> Any:
        logits = mean + _features(kernel.symbolic(theta, x.shape[1]), points, centres) @ raw
        padded = pt.concatenate([pt.zeros_like(logits[:, :1]), logits], axis=1)
        return pm.Categorical.dist(logit_p=padded[:, -pt.maximum(raw.shape[1], 2) :])

    data = pm.Data("kinds", kernel.kinds), pm.Data("x", x), pm.Data("inducing_x", inducing)
    observe(
        y, theta, raw, mean, *data, dist=dist, logp=lambda value, *rest: CLASSES.logp(*rest, value)
    )
