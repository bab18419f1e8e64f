"""How a command ends: its exit code, and one line on what went wrong."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import wraps
from typing import Any

from uqzoo.base.audience import speaking_to
from uqzoo.base.errors import InputError, SamplingError
from uqzoo.base.progress import status
from uqzoo.cli.output import Output
from uqzoo.workflow.failures import explain, noting_interrupts
from uqzoo.workflow.log import logging_warnings


class Exit(IntEnum):
    """The exit codes, which docs/command-line.md lists."""

    DONE = 0
    BUG = 1
    MISTAKE = 2
    MODEL_FAILED = 3
    SYSTEM = 4
    INTERRUPTED = 130


def exit_code(error: BaseException) -> Exit:
    """The code for a command that ends in this error."""
    if isinstance(error, KeyboardInterrupt):
        return Exit.INTERRUPTED
    if isinstance(error, InputError):
        return Exit.MISTAKE
    if isinstance(error, SamplingError):
        return Exit.MODEL_FAILED
    if isinstance(error, MemoryError | OSError):
        return Exit.SYSTEM
    return Exit.BUG


def guarded(command: Callable[..., Exit | None]) -> Callable[..., int]:
    """The command, with its warnings and errors shown as single lines."""

    @wraps(command)
    def call(**arguments: Any) -> int:
        output: Output = arguments["output"]
        with speaking_to("shell"), _without_bars(output), logging_warnings(output.log, Warning):
            try:
                with noting_interrupts(), status(f"uqzoo {command.__name__}", output.progress):
                    code = command(**arguments) or Exit.DONE
            except (Exception, KeyboardInterrupt) as error:
                code = exit_code(error)
                message = explain(error)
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
        if before is None:
            del os.environ["TTY_COMPATIBLE"]
        else:
            os.environ["TTY_COMPATIBLE"] = before
