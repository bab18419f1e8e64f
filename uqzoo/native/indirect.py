"""Calling a kernel that is chosen at run time, so that its caller is compiled once for all."""

from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic


def caller(signature: tuple[Any, ...]) -> Any:
    """What compiled code calls with a kernel's `jit.address` and a tuple of its arguments.

    The kernel must give a float.
    """

    def call(typing_context: Any, address: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            convention = context.call_conv
            kind = convention.get_function_type(numba.float64, signature)
            callee = builder.inttoptr(values[0], kind.as_pointer())
            given = cgutils.unpack_tuple(builder, values[1])
            status, value = convention.call_function(
                builder, callee, numba.float64, signature, given
            )
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return value

        return numba.float64(numba.int64, numba.types.Tuple(signature)), generate

    return intrinsic(call)
