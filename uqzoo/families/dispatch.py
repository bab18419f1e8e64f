"""How a model's kernel reaches a family's compiled score: by its address, which is data.

So a model's machine code holds no family, and only the score that is used is ever compiled. A
score is a kernel with the arguments of `score_with`, less `code`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.native.elementary import kernel
from uqzoo.native.indirect import caller
from uqzoo.native.jit import address

type Score = Callable[..., float]

_TABLE = numba.float64[:, ::1]
_VECTOR = numba.float64[::1]
_SIGNATURE = (_TABLE, _TABLE, _TABLE, _VECTOR, _TABLE, _VECTOR, _TABLE)
_call = caller(_SIGNATURE)
#: How many rows are searched for those of one weight.
_WINDOW = 128


def code_of(score: Score) -> int:
    """What `score_with` knows a score by, in this process alone."""
    return address(score, _SIGNATURE)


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
    """The compiled log density of some rows, less their `Likelihood.log_constant`.

    `f` is outputs x rows, and `values` are the likelihood's own. The columns of `marks` are y, the
    two ends of its interval, `Likelihood.row_constant` and the weight. `terms` is empty, or has
    random effects, `Likelihood.predictors` and imputation variance. The gradient is written to
    `by_f` and `by_terms`, and added to `by_values`.
    """
    return float(_call(code, (f, terms, marks, values, by_f, by_values, by_terms)))


@kernel
def given_f(
    f: Array, values: Array, terms: Array, code: Array, marks: Array
) -> tuple[float, Array, Array, Array]:
    """`score_with` as an Op takes it, for one output."""
    by_f = np.empty((1, len(f)))
    by_values = np.zeros(len(values))
    by_terms = np.empty(terms.shape)
    output = np.empty((1, len(f)))
    for i in range(len(f)):
        output[0, i] = f[i]
    total = score_with(code[0], output, terms, marks, values, by_f, by_values, by_terms)
    return total, by_f[0], by_values, by_terms


@kernel
def given_outputs(
    f: Array, values: Array, terms: Array, code: Array, marks: Array
) -> tuple[float, Array, Array, Array]:
    """The same for outputs x rows."""
    by_f = np.empty(f.shape)
    by_values = np.zeros(len(values))
    by_terms = np.empty(terms.shape)
    total = score_with(code[0], f, terms, marks, values, by_f, by_values, by_terms)
    return total, by_f, by_values, by_terms


def around[F: Callable[..., Any]](inner: Any) -> Callable[[F], F]:
    """Make a kernel of a function that encloses the kernel `inner`, and name it for both."""

    def compiled(function: F) -> F:
        function.__qualname__ += f".{inner.__module__}.{inner.__qualname__}"
        return kernel(function)

    return compiled


@cache
def weighted(score: Score) -> Score:
    """A score in which each row counts as often as its weight says.

    Nearby rows of one weight are scored together, since a call costs as much as many rows.
    """

    @around(score)
    def counted(
        f: Array,
        terms: Array,
        marks: Array,
        values: Array,
        by_f: Array,
        by_values: Array,
        by_terms: Array,
    ) -> float:
        total = 0.0
        is_done = np.zeros(len(marks), np.bool_)
        rows = np.empty(_WINDOW, np.int64)
        for first in range(len(marks)):
            if is_done[first]:
                continue
            weight = marks[first, 4]
            size = 0
            for i in range(first, min(first + _WINDOW, len(marks))):
                if marks[i, 4] == weight and not is_done[i]:
                    is_done[i] = True
                    rows[size] = i
                    size += 1
            own_f = np.empty((len(f), size))
            own_terms = np.empty((size, terms.shape[1]))
            own_marks = np.empty((size, marks.shape[1]))
            for j in range(size):
                for k in range(len(f)):
                    own_f[k, j] = f[k, rows[j]]
                for k in range(terms.shape[1]):
                    own_terms[j, k] = terms[rows[j], k]
                for k in range(marks.shape[1]):
                    own_marks[j, k] = marks[rows[j], k]
            to_f = np.zeros(own_f.shape)
            to_terms = np.zeros(own_terms.shape)
            to_values = np.zeros(len(values))
            if weight:  # a row that does not count may have no density at all
                own = score(own_f, own_terms, own_marks, values, to_f, to_values, to_terms)
                total += weight * own
            for k in range(len(values)):
                by_values[k] += weight * to_values[k]
            for j in range(size):
                for k in range(len(f)):
                    by_f[k, rows[j]] = weight * to_f[k, j]
                for k in range(terms.shape[1]):
                    by_terms[rows[j], k] = weight * to_terms[j, k]
        return total

    return counted
