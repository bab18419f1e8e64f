"""The variance that an imputed value adds to its row's prediction.

Where training lacked many values of a column, the model has learnt their variance. Any other is
drawn many times, and the spread of the function over those draws takes that variance's place.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtr

from uqzoo.base.arrays import Array, Draws, chunks, even_scores
from uqzoo.data.rows import Data, Rows
from uqzoo.data.schema import Schema
from uqzoo.data.training import MANY_MISSING
from uqzoo.predictive.families import Categorical, Components
from uqzoo.predictive.operations import shift_and_variance, shifted, widened

#: The number of imputations of a row, in regression and in classification.
_IMPUTATIONS = 64
_CLASS_IMPUTATIONS = 16
#: The most imputed rows that are predicted at once.
_MOST_ROWS = 4096


def with_learnt(parts: Components, data: Data, draws: Draws, missing: Array) -> Components:
    """With the variance that was learnt for these `missing` cells."""
    if not (missing.any() and "gap_sd" in draws):
        return parts
    return widened(parts, missing[:, list(data.schema.incomplete)] @ (draws["gap_sd"] ** 2).T)


def with_missing(
    parts: Components, data: Data, draws: Draws, rows: Rows, at: Callable[[Rows], Any]
) -> Components:
    """With all the variance of the rows' imputed values.

    `at` gives the components at other rows. For classes they are of the same draws as `parts`.
    """
    if not rows.missing.any():
        return parts
    learnt = (data.missing.sum(axis=0) >= MANY_MISSING) & ("gap_sd" in draws)
    parts = with_learnt(parts, data, draws, rows.missing & learnt)
    open_cells = rows.missing & ~learnt
    some = np.flatnonzero(open_cells.any(axis=1))
    if not len(some):
        return parts
    size = _CLASS_IMPUTATIONS if data.n_logits else _IMPUTATIONS
    blocks = [some[index] for index in chunks(len(some), _MOST_ROWS // size)]
    drawn = ((i, at(_drawn(data.schema, rows.take(i), open_cells[i], size))) for i in blocks)
    if isinstance(parts, Categorical):
        log_p = parts.log_p.copy()
        for index, each in drawn:
            by_cell = each.log_p.reshape(len(index), size + 1, *log_p.shape[1:])
            log_p[index] = logsumexp(by_cell[:, 1:], axis=1) - np.log(size)
        return replace(parts, log_p=log_p)
    shift, variance = np.zeros((2, len(rows), 1))
    for index, each in drawn:
        f = each.loc.reshape(len(index), size + 1, -1)
        moves = f[:, 1:] - f[:, :1]
        own = shift_and_variance(parts, moves)
        shift[index, 0], variance[index, 0] = np.mean(own, axis=2)
    return widened(shifted(parts, shift), variance)


def _drawn(schema: Schema, rows: Rows, cells: Array, size: int) -> Rows:
    """Each row as it was filled, and then `size` times with those `cells` drawn."""
    assert schema.imputer is not None
    sources = schema.sources
    scores = even_scores(size, len(sources), purpose=3)
    values = schema.unstandard(
        schema.imputer.scatter(schema.standard(rows.x, rows.missing), scores)
    )
    for place, column in enumerate(schema.columns):
        if column.kind in ("text", "boolean") and cells[:, place].any():
            own = np.flatnonzero(sources == place)  # its filled indicators are probabilities
            chances = np.clip(rows.x[:, own], 0, 1)
            edges = (chances / np.maximum(chances.sum(axis=1, keepdims=True), 1)).cumsum(axis=1)
            chosen = (edges[:, None] < ndtr(scores[:, own[:1]])).sum(axis=2)
            values[..., own] = chosen[..., None] == np.arange(len(own))
    many = rows.take(np.repeat(np.arange(len(rows)), size + 1))
    x = many.x.reshape(len(rows), size + 1, -1)
    np.copyto(x[:, 1:, : len(sources)], values, where=cells[:, None, sources])
    return schema.rows(many.x, vars(many))
