"""Evaluating PyTensor graphs with NumPy, for many draws at once.

A user's graph runs a few dozen times, on arrays of rows x draws. Compiling it would take longer.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import rewrite_graph
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise

from uqzoo.base.arrays import Array, chunks

#: The most numbers in any array that is made for a batch of draws.
_MOST_CELLS = 2_000_000
#: Scalar operations that name no NumPy function themselves.
_FUNCTIONS: dict[str, Any] = {
    "Cast": np.asarray,
    "Identity": np.asarray,
    "Clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    "Second": lambda like, value: np.broadcast_to(value, np.broadcast(like, value).shape),
    "Softplus": lambda x: np.logaddexp(0, x),
    "Log1mexp": lambda x: np.where(x < -0.7, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


def applied(node: Any, inputs: Sequence[Any]) -> list[Any]:
    """The outputs of one node. Arrays broadcast as in NumPy, whatever their declared shapes."""
    op = node.op
    if isinstance(op, Elemwise) and (function := _function(op.scalar_op)):
        dtype = np.dtype(node.outputs[0].dtype)
        if dtype.kind == "f" and function is not np.where:
            inputs = [np.asarray(value, float) for value in inputs]
        is_variadic = function in (np.add, np.multiply, np.maximum, np.minimum)
        return [np.asarray(reduce(function, inputs) if is_variadic else function(*inputs), dtype)]
    if isinstance(op, CheckAndRaise):
        return [inputs[0]]
    if isinstance(op, OpFromGraph):
        inner = Values(dict(zip(op.inner_inputs, inputs, strict=True)))
        return [inner[output] for output in op.inner_outputs]
    if isinstance(op, Blockwise):
        return _by_block(node, inputs)
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]


@cache
def _function(scalar_op: Any) -> Any:
    name, *_ = getattr(scalar_op, "nfunc_spec", None) or [""]
    return _named(name) if name else _FUNCTIONS.get(type(scalar_op).__name__)


def _named(name: str) -> Any:
    return resolve_name(name if "." in name else f"numpy.{name}")


def _by_block(node: Any, inputs: Sequence[Array]) -> list[Array]:
    op = node.op
    if spec := op.gufunc_spec or getattr(op.core_op, "gufunc_spec", None):
        found = _named(spec[0])(*inputs)
        return [found] if len(node.outputs) == 1 else list(found)
    ndim = op.batch_ndim(node)
    types = [pt.tensor(dtype=v.dtype, shape=v.type.shape[ndim:]) for v in node.inputs]
    core = op.core_op.make_node(*types)
    batch = np.broadcast_shapes(*(value.shape[:ndim] for value in inputs))
    whole = [np.broadcast_to(value, batch + value.shape[ndim:]) for value in inputs]
    each = [applied(core, [value[(*at, ...)] for value in whole]) for at in np.ndindex(batch)]
    return [np.reshape(part, batch + np.shape(part[0])) for part in zip(*each, strict=True)]


class Values:
    """The value of any variable, given those of a graph's inputs. Each is computed once."""

    def __init__(self, given: Mapping[Any, Any] | None = None) -> None:
        self.known = dict(given or {})
        self._given = list(self.known)

    def varies(self, variable: Any) -> bool:
        """Whether it depends on the inputs that were given at the start."""
        return depends_on([variable], self._given)

    def __getitem__(self, variable: Any) -> Any:
        if variable not in self.known and variable.owner is None:
            is_constant = isinstance(variable, Constant)
            return variable.data if is_constant else variable.get_value(borrow=True)
        if variable not in self.known:
            with np.errstate(all="ignore"):
                for node in toposort([variable], blockers=list(self.known)):
                    found = applied(node, [self[each] for each in node.inputs])
                    self.known.update(zip(node.outputs, found, strict=True))
        return self.known[variable]


