"""Building blocks for compiled kernels: elementary functions that vectorise.

LLVM cannot vectorise a loop that calls the C library's `exp` or `log`, and those calls would
dominate a kernel matrix or a network layer. The versions here are plain arithmetic, and are good
to a few units in the last place.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic

from uqzoo.native.jit import Kernel

LN2 = 0.6931471805599453
LOG_ROOT_TWO_PI = 0.9189385332046728


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function to cached code that releases the GIL. Its sums may be reordered."""
    flags = {"contract", "reassoc", "nsz", "arcp"}
    return cast(F, Kernel(function, {"error_model": "numpy", "fastmath": flags}))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a function into each kernel that calls it. Its sums keep their order."""
    options = {"forceinline": True, "error_model": "numpy", "fastmath": {"contract"}}
    return cast(F, Kernel(function, options))


def _bit_cast(source: Any, target: Any) -> Callable[[Any], Any]:
    def reinterpret(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(reinterpret)


_to_bits = _bit_cast(numba.float64, numba.int64)
_from_bits = _bit_cast(numba.int64, numba.float64)


@inlined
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


@inlined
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


@inlined
def tanh(x: float) -> float:
    """The hyperbolic tangent, to an absolute error near 1e-16."""
    return 1.0 - 2.0 / (exp(2.0 * x) + 1.0)
