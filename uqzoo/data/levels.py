"""The order of a target's levels: as given, or that of a pandas Categorical, or of numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import InputError, listed
from uqzoo.base.labels import positions
from uqzoo.data import columns

MAX_ORDERED_LEVELS = 30


class OrderedLevels(tuple[Any, ...]):
    """Classes that run from the lowest to the highest."""

    __slots__ = ()


def in_order(y: pd.Series, given: Sequence[Any] | None) -> tuple[Array, OrderedLevels]:
    """Each row's position among the levels, and those levels. Some may have no row."""
    name = str(y.name)
    levels = _own_levels(y) if given is None else list(given)
    if len(levels) > MAX_ORDERED_LEVELS:
        raise InputError(
            f"The target {name!r} has {len(levels)} levels, and an ordered target may have "
            f"{MAX_ORDERED_LEVELS}. Merge some, or model it as a number."
        )
    codes = positions(y, levels, name)
    if (codes < 0).any():
        raise InputError(
            f"The target {name!r} holds {listed(y[codes < 0].unique().tolist())}, which "
            f"{option('levels', ...)} lacks. List every level, from the lowest to the highest."
        )
    # A flag's levels are text, so those that occur take the form which they have in the table.
    as_stored = dict(zip(codes.tolist(), y.tolist(), strict=True))
    if columns.kind_of(y) == "number":
        levels = _as_numbers(name, levels)
    levels = [as_stored.get(place, level) for place, level in enumerate(levels)]
    if y.dtype.kind == "f" and all(level % 1 == 0 and abs(level) < 2**53 for level in levels):
        levels = [int(level) for level in levels]  # a rating is called 1, not 1.0
    return codes, OrderedLevels(levels)


def _own_levels(y: pd.Series) -> list[Any]:
    if isinstance(y.dtype, pd.CategoricalDtype) and y.cat.ordered:
        return list(y.cat.categories.tolist())
    found = y.astype(object).drop_duplicates()
    if columns.kind_of(found) not in ("number", "boolean"):
        remedy = for_audience(
            library="as in levels=['low', 'medium', 'high'], or make it an ordered Categorical",
            shell="as in --levels low,medium,high",
        )
        raise InputError(
            f"The target {y.name!r} holds text with no order: {listed(found.tolist())}. List its "
            f"levels from the lowest to the highest, {remedy}."
        )
    levels = sorted(found.tolist())
    steps = np.diff(np.array(levels, dtype=float))
    skips_a_few = (steps % 1 == 0).all() and steps.min() == 1 < steps.max() <= len(levels)
    if skips_a_few:  # ratings of 1, 2, 4 and 5 leave room for a 3
        return [levels[0] + step for step in range(int(steps.sum()) + 1)]
    return levels


def _as_numbers(name: str, levels: list[Any]) -> list[Any]:
    numbers = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce")
    if numbers.hasnans:
        raise InputError(f"The target {name!r} holds numbers, so give its levels as numbers.")
    return list(numbers.tolist())
