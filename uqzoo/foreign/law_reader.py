"""Telling which `Law` a random variable follows, and which tensors are its parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.foreign.evaluation import Function, Values, depends_on, stabilised, substituted
from uqzoo.foreign.laws import LISTED, Law, Listed, Mixed, Parameters, Point, Truncated
from uqzoo.foreign.row_axis import RowAxis, TiedRowsError
from uqzoo.foreign.scored_laws import Score, Scored, ScoredCounts, ScoredDensity, ScoredIntegers

#: From a parameter of a distribution to one number, or one for each row.
type _Pick = Callable[[Any], Any]


class _NotListedError(Exception):
    """Only PyMC's `logp` knows this family, and that takes no part of a distribution."""


def name_of(rv: Any) -> str:
    """Its family, as PyMC prints it."""
    op = rv.owner.op
    inner = [name_of(each) for each in rv.owner.inputs[:1] if isinstance(op, CensoredRV)]
    return " ".join([getattr(op, "_print_name", [type(op).__name__])[0], *inner])


def is_whole(rv: Any) -> bool:
    """Whether its values are integers."""
    return np.dtype(rv.dtype).kind != "f"


def has_classes(rv: Any) -> bool:
    """Whether it chooses among classes, which may be ordered."""
    return type(rv.owner.op).__name__ in ("BernoulliRV", "CategoricalRV")


