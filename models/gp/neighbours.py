"""The nearest-neighbour (Vecchia) solver: which rows are near, and f given them."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial import KDTree

from uqzoo.base.arrays import Array
from uqzoo.data.rows import Data
from uqzoo.models.gp import vecchia
from uqzoo.models.gp.state import State

#: How many rows a training row is conditioned on.
TRAINING = 30
#: How many rows a new row is conditioned on.
PREDICTING = 100
#: A tree is no quicker than brute force in more dimensions than this.
_SEARCHED_INPUTS = 10


def _earlier(points: Array, first: int, size: int) -> Array:
    """For each point from `first` on: the nearest `size` before it, or -1, and then itself."""
    blocks = []
    start = first
    while start < len(points):
        # Few of the points in the tree come later, so twice as many as are needed will do.
        block = max(min((start - first) // 4, 20_000), size)
        stop = min(len(points), start + block)
        own = np.arange(start, stop)[:, None]
        ranks = np.arange(1, 2 * size + 2)
        found = KDTree(points[:stop]).query(points[start:stop], ranks, eps=0.1)[1]
        earlier_first = np.argsort(found >= own, axis=1, kind="stable")
        found = np.take_along_axis(found, earlier_first, axis=1)
        earlier = np.where(found < own, found, -1)[:, :size]
        blocks.append(np.hstack([earlier, own]))
        start = stop
    return np.vstack(blocks)


class Search:
    """The training rows `x`, with distances weighted by `metric`."""

    def __init__(self, x: Array, metric: Array) -> None:
        self.x = x
        self._inputs = np.argsort(-metric * x.std(axis=0))[:_SEARCHED_INPUTS]
        self._metric = metric[self._inputs]
        # Replicates would otherwise all share the same few neighbours.
        ties = np.random.RandomState(1).normal(0, 1e-9, (len(x), len(self._inputs)))
        self._tree = KDTree(self._points(x) + ties * self._points(x).std())

    def _points(self, x: Array) -> Array:
        return np.asarray(x[:, self._inputs] * self._metric)

    @cached_property
    def sets(self) -> Array:
        """Each row's neighbours among those before it in a fixed random order, and then itself.

        Such an order puts some neighbours far away, which carry the large scales (Guinness, 2018).
        """
        order = np.random.RandomState(0).permutation(len(self.x))
        found = _earlier(self._tree.data[order], 0, TRAINING)
        sets = np.where(found < 0, -1, order[found])[np.argsort(order)]
        return np.asarray(sets[self._tree.indices], np.int32)  # near rows together, for the cache

    def nearest(self, x: Array) -> Array:
        """Each new row's nearest training rows, and then itself, numbered on from those."""
        ranks = np.arange(1, min(PREDICTING, len(self.x)) + 1)
        found = self._tree.query(self._points(x), ranks)[1].reshape(len(x), len(ranks))
        return np.column_stack([found, len(self.x) + np.arange(len(x))]).astype(np.int32)

    def in_turn(self, x: Array) -> Array:
        """`nearest`, where the new rows before each one may be its neighbours too."""
        points = np.vstack([self._tree.data, self._points(x)])
        return _earlier(points, len(self.x), PREDICTING).astype(np.int32)


_searches: WeakKeyDictionary[Data, Search] = WeakKeyDictionary()


def search_of(data: Data, x: Array) -> Search:
    """The search over a fit's rows, whose kernel inputs are `x`. It is built once."""
    if data not in _searches:
        metric = State.read(data.state).metric
        assert metric is not None
        _searches[data] = Search(x, metric)
    return _searches[data]


class Nearest:
    """f given residuals r = y - mean at the nearest rows, for one set of hyperparameters."""

    def __init__(
        self, kinds: Array, theta: Array, search: Search, residual: Array, noise: Array
    ) -> None:
        self.kinds = kinds
        self.theta = theta
        self.search = search
        self.residual = residual
        self.noise = noise

    def _roots(self, x: Array, sets: Array) -> Array:
        """Each set's b, its row of the precision's root (see `vecchia`). `x` are new rows."""
        points = np.vstack([self.search.x, x])
        noise = np.r_[self.noise, np.zeros(len(x))]
        return vecchia.roots(self.theta, noise, self.kinds, np.ascontiguousarray(points), sets)

    def _weights(self, x: Array, sets: Array) -> tuple[Array, Array, Array]:
        """Each new row's neighbours, their weights in its mean, and its variance."""
        b = self._roots(x, sets)
        return sets[:, :-1], -b[:, :-1] / b[:, -1:], b[:, -1] ** -2

    def at(self, x: Array, sets: Array | None = None) -> tuple[Array, Array]:
        """The mean and variance of f at each row. All draws can share one search for the `sets`."""
        near, weights, variances = self._weights(
            x, self.search.nearest(x) if sets is None else sets
        )
        return (weights * self.residual[near]).sum(axis=1), variances

    def jointly(self, x: Array) -> tuple[Array, Array]:
        """Those means and variances, with the correlations of rows that are drawn in turn."""
        if not len(x):
            return np.empty(0), np.empty((0, 0))
        order = np.random.RandomState(0).permutation(len(x))
        sets = self.search.in_turn(x[order])
        b = self._roots(x[order], sets)
        rows, places = np.nonzero(sets >= len(self.residual))
        lower = np.zeros((len(x),) * 2)
        lower[rows, sets[rows, places] - len(self.residual)] = b[rows, places]
        root = solve_triangular(lower, np.eye(len(x)), lower=True)[np.argsort(order)]
        means, variances = self.at(x)
        root *= np.sqrt(variances / (root**2).sum(axis=1))[:, None]
        return means, root @ root.T

    def left_out(self) -> tuple[Array, Array]:
        """Each row's residual (Qr)ᵢ/Qᵢᵢ and variance 1/Qᵢᵢ, from the sparse precision Q = Σbbᵀ."""
        b = self._roots(self.search.x[:0], self.search.sets)
        sets = np.maximum(self.search.sets, 0)
        scores = np.einsum("ij,ij->i", b, self.residual[sets])[:, None]
        weighted = np.bincount(sets.ravel(), (b * scores).ravel())
        precision = np.bincount(sets.ravel(), (b * b).ravel())
        return weighted / precision, 1 / precision

    def smoother(self, x: Array) -> Array:
        """The matrix that turns the training residuals into the mean of f at `x`."""
        near, weights, _ = self._weights(x, self.search.nearest(x))
        matrix = np.zeros((len(x), len(self.residual)))
        np.put_along_axis(matrix, near, weights, axis=1)
        return matrix
