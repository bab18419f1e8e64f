"""A Bambi model, read through the PyMC model that it builds. Bambi itself is never imported."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.data.columns import MAX_LEVELS, Input, kind_of, learn_column
from uqzoo.data.rows import Rows
from uqzoo.data.schema import Schema
from uqzoo.foreign.adopted import PyMC, read
from uqzoo.foreign.evaluation import Values
from uqzoo.foreign.inputs import Containers
from uqzoo.foreign.reading import Reading
from uqzoo.foreign.row_axis import TiedRowsError
from uqzoo.foreign.snapshot import snapshot


def is_bambi(model: Any) -> bool:
    """Whether it is a `bambi.Model`."""
    return any(kind.__module__ == "bambi.models" for kind in type(model).__mro__)


@dataclass(frozen=True, kw_only=True, repr=False)
class Bambi(PyMC):
    """The same for a Bambi model, whose inputs are the columns that its formula names."""

    formula: str

    @classmethod
    def of(cls, model: Any, observed: str | None = None) -> Self:
        """From a `bambi.Model`. It is built if it has not been."""
        if not model.built:
            model.build()
        if model.response_term.is_weighted:
            raise InputError(
                "A weighted() response has no distribution from which a row could be predicted. "
                "Repeat the rows, or model their noise with a formula for sigma."
            )
        program, hidden = _with_true_intercepts(model)
        hidden |= {
            rv.name: rv.name.removesuffix("_offset")
            for rv in program.free_RVs
            if rv.name.endswith("_offset") and rv.name.removesuffix("_offset") in program.named_vars
        }
        reading = read(program, observed)
        try:
            inputs: Any = Containers(reading) if reading.tie else Design(model, reading)
        except TiedRowsError as error:
            reading = Reading(reading.joint, reading.name, tie=str(error))
            inputs = Containers(reading)
        return cls(
            observed=reading.name,
            reading=reading,
            inputs=inputs,
            classes=_classes(model.response_term, reading.n_classes),
            hidden=hidden,
            formula="; ".join([model.formula.main, *model.formula.additionals]),
        )

    def __repr__(self) -> str:
        return f"Bambi({self.formula}, {self.reading.family})"


def _with_true_intercepts(model: Any) -> tuple[Any, dict[str, str]]:
    """A copy of its PyMC model, and by the name of each centred intercept, that of the true one.

    Bambi samples the intercept at the inputs' means, but records the one at zero under its name.
    """
    centred = {}
    for part in model.backend.distributional_components.values():
        if part.design_matrix_without_intercept is not None:
            centred[_name(part.component.intercept_term)] = part
    hidden = {f"{name}_centered": name for name in centred}
    program = snapshot(model.backend.model, renamed={name: own for own, name in hidden.items()})
    for own, name in hidden.items():
        part = centred[name]
        shape = (-1, *program[own].shape)
        terms = part.component.common_terms.values()
        slopes = pt.concatenate([program[_name(term)].reshape(shape) for term in terms])
        intercept = program[own] - part.design_matrix_without_intercept.mean(axis=0) @ slopes
        pm.Deterministic(name, intercept, program, program.named_vars_to_dims.get(own))
    return program, hidden


def _name(term: Any) -> str:
    return str(term.alias or term.name)


def _classes(response: Any, count: int) -> tuple[Any, ...]:
    """The label of each value that PyMC observes."""
    levels = list(response.term.levels or ()) if response.categorical else []
    if response.success is not None:  # a Bernoulli's
        levels.sort(key=lambda level: level == response.success)
    if len(levels) != count:
        return tuple(range(count))
    return tuple(level.item() if isinstance(level, np.generic) else level for level in levels)


class _Source(NamedTuple):
    """What computes some columns of a design from a table, and which of its columns that reads."""

    compute: Callable[[pd.DataFrame], Any]
    names: set[str]

    def __call__(self, frame: pd.DataFrame) -> Array:
        values = self.compute(frame)
        dense = values.toarray() if hasattr(values, "toarray") else values
        return np.asarray(dense, float).reshape(len(frame), -1)


class Design:
    """Bambi's design matrices at any rows, with the splines, contrasts and means of training.

    Its graph holds them as constants. Each of their columns is recognised by its values, among
    those that the formula's terms give for the training rows.
    """

    def __init__(self, model: Any, reading: Reading) -> None:
        self._reading = reading
        self.notes: list[str] = []
        parts = list(model.conditional_parameters.values())
        tables = [part.design.data.reset_index(drop=True) for part in parts]
        table = pd.DataFrame({name: own[name] for own in tables for name in own})
        self._sources = [source for part in parts for source in _sources(part)]
        self._sources += [  # trials, and the bounds of truncation
            _Source(partial(pd.DataFrame.get, key=name), {name})
            for name in sorted(model.response_term.term.var_names & set(table), reverse=True)
            if kind_of(table[name]) == "number" and not np.array_equal(table[name], reading.y)
        ]
        known = [source(table) for source in self._sources]
        self._recipes = [
            [_recognised(column, known) for column in leaf.values.reshape(len(table), -1).T]
            for leaf in reading.inputs
        ]
        self._used = sorted({at for own in self._recipes for at, _, _ in own if at is not None})
        names = set().union(*(self._sources[at].names for at in self._used))
        factors = {name for part in parts for name in _factors(part)}
        self.frame = table[[name for name in model.data if name in names and name in table]]
        self.columns = [_column(self.frame[name], name in factors) for name in self.frame]
        self._originals = {
            column.name: {str(value): value for value in self.frame[column.name].unique()}
            for column in self.columns
            if column.kind == "text"
        }

    def arrays(self, schema: Schema, rows: Rows) -> list[Array]:
        frame = schema.decode(rows)
        frame = frame.assign(**{k: frame[k].map(own) for k, own in self._originals.items()})
        with np.errstate(all="ignore"):
            found = {at: self._sources[at](frame) for at in self._used if len(rows)}
        arrays = []
        for leaf, recipes in zip(self._reading.inputs, self._recipes, strict=True):
            table = np.zeros((len(rows), len(recipes)))
            for place, (at, column, shift) in enumerate(recipes):
                table[:, place] = shift + (found[at][:, column] if at in found else 0.0)
            shape = (len(rows), *leaf.values.shape[1:])
            arrays.append(table.reshape(shape).astype(leaf.symbol.dtype))
        return arrays


def _sources(part: Any) -> Iterator[_Source]:
    """Those of the linear predictor of one parameter."""
    for term in part.group_specific_terms.values():
        expression, factor = term.term.expr, term.term.factor
        yield _Source(expression.eval_new_data, set(expression.var_names))
        yield _Source(partial(_group_index, factor), set(factor.var_names))
    for term in (*part.common_terms.values(), *part.offset_terms.values()):
        yield _Source(term.term.eval_new_data, set(term.term.var_names))
    for term in part.hsgp_terms.values():
        if term.by_levels is None:
            yield _Source(partial(_basis, term), set(term.term.var_names))


def _group_index(factor: Any, frame: pd.DataFrame) -> Array:
    return np.asarray(factor.eval_new_data(frame).argmax(axis=1))


def _basis(term: Any, frame: pd.DataFrame) -> Array:
    x = term.term.eval_new_data(frame).reshape(len(frame), -1) - term.mean
    scale = term.maximum_distance if term.scale_predictors else 1.0
    return np.asarray(Values()[term.hsgp.prior_linearized(pt.as_tensor(x / scale))[0]])


def _recognised(column: Array, known: list[Array]) -> tuple[int | None, int, float]:
    """The source and its column that give these values, and what centring adds to them."""
    tolerance = 1e-9 * np.abs(column).max()
    for is_centred in (False, True):
        for at, table in enumerate(known):
            shifts = -table.mean(axis=0) * is_centred
            misses = np.abs(table + shifts - column[:, None]).max(axis=0)
            if misses.min() <= tolerance:
                return at, int(misses.argmin()), float(shifts[misses.argmin()])
    if (column == column[0]).all():
        return None, 0, float(column[0])
    raise TiedRowsError("a term of its formula, such as hsgp(by=...), rearranges the rows")


def _factors(part: Any) -> Iterator[str]:
    """The columns whose values are labels, even if they are numbers."""
    groups = [term.term for term in part.group_specific_terms.values()]
    yield from (name for term in groups for name in term.factor.var_names)
    for term in (*(each.term for each in part.common_terms.values()), *(g.expr for g in groups)):
        for each in getattr(term, "components", ()):
            function = getattr(getattr(each, "call", None), "callee", "C")
            if each.kind == "categoric" and function in ("C", "T", "S"):
                yield from each.var_names


def _column(values: pd.Series, is_factor: bool) -> Input:
    kind = kind_of(values)
    if kind == "text" and values.nunique() <= MAX_LEVELS:
        return learn_column(values.astype("category"))
    if kind == "text" or (is_factor and kind != "boolean"):
        levels = tuple(str(value) for value in values.drop_duplicates().sort_values())
        return Input(str(values.name), "text", levels, coded=True)
    return learn_column(values)
