"""The observed part of a network's program: its generative form, and its fused log density."""

from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from uqzoo.contract.ops import Fused, observe
from uqzoo.data.rows import Data
from uqzoo.models.bnn import kernels as bnn_kernels
from uqzoo.models.bnn.kernels import CLASSES, GAUSSIAN, NOISE_REACH, STUDENT

_LOG_LIKELIHOOD = Fused(bnn_kernels.log_likelihood, differentiable=2)


def network(weights: Any, z: Any, sizes: list[int], relu: bool) -> Any:
    """The outputs, rows x outputs, in plain PyTensor operations."""
    values, at = z, 0
    for layer, (inputs, units) in enumerate(pairwise(sizes)):
        if layer:
            values = pt.maximum(values, 0) if relu else pt.tanh(values)
        biases = at + units * inputs
        matrix, at = weights[at:biases].reshape((units, inputs)), biases + units
        values = pt.dot(values, matrix.T) + weights[biases:at]
    return values


def observe_network(data: Data, weights: Any, relu: bool, scale: Any, df: Any) -> None:
    """Observe y through the network. Classes have no `scale`, and Gaussian noise has no `df`."""
    sizes = data.state["sizes"].tolist()
    family = CLASSES if data.n_classes else GAUSSIAN if df is None else STUDENT
    noise = pt.stack([np.float64(1) if value is None else value for value in (scale, df)])

    def dist(weights: Any, noise: Any, z: Any) -> Any:
        top = network(weights, z, sizes, relu)
        if family == CLASSES:
            return pm.Categorical.dist(logit_p=top)
        shift = NOISE_REACH * pt.tanh(top[:, 1] / NOISE_REACH) if sizes[-1] == 2 else 0.0
        if family == STUDENT:
            return pm.StudentT.dist(noise[1], mu=top[:, 0], sigma=noise[0] * pt.exp(shift))
        return pm.Normal.dist(top[:, 0], noise[0] * pt.exp(shift))

    def logp(y: Any, weights: Any, noise: Any, z: Any) -> Any:
        form = [pytensor.shared(np.array(v, dtype=np.int64)) for v in (sizes, [family, relu])]
        value = _LOG_LIKELIHOOD.logp(weights, noise, z, y.astype("float64"), *form)
        if family == CLASSES:
            return value
        unit = pm.StudentT.dist(noise[1]) if family == STUDENT else pm.Normal.dist()
        return value + y.shape[0].astype("float64") * pm.logp(unit, np.float64(0))

    observe(data.y, weights, noise, pm.Data("inputs", data.z), logp=logp, dist=dist)
