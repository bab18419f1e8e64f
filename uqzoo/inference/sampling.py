"""Choosing coordinates for a program, and drawing from its posterior in them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from uqzoo.base.arrays import Array, spread_out
from uqzoo.base.parallel import thread_map
from uqzoo.base.progress import Progress
from uqzoo.contract.plan import Plan
from uqzoo.inference.convergence import MAX_RHAT, MIN_ESS, Convergence
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.pilot_runs import whiten_blocks
from uqzoo.inference.reparameterisation import whitening
from uqzoo.inference.reparameterisation.coupling_flow import Coupled
from uqzoo.inference.reparameterisation.marginal_transforms import Bent
from uqzoo.inference.reparameterisation.whitening import Plain, Whitened
from uqzoo.inference.samplers.nuts import Chains, Sampler
from uqzoo.inference.settings import Settings


@dataclass(frozen=True)
class Sample:
    """Draws in the coordinates of `space`, where `chains.stats["lp"]` is their log density.

    `log_ratios` is ln(posterior / approximation), up to the evidence, if the draws are from one.
    """

    space: Whitened
    chains: Chains
    log_ratios: Array | None = field(default=None)

    @cached_property
    def unwhitened(self) -> tuple[Array, Array]:
        """The program's points, chain after chain, and its own log density at each."""
        flat = self.chains.points.reshape(-1, self.chains.points.shape[-1])
        points, log_jacobians = zip(*map(self.space.forward, flat), strict=True)
        return np.array(points), self.chains.stats["lp"].ravel() - np.array(log_jacobians)


def make_sampler(plan: Plan, settings: Settings, progress: Progress) -> Sampler:
    """The plan's run lengths, or the user's."""
    return Sampler(
        draws=settings.draws or plan.draws,
        tune=settings.tune or plan.tune,
        max_depth=plan.max_depth,
        target_accept=plan.target_accept,
        cores=settings.cores,
        progress=progress,
    )


def _starts(density: Density, plan: Plan, chains: int, rng: np.random.Generator) -> list[Array]:
    """The plan's starts as points. Separate chains get one each."""
    density.compile()
    if plan.geometry != "separate":
        return [density.point(values) for values in plan.starts]
    starts = [density.point(values) for values in plan.starts[:chains]]
    return [
        starts[i % len(starts)] + 0.01 * rng.standard_normal(density.size) for i in range(chains)
    ]


def locate(
    density: Density, plan: Plan, settings: Settings, progress: Progress
) -> tuple[Whitened, list[Array]]:
    """Coordinates that suit the posterior, and a dispersed start in them for each chain."""
    rng = settings.rng("starts")
    chains = settings.chains or plan.chains
    starts = _starts(density, plan, chains, rng)
    if plan.geometry == "blocks":
        pilot = make_sampler(plan, settings, progress)
        return whiten_blocks(density, plan, starts[0], pilot, chains, rng)
    with progress.stage("finding the mode"):
        ascend = whitening.climb if plan.geometry == "separate" else whitening.find_mode
        optima = thread_map(lambda x: ascend(density, x, plan.climb), starts, settings.cores)
        if plan.geometry == "separate":
            whitening.require_finite(min(value for value, _ in optima))
            return Plain(density), [point for _, point in optima]
        modes = whitening.rank_optima(optima)
        space = whitening.laplace(Plain(density), modes[0])
    # Rival modes get chains of their own, so that r-hat can see them.
    centres = [space.backward(modes[chain % len(modes)]) for chain in range(chains)]
    return space, [whitening.near(space, centre, rng) for centre in centres]


def sample_nuts(
    density: Density,
    plan: Plan,
    settings: Settings,
    progress: Progress,
    judge: Callable[[Sample], Convergence],
) -> Sample:
    """Run NUTS. A run of default length that falls short is continued, at most twice.

    A run that diverged is repeated with smaller steps; any other keeps its draws.
    """
    sampler = make_sampler(plan, settings, progress)
    rng = settings.rng("nuts")
    if plan.geometry == "separate":
        starts = _starts(density, plan, settings.chains or plan.chains, rng)
        late = np.zeros(density.size, bool)
        for name in density.where.keys() & set(plan.warm_up.held):
            late[density.where[name]] = True
        chains = sampler.scatter(
            density.callback, density.given(plan.warm_up.cheaper_data), late, starts, rng
        )
        return Sample(Plain(density), chains)
    space, starts = locate(density, plan, settings, progress)
    if plan.geometry == "laplace":
        space, starts = whitening.unskew(space, starts)
    bends = plan.marginalised and sampler.tune * len(starts) >= 10 * density.size
    if bends:
        space, starts = _bend(density, space, starts, sampler, rng)
        sampler = replace(sampler, tune=-(-sampler.tune // 4))
    run = Sampler.glide if bends else Sampler.run
    sample = Sample(space, run(sampler, space, starts, rng, "sampling"))
    automatic = plan.extend and settings.extend and settings.has_default_length
    for _ in range(2 if automatic else 0):
        verdict = judge(sample)
        if not verdict.could_improve:
            break
        sample = _bent_again(density, sample, sampler.cores) if bends else sample
        space = sample.space
        ends = list(sample.chains.points[:, -1])
        if verdict.diverged:
            accept = 1 - (1 - sampler.target_accept) / 4
            sampler = replace(sampler, target_accept=accept, tune=2 * sampler.tune)
            chains = run(sampler, space, ends, rng, "sampling again, with smaller steps")
        else:
            drawn = sample.chains.points.shape[1]
            more = replace(sampler, draws=drawn // 2 if _is_near(verdict) else drawn)
            chains = sample.chains.then(run(more, space, ends, rng, "sampling for longer"))
        sample = Sample(space, chains)
    return sample


def _bent(density: Density, points: Array, cores: int | None) -> Coupled:
    some = points[spread_out(len(points), 600)]
    blocks = np.array_split(some, 4)
    gradients = np.vstack(thread_map(lambda x: [density(p)[1] for p in x], blocks, cores))
    return Coupled(Bent(density, some, gradients), some, gradients)


def _bend(
    density: Density,
    space: Whitened,
    starts: list[Array],
    sampler: Sampler,
    rng: np.random.Generator,
) -> tuple[Whitened, list[Array]]:
    """Learn bent coordinates in two pilot runs, which take three quarters of the tuning."""
    seen: list[Array] = []
    for number, share in enumerate((4, 2), 1):
        pilot = replace(sampler, tune=8, draws=-(-sampler.tune // share))
        run = Sample(space, pilot.glide(space, starts, rng, f"pilot run {number} of 2"))
        seen.append(points := run.unwhitened[0])
        space = bent = _bent(density, np.vstack(seen), sampler.cores)
        starts = list(bent.backward(points[pilot.draws - 1 :: pilot.draws])[0])
    return space, starts


def _bent_again(density: Density, sample: Sample, cores: int | None) -> Sample:
    """The same draws, in coordinates that are learnt from them."""
    points, logp = sample.unwhitened
    shape = sample.chains.points.shape
    space = _bent(density, points, cores)
    v, log_jacobian = space.backward(points)
    stats = {**sample.chains.stats, "lp": (logp + log_jacobian).reshape(shape[:2])}
    return Sample(space, Chains(v.reshape(shape), stats))


def _is_near(verdict: Convergence) -> bool:
    """Whether half as many draws again should do. The excess of r-hat falls as one over them."""
    least = min(verdict.ess_bulk or 0, verdict.ess_tail or 0)
    return least >= MIN_ESS and (verdict.r_hat or 1) - 1 < 1.5 * (MAX_RHAT - 1)
