"""Whitening blocks of coefficients given their amplitudes: a partially centred parameterisation.

A block is w = a u, with u standard normal. Neither u (non-centred) nor w (centred) is easy to
sample: the data fix some directions of w and leave others to the prior, and which are which changes
with a.

Let the log likelihood be nearly bᵀw - wᵀHw/2. Take the blocks in order, with the later ones
integrated out of H, and rotate each to the eigenvectors Q of its own part, with eigenvalues λ.
Given a and the earlier blocks, Qᵀw is then nearly Gaussian with the diagonal precision D = λ + 1/a²
and a mean m that is linear in the earlier blocks. The sampler's coordinates are v = √D (Qᵀw - m).

The map is triangular, so its Jacobian is known, and it costs a few products of a matrix and a
vector. H and b come from short pilot runs. They affect efficiency alone.

A row has one level of a random effect, so that effect's own part of H is diagonal. A large one
comes last, needs no rotation, and costs its levels times the other coefficients.

`by_a` is the gradient of the log density with respect to `a`.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg

from uqzoo.base.arrays import Array, spread_out
from uqzoo.base.parallel import thread_map
from uqzoo.contract.plan import Plan
from uqzoo.inference.density.callback import Callback, floats, inner, integers, matrix, vector
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.reparameterisation import whitening
from uqzoo.inference.reparameterisation.whitening import Identity
from uqzoo.native.elementary import kernel, log
from uqzoo.native.products import add_matrix_vector, add_vector_matrix

#: The step of finite differences.
_STEP = 1e-6
#: The largest random effect is a dense block only up to this many levels.
_FEW_LEVELS = 100
#: Random effects are dense blocks only up to this many levels in all.
_DENSE_LEVELS = 600


class _Block(NamedTuple):
    """Where in the program's point a block's coefficients are, and its log amplitude, if free."""

    members: Array
    amplitude: int | None


def _blocks(density: Density, plan: Plan) -> tuple[list[_Block], list[_Block]]:
    """The dense blocks, and the diagonal ones with the largest first."""
    everything = np.arange(density.size)
    where = density.where

    def stretches(name: str, amplitude: str, sizes: Sequence[int]) -> list[_Block]:
        members = np.split(everything[where[name]], np.cumsum(sizes, dtype=int)[:-1])
        if amplitude not in where:
            return [_Block(own, None) for own in members]
        return list(map(_Block, members, everything[where[amplitude]].tolist()))

    dense = [
        block
        for name, amplitude in plan.blocks
        for block in stretches(name, amplitude, plan.block_sizes.get(name, ()))
    ]
    if not plan.effect_sizes:
        return dense, []
    effects = stretches("effect_raw", "effect_sd", plan.effect_sizes)
    effects.sort(key=lambda effect: len(effect.members))
    sizes = [len(effect.members) for effect in effects]
    is_small = np.cumsum(sizes) <= _DENSE_LEVELS
    # A level's slopes and its intercept trade off, which only dense blocks can follow.
    if sizes[-1] > _FEW_LEVELS and not plan.has_slopes:
        is_small[-1] = False
    small = effects[: is_small.sum()]
    large = effects[is_small.sum() :]
    return small + dense, large[::-1]


class Layout:
    """Where a program keeps its blocks, their log amplitudes, and the rest.

    Amplitudes are relative to those at `start`, and the rest is whitened by its curvature there, so
    that the coefficients ω are all of moderate size. They are the dense blocks' w, then the rest,
    and then the diagonal blocks' w.

    Attributes
    ----------
    order, amplitudes, rest
        The places in the program's point of ω, of the free log amplitudes, and of the rest.
    bounds, free
        Where each block starts and ends in ω, and whether its amplitude is free.
    rest_block, dense
        The number of the block that is the rest, and the length of ω up to its end.
    """

    def __init__(self, density: Density, plan: Plan, start: Array) -> None:
        self.density = density
        self.has_effects = bool(plan.effect_sizes)
        dense, diagonal = _blocks(density, plan)
        scaled = dense + diagonal
        self.amplitudes = np.array([b.amplitude for b in scaled if b.amplitude is not None], int)
        taken = np.concatenate([*(block.members for block in scaled), self.amplitudes])
        self.rest = np.setdiff1d(np.arange(density.size), taken)
        blocks = [*dense, _Block(self.rest, None), *diagonal]
        self.free = np.array([block.amplitude is not None for block in blocks])
        self.order = np.concatenate([block.members for block in blocks])
        self.bounds = np.cumsum([0, *(len(block.members) for block in blocks)])
        self.origin = start[self.amplitudes]
        self.rest_block = len(dense)
        self.dense = int(self.bounds[self.rest_block + 1])
        self._rest_part = slice(int(self.bounds[self.rest_block]), self.dense)

        def rest_alone(values: Array) -> tuple[float, Array]:
            point = start.copy()
            point[self.rest] = values
            value, gradient = density(point)
            return value, gradient[self.rest]

        self.centre = start[self.rest]
        self.root = np.eye(len(self.rest))
        if len(self.rest):
            space = whitening.laplace(Identity(rest_alone), start[self.rest])
            self.centre = space.centre
            self.root = space.root

    def all_logs(self, logs: Array) -> Array:
        """The log amplitude of every block, from the free ones."""
        result = np.zeros(len(self.free))
        result[self.free] = logs
        return result

    def point(self, raw: Array, logs: Array) -> Array:
        """The program's point, from each block's u and then the whitened rest. Or a row of each."""
        point = np.empty((*raw.shape[:-1], self.density.size))
        point[..., self.order] = raw
        point[..., self.amplitudes] = self.origin + logs
        point[..., self.rest] = self.centre + raw[..., self._rest_part] @ self.root.T
        return point

    def split(self, point: Array) -> tuple[Array, Array]:
        """ω and the free log amplitudes."""
        logs = point[self.amplitudes] - self.origin
        raw = point[self.order]
        raw[self._rest_part] = np.linalg.solve(self.root, point[self.rest] - self.centre)
        return raw * np.repeat(np.exp(self.all_logs(logs)), np.diff(self.bounds)), logs

    def gradients(self, omegas: Array) -> Array:
        """For each ω, the gradient without the blocks' priors, which no amplitude affects."""
        points = self.point(omegas, np.zeros(len(self.origin)))
        by_points = np.array([self.density(point)[1] for point in points])
        result = by_points[:, self.order] + omegas
        result[:, self._rest_part] = by_points[:, self.rest] @ self.root
        return result


