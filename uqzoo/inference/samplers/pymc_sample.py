"""`pm.sample` on a model's plain program, in place of uqzoo's own samplers."""

from typing import Any

import numpy as np
import pymc as pm

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.parallel import available_cores
from uqzoo.base.progress import Progress
from uqzoo.contract.plan import Plan
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.samplers.nuts import Chains
from uqzoo.inference.settings import Settings

#: A plan's lengths count on its changes of variable, which `pm.sample` lacks.
_DRAWS = 1000
_TUNE = 1000
_MAX_DEPTH = 10
#: Chains in separate modes are an ensemble, which gains little from longer trajectories.
_ENSEMBLE_DRAWS = 200
_ENSEMBLE_DEPTH = 7


def sample_plain(
    program: pm.Model, density: Density, plan: Plan, settings: Settings, progress: Progress
) -> Chains:
    """Draws of the plain `program`, as points of the fused one's `density`."""
    is_ensemble = plan.geometry == "separate"
    shape = (
        settings.chains or plan.chains,
        settings.draws or (_ENSEMBLE_DRAWS if is_ensemble else _DRAWS),
    )
    start = density.variables(density.point(plan.starts[0])[None])[0]
    with progress.stage("compiling and sampling with pm.sample"):
        trace = pm.sample(
            shape[1],
            chains=shape[0],
            tune=settings.tune or _TUNE,
            cores=min(settings.cores or available_cores(), shape[0]),
            random_seed=settings.seed,
            initvals={name: start[name][0] for name in density.where},
            var_names=list(density.where),
            nuts_sampler="nutpie",
            nuts={
                "target_accept": plan.target_accept,
                "maxdepth": _ENSEMBLE_DEPTH if is_ensemble else _MAX_DEPTH,
            },
            # Otherwise each gradient would compute the basis from the inputs again.
            compile_kwargs={"freeze_model": True},
            compute_convergence_checks=False,
            progressbar=False,
            quiet=True,
            model=program,
        )
    posterior = trace["posterior"]
    from uqzoo.inference.samplers.nutpie_chain import STATS  # importing nutpie takes seconds

    stats = {ours: trace["sample_stats"][theirs].values for theirs, ours in STATS.items()}
    if stats["lp"].shape != shape or np.isnan(stats["lp"]).any():
        raise KeyboardInterrupt  # nutpie answers Ctrl-C with the draws that it has so far
    draws = {name: _flat(posterior[name].values) for name in density.where}
    return as_chains(density, draws, stats)


def as_chains(density: Density, draws: Draws, stats: dict[str, Any]) -> Chains:
    """Draws of the free variables, chain after chain, whose `stats` are chains x draws.

    Their `lp` is taken from the `density`, since the evidence needs it with every constant.
    """
    shape = stats["diverging"].shape
    points = density.points(draws)
    logp = np.reshape([density(point)[0] for point in points], shape)
    return Chains(points.reshape(*shape, -1), {**stats, "lp": logp})


def _flat(values: Array) -> Array:
    return values.reshape(-1, *values.shape[2:])
