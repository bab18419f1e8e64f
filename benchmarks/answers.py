"""The answer against known truths: Sobol indices, worth, time, design, and its cost.

python benchmarks/answers.py ishigami twins noise walk branin cost
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import TARGETS, clock, parser, show
from scipy import stats

import uqzoo
from uqzoo.models import GP, Linear, Polynomial

QUIET = {"progress": False}


def ishigami(arguments):
    for kernel in arguments.kernels:
        ishigami_with(GP(kernel=kernel), arguments.repeats)


def ishigami_with(model, repeats):
    one = (1 + np.pi**4 / 50) ** 2 / 2
    two = 49 / 8
    both = 0.08 * np.pi**8 / 225
    whole = one + two + both
    truth = {"first": np.array([one, two, 0]), "total": np.array([one + both, two, both])}
    misses = []
    held = []
    for seed in range(repeats):
        x = np.pi * (2 * stats.qmc.LatinHypercube(3, rng=seed).random(300) - 1)
        y = np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2
        fit = model.fit(pd.DataFrame(x, columns=[*"abc"]), y, seed=seed, **QUIET)
        table = fit.sensitivity(dict.fromkeys("abc", stats.uniform(-np.pi, 2 * np.pi)))
        table = table.loc[[*"abc"]]
        misses.append(max(np.abs(table[kind] - v / whole).max() for kind, v in truth.items()))
        held += [
            (table[f"{kind}_lower"] <= v / whole) & (v / whole <= table[f"{kind}_upper"])
            for kind, v in truth.items()
        ]
        show("design", seed=seed, miss=misses[-1], held=int(np.sum(held[-2:])), ok=fit.health.ok)
    show(model.kernel, worst=max(misses), held=int(np.sum(held)), of=np.size(held))


def twins(arguments):
    for model in (Linear(), GP()):
        idle = real = shared = 0
        for seed in range(arguments.repeats):
            rng = np.random.default_rng(seed)
            X = pd.DataFrame(rng.normal(size=(150, 7)), columns=[*"abcdefg"])
            y = 2 * X["a"] + X["b"] + rng.normal(0, 0.5, 150)
            X["copy"] = X["a"] + rng.normal(0, 0.05, 150)
            table = model.fit(X, y, seed=seed, **QUIET).sensitivity()
            idle += int(table["important"][[*"cdefg"]].sum())
            real += int(table["important"][["a", "b", "copy"]].all())
            shared += table["shared_with"]["copy"] == ("a",)
        show(type(model).__name__, tables=arguments.repeats, idle=idle, real=real, shared=shared)


def noise(arguments):
    for seed in range(arguments.repeats):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(100, 4)), columns=[*"abcd"])
        y = rng.normal(size=100)
        models = {"linear": Linear(), "quadratic": Polynomial(2), "gp": GP()}
        fits = {name: model.fit(X, y, seed=seed, **QUIET) for name, model in models.items()}
        print(seed, str(uqzoo.answer(fits)).replace("\n", " "), flush=True)


def walk(arguments):
    """Mean log densities. The future is as long as one stretch, and follows the last row."""
    rows = []
    for seed in range(arguments.repeats):
        y = np.random.default_rng(seed).normal(size=140).cumsum()
        X = pd.DataFrame({"t": np.arange(140.0)})
        fit = GP().fit(X[:120], y[:120], seed=seed, **QUIET)
        forward = fit.kfold(5, time="t")
        rows.append(
            {
                "loo": fit.loo().elpd / 120,
                "forward": forward.elpd / 100,
                "future": fit.predict(X[120:], **QUIET).logpdf(y[120:]).mean(),
            }
        )
        show("walk", seed=seed, **rows[-1])
    show("mean", **pd.DataFrame(rows).mean())
    show("its error", **pd.DataFrame(rows).sem())


def branin(arguments):
    """Ten evaluations at random, then ten batches of two, from fresh candidates."""

    def anywhere(rng, size):
        return pd.DataFrame(rng.uniform([-5, 0], [10, 15], (size, 2)), columns=["a", "b"])

    def regret(X):
        a = X["a"]
        b = X["b"]
        valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
        return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * (np.cos(a) + 1)

    rows = []
    for seed in range(arguments.repeats):
        rng = np.random.default_rng(seed)
        X = (blind := anywhere(rng, 30))[:10]
        while len(X) < 30:
            fit = GP().fit(X, regret(X), seed=seed, **QUIET)
            candidates = anywhere(rng, 4000)
            picks = fit.suggest(candidates, 2, goal="minimize", seed=seed)
            X = pd.concat([X, candidates.loc[picks.index]], ignore_index=True)
        rows.append({"chosen": regret(X).min(), "random": regret(blind).min()})
        show("branin", seed=seed, **rows[-1])
    show("median", **pd.DataFrame(rows).median())


def cost(arguments):
    """The answer's share of a default run's CPU time. Run it twice, so that the cache is warm."""
    from uqzoo.cli import main

    for name, target in {
        "yacht": TARGETS["yacht"],
        "mcycle": "accel",
        "penguins": "species",
    }.items():
        with tempfile.TemporaryDirectory() as temporary:
            out = (arguments.out or Path(temporary)) / name
            flags = ["--target", target, "--out", str(out), "--seed", "0"]
            with clock() as whole:
                main(["run", str(arguments.data / f"{name}.csv"), *flags])
            fits = {path.stem: uqzoo.load(path) for path in out.glob("*.nc")}
            del fits["blend"]
            uqzoo.compare(fits)  # a run has these scores before it answers
            with clock() as own:
                uqzoo.answer(fits)
        show(name, **whole, share=own["cpu_seconds"] / whole["cpu_seconds"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ishigami, twins, noise, walk, branin, cost)}
    command = parser(__doc__)
    command.add_argument("parts", nargs="+", choices=parts)
    command.add_argument("--repeats", type=int, default=10)
    command.add_argument("--kernels", nargs="+", default=["auto", "matern52"], help="for ishigami")
    command.add_argument("--out", type=Path, help="a folder in which to keep the runs")
    given = command.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # the truth is the judge here
    for part in given.parts:
        parts[part](given)
