"""Log densities that compiled code can call, so that a sampler never comes back to Python.

Each is machine code for `f(point, gradient, table)`, all three of them addresses. It fills in the
gradient and returns the log density. The table has a row for each of its other arguments: an
array's address and then its shape, or the table of another callback. No address is compiled in, so
the code can be cached.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from uqzoo.base.arrays import Array
from uqzoo.native import jit
from uqzoo.native.elementary import inlined

SIGNATURE = (numba.intp,) * 3
_ROW = 65  # an address, and the lengths of as many as 64 axes, which is NumPy's limit


class Callback:
    """A function of `SIGNATURE`, and the arguments that it reads. It keeps them alive."""

    def __init__(self, function: Any, *arguments: "Array | Callback") -> None:
        self.function = function
        self._arguments = [
            argument if isinstance(argument, Callback) else np.asarray(argument, order="C")
            for argument in arguments
        ]
        # The first row holds the address of the function itself.
        self._table = np.zeros((len(arguments) + 1, _ROW), np.intp)
        self._table[0, 0] = jit.address(function, SIGNATURE)
        for row, argument in zip(self._table[1:], self._arguments, strict=True):
            if isinstance(argument, Callback):
                row[0] = argument.table
            else:
                row[0] = argument.ctypes.data
                row[1 : 1 + argument.ndim] = argument.shape
        self.table: int = self._table.ctypes.data

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The log density and its gradient, for a caller in Python."""
        # Asking NumPy for an address is slow, so the point and the gradient share one array.
        size = len(point)
        work = np.empty(2 * size)
        work[:size] = point
        address = work.ctypes.data
        logp = self.function(address, address + 8 * size, self.table)
        return logp, work[size:]


@intrinsic
def pointer(typing_context: Any, address: Any) -> Any:
    """An address, as a pointer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.intp), generate


def entry(builder: Any, table: Any, argument: Any, index: Any) -> Any:
    """Generate the code of `word`."""
    row = builder.mul(builder.add(argument, index.type(1)), index.type(_ROW))
    start = builder.inttoptr(table, index.type.as_pointer())
    return builder.load(builder.gep(start, [builder.add(row, index)]))


@intrinsic
def word(typing_context: Any, table: Any, argument: Any, index: Any) -> Any:
    """An entry in an argument's row of a table."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return entry(builder, *arguments)

    return numba.intp(*SIGNATURE), generate


@intrinsic
def _call(typing_context: Any, code: Any, point: Any, gradient: Any, table: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return jit.call_address(context, builder, arguments[0], arguments[1:])

    return numba.float64(numba.intp, *SIGNATURE), generate


@inlined
def call(table: int, point: Array, gradient: Array) -> float:
    """Call the callback that has this table. An error in it gives NaN.

    The caller must use both arrays afterwards, or Numba may free them before the call.
    """
    return float(_call(word(table, -1, 0), point.ctypes.data, gradient.ctypes.data, table))


@inlined
def inner(table: int, point: Array, gradient: Array) -> float:
    """`call` the callback that is the first argument."""
    return call(word(table, 0, 0), point, gradient)


@inlined
def floats(address: int, size: int) -> Array:
    """The vector at an address."""
    return numba.carray(pointer(address), size, np.float64)


@inlined
def vector(table: int, argument: int) -> Array:
    """An argument that is a vector of floats."""
    return floats(word(table, argument, 0), word(table, argument, 1))


@inlined
def integers(table: int, argument: int) -> Array:
    """An argument that is a vector of integers."""
    return numba.carray(pointer(word(table, argument, 0)), word(table, argument, 1), np.int64)


@inlined
def matrix(table: int, argument: int) -> Array:
    """An argument that is a matrix of floats."""
    shape = word(table, argument, 1), word(table, argument, 2)
    return numba.carray(pointer(word(table, argument, 0)), shape, np.float64)
