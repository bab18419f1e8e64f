"""A model's data as the columns of X, and back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.data.columns import Input
from uqzoo.data.observation_model import ObservationModel
from uqzoo.data.rows import Data, Rows
from uqzoo.data.schema import Schema
from uqzoo.data.training import scaled, with_target_scale
from uqzoo.foreign.reading import Reading
from uqzoo.foreign.row_axis import Leaf

_WRAP = "Wrap each array that has a value for every row in pm.Data, and pass that model."


class Inputs(Protocol):
    """How the columns of X give the `inputs` of a `Reading`.

    `frame` has their training values, and `notes` what a user should know of them.
    """

    columns: list[Input]
    frame: pd.DataFrame
    notes: list[str]

    def arrays(self, schema: Schema, rows: Rows) -> list[Array]:
        """The inputs at these rows."""


class Containers:
    """The columns of X are the model's `pm.Data`, with one for each column of a matrix."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.columns: list[Input] = []
        self.notes: list[str] = []
        self._values: dict[str, Any] = {}
        #: For each input, the positions of its columns. It has none if it is a constant.
        self._places: list[list[int]] = []
        #: By position, the numbers for which the levels of an index stand.
        self._numbers: dict[int, Array] = {}
        #: By the position of an index that holds positions, its dimension, whose labels differ.
        self._dims: dict[int, str] = {}
        unnamed: list[str] = []
        # An array that a model uses twice, as in a[g] + b[g] * x, is in its graph twice.
        seen: dict[Any, list[int]] = {}
        for leaf in reading.inputs:
            first = len(self.columns)
            name = _name(leaf, reading)
            size = leaf.indexed and reading.joint.values[leaf.indexed[0]].shape[leaf.indexed[1]]
            key = (name, leaf.is_index, size, leaf.axis, leaf.values.shape, leaf.values.tobytes())
            if key in seen:
                self._places.append(seen[key])
                continue
            if reading.tie:
                self._add_positions(leaf)
            elif name:
                self._add(leaf, name)
            elif (leaf.values != leaf.values[0]).any():
                unnamed.append(f"array {len(unnamed) + 1}")
                self._add(leaf, unnamed[-1], f"That is an array in the model's graph. {_WRAP}")
            self._places.append(list(range(first, len(self.columns))))
            seen[key] = self._places[-1]
        if unnamed:
            self.notes.append(
                f"Some of the model's data are no pm.Data, and are shown as {', '.join(unnamed)}. "
                f"New rows need their names, and any centring or scaling that they had. {_WRAP}"
            )
        self.frame = pd.DataFrame(self._values, index=pd.RangeIndex(len(reading.y)))
        for place, dim in self._dims.items():
            self._offer_labels(place, dim)

    def _offer_labels(self, place: int, dim: str) -> None:
        """Let an index take positions under its own name, and labels under its dimension's.

        PyMC keeps those names apart. Where a dimension's could mean two columns, it means neither.
        """
        model = self._reading.joint.model
        column = self.columns[place]
        name = column.name
        labels = tuple(map(str, model.coords[dim]))
        is_taken = dim in self._values
        is_shared = list(self._dims.values()).count(dim) > 1
        labelled_in = f"{name} label" if is_taken or is_shared else dim
        remedy = f"New rows give positions in {dim!r} as {name!r}, where 0 stands for {labels[0]}"
        if len(set(labels)) == len(labels) == len(column.levels):
            remedy += f", or its labels as {labelled_in!r}"
            column = replace(column, labelled_in=labelled_in, labels=labels)
        self.notes.append(f"{remedy}.")
        self.columns[place] = replace(column, remedy=f"{remedy}.")

    def _add_positions(self, leaf: Leaf) -> None:
        reading = self._reading
        remedy = (
            f"This model predicts only its training rows, since {reading.tie}. Give their "
            "positions as the column 'row', as fit.X does."
        )
        self.notes.append(remedy)
        self._add(leaf, "row", remedy)

    def _add(self, leaf: Leaf, name: str, remedy: str = "") -> None:
        table = leaf.values.reshape(len(leaf.values), -1)
        matrix = name if leaf.values.ndim == 2 and leaf.axis == 0 else ""
        for own, values in zip(self._names(leaf, name), table.T, strict=True):
            if leaf.is_index:
                numbers, levels = self._levels(leaf, values)
                self._numbers[len(self.columns)] = numbers
                column = Input(own, "text", levels, coded=True, matrix=matrix, remedy=remedy)
                values = np.array(levels, dtype=object)[np.searchsorted(numbers, values)]
            else:
                kind: Any = "boolean" if values.dtype == bool else "number"
                column = Input(own, kind, matrix=matrix, remedy=remedy)
            self.columns.append(column)
            self._values[own] = values

    def _names(self, leaf: Leaf, name: str) -> list[str]:
        """A matrix's columns have the labels of its dimension, if no other column has one."""
        model = self._reading.joint.model
        shape = leaf.values.shape[1:]
        dims = model.named_vars_to_dims.get(name) or ()
        labels = model.coords.get(dims[1 - leaf.axis]) if len(dims) == 2 else None
        taken = {*self._values, *(each.name for each in model.data_vars)}
        if _are_names(labels) and taken.isdisjoint(labels or ()):
            return [str(label) for label in labels or ()]
        if np.prod(shape) == 1:
            return [name]
        return [f"{name}[{', '.join(map(str, place))}]" for place in np.ndindex(shape)]

    def _levels(self, leaf: Leaf, values: Array) -> tuple[Array, tuple[str, ...]]:
        """The numbers that an index may have, and their labels."""
        if leaf.indexed is None or leaf.values.ndim > 1:
            numbers = np.unique(values)
            return numbers, tuple(map(str, numbers))
        variable, axis = leaf.indexed
        size = self._reading.joint.values[variable].shape[axis]
        numbers = np.union1d(np.arange(size), values)
        model = self._reading.joint.model
        dims = model.named_vars_to_dims.get(variable.name)
        dim = dims[axis] if dims else ""
        labels = model.coords.get(dim)
        if _are_names(labels) and len(labels or ()) == len(numbers):
            return numbers, tuple(map(str, labels or ()))
        if labels and list(map(str, labels)) != list(map(str, range(size))):
            self._dims[len(self.columns)] = dim
        return numbers, tuple(map(str, numbers))

    def arrays(self, schema: Schema, rows: Rows) -> list[Array]:
        x = rows.x.copy()
        for place, numbers in self._numbers.items():
            x[:, place] = numbers[x[:, place].astype(int)]
        arrays = []
        for leaf, places in zip(self._reading.inputs, self._places, strict=True):
            shape = (len(rows), *leaf.values.shape[1:])
            values = x[:, places].reshape(shape) if places else leaf.values[0]
            arrays.append(np.broadcast_to(values, shape).astype(leaf.symbol.dtype))
        return arrays


