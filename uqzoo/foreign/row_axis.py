"""Following the axis of rows up a graph, from the observed variable to the data that carry it.

Only that path is rebuilt for other rows. All else still reads the training data, and so a mean, a
range or a group's predictor that the graph computes from them stays frozen.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.scalar.basic import Cast
from pytensor.tensor.basic import ARange
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import AdvancedSubtensor

from uqzoo.base.arrays import Array
from uqzoo.foreign.evaluation import Values, applied

#: The most ways of cutting one operation's inputs that are tried.
_MOST_TRIALS = 256
_TRIAL_ROWS = 7


class TiedRowsError(Exception):
    """A row's distribution depends on other rows. The message says how, as a clause."""


@dataclass(eq=False)
class Leaf:
    """A variable with a value for each row, at which the path ends.

    Attributes
    ----------
    source, axis
        The variable in the model's graph, and its axis of rows.
    values
        Its values there, with the rows first.
    symbol
        What stands for it, with the rows first, in the rebuilt graph.
    is_index, indexed
        Whether it selects from other variables. If it does so unchanged, one of those and its axis.
    """

    source: Any
    axis: int
    values: Array
    symbol: Any
    is_index: bool = False
    indexed: tuple[Any, int] | None = None


#: What becomes of an input of an operation: it is "cut" along an axis; it is a shape in which one
#: entry is the "count" of rows; it is a range that gives each its "number"; or it stays as it is.
type _Change = tuple[str, int] | None


