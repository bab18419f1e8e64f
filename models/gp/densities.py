"""The log densities of Gaussian processes, each with its gradient from one factorisation.

`by_a` is the gradient of the log density with respect to `a`. Each function returns that
density, and then the gradients in the order of its arguments. `covariance` explains `theta`.

Where `with_gradient` is 0, only the density is found, for about a third of the cost.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.families.dispatch import score_with
from uqzoo.models.gp.covariance import add_gradient, covariance, variances
from uqzoo.native import lapack
from uqzoo.native.elementary import LOG_ROOT_TWO_PI, kernel

#: The share by which a covariance's diagonal is raised, so that it factorises in floating point.
JITTER = 1e-10
#: That share for the inducing points' covariance, which has no noise on its diagonal.
INDUCING_JITTER = 1e-8


@kernel
def _transposed(a: Array) -> Array:
    """A contiguous copy of aᵀ. NumPy's own functions take far longer to compile."""
    result = np.empty((a.shape[1], len(a)))
    for i in range(len(a)):
        for j in range(a.shape[1]):
            result[j, i] = a[i, j]
    return result


@kernel
def _times(a: Array, b: Array) -> Array:
    """ab, where `b` has long rows."""
    result = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for k in range(len(b)):
            weight = a[i, k]
            for j in range(b.shape[1]):
                result[i, j] += weight * b[k, j]
    return result


