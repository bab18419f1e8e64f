"""A network inside a program: where each weight lies, and the outputs in two forms."""

from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from uqzoo.base.arrays import Array
from uqzoo.contract.ops import Fused
from uqzoo.contract.priors import Prior, sized
from uqzoo.data.rows import Data
from uqzoo.families.base import Signal, Variables, or_none
from uqzoo.models.bnn.kernels import log_likelihood, read_outputs
from uqzoo.models.bnn.layers import ACTIVATIONS
from uqzoo.models.bnn.sizes import count_weights

_LOG_LIKELIHOOD = Fused(log_likelihood, differentiable=3)
_OUTPUT_SCALES = ("amplitude", "noise_variation", "lumpiness")

_ACTIVATIONS = {
    "tanh": pt.tanh,
    "relu": lambda v: pt.maximum(v, 0),
    "ramp": lambda v: (v + pt.sqrt(v**2 + 0.25)) / 2 - 0.25,
}


def network(weights: Any, z: Any, sizes: list[int], activation: str) -> Any:
    """The outputs, rows x outputs, in plain PyTensor operations."""
    values = z
    at = 0
    for layer, (inputs, units) in enumerate(pairwise(sizes)):
        if layer:
            values = _ACTIVATIONS[activation](values)
        biases = at + units * inputs
        matrix = weights[at:biases].reshape((units, inputs))
        at = biases + units
        values = pt.dot(values, matrix.T) + weights[biases:at]
    return values


def signal(data: Data, weights: Any, activation: str, varying: bool) -> Signal:
    """The network at the training rows. If `varying`, its second output scales the noise."""
    sizes = data.state["sizes"].tolist()

    def plain(weights: Any, z: Any, single: Any) -> tuple[Any, Any]:
        return read_outputs(network(weights, z, sizes, activation), data, varying)

    def fused(
        values: Any, code: Any, y: Any, weights: Any, z: Any, single: Any, terms: Any = None
    ) -> Any:
        options = [ACTIVATIONS.index(activation), varying]
        shape, form = (pytensor.shared(np.array(v, dtype=np.int64)) for v in (sizes, options))
        form = pt.concatenate([form, single[None].astype("int64")])
        return _LOG_LIKELIHOOD.logp(weights, values, or_none(terms), code, y, z, shape, form)

    single = pm.Data("single_precision", 0.0)
    return Signal([weights, pm.Data("inputs", data.z), single], plain, fused, sizes[-1])


def coords(data: Data) -> dict[str, Any]:
    """The program's dimensions."""
    sizes = data.state["sizes"].tolist()
    inner = {"layer": range(1, len(sizes) - 1), "weight": range(count_weights(sizes))}
    return {"obs": range(len(data)), "input": data.schema.features, **inner}


def scaled(data: Data, raw: Any, p: Variables, intercept: Any) -> Any:
    """The weights, from standard normal ones and the scales of their priors."""
    mean, unit, group, source = _layout(data, intercept)
    one = np.ones(1)
    top = [p[name][None] if name in p else one for name in _OUTPUT_SCALES]
    by_group = pt.concatenate([one, *top, p["gain"]])[pm.Data("group", group)]
    per_input = pm.Data("input_sd", data.schema.scale) / p["lengthscale"]
    by_input = pt.concatenate([one, per_input])[pm.Data("source", source)]
    sd = pm.Data("unit", unit) * by_group * by_input
    return pm.Deterministic("weights", pm.Data("mean", mean) + sd * raw, dims="weight")


def _layout(data: Data, intercept: Any) -> tuple[Array, Array, Array, Array]:
    """For each weight: its prior mean, the fixed factor of its prior sd, and its two learnt ones.

    The first learnt factor is a position in (1, *_OUTPUT_SCALES, *gain). The second is 0,
    or else the input that the weight reads, counted from 1.
    """
    sizes = data.state["sizes"].tolist()
    targets = data.n_classes or 1
    known = not isinstance(intercept, Prior)
    centre, spread = (intercept, 0.0) if known else (intercept["mu"], intercept["sigma"])
    parts: list[tuple[Any, ...]] = []
    for layer, (inputs, units) in enumerate(pairwise(sizes)):
        source = np.tile(np.arange(1, inputs + 1), units) if layer == 0 else 0
        if layer < len(sizes) - 2:
            parts += [(0.0, np.full(units * inputs, inputs**-0.5), 4 + layer, source)]
            parts += [(0.0, np.ones(units), 4 + layer, 0)]
        else:  # the noise's output has no bias of its own: noise_sd plays that part
            kinds = np.select([np.arange(units) < targets, np.arange(units) == targets], [1, 2], 3)
            parts += [(0.0, np.full(units * inputs, inputs**-0.5), np.repeat(kinds, inputs), 0)]
            parts += [(centre, sized("intercept", spread, (targets,)), 0, 0)]
            parts += [(0.0, np.where(kinds[targets:] == 2, 0.0, 1.0), 3, 0)]
    columns = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    mean, unit, group, source = (np.concatenate(column) for column in columns)
    return mean, unit, group, source
