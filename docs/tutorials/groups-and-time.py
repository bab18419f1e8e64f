"""
# Groups and time

Most models take rows as independent. Rows of one person, or of neighbouring months, are not, and a
model that forgets it is too sure of itself.

## Slopes by group

**How much does each night of short sleep slow people down?** Fifteen people are tested on ten days.
Their reaction times rise by 10 ms a day on average, but each has a slope of their own.
"""

import numpy as np
import pandas as pd

import uqzoo
from uqzoo.diagnostics import plot_forecast, plot_season, plot_term
from uqzoo.models import Additive

rng = np.random.default_rng(0)
person, day = np.repeat(np.arange(15), 10), np.tile(np.arange(10), 15)
start, slope = rng.normal(250, 25, 15), rng.normal(10, 6, 15)
X = pd.DataFrame({"day": day, "person": [f"p{number}" for number in person]})
y = pd.Series(rng.normal(start[person] + slope[person] * day, 20), name="reaction")

fits = {
    "one slope": Additive("day + (1 | person)").fit(X, y, seed=0),
    "own slopes": Additive("day + (day | person)").fit(X, y, seed=0),
}
print(pd.DataFrame({name: fit.coefficients().loc["day"] for name, fit in fits.items()}).T.round(1))
plot_term(fits["own slopes"], "(day | person)").savefig("the-line-of-each-person.png")

"""
The [formulas](../additive.md) are those of lme4 and Bambi. Both models find about the same average
slope, but the first claims half the `sd`. It counts 150 rows as evidence about the slope, where
there are really 15 people. The held-out scores and the grade catch that:
"""

scores = uqzoo.compare(fits, repair=True)
print(scores[["grade", "elpd_diff", "dse"]].round(1))
print(*scores.attrs["reasons"]["one slope"])

"""
How much do people differ? `effect_sd` has the spread of their intercepts, and of their slopes.
"""

print(fits["own slopes"].summary().filter(like="effect_sd", axis=0)[["mean", "sd"]].round(1))

"""
What should we expect of someone new? A label that training lacked is drawn from the population.
"""

rows = pd.DataFrame({"day": [0, 9, 0, 9], "person": ["p0", "p0", "new", "new"]})
parts = fits["own slopes"].decompose(rows).to_dataframe()
parts["lower"], parts["upper"] = fits["own slopes"].predict(rows).interval(0.9)
print(rows.join(parts[["aleatoric", "epistemic", "new_groups", "lower", "upper"]]).round())

"""
For a known person, noise is most of the variance. For a new one it is `new_groups`, a part of
`epistemic`. That grows with the day, since their slope is unknown too.

## A forecast

**What will we sell in the next two years?** These monthly sales have a season, and a level that
drifts upwards. We keep the last 24 months back. `run` needs no flag to see the time.
"""

month = pd.date_range("2014-01-01", periods=144, freq="MS")
level = 200 + np.cumsum(rng.normal(0.8, 3, 144))
season = 25 * np.sin(2 * np.pi * month.month / 12) + 20 * (month.month == 12)
table = pd.DataFrame({"month": month, "sales": rng.normal(level + season, 5)})
past, future = table[:120], table[120:]

result = uqzoo.run(past, target="sales", seed=0)
print(result)

"""
The run added `timeseries`, an `Additive` model with a trend and a season. It scored forecasts: each
of the last few years was predicted from those before it. So read the error beside that of repeating
last year, and by how many steps ahead it was made.
"""

ahead = result.forecast(24)
print(ahead.table.iloc[[0, 11, 23]].round({"mean": 0, "lower": 0, "upper": 0}))
figure = plot_forecast(result.best, 24)
figure.axes[0].plot(future["month"], future["sales"], "x", color="crimson", ms=4)
figure.savefig("the-forecast.png")
plot_season(result.best).savefig("the-season.png")

"""
The crosses are the months that we kept back. The interval widens with the horizon, and the season
has found December's peak. Why does it widen, and what is the total for the two years?
"""

doubt = result.best.decompose(ahead.X).to_dataframe().set_axis(ahead.X["month"])
print(doubt[["aleatoric", "epistemic", "future_change"]].iloc[[0, 11, 23]].round(), end="\n\n")
print(ahead.total().round())
print(f"The true total was {future['sales'].sum():.0f}.")

"""
`future_change` is the part of `epistemic` that has yet to happen: drift of the level, which no rows
from the past could reveal. It soon outweighs the noise. All the months share it, so their errors do
not cancel in a sum. `total` allows for that, by drawing whole paths.

[Time and forecasts](../time.md) covers other inputs, many series, and the command `uqzoo forecast`.
"""