class _Conditionals(NamedTuple):
    """Each coefficient's Gaussian given the earlier blocks, without its prior. Rows follow ω.

    Row j of `table` holds its coupling to the earlier blocks, and then its eigenvector. Its mean is
    (offsets[j] - coupling · ω) / precision, where the precision is eigenvalues[j] + 1/a².
    """

    eigenvalues: Array
    offsets: Array
    table: Array


def _fit_conditionals(
    layout: Layout, points: Array, earlier_precision: Array | None, cores: int | None
) -> tuple[_Conditionals, Array]:
    """The conditionals of a quadratic fitted about `points`, and the precision of the dense ω."""
    size = len(layout.order)
    dense = layout.dense
    rest = layout.rest_block
    bounds = layout.bounds
    splits = [layout.split(point) for point in points]
    omegas = np.array([omega for omega, _ in splits])
    logs = np.array([each for _, each in splits])
    eigenvalues = np.zeros(size)
    offsets = np.zeros(size)
    table = np.zeros((size, dense))

    # H: its dense part, its diagonal part, and the coupling between them.
    some = omegas[spread_out(len(omegas), 8 if dense < 300 else 4)]
    axes = np.eye(dense) if earlier_precision is None else earlier_precision
    hessian, table[dense:] = _dense_hessian(layout, some, axes, cores)
    eigenvalues[dense:] = _diagonal_hessian(layout, some)
    # Large effects are not coupled to each other, so only one may make up for the intercept.
    table[bounds[min(rest + 2, len(bounds) - 1)] :] = 0.0
    typical_amplitudes = np.exp(layout.all_logs(np.median(logs, axis=0)))
    block_priors = typical_amplitudes**-2
    block_priors[rest] = 1e-3
    priors = np.repeat(block_priors, np.diff(bounds))
    precision = hessian + np.diag(priors[:dense])
    diagonal_precision = (eigenvalues + priors)[dense:]
    table[dense:] = _without_saddles(table[dense:], diagonal_precision, precision)

    # b, from the mean gradient at the mean point.
    gradient = layout.gradients(omegas).mean(axis=0)
    mean = omegas.mean(axis=0)
    linear = gradient[:dense] + hessian @ mean[:dense] + mean @ table
    offsets[dense:] = (gradient + eigenvalues * mean + table @ mean[:dense])[dense:]

    # Integrate out the diagonal blocks, and then each dense one from the last: Schur complements.
    scaled = table[dense:].T / diagonal_precision
    hessian = hessian - scaled @ table[dense:]
    linear = linear - scaled @ offsets[dense:]
    for block in reversed(range(rest + 1)):
        start = bounds[block]
        own = slice(start, bounds[block + 1])
        values, vectors = np.linalg.eigh(hessian[own, own])
        is_rest = block == rest
        eigenvalues[own] = np.maximum(values, 0.05 if is_rest else 0.0)
        offsets[own] = linear[own] @ vectors
        coupling = vectors.T @ hessian[own, :start]
        table[own, :start] = coupling
        table[own, own] = vectors.T
        prior = 0 if is_rest else typical_amplitudes[block] ** -2
        scaled = coupling.T / (eigenvalues[own] + prior)
        hessian[:start, :start] -= scaled @ coupling
        linear[:start] -= scaled @ offsets[own]
    return _Conditionals(eigenvalues, offsets, table), precision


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
        if precision is None and layout.has_effects:
            # Effects trade off against an intercept, along a ridge that may be too narrow for the
            # first differences to find. These give the axes for a second, accurate set.
            precision = _fit_conditionals(layout, points, None, cores)[1]
        self._conditionals, self.precision = _fit_conditionals(layout, points, precision, cores)
        self._constant = float(np.linalg.slogdet(layout.root)[1])
        self.callback = Callback(
            _whitened_logp,
            layout.density.callback,
            layout.bounds,
            *self._conditionals,
            layout.order,
            layout.amplitudes,
            np.flatnonzero(layout.free),
            layout.origin,
            layout.centre,
            layout.root,
            np.array([self._constant]),
            np.array([layout.rest_block]),
        )

    def forward(self, v: Array) -> tuple[Array, float]:
        size = len(self.layout.order)
        logs = self.layout.all_logs(v[size:])
        raw, _, _, log_jacobian = _unwhiten(
            np.array(v[:size]),
            logs,
            self.layout.bounds,
            *self._conditionals,
            self.layout.rest_block,
        )
        return self.layout.point(raw, v[size:]), log_jacobian + self._constant

    def __call__(self, v: Array) -> tuple[float, Array]:
        return self.callback(v)

    def backward(self, point: Array) -> Array:
        """The coordinates of a program's point."""
        omega, logs = self.layout.split(point)
        bounds = self.layout.bounds
        eigenvalues, offsets, table = self._conditionals
        priors = np.exp(-2 * self.layout.all_logs(logs))
        priors[self.layout.rest_block] = 0.0
        dense = self.layout.dense
        v = np.empty(len(omega))
        for prior, start, end in zip(priors, bounds[:-1], bounds[1:], strict=True):
            own = slice(start, end)
            precision = eigenvalues[start:end] + prior
            mean = (offsets[own] - table[own, :start] @ omega[: min(start, dense)]) / precision
            rotated = omega[own] if end > dense else table[own, own] @ omega[own]
            v[own] = np.sqrt(precision) * (rotated - mean)
        return np.concatenate([v, logs])


