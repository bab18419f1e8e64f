"""What random effects, imputation and the checks do to components of any family.

Each function calls the components' own method of the same name, if they have one. The default is
right for a `Continuous` distribution that moves with its `loc`. Four more methods are optional:
`mixed` (see `mix`), `mutual_information` (see `Normal`), `tail_index` (see `StudentT`) and
`subcomponents` (see `NormalMixture`).
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.predictive.families import Normal


def shifted(parts: Any, offset: Array) -> Any:
    """With f moved by rows x draws of `offset`. For more than two classes, each has its own."""
    if hasattr(parts, "shifted"):
        return parts.shifted(offset)
    return replace(parts, loc=parts.loc + offset)


def widened(parts: Any, variance: Array) -> Any:
    """With the noise widened for a `variance` in f. By default that adds to `scale` squared."""
    if hasattr(parts, "widened"):
        return parts.widened(variance)
    if not hasattr(parts, "scale"):
        raise InputError(
            f"{type(parts).__name__} has no `scale` to widen, so it cannot predict a row with a "
            "missing value. Fill that in, or give the components that field."
        )
    return replace(parts, scale=np.sqrt(parts.scale**2 + variance))


def shift_and_variance(parts: Any, moves: Array) -> tuple[Array, Array]:
    """What `shifted` and `widened` take to stand in for rows x samples x draws of moves in f."""
    if hasattr(parts, "shift_and_variance"):
        shift, variance = parts.shift_and_variance(moves)
        return shift, variance
    return moves.mean(axis=1), moves.var(axis=1)


def mean_and_dispersion(moves: Array) -> tuple[Array, Array]:
    """The same under a log link: they match the mean of eᶠ, and its coefficient of variation."""
    factors = np.exp(moves)
    mean = factors.mean(axis=1)
    return np.log(mean), factors.var(axis=1) / mean**2


def without_noise(parts: Any) -> Any:
    """The distribution of the mean of y."""
    if hasattr(parts, "without_noise"):
        return parts.without_noise()
    return Normal(parts.mean(), np.zeros((1, 1)))


def sampled(parts: Any, rng: np.random.Generator) -> Array:
    """One random value of y for each row and draw."""
    if hasattr(parts, "sampled"):
        return np.asarray(parts.sampled(rng))
    return np.asarray(parts.ppf(rng.uniform(2**-53, 1, parts.loc.shape)))


def from_scores(parts: Any, scores: Array) -> Array:
    """One value of y for each row and draw, from 2 x draws of standard normals that rows share."""
    if hasattr(parts, "from_scores"):
        return np.asarray(parts.from_scores(scores))
    return np.asarray(parts.ppf(special.ndtr(scores[0])))


def monitored(parts: Any) -> Array:
    """Draws x the numbers on which convergence is judged: by default, centres and widths."""
    if hasattr(parts, "monitored"):
        return np.asarray(parts.monitored())
    return np.vstack([parts.loc, parts.ppf(0.9) - parts.ppf(0.1)]).T
