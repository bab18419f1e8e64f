"""Which solver a GP gets. Once the exact one is slow, its training rows decide.

Each candidate is a `State` of the model. A pilot fit finds its posterior mode, and scores it there
by LOO. The mode is kept in the state, as the sampler's start.
"""

from dataclasses import dataclass, replace

import numpy as np

from uqzoo.base.arrays import Array, Draws, some_rows
from uqzoo.base.errors import InputError
from uqzoo.contract.effects_and_imputation import planned
from uqzoo.contract.form import program_of
from uqzoo.contract.spec import Spec
from uqzoo.data.rows import Data
from uqzoo.models.gp.kernels import NamedKernel, OwnKernel
from uqzoo.models.gp.state import State
from uqzoo.models.inducing_points import coarse_to_fine, spread_points
from uqzoo.posterior import prediction
from uqzoo.validation.model_weights import is_tie

SOLVERS = (None, "exact", "inducing", "neighbours")
#: Up to so many rows the exact solver is quick, and up to `EXACT_ROWS` it is a candidate.
_QUICK_ROWS = 700
EXACT_ROWS = 1500
MOST_EXACT_ROWS = 5000
_PILOT_ROWS = 20_000


def candidates(
    kernel: NamedKernel | OwnKernel, rows: int, asked: str | None, latent: bool
) -> tuple[str, ...]:
    """The solvers that can serve, of which a user may have `asked` for one."""
    if isinstance(kernel, OwnKernel):
        able = [] if latent else ["exact"]
        why = "A kernel of your own serves only the exact solver"
    elif latent:
        able = ["inducing"]
        why = "Only plain Gaussian noise, without effects, can be integrated out"
    else:
        able = ["exact", "inducing", "neighbours"] if kernel.is_local else ["exact", "inducing"]
        why = "A periodic or linear term ties distant rows together"
    if asked == "exact" and rows > MOST_EXACT_ROWS:
        raise InputError(
            f"The exact solver takes at most {MOST_EXACT_ROWS:,} rows, not {rows:,}. "
            "Leave solver out."
        )
    if asked:
        wanted = [asked]
    elif rows <= EXACT_ROWS and "exact" in able:
        wanted = ["exact"] if rows <= _QUICK_ROWS else ["exact", "neighbours"]
    else:
        wanted = ["inducing", "neighbours"]
    found = tuple(name for name in wanted if name in able)
    if found:
        return found
    if isinstance(kernel, OwnKernel):
        raise InputError(
            f"{why}, with plain Gaussian noise and up to {EXACT_ROWS:,} rows. "
            "Use a named kernel here."
        )
    raise InputError(f"{why}, so solver={asked!r} cannot work here. Use solver='inducing'.")


def inducing_points(data: Data, asked: int | None, latent: bool) -> State:
    """The state of the inducing solver, with as many points as were `asked` for, or a default."""
    size = asked or _default_inducing(data, latent)
    return State(inducing=coarse_to_fine(spread_points(data.z, size)) * data.schema.scale)


def _default_inducing(data: Data, latent: bool) -> int:
    if not latent:
        return int(np.clip(np.sqrt(1.5e9 / len(data)), 150, 400))  # a gradient costs rows x size²
    # Sampled values cost more, and the less a row says about f, the fewer are needed.
    if data.n_logits:
        return 48
    return 64 if data.schema.support.counted else 100


@dataclass(frozen=True)
class Pilot:
    """Fits of `model` at a posterior mode. `kernel` is its kernel's name."""

    model: Spec
    kernel: str
    data: Data

    def choose(self, *, try_inducing: bool, try_rough: bool) -> State:
        """The simplest candidate, unless a later one predicts clearly better.

        From the simplest, they are: inducing points, neighbours, and neighbours with a rough term.
        """
        neighbours = self._with_metric(State(metric=1 / self.data.schema.scale))
        states = [neighbours]
        if try_inducing:
            inducing = replace(inducing_points(self.data, None, False), mode=neighbours.mode)
            states.insert(0, self._with_mode(inducing, 15))
        if try_rough:
            states.append(self._with_metric(replace(neighbours, rough=True)))
        best = states[0]
        scores = self._loo_scores(best)
        for state in states[1:]:
            gains = self._loo_scores(state) - scores
            if gains.sum() > 0 and not is_tie(gains):
                best = state
                scores = scores + gains
        return best

    def exact_or_neighbours(self) -> State:
        """Neighbours, which are quicker, unless the exact solver predicts clearly better."""
        neighbours = self._with_metric(State(metric=1 / self.data.schema.scale))
        exact = self._with_mode(State(mode=neighbours.mode), 15)
        gains = self._loo_scores(exact) - self._loo_scores(neighbours)
        # The mode is dropped, so that the exact solver's several starts can find any others.
        return State() if gains.sum() > 0 and not is_tie(gains) else neighbours

    def _with_metric(self, state: State) -> State:
        """The neighbours and the lengthscales depend on each other, so they are found in turn."""
        kernel = NamedKernel(self.kernel, rough=state.rough)
        for steps in (15, 25):
            state = self._with_mode(state, steps)
            [theta] = kernel.thetas(self.data, _as_draw(state))
            amplitudes = theta[:, :1]
            lengthscales = theta[:, 1 : 1 + self.data.x.shape[1]]
            state = replace(state, metric=np.linalg.norm(amplitudes / lengthscales, axis=0))
        return state

    def _with_mode(self, state: State, steps: int) -> State:
        """The state after so many more steps of L-BFGS towards the mode."""
        from uqzoo.inference.density.log_density import Density
        from uqzoo.inference.optimisation import find_mode, require_finite

        some = self.data.take(some_rows(len(self.data), _PILOT_ROWS))
        some = replace(some, state=state.stored())
        density = Density(program_of(self.model, some))
        point = np.empty(0)
        if density.size:
            starts = [density.point(start) for start in planned(self.model, some).starts]
            best_start = max(starts, key=lambda start: density(start)[0])
            logp, point = find_mode(density, best_start, steps)
            require_finite(logp)
        free, fixed = density.variables(point[None])
        values = {name: draws[0] for name, draws in free.items()} | dict(fixed)
        mode = {name: np.array(value) for name, value in values.items()}
        return replace(state, mode={**state.mode, **mode})

    def _loo_scores(self, state: State) -> Array:
        """Each row's log density given the others, at the mode."""
        data = replace(self.data, state=state.stored())
        rows = np.arange(len(data))
        return prediction.left_out(self.model, data, _as_draw(state), rows)[1][:, 0]


def _as_draw(state: State) -> Draws:
    """The mode, as a single draw."""
    return {name: value[None] for name, value in state.mode.items()}
