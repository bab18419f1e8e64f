"""The checked, encoded rows that a model sees, and everything frozen from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, some_counts
from uqzoo.base.errors import InputError, listed
from uqzoo.data import columns, links, row_columns
from uqzoo.data.alignment import RowIndex
from uqzoo.data.columns import Input
from uqzoo.data.grouping import Grouping
from uqzoo.data.imputation import Imputer
from uqzoo.data.levels import OrderedLevels
from uqzoo.data.observation_model import ObservationModel, forward, log_slope
from uqzoo.data.places import AXES, Places
from uqzoo.data.support import Support
from uqzoo.findings import reading, warn


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded inputs.

    Attributes
    ----------
    x
        Rows x features, in the user's units.
    z
        The same, centred and scaled as the training rows were.
    per_row
        An array for each key of `ROW_COLUMNS`, which holds its default if no column was given.
    levels
        Rows x random effects: each row's level, as `Grouping.encode` gives it.
    missing
        Rows x input columns: which values were imputed. It has no columns if none may be.
    degrees
        Rows x 2: any declared longitude and latitude.
    """

    x: Array
    z: Array
    per_row: Mapping[str, Array]
    levels: Array
    missing: Array
    degrees: Array

    def __len__(self) -> int:
        return len(self.x)

    @property
    def error(self) -> Array:
        """Each row's known measurement error, as a standard deviation, or else zero."""
        return self.per_row["error"]

    @property
    def exposure(self) -> Array:
        """What a count's mean is proportional to, or else one."""
        return self.per_row["exposure"]

    @property
    def trials(self) -> Array:
        """The trials, of which a binomial y counts the successes, or else one."""
        return self.per_row["trials"]

    @property
    def weight(self) -> Array:
        """How many times each row counts."""
        return self.per_row["weight"]

    @property
    def censored(self) -> Array:
        """-1 where the true target is at most the recorded one, 1 where at least, and else 0."""
        return self.per_row["censored"]

    def take(self, index: Array) -> Self:
        """Some of the rows."""
        arrays = {name: getattr(self, name)[index] for name in _ARRAYS}
        per_row = {key: values[index] for key, values in self.per_row.items()}
        return replace(self, per_row=per_row, **arrays)


#: What is known of each row beside its features.
BESIDE = tuple(item.name for item in fields(Rows) if item.name not in ("x", "z"))
_ARRAYS = tuple(item.name for item in fields(Rows) if item.name != "per_row")


def stacked(parts: Sequence[Rows]) -> Rows:
    """Several sets of rows, end to end."""
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
    per_row = {key: np.concatenate([p.per_row[key] for p in parts]) for key in parts[0].per_row}
    return Rows(per_row=per_row, **arrays)


