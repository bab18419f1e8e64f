"""How a GP is sampled, and what a user should know of its solver."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from uqzoo.base.arrays import some_rows
from uqzoo.contract.plan import Plan
from uqzoo.data.rows import Data
from uqzoo.models.gp.kernels import NamedKernel, OwnKernel
from uqzoo.models.gp.neighbours import PREDICTING, TRAINING

#: What precedes a parameter's name where the state holds its value at a mode.
START = "start_"


def plan(
    kernel: NamedKernel | OwnKernel,
    data: Data,
    given: Mapping[str, Any],
    sloped: bool,
    latent: bool,
) -> Plan:
    """The plan, for a user's `given` priors, a `sloped` mean, and a `latent` f that is sampled."""
    inducing = data.state.get("inducing", ())
    notes = []
    if 0 < len(inducing) < len(np.unique(data.x, axis=0)):
        notes.append(
            f"This GP is sparse: it sees the data through {len(inducing)} inducing points, and "
            "loses detail finer than their spacing. A larger GP(n_inducing=) checks this."
        )
    if "metric" in data.state:
        notes.append(
            f"This GP is sparse: it conditions each row on its {TRAINING} nearest neighbours, and "
            f"a new row on {PREDICTING}."
            + " They showed fine detail, so it has a rough term too."
            * ("rough" in data.state)
        )
    starts: list[dict[str, Any]] = kernel.starts(data)
    # What the user has given a prior starts at that prior's centre.
    guided = {name: value for name, value in starts[0].items() if name not in given}
    if latent:
        return Plan(
            starts=[guided],
            geometry="blocks",
            blocks=[("f_raw", "" if data.n_classes and _separable(data) else "amplitude")],
            draws=1000 if len(data) <= 2000 else 400,
            tune=150,
            max_depth=7,
            target_accept=0.85,
            nuisance=("f_raw",),
            predictive_draws=1000 if data.n_classes else 400,
            notes=notes,
        )
    starts += [guided] * (len(guided) < len(starts[0]))
    noises = data.schema.y_scale * np.r_[0.5, 0.2, 0.1, np.full(len(starts), 0.2)]
    starts = [start | {"noise_sd": sd} for start, sd in zip(starts, noises, strict=False)]
    if sloped:
        slope = np.linalg.lstsq(
            (data.x - data.schema.centre) / data.schema.scale,
            data.y - data.schema.y_centre,
            rcond=1e-3,
        )[0]
        starts = [start | {"slope": slope / data.schema.scale} for start in starts]
    if mode := {k.removeprefix(START): v for k, v in data.state.items() if k.startswith(START)}:
        starts = [mode]
    draws = 1000 if len(data) <= 150 else 750 if len(data) <= 350 else 500
    tune = 100
    kept = 400
    if len(data) > 500:
        draws = 300
        tune = 60
        kept = 150
    plan = Plan(
        starts=starts, marginalised=True, draws=draws, tune=tune, predictive_draws=kept, notes=notes
    )
    # So many rows leave the posterior nearly Gaussian, and three steps cross it once whitened.
    return (
        replace(plan, tune=30, draws=250, max_depth=2, predictive_draws=40)
        if len(data) > 3000
        else plan
    )


def _separable(data: Data) -> bool:
    """Whether nearly every row has its nearest neighbour's class.

    The data then bound the logits only from below, and these scale with the amplitude, so it is
    better not to whiten them given it.
    """
    some = data.take(some_rows(len(data), 1000))
    distances = cdist(some.z, some.z) + np.diag(np.full(len(some), np.inf))
    return bool(np.mean(some.y[distances.argmin(axis=1)] == some.y) > 0.95)
