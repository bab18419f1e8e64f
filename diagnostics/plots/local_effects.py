"""Draws of accumulated local effects (Apley and Zhu, 2020).

An effect is an average over the rows that can occur, and only a sample of those is at hand. Where
inputs interact, that error can exceed the posterior's, so each draw holds both.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.data.columns import Input
from uqzoo.diagnostics.plots import grids

_BINS = 12
_DRAWS = 400
#: About how many rows are moved along an input; and where the cost goes as their cube.
_ROWS = 1000
_LATENT_ROWS = 240
#: The fewest rows from one edge to the next, where a wide bin is divided.
_FEWEST_BETWEEN = 3


@dataclass(frozen=True)
class _Probes:
    """Training rows that are moved along one input.

    Attributes
    ----------
    values
        The edges of the bins, or the levels.
    rows, moved
        For each bin or level, the rows' positions in the table, and those rows as they are moved.
        A bin has them at its lower edge, and then at its upper.
    """

    values: list[object]
    rows: list[Array]
    moved: list[pd.DataFrame]


@grids.per_fit
def local_effects(fit: Predictor, names: tuple[str, ...]) -> dict[str, tuple[list[object], Array]]:
    """By input: some values, and draws x values x outputs of its effect, which averages zero."""
    average = fit.model_average
    latent = any(member.model.draws_rows_together() for member in average.members.values())
    columns = [grids.find_column(fit, name) for name in names]
    probes = [_probes(fit, column, _LATENT_ROWS if latent else _ROWS) for column in columns]
    tables = [table for own in probes for table in own.moved]
    draws = average.sketch().function_draws(pd.concat(tables), _DRAWS, 0)
    if fit.data.schema.logged:
        draws = np.log(draws)
    draws = draws.reshape(*draws.shape[:2], -1)
    blocks = iter(np.split(draws, np.cumsum([len(table) for table in tables])[:-1], axis=1))
    found = {}
    for column, own in zip(columns, probes, strict=True):
        terms = [next(blocks) for _ in own.moved]
        if grids.is_continuous(column):
            steps = _means([np.diff(np.split(t, 2, axis=1), axis=0)[0] for t in terms], own.rows)
            effect = np.concatenate([np.zeros_like(steps[:, :1]), steps.cumsum(axis=1)], axis=1)
        else:
            effect = _means(terms, own.rows)
        found[column.name] = own.values, effect - effect.mean(axis=1, keepdims=True)
    return found


def _means(terms: list[Array], rows: list[Array]) -> Array:
    """Draws x sets x outputs: the mean of each set of draws x rows x outputs, with its error.

    This is the multiplier bootstrap. A row that is in several sets has one multiplier in them all.
    """
    used = np.unique(np.concatenate(rows))
    multipliers = np.random.default_rng(1).standard_normal((_DRAWS, len(used), 1))
    means = []
    for values, index in zip(terms, rows, strict=True):
        mean = values.mean(axis=1)
        errors = multipliers[:, np.searchsorted(used, index)] * (values - mean[:, None])
        means.append(mean + errors.sum(axis=1) / np.sqrt(len(index) * (len(index) - 1)))
    return np.stack(means, axis=1)


def _probes(fit: Predictor, column: Input, most: int) -> _Probes:
    X = fit.model_average.X[fit.model_average.X[column.name].notna()]
    values = X[column.name]
    rng = np.random.default_rng(0)
    if not grids.is_continuous(column):
        levels = list(values.value_counts().index[: grids.MOST_LEVELS])
        some = rng.permutation(len(X))[: 2 * most // len(levels)]
        moved = [X.iloc[some].assign(**{column.name: level}) for level in levels]
        return _Probes(levels, [some] * len(levels), moved)
    numbers = column.encode(values)[:, 0]
    edges = _edges(numbers)
    rows = []
    moved = []
    for low, high in pairwise(edges):
        inside = np.flatnonzero((numbers >= numbers[low]) & (numbers <= numbers[high]))
        rows.append(rng.permutation(inside)[: most if len(X) <= most else most // len(edges)])
        ends = [{column.name: values.iloc[edge]} for edge in (low, high)]
        moved.append(pd.concat([grids.moved(fit, X.iloc[rows[-1]], end) for end in ends]))
    return _Probes(list(values.iloc[edges]), rows, moved)


def _edges(numbers: Array) -> Array:
    """The rows whose values are the bins' edges: the quantiles, and some between them.

    The rows of a wide bin crowd at one end, and do not speak for the other, so it is divided.
    """
    order = np.argsort(numbers, kind="stable")
    ordered = numbers[order]
    quantiles = np.linspace(0, len(order) - 1, _BINS + 1).round().astype(int)
    ranks = list(quantiles)
    for rank in np.searchsorted(ordered, np.linspace(ordered[0], ordered[-1], 2 * _BINS)[1:-1]):
        place = np.searchsorted(ordered[quantiles], ordered[rank]).clip(1)
        is_wide = np.ptp(ordered[quantiles[place - 1 : place + 1]]) > np.ptp(ordered) / _BINS
        if is_wide and np.abs(np.array(ranks) - rank).min() >= _FEWEST_BETWEEN:
            ranks.append(rank)
    first = np.unique(ordered[ranks], return_index=True)[1]
    return np.asarray(order[np.array(ranks)[first]])
