"""Warming up a chain among very many parameters, and learning a diagonal metric for them.

Adam goes towards a mode, and microcanonical Langevin Monte Carlo (Robnik, De Luca, Silverstein and
Seljak, 2023) then spreads into the typical set, as Sommer and others (2025) do for networks. It has
no Metropolis test, so nothing here is kept as a draw. nutpie has such a sampler, but its step size
does not follow the energy error, and it takes its metric from the draws, which here never settle.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.contract.plan import WarmUp
from uqzoo.inference.density.callback import Callback, call
from uqzoo.inference.density.log_density import Density
from uqzoo.native.elementary import kernel

#: The variance of the energy error for each parameter, at the first round and at the last.
_ERRORS = (0.1, 0.01)
#: The steps of Adam that even the shortest warm-up takes.
_FIRST_ADAM_STEPS = 400
_ADAM_RATE = 0.02
#: The entries of `adaptation`: the step size, and the two running sums that set it.
_STEP_SIZE, _ERROR_SUM, _WEIGHT_SUM = range(3)


@dataclass(frozen=True)
class Warmer:
    """A density's cheaper forms, the coordinates that are `held` still at first, and the `plan`."""

    cheaper: Callback
    minibatch: Callback
    held: Array
    plan: WarmUp

    @classmethod
    def of(cls, density: Density, plan: WarmUp) -> Self:
        """The warm-up that a plan asks for."""
        held = np.zeros(density.size, bool)
        for name in density.where.keys() & plan.held:
            held[density.where[name]] = True
        cheaper = density.given(plan.cheaper_data) if plan.cheaper_data else density.callback
        minibatch = density.given(plan.minibatch_data) if plan.minibatches > 1 else cheaper
        return cls(cheaper, minibatch, held, plan)

    def __call__(
        self, start: Array, rounds: int, rng: np.random.Generator, tick: Callable[[int], None]
    ) -> tuple[Array, Array]:
        """A point after `rounds`, and a leapfrog step size for each parameter.

        Each round is reported to `tick`: half of them during Adam's climb, if that is long.
        """
        climbed = rounds // 2 if self.plan.adam_steps else 0
        point, mean_squares = self._climb(start, rounds, max(climbed, 1), lambda: tick(climbed > 0))
        size = len(start)
        velocity = rng.standard_normal(size)
        velocity /= np.linalg.norm(velocity)
        adaptation = np.array([0.01, 0.0, 0.0])
        scales = _scales(mean_squares)
        gradient = np.empty(size)
        logp = np.nan
        if rounds:
            logp, gradient = self.cheaper(point)
        for number, error in enumerate(np.geomspace(*_ERRORS, rounds)):
            moving = ~self.held | (number >= rounds // 2)
            kicks = rng.random((self.plan.langevin_steps, size), np.float32)
            state = point, gradient, velocity, mean_squares, adaptation
            logp = _langevin_round(self.cheaper.table, logp, *state, scales * moving, error, kicks)
            scales = _scales(mean_squares)
            tick(number % 2 == 0 or not climbed)
        return point, scales * adaptation[_STEP_SIZE] / np.sqrt(size)

    def _climb(
        self, start: Array, rounds: int, stretches: int, tick: Callable[[], None]
    ) -> tuple[Array, Array]:
        """Where Adam ends, and the curvature there, as far as minibatches' gradients show it.

        Their noise dies away with the rate, which falls to zero over the steps of the rounds.
        """
        later = rounds * self.plan.adam_steps
        rates = _ADAM_RATE * np.r_[np.ones(_FIRST_ADAM_STEPS), np.linspace(1, 0, later)]
        point = start.copy()
        last_finite = start.copy()
        mean, mean_square = np.zeros((2, len(start)))
        moving = np.where(self.held, 0.0, 1.0)
        done = 0
        for some in np.array_split(rates, stretches):
            _adam(self.minibatch.table, point, last_finite, mean, mean_square, moving, some, done)
            done += len(some)
            tick()
        # With k minibatches, a gradient's variance is k - 1 times the Fisher information.
        parts = self.plan.minibatches
        return last_finite, mean_square * (parts - 1) / parts**2


def _scales(mean_squares: Array) -> Array:
    """The parameters' relative scales, from their mean squared gradients.

    A scale is the inverse fourth root: half way, in logs, to the one that would suit an independent
    Gaussian. The stiffest tenth, which would set the step for all, go the whole way.
    """
    stiffest = (len(mean_squares) - 1) * 9 // 10
    stiff = np.maximum(mean_squares, np.partition(mean_squares, stiffest)[stiffest])
    scales = 1 / np.sqrt(np.sqrt((1 + mean_squares) * (1 + stiff)))
    return np.asarray(scales / np.sqrt(scales @ scales / len(scales)))


@kernel
def _adam(
    table: int,
    point: Array,
    last_finite: Array,
    mean: Array,
    mean_square: Array,
    moving: Array,
    rates: Array,
    done: int,
) -> None:
    """A step in place for each of the `rates`. One that meets no density is taken half way back."""
    gradient = np.empty(len(point))
    for number in range(len(rates)):
        total = call(table, point, gradient)
        for i in range(len(point)):
            total += gradient[i]
        if not abs(total) < np.inf:
            for i in range(len(point)):
                point[i] = (point[i] + last_finite[i]) / 2
            continue
        step = float(done + number + 1)
        step_size = rates[number] / (1 - 0.9**step)
        bias_correction = 1 / (1 - 0.99**step)
        for i in range(len(point)):
            last_finite[i] = point[i]
            mean[i] += 0.1 * (gradient[i] - mean[i])
            mean_square[i] += 0.01 * (gradient[i] ** 2 - mean_square[i])
        for i in range(len(point)):
            root = np.sqrt(bias_correction * mean_square[i]) + 1e-8
            point[i] += moving[i] * step_size * mean[i] / root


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
    logp: float,
    point: Array,
    gradient: Array,
    velocity: Array,
    mean_squares: Array,
    adaptation: Array,
    scales: Array,
    target_error: float,
    kicks: Array,
) -> float:
    """A step in place for each row of uniform `kicks`. Returns the log density at the end.

    The mean squared gradients and the step size are updated too.
    """
    size = len(point)
    new_gradient = np.empty(size)
    new_point = np.empty(size)
    new_velocity = np.empty(size)
    for number in range(len(kicks)):
        step = adaptation[_STEP_SIZE]
        for i in range(size):
            new_velocity[i] = velocity[i]
        error = logp + _update_velocity(new_velocity, gradient, scales, step / 2)
        for i in range(size):
            new_point[i] = point[i] + step * scales[i] * new_velocity[i]
        new_logp = call(table, new_point, new_gradient)
        error += _update_velocity(new_velocity, new_gradient, scales, step / 2) - new_logp
        if not abs(error) < 100 * size:  # a divergence: turn back, with a smaller step
            adaptation[_STEP_SIZE] *= 0.8
            for i in range(size):
                velocity[i] = -velocity[i]
            continue
        logp = new_logp
        squared_norm = 0.0
        refreshment = np.sqrt(12 * np.expm1(min(2 * step / np.sqrt(size), 9)) / size)
        for i in range(size):
            velocity[i] = new_velocity[i] + refreshment * (kicks[number, i] - 0.5)
            squared_norm += velocity[i] ** 2
        shrink = 1 / np.sqrt(squared_norm)
        for i in range(size):
            point[i] = new_point[i]
            gradient[i] = new_gradient[i]
            mean_squares[i] += 0.005 * (new_gradient[i] ** 2 - mean_squares[i])
            velocity[i] *= shrink
        # The error's variance grows as the sixth power of the step. Freak errors count for less.
        excess = error**2 / (size * target_error) + 1e-8
        weight = np.exp(-0.5 * (np.log(excess) / 9) ** 2)
        adaptation[_ERROR_SUM] = 0.98 * adaptation[_ERROR_SUM] + weight * excess / step**6
        adaptation[_WEIGHT_SUM] = 0.98 * adaptation[_WEIGHT_SUM] + weight
        adaptation[_STEP_SIZE] = min(
            (adaptation[_WEIGHT_SUM] / adaptation[_ERROR_SUM]) ** (1 / 6), np.sqrt(size)
        )
    return logp
