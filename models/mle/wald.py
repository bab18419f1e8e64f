"""Maximum likelihood for any GLM or censored regression, with Wald's approximation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.errors import InputError
from uqzoo.data.rows import Data, Rows
from uqzoo.families.shared.base import Likelihood
from uqzoo.models.linear import bases
from uqzoo.models.linear.newton import PenalisedLikelihood
from uqzoo.models.linear.state import basis_of
from uqzoo.models.mle.estimate import Estimate
from uqzoo.models.mle.optimum import orthogonalise
from uqzoo.predictive.families import Components


@dataclass(frozen=True)
class Wald:
    """The weights and the likelihood's free numbers are `centre` + `root` u, with u ~ N(0, I).

    `root` is lower triangular in the free numbers, which come first.
    """

    surface: PenalisedLikelihood
    centre: Array
    root: Array
    estimate: Estimate
    log_evidence: None = None

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        points = self.centre + rng.standard_normal((size, len(self.root))) @ self.root.T
        numbers, weights = np.split(points, [self.surface.n_free], axis=1)
        places = self.surface.places
        return {
            "w": weights @ basis_of(self.surface.data).to_user.T,
            **self.surface.parameters(numbers),
            "w_basis": weights,
            **{free.name: numbers[:, places[name]] for name, free in self.surface.free.items()},
        }

    def predictive(self, rows: Rows) -> tuple[Components, Array]:
        """A row's f and the free numbers are Gaussian, and are integrated on Sobol points."""
        design = basis_of(self.surface.data).design(rows)
        free = self.surface.n_free
        points = stats.qmc.Sobol(free + 1, scramble=False).random_base2(9)
        scores = special.ndtri(points + 0.5 / len(points))
        scores /= scores.std(axis=0)
        along = design @ self.root[free:]
        spread = np.column_stack([along[:, :free], np.linalg.norm(along[:, free:], axis=1)])
        f = (design @ self.centre[free:])[:, None] + spread @ scores.T
        numbers = self.centre[:free] + scores[:, :free] @ self.root[:free, :free].T
        parts = self.surface.likelihood.components(f, self.surface.parameters(numbers), rows)
        return parts, np.full(len(points), 1 / len(points))


def wald(data: Data, likelihood: Likelihood) -> Wald:
    """The peak, and the observed information there."""
    design = basis_of(data).design(data)
    names = bases.term_names(basis_of(data), data)
    schema = data.schema
    terms = len(names)
    free = sum(np.size(own.start) for own in likelihood.free(data).values())
    if data.weight.sum() < terms + free + 2:
        raise InputError(
            f"Maximum likelihood needs {terms + free + 2} rows for {terms} terms, and there are "
            f"{data.weight.sum():g}. Use fewer terms, or Linear."
        )
    orthogonal, unmix = orthogonalise(design, names)
    unit = schema.y_scale * np.sqrt(len(data))
    surface = PenalisedLikelihood(likelihood, data, orthogonal * unit, schema.y_centre)
    least_squares = orthogonal.T @ (data.working - schema.y_centre) / unit
    start = surface.start + np.r_[least_squares, np.zeros(free)]
    height, point = surface.climb(start, np.eye(len(start)))
    gradient, information = surface.curvature(point)
    values, vectors = np.linalg.eigh(np.nan_to_num(information))
    if not (values[0] > 1e-4 and np.sum((gradient @ vectors) ** 2 / values) < 1e-2):
        raise InputError(
            "The likelihood has no peak: some rows can be fitted perfectly, as when a level's "
            "counts are all zero or all its rows are censored, or an ordered level has no row, or "
            "there are no extra zeros. Use Linear, whose priors keep the parameters finite."
        )
    whiten = vectors / np.sqrt(values)
    coefficients = unit * unmix @ point[:terms]
    root = unit * unmix @ whiten[:terms]
    coefficients[0] += schema.y_centre
    found = _by_label(surface.parameters(point[None, terms:]), likelihood.priors(data))
    shift = data.total_log_jacobian
    to_user = basis_of(data).to_user
    estimate = Estimate(
        height + shift,
        found.get("noise_sd"),
        None,
        tuple(names),
        to_user @ coefficients,
        to_user @ root,
        partial(_highest, surface, point, whiten, shift),
        found,
    )
    triangle = np.linalg.qr(np.vstack([whiten[terms:], root]).T, mode="r").T
    return Wald(surface, np.r_[point[terms:], coefficients], triangle, estimate)


def _by_label(peak: Draws, priors: Mapping[str, Any]) -> dict[str, float]:
    """The likelihood's own parameters, with a name for each element of a vector."""
    found: dict[str, float] = {}
    for name, [value] in peak.items():
        labels = [f"{name}[{label}]" for label in priors[name].labels] if value.ndim else [name]
        found |= dict(zip(labels, value.ravel().tolist(), strict=True))
    return found


def _highest(
    surface: PenalisedLikelihood, peak: Array, whiten: Array, shift: float, u: Array, free: Array
) -> float:
    return surface.climb(peak + whiten @ u, whiten @ free)[0] + shift
