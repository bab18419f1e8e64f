"""Points that stand for the training rows."""

import numpy as np
from scipy.spatial.distance import cdist

from uqzoo.base.arrays import Array, some_rows


def spread_points(points: Array, size: int) -> Array:
    """At most `size` centres that cover the points evenly: those of a k-means clustering."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    distinct = np.unique(points, axis=0)
    if len(distinct) <= size:
        return distinct
    distinct = distinct[some_rows(len(distinct), 20_000)]
    with threadpool_limits(1):  # threaded sums would make the centres depend on the cores
        centres = KMeans(size, n_init=1, max_iter=25, random_state=0).fit(distinct).cluster_centers_
    return np.unique(centres, axis=0)


def coarse_to_fine(points: Array) -> Array:
    """The points from the middle one on, each as far as can be from those before it.

    In this order, a Cholesky factor's columns keep their meaning as a lengthscale changes.
    """
    distances = cdist(points, points)
    order = [int(distances.sum(axis=1).argmin())]
    nearest = distances[order[0]]
    while len(order) < len(points):
        order.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, distances[order[-1]])
    return points[order]
