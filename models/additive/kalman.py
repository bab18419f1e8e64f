"""The Kalman filter and smoother, for many columns of y at once.

Row i of a series is  yᵢ = zᵢᵀα(tᵢ) + N(0, hᵢ),  and between times the state moves as
α ← Tα + N(0, Q). T has one band above its diagonal, and so has Q.

Both passes keep a covariance and its columns' means side by side in one matrix, whose rows are
whole SIMD registers. Each step is then a few passes over that matrix.

loadings
    Rows x states: z.
links
    For each row: whether it opens a series; which of the `steps` comes before it, or -1; and which
    of the `variances` is its h.
steps, start
    Gaps x 4 x states: the two bands of T and of Q. And the covariance that a series opens with.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.native import simd
from uqzoo.native.elementary import inlined, kernel

DECAY, CARRY, VARIANCE, COVARIANCE = range(4)
OPENS, GAP, NOISE = range(3)
_LANES = simd.BYTES // 8


@kernel
def forward(
    table: Array,
    loadings: Array,
    links: Array,
    steps: Array,
    start: Array,
    variances: Array,
    remembers: int,
) -> tuple[Array, Array, Array, tuple[Array, Array]]:
    """For each row: the standardised errors; Pz; and zᵀPz beside F, which adds the noise to that.

    If it `remembers`, it also gives the first state's mean before each move, and its column of TP.
    """
    rows, width = table.shape
    size = loadings.shape[1]
    means = _padded(size)
    errors = np.empty((rows, width))
    gains = np.empty((rows, size))
    totals = np.empty((rows, 2))
    first_means = np.zeros((rows * remembers, width))
    first_columns = np.empty((rows * remembers, size))
    joint = np.zeros((size, means + _padded(width)))
    expected = np.zeros(joint.shape[1])
    update = np.zeros(joint.shape[1])
    for i in range(rows):
        if links[i, OPENS]:
            for j in range(size):
                for c in range(width):
                    joint[j, means + c] = 0.0
                for k in range(size):
                    joint[j, k] = start[j, k]
        gap = links[i, GAP]
        if gap >= 0:
            for c in range(width * remembers):
                first_means[i, c] = joint[0, means + c]
            _advance(joint, steps, gap)
            for j in range(size * remembers):
                first_columns[i, j] = joint[j, 0]
            for j in range(size):
                if steps[gap, CARRY, j] != 0:
                    for k in range(size):
                        joint[k, j] += steps[gap, CARRY, j] * joint[k, j + 1]
                elif steps[gap, DECAY, j] != 1:
                    for k in range(size):
                        joint[k, j] *= steps[gap, DECAY, j]
            for j in range(size):
                joint[j, j] += steps[gap, VARIANCE, j]
                if steps[gap, COVARIANCE, j] != 0:
                    joint[j, j + 1] += steps[gap, COVARIANCE, j]
                    joint[j + 1, j] += steps[gap, COVARIANCE, j]

        _combine(expected, loadings, i, joint)
        latent = 0.0
        for j in range(size):
            gains[i, j] = expected[j]
            latent += loadings[i, j] * expected[j]
        total = latent + variances[links[i, NOISE]]
        totals[i, 0] = latent
        totals[i, 1] = total
        weight = 1 / np.sqrt(total)
        for j in range(size):
            update[j] = -expected[j] * weight * weight
        for c in range(width):
            errors[i, c] = (table[i, c] - expected[means + c]) * weight
            update[means + c] = errors[i, c] * weight
        _add_outer(joint, gains, i, update, len(update))
    return errors, gains, totals, (first_means, first_columns)


@kernel
def backward(
    errors: Array,
    gains: Array,
    totals: Array,
    before: tuple[Array, Array],
    loadings: Array,
    links: Array,
    steps: Array,
    by_variances: Array,
) -> tuple[Array, Array, Array]:
    """The smoother, which carries Durbin and Koopman's N beside their r.

    It gives each row's last error net of the later rows, beside (Pz)ᵀN(Pz). The gradient of the
    log likelihood is its by-product (Koopman and Shephard, 1992): that for `start` and for `steps`
    is returned, and that for the noise is added to `by_variances`.
    """
    rows, width = errors.shape
    size = loadings.shape[1]
    pulls = _padded(size)
    first_means, first_columns = before
    later = np.empty((rows, 2))
    by_start = np.zeros((size, size))
    by_steps = np.zeros(steps.shape)
    joint = np.zeros((size, pulls + _padded(width)))
    product = np.zeros(joint.shape[1])
    update = np.zeros(joint.shape[1])
    loading = np.zeros(pulls)
    correction = np.zeros((1, size))
    for i in range(rows - 1, -1, -1):
        inverse = 1 / totals[i, 1]
        sd = np.sqrt(totals[i, 1])
        _combine(product, gains, i, joint)
        spread = 0.0
        for j in range(size):
            spread += gains[i, j] * product[j]
        precision = (1 + spread * inverse) * inverse
        squares = 0.0
        for c in range(width):
            update[pulls + c] = (errors[i, c] * sd - product[pulls + c]) * inverse
            squares += update[pulls + c] * update[pulls + c]
        later[i, 0] = errors[i, width - 1] * sd - product[pulls + width - 1]
        later[i, 1] = spread
        by_variances[links[i, NOISE]] += (squares - precision) / 2
        for j in range(size):
            loading[j] = loadings[i, j]
            correction[0, j] = -product[j] * inverse
            update[j] = precision * loading[j] + correction[0, j]
        _add_outer(joint, loadings, i, update, len(update))
        _add_outer(joint, correction, 0, loading, pulls)

        gap = links[i, GAP]
        if gap >= 0:
            for j in range(size):
                by_steps[gap, VARIANCE, j] += (_dot(joint, j, j, pulls) - joint[j, j]) / 2
                if steps[gap, COVARIANCE, j] != 0:
                    by_steps[gap, COVARIANCE, j] += _dot(joint, j, j + 1, pulls) - joint[j, j + 1]
            if len(first_means):
                _combine(product, first_columns, i, joint)
                value = -product[0]
                for c in range(width):
                    value += joint[0, pulls + c] * (first_means[i, c] + product[pulls + c])
                by_steps[gap, DECAY, 0] += value
            for j in range(size - 1, -1, -1):
                if steps[gap, CARRY, j] != 0:
                    _add_row(joint, j + 1, j, steps, (gap * 4 + CARRY) * size + j)
                    for k in range(size):
                        joint[k, j + 1] += steps[gap, CARRY, j] * joint[k, j]
                elif steps[gap, DECAY, j] != 1:
                    _scale_row(joint, j, steps, (gap * 4 + DECAY) * size + j)
                    for k in range(size):
                        joint[k, j] *= steps[gap, DECAY, j]
        if links[i, OPENS]:
            for j in range(size):
                for k in range(size):
                    by_start[j, k] += (_dot(joint, j, k, pulls) - joint[j, k]) / 2
            for at in range(0, joint.size, _LANES):
                simd.store(joint, at, simd.zeros(joint))
    return later, by_start, by_steps


@kernel
def simulate(
    out: Array, scores: Array, loadings: Array, links: Array, steps: Array, start: Array
) -> None:
    """zᵀα from the prior. It uses a score for each state at each opening, and at each move."""
    size = len(start)
    root = np.zeros((size, size))
    for j in range(size):
        for k in range(j + 1):
            rest = start[j, k]
            for c in range(k):
                rest -= root[j, c] * root[k, c]
            if k == j:
                root[j, j] = np.sqrt(max(rest, 0.0))
            elif root[k, k] > 0:
                root[j, k] = rest / root[k, k]
    state = np.zeros((size, _LANES))
    used = 0
    for i in range(len(links)):
        if links[i, OPENS]:
            for j in range(size):
                state[j, 0] = 0.0
                for k in range(j + 1):
                    state[j, 0] += root[j, k] * scores[used + k]
            used += size
        gap = links[i, GAP]
        if gap >= 0:
            _advance(state, steps, gap)
            for j in range(size):
                shared = 0.0
                if steps[gap, COVARIANCE, j] != 0:
                    shared = steps[gap, COVARIANCE, j] / np.sqrt(steps[gap, VARIANCE, j + 1])
                    state[j, 0] += shared * scores[used + j + 1]
                own = max(steps[gap, VARIANCE, j] - shared * shared, 0.0)
                state[j, 0] += np.sqrt(own) * scores[used + j]
            used += size
        for j in range(size):
            out[i] += loadings[i, j] * state[j, 0]


@inlined
def _padded(size: int) -> int:
    return -(-size // _LANES) * _LANES


@inlined
def _advance(matrix: Array, steps: Array, gap: int) -> None:
    """matrix ← T matrix. A state either takes in the next one, or decays, or stays."""
    size = len(matrix)
    for j in range(size):
        if steps[gap, CARRY, j] != 0:
            _add_row(matrix, j, j + 1, steps, (gap * 4 + CARRY) * size + j)
        elif steps[gap, DECAY, j] != 1:
            _scale_row(matrix, j, steps, (gap * 4 + DECAY) * size + j)


@inlined
def _add_row(matrix: Array, row: int, other: int, factors: Array, at: int) -> None:
    """Add the `other` row times the factor at a flat position."""
    width = matrix.shape[1]
    factor = simd.spread(factors, at)
    for c in range(0, width, _LANES):
        own = simd.load(matrix, row * width + c)
        simd.store(matrix, row * width + c, own + factor * simd.load(matrix, other * width + c))


@inlined
def _scale_row(matrix: Array, row: int, factors: Array, at: int) -> None:
    width = matrix.shape[1]
    factor = simd.spread(factors, at)
    for c in range(row * width, (row + 1) * width, _LANES):
        simd.store(matrix, c, factor * simd.load(matrix, c))


@inlined
def _combine(out: Array, weights: Array, row: int, matrix: Array) -> None:
    """out = weights[row] @ matrix."""
    size, width = matrix.shape
    for c in range(0, width, _LANES):
        total = simd.zeros(out)
        for j in range(size):
            total += simd.spread(weights, row * size + j) * simd.load(matrix, j * width + c)
        simd.store(out, c, total)


@inlined
def _add_outer(matrix: Array, weights: Array, row: int, vector: Array, columns: int) -> None:
    """Add the outer product of weights[row] and the `vector` to the first `columns`."""
    size, width = matrix.shape
    for c in range(0, columns, _LANES):
        part = simd.load(vector, c)
        for j in range(size):
            at = j * width + c
            simd.store(
                matrix, at, simd.load(matrix, at) + simd.spread(weights, row * size + j) * part
            )


@inlined
def _dot(matrix: Array, first: int, second: int, start: int) -> float:
    """The product of two rows, from the column `start` on."""
    width = matrix.shape[1]
    total = simd.zeros(matrix)
    for c in range(start, width, _LANES):
        total += simd.load(matrix, first * width + c) * simd.load(matrix, second * width + c)
    return float(simd.total(total))
