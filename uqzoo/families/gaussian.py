"""y ~ N(f, noise_sd² + error²), where `error` is a row's known measurement error."""

from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.contract.form import by_row, is_plain
from uqzoo.data.rows import Data, Rows
from uqzoo.families.dispatch import Score
from uqzoo.families.shared.base import CENSORING_OPTIONS, AdditiveNoise, Variables, noise_prior
from uqzoo.families.shared.offsets import of_y, taking_terms
from uqzoo.native.elementary import exp, kernel
from uqzoo.predictive.families import Normal


def with_known_error(sd: Array, rows: Rows) -> Any:
    """Each draw's noise sd together with each row's known error: rows x draws, or 1 x draws."""
    return np.hypot(sd, rows.error[:, None]) if rows.error.any() else sd[None]


def variance(data: Data, p: Variables) -> Any:
    """The variance of each row's noise, in a program."""
    own = p["noise_sd"] ** 2 + by_row("error", data, lambda rows: rows.error) ** 2
    return own + p["imputation_variance"] if "imputation_variance" in p else own


class Gaussian(AdditiveNoise):
    """Its parameter is `noise_sd`."""

    name = "gaussian"
    options = (*CENSORING_OPTIONS, "noise_column")
    transforms = ("log", "sqrt")
    scale_parameter = "noise_sd"
    conjugate = True
    smooth = True

    def priors(self, data: Data) -> dict[str, Any]:
        return {"noise_sd": noise_prior(data.schema.y_scale)}

    def values(self, p: Variables) -> list[Any]:
        return [p["noise_sd"]]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm

        return pm.Normal.dist(f, values[0] * np.exp(log_scale))

    def compiled_score(self, has_terms: bool) -> Score:
        return taking_terms(of_y(score), has_terms)

    def log_constant(self, values: Any, y: Any, weight: Any) -> Any:
        import pymc as pm

        return weight.sum() * pm.logp(pm.Normal.dist(), np.float64(0))

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Normal:
        return Normal(f, with_known_error(draws["noise_sd"], rows) * np.exp(log_scale))

    def observe_linear(self, data: Data, design: Any, weights: Any, p: Variables) -> None:
        """Without known errors or row weights, a gradient's cost does not grow with the rows.

        The residuals' squared length is that of R(weights, -1), where R is the triangle of the QR
        factorisation of (design, y). R is a sufficient statistic, and is computed once.
        """
        import pytensor.tensor as pt

        from uqzoo.contract.ops import observe

        if is_plain():
            return super().observe_linear(data, design, weights, p)
        if data.error.any():
            mean = pt.dot(design, weights)
            if "offset" in p:
                mean += p["offset"]
            return self.observe(data, mean, {"noise_sd": pt.sqrt(variance(data, p))})
        if data.is_weighted:
            return super().observe_linear(data, design, weights, p)
        if "offset" in p or "imputation_variance" in p:
            return _observe_strata(data, design, weights, p)

        def dist(design: Any, weights: Any, sd: Any) -> Any:
            return self.distribution(pt.dot(design, weights), [sd])

        def logp(y: Any, design: Any, weights: Any, sd: Any) -> Any:
            table = pt.concatenate([design, y[:, None]], axis=1)
            triangle = pt.linalg.qr(table, mode="economic")[1]
            rows = y.shape[0].astype("float64")
            residuals = pt.dot(triangle[:, :-1], weights) - triangle[:, -1]
            return -0.5 * (pt.sum(residuals**2) / sd**2 + rows * pt.log(2 * pt.pi * sd**2))

        observe(data.y, design, weights, p["noise_sd"], logp=logp, dist=dist)


def _observe_strata(data: Data, design: Any, weights: Any, p: Variables) -> None:
    """The same with random effects or missing values, at a cost that grows with the strata.

    A stratum is the complete rows that share all their levels, or one row with a missing value.
    Only its mean meets the effects, and what varies within the strata goes into the triangle.
    """
    import pymc as pm
    import pytensor.tensor as pt

    from uqzoo.contract import effects_and_imputation
    from uqzoo.contract.ops import observe

    apart = np.where(data.missing.any(axis=1), np.arange(len(data)), -1)
    _, firsts, stratum, sizes = np.unique(
        np.c_[data.levels, apart],
        return_index=True,
        return_inverse=True,
        return_counts=True,
        axis=0,
    )
    own = effects_and_imputation.at_rows(data, data.take(firsts), p, "cell_")

    def dist(
        design: Any, weights: Any, sd: Any, offset: Any, extra: Any, stratum: Any, sizes: Any
    ) -> Any:
        mean = pt.dot(design, weights) + (offset[stratum] if offset.ndim else offset)
        return pm.Normal.dist(mean, pt.sqrt(sd**2 + (extra[stratum] if extra.ndim else extra)))

    def logp(
        y: Any,
        design: Any,
        weights: Any,
        sd: Any,
        offset: Any,
        extra: Any,
        stratum: Any,
        sizes: Any,
    ) -> Any:
        table = pt.concatenate([design, y[:, None]], axis=1)
        means = pt.zeros((sizes.shape[0], table.shape[1]))[stratum].inc(table) / sizes[:, None]
        triangle = pt.linalg.qr(table - means[stratum], mode="economic")[1]
        within = pt.dot(triangle[:, :-1], weights) - triangle[:, -1]
        between = pt.dot(means[:, :-1], weights) - means[:, -1] + offset
        total = pt.sum(within**2) / sd**2 + pt.sum(sizes * between**2 / (sd**2 + extra))
        total += sizes.sum() * pt.log(2 * pt.pi * sd**2) + pt.sum(pt.log1p(extra / sd**2))
        return -total / 2

    offset = own.get("offset", np.float64(0))
    extra = own.get("imputation_variance", np.float64(0))
    strata = pm.Data("cell", stratum), pm.Data("cell_size", sizes.astype(float))
    observe(data.y, design, weights, p["noise_sd"], offset, extra, *strata, logp=logp, dist=dist)


@kernel
def precisions(f: Array, scale: float) -> tuple[Array, Array]:
    """Each row's log factor on the scale, which is any second output, and then 1 / its scale²."""
    shift = f[1] if len(f) == 2 else np.zeros(f.shape[1])
    precision = np.empty(f.shape[1])
    for i in range(len(shift)):
        precision[i] = exp(-2 * shift[i]) / (scale * scale)
    return shift, precision


@kernel
def score(f: Array, y: Array, values: Array, by_f: Array, by_values: Array) -> float:
    """See `dispatch.score_with`."""
    shift, precision = precisions(f, values[0])
    total = 0.0
    mean = f[0]
    by_mean = by_f[0]
    by_shift = by_f[1] if len(f) == 2 else np.empty(len(y))
    for i in range(len(y)):
        residual = y[i] - mean[i]
        square = residual * residual * precision[i]
        total -= 0.5 * square + shift[i]
        by_mean[i] = residual * precision[i]
        by_shift[i] = square - 1
    by_values[0] += by_shift.sum() / values[0]
    return float(total - len(y) * np.log(values[0]))
