"""From a user's model and its trace to a `Posterior`."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from uqzoo.base.arrays import Array, Draws, select, some_rows, spread_out
from uqzoo.base.errors import InputError, listed
from uqzoo.base.parallel import serial_blas
from uqzoo.contract.textbook import Textbook
from uqzoo.data.rows import Data
from uqzoo.findings import sampling
from uqzoo.foreign import trace_checks
from uqzoo.foreign.adopted import START, PyMC
from uqzoo.foreign.bambi_model import Bambi, is_bambi
from uqzoo.foreign.joint import Joint
from uqzoo.foreign.trace_checks import CHECKED_DRAWS, aligned, group, in_model_order
from uqzoo.inference.convergence import SEPARATE_RHAT, Convergence, judge_chains
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.evidence.bridge_sampling import bridge_in_batches
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.inference.evidence.pymc_model import improper_priors, unnormalised
from uqzoo.inference.samplers.nuts import Chains
from uqzoo.inference.samplers.pymc_sample import as_chains
from uqzoo.inference.settings import Settings
from uqzoo.posterior.fitting import find_posterior
from uqzoo.posterior.posterior import Posterior
from uqzoo.predictive.families import log_terms

_FEWEST_DRAWS = 20
_STARTS = 4
_MONITORED_ROWS = 40
_LIBRARIES = ("uqzoo", "pymc", "pytensor", "nutpie", "arviz", "numpy")
#: By the names that PyMC's own sampler gives them, what nutpie calls the same statistics.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "reached_max_treedepth": "maxdepth_reached",
    "tree_depth": "depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
}


def specification(model: Any, observed: str | None) -> PyMC:
    """That of a PyMC or a Bambi model."""
    if isinstance(model, PyMC):
        return model
    if is_bambi(model):
        return Bambi.of(model, observed)
    if not hasattr(model, "free_RVs"):
        raise InputError(
            f"model must be a pm.Model or a bambi.Model, not a {type(model).__name__}."
        )
    return PyMC.of(model, observed)


def sampled(model: Any, observed: str | None, settings: Settings, options: Any) -> Posterior:
    """The posterior that `pm.sample` finds with these `options`."""
    defaults: dict[str, Any] = {"chains": 4, "random_seed": settings.seed}
    if _is_zoo(model, observed):
        own = Textbook.of(model.spec, model.table) if "step" not in options else model
        defaults["var_names"] = [rv.name for rv in own.free_RVs]
        return adopted(model, pm.sample(model=own, **{**defaults, **options}), None, settings)
    spec = specification(model, observed)
    defaults["var_names"] = list(spec.joint.symbols)
    # A step method that the user made is bound to the variables of their own model.
    own = model if "step" in options and not is_bambi(model) else spec.joint.model
    return adopted(spec, pm.sample(model=own, **{**defaults, **options}), None, settings)


def adopted(model: Any, idata: Any, observed: str | None, settings: Settings) -> Posterior:
    """The posterior that a trace holds, once that is known to be the model's own."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise InputError(
            "idata must have a posterior group, as the result of pm.sample does. Leave it out to "
            "have the model sampled."
        )
    if hasattr(model, "free_RVs"):  # first, since data of unequal lengths cannot even be read
        trace_checks.check_data(model, idata)
    if _is_zoo(model, observed):
        return _zoo_posterior(model, idata, settings)
    spec = specification(model, observed)
    if spec is model or is_bambi(model):
        trace_checks.check_data(spec.joint.model, idata)
    with serial_blas():
        return _posterior(spec, idata, settings)


def _is_zoo(model: Any, observed: str | None) -> bool:
    """Whether it is what `build` returned for a sampled model, with no change."""
    is_built = isinstance(model, Textbook) and model.is_unchanged
    return is_built and "nuts" in model.spec.methods and observed in (None, "y")


def _zoo_posterior(program: Textbook, idata: xr.DataTree, settings: Settings) -> Posterior:
    """That of the zoo's own model, which knows the user's columns and can be saved whole."""
    joint = Joint(Textbook.of(program.spec, program.table))  # it has no `conditional`
    posterior = group(idata, "posterior")
    shape = _shape(posterior)
    draws = _free_variables(joint, {}, posterior)
    recorded = aligned(group(idata, "sample_stats"), posterior)
    stats = _statistics(recorded)
    if not {"diverging", "energy"} <= set(stats):
        raise InputError(
            "The trace lacks the statistics of NUTS, by which a model of the zoo is judged. Pass "
            "it with its sample_stats, or sample with NUTS."
        )

    def drawn(density: Density) -> Chains:
        chains = as_chains(
            density, draws, {"reached_max_treedepth": np.zeros(shape, bool), **stats}
        )
        trace_checks.check_density(joint, idata, chains.points, chains.stats["lp"])
        return chains

    settings = replace(settings, sampler="pymc")
    return find_posterior(program.spec, program.table, settings, False, drawn=drawn)


