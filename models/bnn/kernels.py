"""A multilayer perceptron's outputs, log likelihood and gradient, as compiled kernels.

`weights` holds each layer's matrix (units x inputs) and then its biases, layer after layer. `sizes`
counts the inputs, each hidden layer's units, and the outputs. Sizes and options are data, so one
piece of machine code serves every network.

Rows pass through in blocks whose activations stay in the cache. A block is laid out units x rows,
so that every loop runs along rows and vectorises, and every product is one call to BLAS.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.native import kernel, tanh
from uqzoo.contract.likelihoods import score

#: The most by which the log of the noise's scale can depart from its typical value.
NOISE_REACH = 5.0
_BLOCK = 128


@kernel
def _offsets(sizes: Array) -> tuple[Array, Array]:
    """Where each layer starts among the weights, and among the units."""
    weight, unit = np.zeros(len(sizes), np.int64), np.zeros(len(sizes), np.int64)
    for layer in range(len(sizes) - 1):
        weight[layer + 1] = weight[layer] + (sizes[layer] + 1) * sizes[layer + 1]
        unit[layer + 1] = unit[layer] + sizes[layer + 1]
    return weight, unit


@kernel
def _matrix(flat: Array, start: int, height: int, width: int) -> Array:
    return flat[start : start + height * width].reshape((height, width))


@kernel
def _forward(weights: Array, z: Array, sizes: Array, relu: bool, values: Array) -> Array:
    """Fill `values` with every unit's activation at a block of rows. Returns the outputs."""
    rows, at, unit = len(z), 0, 0
    below = above = z
    for layer in range(len(sizes) - 1):
        inputs, units = sizes[layer], sizes[layer + 1]
        matrix = _matrix(weights, at, units, inputs)
        above = _matrix(values, unit * rows, units, rows)
        if layer == 0:
            np.dot(matrix, z.T, above)
        else:
            np.dot(matrix, below, above)
        for j in range(units):
            line, bias = above[j], weights[at + units * inputs + j]
            if layer == len(sizes) - 2:
                for i in range(rows):
                    line[i] += bias
            elif relu:
                for i in range(rows):
                    line[i] = max(line[i] + bias, 0.0)
            else:
                for i in range(rows):
                    line[i] = tanh(line[i] + bias)
        below, at, unit = above, at + (inputs + 1) * units, unit + units
    return above


@kernel
def outputs(weights: Array, z: Array, sizes: Array, relu: bool) -> Array:
    """The outputs for draws x weights, as rows x draws x outputs."""
    result = np.empty((len(z), len(weights), sizes[-1]))
    values = np.empty(sizes[1:].sum() * _BLOCK)
    for start in range(0, len(z), _BLOCK):
        for draw in range(len(weights)):
            top = _forward(weights[draw], z[start : start + _BLOCK], sizes, relu, values)
            for i in range(top.shape[1]):
                for k in range(top.shape[0]):
                    result[start + i, draw, k] = top[k, i]
    return result


@kernel
def _pull_back(slopes: Array, values: Array, relu: bool) -> None:
    """Turn derivatives by activations into derivatives by what went into them."""
    if relu:
        for i in range(len(values)):
            slopes[i] = slopes[i] if values[i] > 0 else 0.0
    else:
        for i in range(len(values)):
            slopes[i] *= 1 - values[i] * values[i]


@kernel
def log_likelihood(
    weights: Array, noise: Array, code: Array, marks: Array, z: Array, sizes: Array, options: Array
) -> tuple[float, Array, Array]:
    """The sum that `likelihoods.score` gives, and its gradients by weights and noise.

    `options` says whether the units are ReLU, and whether a second output varies the noise.
    """
    relu, varying, last = options[0] == 1, options[1] == 1, len(sizes) - 2
    weight_at, unit_at = _offsets(sizes)
    values, slopes = np.empty(unit_at[-1] * _BLOCK), np.empty(unit_at[-1] * _BLOCK)
    total, by_noise = 0.0, np.zeros(len(noise))
    gradient, part = np.zeros(len(weights)), np.empty(len(weights))
    for start in range(0, len(z), _BLOCK):
        block, target = z[start : start + _BLOCK], marks[start : start + _BLOCK]
        rows = len(block)
        top = _forward(weights, block, sizes, relu, values)
        above = _matrix(slopes, unit_at[last] * rows, sizes[-1], rows)
        shift, by_shift = top[-1], above[-1]
        for i in range(rows * varying):
            shift[i] = NOISE_REACH * tanh(shift[i] / NOISE_REACH)
        total += score(code[0], top, target, noise, above, by_noise)
        for i in range(rows * varying):
            by_shift[i] *= 1 - (shift[i] / NOISE_REACH) ** 2
        for layer in range(last, -1, -1):
            at, inputs, units = weight_at[layer], sizes[layer], sizes[layer + 1]
            for j in range(units):
                line, by_bias = above[j], 0.0
                for i in range(rows):
                    by_bias += line[i]
                part[at + units * inputs + j] = by_bias
            by_matrix = _matrix(part, at, units, inputs)
            if layer == 0:
                np.dot(above, block, by_matrix)
            else:
                first, end = unit_at[layer - 1] * rows, unit_at[layer] * rows
                np.dot(above, _matrix(values, first, inputs, rows).T, by_matrix)
                below = _matrix(slopes, first, inputs, rows)
                np.dot(_matrix(weights, at, units, inputs).T, above, below)
                _pull_back(slopes[first:end], values[first:end], relu)
                above = below
        for index in range(len(part)):
            gradient[index] += part[index]
    return total, gradient, by_noise
