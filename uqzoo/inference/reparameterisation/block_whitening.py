"""Whitening blocks of coefficients given their amplitudes.

A block is w = a u, with u standard normal. Neither u nor w is easy to sample: the data fix some
directions of w and leave others to the prior, and which are which changes with a.

Let the log likelihood be nearly bᵀw - wᵀHw/2. Take the blocks in order, with the later ones
integrated out of H, and turn each to the eigenvectors Q of its own part, with eigenvalues λ. Given
a and the earlier blocks, Qᵀw is then nearly Gaussian with the diagonal precision D = λ + 1/a² and a
mean m that is linear in the earlier blocks. The sampler's coordinates are v = √D (Qᵀw - m).

The map is triangular, so its Jacobian is known, and it costs a few products of a matrix and a
vector. H and b come from short pilot runs. They affect efficiency alone.

A row has one level of an effect, so that effect's own part of H is diagonal. A large one comes
last, needs no turning, and costs its levels times the other coefficients.
"""

from itertools import pairwise

import numpy as np
from scipy import linalg

from uqzoo.base.arrays import Array, spread_out
from uqzoo.base.parallel import thread_map
from uqzoo.contract.plan import Plan
from uqzoo.inference.density.callback import Callback, floats, inner, integers, matrix, vector
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.reparameterisation import whitening
from uqzoo.inference.reparameterisation.whitening import Plain
from uqzoo.native.elementary import kernel

_STEP = 1e-6
#: The largest effect is diagonal beyond this many coefficients, and the others beyond these in all.
_FEW_LEVELS = 100
_DENSE_LEVELS = 600
#: A block's coordinates in the program's point, and that of its log amplitude, if that is free.
type Block = tuple[Array, int | None]


def _blocks(density: Density, plan: Plan) -> tuple[list[Block], list[Block]]:
    """The dense blocks, and the diagonal ones with the largest first."""
    everything = np.arange(density.size)
    where = density.where
    dense = [(everything[where[n]], where[a].start if a in where else None) for n, a in plan.blocks]
    if not plan.effect_sizes:
        return dense, []
    members = np.split(everything[where["effect_raw"]], np.cumsum(plan.effect_sizes)[:-1])
    sds = everything[where["effect_sd"]].tolist() if "effect_sd" in where else [None] * len(members)
    pools = sorted(zip(members, sds, strict=True), key=lambda block: len(block[0]))
    small = np.cumsum([len(block[0]) for block in pools]) <= _DENSE_LEVELS
    small[-1] &= len(pools[-1][0]) <= _FEW_LEVELS
    return pools[: small.sum()] + dense, pools[small.sum() :][::-1]


class Layout:
    """Where a program keeps its blocks, their log amplitudes, and the rest.

    Amplitudes are relative to those at `start`, and the rest is whitened by its curvature there, so
    that the coefficients ω are all of moderate size. They are the dense blocks' w, up to `blocked`,
    the rest, up to `dense`, and then the diagonal blocks' w.
    """

    def __init__(self, density: Density, plan: Plan, start: Array) -> None:
        self.density = density
        first, last = _blocks(density, plan)
        self.amplitudes = np.array([at for _, at in first + last if at is not None], int)
        taken = np.concatenate([*(members for members, _ in first + last), self.amplitudes])
        self.rest = np.setdiff1d(np.arange(density.size), taken)
        blocks = [*first, (self.rest, None), *last]
        self.free = np.array([at is not None for _, at in blocks])
        self.order = np.concatenate([members for members, _ in blocks])
        self.bounds = np.cumsum([0, *(len(members) for members, _ in blocks)])
        self.origin = start[self.amplitudes]
        self.rest_block = len(first)
        self.blocked, self.dense = map(int, self.bounds[len(first) : len(first) + 2])
        self._own = slice(self.blocked, self.dense)

        def rest_alone(values: Array) -> tuple[float, Array]:
            point = start.copy()
            point[self.rest] = values
            value, gradient = density(point)
            return value, gradient[self.rest]

        self.centre = start[self.rest]
        self.root = np.eye(len(self.rest))
        if len(self.rest):
            space = whitening.laplace(Plain(rest_alone), start[self.rest])
            self.centre = space.centre
            self.root = space.root

    def spread(self, logs: Array) -> Array:
        """The log amplitude of every block, from the free ones."""
        result = np.zeros(len(self.free))
        result[self.free] = logs
        return result

    def point(self, raw: Array, logs: Array) -> Array:
        """The program's point, from each block's u and then the whitened rest."""
        point = np.empty(self.density.size)
        point[self.order] = raw
        point[self.amplitudes] = self.origin + logs
        point[self.rest] = self.centre + self.root @ raw[self._own]
        return point

    def pull(self, gradient: Array) -> Array:
        """The gradient for `raw`, from the program's."""
        result = gradient[self.order]
        result[self._own] = gradient[self.rest] @ self.root
        return result

    def split(self, point: Array) -> tuple[Array, Array]:
        """ω and the free log amplitudes."""
        logs = point[self.amplitudes] - self.origin
        raw = point[self.order]
        raw[self._own] = np.linalg.solve(self.root, point[self.rest] - self.centre)
        return raw * np.repeat(np.exp(self.spread(logs)), np.diff(self.bounds)), logs

    def likelihood(self, omega: Array) -> tuple[float, Array]:
        """The log density without the blocks' priors, which does not depend on the amplitudes."""
        value, gradient = self.density(self.point(omega, 0 * self.origin))
        blocks = omega.copy()
        blocks[self._own] = 0.0
        return value + blocks @ blocks / 2, self.pull(gradient) + blocks


