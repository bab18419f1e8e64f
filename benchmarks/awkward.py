"""What fits claim on awkward tables, beside what fresh rows from the same truth show.

Each table has a random truth, which is linear for even seeds and bends for odd ones. The models are
fitted and graded as `uqzoo run` does it. A fit that is graded sound must keep its word.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from common import parser, show

import uqzoo
from uqzoo.models import BNE, BNN, GP, Linear, Polynomial

FRESH = 2000


@dataclass(frozen=True)
class Kind:
    """How a table departs from 120 clean rows of three inputs."""

    rows: int = 120
    inputs: int = 3
    idle: int = 0
    noise: Callable[[np.random.Generator, Any], Any] = lambda rng, x: rng.normal(size=len(x))
    shown: Callable[[Any], Any] = lambda x: x
    recorded: Callable[[Any], Any] = lambda y: y
    copies: float = 0.0
    #: Rows to a site, and whether the user says which site each is from.
    site: int = 0
    declared: bool = False


def _trips(x: Any) -> Any:
    """The first input shows only as a small difference between two large ones."""
    return np.column_stack([5e4 * x[:, 1] + 30 * x[:, 0], 5e4 * x[:, 1], x[:, 2:]])


KINDS = {
    "clean": Kind(),
    "wide": Kind(rows=40, inputs=30),
    "collinear": Kind(shown=_trips),
    "copied": Kind(rows=100, copies=0.25),
    "rounded": Kind(recorded=lambda y: np.round(2 * y) / 2, shown=lambda x: np.round(2 * x) / 2),
    "heavy-tailed": Kind(noise=lambda rng, x: rng.standard_t(3, len(x)) / 1.5),
    "changing noise": Kind(noise=lambda rng, x: rng.normal(0, np.exp(0.5 * x[:, 0]))),
    "offset": Kind(recorded=lambda y: 1e9 + y, shown=lambda x: 1e7 + x),
    "tiny": Kind(recorded=lambda y: 1e-12 * y, shown=lambda x: 1e-9 * x),
    "few rows": Kind(rows=15, inputs=2),
    "idle inputs": Kind(rows=100, idle=9),
    "shared errors": Kind(site=10),
    "declared sites": Kind(site=5, declared=True),
}


def tables(kind: Kind, seed: int) -> Iterator[tuple[pd.DataFrame, Any, Any]]:
    """X, y and the sites of the training rows, and then of fresh rows at new sites."""
    rng = np.random.default_rng([seed, kind.rows, kind.inputs])
    slopes, turn = rng.normal(size=(2, kind.inputs)) / np.sqrt(kind.inputs)
    sd = rng.uniform(0.2, 0.6)
    for rows in (kind.rows, FRESH):
        x = rng.uniform(-(3**0.5), 3**0.5, (rows, kind.inputs + kind.idle))
        active = x[:, : kind.inputs]
        sites = np.arange(rows) // max(kind.site, 1)
        y = active @ slopes + seed % 2 * np.sin(2 * active @ turn) + sd * kind.noise(rng, x)
        if kind.site:
            y += rng.normal(0, 1.5 * sd, rows)[sites]
        index = np.arange(rows)
        if rows < FRESH:
            index = np.r_[index, index[: int(kind.copies * rows)]]
        X = pd.DataFrame(kind.shown(x)[index]).add_prefix("x")
        yield X, kind.recorded(y)[index], sites if kind.declared else None


def trial(name: str, seed: int, models: list[str]) -> pd.DataFrame:
    """For each model of one table: its grade, its claims, and what fresh rows show."""
    (X, y, sites), (X_new, y_new, _) = tables(KINDS[name], seed)
    degree = uqzoo.compare_degrees(X, y).attrs["best"]
    zoo = {"linear": Linear(), "polynomial": Polynomial(degree), "gp": GP(), "bne": BNE()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", uqzoo.TrustWarning)  # the grade holds the same doubts
        fits = {
            key: zoo.get(key, BNN()).fit(
                X, y, seed=seed, method="exact" if key in ("linear", "polynomial") else None
            )
            for key in models
        }
        scoring = {"groups": sites, "folds": 5} if sites is not None else {}
        table = uqzoo.compare(fits, repair=True, budget=5, **scoring)
    rows = []
    for key, fit in fits.items():
        predictive = fit.predict(X_new)
        claim = table.loc[key]
        scores = predictive.logpdf(y_new)
        pit = predictive.cdf(y_new)
        excess = claim["elpd"] / len(y) - scores.mean()
        error = np.hypot(claim["se"] / len(y), scores.std() / np.sqrt(FRESH))
        rows.append(
            {
                "kind": name,
                "seed": seed,
                "model": key,
                "rows": len(y),
                "grade": claim["grade"],
                "recommended": key == table.attrs["best"],
                "coverage": np.mean(np.abs(pit - 0.5) <= 0.45),
                "excess": excess,
                "boasts": excess > max(3 * error, 0.2),
                "reason": " ".join(table.attrs["reasons"][key])[:80],
            }
        )
    return pd.DataFrame(rows)


def summarise(results: pd.DataFrame) -> None:
    """A line for each kind of table."""
    for name, fits in results.groupby("kind", sort=False):
        sound = fits[fits["grade"] == "sound"]
        show(
            name,
            tables=fits["seed"].nunique(),
            sound=f"{len(sound)}/{len(fits)}",
            recommended_sound=f"{sound['recommended'].sum()}/{fits['seed'].nunique()}",
            coverage=sound["coverage"].mean(),
            least=sound["coverage"].min(),
            boasts=int(sound["boasts"].sum()),
        )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    arguments.add_argument("--models", nargs="+", default=["linear", "polynomial", "gp"])
    arguments.add_argument("--seeds", type=int, nargs=2, default=[0, 6], help="first and end")
    arguments.add_argument("--out", help="a CSV file for every fit's figures")
    options = arguments.parse_args()
    done = []
    for name in options.kinds:
        done += [trial(name, seed, options.models) for seed in range(*options.seeds)]
        summarise(pd.concat(done).query("kind == @name"))
        if options.out:
            pd.concat(done).to_csv(options.out, index=False)
