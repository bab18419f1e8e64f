"""Checking the value of each option of a run, as Python gives it or as it was typed in a shell."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from uqzoo.base.audience import for_audience, option, quoted_option
from uqzoo.base.errors import InputError, check_choice
from uqzoo.contract.spec import Method, Task
from uqzoo.data.frames import as_frame
from uqzoo.families import family_named


def parse(name: str, value: Any) -> Any:
    """An option's value in the one form that the workflow uses."""
    if name in _LISTS:
        return _LISTS[name](name, _items(value))
    if value is None and name not in ("table", *_SWITCHES):
        return None
    if name in _SWITCHES:
        return _switch(name, value)
    return _SINGLE[name](name, value)


def _refusal(name: str, expected: str, value: object) -> InputError:
    shown = repr(value)
    if len(shown) > 60 or "\n" in shown:
        shown = f"a value of type {type(value).__name__}"
    return InputError(f"{option(name)} must be {expected}, not {shown}.")


def _items(value: Any) -> list[Any]:
    """One value, or several, as a list."""
    if value is None:
        return []
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | pd.DataFrame):
        return list(value)
    return [value]


def _is_number(value: object, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _refusal(name, "True or False", value)
    return bool(value)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise _refusal(name, "text", value)
    return value


def _name(name: str, value: Any) -> str:
    """The name of a column or a sheet, which may be an integer."""
    if not (isinstance(value, str) or _is_number(value, Integral)):
        raise _refusal(name, "a name", value)
    return str(value)


def _names(name: str, values: list[Any]) -> tuple[str, ...]:
    return tuple(_name(name, value) for value in values)


def _choice(choices: Iterable[str], name: str, value: Any) -> str:
    check_choice(option(name), _text(name, value), choices)
    return str(value)


def _whole_number(least: int, name: str, value: Any) -> int:
    if not _is_number(value, Integral) or value < least:
        raise _refusal(name, f"a whole number of {least} or more", value)
    return int(value)


def _number(name: str, value: Any) -> float:
    if not _is_number(value):
        raise _refusal(name, "a number", value)
    return float(value)


def _seconds(name: str, value: Any) -> float:
    if not (_is_number(value) and 0 < value < np.inf):
        raise _refusal(name, "a positive number of seconds", value)
    return float(value)


def _plan(name: str, value: Any) -> Path | Mapping[str, Any]:
    return value if isinstance(value, Mapping) else _path(name, value)


def _path(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise _refusal(name, "a path", value)
    return Path(value)


def _table(name: str, value: Any) -> Path | pd.DataFrame:
    if isinstance(value, str | os.PathLike):
        return Path(value)
    is_foreign_frame = hasattr(value, "to_pandas") and hasattr(value, "columns")
    if not (isinstance(value, pd.DataFrame) or is_foreign_frame):
        raise _refusal(name, "a pandas or Polars DataFrame, or the path of a file", value)
    return as_frame(value)[0]


def _spellings(name: str, values: list[Any]) -> tuple[str, ...]:
    for value in values:
        if not (isinstance(value, str) or _is_number(value)):
            raise _refusal(name, "text or a number", value)
    return tuple(map(str, values))


def _row_numbers(name: str, values: list[Any]) -> tuple[int, ...]:
    rows: list[int] = []
    for value in values:
        if isinstance(value, str):
            for part in value.split(","):
                rows += _row_range(name, part)
        else:
            rows.append(_whole_number(1, name, value))
    return tuple(rows)


def _row_range(name: str, typed: str) -> range:
    match = re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,7}))?\s*", typed)
    rows = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not rows:
        example = for_audience(library="[2, 10, 11]", shell="2,10-12")
        raise InputError(
            f"{quoted_option(name, typed)} is not understood. Give rows such as {example}."
        )
    return rows


def _bounds(name: str, value: Any) -> tuple[float | None, float | None]:
    try:
        low, high = map(_bound, value.split(",") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        example = for_audience(library="(0, 100) or (0, None)", shell="0,100 or 0,none")
        raise InputError(
            f"{quoted_option(name, value)} is not understood. Give two ends, such as {example}."
        ) from None
    return low, high


def _bound(end: Any) -> float | None:
    return None if str(end).strip().lower() in ("", "none") else float(end)


def _levels(name: str, values: list[Any]) -> tuple[Any, ...]:
    """One text is a list with commas. Of several, each is a level, and may have a comma."""
    if len(values) == 1 and isinstance(values[0], str):
        return tuple(level.strip() for level in values[0].split(","))
    return tuple(values)


def _family(name: str, value: Any) -> str:
    return family_named(value).name


_SWITCHES = ("log", "count_copies", "extend", "thorough", "drop_missing", "progress")
_LISTS: dict[str, Callable[[str, list[Any]], tuple[Any, ...]]] = {
    **dict.fromkeys(("features", "members", "effects", "places", "models", "text"), _names),
    "levels": _levels,
    "skip_rows": _row_numbers,
    "missing": _spellings,
}
_SINGLE: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("table", "test"), _table),
    **dict.fromkeys(("target", "group", "time", "sheet"), _name),
    **dict.fromkeys(("noise_column", "exposure_column", "censored_column", "trials_column"), _name),
    "weight_column": _name,
    **dict.fromkeys(("delimiter", "decimal", "encoding", "date_order", "scheduler"), _text),
    **dict.fromkeys(("transform", "censoring", "formula", "noise_formula"), _text),
    **dict.fromkeys(("seed", "refits"), partial(_whole_number, 0)),
    **dict.fromkeys(
        ("tune", "chains", "cores", "header_row", "horizon"), partial(_whole_number, 1)
    ),
    "folds": partial(_whole_number, 2),
    "draws": partial(_whole_number, 4),
    "task": partial(_choice, get_args(Task.__value__)),
    "method": partial(_choice, get_args(Method.__value__)),
    "noise": _family,
    "bounds": _bounds,
    "resolution": _number,
    "out": _path,
    "budget": _seconds,
    "plan": _plan,
}
