"""A formula's variables at any rows, which in a plain program hold tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from uqzoo.base.arrays import Array, is_constant, moments
from uqzoo.base.errors import InputError, counted
from uqzoo.contract.form import library, zeros
from uqzoo.data.rows import Data, Rows
from uqzoo.models.additive.terms import Fixed, Variable, evaluate

#: From rows to rows x columns.
type Reader = Callable[[Rows], Any]


class Columns(NamedTuple):
    """Named columns of a design matrix."""

    names: list[str]
    read: Reader


def side_by_side(readers: Sequence[Reader]) -> Reader:
    """Their columns, one after another."""

    def read(rows: Rows) -> Any:
        return library(rows.x).concatenate([zeros(rows, 0), *(each(rows) for each in readers)], 1)

    return read


def crossed(first: Reader, second: Reader) -> Reader:
    """Each column of the `first` times each of the `second`."""

    def read(rows: Rows) -> Any:
        a = first(rows)
        b = second(rows)
        return (a[:, :, None] * b[:, None, :]).reshape((a.shape[0], a.shape[1] * b.shape[1]))

    return read


def ones(rows: Rows) -> Any:
    """The intercept's column."""
    return zeros(rows, 1) + 1


@dataclass(frozen=True, eq=False)
class Variables:
    """Reads variables, and keeps in `state` whatever it learns from the training rows `data`.

    A `state` that is already full is only read, so predictions use what training froze.
    """

    data: Data
    state: dict[str, Array]
    prefix: str = ""

    def frozen(self, key: str, learn: Callable[[], Any]) -> Array:
        """What was learnt under this key, or else what is learnt now."""
        if self.prefix + key not in self.state:
            self.state[self.prefix + key] = np.asarray(learn())
        return self.state[self.prefix + key]

    def place(self, column: str) -> int:
        """The position of an input among the schema's."""
        return [each.name for each in self.data.schema.columns].index(column)

    def features(self, column: str) -> Array:
        """The positions of its features."""
        return np.flatnonzero(self.data.schema.sources == self.place(column))

    def levels(self, variable: Variable) -> tuple[str, ...]:
        """Those of a label, or none."""
        if not isinstance(variable.expression, str):
            return ()
        return self.data.schema.columns[self.place(variable.expression)].levels

    def kind(self, variable: Variable) -> str:
        """That of its column, or `"number"` for arithmetic."""
        if not isinstance(variable.expression, str):
            return "number"
        return self.data.schema.columns[self.place(variable.expression)].kind

    def is_label(self, variable: Variable) -> bool:
        """Whether it has levels. As in R, false and true are two."""
        return self.kind(variable) in ("text", "boolean")

    def indicators(self, variable: Variable) -> Reader:
        """A column for each level of a label, or for false and for true."""
        features = self.features(variable.columns[0])
        if len(self.levels(variable)) == 1:
            return ones

        def read(rows: Rows) -> Any:
            later = rows.x[:, features]
            return library(later).concatenate([1 - later.sum(axis=1)[:, None], later], axis=1)

        return read

    def number(self, variable: Variable) -> Reader:
        """One column."""
        features = {}
        centres = {}
        for column in variable.columns:
            if self.levels(Variable.of(column)):
                raise InputError(
                    f"{column!r} holds labels, so the formula cannot use it as a number. Write it "
                    f"alone, as (1 | {column}), or as by={column}."
                )
            features[column] = self.features(column)[0]
            if column != variable.expression:
                centres[column] = self.standardising(Variable.of(column))

        def read(rows: Rows) -> Any:
            def column(name: str, how: str) -> Any:
                values = rows.x[:, features[name]]
                if how:
                    centre, sd = centres[name]
                    values = (values - centre) / (sd if how == "scale" else 1.0)
                return values

            with np.errstate(all="ignore"):
                values = zeros(rows) + evaluate(variable.expression, column, library(rows.x))
            if isinstance(values, np.ndarray) and not (usable := np.abs(values) < 1e100).all():
                first = rows.x[np.argmin(usable)]
                where = " and ".join(f"{name} is {first[j]:.6g}" for name, j in features.items())
                raise InputError(
                    f"{variable.name} has no finite value where {where} "
                    f"({counted(int((~usable).sum()), 'such row')}). Correct those rows, or change "
                    "the formula, as log1p(x) allows zeros."
                )
            return values[:, None]

        return read

    def standardising(self, variable: Variable) -> Array:
        """The training mean and sd of a number."""
        key = f"moments of {variable.name}"
        return self.frozen(key, lambda: self.moments(self.number(variable))[:, 0])

    def moments(self, read: Reader) -> Array:
        """2 x columns: means and sds. A constant's sd is taken as its size, or as 1."""
        values = read(self.data)
        mean, variance = moments(values, self.data.weight)
        return np.array(
            [mean, np.where(is_constant(values), np.maximum(abs(mean), 1), variance**0.5)]
        )

    def coded(self, terms: Sequence[Fixed], spanned: set[frozenset[str]]) -> Mapping[str, Columns]:
        """By term, its columns, with treatment contrasts as in R.

        A label loses its first level where the rest of its term is `spanned` already. The intercept
        is the empty set.
        """
        spanned = set(spanned)
        found = {}
        for term in terms:
            whole = frozenset(variable.name for variable in term.variables)
            parts = [self._part(v, whole - {v.name} in spanned) for v in term.variables]
            names = list(map(":".join, product(*(part.names for part in parts))))
            found[term.name] = Columns(names, reduce(crossed, [part.read for part in parts]))
            spanned |= {whole, *(whole - {v.name} for v in term.variables if self.is_label(v))}
        return found

    def _part(self, variable: Variable, has_baseline: bool) -> Columns:
        levels = self.levels(variable)
        if not levels and (has_baseline or not self.is_label(variable)):
            return Columns([variable.name], self.number(variable))
        levels = levels or ("False", "True")
        every = self.indicators(variable)
        first = int(has_baseline)
        names = [f"{variable.columns[0]}[{level}]" for level in levels[first:]]
        return Columns(names, lambda rows: every(rows)[:, first:])
