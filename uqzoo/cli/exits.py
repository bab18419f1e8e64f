"""How a command ends: its exit code, and one line on what went wrong."""

import errno
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import wraps
from typing import Any

from uqzoo.base.errors import InputError, SamplingError, TrustWarning
from uqzoo.cli.output import Output

_interrupted = threading.Event()


class Exit(IntEnum):
    """The exit codes, which docs/command-line.md lists."""

    DONE = 0
    BUG = 1
    MISTAKE = 2
    MODEL_FAILED = 3
    SYSTEM = 4
    INTERRUPTED = 130


def explain(error: BaseException) -> tuple[str, Exit]:
    """An error as one line, and its exit code."""
    if isinstance(error, KeyboardInterrupt) or _interrupted.is_set():
        return "Interrupted. The files that were finished are whole.", Exit.INTERRUPTED
    if isinstance(error, InputError):
        return str(error), Exit.MISTAKE
    if isinstance(error, SamplingError):
        return str(error), Exit.MODEL_FAILED
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows, or fewer --draws.", Exit.SYSTEM
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = "Earlier files are whole. Free some space, or choose another --out."
            return f"There is no room to write: {os.strerror(error.errno)}. {advice}", Exit.SYSTEM
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{str(error.strerror or error).rstrip('.')}.", Exit.SYSTEM
    return f"{type(error).__name__}: {error}", Exit.BUG


def stop_if_interrupted() -> None:
    """Act on a Ctrl-C that compiled code swallowed, or turned into another error."""
    if _interrupted.is_set():
        raise KeyboardInterrupt


def guarded(command: Callable[..., Exit | None]) -> Callable[..., int]:
    """The command, with its warnings and errors shown as single lines."""

    @wraps(command)
    def call(**arguments: Any) -> int:
        output: Output = arguments["output"]
        with _noting_interrupts(), _without_bars(output), warnings.catch_warnings():
            warnings.simplefilter("always", TrustWarning)
            warnings.showwarning = lambda message, *_, **__: output.warn(str(message))
            try:
                code = command(**arguments) or Exit.DONE
            except (Exception, KeyboardInterrupt) as error:
                message, code = explain(error)
                if code == Exit.BUG:
                    traceback.print_exc()
                    message = f"This is a fault in uqzoo. Please report it. {message}"
                output.fail(message, code)
            else:
                output.finish(code)
        return int(code)

    return call


@contextmanager
def _without_bars(output: Output) -> Iterator[None]:
    """Under --quiet or in a log, tell Rich that there is no terminal, whatever FORCE_COLOR says."""
    if output.progress and sys.stderr.isatty():
        yield
        return
    before = os.environ.get("TTY_COMPATIBLE")
    os.environ["TTY_COMPATIBLE"] = "0"
    try:
        yield
    finally:
        del os.environ["TTY_COMPATIBLE"]
        os.environ.update({} if before is None else {"TTY_COMPATIBLE": before})


@contextmanager
def _noting_interrupts() -> Iterator[None]:
    def note(*_: object) -> None:
        _interrupted.set()
        raise KeyboardInterrupt

    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not usual or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _interrupted.clear()
