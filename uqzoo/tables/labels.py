"""Reading a column of labels."""

from collections.abc import Iterable, Sequence

import pandas as pd

from uqzoo.base.audience import option
from uqzoo.base.labels import positions, spelt, tidy
from uqzoo.tables.cells import MISSING_LABELS, TEXT, Cells
from uqzoo.tables.rules import ColumnRule

BOOLEANS = {"true": True, "false": False}
_TRUTH = BOOLEANS | {"yes": True, "no": False, "t": True, "f": False, "1": True, "0": False}


def find_levels(text: pd.Series, missing: Iterable[str], order: Sequence[str]) -> tuple[str, ...]:
    """The distinct labels, in any `order` that the user gave them, or else sorted."""
    found = set(map(tidy, text.unique())).difference(missing)
    return tuple(
        label for label in dict.fromkeys([*map(tidy, order), *sorted(found)]) if label in found
    )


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
    codes, values = cells.text.factorize()
    labels = pd.Series([tidy(value) for value in values], dtype=object)
    # A level may look like a missing value, and a missing value like a spelling of a level.
    labels = labels.mask(labels.isin(absent.difference(tidy(spelt(level)) for level in levels)))
    is_stored_as_numbers = bool(cells.native[(cells.text != "").to_numpy()].all())
    given = labels.where(~values.isin([spelt(level) for level in levels]), values.to_numpy(object))
    places = positions(given, levels, cells.name, numbers=is_stored_as_numbers)
    dtype = TEXT if all(isinstance(level, str) for level in levels) else object
    read = pd.Series(
        [label if at < 0 else levels[at] for label, at in zip(labels, places, strict=True)],
        dtype=dtype,
    )
    return read.take(codes).set_axis(cells.text.index)


def to_booleans(text: pd.Series) -> pd.Series:
    """Read true and false, yes and no, or 1 and 0. Anything else gives NaN."""
    return text.str.lower().str.removesuffix(".0").map(_TRUTH)
