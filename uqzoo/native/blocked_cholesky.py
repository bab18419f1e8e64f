"""Inverting a positive definite matrix that fits in the cache, where LAPACK is slow.

With A = UᵀU and W = U⁻ᵀ, each of U, W and A⁻¹ = WᵀW is made of the same product of two columns,
which is summed for a tile of 4 x `WIDTH` entries in registers.
"""

from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.native import simd
from uqzoo.native.elementary import kernel

WIDTH = simd.BYTES // 8


@kernel
def square(size: int) -> Array:
    """Room for a matrix, padded to whole tiles. Rows start on cache lines, an odd number apart."""
    rows = -(-size // WIDTH) * WIDTH
    columns = (rows // WIDTH | 1) * WIDTH
    flat = np.empty(rows * columns + WIDTH)
    skip = -(np.intp(flat.ctypes.data) // 8) % WIDTH
    return flat[skip : skip + rows * columns].reshape((rows, columns))


@kernel
def _tile(a: Array, i: int, b: Array, j: int, first: int, end: int) -> Any:
    """Σₖ a[k, i:i + 4] b[k, j:j + WIDTH], for k from `first` up to `end`."""
    p = q = r = s = simd.zeros(a)
    for at in range(first * a.shape[1], end * a.shape[1], a.shape[1]):
        x = simd.load(b, at + j)
        p += simd.spread(a, at + i) * x
        q += simd.spread(a, at + i + 1) * x
        r += simd.spread(a, at + i + 2) * x
        s += simd.spread(a, at + i + 3) * x
    return p, q, r, s


@kernel
def _corner(a: Array, i: int, corner: Array) -> bool:
    """Factorise the 4 x 4 block at `i` into `corner`, with reciprocals on its diagonal."""
    j = i // WIDTH * WIDTH
    sums = _tile(a, i, a, j, 0, i)
    for row in range(4):
        simd.store(corner, (4 + row) * WIDTH, sums[row])
        for column in range(row, 4):
            rest = a[i + row, i + column] - corner[4 + row, i - j + column]
            for k in range(row):
                rest -= corner[k, row] * corner[k, column]
            if column == row and not rest > 0:
                return False
            corner[row, column] = rest * corner[row, row] if column > row else 1 / np.sqrt(rest)
    return True


@kernel
def _substitute(u: Array, i: int, b: Array, j: int, first: int, corner: Array) -> None:
    """Solve Uᵀx = b in place for one tile, given the rows of x above it."""
    p, q, r, s = _tile(u, i, b, j, first, i)
    at = i * b.shape[1] + j
    stride = b.shape[1]
    p = (simd.load(b, at) - p) * simd.spread(corner, 0)
    q = simd.load(b, at + stride) - q - simd.spread(corner, 1) * p
    q *= simd.spread(corner, WIDTH + 1)
    r += simd.spread(corner, 2) * p + simd.spread(corner, WIDTH + 2) * q
    r = (simd.load(b, at + 2 * stride) - r) * simd.spread(corner, 2 * WIDTH + 2)
    s += simd.spread(corner, 3) * p + simd.spread(corner, WIDTH + 3) * q
    s += simd.spread(corner, 2 * WIDTH + 3) * r
    s = (simd.load(b, at + 3 * stride) - s) * simd.spread(corner, 3 * WIDTH + 3)
    for row, solved in enumerate((p, q, r, s)):
        simd.store(b, at + row * stride, solved)


@kernel
def invert(a: Array) -> float:
    """Overwrite a `square` with its inverse, and return its log determinant, or NaN if singular.

    Only the tiles on and above the diagonal are read and written.
    """
    size = len(a)
    corner = np.empty((8, WIDTH))
    log_determinant = 0.0
    w = square(size)
    for i in range(0, size, 4):
        if not _corner(a, i, corner):
            return np.nan
        own = i // WIDTH * WIDTH
        for row in range(4):
            log_determinant -= 2 * np.log(corner[row, row])
            w[i + row, : own + WIDTH] = 0.0
            w[i + row, i + row] = 1.0
        for j in range(own, size, WIDTH):
            _substitute(a, i, a, j, 0, corner)
        for j in range(0, own + 1, WIDTH):
            _substitute(a, i, w, j, j, corner)
    for j in range(0, size, WIDTH):
        for i in range(0, j + WIDTH, 4):
            for row, total in enumerate(_tile(w, i, w, j, j, size)):
                simd.store(a, (i + row) * a.shape[1] + j, total)
    return float(log_determinant)
