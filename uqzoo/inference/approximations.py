"""Gaussian approximations to a posterior: Laplace's, and ADVI (Kucukelbir et al., 2017).

Both work on the density that is already compiled, in the coordinates that NUTS would use. `pm.fit`
and pymc-extras would compile the program again, which takes longer than the approximation itself,
and they cannot use those coordinates.

Draws from the approximation are weighted by their ratio to the posterior. Where Pareto k supports
those weights the draws are resampled by them, which corrects the approximation (Yao et al., 2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from uqzoo.base.arrays import Array
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import thread_map
from uqzoo.base.progress import Progress
from uqzoo.contract.plan import Plan
from uqzoo.inference.convergence import MAX_APPROXIMATION_K
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.optimisation import LogDensity, climb
from uqzoo.inference.psis import smooth
from uqzoo.inference.reparameterisation import whitening
from uqzoo.inference.reparameterisation.whitening import Reparameterised
from uqzoo.inference.samplers.nuts import Chains
from uqzoo.inference.sampling import Sample, reparameterise
from uqzoo.inference.settings import Settings

#: Laplace's method factorises a matrix of this many parameters squared.
MAX_LAPLACE = 2000
#: Up to this many parameters ADVI learns their correlations too.
MAX_FULL_RANK = 30
_MOST_ROUNDS = 40
_HALVINGS = 3


@dataclass(frozen=True)
class Gaussian:
    """The distribution of centre + root ε, for standard normal ε. A diagonal root is a vector."""

    centre: Array
    root: Array

    def place(self, noise: Array) -> Array:
        """The point for each row of `noise`."""
        return self.centre + (noise * self.root if self.root.ndim == 1 else noise @ self.root.T)

    def logpdf(self, points: Array) -> Array:
        """The normalised log density at each row of `points`."""
        offsets = points - self.centre
        if self.root.ndim == 1:
            noise = offsets / self.root
            log_volume = np.log(self.root).sum()
        else:
            noise = np.linalg.solve(self.root, offsets.T).T
            log_volume = np.linalg.slogdet(self.root)[1]
        return np.asarray(-0.5 * (noise**2 + np.log(2 * np.pi)).sum(axis=1) - log_volume)


def approximate(density: Density, plan: Plan, settings: Settings, progress: Progress) -> Sample:
    """Draws from the approximation that `settings.method` names.

    It is one Gaussian or, where the plan keeps its chains separate, an equal mixture of one for
    each chain. `log_ratios` belongs to the draws as they were before any resampling.
    """
    if settings.method == "laplace" and density.size > MAX_LAPLACE:
        raise InputError(
            f"{option('method', 'laplace')} takes at most {MAX_LAPLACE:,} parameters, and this "
            f"model has {density.size:,}. Use {option('method', 'advi')} or "
            f"{option('method', 'nuts')}."
        )
    space, starts = reparameterise(density, plan, settings, progress)
    with progress.stage(f"fitting the {settings.method} approximation"):
        parts = _fit(space, starts, plan, settings)
    shape = (len(starts), settings.draws or plan.draws)
    rng = settings.rng("approximation")
    noise = rng.standard_normal((*shape, len(starts[0])))
    points = np.vstack([parts[i % len(parts)].place(block) for i, block in enumerate(noise)])

    with progress.stage("weighing the approximation", len(points)) as step:

        def evaluate(point: Array) -> float:
            step()
            return _guarded(space, point)[0]

        logp = np.array(thread_map(evaluate, points, settings.cores))
    logq = logsumexp([part.logpdf(points) for part in parts], axis=0) - np.log(len(parts))
    kept = _resample(logp - logq, rng).reshape(shape)
    return Sample(space, Chains(points[kept], {"lp": logp[kept]}), (logp - logq).reshape(shape))


def _fit(
    space: Reparameterised, starts: Sequence[Array], plan: Plan, settings: Settings
) -> list[Gaussian]:
    size = len(starts[0])
    separate = plan.geometry == "separate"
    if separate:
        centres = list(starts)
    elif plan.geometry == "laplace":  # these coordinates are the Laplace approximation's own
        centres = [np.zeros(size)]
    else:
        centres = [np.mean(starts, axis=0)]

    def fit(job: tuple[Array, np.random.Generator]) -> Gaussian:
        centre, rng = job
        if settings.method == "advi" and separate:
            # Coordinates that are not whitened give no hint of the spread, so start narrow there.
            return advi(space, centre, spread=0.01, rate=0.02, steps=500, rng=rng)
        if settings.method == "advi":
            return advi(space, centre, spread=1.0, rate=0.05, steps=100, rng=rng)
        if plan.geometry == "laplace":
            return Gaussian(centre, np.ones(size))
        with np.errstate(all="ignore"):  # a line search may overflow, and then steps back
            _, mode = climb(space, centre, plan.climb)
            whitened = whitening.laplace(space, mode)
        return Gaussian(whitened.centre, whitened.root)

    jobs = zip(centres, settings.rng("advi").spawn(len(centres)), strict=True)
    return thread_map(fit, jobs, settings.cores)


def advi(
    density: LogDensity,
    centre: Array,
    spread: float,
    rate: float,
    steps: int,
    rng: np.random.Generator,
) -> Gaussian:
    """The Gaussian that maximises the evidence lower bound, by Adam, from N(centre, spread² I).

    It works in rounds of `steps`. A round that gains less than its standard error halves the
    `rate`, and the third such round ends the search. The result is the last round's average.
    """
    size = len(centre)
    # The places of the root's free entries below its diagonal. Mean-field ADVI has none.
    below = np.tril_indices(size if size <= MAX_FULL_RANK else 0, -1)
    state = np.concatenate([centre, np.full(size, np.log(spread)), np.zeros(len(below[0]))])
    momentum = np.zeros(len(state))
    mean_square = np.zeros(len(state))
    previous = -np.inf
    halvings = 0
    taken = 0
    for _ in range(_MOST_ROUNDS):
        bounds = []
        total = np.zeros(len(state))
        for _ in range(steps):
            bound, gradient = lower_bound(density, state, below, rng.standard_normal(size))
            if np.isfinite(bound):
                bounds.append(bound)
                taken += 1
                momentum += 0.1 * (gradient - momentum)
                mean_square += max(0.01, 1 / taken) * (gradient**2 - mean_square)
                # The 1 lets the steps die away where the approximation is exact.
                state = state + rate * momentum / (1 + np.sqrt(mean_square))
            total += state
        if not bounds:  # every draw met a density of zero: the start was too wide
            state[size : 2 * size] -= 1
            continue
        if np.mean(bounds) - previous <= np.std(bounds) / np.sqrt(len(bounds)) + 1e-3:
            rate /= 2
            halvings += 1
        previous = float(np.mean(bounds))
        if halvings == _HALVINGS:
            break
    return _unpack(total / steps, size, below)


def _unpack(state: Array, size: int, below: tuple[Array, ...]) -> Gaussian:
    """From the centre, the logs of the root's diagonal, and any entries below that."""
    root = np.exp(state[size : 2 * size])
    if len(below[0]):
        root = np.diag(root)
        root[below] = state[2 * size :] * root[below[0], below[0]]
    return Gaussian(state[:size], root)


