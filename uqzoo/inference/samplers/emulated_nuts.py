"""NUTS on an emulator, with each of its draws accepted or refused by the program's own density.

NUTS is reversible, so its move from x to x' on the emulator q is accepted with the probability
min(1, [p(x') / q(x')] / [p(x) / q(x)]). The chain then has exactly the posterior p, whatever q is
(the surrogate transition of Liu, 2001). A draw costs one value of p, and no gradient.

The emulator is learnt in rounds. Each draws from it, and evaluates p at some of those draws and at
the loneliest draws of a tempered form, which reach out along any ridge or plateau.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from uqzoo.base.arrays import Array, spread_out
from uqzoo.base.parallel import thread_map
from uqzoo.inference.density.callback import Callback
from uqzoo.inference.emulator import Emulated, Emulator, tail_depth
from uqzoo.inference.optimisation import LogDensity
from uqzoo.inference.reparameterisation import whitening
from uqzoo.inference.reparameterisation.whitening import Affine, Identity
from uqzoo.inference.samplers import fixed_metric_nuts
from uqzoo.inference.samplers.nuts import Chains, Sampler, Tick
from uqzoo.native.elementary import kernel

#: The emulator factorises a matrix with a row for each value and slope, and at most about so many.
_MOST_OBSERVATIONS = 3600
#: Each round adds this share to the points, and no fewer than so many.
_GROWTH = 0.4
_LEAST_ADDED = 16
_MOST_ROUNDS = 12
#: Learning ends once this share of proposals would have been accepted, over two rounds.
_GOOD_ACCEPTANCE = 0.88
#: It goes on while ln(p / q) is so high at a point of some mass, which chains would seldom reach.
_MISSED = 1.0
#: Below this share, NUTS on the density itself does better.
_LEAST_ACCEPTANCE = 0.35
#: A round's draws from each chain on the emulator.
_EXPLORED = 150
#: How the step size on the emulator is tuned.
_TUNING = fixed_metric_nuts.Options(tune=16, draws=1, max_depth=6, target_accept=0.85)
#: The fewest and the most transitions on the emulator that make one proposal.
_TRANSITIONS = 3, 30
#: The draws that a chain takes to forget that it started on the emulator.
_SETTLING = 5
#: The fall in ln(p / q) at which a proposal counts as divergent.
_DIVERGENT = 1000.0
#: What `_walk` records of a transition, by ArviZ's names.
_STATISTICS = {
    "lp": float,
    "energy": float,
    "acceptance_rate": float,
    "n_steps": int,
    "tree_depth": int,
    "diverging": bool,
    "reached_max_treedepth": bool,
    "step_size": float,
}
_LEARNING = "learning the posterior's shape"


@dataclass(frozen=True)
class _Proposer:
    """NUTS on an emulator, in the whitened coordinates of `space`."""

    space: Affine
    step_size: float
    #: The number that make one proposal.
    transitions: int = 1

    def walk(self, v: Array, transitions: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The point after each of so many transitions from `v`, and its `_STATISTICS`."""
        logq, gradient = self.space.callback(v)
        state = np.array([v, np.zeros(len(v)), gradient])
        path = rng.standard_normal((transitions, len(v)))
        statistics = np.empty((transitions, len(_STATISTICS)))
        statistics[:, -1] = self.step_size * rng.uniform(0.7, 1.1, transitions)
        _walk(self.space.callback.table, state, logq, _TUNING.max_depth, rng, path, statistics)
        return path, statistics


@kernel
def _walk(
    table: int,
    state: Array,
    logq: float,
    max_depth: int,
    rng: np.random.Generator,
    path: Array,
    statistics: Array,
) -> None:
    """Replace each momentum in `path` by the point that it leads to, and fill in `statistics`."""
    size = path.shape[1]
    steps = np.empty(size)
    for number in range(len(path)):
        row = statistics[number]
        for i in range(size):
            steps[i] = row[7]
            state[1, i] = path[number, i]
        found = fixed_metric_nuts.transition(table, state, logq, steps, max_depth, False, rng)
        row[0], row[1], row[2], row[3], row[4], row[5], row[6] = found
        logq = row[0]
        for i in range(size):
            path[number, i] = state[0, i]


