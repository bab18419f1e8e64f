"""Putting a compiled log density, with its own gradient, inside a PyMC program."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from uqzoo.native.digests import digest

_SOURCE = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()


class Fused(Op):
    """A log density whose value and gradient come from one pass of a compiled kernel.

    The kernel takes contiguous arrays of one dimension or more. It returns the value, and then the
    gradient for each of its first `differentiable` arguments.
    """

    __props__ = ("name", "differentiable", "source")

    def __init__(self, kernel: Any, differentiable: int) -> None:
        self.kernel = kernel
        self.differentiable = differentiable
        self.name = kernel.__qualname__

    @property
    def source(self) -> str:
        """What the machine code is made from. Every cache's key includes it."""
        return digest(self.kernel) + _SOURCE

    def make_node(self, *arguments: Any) -> Any:
        inputs = [pt.as_tensor_variable(argument) for argument in arguments]
        return Apply(
            self, inputs, [pt.dscalar(), *(x.type() for x in inputs[: self.differentiable])]
        )

    def perform(self, node: Any, inputs: Sequence[Any], outputs: Sequence[list[Any]]) -> None:
        results = self.kernel(*(np.array(value, order="C") for value in inputs))
        for output, result in zip(outputs, results, strict=True):
            output[0] = np.asarray(result)

    def infer_shape(self, node: Any, shapes: Sequence[Any]) -> list[Any]:
        return [(), *shapes[: self.differentiable]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        constant = range(self.differentiable, len(inputs))
        refused = [grad_not_implemented(self, index, inputs[index]) for index in constant]
        return [*(cotangents[0] * gradient for gradient in outputs[1:]), *refused]

    def logp(self, *arguments: Any) -> Any:
        """The log density, as a PyTensor scalar."""
        return self(*arguments)[0]


@register_funcify_default_op_cache_key(Fused)
def _compile_fused(op: Fused, node: Any, **_: Any) -> Any:
    names = [f"a{index}" for index in range(len(node.inputs))]
    arguments = ", ".join(f"np.ascontiguousarray({name})" for name in names)
    source = (
        f"def fused({', '.join(names)}):\n"
        f"    results = kernel({arguments})\n"
        "    return (np.array(results[0]),) + results[1:]\n"
    )
    known = {"np": np, "kernel": op.kernel}
    return numba_njit(compile_numba_function_src(source, "fused", known))


def observe(y: Any, *parameters: Any, logp: Callable[..., Any], dist: Callable[..., Any]) -> None:
    """Observe `y` in the current program, through a distribution with a fast log density.

    `dist(*parameters)` is the generative form, from which PyMC draws. `logp(y, *parameters)` is
    its log density, summed over the rows.
    """
    tensors = [pt.as_tensor_variable(parameter) for parameter in parameters]
    cores = [",".join(f"p{i}d{axis}" for axis in range(t.ndim)) for i, t in enumerate(tensors)]
    pm.CustomDist(
        "y",
        *tensors,
        dist=lambda *arguments: dist(*arguments[:-1]),
        logp=logp,
        signature=",".join(f"({core})" for core in cores) + "->(n)",
        observed=pm.Data("observed", y, dims="obs"),
        dims="obs",
    )
