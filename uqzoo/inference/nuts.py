"""Running nutpie's NUTS on a log density."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
        stop = threading.Event()

        def guarded(point: Array) -> tuple[float, Array]:
            if stop.is_set():
                return -np.inf, np.zeros_like(point)  # an exception here makes nutpie panic
            with np.errstate(all="ignore"):  # a leap may overflow; NUTS counts it as a divergence
                return density(point)

        with self.progress.stage(action, len(jobs) * (self.tune + self.draws)) as step:
            try:
                done = thread_map(lambda job: self._chain(guarded, *job, step), jobs, self.cores)
            finally:
                stop.set()  # after Ctrl-C or a failure, the other chains end at their next step
        stats = {name: np.vstack([chain.stats[name] for chain in done]) for name in done[0].stats}
        return Chains(np.vstack([chain.points for chain in done]), stats)

    def _chain(
        self, density: LogDensity, start: Array, seed: int, step: Callable[[], None]
    ) -> Chains:
        def record(point: Array) -> dict[str, Array]:
            step()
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
            trace = nutpie.sample(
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
            ).wait()
        except RuntimeError as error:
            raise SamplingError(
                f"NUTS failed: {str(error).splitlines()[0]}. Check that the priors suit the data's "
                "units, or try a simpler model."
            ) from error
        stats = {ours: trace["sample_stats"][theirs].values for theirs, ours in _STATS.items()}
        return Chains(trace["posterior"]["point"].values, stats)
