"""What uqzoo raises and warns."""

import os
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from numbers import Integral
from pathlib import Path
from typing import Any

_MOST_LISTED = 12


class InputError(ValueError):
    """The data, an option or a file cannot be used. The message names the cause and the remedy.

    Examples
    --------
    >>> fit.predict(X_new).interval(90)
    Traceback (most recent call last):
    uqzoo.base.errors.InputError: The level must lie between 0 and 1, such as 0.9, not 90.
    """


class SamplingError(RuntimeError):
    """The input was accepted, but the posterior could not be explored.

    Examples
    --------
    >>> try:
    ...     fitted = Linear().fit(X, y, seed=0)
    ... except uqzoo.SamplingError:
    ...     fitted = Linear().fit(X, y, seed=0, method="exact")
    """


class LockedError(PermissionError):
    """A file is held by another program, which Windows does not tell from a lack of permission.

    Attributes
    ----------
    kept_as
        Where a finished result is, if it was to replace that file.
    """

    def __init__(self, path: str | os.PathLike[str], kept_as: Path | None = None) -> None:
        super().__init__(path)
        self.kept_as = kept_as

    def __str__(self) -> str:
        problem = f"{self.args[0]} is locked: another program has it open, or you lack permission."
        if self.kept_as is None:
            return f"{problem} Close it there, and try again."
        return f"{problem} It is unchanged, and the new result is in {self.kept_as}."


class TrustWarning(UserWarning):
    """A result was computed, but should not be taken at face value.

    Attributes
    ----------
    findings
        What it warns of, as `uqzoo.Finding` values with stable codes.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     _ = Linear().fit(X, y, seed=0, draws=20)  # far too few
    >>> {finding.topic for finding in caught[-1].message.findings}
    {'sampling'}
    """

    findings: tuple[Any, ...] = ()


def nearest(name: object, known: Iterable[object]) -> str | None:
    """The one of the `known` names that `name` may be a misspelling or the beginning of.

    A name with a word more or less means something else: "binomial" is no "negative_binomial".
    """
    typed = str(name).casefold()
    for option in _by_likeness(name, known):
        likeness = _likeness(name, option)
        stray_letters = round((1 - likeness) * (len(typed) + len(option)))
        is_slip = stray_letters <= max(3, len(typed) // 4)
        if likeness >= 0.6 and (is_slip or option.casefold().startswith(typed)):
            return option
    return None


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest of the `known` names, or else lists them."""
    names = list(dict.fromkeys(map(str, known)))
    close = nearest(name, names)
    if close is not None:
        return f"Did you mean {close!r}?"
    if len(names) > _MOST_LISTED:
        names = _by_likeness(name, names)
    return f"Choose from {listed(names)}." if names else "There are none to choose from."


def _likeness(name: object, other: str) -> float:
    return SequenceMatcher(None, other.casefold(), str(name).casefold()).ratio()


def _by_likeness(name: object, known: Iterable[object]) -> list[str]:
    return sorted(map(str, known), key=lambda option: -_likeness(name, option))


def listed(names: Iterable[object], most: int = _MOST_LISTED) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def rows_phrase(rows: Sequence[int], *, count: bool = True, most: int = 5) -> str:
    """Name rows for a message, cutting a long list short."""
    shown = ", ".join(str(row) for row in rows[:most])
    if len(rows) > most:
        shown += f" and {len(rows) - most} more" if count else " and more"
    return f"row {shown}" if len(rows) == 1 else f"rows {shown}"


def check_choice(option: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not one of an option's choices."""
    allowed = list(choices)
    if value not in allowed:
        raise InputError(f"{option}={value!r} is not known. {did_you_mean(value, allowed)}")


def check_seed(seed: object) -> None:
    """Refuse what cannot seed a generator."""
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"seed must be a whole number of 0 or more, not {seed!r}.")


def counted(number: int, noun: str) -> str:
    """A number and its noun."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(words: Iterable[str]) -> str:
    """Words as a sentence lists them."""
    *first, last = words
    return " and ".join(filter(None, [", ".join(first), last]))
