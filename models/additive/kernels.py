"""The likelihood with coefficients and states integrated out, and draws of them given the scales.

Row i of a series is  yᵢ = xᵢᵀβ + zᵢᵀα(tᵢ) + N(0, hᵢ).  The Kalman filter runs on every column of
the table (x, y) at once. Its standardised errors are then an ordinary regression for β (de Jong,
1991). A group's effects are a series whose state never moves.

The arguments that `kalman` does not describe are:

sds, correlation
    Every scale, of which the first is 1, and the correlation of those that follow it.
rho
    The first state's autocorrelation over one step. It is empty if that state is of another kind.
gaps, bands
    The distinct gaps between times, and their `steps` at unit scale.
initial, owners
    At unit scale, the covariance that a series opens with; and the scale of each state.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.models.additive.kalman import (
    COVARIANCE,
    DECAY,
    NOISE,
    VARIANCE,
    backward,
    forward,
    simulate,
)
from uqzoo.native import lapack
from uqzoo.native.elementary import kernel

#: The variance of a row that is asked about, and has no y.
UNOBSERVED = 1e200


@kernel
def marginal_logp(
    sds: Array,
    correlation: Array,
    rho: Array,
    variances: Array,
    table: Array,
    within: Array,
    counts: Array,
    columns: Array,
    loadings: Array,
    links: Array,
    bands: Array,
    gaps: Array,
    initial: Array,
    owners: Array,
) -> tuple[float, Array, Array, Array, Array]:
    """ln p(y), less its ln 2π, and the gradient for the first four arguments.

    `within` is the Gram matrix of further rows that have no z, and the last of the `variances`.
    `counts` says how many rows, beyond those of the `table`, have each variance. `columns` has each
    coefficient's scale and its unit: those of one unit are correlated, as a level's effects are.
    """
    size = len(columns)
    related = _related(correlation, len(sds))
    start = _start(initial, owners, sds, related, rho)
    steps = _steps(bands, gaps, owners, sds, rho)
    errors, gains, totals, before = forward(
        table, loadings, links, steps, start, variances, len(rho)
    )
    inverse, log_pivots = _inverted(related)
    factor = _precision(errors, within, variances[-1], columns, sds, inverse)

    by_sds = np.zeros(len(sds))
    by_correlation = np.zeros(correlation.shape)
    by_rho = np.zeros(len(rho))
    by_variances = np.zeros(len(variances))
    if not lapack.cholesky(factor):
        return -np.inf, by_sds, by_correlation, by_rho, by_variances
    last = factor[size, size]
    squares = last * last - 1
    log_determinant = 0.0
    for j in range(size):
        own = columns[j, 0]
        log_determinant += 2 * np.log(factor[j, j] * sds[own]) + log_pivots[own]
    for i in range(len(table)):
        log_determinant += np.log(totals[i, 1])
    for k in range(len(variances)):
        log_determinant += counts[k] * np.log(variances[k])
        by_variances[k] = -counts[k] / variances[k] / 2

    # A root of the posterior's second moment of (-β, 1) makes the columns independent series.
    lapack.triangular_inverse(factor)
    for j in range(size + 1):
        factor[j, size] *= last
    lapack.times_triangle(errors, factor, False)
    if len(rho):
        lapack.times_triangle(before[0], factor, False)
    _, by_start, by_steps = backward(
        errors, gains, totals, before, loadings, links, steps, by_variances
    )
    by_related = np.zeros(related.shape)
    unexplained = size + squares - _by_prior(factor, columns, sds, inverse, by_sds, by_related)
    for i in range(len(errors)):
        for j in range(size + 1):
            unexplained -= errors[i, j] * errors[i, j]
    by_variances[-1] += unexplained / variances[-1] / 2

    for j in range(len(owners)):
        own = owners[j]
        for k in range(len(owners)):
            by_sds[own] += 2 * by_start[j, k] * start[j, k] / sds[own]
            by_related[own, owners[k]] += by_start[j, k] * initial[j, k] * sds[own] * sds[owners[k]]
        for gap in range(len(gaps)):
            for band in range(VARIANCE, COVARIANCE + 1):
                by_sds[own] += 2 * by_steps[gap, band, j] * steps[gap, band, j] / sds[own]
    if len(rho):
        stationary = sds[owners[0]] ** 2 / (1 - rho[0] ** 2)
        by_rho[0] = by_sds[owners[0]] * sds[owners[0]] * rho[0] / (1 - rho[0] ** 2)
        for gap in range(len(gaps)):
            decay = steps[gap, DECAY, 0]
            by_decay = by_steps[gap, DECAY, 0] - 2 * decay * stationary * by_steps[gap, VARIANCE, 0]
            by_rho[0] += by_decay * gaps[gap] * decay / rho[0]
    for j in range(len(correlation)):
        for k in range(len(correlation)):
            by_correlation[j, k] = by_related[j + 1, k + 1]
    return -(log_determinant + squares) / 2, by_sds, by_correlation, by_rho, by_variances


@kernel
def draw_coefficients(
    sds: Array,
    correlation: Array,
    rho: Array,
    variances: Array,
    scores: Array,
    table: Array,
    within: Array,
    columns: Array,
    loadings: Array,
    links: Array,
    bands: Array,
    gaps: Array,
    initial: Array,
    owners: Array,
) -> Array:
    """β for each draw of the first arguments, from draws x coefficients of normal `scores`."""
    size = len(columns)
    drawn = np.empty(scores.shape)
    for s in range(len(scores)):
        related = _related(correlation[s], sds.shape[1])
        start = _start(initial, owners, sds[s], related, rho[s])
        steps = _steps(bands, gaps, owners, sds[s], rho[s])
        errors = forward(table, loadings, links, steps, start, variances[s], 0)[0]
        factor = _precision(
            errors, within, variances[s, -1], columns, sds[s], _inverted(related)[0]
        )
        lapack.cholesky(factor)
        for j in range(size - 1, -1, -1):
            total = factor[j, size] + scores[s, j]
            for k in range(j + 1, size):
                total -= factor[j, k] * drawn[s, k]
            drawn[s, j] = total / factor[j, j]
    return drawn


@kernel
def given_the_others(
    sds: Array,
    correlation: Array,
    rho: Array,
    variances: Array,
    values: Array,
    scores: Array,
    loadings: Array,
    links: Array,
    bands: Array,
    gaps: Array,
    initial: Array,
    owners: Array,
) -> Array:
    """2 x draws x rows: the mean and the variance of zᵀα, given the `values` of the other rows.

    With normal `scores`, the means at unobserved rows are a joint draw (Durbin and Koopman, 2002).
    """
    found = np.zeros((2, len(values), len(links)))
    table = np.empty((len(links), 1))
    unused = np.zeros(variances.shape[1])
    for s in range(len(values)):
        related = _related(correlation[s], sds.shape[1])
        start = _start(initial, owners, sds[s], related, rho[s])
        steps = _steps(bands, gaps, owners, sds[s], rho[s])
        if scores.shape[1]:
            simulate(found[0, s], scores[s], loadings, links, steps, start)
        for i in range(len(links)):
            noise = variances[s, links[i, NOISE]]
            table[i, 0] = values[s, i]
            if scores.shape[1] and noise < UNOBSERVED:
                table[i, 0] -= found[0, s, i] + np.sqrt(noise) * scores[s, -1 - i]
        errors, gains, totals, before = forward(
            table, loadings, links, steps, start, variances[s], 0
        )
        later = backward(errors, gains, totals, before, loadings, links, steps, unused)[0]
        for i in range(len(links)):
            share = later[i, 1] / totals[i, 1]
            noise = variances[s, links[i, NOISE]]
            found[0, s, i] += table[i, 0] - later[i, 0] / (1 + share)
            found[1, s, i] = max(totals[i, 0] - noise * share, 0.0) / (1 + share)
    return found


@kernel
def _related(correlation: Array, size: int) -> Array:
    """The correlation of all the scales."""
    related = np.zeros((size, size))
    for j in range(size):
        related[j, j] = 1.0
    for j in range(len(correlation)):
        for k in range(len(correlation)):
            related[j + 1, k + 1] = correlation[j, k]
    return related


@kernel
def _inverted(related: Array) -> tuple[Array, Array]:
    """Its inverse, and each row's part in its log determinant, by sweeping. Most entries are 0."""
    size = len(related)
    inverse = related.copy()
    log_pivots = np.zeros(size)
    for j in range(size):
        pivot = inverse[j, j]
        log_pivots[j] = np.log(pivot)
        inverse[j, j] = 1.0
        for k in range(size):
            inverse[j, k] /= pivot
        for i in range(size):
            multiple = inverse[i, j]
            if i != j and multiple != 0:
                inverse[i, j] = 0.0
                for k in range(size):
                    inverse[i, k] -= multiple * inverse[j, k]
    return inverse, log_pivots


