"""A formula's terms by group, as the `EffectTerms` that every model's effects share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.contract.effect_terms import EffectTerms
from uqzoo.data.rows import Data, Rows
from uqzoo.models.additive.terms import Group
from uqzoo.models.additive.variables import Columns, Reader, Variables, ones, side_by_side

_MOST_SLOPES = 20
#: The median of a standard normal's square.
_MEDIAN_SQUARE = 0.455
#: An input whose mean is more than so many sds from zero has its slopes pivot about that mean.
_FAR_FROM_ZERO = 3.0


def effect_terms(variables: Variables, groups: Sequence[Group]) -> EffectTerms:
    """Those of the `groups`, and an intercept for each other effect of the schema."""
    effects = variables.data.schema.effects
    names: list[str] = []
    owners: list[int] = []
    sets: list[int] = []
    units: list[float] = []
    readers: list[Reader] = []
    for k, effect in enumerate(effects):
        own = [group for group in groups if group.by == effect.columns] or [Group(effect.columns)]
        for group in own:
            slopes, (distances, sds) = _slopes(variables, group)
            first = len(names)
            if group.intercept:
                # An intercept at zero is an extrapolation, which varies more than the rows do.
                names.append(effect.name)
                units.append(np.hypot(1, np.linalg.norm(distances)))
                readers.append(ones)
            names += [f"{name} | {effect.name}" for name in slopes.names]
            units += list(1 / sds)
            readers.append(slopes.read)
            added = range(first, len(names))
            owners += [k] * len(added)
            sets += [first] * len(added) if group.correlated else added
    is_slope = np.array(
        [name != effects[k].name for name, k in zip(names, owners, strict=True)], bool
    )
    return EffectTerms(
        tuple(names),
        np.array(owners, int),
        np.array([len(effects[k].levels) for k in owners], int),
        np.array(sets, int),
        np.array(units),
        is_slope,
        side_by_side(readers) if is_slope.any() else None,
    )


def _slopes(variables: Variables, group: Group) -> tuple[Columns, Any]:
    """Their columns; and each one's mean, in sds, above its sd."""
    coded = variables.coded(group.slopes, {frozenset()} if group.intercept else set())
    names = [name for columns in coded.values() for name in columns.names]
    if len(names) > _MOST_SLOPES:
        raise InputError(
            f"Each level of {':'.join(group.by)} would have {len(names)} slopes, and the limit is "
            f"{_MOST_SLOPES}. For a label with many levels, write (1 | group:label)."
        )
    plain = side_by_side([columns.read for columns in coded.values()])
    key = f"moments of {' + '.join(coded)} | {':'.join(group.by)}"
    means, sds = variables.frozen(key, lambda: variables.moments(plain))
    # With years or dates, the correlation with an intercept at zero would be all but -1.
    is_far = (np.abs(means) > _FAR_FROM_ZERO * sds) & group.intercept & group.correlated
    pivots = np.where(is_far, means, 0.0)
    names = [f"center({name})" if far else name for name, far in zip(names, is_far, strict=True)]

    def read(rows: Rows) -> Any:
        return plain(rows) - pivots

    return Columns(names, read), ((means - pivots) / sds, sds)


def centring(terms: EffectTerms, data: Data, residuals: Array) -> Array:
    """`EffectTerms.centring`: the share of a level's fitted slopes that is signal, by moments."""
    found = np.zeros(terms.firsts[-1])
    loadings = terms.loadings(data)
    for number in np.unique(terms.sets[terms.pairs[0]]):
        own = np.flatnonzero(terms.sets == number)
        codes = data.levels[:, terms.owners[own[0]]]
        size = terms.sizes[own[0]]
        z = loadings[:, own] * terms.units[own]
        grams = np.zeros((size, len(own), len(own)))
        np.add.at(grams, codes, z[:, :, None] * z[:, None, :])
        products = np.zeros((size, len(own)))
        np.add.at(products, codes, z * residuals[:, None])
        inverses = np.linalg.inv(grams + 1e-6 * np.eye(len(own)))
        fitted = np.einsum("gij,gj->gi", inverses, products)
        df = len(data) - np.minimum(np.bincount(codes, minlength=size), len(own)).sum()
        noise = np.sum((residuals - np.sum(z * fitted[codes], axis=1)) ** 2) / df if df else np.inf
        errors = (noise + 1e-100) * inverses[:, -1, -1]
        # Medians, since the slopes of a level with few rows may be wild.
        spread = np.median((fitted[:, -1] - np.median(fitted[:, -1])) ** 2) / _MEDIAN_SQUARE
        signal = max(spread - np.median(errors), 0.0)
        found[terms.firsts[own[0]] : terms.firsts[own[-1] + 1]] = np.tile(
            signal / (signal + errors), len(own)
        )
    return found
