"""A multilayer perceptron's outputs, log likelihood and gradient, as compiled kernels.

`weights` holds each layer's matrix (units x inputs) and then its biases, layer after layer. Any
that remain are a linear path from the inputs to the first outputs. `sizes` counts the inputs, each
hidden layer's units, and the outputs. Sizes and options are data, so one piece of machine code
serves every network. Rows pass through in blocks that stay in the cache.
"""

from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.data.rows import Data
from uqzoo.families.dispatch import score_with
from uqzoo.models.bnn import layers, scaling
from uqzoo.models.bnn.layers import BLOCK
from uqzoo.models.bnn.state import Architecture
from uqzoo.native.elementary import kernel, tanh

#: The most by which the log of the noise's scale can depart from its typical value.
NOISE_REACH = 5.0


def read_outputs(top: Any, data: Data, varying: bool) -> tuple[Any, Any]:
    """f and the log factor on the noise, from an array or a tensor whose last axis has outputs.

    Output 0 is f. If the noise is `varying`, output 1 scales it. Any others describe its mixture
    components, and are returned with f along the last axis.
    """
    if data.n_logits:
        return top, 0.0
    log_scale = NOISE_REACH * np.tanh(top[..., 1] / NOISE_REACH) if varying else 0.0
    mixture = range(2, Architecture.read(data.state).n_outputs)
    if mixture:
        return top[..., [0, *mixture]], log_scale
    return top[..., 0], log_scale


@kernel
def outputs(weights: Array, z: Array, sizes: Array, activation: int) -> Array:
    """The outputs for draws x weights, as rows x draws x outputs."""
    result = np.empty((len(z), len(weights), sizes[-1]))
    values = np.zeros((layers.count_units(sizes), BLOCK))
    top = len(values) - sizes[-1]
    for start in range(0, len(z), BLOCK):
        rows = min(BLOCK, len(z) - start)
        layers.enter(z, start, 1, rows, values)
        for draw in range(len(weights)):
            layers.forward(weights[draw], sizes, activation, values, rows)
            for i in range(rows):
                for k in range(sizes[-1]):
                    result[start + i, draw, k] = values[top + k, i]
    return result


@kernel
def pulled_back(weights: Array, z: Array, sizes: Array, activation: int, by_top: Array) -> Array:
    """The gradient by the weights, from that by one network's outputs, as rows x outputs."""
    values = np.zeros((layers.count_units(sizes), BLOCK))
    slopes = np.zeros((len(values), BLOCK))
    gradient = np.zeros(len(weights))
    for start in range(0, len(z), BLOCK):
        rows = min(BLOCK, len(z) - start)
        layers.enter(z, start, 1, rows, values)
        layers.forward(weights, sizes, activation, values, rows)
        layers.enter(by_top, start, 1, rows, slopes[len(slopes) - sizes[-1] :])
        layers.backward(weights, sizes, activation, values, slopes, rows, gradient)
    return gradient


@kernel
def _gathered(table: Array, start: int, stride: int, rows: int) -> Array:
    """`table[start::stride][:rows]`, as a contiguous array."""
    if stride == 1:
        return table[start : start + rows]
    some = np.empty((rows, table.shape[1]))
    for i in range(rows):
        row = table[start + i * stride]
        for k in range(len(row)):
            some[i, k] = row[k]
    return some


@kernel
def _read_block(values: Array, n_outputs: int, rows: int, varying: int) -> Array:
    """A block's outputs in double precision, with any log factor on the noise bounded."""
    f = np.empty((n_outputs, rows))
    for k in range(n_outputs):
        line = f[k]
        output = values[len(values) - n_outputs + k]
        for i in range(rows):
            line[i] = output[i]
    if varying:
        line = f[1]
        for i in range(rows):
            line[i] = NOISE_REACH * tanh(line[i] / NOISE_REACH)
    return f


