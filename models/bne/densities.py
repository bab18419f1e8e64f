"""The compiled log density of a warped normal, with its gradients. `warp` explains T.

`by_a` is the gradient with respect to `a`. `g` is slopes x rows of the log slopes ln cⱼ.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.models.bne.warp import AT_KNOT, AT_ZERO, KNOTS, MOST_LOG_SLOPE, SLOPES, WIDTH
from uqzoo.native import simd
from uqzoo.native.elementary import LOG_ROOT_TWO_PI, kernel
from uqzoo.native.products import add_matrix_vector, add_vector_matrix
from uqzoo.native.simd_math import divide, exp, fill, log, log1p, where_less

_LANES = simd.BYTES // 8
#: The rows of a table of the likelihood's arguments. The rows of g follow them.
_LOGP, _RESIDUAL, _LOG_SCALE, _G = range(4)
#: The rows of data in a block.
_BLOCK = 72
#: The rows of a block's work space. The steps and the ramps each end in a row of zeros.
_INVERSE_SCALE, _VALUE, _INVERSE_SLOPE, _SLOPE = range(4)
_STEP = _SLOPE + SLOPES
_RAMP = _STEP + SLOPES + 1
_WORK = _RAMP + SLOPES + 1
#: The places in the vector of scalars. The middle four are amplitudes.
_LEVEL, _NOISE, _DELTA, _SCALE, _DRIFT, _SHAPE, _COVARIATES = range(7)


@kernel
def _empty_table(rows: int) -> Array:
    """Zeros, with a column for each row of data, and more to fill the last lanes."""
    return np.zeros((_G + SLOPES, rows + -rows % _LANES))


@kernel
def _differentiate(table: Array, floors: Array, rows: int) -> float:
    """The log density of a table's first `rows`. Each argument is overwritten by its gradient.

    A block of rows passes through several short loops. In one long loop, each exponential or
    logarithm would wait for the one before.
    """
    work = np.zeros((_WORK, _BLOCK))
    for first in range(0, table.shape[1], _BLOCK):
        size = min(_BLOCK, table.shape[1] - first)
        _slopes(table, floors, first, size, work)
        _steps(table, first, size, work)
        _gradients(table, floors, first, size, work)
    return _sum(table[_LOGP, :rows]) - rows * LOG_ROOT_TWO_PI


@kernel
def _slopes(table: Array, floors: Array, first: int, size: int, work: Array) -> None:
    """Fill in the slopes of a block of rows."""
    ceiling = fill(simd.zeros(work), MOST_LOG_SLOPE)
    for k in range(SLOPES):
        floor = fill(ceiling, max(floors[k], -MOST_LOG_SLOPE))
        for i in range(0, size, _LANES):
            g = simd.load(table, (_G + k) * table.shape[1] + first + i)
            g = where_less(g, floor, floor, g)
            simd.store(work, (_SLOPE + k) * _BLOCK + i, exp(where_less(ceiling, g, ceiling, g)))


@kernel
def _steps(table: Array, first: int, size: int, work: Array) -> None:
    """Fill in each logistic step, and its ramp: its integral from zero. The first step is 1."""
    zero = simd.zeros(work)
    one = fill(zero, 1.0)
    for i in range(0, size, _LANES):
        inverse_scale = exp(zero - simd.load(table, _LOG_SCALE * table.shape[1] + first + i))
        z = simd.load(table, _RESIDUAL * table.shape[1] + first + i) * inverse_scale
        simd.store(work, _INVERSE_SCALE * _BLOCK + i, inverse_scale)
        simd.store(work, _STEP * _BLOCK + i, one)
        simd.store(work, _RAMP * _BLOCK + i, z)
    for i in range(0, size, _LANES):  # one exponential serves every knot
        rising = exp(simd.load(work, _RAMP * _BLOCK + i) * fill(one, 1 / WIDTH))
        falling = divide(one, rising)
        for k in range(1, SLOPES):
            odds = rising * fill(one, 1 / AT_KNOT[k - 1])
            small = where_less(odds, one, odds, falling * fill(one, AT_KNOT[k - 1]))
            step = divide(where_less(odds, one, odds, one), one + small)
            simd.store(work, (_STEP + k) * _BLOCK + i, step)
            simd.store(work, (_RAMP + k) * _BLOCK + i, small)
    for k in range(1, SLOPES):
        knot = fill(one, KNOTS[k - 1])
        at_zero = fill(one, WIDTH * AT_ZERO[k - 1])
        for i in range(0, size, _LANES):
            past = simd.load(work, _RAMP * _BLOCK + i) - knot
            rounding = log1p(simd.load(work, (_RAMP + k) * _BLOCK + i)) * fill(one, WIDTH)
            ramp = where_less(past, zero, zero, past) + rounding - at_zero
            simd.store(work, (_RAMP + k) * _BLOCK + i, ramp)


@kernel
def _gradients(table: Array, floors: Array, first: int, size: int, work: Array) -> None:
    """Put a block's log densities and gradients into the table."""
    stride = table.shape[1]
    zero = simd.zeros(work)
    one = fill(zero, 1.0)
    for i in range(0, size, _LANES):
        z = simd.load(work, _RAMP * _BLOCK + i)
        slope = simd.load(work, _SLOPE * _BLOCK + i)
        value = slope * z
        bend = zero
        for k in range(1, SLOPES):
            at = (_SLOPE + k) * _BLOCK + i
            jump = simd.load(work, at) - simd.load(work, at - _BLOCK)
            step = simd.load(work, (_STEP + k) * _BLOCK + i)
            value += jump * simd.load(work, (_RAMP + k) * _BLOCK + i)
            slope += jump * step
            bend += jump * step * (one - step)
        inverse_slope = divide(one, slope)
        by_z = bend * fill(z, 1 / WIDTH) * inverse_slope - value * slope
        at = first + i
        log_scale = simd.load(table, _LOG_SCALE * stride + at)
        inverse_scale = simd.load(work, _INVERSE_SCALE * _BLOCK + i)
        logp = log(slope) - value * value * fill(z, 0.5) - log_scale
        simd.store(table, _LOGP * stride + at, logp)
        simd.store(table, _RESIDUAL * stride + at, by_z * inverse_scale)
        simd.store(table, _LOG_SCALE * stride + at, zero - by_z * z - one)
        simd.store(work, _VALUE * _BLOCK + i, value)
        simd.store(work, _INVERSE_SLOPE * _BLOCK + i, inverse_slope)
    for k in range(SLOPES):
        floor = fill(one, floors[k])
        for i in range(0, size, _LANES):
            at = (_STEP + k) * _BLOCK + i
            step = simd.load(work, at) - simd.load(work, at + _BLOCK)
            at = (_RAMP + k) * _BLOCK + i
            ramp = simd.load(work, at) - simd.load(work, at + _BLOCK)
            by_slope = step * simd.load(work, _INVERSE_SLOPE * _BLOCK + i)
            by_slope -= ramp * simd.load(work, _VALUE * _BLOCK + i)
            by_g = by_slope * simd.load(work, (_SLOPE + k) * _BLOCK + i)
            at = (_G + k) * stride + first + i
            simd.store(table, at, where_less(simd.load(table, at), floor, zero, by_g))


