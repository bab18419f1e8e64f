"""y ~ N(f, noise_sd² + error²), where `error` is a row's known measurement error."""

from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data, Rows
from uqzoo.families.base import Free, Likelihood, Variables
from uqzoo.native.elementary import exp, kernel
from uqzoo.predictive.families import Normal

CODE = 0


def noise_prior(y_scale: float) -> Prior:
    """A prior for a noise scale: 95% of it lies between 1% and 4 times the target's own."""
    return Prior("LogNormal", mu=np.log(0.2 * y_scale), sigma=1.5)


def with_known_error(sd: Array, rows: Rows) -> Any:
    """Each draw's noise sd together with each row's known error: rows x draws, or 1 x draws."""
    return np.hypot(sd, rows.error[:, None]) if rows.error.any() else sd[None]


def variance(data: Data, p: Variables) -> Any:
    """The variance of each row's noise, in a program."""
    import pymc as pm

    own = p["noise_sd"] ** 2 + pm.Data("error", data.error) ** 2
    return own + p["gap_variance"] if "gap_variance" in p else own


class Gaussian(Likelihood):
    """Its parameter is `noise_sd`."""

    code = CODE

    def priors(self, data: Data) -> dict[str, Any]:
        return {"noise_sd": noise_prior(data.schema.y_scale)}

    def free(self, data: Data) -> dict[str, Free]:
        return {"noise_sd": Free("log_noise_sd", np.log(data.schema.y_scale), np.exp)}

    def values(self, p: Variables) -> list[Any]:
        return [p["noise_sd"]]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm

        return pm.Normal.dist(f, values[0] * np.exp(log_scale))

    def log_constant(self, values: Any, y: Any) -> Any:
        import pymc as pm

        return y.shape[0].astype("float64") * pm.logp(pm.Normal.dist(), np.float64(0))

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Normal:
        return Normal(f, with_known_error(draws["noise_sd"], rows) * np.exp(log_scale))

    def observe_linear(self, data: Data, design: Any, weights: Any, p: Variables) -> None:
        """Without known errors, a gradient's cost does not grow with the rows.

        The residuals' squared length is that of R(weights, -1), where R is the triangle of the QR
        factorisation of (design, y). R is a sufficient statistic, and is computed once.
        """
        import pytensor.tensor as pt

        from uqzoo.contract.ops import observe

        if data.error.any():
            mean = (
                pt.dot(design, weights) + p["offset"] if "offset" in p else pt.dot(design, weights)
            )
            return self.observe(data, mean, {"noise_sd": pt.sqrt(variance(data, p))})
        if {"offset", "gap_variance"} & p.keys():
            return _observe_cells(data, design, weights, p)

        def dist(design: Any, weights: Any, sd: Any) -> Any:
            return self.distribution(pt.dot(design, weights), [sd])

        def logp(y: Any, design: Any, weights: Any, sd: Any) -> Any:
            table = pt.concatenate([design, y[:, None]], axis=1)
            triangle = pt.linalg.qr(table, mode="economic")[1]
            rows = y.shape[0].astype("float64")
            residuals = pt.dot(triangle[:, :-1], weights) - triangle[:, -1]
            return -0.5 * (pt.sum(residuals**2) / sd**2 + rows * pt.log(2 * pt.pi * sd**2))

        observe(data.y, design, weights, p["noise_sd"], logp=logp, dist=dist)


def _observe_cells(data: Data, design: Any, weights: Any, p: Variables) -> None:
    """The same with effects or gaps, where a gradient's cost grows with the cells.

    A cell is the complete rows that share all their levels, or one row with a gap. Only its mean
    meets the effects, and what varies within the cells goes into the triangle.
    """
    import pymc as pm
    import pytensor.tensor as pt

    from uqzoo.contract import terms
    from uqzoo.contract.ops import observe

    apart = np.where(data.missing.any(axis=1), np.arange(len(data)), -1)
    _, firsts, cell, sizes = np.unique(np.c_[data.levels, apart], True, True, True, axis=0)
    own = terms.at_rows(data, data.take(firsts), p, "cell_")

    def dist(design: Any, weights: Any, sd: Any, offset: Any, more: Any, cell: Any, _: Any) -> Any:
        spread = pt.sqrt(sd**2 + (more[cell] if more.ndim else more))
        return pm.Normal.dist(
            pt.dot(design, weights) + (offset[cell] if offset.ndim else offset), spread
        )

    def logp(
        y: Any, design: Any, weights: Any, sd: Any, offset: Any, more: Any, cell: Any, sizes: Any
    ) -> Any:
        table = pt.concatenate([design, y[:, None]], axis=1)
        means = pt.zeros((sizes.shape[0], table.shape[1]))[cell].inc(table) / sizes[:, None]
        triangle = pt.linalg.qr(table - means[cell], mode="economic")[1]
        within, between = (pt.dot(t[:, :-1], weights) - t[:, -1] for t in (triangle, means))
        total = pt.sum(within**2) / sd**2 + pt.sum(sizes * (between + offset) ** 2 / (sd**2 + more))
        total += sizes.sum() * pt.log(2 * pt.pi * sd**2) + pt.sum(pt.log1p(more / sd**2))
        return -total / 2

    added = (own.get(name, np.float64(0)) for name in ("offset", "gap_variance"))
    cells = pm.Data("cell", cell), pm.Data("cell_size", sizes.astype(float))
    observe(data.y, design, weights, p["noise_sd"], *added, *cells, logp=logp, dist=dist)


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
    """See `likelihoods.score`."""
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
