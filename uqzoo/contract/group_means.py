"""Groups' means of the inputs, as terms of the program, for effects that go with those inputs.

Large groups teach a model only the slopes within a group. If a day's effect rises with its warmth,
a new warm day's effect is not zero on average. So the effect has a mean (Mundlak, 1978):

    effect[level] = effect_slope · (the level's means of some inputs) + N(0, effect_sd²)

A new level's means are unknown. They are Gaussian given the row's own inputs and the means of its
known levels, with the covariances of the training rows. No other new row has a say.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy import sparse, stats

from uqzoo.base.arrays import Array, is_constant
from uqzoo.contract.form import library
from uqzoo.data.rows import Data, Rows

_PREFIX = "group_means_"
#: How often independent effects may be given a term.
_FALSE_ALARMS = 0.01
#: An input with less of its variance within the levels is a property of the levels themselves.
_LEAST_WITHIN = 0.01
#: The fewest degrees of freedom that a term may leave, among the levels and within them.
_LEAST_DF = 3
_SWEEPS = 10


@dataclass(frozen=True, eq=False)
class GroupMeans:
    """The terms, as they are frozen in `data.state`. A field's name is its key in saved files.

    Attributes
    ----------
    effects, features
        For each term, the position of its effect, and that of its feature.
    centre, scale
        The mean and the sd of each term's feature.
    firsts
        Where each effect's levels begin in the `table`.
    table
        All effects' levels x terms: the level's mean of the standardised feature.
    total, between
        The covariance of what `_stacked` gives, and for each effect that of its means by level.
    """

    effects: Array
    features: Array
    centre: Array
    scale: Array
    firsts: Array
    table: Array
    total: Array
    between: Array

    @classmethod
    def read(cls, state: Mapping[str, Array]) -> Self | None:
        """From the state of prepared rows, if they have such terms."""
        if f"{_PREFIX}table" not in state:
            return None
        return cls(**{item.name: state[_PREFIX + item.name] for item in fields(cls)})

    def names(self, data: Data) -> list[tuple[str, str]]:
        """Each term's effect and feature."""
        pairs = zip(self.effects, self.features, strict=True)
        return [(data.schema.effects[k].name, data.schema.features[j]) for k, j in pairs]

    @property
    def design(self) -> Array:
        """All levels x terms: what `effect_slope` multiplies, in the user's units."""
        owner = np.searchsorted(self.firsts, np.arange(len(self.table)), "right") - 1
        return np.asarray(self.table * self.scale * (owner[:, None] == self.effects))

    def at(self, levels: Any) -> Any:
        """Rows x terms of the `design`, which is zero for a level that training lacked."""
        xp = library(levels)
        own = levels[:, self.effects]
        places = xp.maximum(own, 0) + self.firsts[self.effects]
        size = len(self.scale)
        return (
            xp.take(self.table.ravel(), places * size + np.arange(size)) * self.scale * (own >= 0)
        )

    def of_new(self, rows: Rows, known: Array, new: Array) -> tuple[Array, Array, Array]:
        """The terms of the `new` effects, at rows that all have levels of the `known` ones.

        Returns rows x terms of means, and two covariances of the terms' errors: the whole, and for
        each effect the part that a level's rows share.
        """
        terms = len(self.effects)
        values = (rows.x[:, self.features] - self.centre) / self.scale
        stack = _stacked(values, self.table, np.maximum(rows.levels, 0) + self.firsts)
        given = np.repeat(np.r_[True, known], terms)
        wanted = np.eye(len(self.total))[(1 + self.effects) * terms + np.arange(terms)]
        wanted *= (new[self.effects] * self.scale)[:, None]
        inverse = np.linalg.pinv(self.total * np.outer(given, given), 1e-8, hermitian=True)
        regression = wanted @ self.total @ inverse
        error = wanted - regression
        shared = error @ self.between @ error.T * new[:, None, None]
        return stack @ regression.T, error @ self.total @ error.T, shared


def _stacked(values: Array, table: Array, places: Array) -> Array:
    """The rows' own values, and then their levels' means of them, an effect at a time."""
    return np.hstack([values, *(table[own] for own in places.T)])


def _by_level(data: Data, effect: int, values: Array) -> Array:
    """Levels x columns of means."""
    codes = data.levels[:, effect]
    sizes = data.sizes[effect]
    shape = (len(sizes), len(data))
    return np.asarray(
        sparse.csr_array((1 / sizes[codes], (codes, range(len(data)))), shape) @ values
    )