@dataclass(frozen=True, eq=False)
class Schema:
    """How a table becomes numbers. It is learnt from the training rows, and then frozen.

    The features are those of the `columns`, then the height of any `places`, and then the
    missing-value indicators. A table with no inputs gets one that is constant.
    """

    columns: tuple[Input, ...]
    named: bool
    centre: Array
    scale: Array
    target: str
    y_centre: float
    y_scale: float
    classes: tuple[Any, ...] = ()
    observation: ObservationModel = field(default_factory=ObservationModel)
    #: If some inputs are nearly collinear, the matrix that decorrelates them.
    unmix: Array | None = None
    effects: tuple[Grouping, ...] = ()
    places: Places | None = None
    imputer: Imputer | None = None
    #: The positions of the columns that had missing values in training.
    incomplete: tuple[int, ...] = ()
    #: The positions of those among them that have a missing-value indicator.
    marked: tuple[int, ...] = ()
    #: Whether the duplicates are taken for a resample's, and so count in the likelihood.
    resampled: bool = False
    #: Whether some rows keep a weight other than 1, which `frequencies` has not written out.
    weighted: bool = False
    #: By name, the one value of each input that was left out for being constant.
    constants: Mapping[str, Any] = field(default_factory=dict)
    #: If there are any such, the order in which the inputs were given.
    given: tuple[str, ...] = ()
    #: The columns that held durations, the target included. None in a file that does not say.
    durations: tuple[str, ...] | None = None
    #: What the training rows were called, by which a later argument is aligned with them.
    index: RowIndex = field(default_factory=RowIndex)

    def __post_init__(self) -> None:
        if self.classes and self.observation.is_ordered:
            object.__setattr__(self, "classes", OrderedLevels(self.classes))

    @property
    def logits(self) -> tuple[Any, ...]:
        """The classes, if each has a logit of its own. Ordinal levels share one function."""
        return () if self.observation.ordinal else self.classes

    @property
    def logged(self) -> bool:
        """Whether ln y is modelled."""
        return self.observation.transform == "log"

    @property
    def support(self) -> Support:
        """The values that y can take."""
        return self.observation.support

    @property
    def noise_column(self) -> str | None:
        """The column of known measurement errors."""
        return self.observation.row_columns.get("error")

    @property
    def extras(self) -> list[str]:
        """The per-row columns of X, which describe the target."""
        return self.observation.columns

    @property
    def names(self) -> list[str]:
        """The columns of X that a prediction rests on: the inputs, and then the effects."""
        return [column.name for column in self.columns] + [each.name for each in self.effects]

    @property
    def sources(self) -> Array:
        """For each feature before the indicators, the position of its column."""
        own = [place for place, column in enumerate(self.columns) for _ in column.features]
        return np.array([*own, self.names.index(self.places.latitude)] if self.places else own, int)

    @property
    def axes(self) -> list[int]:
        """The positions of the features that hold a place."""
        if not self.places:
            return []
        sources = self.sources
        east, north = (int(np.argmax(sources == self.names.index(n))) for n in self.places.names)
        return [east, north, len(sources) - 1]

    @property
    def _added(self) -> list[Input]:
        if not self.columns:
            return [Input("(constant)", "boolean")]
        return [Input(f"{self.columns[place].name}[filled]", "boolean") for place in self.marked]

    @property
    def features(self) -> list[str]:
        """The name of each column of the encoded inputs."""
        names = [name for column in self.columns for name in column.features]
        if self.places:
            names.append(AXES[-1])
        names += [added.name for added in self._added]
        for feature, axis in zip(self.axes, AXES, strict=False):
            names[feature] = axis
        return names

    @property
    def owners(self) -> list[Input]:
        """The user's column behind each feature. An indicator stands for itself."""
        return [self.columns[place] for place in self.sources] + self._added

    def by_position(self, width: int) -> list[str]:
        """The names of an array's columns. It may have the constant ones or lack them."""
        return list(self.given) if self.given and width != len(self.names) else self.names

    def encode(self, table: Any) -> Rows:
        """Check new inputs, match their columns to the training ones, and encode them."""
        frame, named = columns.as_frame(columns.unpacked(table, self.columns))
        names = self.names
        if not named or not (self.named or set(names) <= set(frame.columns)):
            names = self.by_position(frame.shape[1])
            if (self.extras and frame.shape[1] != len(names)) or self.effects:
                columns.pick(frame, [*names, *self.extras])
            elif frame.shape[1] != len(names):
                raise InputError(
                    f"X has {frame.shape[1]} columns, but the model was fitted on {len(names)}: "
                    f"{listed(names)}. Give an array of rows x {len(names)} columns."
                )
            else:
                frame = frame.set_axis(names, axis=1)
        self._warn_of_changed_constants(frame)
        needed = self.observation.columns_to_predict
        names = self.names + [name for name in self.extras if name in frame or name in needed]
        frame = columns.pick(frame, names)
        for name in names[: len(self.columns)] + names[len(self.names) :]:
            self.check_unit(frame[name])
        filled = self.names if self.imputer else ()
        remedy = "Fill or drop those rows"
        if not (self.imputer or any(column.adopted for column in self.columns)):
            remedy += f", or fit {columns.with_imputation()}"
        columns.refuse_unusable([frame[name] for name in names], f"{remedy}.", filled)
        x, beside = self.read(frame, bool(self.imputer))
        return self.filled(x, beside)

    def check_unit(self, values: pd.Series) -> None:
        """Refuse durations in a column that held bare numbers, whose unit is not known."""
        if columns.is_duration(values) and values.name not in (self.durations or ()):
            raise InputError(
                f"Column {values.name!r} holds durations, and the fit does not know the unit that "
                "it had in training. Give numbers in that unit, as by dividing by "
                "pandas.Timedelta(days=1)."
            )

    def _warn_of_changed_constants(self, frame: pd.DataFrame) -> None:
        for name, value in self.constants.items():
            if name in frame and columns.differs_from(columns.pick(frame, [name])[name], value):
                warn(reading.constant_changed(name, str(value)), stacklevel=2)

    def read(self, frame: pd.DataFrame, with_missing: bool) -> tuple[Array, dict[str, Any]]:
        """The features before the indicators, NaN where missing, and what is `BESIDE` them."""
        encode = Input.encode_with_missing if with_missing else Input.encode
        nothing = np.empty((len(frame), 0))
        height = np.zeros((len(frame), 1)) if self.places else nothing
        x = np.hstack([*(encode(column, frame[column.name]) for column in self.columns), height])
        degrees = self.places.degrees(frame) if self.places else nothing
        if self.places:
            x[:, self.axes] = self.places.in_space(degrees)
        firsts = np.unique(self.sources, return_index=True)[1]
        codes = [each.encode(frame[each.name]) for each in self.effects]
        observation = self.observation
        return x, {
            "per_row": row_columns.read(frame, observation.row_columns, observation.censoring),
            "levels": np.column_stack([nothing.astype(np.int64), *codes]),
            "missing": np.isnan(x[:, firsts] if with_missing else nothing),
            "degrees": degrees,
        }

    def standard(self, x: Array, missing: Array) -> Array:
        """The features before the indicators, as the imputer takes them."""
        own = slice(len(self.sources))
        return np.where(
            missing[:, self.sources], np.nan, (x[:, own] - self.centre[own]) / self.scale[own]
        )

    def unstandard(self, z: Array) -> Array:
        """Imputed values in the user's units. An input that was never negative stays so."""
        assert self.imputer is not None
        centre = self.centre[: z.shape[-1]]
        scale = self.scale[: z.shape[-1]]
        x = centre + scale * z
        least = centre + scale * self.imputer.low
        return np.where((x <= 0) & (least > -1e-9 * scale), least, x)

    def filled(self, x: Array, beside: Mapping[str, Any]) -> Rows:
        """Rows from the features before the indicators, with their missing values imputed."""
        x = np.array(x[:, : len(self.sources)])
        missing = beside["missing"]
        some = np.flatnonzero(missing.any(axis=1))
        if self.imputer and len(some):
            z = self.standard(x[some], missing[some])
            x[some] = np.where(np.isnan(z), self.unstandard(self.imputer.fill(z)), x[some])
        return self.rows(np.ascontiguousarray(self.with_indicators(x, missing), float), beside)

    def with_indicators(self, x: Array, missing: Array) -> Array:
        """The features with the missing-value indicators, or the constant, after them."""
        added = missing[:, list(self.marked)] if self.columns else np.zeros((len(x), 1))
        return np.hstack([x, added])

    def refilled[R: Rows](self, rows: R) -> R:
        """Rows that another fit to the same table has imputed, as this one would."""
        if not rows.missing.any():
            return rows
        again = self.filled(rows.x, vars(rows))
        return replace(rows, x=again.x, z=again.z)

    def adopted[R: Rows](self, rows: R) -> R:
        """Rows that another fit to the same table has encoded, as this one would."""
        return self.refilled(replace(rows, z=self.rows(rows.x, vars(rows)).z))

    def standardised(self, x: Any) -> Any:
        """The `z` of an array or a tensor of features."""
        z = (x - self.centre) / self.scale
        return z if self.unmix is None else z @ self.unmix

    def rows(self, x: Array, beside: Mapping[str, Any]) -> Rows:
        """Rows from inputs that are already numbers."""
        known = {name: beside[name] for name in BESIDE}
        # A saved fit may be older than some kinds of per-row column.
        known["per_row"] = row_columns.with_defaults(known["per_row"], len(x))
        return Rows(x, self.standardised(x), **known)

    def decode(self, rows: Rows) -> pd.DataFrame:
        """The table that these rows came from, with its missing values."""
        decoded = {}
        sources = self.sources
        for place, column in enumerate(self.columns):
            missing = rows.missing[:, place] if rows.missing.shape[1] else np.zeros(len(rows), bool)
            block = rows.x[:, np.flatnonzero(sources == place)]
            values = pd.Series(column.decode(np.where(missing[:, None], 0.0, block)))
            decoded[column.name] = values.mask(missing) if missing.any() else values
        if self.places:
            decoded |= dict(zip(self.places.names, rows.degrees.T, strict=True))
        for each, codes in zip(self.effects, rows.levels.T, strict=True):
            decoded[each.name] = each.decode(codes)
        frame = pd.DataFrame(decoded, index=pd.RangeIndex(len(rows)))
        for key, name in self.observation.row_columns.items():
            decode = row_columns.ROW_COLUMNS[key].decode
            frame[name] = decode(rows.per_row[key], self.observation.censoring)
        return frame


