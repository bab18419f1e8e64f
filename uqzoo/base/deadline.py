"""A time by which long work gives up. Progress stages and thread pools check it at each step."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTimeError(Exception):
    """The work was still under way at its deadline."""


@contextmanager
def ending_within(seconds: float) -> Iterator[None]:
    """Raise `OutOfTimeError` from the first step of the block that comes after so many seconds."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_deadline() -> None:
    """Give up if the time has passed."""
    if time.monotonic() > _deadline.get():
        raise OutOfTimeError