@kernel
def _times_transposed(a: Array, b: Array) -> Array:
    """abᵀ, where both have long rows."""
    result = np.empty((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[j, k]
            result[i, j] = total
    return result


@kernel
def _whitened_square(factor: Array, v: Array) -> float:
    """vᵀ(UᵀU)⁻¹v, for the upper triangle U of `factor`."""
    taken = np.zeros(len(v))
    total = 0.0
    for i in range(len(v)):
        own = (v[i] - taken[i]) / factor[i, i]
        total += own * own
        row = factor[i, i:]
        later = taken[i:]
        for j in range(len(row)):
            later[j] += own * row[j]
    return total


@kernel
def _gaussian(
    matrix: Array, residual: Array, noise: Array, with_gradient: bool
) -> tuple[float, Array, Array]:
    """ln N(residual; 0, C), with C = matrix + diag(noise), and its gradients.

    With α = C⁻¹r, the gradient for C is (ααᵀ - C⁻¹)/2. The upper triangle of `matrix` is
    overwritten with the gradient for that triangle.
    """
    size = len(residual)
    by_residual = np.zeros(size)
    by_noise = np.zeros(size)
    for i in range(size):
        matrix[i, i] = matrix[i, i] * (1 + JITTER) + noise[i]
    if not lapack.cholesky(matrix):
        return -np.inf, by_residual, by_noise
    logp = -size * LOG_ROOT_TWO_PI - _whitened_square(matrix, residual) / 2
    for i in range(size):
        logp -= np.log(matrix[i, i])
    if not with_gradient:
        return logp, by_residual, by_noise
    lapack.cholesky_inverse(matrix)
    alpha = lapack.symmetric_times(matrix, residual)
    for i in range(size):
        row = matrix[i, i:]
        later = alpha[i:]
        weight = alpha[i]
        for j in range(len(row)):
            row[j] = weight * later[j] - row[j]
        by_residual[i] = -weight
        by_noise[i] = row[0] / 2
        row[0] *= (1 + JITTER) / 2
    return logp, by_residual, by_noise


@kernel
def exact_logp(
    theta: Array, residual: Array, noise: Array, kinds: Array, x: Array, with_gradient: Array
) -> tuple[float, Array, Array, Array]:
    """The marginal likelihood of an exact GP."""
    others = _transposed(x)
    by_theta = np.zeros(theta.shape)
    matrix = covariance(kinds, theta, x, others, True)
    logp, by_residual, by_noise = _gaussian(matrix, residual, noise, with_gradient[0] != 0)
    if with_gradient[0]:
        add_gradient(by_theta, kinds, theta, x, others, matrix, True)
    return logp, by_theta, by_residual, by_noise


@kernel
def effects_logp(
    theta: Array,
    residual: Array,
    noise: Array,
    sds: Array,
    kinds: Array,
    x: Array,
    levels: Array,
    with_gradient: Array,
) -> tuple[float, Array, Array, Array, Array]:
    """`exact_logp`, where rows that share a level of a random effect covary by its variance."""
    others = _transposed(x)
    by_theta = np.zeros(theta.shape)
    by_sds = np.zeros(len(sds))
    matrix = covariance(kinds, theta, x, others, True)
    for k in range(len(sds)):
        for i in range(len(x)):
            row = matrix[i, i:]
            codes = levels[k, i:]
            for j in range(len(row)):
                row[j] += sds[k] * sds[k] if codes[j] == codes[0] else 0.0
    logp, by_residual, by_noise = _gaussian(matrix, residual, noise, with_gradient[0] != 0)
    if not with_gradient[0]:
        return logp, by_theta, by_residual, by_noise, by_sds
    add_gradient(by_theta, kinds, theta, x, others, matrix, True)
    for k in range(len(sds)):
        for i in range(len(x)):
            row = matrix[i, i:]
            codes = levels[k, i:]
            total = 0.0
            for j in range(len(row)):
                total += row[j] if codes[j] == codes[0] else 0.0
            by_sds[k] += 2 * sds[k] * total
    return logp, by_theta, by_residual, by_noise, by_sds


@kernel
def matrix_logp(matrix: Array, residual: Array, noise: Array) -> tuple[float, Array, Array, Array]:
    """`exact_logp`, for a covariance matrix that the program computes."""
    work = np.zeros(matrix.shape)
    for i in range(len(matrix)):
        for j in range(i, len(matrix)):
            work[i, j] = matrix[i, j]
    logp, by_residual, by_noise = _gaussian(work, residual, noise, True)
    return logp, work, by_residual, by_noise


@kernel
def inducing_root(kinds: Array, theta: Array, inducing: Array) -> tuple[bool, Array]:
    """The upper triangle R with RRᵀ = k(inducing, inducing)⁻¹, and whether there is one."""
    root = covariance(kinds, theta, inducing, _transposed(inducing), True)
    for i in range(len(root)):
        root[i, i] = root[i, i] * (1 + INDUCING_JITTER) + 1e-200
    return lapack.cholesky(root) and lapack.triangular_inverse(root), root


@kernel
def _add_inducing_gradient(
    by_theta: Array, kinds: Array, theta: Array, inducing: Array, root: Array, whitened: Array
) -> None:
    """Pass on the gradient R `whitened` Rᵀ for the inducing points' covariance."""
    lapack.times_triangle(whitened, root, True)
    weights = _transposed(whitened)
    lapack.times_triangle(weights, root, True)
    for i in range(len(weights)):
        weights[i, i] *= 1 + INDUCING_JITTER
    add_gradient(by_theta, kinds, theta, inducing, _transposed(inducing), weights, False)


@kernel
def sparse_logp(
    theta: Array,
    residual: Array,
    noise: Array,
    kinds: Array,
    x: Array,
    inducing: Array,
    with_gradient: Array,
) -> tuple[float, Array, Array, Array]:
    """The marginal likelihood under FITC: C = VVᵀ + diag(λ), where V = k(x, inducing) R.

    λ is the noise plus the variance that V misses. With S = V/√λ, Woodbury's identity needs only
    B = I + SᵀS.
    """
    rows = len(x)
    size = len(inducing)
    by_theta = np.zeros(theta.shape)
    by_residual = np.zeros(rows)
    by_noise = np.zeros(rows)
    found, root = inducing_root(kinds, theta, inducing)
    others = _transposed(inducing)
    prior = variances(kinds, theta, x)
    scaled = covariance(kinds, theta, x, others, False)
    lapack.times_triangle(scaled, root, False)
    sd = np.empty(rows)
    projected = np.zeros(size)
    logp = -rows * LOG_ROOT_TWO_PI
    for i in range(rows):
        row = scaled[i]
        missed = 0.0
        for term in range(len(kinds)):
            missed += prior[term, i]
        for j in range(size):
            missed -= row[j] * row[j]
        sd[i] = np.sqrt(max(missed, 0.0) + noise[i])
        inverse = 1 / sd[i]
        scaled_residual = residual[i] / sd[i]
        for j in range(size):
            row[j] *= inverse
            projected[j] += row[j] * scaled_residual
        logp -= np.log(sd[i]) + scaled_residual * scaled_residual / 2
    inner = np.zeros((size, size))
    for j in range(size):
        inner[j, j] = 1.0
    lapack.add_gram(inner, scaled, 1.0)
    if not (found and lapack.cholesky(inner)):
        return -np.inf, by_theta, by_residual, by_noise
    for j in range(size):
        logp -= np.log(inner[j, j])
    logp += _whitened_square(inner, projected) / 2
    if not with_gradient[0]:
        return logp, by_theta, by_residual, by_noise
    lapack.cholesky_inverse(inner)
    mean = lapack.symmetric_times(inner, projected)
    lapack.mirror(inner)

    by_v = scaled @ inner
    for i in range(rows):
        row = scaled[i]
        out = by_v[i]
        fitted = 0.0
        leverage = 0.0
        for j in range(size):
            fitted += row[j] * mean[j]
            leverage += row[j] * out[j]
        alpha = (residual[i] / sd[i] - fitted) / sd[i]
        inverse = 1 / sd[i]
        by_residual[i] = -alpha
        by_noise[i] = (alpha**2 - (1 - leverage) * inverse**2) / 2
        pull = 2 * by_noise[i] * sd[i]
        stretch = sd[i] * np.sqrt(2 * abs(by_noise[i]))
        for j in range(size):
            out[j] = alpha * mean[j] - out[j] * inverse - pull * row[j]
            row[j] *= stretch
        for term in range(len(kinds)):
            by_theta[term, 0] += by_noise[i] * 2 * prior[term, i] / theta[term, 0]
    lapack.times_triangle(by_v, root, True)
    add_gradient(by_theta, kinds, theta, x, others, by_v, False)

    # Vᵀ(gradient for V) = mean meanᵀ - I + B⁻¹ - 2Vᵀ diag(by_noise) V. Sorting the rows by the sign
    # of by_noise turns the last term into two symmetric products.
    negative = 0
    for i in range(rows):
        if by_noise[i] < 0:
            first = scaled[negative]
            second = scaled[i]
            for j in range(size):
                first[j], second[j] = second[j], first[j]
            negative += 1
    lapack.add_gram(inner, scaled[:negative], 1.0)
    lapack.add_gram(inner, scaled[negative:], -1.0)
    lapack.mirror(inner)
    for i in range(size):
        for j in range(size):
            inner[i, j] = ((i == j) - inner[i, j] - mean[i] * mean[j]) / 2
    _add_inducing_gradient(by_theta, kinds, theta, inducing, root, inner)
    return logp, by_theta, by_residual, by_noise


@kernel
def latent_logp(
    theta: Array,
    raw: Array,
    offset: Array,
    values: Array,
    terms: Array,
    code: Array,
    marks: Array,
    kinds: Array,
    x: Array,
    inducing: Array,
) -> tuple[float, Array, Array, Array, Array, Array]:
    """The log likelihood, by `families.score_with`, at f = offset + k(x, inducing) R raw."""
    by_theta = np.zeros(theta.shape)
    by_values = np.zeros(len(values))
    by_terms = np.zeros(terms.shape)
    found, root = inducing_root(kinds, theta, inducing)
    if not found:
        return -np.inf, by_theta, np.zeros(raw.shape), np.zeros(offset.shape), by_values, by_terms
    # Rows and inducing points lie along the last axis, so that the inner loops are long.
    others = _transposed(x)
    cross = covariance(kinds, theta, inducing, others, False)
    weights = _times_transposed(_transposed(raw), root)
    f = _times(weights, cross)
    for k in range(len(f)):
        for i in range(len(x)):
            f[k, i] += offset[i, k]
    slopes = np.empty(f.shape)
    logp = score_with(code[0], f, terms, marks, values, slopes, by_values, by_terms)
    by_cross = _times(_transposed(weights), slopes)
    add_gradient(by_theta, kinds, theta, inducing, others, by_cross, False)
    by_raw = _times(_times_transposed(slopes, cross), root)
    whitened = _times(raw, by_raw)  # the Cholesky factor's gradient keeps a triangle (Murray, 2016)
    for i in range(len(whitened)):
        for j in range(len(whitened)):
            whitened[i, j] *= -1.0 if j < i else -0.5 if j == i else 0.0
    _add_inducing_gradient(by_theta, kinds, theta, inducing, root, whitened)
    return logp, by_theta, _transposed(by_raw), _transposed(slopes), by_values, by_terms
