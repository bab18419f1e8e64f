"""Kernels: functions that Numba compiles once, and that are then called wherever they lie.

This file and `linking.py` hold all that uqzoo takes from Numba's private interface.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property, update_wrapper
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import scipy
from numba.core import serialize, sigutils, typing
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from uqzoo.native import cache as disk
from uqzoo.native import linking
from uqzoo.native.digests import digest

_OWN = [hashlib.sha256(Path(f).read_bytes()).hexdigest() for f in (__file__, linking.__file__)]
_TOOLS = _OWN, sys.version, *(tool.__version__ for tool in (numba, llvmlite, np, scipy))
#: Options for a function that only compiled code calls.
NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
#: The machine code that this process has, by name.
_loaded: dict[str, Any] = {}


class Kernel:
    """A function whose machine code is kept on disk, under `key` or else its `digest`.

    Python and compiled code can both call it. It is compiled once for each set of argument types,
    whoever calls it, and gets an entry for Python only if Python does. Without `keep`, its code
    lasts only for this process.
    """

    def __init__(
        self, function: Any, options: dict[str, Any], key: str | None = None, keep: bool = True
    ) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self.targetoptions = options
        self._key = key
        self._keep = keep
        settings = {"nopython": True, "forceinline": False, **NO_WRAPPERS, **options}
        self.body = _Body(function, {}, settings)
        _cache(self.body, self._name, named=True, keep=keep)
        self._numba_type_ = numba.types.Dispatcher(self.body)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords:
            bound = inspect.signature(self.py_func).bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = bound.args
        return self._from_python(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.py_func, self.targetoptions, self._key, self._keep)

    def _name(self) -> str:
        return self._key or digest(self)

    @cached_property
    def _from_python(self) -> Any:
        body = self.body
        entry = numba.njit(nogil=True, no_cfunc_wrapper=True)(lambda *given: body(*given))
        return _cache(entry, lambda: f"{self._name()} from Python", named=False, keep=self._keep)


class _Body(CPUDispatcher):
    def compile(self, sig: Any) -> Any:
        with global_compiler_lock, disk.making(self._cache.symbol(sig, self.targetctx.codegen())):
            return super().compile(sig)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile the function anew for each constant that a caller passes."""
        pysig, args = self._compiler.fold_argument_types(args, kws)
        constants = numba.types.IntegerLiteral, numba.types.BooleanLiteral
        plain = tuple(a.literal_type if isinstance(a, constants) else a for a in args)
        name = self.py_func.__name__
        signatures = [_compiled(self, plain).signature]
        return typing.make_concrete_template(name, name, signatures), pysig, args, {}


def _cache(function: Any, name: Callable[[], str], named: bool, keep: bool) -> Any:
    """Keep a Numba function's machine code on disk.

    Numba's own cache looks only at the function's own file, fails on a damaged entry or a
    read-only folder, and can mix up the signatures that two processes save at once.
    """
    function._cache = _Cache(name, named, keep)  # noqa: SLF001
    compiler = function._compiler  # noqa: SLF001
    compiler.compile = linking.deferring()(compiler.compile)
    return function


class _Cache(NullCache):
    def __init__(self, name: Callable[[], str], named: bool, keep: bool) -> None:
        self._name = name  # asked for late, when all that the function reaches is defined
        self._named = named  # whether other machine code calls this by its symbol
        self._keep = keep

    def symbol(self, signature: Any, codegen: Any) -> str:
        target = codegen.magic_tuple(), numba.config.BOUNDSCHECK
        key = repr((self._name(), sigutils.normalize_signature(signature), target, _TOOLS))
        return f"{linking.PREFIX}33k{hashlib.sha256(key.encode()).hexdigest()[:32]}E"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        return _load(self.symbol(sig, target_context.codegen()), target_context)

    def save_overload(self, sig: Any, cres: Any) -> None:
        symbol = self.symbol(sig, cres.codegen)
        library = cres.library
        if self._named:
            library.rename(cres.fndesc.mangled_name, symbol)
            cres.fndesc.mangled_name = symbol
        library.build()
        has_addresses = cres.lifted or library.has_dynamic_globals or " at 0x" in repr(sig)
        inline = cres.fndesc.inline
        library.share(
            cres.fndesc.mangled_name, by_name=self._named and not (has_addresses or inline)
        )
        _loaded[symbol] = cres
        if self._keep and not has_addresses:
            code = serialize.dumps(cres._reduce())  # noqa: SLF001
            disk.store(symbol, pickle.dumps((linking.kernels_called(library), code)))


def _load(symbol: str, context: Any) -> Any:
    """Load machine code, after the kernels that it calls. None if any is not in the cache."""
    if (stored := disk.fetch(symbol)) is None:
        return None
    called, code = pickle.loads(stored)
    if not all(name in _loaded or _load(name, context) for name in called):
        return None  # LLVM would end the process
    _loaded[symbol] = CompileResult._rebuild(context, *pickle.loads(code))  # noqa: SLF001
    return _loaded[symbol]


def _compiled(function: Any, signature: tuple[Any, ...]) -> Any:
    if signature not in function.overloads:
        function.compile(signature)
    return function.overloads[signature]


def _address(compiled: Any, name: str) -> int:
    with global_compiler_lock:
        return int(compiled.codegen._engine.get_function_address(name))  # noqa: SLF001


@cache
def address(kernel: Any, signature: tuple[Any, ...]) -> int:
    """Where a kernel's entry for `call_address` is."""
    compiled = _compiled(kernel.body, signature)
    return _address(compiled, compiled.fndesc.mangled_name)


@cache
def c_address(kernel: Any, signature: tuple[Any, ...]) -> int:
    """Where a kernel's entry for C is."""
    options = kernel.targetoptions | {"no_cfunc_wrapper": False}
    compiled = _compiled(Kernel(kernel.py_func, options).body, signature)
    return _address(compiled, f"cfunc.{compiled.fndesc.mangled_name}")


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
