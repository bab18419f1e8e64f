"""The priors of a `Linear` model: its defaults, and a user's, moved to the working basis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.contract.likelihoods import likelihood_of
from uqzoo.contract.priors import Prior, override, sized
from uqzoo.data.rows import Data
from uqzoo.models.linear import bases
from uqzoo.models.linear.conjugate import Ridge

_SPREAD = 2.5


#: A `Linear`, which imports this file.
type Options = Any


def check_options(model: Options) -> None:
    """Refuse options that contradict each other."""
    given = {
        name
        for name in ("prior_mean", "prior_cov", "prior_cov_scale")
        if getattr(model, name) is not None
    }
    noises = ({"noise_sd", "noise_variance"} & set(model.priors)) | (
        {"noise_sd="} if model.noise_sd is not None else set()
    )
    weights = model.priors.get("w")
    if {"prior_cov", "prior_cov_scale"} <= given or (given and weights is not None):
        raise InputError("Give the weights' prior once: prior_cov, prior_cov_scale or priors['w'].")
    if weights is not None and not (isinstance(weights, Prior) and weights.family == "Normal"):
        raise InputError("The weights' prior is Gaussian. Use Prior('Normal', mu=..., sigma=...).")
    if len(noises) > 1:
        raise InputError("Give the noise once: noise_sd, or a prior for it or for noise_variance.")
    known = _known_sd(model)
    if known is not None and (
        not isinstance(known, float) or known < 0 or (known == 0 and not model.noise_column)
    ):
        raise InputError(f"A known noise must be one positive number, not {known!r}.")
    if model.noise == "student" and (noises or model.noise_column or "prior_cov_scale" in given):
        raise InputError(
            "Student-t noise takes no noise_sd, noise_column or prior_cov_scale. Give priors for "
            "noise_scale and extra_df, and prior_cov for the weights."
        )
    if model.noise_column and "prior_cov_scale" in given:
        raise InputError("With a noise_column there is no single σ² to scale by. Use prior_cov.")


def _known_sd(model: Options) -> Any:
    variance = model.priors.get("noise_variance")
    if isinstance(variance, float):
        return variance**0.5 if variance >= 0 else variance
    sd = model.priors.get("noise_sd", model.noise_sd)
    return None if isinstance(sd, Prior) else sd


def noise_priors(model: Options, data: Data) -> dict[str, Any]:
    """The prior or fixed value of each noise parameter."""
    given = {name: prior for name, prior in model.priors.items() if name != "w"}
    if data.n_classes:
        if (
            given
            or model.noise != "gaussian"
            or model.noise_sd
            or model.noise_column
            or model.prior_cov_scale
        ):
            raise InputError("Classes have no noise. Give only the basis and the weights' prior.")
        return {}
    defaults = likelihood_of(data, model.noise).priors(data)
    if model.noise != "gaussian":
        return override(defaults, given)
    rough = float(data.state.get("rough_noise", data.schema.y_scale))
    conjugate = Prior("InverseGamma", alpha=1, beta=rough**2)
    priors = override({**defaults, "noise_variance": conjugate, "w": 0.0}, given)
    if (known := _known_sd(model)) is not None:
        if known == 0 and not data.error.all():
            raise InputError("Some rows have no noise at all. Give noise_sd a positive value.")
        return {"noise_sd": known}
    by_sd = "noise_sd" in given or (model.noise_column and "noise_variance" not in given)
    name = "noise_sd" if by_sd else "noise_variance"
    return {name: priors[name]}


def shape_and_scale(prior: Prior) -> tuple[float, float]:
    """An inverse gamma prior's alpha and beta."""
    if "alpha" in dict(prior.parameters):
        return prior["alpha"], prior["beta"]
    alpha = 2 + (prior["mu"] / prior["sigma"]) ** 2
    return alpha, prior["mu"] * (alpha - 1)


def learn(model: Options, data: Data, basis: Mapping[str, Array]) -> dict[str, Array]:
    """The prior of the coefficients, c = mean + root u, with u ~ N(0, t²I).

    Under the conjugate prior t is σ / `reference`. Otherwise t is 1, and `reference` is 0.
    """
    noise, schema, to_user = noise_priors(model, data), data.schema, basis["to_user"]
    terms, design = len(to_user), bases.design(basis, data)
    mean, root = np.zeros(terms), _SPREAD * np.eye(terms)
    if not data.n_classes:
        mean[0], root = schema.y_centre, root * schema.y_scale
        rough = Ridge(design, data.y, mean, root).rough_noise(schema.y_scale)

    user_mean, covariance = model.prior_mean, model.prior_cov
    if isinstance(weights := model.priors.get("w"), Prior):
        user_mean, covariance = weights["mu"], np.square(weights["sigma"])
    absolute = covariance is not None
    covariance = covariance if absolute else model.prior_cov_scale
    if user_mean is not None or covariance is not None:
        user_mean = sized("prior_mean", 0.0 if user_mean is None else user_mean, (terms,))
        mean = solve_triangular(to_user, user_mean)
    if covariance is not None:
        root = solve_triangular(to_user, _root(covariance, terms))

    if data.n_classes:
        later = data.n_classes - 1
        contrasts = np.linalg.cholesky((np.eye(later) + 1) / 2).T
        mean = np.repeat(mean[:, None], later, axis=1) if later > 1 else mean
        return {"mean": mean, "root": root, "contrasts": contrasts, "reference": np.array(0.0)}
    unknown = isinstance(noise.get("noise_variance"), Prior) and not model.noise_column
    reference = rough if unknown and not absolute else 0.0
    if model.prior_cov_scale is not None:
        known = _known_sd(model)
        root, reference = root * (known or rough), 0.0 if known else rough
    ridge = Ridge(design, data.y, mean, root)
    sigma = _known_sd(model) or rough
    [centre], [variance] = ridge.moments(np.array([sigma]), np.ones(1))
    start = ridge.rotation @ centre
    if covariance is not None:
        terms_sum = np.abs(design @ root) @ np.sqrt(start**2 + ridge.rotation**2 @ variance)
        if np.finfo(float).eps * terms_sum.max() > 1e-4 * sigma:
            raise InputError(
                "Under this prior the terms are so large, and cancel so nearly, that rounding "
                "would swamp the noise. Centre and rescale the inputs, or use the default prior."
            )
    scalars = {"reference": np.array(reference), "rough_noise": np.array(rough)}
    return {"mean": mean, "root": root, "start": start, **scalars}


def placed(data: Data, raw: Any) -> Any:
    """The coefficients, mean + root u, in a program."""
    import pymc as pm

    offset = pm.math.dot(pm.Data("prior_root", data.state["root"]), raw)
    if data.n_classes > 2:  # correlated as if every class had its own weights
        offset = pm.math.dot(offset, pm.Data("contrasts", data.state["contrasts"]))
    return pm.Data("prior_mean", data.state["mean"]) + offset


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
