"""A model of your own joins the zoo: all that it supplies is a PyMC program."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm

import uqzoo
from uqzoo.diagnostics import plot_fit
from uqzoo.models import Linear


@dataclass(frozen=True, repr=False)
class Saturation(uqzoo.Model):
    """Michaelis-Menten kinetics: rate = top x / (half + x) + noise."""

    def program(self, data):
        with pm.Model() as program:
            x = pm.Data("x", data.x[:, 0])
            y = pm.Data("observed", data.y)
            top = pm.LogNormal("top", np.log(10), 1)
            half = pm.LogNormal("half", 0, 1)
            noise_sd = pm.HalfNormal("noise_sd", 2)
            pm.Normal("y", top * x / (half + x), noise_sd, observed=y)
        return program


rng = np.random.default_rng(0)
X = pd.DataFrame({"substrate": rng.uniform(0, 10, 25)})
y = (12 * X["substrate"] / (1.5 + X["substrate"]) + rng.normal(0, 0.5, 25)).rename("rate")

fit = Saturation().fit(X, y, seed=0)
print(fit.summary()[["mean", "sd"]].round(2))
print(fit.decompose({"substrate": [0.5, 5, 50]}).to_dataframe().round(3))
print(uqzoo.compare({"saturation": fit, "line": Linear().fit(X, y, seed=0)}).attrs["verdict"])

fit.save("own_model.nc")
again = uqzoo.load("own_model.nc", model=Saturation())  # a file holds no code
plot_fit(again).savefig("own_model.png")
