"""The predictive distribution that users call."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, as_floats, chunks
from uqzoo.base.audience import for_audience
from uqzoo.base.errors import InputError, listed
from uqzoo.base.labels import positions
from uqzoo.data.levels import OrderedLevels
from uqzoo.data.support import Support
from uqzoo.predictive import quadrature
from uqzoo.predictive.chunked import Chunked
from uqzoo.predictive.combined import highest, log_scale, with_support
from uqzoo.predictive.mixture import Distribution, defined_classes


def check_level(level: float) -> None:
    """Refuse a level that is not a probability."""
    if not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, such as 0.9, not {level}.")


@dataclass(frozen=True, eq=False, repr=False)
class Predictive:
    """One distribution of y per row, in the user's units, with the method names of `scipy.stats`.

    Results are NumPy arrays with the rows on the last axis. An argument is a number, one value per
    row, or an array whose last axis has length 1 or one value per row: `p.pdf(grid[:, None])` is
    grid x rows.

    Attributes
    ----------
    classes
        The labels, in the order of `proba`'s columns. Empty in regression. If they are ordered,
        they have a CDF and quantiles too, and if they are also numbers, a mean and a variance.
    logged
        Whether ln y was modelled, in which case y may have no mean or variance.
    support, censored
        The values that y can take, and -1 or 1 at each row that X marks as censored.

    Examples
    --------
    >>> p = fit.predict(X_new)
    >>> p.pdf(np.linspace(0, 10, 50)[:, None]).shape
    (50, 2)
    """

    chunked: Chunked
    classes: tuple[Any, ...] = ()
    logged: bool = False
    partly_logged: bool = False
    support: Support = field(default_factory=Support)
    censored: Array | None = None
    #: From a size and a seed to joint draws, if the rows come from one fit.
    together: Callable[[int, int | None], Array] | None = None
    #: Refuses a total of so many rows, if it would be wrong.
    check_total: Callable[[int], None] | None = None

    def __len__(self) -> int:
        return self.chunked.rows

    def __repr__(self) -> str:
        return f"<Predictive of {len(self)} rows>"

    @property
    def sides(self) -> Array:
        """`censored`, with a zero for each row where there is none."""
        return np.zeros(len(self), np.int8) if self.censored is None else self.censored

    @property
    def is_ordered(self) -> bool:
        """Whether the classes have an order."""
        return isinstance(self.classes, OrderedLevels)

    @property
    def level_values(self) -> Array | None:
        """The levels, if they are rising numbers, as ratings from 1 to 5 are."""
        values = label_array(self.classes) if self.is_ordered else np.array([], object)
        return values if values.dtype.kind in "if" and (np.diff(values) > 0).all() else None

    def mean(self) -> Array:
        """The mean.

        Returns
        -------
        numpy.ndarray
            One value for each row.

        Examples
        --------
        >>> fit.predict(X_new).mean().round()
        array([1., 9.])
        """
        if (values := self.level_values) is not None:
            return np.asarray(self.proba() @ values)
        self._need_numbers("mean")
        return self.chunked.collect(lambda chunk: chunk.mean())

    def var(self) -> Array:
        """The variance, of the noise and the doubt together.

        Returns
        -------
        numpy.ndarray
            One value for each row.

        Examples
        --------
        >>> fit.predict(X_new).var().round(1)
        array([0.3, 0.3])
        """
        if (values := self.level_values) is not None:
            proba = self.proba()
            return np.asarray((proba * (values - (proba @ values)[:, None]) ** 2).sum(axis=1))
        self._need_numbers("variance")
        parts = self.chunked.parts("variance")
        return parts["aleatoric"] + parts["epistemic"]

    def std(self) -> Array:
        """The standard deviation.

        Returns
        -------
        numpy.ndarray
            One value for each row.

        Examples
        --------
        >>> fit.predict(X_new).std().round(1)
        array([0.5, 0.5])
        """
        return np.sqrt(self.var())

    def median(self) -> Array:
        """The median.

        Returns
        -------
        numpy.ndarray
            One value for each row.

        Examples
        --------
        >>> fit.predict(X_new).median().round()
        array([1., 9.])
        """
        return self.ppf(0.5)

    def ppf(self, q: Any) -> Array:
        """The value that y stays below with probability `q`.

        Parameters
        ----------
        q
            A probability, or one for each row.

        Returns
        -------
        numpy.ndarray
            With the rows on the last axis.

        Examples
        --------
        >>> fit.predict(X_new).ppf(0.95).round(1)
        array([1.8, 9.8])
        """
        self._need_order("quantiles")
        q = self._argument(q)
        if ((q < 0) | (q > 1)).any():
            raise InputError("A quantile's probability must lie between 0 and 1, such as 0.95.")
        if self.is_ordered:
            return label_array(self.classes)[(self._cumulative() < q[..., None]).sum(axis=-1)]
        inner = self.chunked.pointwise("ppf", np.where((q > 0) & (q < 1), q, 0.5))
        ends = np.where(q > 0, np.inf, 0.0 if self.logged and not self.partly_logged else -np.inf)
        ends = np.where(q == 1, self._highest(), ends) if (q == 1).any() else ends
        return np.where((q > 0) & (q < 1), inner, self.support.record(ends))

    def interval(self, level: float = 0.9) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval with probability `level`.

        Parameters
        ----------
        level
            A probability, such as 0.9.

        Returns
        -------
        tuple of numpy.ndarray
            The lower and the upper end at each row.

        Examples
        --------
        >>> lower, upper = fit.predict(X_new).interval(0.9)
        >>> lower.round(1), upper.round(1)
        (array([0.1, 8. ]), array([1.8, 9.8]))
        """
        check_level(level)
        lower, upper = self.ppf([[(1 - level) / 2], [(1 + level) / 2]])
        return lower, upper

    def cdf(self, y: Any) -> Array:
        """The probability of a value of at most `y`.

        Parameters
        ----------
        y
            A number, or one for each row.

        Returns
        -------
        numpy.ndarray
            With the rows on the last axis.

        Examples
        --------
        >>> fit.predict(X_new).cdf(5).round(2)
        array([1., 0.])
        """
        self._need_order("CDF")
        if self.is_ordered:
            return np.asarray((self.proba() * ~self._is_above(y)).sum(axis=-1))
        return self.chunked.pointwise("cdf", self.support.floor(self._argument(y)))

    def sf(self, y: Any) -> Array:
        """The probability of a value above `y`.

        Parameters
        ----------
        y
            A number, or one for each row.

        Returns
        -------
        numpy.ndarray
            With the rows on the last axis.

        Examples
        --------
        >>> fit.predict(X_new).sf([0, 10]).round(2)
        array([0.96, 0.02])
        """
        self._need_order("survival function")
        if self.is_ordered:
            return np.asarray((self.proba() * self._is_above(y)).sum(axis=-1))
        return self.chunked.pointwise("sf", self.support.floor(self._argument(y)))

    def logpdf(self, y: Any) -> Array:
        """The log density at `y`, or its log probability where it has one.

        That is so for a label, a count, a rounded value and a bound. At a row that X marks as
        censored, it is the log probability of a value beyond `y`.

        Parameters
        ----------
        y
            A number or a label, or one for each row.

        Returns
        -------
        numpy.ndarray
            With the rows on the last axis.

        Examples
        --------
        >>> fit.predict(X_new).logpdf([1, 8]).round(1)
        array([-0.3, -1.8])
        """
        y = self._argument(label_codes(self.classes, y) if self.classes else y)
        values = np.where(self.support.allows(y), self.chunked.pointwise("logpdf", y), -np.inf)
        for side in (-1, 1):
            index = np.flatnonzero(self.sides == side)
            if len(index):
                beyond = partial(_log_beyond, self.support, side)
                values[..., index] = self.chunked.take(index).pointwise(beyond, y[..., index])
        return values

    def pdf(self, y: Any) -> Array:
        """The density at `y`, or its probability where it has one. See `logpdf`.

        Parameters
        ----------
        y
            A number or a label, or one for each row.

        Returns
        -------
        numpy.ndarray
            With the rows on the last axis.

        Examples
        --------
        >>> fit.predict(X_new).pdf([1, 8]).round(1)
        array([0.8, 0.2])
        """
        return np.exp(self.logpdf(y))

    def crps(self, y: Any) -> Array:
        """The continuous ranked probability score of `y`, in its units. Lower is better.

        It is the integral of (F(t) - [t ≥ y])², over all but the far tails. For ordered levels
        it is the sum over them: the ranked probability score.

        Parameters
        ----------
        y
            A number, or one for each row.

        Returns
        -------
        numpy.ndarray
            With the rows on the last axis.

        References
        ----------
        Gneiting and Raftery (2007). Strictly proper scoring rules, prediction, and estimation.

        Examples
        --------
        >>> fit.predict(X_new).crps([1, 8]).round(1)
        array([0.1, 0.6])
        """
        self._need_order("CRPS")
        if self.is_ordered:
            return np.asarray(((self._cumulative() - self._is_above(y)[..., 1:]) ** 2).sum(axis=-1))
        tail = quadrature.TAIL if self.logged else 1e-5  # what is left out goes as its square
        return self.chunked.pointwise(partial(_crps, self.support, tail), self._argument(y))

    def rvs(self, size: int = 1, *, seed: int | None = None, joint: bool = False) -> Array:
        """Random values of y.

        The rows are independent unless `joint`. Each draw then has one value of all that they
        share: the parameters, the function, and the effects of known and of new groups. Only such
        draws give a total or a difference over rows its right uncertainty. They are refused if
        held-out rows show that the noise has another shape, which would make their total wrong.

        Parameters
        ----------
        size, seed
            How many draws, and their seed.
        joint
            Whether to draw the rows together.

        Returns
        -------
        numpy.ndarray
            `size` x rows.

        Examples
        --------
        >>> totals = fit.predict(X_new).rvs(1000, seed=0, joint=True).sum(axis=1)
        >>> np.quantile(totals, [0.05, 0.95]).round()
        array([ 9., 11.])
        """
        if size < 1:
            raise InputError(f"size must be at least 1, not {size}.")
        if joint:
            if self.together is None:
                raise InputError("These rows have no joint draws. Ask fit.predict(X) for them.")
            if self.check_total:
                self.check_total(len(self))
            values = self.together(size, seed)
            return label_array(self.classes)[values] if self.classes else values
        root = np.random.SeedSequence(seed).entropy
        step = max(1, min(self.chunked.size, 2_000_000 // size))

        def draw(chunk: Distribution, index: Array) -> Array:
            rng = np.random.default_rng(np.random.SeedSequence(root, spawn_key=index[:1].tolist()))
            pieces = [chunk.take(some).rvs(size, rng) for some in chunks(len(chunk), step)]
            return np.concatenate(pieces)

        values = np.concatenate(list(self.chunked.map(draw, lambda index: (index,)))).T
        return label_array(self.classes)[values] if self.classes else values

    def proba(self) -> Array:
        """The probability of each class.

        Returns
        -------
        numpy.ndarray
            Rows x classes.

        Examples
        --------
        >>> from uqzoo.models import MLE
        >>> p = MLE().fit(X, labels, seed=0).predict(X_new)
        >>> p.classes, p.proba().round(1).tolist()
        (('high', 'low'), [[0.2, 0.8], [0.9, 0.1]])
        """
        if not self.classes:
            raise InputError("proba() is for classification. Use cdf(y) or sf(y) for a number.")
        return self.chunked.collect(lambda chunk: chunk.mean())

    def mode(self) -> Array:
        """The most probable label.

        Returns
        -------
        numpy.ndarray
            One value for each row.

        Examples
        --------
        >>> from uqzoo.models import MLE
        >>> MLE().fit(X, labels, seed=0).predict(X_new).mode().tolist()
        ['low', 'high']
        """
        if not self.classes:
            raise InputError("mode() is for classification. Use median() for a number.")
        return label_array(self.classes)[defined_classes(self.proba()).argmax(axis=1)]

    def log_scale(self) -> "Predictive":
        """The distribution of ln y before any bounds or rounding, under `transform="log"`.

        Returns
        -------
        Predictive

        Examples
        --------
        >>> growth = Polynomial(degree=2, transform="log").fit(X, np.exp(y), method="exact", seed=0)
        >>> growth.predict(X_new).log_scale().mean().round()
        array([1., 9.])
        """
        if not self.logged:
            logged = for_audience(library="transform='log'", shell="--log")
            raise InputError(f"log_scale() needs a model with {logged}.")
        joint = None if self.support or not self.together else partial(_logs, self.together)
        return Predictive(self.chunked.then(log_scale), together=joint)

    def _argument(self, values: Any) -> Array:
        try:
            array = as_floats(values)
        except (TypeError, ValueError):
            raise InputError("Give numbers: this prediction is of a quantity.") from None
        if array.ndim == 2 and array.shape[1] == 1 and hasattr(values, "columns"):
            array = array[:, 0]  # a one-column table has one value per row
        if array.ndim and array.shape[-1] not in (1, len(self)):
            raise InputError(
                f"Got {array.shape[-1]} values for {len(self)} rows. Give one number, one for each "
                "row, or a column such as values[:, None] to try each value at every row."
            )
        if np.isnan(array).any():
            raise InputError(f"{np.isnan(array).sum()} values are missing. Fill or drop them.")
        return np.broadcast_to(array, (*array.shape[:-1], len(self)))

    def _highest(self) -> Array:
        """Infinity, but for counts that end, as successes do at their trials."""
        if not self.support.counted:
            return np.full(len(self), np.inf)
        return self.chunked.collect(highest)

    def _cumulative(self) -> Array:
        """Rows x all but the highest level: the probability of that level or a lower one."""
        return self.proba().cumsum(axis=1)[:, :-1]

    def _is_above(self, y: Any) -> Array:
        """Anything x rows x levels: which levels lie above `y`."""
        if (values := self.level_values) is not None and np.asarray(y).dtype.kind in "iuf":
            return np.asarray(values > self._argument(y)[..., None])
        codes = self._argument(label_codes(self.classes, y))
        return np.arange(len(self.classes)) > codes[..., None]

    def _need_order(self, what: str) -> None:
        if not self.is_ordered:
            self._need_numbers(what)

    def _need_numbers(self, what: str) -> None:
        if self.classes:
            raise InputError(f"Classes have no {what}. Use proba() or mode().")


def some_of(predictive: Predictive, index: Array) -> Predictive:
    """Some of the rows."""
    chunked = predictive.chunked.take(index)
    censored = predictive.sides[index]
    return replace(predictive, chunked=chunked, censored=censored, together=None)


def on_support(predictive: Predictive, support: Support) -> Predictive:
    """The same predictions, recorded on a coarser support."""
    if support == predictive.support:
        return predictive
    return replace(
        predictive, chunked=predictive.chunked.then(partial(with_support, support)), support=support
    )


def label_array(classes: tuple[Any, ...]) -> Array:
    """Labels as an array that keeps their types."""
    plain = len({type(label) for label in classes}) == 1 and not isinstance(classes[0], str)
    return np.array(classes, dtype=None if plain else object)


def label_codes(classes: tuple[Any, ...], labels: Any) -> Array:
    """Each label's position among the classes."""
    given = np.ma.asarray(labels, dtype=object).filled(np.nan)
    given = given[:, 0] if hasattr(labels, "columns") else given
    codes = pd.Index(classes, dtype=object).get_indexer(given.ravel())
    codes[codes < 0] = positions(given.ravel()[codes < 0], classes, None)
    if (codes < 0).any():
        raise InputError(
            f"The label {listed(pd.unique(given.ravel()[codes < 0]))} was not in training. "
            f"The classes are {listed(classes)}."
        )
    return np.asarray(codes.reshape(given.shape))


def _logs(together: Callable[..., Array], size: int, seed: int | None) -> Array:
    return np.log(together(size, seed))


def _log_beyond(support: Support, side: int, distribution: Distribution, y: Array) -> Array:
    return distribution.log_between(*support.interval(y, side))


def _crps(support: Support, tail: float, distribution: Distribution, y: Array) -> Array:
    result = np.empty(len(y))
    # A negligible component of a model of ln y can reach so far that rounding error would dominate.
    ends = np.maximum(distribution.ppf(np.full(len(y), 1 - tail)), y)
    for index, value in enumerate(y):
        row = distribution.take(np.array([index]))
        edges = row.edges()
        if len(edges) > 400:  # one sharp, wide draw can ask for thousands, but barely moves the CDF
            levels = 1 / (1 + np.exp(np.linspace(-20, 20, 61)))
            quantiles = row.take(np.zeros(len(levels), int)).ppf(levels)
            edges = np.r_[edges[:: len(edges) // 50], edges[-1], quantiles]
        edges = np.minimum(edges, ends[index])
        if (
            support.step
        ):  # a sum up to the nearest point of the grid, and a straight line from there
            point = np.clip(support.floor(y[[index]]), support.lower, support.upper)
            nodes, weights = quadrature.support_rule(np.union1d(edges, point), support)
            misses = row.cdf(nodes) - (nodes > point - support.step / 2)
            slope = 2 * row.cdf(point)[0] - 1 if value >= support.lower else -1
            result[index] = support.step * weights @ misses**2 + slope * (value - point[0])
        else:
            nodes, weights = quadrature.rule(np.union1d(edges, value))
            result[index] = weights @ (row.cdf(nodes) - (nodes > value)) ** 2
    return result