def learn(data: Data) -> dict[str, Array]:
    """The part of `data.state` that holds the terms. It is empty where the rows call for none."""
    if not data.schema.effects or data.n_logits > 2:
        return {}
    centre = data.x.mean(axis=0)
    scale = np.where(is_constant(data.x), np.inf, data.x.std(axis=0))
    standard = (data.x - centre) / scale
    chosen = _chosen(data, standard)
    if not chosen:
        return {}
    effects, features = np.array(chosen).T
    each = range(len(data.sizes))
    firsts = np.cumsum([0, *map(len, data.sizes[:-1])])
    table = np.vstack([_by_level(data, k, standard[:, features]) for k in each])
    stack = _stacked(standard[:, features], table, data.levels + firsts)
    means = [_by_level(data, k, stack)[data.levels[:, k]] for k in each]
    terms = GroupMeans(
        effects=effects,
        features=features,
        centre=centre[features],
        scale=scale[features],
        firsts=firsts,
        table=table,
        total=stack.T @ stack / len(data),
        between=np.array([own.T @ own / len(data) for own in means]),
    )
    return {_PREFIX + name: value for name, value in vars(terms).items()}


def without(state: Mapping[str, Array]) -> dict[str, Array]:
    """The rest of a state, which is the model's own."""
    return {key: value for key, value in state.items() if not key.startswith(_PREFIX)}


def _chosen(data: Data, x: Array) -> list[tuple[int, int]]:
    """The effects and features whose slopes between levels and within them differ (Hausman)."""
    within, between = _split(data, np.column_stack([x, data.working - data.working.mean()]))
    varies = within[:, :-1].var(axis=0) > _LEAST_WITHIN
    inputs = within[:, :-1][:, varies]
    y = within[:, -1]
    df = len(data) - sum(np.count_nonzero(sizes) - 1 for sizes in data.sizes) - varies.sum() - 1
    if df < _LEAST_DF or not varies.any():
        return []
    least_squares = np.linalg.lstsq(inputs, y)[0]
    spread = data.working.var()
    noise = max(np.sum((y - inputs @ least_squares) ** 2) / df, 1e-10 * spread, 1e-200)
    # A wide prior leaves the slopes in doubt, and not at zero, where the inputs are collinear.
    covariance = np.linalg.inv(inputs.T @ inputs / noise + np.eye(varies.sum()) / (100 * spread))
    slopes = covariance @ (y @ inputs) / noise
    found = []
    for k, sizes in enumerate(data.sizes):
        means = between[k][sizes > 0]
        candidates = means[:, :-1][:, varies]
        values = means[:, -1] - candidates @ slopes
        errors = noise / sizes[sizes > 0]
        weights = (max(values.var() - errors.mean(), 0.0) + errors)[:, None] ** -0.5
        controls = np.column_stack([np.ones(len(means)), means[:, :-1][:, ~varies]])
        places = _forward_selection(
            weights[:, 0] * values, weights * candidates, weights * controls, covariance
        )
        found += [(k, int(np.flatnonzero(varies)[place])) for place in places]
    return found


def _split(data: Data, values: Array) -> tuple[Array, list[Array]]:
    """What varies within the levels, and each effect's levels x columns, by backfitting."""
    within = values.copy()
    between = [np.zeros((len(sizes), values.shape[1])) for sizes in data.sizes]
    coarsest_first = np.argsort([len(sizes) for sizes in data.sizes])
    for k in np.tile(coarsest_first, _SWEEPS if len(between) > 1 else 1):
        means = _by_level(data, k, within)
        between[k] += means
        within -= means[data.levels[:, k]]
    return within, between


def _forward_selection(
    y: Array, candidates: Array, controls: Array, covariance: Array
) -> list[int]:
    """The candidates on which `y` clearly has a slope.

    `y` is net of slopes on them that were themselves estimated, with this `covariance`.
    """
    chosen: list[int] = []
    both = np.column_stack([candidates, y])
    least = 1e-6 * np.sum(controls[:, 0] ** 2)
    while True:
        design = np.column_stack([controls, candidates[:, chosen]])
        fitted, _, rank, _ = np.linalg.lstsq(design, both, rcond=1e-8)
        residuals = both - design @ fitted
        squares = np.sum(residuals**2, axis=0)
        left = np.flatnonzero(squares[:-1] > least)
        df = len(y) - rank - 1
        if df < _LEAST_DF or not len(left):
            return chosen
        on_each = residuals[:, left].T @ both / squares[left, None]
        slopes = on_each[:, -1]
        variances = np.maximum(squares[-1] / squares[left] - slopes**2, 0) / df
        variances += np.sum(on_each[:, :-1] @ covariance * on_each[:, :-1], axis=1)
        scores = np.abs(slopes) / np.sqrt(variances)
        if 2 * stats.t.sf(scores.max(), df) * len(left) > _FALSE_ALARMS:
            return chosen
        chosen.append(int(left[scores.argmax()]))
