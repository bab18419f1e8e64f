"""Whether `fit(sampler="pymc")` and the default sampler give the same predictions.

At each test row, z is the difference between the two fits' predictive CDFs at its y, in Monte Carlo
standard errors. A network's chains settle in different modes, so it is compared by its test score.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from common import clock, show

import uqzoo
from uqzoo.models import BNE, BNN, GP, Linear

MODELS = {"linear": Linear(), "gp": GP(), "bne": BNE(), "bnn": BNN(hidden=(8, 8))}
RUNS = {"bnn": {"chains": 4, "tune": 400, "draws": 100}, "bne": {"chains": 2, "tune": 500}}


def table(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A wave and a slope, with noise that grows along the wave."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(0, 6, rows), "u": rng.normal(size=rows)})
    return X, rng.normal(np.sin(X["x"]) + X["u"] / 2, 0.15 + 0.04 * X["x"])


def cdf(fit: uqzoo.Fit, X: pd.DataFrame, y: np.ndarray) -> tuple[Any, Any]:
    """The predictive CDF at each y, and its Monte Carlo standard error."""
    data = fit.data
    each = fit.model.components(data, fit.posterior.draws, data.schema.encode(X)).cdf(y[:, None])
    by_chain = each.reshape(len(y), fit.posterior.trace["posterior"].sizes["chain"], -1)
    return each.mean(axis=1), array_stats.mcse(by_chain, method="mean")


def compare(name: str, rows: int) -> None:
    """Print one model's line."""
    X, y = table(rows, 0)
    X_test, y_test = table(200, 1)
    fits = []
    figures: dict[str, Any] = {}
    for sampler, run in (("uqzoo", {}), ("pymc", RUNS.get(name, {}))):
        with clock() as spent:
            fit = MODELS[name].fit(X, y, sampler=sampler, seed=0, cores=1, progress=False, **run)
        fits.append(fit)
        figures[f"{sampler}_cpu_seconds"] = spent["cpu_seconds"]
        figures[f"{sampler}_converged"] = fit.posterior.convergence.ok
    ours, theirs = (fit.predict(X_test).logpdf(y_test) for fit in fits)
    figures |= {"uqzoo_score": ours.mean(), "pymc_score": theirs.mean()}
    figures["se_of_difference"] = (ours - theirs).std() / np.sqrt(len(y_test))
    if name != "bnn":
        (first, a), (second, b) = (cdf(fit, X_test[:40], y_test[:40]) for fit in fits)
        z = (first - second) / np.hypot(a, b)
        figures |= {"rms_z": np.sqrt((z**2).mean()), "largest_z": np.abs(z).max()}
        figures["largest_cdf_difference"] = np.abs(first - second).max()
    show(name, **figures)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("models", nargs="*", default=list(MODELS))
    arguments.add_argument("--rows", type=int, default=50)
    options = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # convergence is printed
    for model in options.models:
        compare(model, options.rows)
