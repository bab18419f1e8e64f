"""Whether `Linear`'s default prior finds known coefficients, and still predicts wide tables.

Each figure is given for the default, and for `shrink=True`, whose scale has no floor.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from uqzoo import TrustWarning
from uqzoo.base.parallel import serial_blas
from uqzoo.contract.spec import checked, prepared
from uqzoo.models import Linear

#: Rows, inputs, and the correlation of any two inputs.
TALL = [(30, 5, 0.0), (100, 11, 0.0), (100, 19, 0.8), (500, 50, 0.0)]
WIDE = [(30, 100, 0.0), (50, 50, 0.5), (60, 30, 0.0), (60, 19, 0.0), (80, 19, 0.0)]
#: The number of inputs that matter. None is all of them.
KINDS = {"lone": 1, "few": 3, "all": None}
COEFFICIENT_BAND = (0.85, 0.96)
PREDICTIVE_BAND = (0.87, 0.94)
NEW_ROWS = 200


def inputs(rng: np.random.Generator, rows: int, size: int, correlation: float) -> np.ndarray:
    shared = np.sqrt(correlation) * rng.normal(size=(rows, 1))
    return shared + np.sqrt(1 - correlation) * rng.normal(size=(rows, size))


def gaussian(
    model: Linear, shape: tuple[int, int, float], active: int | None, seed: int
) -> dict[str, float]:
    """One table, in closed form. Each real effect is three of its standard errors in a tall one."""
    rng = np.random.default_rng(seed)
    rows, size, correlation = shape
    real = slice(active)
    w = np.zeros(size)
    w[real] = rng.choice([-3, 3], size)[real] / np.sqrt(rows * (1 - correlation))
    X = inputs(rng, rows + NEW_ROWS, size, correlation)
    y = X @ w + rng.normal(size=len(X))
    data = prepared(model, checked(model, X[:rows], y[:rows], count_copies=True))
    draws = model.closed_form(data).sample(1000, rng)
    means = draws["w"][:, :1] + draws["w"][:, 1:] @ X[rows:].T
    pit = stats.norm.cdf(y[rows:], means[:200], draws["noise_sd"][:200, None]).mean(axis=0)
    found = judged(draws["w"][:, 1:][:, real], w[real])
    return found | {"predictive": np.mean(np.abs(pit - 0.5) < 0.45)}


def judged(draws: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The estimates as a share of the truth, and the coverage of their 90% intervals."""
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    covered = (low < truth) & (truth < high)
    return {"estimate": np.mean(draws.mean(axis=0) / truth), "coverage": covered.mean()}


def sampled(kind: str, shrink: bool, seed: int) -> dict[str, float]:
    """A treatment's effect of 0.6 among ten idle inputs, in 100 rows, by NUTS."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(100, 10))).add_prefix("idle")
    X.insert(0, "treated", rng.permutation(100) % 2)
    f = 0.6 * X["treated"].to_numpy()
    options: dict[str, Any] = {}
    if kind == "counts":
        y = rng.poisson(np.exp(f))
        options = {"noise": "poisson"}
    elif kind == "classes":
        y = rng.random(100) < special.expit(f)
    else:
        X["site"] = np.arange(100) % 10
        y = f + rng.normal(size=10)[X["site"]] + rng.normal(size=100)
        options = {"effects": ["site"]}
    fit = Linear(shrink=shrink, **options).fit(X, y, seed=seed, chains=1, draws=500, progress=False)
    return judged(fit.trace["posterior"]["w"].values[0, :, 1:2], np.array([0.6]))


def averaged(one: Callable[[bool, int], dict[str, float]], repeats: int) -> pd.Series:
    priors = {"default": False, "shrink=True": True}
    return pd.concat(
        {
            name: pd.DataFrame([one(shrink, seed) for seed in range(repeats)]).mean()
            for name, shrink in priors.items()
        }
    )


def by_shape(shapes: list[tuple[int, int, float]], repeats: int) -> pd.DataFrame:
    found = {}
    for shape in shapes:
        for kind, active in KINDS.items():

            def one(shrink: bool, seed: int, shape: Any = shape, active: Any = active) -> Any:
                return gaussian(Linear(shrink=shrink), shape, active, seed)

            found[(*shape, kind)] = averaged(one, repeats)
    return pd.DataFrame(found).T.rename_axis(["rows", "inputs", "correlation", "effects"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=400, help="tables of each tall shape")
    parser.add_argument("--sampled", type=int, help="fit so many of each other kind, by NUTS")
    arguments = parser.parse_args()
    if arguments.sampled:
        warnings.simplefilter("ignore", TrustWarning)  # one chain has no r-hat
        for kind in ("counts", "classes", "effects"):
            found = averaged(lambda *given, kind=kind: sampled(kind, *given), arguments.sampled)
            print(kind, found.round(2).to_dict(), flush=True)
        return
    with serial_blas():
        tall = by_shape(TALL, arguments.repeats)
        wide = by_shape(WIDE, arguments.repeats // 5)
    print(tall.round(2).to_string(), wide.round(2).to_string(), sep="\n\n")
    within = tall["default", "coverage"].between(*COEFFICIENT_BAND).all()
    within &= wide["default", "predictive"].between(*PREDICTIVE_BAND).all()
    raise SystemExit(0 if within else "A coverage lies outside its band.")


if __name__ == "__main__":
    main()
