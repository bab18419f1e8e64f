"""Generalised additive mixed models, with trends and seasons."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from uqzoo.base.arrays import Array, Draws, resample
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, did_you_mean
from uqzoo.contract import effects_and_imputation
from uqzoo.contract.effect_terms import EffectTerms
from uqzoo.contract.form import by_row, constant, is_plain
from uqzoo.contract.plan import Plan
from uqzoo.contract.priors import SHARED, override, variables
from uqzoo.contract.spec import Task, TermInfo
from uqzoo.data.frequencies import refuse_weighted
from uqzoo.data.rows import Data, Rows
from uqzoo.families import Likelihood, gaussian, is_gaussian, likelihood_of
from uqzoo.families.censoring import IntervalCensored
from uqzoo.families.shared.base import compiled_with_scale
from uqzoo.models.additive import planning, priors
from uqzoo.models.additive.design import Design
from uqzoo.models.additive.marginal import least_noise
from uqzoo.models.additive.options import Options
from uqzoo.models.additive.prediction import STILL, Prediction, class_contrasts
from uqzoo.models.additive.priors import FixedPrior
from uqzoo.models.additive.structure import Structure
from uqzoo.predictive.families import Components

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, repr=False)
class Additive(Options):
    """f = fixed terms + Σ smooths + Σ effects and slopes by group + trend + seasons.

    Each term but the fixed ones is a block of columns whose coefficients share a learnt scale:

        w ~ N(0, weak),   basis ~ N(0, term_sd²),   term_sd ~ LogNormal
        a level's effects ~ N(0, effect_sd · effect_corr · effect_sd),   effect_corr ~ LKJ(2)

    With Gaussian noise the coefficients are integrated out, NUTS samples the scales, and the
    coefficients are then drawn given each. Other families sample them all.

    An interaction that the formula lacks is booked as noise, and the model stays sure of itself:
    compare it with a GP or a network.

    Parameters
    ----------
    formula
        As in lme4, Bambi and mgcv: `a + b + a:b`, `a * b`, `C(code)`, `log(x)`, `s(x)`,
        `s(x, by=g)`, `s(x, z)`, `(1 | g)`, `(x | g)`, `(1 | g/h)`; and `trend(date)`,
        `season(date)` and `ar(date)`, which also take `by=`. It is text, and runs no code. The
        default is `s(.)`: a smooth for each number, and a shrunken effect for each label.
    noise_formula
        Fixed terms and smooths for the log of the noise's scale, which is then `noise_sd` at the
        average row.
    noise_column
        A column of X with each row's known measurement error, which adds to the noise.
    noise, effects, weight_column, censored_column, bounds
        These, and the other options for the target, are in `Observed`.
    priors
        For `w` or one of its elements (Normal), `term_sd`, `effect_sd`, and the family's own
        parameters. With Gaussian noise, terms in time have `time_sd`, and `ar()` has `ar_rho`.

    References
    ----------
    Wood (2017), Generalized Additive Models. Durbin and Koopman (2012), Time Series Analysis by
    State Space Methods.

    Examples
    --------
    >>> from uqzoo.models import Additive
    >>> additive = Additive("s(x) + z").fit(X, y, seed=0)
    >>> list(additive.coefficients().index)
    ['intercept', 'z']
    """

    tasks: ClassVar[tuple[Task, ...]] = ("regression", "classification")
    interpolates: ClassVar[bool] = False
    sees_new_levels: ClassVar[bool] = True

    def program(self, data: Data) -> "pm.Model":
        import pymc as pm

        structure = self._structure(data)
        design = structure.design
        rows = data if structure.is_integrated else data.folded()
        with pm.Model(coords={"obs": range(len(rows)), "term": design.names}) as program:
            p = variables(self._priors(structure), {})
            log_scale = self._log_scale(structure, p)
            if structure.is_integrated:
                p |= effects_and_imputation.scales(data, self.priors, design.effects)
                _observe_marginal(structure, p, log_scale)
            else:
                p |= effects_and_imputation.variables(rows, self.priors, terms=design.effects)
                f = _linear_predictor(design, structure.prior, p, "", data)("design", rows)
                likelihood = self._likelihood(rows)
                if structure.noise_design is None:
                    likelihood.observe(rows, f, p)
                else:
                    likelihood.observe_signal(rows, compiled_with_scale(f, log_scale(rows)), p)
        return program

    def _priors(self, structure: Structure) -> dict[str, Any]:
        """Those of the scales and of the family's parameters, with the user's in their place."""
        data = structure.data
        change = float(structure.rough["change"])
        spread = effects_and_imputation.prior_scale(data)
        likelihood = likelihood_of(data, self.noise)
        defaults = likelihood.priors(data)
        is_logit = priors.has_logit_link(data)
        defaults |= priors.scale_priors(structure.design, "", spread, change, is_logit)
        if self.parsed.in_time and self.family.scale_parameter in defaults:
            # A trend can make the target's own sd hundreds of times the noise's.
            noise = priors.half_t(change)
            defaults[str(self.family.scale_parameter)] = noise
        if structure.noise_design is not None:
            spread = priors.NOISE_SPREAD
            defaults |= priors.scale_priors(structure.noise_design, "noise_", spread, spread)
        coefficients = {"w", "noise_w"} if structure.noise_design else {"w"}
        for name in self.priors.keys() - {*defaults, *coefficients, *SHARED}:
            known = [*defaults, *sorted(coefficients), *["effect_sd"] * bool(data.schema.effects)]
            raise InputError(f"This model takes no prior for {name!r}. {did_you_mean(name, known)}")
        return override(defaults, {k: v for k, v in self.priors.items() if k not in coefficients})

    def _log_scale(self, structure: Structure, p: Mapping[str, Any]) -> Any:
        """What gives the log of the factor on the noise at training rows."""
        import pymc as pm

        design = structure.noise_design
        if design is None:
            return lambda rows: 0.0
        pm.modelcontext(None).add_coord("noise_term", design.names)
        at = _linear_predictor(design, structure.noise_prior, p, "noise_", structure.data)
        return lambda rows: at("noise_design", rows)

    def _likelihood(self, data: Data) -> Likelihood:
        own = likelihood_of(data, self.noise)
        # The plain Gaussian score takes no known measurement errors, and the censored one does.
        return IntervalCensored(own, data) if own.conjugate and data.error.any() else own

    def _structure(self, data: Data) -> Structure:
        is_exact = is_gaussian(data, self.noise)
        return Structure(
            self.parsed, self.parsed_noise, self.priors, is_exact, data, dict(data.state)
        )

    def prepare(self, data: Data) -> Mapping[str, Array]:
        if data.n_classes and (self.noise_column or self.parsed_noise):
            given = option("noise_column" if self.noise_column else "noise_formula")
            raise InputError(f"Classes have no noise. Leave {given} out.")
        return self._structure(data).learn()

    def prepare_again(self, data: Data) -> Mapping[str, Array]:
        """A fold keeps the whole fit's seasons, though it may be too short to suggest them."""
        kept = {key: value for key, value in data.state.items() if key.startswith("cycles of ")}
        return self.prepare(replace(data, state=kept))

    def plan(self, data: Data) -> Plan:
        return planning.plan_for(self._structure(data), self.family.scale_parameter)

    def conditional_draws(self, data: Data, draws: Draws, rng: np.random.Generator) -> Draws:
        structure = self._structure(data)
        if not structure.is_integrated:
            return {}
        kinds = structure.marginal.noise_kinds[0]
        return structure.marginal.conditional_draws(
            draws, lambda some: structure.variances(some, kinds), rng
        )

    def _prediction(self, data: Data) -> Prediction:
        return Prediction(self._structure(data), likelihood_of(data, self.noise))

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        return self._prediction(data).components(draws, rows)

    def loo_components(self, data: Data, draws: Draws, index: Array) -> Components:
        return self._prediction(data).left_out(draws, index)

    def joint_parts(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> tuple[Components, Draws]:
        chosen = resample(draws, size, rng)
        return self._prediction(data).components(chosen, rows, rng), chosen

    def draws_rows_together(self) -> bool:
        return bool(self.parsed.in_time)

    def effect_terms(self, data: Data) -> EffectTerms:
        return self._structure(data).design.effects

    def takes_group_means(self) -> bool:
        """A formula is taken at its word."""
        return bool(self.effects)

    def terms(self, data: Data) -> dict[str, TermInfo]:
        return self._structure(data).design.info

    def term_values(
        self, data: Data, draws: Draws, rows: Rows, rng: np.random.Generator
    ) -> dict[str, Array]:
        return self._prediction(data).by_term(draws, rows, rng)

    def without_future(self, data: Data) -> Data | None:
        if not self.parsed.in_time:
            return None
        return replace(data, state={**data.state, STILL: np.array(True)})


def _linear_predictor(
    design: Design, prior: FixedPrior, p: Mapping[str, Any], prefix: str, data: Data
) -> Any:
    """Add the coefficients to the program, non-centred. The result gives their sum at any rows."""
    import pymc as pm
    import pytensor.tensor as pt

    program = pm.modelcontext(None)
    classes: tuple[str, ...] = ()
    if data.n_logits > 2:
        classes = ("class",)
        program.add_coord("class", [str(label) for label in data.schema.logits[1:]])

    def scores(name: str, size: int) -> Any:
        program.add_coord(f"{prefix}{name}_index", range(size))
        raw = pm.Normal(f"{prefix}{name}_raw", dims=(f"{prefix}{name}_index", *classes))
        return raw @ constant(None, class_contrasts(data)) if classes else raw

    def by_column(values: Any) -> Any:
        return pt.shape_padright(values, len(classes))

    w = by_column(constant(None, prior.mean))
    if prior.root.size:
        w += constant(None, prior.root) @ scores("w", prior.root.shape[1])
    weights = pm.Deterministic(f"{prefix}w", w, dims=(f"{prefix}term", *classes))
    if design.blocks:
        owner = constant(None, np.repeat(np.arange(len(design.blocks)), design.sizes))
        basis = by_column(p[f"{prefix}term_sd"][owner]) * scores("basis", sum(design.sizes))
        basis = pm.Deterministic(f"{prefix}basis", basis, dims=(f"{prefix}basis_index", *classes))
        weights = pt.concatenate([weights, basis])
    return lambda name, rows: pt.dot(by_row(name, rows, design.columns), weights)


def _observe_marginal(structure: Structure, p: Mapping[str, Any], log_scale: Any) -> None:
    marginal = structure.marginal
    rows = structure.data if is_plain() else marginal.noise_kinds[0]
    noise = {
        "noise_sd": p["noise_sd"] * np.exp(log_scale(rows)),
        **effects_and_imputation.at_rows(structure.data, rows, p),
    }
    floor = constant(None, np.array(least_noise(structure.data) ** 2))
    variances = gaussian.variance(rows, noise) + floor
    if is_plain():
        from uqzoo.models.additive import plain

        refuse_weighted(structure.data, "The plain program of an Additive model")
        plain.observe(marginal, p, variances)
    else:
        marginal.observe(p, variances)
