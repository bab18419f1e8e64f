"""One PyMC variable whose elements have priors of different families.

It stays one variable, so that starts, reparameterisations and summaries find it by its name.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.transforms import log, logodds
from pymc.logprob.transforms import Transform

from uqzoo.base.arrays import Array
from uqzoo.contract.form import constant
from uqzoo.contract.transforms import Standardised


class Piece(NamedTuple):
    """Some elements, by their flat `positions`, with their family and its parameters by name."""

    positions: Array
    family: str
    values: Mapping[str, Array]
    is_signed: bool


class _Stretched(Transform):
    """From the real line to the interval between the last two inputs."""

    def forward(self, value: Any, *ends: Any) -> Any:
        return logodds.forward((value - ends[0]) / (ends[1] - ends[0]))

    def backward(self, value: Any, *ends: Any) -> Any:
        return ends[0] + (ends[1] - ends[0]) * pt.sigmoid(value)

    def log_jac_det(self, value: Any, *ends: Any) -> Any:
        return pt.log(ends[1] - ends[0]) - pt.softplus(value) - pt.softplus(-value)


class _Piecewise(Transform):
    """The distribution of the pieces together, and the transform of each to the real line."""

    name = "piecewise"

    def __init__(self, pieces: Sequence[Piece], shape: tuple[int, ...]) -> None:
        self.ndim_supp = len(shape)
        self._pieces = pieces
        self._shape = shape
        self._order = np.argsort(np.concatenate([piece.positions for piece in pieces]))

    def _each(self, parameters: Sequence[Any]) -> Iterator[tuple[Piece, dict[str, Any]]]:
        given = iter(parameters)
        for piece in self._pieces:
            yield piece, {name: next(given) for name in piece.values}

    def _distributions(self, parameters: Sequence[Any]) -> list[Any]:
        return [getattr(pm, piece.family).dist(**own) for piece, own in self._each(parameters)]

    def _joined(self, parts: Sequence[Any]) -> Any:
        flat = pt.concatenate(parts)[self._order]
        return flat if len(self._shape) == 1 else flat.reshape(self._shape)

    def draw(self, *arguments: Any) -> Any:
        return self._joined(self._distributions(arguments))

    def centre(self, _variable: Any, _size: Any, *parameters: Any) -> Any:
        return self._joined([support_point(each) for each in self._distributions(parameters)])

    def logp(self, value: Any, *parameters: Any) -> Any:
        pairs = zip(self._pieces, self._distributions(parameters), strict=True)
        return sum(pm.logp(each, value.ravel()[piece.positions]).sum() for piece, each in pairs)

    def _applied(self, method: str, value: Any, inputs: Sequence[Any]) -> list[Any]:
        parts = []
        for piece, own in self._each(inputs[1:]):  # the first input is the variable's size
            bounded = {"Uniform": _Stretched(), "Beta": logodds}
            transform = Standardised() if piece.is_signed else bounded.get(piece.family, log)
            parts.append(getattr(transform, method)(value.ravel()[piece.positions], *own.values()))
        return parts

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self._joined(self._applied("forward", value, inputs))

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._joined(self._applied("backward", value, inputs))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return sum(part.sum() for part in self._applied("log_jac_det", value, inputs))


def piecewise(
    name: str, pieces: Sequence[Piece], shape: tuple[int, ...], dims: tuple[str, ...]
) -> Any:
    """Add the variable to the current program. The `pieces` cover each element once."""
    whole = _Piecewise(pieces, shape)
    parameters = [constant(None, value) for piece in pieces for value in piece.values.values()]
    inputs = ",".join(f"(p{number})" for number in range(len(parameters)))
    return pm.CustomDist(
        name,
        *parameters,
        dist=whole.draw,
        logp=whole.logp,
        support_point=whole.centre,
        signature=f"{inputs}->({','.join(f'n{axis}' for axis in range(len(shape)))})",
        default_transform=whole,
        dims=dims,
    )
