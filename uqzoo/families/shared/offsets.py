"""Random effects and imputation variance inside a compiled density.

A row of `terms` holds an offset for each of f's first outputs, and then a variance. Where there is
noise, that variance is added to the square of its scale, through the second output.
"""

from functools import cache

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.families.dispatch import Score, around
from uqzoo.native.elementary import exp, kernel, log


@cache
def of_y(score: Score) -> Score:
    """A kernel of (f, marks, values, by_f, by_values), from one that takes y in place of marks."""

    @around(score)
    def of_marks(f: Array, marks: Array, values: Array, by_f: Array, by_values: Array) -> float:
        y = np.empty(len(marks))
        for i in range(len(y)):
            y[i] = marks[i, 0]
        return score(f, y, values, by_f, by_values)

    return of_marks


@cache
def taking_terms(score: Score, has_terms: bool, noisy: bool = True) -> Score:
    """Such a kernel as a score. If `noisy`, the first of its values is the noise's scale."""

    def without_terms(
        f: Array,
        terms: Array,
        marks: Array,
        values: Array,
        by_f: Array,
        by_values: Array,
        by_terms: Array,
    ) -> float:
        return score(f, marks, values, by_f, by_values)

    def with_terms(
        f: Array,
        terms: Array,
        marks: Array,
        values: Array,
        by_f: Array,
        by_values: Array,
        by_terms: Array,
    ) -> float:
        g = shift(f, terms, values[0], noisy)
        by_g = np.empty(g.shape)
        total = score(g, marks, values, by_g, by_values)
        pull_back(g, by_g, terms, values[0], noisy, by_f, by_values, by_terms)
        return total

    return around(score)(with_terms if has_terms else without_terms)


@kernel
def shift(f: Array, terms: Array, scale: float, noisy: bool) -> Array:
    """The outputs with the terms in them."""
    g = np.zeros((max(len(f), 1 + noisy), len(terms)))
    last = terms.shape[1] - 1
    for k in range(len(f)):
        for i in range(len(terms)):
            g[k, i] = f[k, i] + (terms[i, k] if k < last else 0.0)
    for i in range(len(terms) * noisy):
        if terms[i, last] > 0:
            g[1, i] = log(exp(2 * g[1, i]) + terms[i, last] / scale**2) / 2
    return g


@kernel
def pull_back(
    g: Array,
    by_g: Array,
    terms: Array,
    scale: float,
    noisy: bool,
    by_f: Array,
    by_values: Array,
    by_terms: Array,
) -> None:
    """From the gradient for `shift`'s result, that for its arguments."""
    last = terms.shape[1] - 1
    for i in range(len(terms)):
        by_terms[i, last] = 0.0
        if noisy and terms[i, last] > 0:
            by_terms[i, last] = by_g[1, i] * exp(-2 * g[1, i]) / (2 * scale**2)
            taken = 2 * terms[i, last] * by_terms[i, last]
            by_g[1, i] -= taken
            by_values[0] -= taken / scale
        for k in range(last):
            by_terms[i, k] = by_g[k, i]
        for k in range(len(by_f)):
            by_f[k, i] = by_g[k, i]
