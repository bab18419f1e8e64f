"""Compiling a log density and its gradient once per form, for all data sets and processes."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from numba.core.errors import TypingError
from pymc.pytensorf import compile as compile_pymc
from pytensor.graph import rewrite_graph
from pytensor.link.numba.cache import compile_numba_function_src

from uqzoo.arrays import Array
from uqzoo.inference.graphs import fingerprint
from uqzoo.progress import Progress

type Compiled = Callable[..., tuple[Array, ...]]

_compiled: dict[str, Compiled] = {}
_lock = threading.Lock()
_TOOLCHAIN = repr(
    [version(name) for name in ("pymc", "pytensor", "numba")]
    + [pytensor.config.numba__fastmath, hashlib.sha256(Path(__file__).read_bytes()).hexdigest()]
)


def value_and_gradient(
    logp: Any,
    parameters: Sequence[Any],
    data: Sequence[Any],
    example: Sequence[Array],
    progress: Progress,
) -> Compiled:
    """A function of the parameters and data that gives `logp`, then each parameter's gradient.

    It releases the GIL. Its machine code is kept in PyTensor's cache under the graph's hash, so a
    later process skips differentiation and rewriting as well as compiling.
    """
    inputs = [*parameters, *data]
    signature = tuple(numba.typeof(np.asarray(value)) for value in example)
    form = fingerprint([logp], inputs)
    key = form and hashlib.sha256(f"{form}{signature}{_TOOLCHAIN}".encode()).hexdigest()
    with _lock:
        if key in _compiled:
            return _compiled[key]
        function = _load(key, signature) if key else None
        if function is None:
            with progress.stage("compiling (once for each form of model)"):
                stable = rewrite_graph(logp, include=["canonicalize", "stabilize"], clone=False)
                gradients = pt.grad(stable, list(parameters), disconnected_inputs="ignore")
                outputs = [stable, *gradients]
                inner = compile_pymc(inputs, outputs, mode="NUMBA", on_unused_input="ignore")
                function = _wrap(key, signature, {"inner": inner.vm.jit_fn})
        if key:
            _compiled[key] = function
        return function


def _load(key: str, signature: tuple[Any, ...]) -> Compiled | None:
    """The cached function. Without `inner`, the wrapper can be loaded but not compiled."""
    try:
        return _wrap(key, signature, {})
    except TypingError:
        return None


def _wrap(key: str | None, signature: tuple[Any, ...], names: dict[str, Any]) -> Compiled:
    arguments = ", ".join(f"a{index}" for index in range(len(signature)))
    source = f"def uqzoo_density({arguments}):\n    return inner({arguments})\n"
    python = compile_numba_function_src(
        source, "uqzoo_density", {"__name__": __name__, **names}, cache_key=key
    )
    function: Compiled = numba.njit(
        signature, nogil=True, cache=bool(key) and pytensor.config.numba__cache
    )(python)
    return function
