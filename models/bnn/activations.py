"""Activations and their slopes on the vectors of `simd`, so that they need not leave registers.

A slope is found from the activation's value, which the forward pass has kept.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

_FLAGS = ("contract",)


def _lanewise(body: Callable[[Any, Any], Any]) -> Any:
    """A function of one vector, for compiled code, from what `body` adds to an LLVM builder."""

    def typed(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return body(builder, arguments[0])

        return value(value), generate

    return intrinsic(typed)


def _like(vector: Any, number: float) -> Any:
    return vector.type([number] * vector.type.count)


def _square_plus(builder: Any, vector: Any, number: float) -> Any:
    square = builder.fmul(vector, vector, flags=_FLAGS)
    return builder.fadd(square, _like(vector, number), flags=_FLAGS)


@_lanewise
def ramp(builder: Any, v: Any) -> Any:
    """½(v + √(v² + ¼)) - ¼."""
    name = f"llvm.sqrt.v{v.type.count}{v.type.element.intrinsic_name}"
    sqrt = get_or_insert_function(builder.module, ir.FunctionType(v.type, [v.type]), name)
    twice = builder.fadd(v, builder.call(sqrt, [_square_plus(builder, v, 0.25)]))
    return builder.fsub(
        builder.fmul(twice, _like(v, 0.5), flags=_FLAGS), _like(v, 0.25), flags=_FLAGS
    )


@_lanewise
def ramp_slope(builder: Any, h: Any) -> Any:
    """(h + ¼)² / ((h + ¼)² + 1/16)."""
    lifted = builder.fadd(h, _like(h, 0.25))
    return builder.fdiv(builder.fmul(lifted, lifted), _square_plus(builder, lifted, 1 / 16))


@_lanewise
def relu(builder: Any, v: Any) -> Any:
    """max(v, 0)."""
    return builder.select(builder.fcmp_ordered("<", v, _like(v, 0)), _like(v, 0), v)


@_lanewise
def relu_slope(builder: Any, h: Any) -> Any:
    """1 where h is positive, and otherwise 0."""
    return builder.select(builder.fcmp_ordered(">", h, _like(h, 0)), _like(h, 1), _like(h, 0))
