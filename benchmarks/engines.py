"""What the network, the large GP and a default run score, and what they cost.

Only public names are used, so the interpreter of another checkout can run this too, for a ratio.
"""

import json
import resource
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import clock, parser, score, show, uci_split
from peers import PEERS

import uqzoo
from uqzoo.models import BNN, GP

RUNS = {"yacht": "resistance", "mcycle": "accel", "penguins": "species", "concrete": "strength"}


def network(options: Any) -> None:
    """`BNN` on splits 3 to 7."""
    for name in options.sets or ("yacht", "energy", "concrete"):
        rows = []
        for split in range(3, 8):
            X, y, X_test, y_test = uci_split(options.data, name, split)
            BNN().fit(X, y, seed=0, draws=4, tune=1, chains=1)  # compiles it
            with clock() as time:
                fit = BNN().fit(X, y, seed=0)
            divergent = fit.convergence.divergent
            rows.append(score(fit.predict(X_test), y_test) | {"divergent": divergent} | time)
        show(name, **pd.DataFrame(rows).mean())


def power(options: Any) -> None:
    """`GP` on split 0 of power, with 8,611 training rows. A method may name a peer."""
    X, y, X_test, y_test = uci_split(options.data, "power", 0)
    for method in options.methods:
        if method in PEERS:
            with clock() as time:
                predictive = PEERS[method](X, y, X_test)
            show(f"power, {method}", **score(predictive, y_test), **time)
            continue
        with clock() as time:
            fit = GP().fit(X, y, seed=0, method=method)
        show(
            f"power, {method}", ok=fit.convergence.ok, **score(fit.predict(X_test), y_test), **time
        )


def rows(options: Any) -> None:
    """`GP` on generated rows, whose truth has coarse and fine waves, and a noise sd of 0.1."""
    for size in options.rows:
        rng = np.random.default_rng(0)
        X = rng.uniform(-1, 1, (size + 2000, 3))
        f = np.sin(3 * X[:, 0]) * X[:, 1] + np.sin(12 * X[:, 1]) * np.cos(9 * X[:, 2]) / 2
        y = f + rng.normal(0, 0.1, len(f))
        for method in options.methods:
            with clock() as time:
                fit = GP().fit(X[:size], y[:size], seed=0, method=method)
            figures = score(fit.predict(X[size:]), y[size:])
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            show(f"{size} rows, {method}", ok=fit.convergence.ok, **figures, **time, peak_gb=peak)


def run(options: Any) -> None:
    """A default `run` on nine tenths of a table, or on 300 rows of concrete, scored on the rest."""
    for name in options.sets or RUNS:
        table = pd.read_csv(options.data / f"{name}.csv").dropna()
        target = RUNS[name]
        table = table.sample(frac=1, random_state=1)
        cut = 300 if name == "concrete" else round(0.9 * len(table))
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch, f"{name}.csv")
            out = (options.keep or Path(scratch)) / name
            table[:cut].to_csv(data, index=False)
            flags = ["--target", target, "--out", str(out), "--seed", "0", "--json"]
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            command = [sys.executable, "-m", "uqzoo", "run", str(data), *flags]
            said = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            best = said.get("best") or said["comparison"][0]["model"]
            terms = uqzoo.load(out / f"{best}.nc").predict(table[cut:]).logpdf(table[target][cut:])
            show(
                name,
                best=best,
                grade=said.get("grade", "trusted" if said["trusted"] else "untrusted"),
                warnings=len(said["warnings"]),
                megabytes=sum(path.stat().st_size for path in out.iterdir()) / 1e6,
                log_density=float(terms.mean()),
                se=float(terms.std() / np.sqrt(len(terms))),
                cpu_seconds=seconds,
            )


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (network, power, rows, run)}
    arguments = parser(__doc__)
    arguments.add_argument("tasks", nargs="+", choices=tasks)
    arguments.add_argument("--sets", nargs="+")
    arguments.add_argument("--methods", nargs="+", default=["nuts"])
    arguments.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000])
    arguments.add_argument("--keep", type=Path, help="a folder in which to leave each run's files")
    chosen = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # each task prints what it needs of them
    for task in chosen.tasks:
        tasks[task](chosen)
