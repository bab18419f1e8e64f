"""A maximum likelihood estimate, and its confidence regions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import solve_triangular

from uqzoo.base.arrays import Array, as_floats
from uqzoo.base.errors import InputError, did_you_mean
from uqzoo.base.parallel import serial_blas
from uqzoo.predictive.distribution import check_level


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The weights at the likelihood's peak, in the user's units.

    Under plain Gaussian noise, intervals and regions are the exact t and F ones. Otherwise they
    are Wald's, which hold as the rows grow many. For classes, the weights are log odds against the
    first class.

    Attributes
    ----------
    log_likelihood
        The height of the peak.
    noise_sd, df
        √(RSS / df), and the rows less the weights. With Wald's intervals `df` is None, and any
        `noise_sd` is that at the peak.
    noise
        The likelihood's own parameters by name, such as `dispersion`.

    Examples
    --------
    >>> from uqzoo.models import MLE
    >>> estimate = MLE().fit(X, y, seed=0).estimate
    >>> estimate.std_errors.round(2).to_dict()
    {'intercept': 0.34, 'x': 0.15, 'z': 0.17}
    """

    log_likelihood: float
    noise_sd: float | None
    df: float | None
    _names: tuple[str, ...]
    _values: Array
    #: The weights are `_values + _root @ u`, where u has unit covariance.
    _root: Array
    #: The highest log likelihood from a point u, along the directions in a matrix's columns.
    _highest: Callable[[Array, Array], float]
    noise: Mapping[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        table = pd.concat([self.params, self.std_errors], axis=1)
        noise = "".join(f"{name} {value:.6g}, " for name, value in self.noise.items())
        return f"{table}\n{noise}log likelihood {self.log_likelihood:.6g}, AIC {self.aic:.6g}"

    @property
    def params(self) -> pd.Series:
        """The estimate of each weight."""
        return pd.Series(self._values, self._names, name="estimate", copy=True)

    @property
    def std_errors(self) -> pd.Series:
        """The standard error of each weight."""
        return pd.Series(np.linalg.norm(self._root, axis=1), self._names, name="std_error")

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the estimate."""
        return pd.DataFrame(self._root @ self._root.T, self._names, self._names)

    @property
    def fisher_information(self) -> pd.DataFrame:
        """The inverse of `covariance`: the curvature of the log likelihood at `noise_sd`."""
        inverse = np.linalg.inv(np.linalg.qr(self._root.T, mode="r").T)
        return pd.DataFrame(inverse.T @ inverse, self._names, self._names)

    @property
    def aic(self) -> float:
        """-2 ln L + 2p, with the noise counted in p. Lower is better."""
        return 2 * (len(self._names) + len(self.noise) - self.log_likelihood)

    def interval(self, level: float = 0.9) -> pd.DataFrame:
        """The `lower` and `upper` end of each weight's own confidence interval.

        Parameters
        ----------
        level
            The confidence level.

        Returns
        -------
        pandas.DataFrame
            By weight.

        Examples
        --------
        >>> from uqzoo.models import MLE
        >>> estimate = MLE().fit(X, y, seed=0).estimate
        >>> estimate.interval(0.95).loc["x"].round(1).to_dict()
        {'lower': 3.6, 'upper': 4.2}
        """
        half = self._radius(1, level) * self.std_errors
        return pd.DataFrame({"lower": self.params - half, "upper": self.params + half})

    def contains(self, params: Any, level: float = 0.9) -> bool:
        """Whether the joint confidence region holds these weights.

        Parameters
        ----------
        params
            Every weight in order, or some by name, for the region of those alone.
        level
            The confidence level.

        Returns
        -------
        bool

        Examples
        --------
        >>> from uqzoo.models import MLE
        >>> estimate = MLE().fit(X, y, seed=0).estimate
        >>> estimate.contains({"x": 0.0, "z": 0.0})
        False
        """
        named = isinstance(params, Mapping | pd.Series)
        index = self._positions(list(dict(params)) if named else self._names)
        values = _numbers(list(dict(params).values()) if named else params, "params")
        if len(values) != len(index):
            raise InputError(f"Got {len(values)} values for {len(index)} weights. Give one each.")
        score = solve_triangular(self._split(index)[0], values - self._values[index], lower=True)
        return bool(np.linalg.norm(score) <= self._radius(len(index), level))

    def ellipse(self, a: str, b: str, level: float = 0.9) -> Array:
        """A closed curve round the joint confidence region of two weights.

        Parameters
        ----------
        a, b
            Two names from `params`.
        level
            The confidence level.

        Returns
        -------
        numpy.ndarray
            Points x 2.

        Examples
        --------
        >>> from uqzoo.models import MLE
        >>> estimate = MLE().fit(X, y, seed=0).estimate
        >>> intercepts, slopes = estimate.ellipse("intercept", "x", 0.95).T
        """
        index = self._positions([a, b])
        angle = np.linspace(0, 2 * np.pi, 201)
        circle = self._radius(2, level) * np.column_stack([np.cos(angle), np.sin(angle)])
        return np.asarray(self._values[index] + circle @ self._split(index)[0].T)

    def profile(self, a: str, b: str, grid_a: Any, grid_b: Any) -> Array:
        """The log likelihood over two weights, with all other parameters at their best.

        Parameters
        ----------
        a, b
            Two names from `params`.
        grid_a, grid_b
            The values of each.

        Returns
        -------
        numpy.ndarray
            `grid_b` x `grid_a`, as matplotlib's `contour(grid_a, grid_b, ...)` takes it.

        Examples
        --------
        >>> from uqzoo.models import MLE
        >>> estimate = MLE().fit(X, y, seed=0).estimate
        >>> estimate.profile("x", "z", [3.0, 4.0, 5.0], [0.0, 1.0]).shape
        (2, 3)
        """
        index = self._positions([a, b])
        triangle, axes = self._split(index)
        mesh = np.meshgrid(_numbers(grid_a, "grid_a"), _numbers(grid_b, "grid_b"))
        offsets = np.reshape(mesh, (2, -1)) - self._values[index, None]
        starts = axes[:, :2] @ solve_triangular(triangle, offsets, lower=True)
        with serial_blas():
            return np.reshape([self._highest(u, axes[:, 2:]) for u in starts.T], mesh[0].shape)

    def _split(self, index: list[int]) -> tuple[Array, Array]:
        """A root of some weights' covariance, and axes of u of which only the first move them."""
        axes, triangle = np.linalg.qr(self._root[index].T, mode="complete")
        return triangle[: len(index)].T, axes

    def _radius(self, size: int, level: float) -> float:
        check_level(level)
        if self.df is None:
            return float(np.sqrt(stats.chi2.ppf(level, size)))
        return float(np.sqrt(size * stats.f.ppf(level, size, self.df)))

    def _positions(self, names: Sequence[str]) -> list[int]:
        for name in names:
            if name not in self._names:
                raise InputError(f"There is no weight {name!r}. {did_you_mean(name, self._names)}")
        if not names or len(set(names)) < len(names):
            raise InputError("Name different weights, from those of `params`.")
        return [self._names.index(name) for name in names]


def _numbers(values: Any, name: str) -> Array:
    try:
        array = as_floats(values)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.ndim != 1 or not np.isfinite(array).all():
        raise InputError(f"{name} must be a list of finite numbers.")
    return array
