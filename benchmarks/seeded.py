"""Whether two versions of uqzoo give the same predictions for one seed, and in the same time.

    OTHER/bin/python benchmarks/seeded.py --save other.json
    python benchmarks/seeded.py --against other.json

Each model is fitted with three seeds. A shift is the root mean square difference between the
versions, for the same seeds, over that between seeds: near 1 is Monte Carlo error, and 0 is the
same draws. The time is that of the quickest fit, so it leaves compiling out.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import clock, show

import uqzoo
from uqzoo import models

SEEDS = (0, 1, 2)
NEW = pd.DataFrame({"x": [0.5, 2.0, 5.0, 8.0, 11.0], "site": list("abcab")})


def cases() -> dict[str, tuple[uqzoo.Model, pd.DataFrame, np.ndarray]]:
    """Every model on a quantity or on classes, and a linear one on counts with random effects."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 10, 60)})
    y = np.sin(X["x"].to_numpy()) + rng.normal(0, 0.2, len(X))
    labels = np.where(y + rng.normal(0, 0.3, len(X)) > 0, "high", "low")
    found = {}
    for name in models.__all__:
        model = getattr(models, name)
        found[name] = model(), X, y if "regression" in model.tasks else labels
    sites = X.assign(site=np.resize(list("abcdef"), len(X)))
    found["counts"] = models.Linear(noise="poisson", effects="site"), sites, rng.poisson(2 + y)
    return found


def record(model: uqzoo.Model, X: pd.DataFrame, y: np.ndarray) -> dict:
    """By seed, the predictive means and sds, or the probabilities; and the least CPU time."""
    values = []
    seconds = []
    for seed in SEEDS:
        with clock() as spent:
            fit = model.fit(X, y, seed=seed, progress=False)
            predictive = fit.predict(NEW)
            found = predictive.proba() if fit.classes else [predictive.mean(), predictive.std()]
        values.append(np.ravel(found).tolist())
        seconds.append(spent["cpu_seconds"])
    return {"values": values, "cpu_seconds": min(seconds)}


def shift(ours: dict, theirs: dict) -> float:
    """The difference between the versions, in units of the difference between two seeds."""
    values = np.array([ours["values"], theirs["values"]])
    between_versions = np.mean((values[0] - values[1]) ** 2)
    between_seeds = 2 * values.var(axis=1, ddof=1).mean()
    return float(np.sqrt(between_versions / max(between_seeds, 1e-20)))


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--save", type=Path, help="write this version's figures")
    arguments.add_argument("--against", type=Path, help="another version's figures")
    options = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # both versions give the same ones
    other = json.loads(options.against.read_text()) if options.against else {}
    records = {}
    for name, case in cases().items():
        records[name] = ours = record(*case)
        if name in other:
            ratio = ours["cpu_seconds"] / other[name]["cpu_seconds"]
            show(name, shift=shift(ours, other[name]), time_ratio=ratio)
        if options.save:
            options.save.write_text(json.dumps(records))
