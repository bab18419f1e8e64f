"""Each row given its nearest earlier rows (Vecchia, 1988), as compiled kernels.

A row of `sets` lists a row's neighbours and then the row itself, with -1 for none. With C their
covariance, b = C⁻¹e / √(eᵀC⁻¹e), for the last unit vector e, is that row's part of the root of the
precision matrix. The small factorisations run side by side, one to a SIMD lane. A triangle is
packed row by row, with the lanes innermost.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.models.gp.covariance import profile
from uqzoo.models.gp.densities import JITTER
from uqzoo.native import simd
from uqzoo.native.elementary import LOG_ROOT_TWO_PI, kernel

_LANES = simd.BYTES // 8
#: An absent neighbour is stood in for by the row itself, with this much noise, relative to the
#: kernel's variance, so that it carries no information.
ABSENT = 1e20


@kernel
def _row_start(i: int) -> int:
    """Where row `i` of a packed triangle starts."""
    return i * (i + 1) // 2 * _LANES


@kernel
def _covariances(
    kinds: Array, theta: Array, x: Array, noise: Array, batch: Array, z: Array, terms: Array
) -> Array:
    """The triangles of a `batch` of sets. Fills in each term's scaled points, values and slopes."""
    size = batch.shape[1]
    inputs = x.shape[1]
    matrix = np.zeros(_row_start(size))
    inverse = np.empty(inputs)
    variance = 0.0
    for term in range(len(kinds)):
        points = z[term]
        value = terms[term, 0]
        for k in range(inputs):
            inverse[k] = 1 / theta[term, 1 + k]
        for lane in range(_LANES):
            for i in range(size):
                row = np.uintp(batch[lane, i] if batch[lane, i] >= 0 else batch[lane, size - 1])
                for k in range(inputs):
                    points[i, k, lane] = x[row, k] * inverse[k]
        for i in range(size):
            for j in range(i + 1):
                square = simd.zeros(points)
                for k in range(inputs):
                    distance = simd.load(points, (i * inputs + k) * _LANES)
                    distance -= simd.load(points, (j * inputs + k) * _LANES)
                    square += distance * distance
                simd.store(value, _row_start(i) + j * _LANES, square)
        profile(kinds[term], value, terms[term, 1])
        signal_variance = theta[term, 0] * theta[term, 0]
        variance += signal_variance
        for at in range(len(matrix)):
            matrix[at] += signal_variance * value[at]
    for i in range(size):
        for lane in range(_LANES):
            own = noise[batch[lane, i]] if batch[lane, i] >= 0 else ABSENT * variance
            matrix[_row_start(i) + i * _LANES + lane] += own + JITTER * variance
    return matrix


@kernel
def _factorise(matrix: Array, size: int) -> None:
    """Cholesky, a column at a time and four rows at once. The diagonal gets reciprocals."""
    for j in range(size):
        pivot = _row_start(j) + j * _LANES
        across = _row_start(j)
        for i in range(j, size, 4):
            a = _row_start(i)
            b = _row_start(min(i + 1, size - 1))
            c = _row_start(min(i + 2, size - 1))
            d = _row_start(min(i + 3, size - 1))
            at = j * _LANES
            p = simd.load(matrix, a + at)
            q = simd.load(matrix, b + at)
            r = simd.load(matrix, c + at)
            s = simd.load(matrix, d + at)
            for k in range(0, at, _LANES):
                known = simd.load(matrix, across + k)
                p -= simd.load(matrix, a + k) * known
                q -= simd.load(matrix, b + k) * known
                r -= simd.load(matrix, c + k) * known
                s -= simd.load(matrix, d + k) * known
            simd.store(matrix, a + at, p)
            simd.store(matrix, b + at, q)
            simd.store(matrix, c + at, r)
            simd.store(matrix, d + at, s)
        diagonal = matrix[pivot : pivot + _LANES]
        for lane in range(_LANES):
            diagonal[lane] = 1 / np.sqrt(max(diagonal[lane], 1e-300))
        inverse = simd.load(matrix, pivot)
        for i in range(j + 1, size):
            at = _row_start(i) + j * _LANES
            simd.store(matrix, at, simd.load(matrix, at) * inverse)


@kernel
def _solve_lower(factor: Array, v: Array) -> None:
    """Overwrite v, which is size x lanes, with L⁻¹v."""
    for i in range(len(v)):
        rest = simd.load(v, i * _LANES)
        for k in range(0, i * _LANES, _LANES):
            rest -= simd.load(factor, _row_start(i) + k) * simd.load(v, k)
        simd.store(v, i * _LANES, rest * simd.load(factor, _row_start(i) + i * _LANES))


@kernel
def _solve_upper(factor: Array, v: Array) -> None:
    """Overwrite v with L⁻ᵀv."""
    for i in range(len(v) - 1, -1, -1):
        own = simd.load(v, i * _LANES) * simd.load(factor, _row_start(i) + i * _LANES)
        simd.store(v, i * _LANES, own)
        for k in range(0, i * _LANES, _LANES):
            simd.store(v, k, simd.load(v, k) - simd.load(factor, _row_start(i) + k) * own)


