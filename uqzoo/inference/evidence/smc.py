"""The evidence by sequential Monte Carlo (Del Moral, Doucet and Jasra, 2006).

Particles pass from a Gaussian q, shaped like the prior, to the unnormalised posterior p, through
the densities q (p/q)^β. At each stage they are weighted, resampled, and moved by Hamiltonian Monte
Carlo. The product of the mean weights estimates the integral of p. A pilot run chooses the stages,
and later runs follow them unchanged, which makes each estimate unbiased.

`pm.sample_smc` moves its particles without gradients, and mixes too slowly for the zoo's models.
"""

from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
from scipy.special import logsumexp, softmax
from scipy.stats import rankdata

from uqzoo.base.arrays import Array
from uqzoo.base.parallel import serial_blas, thread_map
from uqzoo.contract.form import program_of
from uqzoo.contract.spec import Spec
from uqzoo.data.rows import Data
from uqzoo.inference.density.graphs import evaluate
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.evidence.bridge_sampling import MAX_SE
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.inference.evidence.pymc_model import improper_priors
from uqzoo.inference.reparameterisation.whitening import Affine, Identity, from_draws
from uqzoo.inference.settings import Settings

RUNS = 6
PARTICLES = 200
#: The share of the particles that stays effective at each stage.
_EFFECTIVE = 0.8
_MOST_STAGES = 500
_MOST_MOVES = 10


def smc_evidence(model: Spec, data: Data, settings: Settings) -> Evidence:
    """Estimate the evidence from fresh draws. The spread of the runs gives the standard error."""
    program = program_of(model, data)
    shift = data.total_log_jacobian
    if improper_priors(program):
        return Evidence.missing("This model has no proper prior, and so no evidence. Use LOO.")
    if not program.free_RVs:
        return Evidence(float(evaluate([program.logp()])[0]) + shift, 0.0, "exact", True)
    density = Density(program)
    rng = settings.rng("smc")
    with serial_blas():
        prior = pm.draw(program.free_RVs, 500, random_seed=rng, mode="FAST_COMPILE")
        points = density.points(dict(zip(density.where, prior, strict=True)))
        low, centre, high = np.nanpercentile(points, [16, 50, 84], axis=0)
        space = Affine(Identity(density), centre, np.diag((high - low) / 2))
        stages = _pilot(space, rng)
    if not stages:
        return Evidence.missing("SMC could not get from the prior to the posterior. Use LOO.")
    runs = np.array(thread_map(lambda r: _run(space, stages, r), rng.spawn(RUNS), settings.cores))
    estimate = logsumexp(runs) - np.log(RUNS)
    se = runs.std(ddof=1) / np.sqrt(RUNS)
    # A few runs can agree by luck. Even with perfect moves, each stage's weights add this variance.
    se = max(se, np.sqrt((len(stages) - 1) * (1 / _EFFECTIVE - 1) / PARTICLES / RUNS))
    reliable = bool(se <= MAX_SE)
    note = "" if reliable else "The runs of SMC disagree. Use bridge sampling, or LOO."
    return Evidence(float(estimate + shift), float(se), "smc", reliable, note)


@dataclass(frozen=True)
class _Stage:
    """A value of β, and how to move there: `moves` times, by `step` along the axes of `root`."""

    beta: float
    root: Array
    step: float
    moves: int = 0


