"""The default prior of a `Linear` model, whose scale is learnt, and a first guess at that scale."""

from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.contract.effects_and_imputation import line_residuals, rough_effects
from uqzoo.data.rows import Data
from uqzoo.families import is_gaussian, likelihood_of
from uqzoo.families.registry import is_built_in
from uqzoo.models.linear.conjugate import LOG_MASSES, SCALES
from uqzoo.models.linear.newton import PenalisedLikelihood
from uqzoo.models.linear.options import Options, known_sd
from uqzoo.models.linear.ridge import Ridge
from uqzoo.models.linear.state import LearntScale

#: The intercept's prior sd, in units of the noise or of the spread of y.
SPREAD = 2.5
#: Rows to a term. Up to the first, the prior's scale has no floor. From the second, it has it all.
_FEW_ROWS = 2
_AMPLE_ROWS = 5


def floor_of(model: Options, data: Data, terms: int) -> float:
    """The least prior sd of the terms' sum, in units of sd(y).

    Idle inputs pull a shared scale down, and a lone effect with it. That helps predictions only
    where rows are few. So the share of an estimate that the floor is sure to keep rises smoothly
    with the rows to a term, until each input has a prior sd of `SPREAD`.
    """
    if model.shrink or model.basis == "radial" or terms == 1:  # a bump's weight is no effect
        return 0.0
    rows = data.total_weight
    way = np.interp(rows / terms, [_FEW_ROWS, _AMPLE_ROWS], [0, 1])
    kept = way**2 * (3 - 2 * way)
    variance = kept / (kept / SPREAD**2 + rows * (1 - kept))
    return float(np.sqrt(data.x.shape[1] * variance))


def noise_beta(y_variance: Any, floor_sum: Any, scale: Any) -> Any:
    """The scale of the default inverse gamma prior on σ², given `w_scale`.

    The first part is for σ²(1 + w_scale²), noise and signal together. The second holds the signal,
    σ² w_scale², above the floor. A floor under `w_scale` itself would make σ too small.
    """
    return y_variance / (1 + scale**2) + floor_sum / scale**2


def floor_sum(data: Data, terms: int, floor: float | None) -> float:
    """For `noise_beta`. Each weight pulls the signal's variance down, so each adds to this."""
    return (terms - 1) * ((floor or 0.0) * data.schema.y_scale) ** 2 / 2


def learnt_scale(
    model: Options, data: Data, design: Array, mean: Array, rough: float, conjugate: bool
) -> LearntScale:
    """The prior of centred terms that share one scale, beside an intercept that has its own."""
    terms = design.shape[1]
    spread = data.schema.y_scale
    floor = floor_of(model, data, terms)
    root = np.eye(terms) / np.sqrt(max(terms - 1, 1))
    root[0] = -np.average(design, axis=0, weights=data.weight) @ root
    root[0, 0] = SPREAD
    # A family of a user's own may have no curvature to go by, so least squares stands in for it.
    has_curvature = is_built_in(model.noise) or data.schema.support.is_native
    if has_curvature and not is_gaussian(data, model.noise):
        return _by_working_response(model, data, design, mean, spread * root, floor)
    if model.prior_mean is None:
        mean = np.r_[np.average(data.y, weights=data.weight), mean[1:]]
    elif conjugate:  # the intercept is not centred on the rows, and may lie many σ from them
        miss = np.average(data.y - design @ mean, weights=data.weight)
        root[0, 0] *= np.hypot(spread, miss) / rough
    y = data.y - row_effects(data, design)
    ridge = Ridge(design, y, mean, root, pinned=True, frequency=data.weight)
    squares, log_dets = ridge.misfit(SCALES)
    betas = noise_beta(spread**2, floor_sum(data, terms, floor), SCALES)
    squares += 2 * betas
    profile = LOG_MASSES - (log_dets - np.log(betas) + (ridge.rows + 1) * np.log(squares)) / 2
    sigma = np.sqrt(squares[profile.argmax()] / ridge.rows)
    scale = SCALES[profile.argmax()]
    if not conjugate:
        root = spread * root
        scale = scale * sigma / spread
        scale = scale**2 / np.hypot(scale, 3 * floor)  # roughly what the floor leaves to it
        unit = np.hypot(known_sd(model) or sigma, data.error)
        ridge = Ridge(design, y, mean, root, unit, pinned=True, frequency=data.weight)
    return _record(
        data,
        ridge,
        root,
        floor=floor,
        reference=float(conjugate),
        rough_noise=sigma,
        rough_scale=scale,
        in_noise_units=not conjugate and _is_one_noise(model, data),
    )


def row_effects(data: Data, design: Array) -> Array:
    """Each row's rough effects.

    Taken for noise, they would make the weights seem less certain than they are. Whitening would
    then tie the weights to `w_scale`, along a narrow curve that NUTS cannot follow.
    """
    if not data.schema.effects:
        return np.zeros(len(data))
    return np.asarray(rough_effects(data, line_residuals(data, design))[1].sum(axis=1))


def _is_one_noise(model: Options, data: Data) -> bool:
    """Whether the weights' posterior sd is in proportion to a noise that is learnt."""
    return not (data.error.any() or known_sd(model) or data.schema.effects)


def _working_ridge(
    model: Options, data: Data, design: Array, mean: Array, root: Array
) -> tuple[Ridge, float]:
    """The weighted ridge regression of the last step of IRLS, and the noise at the mode."""
    likelihood = likelihood_of(data, model.noise)
    terms = len(mean)
    n_free = sum(np.size(free.start) for free in likelihood.free(data).values())
    precision = np.r_[np.ones(terms), np.full(n_free, 0.5)]
    offset = design @ mean + row_effects(data, design)
    surface = PenalisedLikelihood(likelihood, data, design @ root, offset, precision)
    point = surface.climb(surface.start, np.eye(len(precision)), enough=0.01)[1]
    first, second = surface.slopes(point)
    sigma = surface.noise(point)
    least = np.maximum(first[:, 0] ** 2 / data.weight, data.weight / sigma**2) / 1e3
    weights = np.maximum(-second[:, 0, 0], least)
    y = design @ (mean + root @ point[:terms]) + first[:, 0] / weights
    return Ridge(design, y, mean, root, weights**-0.5, pinned=True), sigma


def _by_working_response(
    model: Options, data: Data, design: Array, mean: Array, root: Array, floor: float
) -> LearntScale:
    """The same for any other link, heavy tails and interval-censored rows."""
    ridge, sigma = _working_ridge(model, data, design, mean, root)
    scale = SCALES[(LOG_MASSES + ridge.log_evidence(1.0, np.hypot(SCALES, floor))).argmax()]
    return _record(
        data,
        ridge,
        root,
        floor=floor,
        reference=0.0,
        rough_noise=sigma,
        rough_scale=scale,
        in_noise_units=_is_one_noise(model, data),
    )


def _record(data: Data, ridge: Ridge, root: Array, **numbers: Any) -> LearntScale:
    if data.schema.effects:  # no search for the mode then comes before the pilot runs
        t = np.hypot(numbers["rough_scale"], numbers["floor"])
        numbers["start"] = ridge.rotation @ ridge.moments(np.ones(1), np.array([t]))[0][0]
    return LearntScale(
        mean=ridge.mean,
        root=root,
        rotation=ridge.rotation,
        singular=ridge.singular,
        projected=ridge.projected,
        **numbers,
    )
