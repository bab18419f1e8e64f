"""How often `run` picks the family that generated a table, and the totals of claims that follow.

    python benchmarks/detection.py [--tables 20] [--data FOLDER] [--totals 40]

A wrong pick counts as a tie if, on 2,000 new rows, its maximum-likelihood fit is within 4 nats per
300 rows of the true family's.
"""

import argparse
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import uqzoo
from uqzoo.contract.spec import checked
from uqzoo.models import MLE, Linear
from uqzoo.workflow.family_detection import propose

ROWS = 300


def _ratings(f, rng, shape):
    cuts = np.cumsum([-2.2, 0.5 + shape, 1.8 - shape, 1.2])
    return 1 + (f[:, None] + rng.logistic(size=(len(f), 1)) > cuts).sum(axis=1)


def _extra_zeros(f, rng, shape):
    counts = rng.poisson(np.exp(1.2 + 0.5 * f) * rng.gamma(8, 1 / 8, len(f)))
    return counts * (rng.random(len(f)) > expit(-1.3 + shape - 0.5 * f))


def _proportions(f, rng, shape):
    precision = 3 + 25 * shape
    return rng.beta(precision * expit(f - 0.5), precision * expit(0.5 - f)).clip(1e-9, 1 - 1e-9)


#: By name: the true options, and y from the linear predictor and a uniform number.
KINDS = {
    "gaussian": ({}, lambda f, rng, shape: 30 + 3 * f + rng.normal(0, 1 + 3 * shape, len(f))),
    "curved gaussian": (
        {},
        lambda f, rng, shape: 12 + 6 * np.exp(f / 1.5) + rng.normal(0, 2, len(f)),
    ),
    "gamma": (
        {"noise": "gamma"},
        lambda f, rng, shape: rng.gamma(1 + 9 * shape, 100 * np.exp(0.5 * f)),
    ),
    "log-normal": (
        {"transform": "log"},
        lambda f, rng, shape: np.exp(5 + 0.5 * f + rng.normal(0, 0.3 + shape, len(f))),
    ),
    "beta": ({"noise": "beta"}, _proportions),
    "ordinal": ({"noise": "ordinal"}, _ratings),
    "counts": (
        {"noise": "negative_binomial"},
        lambda f, rng, shape: rng.poisson(np.exp(shape + 0.5 * f) * rng.gamma(3, 1 / 3, len(f))),
    ),
    "zero_inflated": ({"noise": "zero_inflated"}, _extra_zeros),
}
REAL = {
    "yacht.csv": "resistance",
    "concrete.csv": "strength",
    "energy.csv": "heating_load",
    "power.csv": "output",
    "penguins.csv": "body_mass_g",
    "geyser.csv": "duration",
    "visits.csv": "visits",
    "wage.csv": "wage",
    "gasoline.csv": "yield",
    "rain.csv": "obs",
    "diamonds.csv.gz": "price",
}


def picks(kind: str, tables: int) -> Counter:
    """How many tables got the true family, one that ties with it, or a worse one."""
    truth, draw = KINDS[kind]
    found = Counter()
    for seed in range(tables):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(ROWS + 2000, 3))
        y = draw(X @ [0.8, -0.5, 0.0], rng, rng.random())
        chosen = propose(checked(Linear(), X[:ROWS], y[:ROWS])).options
        if chosen == truth:
            found["true"] += 1
            continue
        fits = [MLE(**options).fit(X[:ROWS], y[:ROWS], seed=0) for options in (truth, chosen)]
        own, other = (fit.predict(X[ROWS:]).logpdf(y[ROWS:]).mean() for fit in fits)
        found["tie" if ROWS * (own - other) < 4 else f"worse: {chosen}"] += 1
    return found


def totals(repeats: int, models: list[str] | None) -> None:
    """The total of 300 new exponential claims, after a run on 300 others."""
    ratios = []
    covered = []
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(2 * ROWS, 2)), columns=["age", "value"])
        mean = 1000 * np.exp(0.4 * X["value"].to_numpy())
        y = rng.exponential(mean)
        table = X[:ROWS].assign(claim=y[:ROWS])
        result = uqzoo.run(table, target="claim", models=models, seed=seed, progress=False)
        sums = result.predict(X[ROWS:]).rvs(1000, seed=0, joint=True).sum(axis=1)
        lower, upper = np.quantile(sums, [0.05, 0.95])
        ratios.append(sums.mean() / mean[ROWS:].sum())
        covered.append(lower <= y[ROWS:].sum() <= upper)
        print(f"  seed {seed}: {result.answer.model}, ratio {ratios[-1]:.3f}", flush=True)
    error = np.std(ratios) / np.sqrt(repeats)
    print(f"totals: ratio {np.mean(ratios):.3f} ± {error:.3f}, coverage {np.mean(covered):.2f}")


def main() -> None:
    """Print each kind's picks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--tables", type=int, default=20)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--totals", type=int, default=0)
    parser.add_argument("--models", nargs="*", help="for the totals, in place of the default run")
    given = parser.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)
    for kind in given.kinds if given.tables else ():
        print(kind, dict(picks(kind, given.tables)), flush=True)
    for name, target in REAL.items() if given.data else ():
        X = pd.read_csv(given.data / name).dropna().drop(columns="date", errors="ignore")
        y = X.pop(target)
        print(name, *propose(checked(Linear(), X, y)), flush=True)
    if given.totals:
        totals(given.totals, given.models)


if __name__ == "__main__":
    main()
