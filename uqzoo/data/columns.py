"""Checking a table's columns, and turning them into numbers and back."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from uqzoo.base import labels
from uqzoo.base.arrays import Array, is_constant
from uqzoo.base.audience import for_audience, row_at
from uqzoo.base.errors import InputError, counted, did_you_mean, listed
from uqzoo.findings import prediction, warn

MAX_LEVELS = 100
#: The level of an empty cell of text.
MISSING = "(missing)"
_EPOCH = pd.Timestamp("1970-01-01")
_DAY = pd.Timedelta(days=1)
_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_DURATIONS = {"timedelta", "timedelta64"}

type Kind = Literal["number", "boolean", "text", "date"]


@dataclass(frozen=True)
class Input:
    """One input column as it was in training.

    A text column becomes one indicator per level but the first; a date becomes days since 1970.
    A duration is a number of seconds.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    #: A date's time zone. It is empty if there was none, and None in a file that does not say.
    zone: str | None = field(default=None, compare=False)
    #: Whether text stays one feature, its level's position, as the index of a PyMC model does.
    coded: bool = field(default=False, compare=False)
    #: The name of a matrix that holds it, under which new rows may give that whole.
    matrix: str = field(default="", compare=False)
    #: What to tell one whose new rows lack it, if its name does not say enough.
    remedy: str = field(default="", compare=False)
    #: Whether it is an input of a user's PyMC model, whose fit has no options for its table.
    adopted: bool = field(default=False, compare=False)
    #: For an index of positions, the column in which new rows may give its `labels` instead.
    labelled_in: str = field(default="", compare=False)
    labels: tuple[str, ...] = field(default=(), compare=False)

    @property
    def features(self) -> list[str]:
        """The names of the numbers that this column becomes."""
        if self.kind != "text" or self.coded:
            return [self.name]
        return [f"{self.name}[{level}]" for level in self.levels[1:] or self.levels]

    def encode(self, values: pd.Series) -> Array:
        """Rows x features."""
        if self.coded:
            return self._positions(values)[:, None]
        if self.kind == "text":
            codes = self._codes(values)
            if (codes < 0).any():
                unseen = listed(_labels(values)[codes < 0].unique())
                options = f", with the column {_as_effect()}, or {with_imputation()}"
                raise InputError(
                    f"Column {self.name!r} has the level {unseen}, which training did not have. "
                    f"Use one of {listed(self.levels)}, or fit again with rows of the new level"
                    f"{'' if self.adopted else options}."
                )
            return np.eye(len(self.levels))[codes, -len(self.features) :]
        found = kind_of(values) if len(values) else self.kind
        if self.kind == "date" and found in ("date", "text"):
            return self._days(values)[:, None]
        if found == "date" or self.kind == "date":
            raise InputError(
                f"Column {self.name!r} held {self.kind}s in training, but holds {found}s here. "
                f"Give it {self.kind}s."
            )
        return as_numbers(self.name, values)[:, None]

    def unknown(self, values: pd.Series) -> Array:
        """Which cells are empty, or hold a level that training did not have."""
        empty = values.isna().to_numpy()
        return empty | (self._codes(values) < 0) if self.levels else empty

    def encode_with_missing(self, values: pd.Series) -> Array:
        """The same, where an unknown cell is NaN, unless training had a level for such cells."""
        unknown = self.unknown(values)
        block = np.empty((len(values), len(self.features)))
        block[~unknown] = self.encode(values[~unknown])
        block[unknown] = self.encode(pd.Series([MISSING])) if MISSING in self.levels else np.nan
        return block

    def decode(self, block: Array) -> Any:
        """The user's values, from rows x features."""
        if self.coded:
            return np.array(self.levels, dtype=object)[block[:, 0].astype(int)]
        if self.kind == "text":
            codes = (block @ np.arange(len(self.levels))[-block.shape[1] :]).astype(int)
            return np.array(self.levels, dtype=object)[codes]
        if self.kind == "date":
            moments = _EPOCH + pd.to_timedelta(np.round(block[:, 0] * 86_400e6), unit="us")
            return moments.tz_localize("UTC").tz_convert(self.zone) if self.zone else moments
        return block[:, 0] != 0 if self.kind == "boolean" else block[:, 0]

    def _codes(self, values: pd.Series) -> Array:
        """Each cell's position among the levels, or -1."""
        return labels.positions(values, self.levels, self.name)

    def _positions(self, values: pd.Series) -> Array:
        """The same for a `coded` column, which may also give a level by its position."""
        codes = self._codes(values)
        if (codes < 0).all() and pd.to_numeric(pd.Series(self.levels), errors="coerce").hasnans:
            codes = labels.positions(values, range(len(self.levels)), self.name)
        if (codes < 0).any():
            raise InputError(
                f"Column {self.name!r} has {listed(_labels(values)[codes < 0].unique())}, but the "
                f"model has values only for {listed(self.levels)}. To predict another group, give "
                "it a place in the model with no rows, and sample again."
            )
        return codes.astype(float)

    def _days(self, values: pd.Series) -> Array:
        try:
            stamps = pd.to_datetime(values, utc=True, format="ISO8601").dt.tz_localize(None)
        except ValueError as error:
            raise InputError(
                f"Column {self.name!r} should hold dates. Convert it with pandas.to_datetime."
            ) from error
        zone = _zone(values) if len(values) else self.zone
        if self.zone is not None and bool(zone) != bool(self.zone):
            warn(prediction.time_zone_mismatch(self.name, self.zone, zone or ""), stacklevel=2)
        return np.asarray((stamps - _EPOCH) / _DAY, dtype=float)


