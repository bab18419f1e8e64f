"""Which solver a GP gets. Beyond the exact one's reach, its training rows decide.

Each candidate is a state of the model. Its own program is climbed to a mode, and scored there by
LOO. The mode is kept in the state, as the sampler's start.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from uqzoo.base.arrays import Array, some_rows
from uqzoo.base.errors import InputError
from uqzoo.contract.spec import Spec
from uqzoo.contract.terms import planned
from uqzoo.data.rows import Data
from uqzoo.models.gp.kernels import NamedKernel, OwnKernel
from uqzoo.models.gp.planning import START
from uqzoo.models.inducing_points import coarse_to_fine, spread_points
from uqzoo.posterior import prediction
from uqzoo.validation.model_weights import is_tie

SOLVERS = (None, "exact", "inducing", "neighbours")
EXACT_ROWS = 1500
MOST_EXACT_ROWS = 5000
_PILOT_ROWS = 20_000
type State = Mapping[str, Array]


def candidates(
    kernel: NamedKernel | OwnKernel, rows: int, asked: str | None, latent: bool
) -> tuple[str, ...]:
    """The solvers that can serve, of which a user may have `asked` for one."""
    if isinstance(kernel, OwnKernel):
        able = ["exact"][latent:]
        why = "A kernel of your own serves only the exact solver"
    elif latent:
        able = ["inducing"]
        why = "Only plain Gaussian noise, without effects, can be integrated out"
    else:
        able = ["exact", "inducing", "neighbours"][: 2 + kernel.is_local]
        why = "A periodic or linear term ties distant rows together"
    if asked == "exact" and rows > MOST_EXACT_ROWS:
        raise InputError(
            f"The exact solver takes at most {MOST_EXACT_ROWS:,} rows, not {rows:,}. "
            "Leave solver out."
        )
    exact = rows <= EXACT_ROWS and "exact" in able
    wanted = [asked] if asked else ["exact"] if exact else ["inducing", "neighbours"]
    if found := tuple(name for name in wanted if name in able):
        return found
    if isinstance(kernel, OwnKernel):
        raise InputError(
            f"{why}, with plain Gaussian noise and up to {EXACT_ROWS:,} rows. "
            "Use a named kernel here."
        )
    raise InputError(f"{why}, so solver={asked!r} cannot work here. Use solver='inducing'.")


def inducing_points(data: Data, asked: int | None, latent: bool) -> State:
    """The state of the inducing solver."""
    affordable = int(np.clip(np.sqrt(1.5e9 / len(data)), 150, 400))  # it costs rows x size²
    # Sampled values cost more, and the less a row says, the fewer are needed.
    sampled = 48 if data.n_classes else 64 if data.schema.support.counted else 100
    size = asked or (sampled if latent else affordable)
    return {"inducing": coarse_to_fine(spread_points(data.z, size)) * data.schema.scale}


@dataclass(frozen=True)
class Pilot:
    """Fits of `model` at a mode. `text` names its kernel."""

    model: Spec
    text: str
    data: Data

    def choose(self, inducing: bool, rough: bool) -> State:
        """Neighbours, or whichever clearly beats the simpler ones if these may be tried too."""
        found = [self._neighbours({"metric": 1 / self.data.schema.scale})]
        if inducing:
            start = {name: v for name, v in found[0].items() if name.startswith(START)}
            found.insert(0, self._climbed({**inducing_points(self.data, None, False), **start}, 15))
        if rough:
            found.append(self._neighbours({**found[-1], "rough": np.array(True)}))
        best = found[0]
        scores = self._scores(found[0])
        for state in found[1:]:
            gains = self._scores(state) - scores
            if gains.sum() > 0 and not is_tie(gains):
                best = state
                scores = scores + gains
        return best

    def _neighbours(self, state: State) -> State:
        """Neighbours follow the lengthscales that have been found so far."""
        for steps in (15, 25):
            state = self._climbed(state, steps)
            kernel = NamedKernel(self.text, rough="rough" in state)
            [theta] = kernel.thetas(self.data, _mode(state))
            lengths = theta[:, 1 : 1 + self.data.x.shape[1]]
            state = {**state, "metric": np.linalg.norm(theta[:, :1] / lengths, axis=0)}
        return state

    def _climbed(self, state: State, steps: int) -> State:
        from uqzoo.inference.density.log_density import Density
        from uqzoo.inference.reparameterisation.whitening import find_mode, require_finite

        some = replace(self.data.take(some_rows(len(self.data), _PILOT_ROWS)), state=state)
        density = Density(self.model.program(some))
        point = np.empty(0)
        if density.size:
            starts = [density.point(start) for start in planned(self.model, some).starts]
            value, point = find_mode(density, max(starts, key=lambda p: density(p)[0]), steps)
            require_finite(value)
        free, fixed = density.variables(point[None])
        values = {name: draws[0] for name, draws in free.items()} | dict(fixed)
        return {**state, **{START + name: np.array(value) for name, value in values.items()}}

    def _scores(self, state: State) -> Array:
        data = replace(self.data, state=state)
        return prediction.left_out(self.model, data, _mode(state), np.arange(len(data)))[1][:, 0]


def _mode(state: State) -> State:
    """The kept mode, as a single draw."""
    return {k.removeprefix(START): v[None] for k, v in state.items() if k.startswith(START)}
