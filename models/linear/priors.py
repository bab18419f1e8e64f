"""The priors of a `Linear` model: its defaults, and a user's, moved to the working basis."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import solve_triangular

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.contract.effects_and_imputation import has_terms
from uqzoo.contract.form import constant
from uqzoo.contract.labelled import Labelled, numbers
from uqzoo.contract.priors import SHARED, Prior, for_the_rest, override, sized, variables
from uqzoo.data.rows import Data
from uqzoo.families import is_gaussian, likelihood_of
from uqzoo.models.linear.bases import term_names
from uqzoo.models.linear.conjugate import LOG_MASSES, SCALE_PRIOR, SCALES, Conjugate
from uqzoo.models.linear.named_weights import has_named, standard_weights
from uqzoo.models.linear.options import Options, known_sd
from uqzoo.models.linear.ridge import Ridge
from uqzoo.models.linear.scale import SPREAD, floor_sum, learnt_scale, noise_beta, row_effects
from uqzoo.models.linear.state import Basis, LearntScale, WeightPrior, basis_of, weight_prior_of

#: By training rows, the latest unit and its ridge. Every chunk of a prediction needs that.
_ridges: WeakKeyDictionary[Data, tuple[Array | float, Ridge]] = WeakKeyDictionary()


def priors_of(model: Options, data: Data) -> dict[str, Any]:
    """The prior or fixed value of the weights' scale, if that is learnt, and of the noise."""
    weights = weight_prior_of(data)
    scale = {"w_scale": SCALE_PRIOR} if isinstance(weights, LearntScale) else {}
    return scale | _noise_priors(model, data, weights)


def _noise_priors(model: Options, data: Data, weights: WeightPrior | None) -> dict[str, Any]:
    """Before the `weights` have a prior, only the names and kinds of these are right."""
    given = {name: prior for name, prior in model.priors.items() if name not in ("w", *SHARED)}
    defaults = likelihood_of(data, model.noise).priors(data)
    if data.n_logits:
        if given or model.noise_sd or model.noise_column or model.prior_cov_scale:
            raise InputError("Classes have no noise. Give only the basis and the weights' prior.")
        return {}
    if not model.family.conjugate:
        return override(defaults, given)
    not_conjugate = data.schema.observation.interval_censored or has_terms(data)
    if not_conjugate and model.prior_cov_scale is not None:
        raise InputError(
            "With effects, missing values, or censored, bounded or rounded rows, give "
            "prior_cov, not prior_cov_scale."
        )
    if isinstance(weights, LearntScale):
        conjugate = Prior("InverseGamma", alpha=0.5, beta=data.schema.y_scale**2)
    else:
        rough = 1.0 if weights is None else weights.rough_noise
        conjugate = Prior("InverseGamma", alpha=1, beta=rough**2)
    priors = override({**defaults, "noise_variance": conjugate, "w": 0.0}, given)
    known = known_sd(model)
    if known is not None:
        if known == 0 and not data.error.all():
            raise InputError("Some rows have no noise at all. Give noise_sd a positive value.")
        return {"noise_sd": known}
    by_sd = "noise_sd" in given or (
        (model.noise_column or not_conjugate) and "noise_variance" not in given
    )
    name = "noise_sd" if by_sd else "noise_variance"
    return {name: priors[name]}


def _is_of_total(model: Options, data: Data) -> bool:
    """Whether σ² has the default inverse gamma prior, whose scale is `noise_beta`."""
    weights = weight_prior_of(data)
    default = isinstance(weights, LearntScale) and "noise_variance" not in model.priors
    return default and bool(weights.reference)


def _floor_sum(data: Data) -> float:
    weights = LearntScale.read(data)
    return floor_sum(data, len(weights.root), weights.floor)


def _added_floor(model: Options, data: Data) -> float:
    """What adds to `w_scale` in quadrature, unless the noise's prior holds the floor."""
    weights = weight_prior_of(data)
    if not isinstance(weights, LearntScale) or _is_of_total(model, data):
        return 0.0
    return float(weights.floor or 0.0)


