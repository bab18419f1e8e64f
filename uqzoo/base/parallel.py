"""Spreading work over threads, or over a user's executor."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, Protocol

from threadpoolctl import ThreadpoolController


class Executor(Protocol):
    """Anything with `submit`: a `concurrent.futures` executor, or a Dask client."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Any: ...


def available_cores() -> int:
    """The number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)

    return ThreadpoolController()


_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread.

    Chains and draws already fill the cores, and a threaded BLAS would make results depend on the
    number of cores. Blocks may overlap in any order: the last to end lifts the limit.
    """
    with _lock:
        _limits.append(None if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if (limit := _limits.pop()) is not None:
                limit.restore_original_limits()


def thread_map[T, R](
    function: Callable[[T], R], items: Iterable[T], cores: int | None = None
) -> list[R]:
    """Apply a function that releases the GIL to each item, keeping their order."""
    with serial_blas():
        pool = ThreadPoolExecutor(cores or available_cores())
        try:
            return list(pool.map(function, items))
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
        pending.append(executor.submit(_Task(function, item)))
        if len(pending) >= ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


class _Task:
    """A call as one opaque object, so that Dask does not look inside its argument."""

    def __init__(self, function: Callable[[Any], Any], item: Any) -> None:
        self.function, self.item = function, item

    def __call__(self) -> Any:
        return self.function(self.item)
