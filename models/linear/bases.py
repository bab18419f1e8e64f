"""Basis functions for models that are linear in their weights.

Computation uses a well-conditioned basis: standardised inputs, or Legendre polynomials. The weights
that users see, `w`, multiply the plain inputs or their plain powers.
"""

from itertools import combinations_with_replacement
from math import comb
from numbers import Integral
from typing import Any

import numpy as np
from numpy.polynomial import Legendre, Polynomial
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from uqzoo.base.arrays import is_constant
from uqzoo.base.errors import InputError, check_choice
from uqzoo.contract.form import constant, is_plain
from uqzoo.data.rows import Data
from uqzoo.models.inducing_points import spread_points
from uqzoo.models.linear.state import Basis, PolynomialBasis, RadialBasis, basis_of

MAX_TERMS = 500
MAX_CELLS = 100_000_000
#: The most by which a round trip through `w` may multiply the rounding error.
_MOST_CANCELLATION = 1e7


def check_basis(basis: str, degree: int | None, n_centres: int | None, width: float | None) -> None:
    """Refuse options that do not belong to the basis."""
    check_choice("basis", basis, ("identity", "polynomial", "radial"))
    if degree is not None and basis != "polynomial":
        raise InputError("degree belongs to the polynomial basis. Add basis='polynomial'.")
    if (n_centres, width) != (None, None) and basis != "radial":
        raise InputError("n_centres and width belong to the radial basis. Add basis='radial'.")
    for name, value, least in (("degree", degree, 0), ("n_centres", n_centres, 1)):
        if value is not None and (not isinstance(value, Integral) or value < least):
            raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    if width is not None and not width > 0:
        raise InputError(f"width must be positive, not {width!r}.")


def learn_basis(
    data: Data, basis: str, degree: int | None, n_centres: int | None, width: float | None
) -> Basis:
    """Freeze a basis."""
    if not data.schema.columns:  # the intercept alone
        return polynomial_basis(data, 0)
    if basis == "polynomial":
        return polynomial_basis(data, 3 if degree is None else degree)
    if basis == "radial":
        return _radial(data, n_centres or 9, width)
    _check_size(data, data.x.shape[1] + 1, "Use fewer columns")
    to_user = np.diag(np.r_[1, 1 / data.schema.scale])
    to_user[0, 1:] = -data.schema.centre / data.schema.scale
    return Basis(to_user)


def term_names(basis: Basis, data: Data) -> list[str]:
    """A name for each weight, after the user's columns."""
    names = basis.names(data.schema.features)
    constant = "intercept"
    while constant in names:
        constant = f"({constant})"
    return [constant, *names]


def coords(data: Data) -> tuple[dict[str, Any], tuple[str, ...]]:
    """A program's dimensions, and those of its weights."""
    later = {"class": [str(c) for c in data.schema.logits[1:]]} if data.n_logits > 2 else {}
    names = term_names(basis_of(data), data)
    return {"obs": range(len(data)), "term": names, **later}, ("term", *later)


def through_user_weights(data: Data, coefficients: Any, dims: tuple[str, ...]) -> Any:
    """Add the weights `w` to the current program, and return the basis's coefficients.

    A plain program computes those back from `w`, so that `pm.do` on `w` reaches y. Where plain
    powers cancel too nearly for that, it has no `w`.
    """
    import pymc as pm

    to_user = basis_of(data).to_user
    if is_plain():
        from_user = solve_triangular(to_user, np.eye(len(to_user)))
        if not (np.abs(from_user) @ np.abs(to_user)).max() < _MOST_CANCELLATION:
            return coefficients
    w = pm.Deterministic("w", pm.math.dot(constant("to_user", to_user), coefficients), dims=dims)
    return pm.math.dot(from_user, w) if is_plain() else coefficients


def _check_size(data: Data, terms: int, remedy: str) -> None:
    if terms > MAX_TERMS or terms * len(data) > MAX_CELLS:
        raise InputError(
            f"This basis has {terms:,} terms on {len(data):,} rows. The limits are {MAX_TERMS} "
            f"terms and {MAX_CELLS:,} rows x terms. {remedy}, or fewer rows."
        )


def polynomial_basis(data: Data, degree: int) -> PolynomialBasis:
    """All products of the inputs up to a total `degree`."""
    inputs = data.x.shape[1]
    owners = data.schema.owners
    remedy = "Use a lower degree, fewer columns or a GP"
    if comb(inputs + degree, degree) > 200 * MAX_TERMS:
        _check_size(data, comb(inputs + degree, degree), remedy)
    terms = []
    for total in range(degree + 1):
        for factors in combinations_with_replacement(range(inputs), total):
            # An indicator's square is itself, and two levels of one column never meet.
            labels = [owners[i].name for i in factors if owners[i].kind in ("text", "boolean")]
            if len(set(labels)) == len(labels):
                terms.append(np.bincount(np.array(factors, dtype=int), minlength=inputs))
    _check_size(data, len(terms), remedy)
    powers = np.array(terms)
    x = data.x if len(data) else np.zeros((1, inputs))
    low = x.min(axis=0)
    high = x.max(axis=0)
    middle = (low + high) / 2
    half = np.where(is_constant(x), data.schema.scale, (high - low) / 2)
    to_user = np.ones((len(powers), len(powers)))
    for column, used in enumerate(powers.T):
        table = np.zeros((degree + 1, degree + 1))  # plain power x Legendre order
        unit = Polynomial([-middle[column] / half[column], 1 / half[column]])
        for order in range(used.max() + 1):
            coefficients = Legendre.basis(order)(unit).coef
            table[: len(coefficients), order] = np.sqrt(2 * order + 1) * coefficients
        to_user *= table[np.ix_(used, used)]
    return PolynomialBasis(to_user, powers, middle, half)


def _radial(data: Data, size: int, width: float | None) -> RadialBasis:
    _check_size(data, size + 1, "Use fewer centres")
    if data.z.shape[1] == 1:
        centres = np.unique(np.linspace(data.z.min(), data.z.max(), size))[:, None]
    else:
        centres = spread_points(data.z, size)
    if width is None:
        distances = np.sort(cdist(centres, centres), axis=1)
        width = float(distances[:, 1].mean()) if len(centres) > 1 else 1.0
    return RadialBasis(np.eye(len(centres) + 1), centres, width)
