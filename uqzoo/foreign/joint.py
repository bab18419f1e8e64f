"""A model's log density and its variables at many draws, without compiling."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression

from uqzoo.base.arrays import Array, Draws
from uqzoo.foreign.evaluation import OverDraws, Values, depends_on, stabilised, substituted


class Joint:
    """A PyMC model, as functions of draws or of unconstrained points.

    Attributes
    ----------
    symbols
        By name, the input that stands for each free variable.
    values
        Those of any `plain` graph, at one point near the priors' centres.
    where
        Each free variable's slice of a point.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.symbols = {rv.name: rv.type(name=rv.name) for rv in model.free_RVs}
        self._unconstrained = [model.rvs_to_values[rv] for rv in model.free_RVs]
        centres = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
            return_transformed=True,
        )
        found = Values()
        rng = np.random.default_rng(0)
        # At the centres most terms vanish, and would hide how a row depends on the others.
        point = [
            np.asarray(v + rng.uniform(-0.1, 0.1, v.shape) * (v.dtype.kind == "f"), v.dtype)
            for v in (np.asarray(found[centre]) for centre in centres)
        ]
        self._shapes = [value.shape for value in point]
        ends = np.cumsum([0, *(value.size for value in point)])
        self.where = {name: slice(*ends[i : i + 2]) for i, name in enumerate(self.symbols)}
        found = Values(dict(zip(self._unconstrained, point, strict=True)))
        natural = zip(
            self.symbols.values(), model.replace_rvs_by_values(model.free_RVs), strict=True
        )
        self.values = Values({symbol: found[graph] for symbol, graph in natural})

    def plain(self, outputs: Sequence[Any], but: Any = None) -> list[Any]:
        """Graphs in the `symbols`, where observed variables `but` one have their data."""
        model = self.model
        known = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs if rv is not but}
        return substituted(outputs, known | {model[k]: v for k, v in self.symbols.items()})

    def reads_observed(self, variable: Any) -> bool:
        """Whether one of the model's tensors is a function of an observed variable."""
        return depends_on([variable], self.model.observed_RVs)

    def at(self, outputs: Sequence[Any], draws: Draws) -> list[Array]:
        """The model's tensors at each draw."""
        function = OverDraws(list(self.symbols.values()), [], self.plain(outputs))
        return function([draws[name] for name in self.symbols])

    def points(self, draws: Draws) -> Array:
        """Draws x unconstrained coordinates."""
        outputs = []
        for rv in self.model.free_RVs:
            transform = self.model.rvs_to_transforms[rv]
            outputs.append(rv if transform is None else transform.forward(rv, *rv.owner.inputs))
        return np.hstack([v.reshape(len(v), -1) for v in self.at(outputs, draws)], dtype=float)

    def logp(self, points: Array) -> Array:
        """The log density of each point, with its Jacobians."""
        return self._logp(self._split(points))[0]

    def terms(self, points: Array, pointwise: Any = None) -> dict[str, Array]:
        """By variable, the log density of its own values, summed unless it is `pointwise`."""
        graphs = {name: v if name == pointwise else v.sum() for name, v in self._terms.items()}
        found = OverDraws(self._unconstrained, [], list(graphs.values()))(self._split(points))
        full = [np.broadcast_to(value, (len(points), *value.shape[1:])) for value in found]
        return dict(zip(graphs, full, strict=True))

    @cached_property
    def _terms(self) -> dict[str, Any]:
        variables = [*self.model.basic_RVs, *self.model.potentials]
        graphs = _runnable(self.model.logp(variables, jacobian=False, sum=False))
        return dict(zip((variable.name for variable in variables), graphs, strict=True))

    @cached_property
    def _logp(self) -> OverDraws:
        total = sum(term.sum() for term in self._terms.values())
        for rv, value in zip(self.model.free_RVs, self._unconstrained, strict=True):
            if (transform := self.model.rvs_to_transforms[rv]) is not None:
                jacobian = transform.log_jac_det(value, *rv.owner.inputs).sum()
                total += substituted(self.model.replace_rvs_by_values([jacobian]), {})[0]
        return OverDraws(self._unconstrained, [], [total])

    def _split(self, points: Array) -> list[Array]:
        layout = zip(self._unconstrained, self.where.values(), self._shapes, strict=True)
        return [
            points[:, part].reshape(len(points), *shape).astype(value.dtype)
            for value, part, shape in layout
        ]


def _runnable(logps: Sequence[Any]) -> list[Any]:
    def impossible_unless(_message: str, logp: Any, *conditions: Any) -> Any:
        return pt.switch(pt.all(conditions), logp, -np.inf)

    return stabilised(substituted(logps, {}, impossible_unless))
