"""Telling counts, bounds and rounding from a target's values, and checking by quick linear fits."""

from dataclasses import replace
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, some_rows
from uqzoo.base.parallel import serial_blas
from uqzoo.data.checks import fill_codes
from uqzoo.data.rows import Data
from uqzoo.data.training import with_target_scale
from uqzoo.families import likelihood_of
from uqzoo.models.linear.newton import Surface
from uqzoo.models.observed import Observed
from uqzoo.validation.model_weights import is_tie

_ROWS = 2000
_FEWEST_ROWS = 20
_MOST_INPUTS = 100
#: Counts begin at zero, and the least of a few dozen is seldom above this.
_LEAST_COUNT = 3
#: A step matters from this share of the noise's sd.
_COARSE = 1 / 3


def propose(data: Data, others: Any = None) -> tuple[dict[str, Any], str]:
    """A model's options for a target that is not plainly continuous, and why, in a sentence.

    No option would make any of the `others`, such as test targets, impossible.
    """
    y = data.observed
    name = repr(data.schema.target)
    some = data.take(some_rows(len(data), _ROWS))
    every = y if others is None else np.r_[y, others]
    if data.n_classes or len(data) < _FEWEST_ROWS or np.ptp(some.observed) == 0:
        return {}, ""
    if any(fill_codes(name, y)):  # a pile of these is no bound
        return {}, ""
    if 0 <= every.min() <= _LEAST_COUNT and not (every % 1).any():
        counts = {"noise": "negative_binomial"}
        if not _beats(some, {"bounds": (0, None), "resolution": 1}, counts):
            return (
                counts,
                f"{name} holds whole numbers from {y.min():g} up, and is modelled as counts.",
            )
    options: dict[str, Any] = {}
    facts = []
    ends = [y.min() if _is_piled(y, every) else None, y.max() if _is_piled(-y, -every) else None]
    if ends != [None, None] and not np.isin(some.observed, np.array(ends)).all():
        options["bounds"] = tuple(None if end is None else float(end) for end in ends)
        facts += [
            f"a bound at {e:g}, where {np.mean(y == e):.0%} of it lies"
            for e in ends
            if e is not None
        ]
    if (step := _step(y)) and step >= _COARSE * _noise(some):
        options["resolution"] = step
        facts.append(f"a resolution of {step:g}, which is coarse beside its noise")
    if (
        "bounds" in options
        and ends[0] == 0
        and _beats(some, options | {"transform": "sqrt"}, options)
    ):
        options["transform"] = "sqrt"
        facts.append("a square root, which fits it better")
    return options, f"{name} is modelled with {'; and '.join(facts)}."


def _is_piled(y: Array, every: Array) -> bool:
    """Whether the least value is far more common than its neighbours, and nothing is beneath it."""
    counts = np.unique(y, return_counts=True)[1]
    return bool(
        counts[0] >= max(5, 0.03 * len(y), 3 * counts[1:4].max()) and every.min() == y.min()
    )


def _step(y: Array) -> float:
    """The spacing of a grid that holds every value, if many of them tie. Otherwise zero."""
    values = np.unique(y)
    steps = np.r_[0, np.round(np.diff(values) / np.diff(values).min()).cumsum()]
    found = np.ptp(values) / steps[-1]
    for step in (float(f"{found:.3g}"), 1 / max(round(1 / found), 1), found):
        if len(values) < 0.8 * len(y) and np.ptp(values / step - steps) < 0.02:
            return float(step)
    return 0.0


def _peak(data: Data, options: dict[str, Any]) -> tuple[Surface, Array]:
    model = Observed(**options)
    observation = model.observation().learnt(data.schema.target, data.observed, data.censored)
    data = with_target_scale(replace(data, schema=replace(data.schema, observation=observation)))
    design = data.schema.y_scale * np.column_stack([np.ones(len(data)), data.z[:, :_MOST_INPUTS]])
    surface = Surface(likelihood_of(data, model.noise), data, design, data.schema.y_centre, 1.0)
    with serial_blas():
        return surface, surface.climb(surface.start, np.eye(len(surface.start)), enough=0.01)[1]


def _noise(data: Data) -> float:
    surface, point = _peak(data, {})
    return surface.noise(point)


def _beats(data: Data, options: dict[str, Any], rival: dict[str, Any]) -> bool:
    """Whether a line fits clearly better under some options than others, on the same cells."""
    first, second = (
        surface.rows(point) + surface.data.log_jacobian
        for surface, point in (_peak(data, each) for each in (options, rival))
    )
    return bool(first.sum() > second.sum()) and not is_tie(first - second, None)
