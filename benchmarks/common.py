"""Data splits, scores and clocks that the benchmarks share."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

TARGETS = {
    "yacht": "resistance",
    "energy": "heating_load",
    "concrete": "strength",
    "power": "output",
}


def parser(description: str | None) -> argparse.ArgumentParser:
    """A command line with the `--data` folder."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="the CSV files"
    )
    return arguments


def uci_split(folder: Path, name: str, split: int) -> tuple[Any, Any, Any, Any]:
    """X and y to train on, then X and y to test on, from one of the 20 standard splits."""
    table = pd.read_csv(folder / f"{name}.csv")
    random = np.random.RandomState(1)
    order = [random.permutation(len(table)) for _ in range(split + 1)][-1]
    train, test = np.split(order, [round(0.9 * len(table))])
    X = table.drop(columns=TARGETS[name])
    y = table[TARGETS[name]]
    return X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]


def scores(predictive: Any, y: Any) -> dict[str, float]:
    """Mean log density, RMSE, and the coverage of the 90% interval."""
    y = np.asarray(y)
    pit = predictive.cdf(y)
    return {
        "log_density": float(predictive.logpdf(y).mean()),
        "rmse": float(np.sqrt(((predictive.mean() - y) ** 2).mean())),
        "coverage": float(((pit > 0.05) & (pit < 0.95)).mean()),
    }


def score(predictive: Any, y: Any) -> dict[str, float]:
    """The three scores of uqzoo's predictive, or of SciPy's normal."""
    y = np.asarray(y)
    pit = predictive.cdf(y)
    if hasattr(predictive, "crps"):
        crps = predictive.crps(y)
    else:
        z = (y - predictive.mean()) / predictive.std()
        crps = predictive.std() * (z * (2 * pit - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    covered = np.abs(pit - 0.5) < 0.45
    return {
        "log_density": predictive.logpdf(y).mean(),
        "crps": crps.mean(),
        "coverage": covered.mean(),
    }


@contextmanager
def clock() -> Iterator[dict[str, float]]:
    """Yields a dict that holds `seconds` and `cpu_seconds` once the block ends."""
    result: dict[str, float] = {}
    wall = time.perf_counter()
    cpu = time.process_time()
    yield result
    result.update(seconds=time.perf_counter() - wall, cpu_seconds=time.process_time() - cpu)


def show(label: str, **figures: Any) -> None:
    """Print one line of results."""
    cells = (f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in figures.items())
    print(label, *cells, flush=True)
