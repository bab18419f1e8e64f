"""y = f + noise_scale t, with 2 + `extra_df` degrees of freedom, so that the variance exists."""

from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data, Rows
from uqzoo.families.dispatch import Score
from uqzoo.families.gaussian import precisions
from uqzoo.families.shared.base import (
    CENSORING_OPTIONS,
    AdditiveNoise,
    Free,
    Variables,
    noise_prior,
)
from uqzoo.families.shared.offsets import of_y, taking_terms
from uqzoo.native.elementary import kernel, log
from uqzoo.predictive.families import StudentT


class Student(AdditiveNoise):
    """The prior leaves room for heavy and for nearly Gaussian tails (Juárez and Steel, 2010)."""

    name = "student"
    options = CENSORING_OPTIONS
    transforms = ("log", "sqrt")
    scale_parameter = "noise_scale"
    smooth = True

    def priors(self, data: Data) -> dict[str, Any]:
        extra_df = Prior("Gamma", alpha=2, beta=0.1)
        return {"noise_scale": noise_prior(data.schema.y_scale), "extra_df": extra_df}

    def free(self, data: Data) -> dict[str, Free]:
        """The tails run from Gaussian to 2.1 degrees of freedom, and both ends can be the peak."""
        return {
            "noise_scale": Free("log_noise_scale", np.log(data.schema.y_scale), np.exp),
            "extra_df": Free(
                "tails", 0.6, lambda t: 0.1 + 2 * np.cos(t) ** 2 / (np.sin(t) ** 2 + 1e-6)
            ),
        }

    def values(self, p: Variables) -> list[Any]:
        return [p["noise_scale"], 2 + p["extra_df"]]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm

        return pm.StudentT.dist(values[1], mu=f, sigma=values[0] * np.exp(log_scale))

    def compiled_score(self, has_terms: bool) -> Score:
        return taking_terms(of_y(score), has_terms)

    def log_constant(self, values: Any, y: Any, weight: Any) -> Any:
        import pymc as pm

        return weight.sum() * pm.logp(pm.StudentT.dist(values[1]), np.float64(0))

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> StudentT:
        scale, df = self.values(draws)
        return StudentT(f, scale * np.exp(log_scale), df)


@kernel
def score(f: Array, y: Array, values: Array, by_f: Array, by_values: Array) -> float:
    """See `dispatch.score_with`."""
    shift, precision = precisions(f, values[0])
    df = values[1]
    total = 0.0
    by_df = 0.0
    mean = f[0]
    by_mean = by_f[0]
    by_shift = by_f[1] if len(f) == 2 else np.empty(len(y))
    for i in range(len(y)):
        residual = y[i] - mean[i]
        square = residual * residual * precision[i]
        tail = log(1 + square / df)
        trust = (df + 1) / (df + square)
        total -= 0.5 * (df + 1) * tail + shift[i]
        by_mean[i] = trust * residual * precision[i]
        by_shift[i] = trust * square - 1
        by_df += 0.5 * (trust * square / df - tail)
    by_values[0] += by_shift.sum() / values[0]
    by_values[1] += by_df
    return float(total - len(y) * np.log(values[0]))
