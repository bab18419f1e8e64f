"""Spreading work over threads, or over a user's executor."""

import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from itertools import repeat
from typing import Any, Protocol, SupportsIndex

import cloudpickle
from threadpoolctl import OpenBLASController, ThreadpoolController

from uqzoo.base.deadline import check_deadline

#: The longest single wait, in seconds. On Windows, Ctrl-C is heard only between waits.
_WAIT = 0.2


class Executor(Protocol):
    """Anything with `submit`: a `concurrent.futures` executor, or a Dask client."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Any: ...


def available_cores() -> int:
    """The number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _libraries(per_thread: bool) -> list[Any]:
    """The loaded BLAS libraries whose limit is each thread's own, or else the others."""
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)

    found: list[Any] = ThreadpoolController().select(user_api="blas").lib_controllers
    own = [
        library
        for library in found
        if library.internal_api == "mkl"
        or (library.internal_api == "openblas" and library.threading_layer == "openmp")
    ]
    return own if per_thread else [library for library in found if library not in own]


def _set_threads(per_thread: bool, counts: Iterable[int]) -> list[int]:
    """Set each library's number of threads, and return what they were."""
    before = [library.num_threads for library in _libraries(per_thread)]
    for library, count in zip(_libraries(per_thread), counts, strict=False):
        library.set_num_threads(count)
    return before


_lock = threading.Lock()
_limits: list[list[int] | None] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread.

    Chains and draws already fill the cores, and a threaded BLAS would make results depend on the
    number of cores. Blocks may overlap in any order: the last to end lifts the limit.
    threadpoolctl heeds only the thread that last took control of OpenBLAS, so control is taken
    from it, and given up at the end.
    """
    with _lock:
        if not _limits:
            OpenBLASController.clear_controlling_thread(force=True)
        _limits.append(None if _limits else _set_threads(False, repeat(1)))
        own = _set_threads(True, repeat(1))
    try:
        yield
    finally:
        with _lock:
            _set_threads(True, own)
            if (shared := _limits.pop()) is not None:
                OpenBLASController.clear_controlling_thread(force=True)
                _set_threads(False, shared)
                OpenBLASController.clear_controlling_thread()


def thread_map[T, R](
    function: Callable[[T], R], items: Iterable[T], cores: int | None = None
) -> list[R]:
    """Apply a function that releases the GIL to each item, keeping their order."""

    def task(item: T) -> R:
        check_deadline()
        with serial_blas():
            return function(item)

    with serial_blas():
        pool = ThreadPoolExecutor(cores or available_cores())
        try:
            futures = [pool.submit(copy_context().run, task, item) for item in items]
            return [_result(future) for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def executor_map[T, R](
    function: Callable[[T], R], items: Iterable[T], executor: Executor | None, ahead: int = 32
) -> Iterator[R]:
    """Apply a function to each item, here or on `executor`, with `ahead` tasks in flight."""
    if executor is None:
        yield from map(function, items)
        return
    pending: deque[Any] = deque()
    for item in items:
        pending.append(executor.submit(_Task(Parcel((function, item)))))
        if len(pending) >= ahead:
            yield _result(pending.popleft()).content
    while pending:
        yield _result(pending.popleft()).content


def as_finished[R](futures: Iterable[Future[R]]) -> Iterator[Future[R]]:
    """Each future as it finishes."""
    pending = list(futures)
    while pending:
        done = wait(pending, _WAIT, FIRST_COMPLETED).done
        yield from (future for future in pending if future in done)
        pending = [future for future in pending if future not in done]


def _result(future: Any) -> Any:
    """The result of a future of any executor's."""
    while isinstance(future, Future) and not future.done():
        wait([future], _WAIT)
    return future.result()


class Parcel:
    """Lets any pickler carry a value that holds closures, or classes defined in a script."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        arrays: list[pickle.PickleBuffer] = []  # left to the outer pickler, which may share them
        apart = arrays.append if int(protocol) >= 5 else None
        packed = cloudpickle.dumps(self.content, protocol=5, buffer_callback=apart)
        return _unpack, (packed, *arrays)


def _unpack(packed: bytes, *arrays: Any) -> Parcel:
    return Parcel(pickle.loads(packed, buffers=arrays))


class _Task:
    """A call as one opaque object, so that Dask does not look inside its argument."""

    def __init__(self, call: Parcel) -> None:
        self.call = call

    def __call__(self) -> Parcel:
        function, item = self.call.content
        return Parcel(function(item))
