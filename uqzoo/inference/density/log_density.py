"""A PyMC program's own log density, as a function of one unconstrained vector."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.errors import InputError
from uqzoo.base.progress import SILENT, Progress
from uqzoo.inference.density.callback import Callback
from uqzoo.inference.density.compiling import value_and_gradient
from uqzoo.inference.density.graphs import evaluate, hoist


class Density:
    """Gives a point's log density, with every constant and Jacobian, and its gradient.

    Attributes
    ----------
    size
        The length of a point.
    where
        Each free variable's slice of a point.
    """

    def __init__(self, program: Any, progress: Progress = SILENT) -> None:
        if program.discrete_value_vars:
            raise InputError(
                f"The program has the discrete parameter {program.discrete_value_vars[0].name!r}, "
                "which has no gradient. Sum it out."
            )
        self.program = program
        self._progress = progress
        self._values = [program.rvs_to_values[rv] for rv in program.free_RVs]
        self._centre = self._initial({})
        ends = np.cumsum([0, *(value.size for value in self._centre)])
        self.size = int(ends[-1])
        self.where = {rv.name: slice(*ends[i : i + 2]) for i, rv in enumerate(program.free_RVs)}
        self._layout = [
            (part, value.shape)
            for part, value in zip(self.where.values(), self._centre, strict=True)
        ]

    def __call__(self, point: Array) -> tuple[float, Array]:
        if len(point) != self.size:  # compiled code would not notice
            raise ValueError(f"A point has {self.size} coordinates, not {len(point)}.")
        return self.callback(point)

    def compile(self) -> None:
        """Compile now, and not at the first call."""
        _ = self.callback

    @cached_property
    def callback(self) -> Callback:
        """This density, for compiled callers."""
        return self._compiled()

    def given(self, data: Mapping[str, Any]) -> Callback:
        """`callback`, with some of the program's data set to these values."""
        before = {name: self.program[name].get_value() for name in data}
        try:
            for name, value in data.items():
                self.program[name].set_value(np.asarray(value, before[name].dtype))
            return self._compiled()
        finally:
            for name, value in before.items():
                self.program[name].set_value(value)

    def _compiled(self) -> Callback:
        logp, inputs, data = hoist(self._logp, self._values)
        example = [*self._centre, *data]
        return value_and_gradient(logp, self._values, inputs, example, self._progress)

    @cached_property
    def _terms(self) -> list[Any]:
        """The log density of each variable, the free ones first. PyMC is slow to derive them."""
        return [term.sum() for term in self.program.logp(sum=False)]

    @cached_property
    def _logp(self) -> Any:
        return pt.sum(self._terms)

    def _initial(self, values: Mapping[str, Any]) -> list[Array]:
        program = self.program
        given = {
            rv: pt.as_tensor(np.asarray(values[rv.name], dtype=float))
            for rv in program.free_RVs
            if rv.name in values
        }
        expressions = make_initial_point_expression(
            free_rvs=program.free_RVs,
            rvs_to_transforms=program.rvs_to_transforms,
            initval_strategies={**program.rvs_to_initial_values, **given},
            return_transformed=True,
        )
        return evaluate(expressions) if expressions else []

    def point(self, values: Mapping[str, Any]) -> Array:
        """The point with these values. Any other, or one out of bounds, is at its centre."""
        centre = np.concatenate(self._centre, axis=None, dtype=float)
        if not values:
            return centre
        with np.errstate(invalid="ignore", divide="ignore"):
            point = np.concatenate(self._initial(values), axis=None)
        return np.where(np.isfinite(point), point, centre)

    def at(self, outputs: list[Any], points: Array) -> list[Array]:
        """Expressions in the program's value variables, at each point."""
        batched = {
            value: pt.as_tensor(points[:, part].reshape(len(points), *shape))
            for value, (part, shape) in zip(self._values, self._layout, strict=True)
        }
        return evaluate(vectorize_graph(outputs, batched) if batched else outputs)

    @cached_property
    def _named(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """By name, the graphs of the variables that move, and of those that are fixed."""
        named = [*self.program.free_RVs, *self.program.deterministics]
        varying: dict[str, Any] = {}
        fixed: dict[str, Any] = {}
        for variable, graph in zip(named, self.program.replace_rvs_by_values(named), strict=True):
            is_fixed = set(self._values).isdisjoint(ancestors([graph]))
            (fixed if is_fixed else varying)[variable.name] = graph
        return varying, fixed

    @cached_property
    def fixed(self) -> Mapping[str, Array]:
        """The variables that no point affects."""
        graphs = self._named[1]
        return dict(zip(graphs, evaluate(list(graphs.values())), strict=True)) if graphs else {}

    def variables(self, points: Array) -> tuple[Draws, Mapping[str, Array]]:
        """The program's variables at each point, and apart from them those that are fixed."""
        graphs = self._named[0]
        return dict(zip(graphs, self.at(list(graphs.values()), points), strict=True)), self.fixed

    def log_priors(self, points: Array) -> tuple[Draws, Array]:
        """Each variable's log prior at each point, and the points' own, which has the Jacobians."""
        program = self.program
        jacobians = []
        for rv, value in zip(program.free_RVs, self._values, strict=True):
            transform = program.rvs_to_transforms[rv]
            own = 0.0 if transform is None else transform.log_jac_det(value, *rv.owner.inputs)
            jacobians.append(pt.sum(own))
        graphs = [*self._terms[: len(jacobians)], *program.replace_rvs_by_values(jacobians)]
        values = [np.broadcast_to(value, len(points)) for value in self.at(graphs, points)]
        with_jacobians, alone = np.split(np.array(values), 2)
        return dict(zip(self.where, with_jacobians - alone, strict=True)), with_jacobians.sum(
            axis=0
        )

    def points(self, draws: Draws) -> Array:
        """The points at which the free variables have these values."""
        program = self.program
        outputs = []
        for rv in program.free_RVs:
            transform = program.rvs_to_transforms[rv]
            outputs.append(rv if transform is None else transform.forward(rv, *rv.owner.inputs))
        stand_ins = {rv: rv.type() for rv in program.free_RVs}
        batched = {stand_ins[rv]: pt.as_tensor(np.asarray(draws[rv.name])) for rv in stand_ins}
        values = evaluate(vectorize_graph(clone_replace(outputs, stand_ins), batched))
        return np.hstack([value.reshape(len(value), -1) for value in values])
