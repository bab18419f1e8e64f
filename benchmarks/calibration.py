"""Simulation-based calibration (Talts et al., 2018).

Parameters and data are drawn from a program's own prior, and the model is fitted. If sampling is
right, each true value's rank among the posterior draws is uniform. `--broken` counts the Jacobian
of every change of variable twice, and must make the check fail.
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
from uqzoo.data.observation_model import ObservationModel, backward
from uqzoo.data.rows import Data
from uqzoo.inference.settings import Settings
from uqzoo.models import BNE, GP, Linear
from uqzoo.models.linear.priors import ridge_of
from uqzoo.posterior.fitting import find_posterior

RANKS = 19
STANDARD = Prior("Normal", mu=0, sigma=1)
SPREAD = Prior("LogNormal", mu=-1, sigma=0.5)
SMALL = Prior("HalfNormal", sigma=0.4)
LINE = Linear(prior_mean=[1, 0, 0], prior_cov=0.25, priors={"noise_sd": SPREAD})
PROCESS = {
    "amplitude": Prior("LogNormal", mu=0, sigma=0.5),
    "lengthscale": Prior("LogNormal", mu=0, sigma=0.7),
    "intercept": STANDARD,
}
MODELS = {
    "linear": Linear(),
    "linear-given": Linear(
        prior_cov_scale=4, priors={"noise_variance": Prior("InverseGamma", alpha=3, beta=1)}
    ),
    "effects": replace(LINE, effects=["site"], priors={"noise_sd": SPREAD, "effect_sd": SMALL}),
    "count-effects": replace(LINE, noise="poisson", effects=["site"], priors={"effect_sd": SMALL}),
    "poisson": replace(LINE, noise="poisson", exposure_column="days", priors={}),
    "negative-binomial": replace(
        LINE, noise="negative_binomial", exposure_column="days", priors={}
    ),
    "student": replace(LINE, noise="student", priors={"noise_scale": SPREAD}),
    "censored": replace(LINE, transform="log", censored_column="side", censoring="both"),
    "bounded": replace(LINE, noise="student", bounds=(0, 2), priors={"noise_scale": SPREAD}),
    "rounded": replace(LINE, transform="sqrt", resolution=1),
    "gp": GP(priors={**PROCESS, "noise_sd": SPREAD}),
    "gp-counts": GP(noise="negative_binomial", n_inducing=8, priors=PROCESS),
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
    observation = data.schema.observation
    limited = np.isclose(y, data.y, rtol=0, atol=1e-12)
    observed = observation.support.record(backward(observation.transform, y.astype(float)))
    data = replace(data, observed=observed, censored=data.censored * limited)
    if data.state.get("reference") and "projected" in data.state:
        return replace(data, state={**data.state, "projected": ridge_of(data).projected})
    return data


def ranks(name: str, replicates: int) -> pd.DataFrame:
    """One row of ranks, from 0 to `RANKS`, for each replicate."""
    model = MODELS[name]
    x = np.linspace(-2, 2, 15)
    X = pd.DataFrame({"x": x, "member": np.sin(2 * x)})
    X = X.iloc[:, : 1 if isinstance(model, GP) else 2]
    extras = {"days": np.linspace(0.5, 3, 15), "side": np.resize([-1, 1, 0], 15)}
    extras["site"] = np.resize([0, 1, 2, 3, 0, 1, 0], 15)
    X = X.assign(**{name: extras[name] for name in (*model.observation().columns, *model.effects)})
    y = np.cos(3 * x)  # it fixes any default priors, and the limits of censored rows
    if model.observation() != ObservationModel():
        y = model.observation().support.record(1.3 * np.exp(y))
    data = prepared(model, checked(model, X, y))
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
        draws = thin(fit.draws, RANKS)
        row = {}
        for variable in [*fit.parameters, *["effect"] * bool(model.effects)]:
            below = draws[variable] < simulated["prior"][variable].values[0, index]
            row |= {f"{variable}{i or ''}": n for i, n in enumerate(np.ravel(below.sum(axis=0)))}
        rows.append(row)
    return pd.DataFrame(rows)


def uniformity(table: pd.DataFrame) -> Any:
    """For each parameter, the p-value of a Kolmogorov-Smirnov test on its jittered ranks."""
    jittered = (table + np.random.default_rng(0).random(table.shape)) / (RANKS + 1)
    return jittered.apply(lambda column: stats.kstest(column, "uniform").pvalue)


def doubled(program: pm.Model, *some: Any, logp: Any = pm.Model.logp, **options: Any) -> Any:
    """`pm.Model.logp`, but the whole program's density counts its Jacobians twice."""
    if some or options:
        return logp(program, *some, **options)
    return 2 * logp(program) - logp(program, jacobian=False)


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
                patches.enter_context(mock.patch.object(pm.Model, "logp", doubled))
            p = uniformity(ranks(name, options.replicates))
        adjusted = min(1.0, p.min() * len(p))  # Bonferroni's correction
        show(
            name,
            verdict="uniform" if adjusted > 0.01 else "FAILED",
            adjusted_p=adjusted,
            **p,
            **time,
        )
