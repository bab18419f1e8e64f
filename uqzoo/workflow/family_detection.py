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
from uqzoo.models.linear.newton import PenalisedLikelihood
from uqzoo.models.target_options import Observed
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
    if any(fill_codes(name, y)):  # a code for missing values is no bound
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
    low = y.min() if _has_point_mass(y, every) else None
    high = y.max() if _has_point_mass(-y, -every) else None
    ends = [low, high]
    bounds = [float(end) for end in ends if end is not None]
    if bounds and not np.isin(some.observed, bounds).all():
        options["bounds"] = tuple(None if end is None else float(end) for end in ends)
        facts += [f"a bound at {end:g}, where {np.mean(y == end):.0%} of it lies" for end in bounds]
    step = _step(y)
    if step and step >= _COARSE * _noise(some):
        options["resolution"] = step
        facts.append(f"a resolution of {step:g}, which is coarse beside its noise")
    has_floor_at_zero = "bounds" in options and low == 0
    if has_floor_at_zero and _beats(some, options | {"transform": "sqrt"}, options):
        options["transform"] = "sqrt"
        facts.append("a square root, which fits it better")
    return options, f"{name} is modelled with {'; and '.join(facts)}."


def _has_point_mass(y: Array, every: Array) -> bool:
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


def _optimum(data: Data, options: dict[str, Any]) -> tuple[PenalisedLikelihood, Array]:
    model = Observed(**options)
    observation = model.observation().learnt(data.schema.target, data.observed, data.per_row)
    data = with_target_scale(replace(data, schema=replace(data.schema, observation=observation)))
    design = data.schema.y_scale * np.column_stack([np.ones(len(data)), data.z[:, :_MOST_INPUTS]])
    surface = PenalisedLikelihood(
        likelihood_of(data, model.noise), data, design, data.schema.y_centre, 1.0
    )
    with serial_blas():
        return surface, surface.climb(surface.start, np.eye(len(surface.start)), enough=0.01)[1]


def _noise(data: Data) -> float:
    surface, point = _optimum(data, {})
    return surface.noise(point)


def _log_likelihoods(data: Data, options: dict[str, Any]) -> Array:
    surface, point = _optimum(data, options)
    return surface.rows(point) + surface.data.log_jacobian


def _beats(data: Data, options: dict[str, Any], rival: dict[str, Any]) -> bool:
    """Whether a line fits clearly better under some options than others, on the same intervals."""
    first = _log_likelihoods(data, options)
    second = _log_likelihoods(data, rival)
    return bool(first.sum() > second.sum()) and not is_tie(first - second, None)