def _shape(posterior: xr.Dataset) -> tuple[int, int]:
    """Chains x draws."""
    shape = (posterior.sizes.get("chain", 0), posterior.sizes.get("draw", 0))
    if not shape[0]:
        raise InputError(
            "The posterior needs the dimensions chain and draw. Select with a list, as in "
            "idata.sel(chain=[0]), and do not stack them."
        )
    if shape[1] < _FEWEST_DRAWS:
        raise InputError(f"The chains have {shape[1]} draws. Sample 1000 or more.")
    return shape


def _posterior(spec: PyMC, idata: xr.DataTree, settings: Settings) -> Posterior:
    joint = spec.joint
    posterior = group(idata, "posterior")
    shape = _shape(posterior)
    draws = _free_variables(joint, spec.hidden, posterior)
    points = joint.points(draws)
    by_chain = points.reshape(*shape, -1)
    logp = joint.logp(points).reshape(shape)
    recorded = aligned(group(idata, "sample_stats"), posterior)
    trace_checks.check_density(joint, idata, by_chain, logp)
    trace_checks.check_recorded(joint, spec.observed, idata, draws, points)

    latents = [latent.rv.name for latent in spec.reading.latents]
    starts = select(draws, spread_out(len(points), _STARTS))
    data = replace(
        spec.table(), state={START + k: v for k, v in starts.items() if k not in latents}
    )
    _check_reading(spec, data, draws, points)

    terms = joint.terms(points)
    stats = _statistics(recorded)
    convergence = _convergence(spec, data, draws, by_chain, logp, stats)
    likelihood = sum(terms[rv.name] for rv in joint.model.observed_RVs)
    names = [variable.name for variable in spec.deterministics]
    groups = {
        "posterior": {
            **draws,
            **dict(zip(names, joint.at(spec.deterministics, draws), strict=True)),
        },
        "sample_stats": {
            **{name: values.ravel() for name, values in stats.items()},
            "lp": logp.ravel(),
            "joint_log_likelihood": np.asarray(likelihood),
        },
        "log_prior": {name: terms[name] for name in draws},
    }
    evidence = _evidence(spec, by_chain, logp, convergence, settings)
    return Posterior(
        model=spec,
        table=data,
        settings=settings,
        trace=xr.DataTree.from_dict(
            {k: _dataset(joint.model, v, shape) for k, v in groups.items()}
        ),
        convergence=convergence,
        evidences={"bridge": evidence},
        versions={name: version(name) for name in _LIBRARIES},
    )


def check_saved(fit: Posterior) -> None:
    """Refuse a model that is passed again with other priors or data, which refits would use."""
    assert isinstance(fit.model, PyMC)
    joint = fit.model.joint
    recorded = group(fit.trace, "sample_stats")["lp"].values.ravel()
    some = spread_out(len(recorded), CHECKED_DRAWS)
    logp = joint.logp(joint.points(select(fit.draws, some)))
    if not np.allclose(logp, recorded[some], rtol=0, atol=0.01):
        raise InputError(
            "The model's priors or data differ from those of the saved fit. Pass it exactly as it "
            "was sampled."
        )


def _free_variables(joint: Joint, hidden: Mapping[str, str], posterior: xr.Dataset) -> Draws:
    """Their draws, chain after chain. See `PyMC.hidden`."""
    model = joint.model
    recorded = {name: name if name in posterior else hidden.get(name) for name in joint.symbols}
    if missing := [name for name, own in recorded.items() if own not in posterior]:
        is_theirs = posterior.attrs.get("modeling_interface") == "bambi" and not hidden
        remedy = "Pass the Bambi model itself" if is_theirs else "Pass the model's own trace"
        raise InputError(f"The trace lacks {listed(missing)}. {remedy}, with every free variable.")
    draws = {}
    for name, own in recorded.items():
        values = in_model_order(posterior[own], model.named_vars_to_dims.get(own), model.coords)
        wanted = joint.values[joint.symbols[name]]
        if values.shape[2:] != wanted.shape:
            raise InputError(
                f"{own!r} has the shape {values.shape[2:]} in the trace, but {wanted.shape} in the "
                "model. Pass the model as it was when it was sampled."
            )
        draws[name] = values.reshape(-1, *wanted.shape).astype(wanted.dtype)
    for name, own in recorded.items():
        if own != name:  # the deterministic that was recorded is a straight line in it
            zero, one = (
                joint.at([model[own]], {**draws, name: np.full_like(draws[name], value)})[0]
                for value in (0, 1)
            )
            draws[name] = (draws[name] - zero) / (one - zero)
    return draws


