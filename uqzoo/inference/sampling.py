"""Choosing a reparameterisation for a PyMC program, and running NUTS in it."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uqzoo.base.arrays import Array, spread_out
from uqzoo.base.parallel import thread_map
from uqzoo.base.progress import Progress
from uqzoo.contract.plan import Plan
from uqzoo.inference import optimisation
from uqzoo.inference.block_pilot_runs import whiten_blocks
from uqzoo.inference.convergence import MAX_RHAT, MIN_ESS, Convergence
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.reparameterisation import whitening
from uqzoo.inference.reparameterisation.coupling_flow import CouplingFlow
from uqzoo.inference.reparameterisation.marginal_transforms import MarginalTransforms
from uqzoo.inference.reparameterisation.signed_scales import SignedScales
from uqzoo.inference.reparameterisation.whitening import Affine, Identity, Reparameterised
from uqzoo.inference.samplers.emulated_nuts import EmulatedNuts
from uqzoo.inference.samplers.langevin_warmup import Warmer
from uqzoo.inference.samplers.nuts import Chains, Sampler, stricter
from uqzoo.inference.settings import Settings

_MOST_EXTENSIONS = 2
#: Transforms are learnt only if the tuning draws of all chains number this many per parameter.
_TUNING_PER_PARAMETER = 10
#: The most draws that transforms are fitted to.
_FITTED_DRAWS = 600
#: From this many divergent draws, NUTS with a fixed metric gives way to nutpie.
_TELLING_DIVERGENCES = 2
#: The draws that bridge sampling takes, where each costs a factorisation.
_BRIDGED_DRAWS = 800


@dataclass(frozen=True)
class Sample:
    """Draws in the coordinates of `space`, where `chains.stats["lp"]` is their log density.

    `log_ratios` is ln(posterior / approximation), up to the evidence, if the draws are from one.
    `most_bridged` limits the draws that the evidence uses. The gradient of `space` is not for use:
    after an emulated run, it is not computed.
    """

    space: Reparameterised
    chains: Chains
    log_ratios: Array | None = None
    most_bridged: int | None = None

    @cached_property
    def unwhitened(self) -> tuple[Array, Array]:
        """The program's points, chain after chain, and its own log density at each."""
        flat = self.chains.points.reshape(-1, self.chains.points.shape[-1])
        points, log_jacobians = zip(*[self.space.forward(v) for v in flat], strict=True)
        return np.array(points), self.chains.stats["lp"].ravel() - np.array(log_jacobians)

    def one_to_one(self) -> "Sample":
        """The draws in coordinates whose density has the evidence for its integral."""
        signed = getattr(self.space, "inner", None)
        if not isinstance(signed, SignedScales):
            return self
        points, logp = self.unwhitened
        shape = self.chains.points.shape
        chains = Chains(points.reshape(shape), {**self.chains.stats, "lp": logp.reshape(shape[:2])})
        return replace(self, space=Identity(signed.density), chains=chains)


@dataclass(frozen=True, eq=False)
class NutsRun:
    """A `sample`, with all that is needed to continue it as if it had never stopped."""

    density: Density
    sampler: Sampler
    rng: np.random.Generator
    sample: Sample
    has_fixed_metric: bool = False
    emulated: EmulatedNuts | None = None

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """It points to this process's machine code, so it is pickled as None."""
        return type(None), ()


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