class LawReader:
    """Collects the tensors that fill the `slots` of a variable's law.

    Parameters
    ----------
    values
        The graph's, at some point.
    y
        Values that the variable may take. They give its shape.
    """

    def __init__(self, values: Values, y: Array) -> None:
        self.slots: list[Any] = []
        #: Whether a continuous variable is zero with a probability of its own.
        self.has_hurdle = False
        self._values = values
        self._y = y

    def classes(self, rv: Any) -> None:
        """Fill a slot with the log probability of each class."""
        [p] = rv.owner.op.dist_params(rv.owner)
        if type(rv.owner.op).__name__ == "BernoulliRV":
            logs = [pt.log1p(-p), pt.log(p)]
        else:
            whole = pt.log(p)
            logs = [whole[..., k] for k in range(self._values[p].shape[-1])]
        self.slots += [self._flat(each) for each in logs]

    def law(self, rv: Any, pick: _Pick | None = None) -> Law:
        """That of a variable or, with `pick`, of one component along its last axis."""
        before = len(self.slots)
        try:
            return self._listed(rv, pick)
        except _NotListedError:
            del self.slots[before:]
            if pick:
                raise
        return self._scored(rv)

    def _slot(self, tensor: Any) -> int:
        self.slots.append(pt.as_tensor(tensor))
        return len(self.slots) - 1

    def _flat(self, tensor: Any) -> Any:
        if self._y.ndim == 1:
            return tensor
        if self._values[tensor].size == 1:
            return tensor.reshape(())
        return pt.broadcast_to(tensor, self._y.shape).reshape((-1,))

    def _component(self, tensor: Any, k: int) -> Any:
        return tensor[..., k % self._values[tensor].shape[-1]] if tensor.ndim else tensor

    def _listed(self, rv: Any, pick: _Pick | None) -> Law:
        op = rv.owner.op
        name = type(op).__name__

        def slots(*tensors: Any) -> tuple[int, ...]:
            return tuple(self._slot((pick or self._flat)(each)) for each in tensors)

        if isinstance(op, TruncatedRV) and not is_whole(rv):
            *inputs, lower, upper = rv.owner.inputs
            base = self._listed(op.base_rv_op.make_node(*inputs).default_output(), pick)
            if isinstance(base, Listed):
                return Truncated(base, *slots(lower, upper))
        elif name == "TruncatedNormalRV":
            mu, sigma, lower, upper = slots(*op.dist_params(rv.owner))
            return Truncated(Listed("NormalRV", (mu, sigma)), lower, upper)
        elif name in LISTED:
            return Listed(name, slots(*op.dist_params(rv.owner)))
        elif name == "DiracDeltaRV":
            return self._point(rv, *slots(*op.dist_params(rv.owner)))
        elif name in ("MixtureRV", "_HurdleRV") and not pick:
            return self._mixed(*op.dist_params(rv.owner))
        raise _NotListedError

    def _point(self, rv: Any, slot: int) -> Law:
        if is_whole(rv):
            return Point(slot, bool(np.any(self._values[self.slots[slot]] < 0)))
        if np.any(self._values[self.slots[slot]]):
            raise InputError(
                "A continuous y can have a probability of its own only at zero, or at a bound of "
                "pm.Censored. Shift y so that its DiracDelta is at zero."
            )
        # As in censoring, whatever lies below zero is recorded as zero.
        self.has_hurdle = True
        return Listed("UniformRV", (self._slot(-2.0), self._slot(-1.0)))

    def _mixed(self, weights: Any, *parts: Any) -> Law:
        each = range(self._values[weights].shape[-1])
        if len(parts) > 1:
            laws = [self.law(part) for part in parts]
        else:
            picks = [lambda t, k=k: self._flat(self._component(t, k)) for k in each]
            laws = [self.law(parts[0], pick) for pick in picks]
        slots = [self._slot(self._flat(self._component(weights, k))) for k in each]
        return Mixed(tuple(laws), tuple(slots))

    def _scored(self, rv: Any) -> Law:
        first = len(self.slots)
        try:
            logp = self._score(pm.logp, rv)
        except (NotImplementedError, TiedRowsError):
            raise InputError(
                f"PyMC gives {name_of(rv)} no logp for one row at a time. Observe a vector, with a "
                "logp that has a value for each row and reads no other row's y."
            ) from None
        middle = len(self.slots)
        try:
            logcdf = self._score(pm.logcdf, rv)
        except (NotImplementedError, TypeError, ValueError, TiedRowsError):
            del self.slots[middle:]
            logcdf = None
        kind: type[Scored] = ScoredDensity
        if is_whole(rv):
            kind = ScoredIntegers if self._goes_below_zero(rv) else ScoredCounts
        anchors = np.quantile(self._y, np.linspace(0, 1, 7))
        return kind(name_of(rv), tuple(range(first, len(self.slots))), logp, logcdf, anchors)

    def _goes_below_zero(self, rv: Any) -> bool:
        """A logp that was written for counts may give a number there too, but one that grows."""
        near, far = (
            self._values[
                substituted([pm.logp(rv, np.full(len(self._y), k), warn_rvs=False)], {})[0]
            ]
            for k in (-1, -(10**6))
        )
        return bool(self._y.min() < 0 or (far < near).any())

    def _score(self, function: Callable[..., Any], rv: Any) -> Score:
        """PyMC's function of y, cut off where it meets what does not depend on y."""
        if self._y.ndim != 1:
            raise NotImplementedError
        y = pt.dvector()
        self._values.known[y] = self._y.astype(float)
        [graph] = substituted([function(rv, y.astype(rv.dtype), warn_rvs=False)], {})
        if self._values[graph].shape != self._y.shape:
            raise NotImplementedError
        of_y = _descendants([graph], [y])
        axis = RowAxis(self._values, len(self._y), is_leaf=lambda v: v not in of_y)
        graph = axis.follow(graph)
        if depends_on([graph], [y]):
            raise NotImplementedError

        # Each distribution is given to that graph as a table of one row.
        value = pt.dscalar()
        scalars: dict[Any, int] = {}
        one_row = {axis.rows: pt.constant(1, dtype="int64")}
        for leaf in axis.leaves.values():
            if leaf.source is y:
                one_row[leaf.symbol] = value[None]
                continue
            whole = pt.moveaxis(leaf.source, leaf.axis, 0) if leaf.axis else leaf.source
            own = self._by_element(whole, leaf.values.shape[1:], scalars)
            one_row[leaf.symbol] = own[None].astype(leaf.symbol.dtype)
        of_rows = _descendants([graph], one_row)
        for node in toposort([graph]):
            for each in node.inputs if of_rows.issuperset(node.outputs) else ():
                if each not in of_rows and each not in one_row and self._values.varies(each):
                    own = self._by_element(each, self._values[each].shape, scalars)
                    one_row[each] = own.astype(each.dtype)
        [graph] = stabilised([substituted([graph], one_row)[0][0]])
        return _Score(graph, value, scalars)

    def _by_element(self, tensor: Any, shape: tuple[int, ...], scalars: dict[Any, int]) -> Any:
        """A tensor of new `scalars`, each of which has a slot for its element of the last axes."""
        own = []
        for place in np.ndindex(shape):
            own.append(pt.dscalar())
            scalars[own[-1]] = self._slot(tensor[(..., *place)])
        if len(own) == 1:
            return pt.shape_padleft(own[0], len(shape))
        return pt.stack(own).reshape(shape)


class _Score:
    """A graph of scalars, as a function of arrays."""

    def __init__(self, graph: Any, value: Any, slots: dict[Any, int]) -> None:
        arrays = {scalar: pt.dtensor3() for scalar in (value, *slots)}
        whole = vectorize_graph(graph, arrays)
        self._function = Function(list(arrays.values()), [whole])
        self._slots = list(slots.values())
        ops = [node.op for node in toposort([whole])]
        self._broadcasts = all(isinstance(op, Elemwise | DimShuffle) for op in ops)

    def __call__(self, p: Parameters, y: Array) -> Array:
        arrays = [y, *(p[slot][..., None] for slot in self._slots)]
        full = np.broadcast_arrays(*arrays)
        [found] = self._function(*(arrays if self._broadcasts else full))
        return np.broadcast_to(found, full[0].shape)


def _descendants(outputs: list[Any], inputs: Any) -> set[Any]:
    found = set(inputs)
    for node in toposort(outputs):
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found