class RowAxis:
    """Rebuilds variables of `size` rows for any number, `rows`, of others.

    No operation needs a rule of its own. Each is tried on a few shuffled rows, at the known
    `values`, to find which of its inputs must be cut for its result to be that of those rows.

    The path ends at the graph's inputs, and at whatever `is_leaf`. Where an operation ties rows
    together it ends too, if its result `is_constant`.
    """

    def __init__(
        self,
        values: Values,
        size: int,
        *,
        is_leaf: Callable[[Any], bool] = lambda _: False,
        is_constant: Callable[[Any], bool] = lambda _: False,
    ) -> None:
        self._is_constant = is_constant
        self.rows = pt.lscalar("rows")
        self.leaves: dict[tuple[Any, int], Leaf] = {}
        self._values = values
        self._size = size
        self._is_leaf = is_leaf
        self._some = np.random.default_rng(0).permutation(size)[: min(_TRIAL_ROWS, size - 1)]
        self._done: dict[tuple[Any, int, bool], Any] = {}

    def follow(self, variable: Any, axis: int = 0, is_index: bool = False) -> Any:
        """The variable, as a function of the leaves' symbols."""
        key = (variable, axis, is_index)
        if key not in self._done:
            is_leaf = variable.owner is None or self._is_leaf(variable)
            try:
                self._done[key] = (self._leaf if is_leaf else self._rebuilt)(*key)
            except TiedRowsError:
                if not self._is_constant(variable):
                    raise
                self._done[key] = self._leaf(*key)
        return self._done[key]

    def _leaf(self, variable: Any, axis: int, is_index: bool) -> Any:
        if (variable, axis) not in self.leaves:
            if not isinstance(self._values[variable], np.ndarray):
                raise TiedRowsError("its inputs are a sparse matrix")
            values = np.moveaxis(self._values[variable], axis, 0)
            # An input that training gave as whole numbers may lie between them in a new row.
            dtype = "bool" if values.dtype == bool else "float64"
            symbol = pt.tensor(dtype=dtype, shape=(None, *values.shape[1:]))
            self.leaves[variable, axis] = Leaf(variable, axis, values, symbol)
        leaf = self.leaves[variable, axis]
        symbol = pt.moveaxis(leaf.symbol, 0, axis) if axis else leaf.symbol
        if is_index and leaf.values.dtype.kind in "iu":
            leaf.is_index = True
            return symbol.astype(variable.dtype)
        return symbol

    def _rebuilt(self, variable: Any, axis: int, is_index: bool) -> Any:
        node = variable.owner
        inputs = []
        for place, (each, change) in enumerate(
            zip(node.inputs, self._changes(variable, axis), strict=True)
        ):
            selects = isinstance(node.op, AdvancedSubtensor) and place > 0
            if change is None:
                inputs.append(each)
            elif change[0] == "cut":
                inputs.append(self.follow(each, change[1], is_index or selects))
                if selects:
                    self._note_index(node, place)
            elif change[0] == "number":
                inputs.append(pt.arange(self.rows).reshape(self._with_rows(each, change[1])))
            else:
                lengths = [*np.ravel(self._values[each]).astype(np.int64)]
                lengths[change[1]] = self.rows
                inputs.append(pt.stack(lengths) if each.ndim else self.rows)
        try:
            return node.op.make_node(*inputs).outputs[variable.index]
        except (TypeError, ValueError, IndexError):
            raise TiedRowsError(f"its {type(node.op).__name__} takes no other rows") from None

    def _with_rows(self, variable: Any, axis: int) -> list[Any]:
        return [self.rows if own == axis else 1 for own in range(variable.ndim)]

    def _note_index(self, node: Any, place: int) -> None:
        index = _unwrapped(node.inputs[place])
        entries = list(node.op.idx_list)
        if (index, 0) in self.leaves and place - 1 in entries:
            leaf = self.leaves[index, 0]
            found = (node.inputs[0], entries.index(place - 1))
            leaf.indexed = min(leaf.indexed or found, found, key=self.length)

    def length(self, axis_of: tuple[Any, int]) -> int:
        """That of a variable's axis, in training."""
        return int(self._values[axis_of[0]].shape[axis_of[1]])

    def _changes(self, variable: Any, axis: int) -> Sequence[_Change]:
        node = variable.owner
        values = [self._values[each] for each in node.inputs]
        if isinstance(node.op, Elemwise):
            return [("cut", axis) if v.shape[axis] == self._size else None for v in values]
        wanted = np.take(self._values[variable], self._some, axis)
        choices = [self._choices(each, node) for each in node.inputs]
        for changes in islice(product(*choices), _MOST_TRIALS):
            trial = [self._changed(v, change) for v, change in zip(values, changes, strict=True)]
            try:
                with np.errstate(all="ignore"):
                    found = applied(node, trial)[variable.index]
            except (ValueError, IndexError, AssertionError, TypeError):
                continue
            if found.shape == wanted.shape and np.allclose(found, wanted, 1e-9, 1e-12, True):
                return changes
        kind = type(getattr(node.op, "core_op", node.op)).__name__
        raise TiedRowsError(f"its {kind} ties each row to the others")

    def _choices(self, variable: Any, node: Any) -> Iterator[_Change]:
        value = self._values[variable]
        shape = getattr(value, "shape", ())
        source = _unwrapped(variable).owner
        is_range = source is not None and isinstance(source.op, ARange)
        if is_range and isinstance(node.op, AdvancedSubtensor) and self._size in shape:
            yield ("number", shape.index(self._size))
        yield from (("cut", axis) for axis, length in enumerate(shape) if length == self._size)
        if (
            isinstance(value, np.ndarray | np.generic)
            and value.dtype.kind in "iu"
            and value.ndim < 2
        ):
            counts = np.flatnonzero(np.ravel(value) == self._size) if value.size < 9 else ()
            yield from (("count", int(place)) for place in counts)
        yield None

    def _changed(self, value: Any, change: _Change) -> Any:
        if change is None:
            return value
        if change[0] == "cut":
            return value[(slice(None),) * change[1] + (self._some,)]
        if change[0] == "number":
            return np.take(value, np.arange(len(self._some)), change[1])
        lengths = np.array(value)
        lengths.flat[change[1]] = len(self._some)
        return lengths


def _unwrapped(variable: Any) -> Any:
    """What it was before any change of its type or its axes."""
    while variable.owner:
        op = variable.owner.op
        if not isinstance(getattr(op, "scalar_op", op), DimShuffle | Reshape | Cast):
            break
        variable = variable.owner.inputs[0]
    return variable