def _name(leaf: Leaf, reading: Reading) -> str:
    """That of a container, or of another observed variable."""
    if leaf.source is None:
        return ""
    model = reading.joint.model
    others = {model.rvs_to_values[rv]: rv.name for rv in model.observed_RVs}
    # The logp of a CustomDist may read the user's own container, and not its copy.
    is_container = leaf.source.name in [each.name for each in model.data_vars]
    return str(leaf.source.name if is_container else others.get(leaf.source, ""))


def _are_names(labels: Sequence[Any] | None) -> bool:
    """Whether labels are distinct words, which no one could take for positions."""
    if not labels or len(set(labels)) < len(labels):
        return False
    are_text = all(isinstance(label, str) for label in labels)
    return are_text and bool(pd.to_numeric(pd.Series(labels), errors="coerce").isna().all())


def observation_of(reading: Reading, given: ObservationModel) -> ObservationModel:
    """How the graph says that y was recorded."""
    low, high = reading.support.interval(reading.y, reading.censored)
    is_censored = not reading.support.counted and bool((low < high).any())
    return ObservationModel(
        given.transform, reading.support, given.censoring, given.row_columns, is_censored
    )


def table_of(reading: Reading, inputs: Inputs, classes: Sequence[Any], codes: Array) -> Data:
    """The training rows. For classes, `codes` has the place among them of each of PyMC's values."""
    frame = inputs.frame
    observation = ObservationModel()
    if sides := set(reading.censored.tolist()) - {0}:
        flag = "censored" if "censored" not in frame else f"{reading.name} censored"
        censoring: Any = "both" if len(sides) == 2 else "right" if sides == {1} else "left"
        observation = ObservationModel(censoring=censoring, row_columns={"censored": flag})
        frame = frame.assign(
            **{flag: reading.censored if len(sides) == 2 else reading.censored != 0}
        )
    schema = Schema(
        tuple(replace(column, adopted=True) for column in inputs.columns),
        named=True,
        centre=np.empty(0),
        scale=np.empty(0),
        target=reading.name,
        y_centre=0.0,
        y_scale=1.0,
        classes=tuple(classes),
        observation=observation_of(reading, observation),
        durations=(),
    )
    x, beside = schema.read(frame, False)
    schema = scaled(schema, x, beside, False)
    observed = codes[reading.y] if classes else reading.y.astype(float)
    return with_target_scale(
        Data(**vars(schema.filled(x, beside)), observed=observed, schema=schema)
    )