def reparameterise(
    density: Density, plan: Plan, settings: Settings, progress: Progress
) -> tuple[Reparameterised, list[Array]]:
    """Coordinates that suit the posterior, and a dispersed start in them for each chain."""
    rng = settings.rng("starts")
    chains = settings.chains or plan.chains
    starts = _starts(density, plan, chains, rng)
    if plan.geometry == "given":
        return Identity(density), [starts[chain % len(starts)] for chain in range(chains)]
    if plan.geometry == "blocks":
        pilot = make_sampler(plan, settings, progress)
        return whiten_blocks(density, plan, starts[0], pilot, chains, rng)
    with progress.stage("finding the mode"):
        maximise = optimisation.climb if plan.geometry == "separate" else optimisation.find_mode
        optima = thread_map(lambda x: maximise(density, x, plan.climb), starts, settings.cores)
        if plan.geometry == "separate":
            optimisation.require_finite(min(logp for logp, _ in optima))
            return Identity(density), [point for _, point in optima]
        modes = optimisation.rank_optima(optima)
        space = whitening.laplace(Identity(density), modes[0])
    # Competing modes get chains of their own, so that r-hat can see them.
    centres = [space.backward(modes[chain % len(modes)]) for chain in range(chains)]
    return space, [whitening.jittered(space, centre, rng) for centre in centres]


def sample_nuts(density: Density, plan: Plan, settings: Settings, progress: Progress) -> NutsRun:
    """Run NUTS once, for the plan's length or the user's."""
    sampler = make_sampler(plan, settings, progress)
    rng = settings.rng("nuts")
    if plan.geometry == "separate":
        sample = _sample_separately(density, plan, settings.chains or plan.chains, sampler, rng)
        return NutsRun(density, sampler, rng, sample)
    space, starts = reparameterise(density, plan, settings, progress)
    if plan.signed and plan.geometry == "laplace":
        assert isinstance(space, Affine)
        space, starts = SignedScales(density, plan.signed).whitened(space, starts)
        return NutsRun(
            density, sampler, rng, Sample(space, sampler.run(space, starts, rng, "sampling"))
        )
    has_tuning_to_spare = sampler.tune * len(starts) >= _TUNING_PER_PARAMETER * density.size
    if plan.without_gradient and has_tuning_to_spare and isinstance(space, Affine):
        value = density.given(plan.without_gradient)
        emulated = EmulatedNuts(density, value, sampler, rng)
        if emulated.learn(space, starts):
            chains = emulated.run(sampler.draws, "sampling")
            if chains.stats["diverging"].sum() < _TELLING_DIVERGENCES:
                sample = Sample(Identity(value), chains, most_bridged=_BRIDGED_DRAWS)
                return NutsRun(density, sampler, rng, sample, emulated=emulated)
    if plan.marginalised and has_tuning_to_spare:
        space, starts = _learn_transforms(density, space, starts, sampler, rng)
        brief = replace(sampler, tune=math.ceil(sampler.tune / 4))
        chains = brief.run_fixed_metric(space, starts, rng, "sampling")
        # Its short trajectories seldom reach a funnel's neck, so even a few divergences hint at
        # one. nutpie's longer ones then take over, and show how much there is to miss.
        if chains.stats["diverging"].sum() < _TELLING_DIVERGENCES:
            sample = Sample(space, chains, most_bridged=_BRIDGED_DRAWS)
            return NutsRun(density, brief, rng, sample, has_fixed_metric=True)
    chains = sampler.run(space, starts, rng, "sampling")
    return NutsRun(density, sampler, rng, Sample(space, chains))