def _dense_hessian(
    layout: Layout, omegas: Array, precision: Array, cores: int | None
) -> tuple[Array, Array]:
    """The dense part's mean curvature, clipped to be positive semi-definite, and its coupling.

    Differences are taken along the axes of `precision`. Along ω's own, the error of a sharp
    direction would swamp a flat one, such as that in which δ and an intercept trade off.
    """
    scales = np.sqrt(np.diag(precision))
    values, vectors = np.linalg.eigh(precision / np.outer(scales, scales))
    root_eigenvalues = np.sqrt(np.maximum(values, 1e-14))
    root = vectors / root_eigenvalues / scales[:, None]
    inverse = vectors * root_eigenvalues * scales[:, None]

    steps = _STEP * np.pad(root.T, ((0, 0), (0, omegas.shape[1] - len(root))))

    def at(omega: Array) -> Array:
        gradients = layout.gradients(np.vstack([omega, omega + steps]))
        differences = (gradients[0] - gradients[1:]) / _STEP
        return np.nan_to_num(differences, posinf=0, neginf=0)

    changes = np.mean(thread_map(at, omegas, cores), axis=0)
    whitened = changes[:, : len(root)] @ root
    values, vectors = np.linalg.eigh((whitened + whitened.T) / 2)
    if layout.has_effects:
        # Where effects are off by more than the noise, the two make a saddle. Taken as flat, it
        # would put their mean far beyond the data.
        values = np.abs(values)
    factor = inverse @ vectors * np.sqrt(np.maximum(values, 0))
    return factor @ factor.T, (inverse @ changes[:, len(root) :]).T


