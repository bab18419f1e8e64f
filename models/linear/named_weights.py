"""The weights of a `Linear` model, where some have priors by name, such as `"w[income]"`.

The prior of all the weights is w = m + A u, with independent u and a triangular A. A named weight
takes the place of its own u, and every other u keeps its prior. So the other slopes keep theirs,
and so does the level of the function at the centre of the rows, unless the intercept is named.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.contract.form import constant
from uqzoo.contract.priors import ByElement, element_names, variable
from uqzoo.data.rows import Data
from uqzoo.models.linear import bases
from uqzoo.models.linear.options import Options
from uqzoo.models.linear.state import LearntScale, basis_of, weight_prior_of


@dataclass(frozen=True, eq=False)
class NamedWeights:
    """With the weights flattened, u = `of_raw` raw + `of_named` (the named weights - `origin`).

    Attributes
    ----------
    prior, positions
        The named weights' priors, and where they are among all.
    kept
        The positions in u of the elements of raw.
    """

    prior: ByElement
    positions: Array
    kept: Array
    origin: Array
    of_raw: Array
    of_named: Array


def has_named(model: Options) -> bool:
    """Whether any weight has a prior of its own."""
    return isinstance(model.priors.get("w"), ByElement)


def named_weights(model: Options, data: Data) -> NamedWeights:
    """Match the names to the terms of prepared rows."""
    coords, dims = bases.coords(data)
    axes = [coords[dim] for dim in dims]
    matched = model.priors["w"].matched("w", axes)
    named = np.array(sorted(matched))
    prior = weight_prior_of(data)
    to_user = basis_of(data).to_user
    later = prior.mean.size // len(prior.mean)
    loadings = np.kron(to_user @ prior.root, np.eye(later))
    rest = np.setdiff1d(np.arange(len(loadings)), named)
    # `GivenScale` reads the noise from the first prior sd, so that element stays, if only idly.
    kept = np.union1d(rest, [0]) if isinstance(prior, LearntScale) else rest
    of_named = np.zeros((len(loadings), len(named)))
    of_named[named] = np.linalg.inv(loadings[np.ix_(named, named)])
    of_raw = (np.eye(len(loadings)) - of_named @ loadings[named])[:, kept]
    of_raw[:, np.isin(kept, named)] = 0.0
    if later > 1:  # the classes' log odds keep their correlation
        correlation = np.kron(np.eye(len(to_user)), prior.contrasts.T @ prior.contrasts)  # type: ignore[union-attr]
        of_raw = of_raw @ np.linalg.cholesky(correlation[np.ix_(kept, kept)])
    labels = element_names(axes)
    return NamedWeights(
        ByElement(None, tuple((labels[place], matched[place]) for place in named)),
        named,
        kept,
        (to_user @ prior.mean).ravel()[named],
        of_raw,
        of_named,
    )


@dataclass(frozen=True, eq=False)
class _Rough:
    """A Gaussian like the posterior of raw given the named weights. It affects only speed.

    Attributes
    ----------
    named, raw
        Where the named weights are, less their origin, and where raw then is.
    slopes
        How raw moves with the named weights.
    whitening
        The record by which `GivenScale` whitens raw.
    """

    named: Array
    raw: Array
    slopes: Array
    whitening: LearntScale


def _rough(prior: LearntScale, weights: NamedWeights) -> _Rough:
    """From the ridge regression that resembles the posterior under the default prior."""
    scale = prior.rough_scale if prior.reference else np.hypot(prior.rough_scale, prior.floor or 0)
    design = prior.singular[:, None] * np.linalg.inv(prior.rotation)
    penalty = np.sign(np.arange(len(design))) / scale**2
    u = prior.rotation @ (prior.singular * prior.projected / (prior.singular**2 + penalty))
    places = weights.positions
    named = np.linalg.solve(
        weights.of_named[places], (u - weights.of_raw @ u[weights.kept])[places]
    )

    size = len(weights.kept)
    idle = np.eye(1, size) * (0 in places)
    on_raw = np.vstack([design @ weights.of_raw, idle])
    on_named = np.vstack([design @ weights.of_named, np.zeros(len(places))])
    target = np.r_[prior.projected, 0.0] - on_named @ named
    factor, triangle = np.linalg.qr(on_raw)
    left, singular, right = np.linalg.svd(triangle[1:, 1:])
    rotation = np.eye(size)
    rotation[1:, 1:] = right.T
    rotation[0] = np.r_[1, -triangle[0, 1:] @ right.T] / triangle[0, 0]
    factor[:, 1:] = factor[:, 1:] @ left
    singular = np.r_[1.0, singular]
    solution = rotation * (singular / (singular**2 + penalty[:size])) @ factor.T
    whitening = replace(prior, rotation=rotation, singular=singular, projected=target @ factor)
    return _Rough(named, solution @ target, -solution @ on_named, whitening)


def starts(model: Options, data: Data) -> dict[str, Array]:
    """Where the sampler starts the two variables."""
    prior = weight_prior_of(data)
    weights = named_weights(model, data)
    if not isinstance(prior, LearntScale):
        return {"w_raw": np.zeros(len(weights.kept))}
    rough = _rough(prior, weights)
    return {"w_raw": rough.raw, "w_named": weights.origin + rough.named}


def standard_weights(
    model: Options, data: Data, sd: Any, unit: Any, whitened: Callable[[LearntScale], dict]
) -> Any:
    """u in a program, where each element of raw has the prior sd `sd`, in units of `unit`."""
    import pymc as pm

    prior = weight_prior_of(data)
    weights = named_weights(model, data)
    program = pm.modelcontext(None)
    program.add_coord("named_term", [label for label, _ in weights.prior.elements])
    named = variable("w_named", weights.prior, "named_term") - constant("origin", weights.origin)
    u = pm.math.dot(constant("of_named", weights.of_named), named)
    if not len(weights.kept):
        return _by_term(u, prior.mean)
    program.add_coord("other_term", range(len(weights.kept)))
    if isinstance(prior, LearntScale):
        # Correlated terms move together, so raw is measured from where the named ones put it.
        rough = _rough(prior, weights)
        moved = named - constant("rough_named", rough.named)
        shift = pm.math.dot(constant("raw_slopes", rough.slopes), moved) / unit
        options = whitened(rough.whitening)
        options["mu"] -= shift
        own_sd = sd[constant("kept", weights.kept)]
        raw = shift + pm.Normal("w_raw", sigma=own_sd, dims="other_term", **options)
    else:
        raw = pm.Normal("w_raw", sigma=sd, dims="other_term")
    u += pm.math.dot(constant("of_raw", weights.of_raw), raw * unit)
    return _by_term(u, prior.mean)


def _by_term(u: Any, like: Array) -> Any:
    """With a column for each class. The number of terms stays out of the compiled form."""
    return u if like.ndim == 1 else u.reshape((-1, like.shape[1]))
