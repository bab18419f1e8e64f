"""Compiling a log density and its gradient once per form, for all data sets and processes."""

import hashlib
import threading
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import rewrite_graph
from pytensor.graph.replace import clone_replace

from uqzoo.base.arrays import Array
from uqzoo.base.progress import Progress
from uqzoo.inference.density import callback, lowering, views
from uqzoo.inference.density.callback import Callback, floats
from uqzoo.inference.density.graphs import fingerprint
from uqzoo.native import lapack
from uqzoo.native.digests import digest
from uqzoo.native.elementary import kernel
from uqzoo.native.jit import Kernel, address

_compiled: dict[str, Kernel] = {}
_lock = threading.Lock()
_FILES = __file__, callback.__file__, lowering.__file__, views.__file__
_OWN = [hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in _FILES]
_OWN += [digest(floats), digest(lapack.product)]
_SOURCE = """
def density(point, gradient, table):
    results = graph(*arguments(point, table))
    {gather}
    return np.float64(results[0].item())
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
    count = len(parameters)
    forms = [(np.dtype(float) if i < count else x.dtype, x.ndim) for i, x in enumerate(example)]
    form = fingerprint([logp], [*parameters, *data])
    parts = form, forms, count, lowering.RELEASES, _OWN, pytensor.config.numba__fastmath
    key = None if form is None else hashlib.sha256(repr(parts).encode()).hexdigest()
    with _lock:
        function = (_compiled.get(key) or _load(key, count)) if key else None
        if function is None:
            with progress.stage("compiling (once for each form of model)"):
                graph = _differentiated(logp, parameters, data)
                function = _wrap(key, count, graph=graph, arguments=views.arguments(forms, count))
        if key:
            _compiled[key] = function
    return Callback(function, *example)


def _differentiated(logp: Any, parameters: Sequence[Any], data: Sequence[Any]) -> Any:
    """A function that gives `logp`, and then its gradient by each parameter."""
    # A point is always in double precision.
    doubles = [p if p.dtype == "float64" else p.type.clone(dtype="float64")() for p in parameters]
    casts = {p: d.astype(p.dtype) for p, d in zip(parameters, doubles, strict=True) if p is not d}
    logp = clone_replace(logp, casts) if casts else logp
    stable = rewrite_graph(logp, include=["canonicalize", "stabilize"], clone=False)
    gradients = pt.grad(stable, doubles, disconnected_inputs="ignore")
    return lowering.lowered([*doubles, *data], [stable, *gradients])


@kernel
def _put(slopes: Array, at: int) -> int:
    """Write an array at an address, and return the address that follows it."""
    flat = slopes.ravel()  # Numba miscompiles `flat` of some 0-d arrays
    out = floats(at, len(flat))
    for i in range(len(flat)):
        out[i] = flat[i]
    return at + 8 * len(flat)


def _load(key: str, parameters: int) -> Kernel | None:
    """The cached function, or None. Without its graph, it can be loaded but not compiled."""
    try:
        return _wrap(key, parameters)
    except numba.TypingError:
        return None


def _wrap(key: str | None, parameters: int, **names: Any) -> Kernel:
    known = {**names, "__name__": __name__, "np": np, "put": _put}
    gather = "; ".join(f"gradient = put(results[{i + 1}], gradient)" for i in range(parameters))
    exec(_SOURCE.format(gather=gather), known)
    function = Kernel(known["density"], {}, key or uuid.uuid4().hex, keep=bool(key))
    address(function, callback.SIGNATURE)
    return function
