"""From a model and checked data to a `Posterior`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from uqzoo.base.arrays import Array, Draws, some_rows
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import serial_blas
from uqzoo.base.progress import Progress
from uqzoo.contract.effects_and_imputation import planned
from uqzoo.contract.form import program_of
from uqzoo.contract.plan import Plan
from uqzoo.contract.priors import SHARED
from uqzoo.contract.spec import Spec, seen
from uqzoo.contract.textbook import Textbook
from uqzoo.data.rows import Data
from uqzoo.inference.approximations import approximate
from uqzoo.inference.convergence import Convergence, excused, judge_approximation, judge_chains
from uqzoo.inference.density.graphs import evaluate
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.evidence.bridge_sampling import estimate_evidence
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.inference.reparameterisation.whitening import Identity
from uqzoo.inference.samplers.nuts import Chains
from uqzoo.inference.samplers.pymc_sample import sample_plain
from uqzoo.inference.sampling import NutsRun, Sample, extend_nuts, sample_nuts
from uqzoo.inference.settings import Settings
from uqzoo.posterior import prediction
from uqzoo.posterior.early_stopping import NO_EVIDENCE, find_optima
from uqzoo.posterior.posterior import Posterior, is_open_ended
from uqzoo.predictive import operations

_MONITORED_ROWS = 40
_LIBRARIES = ("uqzoo", "pymc", "pytensor", "nutpie", "arviz", "numpy")


def find_posterior(
    model: Spec,
    data: Data,
    settings: Settings,
    progress: bool,
    *,
    refit: bool = False,
    drawn: Callable[[Density], Chains] | None = None,
) -> Posterior:
    """Fit a model to prepared data, or adopt the chains that `drawn` gives in its coordinates.

    A `refit` skips nested models, evidence and statistics. Refits and nested models always take
    uqzoo's sampler, which compiles once for all of them.
    """
    nested = {} if refit else model.nested_models()
    settings = replace(settings, sampler="uqzoo") if refit else settings
    with serial_blas():
        fit = _fit(
            model, data, settings, Progress(type(model).__name__, progress), refit, drawn=drawn
        )
        simpler = {}
        for name, part in nested.items():
            # A nested model serves only for comparison, so it takes its closed form if it has one.
            is_exact = settings.method == "nuts" and part.closed_form(seen(part, data)) is not None
            own = replace(
                settings, method="exact" if is_exact else settings.method, sampler="uqzoo"
            )
            simpler[name] = _fit(
                part, data, own, Progress(f"{type(model).__name__}, {name}", progress)
            )
    return replace(fit, simpler=simpler)


def continued(fit: Posterior, progress: bool) -> Posterior:
    """The posterior that `extend=True` would have given. Only a saved fit has to start again."""
    simpler = {name: continued(part, progress) for name, part in fit.simpler.items()}
    settings = replace(fit.settings, extend=True)
    if not fit.could_continue:
        return replace(fit, settings=settings, simpler=simpler)
    shown = Progress(type(fit.model).__name__, progress)
    with serial_blas():
        longer = _fit(fit.model, fit.table, settings, shown, paused=fit.paused)
    return replace(longer, simpler=simpler)


def _fit(
    model: Spec,
    table: Data,
    settings: Settings,
    progress: Progress,
    refit: bool = False,
    paused: NutsRun | None = None,
    drawn: Callable[[Density], Chains] | None = None,
) -> Posterior:
    data = seen(model, table)
    program = program_of(model, data)
    plan = planned(model, data)
    closed = model.closed_form(data)
    if data.schema.effects and "effect_sd" not in program.named_vars:
        raise InputError(f"{type(model).__name__} takes no effects. Leave them out, or use Linear.")
    density = Density(program, progress) if paused is None else paused.density
    fixed = density.fixed
    groups: dict[str, Draws] = {}
    evidences: dict[str, Evidence] = {}
    convergence = Convergence()
    if closed is not None:
        evidences["exact"] = (
            Evidence.missing("Maximum likelihood has no prior, and so no evidence. Use AIC or LOO.")
            if closed.log_evidence is None
            else Evidence(closed.log_evidence, 0.0, "exact", True)
        )
    if not density.size:  # nothing is unknown, apart from what is integrated out
        settings = replace(settings, method="exact")
        shape = (settings.chains or plan.chains, settings.draws or plan.draws)
        shape = shape if plan.integrated else (1, 1)
        draws = _repeated(fixed, shape[0] * shape[1])
        draws = {**draws, **model.conditional_draws(data, draws, settings.rng("integrated"))}
        groups["posterior"] = _by_chain(draws, shape)
        evidences["exact"] = Evidence(float(evaluate([program.logp()])[0]), 0.0, "exact", True)
    elif settings.method == "exact":
        if closed is None:
            raise InputError(f"{model!r} has no closed form. Leave method out, to use NUTS.")
        shape = (settings.chains or plan.chains, settings.draws or plan.draws)
        draws = closed.sample(shape[0] * shape[1], settings.rng("exact"))
        groups["posterior"] = _by_chain({k: v for k, v in draws.items() if k not in fixed}, shape)
    elif settings.method == "optimise":
        groups, convergence = find_optima(model, data, density, plan, settings, progress)
        evidences["exact"] = NO_EVIDENCE
    else:
        if settings.sampler == "pymc":
            if drawn is None:
                chains = sample_plain(Textbook.of(model, table), density, plan, settings, progress)
            else:
                chains = drawn(density)
            sample = Sample(Identity(density), chains)
            convergence = _verdict(model, data, plan, density, sample)
        elif settings.method == "nuts":
            paused = paused or sample_nuts(density, plan, settings, progress)
            sample, convergence = _judged(model, data, plan, settings, paused)
        else:
            sample = approximate(density, plan, settings, progress)
            assert sample.log_ratios is not None
            convergence = judge_approximation(settings.method, sample.log_ratios)
        points = sample.unwhitened[0]
        draws = density.variables(points)[0]
        given = {**_repeated(fixed, len(points)), **draws}
        draws = {**draws, **model.conditional_draws(data, given, settings.rng("integrated"))}
        groups["posterior"] = _by_chain(draws, sample.chains.points.shape[:2])
        if not refit:
            groups |= _statistics(density, sample)
            evidence = estimate_evidence(sample.one_to_one(), convergence, settings, progress)
            if plan.geometry == "separate":
                note = "The posterior has many modes, and the draws miss some. Compare by K-fold."
                evidence = replace(evidence, reliable=False, note=note)
            evidences[evidence.method] = evidence
    shift = data.total_log_jacobian
    fit = Posterior(
        model=model,
        table=table,
        settings=settings,
        trace=_tree(program, plan, groups, fixed),
        convergence=convergence,
        evidences={
            k: replace(e, log_evidence=e.log_evidence + shift) for k, e in evidences.items()
        },
        versions={name: version(name) for name in _LIBRARIES},
    )
    return replace(fit, paused=paused) if fit.could_continue else fit


def _judged(
    model: Spec, data: Data, plan: Plan, settings: Settings, run: NutsRun
) -> tuple[Sample, Convergence]:
    """A run's draws and their checks, after any extension that they need and may have."""
    verdicts: list[tuple[Sample, Convergence]] = []

    def judge(sample: Sample) -> Convergence:
        if not verdicts or verdicts[-1][0] is not sample:
            verdict = _verdict(model, data, plan, run.density, sample)
            verdicts[:] = [(sample, verdict)]
        return verdicts[-1][1]

    may_extend = settings.extend and is_open_ended(settings, plan)
    sample = extend_nuts(run, judge) if may_extend else run.sample
    return sample, judge(sample)


