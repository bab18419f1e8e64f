"""A multilayer perceptron's outputs, log likelihood and gradient, as compiled kernels.

`weights` holds each layer's matrix (units x inputs) and then its biases, layer after layer. `sizes`
counts the inputs, each hidden layer's units, and the outputs. Sizes and options are data, so one
piece of machine code serves every network. Rows pass through in blocks that stay in the cache.
"""

from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.data.rows import Data
from uqzoo.families.dispatch import score_with
from uqzoo.models.bnn import layers
from uqzoo.models.bnn.layers import BLOCK, STEP
from uqzoo.models.bnn.state import Architecture
from uqzoo.native.elementary import kernel, tanh

#: The most by which the log of the noise's scale can depart from its typical value.
NOISE_REACH = 5.0


def read_outputs(top: Any, data: Data, varying: bool) -> tuple[Any, Any]:
    """f and the log factor on the noise, from an array or a tensor whose last axis has outputs.

    Output 0 is f. If the noise is `varying`, output 1 scales it. Any others describe its mixture
    components, and are returned with f along the last axis.
    """
    if data.n_classes:
        return top, 0.0
    log_scale = NOISE_REACH * np.tanh(top[..., 1] / NOISE_REACH) if varying else 0.0
    mixture = range(2, Architecture.read(data.state).n_outputs)
    if mixture:
        return top[..., [0, *mixture]], log_scale
    return top[..., 0], log_scale


@kernel
def _enter(z: Array, values: Array) -> int:
    """Put some rows into a block's first units. Returns their number, rounded up to a step."""
    for k in range(z.shape[1]):
        line = values[k]
        for i in range(len(z)):
            line[i] = z[i, k]
    return int(-(-len(z) // STEP) * STEP)


@kernel
def _forward(weights: Array, sizes: Array, activation: int, values: Array, rows: int) -> None:
    """Fill `values` with every unit's activation. The outputs come last."""
    at = 0
    unit = 0
    for layer in range(len(sizes) - 1):
        inputs = sizes[layer]
        units = sizes[layer + 1]
        below = values[unit : unit + inputs]
        above = values[unit + inputs : unit + inputs + units]
        layers.multiply(above, weights[at:], inputs, 1, weights[at + units * inputs :], below, rows)
        if layer < len(sizes) - 2:
            layers.activate(above, activation, rows)
        at = at + (inputs + 1) * units
        unit = unit + inputs


@kernel
def _backward(
    weights: Array, sizes: Array, activation: int, work: Array, rows: int, gradient: Array
) -> None:
    """Add to `gradient`. `work` has the units' values, and the derivatives by the outputs."""
    values = work[0]
    slopes = work[1]
    no_bias = np.zeros(sizes.max(), weights.dtype)
    at = len(weights)
    unit = len(values) - sizes[-1]
    for layer in range(len(sizes) - 2, -1, -1):
        inputs = sizes[layer]
        units = sizes[layer + 1]
        at = at - (inputs + 1) * units
        first = unit - inputs
        above = slopes[unit : unit + units]
        layers.add_gradient(gradient[at:], above, values[first:unit], rows)
        if layer:
            layers.multiply(slopes[first:unit], weights[at:], 1, inputs, no_bias, above, rows)
            layers.pull_back(slopes[first:unit], values[first:unit], activation, rows)
        unit = first


@kernel
def outputs(weights: Array, z: Array, sizes: Array, activation: int) -> Array:
    """The outputs for draws x weights, as rows x draws x outputs."""
    result = np.empty((len(z), len(weights), sizes[-1]))
    values = np.zeros((sizes.sum(), BLOCK))
    top = values[len(values) - sizes[-1] :]
    for start in range(0, len(z), BLOCK):
        rows = _enter(z[start : start + BLOCK], values)
        for draw in range(len(weights)):
            _forward(weights[draw], sizes, activation, values, rows)
            for i in range(min(BLOCK, len(z) - start)):
                for k in range(len(top)):
                    result[start + i, draw, k] = top[k, i]
    return result


@kernel
def pulled_back(weights: Array, z: Array, sizes: Array, activation: int, by_top: Array) -> Array:
    """The gradient by the weights, from that by one network's outputs, as rows x outputs."""
    work = np.zeros((2, sizes.sum(), BLOCK))
    gradient = np.zeros(len(weights))
    for start in range(0, len(z), BLOCK):
        rows = _enter(z[start : start + BLOCK], work[0])
        some = by_top[start : start + BLOCK]
        _forward(weights, sizes, activation, work[0], rows)
        work[1, -sizes[-1] :] = 0.0
        _enter(some, work[1, -sizes[-1] :])
        _backward(weights, sizes, activation, work, rows, gradient)
    return gradient


@kernel
def _score_block(
    code: int,
    top: Array,
    by_top: Array,
    marks: Array,
    noise: Array,
    varying: int,
    by_noise: Array,
    terms: Array,
    by_terms: Array,
) -> float:
    """The log likelihood of a block's outputs `top`, always in double precision."""
    rows = len(marks)
    f = np.empty((len(top), rows))
    by_f = np.empty((len(top), rows))
    for k in range(len(f)):
        for i in range(rows):
            f[k, i] = top[k, i]
    if varying:
        for i in range(rows):
            f[1, i] = NOISE_REACH * tanh(f[1, i] / NOISE_REACH)
    total = score_with(code, f, terms, marks, noise, by_f, by_noise, by_terms)
    if varying:
        for i in range(rows):
            by_f[1, i] *= 1 - (f[1, i] / NOISE_REACH) ** 2
    for k in range(len(f)):
        slope = by_top[k]
        found = by_f[k]
        for i in range(rows):  # tiny values become zero, since subnormal numbers are slow
            slope[i] = found[i] if abs(found[i]) > 1e-20 else 0.0
        slope[rows:] = 0.0
    return float(total)


@kernel
def _sum_rows(
    weights: Array,
    noise: Array,
    terms: Array,
    code: int,
    marks: Array,
    z: Array,
    sizes: Array,
    options: Array,
) -> tuple[float, Array, Array, Array]:
    work = np.zeros((2, sizes.sum(), BLOCK), weights.dtype)
    by_terms = np.empty(terms.shape)
    total = 0.0
    gradient = np.zeros(len(weights))
    by_noise = np.zeros(len(noise))
    top = work[0, -sizes[-1] :]
    by_top = work[1, -sizes[-1] :]
    for start in range(0, len(z), BLOCK):
        rows = _enter(z[start : start + BLOCK], work[0])
        some = slice(start, start + BLOCK)
        _forward(weights, sizes, options[0], work[0], rows)
        total += _score_block(
            code, top, by_top, marks[some], noise, options[1], by_noise, terms[some], by_terms[some]
        )
        _backward(weights, sizes, options[0], work, rows, gradient)
    return total, gradient, by_noise, by_terms


@kernel
def log_likelihood(
    weights: Array,
    noise: Array,
    terms: Array,
    code: Array,
    marks: Array,
    z: Array,
    sizes: Array,
    options: Array,
) -> tuple[float, Array, Array, Array]:
    """The sum that `families.score_with` gives, and its gradients by weights, noise and terms.

    `options` has the activation, whether a second output varies the noise, and whether single
    precision will do.
    """
    if options[2]:
        single = weights.astype(np.float32)
        return _sum_rows(single, noise, terms, code[0], marks, z, sizes, options)
    return _sum_rows(weights.copy(), noise, terms, code[0], marks, z, sizes, options)
