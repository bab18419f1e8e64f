"""How y arises from a model's function. Each likelihood is one file, and every model shares it."""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.data.rows import Data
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
from uqzoo.native.elementary import kernel

#: By the value of a model's `noise`.
CONTINUOUS: dict[str, Likelihood] = {"gaussian": gaussian.Gaussian(), "student": student.Student()}
COUNTED = {"poisson": counts.Poisson, "negative_binomial": counts.NegativeBinomial}
NOISES = (*CONTINUOUS, *COUNTED)


def likelihood_of(data: Data, noise: str = "gaussian", *, symmetric: bool = False) -> Likelihood:
    """The likelihood for these rows. If `symmetric`, every class has a logit of its own."""
    if data.n_classes:
        if noise != "gaussian":
            raise InputError("Classes have no noise. Leave noise out.")
        return categorical.Classes(against_first=not symmetric)
    if noise in COUNTED:
        return COUNTED[noise](data.exposure)
    inner = CONTINUOUS[noise]
    return (
        censoring.IntervalCensored(inner, data)
        if data.schema.observation.interval_censored
        else inner
    )


def is_gaussian(data: Data, noise: str) -> bool:
    """Whether every row is f plus Gaussian noise, so that a Gaussian f can be integrated out."""
    return isinstance(likelihood_of(data, noise), gaussian.Gaussian)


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
