"""Working on PyTensor graphs without compiling them."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import toposort
from pytensor.graph.type import Type
from pytensor.tensor.type import DenseTensorType

from uqzoo.base.arrays import Array
from uqzoo.contract.ops import Fused

_INTERPRETED = Mode(linker="py", optimizer="None")


def evaluate(outputs: Sequence[Any]) -> list[Array]:
    """The values of variables that depend only on data, computed with NumPy."""
    function = pytensor.function([], list(outputs), mode=_INTERPRETED, accept_inplace=True)
    return [np.array(value, order="C") for value in function()]


def hoist(output: Any, parameters: Sequence[Any]) -> tuple[Any, list[Any], list[Array]]:
    """Compute once whatever does not depend on the parameters.

    Returns the rest of the graph, the new inputs that stand for the removed parts, and their
    values. What remains holds no data, so it is the same for every data set.
    """
    varying = set(parameters)
    data: set[Any] = set()
    frontier: dict[Any, None] = {}  # the data that the rest of the graph reads, as an ordered set

    def is_data(variable: Any) -> bool:
        if variable in varying:
            return False
        if isinstance(variable, Constant):
            return np.size(variable.data) > 8
        return variable in data or variable.owner is None

    for node in toposort([output], blockers=parameters):
        if any(variable in varying for variable in node.inputs):
            frontier.update({v: None for v in node.inputs if is_data(v)})
            varying.update(node.outputs)
        elif any(is_data(variable) for variable in node.inputs):
            if all(isinstance(v.type, DenseTensorType) for v in node.outputs):
                data.update(node.outputs)
            else:  # only dense tensors can be passed in, so this node stays in the graph
                frontier.update({v: None for v in node.inputs if is_data(v)})
                varying.update(node.outputs)
    if is_data(output):
        frontier[output] = None
    inputs = {v: v.type() for v in frontier if isinstance(v.type, DenseTensorType)}
    # A sparse matrix cannot be passed by its address, so it is compiled in.
    shared = [v for v in frontier if v not in inputs and not isinstance(v, Constant)]
    constants = {v: v.type.make_constant(v.get_value()) for v in shared}
    rest = clone_replace(output, inputs | constants)
    return rest, list(inputs.values()), evaluate(list(inputs))


def fingerprint(outputs: Sequence[Any], inputs: Sequence[Any]) -> str | None:
    """A hash of what a graph computes, or None if some part of it may change unnoticed."""
    digest = hashlib.sha256(repr([repr(variable.type) for variable in inputs]).encode())
    numbers = {variable: str(index) for index, variable in enumerate(inputs)}

    def label(variable: Any) -> str:
        if isinstance(variable, Constant):
            return f"{variable.type!r}={_content(variable.data)}"
        return numbers[variable]

    try:
        for node in toposort(outputs, blockers=inputs):
            digest.update(repr((_describe(node.op), [label(v) for v in node.inputs])).encode())
            for variable in node.outputs:
                numbers[variable] = str(len(numbers))
                digest.update(repr(variable.type).encode())
        digest.update(repr([label(variable) for variable in outputs]).encode())
    except _Opaque:
        return None
    return digest.hexdigest()


class _Opaque(Exception):
    """A part of a graph has no description that is sure to tell it from every other."""


def _describe(op: Any) -> str:
    kind = type(op)
    if kind is not Fused and kind.__module__.partition(".")[0] not in ("pytensor", "pymc"):
        raise _Opaque
    if isinstance(op, HasInnerGraph):
        stated = hasattr(op, "inline") and not getattr(op, "pullback_overrides", None)
        inner = fingerprint(op.inner_outputs, op.inner_inputs) if stated else None
        if inner is None:
            raise _Opaque
        return f"{kind.__qualname__}({inner})"
    for wrapped in ("scalar_op", "core_op"):
        if hasattr(op, wrapped):
            return f"{kind.__qualname__}({_describe(getattr(op, wrapped))}, {op})"
    if kind.__name__ == "FromFunctionOp":
        raise _Opaque
    properties = [_content(getattr(op, name)) for name in getattr(op, "__props__", ())]
    return f"{kind.__module__}.{kind.__qualname__}({op}, {properties})"


def _content(value: Any) -> str:
    """A value in full. The text of any other object may be cut short, or be only its address."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, slice):
        return f"slice{_content((value.start, value.stop, value.step))}"
    if isinstance(value, tuple | list):
        return repr([_content(item) for item in value])
    if isinstance(value, Op):
        return _describe(value)
    if isinstance(value, str | int | float | type | np.dtype | Type | None):
        return repr(value)
    raise _Opaque
