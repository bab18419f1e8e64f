"""The default network's CPU time and test scores. Run it under each version to be compared."""

import resource
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import TARGETS, clock, parser, show, uci_split
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from uqzoo import TrustWarning
from uqzoo.models import BNN

QUIET = {"cores": 1, "progress": False}
OTHER_TARGETS = {"mcycle": "accel", "penguins": "species"}


def shuffled_split(path: Path, target: str, share: float, seed: int) -> tuple[Any, Any, Any, Any]:
    """X and y for a `share` of the complete rows, and then for the others."""
    table = pd.read_csv(path).dropna().sample(frac=1, random_state=seed)
    X = table.drop(columns=target)
    rows = round(share * len(table))
    return X[:rows], table[target][:rows], X[rows:], table[target][rows:]


def small(folder: Path, name: str, split: int, folds: bool) -> None:
    """A fit with warm caches and, if asked for, its five refits."""
    if name in TARGETS:
        X, y, X_test, y_test = uci_split(folder, name, split)
    else:
        X, y, X_test, y_test = shuffled_split(
            folder / f"{name}.csv", OTHER_TARGETS[name], 0.75, split
        )
    BNN().fit(X, y, seed=0, chains=1, tune=1, draws=4, **QUIET)  # compiles
    with clock() as spent:
        fit = BNN().fit(X, y, seed=split, **QUIET)
    terms = fit.predict(X_test).logpdf(y_test)
    show(f"{name} {split}:", cpu_seconds=spent["cpu_seconds"], log_density=terms.mean())
    if folds:
        with clock() as spent:
            held = fit.kfold(5)
        show(f"{name} {split}, 5-fold:", cpu_seconds=spent["cpu_seconds"], elpd=held.elpd / len(y))


def diamonds(folder: Path, model: BNN, seconds: float) -> None:
    """50,000 training rows, within so many CPU seconds, beside gradient boosting."""
    from uqzoo.models.bnn.run_length import affordable_run

    X, y, X_test, y_test = shuffled_split(folder / "diamonds.csv.gz", "price", 50_000 / 53_940, 1)
    inputs = model.fit(X[:2000], y[:2000], seed=0, chains=1, tune=1, draws=4, **QUIET).data.z.shape[
        1
    ]
    run = affordable_run(len(X), inputs, 0, seconds)
    length = {"chains": run.chains, "tune": run.tune, "draws": run.draws}
    with clock() as fitting:
        fit = model.fit(X[: run.rows], y[: run.rows], seed=0, **length, **QUIET)
    with clock() as scoring:
        fit.loo()
    predictive = fit.predict(X_test)
    lower, upper = predictive.interval(0.9)
    show(
        f"diamonds, {model} in {seconds:g} s:",
        rows=run.rows,
        **length,
        cpu_seconds=fitting["cpu_seconds"],
        loo_seconds=scoring["cpu_seconds"],
        mae=np.abs(predictive.median() - y_test).mean(),
        mae_of_mean=None if model.transform else np.abs(predictive.mean() - y_test).mean(),
        coverage=((lower <= y_test) & (y_test <= upper)).mean(),
        lowest=lower.min(),
        highest=upper.max(),
        peak_gb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    )
    both = pd.concat([X, X_test]).astype(dict.fromkeys(["cut", "color", "clarity"], "category"))
    with threadpool_limits(1):
        boosted = HistGradientBoostingRegressor(random_state=0).fit(both[: len(X)], y)
        show("diamonds, boosting:", mae=np.abs(boosted.predict(both[len(X) :]) - y_test).mean())


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("tables", nargs="+", choices=[*TARGETS, *OTHER_TARGETS, "diamonds"])
    arguments.add_argument("--splits", type=int, default=1)
    arguments.add_argument("--folds", action="store_true", help="time five refits too")
    arguments.add_argument("--seconds", type=float, nargs="+", default=[5, 20, 130])
    given = arguments.parse_args()
    warnings.simplefilter("ignore", TrustWarning)  # the chains sit in different modes
    for table in given.tables:
        if table == "diamonds":
            for allowance in given.seconds:
                diamonds(given.data, BNN(transform="log"), allowance)
                diamonds(given.data, BNN(noise="gamma"), allowance)
        else:
            for number in range(given.splits):
                small(given.data, table, number, given.folds)
