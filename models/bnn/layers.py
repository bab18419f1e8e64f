"""A network's layers on a block of rows, forwards and backwards, in either precision.

A block is units x `BLOCK` rows, so that every loop runs along rows. Its first `rows` are in use,
and work goes on to the end of their last vector. Units are counted from the first input.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.models.bnn import activations
from uqzoo.native import simd
from uqzoo.native.elementary import kernel, tanh

ACTIVATIONS = ("tanh", "relu", "ramp")
TANH, RELU, RAMP = range(3)
BLOCK = 128
_STEP = simd.BYTES // 4


@kernel
def count_units(sizes: Array) -> int:
    """The height of a block."""
    units = 0
    for layer in range(len(sizes)):
        units += sizes[layer]
    return units


@kernel
def padded(rows: int) -> int:
    """The rows up to the end of their last vector, in either precision."""
    return -(-rows // _STEP) * _STEP


@kernel
def enter(table: Array, start: int, stride: int, rows: int, block: Array) -> None:
    """Put `table[start::stride][:rows]` into a block's first units, and pad them with zeros."""
    for i in range(np.uintp(padded(rows))):
        row = np.uintp(start + np.intp(i) * stride)
        for k in range(np.uintp(table.shape[1])):
            block[k, i] = table[row, k] if i < rows else 0.0


@kernel
def forward(weights: Array, sizes: Array, activation: int, values: Array, rows: int) -> None:
    """Fill `values` with every unit's activation, four units at a time. The outputs come last."""
    width = simd.BYTES // values.itemsize
    at = 0
    below = 0
    for layer in range(len(sizes) - 1):
        inputs = sizes[layer]
        units = sizes[layer + 1]
        above = below + inputs
        biases = at + units * inputs
        kind = activation if layer < len(sizes) - 2 else -1
        for a in range(0, units, 4):
            b = min(a + 1, units - 1)
            c = min(a + 2, units - 1)
            d = min(a + 3, units - 1)
            for row in range(0, rows, width):
                p = simd.spread(weights, biases + a)
                q = simd.spread(weights, biases + b)
                r = simd.spread(weights, biases + c)
                s = simd.spread(weights, biases + d)
                for k in range(inputs):
                    x = simd.load(values, (below + k) * BLOCK + row)
                    p += simd.spread(weights, at + a * inputs + k) * x
                    q += simd.spread(weights, at + b * inputs + k) * x
                    r += simd.spread(weights, at + c * inputs + k) * x
                    s += simd.spread(weights, at + d * inputs + k) * x
                if kind == RAMP:
                    p = activations.ramp(p)
                    q = activations.ramp(q)
                    r = activations.ramp(r)
                    s = activations.ramp(s)
                elif kind == RELU:
                    p = activations.relu(p)
                    q = activations.relu(q)
                    r = activations.relu(r)
                    s = activations.relu(s)
                simd.store(values, (above + a) * BLOCK + row, p)
                simd.store(values, (above + b) * BLOCK + row, q)
                simd.store(values, (above + c) * BLOCK + row, r)
                simd.store(values, (above + d) * BLOCK + row, s)
        if kind == TANH:
            _tanh(values, above, units, rows)
        at = biases + units
        below = above
    _add_linear(weights[at:], sizes[0], values, below, rows)


