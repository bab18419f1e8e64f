"""Levels of a text input that training did not have, in joint draws.

A new level is taken as one more from the population of the K known ones. With f at each of those:

    f(new) = their mean + τ (z + z₀ / √K),     τ² = their sum of squares / χ²(K - 1)

All the rows of a level share z, and all new levels share z₀ and χ². That is Student's prediction of
one more value. z is a random mix of the known levels, so that a level may matter more at some
inputs than at others.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, chunks
from uqzoo.data.frames import as_frame
from uqzoo.data.grouping import Grouping
from uqzoo.data.rows import Data, Rows
from uqzoo.data.schema import Schema
from uqzoo.predictive.families import Categorical, Components
from uqzoo.predictive.operations import shifted

#: The most rows, over all known levels, that are predicted at once.
_MOST_ROWS = 4096
#: Two or three levels hardly bound τ, so it stops at this many sds of y, or at these log odds.
_MOST_SDS = 2.0
_MOST_LOG_ODDS = 3.0


def codes_of(schema: Schema, table: Any) -> Array | None:
    """Rows x input columns: a number that follows from a new level's label, or else zero.

    None if there is no new level. A fit that does not impute has already refused any.
    """
    if not (schema.imputer and any(column.levels for column in schema.columns)):
        return None
    frame, _ = as_frame(table)
    if not set(schema.names) <= set(frame.columns):  # the columns are matched by position
        frame = frame.set_axis(schema.by_position(frame.shape[1]), axis=1)
    codes = np.zeros((len(frame), len(schema.columns)), np.int64)
    for place, column in enumerate(schema.columns):
        if len(column.levels) > 1:
            values = frame[column.name]
            is_new = column.unknown(values) & values.notna().to_numpy()
            codes[is_new, place] = -Grouping(column.name, ()).encode(values[is_new])
    return codes if codes.any() else None


def as_known(rows: Rows, codes: Array) -> Rows:
    """The rows, in which a new level no longer counts as a missing cell of each row's own."""
    return replace(rows, missing=rows.missing & (codes == 0))


def with_drawn(
    parts: Components,
    data: Data,
    rows: Rows,
    codes: Array,
    key: int,
    at: Callable[[Rows], Components],
) -> Components:
    """With a draw of each new level, which depends on the `key` and the level alone.

    `at` gives the components at other rows, for any draws.
    """
    most = _MOST_LOG_ODDS if data.n_logits else _MOST_SDS * data.schema.y_scale
    offset = np.zeros(_function(parts).shape)
    size = offset.shape[1]
    for place in np.flatnonzero(codes.any(axis=0)).tolist():
        count = len(data.schema.columns[place].levels)
        shared = np.random.default_rng([key, place])
        inflation = np.sqrt((count - 1) / shared.chisquare(count - 1, size))
        error_of_mean = shared.standard_normal((count, size)) / np.sqrt(count)

        some = np.flatnonzero(codes[:, place])
        moves = _moves(data.schema, rows.take(some), place, at)
        means = moves.mean(axis=1, keepdims=True)
        deviations = (moves - means) / np.sqrt(count - 1)
        sds = np.linalg.norm(deviations, axis=1).max(axis=1)
        factors = np.minimum(inflation, np.maximum(most / (sds[:, None] + 1e-100), 1))
        for code in np.unique(codes[some, place]):
            own = codes[some, place] == code
            scores = np.random.default_rng([key, place, code]).standard_normal((count, size))
            mixed = np.einsum("ikc,ks->isc", deviations[own], scores + error_of_mean)
            offset[some[own]] += means[own] + factors[own, :, None] * mixed
    return shifted(parts, offset if data.n_logits else offset[..., 0])


def _function(parts: Any) -> Array:
    """Rows x draws x outputs of f: one output for a quantity, and a centred logit for a class."""
    if isinstance(parts, Categorical):
        return np.asarray(parts.log_p - parts.log_p.mean(axis=2, keepdims=True))
    return np.asarray(parts.loc[..., None])


def _moves(schema: Schema, rows: Rows, place: int, at: Callable[[Rows], Components]) -> Array:
    """Rows x known levels x outputs: how far f moves, on average, if a row has that level."""
    count = len(schema.columns[place].levels)
    features = np.flatnonzero(schema.sources == place)
    indicators = np.eye(count)[:, -len(features) :]
    pieces = []
    for index in chunks(len(rows), _MOST_ROWS // (count + 1)):
        many = rows.take(np.repeat(index, count + 1))
        x = many.x.reshape(len(index), count + 1, -1)
        x[:, 1:, features] = indicators
        f = _function(at(schema.rows(x.reshape(many.x.shape), vars(many)))).mean(axis=1)
        f = f.reshape(len(index), count + 1, -1)
        pieces.append(f[:, 1:] - f[:, :1])
    return np.concatenate(pieces)
