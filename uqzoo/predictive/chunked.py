"""Working through the rows of a prediction in bounded memory, here or on an executor."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from uqzoo.base.arrays import Array, chunks
from uqzoo.base.parallel import Executor, Parcel, executor_map, serial_blas
from uqzoo.base.progress import SILENT, Progress
from uqzoo.predictive.mixture import Distribution, Parts

#: Builds the distribution of one chunk. It holds only that chunk's rows, so it is cheap to send.
type Recipe = Callable[[], Distribution]


@dataclass(frozen=True, eq=False)
class Chunked:
    """The distributions of `rows` rows, of which `recipe` builds at most `size` at a time."""

    recipe: Callable[[Array], Recipe]
    rows: int
    size: int
    executor: Executor | None = None
    progress: Progress = SILENT

    def __getstate__(self) -> Parcel:
        """The recipe may be a closure. An executor stays behind."""
        return Parcel(vars(replace(self, executor=None)))

    def __setstate__(self, state: Parcel) -> None:
        vars(self).update(state.content)

    def take(self, index: Array) -> Self:
        """Some of the rows."""
        return replace(self, recipe=lambda some: self.recipe(index[some]), rows=len(index))

    def then(self, change: Callable[[Distribution], Distribution]) -> Self:
        """The same rows, with each chunk's distribution changed."""
        return replace(self, recipe=lambda index: partial(_changed, change, self.recipe(index)))

    @cached_property
    def _whole(self) -> Distribution:
        return self.recipe(np.arange(self.rows))()

    def map(
        self, compute: Callable[..., Any], arguments: Callable[[Array], tuple] = lambda _: ()
    ) -> Iterator[Any]:
        """Call `compute(distribution, *arguments(rows))` for each chunk of rows."""
        indices = list(chunks(self.rows, self.size))
        if len(indices) == 1 and self.executor is None:
            with serial_blas():
                yield compute(self._whole, *arguments(indices[0]))
            return
        tasks = ((self.recipe(index), compute, arguments(index)) for index in indices)
        with self.progress.stage(f"predicting {self.rows:,} rows", len(indices)) as step:
            for result in executor_map(_run, tasks, self.executor):
                step()
                yield result

    def collect(self, compute: Callable[[Distribution], Array]) -> Array:
        """A result for each row."""
        return np.concatenate(list(self.map(compute)))

    def parts(self, measure: str) -> Parts:
        """The parts of the `"variance"` or the `"entropy"`."""
        pieces = list(self.map(lambda chunk: getattr(chunk, measure)()))
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def pointwise(self, method: Any, values: Array) -> Array:
        """A distribution's method, by name, or a function like one, at anything x rows."""
        table = values.reshape(int(np.prod(values.shape[:-1])), self.rows)

        def compute(chunk: Distribution, block: Array) -> Array:
            call = getattr(chunk, method) if isinstance(method, str) else partial(method, chunk)
            return np.array([call(row) for row in block]).reshape(block.shape)

        pieces = self.map(compute, lambda index: (table[:, index],))
        return np.concatenate(list(pieces), axis=1).reshape(values.shape)


def assemble(kind: Callable[[list[Distribution]], Any], recipes: Sequence[Recipe]) -> Distribution:
    """One distribution made of several."""
    return kind([recipe() for recipe in recipes])


def _changed(change: Callable[[Distribution], Distribution], recipe: Recipe) -> Distribution:
    return change(recipe())


def _run(task: tuple[Recipe, Callable[..., Any], tuple]) -> Any:
    recipe, compute, arguments = task
    with serial_blas():
        return compute(recipe(), *arguments)
