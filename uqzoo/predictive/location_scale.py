"""Moving and widening components of any family."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.predictive.counts import Counts
from uqzoo.predictive.families import Categorical, Marginalised, Normal
from uqzoo.predictive.normal_mixture import NormalMixture


def shifted(parts: Any, offset: Array) -> Any:
    """With f moved by rows x draws of `offset`. For more than two classes, each has its own."""
    if isinstance(parts, Categorical):
        offset = offset if offset.ndim == 3 else offset[..., None] * [0.0, 1.0]
        return Categorical(special.log_softmax(parts.log_p + offset, axis=2))
    if isinstance(parts, NormalMixture):
        return replace(parts, places=parts.places + offset[..., None])
    return replace(parts, loc=parts.loc + offset)


def widened(parts: Any, variance: Array) -> Any:
    """With `variance` added to the square of the noise's scale, or to a count's dispersion."""
    if isinstance(parts, Normal):
        return replace(parts, noise_sd=np.sqrt(parts.noise_sd**2 + variance))
    if isinstance(parts, Counts):
        return Counts(parts.loc, np.maximum(parts.dispersion + variance, 1e-9))
    if isinstance(parts, NormalMixture):
        first = parts.places[..., :1]
        factor = np.sqrt(1 + variance[..., None] / parts.sds[..., :1] ** 2)
        return NormalMixture(
            first + factor * (parts.places - first), factor * parts.sds, parts.odds
        )
    if not hasattr(parts, "scale"):
        raise InputError(
            f"{type(parts).__name__} has no `scale` to widen, so it cannot predict a row with a "
            "gap. Fill the cell, or give the family that field."
        )
    wide = replace(parts, scale=np.sqrt(parts.scale**2 + variance))
    if isinstance(parts, Marginalised):
        return replace(
            wide, noise_share=1 - (1 - parts.noise_share) * (parts.scale / wide.scale) ** 2
        )
    return wide


def sampled(parts: Any, rng: np.random.Generator) -> Array:
    """One value for each row and draw. A class is given by its position."""
    if isinstance(parts, Counts):
        return parts.sample(rng)
    if isinstance(parts, Categorical):
        return np.asarray((parts.log_p + rng.gumbel(size=parts.log_p.shape)).argmax(axis=2))
    if isinstance(parts, NormalMixture):
        below = parts.odds.cumsum(axis=2)[..., :-1] < rng.random((*parts.places.shape[:2], 1))
        which = below.sum(axis=2, keepdims=True)
        return rng.normal(
            *(np.take_along_axis(a, which, 2)[..., 0] for a in (parts.places, parts.sds))
        )
    return np.asarray(parts.ppf(rng.uniform(2**-53, 1, parts.loc.shape)))
