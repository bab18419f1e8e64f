"""What `Linear` and `MLE` learn before fitting, as records that are kept in `data.state`.

`MLE` has a `Basis`, and `Linear` has that and a `WeightPrior`. A field's name is its key in saved
files, so it cannot change.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.contract.form import library, squared_distances, zeros
from uqzoo.data.rows import Data, Rows


@dataclass(frozen=True, eq=False)
class _Record:
    @classmethod
    def read(cls, data: Data) -> Self:
        """From the state of prepared rows."""
        names = [item.name for item in fields(cls)]
        return cls(**{name: data.state[name] for name in names if name in data.state})

    def as_state(self) -> dict[str, Array]:
        """Its part of `data.state`, which leaves out the fields that were not given."""
        given = [item.name for item in fields(self) if getattr(self, item.name) is not item.default]
        return {name: np.asarray(getattr(self, name)) for name in given}


@dataclass(frozen=True, eq=False)
class Basis(_Record):
    """A constant and the standardised inputs. `to_user` turns coefficients into the weights `w`."""

    to_user: Array

    def design(self, rows: Rows) -> Array:
        """The design matrix at `rows`, which may hold tensors, with the constant first."""
        return _after_constant(rows.z)

    def names(self, features: list[str]) -> list[str]:
        """The name of each term but the constant."""
        return features


@dataclass(frozen=True, eq=False)
class PolynomialBasis(Basis):
    """Products of Legendre polynomials on the training range. `powers` is terms x inputs."""

    powers: Array
    middle: Array
    half_range: Array

    def design(self, rows: Rows) -> Array:
        unit = (rows.x - self.middle) / self.half_range
        values: Array = zeros(rows, len(self.powers)) + 1
        for column, powers in enumerate(self.powers.T):
            table = _legendre(unit[:, column], powers.max())
            values *= (table * np.sqrt(2 * np.arange(powers.max() + 1) + 1))[:, powers]
        return values

    def names(self, features: list[str]) -> list[str]:
        safe = [f"({name})" if set(name) & set("^*()") else name for name in features]
        return [
            "*".join(n if p == 1 else f"{n}^{p}" for n, p in zip(safe, powers, strict=True) if p)
            for powers in self.powers[1:]
        ]


@dataclass(frozen=True, eq=False)
class RadialBasis(Basis):
    """Gaussian radial basis functions of the standardised inputs."""

    centres: Array
    width: Array | float

    def design(self, rows: Rows) -> Array:
        squares = squared_distances(rows.z, self.centres)
        return _after_constant(np.exp(-0.5 * squares / self.width**2))

    def names(self, features: list[str]) -> list[str]:
        return [f"bump {index + 1}" for index in range(len(self.centres))]


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightPrior(_Record):
    """The prior of the coefficients: c = `mean` + `root` u, with u ~ N(0, t²I).

    Attributes
    ----------
    reference
        Under a conjugate prior, t is σ / `reference`. Otherwise t is 1, and this is 0.
    rough_noise
        A first estimate of the noise's scale.
    start
        Under a user's prior, or with effects, where the sampler starts u.
    contrasts
        For classes, a root of the correlation of their log odds against the first.
    """

    mean: Array
    root: Array
    reference: float
    rough_noise: float = 1.0
    start: Array | None = None
    contrasts: Array | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class LearntScale(WeightPrior):
    """The default prior, in which t has the further factor `w_scale` for all but the intercept.

    Attributes
    ----------
    floor
        The least prior sd of the terms' sum, in units of sd(y). Older fits have none.
    rough_scale
        A first estimate of `w_scale`.
    in_noise_units
        Whether the sampler measures u in units of the noise.
    rotation, singular, projected
        Those of a `Ridge` that resembles the posterior, by which u is whitened.
    """

    rough_scale: float
    rotation: Array
    singular: Array
    projected: Array
    in_noise_units: bool | None = None
    floor: float | None = None


def _after_constant(columns: Array) -> Array:
    xp = library(columns)
    design: Array = xp.concatenate([xp.ones((columns.shape[0], 1)), columns], axis=1)
    return design


def _legendre(x: Any, degree: int) -> Any:
    """Rows x orders of Legendre's polynomials, by Bonnet's recursion."""
    xp = library(x)
    orders = [xp.ones_like(x), x]
    for k in range(2, degree + 1):
        orders.append((orders[-1] * x * (2 * k - 1) - orders[-2] * (k - 1)) / k)
    return xp.stack(orders[: degree + 1], axis=1)


def basis_of(data: Data) -> Basis:
    """The basis of prepared rows."""
    if "powers" in data.state:
        return PolynomialBasis.read(data)
    if "centres" in data.state:
        return RadialBasis.read(data)
    return Basis.read(data)


def weight_prior_of(data: Data) -> WeightPrior:
    """The weights' prior, from rows that a `Linear` model has prepared."""
    return LearntScale.read(data) if "rotation" in data.state else WeightPrior.read(data)
