"""The exact GP's density for a table that fits in the cache, and kernels of distance alone.

Each row's covariances run from the tile that holds its diagonal to the padded end. They are kept
end to end, so that one long loop finds them all, and the gradient reuses them.
"""

import numpy as np

from uqzoo.base import lanes, native, tiles
from uqzoo.base.arrays import Array
from uqzoo.base.native import LOG_ROOT_TWO_PI, kernel
from uqzoo.base.tiles import WIDTH
from uqzoo.models.gp.covariance import profile

#: Beyond this the matrices leave the cache, and LAPACK's blocks win.
MOST_ROWS = 350


@kernel
def _squares(z: Array, rows: int, packed: Array) -> None:
    """The squared distances between the columns of `z`."""
    at, size = 0, z.shape[1]
    for i in range(rows):
        for j in range(i // WIDTH * WIDTH, size, WIDTH):
            total = lanes.zeros(z)
            for start in range(0, z.size, size):
                gap = lanes.spread(z, start + i) - lanes.load(z, start + j)
                total += gap * gap
            lanes.store(packed, at, total)
            at += WIDTH


@kernel
def _add_gradient(sums: Array, z: Array, rows: int, weights: Array, term: Array) -> None:
    """Σ weights · values, and then Σ weights · slopes · gap² for each input, four at a time."""
    size, last, values, slopes, total = z.shape[1], len(z) - 1, term[0], term[1], lanes.zeros(z)
    at = 0
    for i in range(rows):
        for j in range(i // WIDTH * WIDTH, size, WIDTH):
            weight = lanes.load(weights, i * weights.shape[1] + j)
            total += weight * lanes.load(values, at)
            lanes.store(slopes, at, weight * lanes.load(slopes, at))
            at += WIDTH
    sums[0] = lanes.total(total)
    for a in range(0, len(z), 4):
        b, c, d, at = min(a + 1, last), min(a + 2, last), min(a + 3, last), 0
        p = q = r = s = lanes.zeros(z)
        for i in range(rows):
            for j in range(i // WIDTH * WIDTH, size, WIDTH):
                slope, at = lanes.load(slopes, at), at + WIDTH
                gap = lanes.spread(z, a * size + i) - lanes.load(z, a * size + j)
                p += slope * gap * gap
                gap = lanes.spread(z, b * size + i) - lanes.load(z, b * size + j)
                q += slope * gap * gap
                gap = lanes.spread(z, c * size + i) - lanes.load(z, c * size + j)
                r += slope * gap * gap
                gap = lanes.spread(z, d * size + i) - lanes.load(z, d * size + j)
                s += slope * gap * gap
        sums[1 + a], sums[1 + b] = lanes.total(p), lanes.total(q)
        sums[1 + c], sums[1 + d] = lanes.total(r), lanes.total(s)


@kernel
def _covariance(matrix: Array, theta: Array, terms: Array, rows: int) -> None:
    """Sum the terms. The padding becomes an identity."""
    size, at = len(matrix), 0
    for i in range(rows):
        line = matrix[i, i // WIDTH * WIDTH : size]
        line[:] = 0.0
        for term in range(len(terms)):
            values, height = terms[term, 0, at:], theta[term, 0] ** 2
            for j in range(len(line)):
                line[j] += height * values[j]
        matrix[i, rows:], at = 0.0, at + len(line)
    for i in range(rows, size):
        matrix[i, :], matrix[i, i] = 0.0, 1.0


@kernel
def tiled_logp(
    theta: Array, residual: Array, noise: Array, kinds: Array, x: Array, jitter: float
) -> tuple[float, Array, Array, Array]:
    """See `densities.exact_logp`."""
    (rows, inputs), matrix = x.shape, tiles.square(len(x))
    size, by_theta, by_noise = len(matrix), np.zeros(theta.shape), np.zeros(rows)
    z = np.zeros((len(kinds), inputs, size))
    terms = np.empty((len(kinds), 2, size * (size + WIDTH) // 2 - (size - rows) * WIDTH))
    for term in range(len(kinds)):
        for k in range(inputs):
            z[term, k, :rows] = x[:, k] / theta[term, 1 + k]
        _squares(z[term], rows, terms[term, 0])
        profile(kinds[term], terms[term, 0], terms[term, 1])
    _covariance(matrix, theta, terms, rows)
    for i in range(rows):
        matrix[i, i] = matrix[i, i] * (1 + jitter) + noise[i]
    log_determinant = tiles.invert(matrix)
    if not np.isfinite(log_determinant):
        return -np.inf, by_theta, np.zeros(rows), by_noise
    alpha = native.symmetric_times(matrix, residual)
    for i in range(rows):
        line, later, weight = matrix[i, i:rows], alpha[i:], alpha[i]
        for j in range(len(line)):
            line[j] = weight * later[j] - line[j]
        by_noise[i], matrix[i, i // WIDTH * WIDTH : i] = line[0] / 2, 0.0
        line[0] *= (1 + jitter) / 2
    for term in range(len(kinds)):
        _add_gradient(by_theta[term], z[term], rows, matrix, terms[term])
        by_theta[term, 0] *= 2 * theta[term, 0]
        by_theta[term, 1:] *= theta[term, 0] ** 2 / theta[term, 1:]
    logp = -rows * LOG_ROOT_TWO_PI - (log_determinant + (alpha * residual).sum()) / 2
    return float(logp), by_theta, -alpha, by_noise
