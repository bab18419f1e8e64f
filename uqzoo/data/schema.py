"""How a table becomes rows of numbers, and back."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, listed
from uqzoo.data import columns, row_columns
from uqzoo.data.alignment import RowIndex
from uqzoo.data.columns import Input
from uqzoo.data.encoded import BESIDE, Rows
from uqzoo.data.frames import as_frame
from uqzoo.data.grouping import Grouping
from uqzoo.data.imputation import Imputer
from uqzoo.data.levels import OrderedLevels
from uqzoo.data.observation_model import ObservationModel
from uqzoo.data.places import AXES, Places
from uqzoo.data.support import Support
from uqzoo.data.unpacking import unpacked
from uqzoo.findings import reading, warn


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
    #: If there are any such, or an array had unused columns, the order in which all were given.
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
        names = [column.name for column in self.columns] + [each.name for each in self.factors]
        return list(dict.fromkeys(names))

    @property
    def factors(self) -> list[Grouping]:
        """Each column of the effects, once. It may also be an input."""
        return list(
            {each.name: each for effect in self.effects for each in effect.factors}.values()
        )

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
        frame, named = as_frame(unpacked(table, self.columns))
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

    def read(
        self, frame: pd.DataFrame, with_missing: bool, training: bool = False
    ) -> tuple[Array, dict[str, Any]]:
        """The features before the indicators, NaN where missing, and what is `BESIDE` them."""
        encode = Input.encode_with_missing if with_missing else Input.encode
        nothing = np.empty((len(frame), 0))
        height = np.zeros((len(frame), 1)) if self.places else nothing
        x = np.hstack([*(encode(column, frame[column.name]) for column in self.columns), height])
        degrees = self.places.degrees(frame) if self.places else nothing
        if self.places:
            x[:, self.axes] = self.places.in_space(degrees)
        firsts = np.unique(self.sources, return_index=True)[1]
        codes = [each.read(frame, training) for each in self.effects]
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
        # A new level of g:h does not say which g it had, so a plain effect of g speaks first.
        pairs = zip(self.effects, rows.levels.T, strict=True)
        for each, codes in sorted(pairs, key=lambda pair: len(pair[0].parts)):
            decoded = each.written(codes) | decoded
        frame = pd.DataFrame(
            {name: decoded[name] for name in self.names}, index=pd.RangeIndex(len(rows))
        )
        for key, name in self.observation.row_columns.items():
            decode = row_columns.ROW_COLUMNS[key].decode
            frame[name] = decode(rows.per_row[key], self.observation.censoring)
        return frame
