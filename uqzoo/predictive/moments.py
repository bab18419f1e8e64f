"""The mean and the variance of y as it is recorded, for each of many continuous components."""

from dataclasses import replace

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.data.observation_model import Transform, backward, forward, log_slope
from uqzoo.data.support import Support
from uqzoo.predictive.families import Continuous, Marginalised, Normal, take_draws

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)
#: The grid points on each side of a component's centre that are summed one by one.
_WINDOW = 6
_FEWEST_DRAWS = 512
_TAIL = 2.0**-43


def recorded_moments(
    parts: Continuous, transform: Transform, support: Support
) -> tuple[Array, Array]:
    """Rows x draws of means, and of variances.

    Each side of a component's centre has a run of grid points, then an integral with a
    correction for the rest of them, and then whatever lies at the bound.
    """
    if hasattr(parts, "subcomponents"):
        each, weights = parts.subcomponents()
        moments = recorded_moments(each, transform, support)
        means, variances = (moment.reshape(weights.shape) for moment in moments)
        mean = (weights * means).sum(axis=2)
        return mean, (weights * (variances + (means - mean[..., None]) ** 2)).sum(axis=2)
    if transform is None and not support.step and hasattr(parts, "clipped_moments"):
        means, variances = parts.clipped_moments(support.lower, support.upper)
        return means, variances
    step = support.step
    centre = support.record(backward(transform, parts.loc))
    first = np.zeros(centre.shape)
    second = np.zeros(centre.shape)
    width = parts.resolution()
    tail_index = parts.tail_index() if hasattr(parts, "tail_index") else None
    for sign, bound, beyond in ((-1, support.lower, parts.cdf), (1, support.upper, parts.sf)):
        room = np.abs(bound - centre)
        for point in range(_WINDOW + 1 if step else 0):  # by parts: each edge adds a step
            edge = centre + sign * (point + 0.5) * step
            mass = beyond(forward(transform, edge)) * ((point + 0.5) * step < room)
            first += sign * step * mass
            second += (2 * point + 1) * step**2 * mass
        done = np.minimum((_WINDOW + 1) * step, room)
        start = forward(transform, centre + sign * done)
        far = parts.ppf(0.5 + sign * (0.5 - _TAIL))
        end = forward(transform, np.array(bound))
        span = np.maximum(np.minimum(sign * (end - start), sign * (far - start)), 0.0)
        reach = np.arcsinh(span / width) / 2
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            z = start + sign * width * np.sinh(reach * (1 + node))
            mass = weight * reach * np.hypot(width, z - start) * np.exp(parts.logpdf(z))
            distance = backward(transform, z) - centre
            first += mass * (distance - sign * done)
            second += mass * (distance**2 - done**2)
        if tail_index is not None and np.isinf(bound):  # a power law holds the rest
            power = tail_index / (2 if transform else 1)
            distance = backward(transform, far) - centre
            second += _TAIL * distance**2 * power / np.maximum(power - 2, 1e-12)
        if np.isfinite(bound):
            mass = beyond(end)
            first += mass * sign * (room - done)
            second += mass * (room**2 - done**2)
        if not step:
            continue
        for at, distance, side in ((start, done, 1), (end, room, -1)):
            if np.isfinite(at).all():  # the sum's difference from the integral (Euler-Maclaurin)
                density = np.exp(parts.logpdf(at) + log_slope(transform, at))
                factor = side * step**2 / 24 * (done < room)
                first -= factor * sign * density
                second += factor * 2 * (beyond(at) - distance * density)
    variance = np.maximum(second - first**2, 0.0)
    if tail_index is not None and transform == "sqrt" and np.isinf(support.upper):
        variance = np.where(tail_index > 4, variance, np.inf)
    return centre + first, variance


def explicit(parts: Continuous, shares: Array) -> tuple[Continuous, Array]:
    """Components that are all noise: what was integrated out is drawn, at evenly spread values."""
    if not np.any(parts.variances()[1]):
        return parts, shares
    repeats = -(-_FEWEST_DRAWS // shares.shape[1])
    index = np.tile(np.repeat(np.arange(shares.shape[1]), repeats), (len(shares), 1))
    many = take_draws(parts, index)
    shares = np.repeat(shares, repeats, axis=1) / repeats
    # Steps of an irrational length spread evenly over every run of neighbouring draws.
    first, second = (np.outer([0.6180339887, 0.4142135624], np.arange(index.shape[1])) + 0.5) % 1
    scores = special.ndtri(first)
    scores = (scores - scores.mean()) / scores.std()
    if isinstance(many, Marginalised):
        sd = many.scale * np.sqrt(many.df / special.chdtri(many.df.max(), second))
        epistemic = sd * np.sqrt(1 - many.noise_share)
        noise = sd * np.sqrt(many.noise_share)
        return Normal(many.loc + epistemic * scores, noise), shares
    loc = many.loc + np.sqrt(many.latent_variance) * scores
    return replace(many, loc=loc, latent_variance=np.zeros((1, 1))), shares
