"""Gaussian process regression and classification."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from uqzoo.base.arrays import Array, Draws, even_scores, thin
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, check_choice
from uqzoo.contract import effects_and_imputation
from uqzoo.contract.form import by_row, zeros
from uqzoo.contract.plan import Plan
from uqzoo.contract.priors import Prior, override, variables
from uqzoo.contract.spec import Task
from uqzoo.data import frequencies
from uqzoo.data.rows import Data, Rows
from uqzoo.families import is_gaussian, likelihood_of
from uqzoo.families.censoring import IntervalCensored
from uqzoo.families.shared.base import Likelihood
from uqzoo.models.gp import planning, solver_choice
from uqzoo.models.gp.kernels import NamedKernel, OwnKernel
from uqzoo.models.gp.prediction import Latent, Marginal, joint_parts
from uqzoo.models.gp.smoothness import with_smoothness
from uqzoo.models.gp.state import State
from uqzoo.models.target_options import Observed
from uqzoo.predictive.families import Components

if TYPE_CHECKING:
    import pymc as pm

MAX_ROWS = 200_000
MAX_LATENT_ROWS = 50_000
MAX_INPUTS = 100
MAX_INDUCING = 2000


@dataclass(frozen=True, repr=False)
class GP(Observed):
    """y = m(x) + f(x) + N(0, σ²), with f ~ GP(0, k). For classes, m + f gives the logits.

    In regression f is integrated out, y ~ N(m, K + σ²I), and NUTS samples the hyperparameters:

        amplitude   ~ LogNormal(ln sd(y), 1)
        lengthscale ~ LogNormal(ln(1.5 √inputs sd(x)), 1.25), one per input
        noise_sd    ~ LogNormal(ln(0.2 sd(y)), 1.5)
        intercept   ~ Normal(mean(y), sd(y)), the prior mean at the average input
        slope       ~ Normal(0, sd(y) / sd(x))

    Beyond 700 rows each row is conditioned on its nearest neighbours (Vecchia), if that predicts
    as well as the exact GP. Beyond 1,500 the choice is between that and inducing points (FITC).
    Where the noise is not plainly Gaussian, NUTS also samples f at inducing points. The noise is
    the same everywhere and f equally smooth: where that is wrong, try the BNE or the BNN.

    Parameters
    ----------
    kernel
        `"auto"` is Matérn 5/2, unless the evidence for the squared exponential is decisive, as for
        a smooth simulator; `fit.health.notes` then says so. Or name one:
        `"rbf"`, `"matern12"`, `"matern32"`, `"matern52"`, `"periodic"`, `"linear"`, or a sum such
        as `"rbf+periodic"`, whose parameters are then `rbf_amplitude`, `periodic_period` and so on.
        Or a `pm.gp.cov` object, or a function of the input count that makes one and its priors.
    mean
        `"zero"`, `"constant"` or `"linear"`.
    n_inducing
        The number of inducing points, to ask for that solver or to change its size.
    solver
        `"exact"`, `"inducing"` or `"neighbours"`. By default the training rows decide.
    noise, exposure_column, censored_column, censoring, bounds, resolution
        For outliers, counts, detection limits, zeros and rounding. See `Observed`.
    effects, places
        Columns of groups, and a longitude and a latitude. See `Observed`. The
        exact solver integrates effects out. Beyond its reach, f is sampled at inducing points.
    noise_column
        A column of X with each row's known measurement error, which adds to the noise.
    priors
        A `Prior` or a fixed value for any parameter above.

    References
    ----------
    Rasmussen and Williams (2006). Gaussian Processes for Machine Learning.

    Vecchia (1988). Estimation and model identification for continuous spatial processes.

    Snelson and Ghahramani (2006). Sparse Gaussian processes using pseudo-inputs.

    Examples
    --------
    >>> from uqzoo.models import GP
    >>> gp = GP().fit(X[["x"]], y, seed=0)
    >>> gp.predict(X_new).mean().round()
    array([1., 9.])
    >>> near, far = gp.decompose({"x": [2.0, 8.0]})["epistemic"].values
    >>> bool(far > 10 * near)
    True
    """

    kernel: Any = field(default="auto", metadata={"former_default": "matern52"})
    mean: Literal["zero", "constant", "linear"] = "constant"
    n_inducing: int | None = None
    noise_column: str | None = None
    solver: Literal["exact", "inducing", "neighbours"] | None = field(default=None, kw_only=True)

    tasks: ClassVar[tuple[Task, ...]] = ("regression", "classification")
    has_latent: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("mean", self.mean, ("zero", "constant", "linear"))
        check_choice("solver", self.solver, solver_choice.SOLVERS)
        if self.n_inducing and self.solver not in (None, "inducing"):
            raise InputError(
                f"solver={self.solver!r} has no inducing points. Leave n_inducing out."
            )
        if not (isinstance(self._kernel(), NamedKernel) or callable(self.kernel)):
            raise InputError(
                "kernel must be a name, a pm.gp.cov object or a function that makes one."
            )
        size = self.n_inducing
        if size is not None and not (isinstance(size, Integral) and 1 < size <= MAX_INDUCING):
            raise InputError(f"n_inducing must be a whole number from 2 to {MAX_INDUCING}.")

    def program(self, data: Data) -> "pm.Model":
        import pymc as pm

        from uqzoo.models.gp import solvers

        priors = self.resolved_priors(data)
        coords = solvers.coords(data, self._likelihood(data))
        latent = ("latent",) if "latent" in coords else ()
        dims = {name: "input" for name in priors if name.endswith(("lengthscale", "period"))}
        with pm.Model(coords=coords) as program:
            p = variables(priors, {**dims, "intercept": latent, "slope": ("input", *latent)})
            p |= effects_and_imputation.variables(data, self.priors, sampled=bool(latent))
            shape = [len(coords[dim]) for dim in latent]
            mean = by_row("zero", data, lambda rows: zeros(rows, *shape)) + p.get("intercept", 0.0)
            if self.mean == "linear":
                centred = by_row("centred", data, lambda rows: rows.x - data.schema.centre)
                mean += pm.math.dot(centred, p["slope"])
            if not latent and "offset" in p:  # the effects' mean, which is not integrated out
                mean += p["offset"]
            solvers.observe_process(data, mean, self._kernel(data), self._likelihood(data), p)
        return program

    def _kernel(self, data: Data | None = None) -> NamedKernel | OwnKernel:
        """The user's kernel, or the one that prepared `data` have chosen."""
        if not isinstance(self.kernel, str):
            return OwnKernel(self.kernel)
        state = State() if data is None else State.read(data.state)
        return NamedKernel("rbf" if state.smooth else self._kernel_name, rough=state.rough)

    @property
    def _kernel_name(self) -> str:
        return "matern52" if self.kernel == "auto" else str(self.kernel)

    @property
    def _adapts_kernel(self) -> bool:
        """Priors of the user's own are for Matérn 5/2: they would mean another thing elsewhere."""
        return self.kernel == "auto" and not {"amplitude", "lengthscale"} & self.priors.keys()

    def _likelihood(self, data: Data) -> Likelihood:
        """Two classes share one latent function, and more have one each."""
        own = likelihood_of(data, self.noise, symmetric=data.n_logits > 2, nonlinear=True)
        if is_gaussian(data, self.noise) and self._is_latent(data):
            # The compiled Gaussian score takes no known measurement errors, and this one does.
            return IntervalCensored(own, data)
        return own

    def _is_latent(self, data: Data) -> bool:
        """Whether f is sampled. Only the exact solver can integrate effects out with it."""
        if not is_gaussian(data, self.noise) or data.is_weighted:
            return True
        return bool(data.schema.effects) and not self._is_exact(data)

    def _is_exact(self, data: Data) -> bool:
        """Whether the options, the rows and any state leave the solver exact."""
        if self.n_inducing or State.read(data.state).inducing is not None:
            return False
        if self.solver is None:
            return len(data) <= solver_choice.EXACT_ROWS
        return self.solver == "exact"

    def integrates_effects(self, data: Data) -> bool:
        return not self._is_latent(data)

    def effect_draws(self, data: Data, draws: Draws) -> Array:
        if self._is_latent(data):
            return super().effect_draws(data, draws)
        posterior = self._posterior(data, thin(draws, 100))
        mean, sd = posterior.each(posterior.effects)
        scores = even_scores(10 * len(mean), 1).reshape(10, -1, 1)
        return np.concatenate(mean + sd * scores)

    def _posterior(self, data: Data, draws: Draws) -> Marginal:
        kind = Latent if self._is_latent(data) else Marginal
        return kind(self._kernel(data), self._likelihood(data), data, draws)

    def resolved_priors(self, data: Data) -> dict[str, Any]:
        """The defaults for these rows, with the user's in their place."""
        schema = data.schema
        centre = 0.0 if data.n_logits else schema.y_centre
        spread = 3.0 if data.n_logits else schema.y_scale
        # With no intercept, f itself must reach the target's level.
        amplitude = np.hypot(centre, spread) if self.mean == "zero" else spread
        priors = self._kernel(data).priors(data, amplitude)
        priors |= self._likelihood(data).priors(data)
        if self.mean != "zero":
            priors["intercept"] = Prior("Normal", mu=centre, sigma=spread)
        if self.mean == "linear":
            steepness = spread / (schema.scale[:, None] if self._is_latent(data) else schema.scale)
            priors["slope"] = Prior("Normal", mu=0, sigma=steepness)
        return override(priors, self.priors)

    def check(self, data: Data) -> None:
        self._solvers(data)

    def _solvers(self, data: Data) -> tuple[str, ...]:
        rows, inputs = data.x.shape
        latent = self._is_latent(data)
        most = MAX_LATENT_ROWS if latent else MAX_ROWS
        if rows > most or inputs > MAX_INPUTS:
            which = "rows of such a target" if latent else "rows"
            raise InputError(
                f"A GP takes at most {most:,} {which} and {MAX_INPUTS} "
                f"inputs, not {rows:,} and {inputs}. Use Linear, or fewer rows or columns."
            )
        if self.noise_column:
            frequencies.refuse_weighted(data, f"A GP with a {option('noise_column')}")
        if data.n_classes and self.noise_column:
            raise InputError(
                f"Classes have no measurement error. Leave {option('noise_column')} out."
            )
        if self.resolved_priors(data).get("noise_sd") == 0 and not data.error.all():
            raise InputError(
                "Some rows have no noise at all. Fix noise_sd at a small positive value."
            )
        asked = "inducing" if self.n_inducing else self.solver
        if data.schema.effects and not latent:
            asked = "exact"  # no other solver integrates effects out
        return solver_choice.candidates(self._kernel(), rows, asked, latent)

    def prepare(self, data: Data) -> Mapping[str, Array]:
        solvers = self._solvers(data)
        pilot = solver_choice.Pilot(self, self._kernel_name, data)
        if solvers == ("exact", "neighbours"):
            state = pilot.exact_or_neighbours()
        elif "neighbours" in solvers:
            # In an older fit, "matern52" by name could gain a rough term too, and so may its folds.
            try_rough = self._adapts_kernel or State.read(data.state).rough
            state = pilot.choose(try_inducing="inducing" in solvers, try_rough=try_rough)
        elif "exact" in solvers:
            state = State()
        else:
            state = self._inducing_state(data)
        return self._completed(state, data)

    def prepare_again(self, data: Data) -> Mapping[str, Array]:
        """Inducing points that no pilot fit chose stay the solver. Smoothness is chosen afresh."""
        state = State.read(data.state)
        if state.inducing is not None and not state.mode:
            return self._completed(self._inducing_state(data), data)
        return self.prepare(replace(data, state=State(rough=state.rough).stored()))

    def _completed(self, state: State, data: Data) -> Mapping[str, Array]:
        """A solver's `state`, with the kernel's smoothness and the draws to predict from."""
        if self._adapts_kernel and not state.rough:
            state = with_smoothness(self, data, state, latent=self._is_latent(data))
        if self._is_latent(data):
            return state.stored()
        return replace(state, predictive_draws=planning.predictive_draws(len(data))).stored()

    def _inducing_state(self, data: Data) -> State:
        return solver_choice.inducing_points(data, self.n_inducing, self._is_latent(data))

    def unmixes(self) -> bool:
        """A user's lengthscales, periods and kernels are for the inputs as they stand."""
        given = any(name.endswith("lengthscale") for name in self.priors)
        return isinstance(self.kernel, str) and not given and "periodic" not in self.kernel.lower()

    def plan(self, data: Data) -> Plan:
        kernel = self._kernel(data)
        if self._is_latent(data):
            return planning.latent_plan(kernel, data, self.priors)
        return planning.marginal_plan(kernel, data, self.priors, linear_mean=self.mean == "linear")

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        return self._posterior(data, draws).components(rows)

    def loo_components(self, data: Data, draws: Draws, index: Array) -> Components:
        return self._posterior(data, draws).left_out(index)

    def joint_parts(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> tuple[Components, Draws]:
        return joint_parts(partial(self._posterior, data), draws, rows, size, rng)

    def jackknife(self, data: Data, draws: Draws, rows: Rows) -> tuple[Array, Array] | None:
        """With the hyperparameters held at their medians."""
        if self._is_latent(data):
            return None
        medians = {name: np.median(values, axis=0)[None] for name, values in draws.items()}
        return self._posterior(data, medians).jackknife(rows)
