"""What a network fixes before it is fitted, and how that is stored in `data.state`."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from uqzoo.base.arrays import Array


@dataclass(frozen=True)
class Architecture:
    """A multilayer perceptron's `sizes`: its inputs, each hidden layer's units, and its outputs."""

    sizes: list[int]

    @classmethod
    def read(cls, stored: Mapping[str, Array]) -> Self:
        """The record in a `data.state`. Saved fits hold this key, so it cannot change."""
        return cls(stored["sizes"].tolist())

    def stored(self) -> dict[str, Array]:
        """The inverse of `read`."""
        return {"sizes": self.as_array()}

    def as_array(self) -> Array:
        """The sizes as the compiled kernels take them."""
        return np.array(self.sizes, dtype=np.int64)

    @property
    def n_inputs(self) -> int:
        return self.sizes[0]

    @property
    def hidden(self) -> list[int]:
        return self.sizes[1:-1]

    @property
    def n_outputs(self) -> int:
        return self.sizes[-1]

    @property
    def n_weights(self) -> int:
        """The number of weights and biases."""
        return sum((inputs + 1) * units for inputs, units in pairwise(self.sizes))

    def connections(self) -> tuple[Array, Array]:
        """The unit that each weight reads, and the one that it feeds.

        Units are counted from the first input. A bias reads -1.
        """
        reads = []
        feeds = []
        first = 0
        for inputs, units in pairwise(self.sizes):
            below = first + np.arange(inputs)
            above = first + inputs + np.arange(units)
            reads += [np.tile(below, units), np.full(units, -1)]
            feeds += [np.repeat(above, inputs), above]
            first += inputs
        return np.concatenate(reads), np.concatenate(feeds)
