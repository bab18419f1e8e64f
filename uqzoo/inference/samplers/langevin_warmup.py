"""Warming up a chain among very many parameters, and learning a diagonal metric for them.

Adam goes towards a mode, and microcanonical Langevin Monte Carlo (Robnik, De Luca, Silverstein and
Seljak, 2023) then spreads into the typical set, as Sommer and others (2025) do for networks. It has
no Metropolis test, so nothing here is kept as a draw. nutpie has such a sampler, but its step size
does not follow the energy error, and it takes its metric from the draws, which here never settle.
"""

from collections.abc import Callable

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, call
from uqzoo.native.elementary import kernel

#: The steps between two updates of the scales.
ROUND = 100
#: The variance of the energy error for each parameter, at the first round and at the last.
_ERRORS = (0.1, 0.01)
_ADAM_STEPS = 400
#: The entries of `adaptation`: the step size, and the two running sums that set it.
_STEP_SIZE, _ERROR_SUM, _WEIGHT_SUM = range(3)


def warm_up(
    density: Callback,
    start: Array,
    held: Array,
    rounds: int,
    rng: np.random.Generator,
    tick: Callable[[], None],
) -> tuple[Array, Array]:
    """A point after `rounds`, and a leapfrog step size for each parameter.

    A parameter's scale is the inverse fourth root of its mean squared gradient: half way, in logs,
    to the one that would suit an independent Gaussian. The stiffest tenth, which would set the step
    for all, go the whole way. Those marked `held` stay still for the first half.
    """
    point = start.copy()
    size = len(start)
    _adam(density.table, point, ~held, _ADAM_STEPS)
    velocity = rng.standard_normal(size)
    mean_squares = np.zeros(size)
    scales = np.ones(size)
    velocity /= np.linalg.norm(velocity)
    adaptation = np.array([0.01, 0.0, 0.0])
    for number, error in enumerate(np.geomspace(*_ERRORS, rounds)):
        moving = ~held | (number >= rounds // 2)
        _langevin_round(
            density.table, point, velocity, scales * moving, mean_squares, adaptation, error, rng
        )
        stiff = np.maximum(mean_squares, np.quantile(mean_squares, 0.9))
        scales = ((1 + mean_squares) * (1 + stiff)) ** -0.25
        scales /= np.sqrt(np.mean(scales**2))
        tick()
    return point, scales * adaptation[_STEP_SIZE] / np.sqrt(size)


@kernel
def _adam(table: int, point: Array, moving: Array, steps: int) -> None:
    gradient = np.empty(len(point))
    last_finite = point.copy()
    mean = np.zeros(len(point))
    mean_square = np.zeros(len(point))
    rate = 0.02
    for step in range(1, steps + 1):
        if not np.isfinite(call(table, point, gradient) + gradient.sum()):
            point[:] = last_finite
            rate = rate / 2
            continue
        step_size = rate / (1 - 0.9**step)
        bias_correction = 1 / (1 - 0.99**step)
        for i in range(len(point)):
            last_finite[i] = point[i]
            mean[i] += 0.1 * (gradient[i] - mean[i])
            mean_square[i] += 0.01 * (gradient[i] ** 2 - mean_square[i])
            point[i] += (
                moving[i] * step_size * mean[i] / (np.sqrt(bias_correction * mean_square[i]) + 1e-8)
            )
    point[:] = last_finite


@kernel
def _update_velocity(velocity: Array, gradient: Array, scales: Array, step: float) -> float:
    """Turn the unit velocity towards the gradient. Returns the change in kinetic energy."""
    norm = 1e-300
    along = 0.0
    others = max(len(velocity) - 1, 1)
    for i in range(len(velocity)):
        norm += (gradient[i] * scales[i]) ** 2
        along += gradient[i] * scales[i] * velocity[i]
    norm = np.sqrt(norm)
    along = along / norm
    delta = step * norm / others
    zeta = np.exp(-delta)
    normaliser = 1 + along + (1 - along) * zeta**2
    pull = (1 - zeta) * (1 + zeta + along * (1 - zeta)) / norm
    for i in range(len(velocity)):
        velocity[i] = (pull * gradient[i] * scales[i] + 2 * zeta * velocity[i]) / normaliser
    return float(others * (delta + np.log(normaliser / 2)))


@kernel
def _langevin_round(
    table: int,
    point: Array,
    velocity: Array,
    scales: Array,
    mean_squares: Array,
    adaptation: Array,
    target_error: float,
    rng: np.random.Generator,
) -> None:
    """A round of steps in place, which updates the mean squared gradients and the step size."""
    size = len(point)
    gradient = np.empty(size)
    new_gradient = np.empty(size)
    new_point = np.empty(size)
    new_velocity = np.empty(size)
    logp = call(table, point, gradient)
    for _ in range(ROUND):
        step = adaptation[_STEP_SIZE]
        new_velocity[:] = velocity
        error = logp + _update_velocity(new_velocity, gradient, scales, step / 2)
        for i in range(size):
            new_point[i] = point[i] + step * scales[i] * new_velocity[i]
        new_logp = call(table, new_point, new_gradient)
        error += _update_velocity(new_velocity, new_gradient, scales, step / 2) - new_logp
        if not abs(error) < 100 * size:  # a divergence: turn back, with a smaller step
            adaptation[_STEP_SIZE] *= 0.8
            velocity *= -1.0
            continue
        logp = new_logp
        squared_norm = 0.0
        refreshment = np.sqrt(12 * np.expm1(min(2 * step / np.sqrt(size), 9)) / size)
        for i in range(size):
            velocity[i] = new_velocity[i] + refreshment * (rng.random() - 0.5)
        for i in range(size):
            point[i] = new_point[i]
            gradient[i] = new_gradient[i]
            mean_squares[i] += 0.005 * (new_gradient[i] ** 2 - mean_squares[i])
            squared_norm += velocity[i] ** 2
        velocity *= 1 / np.sqrt(squared_norm)
        # The error's variance grows as the sixth power of the step. Freak errors count for less.
        excess = error**2 / (size * target_error) + 1e-8
        weight = np.exp(-0.5 * (np.log(excess) / 9) ** 2)
        adaptation[_ERROR_SUM] = 0.98 * adaptation[_ERROR_SUM] + weight * excess / step**6
        adaptation[_WEIGHT_SUM] = 0.98 * adaptation[_WEIGHT_SUM] + weight
        adaptation[_STEP_SIZE] = min(
            (adaptation[_WEIGHT_SUM] / adaptation[_ERROR_SUM]) ** (1 / 6), np.sqrt(size)
        )
