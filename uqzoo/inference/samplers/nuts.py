"""Running several chains of NUTS on a log density."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.errors import SamplingError
from uqzoo.base.parallel import thread_map
from uqzoo.base.progress import Progress
from uqzoo.inference.density.callback import Callback
from uqzoo.inference.reparameterisation.coupling_flow import Coupled
from uqzoo.inference.reparameterisation.whitening import Whitened, require_finite
from uqzoo.inference.samplers import fixed_metric_nuts, langevin_warmup
from uqzoo.inference.samplers.nutpie_chain import Chain

#: Counts the draws that were made, by default one, and raises an error if the run should end.
type Tick = Callable[..., None]
#: The share of its draws at which a separate chain may diverge, and be kept.
_RARE = 0.02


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
        return self._each(partial(self._chain, space), starts, rng, action)

    def glide(
        self, space: Whitened, starts: Sequence[Array], rng: np.random.Generator, action: str
    ) -> Chains:
        """The same in coordinates that need no more whitening, so that only the step is tuned.

        Trees stay shallow. Longer ones reach the posterior's walls, and shrink the step for all.
        """
        lengths = self.tune, self.draws, min(self.max_depth, 3)
        span = 1.8 * space.spread if isinstance(space, Coupled) else np.inf
        steps = np.full(len(starts[0]), min(1.3 * len(starts[0]) ** -0.25, 1.0))

        def chain(start: Array, seed: int, tick: Tick) -> tuple[Array, dict[str, Array]]:
            own = np.random.default_rng(seed)
            return fixed_metric_nuts.run(
                space.callback, start, steps, lengths, self.target_accept, own, tick, span
            )

        return self._each(chain, starts, rng, action)

    def scatter(
        self,
        density: Callback,
        sketch: Callback,
        late: Array,
        starts: Sequence[Array],
        rng: np.random.Generator,
    ) -> Chains:
        """The same where each chain finds its own mode and steps, on a `sketch` of the density.

        Most of `tune` is spent as rounds of Langevin steps, each of which costs about a draw. A
        chain that diverges is repeated with smaller steps, at most twice.
        """
        settle = -(-self.tune // 7)

        def chain(start: Array, seed: int, tick: Tick) -> tuple[Array, dict[str, Array]]:
            own = np.random.default_rng(seed)
            lengths = (settle, self.draws, self.max_depth)
            point, steps = langevin_warmup.warm_up(
                sketch, start, late, self.tune - settle, own, tick
            )
            require_finite(density(point)[0])
            steps = steps / 4
            accept = self.target_accept
            points, stats = fixed_metric_nuts.run(density, point, steps, lengths, accept, own, tick)
            for _ in range(2):
                if stats["diverging"].mean() <= _RARE:
                    break
                steps = steps / 2
                accept = 1 - (1 - accept) / 4
                points, stats = fixed_metric_nuts.run(
                    density, points[-1], steps, lengths, accept, own, lambda: tick(0)
                )
            return points, stats

        return self._each(chain, starts, rng, "sampling")

    def _each(
        self,
        chain: Callable[[Array, int, Tick], tuple[Array, dict[str, Array]]],
        starts: Sequence[Array],
        rng: np.random.Generator,
        action: str,
    ) -> Chains:
        jobs = list(zip(starts, rng.integers(2**63, size=len(starts)).tolist(), strict=True))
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
        return Chains(np.array(points), {k: np.array([s[k] for s in stats]) for k in stats[0]})

    def _chain(
        self,
        space: Whitened,
        start: Array,
        seed: int,
        tick: Tick,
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
            fresh = chain.draws - shown
            shown += fresh
            tick(fresh)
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
