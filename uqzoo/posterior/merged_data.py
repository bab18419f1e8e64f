"""One table for the members of a blend, which may each have seen other columns."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, listed
from uqzoo.data.columns import Input
from uqzoo.data.observation_model import ObservationModel
from uqzoo.data.row_columns import ROW_COLUMNS
from uqzoo.data.rows import Data
from uqzoo.data.support import Support
from uqzoo.data.training import scaled, with_target_scale
from uqzoo.posterior.posterior import Posterior


def merged(fits: Mapping[str, Posterior], logged: bool, support: Support) -> Data:
    """The training rows, with every column that any member has, in the widest member's order."""
    datas = [fit.table for fit in fits.values()]
    if any(data.schema.classes != datas[0].schema.classes for data in datas):
        raise InputError(
            "The members list their classes in different orders, so they cannot be blended. Give "
            f"each the same {option('levels', ...)}."
        )
    frame, inputs, effects = _columns(fits)
    durations = [data.schema.durations for data in datas]
    schema = replace(
        datas[0].schema,
        columns=tuple(inputs.values()),
        named=any(data.schema.named for data in datas),
        observation=_observation(datas, inputs, logged, support),
        unmix=None,
        constants={
            n: v for data in datas for n, v in data.schema.constants.items() if n not in inputs
        },
        given=next((d.schema.given for d in datas if {*inputs} <= {*d.schema.given}), ()),
        durations=None if None in durations else tuple(n for own in durations for n in own or ()),
        effects=tuple(each for name, each in effects.items() if name not in inputs),
        places=next((data.schema.places for data in datas if data.schema.places), None),
    )
    fill = any(data.schema.imputer for data in datas)
    x, beside = schema.read(frame, fill, training=True)
    schema = scaled(schema, x, beside, fill)
    for key, kind in ROW_COLUMNS.items():
        if kind.defines_target:
            beside["per_row"][key] = datas[0].per_row[key]
    original = min(datas, key=lambda data: len(data.distinct())).original
    rows = vars(schema.filled(x, beside))
    return with_target_scale(
        Data(**rows, observed=datas[0].observed, schema=schema, original=original)
    )


def _columns(fits: Mapping[str, Posterior]) -> tuple[pd.DataFrame, dict[str, Any], dict[str, Any]]:
    """Every column's values, and by name the inputs and the effects."""
    values: dict[str, pd.Series] = {}
    roles: tuple[dict[str, Any], ...] = {}, {}
    owners: dict[tuple[int, str], tuple[str, pd.Series]] = {}
    frames = {name: fit.data.schema.decode(fit.table) for name, fit in fits.items()}
    served = _served_by_others(fits, frames)
    for name in sorted(fits, key=lambda name: -len(fits[name].data.schema.columns)):
        schema = fits[name].data.schema
        frame = frames[name].drop(columns=served[name])
        both: tuple[Any, ...] = schema.columns, schema.effects
        for role, items in enumerate(both):
            for place, item in enumerate(items):
                if item.name in served[name]:
                    continue
                own = pd.Series(fits[name].table.levels[:, place]) if role else frame[item.name]
                owner, first = owners.setdefault((role, item.name), (name, own))
                if roles[role].setdefault(item.name, item) != item or not _same(first, own):
                    raise _clash(owner, name, item.name)
        values = {**dict(frame.items()), **values}
    values |= {name: own for (role, name), (_, own) in owners.items() if role == 0}
    return pd.DataFrame(values, index=frame.index), roles[0], roles[1]


def _served_by_others(
    fits: Mapping[str, Posterior], frames: Mapping[str, pd.DataFrame]
) -> dict[str, list[str]]:
    """By member, the columns for which another's will do.

    A PyMC model's index has labels, and takes positions too. Another member may hold either.
    A formula's `C(code)` makes labels of what another member takes as numbers, or orders as text.
    """
    served: dict[str, list[str]] = {name: [] for name in fits}
    schemas = {name: fit.data.schema for name, fit in fits.items()}
    held: list[tuple[str, Any]] = [
        (name, item) for name, own in schemas.items() for item in (*own.columns, *own.effects)
    ]
    for (first, index), (second, other) in permutations(held, 2):
        column = index.name
        if other.name != column or not _may_be_read_otherwise(index, other):
            continue
        if column in served[first] or column in served[second]:
            continue
        if _reads_alike(other, frames[second][column], frames[first][column]):
            served[second].append(column)
        elif _reads_alike(index, frames[first][column], frames[second][column]):
            served[first].append(column)
        else:
            raise _clash(first, second, column)
    return served


def _may_be_read_otherwise(item: Any, other: Any) -> bool:
    if not (isinstance(item, Input) and item.kind == "text"):
        return False
    if item.coded or not isinstance(other, Input):
        return item.coded
    return other.kind != "text" or (item != other and {*item.levels} == {*other.levels})


def _reads_alike(item: Any, own: pd.Series, other: pd.Series) -> bool:
    has_gaps = isinstance(item, Input) and (own.hasnans or other.hasnans)
    encode = item.encode_with_missing if has_gaps else item.encode
    try:
        return bool(np.array_equal(encode(own), encode(other), equal_nan=True))
    except InputError:
        return False


def _clash(first: str, second: str, column: str) -> InputError:
    return InputError(
        f"{first!r} and {second!r} both have a column {column!r}, with different values. A blend "
        "gives all its members one table, so rename it for one of them."
    )


def _same(first: pd.Series, second: pd.Series) -> bool:
    if first.dtype == second.dtype == float:
        return bool(np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True))
    return bool(((first == second) | (first.isna() & second.isna())).all())


def _observation(
    datas: list[Data], inputs: Mapping[str, Any], logged: bool, support: Support
) -> ObservationModel:
    return replace(
        datas[0].schema.observation,
        transform="log" if logged else None,
        support=support,
        row_columns=_row_columns(datas, inputs),
    )


def _row_columns(datas: list[Data], inputs: Mapping[str, Any]) -> dict[str, str]:
    """The members' per-row columns, but for those that another member takes as an input."""
    found = {}
    for key, kind in ROW_COLUMNS.items():
        each = [data.schema.observation.row_columns.get(key) for data in datas]
        names = sorted({name for name in each if name is not None})
        own = [name for name in names if name not in inputs]
        rivals = names if kind.needed_to_predict or kind.defines_target else own
        if len(rivals) > 1 or (kind.defines_target and len(set(each)) > 1):
            raise InputError(
                f"The members have different {kind.option.replace('_', ' ')}s, "
                f"{listed(dict.fromkeys(each))}, for the same measurements. Fit them with one."
            )
        if own:
            found[key] = own[0]
    return found
