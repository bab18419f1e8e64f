"""What a model sees: `Data` to fit, which adds the target and the schema, and `Rows` to predict."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from uqzoo.base.arrays import Array, some_counts
from uqzoo.data import links
from uqzoo.data.encoded import Rows
from uqzoo.data.observation_model import forward, log_slope
from uqzoo.data.schema import Schema

__all__ = ["Data", "Rows"]


@dataclass(frozen=True, eq=False)
class Data(Rows):
    """Training rows, as a model receives them.

    Attributes
    ----------
    observed
        The target in the user's units, or each row's position in `schema.classes`.
    schema
        Names, levels and scales. Default priors scale with `schema.y_scale`.
    state
        What the model's `prepare` learnt.
    original
        If some rows are duplicates, the position of each row's first occurrence.
    kept
        If the model may see only some of the rows, their positions.
    """

    observed: Array
    schema: Schema
    state: Mapping[str, Array] = field(default_factory=dict)
    original: Array | None = None
    kept: Array | None = None

    @property
    def y(self) -> Array:
        """What the PyMC program observes: the target, or its log or its root."""
        return self.schema.observation.modelled(self.observed)

    @property
    def rough(self) -> links.Rough | None:
        """What the target says roughly of the model's function, unless that is `y` itself."""
        observation = self.schema.observation
        if observation.ordinal:
            return links.of_levels(self.observed, self.weight, self.n_classes, observation.pivot)
        guess = links.ROUGH.get((observation.link, observation.support.counted))
        return guess(self.observed, self.per_row) if guess else None

    @property
    def working(self) -> Array:
        """A rough value of the model's function at each row, such as the log of a count's rate."""
        rough = self.rough
        return self.y if rough is None else rough.values

    @property
    def ends(self) -> tuple[Array, Array]:
        """On the scale of `y`, what each row is known to lie between. Exact rows have y twice."""
        low, high = self.schema.support.interval(self.observed, self.censored)
        transform = self.schema.observation.transform
        return forward(transform, low), forward(transform, high)

    @property
    def log_jacobian(self) -> Array:
        """What each row adds to a log density of `y` to make it one of `observed`."""
        exact = np.equal(*self.ends)
        return np.where(exact, log_slope(self.schema.observation.transform, self.y), 0.0)

    @property
    def n_classes(self) -> int:
        """Zero in regression."""
        return len(self.schema.classes)

    @property
    def n_logits(self) -> int:
        """The same for a model's outputs: zero where one function serves, as for ordinal levels."""
        return len(self.schema.logits)

    @property
    def is_weighted(self) -> bool:
        """Whether a row may count other than once. Weights that were written out leave none."""
        return self.schema.weighted

    @property
    def has_fractions(self) -> bool:
        """Whether some weight is not whole, so that no one count can be held out."""
        return bool((self.weight % 1).any())

    @property
    def total_weight(self) -> float:
        """How many rows these count for."""
        return float(self.weight.sum()) if self.is_weighted else len(self)

    @property
    def total_log_jacobian(self) -> float:
        """What the rows add to the log likelihood of `y` to make it that of `observed`."""
        return float((self.weight * self.log_jacobian).sum())

    @cached_property
    def sizes(self) -> list[Array]:
        """For each effect, the number of rows in each of its levels."""
        pairs = zip(self.schema.effects, self.levels.T, strict=True)
        return [np.bincount(codes, minlength=len(each.levels)) for each, codes in pairs]

    def take(self, index: Array) -> Self:
        """Some of the rows, with the same frozen scaling and state."""
        return replace(super().take(index), observed=self.observed[index], original=None, kept=None)

    def sample(self, most: int) -> Self:
        """At most so many rows that each count once, drawn in proportion to any weights."""
        rows = self.take(some_counts(self.weight, most))
        return rows.with_weights(np.ones(len(rows))) if self.is_weighted else rows

    def folded(self) -> Self:
        """The same likelihood from fewer rows: those that a weight has repeated are merged."""
        if self.schema.index.copies is None:
            return self
        known = [values for key, values in self.per_row.items() if key != "weight"]
        table = np.column_stack([self.observed, self.x, self.levels, self.missing, *known])
        _, firsts, kind = np.unique(table, return_index=True, return_inverse=True, axis=0)
        return self.take(firsts).with_weights(np.bincount(kind, self.weight))

    def with_weights(self, weight: Array) -> Self:
        """The same rows, counted otherwise."""
        schema = replace(self.schema, weighted=bool((weight != 1).any()))
        return replace(self, per_row={**self.per_row, "weight": weight}, schema=schema)

    def with_copies(self, index: Array) -> Self:
        """`take`, for rows that come with all their duplicates, which stay marked."""
        if self.original is None:
            return self.take(index)
        places = np.empty(len(self), int)
        places[index] = np.arange(len(index))
        return replace(self.take(index), original=places[self.original[index]])

    def distinct(self) -> Self:
        """The rows that are not duplicates."""
        return self if self.original is None else self.take(np.unique(self.original))
