"""Bayesian linear regression and generalised linear models (GLMs), with random effects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from uqzoo.base.arrays import Array, Draws, resample
from uqzoo.contract import effects_and_imputation
from uqzoo.contract.form import by_row
from uqzoo.contract.plan import Plan
from uqzoo.contract.priors import Prior
from uqzoo.contract.spec import Task
from uqzoo.data.rows import Data, Rows
from uqzoo.families import is_gaussian, likelihood_of
from uqzoo.families.gaussian import with_known_error
from uqzoo.models.linear import bases, named_weights, priors
from uqzoo.models.linear.conjugate import Conjugate
from uqzoo.models.linear.named_weights import has_named
from uqzoo.models.linear.options import Options, known_sd
from uqzoo.models.linear.shrinkage import shrinkage
from uqzoo.models.linear.state import LearntScale, basis_of, weight_prior_of
from uqzoo.predictive.families import Components, Normal

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, kw_only=True, repr=False)
class Linear(Options):
    """y = wᵀφ(x) + noise, a count with that log mean, or softmax(Wᵀφ(x)), with w ~ N(m₀, S₀).

    With Gaussian noise the model is conjugate in two cases, and `method="exact"` applies:

    - `noise_sd` is known. Then S_N = (S₀⁻¹ + ΦᵀΦ/σ²)⁻¹ and m_N = S_N(S₀⁻¹m₀ + Φᵀy/σ²).
    - σ² ~ InverseGamma and S₀ = σ² `prior_cov_scale`, as by default. The results are Student-t.

    By default the prior's scale is learnt, above a floor F, and both closed forms hold. With p
    standardised terms:

        w_scale ~ HalfStudentT(2, √½),  weights ~ N(0, w_scale² σ² / p),  intercept ~ N(ȳ, (2.5 σ)²)
        σ² ~ InverseGamma(½, var y / (1 + w_scale²) + p F² var y / (2 w_scale²))

    Where σ is known or has no conjugate prior, weights ~ N(0, (w_scale² + F²) var y / p). With five
    rows to a term, the floor gives each input a prior sd of 2.5 sd(y), so that coefficients are all
    but unshrunk. It fades to nothing at two rows to a term. A line that cannot follow the signal
    books its misfit as noise, and stays sure of itself: try a GP too.

    Parameters
    ----------
    basis, degree, n_centres, width
        φ is a constant and then the inputs (`"identity"`), their products up to a total `degree`
        (`"polynomial"`), or `n_centres` Gaussian bumps (`"radial"`) whose `width` is in standard
        deviations of the inputs.
    prior_mean, prior_cov, prior_cov_scale
        In the user's units, for the plain inputs or powers, intercept first. A covariance is a
        matrix, its diagonal, or one number. A pandas object is matched to the terms by its labels.
        For classes, `w` holds log odds against the first.
    shrink
        Whether the default prior has no floor, however many the rows. That can predict a little
        better, but shrinks a lone effect among idle inputs.
    noise_sd
        A known noise level.
    noise, exposure_column, censored_column, censoring, bounds, resolution
        For outliers, counts, detection limits, zeros and rounding. See `Observed`.
    effects, places
        Columns of groups, and a longitude and a latitude. See `Observed`.
    noise_column
        A column of X with each row's known measurement error, which adds to the noise.
    priors
        For `w` (Normal), `noise_variance` (InverseGamma keeps conjugacy) or `noise_sd`. One weight,
        such as `"w[income]"`, takes any family, and the model then has no closed form.

    References
    ----------
    Bishop (2006). Pattern Recognition and Machine Learning, chapter 3.

    Examples
    --------
    >>> fitted = Linear().fit(X, 1 + 2 * X["x"] + rng.normal(0, 0.1, 60), method="exact", seed=0)
    >>> fitted.coefficients().loc[["intercept", "x"], "mean"].round().to_dict()
    {'intercept': 1.0, 'x': 2.0}
    """

    tasks: ClassVar[tuple[Task, ...]] = ("regression", "classification")
    interpolates: ClassVar[bool] = False

    def prepare(self, data: Data) -> Mapping[str, Array]:
        basis = bases.learn_basis(data, self.basis, self.degree, self.n_centres, self.width)
        return basis.as_state() | priors.learn(self, data, basis).as_state()

    def prepare_again(self, data: Data) -> Mapping[str, Array]:
        """A fit from before the prior had a floor is refitted without one."""
        model = self if "floor" in data.state else replace(self, shrink=True)
        return model.prepare(replace(data, state={}))

    def program(self, data: Data) -> "pm.Model":
        import pymc as pm

        # A Gaussian's cost does not grow with the rows, and any other family's does.
        rows = data if is_gaussian(data, self.noise) else data.folded()
        coords, dims = bases.coords(rows)
        with pm.Model(coords=coords) as program:
            p = priors.parameters(self, data) | effects_and_imputation.variables(rows, self.priors)
            weights = pm.Deterministic(
                "w_basis", priors.coefficients(self, data, p, dims), dims=dims
            )
            weights = bases.through_user_weights(data, weights, dims)
            design = by_row("design", rows, basis_of(data).design)
            likelihood_of(rows, self.noise).observe_linear(rows, design, weights, p)
        return program

    def plan(self, data: Data) -> Plan:
        prior = weight_prior_of(data)
        sd = float(prior.rough_noise)
        start: dict[str, Any] = {"noise_variance": sd**2}
        if self.family.scale_parameter:
            start[self.family.scale_parameter] = sd
        start["w_scale"] = prior.rough_scale if isinstance(prior, LearntScale) else 1.0
        start["w_raw"] = np.full(prior.mean.shape, np.nan) if prior.start is None else prior.start
        if has_named(self):
            start |= named_weights.starts(self, data)
        cheap = is_gaussian(data, self.noise) and not (data.error.any() or has_named(self))
        return Plan(
            starts=[start],
            draws=1000 if cheap or len(data) <= 20_000 else 500,
            tune=200,
            nuisance=("w_raw", "w_named", "w_basis"),
            predictive_draws=200 if cheap and not effects_and_imputation.has_terms(data) else 1000,
        )

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        """Given σ the weights are Gaussian, so they are integrated out where that holds."""
        tied = weight_prior_of(data).reference or "w_scale" not in draws
        plain = is_gaussian(data, self.noise) and not (
            data.error.any() or effects_and_imputation.has_terms(data) or has_named(self)
        )
        if not (plain and tied and "noise_sd" in draws):
            return self._given_weights(data, draws, rows)
        sigma = draws["noise_sd"]
        t = priors.prior_sd(self, data, draws) * np.ones(len(sigma))
        mean, variance = priors.ridge_of(data).function(basis_of(data).design(rows), sigma, t)
        return Normal(mean, with_known_error(sigma, rows), variance)

    def loo_components(self, data: Data, draws: Draws, index: Array) -> Components:
        return self._given_weights(data, draws, data.take(index))

    def joint_parts(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> tuple[Components, Draws]:
        chosen = resample(draws, size, rng)
        return self._given_weights(data, chosen, rows), chosen

    def _given_weights(self, data: Data, draws: Draws, rows: Rows) -> Components:
        mean = np.tensordot(basis_of(data).design(rows), draws["w_basis"], (1, 1))
        return likelihood_of(data, self.noise).components(mean, draws, rows)

    def shrinkage(self, data: Data, draws: Draws) -> Array:
        """For each of the weights `w`, the share that the prior takes away, from 0 to 1."""
        return shrinkage(self, data, draws)

    def has_prior_by_input(self) -> bool:
        given = (self.prior_mean, self.prior_cov, self.prior_cov_scale)
        are_scalars = all(isinstance(value, float | None) for value in given)
        return not are_scalars or super().has_prior_by_input()

    def is_all_prior(self) -> bool:
        noise = self.priors.get("noise_variance")
        conjugate = isinstance(noise, Prior) and noise.family == "InverseGamma"
        weights = self.prior_cov is not None or "w" in self.priors
        given = self.prior_cov_scale is not None and conjugate
        given |= known_sd(self) is not None and (weights or self.prior_cov_scale is not None)
        plain = self.family.conjugate and not (self.observation().support or self.censored_column)
        plain &= not has_named(self)
        return given and plain and self.basis != "radial" and not (self.effects or self.places)

    def closed_form(self, data: Data) -> Conjugate | None:
        return priors.closed_form(self, data)

    def jackknife(self, data: Data, draws: Draws, rows: Rows) -> tuple[Array, Array] | None:
        """The posterior mean is a ridge regression's, with the penalty held at its median."""
        if not is_gaussian(data, self.noise) or has_named(self):
            return None
        p = {name: np.median(draws[name]) for name in {"noise_sd", "w_scale"} & set(draws)}
        # In these units the noise has an sd of `unit`, and a pinned intercept's prior an sd of 1.
        units = p["noise_sd"] if weight_prior_of(data).reference else 1.0
        unit = np.hypot(p["noise_sd"], data.error) / units
        t = priors.prior_sd(self, data, p) / units
        basis = basis_of(data)
        ridge = priors.ridge_of(data, unit)
        return ridge.jackknife(basis.design(data), data.y, unit, t, basis.design(rows))
