"""What the deep models fix before they are fitted, beside any network's `Architecture`.

Saved fits hold these keys in `data.state`, so they cannot change.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from uqzoo.base.arrays import Array


@dataclass(frozen=True)
class Inducing:
    """A warped GP's inducing `points`, as standardised inputs."""

    points: Array

    @classmethod
    def read(cls, stored: Mapping[str, Array]) -> Self:
        return cls(stored["inducing"])

    def stored(self) -> dict[str, Array]:
        return {"inducing": self.points}


@dataclass(frozen=True)
class OutOfDistribution:
    """The `rows` that are generated for a prior network, as standardised inputs."""

    rows: Array

    @classmethod
    def read(cls, stored: Mapping[str, Array]) -> Self:
        return cls(stored["generated"])

    def stored(self) -> dict[str, Array]:
        return {"generated": self.rows}
