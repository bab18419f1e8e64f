r"""
# Your own PyMC model

**Does my mechanistic model predict as well as a flexible one?** An enzyme's rate should level off
as its substrate grows:

$$
\mathrm{rate} = \frac{\mathrm{top} \cdot x}{\mathrm{half} + x} + \varepsilon
$$

Write and sample it as you always would. Put each input in `pm.Data`, whose name becomes the
column's name in new rows.
"""

import numpy as np
import pandas as pd
import pymc as pm

import uqzoo
from uqzoo.diagnostics import plot_fit
from uqzoo.models import GP, Linear

rng = np.random.default_rng(0)
X = pd.DataFrame({"substrate": rng.uniform(0, 10, 25)})
y = pd.Series(12 * X["substrate"] / (1.5 + X["substrate"]) + rng.normal(0, 0.5, 25), name="rate")


def kinetics(substrate, rate):
    with pm.Model() as model:
        x = pm.Data("substrate", substrate)
        top = pm.LogNormal("top", np.log(10), 1)
        half = pm.LogNormal("half", 0, 1)
        noise_sd = pm.HalfNormal("noise_sd", 2)
        pm.Normal("rate", top * x / (half + x), noise_sd, observed=pm.Data("observed", rate))
    return model


model = kinetics(X["substrate"], y)
idata = pm.sample(model=model, chains=4, random_seed=0, quiet=True)

"""
## Bring it in

`from_pymc` checks that the trace is this model's, and gives a fit like any of the zoo's. A Bambi
model goes in the same way.
"""

own = uqzoo.from_pymc(model, idata, seed=0)
print(own.health.grade)
print(own.summary()[["mean", "sd", "r_hat"]].round(2))
plot_fit(own).savefig("the-fit.png")

"""
The true values are 12, 1.5 and 0.5.

## Compare it with a GP

Fits of the same y can be compared. `repair=True` refits without any row that is too influential for
the quick form of leave-one-out cross-validation.
"""

fits = {"kinetics": own, "gp": GP().fit(X, y, seed=0), "line": Linear().fit(X, y, seed=0)}
table = uqzoo.compare(fits, repair=True)
print(table[["grade", "elpd", "elpd_diff", "dse", "tied", "probability"]].round(2))
print(table.attrs["verdict"])

"""
A Gaussian process can follow nearly any smooth curve, which makes it a good check. If it had won
clearly, the equation would be missing something. Here it loses, since it must learn from 25 rows
the shape that the equation knows.

The gap grows far from the data. At a substrate of 50, the true mean is 11.7:
"""

far = {"substrate": [50.0]}
for name, fit in fits.items():
    [lower], [upper] = fit.predict(far).interval(0.9)
    print(f"{name:8} {lower:5.1f} to {upper:4.1f}, outside the data: {fit.outside(far)[0]}")

"""
The equation stays sharp, the GP admits that it does not know, and the line is sure and wrong. The
first is right only because the equation holds out there, which no score on these rows could show.

## Save it

A saved file holds no code, so `load` needs the model again.
"""

own.save("kinetics.nc")
again = uqzoo.load("kinetics.nc", model=model)

"""
## Use it on any table

A subclass of `uqzoo.Model` needs only a `program`. It then has `fit(X, y)`, as the zoo's models do.
`data.x` holds the inputs, as rows × columns.
"""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Kinetics(uqzoo.Model):
    def program(self, data):
        return kinetics(data.x[:, 0], data.y)


refitted = Kinetics().fit(X[:15], y[:15], seed=0)
print(refitted.summary()[["mean", "sd"]].round(2))

"""
[Your own PyMC or Bambi model](../pymc.md) says which models need care: latent variables for each
row, several observed variables, and potentials.
"""
