"""Whether the default kernel is Matérn 5/2 or the infinitely smooth squared exponential.

The two have the same parameters and priors, so their evidences compare them fairly. Each is found
by Laplace's approximation, once f has been integrated out.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from uqzoo.base.arrays import Array, some_rows
from uqzoo.contract.effects_and_imputation import planned
from uqzoo.contract.form import program_of
from uqzoo.contract.spec import Spec
from uqzoo.data.rows import Data
from uqzoo.inference.optimisation import LogDensity, laplace_evidence
from uqzoo.models.gp.covariance import MATERN52, RBF
from uqzoo.models.gp.densities import exact_logp
from uqzoo.models.gp.kernels import NamedKernel
from uqzoo.models.gp.state import State

#: The log Bayes factor from which the squared exponential is taken. A few exact values of |x|³ can
#: favour it by 12, and its intervals are then too narrow. With noise, a small lead gains nothing.
_DECISIVE = 15.0
#: Fewer rows than this are seldom decisive.
_FEWEST_ROWS = 20
_MOST_ROWS = 20_000
#: The most rows, and the most classes, of a regression that stands in for another likelihood.
_STAND_IN_ROWS = 400
_STAND_IN_CLASSES = 3
_STEPS = 60


def with_smoothness(model: Spec, data: Data, state: State, *, latent: bool) -> State:
    """A solver's `state`, made smooth if the rows call for it. `latent` says that f is sampled."""
    if len(data) < _FEWEST_ROWS or not data.x.size:
        return state
    return _by_stand_in(data, state) if latent else _by_own_density(model, data, state)


def _smooth_mode(matern: LogDensity, smooth: LogDensity, starts: Sequence[Array]) -> Array | None:
    """The mode of the `smooth` density, if its evidence is decisively the higher."""
    theirs, their_mode = laplace_evidence(matern, starts, _STEPS)
    own, mode = laplace_evidence(smooth, [their_mode, *starts], _STEPS)
    if not own - theirs > _DECISIVE:
        return None
    # The lead may be that of a better mode, and not of the kernel.
    rivals = (laplace_evidence(matern, [start], _STEPS)[0] for start in (mode, *starts))
    return None if any(own - rival < _DECISIVE for rival in rivals) else mode


def _by_own_density(model: Spec, data: Data, state: State) -> State:
    """The program's density has the solver, the mean, any effects and any known errors."""
    from uqzoo.inference.density.log_density import Density

    some = data if len(data) <= _MOST_ROWS else data.take(some_rows(len(data), _MOST_ROWS))
    some = replace(some, state=state.stored())
    density = Density(program_of(model, some))
    starts = [density.point(start) for start in planned(model, some).starts]
    mode = _smooth_mode(density, density.given({"kinds": [RBF]}), starts)
    if mode is None:
        return state
    if state.mode:  # the sampler starts there
        found = {
            name: np.array(draws[0]) for name, draws in density.variables(mode[None])[0].items()
        }
        state = replace(state, mode={**state.mode, **found})
    return replace(state, smooth=True)


def _by_stand_in(data: Data, state: State) -> State:
    """An exact regression of rough values of f, or of the commonest classes' indicators.

    Where f is sampled, the joint mode of f and its amplitude says little about the evidence. What
    this regression ignores, such as outliers and effects, counts as noise and blurs any lead.
    """
    some = data.take(some_rows(len(data), _STAND_IN_ROWS))
    if data.n_logits:
        classes = 1 if data.n_logits == 2 else _STAND_IN_CLASSES
        values = some.y == np.argsort(-np.bincount(some.y))[:classes, None]
    else:
        values = some.working[None]
    values = (values - values.mean(axis=1, keepdims=True)) / (values.std() or 1.0)
    kernel = NamedKernel("matern52")
    priors = kernel.priors(data, 1.0)
    amplitude, lengthscale = priors["amplitude"], priors["lengthscale"]
    centre = np.r_[amplitude["mu"], lengthscale["mu"], np.log(0.2)]
    spread = np.r_[amplitude["sigma"], np.full(data.x.shape[1], lengthscale["sigma"]), 1.5]
    # A label is never an exact value of f. Without this, separable classes would be interpolated.
    least_noise = 0.5 if data.n_logits else 0.0
    x = np.array(kernel.inputs(data, some.x), order="C")

    def density(kind: int, point: Array) -> tuple[float, Array]:
        """At the logs of the amplitude, the lengthscales and the noise's sd."""
        scales = np.exp(np.clip(point, centre - 20 * spread, centre + 20 * spread))
        theta = np.r_[scales[:-1], scales[1:-1]][None]  # the periods are unused
        noise = np.full(len(x), scales[-1] ** 2 + least_noise**2)
        scores = (point - centre) / spread
        logp, gradient = -scores @ scores / 2, -scores / spread
        for y in values:
            own, by_theta, _, by_noise = exact_logp(
                theta, y, noise, np.array([kind]), x, np.ones(1)
            )
            logp += own
            by_sd = 2 * scales[-1] * by_noise.sum()
            gradient += np.r_[by_theta[0, : len(point) - 1], by_sd] * scales
        return float(logp), gradient

    starts = [np.r_[0, np.log(start["lengthscale"]), centre[-1]] for start in kernel.starts(data)]
    mode = _smooth_mode(partial(density, MATERN52), partial(density, RBF), starts)
    return replace(state, smooth=mode is not None)
