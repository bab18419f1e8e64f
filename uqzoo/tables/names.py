"""Matching names as people type them to names as files spell them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from uqzoo.base.errors import InputError, listed
from uqzoo.base.labels import fold, tidy

#: Folded names of columns that identify rows, or number them.
IDENTIFIER = re.compile(r"(.* )?(id|uuid|guid)|id .*|row ?(names?|id)|unnamed: \d+")
SERIAL = re.compile(
    r"#|(.* )?(no|nr|num|number|key|code)\.?"
    r"|row|order|index|idx|obs|case|record|sample|subject|patient|serial|participant|respondent"
)


def unmarked(text: str) -> str:
    """The text without the # or % that makes a remark of a line."""
    return text.strip().lstrip("#%").strip()


def is_counter(name: str) -> bool:
    """Whether a column of this name may well hold 1, 2, 3 and so on."""
    return any(pattern.fullmatch(fold(name)) for pattern in (IDENTIFIER, SERIAL))


def find(name: str, known: Sequence[str]) -> str | None:
    """The one of the `known` names that `name` stands for. An exact match comes first."""
    if name in known:
        return name
    for spelling in (tidy, fold, lambda text: fold(text.removeprefix("#") or text)):
        wanted = spelling(name)
        matches = list(dict.fromkeys(option for option in known if spelling(option) == wanted))
        if len(matches) > 1:
            raise InputError(f"{name!r} could mean any of {listed(matches)}. Spell it exactly.")
        if matches:
            return matches[0]
    return None


def expand(typed: str, known: Sequence[str]) -> list[str]:
    """The `known` names that a name, a pattern such as ``pred_*`` or a list of them stands for.

    A name that itself holds a comma or an asterisk is taken as it is. A part that matches
    nothing is returned unchanged, for the caller to refuse.
    """
    name = find(typed, known)
    if name is not None:
        return [name]
    if "," in typed:
        parts = [part.strip() for part in typed.split(",") if part.strip()]
        return [name for part in parts for name in expand(part, known)] or [typed]
    pattern = fold(typed).replace("[", "[[]")  # brackets hold units, not sets of characters
    return [name for name in known if fnmatchcase(fold(name), pattern)] or [typed]
