"""What a GP predicts, draw by draw."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple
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
from uqzoo.contract.group_means import GroupMeans
from uqzoo.data.rows import Data, Rows
from uqzoo.families.gaussian import with_known_error
from uqzoo.families.shared.base import Likelihood
from uqzoo.models.gp import residual_variance
from uqzoo.models.gp.conditioning import Exact, Features, Sparse
from uqzoo.models.gp.densities import JITTER
from uqzoo.models.gp.kernels import NamedKernel, OwnKernel, with_effects
from uqzoo.models.gp.neighbours import Nearest, search_of
from uqzoo.models.gp.state import State
from uqzoo.predictive.families import Components, Normal

MAX_JOINT_ROWS = 5000
_MOST_BYTES = 2e9
#: For each data set, `Marginal._left_out` by the values of the draw.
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
        self.state = State.read(data.state)
        self.kernels = kernel.for_draws(data, draws)
        self._integrates_effects = bool(data.schema.effects) and "effect" not in draws
        if self._integrates_effects:
            self.kernels = list(map(with_effects, self.kernels, draws["effect_sd"]))
        self.x = self.inputs(data)
        if self.state.metric is not None:
            self._search = search_of(data, self.x)

    def inputs(self, rows: Rows) -> Array:
        """What the kernels take."""
        x = self.kernel.inputs(self.data, rows.x)
        return np.hstack([x, rows.levels]) if self._integrates_effects else x

    def _imputation_variance(self, index: Array | slice, draw: int) -> Array:
        """What its missing inputs add to the variance of each of these training rows."""
        missing = self.data.missing[index][:, list(self.data.schema.incomplete)]
        if not self.data.schema.incomplete:
            return np.zeros(len(missing))
        return np.asarray(missing @ self.draws["gap_sd"][draw] ** 2)

    def each(self, compute: Callable[[int], Array]) -> Array:
        """Stack a result for each draw on the second axis."""
        blocks = np.array_split(np.arange(count(self.draws)), 16)
        cores = 1 if isinstance(self.kernel, OwnKernel) else None  # PyTensor is not thread-safe
        done = thread_map(lambda block: [compute(draw) for draw in block.tolist()], blocks, cores)
        return np.stack([result for block in done for result in block], axis=1)

    def observed(self, f: Array, rows: Rows, draws: Draws) -> Components:
        """The distribution of y, from f as rows x draws, or rows x draws x latent functions."""
        if f.ndim == 3 and not self.data.n_classes:
            f = f[..., 0]
        return self.likelihood.components(f, draws, rows)

    def mean(self, rows: Rows, draw: int) -> Array:
        """The prior mean."""
        intercept = self.draws["intercept"][draw] if "intercept" in self.draws else 0.0
        value = intercept
        if self._integrates_effects and (means := GroupMeans.read(self.data.state)):
            value = value + means.at(rows.levels) @ self.draws["effect_slope"][draw]
        if "slope" in self.draws:
            return np.asarray(
                value + (rows.x - self.data.schema.centre) @ self.draws["slope"][draw]
            )
        return np.broadcast_to(value, (len(rows), *np.shape(intercept)))

    def given(self, draw: int) -> Exact | Nearest:
        """The zero-mean part of f, given the data."""
        data = self.data
        noise = self.draws["noise_sd"][draw] ** 2 + data.error**2
        noise = noise + self._imputation_variance(slice(None), draw)
        residual = data.y - self.mean(data, draw)
        if self.state.metric is not None:
            return Nearest(*self.kernels[draw].arrays, self._search, residual, noise)
        if self.state.inducing is not None:
            return Sparse(self.kernels[draw], self.x, residual, noise, self.state.inducing)
        return Exact(self.kernels[draw], self.x, residual, noise)

    def components(self, rows: Rows) -> Components:
        """The predictive distribution of new rows, for each draw."""
        x = self.inputs(rows)

        def moments(draw: int) -> Array:
            mean, variance = self.given(draw).at(x)
            return np.array([self.mean(rows, draw) + mean, variance, self._jitter(x, draw)])

        means, variances, jitter = self.each(moments)
        sd = np.sqrt(with_known_error(self.draws["noise_sd"], rows) ** 2 + jitter.T)
        return Normal(means.T, sd, variances.T)

    def _jitter(self, x: Array, draw: int) -> Array:
        """The variance that an exact GP adds to the noise in training, and so in prediction too."""
        share = JITTER if self.state.is_exact else 0.0
        return np.asarray(self.kernels[draw].diagonal(x) * share)

    def _left_out(self, draw: int) -> Array:
        """Every row's residual and variance. Any one row costs as much, so they are remembered."""
        if isinstance(self.kernel, OwnKernel):
            return np.array(self.given(draw).left_out())
        known = _remembered.setdefault(self.data, {})
        values = [self.kernel.kinds, *(self.draws[name][draw] for name in sorted(self.draws))]
        key = np.concatenate(values, axis=None).tobytes()
        if key in known:
            return known[key]
        found = np.array(self.given(draw).left_out())
        if found.nbytes * len(known) < _MOST_BYTES:
            known[key] = found
        return found

    def left_out(self, index: Array) -> Components:
        """The distribution of each of these training rows given all the others, for each draw."""
        residuals, variances = self.each(lambda draw: self._left_out(draw)[:, index])
        variances -= self.each(lambda draw: self._imputation_variance(index, draw)[None])[0]
        jitter = self.each(lambda draw: self._jitter(self.x[index], draw))
        noise = with_known_error(self.draws["noise_sd"], self.data.take(index)) ** 2 + jitter
        noise = np.minimum(noise, variances.T)  # neighbours can fall a little short of it
        return Normal(self.data.y[index, None] - residuals.T, np.sqrt(noise), variances.T - noise)

    def jointly(self, rows: Rows, draw: int, size: int, rng: np.random.Generator) -> Array:
        """So many joint draws of f at these rows, for one draw of the hyperparameters."""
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
            variances = np.maximum(sd**2 - (values**2).sum(axis=1), 0)
            moments.append([values @ given.weights, np.sqrt(variances)])
        mean, sd = np.hstack(moments)
        if means := GroupMeans.read(self.data.state):
            mean = mean + means.design @ self.draws["effect_slope"][draw]
        return np.array([mean, sd])

    def jackknife(self, rows: Rows) -> tuple[Array, Array]:
        """Leaving a row out is the same as replacing it by its prediction from the others."""
        given = self.given(0)
        x = self.inputs(rows)
        residuals = given.left_out()[0]
        centre = self.mean(rows, 0) + given.at(x)[0]
        return residuals, centre[:, None] - given.smoother(x) * residuals


