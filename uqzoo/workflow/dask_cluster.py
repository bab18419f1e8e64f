"""A Dask cluster as an executor."""

import hashlib
import pickle
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from uqzoo.base.audience import for_audience, option, quoted_option
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import Executor
from uqzoo.findings import run
from uqzoo.workflow.log import Log

#: An array of this many bytes travels apart from the tasks that use it.
_LARGE = 16_384


class Cluster:
    """Runs calls on a Dask cluster, and sends an array once to all the calls in a row that use it.

    Such an array is a task of its own, which the scheduler keeps. Scattered data would be lost
    with the worker that held it.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._executor = client.get_executor(pure=False)
        self._sent: dict[str, Any] = {}

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:
        """Start `function(*arguments)` on a worker."""
        import cloudpickle

        digests: list[str] = []
        used: dict[str, Any] = {}

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            content = buffer.raw()
            if content.nbytes < _LARGE:
                return True
            digest = hashlib.sha256(content).hexdigest()
            digests.append(digest)
            if digest in self._sent:
                used[digest] = self._sent[digest]
            elif digest not in used:
                used[digest] = self._client.submit(bytes, bytes(content), pure=False)
            return False

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # its advice is to scatter
            call = cloudpickle.dumps((function, arguments), protocol=5, buffer_callback=is_small)
            self._sent = used
            future: Future[Any] = self._executor.submit(_call, call, *map(used.get, digests))
        return future


def _call(call: bytes, *arrays: bytes) -> Any:
    function, arguments = pickle.loads(call, buffers=map(bytearray, arrays))
    return function(*arguments)


def as_executor(given: Any) -> Executor | None:
    """The user's executor, as one whose futures are those of `concurrent.futures`."""
    if hasattr(given, "get_executor"):  # a Dask client
        return Cluster(given)
    if given is not None and not hasattr(given, "submit"):
        raise InputError(
            f"executor must be a Dask client or a concurrent.futures executor, not {given!r}."
        )
    return given


def is_lost(error: Exception) -> bool:
    """Whether a task ended without running, as all do when the scheduler goes."""
    return isinstance(error, CancelledError)


@contextmanager
def connect(address: str | None, log: Log) -> Iterator[Cluster | None]:
    """The cluster whose scheduler is at `address`, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise InputError(
            f"{option('scheduler', ...)} needs Dask, which is not installed. Install uqzoo with "
            f"its extra, as 'uqzoo[dask]', or leave {for_audience(library='it', shell='the flag')} "
            "out."
        ) from None
    try:
        # A client that meets a malformed address prints a traceback when it is collected.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, set_as_default=False)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(
            f"{quoted_option('scheduler', address)} cannot be used ({error}). "
            "Give it as tcp://HOST:PORT."
        ) from error
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {address}. Check the address, or leave "
            f"{option('scheduler', ...)} out."
        ) from error
    try:
        _check_workers(client, log)
        yield Cluster(client)
    except distributed.KilledWorker as error:
        raise ConnectionError(
            "One task brought down several Dask workers. Check their logs and their memory."
        ) from error
    except Exception as error:
        if client.status == "running" and not is_lost(error):
            raise
        raise ConnectionError(
            f"The Dask scheduler at {address} was lost. The files that were finished are whole."
        ) from error
    finally:
        client.close()


def _check_workers(client: Any, log: Log) -> None:
    found = client.run(version, "uqzoo", on_error="return")
    if not found:
        log.tell(run.no_workers())
    ours = version("uqzoo")
    for worker, theirs in found.items():
        if theirs != ours:
            has = f"uqzoo {theirs}" if isinstance(theirs, str) else "no uqzoo"
            raise InputError(f"The Dask worker {worker} has {has}. Install uqzoo {ours} there.")
