"""NUTS with a fixed diagonal metric, for a posterior whose scales have already been learnt.

nutpie always starts its own adaptation afresh, which takes longer than such a run. This is the
multinomial form (Hoffman and Gelman, 2014; Betancourt, 2017), built leaf by leaf without recursion.

The metric is given as `steps`, a leapfrog step size for each coordinate, with unit momenta. That is
the same as one step size with a mass matrix proportional to diag(1 / steps²).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, call
from uqzoo.native.elementary import kernel

#: The rows of a state.
_POINT, _MOMENTUM, _GRADIENT = range(3)
#: The error in the energy at which a trajectory counts as divergent.
_DIVERGENT = 1000.0
#: The largest rotation in one step, in radians. Three of them still stop short of a full turn.
_MOST_ROTATION = 1.3


@dataclass(frozen=True, kw_only=True)
class Options:
    """The settings of one chain.

    A finite `trajectory_length` says that the density is nearly a standard normal, and that no
    trajectory need be longer.
    """

    tune: int
    draws: int
    max_depth: int
    target_accept: float
    trajectory_length: float = np.inf


class _Stats(NamedTuple):
    """A draw's statistics, by ArviZ's names."""

    lp: float
    energy: float
    acceptance_rate: float
    n_steps: int
    tree_depth: int
    diverging: bool
    reached_max_treedepth: bool


def run(
    density: Callback,
    start: Array,
    steps: Array,
    options: Options,
    rng: np.random.Generator,
    tick: Callable[[], None],
) -> tuple[Array, dict[str, Array]]:
    """One chain's points and statistics. Tuning changes only one factor on all the `steps`."""
    logp, gradient = density(start)
    state = np.array([start, np.zeros(len(start)), gradient])
    near_normal = bool(np.isfinite(options.trajectory_length))

    def draw(factor: float, depth: int) -> _Stats:
        nonlocal logp
        rng.standard_normal(out=state[_MOMENTUM])
        found = transition(density.table, state, logp, steps * factor, depth, near_normal, rng)
        stats = _Stats(*found)
        logp = stats.lp
        tick()
        return stats

    # Robbins-Monro on the log of the factor, which is then averaged over the second half.
    log_factors = [0.0]
    largest = np.log(_MOST_ROTATION / steps[0]) if near_normal else np.inf
    for number in range(options.tune):
        accepted = draw(np.exp(log_factors[-1]), options.max_depth).acceptance_rate
        change = 2 * (accepted - options.target_accept) / np.sqrt(number + 2)
        log_factors.append(min(log_factors[-1] + change, largest))
    tuned = np.exp(np.mean(log_factors[len(log_factors) // 2 :]))

    factors = tuned * rng.uniform(0.9, 1.1, options.draws)  # jitter breaks up periodic orbits
    step_size = np.sqrt(np.mean(steps**2))
    leapfrogs = options.trajectory_length / step_size / factors.mean()
    depth = int(min(options.max_depth, max(np.ceil(np.log2(leapfrogs + 1)), 2)))
    points = np.empty((options.draws, len(start)))
    drawn = []
    for number, factor in enumerate(factors):
        drawn.append(draw(factor, depth))
        points[number] = state[_POINT]
    stats = {name: np.array([getattr(each, name) for each in drawn]) for name in _Stats._fields}
    return points, stats | {"step_size": factors * step_size}


@kernel
def _leapfrog(
    table: int, state: Array, steps: Array, sign: float, near_normal: bool
) -> tuple[float, float]:
    """One leapfrog step, in place. Returns the log density and the energy.

    If `near_normal`, the motion under a standard normal is followed exactly, as a rotation, and
    only the rest of the gradient changes the momentum (split HMC: Shahbaba and others, 2014). All
    steps are then equal.
    """
    point = state[_POINT]
    momentum = state[_MOMENTUM]
    gradient = state[_GRADIENT]
    cosine, sine = (np.cos(steps[0]), sign * np.sin(steps[0])) if near_normal else (1.0, 0.0)
    for i in range(len(point)):
        kicked = momentum[i] + sign * steps[i] / 2 * (gradient[i] + near_normal * point[i])
        momentum[i] = cosine * kicked - sine * point[i]
        point[i] = cosine * point[i] + (sine if near_normal else sign * steps[i]) * kicked
    logp = call(table, point, gradient)
    kinetic = 0.0
    for i in range(len(point)):
        momentum[i] += sign * steps[i] / 2 * (gradient[i] + near_normal * point[i])
        kinetic += momentum[i] ** 2 / 2
    return logp, kinetic - logp


@kernel
def _is_u_turn(first: Array, last: Array, steps: Array, sign: float) -> bool:
    """Whether either end of a trajectory has begun to come back towards the other."""
    at_first = at_last = 0.0
    for i in range(len(steps)):
        displacement = sign * (last[_POINT, i] - first[_POINT, i]) / steps[i]
        at_first += displacement * first[_MOMENTUM, i]
        at_last += displacement * last[_MOMENTUM, i]
    return at_first < 0 or at_last < 0


@kernel
def _copy(target: Array, source: Array) -> None:
    for k in range(3):
        for i in range(source.shape[1]):
            target[k, i] = source[k, i]


@kernel
def _ends_subtree(
    leaf: int, level: int, edge: Array, first: Array, middle: Array, steps: Array, sign: float
) -> bool:
    """Whether this leaf shows a U-turn in its subtree of 2 ** (level + 1) leaves.

    As in Stan, each half is also checked together with the nearest leaf of the other, since a turn
    can hide between them. `first` and `middle` keep the two ends of the first half.
    """
    half = 1 << level
    place = leaf % (2 * half)
    if place == 0:
        _copy(first, edge)
    if place == half - 1:
        _copy(middle, edge)
    if place == half and _is_u_turn(first, edge, steps, sign):
        return True
    if place == 2 * half - 1:
        return _is_u_turn(first, edge, steps, sign) or _is_u_turn(middle, edge, steps, sign)
    return False


@kernel
def transition(
    table: int,
    state: Array,
    logp: float,
    steps: Array,
    max_depth: int,
    near_normal: bool,
    rng: np.random.Generator,
) -> tuple[float, float, float, int, int, bool, bool]:
    """Replace `state`, which has a fresh momentum, by the next draw. Returns its `_Stats`."""
    initial_energy = -logp
    for momentum in state[_MOMENTUM]:
        initial_energy += momentum * momentum / 2
    energy = initial_energy
    work = np.empty((2 * max_depth + 4, 3, len(steps)))
    ends = work[:2]
    proposal = work[2]
    joint = work[3]
    first_leaves = work[4 : 4 + max_depth]
    middle_leaves = work[4 + max_depth :]
    _copy(ends[0], state)
    _copy(ends[1], state)
    log_weight = 0.0
    accepted = 0.0
    leapfrogs = 0
    depth = 0
    diverged = False
    stopped = False
    while depth < max_depth and not stopped:
        side = int(rng.random() < 0.5)
        edge = ends[side]
        sign = 2.0 * side - 1
        _copy(joint, edge)
        turned_at_joint = False
        subtree_log_weight = -np.inf
        proposal_stats = (logp, energy)
        for leaf in range(1 << depth):
            leaf_logp, leaf_energy = _leapfrog(table, edge, steps, sign, near_normal)
            leaf_log_weight = initial_energy - leaf_energy
            leapfrogs += 1
            if not abs(leaf_log_weight) < _DIVERGENT:
                diverged = stopped = True
                break
            accepted += np.exp(min(leaf_log_weight, 0.0))
            subtree_log_weight = np.logaddexp(subtree_log_weight, leaf_log_weight)
            if np.log(rng.random()) < leaf_log_weight - subtree_log_weight:
                _copy(proposal, edge)
                proposal_stats = (leaf_logp, leaf_energy)
            if leaf == 0:
                turned_at_joint = _is_u_turn(ends[1 - side], edge, steps, sign)
            for level in range(depth):
                if _ends_subtree(
                    leaf, level, edge, first_leaves[level], middle_leaves[level], steps, sign
                ):
                    stopped = True
            if stopped:
                break
        if not stopped:
            # Biased progressive sampling, which favours the new half of the trajectory.
            if np.log(rng.random()) < subtree_log_weight - log_weight:
                _copy(state, proposal)
                logp, energy = proposal_stats
            log_weight = np.logaddexp(log_weight, subtree_log_weight)
            depth += 1
            stopped = turned_at_joint or _is_u_turn(joint, edge, steps, sign)
            stopped = stopped or _is_u_turn(ends[0], ends[1], steps, 1.0)
    return logp, energy, accepted / leapfrogs, leapfrogs, depth, diverged, not stopped
