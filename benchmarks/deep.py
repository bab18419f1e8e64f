"""The deep models: on a staircase with a gap, on the UCI sets, and on classes."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import clock, parser, score, show, uci_split

import uqzoo
from uqzoo import models

REGRESSION = ("DeepEnsemble", "BatchEnsemble", "Dropout", "DeepKernel", "DeepGP")
SETTINGS = {"seed": 0, "cores": 1, "progress": False}


def staircase(rows: int, rng: np.random.Generator) -> tuple[Any, Any]:
    """x in (0, 10) but not in (6, 8). y steps up by 1 at 3, and again at 7, with noise of 0.1."""
    x = rng.uniform(0, 8, rows)
    x[x > 6] += 2
    return x, 1.0 * (x > 3) + (x > 7) + rng.normal(0, 0.1, rows)


def steps(names: list[str]) -> None:
    """120 rows to train on, and 1,000 more like them, for each of three seeds."""
    for name in ["GP", *names]:
        rows = []
        for seed in range(3):
            rng = np.random.default_rng(seed)
            x, y = staircase(120, rng)
            x_test, y_test = staircase(1000, rng)
            fit = getattr(models, name)().fit(x, y, **SETTINGS)
            places = {"among": x_test, "gap": np.linspace(6.1, 7.9, 19)}
            sds = {
                k: float(fit.decompose(at)["epistemic"].mean()) ** 0.5 for k, at in places.items()
            }
            rows.append(score(fit.predict(x_test), y_test) | sds)
            show(f"staircase {seed} {name}", **rows[-1])
        show(f"staircase, mean, {name}", **pd.DataFrame(rows).mean())


def parameters(fit: uqzoo.Fit) -> int:
    """The numbers that were learnt: those of every optimum, or those of one draw."""
    plan = fit.posterior.plan
    posterior = fit.trace["posterior"]
    each = sum(
        v[0, 0].size for k, v in posterior.items() if k not in ("weights", *plan.redrawing.names)
    )
    return each * (posterior.sizes["chain"] if fit.method == "optimise" else 1)


def uci(folder: Path, names: list[str]) -> None:
    """Splits 3 to 7. The defaults were chosen on splits 0 to 2, 8 and 9."""
    for name in names:
        getattr(models, name)().fit(
            *uci_split(folder, "yacht", 0)[:2], **SETTINGS, tune=7
        )  # compiles
        for data in ("yacht", "energy", "concrete"):
            rows = []
            for split in range(3, 8):
                X, y, X_test, y_test = uci_split(folder, data, split)
                with clock() as time:
                    fit = getattr(models, name)().fit(X, y, **SETTINGS)
                rows.append(score(fit.predict(X_test), y_test) | {"cpu": time["cpu_seconds"]})
                state = fit.convergence
                show(f"{data} {split} {name}", **rows[-1], ok=state.ok, divergent=state.divergent)
            table = pd.DataFrame(rows)
            error = table["log_density"].sem()
            show(f"{data}, mean, {name}", **table.mean(), se=error, parameters=parameters(fit))


def classes(folder: Path) -> None:
    """Three unit Gaussians at 2 from the origin, and then five folds of the penguins."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ring = np.column_stack([np.sin(angles), np.cos(angles)])
    labels = np.resize([0, 1, 2], 300)
    X = 2 * ring[8 * labels] + rng.normal(size=(300, 2))
    fit = models.PriorNetwork(task="classification").fit(X, labels, **SETTINGS)
    places = {"overlap": 0 * ring[:1], "one class": 3 * ring[::8], "at 10": 10 * ring}
    for place, rows in (places | {"at 1,000": 1000 * ring}).items():
        parts = fit.decompose(rows)
        figures = {name: float(parts[name].mean()) for name in ("aleatoric", "epistemic")}
        show(f"Gaussians, {place}", **figures, least=float(parts["epistemic"].min()))

    table = pd.read_csv(folder / "penguins.csv").dropna()
    X = table.drop(columns="species")
    y = table["species"]
    folds = rng.permutation(len(table)) % 5
    for name in ("PriorNetwork", "BNN"):
        wrong = 0
        total = 0.0
        with clock() as time:
            for fold in range(5):
                held = folds == fold
                p = getattr(models, name)().fit(X[~held], y[~held], **SETTINGS).predict(X[held])
                wrong = wrong + (p.mode() != y[held]).sum()
                total = total + p.logpdf(y[held]).sum()
        show(f"penguins, {name}", rows=len(y), wrong=wrong, log_probability=total / len(y), **time)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="+", choices=("steps", "uci", "classes"))
    arguments.add_argument("--models", nargs="+", default=list(REGRESSION))
    options = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # of separate modes; `ok` shows them
    if "steps" in options.parts:
        steps(options.models)
    if "uci" in options.parts:
        uci(options.data, options.models)
    if "classes" in options.parts:
        classes(options.data)
