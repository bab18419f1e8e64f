"""LAPACK and BLAS inside compiled kernels.

Each routine is reached by symbol name, not by address, so that compiled code can be cached on disk.
"""

from typing import Any

import llvmlite.binding
import numba
import numpy as np
import scipy
from numba.extending import get_cython_function_address, intrinsic

from uqzoo.base.arrays import Array
from uqzoo.native.elementary import kernel


@intrinsic
def _refused(typing_context: Any, *arguments: Any) -> Any:
    raise OSError(
        "This SciPy was built with 64-bit LAPACK integers, and the GP's compiled code passes "
        "32-bit ones. Install SciPy from PyPI or conda-forge, or choose another model."
    )


def is_usable() -> bool:
    """Whether SciPy's routines take the 32-bit integers that these kernels pass."""
    blas = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    return not blas.get("cython blas ilp64")


def _routine(library: str, name: str, arguments: int) -> Any:
    if not is_usable():
        return _refused
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    llvmlite.binding.add_symbol(f"uqzoo_{name}", address)
    return numba.types.ExternalFunction(f"uqzoo_{name}", numba.void(*[numba.uintp] * arguments))


_potrf = _routine("lapack", "dpotrf", 5)
_lauum = _routine("lapack", "dlauum", 5)
_trtri = _routine("lapack", "dtrtri", 6)
_trmm = _routine("blas", "dtrmm", 11)
_syrk = _routine("blas", "dsyrk", 10)
_gemv = _routine("blas", "dgemv", 11)
_gemm = _routine("blas", "dgemm", 13)
_L, _N, _R, _T = (ord(letter) for letter in "LNRT")

# Matrices are in C order, so Fortran's lower triangle is the upper one here.
#
# Fortran takes every argument by address. Each routine below therefore keeps its option letters,
# sizes and status in `words`, an array of 32-bit integers whose entry k is at `at + 4 * k`.
# Numba frees an array after its last use, and taking an address is not a use. So each routine
# reads `words` in its return value, even where that value is always true.


@kernel
def cholesky(a: Array) -> bool:
    """Overwrite the upper triangle of `a` with U, where a = UᵀU. False if there is none."""
    words = np.array([_L, len(a), 0], dtype=np.int32)
    at = np.intp(words.ctypes.data)
    _potrf(at, at + 4, a.ctypes.data, at + 4, at + 8)
    return bool(words[2] == 0)


@kernel
def triangular_inverse(u: Array) -> bool:
    """Overwrite an upper triangle with its inverse.

    OpenBLAS's own routine is slow below a thousand rows, so it gets only small diagonal blocks.
    These are joined in pairs: the corner of the inverse of [[A, B], [0, C]] is -A⁻¹BC⁻¹.
    """
    size = width = len(u)
    while width > 24:
        width = (width + 1) // 2
    words = np.array([_L, _N, _R, size, 0, 0, 0], dtype=np.int32)
    signs = np.array([1.0, -1.0])
    at = np.intp(words.ctypes.data)
    sign = np.intp(signs.ctypes.data)
    origin = np.intp(u.ctypes.data)
    left = lower = at
    plain = at + 4
    right = at + 8
    stride = at + 12
    own = at + 16
    earlier = at + 20
    for start in range(0, size, max(width, 1)):
        words[4] = min(width, size - start)
        _trtri(lower, plain, own, origin + 8 * start * (size + 1), stride, at + 24)
        if words[6]:
            return False
    while width < size:
        for start in range(0, size - width, 2 * width):
            words[4] = min(width, size - start - width)
            words[5] = width
            a = origin + 8 * start * (size + 1)
            b = a + 8 * width
            c = a + 8 * width * (size + 1)
            _trmm(right, lower, plain, plain, own, earlier, sign, a, stride, b, stride)
            _trmm(left, lower, plain, plain, own, earlier, sign + 8, c, stride, b, stride)
        width *= 2
    return bool(words[0] * signs[0] > 0)


@kernel
def cholesky_inverse(u: Array) -> bool:
    """Overwrite the factor U with the upper triangle of (UᵀU)⁻¹."""
    found = triangular_inverse(u)
    words = np.array([_L, len(u), 0], dtype=np.int32)
    at = np.intp(words.ctypes.data)
    _lauum(at, at + 4, u.ctypes.data, at + 4, at + 8)
    return found and bool(words[2] == 0)