class BlockWhitened:
    """The density over v and the log amplitudes, for a quadratic fitted about `points`.

    `precision` is an earlier one's estimate for ω.
    """

    def __init__(
        self,
        layout: Layout,
        points: Array,
        cores: int | None = None,
        precision: Array | None = None,
    ) -> None:
        self.layout = layout
        size = len(layout.order)
        dense = layout.dense
        rest = layout.rest_block
        omegas, logs = map(np.array, zip(*map(layout.split, points), strict=True))
        some = omegas[spread_out(len(omegas), 8 if dense < 300 else 4)]
        values = np.zeros(size)
        offsets = np.zeros(size)
        table = np.zeros((size, dense))
        hessian, table[dense:] = _hessian(
            layout, some, np.eye(dense) if precision is None else precision, cores
        )
        values[dense:] = _diagonal(layout, some)
        # Large effects are not coupled to each other, so only one may make up for the intercept.
        table[layout.bounds[min(rest + 2, len(layout.bounds) - 1)] :] = 0.0
        typical = np.exp(layout.spread(np.median(logs, axis=0)))
        bounds = layout.bounds
        priors = np.repeat(
            np.where(np.arange(len(typical)) == rest, 1e-3, typical**-2), np.diff(bounds)
        )
        self.precision = hessian + np.diag(priors[:dense])
        table[dense:] = _tamed(table[dense:], (values + priors)[dense:], self.precision)
        slope = np.mean([layout.likelihood(omega)[1] for omega in omegas], axis=0)
        omega = omegas.mean(axis=0)
        linear = slope[:dense] + hessian @ omega[:dense] + omega @ table
        offsets[dense:] = (slope + values * omega + table @ omega[:dense])[dense:]
        scaled = table[dense:].T / (values + priors)[dense:]
        hessian = hessian - scaled @ table[dense:]
        linear = linear - scaled @ offsets[dense:]
        for block in reversed(range(rest + 1)):
            start = bounds[block]
            own = slice(bounds[block], bounds[block + 1])
            eigenvalues, vectors = np.linalg.eigh(hessian[own, own])
            is_rest = block == rest
            values[own] = np.maximum(eigenvalues, 0.05 if is_rest else 0.0)
            offsets[own] = linear[own] @ vectors
            coupling = vectors.T @ hessian[own, :start]
            table[own, :start] = coupling
            table[own, own] = vectors.T
            scaled = coupling.T / (values[own] + (0 if is_rest else typical[block] ** -2))
            hessian[:start, :start] -= scaled @ coupling
            linear[:start] -= scaled @ offsets[own]
        # Row j of the table holds its coupling to the earlier blocks, and then its eigenvector.
        self._arrays = bounds, values, offsets, table
        self._constant = float(np.linalg.slogdet(layout.root)[1])
        self.callback = Callback(
            _whitened,
            layout.density.callback,
            *self._arrays,
            *(layout.order, layout.amplitudes, np.flatnonzero(layout.free)),
            *(layout.origin, layout.centre, layout.root, np.array([self._constant])),
            np.array([rest]),
        )

    def forward(self, v: Array) -> tuple[Array, float]:
        size = len(self.layout.order)
        logs = self.layout.spread(v[size:])
        raw, _, _, log_jacobian = _colour(
            np.array(v[:size]), logs, *self._arrays, self.layout.rest_block
        )
        return self.layout.point(raw, v[size:]), log_jacobian + self._constant

    def __call__(self, v: Array) -> tuple[float, Array]:
        return self.callback(v)

    def backward(self, point: Array) -> Array:
        """The coordinates of a program's point."""
        omega, logs = self.layout.split(point)
        bounds, values, offsets, table = self._arrays
        priors = np.exp(-2 * self.layout.spread(logs))
        priors[self.layout.rest_block] = 0.0
        dense = self.layout.dense
        v = np.empty(len(omega))
        for prior, start, end in zip(priors, bounds[:-1], bounds[1:], strict=True):
            own = slice(start, end)
            precision = values[start:end] + prior
            mean = (offsets[own] - table[own, :start] @ omega[: min(start, dense)]) / precision
            along = omega[own] if end > dense else table[own, own] @ omega[own]
            v[own] = np.sqrt(precision) * (along - mean)
        return np.concatenate([v, logs])


