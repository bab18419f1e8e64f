"""Products of a vector with a block of a matrix, for blocks so small that BLAS is slow to start.

The block's first entry is `matrix[row, column]`, and the two vectors' lengths give its shape. All
arrays are contiguous, and nothing checks their bounds. Four rows are taken at a time. Where fewer
are left, the last is read again and ignored.
"""

from uqzoo.base.arrays import Array
from uqzoo.native import simd
from uqzoo.native.elementary import kernel

_LANES = simd.BYTES // 8


@kernel
def add_matrix_vector(out: Array, matrix: Array, row: int, column: int, vector: Array) -> None:
    """out += block @ vector."""
    stride = matrix.shape[1]
    whole = len(vector) - len(vector) % _LANES
    last = len(out) - 1
    for j in range(0, len(out), 4):
        row0 = row + j
        row1 = row + min(j + 1, last)
        row2 = row + min(j + 2, last)
        row3 = row + min(j + 3, last)
        lanes0 = lanes1 = lanes2 = lanes3 = simd.zeros(vector)
        for i in range(0, whole, _LANES):
            part = simd.load(vector, i)
            lanes0 += part * simd.load(matrix, row0 * stride + column + i)
            lanes1 += part * simd.load(matrix, row1 * stride + column + i)
            lanes2 += part * simd.load(matrix, row2 * stride + column + i)
            lanes3 += part * simd.load(matrix, row3 * stride + column + i)
        sum0 = simd.total(lanes0)
        sum1 = simd.total(lanes1)
        sum2 = simd.total(lanes2)
        sum3 = simd.total(lanes3)
        for i in range(whole, len(vector)):
            sum0 += vector[i] * matrix[row0, column + i]
            sum1 += vector[i] * matrix[row1, column + i]
            sum2 += vector[i] * matrix[row2, column + i]
            sum3 += vector[i] * matrix[row3, column + i]
        out[j] += sum0
        if j + 1 <= last:
            out[j + 1] += sum1
        if j + 2 <= last:
            out[j + 2] += sum2
        if j + 3 <= last:
            out[j + 3] += sum3


@kernel
def add_vector_matrix(out: Array, vector: Array, matrix: Array, row: int, column: int) -> None:
    """out += vector @ block."""
    stride = matrix.shape[1]
    whole = len(out) - len(out) % _LANES
    last = len(vector) - 1
    zero = simd.zeros(vector)
    for j in range(0, len(vector), 4):
        row0 = row + j
        row1 = row + min(j + 1, last)
        row2 = row + min(j + 2, last)
        row3 = row + min(j + 3, last)
        lanes0 = simd.spread(vector, j)
        lanes1 = simd.spread(vector, j + 1) if j + 1 <= last else zero
        lanes2 = simd.spread(vector, j + 2) if j + 2 <= last else zero
        lanes3 = simd.spread(vector, j + 3) if j + 3 <= last else zero
        for i in range(0, whole, _LANES):
            part = simd.load(out, i)
            part += lanes0 * simd.load(matrix, row0 * stride + column + i)
            part += lanes1 * simd.load(matrix, row1 * stride + column + i)
            part += lanes2 * simd.load(matrix, row2 * stride + column + i)
            part += lanes3 * simd.load(matrix, row3 * stride + column + i)
            simd.store(out, i, part)
    for i in range(whole, len(out)):
        total = 0.0
        for j in range(len(vector)):
            total += vector[j] * matrix[row + j, column + i]
        out[i] += total
