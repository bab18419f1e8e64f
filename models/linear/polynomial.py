"""Polynomial regression."""

from dataclasses import dataclass, field
from typing import Literal

from uqzoo.models.linear.model import Linear


@dataclass(frozen=True, repr=False)
class Polynomial(Linear):
    """y = Σ wₖ xᵏ + noise: `Linear` on every product of the inputs up to a total `degree`.

    Plain powers are ill-conditioned, so the default prior and all computation use Legendre
    polynomials on the training range. `w`, and any prior that a user gives, refer to plain powers.
    Beyond the training range a polynomial, and its uncertainty, grow as the highest power.
    `uqzoo.compare_degrees` chooses the degree.

    Parameters
    ----------
    degree
        The highest total degree. The other options are those of `Linear`.

    Examples
    --------
    >>> curve = Polynomial(degree=2).fit(X, y, method="exact", seed=0)
    >>> curve.predict(X_new).mean().round()
    array([1., 9.])
    """

    degree: int = 3
    basis: Literal["polynomial"] = field(default="polynomial", init=False)
    n_centres: None = field(default=None, init=False)
    width: None = field(default=None, init=False)