def is_duration(values: pd.Series) -> bool:
    """Whether a column holds lengths of time, however they are stored."""
    if values.dtype == object:
        return types.infer_dtype(values, skipna=True) in _DURATIONS
    return bool(values.dtype.kind == "m")


def only_value(values: pd.Series, column: Input) -> Any:
    """The value of a training column that never varies, or else None."""
    if values.hasnans or len(column.levels) > 1:  # whether a cell is empty may matter
        return None
    numbers = column.encode(values)
    if not is_constant(numbers)[0]:
        return None
    return float(numbers[0, 0]) if column.kind == "number" else labels.spelt(values.iloc[0])


def differs_from(values: pd.Series, constant: Any) -> bool:
    """Whether any cell holds a value other than `constant`."""
    values = values.dropna()
    if isinstance(constant, float) and kind_of(values) == "number":
        return not np.allclose(as_numbers(str(values.name), values), constant, rtol=1e-6, atol=0)
    return bool((labels.positions(values, [constant], values.name) < 0).any())


def kind_of(values: pd.Series) -> Kind:
    """What a column holds."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "text"
    inferred = types.infer_dtype(values, skipna=True)
    if inferred == "boolean":
        return "boolean"
    if inferred in _NUMERIC or is_duration(values):
        return "number"
    if inferred in ("datetime64", "datetime", "date"):
        return "date"
    if inferred in ("string", "mixed", "mixed-integer"):
        return "text"
    raise InputError(
        f"Column {values.name!r} holds {inferred} values. Convert it to real numbers or to text."
    )


def learn_column(values: pd.Series, is_label: bool = False) -> Input:
    """Freeze how a training column is encoded. If it `is_label`, even its numbers are levels."""
    name = str(values.name)
    if is_label and not isinstance(values.dtype, pd.CategoricalDtype):
        values = _as_levels(values)
    empty = [MISSING] if values.hasnans else []
    values = values.dropna()
    if values.empty and empty:
        raise InputError(f"Column {name!r} is empty, so it cannot be filled. Leave it out.")
    kind = kind_of(values)
    if kind != "text":
        return Input(name, kind, zone=_zone(values) if kind == "date" and len(values) else None)
    refuse_stray_words(values)
    distinct = values.drop_duplicates()
    if isinstance(values.dtype, pd.CategoricalDtype):  # its first level is the user's baseline
        found = list(_labels(distinct.sort_values()))
    else:
        found = sorted(_labels(distinct))
    levels = list(dict.fromkeys([*found, *empty]))
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(levels)} different labels, and the limit is {MAX_LEVELS}. "
            f"Leave it out if it is an identifier, name it {_as_effect()} if its labels are "
            "groups, or merge its rare labels."
        )
    return Input(name, kind, tuple(levels))


def _as_levels(values: pd.Series) -> pd.Series:
    """A column as categories, in the order of any numbers, so that 2 comes before 10."""
    text = values.astype(object).map(labels.spelt, na_action="ignore")
    found = pd.Series(sorted(text.dropna().unique()), dtype=object)
    order = np.argsort(pd.to_numeric(found, errors="coerce").to_numpy(float), kind="stable")
    return text.astype(pd.CategoricalDtype(found.iloc[order]))


def refuse_stray_words(values: pd.Series) -> None:
    """Refuse a column of numbers that a few words have turned into text."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return
    counts = values.value_counts()
    is_number = pd.to_numeric(counts.index.to_series(), errors="coerce").notna().to_numpy()
    if 0.8 * len(values) <= counts[is_number].sum() < len(values) and is_number.sum() > 10:
        as_numbers(str(values.name), values)


