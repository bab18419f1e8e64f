"""What a network fixes before it is fitted, and how that is stored in `data.state`."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.models.bnn.embedding import Embedding

#: The share of the rows that lie beyond each edge.
_TAIL = 0.001
#: With so many rows, the compression sets in one sd beyond an edge.
_SOFT_ROWS = 2000
_FIRMEST = 0.1


@dataclass(frozen=True)
class Architecture:
    """The shape of a multilayer perceptron.

    Attributes
    ----------
    sizes
        Its inputs, with any features of them, then each hidden layer's units, and its outputs.
    linear
        The number of outputs, from the first, that a linear path also joins to the inputs.
    """

    sizes: list[int]
    linear: int = 0

    @classmethod
    def read(cls, stored: Mapping[str, Array]) -> Self:
        """The record in a `data.state`. Saved fits hold these keys, so they cannot change."""
        return cls(stored["sizes"].tolist(), int(stored["linear"][0]) if "linear" in stored else 0)

    def stored(self) -> dict[str, Array]:
        """The inverse of `read`."""
        path = {"linear": np.array([self.linear])} if self.linear else {}
        return {"sizes": self.as_array(), **path}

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
        layers = sum((inputs + 1) * units for inputs, units in pairwise(self.sizes))
        return layers + self.linear * self.n_inputs

    def connections(self) -> tuple[Array, Array]:
        """The unit that each weight of the layers reads, and the one that it feeds.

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


@dataclass(frozen=True)
class Edges:
    """Where a network's inputs begin to be compressed, so that a wild value cannot run away.

    Attributes
    ----------
    edges
        2 x inputs: the least and the greatest standardised values that pass unchanged.
    softness
        The distance beyond an edge, in sds, from which an input grows only as its logarithm.
    """

    edges: Array
    softness: float

    @classmethod
    def learnt(cls, z: Array) -> Self:
        """Edges that enclose all but a few rows. The more rows lie within, the firmer they are."""
        edges = np.quantile(z, [_TAIL, 1 - _TAIL], axis=0)
        is_rare_level = edges[0] == edges[1]
        edges = np.where(is_rare_level, [z.min(axis=0), z.max(axis=0)], edges)
        return cls(edges, max(_SOFT_ROWS / len(z), _FIRMEST))

    def stored(self) -> dict[str, Array]:
        """The entries of a `data.state`. Saved fits hold these keys, so they cannot change."""
        return {"edges": self.edges, "softness": np.array([self.softness])}


def network_inputs(z: Any, stored: Mapping[str, Array]) -> Any:
    """What a network reads of standardised inputs, given its `data.state`."""
    embedding = Embedding.read(stored)
    z = compressed(z, stored)
    return z if embedding is None else embedding.beside(z)


def compressed(z: Any, stored: Mapping[str, Array]) -> Any:
    """Standardised inputs, compressed beyond any `Edges` in a `data.state`."""
    if "edges" not in stored:
        return z
    within = z.clip(*stored["edges"])
    return within + stored["softness"] * np.arcsinh((z - within) / stored["softness"])
