"""The two forms of one `program`: fused, for uqzoo's sampler, and plain, which `build` returns.

They have the same free variables and the same density. A fused program holds whatever its rows
give, such as a design matrix, as data, so that one compiled kernel serves every table. A plain one
computes that from the inputs, holds all else as constants, and observes each row apart.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.data.rows import Rows


class Plain:
    """Marks a `pm.Model` within which programs take their plain form. See `textbook.Textbook`."""


def is_plain() -> bool:
    """Whether the current program is being written in its plain form."""
    return isinstance(textbook(), Plain)


def textbook() -> Any:
    """The outermost model that is being written, which for a plain program is a `Textbook`."""
    import pymc as pm

    return pm.modelcontext(None).root


def program_of(model: Any, data: Any) -> Any:
    """A model's program. PyMC would add it to any `with pm.Model()` block that is open."""
    import pytensor
    from pymc.model.core import MODEL_MANAGER

    if pytensor.config.floatX != "float64":
        raise InputError(
            f"PyTensor is set to {pytensor.config.floatX}, which is too coarse for these models. "
            "Set floatX=float64 in PYTENSOR_FLAGS or .pytensorrc."
        )
    outer, MODEL_MANAGER.active_contexts = MODEL_MANAGER.active_contexts, []
    try:
        return model.program(data)
    finally:
        MODEL_MANAGER.active_contexts = outer


def constant(name: str | None, value: Any) -> Any:
    """Numbers that stay as they are whatever the rows, such as a prior's or a basis's."""
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    if is_plain():
        return pt.constant(np.asarray(value), name=name)
    return pytensor.shared(value) if name is None else pm.Data(name, value)


def by_row(name: str, rows: Rows, function: Callable[[Any], Any]) -> Any:
    """A `function` of the training `rows`. In a plain program their arrays are tensors."""
    import pymc as pm

    return function(textbook().rows) if is_plain() else pm.Data(name, function(rows))


def looked_up(name: str, rows: Any, read: Callable[[Rows], Array]) -> Any:
    """What only NumPy can `read` from each row, such as a calendar. Tensors get a container."""
    return read(rows) if isinstance(rows, Rows) else textbook().container(name, read)


def library(values: Any) -> Any:
    """NumPy for an array and PyTensor for a tensor, so that one function serves both."""
    if isinstance(values, np.ndarray):
        return np
    import pytensor.tensor as pt

    return pt


def zeros(rows: Any, *shape: int) -> Any:
    """Zeros for each of the rows."""
    return library(rows.x).zeros((rows.x.shape[0], *shape))


def squared_distances(values: Any, points: Array) -> Any:
    """From each row of an array or a tensor to each of the `points`."""
    if isinstance(values, np.ndarray):
        return cdist(values, points, "sqeuclidean")
    squares = (values**2).sum(axis=1, keepdims=True) + (points**2).sum(axis=1)
    return library(values).maximum(squares - 2 * values @ points.T, 0)
