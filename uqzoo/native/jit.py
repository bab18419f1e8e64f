"""All that uqzoo takes from Numba's private interface: its cache, addresses and calls."""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
import numpy as np
import scipy
from numba.core import cgutils, serialize, sigutils
from numba.core.caching import NullCache
from numba.core.codegen import CPUCodeLibrary
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.types import CompileResultWAP
from numba.extending import intrinsic

from uqzoo.native import cache as disk
from uqzoo.native.digests import describe, digest

_OWN = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
_TOOLS = _OWN, sys.version, *(tool.__version__ for tool in (numba, llvmlite, np, scipy))
_SYMBOL = re.compile(rb"uqzoo_kernel_[0-9a-f]{32}")


def cached(function: Any, key: str | None = None) -> Any:
    """Keep a Numba function's machine code on disk, under `key` or else its `digest`.

    Numba's own cache looks only at the function's own file, fails on a damaged entry or a
    read-only folder, and can mix up the signatures that two processes save at once.
    """
    function._cache = _Cache((lambda: key) if key else partial(digest, function))  # noqa: SLF001
    compiler = function._compiler  # noqa: SLF001
    compiler.compile = _self_contained()(compiler.compile)
    return function


@contextmanager
def _self_contained() -> Iterator[None]:
    """Make whatever is compiled in the block call its own copies of other functions.

    It would otherwise call the copy that the process loaded first. Copies order their sums
    differently, so a seed would give one set of draws on an empty cache, and another afterwards.
    """
    usual = CPUCodeLibrary._finalize_final_module  # noqa: SLF001

    def finalize(library: Any) -> None:
        for each in library._final_module.functions:  # noqa: SLF001
            if each.linkage == llvm.Linkage.linkonce_odr and each.name.startswith("_ZN"):
                each.linkage = "internal"
        usual(library)

    CPUCodeLibrary._finalize_final_module = finalize  # noqa: SLF001
    try:
        yield
    finally:
        CPUCodeLibrary._finalize_final_module = usual  # noqa: SLF001


@contextmanager
def adopting(keys: Mapping[Any, str], release: str) -> Iterator[None]:
    """Let `cached` serve the functions in `keys` that ask for Numba's cache during the block.

    Their keys need hold only within a `release` of the library that makes them.
    """
    usual = Dispatcher.enable_caching

    def enable(function: Any) -> None:
        if (key := keys.get(function.py_func)) is None:
            usual(function)
        else:
            cached(function, repr((key, release, describe(function.targetoptions))))

    Dispatcher.enable_caching = enable
    try:
        yield
    finally:
        Dispatcher.enable_caching = usual


class _Cache(NullCache):
    def __init__(self, name: Callable[[], str]) -> None:
        self._name = name  # asked for late, when all that the function reaches is defined

    def _key(self, signature: Any, codegen: Any) -> str:
        target = codegen.magic_tuple(), numba.config.BOUNDSCHECK
        return repr((self._name(), sigutils.normalize_signature(signature), target, _TOOLS))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        if (stored := disk.fetch(self._key(sig, target_context.codegen()))) is None:
            return None
        if not all(llvm.address_of_symbol(name.decode()) for name in _SYMBOL.findall(stored)):
            return None  # LLVM would end the process
        return CompileResult._rebuild(target_context, *pickle.loads(stored))  # noqa: SLF001

    def save_overload(self, sig: Any, cres: Any) -> None:
        key = self._key(sig, cres.codegen)
        if not (cres.lifted or cres.library.has_dynamic_globals or " at 0x" in key):  # addresses
            disk.store(key, serialize.dumps(cres._reduce()))  # noqa: SLF001


def _compiled(function: Any, signature: tuple[Any, ...]) -> Any:
    if signature not in function.overloads:
        function.compile(signature)
    return function.overloads[signature]


@cache
def address(function: Any, signature: tuple[Any, ...]) -> int:
    """Where a function's entry for `call_address` is."""
    compiled = _compiled(function, signature)
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@cache
def c_address(function: Any, signature: tuple[Any, ...]) -> int:
    """Where a function's entry for C is."""
    return int(CompileResultWAP(_compiled(function, signature)).__wrapper_address__())


def by_symbol(function: Any, signature: tuple[Any, ...]) -> Any:
    """What compiled code can call with a tuple of arguments, to run `function` where it lies.

    A plain call copies the function in, and LLVM then optimises it afresh in the caller and in each
    of the caller's callers, for seconds each time. Cached callers load only after this has run.
    """
    name = hashlib.sha256(f"{digest(function)}{signature}".encode()).hexdigest()[:32]
    symbol = f"uqzoo_kernel_{name}"
    result = _compiled(function, signature).signature.return_type
    llvm.add_symbol(symbol, address(function, signature))

    def call(typing_context: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            convention = context.call_conv
            kind = convention.get_function_type(result, signature)
            callee = cgutils.get_or_insert_function(builder.module, kind, symbol)
            given = cgutils.unpack_tuple(builder, values[0])
            status, value = convention.call_function(builder, callee, result, signature, given)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return value

        # A process that received this by pickle has yet to load the function.
        llvm.add_symbol(symbol, address(function, signature))
        return result(arguments), generate

    return intrinsic(call)


def call_address(context: Any, builder: Any, at: Any, arguments: Sequence[Any]) -> Any:
    """Generate the call of a function of integers that gives a float, or NaN if it raises.

    It reads the call's status itself: Numba's `try` misses an error that Python code raises.
    """
    kinds = (numba.intp,) * len(arguments)
    kind = context.call_conv.get_function_type(numba.float64, kinds)
    function = builder.inttoptr(at, kind.as_pointer())
    status, value = context.call_conv.call_function(
        builder, function, numba.float64, kinds, arguments
    )
    return builder.select(status.is_error, value.type(np.nan), value)
