"""A forecast: the rows that follow a fit's table, and their predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, check_seed, did_you_mean
from uqzoo.predictive.distribution import Predictive, check_level

_TOTAL_DRAWS = 4000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forecast:
    """Predictions for the steps to come. It comes from `Fit.forecast` or `Result.forecast`.

    Attributes
    ----------
    X
        The future rows, as `predict` and `decompose` take them.
    predictive
        The distribution of y at each of them.
    time, series
        The names of the time, and of any columns that tell several series apart.
    level
        The probability of the intervals.

    Examples
    --------
    >>> from uqzoo.models import Additive
    >>> series = Additive("trend(month) + season(month)").fit(months, sales, seed=0)
    >>> series.forecast(12).table.columns.tolist()
    ['month', 'mean', 'lower', 'upper']
    """

    X: pd.DataFrame
    predictive: Predictive
    time: str
    series: tuple[str, ...]
    level: float

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return str(self.table.to_html(max_rows=60, border=0))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each row's time and series, its `mean`, and the `lower` and `upper` ends of its interval.

        Under a log transform the `median` takes the mean's place. Classes have their probabilities.
        """
        predictive = self.predictive
        if predictive.classes:
            labels = [f"p_{label}" for label in predictive.classes]
            values = dict(zip(labels, predictive.proba().T, strict=True))
        else:
            values = {self._centre: getattr(predictive, self._centre)()}
            values["lower"], values["upper"] = predictive.interval(self.level)
        return pd.concat([self.X[[self.time, *self.series]], pd.DataFrame(values)], axis=1)

    def paths(self, size: int = 1000, *, seed: int | None = None) -> Array:
        """Joint draws of y. Each is one way in which the future may go.

        Parameters
        ----------
        size, seed
            How many draws, and their seed.

        Returns
        -------
        numpy.ndarray
            `size` x rows.

        Examples
        --------
        >>> from uqzoo.models import Additive
        >>> series = Additive("trend(month) + season(month)").fit(months, sales, seed=0)
        >>> peaks = series.forecast(12).paths(1000, seed=0).max(axis=1)
        >>> round(np.median(peaks), -1).item()
        110.0
        """
        return self.predictive.rvs(size, seed=seed, joint=True)

    def total(self, by: Any = None, *, seed: int = 0) -> pd.DataFrame:
        """The sum of y over the rows, from joint draws.

        The steps share their doubt, so this interval is not the sum of theirs.

        Parameters
        ----------
        by
            A column of `X`, or one label for each row, to total by.
        seed
            The seed of the draws.

        Returns
        -------
        pandas.DataFrame
            A row for each total, with its number of `rows` and the columns of `table`.

        Examples
        --------
        >>> from uqzoo.models import Additive
        >>> series = Additive("trend(month) + season(month)").fit(months, sales, seed=0)
        >>> series.forecast(12).total()["mean"].round(-2).tolist()
        [1200.0]
        """
        check_seed(seed)
        if self.predictive.classes:
            raise InputError("Classes have no total. Count them in paths().")
        if isinstance(by, str) and by not in self.X:
            raise InputError(f"The rows have no column {by!r}. {did_you_mean(by, self.X.columns)}")
        labels = self.X[by] if isinstance(by, str) else ["total"] * len(self) if by is None else by
        if np.shape(labels) != (len(self),):
            raise InputError(f"by must name a column, or give {len(self)} labels: one to a row.")

        def summed(values: Array) -> pd.DataFrame:
            groups = pd.DataFrame(values).groupby(pd.Index(labels), sort=False, dropna=False)
            return groups.sum(skipna=False)

        sums = summed(self.paths(_TOTAL_DRAWS, seed=seed).T)
        tail = (1 - self.level) / 2
        # A quantile is one of the draws, so that a total of counts is whole.
        lower, median, upper = np.quantile(sums, [tail, 0.5, 1 - tail], axis=1, method="nearest")
        centre = median if self.predictive.logged else summed(self.predictive.mean())[0]
        rows = summed(np.ones(len(self), int))[0]
        return pd.DataFrame({"rows": rows, self._centre: centre, "lower": lower, "upper": upper})

    @property
    def _centre(self) -> str:
        return "median" if self.predictive.logged else "mean"

    def __post_init__(self) -> None:
        check_level(self.level)
