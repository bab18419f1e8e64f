"""
# From a table to an answer

**How well can a patient's first measurements predict their diabetes a year later?** The table ships
with scikit-learn. We keep some patients back, to see at the end whether the answer was honest.
"""

from sklearn.datasets import load_diabetes

import uqzoo
from uqzoo.diagnostics import plot_fit, plot_sensitivity

table = load_diabetes(as_frame=True, scaled=False).frame
table = table.rename(columns={"s5": "triglycerides", "target": "progression"})
table = table[["age", "bmi", "bp", "triglycerides", "progression"]]
known, later = table[:250], table[250:]
print(known.head(3))

"""
## Ask

`run` fits several models, and scores each on rows that it has not seen. We name three, to be quick.
Leave out `models` to try all that suit the table.
"""

result = uqzoo.run(known, target="progression", models=["linear", "polynomial", "gp"], seed=0)
print(result)

"""
Read it from the top:

- **Which to use, and whether it passed its checks.** A `grade` other than `sound` comes with
  [its reasons and a remedy](../warnings.md).
- **How wrong it will be,** beside the error of ignoring the inputs. The gain is real, but modest.
- **Whether its intervals are honest.** The 90% intervals should hold about 90% of the true values.
- **What more rows would buy.** Here, almost nothing: the rest is [noise](noise-and-doubt.md).

In the table, `elpd` is the summed log density of the held-out rows, and higher is better. A model
whose `elpd_diff` is within 4, or within two `dse`, is tied with the best. These three are tied, so
you could as well take the line, `result.fits["linear"]`, and read its `coefficients()`.

## See what drives it
"""

best = result.best
plot_sensitivity(best.sensitivity()).savefig("what-matters.png")
plot_fit(best, "bmi").savefig("the-fit-along-bmi.png")

"""
Each bar is how much worse the predictions get when that input is hidden. A pale one cannot be told
from zero. The second figure moves `bmi` and holds the other inputs still. Its blue band is doubt
about the average patient, and its orange band adds the scatter between patients. Both figures
describe the model, and neither shows a cause.

## Predict

A prediction is a whole distribution for each row, with the methods of `scipy.stats`.
"""

prediction = result.predict(later)
lower, upper = prediction.interval(0.9)
patients = later.assign(lower=lower, upper=upper, over_200=prediction.sf(200))
print(patients[["bmi", "lower", "upper", "over_200", "progression"]].head(3).round(2))

"""
`over_200` is the probability that progression exceeds 200. Did the promises hold?
"""

inside = later["progression"].between(lower, upper).mean()
error = (later["progression"] - prediction.median()).abs().mean()
print(f"{len(later)} new patients: mean error {error:.0f}, {inside:.0%} inside their intervals")

"""
They did: the error and the coverage are close to those that the answer gave.

`result.report("report.html")` writes all this, with every check, as [one page](../report.md). For
a file of your own, use [the command](../command-line.md): `uqzoo run data.csv --target y`.
"""
