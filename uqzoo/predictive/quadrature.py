"""Integrals over y of a mixture whose components may differ widely in place and in width.

The line is cut into panels that are narrow near any narrow component and grow geometrically away
from all of them. Each panel gets a Gauss-Legendre rule. Gaussians of like place and width need only
an even grid.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from uqzoo.base.arrays import Array, chunks
from uqzoo.data.support import Support
from uqzoo.native.elementary import LOG_ROOT_TWO_PI, exp, kernel, log

#: The mass left out of each tail.
TAIL = 1e-10
#: The mass in each tail beyond a component's core.
CORE = 5e-3
# The same two for a Gaussian, in standard deviations
_TAIL_SDS = 7.5
_CORE_SDS = 2.6
_SPACING = 0.6
_RUN = 16
_MOST_NODES = 600
_BATCH = 2000
_FEW_POINTS = 32
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)


@kernel
def panel_edges(
    low: float, high: float, starts: Array, ends: Array, widths: Array, most: float
) -> Array:
    """Edges from `low` to `high`, for components with cores [starts, ends] and finest `widths`.

    They stop short of `high` when there are `most` of them.
    """
    edges = [low]
    while edges[-1] < high and len(edges) < most:
        here = edges[-1]
        step = high - edges[-1]
        for j in range(len(widths)):
            # A panel may not reach far into a core ahead of it, nor outgrow its distance from one
            # behind it.
            allowed = max(2.5 * widths[j], max(0.6 * (starts[j] - here), 1.5 * (here - ends[j])))
            step = allowed if allowed < step else step
        edges.append(max(here + step, np.nextafter(here, np.inf)))
    return np.array(edges)


@kernel
def rule(edges: Array) -> tuple[Array, Array]:
    """Nodes and weights for an integral from the first edge to the last."""
    order = len(_NODES)
    nodes = np.empty((len(edges) - 1) * order)
    weights = np.empty((len(edges) - 1) * order)
    for panel in range(len(edges) - 1):
        half = (edges[panel + 1] - edges[panel]) / 2
        for k in range(order):
            nodes[panel * order + k] = edges[panel] + half * (1 + _NODES[k])
            weights[panel * order + k] = half * _WEIGHTS[k]
    return nodes, weights


def support_rule(edges: Array, support: Support) -> tuple[Array, Array]:
    """Nodes and weights that add up a distribution on a support: a sum, an integral, or both.

    A panel of many grid points varies slowly, so its sum is an integral too.
    """
    if not support.step:
        nodes, weights = rule(np.unique(np.clip(edges, support.lower, support.upper)))
        return np.r_[nodes, support.bounds], np.r_[weights, np.ones(len(support.bounds))]
    steps = np.round((support.record(edges) - support.origin) / support.step)
    steps = np.unique(np.r_[steps, steps.min() + 1, steps.max() + 1])
    each = [
        (np.arange(a, b), np.ones(int(b - a))) if b - a <= _FEW_POINTS else rule(np.r_[a, b] - 0.5)
        for a, b in pairwise(steps)
    ]
    nodes, weights = (np.concatenate(part) for part in zip(*each, strict=True))
    return np.clip(support.origin + support.step * nodes, support.lower, support.upper), weights


def entropies(
    logpdf: Callable[[Array], Array], shares: Array, nodes: Array, weights: Array
) -> tuple[float, float]:
    """The components' mean entropy, and their `divergence`."""
    own = []

    def noted(some: Array) -> Array:
        terms = np.maximum(logpdf(some), -700.0)
        own.append(-(np.exp(terms) * terms) @ shares)
        return terms

    between = divergence(noted, shares, nodes, weights)
    return float(weights @ np.concatenate(own)), max(between, 0.0)


def divergence(
    logpdf: Callable[[Array], Array], shares: Array, nodes: Array, weights: Array
) -> float:
    """The mean Kullback-Leibler divergence of components from their mixture.

    `logpdf` gives nodes x components. The integrand is nowhere negative, so a small result
    keeps its relative accuracy.
    """
    total = 0.0
    for some in chunks(len(nodes), _BATCH):
        log_densities = np.maximum(logpdf(nodes[some]), -700.0)
        densities = np.exp(log_densities)
        log_mixture = np.log(np.maximum(densities @ shares, 1e-305))
        total += weights[some] @ ((densities * (log_densities - log_mixture[:, None])) @ shares)
    return float(total)


@kernel
def _on_panels(low: float, high: float, means: Array, sds: Array, shares: Array) -> float:
    """`divergence` for Gaussian components of any places and widths."""
    inverse = 1 / sds
    offset = -np.log(sds) - LOG_ROOT_TWO_PI
    cores = means - _CORE_SDS * sds, means + _CORE_SDS * sds
    nodes, weights = rule(panel_edges(low, high, *cores, sds, np.inf))
    total = 0.0
    for k in range(len(nodes)):
        node = nodes[k]
        density = 1e-305
        moment = 0.0
        for j in range(len(means)):
            score = (node - means[j]) * inverse[j]
            log_density = max(offset[j] - 0.5 * score * score, -600.0)
            term = shares[j] * exp(log_density)
            density += term
            moment += term * log_density
        total += weights[k] * (moment - density * np.log(density))
    return total


@kernel
def _on_grid(low: float, high: float, means: Array, sds: Array, shares: Array) -> float:
    """The same where the narrowest sd is one, as the mixture's entropy less its components'.

    On an even grid, the ratio of a Gaussian's successive values itself changes by a constant
    factor, so two products stand in for an exponential. Each run of nodes starts afresh.
    """
    size = len(means)
    total = 0.0
    inverse = 1 / sds
    terms = np.empty(size)
    ratios = np.empty(size)
    factors = np.empty(size)
    for j in range(size):
        factors[j] = exp(-((_SPACING * inverse[j]) ** 2))
        total -= shares[j] * (log(sds[j]) + LOG_ROOT_TWO_PI + 0.5)
    for first in range(0, int((high - low) / _SPACING) + 1, _RUN):
        for j in range(size):
            score = (low + first * _SPACING - means[j]) * inverse[j]
            step = _SPACING * inverse[j]
            score = min(max(score, -22.0), 22.0)  # as good as zero, but clear of underflow
            terms[j] = shares[j] * inverse[j] * exp(-0.5 * score * score - LOG_ROOT_TWO_PI)
            ratios[j] = exp(-step * (score + step / 2))
        for _ in range(_RUN):
            density = 1e-305
            for j in range(size):
                density += terms[j]
                terms[j] *= ratios[j]
                ratios[j] *= factors[j]
            total -= _SPACING * density * np.log(density)
    return total


@kernel
def gaussian_divergence(means: Array, sds: Array, shares: Array) -> Array:
    """`divergence` for each row of Gaussian components. All three arrays are rows x draws."""
    rows, size = means.shape
    result = np.empty(rows)
    mean = np.empty(size)
    sd = np.empty(size)
    for row in range(rows):
        low = np.inf
        high = -np.inf
        unit = sds[row].min()
        for j in range(size):
            mean[j] = (means[row, j] - means[row, 0]) / unit
            sd[j] = sds[row, j] / unit
            low = min(low, mean[j] - _TAIL_SDS * sd[j])
            high = max(high, mean[j] + _TAIL_SDS * sd[j])
        if high - low < _MOST_NODES * _SPACING:
            result[row] = _on_grid(low, high, mean, sd, shares[row])
        else:
            result[row] = _on_panels(low, high, mean, sd, shares[row])
    return result
