r"""
# An ensemble with the BNE

**I have two forecasts. How should I combine them, and where are both wrong?** One runs early and
one late. Both miss a surge at hour 3, and neither says that the noise grows through the day.

A classic ensemble learns a weight for each. The [Bayesian nonparametric ensemble](../bne.md) (BNE)
adds a Gaussian process $\delta$ for what all members miss, and learns the noise's size and shape:

$$
y = \beta_0 + \sum_k \beta_k f_k(x) + \delta(x) + \varepsilon(x)
$$
"""

import numpy as np
import pandas as pd

import uqzoo
from uqzoo.diagnostics import plot_bias, plot_fit
from uqzoo.models import BNE


def forecasts(hour):
    return pd.DataFrame({"hour": hour, "early": np.sin(hour + 0.3), "late": np.sin(hour - 0.3)})


rng = np.random.default_rng(0)
hour = rng.uniform(0, 10, 250)
bump = np.exp(-((hour - 3) ** 2))
y = pd.Series(np.sin(hour) + bump + rng.normal(0, 0.1 + 0.04 * hour), name="tide")

fit = BNE(members=["early", "late"]).fit(forecasts(hour), y, seed=0)
plot_fit(fit, "hour").savefig("the-fit.png")

"""
The fit follows the surge, and its band widens with the hour.

## What was wrong with the ensemble?

One fit holds three nested ones. `weights` is the classic ensemble, `delta` mends its mean, and
`full` mends the noise too.
"""

scores = uqzoo.compare(fit.nested)
print(scores[["elpd", "elpd_diff", "dse", "grade"]].round(1))
plot_bias(fit, "hour").savefig("the-bias.png")

"""
Each simpler model trails by several times its standard error, `dse`.

In the figure, look for a band that leaves its dashed line:

- **The mean** is too low around hour 3. The weights have bent to make up for that, which leaves a
  smaller bias of the other sign elsewhere.
- **The noise** is smaller than a constant one early in the day, and larger late.
- **The skewness** cannot be told from zero, and indeed there is none.

## Are the intervals honest at every hour?

Here is the share of held-out rows inside the 90% interval, in each third of the day.
"""

for name in ("weights", "full"):
    thirds = uqzoo.calibration(fit.nested[name], levels=[0.9]).along("hour", 3)
    print(f"{name:8}", thirds["coverage"].round(2).tolist())

"""
The classic ensemble is too sure at some hours and too timid at others, although its average looks
fine. The full model is near 0.9 throughout.

## What is left to learn?

New rows need the members' forecasts too.
"""

new = forecasts(np.array([3.0, 9.0, 13.0]))
parts = fit.decompose(new).to_dataframe().set_axis(new["hour"])
print(parts[["aleatoric", "parametric", "structural", "outside"]].round(3))

"""
`parametric` is doubt about the weights, and `structural` is doubt about the repairs. Within the
data both are small beside the noise. At hour 13 nothing is known of the members' bias, and the
structural part shows it. A classic ensemble would be as sure there as anywhere.

With real members, give the BNE their [out-of-sample predictions](../bne.md). A member that has seen
the training rows looks better than it is, and takes too much weight.
"""
