"""NUTS with steps that are given, for coordinates that have already been learnt.

nutpie always starts its own adaptation afresh, which takes longer than such a run. This is the
multinomial form (Hoffman and Gelman, 2014; Betancourt, 2017), built leaf by leaf.
"""

from collections.abc import Callable

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, call
from uqzoo.native.elementary import kernel

_STATS = ("lp", "energy", "acceptance_rate", "n_steps", "tree_depth")
_FLAGS = ("diverging", "reached_max_treedepth")
_POINT, _MOMENTUM, _GRADIENT = range(3)
_DIVERGENT = 1000.0
#: The longest rotation, in radians. Three of them still stop short of a full turn.
_MOST_TURN = 1.3


def run(
    density: Callback,
    start: Array,
    steps: Array,
    lengths: tuple[int, int, int],
    target_accept: float,
    rng: np.random.Generator,
    tick: Callable[[], None],
    span: float = np.inf,
) -> tuple[Array, dict[str, Array]]:
    """Points and statistics, for `lengths` of tuning, of draws and of the deepest tree.

    Tuning changes only one factor on all the `steps`. A finite `span` says that the density is
    nearly a standard normal, and that a tree of that length is long enough.
    """
    tune, draws, depth = lengths
    value, gradient = density(start)
    state = np.array([start, 0 * start, gradient])
    logs = [0.0]
    points = np.empty((draws, len(start)))
    table = np.empty((draws, len(_STATS) + len(_FLAGS)))
    normal = bool(np.isfinite(span))
    most = np.log(_MOST_TURN / steps[0]) if normal else np.inf
    for number in range(tune):
        stats = _draw(density.table, state, value, steps * np.exp(logs[-1]), depth, normal, rng)
        value = stats[0]
        logs.append(min(logs[-1] + 2 * (stats[2] - target_accept) / np.sqrt(number + 2), most))
        tick()
    factors = np.exp(np.mean(logs[len(logs) // 2 :])) * rng.uniform(0.9, 1.1, draws)
    size = np.sqrt(np.mean(steps**2))
    depth = int(min(depth, max(np.ceil(np.log2(span / size / factors.mean() + 1)), 2)))
    for number, factor in enumerate(factors):
        table[number] = _draw(density.table, state, value, steps * factor, depth, normal, rng)
        value = table[number, 0]
        points[number] = state[_POINT]
        tick()
    found = dict(zip(_STATS + _FLAGS, table.T, strict=True))
    found |= {name: found[name].astype(bool) for name in _FLAGS}
    found |= {name: found[name].astype(np.int64) for name in _STATS[-2:]}
    return points, found | {"step_size": factors * size}


@kernel
def _leap(table: int, state: Array, steps: Array, sign: float, normal: bool) -> tuple[float, float]:
    """One step in place. Returns the log density and the energy.

    If `normal`, the motion under a standard normal is followed exactly, as a rotation, and only
    the rest of the gradient kicks (Shahbaba and others, 2014). All steps are then equal.
    """
    point = state[_POINT]
    momentum = state[_MOMENTUM]
    gradient = state[_GRADIENT]
    cosine, sine = (np.cos(steps[0]), sign * np.sin(steps[0])) if normal else (1.0, 0.0)
    for i in range(len(point)):
        kicked = momentum[i] + sign * steps[i] / 2 * (gradient[i] + normal * point[i])
        momentum[i] = cosine * kicked - sine * point[i]
        point[i] = cosine * point[i] + (sine if normal else sign * steps[i]) * kicked
    value = call(table, point, gradient)
    kinetic = 0.0
    for i in range(len(point)):
        momentum[i] += sign * steps[i] / 2 * (gradient[i] + normal * point[i])
        kinetic += momentum[i] ** 2 / 2
    return value, kinetic - value


@kernel
def _turned(first: Array, last: Array, steps: Array, sign: float) -> bool:
    """Whether either end of a stretch has begun to come back towards the other."""
    one = other = 0.0
    for i in range(len(steps)):
        span = sign * (last[_POINT, i] - first[_POINT, i]) / steps[i]
        one += span * first[_MOMENTUM, i]
        other += span * last[_MOMENTUM, i]
    return one < 0 or other < 0


@kernel
def _copy(target: Array, source: Array) -> None:
    for k in range(3):
        for i in range(source.shape[1]):
            target[k, i] = source[k, i]


@kernel
def _draw(
    table: int,
    state: Array,
    value: float,
    steps: Array,
    deepest: int,
    normal: bool,
    rng: np.random.Generator,
) -> tuple[float, float, float, float, float, float, float]:
    """Replace `state` by the next draw, and return its statistics."""
    state[_MOMENTUM] = rng.standard_normal(len(steps))
    energy = start = (state[_MOMENTUM] ** 2).sum() / 2 - value
    work = np.empty((deepest + 3, 3, len(steps)))
    ends = work[:2]
    chosen = work[2]
    firsts = work[3:]
    _copy(ends[0], state)
    _copy(ends[1], state)
    mass = 0.0
    accepted = 0.0
    leaps = 0
    depth = 0
    diverged = False
    stopped = False
    while depth < deepest and not stopped:
        side = int(rng.random() < 0.5)
        edge = ends[side]
        sign = 2.0 * side - 1
        own = -np.inf
        offer = (value, energy)
        for leaf in range(2**depth):
            found = _leap(table, edge, steps, sign, normal)
            gain = start - found[1]
            leaps = leaps + 1
            if not abs(gain) < _DIVERGENT:
                diverged = stopped = True
                break
            accepted = accepted + np.exp(min(gain, 0.0))
            own = np.logaddexp(own, gain)
            if np.log(rng.random()) < gain - own:
                _copy(chosen, edge)
                offer = found
            for level in range(depth):  # the subtrees of 2, 4, 8 ... leaves that start or end here
                if leaf % (2 << level) == 0:
                    _copy(firsts[level], edge)
                elif (leaf + 1) % (2 << level) == 0:
                    stopped = stopped or _turned(firsts[level], edge, steps, sign)
            if stopped:
                break
        if not stopped:
            if np.log(rng.random()) < own - mass:
                _copy(state, chosen)
                value, energy = offer
            mass = np.logaddexp(mass, own)
            depth = depth + 1
            stopped = _turned(ends[0], ends[1], steps, 1.0)
    return value, energy, accepted / leaps, 1.0 * leaps, 1.0 * depth, 1.0 * diverged, 1.0 - stopped
