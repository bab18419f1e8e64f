"""The one compiled score that models' kernels call, which picks a family's by its code."""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.families import categorical, censoring, counts, gaussian, normal_mixture, student
from uqzoo.families.shared import offsets
from uqzoo.native.elementary import kernel


@kernel
def score(code: int, f: Array, marks: Array, values: Array, by_f: Array, by_values: Array) -> float:
    """The compiled log density of some rows, less their `Likelihood.log_constant`.

    `f` is outputs x rows, and `values` are the likelihood's own. The columns of `marks` are y, the
    two ends of its interval, and `Likelihood.row_constant`. The gradient is written to `by_f`, and
    added to `by_values`.
    """
    if code >= censoring.CODE:
        return censoring.score(code, f, marks, values, by_f, by_values)
    y = marks[:, 0].copy()
    if code == counts.CODE:
        total, by_dispersion = counts.score(f[0], y, marks[:, 3].copy(), values[0], by_f[0])
        by_values[0] += by_dispersion
        return total
    if code == categorical.CODE:
        return categorical.score(f, y, by_f)
    if code == normal_mixture.CODE:
        return normal_mixture.score(f, y, values, by_f, by_values)
    if code == student.CODE:
        return student.score(f, y, values, by_f, by_values)
    return gaussian.score(f, y, values, by_f, by_values)


@kernel
def score_with(
    code: int,
    f: Array,
    terms: Array,
    marks: Array,
    values: Array,
    by_f: Array,
    by_values: Array,
    by_terms: Array,
) -> float:
    """`score` with any random effects and imputation variance, in `terms`. See `offsets`."""
    if not terms.shape[1]:
        return score(code, f, marks, values, by_f, by_values)
    if code == counts.CODE:
        return counts.score_with(f, terms, marks, values, by_f, by_values, by_terms)
    noisy = code != categorical.CODE
    g = offsets.shift(f, terms, values[0], noisy)
    by_g = np.empty(g.shape)
    total = score(code, g, marks, values, by_g, by_values)
    offsets.pull_back(g, by_g, terms, values[0], noisy, by_f, by_values, by_terms)
    return total
