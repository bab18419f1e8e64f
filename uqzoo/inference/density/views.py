"""Views of arrays, written straight into their caller, so that they cost no compilation."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from uqzoo.inference.density.callback import entry


@cache
def shuffling(order: tuple[int | str, ...]) -> Any:
    """A function that puts an array's axes in this order, where "x" is a new axis of length 1."""
    kept = [axis for axis in order if isinstance(axis, int)]

    def shuffle(typing_context: Any, given: Any) -> Any:
        layout = "C" if given.layout == "C" and kept == sorted(kept) else "A"
        kind = given.copy(ndim=len(order), layout=layout if order else "C")

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            old = context.make_array(given)(context, builder, arguments[0])
            one = context.get_constant(numba.intp, 1)
            shape: list[Any] = []
            strides: list[Any] = []
            whole = old.itemsize  # a new axis takes the stride that keeps an array contiguous
            for axis in reversed(order):
                is_new = isinstance(axis, str)
                shape.insert(0, one if is_new else builder.extract_value(old.shape, axis))
                strides.insert(0, whole if is_new else builder.extract_value(old.strides, axis))
                whole = builder.mul(shape[0], strides[0])
            new = context.make_array(kind)(context, builder)
            populate_array(new, old.data, shape, strides, old.itemsize, old.meminfo)
            context.nrt.incref(builder, given, arguments[0])
            return new._getvalue()  # noqa: SLF001

        return kind(given), generate

    return intrinsic(shuffle)


def arguments(forms: Sequence[tuple[np.dtype[Any], int]], parameters: int) -> Any:
    """A function that gives a callback's arguments as arrays of these dtypes and dimensions.

    The first few are the `parameters`, which are stretches of the point, one after another.
    """
    kinds = [numba.types.Array(numba.from_dtype(dtype), ndim, "C") for dtype, ndim in forms]

    def read(typing_context: Any, point: Any, table: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            at, table = given
            arrays = []
            for index, kind in enumerate(kinds):
                row = at.type(index)
                start, *shape = (
                    entry(builder, table, row, at.type(column)) for column in range(kind.ndim + 1)
                )
                size = at.type(forms[index][0].itemsize)
                extents = [size]
                for length in reversed(shape):
                    extents.insert(0, builder.mul(extents[0], length))
                if index < parameters:
                    start, at = at, builder.add(at, extents[0])
                array = context.make_array(kind)(context, builder)
                data = builder.inttoptr(start, array.data.type)
                populate_array(array, data, shape, extents[1:], size, None)
                arrays.append(array._getvalue())  # noqa: SLF001
            return context.make_tuple(builder, signature.return_type, arrays)

        return numba.types.Tuple(kinds)(numba.intp, numba.intp), generate

    return intrinsic(read)


@intrinsic
def general(typing_context: Any, given: Any) -> Any:
    """An array, with a type that says nothing of its strides. One compilation then serves all."""
    kind = given.copy(layout="A", readonly=True)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, given, arguments[0])
        return arguments[0]

    return kind(given), generate
