"""Thin plate regression splines (Wood, 2003), as columns whose coefficients are independent.

In one dimension that is the cubic smoothing spline, which goes on as a line beyond its last knot.
The columns hold no constant and no line, and their prior variance averages 1 over the rows.
"""

from typing import Any

import numpy as np
from scipy.linalg import null_space

from uqzoo.base.arrays import Array, some_rows
from uqzoo.contract.form import library
from uqzoo.models.inducing_points import spread_points

_MOST_ROWS = 5000
#: Directions that are smaller than the largest by this factor are rounding error.
_NEGLIGIBLE = 1e-13


def place_knots(z: Array, size: int) -> Array:
    """Knots x inputs among the standardised rows `z`, enough to choose so many columns from."""
    distinct = np.unique(z, axis=0)
    wanted = 2 * size + 10
    if len(distinct) <= wanted:
        return distinct
    if z.shape[1] > 1:
        return spread_points(z, wanted)
    return np.quantile(distinct, np.linspace(0, 1, wanted), axis=0)


def raw_columns(z: Any, knots: Array) -> Any:
    """A constant, the inputs, and a radial function about each knot. `z` may be a tensor."""
    xp = library(z)
    squares = sum((z[:, j, None] - knots[:, j]) ** 2 for j in range(knots.shape[1]))
    radial = squares**1.5 if knots.shape[1] == 1 else squares * xp.log(squares + 1e-300)
    return xp.concatenate([xp.ones((z.shape[0], 1)), z, radial], axis=1)


def learn_weights(z: Array, knots: Array, size: int) -> Array:
    """What turns `raw_columns` into the at most `size` columns that vary most under the prior."""
    flat = 1 + z.shape[1]
    at_knots = raw_columns(knots, knots)
    free = null_space(at_knots[:, :flat].T)
    if not free.size:
        return np.zeros((at_knots.shape[1], 0))
    penalties, axes = np.linalg.eigh(free.T @ at_knots[:, flat:] @ free)
    kept = penalties > _NEGLIGIBLE * penalties[-1]
    bends = free @ axes[:, kept] / np.sqrt(penalties[kept])

    raw = raw_columns(z[some_rows(len(z), _MOST_ROWS)], knots)
    lines = np.linalg.lstsq(raw[:, :flat], raw[:, flat:] @ bends)[0]
    weights = np.vstack([-lines, bends])
    _, sizes, directions = np.linalg.svd(raw @ weights, full_matrices=False)
    # Knots that the sampled rows miss could leave only rounding error to scale up.
    size = min(size, int(np.count_nonzero(sizes > 1e-9 * np.abs(raw).max())))
    return np.asarray(weights @ directions[:size].T * np.sqrt(len(raw) / (sizes @ sizes + 1e-300)))
