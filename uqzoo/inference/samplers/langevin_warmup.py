"""Warming up a chain among very many parameters, and learning a step for each of them.

Adam climbs, and microcanonical Langevin steps (Robnik, De Luca, Silverstein and Seljak, 2023) then
spread into the posterior, as Sommer and others (2025) do for networks. Those steps have no accept
test, so nothing here is kept as a draw. nutpie has such a sampler, but its step does not follow the
energy error, and it sets each parameter's scale from the draws, which here never settle.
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
_CLIMB = 4


def warm_up(
    density: Callback,
    start: Array,
    late: Array,
    rounds: int,
    rng: np.random.Generator,
    tick: Callable[[], None],
) -> tuple[Array, Array]:
    """A point after `rounds`, and a leapfrog step for each parameter.

    A parameter's scale is the inverse fourth root of its mean squared gradient: half way, in logs,
    to the one that would suit an independent Gaussian. The stiffest tenth, which would set the step
    for all, go the whole way. Those marked `late` stay still for the first half.
    """
    point = start.copy()
    size = len(start)
    _adam(density.table, point, ~late, ROUND * _CLIMB)
    velocity = rng.standard_normal(size)
    squares = np.zeros(size)
    scales = np.ones(size)
    velocity /= np.linalg.norm(velocity)
    pace = np.array([0.01, 0.0, 0.0])
    for number, error in enumerate(np.geomspace(*_ERRORS, rounds)):
        moving = ~late | (number >= rounds // 2)
        _drift(density.table, point, velocity, scales * moving, squares, pace, error, rng)
        stiff = np.maximum(squares, np.quantile(squares, 0.9))
        scales = ((1 + squares) * (1 + stiff)) ** -0.25
        scales /= np.sqrt(np.mean(scales**2))
        tick()
    return point, scales * pace[0] / np.sqrt(size)


@kernel
def _adam(table: int, point: Array, moving: Array, steps: int) -> None:
    gradient = np.empty(len(point))
    kept = point.copy()
    mean = np.zeros(len(point))
    square = np.zeros(len(point))
    rate = 0.02
    for step in range(1, steps + 1):
        if not np.isfinite(call(table, point, gradient) + gradient.sum()):
            point[:] = kept
            rate = rate / 2
            continue
        first = rate / (1 - 0.9**step)
        second = 1 / (1 - 0.99**step)
        for i in range(len(point)):
            kept[i] = point[i]
            mean[i] += 0.1 * (gradient[i] - mean[i])
            square[i] += 0.01 * (gradient[i] ** 2 - square[i])
            point[i] += moving[i] * first * mean[i] / (np.sqrt(second * square[i]) + 1e-8)
    point[:] = kept


@kernel
def _turn(velocity: Array, gradient: Array, scales: Array, step: float) -> float:
    """Bend the unit velocity towards the gradient. Returns the change in kinetic energy."""
    size = 1e-300
    along = 0.0
    others = max(len(velocity) - 1, 1)
    for i in range(len(velocity)):
        size += (gradient[i] * scales[i]) ** 2
        along += gradient[i] * scales[i] * velocity[i]
    size = np.sqrt(size)
    along = along / size
    reach = step * size / others
    fade = np.exp(-reach)
    length = 1 + along + (1 - along) * fade**2
    pull = (1 - fade) * (1 + fade + along * (1 - fade)) / size
    for i in range(len(velocity)):
        velocity[i] = (pull * gradient[i] * scales[i] + 2 * fade * velocity[i]) / length
    return float(others * (reach + np.log(length / 2)))


@kernel
def _drift(
    table: int,
    point: Array,
    velocity: Array,
    scales: Array,
    squares: Array,
    pace: Array,
    target: float,
    rng: np.random.Generator,
) -> None:
    """A round of steps. `pace` has their length, and the two running sums that set it."""
    size = len(point)
    gradient = np.empty(size)
    slope = np.empty(size)
    there = np.empty(size)
    bent = np.empty(size)
    value = call(table, point, gradient)
    for _ in range(ROUND):
        step = pace[0]
        bent[:] = velocity
        error = value + _turn(bent, gradient, scales, step / 2)
        for i in range(size):
            there[i] = point[i] + step * scales[i] * bent[i]
        found = call(table, there, slope)
        error += _turn(bent, slope, scales, step / 2) - found
        if not abs(error) < 100 * size:
            pace[0] *= 0.8
            velocity *= -1.0
            continue
        value = found
        length = 0.0
        stir = np.sqrt(12 * np.expm1(min(2 * step / np.sqrt(size), 9)) / size)
        for i in range(size):
            velocity[i] = bent[i] + stir * (rng.random() - 0.5)
        for i in range(size):
            point[i] = there[i]
            gradient[i] = slope[i]
            squares[i] += 0.005 * (slope[i] ** 2 - squares[i])
            length += velocity[i] ** 2
        velocity *= 1 / np.sqrt(length)
        # The error's variance grows as the sixth power of the step. Freak errors count for less.
        excess = error**2 / (size * target) + 1e-8
        trust = np.exp(-0.5 * (np.log(excess) / 9) ** 2)
        pace[1] = 0.98 * pace[1] + trust * excess / step**6
        pace[2] = 0.98 * pace[2] + trust
        pace[0] = min((pace[2] / pace[1]) ** (1 / 6), np.sqrt(size))