class _Projection(NamedTuple):
    """One draw of f, carried from the inducing points to some rows."""

    features: Features
    x: Array  # the rows' kernel inputs
    values: Array  # their features
    f: Array  # rows x latent functions, with the prior mean


class Latent(Marginal):
    """The posterior under any other likelihood, where each draw holds f at the inducing points."""

    def _projected(self, rows: Rows, draw: int) -> _Projection:
        features = Features(self.kernels[draw], self.state.inducing_points)
        x = self.inputs(rows)
        values = features(x)
        mean = self.mean(rows, draw)
        if mean.ndim == 1:
            mean = mean[:, None]
        return _Projection(features, x, values, values @ self.draws["f_raw"][draw] + mean)

    @cached_property
    def _typical_rows(self) -> Array:
        return np.asarray(self.x[some_rows(len(self.x), 100)])

    def _typical_missed(self, features: Features) -> float:
        """The variance that the inducing points miss at a typical training row."""
        return float(features.missed(self._typical_rows, features(self._typical_rows)).mean())

    def components(self, rows: Rows) -> Components:
        scores = even_scores(count(self.draws), self.draws["f_raw"].shape[2])

        def logits(draw: int) -> Array:
            features, x, values, known = self._projected(rows, draw)
            sd = residual_variance.excess_sd(
                features.missed(x, values), self._typical_missed(features)
            )
            return np.asarray(known + sd[:, None] * scores[draw])

        return self.observed(self.each(logits), rows, self.draws)

    def left_out(self, index: Array) -> Components:
        rows = self.data.take(index)
        return self.observed(self.each(lambda d: self._projected(rows, d).f), rows, self.draws)

    def jointly(self, rows: Rows, draw: int, size: int, rng: np.random.Generator) -> Array:
        features, x, values, known = self._projected(rows, draw)
        missed = residual_variance.excess_covariance(
            features.missed_jointly(x, values), self._typical_missed(features)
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
    """The distribution of y given each of `size` joint draws of f, and their hyperparameters.

    Each set of hyperparameters costs a factorisation, so several draws of f share one.
    """
    check_joint_rows(rows)
    most = 1000 if "f_raw" in draws else 100
    affordable = int(np.clip(2e11 / max(len(rows), 1) ** 3, 20, most))
    sets = min(size, affordable, count(draws))
    given = posterior(resample(draws, sets, rng))
    sizes = np.bincount(np.arange(size) % sets)
    f = np.concatenate([given.jointly(rows, d, sizes[d], rng) for d in range(sets)], axis=1)
    order = rng.permutation(size)
    chosen = select(given.draws, np.repeat(range(sets), sizes)[order])
    return given.observed(f[:, order], rows, chosen), chosen
