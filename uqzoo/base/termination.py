"""Removing scratch files when SIGTERM or SIGHUP ends the process, which runs no `finally`."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]
#: Each scratch file, with the process that owns it. A forked worker inherits this list.
_scratch: list[tuple[Path, int]] = []


@contextmanager
def scratch_file(path: Path) -> Iterator[None]:
    """Remove a file when the block ends, or when a signal ends the process within it.

    A signal that the program handles or ignores, as under `nohup`, is left as it is.
    """
    entry = (path, os.getpid())
    taken = []
    if threading.current_thread() is threading.main_thread():
        taken = [each for each in _SIGNALS if signal.getsignal(each) is signal.SIG_DFL]
    _scratch.append(entry)
    try:
        for each in taken:
            signal.signal(each, _terminate)
        yield
    finally:
        _remove(path)
        _scratch.remove(entry)
        for each in taken:
            signal.signal(each, signal.SIG_DFL)


def _terminate(number: int, _: object) -> None:
    for path, owner in list(_scratch):
        if owner == os.getpid():
            _remove(path)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # a container's first process survives its own signals


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