def extend_nuts(first: NutsRun, judge: Callable[[Sample], Convergence]) -> Sample:
    """Continue a run while it falls short, at most twice.

    A run that diverged is repeated with smaller steps; any other keeps its draws.
    """
    sampler = first.sampler
    sample = first.sample
    rng = copy.deepcopy(first.rng)
    if first.emulated is not None:
        return _extend_emulated(first.emulated.forked(rng), sample, judge)
    run = Sampler.run_fixed_metric if first.has_fixed_metric else Sampler.run
    for _ in range(_MOST_EXTENSIONS):
        verdict = judge(sample)
        if not verdict.could_improve:
            break
        if first.has_fixed_metric:
            sample = _with_refitted_transforms(first.density, sample, sampler.cores)
        space = sample.space
        ends = list(sample.chains.points[:, -1])
        if verdict.diverged:
            accept = stricter(sampler.target_accept)
            sampler = replace(sampler, target_accept=accept, tune=2 * sampler.tune)
            chains = run(sampler, space, ends, rng, "sampling again, with smaller steps")
        else:
            drawn = sample.chains.points.shape[1]
            more = replace(sampler, draws=drawn // 2 if _nearly_converged(verdict) else drawn)
            chains = sample.chains.then(run(more, space, ends, rng, "sampling for longer"))
        sample = replace(sample, chains=chains)
    return sample


def _extend_emulated(
    emulated: EmulatedNuts, sample: Sample, judge: Callable[[Sample], Convergence]
) -> Sample:
    """The same for a run on an emulator, which first learns where it was wrong."""
    for _ in range(_MOST_EXTENSIONS):
        verdict = judge(sample)
        if not verdict.could_improve:
            break
        emulated.learn_from_errors()
        drawn = sample.chains.points.shape[1]
        draws = drawn // 2 if _nearly_converged(verdict) else drawn
        chains = sample.chains.then(emulated.run(draws, "sampling for longer"))
        sample = replace(sample, chains=chains)
    return sample


def _sample_separately(
    density: Density, plan: Plan, chains: int, sampler: Sampler, rng: np.random.Generator
) -> Sample:
    """Chains that each find a mode of their own, in the program's own coordinates."""
    starts = _starts(density, plan, chains, rng)
    warm_up = Warmer.of(density, plan.warm_up)
    return Sample(Identity(density), sampler.run_separately(density.callback, warm_up, starts, rng))


def _fit_transforms(density: Density, points: Array, cores: int | None) -> CouplingFlow:
    """Marginal transforms and then a coupling flow, fitted to some of the program's `points`."""
    some = points[spread_out(len(points), _FITTED_DRAWS)]

    def gradients_at(block: Array) -> list[Array]:
        return [density(point)[1] for point in block]

    gradients = np.vstack(thread_map(gradients_at, np.array_split(some, 4), cores))
    return CouplingFlow(MarginalTransforms(density, some, gradients), some, gradients)


def _learn_transforms(
    density: Density,
    space: Reparameterised,
    starts: list[Array],
    sampler: Sampler,
    rng: np.random.Generator,
) -> tuple[Reparameterised, list[Array]]:
    """Learn the transforms in two pilot runs, which take three quarters of the tuning."""
    seen: list[Array] = []
    for number, share in enumerate((1 / 4, 1 / 2), 1):
        pilot = replace(sampler, tune=8, draws=math.ceil(share * sampler.tune))
        chains = pilot.run_fixed_metric(space, starts, rng, f"pilot run {number} of 2")
        points, _ = Sample(space, chains).unwhitened
        seen.append(points)
        flow = _fit_transforms(density, np.vstack(seen), sampler.cores)
        ends = points[pilot.draws - 1 :: pilot.draws]
        starts = list(flow.backward(ends)[0])
        space = flow
    return space, starts


def _with_refitted_transforms(density: Density, sample: Sample, cores: int | None) -> Sample:
    """The same draws, in coordinates that are learnt from them."""
    points, logp = sample.unwhitened
    shape = sample.chains.points.shape
    space = _fit_transforms(density, points, cores)
    v, log_jacobian = space.backward(points)
    stats = {**sample.chains.stats, "lp": (logp + log_jacobian).reshape(shape[:2])}
    return replace(sample, space=space, chains=Chains(v.reshape(shape), stats))


def _nearly_converged(verdict: Convergence) -> bool:
    """Whether half as many draws again should do, given that r-hat - 1 falls as 1 / draws."""
    ess = min(verdict.ess_bulk or 0, verdict.ess_tail or 0)
    excess = (verdict.r_hat or 1) - 1
    return ess >= MIN_ESS and excess < 1.5 * (MAX_RHAT - 1)
