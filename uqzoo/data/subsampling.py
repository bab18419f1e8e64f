"""Which rows of a long table are scored, and which a model sees if it may not see them all.

One fixed shuffle decides both. Scored rows come from its start and fitted rows from its end, so a
model that leaves enough rows out has seen none that it is scored on.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.data.rows import Data

#: Saved scores are for the rows that this number and this seed choose.
MOST_SCORED = 4000
_SEED = 0x27D4EB2F
#: The rows of each class and each label that a model sees, however rare it is.
_FEWEST_OF_CLASS = 2
_FEWEST_OF_LABEL = 5
#: The least share of the rows asked for that a model gets, in order to be spared the scored ones.
_LEAST_SPARED = 0.75


@lru_cache(maxsize=4)
def _shuffled(rows: int) -> Array:
    """Unlike Generator's, RandomState's stream is fixed for good."""
    return np.random.RandomState(_SEED).permutation(rows)


def scored_rows(rows: int) -> Array:
    """The positions, in order, at which every model of a table of this length is scored."""
    return np.sort(_shuffled(rows)[:MOST_SCORED])


def fitted_rows(data: Data, most: int, copies_count: bool) -> Array:
    """The positions, in order, of at most `most` rows to fit. A row's copies go with it.

    Classes keep their shares, since a choice that favoured one would bias its probability. Rare
    labels of an input are favoured, which biases nothing.
    """
    firsts = np.arange(len(data)) if data.original is None else data.original
    shuffled = firsts[_shuffled(len(data))]
    # A row is as near to being scored as the nearest of its copies.
    order = shuffled[np.sort(np.unique(shuffled, return_index=True)[1])][::-1]
    places = np.arange(len(order), dtype=float)
    is_needed = np.zeros(len(order), bool)
    if data.n_classes:
        classes = data.observed[order]
        ranks = _ranks(classes)
        places = (ranks + 0.5) / np.bincount(classes)[classes]
        is_needed = ranks < _FEWEST_OF_CLASS
        places[is_needed] = -2
    rank_in_label = np.full(len(order), _FEWEST_OF_LABEL)
    for codes in _labels(data):
        rank_in_label = np.minimum(rank_in_label, _ranks(codes[order]))
    # Every label gets one row before any gets two, and most of the rows stay a plain sample.
    favoured = np.argsort(rank_in_label, kind="stable")[: most // 2]
    favoured = favoured[rank_in_label[favoured] < _FEWEST_OF_LABEL]
    places[favoured] = np.minimum(places[favoured], -1)

    chosen = np.argsort(places, kind="stable")
    sizes = np.bincount(firsts)[order] if copies_count else np.ones(len(order), int)
    # One scored row would cost a network its refits, so only the rarest classes and labels get any.
    is_free = ~np.isin(order, shuffled[:MOST_SCORED]) | is_needed | (rank_in_label < 2)
    if most <= len(data) - MOST_SCORED and sizes[is_free].sum() >= _LEAST_SPARED * most:
        chosen = chosen[is_free[chosen]]
    return np.flatnonzero(np.isin(firsts, order[chosen[np.cumsum(sizes[chosen]) <= most]]))


def _labels(data: Data) -> Iterator[Array]:
    """Each row's level, for every input that has levels and every flag of an empty cell."""
    schema = data.schema
    sources = schema.sources
    for place, column in enumerate(schema.columns):
        if column.kind in ("text", "boolean"):
            features = np.flatnonzero(sources == place)
            yield (data.x[:, features] > 0.5) @ np.arange(1, len(features) + 1)
    yield from data.missing[:, list(schema.incomplete)].T.astype(int)


def _ranks(codes: Array) -> Array:
    """For each position, how many earlier ones have the same code."""
    order = np.argsort(codes, kind="stable")
    ordered = codes[order]
    ranks = np.empty(len(codes), int)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(ordered, ordered)
    return ranks