@kernel
def _write_block(slopes: Array, f: Array, by_f: Array, varying: int) -> None:
    """Backpropagate through `_read_block`."""
    rows = f.shape[1]
    if varying:
        for i in range(rows):
            by_f[1, i] *= 1 - (f[1, i] / NOISE_REACH) ** 2
    for k in range(len(f)):
        slope = slopes[len(slopes) - len(f) + k]
        found = by_f[k]
        for i in range(rows):  # tiny values become zero, since subnormal numbers are slow
            slope[i] = found[i] if abs(found[i]) > 1e-20 else 0.0
        for i in range(rows, layers.padded(rows)):
            slope[i] = 0.0


@kernel
def _batch(weights: Array, batches: int) -> int:
    """One of the minibatches, at random. The weights' low digits choose, so no state is kept."""
    total = 0.0
    for i in range(len(weights)):
        total += abs(weights[i])
    return int(total % 1 * 2**40) % batches if total < np.inf else 0


@kernel
def log_likelihood(
    raw: Array,
    tops: Array,
    gain: Array,
    relevance: Array,
    noise: Array,
    terms: Array,
    layout: Array,
    code: Array,
    marks: Array,
    z: Array,
    sizes: Array,
    options: Array,
) -> tuple[float, Array, Array, Array, Array, Array, Array]:
    """The sum that `families.score_with` gives, and its gradients by the first six arguments.

    `options` has the activation, whether a second output varies the noise, whether
    single precision will do, and a number of minibatches. With k of those, every k-th row
    counts k times, which is an unbiased estimate.
    """
    weights = scaling.scaled(raw, tops, gain, relevance, layout)
    activation = options[0]
    varying = options[1]
    is_single = options[2]
    stride = options[3]
    units = layers.count_units(sizes)
    # Only the arrays of one precision have any room.
    values = np.zeros((0 if is_single else units, BLOCK))
    slopes = np.zeros((len(values), BLOCK))
    values_32 = np.zeros((units - len(values), BLOCK), np.float32)
    slopes_32 = np.zeros((len(values_32), BLOCK), np.float32)
    weights_32 = np.empty(len(weights), np.float32)
    for i in range(len(weights)):
        weights_32[i] = weights[i]

    total = 0.0
    gradient = np.zeros(len(weights))
    by_noise = np.zeros(len(noise))
    by_terms = np.zeros((len(terms), terms.shape[1]))
    for start in range(_batch(weights, stride) if stride > 1 else 0, len(z), BLOCK * stride):
        rows = min(BLOCK, -((start - len(z)) // stride))
        if is_single:
            layers.enter(z, start, stride, rows, values_32)
            layers.forward(weights_32, sizes, activation, values_32, rows)
            f = _read_block(values_32, sizes[-1], rows, varying)
        else:
            layers.enter(z, start, stride, rows, values)
            layers.forward(weights, sizes, activation, values, rows)
            f = _read_block(values, sizes[-1], rows, varying)

        by_f = np.empty((len(f), rows))
        own_marks = _gathered(marks, start, stride, rows)
        own_terms = _gathered(terms, start, stride, rows)
        by_own = np.empty((rows, terms.shape[1]))
        total += score_with(code[0], f, own_terms, own_marks, noise, by_f, by_noise, by_own)
        for k in range(terms.shape[1]):
            for i in range(rows):
                by_terms[start + i * stride, k] = stride * by_own[i, k]

        if is_single:
            _write_block(slopes_32, f, by_f, varying)
            layers.backward(weights_32, sizes, activation, values_32, slopes_32, rows, gradient)
        else:
            _write_block(slopes, f, by_f, varying)
            layers.backward(weights, sizes, activation, values, slopes, rows, gradient)

    for i in range(len(gradient)):
        gradient[i] *= stride
    for i in range(len(by_noise)):
        by_noise[i] *= stride
    by_tops, by_gain, by_relevance = scaling.pull_back(gradient, raw, tops, gain, relevance, layout)
    return stride * total, gradient, by_tops, by_gain, by_relevance, by_noise, by_terms