def _check_reading(spec: PyMC, data: Data, draws: Draws, points: Array) -> None:
    """Refuse a model whose rows, taken alone, do not get the log likelihood that PyMC gives."""
    index = np.random.default_rng(0).permutation(len(data))[: min(len(data) - 1, 200)]
    some = spread_out(len(points), 5)
    few = select(draws, some)
    rows = data.take(index)
    latents = [few[latent.rv.name][:, index].T.astype(float) for latent in spec.reading.latents]
    parts: Any = spec.reading.given(few, spec.inputs.arrays(data.schema, rows), len(rows), latents)
    own = log_terms(spec.sorted(parts), rows)
    terms = spec.joint.terms(points[some], pointwise=spec.observed)[spec.observed]
    theirs = terms.reshape(len(some), -1)[:, index].T
    is_likely = theirs > -300  # further out, a tail's probability is not kept
    if not np.allclose(own[is_likely], theirs[is_likely], rtol=1e-4, atol=1e-4):
        raise InputError(
            f"Read one row at a time, {spec.observed!r} does not have the log likelihood that PyMC "
            "gives it. A trace with a log_likelihood can still be compared as it is."
        )


def _statistics(recorded: xr.Dataset) -> dict[str, Array]:
    found = {}
    for name, other in _STATISTICS.items():
        own = name if name in recorded else other
        if own in recorded and recorded[own].ndim == 2:
            found[name] = recorded[own].transpose("chain", "draw").values.copy()
    return found


def _convergence(
    spec: PyMC, data: Data, draws: Draws, points: Array, logp: Array, stats: Mapping[str, Array]
) -> Convergence:
    # Samplers other than NUTS record none of these, and are judged on r-hat and ESS alone.
    never = np.zeros(logp.shape)
    changing = np.broadcast_to(np.arange(logp.shape[1]) % 2.0, logp.shape)
    full = {"diverging": never, "reached_max_treedepth": never, "energy": changing, **stats}
    # A discrete variable may well keep one value throughout.
    watched = {
        name: points[..., at]
        for name, at in spec.joint.where.items()
        if draws[name].dtype.kind == "f"
    }
    verdict = judge_chains({**watched, "the log density": logp}, full)
    if not verdict.ok and spec.has_twin_components:
        rows = data.take(some_rows(len(data), _MONITORED_ROWS))
        terms = log_terms(spec.components(data, draws, rows), rows).T.reshape(*logp.shape, -1)
        predictions = judge_chains({"the predictions": terms, "the log density": logp}, full)
        if verdict.separate_modes and (predictions.r_hat or np.inf) <= SEPARATE_RHAT:
            found = (sampling.label_switching(verdict.worst), *predictions.sampling_findings)
            agree = predictions.ok
            verdict = replace(
                verdict, separate_modes=False, predictions_agree=agree, sampling_findings=found
            )
    figures = {"bfmi": "energy", "divergent": "diverging", "max_depth": "reached_max_treedepth"}
    unknown: dict[str, Any] = {figure: None for figure, own in figures.items() if own not in stats}
    return replace(verdict, **unknown)


def _evidence(
    spec: PyMC, points: Array, logp: Array, convergence: Convergence, settings: Settings
) -> Evidence:
    model = spec.joint.model
    if names := improper_priors(model):
        return Evidence.missing(
            f"The prior of {listed(names)} is improper, so the model has no evidence. Give it a "
            "proper prior, and sample again."
        )
    if names := [value.name for value in model.discrete_value_vars]:
        return Evidence.missing(f"Bridge sampling cannot take {listed(names)}. Sum that out.")
    evidence = bridge_in_batches(spec.joint.logp, points, logp, settings.rng("bridge"))
    problems = unnormalised(model)
    if not convergence.ok:
        problems.append("The draws it rests on fail fit.health.")
    if len(model.observed_RVs) > 1:
        problems.append(
            f"It is of all that the model observes, and not of {spec.observed!r} alone."
        )
    if model.potentials:
        problems.append("A pm.Potential may leave the prior unnormalised, or hold other data.")
    if spec.has_twin_components and not problems:
        problems.append(
            "A mixture has a mode for each order of its components, and chains miss some."
        )
    if problems:
        return replace(evidence, reliable=False, note=" ".join([*problems, evidence.note]).strip())
    return evidence


def _dataset(model: Any, arrays: Draws, shape: tuple[int, int]) -> xr.Dataset:
    """Draws, with the model's dims and their labels."""
    variables = {}
    for name, values in arrays.items():
        named = model.named_vars_to_dims.get(name) or [None] * values.ndim
        dims = [named[axis] or f"{name}_dim_{axis}" for axis in range(values.ndim - 1)]
        variables[name] = (
            ("chain", "draw", *dims),
            np.array(values).reshape(*shape, *values.shape[1:]),
        )
    bare = xr.Dataset(variables)
    labels = {dim: model.coords.get(dim) or range(size) for dim, size in bare.sizes.items()}
    return bare.assign_coords({dim: _plain_labels(own) for dim, own in labels.items()})


def _plain_labels(labels: Any) -> list[Any]:
    return [str(label) if isinstance(label, tuple) else label for label in labels]