@dataclass(frozen=True, eq=False)
class Data(Rows):
    """Training rows, as a model receives them.

    Attributes
    ----------
    observed
        The target in the user's units, or each row's position in `schema.classes`.
    schema
        Names, levels and scales. Default priors scale with `schema.y_scale`.
    state
        What the model's `prepare` learnt.
    original
        If some rows are duplicates, the position of each row's first occurrence.
    kept
        If the model may see only some of the rows, their positions.
    """

    observed: Array
    schema: Schema
    state: Mapping[str, Array] = field(default_factory=dict)
    original: Array | None = None
    kept: Array | None = None

    @property
    def y(self) -> Array:
        """What the PyMC program observes: the target, or its log or its root."""
        return self.schema.observation.modelled(self.observed)

    @property
    def rough(self) -> links.Rough | None:
        """What the target says roughly of the model's function, unless that is `y` itself."""
        observation = self.schema.observation
        if observation.ordinal:
            return links.of_levels(self.observed, self.weight, self.n_classes, observation.pivot)
        guess = links.ROUGH.get((observation.link, observation.support.counted))
        return guess(self.observed, self.per_row) if guess else None

    @property
    def working(self) -> Array:
        """A rough value of the model's function at each row, such as the log of a count's rate."""
        rough = self.rough
        return self.y if rough is None else rough.values

    @property
    def ends(self) -> tuple[Array, Array]:
        """On the scale of `y`, what each row is known to lie between. Exact rows have y twice."""
        low, high = self.schema.support.interval(self.observed, self.censored)
        transform = self.schema.observation.transform
        return forward(transform, low), forward(transform, high)

    @property
    def log_jacobian(self) -> Array:
        """What each row adds to a log density of `y` to make it one of `observed`."""
        exact = np.equal(*self.ends)
        return np.where(exact, log_slope(self.schema.observation.transform, self.y), 0.0)

    @property
    def n_classes(self) -> int:
        """Zero in regression."""
        return len(self.schema.classes)

    @property
    def n_logits(self) -> int:
        """The same for a model's outputs: zero where one function serves, as for ordinal levels."""
        return len(self.schema.logits)

    @property
    def is_weighted(self) -> bool:
        """Whether a row may count other than once. Weights that were written out leave none."""
        return self.schema.weighted

    @property
    def has_fractions(self) -> bool:
        """Whether some weight is not whole, so that no one count can be held out."""
        return bool((self.weight % 1).any())

    @property
    def total_weight(self) -> float:
        """How many rows these count for."""
        return float(self.weight.sum()) if self.is_weighted else len(self)

    @property
    def total_log_jacobian(self) -> float:
        """What the rows add to the log likelihood of `y` to make it that of `observed`."""
        return float((self.weight * self.log_jacobian).sum())

    @cached_property
    def sizes(self) -> list[Array]:
        """For each effect, the number of rows in each of its levels."""
        pairs = zip(self.schema.effects, self.levels.T, strict=True)
        return [np.bincount(codes, minlength=len(each.levels)) for each, codes in pairs]

    def take(self, index: Array) -> Self:
        """Some of the rows, with the same frozen scaling and state."""
        return replace(super().take(index), observed=self.observed[index], original=None, kept=None)

    def sample(self, most: int) -> Self:
        """At most so many rows that each count once, drawn in proportion to any weights."""
        rows = self.take(some_counts(self.weight, most))
        return rows.with_weights(np.ones(len(rows))) if self.is_weighted else rows

    def folded(self) -> Self:
        """The same likelihood from fewer rows: those that a weight has repeated are merged."""
        if self.schema.index.copies is None:
            return self
        known = [values for key, values in self.per_row.items() if key != "weight"]
        table = np.column_stack([self.observed, self.x, self.levels, self.missing, *known])
        _, firsts, kind = np.unique(table, return_index=True, return_inverse=True, axis=0)
        return self.take(firsts).with_weights(np.bincount(kind, self.weight))

    def with_weights(self, weight: Array) -> Self:
        """The same rows, counted otherwise."""
        schema = replace(self.schema, weighted=bool((weight != 1).any()))
        return replace(self, per_row={**self.per_row, "weight": weight}, schema=schema)

    def with_copies(self, index: Array) -> Self:
        """`take`, for rows that come with all their duplicates, which stay marked."""
        if self.original is None:
            return self.take(index)
        places = np.empty(len(self), int)
        places[index] = np.arange(len(index))
        return replace(self.take(index), original=places[self.original[index]])

    def distinct(self) -> Self:
        """The rows that are not duplicates."""
        return self if self.original is None else self.take(np.unique(self.original))
