"""The distribution of y under an additive model, and what each term adds to it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws, count, even_scores
from uqzoo.contract.group_means import GroupMeans
from uqzoo.data.rows import Data, Rows
from uqzoo.families import Likelihood
from uqzoo.models.additive.design import INTERCEPT
from uqzoo.models.additive.evolution import Evolution
from uqzoo.models.additive.marginal import least_noise
from uqzoo.models.additive.structure import Structure
from uqzoo.posterior.random_effects import known_sum
from uqzoo.predictive.families import Components, Normal

#: The key in a state under which nothing new happens after the last training time.
STILL = "is still"


def class_contrasts(data: Data) -> Array:
    """What turns independent scores into log odds against the first class, favouring no class."""
    later = data.n_logits - 1
    return np.linalg.cholesky((np.eye(later) + 1) / 2).T.copy()


@dataclass(frozen=True)
class Prediction:
    """A model's terms at any rows, but for the groups, which every model adds in the same way."""

    structure: Structure
    likelihood: Likelihood

    def components(
        self, draws: Draws, rows: Rows, rng: np.random.Generator | None = None
    ) -> Components:
        """The distribution of y. With a generator, it is given a joint draw of the processes."""
        f = self.structure.static(draws, rows)
        design = self.structure.design
        if not (design.filtered or design.knotted):
            return self._given(f, 0.0, draws, rows)
        if rng is not None:
            return self._given(f + self._drawn(draws, rows, [None], rng)[0], 0.0, draws, rows)
        [mean], [variance] = self._evolution.at(draws, rows)
        return self._given(f + mean if design.filtered else f, variance, draws, rows)

    def left_out(self, draws: Draws, index: Array) -> Components:
        """The same at training rows, where a filtered process has not seen the row itself."""
        rows = self.structure.data.take(index)
        if not self.structure.design.filtered:
            return self.components(draws, rows)
        mean, variance = self._evolution.left_out(draws, index)
        return self._given(self.structure.static(draws, rows) + mean, variance, draws, rows)

    def by_term(self, draws: Draws, rows: Rows, rng: np.random.Generator) -> dict[str, Array]:
        """See `Spec.term_values`. Fixed terms are centred, and the intercept makes up for that."""
        design = self.structure.design
        zero = np.zeros_like(self.structure.static(draws, rows))
        names = [name for name, info in design.info.items() if info.kind != "group"]
        values = {name: zero.copy() for name in (INTERCEPT, *names)}
        first = 0
        for name, columns in design.fixed.items():
            own = slice(first, first := first + len(columns.names))
            averages = self.structure.averages[own]
            values[name] += np.tensordot(columns.read(rows) - averages, draws["w"][:, own], (1, 1))
            values[INTERCEPT] += np.tensordot(averages, draws["w"][:, own], (0, 1))
        first = 0
        for block in design.blocks:
            own = slice(first, first := first + block.size)
            values[block.term] += np.tensordot(block.read(rows), draws["basis"][:, own], (1, 1))
        moving = list(dict.fromkeys(each.term for each in (*design.filtered, *design.knotted)))
        for name, drawn in zip(moving, self._drawn(draws, rows, moving, rng), strict=True):
            values[name] += drawn
        return values

    def _drawn(self, draws: Draws, rows: Rows, terms: list[Any], rng: np.random.Generator) -> Array:
        data = self.structure.data
        if data.n_logits <= 2:
            return self._evolution.at(draws, rows, terms, rng)[0]
        each = [self._evolution.at(draws, rows, terms, rng)[0] for _ in range(data.n_logits - 1)]
        return np.asarray(np.stack(each, axis=-1) @ class_contrasts(data))

    def _given(self, f: Array, variance: Any, draws: Draws, rows: Rows) -> Components:
        """From the mean of f, and the `variance` of what is integrated out."""
        structure = self.structure
        data = structure.data
        log_scale = structure.log_scale(draws, rows)
        if structure.is_gaussian:
            parts = self.likelihood.components(f, draws, rows, log_scale)
            floor = least_noise(data) if structure.is_integrated else 0.0
            assert isinstance(parts, Normal)
            return replace(
                parts, noise_sd=np.hypot(parts.noise_sd, floor), latent_variance=variance
            )
        if np.any(variance):  # one value for each draw serves all rows
            scores = even_scores(count(draws), max(data.n_logits - 1, 1), purpose=4)
            scores = scores @ class_contrasts(data) if data.n_logits > 2 else scores
            f = f + (np.sqrt(variance)[..., None] * scores).reshape(f.shape)
        return self.likelihood.components(f, draws, rows, log_scale)

    @cached_property
    def _evolution(self) -> Evolution:
        structure = self.structure
        data = structure.data

        def residuals(draws: Draws) -> Array:
            rest = data.y[:, None] - structure.static(draws, data)
            if data.schema.effects:
                rest -= known_sum(structure.design.effects, draws, data, data.levels >= 0)
            if means := GroupMeans.read(data.state):
                rest -= means.at(data.levels) @ draws["effect_slope"].T
            return rest

        def variances(draws: Draws) -> Array:
            return structure.variances(draws, data)

        return Evolution(structure.marginal, residuals, variances, STILL in data.state)
