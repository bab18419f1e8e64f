"""How often the 90% bands of the effect plots hold the true accumulated local effect.

python benchmarks/effect_plots.py
python benchmarks/effect_plots.py --model gp --tables interaction --rows 150 --repeats 10

The bands are read from the figures. Each lies between 0.85 and 0.96, or the exit code is 1.
"""

import argparse
import sys
import warnings

import numpy as np
import pandas as pd
from common import show

import uqzoo
from uqzoo import diagnostics
from uqzoo.models import BNN, GP, Linear, Polynomial

MODELS = {"gp": GP(), "bnn": BNN()}


def inputs(rng, rows):
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    return X.assign(g=rng.choice(["p", "q"], rows))


# Each gives X, the mean of y, the exact model that suits it, the input, and its true effect.


def line(rng, rows):
    X = inputs(rng, rows)
    return X, X["a"] + X["b"], Linear(), "a", lambda a: a


def curve(rng, rows):
    X = inputs(rng, rows)
    return X, X["a"] ** 2 + X["b"], Polynomial(2), "a", lambda a: a**2


def interaction(rng, rows):
    X = inputs(rng, rows)
    f = 0.3 * X["a"] + 2 * X["a"] * X["b"] + 2 * X["b"] * (X["g"] == "q")
    return X, f, Polynomial(2), "a", lambda a: 0.3 * a


def correlated(rng, rows):
    """The slope along a is 2b, and b averages 0.7a."""
    X = inputs(rng, rows)
    X["b"] = 0.7 * X["a"] + 0.51**0.5 * X["b"]
    return X, 2 * X["a"] * X["b"], Polynomial(2), "a", lambda a: 0.7 * a**2


def skewed(rng, rows):
    X = inputs(rng, rows)
    X["a"] = rng.exponential(size=rows)
    X["b"] += 0.5 * X["a"]
    return X, X["a"] * X["b"], Polynomial(2), "a", lambda a: 0.25 * a**2


def levels(rng, rows):
    X = inputs(rng, rows)
    f = (0.5 + 2 * X["b"]) * (X["g"] == "q")
    return X, f, Polynomial(2), "g", lambda g: 0.5 * (g == "q")


def band(fit, column):
    """The plotted values, and the band's lower and upper ends at each."""
    axes = diagnostics.plot_input_effect(fit, column).axes[0]
    points = np.vstack([path.vertices for path in axes.collections[0].get_paths()])
    ends = pd.DataFrame(points).groupby(0)[1].agg(["min", "max"])
    labels = [label.get_text() for label in axes.get_xticklabels()] if column == "g" else ends.index
    return np.asarray(labels), ends["min"].to_numpy(), ends["max"].to_numpy()


def coverage(make, rows, arguments):
    held = []
    for seed in range(arguments.repeats):
        rng = np.random.default_rng(seed)
        X, f, model, column, effect = make(rng, rows)
        how = {} if arguments.model else {"method": "exact"}
        model = MODELS.get(arguments.model, model)
        fit = model.fit(X, f + rng.normal(size=rows), seed=seed, progress=False, **how)
        values, lower, upper = band(fit, column)
        truth = effect(values) - effect(values).mean()
        held.append(np.mean((lower <= truth) & (truth <= upper)))
    show(make.__name__, rows=rows, coverage=np.mean(held), se=pd.Series(held).sem())
    return held


if __name__ == "__main__":
    tables = {t.__name__: t for t in (line, curve, interaction, correlated, skewed, levels)}
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    command.add_argument("--rows", nargs="+", type=int, default=[100, 1000])
    command.add_argument("--repeats", type=int, default=100)
    command.add_argument("--model", choices=MODELS, help="in place of the exact fits")
    given = command.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # the truth is the judge here
    means = []
    for name in given.tables:
        means.append(np.mean([coverage(tables[name], rows, given) for rows in given.rows]))
    show("by table", least=min(means), most=max(means), mean=np.mean(means))
    sys.exit(not 0.85 <= min(means) <= max(means) <= 0.96)
