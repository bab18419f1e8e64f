"""GPs through inducing points that move, as compiled kernels with gradients by the points too.

A layer is f = k(x, Z) R raw, with RRᵀ = k(Z, Z)⁻¹ and a Matérn 5/2 kernel of unit amplitude and
lengthscale. Its `points` are Z and then x, so that whatever warps x also warps Z.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.families.dispatch import score_with
from uqzoo.models.bnn.kernels import outputs, pulled_back
from uqzoo.models.gp.covariance import MATERN52, profile
from uqzoo.models.gp.densities import INDUCING_JITTER
from uqzoo.native import lapack
from uqzoo.native.elementary import kernel

#: White noise at the inducing points, which keeps the density smooth if a warp brings two together.
NUGGET = 1e-4
DIAGONAL = (1 + NUGGET) * (1 + INDUCING_JITTER)


@kernel
def _forward(points: Array, raw: Array) -> tuple[Array, Array, Array, Array]:
    """f at every point; and the correlations, their slopes and R, which `_backward` needs."""
    size = len(raw)
    squared_norms = np.zeros(len(points))
    for i in range(len(points)):
        for d in range(points.shape[1]):
            squared_norms[i] += points[i, d] ** 2
    cross = points @ points[:size].T
    for i in range(len(points)):
        line = cross[i]
        for j in range(size):
            line[j] = max(squared_norms[i] + squared_norms[j] - 2 * line[j], 0.0)
    slopes = np.empty(cross.shape)
    profile(MATERN52, cross.reshape(-1), slopes.reshape(-1))
    root = np.zeros((size, size))
    for i in range(size):
        for j in range(i, size):
            root[i, j] = cross[i, j] if j > i else DIAGONAL
    if not (lapack.cholesky(root) and lapack.triangular_inverse(root)):
        root[0, 0] = np.nan
    return cross @ (root @ raw), cross, slopes, root


@kernel
def _backward(
    points: Array, raw: Array, by_f: Array, cross: Array, slopes: Array, root: Array
) -> tuple[Array, Array]:
    """The gradients by the points and by `raw`."""
    size = len(raw)
    by_raw = root.T @ (cross.T @ by_f)
    whitened = raw @ by_raw.T  # the Cholesky factor's gradient keeps a triangle (Murray, 2016)
    for i in range(size):
        for j in range(size):
            if j < i:
                whitened[i, j] *= -1.0
            elif j == i:
                whitened[i, j] *= -0.5
            else:
                whitened[i, j] = 0.0
    by_gram = root @ whitened @ root.T
    by_cross = by_f @ (root @ raw).T
    by_row = np.zeros(len(points))
    by_column = np.zeros(size)
    for i in range(len(points)):
        line = by_cross[i]
        slope = slopes[i]
        total = 0.0
        if i < size:
            for j in range(size):
                line[j] += by_gram[i, j]
        for j in range(size):
            line[j] *= slope[j]
            by_column[j] += line[j]
            total += line[j]
        by_row[i] = total
    by_points = by_cross @ points[:size]
    by_inducing = by_cross.T @ points
    for i in range(len(points)):
        for d in range(points.shape[1]):
            by_points[i, d] -= by_row[i] * points[i, d]
            if i < size:
                by_points[i, d] += by_inducing[i, d] - by_column[i] * points[i, d]
    return by_points, by_raw


@kernel
def _last_layer(
    features: Array, raw: Array, offset: Array, values: Array, terms: Array, code: int, marks: Array
) -> tuple[float, Array, Array, Array, Array, Array]:
    """The sum that `families.score_with` gives at offset + the last layer, with gradients."""
    size = len(raw)
    f, cross, slopes, root = _forward(features, raw)
    signal = np.empty(offset.shape[::-1])
    by_signal = np.empty(offset.shape[::-1])
    by_f = np.zeros(f.shape)
    by_values = np.zeros(len(values))
    by_terms = np.zeros(terms.shape)
    for i in range(len(offset)):
        for k in range(len(signal)):
            signal[k, i] = offset[i, k] + f[size + i, k]
    logp = score_with(code, signal, terms, marks, values, by_signal, by_values, by_terms)
    for i in range(len(offset)):
        for k in range(len(signal)):
            by_f[size + i, k] = by_signal[k, i]
    by_features, by_raw = _backward(features, raw, by_f, cross, slopes, root)
    return logp, by_features, by_raw, by_f[size:], by_values, by_terms


@kernel
def deep_kernel_logp(
    raw: Array,
    offset: Array,
    values: Array,
    terms: Array,
    weights: Array,
    code: Array,
    marks: Array,
    z: Array,
    sizes: Array,
    options: Array,
) -> tuple[float, Array, Array, Array, Array, Array]:
    """`_last_layer` on the outputs of a network, whose activation is in `options`."""
    features = outputs(weights.reshape(1, -1), z, sizes, options[0]).reshape(len(z), -1)
    logp, by_features, by_raw, by_offset, by_values, by_terms = _last_layer(
        features, raw, offset, values, terms, code[0], marks
    )
    by_weights = pulled_back(weights, z, sizes, options[0], by_features)
    return logp, by_raw, by_offset, by_values, by_terms, by_weights


@kernel
def deep_gp_logp(
    raw: Array,
    offset: Array,
    values: Array,
    terms: Array,
    inner_raw: Array,
    scales: Array,
    code: Array,
    marks: Array,
    z: Array,
) -> tuple[float, Array, Array, Array, Array, Array, Array]:
    """`_last_layer` on z scales[0] + a layer at z scales[1]."""
    points = np.empty(z.shape)
    by_scales = np.zeros(scales.shape)
    for i in range(len(z)):
        for d in range(z.shape[1]):
            points[i, d] = z[i, d] * scales[1, d]
    features, cross, slopes, root = _forward(points, inner_raw)
    for i in range(len(z)):
        for d in range(z.shape[1]):
            features[i, d] += z[i, d] * scales[0, d]
    logp, by_features, by_raw, by_offset, by_values, by_terms = _last_layer(
        features, raw, offset, values, terms, code[0], marks
    )
    by_points, by_inner = _backward(points, inner_raw, by_features, cross, slopes, root)
    for i in range(len(z)):
        for d in range(z.shape[1]):
            by_scales[0, d] += by_features[i, d] * z[i, d]
            by_scales[1, d] += by_points[i, d] * z[i, d]
    return logp, by_raw, by_offset, by_values, by_terms, by_inner, by_scales