def _verdict(model: Spec, data: Data, plan: Plan, density: Density, sample: Sample) -> Convergence:
    points = sample.unwhitened[0]
    draws, fixed = density.variables(points)
    full = _repeated(fixed, len(points))
    watched = monitored(model, data, plan, draws, full)
    shape = sample.chains.points.shape[:2]
    stats = sample.chains.stats
    verdict = judge_chains(_by_chain(watched, shape), stats, plan.geometry == "separate")
    if plan.marginalised and not verdict.ok:
        noise = {name: values for name, values in draws.items() if name in ("noise_sd", *SHARED)}
        predicted = {**noise, "the predictions": _predicted(model, data, {**full, **draws})}
        verdict = excused(verdict, judge_chains(_by_chain(predicted, shape), stats))
    return verdict


def monitored(model: Spec, data: Data, plan: Plan, draws: Draws, fixed: Draws) -> Draws:
    """What convergence is judged on: the parameters, with predictions in place of nuisances."""
    watched = {name: values for name, values in draws.items() if name not in plan.nuisance}
    if not plan.nuisance or plan.integrated:  # conditional draws mix as well as the rest do
        return watched
    return {**watched, "the predictions": _predicted(model, data, {**fixed, **draws})}


def _predicted(model: Spec, data: Data, draws: Draws) -> Array:
    """Draws x the centres and widths, or the log odds, at some training rows."""
    parts = prediction.in_training(model, data, draws, some_rows(len(data), _MONITORED_ROWS))
    predicted = operations.monitored(parts)
    # A fixed noise gives intervals of constant width, which say nothing about convergence.
    moving = np.ptp(predicted, axis=0) > 1e-9 * np.ptp(predicted, axis=0).max()
    return predicted[:, moving] if moving.any() else predicted


def _statistics(density: Density, sample: Sample) -> dict[str, Draws]:
    points, logp = sample.unwhitened
    shape = sample.chains.points.shape[:2]
    priors, prior = density.log_priors(points)
    stats = {"lp": logp, "joint_log_likelihood": logp - prior}
    return {
        "sample_stats": {**sample.chains.stats, **_by_chain(stats, shape)},
        "log_prior": _by_chain(priors, shape),
    }


def _repeated(values: Mapping[str, Array], draws: int) -> Draws:
    return {name: np.broadcast_to(value, (draws, *value.shape)) for name, value in values.items()}


def _by_chain(draws: Draws, shape: tuple[int, ...]) -> Draws:
    return {name: np.reshape(v, (*shape, *v.shape[1:])) for name, v in draws.items()}


def _tree(
    program: Any, plan: Plan, groups: Mapping[str, Draws], fixed: Mapping[str, Array]
) -> xr.DataTree:
    def dataset(arrays: Mapping[str, Array], lead: tuple[str, ...]) -> xr.Dataset:
        variables = {}
        for name, values in arrays.items():
            named = plan.integrated.get(name) or program.named_vars_to_dims.get(name, ())
            extra = range(values.ndim - len(lead))
            dims = [named[i] if named and named[i] else f"{name}_dim_{i}" for i in extra]
            variables[name] = ((*lead, *dims), np.array(values))
        bare = xr.Dataset(variables)
        labels = {dim: program.coords.get(dim) or range(size) for dim, size in bare.sizes.items()}
        return bare.assign_coords({dim: list(values) for dim, values in labels.items()})

    datasets = {name: dataset(arrays, ("chain", "draw")) for name, arrays in groups.items()}
    if fixed:
        datasets["constant_data"] = dataset(fixed, ())
    return xr.DataTree.from_dict(datasets)