class EmulatedNuts:
    """Chains on `density`, whose `value` is the same without the cost of a gradient."""

    def __init__(
        self, density: LogDensity, value: Callback, sampler: Sampler, rng: np.random.Generator
    ) -> None:
        self._density = density
        self._value = value
        self._sampler = sampler
        self._rng = rng
        self._known: list[tuple[Array, float, Array]] = []
        #: Each point that a run has proposed, and ln(p / q) there.
        self._tried: list[tuple[Array, float]] = []

    def learn(self, space: Affine, starts: Sequence[Array]) -> bool:
        """Learn from up to `tune` gradients a chain, and say whether the emulator will serve.

        `space` is whitened by the curvature at a mode, and the `starts` are in it.
        """
        size = len(starts[0])
        most = min(self._sampler.tune * len(starts), _MOST_OBSERVATIONS // (size + 1))
        self._whitened = space
        self._step_size = 0.5
        self._ends = [space.forward(start)[0] for start in starts]
        scattered = self._rng.standard_normal((2 * size + 4, size)) @ space.root.T
        with self._sampler.progress.stage(_LEARNING) as step:
            begun = np.array(self._ends)
            logp = self._evaluate(np.vstack([begun, space.centre, space.centre + scattered]), step)
            if len(self._known) < 2 * size:
                return False
            shares: list[float] = []
            while not shares or most - len(self._known) >= _LEAST_ADDED:
                added = max(int(_GROWTH * len(self._known)), _LEAST_ADDED)
                share, has_missed = self._round(min(added, most - len(self._known)), step)
                shares.append(share)
                is_good = len(shares) >= 3 and np.mean(shares[-2:]) >= _GOOD_ACCEPTANCE
                if (is_good and not has_missed) or len(shares) == _MOST_ROUNDS:
                    break
            self._proposer = self._tuned_proposer()
        # Nothing checked the walks on the emulator, which may all have left one mode for another.
        # So each chain goes back to its start, and r-hat can still see that there are two.
        self._ends = list(np.where(np.isfinite(logp[: len(begun), None]), begun, self._ends))
        return shares[-1] >= _LEAST_ACCEPTANCE

    def run(self, draws: int, action: str) -> Chains:
        """So many more draws of each chain, in the program's own coordinates."""
        sampler = replace(self._sampler, tune=_SETTLING, draws=draws)
        tried: dict[int, list[tuple[Array, float]]] = {}
        chain = partial(self._chain, draws, tried)
        chains = sampler.in_parallel(chain, self._ends, self._rng, action)
        self._tried = [pair for seed in sorted(tried) for pair in tried[seed]]
        self._ends = list(chains.points[:, -1])
        return chains

    def forked(self, rng: np.random.Generator) -> Self:
        """A copy that can be continued, and leaves this as it is."""
        fork = copy.copy(self)
        vars(fork).update(_rng=rng, _known=list(self._known))
        return fork

    def learn_from_errors(self) -> None:
        """Mend the emulator where the last run found it furthest out."""
        points, ratios = map(np.array, zip(*self._tried, strict=True))
        errors = ratios - np.median(ratios)
        # Where the emulator is too low a chain sticks, which costs more than a refused proposal.
        costs = np.where(errors > 0, errors, np.minimum(-errors, 3) / 3)
        size = max(len(self._known) // 5, _LEAST_ADDED)
        worst = points[np.argsort(-np.nan_to_num(costs))[: 2 * size]]
        with self._sampler.progress.stage(_LEARNING) as step:
            self._evaluate(self._emulator().farthest(worst, size), step)
            self._proposer = self._tuned_proposer()

    def _evaluate(self, points: Array, step: Tick) -> Array:
        """The log density at each point, which is added to what is known."""

        def evaluate(point: Array) -> tuple[float, Array]:
            step()
            return self._density(point)

        found = thread_map(evaluate, points, self._sampler.cores)
        for point, (logp, gradient) in zip(points, found, strict=True):
            if np.isfinite(logp) and np.isfinite(gradient).all():
                self._known.append((point, logp, gradient))
        return np.nan_to_num([logp for logp, _ in found], nan=-np.inf, neginf=-np.inf)

    def _emulator(self) -> Emulator:
        return Emulator(*map(np.array, zip(*self._known, strict=True)))

    def _tuned(self, target: Emulated) -> _Proposer:
        """NUTS on an emulator, with a step size that suits the chains' present places."""
        space = Affine(Identity(target), self._whitened.centre, self._whitened.root)
        steps = np.full(len(space.centre), self._step_size)
        runs = [
            fixed_metric_nuts.run(
                space.callback, space.backward(end), steps, _TUNING, self._rng, lambda: None
            )
            for end in self._ends
        ]
        self._step_size = float(np.median([stats["step_size"] for _, stats in runs]))
        return _Proposer(space, self._step_size)

    def _explore(self, target: Emulated, draws: int = _EXPLORED) -> Array:
        """Chains x draws of the program's points, from an emulator."""
        proposer = self._tuned(target)
        space = proposer.space
        paths = [proposer.walk(space.backward(end), draws, self._rng)[0] for end in self._ends]
        return np.asarray(space.centre + np.array(paths) @ space.root.T)

    def _round(self, size: int, step: Tick) -> tuple[float, bool]:
        """Add about `size` points. Give the share to be accepted, and whether a tail was missed."""
        emulator = self._emulator()
        tail = tail_depth(len(self._ends[0]))
        target = emulator.flattened(tail)
        draws = self._explore(target)
        tempered = self._explore(emulator.flattened(0.0))
        each = max(size // 2 // len(draws), 2)
        usual = np.vstack(list(draws[:, ::-1][:, spread_out(draws.shape[1], each)]))
        lonely = emulator.farthest(np.vstack([*draws, *tempered]), max(size - len(usual), 1))
        points = np.vstack([usual, lonely])
        logp = self._evaluate(points, step)

        # A chain that ended on a peak that only the emulator has goes back to the true one.
        best, top, _ = max(self._known, key=lambda known: known[1])
        is_real = logp[: len(usual) : len(usual) // len(draws)] > top - tail
        self._ends = list(np.where(is_real[:, None], draws[:, -1], best))
        self._whitened = _whitened_by(draws, self._whitened)
        ratios = logp - [target(point)[0] for point in points]
        return _acceptance(ratios[: len(usual)]), bool((ratios[logp > top - tail] > _MISSED).any())

    def _tuned_proposer(self) -> _Proposer:
        """With enough transitions that a proposal nearly forgets where it began."""
        target = self._emulator().flattened(tail_depth(len(self._ends[0])))
        draws = self._explore(target, 4 * _EXPLORED)
        self._whitened = _whitened_by(draws, self._whitened)
        return replace(self._tuned(target), transitions=_forgetting_time(draws))

    def _chain(
        self,
        draws: int,
        tried: dict[int, list[tuple[Array, float]]],
        start: Array,
        seed: int,
        tick: Tick,
    ) -> tuple[Array, dict[str, Array]]:
        """One chain. Each proposal, and ln(p / q) there, is noted in `tried[seed]`."""
        rng = np.random.default_rng(seed)
        space = self._proposer.space
        point = start
        v = space.backward(point)
        logp = self._value(point)[0]
        ratio = logp - space(v)[0]
        tried[seed] = []
        points = []
        drawn = []
        for _ in range(_SETTLING + draws):
            path, statistics = self._proposer.walk(v, self._proposer.transitions, rng)
            last = dict(zip(_STATISTICS, statistics[-1], strict=True))
            proposal = space.forward(path[-1])[0]
            proposed_logp = self._value(proposal)[0]
            proposed_ratio = proposed_logp - last["lp"] if np.isfinite(proposed_logp) else -np.inf
            tried[seed].append((proposal, proposed_ratio))
            chance = 1.0 if proposed_ratio >= ratio else math.exp(proposed_ratio - ratio)
            if rng.random() < chance:
                v, point, logp, ratio = path[-1], proposal, proposed_logp, proposed_ratio
            # As in NUTS, a leap in the energy's error shows a cliff that steps cannot follow.
            last["diverging"] = last["diverging"] or not proposed_ratio > ratio - _DIVERGENT
            kinetic = last["energy"] + last["lp"]
            points.append(point)
            drawn.append(last | {"lp": logp, "energy": kinetic - logp, "acceptance_rate": chance})
            tick()
        kept = drawn[_SETTLING:]
        figures: dict[str, Array] = {
            name: np.array([each[name] for each in kept], kind)
            for name, kind in _STATISTICS.items()
        }
        return np.array(points[_SETTLING:]), figures


def _whitened_by(draws: Array, earlier: Affine) -> Affine:
    """Coordinates that suit chains x `draws`. They are shrunk towards `earlier` ones."""
    v = np.linalg.solve(earlier.root, (np.vstack(list(draws)) - earlier.centre).T).T
    inner = whitening.from_draws(earlier, v)
    return Affine(
        earlier.inner, earlier.centre + earlier.root @ inner.centre, earlier.root @ inner.root
    )


def _acceptance(log_ratios: Array) -> float:
    """The share of independent proposals that is accepted, from ln(p / q) at draws of q."""
    if not np.isfinite(log_ratios).any():
        return 0.0
    weights = np.exp(log_ratios - log_ratios.max())
    return float(np.minimum.outer(weights, weights).mean() / weights.mean())


def _forgetting_time(draws: Array) -> int:
    """The lag at which each coordinate, and its distance from the centre, is uncorrelated."""
    centred = draws - draws.mean(axis=(0, 1))
    series = np.concatenate([centred, np.abs(centred)], axis=2)
    series = (series - series.mean(axis=(0, 1))) / (series.std(axis=(0, 1)) + 1e-300)
    fewest, most = _TRANSITIONS
    for lag in range(fewest, most):
        if (series[:, lag:] * series[:, :-lag]).mean(axis=(0, 1)).max() < 0.1:
            return lag
    return most