@kernel
def warped_logp(residual: Array, log_scale: Array, g: Array) -> tuple[float, Array, Array, Array]:
    """The log density of the residuals y - loc."""
    rows = len(residual)
    table = _empty_table(rows)
    by_g = np.empty((SLOPES, rows))
    for i in range(rows):
        table[_RESIDUAL, i] = residual[i]
        table[_LOG_SCALE, i] = log_scale[i]
    for k in range(SLOPES):
        for i in range(rows):
            table[_G + k, i] = g[k, i]
    logp = _differentiate(table, np.full(SLOPES, -np.inf), rows)
    for k in range(SLOPES):
        for i in range(rows):
            by_g[k, i] = table[_G + k, i]
    return logp, table[_RESIDUAL, :rows], table[_LOG_SCALE, :rows], by_g


@kernel
def ensemble_logp(
    scalars: Array,
    weights: Array,
    delta_raw: Array,
    scale_raw: Array,
    drift_raw: Array,
    shape_raw: Array,
    members: Array,
    delta_basis: Array,
    site: Array,
    scale_design: Array,
    knot_modes: Array,
    floors: Array,
    y: Array,
) -> tuple[float, Array, Array, Array, Array, Array, Array]:
    """`warped_logp`, straight from the parameters. See `terms.fused_arguments`."""
    rows = len(y)
    functions = len(scale_raw)
    table = _empty_table(rows)
    residual = table[_RESIDUAL, :rows]
    log_scale = table[_LOG_SCALE, :rows]
    unit_delta = np.zeros(delta_basis.shape[1])
    add_vector_matrix(unit_delta, delta_raw, delta_basis, 0, 0)
    add_vector_matrix(residual, weights, members, 0, 0)
    log_noise = np.log(scalars[_NOISE])
    for i in range(rows):
        residual[i] = y[i] - scalars[_LEVEL] - residual[i] - scalars[_DELTA] * unit_delta[site[i]]
        log_scale[i] = log_noise
    coefficients = np.zeros(functions)
    for j in range(functions):
        coefficients[j] = scalars[_SCALE] * scale_raw[j]
    add_vector_matrix(log_scale, coefficients, scale_design, 0, 0)
    add_vector_matrix(log_scale, scalars[_COVARIATES:], scale_design, functions, 0)
    unit_shape = np.zeros(SLOPES)
    unit_drift = np.zeros((SLOPES, len(drift_raw)))
    add_matrix_vector(unit_shape, knot_modes, 0, 0, shape_raw)
    for k in range(SLOPES):
        g = table[_G + k, :rows]
        add_matrix_vector(unit_drift[k], drift_raw, 0, 0, knot_modes[k])
        for j in range(len(drift_raw)):
            coefficients[j] = scalars[_DRIFT] * unit_drift[k, j]
        shared = scalars[_SHAPE] * unit_shape[k]
        for i in range(rows):
            g[i] = shared
        add_vector_matrix(g, coefficients[: len(drift_raw)], scale_design, 0, 0)

    logp = _differentiate(table, floors, rows)

    by_scalars = np.zeros(len(scalars))
    by_weights = np.zeros(len(weights))
    by_delta = np.zeros(len(delta_raw))
    by_scale = np.zeros(functions)
    by_drift = np.zeros(drift_raw.shape)
    by_shape = np.zeros(len(shape_raw))
    by_sites = np.zeros(len(unit_delta))
    by_median = residual
    by_log_scale = log_scale
    for i in range(rows):
        by_median[i] = -by_median[i]
        by_sites[site[i]] += by_median[i]
    by_scalars[_LEVEL] = _sum(by_median)
    by_scalars[_NOISE] = _sum(by_log_scale) / scalars[_NOISE]
    add_matrix_vector(by_weights, members, 0, 0, by_median)
    add_matrix_vector(by_delta, delta_basis, 0, 0, by_sites)
    add_matrix_vector(by_scale, scale_design, 0, 0, by_log_scale)
    add_matrix_vector(by_scalars[_COVARIATES:], scale_design, functions, 0, by_log_scale)
    by_functions = np.zeros((SLOPES, len(drift_raw)))
    for k in range(SLOPES):
        by_g = table[_G + k, :rows]
        by_shared = _sum(by_g)
        add_matrix_vector(by_functions[k], scale_design, 0, 0, by_g)
        for mode in range(len(shape_raw)):
            by_shape[mode] += by_shared * knot_modes[k, mode]
            for j in range(len(drift_raw)):
                by_drift[j, mode] += by_functions[k, j] * knot_modes[k, mode]
    by_scalars[_DELTA] = _pull_back(by_delta, delta_raw, scalars[_DELTA])
    by_scalars[_SCALE] = _pull_back(by_scale, scale_raw, scalars[_SCALE])
    by_scalars[_SHAPE] = _pull_back(by_shape, shape_raw, scalars[_SHAPE])
    for j in range(len(drift_raw)):
        by_scalars[_DRIFT] += _pull_back(by_drift[j], drift_raw[j], scalars[_DRIFT])
    return logp, by_scalars, by_weights, by_delta, by_scale, by_drift, by_shape


@kernel
def _sum(values: Array) -> float:
    """`values.sum()`, which Numba neither vectorises nor compiles quickly."""
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def _pull_back(gradient: Array, raw: Array, amplitude: float) -> float:
    """Turn the gradient for amplitude × raw into that for `raw`, and return the amplitude's."""
    by_amplitude = 0.0
    for j in range(len(raw)):
        by_amplitude += gradient[j] * raw[j]
        gradient[j] *= amplitude
    return by_amplitude
