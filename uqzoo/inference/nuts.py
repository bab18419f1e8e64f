"""Running nutpie's NUTS on a log density."""

import ctypes
import threading
import timeit
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from uqzoo.arrays import Array
from uqzoo.errors import SamplingError
from uqzoo.inference.geometry import LogDensity
from uqzoo.parallel import thread_map
from uqzoo.progress import Progress

# nutpie's name for each statistic, and ArviZ's.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
    "logp": "lp",
}
#: Chains whose gradient takes fewer seconds than this would mostly queue for the GIL.
_WORTH_THREADS = 1.5e-4


class _ThreadState:
    """Keeps Python's state for nutpie's thread, which is otherwise made anew at every call.

    Making it maps and unmaps memory, which costs as much as a small gradient and stalls the other
    chains.
    """

    def __init__(self) -> None:
        self._held: dict[int, int] = {}

    def keep(self) -> None:
        if not self._held:
            self._held[threading.get_ident()] = ctypes.pythonapi.PyGILState_Ensure()

    def release(self) -> None:
        if (state := self._held.pop(threading.get_ident(), None)) is not None:
            ctypes.pythonapi.PyGILState_Release(state)


@dataclass(frozen=True)
class Chains:
    """Points, as chains x draws x coordinates, and statistics, as chains x draws."""

    points: Array
    stats: dict[str, Array]

    def then(self, later: "Chains") -> "Chains":
        """These chains, continued."""
        stats = {
            name: np.hstack([values, later.stats[name]]) for name, values in self.stats.items()
        }
        return Chains(np.hstack([self.points, later.points]), stats)


@dataclass(frozen=True, kw_only=True)
class Sampler:
    """The settings of a run."""

    draws: int
    tune: int
    max_depth: int
    target_accept: float
    cores: int | None
    progress: Progress

    def run(
        self, density: LogDensity, starts: Sequence[Array], rng: np.random.Generator, action: str
    ) -> Chains:
        """One chain from each start. Each has its own seed, so cores do not affect the result."""
        jobs = list(zip(starts, rng.integers(2**63, size=len(starts)).tolist(), strict=True))
        stop, faults = threading.Event(), list[Exception]()

        def guarded(point: Array) -> tuple[float, Array]:
            """An exception would make nutpie panic. A leap that overflows is a divergence."""
            try:
                with np.errstate(all="ignore"):
                    if not stop.is_set():
                        return density(point)
            except (ArithmeticError, np.linalg.LinAlgError):
                pass
            except Exception as error:
                faults.append(error)
                stop.set()
            return -np.inf, np.zeros_like(point)

        with self.progress.stage(action, len(jobs) * (self.tune + self.draws)) as step:
            try:
                cost = min(timeit.repeat(lambda: guarded(starts[0]), number=1, repeat=3))
                cores = self.cores or (1 if cost < _WORTH_THREADS else None)
                done = thread_map(lambda job: self._chain(guarded, *job, step, stop), jobs, cores)
            finally:
                stop.set()  # after Ctrl-C or a failure, the other chains end at once
                if faults:
                    raise faults[0]
        stats = {name: np.vstack([chain.stats[name] for chain in done]) for name in done[0].stats}
        return Chains(np.vstack([chain.points for chain in done]), stats)

    def _chain(
        self,
        density: LogDensity,
        start: Array,
        seed: int,
        step: Callable[[], None],
        stop: threading.Event,
    ) -> Chains:
        thread, remaining = _ThreadState(), self.tune + self.draws

        def record(point: Array) -> dict[str, Array]:
            nonlocal remaining
            step()
            remaining -= 1
            if remaining:
                thread.keep()
            else:
                thread.release()
            return {"point": np.array(point)}

        def begin(attempt: int) -> Array:  # nutpie refuses a start where a gradient is exactly zero
            return start + 1e-6 * np.random.default_rng(attempt).standard_normal(len(start))

        target = from_pyfunc(
            len(start),
            lambda: density,
            lambda *_: record,
            [np.dtype(float)],
            [(len(start),)],
            ["point"],
            make_initial_point_fn=begin,
        )
        try:
            running = nutpie.sample(
                target,
                draws=self.draws,
                tune=self.tune,
                chains=1,
                cores=1,
                seed=seed,
                maxdepth=self.max_depth,
                target_accept=self.target_accept,
                save_warmup=False,
                progress_bar=False,
                blocking=False,
            )
            trace = _wait(running, stop)
        except RuntimeError as error:
            raise SamplingError(
                f"NUTS failed: {str(error).splitlines()[0]}. Check that the priors suit the data's "
                "units, or try a simpler model."
            ) from error
        stats = {ours: trace["sample_stats"][theirs].values for theirs, ours in _STATS.items()}
        return Chains(trace["posterior"]["point"].values, stats)


def _wait(running: Any, stop: threading.Event) -> Any:
    while not stop.is_set():
        with suppress(TimeoutError):
            return running.wait(timeout=0.2)
    running.cancel()
    raise SamplingError("Sampling was stopped.")
