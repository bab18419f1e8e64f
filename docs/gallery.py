"""Draws the figures of gallery.md: each model's fit and split, on one shared problem."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uqzoo import models
from uqzoo.diagnostics import plot_decomposition, plot_fit


def true_mean(x):
    return np.sin(x) + 1.5 * (x > 8.5)


def true_sd(x):
    return 0.08 + 0.03 * x


def panel():
    axes = Figure((3.4, 2.3), layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


rng = np.random.default_rng(0)
x = np.r_[rng.uniform(0, 3.5, 60), rng.uniform(6, 10, 70)]
X, y = pd.DataFrame({"x": x}), pd.Series(rng.normal(true_mean(x), true_sd(x)), name="y")
grid = np.linspace(0, 11.3, 400)
OPTIONS = {
    "Additive": {"formula": "s(x)", "noise_formula": "s(x)"},
    "Polynomial": {"degree": 5},
    "MLE": {"basis": "polynomial", "degree": 5},
}

fits = {}
for name in models.__all__:
    model = getattr(models, name)(**OPTIONS.get(name, {}))
    is_number = "regression" in model.tasks
    target = y if is_number else pd.Series(np.where(y > 0.7, "high", "low"), name="y")
    fit = fits[name] = model.fit(X, target, seed=0)

    left, right = panel(), panel()
    plot_fit(fit, ax=left)
    plot_decomposition(fit, ax=right)
    if is_number:
        left.plot(grid, true_mean(grid), "k--", lw=0.8)
        right.plot(grid, true_sd(grid) ** 2, "k--", lw=0.8)
        left.set_ylim(-2.2, 3.4)
        right.set_ylim(0, 0.8)
        left.get_legend().remove()
    else:
        left.legend(handles=left.lines[:], loc=(0, 1), ncols=2, frameon=False)
    right.get_legend().remove()
    left.figure.savefig(f"{name.lower()}-fit.png")
    right.figure.savefig(f"{name.lower()}-split.png")
