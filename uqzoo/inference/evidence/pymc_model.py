"""The evidence of any PyMC model, from its trace."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import CircularTransform
from pytensor.graph.traversal import ancestors

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, listed
from uqzoo.base.parallel import serial_blas
from uqzoo.inference.convergence import judge_chains
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.evidence.bridge_sampling import bridge
from uqzoo.inference.evidence.estimate import Evidence

_IMPROPER = ("FlatRV", "HalfFlatRV", "ICARRV")
_FEWEST_DRAWS = 20


def bridge_evidence(model: Any, idata: Any, *, seed: int | None = 0) -> Evidence:
    """Estimate ln p(data) for a PyMC model by bridge sampling from its posterior draws.

    Parameters
    ----------
    model
        A `pm.Model` with continuous parameters and proper priors, holding the data it was sampled
        with. A `pm.Potential` counts as it stands, so it must include its own constants.
    idata
        What `pm.sample` returned. A few thousand draws are enough for tens of parameters.
    seed
        For the proposal's draws.

    Returns
    -------
    Evidence
        It is marked unreliable if the chains have not converged, are too short, or were drawn from
        another density, or if a transform such as `ordered` leaves a prior unnormalised. A mode
        that no chain found cannot be noticed.

    References
    ----------
    Meng and Wong (1996). Simulating ratios of normalizing constants via a simple identity.

    Examples
    --------
    >>> import pymc as pm
    >>> from scipy import stats
    >>> with pm.Model() as model:
    ...     _ = pm.Normal("y", pm.Normal("mean", 0, 3), 4, observed=1.0)
    ...     idata = pm.sample(chains=4, random_seed=0, quiet=True)
    >>> evidence = uqzoo.bridge_evidence(model, idata)
    >>> round(evidence.log_evidence, 1), round(stats.norm(0, 5).logpdf(1.0).item(), 1)
    (-2.5, -2.5)
    """
    if not hasattr(model, "free_RVs") or not model.free_RVs:
        raise InputError(
            "model must be a pm.Model with free parameters. For a uqzoo fit, use fit.evidence()."
        )
    if names := improper_priors(model):
        raise InputError(
            f"The prior of {listed(names)} is improper, so the model has no evidence. Give it a "
            "proper prior, and sample again."
        )
    density = Density(model)
    draws = _draws(model, idata)
    shape = next(iter(draws.values())).shape[:2]
    with serial_blas():
        flat = density.points({k: v.reshape(-1, *v.shape[2:]) for k, v in draws.items()})
        if flat.shape[1] != density.size:
            raise InputError("The draws' shapes are not this model's. Pass the model's own trace.")
        logp = np.reshape([density(point)[0] for point in flat], shape)
        if not np.isfinite(logp).all():
            raise InputError(
                "The model's density is not finite at some draws. Pass the model's own trace."
            )
        points = flat.reshape(*shape, -1)
        evidence = bridge(density, points, logp, np.random.default_rng(seed), None)

    stats = {k: v.values for k, v in idata.children.get("sample_stats", xr.Dataset()).items()}
    moving = {name: points[..., part] for name, part in density.where.items()}
    problems = [*_mismatch(stats, logp), *unnormalised(model), *_unconverged(moving, stats, shape)]
    if problems:
        return replace(evidence, reliable=False, note=" ".join([*problems, evidence.note]).strip())
    if model.potentials and evidence.reliable:
        return replace(evidence, note="It is right only if each pm.Potential keeps its constants.")
    return evidence


def improper_priors(model: Any) -> list[str]:
    """The parameters whose prior has no finite integral."""
    found = []
    for rv in model.free_RVs:
        others = [other for other in model.free_RVs if other is not rv]
        own = [v for v in ancestors([rv], blockers=others) if v.owner and v not in others]
        if any(type(variable.owner.op).__name__ in _IMPROPER for variable in own):
            found.append(rv.name)
    return found


def _draws(model: Any, idata: Any) -> dict[str, Array]:
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata:
        raise InputError("idata must be an InferenceData with a posterior, as pm.sample returns.")
    posterior = idata["posterior"].to_dataset()
    if missing := [rv.name for rv in model.free_RVs if rv.name not in posterior]:
        raise InputError(
            f"The trace lacks {listed(missing)}. Sample again, keeping every variable."
        )
    if posterior.sizes["draw"] < _FEWEST_DRAWS:
        raise InputError(f"The chains have {posterior.sizes['draw']} draws. Sample 1000 or more.")
    names = [rv.name for rv in model.free_RVs]
    return {name: posterior[name].transpose("chain", "draw", ...).values for name in names}


def _mismatch(stats: dict[Any, Array], logp: Array) -> list[str]:
    recorded = stats.get("logp", stats.get("lp"))
    if recorded is None or recorded.shape != logp.shape:
        return []
    # Samplers differ in whether they record the log density or the potential energy.
    if min(np.std(logp - recorded), np.std(logp + recorded)) < 0.01:
        return []
    return [
        "The log density that the sampler recorded is not this model's. If the model or its data "
        "have changed since, restore them or sample again."
    ]


def unnormalised(model: Any) -> list[str]:
    """A sentence for each way in which the model's priors may not integrate to one."""
    changed = [
        rv.name
        for rv in model.free_RVs
        if (transform := model.rvs_to_transforms[rv]) is not None
        and not getattr(transform, "is_affine", False)
        and type(transform) is not type(_default_transform(rv.owner.op, rv))
    ]
    note = (
        f"The transform of {listed(changed)} is not its prior's own, and may cut that prior off "
        "without renormalising it. For k ordered, exchangeable values, add ln k! yourself."
    )
    problems = [note] if changed else []
    if "CARRV" in {type(v.owner.op).__name__ for v in ancestors(model.basic_RVs) if v.owner}:
        problems.append("PyMC's CAR density leaves out a constant. Use an MvNormal in its place.")
    if any(isinstance(t, CircularTransform) for t in model.rvs_to_transforms.values()):
        problems.append("An angle's density repeats without end. Its other turns may be counted.")
    return problems


def _unconverged(draws: dict[str, Array], stats: dict[Any, Array], shape: tuple) -> tuple[str, ...]:
    # Samplers other than NUTS record none of these, and are judged on r-hat and ESS alone.
    never = np.zeros(shape)
    changing = np.broadcast_to(np.arange(shape[1]) % 2.0, shape)
    neutral = {"diverging": never, "reached_max_treedepth": never, "energy": changing}
    known = {k: v for k, v in stats.items() if k in neutral and v.shape == shape}
    return judge_chains(draws, {**neutral, **known}).sampling_problems
