"""A multilayer perceptron's outputs, log likelihood and gradient, as compiled kernels.

`weights` holds each layer's matrix (units x inputs) and then its biases, layer after layer. `sizes`
counts the inputs, each hidden layer's units, and the outputs. Sizes and options are data, so one
piece of machine code serves every network.

Rows pass through in blocks whose activations stay in the cache. A block is laid out units x rows,
so that every loop runs along rows and vectorises, and every product is one call to BLAS.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.native import exp, kernel, log, tanh

GAUSSIAN, STUDENT, CLASSES = 0, 1, 2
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
def _score_numbers(
    top: Array, y: Array, noise: Array, student: bool, slopes: Array, by_noise: Array
) -> float:
    """The terms of the log likelihood that depend on the rows. Fills in their derivatives."""
    scale, df, varying = noise[0], noise[1], len(top) == 2
    mean, by_mean, by_log_scale = top[0], slopes[0], np.empty(len(y))
    shift, precision = np.zeros(len(y)), np.empty(len(y))
    if varying:
        for i in range(len(y)):
            shift[i] = NOISE_REACH * tanh(top[1, i] / NOISE_REACH)
    for i in range(len(y)):
        precision[i] = exp(-2 * shift[i]) / (scale * scale)
    total = by_df = 0.0
    if student:
        for i in range(len(y)):
            residual = y[i] - mean[i]
            square = residual * residual * precision[i]
            tail, trust = log(1 + square / df), (df + 1) / (df + square)
            total -= 0.5 * (df + 1) * tail + shift[i]
            by_mean[i], by_log_scale[i] = trust * residual * precision[i], trust * square - 1
            by_df += 0.5 * (trust * square / df - tail)
    else:
        for i in range(len(y)):
            residual = y[i] - mean[i]
            square = residual * residual * precision[i]
            total -= 0.5 * square + shift[i]
            by_mean[i], by_log_scale[i] = residual * precision[i], square - 1
    if varying:
        for i in range(len(y)):
            slopes[1, i] = by_log_scale[i] * (1 - (shift[i] / NOISE_REACH) ** 2)
    by_noise[0] += by_log_scale.sum() / scale
    by_noise[1] += by_df
    return float(total - len(y) * np.log(scale))


@kernel
def _score_classes(top: Array, y: Array, slopes: Array) -> float:
    """The log softmax of each row's class. Fills in its derivatives."""
    peak, mass, total = top[0].copy(), np.zeros(len(y)), 0.0
    for k in range(1, len(top)):
        for i in range(len(y)):
            peak[i] = max(peak[i], top[k, i])
    for k in range(len(top)):
        for i in range(len(y)):
            slopes[k, i] = exp(top[k, i] - peak[i])
            mass[i] += slopes[k, i]
    for k in range(len(top)):
        for i in range(len(y)):
            chosen = 1.0 if y[i] == k else 0.0
            total += chosen * (top[k, i] - peak[i])
            slopes[k, i] = chosen - slopes[k, i] / mass[i]
    for i in range(len(y)):
        total -= log(mass[i])
    return total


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
    weights: Array, noise: Array, z: Array, y: Array, sizes: Array, options: Array
) -> tuple[float, Array, Array]:
    """The log likelihood without its family's constant, and its gradients by weights and noise.

    `noise` is the typical scale and the degrees of freedom. `options` is the family, and whether
    the units are ReLU. In regression a second output, if there is one, varies the noise.
    """
    family, relu, last = options[0], options[1] == 1, len(sizes) - 2
    weight_at, unit_at = _offsets(sizes)
    values, slopes = np.empty(unit_at[-1] * _BLOCK), np.empty(unit_at[-1] * _BLOCK)
    total, by_noise = 0.0, np.zeros(2)
    gradient, part = np.zeros(len(weights)), np.empty(len(weights))
    for start in range(0, len(z), _BLOCK):
        block, target = z[start : start + _BLOCK], y[start : start + _BLOCK]
        rows = len(block)
        top = _forward(weights, block, sizes, relu, values)
        above = _matrix(slopes, unit_at[last] * rows, sizes[-1], rows)
        if family == CLASSES:
            total += _score_classes(top, target, above)
        else:
            total += _score_numbers(top, target, noise, family == STUDENT, above, by_noise)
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
