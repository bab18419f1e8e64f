"""The BNE finds what all of an ensemble's members miss: a bump, and heteroscedastic noise."""

import numpy as np
import pandas as pd

import uqzoo
from uqzoo.diagnostics import plot_bias
from uqzoo.models import BNE

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 250)
bump = np.exp(-((x - 3) ** 2))
y = np.sin(x) + bump + rng.normal(0, 0.1 + 0.04 * x)
X = pd.DataFrame({"x": x, "early": np.sin(x + 0.3), "late": np.sin(x - 0.3)})

fit = BNE(members=["early", "late"]).fit(X, y, seed=0)
print(uqzoo.compare(fit.nested)[["elpd", "elpd_diff", "dse", "elpd_ok"]].round(1))
print(fit.decompose(X).mean().to_pandas().round(4).to_string())
plot_bias(fit, "x").savefig("ensemble.png")