def _hessian(
    layout: Layout, omegas: Array, precision: Array, cores: int | None
) -> tuple[Array, Array]:
    """The dense part's mean curvature, clipped to be positive semi-definite, and its coupling.

    Differences are taken along the axes of `precision`. Along ω's own, the error of a sharp
    direction would swamp a flat one, such as that in which δ and an intercept trade off.
    """
    scales = np.sqrt(np.diag(precision))
    values, vectors = np.linalg.eigh(precision / np.outer(scales, scales))
    spreads = np.sqrt(np.maximum(values, 1e-14))
    root = vectors / spreads / scales[:, None]
    inverse = vectors * spreads * scales[:, None]

    def at(omega: Array) -> Array:
        base = layout.likelihood(omega)[1]
        rest = (0, len(omega) - len(root))
        changes = [
            base - layout.likelihood(omega + _STEP * np.pad(axis, rest))[1] for axis in root.T
        ]
        return np.nan_to_num(
            np.reshape(changes, (len(root), len(omega))) / _STEP, posinf=0, neginf=0
        )

    changes = np.mean(thread_map(at, omegas, cores), axis=0)
    whitened = changes[:, : len(root)] @ root
    values, vectors = np.linalg.eigh((whitened + whitened.T) / 2)
    factor = inverse @ vectors * np.sqrt(np.maximum(values, 0))
    return factor @ factor.T, (inverse @ changes[:, len(root) :]).T


def _tamed(coupling: Array, diagonal: Array, precision: Array) -> Array:
    """The coupling, weakened wherever it would make a saddle, as it can far from the posterior."""
    if not coupling.size:
        return coupling
    shares, axes = linalg.eigh(coupling.T / diagonal @ coupling, precision)
    return np.asarray(coupling @ (axes / np.where(shares < 1, 1, 2 * shares)) @ axes.T @ precision)


def _diagonal(layout: Layout, omegas: Array) -> Array:
    """The diagonal blocks' mean curvature. A block's levels all move at once, by random signs."""
    total = np.zeros(len(layout.order))
    rng = np.random.default_rng(0)
    for start, end in pairwise(layout.bounds[layout.rest_block + 1 :]):
        for omega in np.repeat(omegas, 2, axis=0):
            step = np.zeros(len(omega))
            step[start:end] = rng.choice([-_STEP, _STEP], end - start)
            total += step * (layout.likelihood(omega)[1] - layout.likelihood(omega + step)[1])
    curvature = total[layout.dense :] / (2 * len(omegas) * _STEP**2)
    return np.maximum(np.nan_to_num(curvature, posinf=0), 0)