def as_numbers(name: str, values: pd.Series) -> Array:
    """The column as floats, or an error that names its first word. A duration is in seconds."""
    if is_duration(values):
        values = pd.Series(pd.to_timedelta(values.to_numpy()).total_seconds())
    elif values.dtype.kind == "M":
        raise InputError(f"Column {name!r} should hold numbers, but holds dates. Convert it.")
    numbers = pd.to_numeric(
        values.astype(object) if values.dtype == "category" else values, errors="coerce"
    ).to_numpy(dtype=float, na_value=np.nan)
    words = np.flatnonzero(~np.isfinite(numbers))
    if words.size:
        raise InputError(
            f"Column {name!r} should hold numbers, but has {values.iloc[words[0]]!r} in "
            f"{row_at(int(words[0]))} ({words.size} such cells). Correct them or, if the column "
            "holds labels, give it the 'category' dtype."
        )
    return np.asarray(numbers)


def pick(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The named columns, each of which must be there once."""
    counts = Counter(frame.columns)
    for name in names:
        if not counts[name]:
            raise InputError(f"X has no column {name!r}. {did_you_mean(name, frame.columns)}")
        if counts[name] > 1:
            raise InputError(f"X has {counts[name]} columns named {name!r}. Rename all but one.")
    return frame[list(names)]


def unusable(values: pd.Series, filled: Collection[str] = ()) -> Array:
    """Which cells are infinite, or are missing from a column that is not one of those `filled`."""
    if values.dtype == np.float64:  # the usual kind, which NumPy checks far sooner than pandas
        cells = values.to_numpy()
        return np.asarray(np.isinf(cells) if values.name in filled else ~np.isfinite(cells))
    missing = np.zeros(len(values), bool) if values.name in filled else values.isna().to_numpy()
    if types.is_float_dtype(values) or values.dtype == object:
        return np.asarray(missing | values.isin([np.inf, -np.inf]).to_numpy(bool, na_value=False))
    return np.asarray(missing)


def refuse_unusable(
    columns: Sequence[pd.Series], remedy: str, filled: Collection[str] = ()
) -> None:
    """Refuse such cells, with each column's count."""
    counts = [(values.name, int(unusable(values, filled).sum())) for values in columns]
    found = [f"{cells} in {name!r}" for name, cells in counts if cells]
    if found:
        raise InputError(f"Some cells are missing or infinite: {', '.join(found)}. {remedy}")


def refuse_rows(name: str, values: Array, bad: Array, remedy: str) -> None:
    """Name the first of the `bad` rows, if there are any."""
    if bad.any():
        raise InputError(
            f"{name!r} is {values[bad][0]:.10g} in {row_at(int(bad.argmax()))} "
            f"({counted(int(bad.sum()), 'such row')}). {remedy}"
        )


def with_imputation() -> str:
    """How the reader asks for missing inputs to be imputed, as the end of a sentence."""
    return for_audience(
        library="with fill_missing=True",
        run="without drop_missing=True",
        shell="without --drop-missing",
    )


def _as_effect() -> str:
    return for_audience(library="among the effects", shell="in --effects")


def _labels(values: pd.Series) -> pd.Series:
    return values.astype(object).map(str)


def _zone(values: pd.Series) -> str:
    """The name of the first time's zone. A bare offset counts as UTC."""
    zone = pd.Timestamp(values.iloc[0]).tz
    return "" if zone is None else getattr(zone, "key", None) or getattr(zone, "zone", "UTC")
