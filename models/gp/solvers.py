"""A GP's solvers. Each has a form that generates y, and a fast density of the same."""

from typing import Any

import numpy as np
import pymc as pm

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.contract.form import by_row, constant, is_plain
from uqzoo.contract.ops import Fused, observe
from uqzoo.data.rows import Data
from uqzoo.families.gaussian import Gaussian, variance
from uqzoo.families.shared.base import Likelihood, Signal, Variables, or_none
from uqzoo.models.gp import blocked_density, densities, plain, planning, vecchia
from uqzoo.models.gp.kernels import NamedKernel, OwnKernel
from uqzoo.models.gp.neighbours import search_of
from uqzoo.models.gp.state import State

EXACT = Fused(densities.exact_logp, 3)
BLOCKED = Fused(blocked_density.blocked_logp, 3)
MATRIX = Fused(densities.matrix_logp, 3)
SPARSE = Fused(densities.sparse_logp, 3)
NEIGHBOURS = Fused(vecchia.neighbour_logp, 3)
LATENT = Fused(densities.latent_logp, 5)
WITH_EFFECTS = Fused(densities.effects_logp, 4)


def coords(data: Data, likelihood: Likelihood) -> dict[str, Any]:
    """The program's dimensions."""
    found = {"obs": range(len(data)), "input": data.schema.features}
    if isinstance(likelihood, Gaussian):
        return found
    latents = [str(name) for name in data.schema.logits] or ["f"]
    if data.n_logits == 2:  # one function gives the second class's logit
        latents = latents[1:]
    inducing = State.read(data.state).inducing_points
    return found | {"inducing": range(len(inducing)), "latent": latents}


def observe_process(
    data: Data, mean: Any, kernel: NamedKernel | OwnKernel, likelihood: Likelihood, p: Variables
) -> None:
    """Observe y from mean + f, where f ~ GP(0, kernel), by the solver that suits the data."""
    x = kernel.inputs(data, data.x)
    state = State.read(data.state)
    if isinstance(kernel, OwnKernel):
        matrix = kernel.build(x.shape[1])(by_row("x", data, lambda rows: rows.x))
        in_kernel = pm.modelcontext(None).named_vars.keys() - p.keys()
        taken = sorted(in_kernel & {"intercept", "slope"})
        if taken:
            raise InputError(f"{taken[0]!r} names part of the mean. Rename it in the kernel.")
        if data.schema.effects:
            levels = by_row("levels", data, lambda rows: rows.levels.T.copy())
            matrix += plain.effect_covariance(p["effect_sd"], levels)
        _matrix(data.y, mean, matrix, variance(data, p))
    elif not isinstance(likelihood, Gaussian):
        likelihood.observe_signal(data, _latent(data, mean, kernel, kernel.theta(data, p), x), p)
    elif is_plain():
        plain.observe_marginal(data, mean, kernel, p)
    elif data.schema.effects:
        _with_effects(data, mean, kernel, x, p)
    elif state.metric is not None:
        sets = search_of(data, x).sets
        _vecchia(data.y, mean, kernel, kernel.theta(data, p), x, variance(data, p), sets)
    elif state.inducing is None:
        _exact(data, mean, kernel, kernel.theta(data, p), x, variance(data, p))
    else:
        _fitc(data.y, mean, kernel, kernel.theta(data, p), x, variance(data, p), state.inducing)


def _with_gradient() -> Any:
    """The switch that `Plan.without_gradient` turns off."""
    return pm.Data(planning.WITH_GRADIENT, np.ones(1))


def _marginal(mean: Any, matrix: Any, noise: Any) -> Any:
    """The distribution of y, with f integrated out."""
    return pm.MvNormal.dist(mean, cov=plain.with_noise(matrix, noise))


def _matrix(y: Array, mean: Any, matrix: Any, noise: Any) -> None:
    """y ~ N(mean, matrix + diag(noise))."""
    if is_plain():
        return plain.observe_matrix(mean, matrix, noise)

    def logp(value: Any, mean: Any, matrix: Any, noise: Any) -> Any:
        return MATRIX.logp(matrix, value - mean, noise)

    observe(y, mean, matrix, noise, dist=_marginal, logp=logp)


