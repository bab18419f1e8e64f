"""A Dask cluster as an executor."""

import hashlib
import pickle
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from uqzoo.base.errors import InputError
from uqzoo.cli.output import Output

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
            if (content := buffer.raw()).nbytes < _LARGE:
                return True
            digests.append(digest := hashlib.sha256(content).hexdigest())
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


def is_lost(error: Exception) -> bool:
    """Whether a task ended without running, as all do when the scheduler goes."""
    return isinstance(error, CancelledError)


@contextmanager
def connect(address: str | None, output: Output) -> Iterator[Cluster | None]:
    """The cluster whose scheduler is at `address`, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise InputError(
            "--scheduler needs Dask, which is not installed. Install uqzoo with its extra, as "
            "'uqzoo[dask]', or leave the flag out."
        ) from None
    try:
        # A client that meets a malformed address prints a traceback when it is collected.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, set_as_default=False)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(
            f"--scheduler {address!r} cannot be used ({error}). Give it as tcp://HOST:PORT."
        ) from error
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {address}. Check the address, or leave --scheduler out."
        ) from error
    try:
        _check_workers(client, output)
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


def _check_workers(client: Any, output: Output) -> None:
    found = client.run(version, "uqzoo", on_error="return")
    if not found:
        output.warn("The Dask cluster has no workers yet. The work waits until one joins.")
    for worker, theirs in found.items():
        if theirs != (ours := version("uqzoo")):
            has = f"uqzoo {theirs}" if isinstance(theirs, str) else "no uqzoo"
            raise InputError(f"The Dask worker {worker} has {has}. Install uqzoo {ours} there.")
