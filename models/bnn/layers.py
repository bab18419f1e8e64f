"""One layer of a network on a block of rows, forwards and backwards, in either precision.

A block is units x `BLOCK` rows, so that every loop runs along rows. Only the first `rows` of them
are worked on, and that is a multiple of `STEP`.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.native import simd
from uqzoo.native.elementary import kernel, tanh

ACTIVATIONS = ("tanh", "relu", "ramp")
TANH, RELU, RAMP = range(3)
BLOCK = 128
STEP = simd.BYTES // 4


@kernel
def multiply(
    out: Array, matrix: Array, across: int, along: int, bias: Array, values: Array, rows: int
) -> None:
    """out[j] = bias[j] + Σₖ matrix[j across + k along] values[k], four units at a time."""
    last = len(out) - 1
    width = simd.BYTES // out.itemsize
    for a in range(0, len(out), 4):
        b = min(a + 1, last)
        c = min(a + 2, last)
        d = min(a + 3, last)
        for row in range(0, rows, width):
            p = simd.spread(bias, a)
            q = simd.spread(bias, b)
            r = simd.spread(bias, c)
            s = simd.spread(bias, d)
            for k in range(len(values)):
                x = simd.load(values, k * BLOCK + row)
                p += simd.spread(matrix, a * across + k * along) * x
                q += simd.spread(matrix, b * across + k * along) * x
                r += simd.spread(matrix, c * across + k * along) * x
                s += simd.spread(matrix, d * across + k * along) * x
            simd.store(out, a * BLOCK + row, p)
            simd.store(out, b * BLOCK + row, q)
            simd.store(out, c * BLOCK + row, r)
            simd.store(out, d * BLOCK + row, s)


@kernel
def add_gradient(gradient: Array, slopes: Array, values: Array, rows: int) -> None:
    """Add the derivatives by a layer's matrix and then its biases, two units by two inputs."""
    units = len(slopes)
    inputs = len(values)
    width = simd.BYTES // slopes.itemsize
    for a in range(0, units, 2):
        b = min(a + 1, units - 1)
        for c in range(0, inputs, 2):
            d = min(c + 1, inputs - 1)
            p = q = r = s = simd.zeros(slopes)
            for row in range(0, rows, width):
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
    for a in range(units):
        p = simd.zeros(slopes)
        for row in range(0, rows, width):
            p += simd.load(slopes, a * BLOCK + row)
        gradient[units * inputs + a] += simd.total(p)


@kernel
def activate(values: Array, kind: int, rows: int) -> None:
    """Apply the activation in place. The ramp is ½(v + √(v² + ¼)) - ¼."""
    number = values.dtype.type
    for j in range(len(values)):
        line = values[j]
        if kind == RAMP:
            for i in range(rows):
                v = line[i]
                line[i] = number(0.5) * (v + np.sqrt(v * v + number(0.25))) - number(0.25)
        elif kind == RELU:
            for i in range(rows):
                line[i] = max(line[i], number(0))
        else:
            for i in range(rows):
                line[i] = tanh(np.float64(line[i]))


@kernel
def pull_back(slopes: Array, values: Array, kind: int, rows: int) -> None:
    """Backpropagate through the activation in place, given its `values`."""
    number = values.dtype.type
    for j in range(len(values)):
        slope = slopes[j]
        line = values[j]
        if kind == RAMP:
            for i in range(rows):
                square = (line[i] + number(0.25)) * (line[i] + number(0.25))
                slope[i] *= square / (square + number(1 / 16))
        elif kind == RELU:
            for i in range(rows):
                slope[i] = slope[i] if line[i] > 0 else number(0)
        else:
            for i in range(rows):
                slope[i] *= number(1) - line[i] * line[i]
