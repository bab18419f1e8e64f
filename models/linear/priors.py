"""The priors of a `Linear` model: its defaults, and a user's, moved to the working basis."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.contract.priors import SHARED, Prior, override, sized, variables
from uqzoo.contract.terms import has_terms
from uqzoo.data.rows import Data
from uqzoo.families import is_gaussian, likelihood_of
from uqzoo.models.linear import bases
from uqzoo.models.linear.conjugate import LOG_MASSES, SCALE_PRIOR, SCALES, Conjugate
from uqzoo.models.linear.options import Options, known_sd
from uqzoo.models.linear.ridge import Ridge
from uqzoo.models.linear.scale import SPREAD, learnt_scale


def _is_learnt(data: Data) -> bool:
    return "rotation" in data.state


def priors_of(model: Options, data: Data) -> dict[str, Any]:
    """The prior or fixed value of the weights' scale, if that is learnt, and of the noise."""
    return ({"w_scale": SCALE_PRIOR} if _is_learnt(data) else {}) | _noise_priors(model, data)


def _noise_priors(model: Options, data: Data) -> dict[str, Any]:
    given = {name: prior for name, prior in model.priors.items() if name not in ("w", *SHARED)}
    defaults = likelihood_of(data, model.noise).priors(data)
    if data.n_classes:
        if given or model.noise_sd or model.noise_column or model.prior_cov_scale:
            raise InputError("Classes have no noise. Give only the basis and the weights' prior.")
        return {}
    if not model.family.conjugate:
        return override(defaults, given)
    coarse = data.schema.observation.interval_censored or has_terms(data)
    if coarse and model.prior_cov_scale is not None:
        raise InputError(
            "With effects, gaps, or censored, bounded or rounded rows, give prior_cov, not "
            "prior_cov_scale."
        )
    conjugate = Prior("InverseGamma", alpha=0.5, beta=data.schema.y_scale**2)
    if not _is_learnt(data):
        conjugate = Prior("InverseGamma", alpha=1, beta=data.state.get("rough_noise", 1.0) ** 2)
    priors = override({**defaults, "noise_variance": conjugate, "w": 0.0}, given)
    if (known := known_sd(model)) is not None:
        if known == 0 and not data.error.all():
            raise InputError("Some rows have no noise at all. Give noise_sd a positive value.")
        return {"noise_sd": known}
    by_sd = "noise_sd" in given or (
        (model.noise_column or coarse) and "noise_variance" not in given
    )
    name = "noise_sd" if by_sd else "noise_variance"
    return {name: priors[name]}


def _is_of_total(model: Options, data: Data) -> bool:
    """Whether the inverse gamma prior is for σ²(1 + w_scale²), noise and signal together."""
    return (
        _is_learnt(data) and bool(data.state["reference"]) and "noise_variance" not in model.priors
    )


def parameters(model: Options, data: Data) -> dict[str, Any]:
    """The variables of `priors_of`, in a program."""
    import pymc as pm

    priors = priors_of(model, data)
    total = priors.pop("noise_variance") if _is_of_total(model, data) else None
    p = variables(priors, {})
    if total:
        beta = pm.Data("total_variance", total["beta"]) / (1 + p["w_scale"] ** 2)
        p["noise_variance"] = pm.InverseGamma("noise_variance", total["alpha"], beta)
    if "noise_variance" in p:
        p["noise_sd"] = pm.Deterministic("noise_sd", pm.math.sqrt(p["noise_variance"]))
    return p


def closed_form(model: Options, data: Data) -> Conjugate | None:
    """The exact posterior, where the noise is Gaussian, and known or of a conjugate prior."""
    if not is_gaussian(data, model.noise) or has_terms(data):
        return None
    state = data.state
    priors = priors_of(model, data)
    known = priors.get("noise_sd")
    prior = priors.get("noise_variance")
    ratios = np.array([1 / (state["reference"] or 1.0)])
    log_masses = np.zeros(1)
    if _is_learnt(data):
        ratios = SCALES
        log_masses = LOG_MASSES
    rest = partial(bases.design, state), state["to_user"], ratios, log_masses
    if isinstance(known, float):
        return Conjugate(ridge_of(data, np.hypot(known, data.error)), *rest, known=known)
    if not (state["reference"] and isinstance(prior, Prior) and prior.family == "InverseGamma"):
        return None
    alpha, beta = _shape_and_scale(prior)
    betas = beta / (1 + ratios**2) if _is_of_total(model, data) else beta
    return Conjugate(ridge_of(data), *rest, alpha=alpha, betas=betas)


