"""Division, comparison, `exp` and `log` for the lanes of `simd`, in double precision.

The series are those of `elementary`, and as accurate.
"""

import math
from collections.abc import Sequence
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from uqzoo.native.elementary import LN2

#: Adding this to an integer k leaves k + 1023, which is its biased exponent, in the low bits.
_BIAS = 2.0**52 + 1023
#: Numba lets LLVM reorder any operation without flags of its own, which would cancel the bias.
_FLAGS = ("contract",)


@intrinsic
def fill(typing_context: Any, like: Any, number: Any) -> Any:
    """`number` in each of as many lanes as `like` has."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        first = builder.insert_element(vector(None), arguments[1], ir.IntType(32)(0))
        picks = ir.VectorType(ir.IntType(32), vector.count)(None)
        return builder.shuffle_vector(first, first, picks)

    return like(like, numba.float64), generate


@intrinsic
def divide(typing_context: Any, a: Any, b: Any) -> Any:
    """a / b."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fdiv(*arguments)

    return a(a, a), generate


@intrinsic
def where_less(typing_context: Any, a: Any, b: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where a < b, and `otherwise` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return a(a, a, a, a), generate


@intrinsic
def exp(typing_context: Any, x: Any) -> Any:
    """e^x, with x held within ±700."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        [x] = arguments
        real = x.type
        whole = ir.VectorType(ir.IntType(64), real.count)
        x = builder.select(builder.fcmp_ordered("<", x, real(-700.0)), real(-700.0), x)
        x = builder.select(builder.fcmp_ordered(">", x, real(700.0)), real(700.0), x)
        biased = _multiply_add(builder, x, real(1 / LN2), real(_BIAS))
        k = builder.fsub(biased, real(_BIAS), flags=_FLAGS)
        r = _multiply_add(builder, k, real(-LN2), x)
        series = _polynomial(builder, r, [1 / math.factorial(n) for n in range(13)])
        power = builder.shl(builder.bitcast(biased, whole), whole(52))
        return builder.fmul(series, builder.bitcast(power, real))

    return x(x), generate


@intrinsic
def log(typing_context: Any, x: Any) -> Any:
    """ln x, for positive, finite x that is not subnormal."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        [x] = arguments
        real = x.type
        whole = ir.VectorType(ir.IntType(64), real.count)
        # The shift brings the mantissa into [1/√2, √2).
        shifted = builder.add(builder.bitcast(x, whole), whole(0x00095F6200000000))
        biased = builder.or_(builder.lshr(shifted, whole(52)), whole(0x4330000000000000))
        exponent = builder.fsub(builder.bitcast(biased, real), real(_BIAS), flags=_FLAGS)
        fraction = builder.and_(shifted, whole(0x000FFFFFFFFFFFFF))
        mantissa = builder.bitcast(builder.add(fraction, whole(0x3FE6A09E00000000)), real)
        r = builder.fdiv(builder.fsub(mantissa, real(1.0)), builder.fadd(mantissa, real(1.0)))
        return _twice_arctanh_plus(builder, r, builder.fmul(exponent, real(LN2)))

    return x(x), generate


@intrinsic
def log1p(typing_context: Any, x: Any) -> Any:
    """ln(1 + x) for x from 0 to 1, to an absolute error near 1e-16. It is quicker than `log`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        [x] = arguments
        r = builder.fdiv(*(builder.fadd(x, x.type(1 + sign * 2**0.5)) for sign in (-1, 1)))
        return _twice_arctanh_plus(builder, r, x.type(LN2 / 2))

    return x(x), generate


def _twice_arctanh_plus(builder: Any, r: Any, offset: Any) -> Any:
    """ln((1 + r) / (1 - r)) + offset, for a ratio within a factor of √2 of one."""
    series = _polynomial(builder, builder.fmul(r, r), [2 / n for n in range(1, 21, 2)])
    return _multiply_add(builder, r, series, offset)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=_FLAGS), c, flags=_FLAGS)


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """Estrin's scheme, in which few steps wait for each other. The constant term is first."""
    terms = [x.type(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        unpaired = terms[-1:] if len(terms) % 2 else []
        terms = [_multiply_add(builder, high, x, low) for low, high in pairs] + unpaired
        x = builder.fmul(x, x, flags=_FLAGS)
    return terms[0]
