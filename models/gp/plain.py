"""A GP's solvers in plain PyMC operations. `solvers` has their compiled densities."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph

from uqzoo.base.arrays import Array
from uqzoo.contract.form import constant, textbook
from uqzoo.data.rows import Data
from uqzoo.families.gaussian import variance
from uqzoo.families.shared.base import Variables
from uqzoo.models.gp.densities import INDUCING_JITTER, JITTER
from uqzoo.models.gp.kernels import NamedKernel
from uqzoo.models.gp.neighbours import search_of
from uqzoo.models.gp.state import State


def with_noise(matrix: Any, noise: Any) -> Any:
    """The covariance of y, from that of f and the variance of each row's noise."""
    return matrix + pt.diag(noise + JITTER * pt.diag(matrix))


def features(function: Any, x: Any, inducing: Any) -> Any:
    """k(x, inducing) L⁻ᵀ, where L is the Cholesky factor of the inducing points' covariance."""
    own = function(inducing)
    lower = pt.linalg.cholesky(own + pt.diag(INDUCING_JITTER * pt.diag(own)))
    return pt.linalg.solve_triangular(lower, function(inducing, x), lower=True).T


def effect_covariance(sds: Any, levels: Any) -> Any:
    """The covariance that random effects give the rows. `levels` is effects x rows."""
    same_level = pt.eq(levels[:, :, None], levels[:, None])
    return (sds[:, None, None] ** 2 * same_level).sum(axis=0)


def fitc_parts(function: Any, x: Any, inducing: Any, noise: Any) -> tuple[Any, Any]:
    """V and λ, where FITC's covariance of y is VVᵀ + diag(λ)."""
    shared = features(function, x, inducing)
    return shared, noise + pt.maximum(function(x, diag=True) - (shared**2).sum(axis=1), 0)


def fitc(mean: Any, shared: Any, own: Any) -> Any:
    """The distribution of y, from `fitc_parts`."""
    weights = pm.Normal.dist(size=shared.shape[1:])
    return pm.Normal.dist(mean + shared @ weights, pt.sqrt(own))


def vecchia(mean: Any, covariance: Any, sets: Any) -> Any:
    """The distribution of y, where each row depends only on its neighbours."""
    size = sets.shape[1]
    present = (sets[:, :, None] >= 0) & (sets[:, None, :] >= 0)
    blocks = pt.where(present, covariance[sets[:, :, None], sets[:, None, :]], pt.eye(size))
    b = pt.linalg.solve(blocks, pt.eye(size)[-1], b_ndim=1)
    root = pt.zeros_like(covariance)[sets[:, -1, None], sets].inc(b / pt.sqrt(b[:, -1, None]))
    return pm.MvNormal.dist(mean, tau=root.T @ root)


def observe_matrix(mean: Any, matrix: Any, noise: Any) -> None:
    """y ~ N(mean, matrix + diag(noise))."""
    covariance = with_noise(matrix, noise)
    textbook().note_moments(mean, covariance)
    textbook().observe(pm.MvNormal.dist(mean, cov=covariance))


def observe_marginal(data: Data, mean: Any, kernel: NamedKernel, p: Variables) -> None:
    """Observe y with f integrated out. Only the exact solver's density holds rows² numbers."""
    rows = textbook().rows
    state = State.read(data.state)
    x = kernel.inputs(data, rows.x)
    theta = kernel.theta(data, p)
    inputs = data.x.shape[1]
    function = kernel.symbolic(theta, inputs)
    noise = variance(data, p) + pt.zeros_like(mean)
    if data.schema.effects:
        effects = effect_covariance(p["effect_sd"], rows.levels.T)
        observe_matrix(mean, function(x) + effects, noise)
    elif state.metric is not None:
        textbook().note_moments(mean, with_noise(function(x), noise))
        sets = search_of(data, kernel.inputs(data, data.x)).sets
        _observe_vecchia(mean, lambda t: kernel.symbolic(t, inputs), theta, x, noise, sets)
    elif state.inducing is None:
        observe_matrix(mean, function(x), noise)
    else:
        shared, own = fitc_parts(function, x, constant("inducing_x", state.inducing), noise)
        textbook().note_moments(mean, shared @ shared.T + pt.diag(own))
        y = pm.CustomDist.dist(
            mean,
            shared,
            own,
            dist=lambda *given: fitc(*given[:-1]),
            logp=_fitc_logp,
            signature="(n),(n,m),(n)->(n)",
            class_name="FITC",
        )
        textbook().observe(y)


def _fitc_logp(y: Any, mean: Any, shared: Any, own: Any) -> Any:
    """By Woodbury's identity."""
    sd = pt.sqrt(own)
    scaled = shared / sd[:, None]
    scores = (y - mean) / sd
    lower = pt.linalg.cholesky(pt.eye(shared.shape[1]) + scaled.T @ scaled)
    explained = pt.linalg.solve_triangular(lower, scores @ scaled, lower=True)
    independent = pm.logp(pm.Normal.dist(mean, sd), y).sum()
    return independent + (explained**2).sum() / 2 - pt.log(pt.diag(lower)).sum()


def _observe_vecchia(mean: Any, kernel: Any, theta: Any, x: Any, noise: Any, sets: Array) -> None:
    """`kernel` makes a covariance function of `theta`. A row of `sets` ends in the row itself."""
    present = sets >= 0

    def dist(mean: Any, theta: Any, x: Any, noise: Any, size: Any) -> Any:
        return vecchia(mean, with_noise(kernel(theta)(x), noise), pt.constant(sets))

    def logp(y: Any, mean: Any, theta: Any, x: Any, noise: Any) -> Any:
        points = pt.dmatrix()
        blocks = vectorize_graph(kernel(theta)(points), {points: x[sets]})
        identity = np.eye(sets.shape[1])
        blocks = blocks * (1 + JITTER * identity) + noise[sets][:, None] * identity
        mask = pt.constant(present)
        lower = pt.linalg.cholesky(pt.where(mask[:, :, None] & mask[:, None], blocks, identity))
        residuals = (y - mean)[sets] * present
        scores = pt.linalg.solve_triangular(lower, residuals, lower=True, b_ndim=1)
        return (pm.logp(pm.Normal.dist(), scores[:, -1]) - pt.log(lower[:, -1, -1])).sum()

    signature = "(n),(terms,parameters),(n,inputs),(n)->(n)"
    textbook().observe(
        pm.CustomDist.dist(
            mean, theta, x, noise, dist=dist, logp=logp, signature=signature, class_name="Vecchia"
        )
    )
