"""Ctrl-C, and an error as one line."""

import errno
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, SamplingError

_interrupted = threading.Event()


def explain(error: BaseException) -> str:
    """An error as one line, with a remedy if there is one."""
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. The files that were finished are whole."
    if isinstance(error, InputError | SamplingError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"There is not enough memory. Use fewer rows, or fewer {option('draws')}."
    if not isinstance(error, OSError):
        return f"{type(error).__name__}: {error}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"There is no room to write: {os.strerror(error.errno)}. Earlier files are whole. "
            f"Free some space, or choose another {option('out', ...)}."
        )
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{str(error.strerror or error).rstrip('.')}."


def stop_if_interrupted() -> None:
    """Act on a Ctrl-C that compiled code swallowed, or turned into another error."""
    if _interrupted.is_set():
        raise KeyboardInterrupt


def forget_interrupt() -> None:
    """Let the work go on after a Ctrl-C that has been heeded, until there is another."""
    _interrupted.clear()


@contextmanager
def noting_interrupts() -> Iterator[None]:
    """Remember a Ctrl-C in the block, so that any error which follows is a `KeyboardInterrupt`."""

    def note(*_: object) -> None:
        _interrupted.set()
        raise KeyboardInterrupt

    has_usual_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not has_usual_handler or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, note)
    try:
        yield
    except Exception:
        stop_if_interrupted()
        raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _interrupted.clear()
