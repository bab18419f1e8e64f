"""What varies by group: an intercept for each effect and, in a model that has them, slopes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from uqzoo.base.arrays import Array, Draws, count
from uqzoo.contract.form import zeros
from uqzoo.data.rows import Rows, Schema


@dataclass(frozen=True, eq=False)
class EffectTerms:
    """Each term has an `effect_sd`, and a stretch of `effect` with a value for each level.

    Attributes
    ----------
    names
        Such as `"site"` for an intercept, and `"dose | site"` for a slope.
    owners, sizes
        The position of each term's effect in the schema, and its number of levels.
    sets
        Neighbouring terms with the same number here are correlated.
    units
        What each term's prior scale is multiplied by, which for a slope is per unit of its input.
    is_slope, slopes
        Which terms are slopes, and what gives the rows x terms that all terms multiply, if any are.
    centring
        For each element of `effect`, from 0 to 1, how well its level's own rows fix its slopes. It
        affects only the sampler's efficiency.
    """

    names: tuple[str, ...]
    owners: Array
    sizes: Array
    sets: Array
    units: Array
    is_slope: Array
    slopes: Callable[[Rows], Any] | None = None
    centring: Array = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def intercepts(cls, schema: Schema) -> Self:
        """One for each effect."""
        each = np.arange(len(schema.effects))
        names = tuple(effect.name for effect in schema.effects)
        sizes = np.array([len(effect.levels) for effect in schema.effects], int)
        return cls(names, each, sizes, each, np.ones(len(each)), np.zeros(len(each), bool))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def firsts(self) -> Array:
        """Where each term's levels begin in `effect`, and then where the last one's end."""
        return np.cumsum([0, *self.sizes])

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The later and the earlier term of each `effect_corr`."""
        later, earlier = np.nonzero(np.tril(self.sets[:, None] == self.sets, -1))
        return later, earlier

    def loadings(self, rows: Rows) -> Any:
        """Rows x terms: what each term multiplies."""
        return zeros(rows, len(self)) + 1 if self.slopes is None else self.slopes(rows)

    def correlation(self, draws: Draws) -> Array:
        """Draws x terms x terms."""
        matrices = np.tile(np.eye(len(self)), (count(draws), 1, 1))
        later, earlier = self.pairs
        if len(later):
            matrices[:, later, earlier] = matrices[:, earlier, later] = draws["effect_corr"]
        return matrices

    def root(self, draws: Draws) -> Array:
        """Draws x terms x terms: a triangular root of the covariance of one level's values."""
        # A saved fit's correlations are rounded, and may then fall just short of being definite.
        values, vectors = np.linalg.eigh(self.correlation(draws))
        definite = vectors * np.maximum(values, 1e-12)[:, None] @ vectors.swapaxes(1, 2)
        return np.asarray(draws["effect_sd"][..., None] * np.linalg.cholesky(definite))
