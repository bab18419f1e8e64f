"""Naming a compiled function by everything that goes into its machine code.

Numba compiles in the functions that a kernel calls and the constants that it reads, wherever they
are defined. So the name follows each of them, and nothing else in their files. The exception is a
file that defines an intrinsic: it counts whole, so any edit to it recompiles all of its users.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

_LIBRARIES = {"numba", "llvmlite", "numpy", "scipy", *sys.stdlib_module_names}


@cache
def digest(function: Any) -> str:
    """A hash that changes with a function, or with anything that it reaches."""
    return hashlib.sha256(describe(function).encode()).hexdigest()


def describe(value: Any) -> str:
    """A value as text that is the same in every process."""
    return repr(_describe(value, (), {}))


def _describe(value: Any, names: tuple[str, ...], seen: dict[int, int]) -> Any:
    """Plain values that stand for `value`, of which the code at hand may use any of `names`."""
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] in _LIBRARIES:
            return value.__name__
        return _attributes(value, names, seen)
    if isinstance(value, CodeType):
        constants = _describe(value.co_consts, (), seen)
        layout = value.co_argcount, value.co_names, value.co_varnames, value.co_freevars
        return value.co_code, value.co_exceptiontable, layout, constants
    if isinstance(value, tuple | list):
        return getattr(value, "_fields", ()), [_describe(item, names, seen) for item in value]
    if isinstance(value, dict):
        return [(key, _describe(item, names, seen)) for key, item in sorted(value.items())]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, numba.types.Type) or not callable(value):
        return repr(value)
    if id(value) in seen:
        return seen[id(value)]
    seen[id(value)] = len(seen)
    if hasattr(value, "targetoptions"):  # a kernel, or any other function that Numba compiles
        return _describe(value.targetoptions, (), seen), _function(value.py_func, seen)
    return _other(inspect.unwrap(value), seen)


def _attributes(module: ModuleType, names: tuple[str, ...], seen: dict[int, int]) -> Any:
    """Those attributes of a module that are among `names`."""
    described = []
    for name in names:
        if name in vars(module):
            # Each name is followed once, or modules that import each other would never end.
            others = tuple(other for other in names if other != name)
            described.append((name, _describe(vars(module)[name], others, seen)))
    return described


def _other(value: Any, seen: dict[int, int]) -> Any:
    """An intrinsic or a class, whose whole file counts, as that may also teach Numba its types."""
    module = getattr(value, "__module__", None) or "builtins"
    name = module, getattr(value, "__qualname__", None) or repr(value)
    if module.partition(".")[0] in _LIBRARIES:
        return name
    body = _function(value, seen) if isinstance(value, FunctionType) else None
    return name, body, _source(module)


def _function(function: Any, seen: dict[int, int]) -> Any:
    names = tuple(dict.fromkeys(_names(function.__code__)))
    reached = {name: function.__globals__[name] for name in names if name in function.__globals__}
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    parts = function.__code__, function.__defaults__, enclosed, reached
    return function.__module__, function.__qualname__, _describe(parts, names, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _source(module: str) -> str:
    return hashlib.sha256(inspect.getsource(sys.modules[module]).encode()).hexdigest()
