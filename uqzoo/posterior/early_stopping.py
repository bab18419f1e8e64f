"""Optima of a program in place of its posterior, with the climb stopped by held-out rows.

A flexible model's highest point fits the noise, and so claims that there is little. Pilot climbs
each leave out a fifth of the training rows, and find after how many steps those are best predicted.
The climbs that are kept then take that many steps, on every row.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import logsumexp

from uqzoo.base.arrays import Array, Draws, select
from uqzoo.base.parallel import thread_map
from uqzoo.base.progress import Progress
from uqzoo.contract.form import program_of
from uqzoo.contract.plan import Plan
from uqzoo.contract.spec import Spec
from uqzoo.data.rows import Data
from uqzoo.data.training import without
from uqzoo.findings import fitting
from uqzoo.inference.adam import ROUND, Ascent, Redrawn
from uqzoo.inference.convergence import Convergence
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.inference.settings import Settings
from uqzoo.posterior import prediction
from uqzoo.predictive.families import log_terms

NO_EVIDENCE = Evidence.missing("An optimised fit is no posterior, and has no evidence. Use K-fold.")
#: Pilots are added until they hold out this many rows between them, or all.
_FOLDS = 5
_ENOUGH_ROWS = 300
#: Pilots end at this multiple of their best number of rounds, but not before so many.
_PATIENCE = 4
_LEAST_ROUNDS = 32
#: In nats a row, what the last half of the steps must gain for a climb to count as cut short.
_STILL_RISING = 0.3


def find_optima(
    model: Spec, data: Data, density: Density, plan: Plan, settings: Settings, progress: Progress
) -> tuple[dict[str, Draws], Convergence]:
    """The groups of a trace that has a chain for each climb, and what went wrong."""
    rng = settings.rng("optimise")
    most = settings.tune or plan.tune
    problems = []
    scores = _pilot(model, data, density, plan, settings, progress)
    rounds = max(scores, key=scores.__getitem__)
    halfway = max((score for r, score in scores.items() if 2 * r <= most), default=-np.inf)
    if rounds == most and scores[most] - halfway > _STILL_RISING:
        problems.append(fitting.still_improving(ROUND * most, most))
    ascents = _ascents([density] * (settings.chains or plan.chains), plan, rng)
    with progress.stage("optimising", rounds) as step:
        _advance(ascents, rounds, settings.cores, step)
    size = (settings.draws or plan.draws) if plan.redrawing.names else 1
    points = np.array([ascent.reached(size, rng) for ascent in ascents])
    shape = points.shape[:2]
    if shape == (1, 1) and plan.chains > 1:
        problems.append(fitting.single_optimum())
    draws = density.variables(np.vstack(list(points)))[0]
    groups: dict[str, Draws] = {
        "posterior": {name: v.reshape(*shape, *v.shape[1:]) for name, v in draws.items()},
        "sample_stats": {"steps": np.full(shape, ROUND * rounds)},
    }
    return groups, Convergence(sampling_findings=tuple(problems))


def _ascents(densities: Sequence[Density], plan: Plan, rng: np.random.Generator) -> list[Ascent]:
    """A climb of each density, from different ones of the plan's starts."""
    first = densities[0]
    places = [i for name in plan.redrawing.names for i in range(first.size)[first.where[name]]]
    redrawn = Redrawn(np.array(places, dtype=np.int64), plan.redrawing.block, plan.redrawing.batch)
    callbacks = {
        density: density.given(plan.warm_up.cheaper_data) for density in dict.fromkeys(densities)
    }
    order = np.resize(rng.permutation(len(plan.starts)), len(densities)).tolist()
    return [
        Ascent(
            callbacks[density],
            first.point(plan.starts[start]) + 0.01 * own.standard_normal(first.size),
            redrawn,
            own,
        )
        for density, start, own in zip(densities, order, rng.spawn(len(order)), strict=True)
    ]


def _advance(
    ascents: list[Ascent], rounds: int, cores: int | None, step: Callable[[], None]
) -> None:
    """A few rounds at a time, so that Ctrl-C is heard."""
    while (done := ascents[0].rounds) < rounds:
        thread_map(lambda ascent: ascent.advance(min(done + 4, rounds)), ascents, cores)
        for _ in range(ascents[0].rounds - done):
            step()


def _pilot(
    model: Spec, data: Data, density: Density, plan: Plan, settings: Settings, progress: Progress
) -> dict[int, float]:
    """The mean log density of held-out rows, after ever more rounds."""
    rng = settings.rng("pilot")
    most = settings.tune or plan.tune
    folds = np.array_split(rng.permutation(len(data)), min(_FOLDS, len(data)))
    folds = folds[: -(-_ENOUGH_ROWS // len(folds[0]))]
    rests = [without(data, held) for held in folds]
    ascents = _ascents([Density(program_of(model, rest), progress) for rest in rests], plan, rng)
    scores: dict[int, float] = {}
    stops = np.unique(np.ceil(most * 0.5 ** np.arange(0, np.log2(most) + 0.5, 0.5)))
    with progress.stage("finding when to stop", most) as step:
        for rounds in stops.astype(int).tolist():
            _advance(ascents, rounds, settings.cores, step)
            points = [ascent.reached(1, settings.rng("pilot's draws")) for ascent in ascents]
            scores[rounds] = _score(model, density, points, rests, [data.take(f) for f in folds])
            if rounds >= max(_PATIENCE * max(scores, key=scores.__getitem__), _LEAST_ROUNDS):
                break
    return scores


def _score(
    model: Spec, density: Density, points: list[Array], rests: list[Data], held: list[Data]
) -> float:
    """The mean log density of the rows that each pilot left out, under its `points`."""
    size = len(points[0])
    draws, fixed = density.variables(np.vstack(points))
    full = {name: np.broadcast_to(v, (size, *v.shape)) for name, v in fixed.items()}
    terms = []
    for number, (rest, rows) in enumerate(zip(rests, held, strict=True)):
        own = {**full, **select(draws, slice(number * size, (number + 1) * size))}
        terms.append(log_terms(prediction.components(model, rest, own, rows), rows))
    score = np.mean(logsumexp(np.vstack(terms), axis=1)) - np.log(size)
    return -np.inf if np.isnan(score) else float(score)
