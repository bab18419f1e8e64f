"""One layer of a network on a block of rows, forwards and backwards, in either precision.

A block is units x `BLOCK` rows, so that every loop runs along rows. Only the first `rows` of them
are worked on, and that is a multiple of `STEP`.
"""

import numpy as np

from uqzoo.base import lanes
from uqzoo.base.arrays import Array
from uqzoo.base.native import kernel, tanh

ACTIVATIONS = ("tanh", "relu", "ramp")
TANH, RELU, RAMP = range(3)
BLOCK, STEP = 128, lanes.BYTES // 4


@kernel
def multiply(
    out: Array, matrix: Array, across: int, along: int, bias: Array, values: Array, rows: int
) -> None:
    """out[j] = bias[j] + Σₖ matrix[j across + k along] values[k], four units at a time."""
    last, width = len(out) - 1, lanes.BYTES // out.itemsize
    for a in range(0, len(out), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for row in range(0, rows, width):
            p, q = lanes.spread(bias, a), lanes.spread(bias, b)
            r, s = lanes.spread(bias, c), lanes.spread(bias, d)
            for k in range(len(values)):
                x = lanes.load(values, k * BLOCK + row)
                p += lanes.spread(matrix, a * across + k * along) * x
                q += lanes.spread(matrix, b * across + k * along) * x
                r += lanes.spread(matrix, c * across + k * along) * x
                s += lanes.spread(matrix, d * across + k * along) * x
            lanes.store(out, a * BLOCK + row, p)
            lanes.store(out, b * BLOCK + row, q)
            lanes.store(out, c * BLOCK + row, r)
            lanes.store(out, d * BLOCK + row, s)


@kernel
def add_gradient(gradient: Array, slopes: Array, values: Array, rows: int) -> None:
    """Add the derivatives by a layer's matrix and then its biases, two units by two inputs."""
    units, inputs, width = len(slopes), len(values), lanes.BYTES // slopes.itemsize
    for a in range(0, units, 2):
        b = min(a + 1, units - 1)
        for c in range(0, inputs, 2):
            d = min(c + 1, inputs - 1)
            p = q = r = s = lanes.zeros(slopes)
            for row in range(0, rows, width):
                u, v = lanes.load(slopes, a * BLOCK + row), lanes.load(slopes, b * BLOCK + row)
                x, y = lanes.load(values, c * BLOCK + row), lanes.load(values, d * BLOCK + row)
                p, q, r, s = p + u * x, q + u * y, r + v * x, s + v * y
            at = np.uintp(a * inputs + c)
            gradient[at] += lanes.total(p)
            if d > c:
                gradient[at + np.uintp(1)] += lanes.total(q)
            if b > a:
                gradient[at + np.uintp(inputs)] += lanes.total(r)
            if b > a and d > c:
                gradient[at + np.uintp(inputs + 1)] += lanes.total(s)
    for a in range(units):
        p = lanes.zeros(slopes)
        for row in range(0, rows, width):
            p += lanes.load(slopes, a * BLOCK + row)
        gradient[units * inputs + a] += lanes.total(p)


@kernel
def activate(values: Array, kind: int, rows: int) -> None:
    """Apply the activation in place. The ramp is ½(v + √(v² + ¼)) - ¼."""
    number = values.dtype.type
    for j in range(len(values)):
        line = values[j]
        for i in range(rows if kind == RAMP else 0):
            v = line[i]
            line[i] = number(0.5) * (v + np.sqrt(v * v + number(0.25))) - number(0.25)
        for i in range(rows if kind == RELU else 0):
            line[i] = max(line[i], number(0))
        for i in range(rows if kind == TANH else 0):
            line[i] = tanh(np.float64(line[i]))


@kernel
def pull_back(slopes: Array, values: Array, kind: int, rows: int) -> None:
    """Turn derivatives by activations into derivatives by what went into them."""
    number = values.dtype.type
    for j in range(len(values)):
        slope, line = slopes[j], values[j]
        for i in range(rows if kind == RAMP else 0):
            square = (line[i] + number(0.25)) * (line[i] + number(0.25))
            slope[i] *= square / (square + number(1 / 16))
        for i in range(rows if kind == RELU else 0):
            slope[i] = slope[i] if line[i] > 0 else number(0)
        for i in range(rows if kind == TANH else 0):
            slope[i] *= number(1) - line[i] * line[i]
