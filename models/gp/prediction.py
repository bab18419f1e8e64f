"""What a GP predicts, draw by draw."""

from collections.abc import Callable
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from uqzoo.base.arrays import (
    Array,
    Draws,
    correlated_normal,
    count,
    even_scores,
    resample,
    select,
    some_rows,
)
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import thread_map
from uqzoo.data.rows import Data, Rows
from uqzoo.families.base import Likelihood
from uqzoo.families.gaussian import with_known_error
from uqzoo.models.gp import residual_variance
from uqzoo.models.gp.conditioning import Exact, Features, Sparse
from uqzoo.models.gp.densities import JITTER
from uqzoo.models.gp.kernels import NamedKernel, OwnKernel, with_effects
from uqzoo.models.gp.neighbours import Nearest, search_of
from uqzoo.predictive.families import Components, Normal

MAX_JOINT_ROWS = 5000
_MOST_BYTES = 2e9
_remembered: WeakKeyDictionary[Data, dict[bytes, Array]] = WeakKeyDictionary()


class Marginal:
    """The posterior of a GP regression, given each draw of its hyperparameters."""

    def __init__(
        self, kernel: NamedKernel | OwnKernel, likelihood: Likelihood, data: Data, draws: Draws
    ) -> None:
        self.kernel = kernel
        self.likelihood = likelihood
        self.data = data
        self.draws = draws
        self.kernels = kernel.for_draws(data, draws)
        self._pooled = bool(data.schema.effects) and "effect" not in draws
        if self._pooled:
            self.kernels = list(map(with_effects, self.kernels, draws["effect_sd"]))
        self.x = self.inputs(data)
        if "metric" in data.state:
            self._search = search_of(data, self.x)

    def inputs(self, rows: Rows) -> Array:
        """What the kernels take."""
        x = self.kernel.inputs(self.data, rows.x)
        return np.hstack([x, rows.levels]) if self._pooled else x

    def _gap_variance(self, index: Array | slice, draw: int) -> Array:
        gaps = self.data.missing[index][:, list(self.data.schema.incomplete)]
        return np.asarray(gaps @ (self.draws["gap_sd"][draw] ** 2 if gaps.shape[1] else []))

    def each(self, compute: Callable[[int], Array]) -> Array:
        """Stack a result for each draw on the second axis."""
        blocks = np.array_split(np.arange(count(self.draws)), 16)
        cores = 1 if isinstance(self.kernel, OwnKernel) else None
        done = thread_map(lambda block: [compute(draw) for draw in block.tolist()], blocks, cores)
        return np.stack([result for block in done for result in block], axis=1)

    def observed(self, f: Array, rows: Rows, draws: Draws) -> Components:
        """The distribution of y, from f as rows x draws, or rows x draws x latent functions."""
        f = f if self.data.n_classes or f.ndim == 2 else f[..., 0]
        return self.likelihood.components(f, draws, rows)

    def mean(self, rows: Rows, draw: int) -> Array:
        """The prior mean."""
        value = self.draws["intercept"][draw] if "intercept" in self.draws else 0.0
        if "slope" in self.draws:
            return np.asarray(
                value + (rows.x - self.data.schema.centre) @ self.draws["slope"][draw]
            )
        return np.broadcast_to(value, (len(rows), *np.shape(value)))

    def given(self, draw: int) -> Exact | Nearest:
        """The zero-mean part of f, given the data."""
        data = self.data
        noise = (
            self.draws["noise_sd"][draw] ** 2 + data.error**2 + self._gap_variance(np.s_[:], draw)
        )
        residual = data.y - self.mean(data, draw)
        if "metric" in data.state:
            return Nearest(*self.kernels[draw].arrays, self._search, residual, noise)
        arguments = self.kernels[draw], self.x, residual, noise
        return Sparse(*arguments, data.state["inducing"]) if data.state else Exact(*arguments)

    def components(self, rows: Rows) -> Components:
        x = self.inputs(rows)

        def moments(draw: int) -> Array:
            mean, variance = self.given(draw).at(x)
            return np.array([self.mean(rows, draw) + mean, variance, self._jitter(x, draw)])

        means, variances, jitter = self.each(moments)
        sd = np.sqrt(with_known_error(self.draws["noise_sd"], rows) ** 2 + jitter.T)
        return Normal(means.T, sd, variances.T)

    def _jitter(self, x: Array, draw: int) -> Array:
        """The variance that an exact GP adds to the noise in training, and so in prediction too."""
        return np.asarray(self.kernels[draw].diagonal(x) * (0.0 if self.data.state else JITTER))

    def _left_out(self, draw: int) -> Array:
        """Every row's residual and variance. Any one row costs as much, so they are remembered."""
        if isinstance(self.kernel, OwnKernel):
            return np.array(self.given(draw).left_out())
        known = _remembered.setdefault(self.data, {})
        rows = len(self.data)
        values = [self.kernel.kinds, *(self.draws[name][draw] for name in sorted(self.draws))]
        if (key := np.concatenate(values, axis=None).tobytes()) in known:
            return known[key]
        found = np.array(self.given(draw).left_out())
        if 16 * rows * len(known) < _MOST_BYTES:
            known[key] = found
        return found

    def left_out(self, index: Array) -> Components:
        residuals, variances = self.each(lambda draw: self._left_out(draw)[:, index])
        variances -= self.each(lambda draw: self._gap_variance(index, draw)[None])[0]
        jitter = self.each(lambda draw: self._jitter(self.x[index], draw))
        noise = with_known_error(self.draws["noise_sd"], self.data.take(index)) ** 2 + jitter
        noise = np.minimum(noise, variances.T)  # neighbours can fall a little short of it
        return Normal(self.data.y[index, None] - residuals.T, np.sqrt(noise), variances.T - noise)

    def jointly(self, rows: Rows, draw: int, size: int, rng: np.random.Generator) -> Array:
        mean, covariance = self.given(draw).jointly(self.inputs(rows))
        return (self.mean(rows, draw) + mean)[:, None] + correlated_normal(covariance, size, rng)

    def effects(self, draw: int) -> Array:
        """The mean and the sd of each level's effect, given the data."""
        given = self.given(draw)
        moments = []
        assert isinstance(given, Exact)
        for sd, codes, sizes in zip(
            self.draws["effect_sd"][draw], self.data.levels.T, self.data.sizes, strict=True
        ):
            values = np.zeros((len(sizes), len(codes)))
            np.add.at(values, codes, sd**2 * given.features.root)
            left = np.maximum(sd**2 - (values**2).sum(axis=1), 0)
            moments.append([values @ given.weights, np.sqrt(left)])
        return np.hstack(moments)

    def jackknife(self, rows: Rows) -> tuple[Array, Array]:
        """Leaving a row out is the same as replacing it by its prediction from the others."""
        given = self.given(0)
        x = self.inputs(rows)
        residuals = given.left_out()[0]
        centre = self.mean(rows, 0) + given.at(x)[0]
        return residuals, centre[:, None] - given.smoother(x) * residuals


