"""Running several chains of NUTS on a log density."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.errors import SamplingError
from uqzoo.base.parallel import thread_map
from uqzoo.base.progress import Progress
from uqzoo.inference.chain import Chain
from uqzoo.inference.geometry import Whitened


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
        self, space: Whitened, starts: Sequence[Array], rng: np.random.Generator, action: str
    ) -> Chains:
        """One chain from each start. Each has its own seed, so cores do not affect the result."""
        jobs = list(zip(starts, rng.integers(2**63, size=len(starts)).tolist(), strict=True))
        stop = threading.Event()
        with self.progress.stage(action, len(jobs) * (self.tune + self.draws)) as step:
            try:
                done = thread_map(
                    lambda job: self._chain(space, *job, step, stop), jobs, self.cores
                )
            finally:
                stop.set()  # after Ctrl-C or a failure, the other chains end at once
        points, stats = zip(*done, strict=True)
        return Chains(np.array(points), {k: np.array([s[k] for s in stats]) for k in stats[0]})

    def _chain(
        self,
        space: Whitened,
        start: Array,
        seed: int,
        step: Callable[[], None],
        stop: threading.Event,
    ) -> tuple[Array, dict[str, Array]]:
        shown = 0
        chain = Chain(
            space.callback,
            start,
            draws=self.draws,
            tune=self.tune,
            seed=seed,
            maxdepth=self.max_depth,
            target_accept=self.target_accept,
        )

        def look() -> None:
            nonlocal shown
            while shown < chain.draws:
                step()
                shown += 1
            if stop.is_set():
                raise SamplingError("Sampling was stopped.")
            if (point := chain.failed_at) is not None:
                # A leap that overflows is a divergence. Any other error is raised anew, to be seen.
                with suppress(ArithmeticError, np.linalg.LinAlgError), np.errstate(all="ignore"):
                    space(point)

        try:
            return chain.wait(look)
        except SamplingError:
            raise
        except RuntimeError as error:
            raise SamplingError(
                f"NUTS failed: {str(error).splitlines()[0]}. Check that the priors suit the data's "
                "units, or try a simpler model."
            ) from error
