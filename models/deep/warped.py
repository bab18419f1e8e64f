"""What `DeepKernel` and `DeepGP` share: a GP whose inputs pass through a learnt warp."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from uqzoo.base.arrays import Array, Draws, count, select
from uqzoo.base.errors import InputError
from uqzoo.contract import effects_and_imputation
from uqzoo.contract.form import by_row, constant, zeros
from uqzoo.contract.labelled import numbers
from uqzoo.contract.plan import Plan
from uqzoo.contract.priors import Prior, override, variables
from uqzoo.contract.spec import Method, Task
from uqzoo.data.rows import Data, Rows
from uqzoo.families import family_named, likelihood_of
from uqzoo.families.shared.base import Likelihood, Signal, Variables, or_none
from uqzoo.models.deep.optimised import check_count
from uqzoo.models.deep.processes import DIAGONAL, NUGGET
from uqzoo.models.deep.state import Inducing
from uqzoo.models.gp.covariance import MATERN52, between
from uqzoo.models.gp.kernels import Covariance, NamedKernel
from uqzoo.models.gp.prediction import Latent, joint_parts
from uqzoo.models.inducing_points import coarse_to_fine, spread_points
from uqzoo.models.target_options import Observed
from uqzoo.predictive.families import Components

if TYPE_CHECKING:
    import pymc as pm

MAX_ROWS = 10_000
MAX_INPUTS = 50
MAX_INDUCING = 256
_STARTS = 16

#: From standardised inputs to features, in units of the outer lengthscale.
type Warp = Callable[[Array], Array]


@dataclass(frozen=True, kw_only=True, repr=False)
class WarpedGP(Observed):
    """f = intercept + a GP on warp(x), which is sampled at inducing points that are warped too."""

    n_inducing: int = 64

    tasks: ClassVar[tuple[Task, ...]] = ("regression", "classification")
    methods: ClassVar[tuple[Method, ...]] = ("nuts",)
    has_latent: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n_inducing", self.n_inducing, 2, MAX_INDUCING)

    def _warp_priors(self, data: Data) -> dict[str, Any]:
        """The default prior of each of the warp's scales."""
        raise NotImplementedError

    def _signal(self, data: Data, p: Variables, last: list[Any], z: list[Any]) -> Signal:
        """The `signal` of this warp. `z` has the inducing points, and then the rows."""
        raise NotImplementedError

    def _warp(self, data: Data, draw: Draws) -> Warp:
        """The warp, for one draw."""
        raise NotImplementedError

    def _start(self, data: Data, rng: np.random.Generator) -> dict[str, Array]:
        """Where a chain's warp starts."""
        raise NotImplementedError

    def _likelihood(self, data: Data) -> Likelihood:
        return likelihood_of(data, self.noise, symmetric=data.n_logits > 2)

    def _priors(self, data: Data) -> dict[str, Any]:
        schema = data.schema
        centre = 0.0 if data.n_logits else schema.y_centre
        spread = 3.0 if data.n_logits else schema.y_scale
        defaults = {
            **self._warp_priors(data),
            "amplitude": Prior("LogNormal", mu=np.log(spread), sigma=0.6),
            "intercept": Prior("Normal", mu=centre, sigma=spread),
            **self._likelihood(data).priors(data),
        }
        return override(defaults, self.priors)

    def prepare(self, data: Data) -> Mapping[str, Array]:
        rows, inputs = data.z.shape
        if rows > MAX_ROWS or inputs > MAX_INPUTS:
            raise InputError(
                f"{type(self).__name__} takes at most {MAX_ROWS:,} rows and {MAX_INPUTS} inputs, "
                f"not {rows:,} and {inputs}. Use GP or BNN, or fewer rows or columns."
            )
        noise_scale = family_named(self.noise).scale_parameter
        for name, prior in self._priors(data).items():
            divides = name.endswith("lengthscale") or name == noise_scale
            if divides and not isinstance(prior, Prior) and numbers(prior).min() == 0:
                raise InputError(f"A fixed {name} cannot be zero. Give it a positive value.")
        return Inducing(coarse_to_fine(spread_points(data.z, self.n_inducing))).stored()

    def unmixes(self) -> bool:
        return not any(name.endswith("lengthscale") for name in self.priors)

    def program(self, data: Data) -> "pm.Model":
        import pymc as pm

        priors = self._priors(data)
        inducing = Inducing.read(data.state).points
        latents = _latent_names(data)
        coords = {"obs": range(len(data)), "input": data.schema.features, "latent": latents}
        dims = {name: "input" for name in priors if name.endswith("lengthscale")}
        with pm.Model(coords=coords | {"inducing": range(len(inducing))}) as program:
            p = variables(priors, {**dims, "intercept": "latent"})
            p |= effects_and_imputation.variables(data, self.priors)
            raw = p["amplitude"] * pm.Normal("f_raw", dims=("inducing", "latent"))
            mean = by_row("zero", data, lambda rows: zeros(rows, len(latents))) + p["intercept"]
            z = [constant("inducing_z", inducing), by_row("inputs", data, lambda rows: rows.z)]
            self._likelihood(data).observe_signal(data, self._signal(data, p, [raw, mean], z), p)
        return program

    def plan(self, data: Data) -> Plan:
        rng = np.random.default_rng(0)
        scales = (*self._warp_priors(data), "amplitude")
        starts = [self._start(data, rng) for _ in range(_STARTS)]
        inducing = Inducing.read(data.state).points
        notes = []
        if len(inducing) < len(np.unique(data.z, axis=0)):
            notes.append(
                f"This GP sees the data through {len(inducing)} inducing points, and loses detail "
                "that its warp cannot bring within their reach. A larger n_inducing checks this."
            )
        return Plan(
            chains=6,
            draws=35,
            tune=56,
            max_depth=6,
            target_accept=0.9,
            geometry="separate",
            starts=starts,
            nuisance=(*scales, *starts[0], "weights", "f_raw", "intercept"),
            notes=notes,
        )

    def _posterior(self, data: Data, draws: Draws) -> Latent:
        kernel = _Kernel(partial(self._warp, data))
        return Latent(kernel, self._likelihood(data), data, draws)

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        return self._posterior(data, draws).components(rows)

    def loo_components(self, data: Data, draws: Draws, index: Array) -> Components:
        return self._posterior(data, draws).left_out(index)

    def joint_parts(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> tuple[Components, Draws]:
        return joint_parts(partial(self._posterior, data), draws, rows, size, rng)


def _latent_names(data: Data) -> list[str]:
    """The names of the latent functions. Two classes need one, and more need one each."""
    if not data.n_logits:
        return ["f"]
    names = [str(label) for label in data.schema.logits]
    return names[1:] if data.n_logits == 2 else names


def matern(warp: Warp, amplitude: float) -> Covariance:
    """The kernel of `processes` on warped inputs. Its nugget counts within one set of points."""

    def matrix(a: Array, b: Array) -> Array:
        left = warp(a)
        theta = np.r_[amplitude, np.ones(2 * left.shape[1])][None]
        covariances = between(np.array([MATERN52]), theta, left, left if a is b else warp(b))
        if a is b:
            return covariances + NUGGET * amplitude**2 * np.eye(len(a))
        return covariances

    return Covariance(matrix, lambda a: np.full(len(a), (1 + NUGGET) * amplitude**2))


def plain_layer(points: Any, inducing: Any, raw: Any) -> Any:
    """A layer of `processes` at some `points`, in plain PyTensor operations."""
    import pytensor.tensor as pt

    def correlations(at: Any) -> Any:
        r = pt.sqrt(5 * ((at[:, None] - inducing[None]) ** 2).sum(axis=2) + 1e-30)
        return (1 + r + r**2 / 3) * pt.exp(-r)

    own = correlations(inducing) + (DIAGONAL - 1) * pt.eye(inducing.shape[0])
    weights = pt.linalg.solve_triangular(pt.linalg.cholesky(own).T, raw, lower=False)
    return correlations(points) @ weights


def signal(
    data: Data,
    last: list[Any],
    warp: Callable[..., Any],
    density: Callable[..., Any],
    learnt: list[Any],
    given: list[Any],
) -> Signal:
    """The last layer, whose coefficients and mean are `last`, on `warp(points, inducing, *learnt)`.

    `density` is the kernel of `processes` that has the same warp. It is `given` the inducing
    points, the rows, and any further data.
    """
    import pytensor.tensor as pt

    from uqzoo.contract.ops import Fused

    op = Fused(density, differentiable=4 + len(learnt))

    def plain(raw: Any, mean: Any, *rest: Any) -> tuple[Any, Any]:
        moving = rest[: len(learnt)]
        inducing, z, *_ = rest[len(learnt) :]
        f = mean + plain_layer(warp(z, inducing, *moving), warp(inducing, inducing, *moving), raw)
        return f if data.n_logits > 2 else f[:, 0], 0.0

    def fused(values: Any, code: Any, y: Any, *arguments: Any, terms: Any = None) -> Any:
        raw, mean, *moving = arguments[: -len(given)]
        inducing, z, *fixed = arguments[-len(given) :]
        points = pt.concatenate([inducing, z])
        return op.logp(raw, mean, values, or_none(terms), *moving, code, y, points, *fixed)

    outputs = data.n_logits if data.n_logits > 2 else 1
    return Signal([*last, *learnt, *given], plain, fused, outputs)


class _Kernel(NamedKernel):
    """`matern` on standardised inputs, with each draw's warp."""

    def __init__(self, warp: Callable[[Draws], Warp]) -> None:
        super().__init__("matern52")
        self._warp = warp

    def inputs(self, data: Data, x: Array) -> Array:
        return super().inputs(data, x) / data.schema.scale

    def for_draws(self, data: Data, draws: Draws) -> list[Covariance]:
        each = (select(draws, slice(draw, draw + 1)) for draw in range(count(draws)))
        return [matern(self._warp(draw), float(draw["amplitude"][0])) for draw in each]