def parameters(model: Options, data: Data) -> dict[str, Any]:
    """The variables of `priors_of`, in a program."""
    import pymc as pm

    priors = priors_of(model, data)
    total = priors.pop("noise_variance") if _is_of_total(model, data) else None
    p = variables(priors, {})
    if total:
        y_variance = constant("total_variance", total["beta"])
        beta = noise_beta(y_variance, constant("floor_sum", _floor_sum(data)), p["w_scale"])
        p["noise_variance"] = pm.InverseGamma("noise_variance", total["alpha"], beta)
    if "noise_variance" in p:
        p["noise_sd"] = pm.Deterministic("noise_sd", pm.math.sqrt(p["noise_variance"]))
    return p


def closed_form(model: Options, data: Data) -> Conjugate | None:
    """The exact posterior, where the noise is Gaussian, and known or of a conjugate prior."""
    if not is_gaussian(data, model.noise) or has_terms(data) or has_named(model):
        return None
    weights = weight_prior_of(data)
    priors = priors_of(model, data)
    known = priors.get("noise_sd")
    prior = priors.get("noise_variance")
    if isinstance(weights, LearntScale):
        ratios = np.hypot(SCALES, _added_floor(model, data))
        log_masses = LOG_MASSES
    else:
        ratios = np.array([1 / (weights.reference or 1.0)])
        log_masses = np.zeros(1)
    rest = basis_of(data), ratios, log_masses
    if isinstance(known, float):
        return Conjugate(ridge_of(data, np.hypot(known, data.error)), *rest, known=known)
    if not (weights.reference and isinstance(prior, Prior) and prior.family == "InverseGamma"):
        return None
    alpha, beta = _shape_and_scale(prior)
    betas = noise_beta(beta, _floor_sum(data), ratios) if _is_of_total(model, data) else beta
    return Conjugate(ridge_of(data), *rest, alpha=alpha, betas=betas)


def ridge_of(data: Data, unit: Array | float = 1.0) -> Ridge:
    """The ridge regression under the prior in the state, of rows whose noise is `unit` times σ."""
    known = _ridges.get(data)
    if known is None or not np.array_equal(known[0], unit):
        prior = weight_prior_of(data)
        design = basis_of(data).design(data)
        pinned = isinstance(prior, LearntScale)
        ridge = Ridge(design, data.y, prior.mean, prior.root, unit, pinned, data.weight)
        known = _ridges[data] = unit, ridge
    return known[1]


def prior_sd(model: Options, data: Data, draws: Mapping[str, Any]) -> Any:
    """The t of `WeightPrior`, from draws."""
    reference = weight_prior_of(data).reference
    scale = np.hypot(draws.get("w_scale", 1.0), _added_floor(model, data))
    return (draws["noise_sd"] / reference if reference else 1.0) * scale


def _shape_and_scale(prior: Prior) -> tuple[float, float]:
    """An inverse gamma prior's alpha and beta."""
    if "alpha" in dict(prior.parameters):
        return prior["alpha"], prior["beta"]
    alpha = 2 + (prior["mu"] / prior["sigma"]) ** 2
    return alpha, prior["mu"] * (alpha - 1)


def learn(model: Options, data: Data, basis: Basis) -> WeightPrior:
    """The prior of the coefficients of a basis: the user's, moved to that basis, or the default."""
    noise = _noise_priors(model, data, None)
    schema = data.schema
    to_user = basis.to_user
    names = term_names(basis, data)
    terms = len(names)
    design = basis.design(data)
    mean = np.zeros(terms)
    root = SPREAD * np.eye(terms)
    rough = 1.0
    y = data.working - row_effects(data, design)
    if not data.n_logits:
        mean[0] = schema.y_centre
        root = root * schema.y_scale
        rough = Ridge(design, y, mean, root, frequency=data.weight).rough_noise(schema.y_scale)

    user_mean = model.prior_mean
    covariance = model.prior_cov
    weights = for_the_rest(model.priors.get("w"))
    if isinstance(weights, Prior):
        user_mean = sized("The prior of w", weights["mu"], [names])
        covariance = sized("The prior of w", weights["sigma"], [names]) ** 2
    absolute = covariance is not None
    covariance = covariance if absolute else model.prior_cov_scale
    if user_mean is not None or covariance is not None:
        user_mean = sized("prior_mean", 0.0 if user_mean is None else user_mean, [names])
        mean = solve_triangular(to_user, user_mean)
    conjugate = isinstance(noise.get("noise_variance"), Prior) and not model.noise_column
    conjugate &= is_gaussian(data, model.noise) and not has_terms(data)
    if covariance is not None:
        name = "prior_cov" if absolute else "prior_cov_scale"
        root = solve_triangular(to_user, _root(name, covariance, names))
        root = root if absolute else root * (known_sd(model) or rough)
    elif not data.n_logits:
        return learnt_scale(model, data, design, mean, rough, conjugate)
    reference = rough if conjugate and not absolute else 0.0
    if data.n_logits:
        later = data.n_logits - 1
        contrasts = np.linalg.cholesky((np.eye(later) + 1) / 2).T
        mean = np.repeat(mean[:, None], later, axis=1) if later > 1 else mean
        return WeightPrior(mean=mean, root=root, reference=reference, contrasts=contrasts)
    start = _start(design, y, mean, root, known_sd(model) or rough, data.weight)
    return WeightPrior(mean=mean, root=root, reference=reference, rough_noise=rough, start=start)


