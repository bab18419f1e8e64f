"""Compiling a log density and its gradient once per form, for all data sets and processes."""

import hashlib
import threading
import uuid
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_pymc
from pytensor.graph import rewrite_graph
from pytensor.link.numba.dispatch.basic import numba_njit

from uqzoo.base.arrays import Array
from uqzoo.base.progress import Progress
from uqzoo.inference.density import callback
from uqzoo.inference.density.callback import Callback
from uqzoo.inference.density.graphs import fingerprint
from uqzoo.native.digests import digest
from uqzoo.native.jit import Kernel, address

_compiled: dict[str, Any] = {}
_lock = threading.Lock()
_HELPERS = {name: getattr(callback, name) for name in ("pointer", "word", "integers")}
_RELEASES = repr([version(name) for name in ("pymc", "pytensor")])
_OWN = hashlib.sha256(Path(__file__).read_bytes()).hexdigest(), *map(digest, _HELPERS.values())
_SOURCE = """
def density(point, gradient, table):
    results = inner({arguments})
    out, filled = carray(pointer(gradient), {size}, np.float64), 0
{gather}
    return np.float64(results[0].item())
"""
_GATHER = """
    for slope in results[{}].ravel():  # Numba miscompiles `flat` of some 0-d arrays
        out[filled] = slope
        filled += 1
"""


def value_and_gradient(
    logp: Any,
    parameters: Sequence[Any],
    data: Sequence[Any],
    example: Sequence[Array],
    progress: Progress,
) -> Callback:
    """`logp` and its gradient, as a function of the parameters laid end to end.

    `example` has a value of each parameter, and then the data. The machine code is kept under
    the graph's hash, so a later process skips differentiation and rewriting as well as compiling.
    """
    inputs = [*parameters, *data]
    source = _source(example, len(parameters))
    form = fingerprint([logp], inputs)
    tools = _RELEASES, _OWN, pytensor.config.numba__fastmath
    key = None if form is None else hashlib.sha256(f"{form}{source}{tools}".encode()).hexdigest()
    with _lock:
        function = None
        if key:
            function = _compiled.get(key) or _load(key, source)
        if function is None:
            with (
                progress.stage("compiling (once for each form of model)"),
                pytensor.config.change_flags(numba__cache=False),  # the whole is kept, not each Op
            ):
                stable = rewrite_graph(logp, include=["canonicalize", "stabilize"], clone=False)
                gradients = pt.grad(stable, list(parameters), disconnected_inputs="ignore")
                outputs = [stable, *gradients]
                inner = compile_pymc(inputs, outputs, mode="NUMBA", on_unused_input="ignore")
                function = _wrap(key, source, {"inner": numba_njit(inner.vm.jit_fn.py_func)})
        if key:
            _compiled[key] = function
    offsets = np.cumsum([0, *(value.size for value in example[: len(parameters)])], dtype=np.int64)
    return Callback(function, *example, offsets)


def _source(example: Sequence[Array], parameters: int) -> str:
    """The callback's code. Its arguments are `example`, and then the parameters' offsets."""
    offsets = f"integers(table, {len(example)})"
    arguments = []
    for index, value in enumerate(example):
        shape = "".join(f"word(table, {index}, {axis + 1}), " for axis in range(value.ndim))
        dtype = "bool_" if value.dtype == bool else value.dtype.name
        if index < parameters:  # a stretch of the point, which is always in double precision
            view = f"carray(pointer(point + 8 * {offsets}[{index}]), ({shape}), np.float64)"
            arguments.append(view if dtype == "float64" else f"{view}.astype(np.{dtype})")
        else:
            arguments.append(f"carray(pointer(word(table, {index}, 0)), ({shape}), np.{dtype})")
    gather = "".join(_GATHER.format(index + 1) for index in range(parameters))
    return _SOURCE.format(arguments=", ".join(arguments), size=f"{offsets}[-1]", gather=gather)


def _load(key: str, source: str) -> Any:
    """The cached function, or None. Without `inner`, it can be loaded but not compiled."""
    try:
        return _wrap(key, source, {})
    except numba.TypingError:
        return None


def _wrap(key: str | None, source: str, names: dict[str, Any]) -> Any:
    known = {**_HELPERS, **names, "__name__": __name__, "np": np, "carray": numba.carray}
    exec(source, known)
    function = Kernel(known["density"], {}, key or uuid.uuid4().hex, keep=bool(key))
    address(function, callback.SIGNATURE)
    return function
