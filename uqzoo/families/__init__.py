"""Likelihood families: how y arises from a model's function f. Every model shares them.

The families, one to a file, are `gaussian`, `student`, `counts`, `categorical` and
`normal_mixture`. The other files are what they share:

- `table`: the families by name, and `register`
- `base`: what a family supplies, and how a program observes y through it
- `location_scale`: a base class that derives a family from a distribution of SciPy's
- `censoring`, `interval_probability`: censored, bounded and rounded rows
- `offsets`: random effects and imputation variance within a compiled score
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.families import (
    categorical,
    censoring,
    counts,
    gaussian,
    normal_mixture,
    offsets,
    student,
)
from uqzoo.families.base import Likelihood
from uqzoo.families.location_scale import LocationScale
from uqzoo.families.table import FAMILIES, family_named, is_gaussian, likelihood_of, register
from uqzoo.native.elementary import kernel

__all__ = [
    "FAMILIES",
    "Likelihood",
    "LocationScale",
    "family_named",
    "is_gaussian",
    "likelihood_of",
    "register",
]

COUNTED = tuple(name for name, family in FAMILIES.items() if family.support.counted)


@kernel
def score(code: int, f: Array, marks: Array, values: Array, by_f: Array, by_values: Array) -> float:
    """The compiled log density of some rows, less their `Likelihood.log_constant`.

    `f` is outputs x rows, `marks` has a column of y before those of `base.marks`, and `values` are
    the likelihood's own. The gradient is written to `by_f`, and added to `by_values`.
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
    """`score` with the rows' effects and gaps, if `terms` has any columns. See `shifting`."""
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