@kernel
def times_triangle(b: Array, u: Array, transposed: bool) -> bool:
    """Overwrite `b` with bU, or with bUᵀ, for an upper triangle U."""
    words = np.array([_L, _T if transposed else _N, _N, len(u), len(b)], dtype=np.int32)
    one = np.ones(1)
    at = np.intp(words.ctypes.data)
    a = u.ctypes.data
    x = b.ctypes.data
    _trmm(at, at, at + 4, at + 8, at + 12, at + 16, one.ctypes.data, a, at + 12, x, at + 12)
    return bool(words[0] * one[0] > 0)


@kernel
def add_gram(c: Array, b: Array, weight: float) -> bool:
    """Add `weight` times bᵀb to the upper triangle of `c`."""
    words = np.array([_L, _N, len(c), len(b)], dtype=np.int32)
    factors = np.array([weight, 1.0])
    at = np.intp(words.ctypes.data)
    by = np.intp(factors.ctypes.data)
    _syrk(at, at + 4, at + 8, at + 12, by, b.ctypes.data, at + 8, by + 8, c.ctypes.data, at + 8)
    return bool(words[0] * factors[1] > 0)


@kernel
def mirror(a: Array) -> None:
    """Copy the upper triangle of `a` onto the lower."""
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = a[j, i]


@kernel
def symmetric_times(a: Array, v: Array) -> Array:
    """av, reading only the upper triangle of the symmetric `a`."""
    out = np.zeros(len(v))
    for i in range(len(v)):
        row = a[i, i + 1 : len(v)]
        later = v[i + 1 :]
        rest = out[i + 1 :]
        total = a[i, i] * v[i]
        weight = v[i]
        for j in range(len(row)):
            total += row[j] * later[j]
            rest[j] += row[j] * weight
        out[i] += total
    return out


@kernel
def _operand(a: Array) -> tuple[Array, bool, int]:
    """`a`, or a copy that BLAS can read; whether it lies row by row; and the step between those."""
    rows, columns = a.shape
    down = a.strides[0] // 8
    across = a.strides[1] // 8
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return a, True, max(down, columns)
    if (down == 1 or rows == 1) and across >= rows:
        return a, False, across
    copy = np.empty((rows, columns))
    for i in range(rows):
        for j in range(columns):
            copy[i, j] = a[i, j]
    return copy, True, columns


@kernel
def product(x: Array, y: Array) -> Array:
    """xy, for matrices with any strides."""
    if x.shape[1] != y.shape[0]:
        raise ValueError("The shapes of two matrices do not fit their product.")
    out = np.zeros((x.shape[0], y.shape[1]))
    if not (x.size and y.size):
        return out
    if len(x) == 1:  # a row times a matrix lies in memory as its transpose does
        x, y = y.T, x.T
    x, x_by_rows, x_step = _operand(x)
    y, y_by_rows, y_step = _operand(y)
    m, k = x.shape
    n = y.shape[1]
    words = np.empty(8, np.int32)
    factor = np.empty(1)
    factor[0] = 1.0
    at = np.intp(words.ctypes.data)
    one = factor.ctypes.data
    a = x.ctypes.data
    b = y.ctypes.data
    c = out.ctypes.data
    words[5] = x_step
    words[7] = n
    if n == 1:
        words[0] = _T if x_by_rows else _N
        words[2] = k if x_by_rows else m
        words[3] = m if x_by_rows else k
        words[6] = y_step if y_by_rows else 1
        _gemv(at, at + 8, at + 12, one, a, at + 20, b, at + 24, one, c, at + 28)
    else:
        words[0] = _N if y_by_rows else _T
        words[1] = _N if x_by_rows else _T
        words[2] = n
        words[3] = m
        words[4] = k
        words[6] = y_step
        _gemm(at, at + 4, at + 8, at + 12, at + 16, one, b, at + 24, a, at + 20, one, c, at + 28)
    _keep(words, factor, x, y)
    return out


@kernel
def _keep(words: Array, factor: Array, x: Array, y: Array) -> int:
    """A use of some arrays, before which Numba will not free them."""
    return len(words) + len(factor) + len(x) + len(y)
