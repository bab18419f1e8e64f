"""Running several chains of NUTS on a log density."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.errors import SamplingError
from uqzoo.base.parallel import thread_map
from uqzoo.base.progress import Progress
from uqzoo.inference.density.callback import Callback
from uqzoo.inference.optimisation import require_finite
from uqzoo.inference.reparameterisation.coupling_flow import CouplingFlow
from uqzoo.inference.reparameterisation.whitening import Reparameterised
from uqzoo.inference.samplers import fixed_metric_nuts
from uqzoo.inference.samplers.langevin_warmup import Warmer

#: Reports draws to the progress bar, by default one, and raises an error if the run should end.
type Tick = Callable[..., None]
#: The share of its draws at which a separate chain may diverge, and be kept.
_RARELY = 0.02


def stricter(target_accept: float) -> float:
    """The target for a run that is repeated because it diverged: a quarter of the rejections."""
    return 1 - (1 - target_accept) / 4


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
        self, space: Reparameterised, starts: Sequence[Array], rng: np.random.Generator, action: str
    ) -> Chains:
        """nutpie's NUTS, which adapts a step size and a diagonal mass matrix, from each start."""
        return self.in_parallel(partial(self._nutpie_chain, space), starts, rng, action)

    def run_fixed_metric(
        self, space: Reparameterised, starts: Sequence[Array], rng: np.random.Generator, action: str
    ) -> Chains:
        """NUTS in coordinates that are already whitened, so that only the step size is tuned.

        Trees stay shallow. Deeper ones reach where the density drops steeply, and the rejections
        there would shrink the step size everywhere.
        """
        size = len(starts[0])
        steps = np.full(size, min(1.3 * size**-0.25, 1.0))
        options = fixed_metric_nuts.Options(
            tune=self.tune,
            draws=self.draws,
            max_depth=min(self.max_depth, 3),
            target_accept=self.target_accept,
            trajectory_length=1.8 * space.largest_sd if isinstance(space, CouplingFlow) else np.inf,
        )

        def chain(start: Array, seed: int, tick: Tick) -> tuple[Array, dict[str, Array]]:
            chain_rng = np.random.default_rng(seed)
            return fixed_metric_nuts.run(space.callback, start, steps, options, chain_rng, tick)

        return self.in_parallel(chain, starts, rng, action)

    def run_separately(
        self,
        density: Callback,
        warm_up: Warmer,
        starts: Sequence[Array],
        rng: np.random.Generator,
    ) -> Chains:
        """NUTS where each chain first finds its own mode and metric.

        Most of `tune` is spent as rounds of `warm_up`. A chain that diverges is repeated with
        smaller steps, at most twice.
        """
        nuts_tune = math.ceil(self.tune / 7)
        rounds = self.tune - nuts_tune

        def chain(start: Array, seed: int, tick: Tick) -> tuple[Array, dict[str, Array]]:
            chain_rng = np.random.default_rng(seed)
            point, steps = warm_up(start, rounds, chain_rng, tick)
            require_finite(density(point)[0])
            steps = steps / 4
            options = fixed_metric_nuts.Options(
                tune=nuts_tune,
                draws=self.draws,
                max_depth=self.max_depth,
                target_accept=self.target_accept,
            )
            points, stats = fixed_metric_nuts.run(density, point, steps, options, chain_rng, tick)
            for _ in range(2):
                if stats["diverging"].mean() <= _RARELY:
                    break
                steps = steps / 2
                options = replace(options, target_accept=stricter(options.target_accept))
                points, stats = fixed_metric_nuts.run(
                    density, points[-1], steps, options, chain_rng, lambda: tick(0)
                )
            return points, stats

        return self.in_parallel(chain, starts, rng, "sampling")

    def in_parallel(
        self,
        chain: Callable[[Array, int, Tick], tuple[Array, dict[str, Array]]],
        starts: Sequence[Array],
        rng: np.random.Generator,
        action: str,
    ) -> Chains:
        """One chain from each start. Each has its own seed, so cores do not affect the result."""
        seeds = rng.integers(2**63, size=len(starts)).tolist()
        jobs = list(zip(starts, seeds, strict=True))
        stop = threading.Event()
        with self.progress.stage(action, len(jobs) * (self.tune + self.draws)) as step:

            def tick(done: int = 1) -> None:
                for _ in range(done):
                    step()
                if stop.is_set():
                    raise SamplingError("Sampling was stopped.")

            try:
                done = thread_map(lambda job: chain(*job, tick), jobs, self.cores)
            finally:
                stop.set()  # after Ctrl-C or a failure, the other chains end at once
        points, stats = zip(*done, strict=True)
        stacked = {name: np.array([each[name] for each in stats]) for name in stats[0]}
        return Chains(np.array(points), stacked)

    def _nutpie_chain(
        self,
        space: Reparameterised,
        start: Array,
        seed: int,
        tick: Tick,
    ) -> tuple[Array, dict[str, Array]]:
        # nutpie imports all of ArviZ, which would delay a first answer by seconds.
        from uqzoo.inference.samplers.nutpie_chain import Chain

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

        def poll() -> None:
            nonlocal shown
            fresh = chain.draws - shown
            shown += fresh
            tick(fresh)
            point = chain.failed_at
            if point is not None:
                # Compiled code swallows errors, so the call is repeated here for the user to see
                # its error. An overflow is only a divergence.
                with suppress(ArithmeticError, np.linalg.LinAlgError), np.errstate(all="ignore"):
                    space(point)

        try:
            return chain.wait(poll)
        except SamplingError:
            raise
        except RuntimeError as error:
            raise SamplingError(
                f"NUTS failed: {str(error).splitlines()[0]}. Check that the priors suit the data's "
                "units, or try a simpler model."
            ) from error