@kernel
def _workspace(kinds: Array, x: Array, size: int) -> tuple[Array, Array, Array]:
    z = np.empty((len(kinds), size, x.shape[1], _LANES))
    return np.empty((_LANES, size), np.int64), z, np.empty((len(kinds), 2, _row_start(size)))


@kernel
def _fill(batch: Array, sets: Array, first: int) -> int:
    """Copy the next sets, repeating the last where they run out. Returns how many are real."""
    for lane in range(_LANES):
        for i in range(batch.shape[1]):
            batch[lane, i] = sets[min(first + lane, len(sets) - 1), i]
    return int(min(_LANES, len(sets) - first))


@kernel
def roots(theta: Array, noise: Array, kinds: Array, x: Array, sets: Array) -> Array:
    """b for each set."""
    size = sets.shape[1]
    result = np.empty(sets.shape)
    batch, z, terms = _workspace(kinds, x, size)
    for first in range(0, len(sets), _LANES):
        real = _fill(batch, sets, first)
        b = np.zeros((size, _LANES))
        factor = _covariances(kinds, theta, x, noise, batch, z, terms)
        for lane in range(_LANES):
            b[size - 1, lane] = 1.0
        _factorise(factor, size)
        _solve_upper(factor, b)
        for lane in range(real):
            for i in range(size):
                result[first + lane, i] = b[i, lane] if batch[lane, i] >= 0 else 0.0
    return result


@kernel
def _add_gradient(sums: Array, a: Array, b: Array, z: Array, terms: Array, pairs: Array) -> None:
    """Add Σ aᵀ dC b to one term's sums: for its values, and for each input's squared distances."""
    size = z.shape[0]
    inputs = z.shape[1]
    value = terms[0]
    slope = terms[1]
    total = simd.zeros(a)
    for i in range(size):
        p = simd.load(a, i * _LANES)
        q = simd.load(b, i * _LANES)
        total += p * q
        for j in range(0, i * _LANES, _LANES):
            weight = p * simd.load(b, j) + q * simd.load(a, j)
            total += weight * simd.load(value, _row_start(i) + j)
            simd.store(pairs, _row_start(i) + j, weight * simd.load(slope, _row_start(i) + j))
    sums[0] += simd.total(total)
    for k in range(inputs):
        total = simd.zeros(a)
        for i in range(size):
            here = simd.load(z, (i * inputs + k) * _LANES)
            own = simd.zeros(a)
            for j in range(i):
                distance = here - simd.load(z, (j * inputs + k) * _LANES)
                own += simd.load(pairs, _row_start(i) + j * _LANES) * distance * distance
            total += own
        sums[1 + k] += simd.total(total)


@kernel
def neighbour_logp(
    theta: Array,
    residual: Array,
    noise: Array,
    kinds: Array,
    x: Array,
    sets: Array,
    with_gradient: Array,
) -> tuple[float, Array, Array, Array]:
    """The sum of the rows' conditional log densities, and its gradients.

    With r = bᵀy, and α = C⁻¹y over the neighbours alone, a row's term changes by aᵀ dC b, where
    a = rα + (r² - 1) b / 2.
    """
    size = sets.shape[1]
    logp = -len(sets) * LOG_ROOT_TWO_PI
    sums = np.zeros(theta.shape)
    by_residual = np.zeros(len(residual))
    by_noise = np.zeros(len(residual))
    batch, z, terms = _workspace(kinds, x, size)
    pairs = np.empty(_row_start(size))
    a = np.empty((size, _LANES))
    b = np.empty((size, _LANES))
    r = np.empty(_LANES)
    by_jitter = 0.0
    for first in range(0, len(sets), _LANES):
        real = _fill(batch, sets, first)
        factor = _covariances(kinds, theta, x, noise, batch, z, terms)
        _factorise(factor, size)
        for i in range(size):
            for lane in range(_LANES):
                a[i, lane] = residual[batch[lane, i]] if batch[lane, i] >= 0 else 0.0
                b[i, lane] = i == size - 1 and lane < real
        _solve_lower(factor, a)
        for lane in range(_LANES):
            r[lane] = a[size - 1, lane]
            a[size - 1, lane] = 0.0
        for lane in range(real):  # the triangle ends with the reciprocal of each row's own sd
            logp += np.log(factor[len(factor) - _LANES + lane]) - r[lane] * r[lane] / 2
        if not with_gradient[0]:
            continue
        _solve_upper(factor, a)
        _solve_upper(factor, b)
        for lane in range(real):
            for i in range(size):
                a[i, lane] = r[lane] * a[i, lane] + (r[lane] ** 2 - 1) / 2 * b[i, lane]
                if batch[lane, i] >= 0:
                    by_residual[batch[lane, i]] -= r[lane] * b[i, lane]
                    by_noise[batch[lane, i]] += a[i, lane] * b[i, lane]
                    by_jitter += a[i, lane] * b[i, lane]
        for term in range(len(kinds)):
            _add_gradient(sums[term], a, b, z[term], terms[term], pairs)
    for term in range(len(kinds)):
        sums[term, 0] = 2 * theta[term, 0] * (sums[term, 0] + JITTER * by_jitter)
        for k in range(1, theta.shape[1]):
            sums[term, k] *= theta[term, 0] * theta[term, 0] / theta[term, k]
    return float(logp), sums, by_residual, by_noise
