"""What the network and the large GP score, and what they cost.

Only public names are used, so the interpreter of another checkout can run this too, for a ratio.
"""

import resource
import warnings
from typing import Any

import numpy as np
import pandas as pd
from common import clock, parser, score, show, uci_split
from peers import PEERS

import uqzoo
from uqzoo.models import BNN, GP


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


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (network, power, rows)}
    arguments = parser(__doc__)
    arguments.add_argument("tasks", nargs="+", choices=tasks)
    arguments.add_argument("--sets", nargs="+")
    arguments.add_argument("--methods", nargs="+", default=["nuts"])
    arguments.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000])
    chosen = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # each task prints what it needs of them
    for task in chosen.tasks:
        tasks[task](chosen)
