"""The Bayesian nonparametric ensemble (Liu, Paisley, Kioumourtzoglou and Coull, 2019)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from uqzoo.base.arrays import Array, Draws, correlated_normal, count, even_scores, resample
from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import InputError
from uqzoo.contract import effects_and_imputation as shared
from uqzoo.contract.form import by_row, constant, is_plain
from uqzoo.contract.plan import Plan
from uqzoo.contract.priors import Prior, override, variables
from uqzoo.data import frequencies
from uqzoo.data.rows import Data, Rows
from uqzoo.families import family_named, likelihood_of
from uqzoo.models.bne import conjugate
from uqzoo.models.bne.basis import Basis
from uqzoo.models.bne.preparation import check_table, learn
from uqzoo.models.bne.state import LENGTHSCALES, State
from uqzoo.models.bne.warp import MOST_LOG_SLOPE, Warped
from uqzoo.models.gp import residual_variance
from uqzoo.models.gp.prediction import check_joint_rows
from uqzoo.models.target_options import Observed
from uqzoo.predictive.families import Normal

if TYPE_CHECKING:
    import pymc as pm

_WARP_AMPLITUDES = ("scale_amplitude", "drift_amplitude", "shape_amplitude")
_NOISE_COVARIATES = ("spread_weight", "sparsity_weight")


@dataclass(frozen=True, repr=False)
class BNE(Observed):
    """An ensemble of members fₖ, with a GP for its bias and a learnt noise distribution.

        μ(x)     = β₀ + Σ βₖ fₖ(x) + δ(x),      δ a zero-mean GP
        z        = (y - μ(x)) / (σ exp h(x)),    h a GP, plus two covariates
        F(y | x) = Φ(Tₓ(z)),                     Tₓ' = Σⱼ exp(gⱼ(x)) Bⱼ, and Tₓ(0) = 0

    h makes the noise heteroscedastic. g sets its shape: it is a GP across eight slopes, with one
    part shared by all x and one that drifts slowly. The two outer slopes have a floor, which keeps
    the predictive variance finite. With h = g = 0 the noise is Gaussian. The paper keeps its G
    monotone with constraints; this warp is monotone by construction, and has an exact density.
    μ is the median of y.

    With three members or more, δ also lets their weights change with x.

    Three nested models are fitted: `"weights"`, `"delta"` and `"full"`. The differences between
    their epistemic parts are the structural terms of `decompose`. Without the warp, a model of
    plain rows with the default kinds of prior has a closed form, and `method="exact"` applies.

    The GPs' amplitudes are sampled. Their lengthscales come from a pilot fit, so uncertainty about
    those is left out.

    Members' predictions should be out of sample: a member that has seen the training rows looks
    better than it is, and takes too much weight.

    Parameters
    ----------
    members
        The columns of X that are predictions of y, as names or patterns such as `"pred_*"`. The
        other columns are the inputs of δ and G; if there are none, the members are. With no
        `members`, the inputs themselves stand in.
    delta, warp
        Whether to include δ, and G. Without both, this is the classic ensemble.
    transform, censored_column, censoring, bounds, resolution
        See `Observed`. Members are transformed as y is.
    effects, places
        Columns of groups for random effects, and a longitude and a latitude. See `Observed`.
    priors
        For `weights`, `level` (μ at the average members), `noise_sd`, `delta_amplitude`,
        `scale_amplitude`, `shape_amplitude`, `drift_amplitude`, and the weights in h of the
        members' spread and the data's sparsity, `spread_weight` and `sparsity_weight`; and fixed
        values for `delta_lengthscale` and `scale_lengthscale`.

    References
    ----------
    Liu, Paisley, Kioumourtzoglou and Coull (2019). Accurate uncertainty estimation and
    decomposition in ensemble learning.

    Examples
    --------
    >>> from uqzoo.models import BNE
    >>> table = X.assign(guess=4 * X["x"] - 3)  # a line, where y is a parabola
    >>> ensemble = BNE(members="guess", warp=False).fit(table, y, method="exact", seed=0)
    >>> ensemble.predict(X_new.assign(guess=[1.0, 9.0])).mean().round()
    array([1., 9.])
    """

    members: Sequence[str] | str | None = None
    delta: bool = True
    warp: bool = True

    has_latent: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        family = family_named(self.noise)
        if not family.conjugate:
            if family.support.counted:
                other = f"{option('transform', 'sqrt')} and {option('resolution', 1)}"
                remedy = f"Leave that out, and use {other}."
            else:
                remedy = for_audience(
                    library="Leave that out, and use warp=True.", shell="Leave that out."
                )
            raise InputError(
                "The BNE learns the shape of its noise, so it takes no "
                f"{option('noise', self.noise)}. {remedy}"
            )
        if "intercept" in self.priors:
            raise InputError(
                "intercept takes no prior, since it is computed from level and weights. Give one "
                "for level, which is the prediction where the members are at their means."
            )
        if self.members is not None:
            names = [self.members] if isinstance(self.members, str) else list(self.members)
            if not names:
                raise InputError("members is empty. Name some columns, or leave it out.")
            object.__setattr__(self, "members", tuple(str(name) for name in names))

    def roles(self) -> dict[str, Any]:
        return {**super().roles(), "members": self.members or ()}

    def program(self, data: Data) -> "pm.Model":
        import pymc as pm
        import pytensor.tensor as pt

        from uqzoo.models.bne import likelihood, terms

        state = State.read(data.state)
        names = [data.schema.features[index] for index in state.ensemble.members]

        with pm.Model(coords={"obs": range(len(data)), "member": names}) as program:
            given = variables(self._priors(data, state), {"weights": "member"})
            given |= shared.variables(data, self.priors)
            centre = constant("member_centre", state.ensemble.member_centre)
            members = by_row("members", data, lambda rows: state.ensemble.values(data, rows))
            intercept = given["level"] - pt.dot(centre, given["weights"])
            intercept = pm.Deterministic("intercept", intercept)
            centred = (members - centre).T
            if is_plain():  # so that pm.do on the intercept reaches y
                median = intercept + pt.dot(members, given["weights"])
            else:
                median = given["level"] + pt.dot(given["weights"], centred)

            delta = terms.delta(data, state) if self.delta else terms.no_delta(data)
            if self.delta:
                median += given["delta_amplitude"] * delta.at_rows()
            if self.warp:
                noise = terms.noise(data, state, given)
                log_scale, g = noise.log_scale(given), noise.g(given)
                sources = terms.fused_arguments(given, centred, delta, noise)
                likelihood.observe_warped(data, median, log_scale, g, given, sources)
            else:
                likelihood_of(data, self.noise).observe(data, median, given)
        return program

    def _priors(self, data: Data, state: State) -> dict[str, Any]:
        defaults = {
            "level": Prior("Normal", mu=data.schema.y_centre, sigma=data.schema.y_scale),
            "weights": Prior("Normal", mu=state.weight_mean, sigma=state.weight_sd),
            "noise_sd": Prior("LogNormal", mu=np.log(state.residual_sd / 2), sigma=1.5),
            "delta_amplitude": Prior(
                "HalfNormal", sigma=1.5 * max(state.residual_sd, state.pilot_amplitude)
            ),
            "scale_amplitude": Prior("HalfNormal", sigma=1),
            "drift_amplitude": 0.5 if state.fixes_drift else Prior("HalfNormal", sigma=0.5),
            "shape_amplitude": Prior("HalfNormal", sigma=0.75),
            "spread_weight": Prior("Normal", mu=0, sigma=0.5),
            "sparsity_weight": Prior("Normal", mu=0, sigma=1),
        }
        priors = override(defaults | dict.fromkeys(LENGTHSCALES, 1.0), self.priors)
        unused = set(LENGTHSCALES)
        if not self.delta:
            unused.add("delta_amplitude")
        if not self.warp:
            unused.update(_WARP_AMPLITUDES)
        if not (self.warp and state.has_noise_covariates):
            unused.update(_NOISE_COVARIATES)
        return {name: prior for name, prior in priors.items() if name not in unused}

    def check(self, data: Data) -> None:
        frequencies.refuse_weighted(data, "The BNE")
        check_table(self.members, self.priors, data)

    def prepare(self, data: Data) -> Mapping[str, Array]:
        frequencies.refuse_weighted(data, "The BNE")
        return learn(self.members, self.priors, data).stored()

    def prepare_again(self, data: Data) -> Mapping[str, Array]:
        """A fold of an older fit keeps that fit's form."""
        whole = State.read(data.state)
        fold = replace(learn(self.members, self.priors, data), follows_noise=whole.follows_noise)
        if whole.log_tail_floor is None:
            fold = replace(fold, log_tail_floor=None)
        return fold.stored()

    def unmixes(self) -> bool:
        return self.members is None and not set(LENGTHSCALES) & set(self.priors)

    def plan(self, data: Data) -> Plan:
        state = State.read(data.state)
        start = {
            "level": state.stack[0],
            "weights": state.stack[1:],
            "noise_sd": state.pilot_noise if self.delta else state.residual_sd,
            "delta_amplitude": state.pilot_amplitude,
            "delta_raw": state.delta_start,
            **dict.fromkeys(_WARP_AMPLITUDES, 0.3),
        }
        processes = []
        if self.delta:
            start.update(state.effect_start)
            processes.append("delta")
        if self.warp:
            processes += ["scale", "drift", "shape"]

        notes = []
        needs_folds = ""
        if self.delta and _basis_is_too_small(state):
            notes.append(
                f"δ uses a basis of {len(state.delta_start)} functions, and books finer "
                "detail as noise. An exact GP may find less noise."
            )
            if self.warp and not state.follows_noise:
                needs_folds = "δ's basis leaves more doubt at new rows than at training rows"
        if self.delta and state.ensemble.weights_vary:
            notes.append("δ lets the members' weights change with x. `weights` are their averages.")

        large = len(data) > 5000 or len(state.delta_start) > 200
        long_run = self.warp and not large
        return Plan(
            starts=[start],
            geometry="blocks" if processes else "laplace",
            blocks=[(f"{name}_raw", f"{name}_amplitude") for name in processes],
            nuisance=[f"{name}_raw" for name in processes],
            draws=750 if long_run else 500,
            tune=100,
            max_depth=8,
            target_accept=0.9 if long_run else 0.8,
            predictive_draws=600,
            needs_folds=needs_folds,
            notes=notes,
        )

    def closed_form(self, data: Data) -> conjugate.Conjugate | None:
        if self.warp:
            return None
        state = State.read(data.state)
        priors = self._priors(data, state)
        return conjugate.Conjugate(data, state, priors) if conjugate.applies(data, priors) else None

    def components(self, data: Data, draws: Draws, rows: Rows) -> Normal | Warped:
        return self._components(data, draws, rows, add_back=True)

    def loo_components(self, data: Data, draws: Draws, index: Array) -> Normal | Warped:
        return self._components(data, draws, data.take(index), add_back=False)

    def joint_parts(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> tuple[Normal | Warped, Draws]:
        check_joint_rows(rows)
        draws = resample(draws, size, rng)
        parts = self._components(data, draws, rows, add_back=False)
        if not self.delta:
            return parts, draws
        state = State.read(data.state)
        at = state.ensemble.delta_inputs(data, rows)
        missed = residual_variance.excess_covariance(
            state.delta.missed_jointly(at), state.delta.typical_missed
        )
        extra = draws["delta_amplitude"] * correlated_normal(missed, size, rng)
        if isinstance(parts, Warped):
            extra *= _local_share(state, at, np.diag(missed), parts.scale)
        return replace(parts, loc=parts.loc + extra), draws

    def _components(self, data: Data, draws: Draws, rows: Rows, add_back: bool) -> Normal | Warped:
        """If `add_back`, the variance that the finite bases miss at these rows is included."""
        state = State.read(data.state)
        ensemble = state.ensemble
        centred = ensemble.values(data, rows) - ensemble.member_centre
        median = draws["level"] + centred @ draws["weights"].T

        at = ensemble.delta_inputs(data, rows)
        latent_sd = np.zeros((1, 1))
        if self.delta:
            basis, delta_missed_sd = _evaluate(state.delta, at, add_back)
            median = median + basis @ draws["delta_raw"].T * draws["delta_amplitude"]
            latent_sd = np.outer(delta_missed_sd, draws["delta_amplitude"])
        if not self.warp:
            return Normal(median, draws["noise_sd"], latent_sd**2)

        basis, h_missed_sd = _evaluate(state.scale, rows.z[:, ensemble.inputs], add_back)
        basis = basis - state.scale_centre
        h = basis @ draws["scale_raw"].T * draws["scale_amplitude"]
        for name, covariate in state.noise_covariates(data, rows).items():
            h += np.outer(covariate, draws[name])
        if self.delta and add_back:
            noise = draws["noise_sd"] * np.exp(h)
            latent_sd = latent_sd * _local_share(state, at, delta_missed_sd**2, noise)

        # A warped normal has no closed form for what the bases miss, so each draw samples it.
        delta_scores, h_scores = even_scores(count(draws), 2).T
        h += np.outer(h_missed_sd, draws["scale_amplitude"]) * h_scores
        return Warped(
            median + latent_sd * delta_scores,
            draws["noise_sd"] * np.exp(h),
            _slopes(state, basis, draws),
        )

    def member_columns(self, data: Data) -> list[str]:
        if not self.members:
            return []
        return [data.schema.features[i] for i in State.read(data.state).ensemble.members]

    def nested_models(self) -> Mapping[str, Self]:
        nested = {}
        if self.delta or self.warp:
            nested["weights"] = replace(self, delta=False, warp=False)
        if self.delta and self.warp:
            nested["delta"] = replace(self, warp=False)
        return nested

    def split_epistemic(self, epistemic: Mapping[str, Array]) -> Mapping[str, Array]:
        full = epistemic["full"]
        parametric = epistemic.get("weights", full)
        with_delta = epistemic.get("delta", full if self.delta else parametric)
        return {
            "parametric": parametric,
            "structural_mean": with_delta - parametric,
            "structural_shape": full - with_delta,
            "structural": full - parametric,
        }


def _basis_is_too_small(state: State) -> bool:
    """Whether δ's basis misses more than a tenth of the noise's variance."""
    missed = state.delta.typical_missed * (state.pilot_amplitude / state.pilot_noise) ** 2
    return missed > 0.1 and not state.sites_pooled


def _evaluate(basis: Basis, at: Array, add_back: bool) -> tuple[Array, Array]:
    """A basis as rows x functions, and the sd to add back at each row, at unit amplitude."""
    values = basis(at)
    if not add_back:
        return values, np.zeros(len(at))
    return values, residual_variance.excess_sd(basis.missed(at, values), basis.typical_missed)


def _slopes(state: State, scale_basis: Array, draws: Draws) -> Array:
    """The warp's slopes exp(g), as rows x draws x slopes, from the centred basis of h."""
    drift = draws["drift_amplitude"][:, None, None] * draws["drift_raw"] @ state.knot_modes.T
    g = np.tensordot(scale_basis[:, : state.drift_size], drift, (1, 1))
    g += draws["shape_amplitude"][:, None] * draws["shape_raw"] @ state.knot_modes.T
    np.clip(g, np.maximum(state.log_slope_floors(), -MOST_LOG_SLOPE), MOST_LOG_SLOPE, out=g)
    return np.asarray(np.exp(g, out=g))


def _local_share(state: State, at: Array, excess: Array, noise: Array) -> Array | float:
    """The factor on the sd that is added back for δ's basis, as rows x draws.

    What the basis misses at the training rows is part of their `noise`. So where the noise is
    small, so is the detail that is missed nearby. As the `excess` variance nears the whole prior
    variance, the data say nothing about it, and the factor goes to one.
    """
    if not state.follows_noise:
        return 1.0
    far = np.minimum(excess / state.delta.variance(at), 1.0)[:, None]
    return np.asarray(np.sqrt(far + (1 - far) * (noise / state.pilot_noise) ** 2))
