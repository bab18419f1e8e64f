"""Building blocks for compiled kernels: elementary functions that vectorise, and LAPACK.

LLVM cannot vectorise a loop that calls the C library's `exp` or `log`, and those calls would
dominate a kernel matrix or a network layer. The versions here are plain arithmetic, and are good
to a few units in the last place. LAPACK is reached by symbol name, not by address, so that
compiled code can be cached on disk.
"""

from collections.abc import Callable
from typing import Any, cast

import llvmlite.binding
import numba
import numpy as np
import scipy
from numba.extending import get_cython_function_address, intrinsic

from uqzoo.base.arrays import Array
from uqzoo.base.jit import cached

LN2 = 0.6931471805599453
LOG_ROOT_TWO_PI = 0.9189385332046728


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function to cached code that releases the GIL. Its sums may be reordered."""
    flags = {"contract", "reassoc", "nsz", "arcp"}
    return cast(F, cached(numba.njit(nogil=True, error_model="numpy", fastmath=flags)(function)))


def _inlined[F: Callable[..., Any]](function: F) -> F:
    options = {"forceinline": True, "error_model": "numpy", "fastmath": {"contract"}}
    return cast(F, numba.njit(**options)(function))


def _bit_cast(source: Any, target: Any) -> Callable[[Any], Any]:
    def reinterpret(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(reinterpret)


_to_bits = _bit_cast(numba.float64, numba.int64)
_from_bits = _bit_cast(numba.int64, numba.float64)


@_inlined
def exp(x: float) -> float:
    """e^x, with x held within ±700."""
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    k = np.floor(x * (1 / LN2) + 0.5)
    r = x - k * LN2
    s = r * r
    even = 1 / 720 + s * (1 / 40320 + s * (1 / 3628800 + s * (1 / 479001600)))
    odd = 1 / 120 + s * (1 / 5040 + s * (1 / 362880 + s * (1 / 39916800)))
    series = 1.0 + s * (1 / 2 + s * (1 / 24 + s * even)) + r * (1.0 + s * (1 / 6 + s * odd))
    # Adding 2^52 leaves the integer k + 1023 in the low bits; the shift makes it an exponent.
    return float(series * _from_bits(_to_bits(abs(k + 4503599627371519.0)) << 52))


@_inlined
def log(x: float) -> float:
    """ln x, for positive, finite x that is not subnormal."""
    shifted = _to_bits(x) + 0x00095F6200000000  # brings the mantissa into [1/√2, √2)
    exponent = _from_bits(((shifted >> 52) & 0x7FF) | 0x4330000000000000)
    mantissa = _from_bits((shifted & 0x000FFFFFFFFFFFFF) + 0x3FE6A09E00000000)
    r = (mantissa - 1.0) / (mantissa + 1.0)
    s = r * r
    tail = 1 / 11 + s * (1 / 13 + s * (1 / 15 + s * (1 / 17 + s * (1 / 19))))
    series = 1.0 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * tail))))
    return float(2.0 * r * series + LN2 * np.floor(exponent - 4503599627371519.0))


@_inlined
def tanh(x: float) -> float:
    """The hyperbolic tangent, to an absolute error near 1e-16."""
    return 1.0 - 2.0 / (exp(2.0 * x) + 1.0)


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

# Matrices are in C order, so Fortran's lower triangle is the upper one here. Each routine keeps
# its letters and sizes in one array of 32-bit integers, and reads that array after the call so
# that it outlives the call.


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
    words, signs = np.array([_L, _N, _R, size, 0, 0, 0], dtype=np.int32), np.array([1.0, -1.0])
    at, sign, origin = (
        np.intp(words.ctypes.data),
        np.intp(signs.ctypes.data),
        np.intp(u.ctypes.data),
    )
    left = lower = at
    plain, right, stride, own, earlier = at + 4, at + 8, at + 12, at + 16, at + 20
    for start in range(0, size, max(width, 1)):
        words[4] = min(width, size - start)
        _trtri(lower, plain, own, origin + 8 * start * (size + 1), stride, at + 24)
        if words[6]:
            return False
    while width < size:
        for start in range(0, size - width, 2 * width):
            words[4], words[5] = min(width, size - start - width), width
            a = origin + 8 * start * (size + 1)
            b, c = a + 8 * width, a + 8 * width * (size + 1)
            _trmm(right, lower, plain, plain, own, earlier, sign, a, stride, b, stride)
            _trmm(left, lower, plain, plain, own, earlier, sign + 8, c, stride, b, stride)
        width *= 2
    return bool(words[0] * signs[0] > 0)


@kernel
def cholesky_inverse(u: Array) -> bool:
    """Overwrite the factor U with the upper triangle of (UᵀU)⁻¹."""
    found, words = triangular_inverse(u), np.array([_L, len(u), 0], dtype=np.int32)
    at = np.intp(words.ctypes.data)
    _lauum(at, at + 4, u.ctypes.data, at + 4, at + 8)
    return found and bool(words[2] == 0)


@kernel
def times_triangle(b: Array, u: Array, transposed: bool) -> bool:
    """Overwrite `b` with bU, or with bUᵀ, for an upper triangle U."""
    words = np.array([_L, _T if transposed else _N, _N, len(u), len(b)], dtype=np.int32)
    one = np.ones(1)
    at, a, x = np.intp(words.ctypes.data), u.ctypes.data, b.ctypes.data
    _trmm(at, at, at + 4, at + 8, at + 12, at + 16, one.ctypes.data, a, at + 12, x, at + 12)
    return bool(words[0] * one[0] > 0)


@kernel
def add_gram(c: Array, b: Array, weight: float) -> bool:
    """Add `weight` times bᵀb to the upper triangle of `c`."""
    words = np.array([_L, _N, len(c), len(b)], dtype=np.int32)
    factors = np.array([weight, 1.0])
    at, by = np.intp(words.ctypes.data), np.intp(factors.ctypes.data)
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
        row, later, rest = a[i, i + 1 : len(v)], v[i + 1 :], out[i + 1 :]
        total, weight = a[i, i] * v[i], v[i]
        for j in range(len(row)):
            total += row[j] * later[j]
            rest[j] += row[j] * weight
        out[i] += total
    return out
