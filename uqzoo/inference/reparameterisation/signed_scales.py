"""Sampling a scale on the whole real line, with its sign ignored.

Where several scales can explain the same variance, as noise and autocorrelation can, the posterior
of their logs is an L with long, thin arms. That of the scales themselves is a quarter of a ring.
The likelihood depends on their squares and is smooth through zero, so NUTS can go round the whole
ring, and needs no wall. Each point of the program is then covered once for each choice of signs.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.inference.density.callback import Callback, floats, inner, vector
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.reparameterisation.whitening import Affine
from uqzoo.native.elementary import kernel

#: A scale whose log has a smaller sd than this stays far from zero.
_FIRM = 0.25


class SignedScales:
    """The coordinates v in which a log scale is ln |unit v|, for the elements that have `units`.

    Those of a fixed variable are ignored, and so is a unit of zero.
    """

    def __init__(self, density: Density, units: Mapping[str, Any]) -> None:
        self.density = density
        self._units = np.zeros(density.size)
        for name in units.keys() & density.where.keys():
            self._units[density.where[name]] = units[name]
        self._signed = self._units > 0
        self.callback = Callback(_signed_logp, density.callback, self._units)

    def __call__(self, v: Array) -> tuple[float, Array]:
        return self.callback(v)

    def forward(self, v: Array) -> tuple[Array, float]:
        sizes = np.abs(v[self._signed])
        point = v.copy()
        point[self._signed] = np.log(self._units[self._signed] * sizes)
        return point, -float(np.log(sizes).sum())

    def backward(self, point: Array) -> Array:
        """The positive coordinates of a program's point."""
        v = point.copy()
        v[self._signed] = np.exp(point[self._signed]) / self._units[self._signed]
        return v

    def whitened(self, laplace: Affine, starts: list[Array]) -> tuple[Affine, list[Array]]:
        """A Laplace approximation of the program, and starts in it, carried over to these.

        A scale that may change its sign keeps no correlations, since they would change with it.
        """
        centre = self.backward(laplace.centre)
        covariance = laplace.root @ laplace.root.T
        sds = np.sqrt(np.diag(covariance))
        is_firm = ~self._signed | (sds < _FIRM)
        kept = np.outer(is_firm, is_firm) | np.eye(len(sds), dtype=bool)
        values, vectors = np.linalg.eigh(covariance / np.outer(sds, sds) * kept)
        units = sds * np.where(self._signed, centre, 1.0)
        space = Affine(self, centre, units[:, None] * (vectors * np.sqrt(values)) @ vectors.T)
        return space, [space.backward(self.backward(laplace.forward(v)[0])) for v in starts]


@kernel
def _signed_logp(at: int, gradient_at: int, table: int) -> float:
    units = vector(table, 1)
    v = floats(at, len(units))
    by_v = floats(gradient_at, len(units))
    work = np.empty((2, len(units)))
    point = work[0]
    gradient = work[1]
    log_jacobian = 0.0
    for i in range(len(units)):
        point[i] = v[i]
        if units[i]:
            point[i] = np.log(units[i] * abs(v[i]))
            log_jacobian -= np.log(abs(v[i]))
    logp = inner(table, point, gradient)
    for i in range(len(units)):
        by_v[i] = (gradient[i] - 1) / v[i] if units[i] else gradient[i]
    return float(logp + log_jacobian)