@kernel
def _colour(
    v: Array, logs: Array, bounds: Array, values: Array, offsets: Array, table: Array, rest: int
) -> tuple[Array, Array, Array, float]:
    omega = np.zeros(len(v))
    raw = np.empty(len(v))
    means = np.empty(len(v))
    precisions = np.empty(len(v))
    log_jacobian = 0.0
    for block in range(len(logs)):
        start = bounds[block]
        end = bounds[block + 1]
        amplitude = np.exp(logs[block])
        own = omega[start:end]
        prior = np.exp(-2 * logs[block]) if block != rest else 0.0
        for j in range(start, end):
            row = table[j]
            vector = table[j, start:end]
            total = offsets[j]
            for i in range(min(start, len(row))):
                total -= row[i] * omega[i]
            precisions[j] = values[j] + prior
            means[j] = total / precisions[j]
            along = means[j] + v[j] / np.sqrt(precisions[j])
            for i in range(len(vector)):
                own[i] += along * vector[i]
            if block > rest:
                omega[j] = along
            log_jacobian -= np.log(precisions[j]) / 2 + logs[block]
        for j in range(start, end):
            raw[j] = omega[j] / amplitude
    return raw, means, precisions, log_jacobian


@kernel
def _pull_back(
    by_raw: Array,
    v: Array,
    logs: Array,
    raw: Array,
    means: Array,
    precisions: Array,
    bounds: Array,
    table: Array,
) -> tuple[Array, Array]:
    by_omega = np.zeros(len(v))
    by_v = np.empty(len(v))
    by_log = np.zeros(len(logs))
    for block in range(len(logs) - 1, -1, -1):
        start = bounds[block]
        end = bounds[block + 1]
        amplitude = np.exp(logs[block])
        own = by_omega[start:end]
        for j in range(start, end):
            by_omega[j] += by_raw[j] / amplitude
            by_log[block] -= by_raw[j] * raw[j] + 1
        for j in range(start, end):
            row = table[j]
            vector = table[j, start:end]
            by_along = by_omega[j] * (j >= table.shape[1])
            for i in range(len(vector)):
                by_along += vector[i] * own[i]
            sd = 1 / np.sqrt(precisions[j])
            by_total = by_along / precisions[j]
            by_v[j] = by_along * sd
            by_log[block] += (by_total * (2 * means[j] + v[j] * sd) + sd * sd) / amplitude**2
            for i in range(min(start, len(row))):
                by_omega[i] -= by_total * row[i]
    return by_v, by_log


@kernel
def _whitened(at: int, gradient_at: int, given: int) -> float:
    """`BlockWhitened.forward`, the program's density there, and the way back for its gradient."""
    bounds = integers(given, 1)
    values = vector(given, 2)
    offsets = vector(given, 3)
    table = matrix(given, 4)
    order = integers(given, 5)
    amplitudes = integers(given, 6)
    free = integers(given, 7)
    origin = vector(given, 8)
    centre = vector(given, 9)
    root = matrix(given, 10)
    size = len(order)
    rest = integers(given, 12)[0]
    blocked = bounds[rest]
    v = floats(at, size + len(free))
    by_v = floats(gradient_at, size + len(free))
    logs = np.zeros(len(bounds) - 1)
    work = np.zeros((3, len(v)))
    point = work[0]
    gradient = work[1]
    by_raw = work[2]
    for k in range(len(free)):
        logs[free[k]] = v[size + k]
        point[amplitudes[k]] = origin[k] + v[size + k]
    raw, means, precisions, log_jacobian = _colour(
        v[:size], logs, bounds, values, offsets, table, rest
    )
    for j in range(size):
        point[order[j]] = raw[j]
    for i in range(len(centre)):
        point[order[blocked + i]] = centre[i]
        for j in range(len(centre)):
            point[order[blocked + i]] += root[i, j] * raw[blocked + j]

    value = inner(given, point, gradient)

    for j in range(size):
        by_raw[j] = 0.0 if blocked <= j < bounds[rest + 1] else gradient[order[j]]
    for i in range(len(centre)):
        for j in range(len(centre)):
            by_raw[blocked + j] += gradient[order[blocked + i]] * root[i, j]
    by_own, by_log = _pull_back(by_raw, v[:size], logs, raw, means, precisions, bounds, table)
    for j in range(size):
        by_v[j] = by_own[j]
    for k in range(len(free)):
        by_v[size + k] = by_log[free[k]] + gradient[amplitudes[k]]
    return float(value + log_jacobian + vector(given, 11)[0])
