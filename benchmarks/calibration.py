"""Simulation-based calibration (Talts et al., 2018).

Parameters and data are drawn from a program's own prior, and the model is fitted. If sampling is
right, each true value's rank among the posterior draws is uniform. `--broken` drops the Jacobian of
every change of variable, and must make the check fail.
"""

import logging
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import pymc as pm
from common import clock, parser, show
from scipy import stats

from uqzoo import Prior
from uqzoo.base.arrays import thin
from uqzoo.contract.spec import checked, prepared
from uqzoo.data.rows import Data
from uqzoo.inference.settings import Settings
from uqzoo.models import BNE, GP, Linear
from uqzoo.models.linear.priors import ridge_of
from uqzoo.posterior.finding import find_posterior

RANKS = 19
STANDARD, SPREAD = Prior("Normal", mu=0, sigma=1), Prior("LogNormal", mu=-1, sigma=0.5)
SMALL = Prior("HalfNormal", sigma=0.4)
MODELS = {
    "linear": Linear(),
    "linear-given": Linear(
        prior_cov_scale=4, priors={"noise_variance": Prior("InverseGamma", alpha=3, beta=1)}
    ),
    "gp": GP(
        priors={
            "amplitude": Prior("LogNormal", mu=0, sigma=0.8),
            "lengthscale": Prior("LogNormal", mu=0, sigma=0.7),
            "noise_sd": SPREAD,
            "intercept": STANDARD,
        }
    ),
    "bne": BNE(
        ["member"],
        priors={
            "level": STANDARD,
            "weights": STANDARD,
            "noise_sd": SPREAD,
            "delta_lengthscale": 2,
            "scale_lengthscale": 3,
            **{f"{part}_amplitude": SMALL for part in ("delta", "scale", "drift", "shape")},
        },
    ),
}


def observing(data: Data, y: Any) -> Data:
    """The same priors for another y. A linear model's change of variable follows the y."""
    data = replace(data, observed=y)
    if data.state.get("reference") and "projected" in data.state:
        return replace(data, state={**data.state, "projected": ridge_of(data).projected})
    return data


def ranks(name: str, replicates: int) -> pd.DataFrame:
    """One row of ranks, from 0 to `RANKS`, for each replicate."""
    model, x = MODELS[name], np.linspace(-2, 2, 15)
    X = pd.DataFrame({"x": x, "member": np.sin(2 * x)}).iloc[:, : 1 if name == "gp" else 2]
    data = prepared(model, checked(model, X, np.cos(3 * x)))  # this y fixes any default priors
    simulated = pm.sample_prior_predictive(
        replicates,
        model=model.program(data),
        random_seed=0,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    rows = []
    for index in range(replicates):
        y = simulated["prior_predictive"]["y"].values[0, index]
        settings = Settings("nuts", seed=index, draws=190, tune=80, chains=1, cores=1)
        fit = find_posterior(model, observing(data, y), settings, progress=False, refit=True)
        draws, row = thin(fit.draws, RANKS), {}
        for variable in fit.parameters:
            below = draws[variable] < simulated["prior"][variable].values[0, index]
            row |= {f"{variable}{i or ''}": n for i, n in enumerate(np.ravel(below.sum(axis=0)))}
        rows.append(row)
    return pd.DataFrame(rows)


def uniformity(table: pd.DataFrame) -> Any:
    """For each parameter, the p-value of a Kolmogorov-Smirnov test on its jittered ranks."""
    jittered = (table + np.random.default_rng(0).random(table.shape)) / (RANKS + 1)
    return jittered.apply(lambda column: stats.kstest(column, "uniform").pvalue)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("models", nargs="+", choices=MODELS)
    arguments.add_argument("--replicates", type=int, default=100)
    arguments.add_argument("--broken", action="store_true")
    options = arguments.parse_args()
    logging.getLogger("pymc").setLevel(logging.WARNING)
    for name in options.models:
        with ExitStack() as patches, clock() as time:
            if options.broken:
                logp = pm.Model.logp
                patches.enter_context(
                    mock.patch.object(
                        pm.Model,
                        "logp",
                        lambda *a, logp=logp, **k: logp(*a, **k | {"jacobian": False}),
                    )
                )
            p = uniformity(ranks(name, options.replicates))
        adjusted = min(1.0, p.min() * len(p))  # Bonferroni's correction
        show(
            name,
            verdict="uniform" if adjusted > 0.01 else "FAILED",
            adjusted_p=adjusted,
            **p,
            **time,
        )