def _without_saddles(coupling: Array, diagonal: Array, precision: Array) -> Array:
    """The coupling, weakened wherever it would make a saddle, as it can far from the posterior."""
    if not coupling.size:
        return coupling
    shares, axes = linalg.eigh(coupling.T / diagonal @ coupling, precision)
    return np.asarray(coupling @ (axes / np.where(shares < 1, 1, 2 * shares)) @ axes.T @ precision)


def _diagonal_hessian(layout: Layout, omegas: Array) -> Array:
    """The diagonal blocks' mean curvature. A block's levels all move at once, by random signs."""
    total = np.zeros(len(layout.order))
    rng = np.random.default_rng(0)
    for start, end in pairwise(layout.bounds[layout.rest_block + 1 :]):
        for omega in np.repeat(omegas, 2, axis=0):
            step = np.zeros(len(omega))
            step[start:end] = rng.choice([-_STEP, _STEP], end - start)
            here, there = layout.gradients(np.array([omega, omega + step]))
            total += step * (here - there)
    curvature = total[layout.dense :] / (2 * len(omegas) * _STEP**2)
    return np.maximum(np.nan_to_num(curvature, posinf=0), 0)


@kernel
def _unwhiten(
    v: Array,
    logs: Array,
    bounds: Array,
    eigenvalues: Array,
    offsets: Array,
    table: Array,
    rest: int,
) -> tuple[Array, Array, Array, float]:
    """From v to `raw`, with the conditional means and precisions, and the log Jacobian.

    Indices are unsigned, since a check for a negative one would keep a loop from vectorising.
    """
    omega = np.zeros(len(v))
    raw = np.empty(len(v))
    means = np.zeros(len(v))
    precisions = np.empty(len(v))
    rotated = np.empty(len(v))
    log_jacobian = 0.0
    for block in range(len(logs)):
        start = bounds[block]
        end = bounds[block + 1]
        inverse_amplitude = np.exp(-logs[block])
        prior = inverse_amplitude * inverse_amplitude if block != rest else 0.0
        add_matrix_vector(means[start:end], table, start, 0, omega[: min(start, table.shape[1])])
        for j in range(np.uint64(start), np.uint64(end)):
            precisions[j] = eigenvalues[j] + prior
            means[j] = (offsets[j] - means[j]) / precisions[j]
            rotated[j] = means[j] + v[j] / np.sqrt(precisions[j])
            log_jacobian -= log(precisions[j]) / 2
        log_jacobian -= (end - start) * logs[block]
        if block > rest:
            for j in range(np.uint64(start), np.uint64(end)):
                omega[j] = rotated[j]
        else:
            add_vector_matrix(omega[start:end], rotated[start:end], table, start, start)
        for j in range(np.uint64(start), np.uint64(end)):
            raw[j] = omega[j] * inverse_amplitude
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
    """`_unwhiten` in reverse mode: the gradients for v and for the log amplitudes."""
    by_omega = np.zeros(len(v))
    by_rotated = np.zeros(len(v))
    by_coupled = np.empty(len(v))
    by_v = np.empty(len(v))
    by_log = np.zeros(len(logs))
    dense = table.shape[1]
    for block in range(len(logs) - 1, -1, -1):
        start = bounds[block]
        end = bounds[block + 1]
        inverse_amplitude = np.exp(-logs[block])
        directly = 0.0
        for j in range(np.uint64(start), np.uint64(end)):
            by_omega[j] += by_raw[j] * inverse_amplitude
            directly -= by_raw[j] * raw[j] + 1
        if end > dense:  # a diagonal block
            for j in range(np.uint64(start), np.uint64(end)):
                by_rotated[j] = by_omega[j]
        else:
            add_matrix_vector(by_rotated[start:end], table, start, start, by_omega[start:end])
        through_prior = 0.0
        for j in range(np.uint64(start), np.uint64(end)):
            sd = 1 / np.sqrt(precisions[j])
            by_v[j] = by_rotated[j] * sd
            by_coupled[j] = -by_v[j] * sd
            through_prior += sd * sd - by_coupled[j] * (2 * means[j] + v[j] * sd)
        by_log[block] = directly + through_prior * inverse_amplitude * inverse_amplitude
        add_vector_matrix(by_omega[: min(start, dense)], by_coupled[start:end], table, start, 0)
    return by_v, by_log


