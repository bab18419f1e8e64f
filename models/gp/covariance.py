"""Compiled covariance functions and their gradients.

A kernel is a sum of terms. `kinds` has each term's code, and each row of `theta` holds its
amplitude, then one lengthscale per input, then one period per input. The second set of points is
passed transposed, so that the inner loops run over contiguous memory.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.native.elementary import exp, kernel

KINDS = ("rbf", "matern32", "matern52", "periodic", "linear", "matern12")
RBF, MATERN32, MATERN52, PERIODIC, LINEAR, MATERN12 = range(6)
_FAR = 80.0  # correlations stop falling at e⁻⁸⁰, before their products become slow subnormals


@kernel
def profile(kind: int, value: Array, slope: Array) -> None:
    """Turn squared distances r² into correlations k, and fill `slope` with -2 dk/dr²."""
    if kind == MATERN52:
        for j in range(len(value)):
            r = min(np.sqrt(5 * value[j]), _FAR)
            decay = exp(-r)
            value[j] = (1 + r + r * r / 3) * decay
            slope[j] = 5 / 3 * (1 + r) * decay
    elif kind == MATERN32:
        for j in range(len(value)):
            r = min(np.sqrt(3 * value[j]), _FAR)
            decay = exp(-r)
            value[j] = (1 + r) * decay
            slope[j] = 3 * decay
    elif kind == MATERN12:
        for j in range(len(value)):
            r = min(np.sqrt(value[j]), _FAR)
            decay = exp(-r)
            value[j] = decay
            slope[j] = decay / (r + 1e-100)
    elif kind != LINEAR:
        for j in range(len(value)):
            decay = exp(-min(value[j] / 2, _FAR))
            value[j] = decay
            slope[j] = decay


@kernel
def _correlate(
    kind: int, theta: Array, point: Array, others: Array, first: int, value: Array, slope: Array
) -> None:
    """Fill `value` with k(point, others[first:]) at unit amplitude, and `slope` to match."""
    inputs = len(point)
    for j in range(len(value)):
        value[j] = 0.0
    for d in range(inputs):
        here = point[d]
        there = others[d, first:]
        weight = 1 / (theta[1 + d] * theta[1 + d])
        if kind == LINEAR:
            for j in range(len(value)):
                value[j] += weight * here * there[j]
        elif kind == PERIODIC:
            for j in range(len(value)):
                value[j] += weight * np.sin(np.pi * (here - there[j]) / theta[1 + inputs + d]) ** 2
        else:
            for j in range(len(value)):
                value[j] += weight * (here - there[j]) * (here - there[j])
    profile(kind, value, slope)


@kernel
def covariance(kinds: Array, theta: Array, points: Array, others: Array, upper: bool) -> Array:
    """The matrix k(points, others), or only its upper triangle."""
    size = others.shape[1]
    result = np.zeros((len(points), size))
    values = np.empty(size)
    slopes = np.empty(size)
    for i in range(len(points)):
        first = i if upper else 0
        row = result[i, first:]
        value = values[first:]
        slope = slopes[first:]
        for term in range(len(kinds)):
            _correlate(kinds[term], theta[term], points[i], others, first, value, slope)
            variance = theta[term, 0] ** 2
            for j in range(len(row)):
                row[j] += variance * value[j]
    return result


@kernel
def add_gradient(
    gradient: Array,
    kinds: Array,
    theta: Array,
    points: Array,
    others: Array,
    weights: Array,
    upper: bool,
) -> None:
    """Add the gradient of Σ weights · covariance(...) with respect to `theta`."""
    inputs, size = others.shape
    values = np.empty(size)
    slopes = np.zeros(size)
    for i in range(len(points)):
        first = i if upper else 0
        weight = weights[i, first:]
        value = values[first:]
        slope = slopes[first:]
        for term in range(len(kinds)):
            _correlate(kinds[term], theta[term], points[i], others, first, value, slope)
            amplitude = theta[term, 0]
            total = 0.0
            for j in range(len(weight)):
                total += weight[j] * value[j]
                slope[j] *= weight[j]
            gradient[term, 0] += 2 * amplitude * total
            if kinds[term] == LINEAR:  # its lengthscales are fixed, as its amplitude does their job
                continue
            for d in range(inputs):
                here = points[i, d]
                there = others[d, first:]
                length = theta[term, 1 + d]
                total = 0.0
                if kinds[term] == PERIODIC:
                    period = theta[term, 1 + inputs + d]
                    turning = 0.0
                    for j in range(len(weight)):
                        angle = np.pi * (here - there[j]) / period
                        total += slope[j] * np.sin(angle) ** 2
                        turning += slope[j] * angle * np.sin(2 * angle)
                    gradient[term, 1 + inputs + d] += (
                        (amplitude / length) ** 2 * turning / (2 * period)
                    )
                else:
                    for j in range(len(weight)):
                        total += slope[j] * (here - there[j]) * (here - there[j])
                gradient[term, 1 + d] += amplitude**2 * total / length**3


@kernel
def variances(kinds: Array, theta: Array, points: Array) -> Array:
    """k(x, x) for each term and point."""
    result = np.empty((len(kinds), len(points)))
    for term in range(len(kinds)):
        for i in range(len(points)):
            size = 1.0
            if kinds[term] == LINEAR:
                size = 0.0
                for d in range(points.shape[1]):
                    size += (points[i, d] / theta[term, 1 + d]) ** 2
            result[term, i] = theta[term, 0] ** 2 * size
    return result


def between(kinds: Array, theta: Array, points: Array, others: Array) -> Array:
    """The matrix k(points, others), for two sets of rows x inputs."""
    return covariance(
        kinds, theta, np.array(points, order="C"), np.array(others.T, order="C"), False
    )
