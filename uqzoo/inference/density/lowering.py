"""Turning a PyTensor graph into one Numba function, with as few compilations as can be.

PyTensor writes a new function for each node, and Numba compiles each one. Here equal Ops share a
function, in all graphs, and those that are slow to compile become kernels in the compile cache.
"""

import warnings
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any
from unittest.mock import patch

import pytensor
from pymc.pytensorf import compile as compile_pymc
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch import basic
from pytensor.tensor.basic import Join, Split
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor
from pytensor.tensor.type import TensorType

from uqzoo.inference.density import views
from uqzoo.native import lapack
from uqzoo.native.jit import Kernel

RELEASES = repr([version(name) for name in ("pymc", "pytensor")])
_SLOW = Dot, Join, Split, IncSubtensor, AdvancedSubtensor, AdvancedIncSubtensor
_SPLIT = """
def split(x, sizes):
    ends = 0
    {cuts}
    if ends != len(x) or len(sizes) != {parts}:
        raise ValueError("The sizes of a split do not fit its array.")
    return ({names})
"""
_functions: dict[str, Any] = {}


def lowered(inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """The rewritten graph, as a function that compiled code can call."""
    with patch.object(basic, "numba_funcify_ensure_cache", _function), warnings.catch_warnings():
        # Without a C compiler, PyTensor leaves loops of over 32 operands apart, and says so. That
        # changes no value, and would be listed among the findings of a first run only.
        warnings.filterwarnings("ignore", "Loop fusion failed", UserWarning)
        function = compile_pymc(inputs, outputs, mode="NUMBA", on_unused_input="ignore")
    return basic.numba_njit(function.vm.jit_fn.py_func)


def _function(op: Any, node: Any = None, **options: Any) -> tuple[Any, str | None]:
    """An Op's function, and PyTensor's key for it. It has no key if it cannot be told apart."""
    function, key = basic.numba_funcify_and_cache_key(op, node=node, **options)
    if key is None or node is None:  # the latter is a whole graph
        return function, key
    if isinstance(op, DimShuffle) and _is_view(op, node.inputs[0].type.shape):
        return views.shuffling(tuple(op.new_order)), key
    if type(op) is Dot and {x.dtype for x in node.inputs} == {"float64"} and lapack.is_usable():
        return _dot, key
    if type(op) is Split and op.axis == 0 and op.len_splits > 1:
        return _splitting(op.len_splits), key
    # PyTensor's key leaves out what Numba's signature holds.
    kinds = [_kind(variable.type) for variable in (*node.inputs, *node.outputs)]
    name = repr((key, kinds, RELEASES, pytensor.config.numba__fastmath))
    if name not in _functions:
        if isinstance(op, _SLOW):
            # Loading cached code imports its function's module, and generated ones have none.
            function.py_func.__globals__.setdefault("__name__", __name__)
            function = Kernel(function.py_func, function.targetoptions, f"{__name__}{name}")
        _functions[name] = function
    return _functions[name], key


def _kind(kind: Any) -> Any:
    return (kind.dtype, kind.ndim) if isinstance(kind, TensorType) else kind


def _is_view(op: Any, shape: tuple[int | None, ...]) -> bool:
    """Whether it needs no check of the axes that it drops, and is sure to be given an array."""
    return bool(shape) and all(shape[axis] == 1 for axis in op.drop)


@basic.numba_njit
def _dot(x: Any, y: Any) -> Any:
    """PyTensor's own function takes seconds to compile, for each layout of its matrices."""
    return lapack.product(views.general(x), views.general(y))


@cache
def _splitting(parts: int) -> Any:
    """The gradient of a join. PyTensor's own function spends seconds on compiling its message."""
    cuts = "; ".join(
        f"p{i} = x[ends : ends + sizes[{i}]]; ends += sizes[{i}]" for i in range(parts)
    )
    names = "".join(f"p{i}, " for i in range(parts))
    source = _SPLIT.format(cuts=cuts, parts=parts, names=names)
    return basic.numba_njit(compile_numba_function_src(source, "split"))