@kernel
def _whitened_logp(at: int, gradient_at: int, arguments: int) -> float:
    """`BlockWhitened.forward`, the program's density there, and the way back for its gradient."""
    bounds = integers(arguments, 1)
    eigenvalues = vector(arguments, 2)
    offsets = vector(arguments, 3)
    table = matrix(arguments, 4)
    order = integers(arguments, 5)
    amplitudes = integers(arguments, 6)
    free = integers(arguments, 7)
    origin = vector(arguments, 8)
    centre = vector(arguments, 9)
    root = matrix(arguments, 10)
    size = len(order)
    rest = integers(arguments, 12)[0]
    rest_start = bounds[rest]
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
    raw, means, precisions, log_jacobian = _unwhiten(
        v[:size], logs, bounds, eigenvalues, offsets, table, rest
    )
    for j in range(size):
        point[order[j]] = raw[j]
    for i in range(len(centre)):
        point[order[rest_start + i]] = centre[i]
        for j in range(len(centre)):
            point[order[rest_start + i]] += root[i, j] * raw[rest_start + j]

    logp = inner(arguments, point, gradient)

    for j in range(size):
        by_raw[j] = 0.0 if rest_start <= j < bounds[rest + 1] else gradient[order[j]]
    for i in range(len(centre)):
        for j in range(len(centre)):
            by_raw[rest_start + j] += gradient[order[rest_start + i]] * root[i, j]
    by_own, by_log = _pull_back(by_raw, v[:size], logs, raw, means, precisions, bounds, table)
    for j in range(size):
        by_v[j] = by_own[j]
    for k in range(len(free)):
        by_v[size + k] = by_log[free[k]] + gradient[amplitudes[k]]
    return float(logp + log_jacobian + vector(arguments, 11)[0])
