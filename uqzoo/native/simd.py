"""A cache line of floats as one value, for compiled kernels that keep their sums in registers.

Numba vectorises long loops, but not the small products of a network's layer or of many small
factorisations, and BLAS spends as long packing those as multiplying them. A value here holds
`width` neighbouring floats, and takes `+`, `-` and `*`. Arrays are addressed as if flat, and
nothing checks their bounds. LLVM lowers the vectors to whatever the processor has.
"""

import operator
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

BYTES = 64
_FLAGS = ("contract", "reassoc")


class _Lanes(numba.types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.width = 8 * BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, target: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(start, [arguments[1]]), target.as_pointer())


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """The floats from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, vector), align=4)

    return _Lanes(array.dtype)(array, numba.intp), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Write over the floats from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], target, align=4)

    return numba.void(array, numba.intp, _Lanes(array.dtype)), generate


@intrinsic
def spread(typing_context: Any, array: Any, index: Any) -> Any:
    """The float at `index`, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        value = builder.load(_address(context, builder, signature, arguments, vector.element))
        first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
        return builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), vector.count)(None)
        )

    return _Lanes(array.dtype)(array, numba.intp), generate


@intrinsic
def zeros(typing_context: Any, array: Any) -> Any:
    """Zero in every lane, at the precision of `array`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Lanes(array.dtype)(array), generate


@intrinsic
def total(typing_context: Any, value: Any) -> Any:
    """The sum over the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        [left] = arguments
        while (half := left.type.count // 2) > 0:
            mask = ir.VectorType(ir.IntType(32), half)
            picks = (mask(list(range(start, start + half))) for start in (0, half))
            left = builder.fadd(*(builder.shuffle_vector(left, left, pick) for pick in picks))
        return builder.extract_element(left, ir.IntType(32)(0))

    return value.dtype(value), generate


def _arithmetic(function: Any, instruction: str) -> None:
    @type_callable(function)
    def typing(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, _Lanes) and a == b else None

    @lower_builtin(function, _Lanes, _Lanes)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=_FLAGS)


for _name in ("add", "sub", "mul"):
    _arithmetic(getattr(operator, _name), f"f{_name}")
    _arithmetic(getattr(operator, f"i{_name}"), f"f{_name}")