class Latent(Marginal):
    """The same under any other likelihood, where each draw also holds f at the inducing points."""

    def _logits(self, rows: Rows, draw: int) -> tuple[Features, Array, Array, Array]:
        features = Features(self.kernels[draw], self.data.state["inducing"])
        x = self.inputs(rows)
        values = features(x)
        mean = self.mean(rows, draw)
        logits = values @ self.draws["f_raw"][draw] + (mean if mean.ndim == 2 else mean[:, None])
        return features, x, values, logits

    @cached_property
    def _probes(self) -> Array:
        return np.asarray(self.x[some_rows(len(self.x), 100)])

    def _typical(self, features: Features) -> float:
        return float(features.missed(self._probes, features(self._probes)).mean())

    def components(self, rows: Rows) -> Components:
        scores = even_scores(count(self.draws), self.draws["f_raw"].shape[2])

        def logits(draw: int) -> Array:
            features, x, values, known = self._logits(rows, draw)
            sd = residual_variance.excess_sd(features.missed(x, values), self._typical(features))
            return np.asarray(known + sd[:, None] * scores[draw])

        return self.observed(self.each(logits), rows, self.draws)

    def left_out(self, index: Array) -> Components:
        rows = self.data.take(index)
        return self.observed(self.each(lambda d: self._logits(rows, d)[3]), rows, self.draws)

    def jointly(self, rows: Rows, draw: int, size: int, rng: np.random.Generator) -> Array:
        features, x, values, known = self._logits(rows, draw)
        missed = residual_variance.excess_covariance(
            features.missed_jointly(x, values), self._typical(features)
        )
        extra = correlated_normal(missed, size * known.shape[1], rng)
        shape = (len(rows), size, known.shape[1])
        return np.asarray(known[:, None] + extra.reshape(shape))


def check_joint_rows(rows: Rows) -> None:
    """Refuse a joint covariance that would not fit in time or memory."""
    if len(rows) > MAX_JOINT_ROWS:
        raise InputError(
            f"Joint draws take at most {MAX_JOINT_ROWS:,} rows, not {len(rows):,}. Use fewer."
        )


def joint_parts(
    posterior: Callable[[Draws], Marginal],
    draws: Draws,
    rows: Rows,
    size: int,
    rng: np.random.Generator,
) -> tuple[Components, Draws]:
    """Given joint draws of f. Each set of hyperparameters costs a factorisation, so draws share."""
    check_joint_rows(rows)
    affordable = int(np.clip(2e11 / max(len(rows), 1) ** 3, 20, 1000 if "f_raw" in draws else 100))
    sets = min(size, affordable, count(draws))
    given = posterior(resample(draws, sets, rng))
    sizes = np.bincount(np.arange(size) % sets)
    f = np.concatenate([given.jointly(rows, d, sizes[d], rng) for d in range(sets)], axis=1)
    order = rng.permutation(size)
    chosen = select(given.draws, np.repeat(range(sets), sizes)[order])
    return given.observed(f[:, order], rows, chosen), chosen