@kernel
def _add_linear(weights: Array, inputs: int, values: Array, first: int, rows: int) -> None:
    """Add any linear path, which is outputs x inputs, to the units from the `first` on."""
    width = simd.BYTES // values.itemsize
    for output in range(len(weights) // inputs):
        for row in range(0, rows, width):
            total = simd.load(values, (first + output) * BLOCK + row)
            for k in range(inputs):
                x = simd.load(values, k * BLOCK + row)
                total += simd.spread(weights, output * inputs + k) * x
            simd.store(values, (first + output) * BLOCK + row, total)


@kernel
def _tanh(values: Array, first: int, units: int, rows: int) -> None:
    for unit in range(first, first + units):
        line = values[unit]
        for i in range(rows):
            line[i] = tanh(np.float64(line[i]))


@kernel
def backward(
    weights: Array,
    sizes: Array,
    activation: int,
    values: Array,
    slopes: Array,
    rows: int,
    gradient: Array,
) -> None:
    """Add to `gradient`, from the derivatives by the outputs, which are the last `slopes`."""
    width = simd.BYTES // values.itemsize
    at = 0
    for layer in range(len(sizes) - 1):
        at += (sizes[layer] + 1) * sizes[layer + 1]
    above = len(values) - sizes[-1]
    linear = (len(weights) - at) // sizes[0]
    _add_gradient(gradient[at:], slopes[above : above + linear], values[: sizes[0]], rows)
    for layer in range(len(sizes) - 2, -1, -1):
        inputs = sizes[layer]
        units = sizes[layer + 1]
        at -= (inputs + 1) * units
        below = above - inputs
        _add_gradient(gradient[at:], slopes[above : above + units], values[below:above], rows)
        for a in range(units):
            p = simd.zeros(slopes)
            for row in range(0, rows, width):
                p += simd.load(slopes, (above + a) * BLOCK + row)
            gradient[at + units * inputs + a] += simd.total(p)
        for a in range(0, inputs if layer else 0, 4):
            b = min(a + 1, inputs - 1)
            c = min(a + 2, inputs - 1)
            d = min(a + 3, inputs - 1)
            for row in range(0, rows, width):
                p = q = r = s = simd.zeros(slopes)
                for k in range(units):
                    x = simd.load(slopes, (above + k) * BLOCK + row)
                    p = p + simd.spread(weights, at + k * inputs + a) * x
                    q = q + simd.spread(weights, at + k * inputs + b) * x
                    r = r + simd.spread(weights, at + k * inputs + c) * x
                    s = s + simd.spread(weights, at + k * inputs + d) * x
                first = below * BLOCK + row
                h = simd.load(values, first + a * BLOCK)
                i = simd.load(values, first + b * BLOCK)
                j = simd.load(values, first + c * BLOCK)
                m = simd.load(values, first + d * BLOCK)
                if activation == RAMP:
                    p *= activations.ramp_slope(h)
                    q *= activations.ramp_slope(i)
                    r *= activations.ramp_slope(j)
                    s *= activations.ramp_slope(m)
                elif activation == RELU:
                    p *= activations.relu_slope(h)
                    q *= activations.relu_slope(i)
                    r *= activations.relu_slope(j)
                    s *= activations.relu_slope(m)
                else:
                    p -= p * h * h
                    q -= q * i * i
                    r -= r * j * j
                    s -= s * m * m
                simd.store(slopes, first + a * BLOCK, p)
                simd.store(slopes, first + b * BLOCK, q)
                simd.store(slopes, first + c * BLOCK, r)
                simd.store(slopes, first + d * BLOCK, s)
        above = below


@kernel
def _add_gradient(gradient: Array, slopes: Array, values: Array, rows: int) -> None:
    """Add the derivatives by a matrix, two units by two inputs."""
    units = len(slopes)
    inputs = len(values)
    width = simd.BYTES // slopes.itemsize
    vectors = -(-rows // width)  # a range with a step would divide again for each tile
    for a in range(0, units, 2):
        b = min(a + 1, units - 1)
        for c in range(0, inputs, 2):
            d = min(c + 1, inputs - 1)
            p = q = r = s = simd.zeros(slopes)
            for vector in range(vectors):
                row = vector * width
                u = simd.load(slopes, a * BLOCK + row)
                v = simd.load(slopes, b * BLOCK + row)
                x = simd.load(values, c * BLOCK + row)
                y = simd.load(values, d * BLOCK + row)
                p = p + u * x
                q = q + u * y
                r = r + v * x
                s = s + v * y
            at = np.uintp(a * inputs + c)
            gradient[at] += simd.total(p)
            if d > c:
                gradient[at + np.uintp(1)] += simd.total(q)
            if b > a:
                gradient[at + np.uintp(inputs)] += simd.total(r)
            if b > a and d > c:
                gradient[at + np.uintp(inputs + 1)] += simd.total(s)