class Function:
    """A graph as a function of NumPy arrays. What needs no input is computed once, here."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self._inputs = list(inputs)
        self._outputs = list(outputs)
        self._nodes = []
        varying = set(inputs)
        for node in toposort(outputs, blockers=inputs):
            if not varying.isdisjoint(node.inputs):
                varying.update(node.outputs)
                self._nodes.append(node)
        self._last_reader = {each: node for node in self._nodes for each in node.inputs}
        fixed = Values()
        self._fixed = {v: fixed[v] for v in [*self._last_reader, *outputs] if v not in varying}

    def __call__(self, *values: Any, sizes: list[int] | None = None) -> list[Array]:
        """The outputs. The size of every array that is made is added to `sizes`."""
        known = {**self._fixed, **dict(zip(self._inputs, values, strict=True))}
        kept = set(self._outputs)
        with np.errstate(all="ignore"):
            for node in self._nodes:
                found = applied(node, [known[each] for each in node.inputs])
                known.update(zip(node.outputs, found, strict=True))
                if sizes is not None:
                    sizes += [np.size(value) for value in found]
                for each in set(node.inputs) - kept:
                    if self._last_reader[each] is node:
                        del known[each]
        return [np.asarray(known[output]) for output in self._outputs]


class OverDraws:
    """A `Function` of variables that have a first axis of draws, and of `data` that have none.

    Every output has that axis too, with a length of one if it is the same for all draws.
    """

    def __init__(self, drawn: Sequence[Any], data: Sequence[Any], outputs: Sequence[Any]) -> None:
        batches = {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in drawn}
        whole = vectorize_graph(list(outputs), batches) if batches and outputs else outputs
        self._is_drawn = [new.ndim > old.ndim for new, old in zip(whole, outputs, strict=True)]
        self._function = Function([*batches.values(), *data], whole)

    def __call__(self, drawn: Sequence[Array], data: Sequence[Any] = ()) -> list[Array]:
        sizes = [1]
        found = self._function(*(values[:1] for values in drawn), *data, sizes=sizes)
        total = max(map(len, drawn), default=1)
        pieces = [
            self._function(*(values[index[0] : index[-1] + 1] for values in drawn), *data)
            for index in chunks(total, max(_MOST_CELLS // max(sizes), 16))
        ]
        return [
            (np.concatenate(parts) if len(parts) > 1 else parts[0]) if is_drawn else first[None]
            for first, is_drawn, *parts in zip(found, self._is_drawn, *pieces, strict=True)
        ]


def substituted(
    outputs: Sequence[Any], replacements: Mapping[Any, Any], check: Callable[..., Any] | None = None
) -> list[Any]:
    """A copy of a graph with some variables replaced, inner graphs written out, and no assertions.

    PyMC's check of a distribution's parameters looks at all rows together. It is dropped, unless
    `check` makes something else of its message, the log density and the conditions.
    """
    new = dict(replacements)
    for node in toposort(outputs, blockers=list(new)):
        op = node.op
        inputs = [new.get(each, each) for each in node.inputs]
        if check and isinstance(op, CheckParameterValue):
            tensors = [v.owner.inputs[0] if _is_from_tensor(v) else v for v in inputs[1:]]
            made = [check(op.msg, inputs[0], *map(pt.as_tensor, tensors))]
        elif isinstance(op, CheckAndRaise):
            made = inputs[:1]
        elif isinstance(op, OpFromGraph) and not isinstance(op, MeasurableOp):
            inner = dict(zip(op.inner_inputs, inputs, strict=True))
            made = substituted(op.inner_outputs, inner, check)
        elif not isinstance(node, Apply):  # those of an inner graph are frozen
            made = op.make_node(*inputs).outputs
        elif any(a is not b for a, b in zip(inputs, node.inputs, strict=True)):
            made = node.clone_with_new_inputs(inputs, strict=False).outputs
        else:
            continue
        new.update(
            {old: each for old, each in zip(node.outputs, made, strict=True) if old not in new}
        )
    return [new.get(output, output) for output in outputs]


def _is_from_tensor(scalar: Any) -> bool:
    return bool(scalar.owner) and isinstance(scalar.owner.op, ScalarFromTensor)


def stabilised(outputs: Sequence[Any]) -> list[Any]:
    """A copy with the rewrites by which PyMC avoids overflow, as in log(sigmoid(x))."""
    if not outputs:
        return []
    copy = clone_replace(list(outputs), copy_inputs_over=True)
    return substituted(rewrite_graph(copy, include=["canonicalize", "stabilize"], clone=False), {})


def depends_on(outputs: Sequence[Any], inputs: Any) -> bool:
    """Whether any of the `inputs` is among the outputs or their ancestors."""
    return not set(inputs).isdisjoint(ancestors(outputs))
