"""The one rule by which labels match: levels of inputs, effects, groups and classes alike.

Two labels are spellings of each other if they differ only in case, spaces, underscores or a final
full stop, or if they are the same number, as 7, 007 and 7.0 are. A new label takes the level that
is spelt exactly like it, or else the level of which it is a spelling. Where training kept such
spellings apart, as with AA and Aa, only an exact label is safe, and a near one is refused.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, listed

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\u200e\u200f\ufeff]")
#: 1,000 and 1.000 are left out, since they may be a thousand.
_NUMBER = re.compile(r"(-?)0*([0-9]+)(?:[.,](?!000$)([0-9]+))?")
#: What laboratories write for a value that was too small to measure.
UNDETECTED = re.compile(
    r"(?i)[<>].*(?<!>)|n\.?d\.?|bdl|bql|b?lo[dq]|trace|(not|non|un)[- ]?detect(ed)?"
)
_NUMERIC = ("integer", "floating", "mixed-integer-float")


def tidy(text: str) -> str:
    """The text without stray spaces and invisible characters, and with its accents composed."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def fold(text: str) -> str:
    """What all spellings of a name share, whatever their case, spaces and underscores."""
    return tidy(unicodedata.normalize("NFKC", text).replace("_", " ")).casefold()


def spelt(value: Any) -> str:
    """A value of any type as a label. The number 7.0 is "7"."""
    return str(int(value) if isinstance(value, float | np.floating) and value % 1 == 0 else value)


def shared_form(label: str, *, in_training: bool = False) -> str:
    """What all spellings of a label share.

    A column that holds both 1.1 and 1.10 has been through no spreadsheet, and numbers two
    sections. So `in_training`, a fraction keeps its zeros.
    """
    folded = fold(label).removesuffix(" 00:00:00")
    if number := _NUMBER.fullmatch(folded):
        sign, whole, fraction = number.groups("")
        digits = fraction.rstrip("0")
        return f"{sign}{whole}.{fraction if in_training and digits else digits}".rstrip(".")
    return folded.removesuffix(".") or folded or label


def positions(
    values: Any, levels: Sequence[Any], column: str | None, *, numbers: bool = False
) -> Array:
    """Each value's position among the trained `levels`, or -1 if it is missing or new.

    Parameters
    ----------
    values
        One-dimensional labels of any type.
    column
        The column's name, for a refusal.
    numbers
        Whether text `values` were stored as numbers, and so have lost their own spelling.

    Raises
    ------
    InputError
        If a value could be more than one level, or either a level or a new label.
    """
    codes, found = pd.factorize(pd.Series(values))
    distinct = found.tolist()
    numbers = numbers or pd.api.types.infer_dtype(distinct) in _NUMERIC
    labels = [spelt(value) for value in distinct]
    names = [spelt(level) for level in levels]
    exact = {name: place for place, name in enumerate(names)}
    # A number is spelt by its storage, so 1 may have been written 01, and 1.1 as 1.10.
    has_other_spellings = numbers and any(isinstance(level, str) for level in levels)
    if not has_other_spellings and all(label in exact for label in labels):
        return np.array([*(exact[label] for label in labels), -1])[codes]

    by_form = _grouped(map(shared_form, names))
    by_tidy = _grouped(map(tidy, names))
    twins = next((places for places in by_form.values() if len(places) > 1), None)

    def position(label: str) -> int:
        near = by_form.get(shared_form(label), [])
        same = [exact[label]] if label in exact else by_tidy.get(tidy(label), [])
        if len(same) == 1 and not (has_other_spellings and len(near) > 1):
            return same[0]
        if near and twins:
            raise _ambiguous(label, column, [names[i] for i in near], [names[i] for i in twins])
        if near and not numbers and _differ_in_last_zeros(label, levels[near[0]]):
            raise _ambiguous(label, column, [names[near[0]]], [])
        return near[0] if near else -1

    return np.array([*map(position, labels), -1])[codes]


def as_trained(values: pd.Series, levels: Sequence[Any] = ()) -> pd.Series:
    """Values as text: that of the level which each matches, or else its own. Missing is ""."""
    codes, distinct = pd.factorize(values)
    places = positions(distinct, levels, values.name)
    labels = [
        tidy(spelt(value)) if place < 0 else spelt(levels[place])
        for value, place in zip(distinct.tolist(), places, strict=True)
    ]
    return pd.Series(np.array([*labels, ""], dtype=object)[codes], values.index, name=values.name)


def _differ_in_last_zeros(label: str, level: Any) -> bool:
    """Whether two texts are one number but may be two sections, as 1.1 and 1.10 are."""
    if not isinstance(level, str):
        return False
    return shared_form(label, in_training=True) != shared_form(level, in_training=True)


def _grouped(keys: Iterable[str]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return places


def _ambiguous(label: str, column: str | None, near: list[str], twins: list[str]) -> InputError:
    doubt = f"any of {listed(near)}"
    if len(near) == 1:
        doubt = f"{near[0]!r} or a new level"
    if len(near) == 1 and twins:
        doubt += f", since training kept {listed(twins)} apart"
    return InputError(
        f"The label {label!r}{f' in {column!r}' if column else ''} could be {doubt}. Give it as "
        "text, spelt exactly as in training, or give a new level a name that is plainly its own."
    )
