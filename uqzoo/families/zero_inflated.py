"""A count y is an extra zero, or else is negative binomial or Poisson with the mean exposure eᶠ."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.data.rows import Data, Rows
from uqzoo.data.support import COUNTS
from uqzoo.families.counts import Counts, NegativeBinomial, Poisson
from uqzoo.families.dispatch import Score
from uqzoo.families.shared.base import Free, Variables
from uqzoo.families.shared.inflation import Inflation
from uqzoo.families.shared.rows import row_by_row
from uqzoo.families.shared.special import MOST_LOG, NO_DISPERSION, log_rising
from uqzoo.native.elementary import kernel


@dataclass(frozen=True, eq=False)
class ZeroInflated(Inflation):
    """`counts` is the family of the counts that are no extra zeros."""

    counts: Poisson = NegativeBinomial()  # noqa: RUF009

    name = "zero_inflated"
    support = COUNTS
    link = "log"
    ratio = "rate_ratio"
    options = ("exposure_column",)
    inflated_at = (0.0,)
    body = Counts

    def for_rows(self, data: Data) -> Self:
        return replace(super().for_rows(data), counts=self.counts.for_rows(data))

    def body_priors(self, data: Data) -> dict[str, Any]:
        return self.counts.priors(data)

    def body_free(self, data: Data) -> dict[str, Free]:
        return self.counts.free(data)

    def dispersion(self, p: Variables) -> Any:
        return self.counts.values(p)[0]

    def body_loc(self, f: Array, rows: Rows) -> Array:
        return np.asarray(f + np.log(rows.exposure)[:, None])

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        return self.widened(f, values, log_scale, 0.0)

    def widened(self, f: Any, values: Any, log_scale: Any, variance: Any) -> Any:
        import pymc as pm

        dispersion = pm.math.maximum(values[0] + variance, 1e-7)  # PyMC loses digits beneath it
        return pm.ZeroInflatedNegativeBinomial.dist(
            *self._chance_and_mean(f, values), 1 / dispersion
        )

    def _chance_and_mean(self, f: Any, values: Any) -> tuple[Any, Any]:
        import pymc as pm

        return pm.math.sigmoid(-self.log_odds(f, values)[0]), np.exp(f) * self.counts.exposure

    def compiled_score(self, has_terms: bool) -> Score:
        return row_by_row(_row, is_discrete=True)

    def row_constant(self, data: Data) -> Array:
        return self.counts.row_constant(data)

    def log_constant(self, values: Any, y: Any, weight: Any) -> Any:
        return Poisson().log_constant(values, y, weight)


@dataclass(frozen=True, eq=False)
class ZeroInflatedPoisson(ZeroInflated):
    """The counts have no dispersion."""

    counts: Poisson = Poisson()  # noqa: RUF009

    name = "zero_inflated_poisson"

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm

        return pm.ZeroInflatedPoisson.dist(*self._chance_and_mean(f, values))


@kernel
def _row(
    f: float, variance: float, y: float, log_exposure: float, dispersion: float
) -> tuple[float, float, float, float]:
    """See `row_by_row`. It leaves out ln y!, which is zero where that would matter."""
    phi = dispersion + variance
    log_mean = min(f + log_exposure, MOST_LOG)
    mean = np.exp(log_mean)
    ways, _, by_phi = log_rising(1.0, phi, y)
    if phi < NO_DISPERSION:
        by_phi += mean * (mean / 2 - y)
        return y * log_mean - mean, y - mean, by_phi, by_phi
    a = phi * mean
    stretch = np.log1p(a)
    by_phi += (stretch / phi - (y * phi + 1) * mean / (1 + a)) / phi
    return ways + y * log_mean - (y + 1 / phi) * stretch, (y - mean) / (1 + a), by_phi, by_phi