def _start(
    design: Array, y: Array, mean: Array, root: Array, sigma: float, frequency: Array
) -> Array:
    """The posterior mean of u under a user's prior, if rounding allows it to be found."""
    ridge = Ridge(design, y, mean, root, frequency=frequency)
    [centre], [variance] = ridge.moments(np.array([sigma]), np.ones(1))
    start = ridge.rotation @ centre
    terms_sum = np.abs(design @ root) @ np.sqrt(start**2 + ridge.rotation**2 @ variance)
    if np.finfo(float).eps * terms_sum.max(initial=0.0) > 1e-4 * sigma:
        raise InputError(
            "Under this prior the terms are so large, and cancel so nearly, that rounding "
            "would swamp the noise. Centre and rescale the inputs, or use the default prior."
        )
    return np.asarray(start)


def coefficients(model: Options, data: Data, p: Mapping[str, Any], dims: tuple[str, ...]) -> Any:
    """mean + root u, in a program."""
    import pymc as pm

    prior = weight_prior_of(data)
    sd = 1.0
    unit = 1.0
    if prior.reference:  # the conjugate prior, whose covariance is a multiple of σ²
        sd = p["noise_sd"] / constant("reference", prior.reference)
    if isinstance(prior, LearntScale):
        scale_parameter = model.family.scale_parameter
        if scale_parameter and prior.in_noise_units:
            unit = p[scale_parameter] / constant("rough_noise", prior.rough_noise)
        is_intercept = constant("is_level", np.eye(len(prior.root))[0])
        scale = p["w_scale"]
        if not _is_of_total(model, data):
            scale = pm.math.sqrt(scale**2 + constant("floor", _added_floor(model, data)) ** 2)
        sd = sd * (is_intercept + (1 - is_intercept) * scale) / unit
    root = constant("prior_root", prior.root)
    if has_named(model):
        u = standard_weights(model, data, sd, unit, _whitened)
        return constant("prior_mean", prior.mean) + pm.math.dot(root, u)
    options = _whitened(prior) if isinstance(prior, LearntScale) else {"mu": 0.0}
    offset = pm.math.dot(root, pm.Normal("w_raw", sigma=sd, dims=dims, **options) * unit)
    if data.n_logits > 2:  # correlated as if every class had its own weights
        offset = pm.math.dot(offset, constant("contrasts", prior.contrasts))
    return constant("prior_mean", prior.mean) + offset


def _whitened(prior: LearntScale) -> dict[str, Any]:
    """The arguments of `pm.Normal` that whiten the weights."""
    from uqzoo.models.linear.whitening import GivenScale

    whitening = GivenScale(prior)
    return {"mu": whitening.zero, "default_transform": whitening}


def _root(name: str, covariance: Any, names: list[str]) -> Array:
    terms = len(names)
    matrix = numbers(covariance)
    if matrix.ndim < 2:
        matrix = np.diag(sized(f"The diagonal of {name}", covariance, [names]))
    elif isinstance(covariance, Labelled):
        matrix = covariance.matched(name, [names, names])
    if matrix.shape != (terms, terms):
        raise InputError(
            f"The prior covariance is {matrix.shape}, but there are {terms} weights, counting the "
            f"intercept. Give a {terms} x {terms} matrix."
        )
    try:
        if np.allclose(matrix, matrix.T, atol=0):
            return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        pass
    raise InputError("The prior covariance must be symmetric and positive definite.")