def ridge_of(data: Data, unit: Array | float = 1.0) -> Ridge:
    """The ridge regression under the prior in the state, of rows whose noise is `unit` times σ."""
    state = data.state
    design = bases.design(state, data)
    return Ridge(design, data.y, state["mean"], state["root"], unit, _is_learnt(data))


def prior_sd(data: Data, p: Mapping[str, Any]) -> Any:
    """t, from a program's variables or their draws."""
    reference = data.state["reference"]
    return (p["noise_sd"] / reference if reference else 1.0) * p.get("w_scale", 1.0)


def _shape_and_scale(prior: Prior) -> tuple[float, float]:
    """An inverse gamma prior's alpha and beta."""
    if "alpha" in dict(prior.parameters):
        return prior["alpha"], prior["beta"]
    alpha = 2 + (prior["mu"] / prior["sigma"]) ** 2
    return alpha, prior["mu"] * (alpha - 1)


def learn(model: Options, data: Data) -> dict[str, Array]:
    """The prior of the coefficients, c = mean + root u, with u ~ N(0, t²I), for a learnt basis.

    t is σ / `reference` under a conjugate prior. Otherwise it is 1, and `reference` is 0. Where the
    scale is learnt, t is `w_scale` times that for every term but the constant.
    """
    noise = _noise_priors(model, data)
    schema = data.schema
    to_user = data.state["to_user"]
    terms = len(to_user)
    design = bases.design(data.state, data)
    mean = np.zeros(terms)
    root = SPREAD * np.eye(terms)
    rough = 1.0
    if not data.n_classes:
        mean[0] = schema.y_centre
        root = root * schema.y_scale
        rough = Ridge(design, data.working, mean, root).rough_noise(schema.y_scale)

    user_mean = model.prior_mean
    covariance = model.prior_cov
    if isinstance(weights := model.priors.get("w"), Prior):
        user_mean = weights["mu"]
        covariance = np.square(weights["sigma"])
    absolute = covariance is not None
    covariance = covariance if absolute else model.prior_cov_scale
    if user_mean is not None or covariance is not None:
        user_mean = sized("prior_mean", 0.0 if user_mean is None else user_mean, (terms,))
        mean = solve_triangular(to_user, user_mean)
    unknown = isinstance(noise.get("noise_variance"), Prior) and not model.noise_column
    unknown &= is_gaussian(data, model.noise) and not has_terms(data)
    if covariance is not None:
        root = solve_triangular(to_user, _root(covariance, terms))
        root = root if absolute else root * (known_sd(model) or rough)
    elif not data.n_classes:
        return learnt_scale(model, data, design, mean, rough, unknown)
    reference = rough if unknown and not absolute else 0.0
    state = {"mean": mean, "root": root, "reference": np.array(reference)}
    if data.n_classes:
        later = data.n_classes - 1
        contrasts = np.linalg.cholesky((np.eye(later) + 1) / 2).T
        mean = np.repeat(mean[:, None], later, axis=1) if later > 1 else mean
        return {**state, "mean": mean, "contrasts": contrasts}
    start = _start(design, data.working, mean, root, known_sd(model) or rough)
    return {"rough_noise": np.array(rough), "start": start, **state}


def _start(design: Array, y: Array, mean: Array, root: Array, sigma: float) -> Array:
    """The posterior mean of u under a user's prior, if rounding allows it to be found."""
    ridge = Ridge(design, y, mean, root)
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

    from uqzoo.models.linear.whitening import GivenScale

    state = data.state
    sd = 1.0
    unit = 1.0
    options = {"mu": 0.0}
    if state["reference"]:  # the conjugate prior, whose covariance is a multiple of σ²
        sd = p["noise_sd"] / pm.Data("reference", state["reference"])
    if _is_learnt(data):
        noise = p.get(model.family.scale_parameter or "")
        if noise is not None and state["in_noise_units"]:
            unit = noise / pm.Data("rough_noise", state["rough_noise"])
        is_level = pm.Data("is_level", np.eye(len(state["root"]))[0])
        whitening = GivenScale(state)
        sd = sd * (is_level + (1 - is_level) * p["w_scale"]) / unit
        options = {"mu": whitening.zero, "default_transform": whitening}
    raw = pm.Normal("w_raw", sigma=sd, dims=dims, **options)
    offset = pm.math.dot(pm.Data("prior_root", state["root"]), raw * unit)
    if data.n_classes > 2:  # correlated as if every class had its own weights
        offset = pm.math.dot(offset, pm.Data("contrasts", state["contrasts"]))
    return pm.Data("prior_mean", state["mean"]) + offset


def _root(covariance: Any, terms: int) -> Array:
    matrix = np.asarray(covariance, dtype=float)
    if matrix.ndim < 2:
        matrix = np.diag(sized("The prior covariance's diagonal", matrix, (terms,)))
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
