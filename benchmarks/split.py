"""Is the decomposition right? Every model of the zoo, on tables whose truth is known.

x is uniform on (0, 10) but not in (4, 6). A number is sin x plus noise whose sd rises from 0.1 to
0.3. A class has the log odds 2 sin x, and its variances are those of one class's indicator.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from common import clock, parser, show
from scipy.special import expit
from scipy.stats import spearmanr

import uqzoo
from uqzoo import models

FEW = 60
MANY = 240
AMONG = np.r_[np.linspace(0.2, 3.8, 37), np.linspace(6.2, 9.8, 37)]
GAP = np.linspace(4.5, 5.5, 11)
#: A basis that can follow a sine, for the models that are given one.
OPTIONS = {"Polynomial": {"degree": 7}, "MLE": {"basis": "polynomial", "degree": 7}}


def truth(x: Any, classes: bool) -> tuple[Any, Any]:
    """The mean of y and its variance."""
    p = expit(2 * np.sin(x))
    return (p, p * (1 - p)) if classes else (np.sin(x), (0.1 + 0.02 * x) ** 2)


def table(rows: int, classes: bool, seed: int) -> tuple[Any, Any]:
    """x and y."""
    rng = np.random.default_rng([seed, rows])
    x = rng.uniform(0, 8, rows)
    x[x > 4] += 2
    mean, variance = truth(x, classes)
    return x, rng.random(rows) < mean if classes else rng.normal(mean, np.sqrt(variance))


def parts(fit: uqzoo.Fit, x: Any) -> pd.DataFrame:
    """At each x, the two variances that the fit states, the true noise's, and its squared error."""
    classes = bool(fit.classes)
    predictive = fit.predict(x)
    mean, noise = truth(x, classes)
    stated = fit.decompose(x, measure="variance")
    found = np.asarray(predictive.proba())[:, 1] if classes else predictive.mean()
    both = {name: stated[name].values / (1 + classes) for name in ("aleatoric", "epistemic")}
    return pd.DataFrame({**both, "noise": noise, "error": (found - mean) ** 2, "x": x})


def figures(model: Any, classes: bool, seeds: int) -> dict[str, float]:
    """Ratios of standard deviations, each from variances that are averaged over x and the seeds."""
    each = {}
    for rows in (FEW, MANY):
        fits = [
            model.fit(*table(rows, classes, seed), seed=seed, cores=1, progress=False)
            for seed in range(seeds)
        ]
        for place, x in {"among": AMONG, "gap": GAP}.items():
            each[rows, place] = pd.concat([parts(fit, x) for fit in fits])
    few = each[FEW, "among"]
    many = each[MANY, "among"]
    gap = each[MANY, "gap"]

    def ratio(above: Any, below: Any) -> float:
        return float(np.sqrt(above.mean() / below.mean()))

    by_x = pd.concat([many, gap]).groupby("x").mean()
    return {
        "noise_few": ratio(few["aleatoric"], few["noise"]),
        "noise_many": ratio(many["aleatoric"], many["noise"]),
        "noise_misfit": float(np.exp(np.abs(np.log(many["aleatoric"] / many["noise"])).mean() / 2)),
        "doubt_few": ratio(few["epistemic"], few["error"]),
        "doubt_many": ratio(many["epistemic"], many["error"]),
        "doubt_gap": ratio(gap["epistemic"], gap["error"]),
        "tracks": float(spearmanr(by_x["epistemic"], by_x["error"]).statistic),
        "more_rows": ratio(many["epistemic"], few["epistemic"]),
        "in_gap": ratio(gap["epistemic"], many["epistemic"]),
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", choices=models.__all__, default=models.__all__)
    arguments.add_argument("--tasks", nargs="+", default=["regression", "classification"])
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # each fit is measured as it comes
    for task in options.tasks:
        for name in options.models:
            if task not in (kind := getattr(models, name)).tasks:
                continue
            try:
                with clock() as time:
                    found = figures(
                        kind(**OPTIONS.get(name, {})), task != "regression", options.seeds
                    )
                show(f"{task} {name}", **found, cpu=time["cpu_seconds"])
            except uqzoo.InputError as error:
                show(f"{task} {name}", refused=error)