@kernel
def _start(initial: Array, owners: Array, sds: Array, related: Array, rho: Array) -> Array:
    start = np.empty(initial.shape)
    for j in range(len(owners)):
        for k in range(len(owners)):
            scale = sds[owners[j]] * sds[owners[k]] * related[owners[j], owners[k]]
            start[j, k] = initial[j, k] * scale
    if len(rho):
        start[0, 0] /= 1 - rho[0] ** 2
    return start


@kernel
def _steps(bands: Array, gaps: Array, owners: Array, sds: Array, rho: Array) -> Array:
    """The `bands` at these scales."""
    steps = bands.copy()
    for gap in range(len(gaps)):
        for j in range(len(owners)):
            steps[gap, VARIANCE, j] *= sds[owners[j]] ** 2
            steps[gap, COVARIANCE, j] *= sds[owners[j]] ** 2
        if len(rho):
            exponent = gaps[gap] * np.log(rho[0])
            steps[gap, DECAY, 0] = np.exp(exponent)
            steps[gap, VARIANCE, 0] *= -np.expm1(2 * exponent) / (1 - rho[0] ** 2)
    return steps


@kernel
def _precision(
    errors: Array, within: Array, variance: float, columns: Array, sds: Array, inverse: Array
) -> Array:
    """The upper triangle of β's posterior precision, bordered by the products with y."""
    size = len(columns)
    matrix = np.zeros(within.shape)
    for j in range(size + 1):
        for k in range(j, size + 1):
            matrix[j, k] = within[j, k] / variance
    lapack.add_gram(matrix, errors, 1.0)
    for j in range(size):
        k = j
        while k < size and columns[k, 1] == columns[j, 1]:
            first = columns[j, 0]
            second = columns[k, 0]
            matrix[j, k] += inverse[first, second] / (sds[first] * sds[second])
            k += 1
    matrix[size, size] += 1.0  # so that a perfect fit leaves a pivot
    return matrix


@kernel
def _by_prior(
    root: Array, columns: Array, sds: Array, inverse: Array, by_sds: Array, by_related: Array
) -> float:
    """Add the gradient that comes through β's prior, and return the mean of βᵀΛβ."""
    size = len(columns)
    total = 0.0
    opening = 0
    for j in range(size):
        if columns[j, 1] != columns[opening, 1]:
            opening = j
        closing = j + 1
        while closing < size and columns[closing, 1] == columns[j, 1]:
            closing += 1
        first = columns[j, 0]
        by_sds[first] -= 1 / sds[first]
        for k in range(opening, closing):
            second = columns[k, 0]
            moment = 0.0
            for c in range(max(j, k), size + 1):
                moment += root[j, c] * root[k, c]
            moment /= sds[first] * sds[second]
            total += moment * inverse[first, second]
            by_sds[first] += moment * inverse[first, second] / sds[first]
            by_related[first, second] -= inverse[first, second] / 2
            for a in range(opening, closing):
                for b in range(opening, closing):
                    weight = inverse[columns[a, 0], first] * inverse[second, columns[b, 0]]
                    by_related[columns[a, 0], columns[b, 0]] += weight * moment / 2
    return total
