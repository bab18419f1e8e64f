"""Python values as JSON, and back. Reading builds only the types that are listed here."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.contract.labelled import Labelled
from uqzoo.contract.priors import ByElement, Prior
from uqzoo.contract.spec import Spec
from uqzoo.findings import Finding

#: By name, what builds each model that a file may hold without code.
type Zoo = Mapping[str, Callable[..., Spec]]


def _moment(stamp: pd.Timestamp) -> tuple[str, str | None]:
    zone = getattr(stamp.tz, "key", None)
    return stamp.isoformat(), zone


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


# By tag: the type, what takes a value apart, and what puts it together. Subclasses come first.
_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[..., Any]]] = {
    "tuple": (tuple, list, lambda *items: items),
    "dict": (Mapping, lambda v: [list(item) for item in v.items()], lambda *pairs: dict(pairs)),
    "float": (float, lambda v: [str(v)], float),
    "by element": (ByElement, lambda v: [v.rest, v.elements], ByElement),
    "prior": (Prior, lambda v: [v.family, dict(v.parameters)], lambda f, p: Prior(f, **p)),
    "labelled": (Labelled, lambda v: [v.numbers, v.labels], Labelled),
    "finding": (Finding, lambda v: [v.code, v.severity, v.figures, v.model], Finding),
    "timestamp": (pd.Timestamp, _moment, _timestamp),
    "datetime": (datetime, lambda v: [v.isoformat()], datetime.fromisoformat),
    "date": (date, lambda v: [v.isoformat()], date.fromisoformat),
    "time": (time, lambda v: [v.isoformat()], time.fromisoformat),
    "duration": (timedelta, lambda v: [pd.Timedelta(v).value], pd.Timedelta),
    "period": (pd.Period, lambda v: [str(v.start_time), v.freqstr], pd.Period),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "fraction": (Fraction, lambda v: [v.numerator, v.denominator], Fraction),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
    "array": (
        np.ndarray,
        lambda v: [v.ravel().tolist(), v.dtype.str, list(v.shape)],
        lambda items, dtype, shape: np.array(items, dtype=dtype).reshape(shape),
    ),
}


class Pool:
    """The numeric arrays of a manifest, end to end as bytes. An array that recurs is kept once."""

    def __init__(self, content: bytes = b"") -> None:
        self.content = bytearray(content)
        self._offsets: dict[bytes, int] = {}

    def add(self, array: Array) -> list[Any]:
        """Keep an array, and return the arguments with which `get` finds it."""
        dtype = array.dtype.newbyteorder("<")
        raw = array.astype(dtype).tobytes()
        if raw not in self._offsets:
            self._offsets[raw] = len(self.content)
            self.content += raw
        return [self._offsets[raw], dtype.str, list(array.shape)]

    def get(self, offset: int, dtype: str, shape: list[int]) -> Array:
        """An array that was kept."""
        return np.frombuffer(self.content, dtype, int(np.prod(shape)), offset).reshape(shape).copy()


def encode(value: Any, other: Callable[[Any], Any], pool: Pool | None = None) -> Any:
    """Strict JSON for `value`, where `other` stands in for anything of an unlisted type."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float) and np.isfinite(value):
        return float(value)
    if isinstance(value, list):
        return [encode(item, other, pool) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) and key != "$" for key in value):
        return {key: encode(item, other, pool) for key, item in value.items()}
    if pool is not None and isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return {"$": "pooled", "of": pool.add(value)}
    for tag, (kind, parts, _) in _TYPES.items():
        if isinstance(value, kind):
            return {"$": tag, "of": [encode(part, other, pool) for part in parts(value)]}
    return other(value)


def decode(value: Any, pool: Pool | None = None) -> Any:
    """The inverse of `encode`."""
    if isinstance(value, list):
        return [decode(item, pool) for item in value]
    if not isinstance(value, dict):
        return value
    if "$" not in value:
        return {key: decode(item, pool) for key, item in value.items()}
    build = pool.get if pool is not None and value["$"] == "pooled" else _TYPES[value["$"]][2]
    return build(*decode(value["of"], pool))


def describe(model: Spec) -> dict[str, Any]:
    """A model's specification, as JSON.

    Returns
    -------
    dict
        `class` and `options`, and `complete`: whether these are enough to build the model again.
        They are not for a user's own class, or for an option such as a function, which appears by
        its name alone.
    """
    name = type(model).__name__
    named = []

    def by_name(value: Any) -> dict[str, Any]:
        named.append(getattr(value, "__name__", type(value).__name__))
        return {"$": "object", "of": named[-1:]}

    options = {f.name: encode(getattr(model, f.name), by_name) for f in fields(model) if f.init}
    ours = type(model).__module__.startswith("uqzoo.models.")
    return {"class": name, "options": options, "complete": ours and not named}


def restore(saved: Mapping[str, Any], given: Spec | None, zoo: Zoo) -> Spec:
    """The model that `describe` described: built again, or else `given` and checked against it."""
    name = saved["class"]
    if given is None:
        if not (saved["complete"] and name in zoo):
            raise InputError(
                f"This {name} fit needs code of your own, a class or a function, and files hold no "
                "code. Use it from Python. Pass the same model again: "
                f"uqzoo.load(path, model={name}(...))."
            )
        return zoo[name](**decode(saved["options"]))
    if not isinstance(given, Spec):
        raise InputError(f"model must be a model such as {name}(...), not {given!r}.")
    given = _with_former_defaults(given, saved["options"])
    found = describe(given)
    if found["class"] != name:
        raise InputError(f"The file holds a fit of {name}, not of {found['class']}. Pass that.")
    for option, value in saved["options"].items():
        if option not in found["options"] or found["options"][option] != value:
            raise InputError(
                f"The model differs from the saved one, whose {option} was {value}. "
                "Pass the model exactly as it was fitted."
            )
    return given


def _with_former_defaults(model: Spec, saved: Mapping[str, Any]) -> Spec:
    """The code that made a saved model gives another one today, where a default has changed."""
    former = {
        option.name: option.metadata["former_default"]
        for option in fields(model)
        if "former_default" in option.metadata
        and getattr(model, option.name) == option.default
        and saved.get(option.name) == option.metadata["former_default"]
    }
    return replace(model, **former) if former else model
