"""Integrals over y of a mixture whose components may differ widely in place and in width.

The line is cut into panels that are narrow near any narrow component and grow geometrically away
from all of them. Each panel gets a Gauss-Legendre rule.
"""

import numpy as np

from uqzoo.arrays import Array
from uqzoo.native import LOG_ROOT_TWO_PI, exp, kernel

#: The mass left out of each tail, and the mass in each tail beyond a component's core.
TAIL, CORE = 1e-10, 5e-3
_TAIL_SDS, _CORE_SDS = 6.4, 2.6  # the same for a Gaussian, in standard deviations
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)


@kernel
def panel_edges(low: float, high: float, starts: Array, ends: Array, widths: Array) -> Array:
    """Edges from `low` to `high`, for components with cores [starts, ends] and finest `widths`."""
    edges = [low]
    while edges[-1] < high:
        here, step = edges[-1], high - edges[-1]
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
    nodes, weights = np.empty((len(edges) - 1) * order), np.empty((len(edges) - 1) * order)
    for panel in range(len(edges) - 1):
        half = (edges[panel + 1] - edges[panel]) / 2
        for k in range(order):
            nodes[panel * order + k] = edges[panel] + half * (1 + _NODES[k])
            weights[panel * order + k] = half * _WEIGHTS[k]
    return nodes, weights


def divergence(log_densities: Array, shares: Array, weights: Array) -> float:
    """The mean Kullback-Leibler divergence of components from their mixture.

    `log_densities` is nodes x components. The integrand is nowhere negative, so a small result
    keeps its relative accuracy.
    """
    log_densities = np.maximum(log_densities, -700.0)
    densities = np.exp(log_densities)
    mixture = np.maximum(densities @ shares, 1e-305)
    return float(weights @ ((densities * (log_densities - np.log(mixture)[:, None])) @ shares))


@kernel
def gaussian_divergence(means: Array, sds: Array, shares: Array) -> Array:
    """`divergence` for each row of Gaussian components. All three arrays are rows x draws."""
    rows, size = means.shape
    result = np.empty(rows)
    mean, inverse, offset = np.empty(size), np.empty(size), np.empty(size)
    starts, ends, widths = np.empty(size), np.empty(size), np.empty(size)
    for row in range(rows):
        low, high, unit, share = np.inf, -np.inf, sds[row, 0], shares[row]
        for j in range(size):
            mean[j], widths[j] = (means[row, j] - means[row, 0]) / unit, sds[row, j] / unit
            inverse[j], offset[j] = 1 / widths[j], -np.log(widths[j]) - LOG_ROOT_TWO_PI
            starts[j], ends[j] = mean[j] - _CORE_SDS * widths[j], mean[j] + _CORE_SDS * widths[j]
            low = min(low, mean[j] - _TAIL_SDS * widths[j])
            high = max(high, mean[j] + _TAIL_SDS * widths[j])
        nodes, weights = rule(panel_edges(low, high, starts, ends, widths))
        total = 0.0
        for k in range(len(nodes)):
            node, density, moment = nodes[k], 1e-305, 0.0
            for j in range(size):
                score = (node - mean[j]) * inverse[j]
                log_density = max(offset[j] - 0.5 * score * score, -600.0)
                term = share[j] * exp(log_density)
                density += term
                moment += term * log_density
            total += weights[k] * (moment - density * np.log(density))
        result[row] = total
    return result
