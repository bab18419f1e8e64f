"""A prior's numbers that came with labels, such as a pandas Series, and are matched by them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, listed

#: For each axis of a variable, the names of its elements.
type Axes = Sequence[Sequence[Any]]


@dataclass(frozen=True, repr=False)
class Labelled:
    """Nested tuples of numbers, and the `labels` of each axis.

    It is no array, so that nothing can read it by position.
    """

    numbers: tuple[Any, ...]
    labels: tuple[tuple[str, ...], ...]

    def __repr__(self) -> str:
        if len(self.labels) == 1:
            return repr(dict(zip(self.labels[0], self.numbers, strict=True)))
        rows = (Labelled(row, self.labels[1:]) for row in self.numbers)
        return repr(dict(zip(self.labels[0], rows, strict=True)))

    def matched(self, name: str, axes: Axes) -> Array:
        """The numbers in the order of a variable's first `axes`, ready to broadcast to the rest."""
        array = np.array(self.numbers)
        if array.ndim > len(axes):
            raise InputError(
                f"{name} has no elements to match the labels {listed(self.labels[-1])} to. "
                "Give plain numbers."
            )
        for axis, (own, wanted) in enumerate(zip(self.labels, axes, strict=False)):
            array = array.take(_positions(name, own, [str(each) for each in wanted]), axis)
        return array.reshape(array.shape + (1,) * (len(axes) - array.ndim))


def _positions(name: str, own: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Where each of the `wanted` labels is among a user's `own`."""
    if sorted(own) == sorted(wanted):
        return [own.index(label) for label in wanted]
    if list(own) == [str(place) for place in range(len(wanted))]:  # pandas's stand-in for no labels
        return list(range(len(wanted)))
    faults = {
        "lacks": [label for label in wanted if label not in own],
        "has the unknown": [label for label in own if label not in wanted],
        "repeats": [label for label in wanted if own.count(label) > 1],
    }
    found = ", and ".join(f"{fault} {listed(which)}" for fault, which in faults.items() if which)
    raise InputError(f"{name} is matched by label, but {found}. Label it with {listed(wanted)}.")


def numbers(value: Any) -> Array:
    """A prior's number or numbers, for a use in which their order does not matter."""
    return np.asarray(value.numbers if isinstance(value, Labelled) else value)
