"""The exact GP's density by blocked Cholesky, for stationary kernels and a small table.

Each row's covariances run from the tile that holds its diagonal to the padded end. They are kept
end to end, so that one long loop finds them all, and the gradient reuses them.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.models.gp.covariance import profile
from uqzoo.models.gp.densities import JITTER
from uqzoo.native import blocked_cholesky, lapack, simd
from uqzoo.native.blocked_cholesky import WIDTH
from uqzoo.native.elementary import LOG_ROOT_TWO_PI, kernel

#: Beyond this the matrices leave the processor's cache, and LAPACK is faster.
MOST_ROWS = 350


@kernel
def _squared_distances(z: Array, rows: int, packed: Array) -> None:
    """The squared distances between the columns of `z`."""
    at = 0
    size = z.shape[1]
    for i in range(rows):
        for j in range(i // WIDTH * WIDTH, size, WIDTH):
            total = simd.zeros(z)
            for start in range(0, z.size, size):
                distance = simd.spread(z, start + i) - simd.load(z, start + j)
                total += distance * distance
            simd.store(packed, at, total)
            at += WIDTH


@kernel
def _add_gradient(sums: Array, z: Array, rows: int, weights: Array, term: Array) -> None:
    """Σ weights · values, and then Σ weights · slopes · distance² for each input, in fours."""
    size = z.shape[1]
    last = len(z) - 1
    values = term[0]
    slopes = term[1]
    total = simd.zeros(z)
    at = 0
    for i in range(rows):
        for j in range(i // WIDTH * WIDTH, size, WIDTH):
            weight = simd.load(weights, i * weights.shape[1] + j)
            total += weight * simd.load(values, at)
            simd.store(slopes, at, weight * simd.load(slopes, at))
            at += WIDTH
    sums[0] = simd.total(total)
    for a in range(0, len(z), 4):
        b = min(a + 1, last)
        c = min(a + 2, last)
        d = min(a + 3, last)
        at = 0
        p = q = r = s = simd.zeros(z)
        for i in range(rows):
            for j in range(i // WIDTH * WIDTH, size, WIDTH):
                slope = simd.load(slopes, at)
                at = at + WIDTH
                distance = simd.spread(z, a * size + i) - simd.load(z, a * size + j)
                p += slope * distance * distance
                distance = simd.spread(z, b * size + i) - simd.load(z, b * size + j)
                q += slope * distance * distance
                distance = simd.spread(z, c * size + i) - simd.load(z, c * size + j)
                r += slope * distance * distance
                distance = simd.spread(z, d * size + i) - simd.load(z, d * size + j)
                s += slope * distance * distance
        sums[1 + a] = simd.total(p)
        sums[1 + b] = simd.total(q)
        sums[1 + c] = simd.total(r)
        sums[1 + d] = simd.total(s)


@kernel
def _covariance(matrix: Array, theta: Array, terms: Array, rows: int) -> None:
    """Sum the terms. The padding becomes an identity."""
    size = len(matrix)
    at = 0
    for i in range(rows):
        line = matrix[i, i // WIDTH * WIDTH : size]
        line[:] = 0.0
        for term in range(len(terms)):
            values = terms[term, 0, at:]
            signal_variance = theta[term, 0] ** 2
            for j in range(len(line)):
                line[j] += signal_variance * values[j]
        matrix[i, rows:] = 0.0
        at = at + len(line)
    for i in range(rows, size):
        matrix[i, :] = 0.0
        matrix[i, i] = 1.0


@kernel
def blocked_logp(
    theta: Array, residual: Array, noise: Array, kinds: Array, x: Array
) -> tuple[float, Array, Array, Array]:
    """See `densities.exact_logp`."""
    rows, inputs = x.shape
    matrix = blocked_cholesky.square(len(x))
    size = len(matrix)
    by_theta = np.zeros(theta.shape)
    by_residual = np.zeros(rows)
    by_noise = np.zeros(rows)
    z = np.zeros((len(kinds), inputs, size))
    terms = np.empty((len(kinds), 2, size * (size + WIDTH) // 2 - (size - rows) * WIDTH))
    for term in range(len(kinds)):
        for k in range(inputs):
            for i in range(rows):
                z[term, k, i] = x[i, k] / theta[term, 1 + k]
        _squared_distances(z[term], rows, terms[term, 0])
        profile(kinds[term], terms[term, 0], terms[term, 1])
    _covariance(matrix, theta, terms, rows)
    for i in range(rows):
        matrix[i, i] = matrix[i, i] * (1 + JITTER) + noise[i]
    log_determinant = blocked_cholesky.invert(matrix)
    if not np.isfinite(log_determinant):
        return -np.inf, by_theta, by_residual, by_noise
    alpha = lapack.symmetric_times(matrix, residual)
    logp = -rows * LOG_ROOT_TWO_PI - log_determinant / 2
    for i in range(rows):
        line = matrix[i, i:rows]
        later = alpha[i:]
        weight = alpha[i]
        for j in range(len(line)):
            line[j] = weight * later[j] - line[j]
        logp -= weight * residual[i] / 2
        by_residual[i] = -weight
        by_noise[i] = line[0] / 2
        matrix[i, i // WIDTH * WIDTH : i] = 0.0
        line[0] *= (1 + JITTER) / 2
    for term in range(len(kinds)):
        _add_gradient(by_theta[term], z[term], rows, matrix, terms[term])
        by_theta[term, 0] *= 2 * theta[term, 0]
        for k in range(1, theta.shape[1]):
            by_theta[term, k] *= theta[term, 0] * theta[term, 0] / theta[term, k]
    return float(logp), by_theta, by_residual, by_noise
