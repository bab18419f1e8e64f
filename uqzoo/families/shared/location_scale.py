"""A base for families of the form y = f + noise_scale e, which need no compiled score."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.errors import InputError
from uqzoo.data.rows import Data, Rows
from uqzoo.families.shared.base import AdditiveNoise, Variables, noise_prior
from uqzoo.predictive.families import CONSTANT

#: The interquartile range of a standard normal.
_NORMAL_IQR = 1.349


class LocationScale(AdditiveNoise):
    """y = f + noise_scale e. A subclass gives its `name`, `standard` and `pymc_distribution`.

    Attributes
    ----------
    standard
        The distribution of e, as a frozen one of `scipy.stats`. It must cover the real line and
        have a variance.
    """

    standard: ClassVar[Any]
    scale_parameter = "noise_scale"

    def __init__(self) -> None:
        unbounded = np.isinf(self.standard.support()).all()
        if not (unbounded and np.isfinite(self.standard.var())):
            raise InputError(
                f"The standard distribution of {type(self).__name__} must cover the real line and "
                "have a finite variance. Choose another, or subclass Likelihood."
            )

    @abstractmethod
    def pymc_distribution(self, loc: Any, scale: Any) -> Any:
        """`standard` with this location and scale, as an unnamed PyMC distribution."""

    def priors(self, data: Data) -> dict[str, Any]:
        return {"noise_scale": noise_prior(data.schema.y_scale)}

    def values(self, p: Variables) -> list[Any]:
        return [p["noise_scale"]]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        if not self._libraries_agree:
            raise InputError(
                f"The {self.name} family's pymc_distribution and its standard distribution have "
                "different densities. Check how each library defines the location and the scale."
            )
        return self.pymc_distribution(f, values[0] * np.exp(log_scale))

    def widened(self, f: Any, values: Any, log_scale: Any, variance: Any) -> Any:
        """The variance adds to that of the noise."""
        return super().widened(f, values, log_scale, variance / self.standard.var())

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> "Scaled":
        return Scaled(f, np.atleast_2d(draws["noise_scale"] * np.exp(log_scale)), self.standard)

    @cached_property
    def _libraries_agree(self) -> bool:
        """The fit uses PyMC's density and predictions use SciPy's, so the two must be the same."""
        import pymc as pm

        loc = np.float64(0.3)
        scale = np.float64(1.7)
        e = self.standard.ppf([0.02, 0.3, 0.6, 0.99])
        logp = pm.logp(self.pymc_distribution(loc, scale), loc + scale * e)
        expected = self.standard.logpdf(e) - np.log(scale)
        return bool(np.allclose(logp.eval(mode="FAST_COMPILE"), expected, atol=1e-5))


@dataclass(frozen=True)
class Scaled:
    """The components y = loc + scale e, where e has a `standard` distribution of SciPy's."""

    loc: Array
    scale: Array
    standard: Any = field(metadata=CONSTANT)

    def mean(self) -> Array:
        return np.asarray(self.loc + self.scale * self.standard.mean())

    def variances(self) -> tuple[Array, Array]:
        return self.scale**2 * self.standard.var(), np.zeros((1, 1))

    def entropies(self) -> tuple[Array, Array]:
        return np.log(self.scale) + self.standard.entropy(), np.zeros((1, 1))

    def resolution(self) -> Array:
        """A fraction of the sd of a Gaussian with these quartiles: the peak may be a corner."""
        lower, upper = self.standard.ppf([0.25, 0.75])
        return np.asarray(self.scale * (upper - lower) / _NORMAL_IQR / 6)

    def logpdf(self, y: Array) -> Array:
        return np.asarray(self.standard.logpdf((y - self.loc) / self.scale) - np.log(self.scale))

    def cdf(self, y: Array) -> Array:
        return np.asarray(self.standard.cdf((y - self.loc) / self.scale))

    def sf(self, y: Array) -> Array:
        return np.asarray(self.standard.sf((y - self.loc) / self.scale))

    def ppf(self, q: Array | float) -> Array:
        return np.asarray(self.loc + self.scale * self.standard.ppf(q))

    def widened(self, variance: Array) -> "Scaled":
        return replace(self, scale=np.sqrt(self.scale**2 + variance / self.standard.var()))
