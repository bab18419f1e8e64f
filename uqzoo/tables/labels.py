"""Labels, each of which may be spelt in several ways."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import pandas as pd

from uqzoo.base.audience import option
from uqzoo.tables.cells import MISSING_LABELS, TEXT, Cells
from uqzoo.tables.names import fold, tidy
from uqzoo.tables.rules import ColumnRule, Level

BOOLEANS = {"true": True, "false": False}
_TRUTH = BOOLEANS | {"yes": True, "no": False, "t": True, "f": False, "1": True, "0": False}


def find_levels(text: pd.Series, missing: Iterable[str], *, merge: bool) -> tuple[str, ...]:
    """The distinct labels, sorted. With `merge`, each is the commonest of its spellings."""
    counts: Counter[str] = Counter()
    for value, count in text.value_counts(sort=False).items():
        counts[tidy(value)] += count
    absent = set(missing)
    levels: dict[str, str] = {}
    for label, _ in counts.most_common():
        if label not in absent:
            levels.setdefault(_loosely(label) if merge else label, label)
    return tuple(sorted(levels.values()))


def read_labels(cells: Cells, rule: ColumnRule) -> pd.Series:
    """Give each label the spelling of its level. One that matches no level is only tidied."""
    damaged = cells.text.str.contains("\ufffd", regex=False)
    if damaged.any():
        raise cells.refusal(
            cells.text.index[damaged],
            f"which is not readable text. Pass the file's {option('encoding', ...)}, correct the "
            "cell, or leave the column out.",
        )
    levels = rule.levels
    absent = MISSING_LABELS.union(rule.missing)
    exact = {tidy(str(level)): level for level in levels} | {str(level): level for level in levels}
    similar = defaultdict(list)
    for level in levels:
        if not rule.verbatim:
            similar[_loosely(str(level))].append(level)
        number = _whole_number(str(level))
        if number is not None:
            similar[number].append(level)

    def level_of(value: str) -> Level | None:
        label = tidy(value)
        if value in exact or label in exact:
            return exact[value if value in exact else label]
        if label in absent:
            return None
        matches = set(similar.get(_loosely(label)) or similar.get(_whole_number(label) or "", []))
        return matches.pop() if len(matches) == 1 else label

    codes, values = cells.text.factorize()
    dtype = TEXT if all(isinstance(level, str) for level in levels) else object
    read = pd.Series([level_of(value) for value in values], dtype=dtype)
    return read.take(codes).set_axis(cells.text.index)


def to_booleans(text: pd.Series) -> pd.Series:
    """Read true and false, yes and no, or 1 and 0. Anything else gives NaN."""
    return text.str.lower().str.removesuffix(".0").map(_TRUTH)


def _loosely(label: str) -> str:
    folded = fold(label)
    return folded.removesuffix(".") or folded or label


def _whole_number(label: str) -> str | None:
    """A code in the form that 7, 007 and 7.0 share: spreadsheets turn one into another."""
    match = re.fullmatch(r"(-?)0*([0-9]+)(?:[.,]00?)?", label)
    return f"\0{match[1]}{match[2]}" if match else None
