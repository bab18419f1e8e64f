"""Bayesian regression and classification that are linear in their weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from uqzoo.api.model import Model
from uqzoo.base.arrays import Array, Draws, resample
from uqzoo.base.errors import check_choice
from uqzoo.contract.likelihoods import NOISES, likelihood_of
from uqzoo.contract.likelihoods.gaussian import with_known_error
from uqzoo.contract.priors import Prior, frozen, variables
from uqzoo.contract.spec import Plan, Task
from uqzoo.data.rows import Data, Rows
from uqzoo.models.linear import bases
from uqzoo.models.linear import priors as linear_priors
from uqzoo.models.linear.conjugate import Conjugate, Ridge
from uqzoo.predictive.families import Components, Normal

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, kw_only=True, repr=False)
class Linear(Model):
    """y = wᵀφ(x) + noise, or softmax(Wᵀφ(x)) for classes, with w ~ N(m₀, S₀).

    With Gaussian noise the model is conjugate in two cases, and `method="exact"` applies:

    - `noise_sd` is known. Then S_N = (S₀⁻¹ + ΦᵀΦ/σ²)⁻¹ and m_N = S_N(S₀⁻¹m₀ + Φᵀy/σ²).
    - σ² ~ InverseGamma and S₀ = σ² `prior_cov_scale`, as by default. The results are Student-t.

    The default prior gives each standardised term about 2.5 times the spread of y, and centres a
    weak prior for σ on a ridge regression's estimate. A line that cannot follow the signal books
    its misfit as noise, and stays sure of itself: compare it with a GP.

    Parameters
    ----------
    basis, degree, n_centres, width
        φ is a constant and then the inputs (`"identity"`), their products up to a total `degree`
        (`"polynomial"`), or `n_centres` Gaussian bumps (`"radial"`) whose `width` is in standard
        deviations of the inputs.
    prior_mean, prior_cov, prior_cov_scale
        In the user's units, for the plain inputs or powers, intercept first. A covariance is a
        matrix, its diagonal, or one number. For classes, `w` holds log odds against the first.
    noise_sd
        A known noise level.
    noise
        `"student"` resists outliers, and has the parameters `noise_scale` and `extra_df`.
    noise_column
        A column of X with each row's known measurement error, which adds to the noise.
    priors
        For `w` (Normal), `noise_variance` (InverseGamma keeps conjugacy) or `noise_sd`.
    """

    basis: Literal["identity", "polynomial", "radial"] = "identity"
    degree: int | None = None
    n_centres: int | None = None
    width: float | None = None
    prior_mean: Any = None
    prior_cov: Any = None
    prior_cov_scale: Any = None
    noise_sd: float | None = None
    noise: Literal["gaussian", "student"] = "gaussian"
    noise_column: str | None = None

    tasks: ClassVar[tuple[Task, ...]] = ("regression", "classification")

    def __post_init__(self) -> None:
        super().__post_init__()
        bases.check_basis(self.basis, self.degree, self.n_centres, self.width)
        check_choice("noise", self.noise, NOISES)
        for name in ("prior_mean", "prior_cov", "prior_cov_scale", "noise_sd"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, frozen(getattr(self, name), name))
        linear_priors.check_options(self)

    def prepare(self, data: Data) -> Mapping[str, Array]:
        basis = bases.learn_basis(data, self.basis, self.degree, self.n_centres, self.width)
        return {**basis, **linear_priors.learn(self, data, basis)}

    def program(self, data: Data) -> "pm.Model":
        import pymc as pm
        import pytensor.tensor as pt

        state, (coords, dims) = data.state, bases.coords(data)
        with pm.Model(coords=coords) as program:
            p = variables(linear_priors.noise_priors(self, data), {})
            if "noise_variance" in p:
                p["noise_sd"] = pm.Deterministic("noise_sd", pt.sqrt(p["noise_variance"]))

            spread = 1.0
            if state["reference"]:  # the conjugate prior, whose covariance is a multiple of σ²
                spread = p["noise_sd"] / pm.Data("reference", state["reference"])
            weights = linear_priors.placed(data, pm.Normal("w_raw", 0, spread, dims=dims))
            weights = pm.Deterministic("w_basis", weights, dims=dims)
            pm.Deterministic("w", pt.dot(pm.Data("to_user", state["to_user"]), weights), dims=dims)

            design = pm.Data("design", bases.design(state, data))
            likelihood_of(data, self.noise).observe_linear(data, design, weights, p)
        return program

    def plan(self, data: Data) -> Plan:
        state, start = data.state, {}
        if not data.n_classes:
            sd = float(state["rough_noise"])
            start = {"w_raw": state["start"], "noise_variance": sd**2, "noise_sd": sd}
            start["noise_scale"] = sd
        cheap = not (data.n_classes or self.noise == "student" or data.error.any())
        return Plan(
            starts=[start],
            draws=1000 if cheap or len(data) <= 20_000 else 500,
            tune=200,
            nuisance=("w_raw", "w_basis"),
            predictive_draws=200 if cheap else 1000,
        )

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        """Given σ the weights are Gaussian, so they are integrated out where that holds."""
        if data.n_classes or self.noise == "student" or data.error.any():
            return self._given_weights(data, draws, rows)
        sigma, reference = draws["noise_sd"], data.state["reference"]
        t = sigma / reference if reference else np.ones(len(sigma))
        mean, variance = _ridge(data).function(bases.design(data.state, rows), sigma, t)
        return Normal(mean, with_known_error(sigma, rows), variance)

    def loo_components(self, data: Data, draws: Draws, index: Array) -> Components:
        return self._given_weights(data, draws, data.take(index))

    def joint_draws(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> Array:
        return self._given_weights(data, resample(draws, size, rng), rows).mean()

    def _given_weights(self, data: Data, draws: Draws, rows: Rows) -> Components:
        mean = np.tensordot(bases.design(data.state, rows), draws["w_basis"], (1, 1))
        return likelihood_of(data, self.noise).components(mean, draws, rows)

    def closed_form(self, data: Data) -> Conjugate | None:
        state, priors = data.state, linear_priors.noise_priors(self, data)
        design = partial(bases.design, state)
        if isinstance(known := priors.get("noise_sd"), float):
            unit = np.hypot(known, data.error)
            ridge = Ridge(design(data), data.y, state["mean"], state["root"], unit)

            def sd(sigma: Array, rows: Rows) -> Array:
                return np.asarray(with_known_error(known * sigma, rows))

            return Conjugate(ridge, 1.0, 1.0, design, state["to_user"], sd)
        prior = priors.get("noise_variance")
        if not (state["reference"] and isinstance(prior, Prior) and prior.family == "InverseGamma"):
            return None
        noise, reference = linear_priors.shape_and_scale(prior), float(state["reference"])
        return Conjugate(_ridge(data), noise, reference, design, state["to_user"], with_known_error)

    def jackknife(self, data: Data, draws: Draws, rows: Rows) -> tuple[Array, Array] | None:
        """The posterior mean is a ridge regression's, with the penalty held at its median."""
        if data.n_classes or self.noise == "student":
            return None
        state, sigma = data.state, float(np.median(draws["noise_sd"]))
        unit, design = np.hypot(sigma, data.error), bases.design(state, data)
        t = sigma / float(state["reference"]) if state["reference"] else 1.0
        ridge = Ridge(design, data.y, state["mean"], state["root"], unit)
        return ridge.jackknife(design, data.y, unit, t, bases.design(state, rows))


def _ridge(data: Data) -> Ridge:
    return Ridge(bases.design(data.state, data), data.y, data.state["mean"], data.state["root"])
