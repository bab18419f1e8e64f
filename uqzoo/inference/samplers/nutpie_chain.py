"""One chain of nutpie's NUTS, on a callback. No other file uses nutpie's private interface."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import nutpie
import pyarrow
from nutpie import _lib
from nutpie.sample import CompiledModel

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, floats, inner, integers, vector
from uqzoo.native.elementary import kernel
from uqzoo.native.jit import c_address

# nutpie's name for each statistic, and ArviZ's.
#: By nutpie's name for each statistic, ArviZ's.
STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
    "logp": "lp",
}
#: The entries of the counts that Python and the compiled code share.
_DRAWS, _STOP, _FAILURES = range(3)


class Chain:
    """A run that goes on in the background. `options` are those of `nutpie.sample`."""

    def __init__(self, density: Callback, start: Array, **options: Any) -> None:
        self._counts = np.zeros(3, np.int64)
        self._failed_at = np.zeros(len(start))
        guarded = Callback(_guarded, density, self._counts, self._failed_at)
        self._running = nutpie.sample(
            _Target(dims={}, density=guarded, start=start),
            chains=1,
            cores=1,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
            **options,
        )

    @property
    def draws(self) -> int:
        """The draws so far, with those of tuning."""
        return int(self._counts[_DRAWS])

    @property
    def failed_at(self) -> Array | None:
        """The latest point, if any, at which the density raised an error or was NaN."""
        return self._failed_at.copy() if self._counts[_FAILURES] else None

    def wait(self, meanwhile: Callable[[], None]) -> tuple[Array, dict[str, Array]]:
        """The points and statistics after tuning. An error from `meanwhile` ends the run."""
        result = None
        try:
            while result is None:
                try:
                    with suppress(TimeoutError):
                        result = self._running.wait(timeout=0.2)
                finally:
                    meanwhile()
        finally:
            self._counts[_STOP] = 1
            with suppress(ValueError, RuntimeError):  # it has ended by itself
                self._running.cancel()
        points, stats = (pyarrow.record_batch(batches[0]) for batches in result.get_arrow_trace())
        kept = ~stats["tuning"].to_numpy(zero_copy_only=False)
        positions = points["point"].flatten().to_numpy().reshape(len(kept), -1)
        named = {
            ours: stats[theirs].to_numpy(zero_copy_only=False)[kept]
            for theirs, ours in STATS.items()
        }
        return positions[kept], named


@dataclass(frozen=True)
class _Target(CompiledModel):
    """What `nutpie.compile_pymc_model` returns, for code that is already compiled."""

    density: Callback
    start: Array

    @property
    def n_dim(self) -> int:
        return len(self.start)

    def _begin(self, attempt: int) -> Array:
        """nutpie refuses a start where a gradient is exactly zero."""
        return self.start + 1e-6 * np.random.default_rng(attempt).standard_normal(self.n_dim)

    def _make_sampler(self, settings: Any, _: Any, cores: int, *rest: Any) -> Any:
        size = self.n_dim
        table = self.density.table
        sizes = dict[str, int]()
        logp = c_address(_logp, (numba.intp,) * 5)
        record = c_address(_record, (numba.intp,) * 5)
        model = _lib.PyMcModel(
            _lib.LogpFunc(logp, table, self),
            _lib.ExpandFunc(size, size, record, table, self),
            _lib.PyVariable.new_variables(["point"], ["float64"], [(size,)], sizes, {}),
            size,
            sizes,
            {},
            self._begin,
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, *rest)


@kernel
def _guarded(at: int, gradient_at: int, table: int) -> float:
    """The density, or -inf where it or its gradient is not finite, and after a stop."""
    counts = integers(table, 1)
    failed_at = vector(table, 2)
    point = floats(at, len(failed_at))
    gradient = floats(gradient_at, len(failed_at))
    if counts[_STOP]:
        return -np.inf
    value = inner(table, point, gradient)
    if np.isnan(value):
        for i in range(len(point)):
            failed_at[i] = point[i]
        counts[_FAILURES] += 1
    for slope in gradient:
        if not np.isfinite(slope):
            return -np.inf
    return value


@kernel
def _logp(size: int, at: int, gradient_at: int, value_at: int, table: int) -> int:
    """nutpie takes a positive result as a divergence."""
    value = floats(value_at, 1)
    value[0] = _guarded(at, gradient_at, table)
    return 0 if np.isfinite(value[0]) else 1


@kernel
def _record(size: int, same_size: int, at: int, draw_at: int, table: int) -> int:
    """Copy a draw for nutpie to store, and count it."""
    point = floats(at, size)
    draw = floats(draw_at, size)
    for i in range(size):
        draw[i] = point[i]
    integers(table, 1)[_DRAWS] += 1
    return 0