@dataclass(frozen=True)
class _Particles:
    """Points in the coordinates where q is a standard normal, with ln(p/q) and its gradient."""

    points: Array
    log_ratio: Array
    gradient: Array

    @classmethod
    def at(cls, space: Affine, points: Array) -> "_Particles":
        results = [space(point) for point in points]
        log_q = -0.5 * ((points**2).sum(axis=1) + points.shape[1] * np.log(2 * np.pi))
        log_ratio = np.array([value for value, _ in results]) - log_q
        gradient = np.array([slope for _, slope in results]) + points
        finite = np.isfinite(log_ratio) & np.isfinite(gradient).all(axis=1)
        return cls(
            points, np.where(finite, log_ratio, -np.inf), np.where(finite[:, None], gradient, 0)
        )

    def resampled(self, rise: float, rng: np.random.Generator) -> "_Particles":
        """Systematic resampling, by the weights of a rise in β."""
        totals = np.cumsum(softmax(rise * self.log_ratio))
        size = len(self.points)
        index = np.searchsorted(totals, (np.arange(size) + rng.random()) / size * totals[-1])
        return _Particles(self.points[index], self.log_ratio[index], self.gradient[index])

    def moved(
        self, space: Affine, stage: _Stage, rng: np.random.Generator
    ) -> tuple["_Particles", float]:
        """One Hamiltonian move of each particle, and the share that were accepted."""

        def energy(at: _Particles, momentum: Array) -> Array:
            squares = (at.points**2 + momentum**2).sum(axis=1)
            return np.asarray(squares / 2 - stage.beta * at.log_ratio)

        def force(at: _Particles) -> Array:
            return np.asarray((stage.beta * at.gradient - at.points) @ stage.root)

        # Steps of many sizes serve both the neck and the mouth of a funnel.
        step = stage.step * np.exp(rng.uniform(-1, 0.5, (len(self.points), 1)))
        end = self
        momentum = rng.standard_normal(self.points.shape)
        before = energy(self, momentum)
        for _ in range(int(np.clip(2 / stage.step, 3, 20))):
            momentum = momentum + step / 2 * force(end)
            end = _Particles.at(space, end.points + step * momentum @ stage.root.T)
            momentum = momentum + step / 2 * force(end)
        taken = rng.exponential(size=len(before)) > energy(end, momentum) - before
        moved = _Particles(
            np.where(taken[:, None], end.points, self.points),
            np.where(taken, end.log_ratio, self.log_ratio),
            np.where(taken[:, None], end.gradient, self.gradient),
        )
        return moved, float(taken.mean())


@np.errstate(all="ignore")  # a move that overflows is rejected
def _pilot(space: Affine, rng: np.random.Generator) -> list[_Stage]:
    """Stages that end at β = 1, or none if that cannot be reached."""
    size = len(space.centre)
    particles = _Particles.at(space, rng.standard_normal((2 * PARTICLES, size)))
    stage = _Stage(0.0, np.eye(size), size**-0.25)
    stages = list[_Stage]()
    while stage.beta < 1:
        if len(stages) == _MOST_STAGES or not np.isfinite(particles.log_ratio).any():
            return []
        rise = _next_rise(particles.log_ratio, 1 - stage.beta)
        particles = particles.resampled(rise, rng)
        whitened = np.linalg.solve(stage.root, particles.points.T).T
        root = stage.root @ from_draws(space, whitened).root
        beta = 1.0 if rise == 1 - stage.beta else stage.beta + rise  # exactly 1 despite rounding
        stage = _Stage(beta, root, stage.step)
        start = particles.log_ratio
        while stage.moves < _MOST_MOVES and _still_correlated(start, particles.log_ratio):
            particles, accepted = particles.moved(space, stage, rng)
            step = stage.step * np.exp(2 * (accepted - 0.8))
            stage = replace(stage, step=step, moves=stage.moves + 1)
        stages.append(stage)
    return stages


def _still_correlated(before: Array, after: Array) -> bool:
    """Whether the particles still remember the order of their weights."""
    return bool(np.corrcoef(rankdata([before, after], axis=1))[0, 1] > 0.25)


def _next_rise(log_ratio: Array, most: float) -> float:
    """About the largest rise in β that leaves enough particles effective."""
    alive = log_ratio[np.isfinite(log_ratio)]
    rise = most
    while (softmax(rise * alive) ** 2).sum() * len(alive) > 1 / _EFFECTIVE:
        rise *= 0.9
    return rise


@np.errstate(all="ignore")
def _run(space: Affine, stages: list[_Stage], rng: np.random.Generator) -> float:
    """One run's estimate of the log evidence."""
    particles = _Particles.at(space, rng.standard_normal((PARTICLES, len(space.centre))))
    total = 0.0
    beta = 0.0
    for stage in stages:
        total += logsumexp((stage.beta - beta) * particles.log_ratio) - np.log(PARTICLES)
        particles = particles.resampled(stage.beta - beta, rng)
        beta = stage.beta
        if beta < 1:  # after the last weights, moves would change nothing
            for _ in range(stage.moves):
                particles = particles.moved(space, stage, rng)[0]
    return total
