"""CRPS on the tables of Izbicki and Rodrigues (2026), over the published scores of TabPFN-2.5.

The splits and the score are the study's. Each result is appended to `--results` as it comes, and
one that is already there is not computed again. All the tables get one split before any gets the
next. The published scores are means over 5 splits, or 50 at 50 rows. With fewer, ours is scaled by
a linear model's mean over them all, over its mean on those that were run. That is rough: from one
split it can be off by 5%.
"""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import clock, parser, show
from scipy import stats
from scipy.integrate import cumulative_trapezoid, trapezoid
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import uqzoo
from uqzoo.models import BNN


def n_splits(rows: int) -> int:
    """How many splits the study averaged over."""
    return 50 if rows == 50 else 5


def split_of(table: pd.DataFrame, rows: int, split: int) -> list[pd.DataFrame]:
    """Three quarters of the first rows to train on, and the rest to test on."""
    return train_test_split(table.iloc[:rows], test_size=0.25, random_state=split)


def crps(predictive: Any, train: pd.DataFrame, test: pd.DataFrame) -> float:
    """The study's CRPS, of the probabilities of 200 cells that span the training targets."""
    margin = 0.05 * np.ptp(train["y"])
    grid, step = np.linspace(
        train["y"].min() - margin, train["y"].max() + margin, 200, retstep=True
    )
    edges = np.r_[grid - step / 2, grid[-1] + step / 2]
    cells = np.diff([predictive.cdf(np.full(len(test), edge)) for edge in edges], axis=0).T
    running = cumulative_trapezoid(cells, axis=1, initial=0)
    cdf = running / np.where(running[:, -1:] > 0, running[:, -1:], 1)
    reached = grid >= test["y"].to_numpy()[:, None]
    return float(trapezoid((cdf - reached) ** 2, grid, axis=1).mean())


def linear_crps(train: pd.DataFrame, test: pd.DataFrame) -> float:
    """That of a ridge regression, which says how hard a split is."""
    model = make_pipeline(StandardScaler(), RidgeCV(np.geomspace(0.01, 1000, 11)))
    model.fit(train.drop(columns="y"), train["y"])
    sd = np.sqrt(-model[-1].best_score_)
    return crps(stats.norm(model.predict(test.drop(columns="y")), sd), train, test)


def scored(model: str, train: pd.DataFrame, test: pd.DataFrame, seed: int) -> dict[str, Any]:
    """The scores of a default `BNN`, or of what a default run recommends."""
    settings = {"seed": seed, "cores": 1, "progress": False}
    with clock() as time:
        if model == "bnn":
            best = BNN().fit(train.drop(columns="y"), train["y"].astype(float), **settings)
            chosen = model
        else:
            result = uqzoo.run(train, target="y", **settings)
            best, chosen = result.best, result.answer.model
    predictive = best.predict(test.drop(columns="y"))
    lower, upper = predictive.interval(0.9)
    return {
        "crps": crps(predictive, train, test),
        "coverage": float(test["y"].between(lower, upper).mean()),
        "cpu": time["cpu_seconds"],
        "chosen": chosen,
    }


def read(path: Path, model: str, rows: int) -> list[dict[str, Any]]:
    """The results so far."""
    results = map(json.loads, path.read_text().splitlines())
    return [each for each in results if (each["model"], each["rows"]) == (model, rows)]


def summary(name: str, table: pd.DataFrame, own: pd.DataFrame, published: Any) -> dict[str, Any]:
    """One table's line, from its `own` results at one number of rows."""
    rows = int(own["rows"].iloc[0])
    linear = np.array([linear_crps(*split_of(table, rows, k)) for k in range(n_splits(rows))])
    ours = own["crps"].mean() * linear.mean() / linear[own["split"]].mean()
    theirs = published[name, rows]
    return {
        "splits": len(own),
        "ratio": ours / theirs["TabPFN-2.5"],
        "TabICL": theirs["TabICL-Quantiles"] / theirs["TabPFN-2.5"],
        "coverage": own["coverage"].mean(),
        "cpu": own["cpu"].mean(),
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", choices=["run", "bnn"], default="run")
    arguments.add_argument("--rows", type=int, choices=[50, 500, 1000], default=500)
    arguments.add_argument("--splits", type=int, help="how many; by default all of the study's")
    arguments.add_argument("--tables", nargs="+", help="by default all ten")
    arguments.add_argument("--results", type=Path, default=Path("study.jsonl"))
    options = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # each fit is measured as it comes
    folder = options.data / "study"
    published = pd.read_csv(folder / "published.csv", index_col=["set", "n", "method"])["crps"]
    published = published.sort_index()
    names = options.tables or published.index.unique("set")
    tables = {name: pd.read_csv(folder / f"{name}.csv") for name in names}
    model, rows, path = options.model, options.rows, options.results

    path.touch()
    done = {(each["table"], each["split"]) for each in read(path, model, rows)}
    for split in range(n_splits(rows))[: options.splits]:
        for name, table in tables.items():
            if (name, split) not in done:
                found = scored(model, *split_of(table, rows, split), seed=split)
                line = {"model": model, "rows": rows, "table": name, "split": split, **found}
                with path.open("a") as file:
                    print(json.dumps(line), file=file)

    ratios = []
    for name, own in pd.DataFrame(read(path, model, rows)).groupby("table"):
        if name in tables:
            line = summary(name, tables[name], own, published)
            show(name, **line)
            ratios.append(line["ratio"])
    show("all", median=np.median(ratios), wins=int(np.less(ratios, 1).sum()), worst=max(ratios))