def lower_bound(
    density: LogDensity, state: Array, below: tuple[Array, ...], noise: Array
) -> tuple[float, Array]:
    """The ELBO, up to a constant, and its gradient, from an antithetic pair of draws.

    The gradient leaves out the score term, whose mean is zero, so that it has no noise at all
    where the approximation is exact (Roeder, Wu and Duvenaud, 2017).
    """
    size = len(noise)
    q = _unpack(state, size, below)
    point, mirrored = q.place(np.array([noise, -noise]))
    ahead, gradient_ahead = _guarded(density, point)
    behind, gradient_behind = _guarded(density, mirrored)
    bound = (ahead + behind + noise @ noise) / 2 + state[size : 2 * size].sum()
    by_entropy = noise / q.root if q.root.ndim == 1 else np.linalg.solve(q.root.T, noise)
    by_offset = (gradient_ahead - gradient_behind) / 2 + by_entropy
    by_below = (by_offset * np.exp(state[size : 2 * size]))[below[0]] * noise[below[1]]
    by_diagonal = by_offset * (q.place(noise) - q.centre)
    return bound, np.concatenate([(gradient_ahead + gradient_behind) / 2, by_diagonal, by_below])


def _guarded(density: LogDensity, point: Array) -> tuple[float, Array]:
    """A Gaussian's tails can reach points where the density overflows. They count as zero."""
    with np.errstate(all="ignore"):
        value, gradient = density(point)
        sound = np.isfinite(value) and np.isfinite(gradient @ gradient)
    return (value, gradient) if sound else (-np.inf, np.zeros(len(point)))


def _resample(log_ratios: Array, rng: np.random.Generator) -> Array:
    """The draws to keep: all of them, unless their importance weights can be trusted.

    Systematic resampling repeats no draw when the weights are equal.
    """
    weights, k = smooth(np.maximum(log_ratios, -1e300)[None])
    if not k[0] <= MAX_APPROXIMATION_K:
        return np.arange(len(log_ratios))
    totals = np.cumsum(np.exp(weights[0]))
    positions = (np.arange(len(totals)) + rng.random()) / len(totals)
    return rng.permutation(np.searchsorted(totals, positions * totals[-1]))
