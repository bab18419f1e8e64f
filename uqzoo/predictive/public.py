"""The predictive distribution that users call. It works through its rows in chunks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, chunks
from uqzoo.base.errors import InputError, listed
from uqzoo.base.parallel import Executor, executor_map, serial_blas
from uqzoo.base.progress import SILENT, Progress
from uqzoo.predictive import quadrature
from uqzoo.predictive.combined import log_scale
from uqzoo.predictive.mixture import Distribution, Parts

#: Builds the distribution of one chunk. It holds only that chunk's rows, so it is cheap to send.
type Recipe = Callable[[], Distribution]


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
        The labels, in the order of `proba`'s columns. Empty in regression.
    logged
        Whether ln y was modelled, in which case y may have no mean or variance.
    """

    _recipe: Callable[[Array], Recipe]
    _rows: int
    _chunk: int
    classes: tuple[Any, ...] = ()
    logged: bool = False
    _executor: Executor | None = None
    _progress: Progress = field(default=SILENT)
    _partly_logged: bool = False

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        return f"<Predictive of {len(self)} rows>"

    def mean(self) -> Array:
        """The mean."""
        self._need_numbers("mean")
        return self._collect(lambda chunk: chunk.mean())

    def var(self) -> Array:
        """The variance."""
        self._need_numbers("variance")
        parts = self._parts("variance")
        return parts["aleatoric"] + parts["epistemic"]

    def std(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.var())

    def median(self) -> Array:
        """The median."""
        return self.ppf(0.5)

    def ppf(self, q: Any) -> Array:
        """The value that y stays below with probability `q`."""
        self._need_numbers("quantiles")
        q = self._argument(q)
        if ((q < 0) | (q > 1)).any():
            raise InputError("A quantile's probability must lie between 0 and 1, such as 0.95.")
        inner = self._pointwise("ppf", np.where((q > 0) & (q < 1), q, 0.5))
        ends = np.where(q > 0, np.inf, 0.0 if self.logged and not self._partly_logged else -np.inf)
        return np.where((q > 0) & (q < 1), inner, ends)

    def interval(self, level: float = 0.9) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval with probability `level`."""
        check_level(level)
        lower, upper = self.ppf([[(1 - level) / 2], [(1 + level) / 2]])
        return lower, upper

    def cdf(self, y: Any) -> Array:
        """The probability of a value of at most `y`."""
        self._need_numbers("CDF")
        return self._pointwise("cdf", self._argument(y))

    def sf(self, y: Any) -> Array:
        """The probability of a value above `y`."""
        self._need_numbers("survival function")
        return self._pointwise("sf", self._argument(y))

    def logpdf(self, y: Any) -> Array:
        """The log density at `y`, or the log probability of the label `y`."""
        return self._pointwise("logpdf", self._argument(self._codes(y) if self.classes else y))

    def pdf(self, y: Any) -> Array:
        """The density at `y`, or the probability of the label `y`."""
        return np.exp(self.logpdf(y))

    def crps(self, y: Any) -> Array:
        """The continuous ranked probability score of `y`, in its units. Lower is better.

        It is the integral of (F(t) - [t ≥ y])², over all but 1e-10 of each tail.
        """
        self._need_numbers("CRPS")
        return self._pointwise(_crps, self._argument(y))

    def rvs(self, size: int = 1, *, seed: int | None = None) -> Array:
        """Random values, `size` x rows. Rows are independent; see `Fit.function_draws`."""
        if size < 1:
            raise InputError(f"size must be at least 1, not {size}.")
        root = np.random.SeedSequence(seed).entropy
        step = max(1, min(self._chunk, 2_000_000 // size))

        def draw(chunk: Distribution, index: Array) -> Array:
            rng = np.random.default_rng(np.random.SeedSequence(root, spawn_key=index[:1].tolist()))
            pieces = [chunk.take(some).rvs(size, rng) for some in chunks(len(chunk), step)]
            return np.concatenate(pieces)

        values = np.concatenate(list(self._map(draw, lambda index: (index,)))).T
        return label_array(self.classes)[values] if self.classes else values

    def proba(self) -> Array:
        """Class probabilities, rows x classes."""
        if not self.classes:
            raise InputError("proba() is for classification. Use cdf(y) or sf(y) for a number.")
        return self._collect(lambda chunk: chunk.mean())

    def mode(self) -> Array:
        """The most probable label."""
        if not self.classes:
            raise InputError("mode() is for classification. Use median() for a number.")
        return label_array(self.classes)[self.proba().argmax(axis=1)]

    def log_scale(self) -> "Predictive":
        """The distribution of ln y, for a model with `transform="log"`."""
        if not self.logged:
            raise InputError("log_scale() needs a model with transform='log'.")
        recipe = self._recipe
        return replace(self, _recipe=lambda index: partial(_logged, recipe(index)), logged=False)

    def _parts(self, measure: str) -> Parts:
        pieces = list(self._map(lambda chunk: getattr(chunk, measure)()))
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    @cached_property
    def _whole(self) -> Distribution:
        return self._recipe(np.arange(len(self)))()

    def _map(
        self, compute: Callable[..., Any], arguments: Callable[[Array], tuple] = lambda _: ()
    ) -> Iterator[Any]:
        """Call `compute(distribution, *arguments(rows))` for each chunk of rows."""
        indices = list(chunks(len(self), self._chunk))
        if len(indices) == 1 and self._executor is None:
            with serial_blas():
                yield compute(self._whole, *arguments(indices[0]))
            return
        tasks = ((self._recipe(index), compute, arguments(index)) for index in indices)
        with self._progress.stage(f"predicting {len(self):,} rows", len(indices)) as step:
            for result in executor_map(_run, tasks, self._executor):
                step()
                yield result

    def _collect(self, compute: Callable[[Distribution], Array]) -> Array:
        return np.concatenate(list(self._map(compute)))

    def _pointwise(self, method: Any, values: Array) -> Array:
        table = values.reshape(int(np.prod(values.shape[:-1])), len(self))

        def compute(chunk: Distribution, block: Array) -> Array:
            call = getattr(chunk, method) if isinstance(method, str) else partial(method, chunk)
            return np.array([call(row) for row in block]).reshape(block.shape)

        pieces = self._map(compute, lambda index: (table[:, index],))
        return np.concatenate(list(pieces), axis=1).reshape(values.shape)

    def _argument(self, values: Any) -> Array:
        try:
            array = np.asarray(values, dtype=float)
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

    def _codes(self, labels: Any) -> Array:
        given = np.asarray(labels, dtype=object)
        given = given[:, 0] if hasattr(labels, "columns") else given
        codes = pd.Index(self.classes, dtype=object).get_indexer(given.ravel())
        if (codes < 0).any():
            raise InputError(
                f"The label {listed(pd.unique(given.ravel()[codes < 0]))} was not in training. "
                f"The classes are {listed(self.classes)}."
            )
        return np.asarray(codes.reshape(given.shape))

    def _need_numbers(self, what: str) -> None:
        if self.classes:
            raise InputError(f"Classes have no {what}. Use proba() or mode().")


def label_array(classes: tuple[Any, ...]) -> Array:
    """Labels as an array that keeps their types."""
    plain = len({type(label) for label in classes}) == 1 and not isinstance(classes[0], str)
    return np.array(classes, dtype=None if plain else object)


def _run(task: tuple[Recipe, Callable[..., Any], tuple]) -> Any:
    recipe, compute, arguments = task
    with serial_blas():
        return compute(recipe(), *arguments)


def _logged(recipe: Recipe) -> Distribution:
    return log_scale(recipe())


def _crps(distribution: Distribution, y: Array) -> Array:
    result = np.empty(len(y))
    # A negligible component of a model of ln y can reach so far that rounding error would dominate.
    ends = distribution.ppf(np.full(len(y), 1 - quadrature.TAIL))
    for index, value in enumerate(y):
        row = distribution.take(np.array([index]))
        edges = row.edges()
        if len(edges) > 400:  # one sharp, wide draw can ask for thousands, but barely moves the CDF
            levels = 1 / (1 + np.exp(np.linspace(-20, 20, 61)))
            quantiles = row.take(np.zeros(len(levels), int)).ppf(levels)
            edges = np.r_[edges[:: len(edges) // 50], edges[-1], quantiles]
        nodes, weights = quadrature.rule(np.union1d(np.minimum(edges, ends[index]), value))
        result[index] = weights @ (row.cdf(nodes) - (nodes > value)) ** 2
    return result
