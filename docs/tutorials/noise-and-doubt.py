r"""
# Noise against doubt

**Would more data make this prediction surer?** Only in part. With $\theta$ for all that the model
does not know, the variance of a prediction is a sum:

$$
\mathrm{Var}(y) = \mathbb{E}[\mathrm{Var}(y \mid \theta)] + \mathrm{Var}(\mathbb{E}[y \mid \theta])
$$

The first term is noise, or *aleatoric* uncertainty, which stays. The second is doubt, or
*epistemic* uncertainty, which rows remove. Here is a wave whose noise has a variance of 0.04,
fitted from 12 rows and from 100.
"""

import numpy as np
import pandas as pd

from uqzoo.diagnostics import plot_fit, plot_uncertainty_map
from uqzoo.models import GP, Linear

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.uniform(0, 10, 100)})
y = pd.Series(np.sin(X["x"]) + rng.normal(0, 0.2, 100), name="y")

few = GP().fit(X[:12], y[:12], seed=0)
many = GP().fit(X, y, seed=0)
plot_fit(few).savefig("12-rows.png")
plot_fit(many).savefig("100-rows.png")

"""
Blue is doubt about the curve, and orange is what the noise adds. With 100 rows the blue has nearly
gone, except in the grey stretch, where there are no data.

## In numbers

`decompose` gives both parts for each row. We average them, and add a straight line to compare.
"""

line = Linear().fit(X, y, method="exact", seed=0)
fits = {"GP, 12 rows": few, "GP, 100 rows": many, "line, 100 rows": line}
split = pd.DataFrame({name: fit.decompose(X).mean().to_pandas() for name, fit in fits.items()})
print(split.T.round(3))

"""
- **From 12 rows,** the doubt is large. Even the noise is poorly known, since so few rows cannot
  tell it from wiggles of the curve.
- **From 100 rows,** the noise is near its true 0.04, and the doubt is a fraction of that. More rows
  would change little.
- **The line** reports ten times the true noise, and little doubt. It cannot bend, so it books its
  misfit as noise. Trust the split only of a model that [predicts well](../comparing.md).

## Where would rows help?
"""

parts = many.decompose({"x": [5.0, 13.0]})
print(parts.to_dataframe().round(3), end="\n\n")
picks = few.suggest(pd.DataFrame({"x": np.linspace(0, 10, 41)}), 3)
print(picks.round(3))

"""
At x = 13 the noise is what it is at 5, but the doubt is vast, and `outside` flags the row.
`suggest` picks the rows that would remove the most doubt. For the fit to 12 rows, its first pick
lies in the widest gap.

## Two ways to say "fifty-fifty"

For classes the split is of entropy. Take two overlapping clouds, and ask about a point between them
and a point far from both.
"""

side = np.repeat(["left", "right"], 60)
points = pd.DataFrame(rng.normal(0, 1, (120, 2)), columns=["a", "b"])
points["a"] += np.where(side == "left", -1.2, 1.2)
classes = GP().fit(points, side, seed=0)

places = pd.DataFrame({"a": [0, 0], "b": [0, 9]}, index=["in the overlap", "in empty space"])
bits = classes.decompose(places, unit="bits").to_dataframe().set_axis(places.index)
bits["p_right"] = classes.predict(places).proba()[:, 1]
print(bits[["p_right", "aleatoric", "epistemic"]].round(2))
plot_uncertainty_map(classes, "aleatoric").savefig("noise-over-the-plane.png")
plot_uncertainty_map(classes, "epistemic").savefig("doubt-over-the-plane.png")

"""
Both probabilities are near a half, for opposite reasons. In the overlap the classes really mix, and
no more labels would help. In empty space the model does not know, and a few labels would.

[Reading the decomposition](../decomposition.md) has the definitions and the limits.
"""
