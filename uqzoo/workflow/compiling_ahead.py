"""Compiling a run's later models in a second process, while the run fits the first ones.

Numba compiles on one core. The second process only fills the compile cache, so it changes no
result, and nothing is lost if it fails.
"""

import dataclasses
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib.metadata import version
from typing import IO, Any

import cloudpickle
import pandas as pd

from uqzoo.api.model import Model
from uqzoo.base.arrays import spread_out
from uqzoo.base.parallel import available_cores, serial_blas
from uqzoo.contract.form import program_of
from uqzoo.contract.spec import checked, prepared, seen
from uqzoo.native import cache as disk

#: The rows from which the second process builds each program.
_ROWS = 300
#: Tables on different sides of these numbers of rows are likely to get different solvers.
_SIZES = (300, 2000)
_LIBRARIES = ("uqzoo", "pymc", "pytensor", "numba", "numpy", "scipy")
#: The task is read before anything slow is imported, so that the run need not wait to send it.
_PROGRAM = """
import pickle, sys
sys.path[:], task = pickle.load(sys.stdin.buffer)
pickle.loads(task)(sys.stdin.buffer)
"""


@dataclasses.dataclass(frozen=True)
class Ahead:
    """What a run tells of its progress."""

    X: pd.DataFrame
    y: "pd.Series[Any]"
    pipe: IO[bytes] | None = None

    @contextmanager
    def fitting(self, model: Model) -> Iterator[None]:
        """Leave a model's compiling to the block, and note it as done if the block succeeds."""
        name = _name(model, self.X, self.y)
        if self.pipe is not None:
            with suppress(OSError):  # the second process has finished
                self.pipe.write(f"{name}\n".encode())
                self.pipe.flush()
        yield
        _note_compiled(name)
        _note_compiled(_class_name(model))


def has_kernels(model: Model) -> bool:
    """Whether any model of its class has been fitted, so that most of its code is cached."""
    return disk.fetch(_class_name(model)) is not None


def is_compiled(model: Model, X: pd.DataFrame, y: "pd.Series[Any]") -> bool:
    """Whether the compile cache probably has the machine code for this fit."""
    return disk.fetch(_name(model, X, y)) is not None


@contextmanager
def compiling_ahead(
    models: Sequence[Model],
    X: pd.DataFrame,
    y: "pd.Series[Any]",
    options: Mapping[str, Any],
    cores: int | None,
) -> Iterator[Ahead]:
    """Compile `models`, last first, while the block fits them in order with these `options`."""
    wanted = {
        _name(model, X, y): model
        for model in reversed(models[1:])
        if (options.get("method") or model.methods[0]) != "exact" and not is_compiled(model, X, y)
    }
    process = None
    try:
        if wanted and (cores or available_cores()) > 1 and disk.is_writable():
            rows = spread_out(len(X), _ROWS)
            fill = bool(options.get("fill_missing"))
            task = partial(_compile_all, wanted, X.iloc[rows], y.iloc[rows], fill)
            with suppress(OSError, TypeError, pickle.PicklingError):
                message = pickle.dumps((sys.path, cloudpickle.dumps(task)))
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _PROGRAM],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                assert process.stdin is not None
                process.stdin.write(message)
                process.stdin.flush()
        yield Ahead(X, y, process.stdin if process else None)
    finally:
        if process is not None:
            process.kill()
            process.communicate()


def _compile_all(
    models: Mapping[str, Model], X: pd.DataFrame, y: "pd.Series[Any]", fill: bool, pipe: IO[bytes]
) -> None:
    """The second process's work. The run names on `pipe` each model that it has reached."""
    reached: set[str] = set()

    def listen() -> None:
        reached.update(line.decode().strip() for line in pipe)
        os._exit(0)  # the run has ended, perhaps by a signal that left it no time to stop this

    threading.Thread(target=listen, daemon=True).start()
    for name, model in models.items():
        if name not in reached:
            with suppress(Exception), serial_blas():  # the run reports what is wrong with a model
                _compile(model, X, y, fill)
                _note_compiled(name)
    os._exit(0)  # Python's own exit would wait for the listener's hold on the pipe


def _compile(model: Model, X: pd.DataFrame, y: "pd.Series[Any]", fill: bool) -> None:
    from uqzoo.inference.density.log_density import Density

    data = prepared(model, checked(model, X, y, count_copies=True, fill_missing=fill))
    for part in (model, *model.nested_models().values()):
        density = Density(program_of(part, seen(part, data)))
        if density.size:
            density(density.point({}))


def _note_compiled(name: str) -> None:
    if disk.fetch(name) is None:
        disk.store(name, b"")


def _class_name(model: Model) -> str:
    return repr((type(model).__qualname__, _versions()))


def _name(model: Model, X: pd.DataFrame, y: "pd.Series[Any]") -> str:
    """What mainly decides a fit's machine code. It leaves out values, and the names of columns."""
    choices = [
        (name, value if isinstance(value, str | bool) and "column" not in name else bool(value))
        for name, value in vars(model).items()
        if isinstance(value, str | int | float | tuple | None)
    ]
    is_label = y.dtype.kind not in "iuf"
    classes = min(y.nunique(), 3) if is_label else 0
    size = sum(len(X) > rows for rows in _SIZES)
    table = classes, size, bool(X.isna().any(axis=None))
    return repr((type(model).__qualname__, choices, table, _versions()))


@cache
def _versions() -> list[str]:
    return [sys.version, *map(version, _LIBRARIES)]
