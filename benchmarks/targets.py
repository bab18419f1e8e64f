"""Counts, censored rows, bounds and rounding: against references, and what they cost."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from common import clock, parser, show
from sklearn.datasets import load_diabetes
from speed import ours, theirs

import uqzoo
from uqzoo.contract.spec import checked
from uqzoo.models import BNE, BNN, GP, MLE, Linear
from uqzoo.models.bne.state import LENGTHSCALES
from uqzoo.workflow.family_detection import propose

COUNTS = {"noise": "negative_binomial", "exposure_column": "trap_days"}
LIMITS = {"transform": "log", "censored_column": "below_limit", "censoring": "left"}


def read(options: Any, name: str, target: str) -> tuple[pd.DataFrame, pd.Series]:
    """A table's inputs and its target."""
    table = pd.read_csv(options.data / f"{name}.csv")
    return table.drop(columns=target), table[target]


def references(options: Any) -> None:
    """Maximum likelihood, and how many posterior sds `Linear` lies from it."""
    for name, target, given in (("roaches", "caught", COUNTS), ("tce", "tce", LIMITS)):
        X, y = read(options, name, target)
        estimate = MLE(**given).fit(X, y).estimate
        summary = Linear(**given).fit(X, y, seed=0).summary()
        peak = {f"w[{k}]": v for k, v in estimate.params.items()} | dict(estimate.noise)
        gaps = (summary["mean"] - pd.Series(peak)) / summary["sd"]
        show(name, **peak, greatest_gap=gaps.abs().max())


def rain(options: Any) -> None:
    """The BNE on the years from 2005, or with `--validate` on 2003 and 2004 from those before."""
    X, y = read(options, "rain", "obs")
    dates = pd.to_datetime(X.pop("date"))
    end = 2003 if options.validate else 2005
    train = dates.dt.year < end
    test = dates.dt.year.between(end, 2004 if options.validate else 9999)
    angle = 2 * np.pi * dates.dt.day_of_year / 365.25
    roots = np.sqrt(X)
    season = {"sin": np.sin(angle), "cos": np.cos(angle)}
    mean = roots.mean(axis=1)
    summary = pd.DataFrame({"pred_mean": mean**2, "mean": mean, "sd": roots.std(axis=1)})
    tables = {"members": X, "summary": summary, "season": X.assign(**season)}
    tables["smooth season"] = summary.assign(**season)
    for name in options.inputs or tables:
        # Neighbouring days share their errors, which a learnt lengthscale takes for a season.
        long = 4 * tables[name].filter(regex="^(?!pred_)").loc[train].std().to_numpy()
        priors = dict.fromkeys(LENGTHSCALES, long) if name.startswith("smooth") else {}
        with clock() as time:
            model = BNE(members="pred_*", transform="sqrt", bounds=(0, None), priors=priors)
            fit = model.fit(tables[name][train], y[train], seed=0)
        for part, nested in fit.nested.items():
            p = nested.predict(tables[name][test])
            truth = y[test].to_numpy()
            brier = np.mean((p.pdf(0) - (truth == 0)) ** 2)
            scores = {"crps": p.crps(truth).mean(), "brier": brier, "log": p.logpdf(truth).mean()}
            show(f"rain, {name}, {part}", **scores, ok=nested.convergence.ok, **time)


def noticing(options: Any) -> None:
    """What `run` would choose."""
    targets = {"ames": "price", "penguins": "body_mass_g", "visits": "visits", "rain": "obs"}
    targets |= {"roaches": "caught", "geyser": "duration", "yacht": "resistance", "mcycle": "accel"}
    tables = {name: read(options, name, target) for name, target in targets.items()}
    tables["diabetes"] = load_diabetes(return_X_y=True, as_frame=True)
    for name, (X, y) in tables.items():
        X = X[y.notna()].select_dtypes("number").dropna(axis=1)
        with clock() as time:
            chosen = propose(checked(Linear(), X, y.dropna()))[0]
        show(name, chosen=chosen or "continuous", **time)


def geyser(options: Any) -> None:
    """Durations were timed to the second, but at night only noted as 2, 3 or 4 minutes."""
    X, y = read(options, "geyser", "duration")
    for step in (None, 1 / 60, 0.1):
        for seed in range(3):
            found = BNE(resolution=step).fit(X, y, seed=seed).convergence
            show("geyser", step=step, seed=seed, ok=found.ok, r_hat=found.r_hat, ess=found.ess_bulk)


def simulated(rows: int) -> tuple[pd.DataFrame, dict[str, tuple[Any, dict[str, Any]]]]:
    """Three inputs, and a target and options for each kind. A third of the rows are censored."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 3))).add_prefix("x")
    f = 1 + 0.5 * X["x0"] + 0.5 * np.sin(2 * X["x1"])
    y = f + rng.normal(0, 0.5, rows)
    return X, {
        "gaussian": (y, {}),
        "counts": (rng.poisson(np.exp(f) * rng.gamma(3, 1 / 3, rows)), {"noise": COUNTS["noise"]}),
        "censored": (np.maximum(y, 0.65), {"bounds": (0.65, None)}),
    }


def cost(options: Any) -> None:
    """A default fit's CPU time, as a ratio to the Gaussian one of the same size."""
    zoo = {"linear": Linear(), "bnn": BNN(), "gp": GP(), "bne": BNE()}
    for name in options.models or zoo:
        for rows in options.rows:
            X, targets = simulated(rows)
            seconds = {}
            for kind, (y, given) in targets.items():
                if name == "bne" and kind == "counts":
                    given = {"transform": "sqrt", "resolution": 1}
                model = replace(zoo[name], **given)
                model.fit(X[:40], y[:40], seed=0, draws=10, tune=10, chains=1)  # compiles it
                with clock() as time:
                    model.fit(X, y, seed=0)
                seconds[kind] = time["cpu_seconds"]
            ratios = {kind: seconds[kind] / seconds["gaussian"] for kind in ("counts", "censored")}
            show(f"{name}, {rows} rows", gaussian_cpu_seconds=seconds["gaussian"], **ratios)


def plain(options: Any) -> None:
    """`Linear`'s efficiency in sampling and in the whole fit, as ratios to plain PyMC's."""
    for rows in options.rows:
        X, targets = simulated(rows)
        design = np.column_stack([np.ones(rows), X])
        for kind in ("counts", "censored"):
            y, given = targets[kind]
            with pm.Model() as program:
                f = design @ pm.Normal("w", 0, 2, shape=4)
                if kind == "counts":
                    size = 1 / pm.Gamma("dispersion", 0.5, 0.25)
                    pm.NegativeBinomial("y", mu=pm.math.exp(f), alpha=size, observed=y)
                else:
                    sd = pm.LogNormal("noise_sd", np.log(0.2 * y.std()), 1.5)
                    pm.Censored("y", pm.Normal.dist(f, sd), lower=0.65, observed=y)
            names = ["w", "dispersion" if kind == "counts" else "noise_sd"]
            ratio = ours(Linear(prior_cov=4, **given), X, y, names) / theirs(program, names)
            show(f"{kind}, {rows} rows", ratio=ratio)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (references, rain, noticing, geyser, cost, plain)}
    arguments = parser(__doc__)
    arguments.add_argument("tasks", nargs="+", choices=tasks)
    arguments.add_argument("--validate", action="store_true")
    arguments.add_argument("--inputs", nargs="+")
    arguments.add_argument("--models", nargs="+")
    arguments.add_argument("--rows", type=int, nargs="+", default=[300, 3000])
    chosen = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # each task prints what it needs of them
    for task in chosen.tasks:
        tasks[task](chosen)
