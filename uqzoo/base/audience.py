"""How a message names an option, which depends on who will read it.

The same remedy is `groups='site'` for `uqzoo.compare`, `group='site'` for `uqzoo.run`, and
`--group 'site'` on the command line. A way in says whom it serves, and messages ask `option`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

#: Callers of `Model.fit` and its kin, callers of `uqzoo.run`, and users of the command line.
type Audience = Literal["library", "run", "shell"]

_audience: ContextVar[Audience] = ContextVar("audience", default="library")
_row_numbers: ContextVar[Sequence[int] | None] = ContextVar("row_numbers", default=None)
_row_places: ContextVar[Sequence[int] | None] = ContextVar("row_places", default=None)
#: The options of a run that the library spells otherwise.
_IN_LIBRARY = {"group": "groups"}


@contextmanager
def speaking_to(audience: Audience) -> Iterator[None]:
    """Word the messages that are made in the block for this audience."""
    token = _audience.set(audience)
    try:
        yield
    finally:
        _audience.reset(token)


def current_audience() -> Audience:
    """Who is being spoken to, for passing on to another thread or process."""
    return _audience.get()


def for_audience(*, library: str, run: str | None = None, shell: str) -> str:
    """One of several wordings. Callers of `uqzoo.run` get the library's unless `run` is given."""
    wordings = {"library": library, "run": library if run is None else run, "shell": shell}
    return wordings[_audience.get()]


def option(name: str, value: object = None) -> str:
    """An option of a run, with any value, as the reader would type it.

    A value of `...` stands for one that the reader is to supply.

    Examples
    --------
    >>> option("noise", "student"), option("tune"), option("test", ...)
    ("noise='student'", 'tune', 'test=')
    >>> with speaking_to("shell"):
    ...     option("noise", "student"), option("count_copies", True)
    ('--noise student', '--count-copies')
    """
    if _audience.get() == "shell":
        flag = "--" + name.replace("_", "-")
        if value is None or value is ... or value is True:
            return flag
        is_word = str(value).replace(",", "").replace("_", "").replace("-", "").isalnum()
        return f"{flag} {value}" if is_word else f"{flag} {value!r}"
    if _audience.get() == "library":
        name = _IN_LIBRARY.get(name, name)
    if value is None:
        return name
    return f"{name}=" if value is ... else f"{name}={value!r}"


def quoted_option(name: str, value: str) -> str:
    """An option whose value is the user's own text, and so is quoted for every reader."""
    return for_audience(library=option(name, value), shell=f"{option(name)} {value!r}")


@contextmanager
def numbering_rows(numbers: Sequence[int] | None) -> Iterator[None]:
    """Name the rows of a table, in the block's messages, by these numbers: those of its file."""
    token = _row_numbers.set(numbers)
    try:
        yield
    finally:
        _row_numbers.reset(token)


@contextmanager
def tracing_rows(places: Sequence[int]) -> Iterator[None]:
    """Name rows that were picked or repeated, in the block's messages, by their first `places`."""
    token = _row_places.set(places)
    try:
        yield
    finally:
        _row_places.reset(token)


def row_at(position: int) -> str:
    """A row of the table at hand, as the reader would find it."""
    if (places := _row_places.get()) is not None:
        position = places[position]
    numbers = _row_numbers.get()
    return f"the row at position {position}" if numbers is None else f"row {numbers[position]}"
