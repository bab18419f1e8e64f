"""Test log density, CRPS and 90% coverage on the standard UCI splits, beside four peers.

With `--keep`, the run can be stopped, or made a few models at a time.
"""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from common import clock, parser, score, show, uci_split
from peers import PEERS

import uqzoo
from uqzoo.models import BNE, BNN, GP, MLE, Linear, Polynomial

MODELS = ("linear", "polynomial", "mle", "gp", "bne", "bnn")
NAMES = (*MODELS, *PEERS)


def fit_ours(name: str, X: Any, y: Any) -> uqzoo.Fit:
    """One of the zoo's models, with its default priors and size."""
    if name == "polynomial":
        return Polynomial(uqzoo.compare_degrees(X, y).attrs["best"]).fit(X, y, seed=0)
    model = {"linear": Linear, "mle": MLE, "gp": GP, "bne": BNE, "bnn": BNN}[name]
    return model().fit(X, y, seed=0)


def kept_fit(path: Path, name: str, X: Any, y: Any) -> uqzoo.Fit:
    """The fit saved at `path`, which is made if it is not there."""
    if path.exists():
        return uqzoo.load(path)
    with clock() as time:
        fit = fit_ours(name, X, y)
    state = fit.convergence
    show(path.stem, ok=state.ok, r_hat=state.r_hat, divergent=state.divergent, **time)
    fit.loo()
    fit.save(path)
    return fit


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["yacht", "energy", "concrete"])
    arguments.add_argument("--models", nargs="+", choices=NAMES, default=NAMES)
    arguments.add_argument("--splits", type=int, default=5)
    arguments.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the fits")
    options = arguments.parse_args()
    rows = []
    scratch = tempfile.TemporaryDirectory()
    folder = options.keep or Path(scratch.name)
    for data in options.sets:
        for split in range(options.splits):
            X, y, X_test, y_test = uci_split(options.data, data, split)
            fits = {}
            predictions = {}
            for name in options.models:
                if name in PEERS:
                    predictions[name] = PEERS[name](X, y, X_test)
                    continue
                try:
                    path = folder / f"{data}-{split}-{name}.nc"
                    fits[name] = kept_fit(path, name, X, y)
                except uqzoo.InputError as error:
                    show(f"{data} {split} {name}", refused=error)
            if len(fits) > 1:
                fits["blend"] = uqzoo.blend(fits)
            predictions |= {name: fit.predict(X_test) for name, fit in fits.items()}
            for name, predictive in predictions.items():
                figures = score(predictive, y_test.to_numpy())
                rows.append({"data": data, "model": name, **figures})
                show(f"{data} {split} {name}", **figures)
    print(pd.DataFrame(rows).groupby(["data", "model"], sort=False).agg(["mean", "sem"]).round(3))
