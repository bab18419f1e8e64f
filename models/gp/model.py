"""Gaussian process regression and classification."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from scipy.spatial.distance import cdist

from uqzoo.api.model import Model
from uqzoo.base.arrays import Array, Draws, spread_out
from uqzoo.base.errors import InputError, check_choice
from uqzoo.contract.priors import Prior, override, variable
from uqzoo.contract.spec import Plan, Task
from uqzoo.data.rows import Data, Rows
from uqzoo.models.gp.kernels import NamedKernel, OwnKernel
from uqzoo.models.gp.prediction import joint_draws, posterior
from uqzoo.models.linear.bases import coarse_to_fine, spread_points
from uqzoo.models.noise import noise_prior
from uqzoo.predictive.families import Components

if TYPE_CHECKING:
    import pymc as pm

EXACT_ROWS, MAX_ROWS, MAX_INPUTS, MAX_INDUCING = 1500, 50_000, 100, 2000


@dataclass(frozen=True, repr=False)
class GP(Model):
    """y = m(x) + f(x) + N(0, σ²), with f ~ GP(0, k). For classes, m + f gives the logits.

    In regression f is integrated out, y ~ N(m, K + σ²I), and NUTS samples the hyperparameters:

        amplitude   ~ LogNormal(ln sd(y), 1)
        lengthscale ~ LogNormal(ln(1.5 √inputs sd(x)), 1.25), one per input
        noise_sd    ~ LogNormal(ln(0.2 sd(y)), 1.5)
        intercept   ~ Normal(mean(y), sd(y)), the prior mean at the average input
        slope       ~ Normal(0, sd(y) / sd(x))

    Beyond 1,500 rows the covariance passes through inducing points (FITC). For classes, NUTS also
    samples f at inducing points. Either way, detail finer than their spacing is lost. The noise is
    the same everywhere and f equally smooth: where that is wrong, try the BNE or the BNN.

    Parameters
    ----------
    kernel
        `"rbf"`, `"matern32"`, `"matern52"`, `"periodic"`, `"linear"`, or a sum such as
        `"rbf+periodic"`, whose parameters are then `rbf_amplitude`, `periodic_period` and so on.
        Or a `pm.gp.cov` object, or a function of the input count that makes one and its priors.
    mean
        `"zero"`, `"constant"` or `"linear"`.
    n_inducing
        The number of inducing points, to ask for the sparse form or to change its size.
    noise_column
        A column of X with each row's known measurement error, which adds to the noise.
    priors
        A `Prior` or a fixed value for any parameter above.
    """

    kernel: Any = "matern52"
    mean: Literal["zero", "constant", "linear"] = "constant"
    n_inducing: int | None = None
    noise_column: str | None = None

    tasks: ClassVar[tuple[Task, ...]] = ("regression", "classification")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("mean", self.mean, ("zero", "constant", "linear"))
        if not (isinstance(self._kernel, NamedKernel) or callable(self.kernel)):
            raise InputError(
                "kernel must be a name, a pm.gp.cov object or a function that makes one."
            )
        size = self.n_inducing
        if size is not None and not (isinstance(size, Integral) and 1 < size <= MAX_INDUCING):
            raise InputError(f"n_inducing must be a whole number from 2 to {MAX_INDUCING}.")

    def program(self, data: Data) -> "pm.Model":
        import pymc as pm
        import pytensor.tensor as pt

        from uqzoo.models.gp import solvers as likelihoods

        kernel, inducing = self._kernel, data.state.get("inducing")
        x, per_class = kernel.inputs(data, data.x), ("latent",) if data.n_classes else ()
        coords = {"obs": range(len(data)), "input": data.schema.features}
        if inducing is not None and data.n_classes:
            latents = data.schema.classes[data.n_classes == 2 :]
            coords |= {"inducing": range(len(inducing)), "latent": [str(c) for c in latents]}
        dims = {"amplitude": (), "sd": (), "intercept": per_class, "slope": ("input", *per_class)}

        with pm.Model(coords=coords) as program:
            given = {
                name: variable(name, prior, dims.get(name.split("_")[-1], "input"))
                for name, prior in self.resolved_priors(data).items()
            }
            shape = [len(coords[dim]) for dim in ("obs", *per_class)]
            mean = pm.Data("zero", np.zeros(shape)) + given.get("intercept", 0.0)
            if self.mean == "linear":
                mean += pt.dot(pm.Data("centred", data.x - data.schema.centre), given["slope"])

            noise = given.get("noise_sd", 0.0) ** 2 + pm.Data("error", data.error) ** 2
            if isinstance(kernel, OwnKernel):
                matrix = kernel.build(x.shape[1])(pm.Data("x", x))
                for name in {"intercept", "slope"} & (program.named_vars.keys() - given):
                    raise InputError(f"{name!r} names part of the mean. Rename it in the kernel.")
                likelihoods.observe_matrix(data.y, mean, matrix, noise)
                return program
            theta = kernel.theta(data, given)
            if inducing is None:
                likelihoods.observe_exact(data.y, mean, kernel, theta, x, noise)
            elif not data.n_classes:
                likelihoods.observe_sparse(data.y, mean, kernel, theta, x, noise, inducing)
            else:
                raw = pm.Normal("f_raw", dims=("inducing", "latent"))
                likelihoods.observe_latent_classes(data.y, mean, kernel, theta, x, raw, inducing)
        return program

    @property
    def _kernel(self) -> NamedKernel | OwnKernel:
        return NamedKernel(self.kernel) if isinstance(self.kernel, str) else OwnKernel(self.kernel)

    def resolved_priors(self, data: Data) -> dict[str, Any]:
        """The defaults for these rows, with the user's in their place."""
        schema = data.schema
        centre, spread = (0.0, 3.0) if data.n_classes else (schema.y_centre, schema.y_scale)
        priors = self._kernel.priors(
            data, np.hypot(centre, spread) if self.mean == "zero" else spread
        )
        if not data.n_classes:
            priors["noise_sd"] = noise_prior(spread)
        if self.mean != "zero":
            priors["intercept"] = Prior("Normal", mu=centre, sigma=spread)
        if self.mean == "linear":
            steepness = spread / (schema.scale[:, None] if data.n_classes else schema.scale)
            priors["slope"] = Prior("Normal", mu=0, sigma=steepness)
        return override(priors, self.priors)

    def prepare(self, data: Data) -> Mapping[str, Array]:
        rows, inputs = data.x.shape
        if rows > MAX_ROWS or inputs > MAX_INPUTS:
            raise InputError(
                f"A GP takes at most {MAX_ROWS:,} rows and {MAX_INPUTS} inputs, not {rows:,} and "
                f"{inputs}. Use Linear, or fewer rows or columns."
            )
        if data.n_classes and self.noise_column:
            raise InputError("Classes have no measurement error. Leave noise_column out.")
        if self.resolved_priors(data).get("noise_sd") == 0 and not data.error.all():
            raise InputError(
                "Some rows have no noise at all. Fix noise_sd at a small positive value."
            )
        if not (data.n_classes or self.n_inducing or rows > EXACT_ROWS):
            return {}
        if isinstance(self._kernel, OwnKernel):
            raise InputError(
                f"A kernel of your own serves exact regression, on up to {EXACT_ROWS:,} rows. "
                "Use a named kernel here."
            )
        affordable = int(np.clip(np.sqrt(1.5e9 / rows), 150, 400))  # a gradient costs rows x size²
        size = self.n_inducing or (48 if data.n_classes else affordable)
        return {"inducing": coarse_to_fine(spread_points(data.z, size)) * data.schema.scale}

    def plan(self, data: Data) -> Plan:
        inducing, notes = data.state.get("inducing", ()), []
        if 0 < len(inducing) < len(np.unique(data.x, axis=0)):
            notes.append(
                f"This GP is sparse: it sees the data through {len(inducing)} inducing points, and "
                "loses detail finer than their spacing. A larger GP(n_inducing=) checks this."
            )
        starts: list[dict[str, Any]] = self._kernel.starts(data)
        # What the user has given a prior starts at that prior's centre.
        guided = {name: value for name, value in starts[0].items() if name not in self.priors}
        if data.n_classes:
            return Plan(
                starts=[guided],
                geometry="blocks",
                blocks=[("f_raw", "" if _separable(data) else "amplitude")],
                draws=1000 if len(data) <= 2000 else 400,
                tune=150,
                max_depth=7,
                target_accept=0.85,
                nuisance=("f_raw",),
                notes=notes,
            )
        starts += [guided] * (len(guided) < len(starts[0]))
        noises = data.schema.y_scale * np.r_[0.5, 0.2, 0.1, np.full(len(starts), 0.2)]
        starts = [start | {"noise_sd": sd} for start, sd in zip(starts, noises, strict=False)]
        if self.mean == "linear":
            slope = np.linalg.lstsq(data.z, data.y - data.schema.y_centre, rcond=1e-3)[0]
            starts = [start | {"slope": slope / data.schema.scale} for start in starts]
        draws, tune, kept = (1000, 150, 400) if len(data) <= 150 else (500, 100, 400)
        if len(data) > 500:
            draws, tune, kept = 300, 60, 150
        plan = Plan(starts=starts, draws=draws, tune=tune, predictive_draws=kept, notes=notes)
        # So many rows leave the posterior nearly Gaussian, and three steps cross it once whitened.
        return replace(plan, tune=40, max_depth=2) if len(data) > 3000 else plan

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        return posterior(self._kernel, data, draws).components(rows)

    def loo_components(self, data: Data, draws: Draws, index: Array) -> Components:
        return posterior(self._kernel, data, draws).left_out(index)

    def joint_draws(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> Array:
        return joint_draws(self._kernel, data, draws, rows, size, rng)

    def jackknife(self, data: Data, draws: Draws, rows: Rows) -> tuple[Array, Array] | None:
        """With the hyperparameters held at their medians."""
        if data.n_classes:
            return None
        medians = {name: np.median(values, axis=0)[None] for name, values in draws.items()}
        return posterior(self._kernel, data, medians).jackknife(rows)


def _separable(data: Data) -> bool:
    """Whether nearly every row has its nearest neighbour's class.

    The data then bound the logits only from below, and these scale with the amplitude, so it is
    better not to whiten them given it.
    """
    some = data.take(spread_out(len(data), 1000))
    distances = cdist(some.z, some.z) + np.diag(np.full(len(some), np.inf))
    return bool(np.mean(some.y[distances.argmin(axis=1)] == some.y) > 0.95)
