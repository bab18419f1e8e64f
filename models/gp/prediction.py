"""What a GP predicts, draw by draw."""

from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from uqzoo.base.arrays import (
    Array,
    Draws,
    chunks,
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
from uqzoo.models.gp import factor_cache, residual_variance
from uqzoo.models.gp.conditioning import Exact, Factorised, Features, Packed, Sparse
from uqzoo.models.gp.densities import JITTER
from uqzoo.models.gp.kernels import NamedKernel, OwnKernel, with_effects
from uqzoo.models.gp.neighbours import Nearest, search_of
from uqzoo.models.gp.state import State
from uqzoo.predictive.families import Components, Normal

MAX_JOINT_ROWS = 5000
#: Given their factorisations, up to so many rows are predicted sooner without starting threads.
_LIGHT_ROWS = 16
#: The new rows whose neighbours are held at once.
_SEARCHED_ROWS = 20_000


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

    def each(self, compute: Callable[[int], Array], *, light: bool = False) -> Array:
        """Stack a result for each draw on the second axis. Threads share all but `light` work."""
        # PyTensor, which evaluates a user's kernel, is not thread-safe.
        if light or isinstance(self.kernel, OwnKernel):
            return np.stack([compute(draw) for draw in range(count(self.draws))], axis=1)
        blocks = np.array_split(np.arange(count(self.draws)), 16)
        done = thread_map(lambda block: [compute(draw) for draw in block.tolist()], blocks)
        return np.stack([result for block in done for result in block], axis=1)

    def observed(self, f: Array, rows: Rows, draws: Draws) -> Components:
        """The distribution of y, from f as rows x draws, or rows x draws x latent functions."""
        if f.ndim == 3 and not self.data.n_logits:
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
        return np.full((len(rows), *np.shape(intercept)), value)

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

    def _shelf(self, purpose: Hashable) -> factor_cache.Shelf:
        """Where results are kept. A user's kernel may change between calls, and keeps nothing."""
        if isinstance(self.kernel, OwnKernel):
            return factor_cache.Shelf()
        return factor_cache.shelf(self.data, (purpose, *self.kernel.terms))

    def _factorised(self, draw: int) -> Factorised:
        given = self.given(draw)
        assert isinstance(given, Exact)
        return given.factorised()

    def _each_at(self, x: Array, finish: Callable[[int, Factorised, Array, Array], Array]) -> Array:
        """`each` of `finish(draw, its factorisation, the mean of f at x, and the variance)`."""
        shelf = self._shelf(factor_cache.fingerprint(self.draws))
        points = self.x if self.state.inducing is None else self.state.inducing

        def compute(draw: int) -> Array:
            factors = shelf.get(draw, partial(self._factorised, draw))
            return finish(draw, factors, *factors.at(self.kernels[draw], points, x))

        is_kept = len(shelf.entries) == count(self.draws)
        return self.each(compute, light=is_kept and len(x) <= _LIGHT_ROWS)

    def _from_neighbours(self, x: Array) -> Array:
        """The means and the variances of f, as 2 x draws x rows."""
        sets = self._search.nearest(x)

        def moments(draw: int) -> Array:
            given = self.given(draw)
            assert isinstance(given, Nearest)
            return np.array(given.at(x, sets))

        return self.each(moments, light=len(x) <= _LIGHT_ROWS)

    def components(self, rows: Rows) -> Components:
        """The predictive distribution of new rows, for each draw."""
        x = self.inputs(rows)
        if self.state.metric is None:
            means, variances = self._each_at(x, lambda _, __, *moments: np.array(moments))
        else:
            pieces = [self._from_neighbours(x[some]) for some in chunks(len(x), _SEARCHED_ROWS)]
            means, variances = np.concatenate(pieces, axis=2)
        means += [self.mean(rows, draw) for draw in range(len(means))]
        sd = np.sqrt(with_known_error(self.draws["noise_sd"], rows) ** 2 + self._jitter(x))
        return Normal(means.T, sd, variances.T)

    def _jitter(self, x: Array) -> Array:
        """Rows x draws: what an exact GP adds to the noise in training, and so in prediction."""
        if not self.state.is_exact:
            return np.zeros((len(x), len(self.kernels)))
        return JITTER * np.column_stack([kernel.diagonal(x) for kernel in self.kernels])

    def left_out(self, index: Array) -> Components:
        """The distribution of each of these training rows given all the others, for each draw."""
        shelf = self._shelf("left out")

        def moments(draw: int) -> Array:
            # One row costs as much as all. Callers thin the draws in different ways, so each
            # draw's result is kept under its own values.
            key = factor_cache.fingerprint(select(self.draws, slice(draw, draw + 1)))
            found = shelf.get(key, lambda: np.array(self.given(draw).left_out()))[:, index]
            found[1] -= self._imputation_variance(index, draw)
            return found

        residuals, variances = self.each(moments)
        noise = with_known_error(self.draws["noise_sd"], self.data.take(index)) ** 2
        noise = noise + self._jitter(self.x[index])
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
        f = values @ self.draws["f_raw"][draw] + self._means(rows, draw)
        return _Projection(features, x, values, f)

    def _means(self, rows: Rows, draw: int) -> Array:
        """The prior mean, with an axis for the latent functions."""
        mean = self.mean(rows, draw)
        return mean[:, None] if mean.ndim == 1 else mean

    @cached_property
    def _typical_rows(self) -> Array:
        return np.asarray(self.x[some_rows(len(self.x), 100)])

    def _typical_missed(self, features: Features) -> float:
        """The variance that the inducing points miss at a typical training row."""
        return float(features.missed(self._typical_rows, features(self._typical_rows)).mean())

    def _factorised(self, draw: int) -> Factorised:
        features = Features(self.kernels[draw], self.state.inducing_points)
        raw = self.draws["f_raw"][draw].copy()  # a view would keep every draw alive
        return Factorised(Packed(features.root), raw, None, self._typical_missed(features))

    def components(self, rows: Rows) -> Components:
        scores = even_scores(count(self.draws), self.draws["f_raw"].shape[2])

        def logits(draw: int, factors: Factorised, f: Array, missed: Array) -> Array:
            sd = residual_variance.excess_sd(missed, factors.typical_missed)
            return np.asarray(f + self._means(rows, draw) + sd[:, None] * scores[draw])

        return self.observed(self._each_at(self.inputs(rows), logits), rows, self.draws)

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
