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
from uqzoo.models.gp.state import State

#: The noise at each of the first starts, and at any later one, as shares of the target's sd.
_FIRST_NOISES = (0.5, 0.2, 0.1)
_LATER_NOISE = 0.2
#: The name of the program's data that switches its gradient on.
WITH_GRADIENT = "with_gradient"
#: Up to so many rows a gradient costs too little to be worth emulating.
_CHEAP_ROWS = 100
#: The most parameters of a kernel that are emulated.
_MOST_EMULATED = 38


def is_emulated(kernel: NamedKernel | OwnKernel, data: Data) -> bool:
    """Whether NUTS is to run on an emulator, where f is integrated out."""
    rows, inputs = data.x.shape
    if isinstance(kernel, OwnKernel) or rows <= _CHEAP_ROWS:
        return False
    return len(kernel.terms) * (inputs + 1) <= _MOST_EMULATED


def predictive_draws(rows: int) -> int:
    """The draws that a new fit predicts from, where f is integrated out.

    The more rows, the less the draws differ, and the more room each one's factorisation takes.
    """
    limits = ((200, 400), (350, 200), (600, 100), (1000, 64))
    return next((draws for most_rows, draws in limits if rows <= most_rows), 40)


def _older_predictive_draws(rows: int) -> int:
    """The same for a saved fit whose state does not say."""
    return 400 if rows <= 500 else 150 if rows <= 3000 else 40


def latent_plan(kernel: NamedKernel | OwnKernel, data: Data, priors: Mapping[str, Any]) -> Plan:
    """The plan where f is sampled at inducing points. `priors` are the user's."""
    # Separable classes bound the logits only from below. These then scale with the amplitude, so
    # it is better not to whiten them given it.
    amplitude = "" if data.n_logits and _is_separable(data) else "amplitude"
    return Plan(
        starts=[_without(kernel.starts(data)[0], priors)],
        geometry="blocks",
        blocks=[("f_raw", amplitude)],
        draws=1000 if len(data) <= _CHEAP_ROWS else 500 if len(data) <= 2000 else 400,
        tune=150,
        max_depth=7,
        target_accept=0.85,
        nuisance=("f_raw",),
        predictive_draws=1000 if data.n_logits else 400,
        notes=_notes(data),
    )


def marginal_plan(
    kernel: NamedKernel | OwnKernel, data: Data, priors: Mapping[str, Any], *, linear_mean: bool
) -> Plan:
    """The plan where f is integrated out. The more rows, the fewer draws, as each costs more."""
    state = State.read(data.state)
    rows = len(data)
    plan = Plan(
        starts=[state.mode] if state.mode else _starts(kernel, data, priors, linear_mean),
        marginalised=True,
        tune=100,
        predictive_draws=state.predictive_draws or _older_predictive_draws(rows),
        notes=_notes(data),
    )
    if rows <= _CHEAP_ROWS:
        return plan
    if is_emulated(kernel, data):
        plan = replace(plan, without_gradient={WITH_GRADIENT: [0.0]})
    elif rows > 500:
        plan = replace(plan, tune=60 if rows <= 3000 else 30)
    if rows <= 500:
        return replace(plan, draws=400, loo_draws=800)
    if rows <= 3000:
        return replace(plan, draws=350, loo_draws=400)
    # So many rows leave the posterior nearly Gaussian, and three leapfrog steps cross it.
    return replace(plan, draws=250, loo_draws=120, max_depth=2)


def _starts(
    kernel: NamedKernel | OwnKernel, data: Data, priors: Mapping[str, Any], linear_mean: bool
) -> list[dict[str, Any]]:
    """Where the searches for a mode begin."""
    schema = data.schema
    starts: list[dict[str, Any]] = kernel.starts(data)
    if starts[0].keys() & priors.keys():
        starts.append(_without(starts[0], priors))
    for number, start in enumerate(starts):
        share = _FIRST_NOISES[number] if number < len(_FIRST_NOISES) else _LATER_NOISE
        start["noise_sd"] = schema.y_scale * share
    if linear_mean:
        standardised = (data.x - schema.centre) / schema.scale
        slope = np.linalg.lstsq(standardised, data.y - schema.y_centre, rcond=1e-3)[0]
        for start in starts:
            start["slope"] = slope / schema.scale
    return starts


def _without(start: Mapping[str, Any], priors: Mapping[str, Any]) -> dict[str, Any]:
    """A start at which whatever the user gave a prior is left at that prior's centre."""
    return {name: value for name, value in start.items() if name not in priors}


def _notes(data: Data) -> list[str]:
    """What a user should know of a kernel that the rows chose, and of an approximate solver."""
    state = State.read(data.state)
    notes = []
    if state.smooth:
        notes.append(
            "The rows show a very smooth function, so this GP's kernel is the squared exponential "
            "('rbf'), and not Matérn 5/2."
        )
    if state.inducing is not None and len(state.inducing) < len(np.unique(data.x, axis=0)):
        notes.append(
            f"This GP is sparse: it sees the data through {len(state.inducing)} inducing points, "
            "and loses detail finer than their spacing. In Python, a larger GP(n_inducing=) "
            "checks this."
        )
    if state.metric is not None:
        note = (
            f"This GP is sparse: it conditions each row on its {TRAINING} nearest neighbours, and "
            f"a new row on {PREDICTING}."
        )
        if state.rough:
            note += " They showed fine detail, so it has a rough term too."
        notes.append(note)
    return notes


def _is_separable(data: Data) -> bool:
    """Whether nearly every row has its nearest neighbour's class."""
    some = data.take(some_rows(len(data), 1000))
    distances = cdist(some.z, some.z)
    np.fill_diagonal(distances, np.inf)
    nearest = distances.argmin(axis=1)
    return bool(np.mean(some.y[nearest] == some.y) > 0.95)
