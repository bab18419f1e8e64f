"""Signs that rows are not independent, so that leaving one out flatters a model."""

import numpy as np
import pandas as pd
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.validation.holdout import HeldOut

#: How often each family of tests may accuse a model that is right, and the inputs that they try.
FALSE_ALARMS = 0.01
MOST_INPUTS = 30
_LEAST_CORRELATION = 0.3
_FEWEST_STEPS = 40
_REMEDY = (
    "its score and intervals are too good for a later time or a new site. Score each stretch from "
    "its past with time=, hold out whole sites with groups=, or score on later rows with test=."
)
_SHARED = (
    "their errors will not average out, and its score is less certain than it seems. Predict row "
    "by row, or add an input or an effect for what they share."
)


def _interpolates(held: HeldOut) -> bool:
    return held.method != "test rows" and not held.method.startswith(("grouped", "forward"))


def correlated(held: HeldOut, scores: Array) -> list[str]:
    """Errors that neighbouring rows share, or rows with one value of an input, unless in a group.

    `scores` are the held-out errors on the scale of a standard normal.
    """
    units = np.arange(len(held)) if held.groups is None else held.groups
    scores = (scores - scores.mean()) / (scores.std() or 1.0)
    orders = {"down the table": np.arange(len(held))}
    orders |= {f"along {name!r}": order for name, order in _axes(held).items()}
    found = []
    chance = -special.ndtri(FALSE_ALARMS / 4 / len(orders))
    for where, order in orders.items():
        products = (scores[order][1:] * scores[order][:-1])[np.diff(units[order]) != 0]
        if len(products) > 10 and products.mean() > max(
            _LEAST_CORRELATION, chance / len(products) ** 0.5
        ):
            found.append((products.mean(), where))
    if not found:
        return []
    size, where = max(found)
    remedy = _REMEDY if _interpolates(held) else _SHARED
    return [
        f"Neighbouring rows' errors are correlated: {size:.2f}, {where}, over {len(held):,} rows. "
        f"The model misses something that they share, so {remedy}"
    ]


def wandering(held: HeldOut) -> list[str]:
    """A target that moves as a random walk does, which a flexible model follows from row to row.

    Its second differences over h steps have a mean square that grows as h. That of independent
    noise is level, and that of a smooth curve grows as h⁴.
    """
    for name, order in _axes(held).items() if _interpolates(held) else ():
        if len(held) < _FEWEST_STEPS or not held.X[name].is_unique:
            continue
        y = held.y.to_numpy(dtype=float)[order]
        sizes = [np.mean(np.abs(y[2 * h :] - 2 * y[h:-h] + y[: -2 * h])) ** 2 for h in (1, 2, 4, 8)]
        growth = np.divide(sizes[1:], np.maximum(sizes[:-1], 1e-300))
        if (
            growth[0] > max(1.4, np.exp(4 / len(y) ** 0.5))
            and 1.2 < growth.min() < growth.max() < 3.5
        ):
            return [
                f"Neighbouring rows' errors are correlated: along {name!r}, the {len(y):,} values "
                f"of {held.y.name!r} wander as a random walk does. Each is easy to fill in from "
                f"its neighbours, so {_REMEDY}"
            ]
    return []


def _axes(held: HeldOut) -> dict[str, Array]:
    """The rows' order along each input that may be a time or a site."""
    return {
        str(name): np.argsort(values.to_numpy(), kind="stable")
        for name, values in list(held.X.items())[:MOST_INPUTS]
        if not values.hasnans
        if values.dtype.kind == "M" or (values.dtype.kind in "iuf" and _is_steps(values))
    }


def _is_steps(values: pd.Series) -> bool:
    """Whether an input moves in even steps, as a time does, or has few values, as a site's does."""
    steps = np.diff(np.unique(values))
    return len(steps) >= 4 and (3 * len(steps) < len(values) or np.allclose(steps, steps[0]))
