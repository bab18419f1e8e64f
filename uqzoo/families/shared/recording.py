"""How a plain program observes its rows: censored, rounded and weighted, each with its own logp."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.mixture import MixtureRV
from pymc.logprob.abstract import _logccdf, _logprob

from uqzoo.base.arrays import Array
from uqzoo.contract.form import textbook
from uqzoo.data.observation_model import ObservationModel, Transform, forward
from uqzoo.data.rows import Data, Rows


def observe_rows(y: Any) -> None:
    """Observe the target, whose true values have the unnamed distribution `y`."""
    program = textbook()
    data = program.training
    observation = data.schema.observation
    support = observation.support
    if support.censors or observation.censoring:
        left, right = _limit(observation, -1), _limit(observation, 1)
        if support.step:
            y = RoundedRV.of(y, left, right, observation)
        else:
            lower, upper = forward(observation.transform, np.array([support.lower, support.upper]))
            lower = lower if left is None else pt.maximum(left, lower)
            y = pm.Censored.dist(y, lower, upper if right is None else pt.minimum(right, upper))
    if data.is_weighted or _says_nothing(data).any():
        y = WeightedRV.of(y, program.container("weight", _weight))
    program.observe(y)


def _limit(observation: ObservationModel, side: int) -> Any:
    """The container of the rows' limits on one side, which are infinite where a row has none."""
    name = "left" if side < 0 else "right"
    if observation.censoring not in (name, "both"):
        return None

    def read(rows: Rows) -> Array:
        none = np.full(len(rows), side * np.inf)
        return np.where(rows.censored == side, rows.y, none) if isinstance(rows, Data) else none

    return textbook().container(f"{name}_limit", read)


def _says_nothing(data: Data) -> Array:
    """The rows whose limit excludes no value, as a time that is known to be at least zero."""
    if data.n_classes or data.schema.support.is_native:
        return np.zeros(len(data), bool)
    low, high = data.ends
    return np.asarray(np.isinf(low) & np.isinf(high))


def _weight(rows: Rows) -> Array:
    return (
        np.where(_says_nothing(rows), 0.0, rows.weight) if isinstance(rows, Data) else rows.weight
    )


class WeightedRV(SymbolicRandomVariable):
    """A distribution whose log density counts `weight` times. A draw is that of one row."""

    extended_signature = "(),()->()"
    _print_name = ("Weighted", "\\operatorname{Weighted}")

    @classmethod
    def of(cls, y: Any, weight: Any) -> Any:
        inner = y.type()
        return cls(inputs=[inner, weight.type()], outputs=[inner.copy()])(y, weight)


@_logprob.register(WeightedRV)
def _weighted_logp(op: WeightedRV, values: Any, y: Any, weight: Any, **_: Any) -> Any:
    # A row that does not count may have no density at all.
    return weight * pt.where(weight > 0, pm.logp(y, values[0], warn_rvs=False), 0.0)


class RoundedRV(SymbolicRandomVariable):
    """A continuous distribution, rounded to the `observation`'s steps and then censored.

    Its values are on the modelled scale, and so are the rows' `left` and `right` limits.
    """

    extended_signature = "(),(),()->()"
    _print_name = ("Rounded", "\\operatorname{Rounded}")
    observation: ObservationModel

    @classmethod
    def of(cls, y: Any, left: Any, right: Any, observation: ObservationModel) -> Any:
        given = [
            y,
            pt.as_tensor(np.float64(-np.inf) if left is None else left),
            pt.as_tensor(np.float64(np.inf) if right is None else right),
        ]
        value, left, right = inputs = [each.type() for each in given]
        support = observation.support
        steps = (_backward(observation.transform, value) - support.origin) / support.step
        kept = pt.clip(
            support.origin + support.step * pt.ceil(steps - 0.5), support.lower, support.upper
        )
        if observation.transform == "log":  # as in `ObservationModel.modelled`
            kept = pt.maximum(kept, support.step / 4)
        recorded = pt.clip(_forward(observation.transform, kept), left, right)
        op = cls(inputs=inputs, outputs=[recorded])
        op.observation = observation
        return op(*given)


@_logprob.register(RoundedRV)
def _rounded_logp(op: RoundedRV, values: Any, y: Any, left: Any, right: Any, **_: Any) -> Any:
    """The log probability of the interval that `Support.interval` gives."""
    [value] = values
    transform = op.observation.transform
    support = op.observation.support
    centre = _backward(transform, value)
    if transform == "log":
        centre = pt.where(value <= np.log(support.step / 4) + 1e-9, 0.0, centre)
    half = pt.where((value <= left) | (value >= right), 0.0, np.float64(support.step / 2))
    slack = 1e-9 * support.step  # the transform and its inverse do not quite cancel
    has_low = (centre - half > support.lower + slack) & (value > left)
    has_high = (centre + half < support.upper - slack) & (value < right)
    # An end that is infinite has a finite stand-in, since the gradient passes through every branch.
    high = pt.where(has_high, _forward(transform, centre + half), value + 1)
    low = pt.where(has_low, _forward(transform, centre - half), value - 1)

    below = [pm.logcdf(y, end, warn_rvs=False) for end in (low, high)]
    above = [pm.logccdf(y, end, warn_rvs=False) for end in (low, high)]
    is_low = below[0] < above[0]  # the nearer tail keeps more digits
    outer = pt.where(is_low, below[1], above[0])
    inner = pt.where(is_low, below[0], above[1])
    between = outer + pt.log1mexp(pt.where(has_low & has_high, inner - outer, -1.0))
    return pt.where(
        has_low, pt.where(has_high, between, above[0]), pt.where(has_high, below[1], 0.0)
    )


@_logccdf.register(MixtureRV)
def _mixture_logccdf(op: MixtureRV, value: Any, rng: Any, weights: Any, *components: Any) -> Any:
    """PyMC subtracts the CDF from 1, which leaves a censored row far in the tail impossible.

    This serves every `pm.Mixture` in the process. It has the same values, to more digits.
    """
    if len(components) == 1:  # its last axis has them all
        tails = pm.logccdf(components[0], value[..., None], warn_rvs=False)
    else:
        tails = pt.stack([pm.logccdf(each, value, warn_rvs=False) for each in components], axis=-1)
    return pt.logsumexp(pt.log(weights) + tails, axis=-1)


def _forward(transform: Transform, y: Any) -> Any:
    return {"log": pt.log(y), "sqrt": pt.sqrt(y), None: y}[transform]


def _backward(transform: Transform, value: Any) -> Any:
    return {"log": pt.exp(value), "sqrt": pt.maximum(value, 0) ** 2, None: value}[transform]