def _exact(data: Data, mean: Any, kernel: NamedKernel, theta: Any, x: Array, noise: Any) -> None:
    """y ~ N(mean, k(x, x) + diag(noise))."""
    # An emulated density takes too few gradients to repay compiling the blocked ones.
    is_small = len(x) <= blocked_density.MOST_ROWS
    is_blocked = is_small and kernel.is_local and not planning.is_emulated(kernel, data)

    def dist(mean: Any, theta: Any, noise: Any, kinds: Any, points: Any, *_: Any) -> Any:
        return _marginal(mean, kernel.symbolic(theta, x.shape[1])(points), noise)

    def logp(value: Any, mean: Any, theta: Any, *rest: Any) -> Any:
        return (BLOCKED if is_blocked else EXACT).logp(theta, value - mean, *rest)

    given = [pm.Data("kinds", kernel.kinds), pm.Data("x", x)]
    if not is_blocked:
        given.append(_with_gradient())
    observe(data.y, mean, theta, noise, *given, dist=dist, logp=logp)


def _with_effects(data: Data, mean: Any, kernel: NamedKernel, x: Array, p: Variables) -> None:
    """The exact GP, with random effects integrated out too."""

    def dist(
        mean: Any, theta: Any, noise: Any, sds: Any, kinds: Any, points: Any, levels: Any, _: Any
    ) -> Any:
        matrix = kernel.symbolic(theta, x.shape[1])(points) + plain.effect_covariance(sds, levels)
        return _marginal(mean, matrix, noise)

    def logp(value: Any, mean: Any, theta: Any, *rest: Any) -> Any:
        return WITH_EFFECTS.logp(theta, value - mean, *rest)

    given = pm.Data("kinds", kernel.kinds), pm.Data("x", x), pm.Data("levels", data.levels.T.copy())
    own = mean, kernel.theta(data, p), variance(data, p), p["effect_sd"]
    observe(data.y, *own, *given, _with_gradient(), dist=dist, logp=logp)


def _fitc(
    y: Array, mean: Any, kernel: NamedKernel, theta: Any, x: Array, noise: Any, inducing: Array
) -> None:
    """FITC: the covariance between different rows passes through inducing points."""

    def dist(
        mean: Any, theta: Any, noise: Any, kinds: Any, points: Any, centres: Any, _: Any
    ) -> Any:
        function = kernel.symbolic(theta, x.shape[1])
        return plain.fitc(mean, *plain.fitc_parts(function, points, centres, noise))

    def logp(value: Any, mean: Any, theta: Any, *rest: Any) -> Any:
        return SPARSE.logp(theta, value - mean, *rest)

    data = pm.Data("kinds", kernel.kinds), pm.Data("x", x), pm.Data("inducing_x", inducing)
    observe(y, mean, theta, noise, *data, _with_gradient(), dist=dist, logp=logp)


def _vecchia(
    y: Array, mean: Any, kernel: NamedKernel, theta: Any, x: Array, noise: Any, sets: Array
) -> None:
    """Vecchia: each row depends only on its neighbours. Generating y takes rows² memory."""

    def dist(mean: Any, theta: Any, noise: Any, kinds: Any, points: Any, sets: Any, _: Any) -> Any:
        whole = kernel.symbolic(theta, x.shape[1])(points)
        return plain.vecchia(mean, plain.with_noise(whole, noise), sets)

    def logp(value: Any, mean: Any, theta: Any, *rest: Any) -> Any:
        return NEIGHBOURS.logp(theta, value - mean, *rest)

    data = pm.Data("kinds", kernel.kinds), pm.Data("x", x), pm.Data("neighbours", sets)
    observe(y, mean, theta, noise, *data, _with_gradient(), dist=dist, logp=logp)


def _latent(data: Data, mean: Any, kernel: NamedKernel, theta: Any, x: Array) -> Signal:
    """mean + f, where f is sampled at the inducing points, whitened."""

    def function(theta: Any, raw: Any, mean: Any, kinds: Any, points: Any, centres: Any) -> Any:
        f = mean + plain.features(kernel.symbolic(theta, x.shape[1]), points, centres) @ raw
        return f if data.n_logits else f[:, 0], 0.0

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
    points = by_row("x", data, lambda rows: kernel.inputs(data, rows.x))
    centres = constant("inducing_x", State.read(data.state).inducing_points)
    kinds = constant("kinds", kernel.kinds)
    return Signal([theta, raw, mean, kinds, points, centres], function, fused)
