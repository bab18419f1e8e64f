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


def _routine(library: str, name: str, arguments: int) -> Any:
    if scipy.show_config(mode="dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"):
        return _refused
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    llvmlite.binding.add_symbol(f"uqzoo_{name}", address)
    return numba.types.ExternalFunction(f"uqzoo_{name}", numba.void(*[numba.uintp] * arguments))


_potrf = _routine("lapack", "dpotrf", 5)
_lauum = _routine("lapack", "dlauum", 5)
_trtri = _routine("lapack", "dtrtri", 6)
_trmm = _routine("blas", "dtrmm", 11)
_syrk = _routine("blas", "dsyrk", 10)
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
