r"""
# Occam's razor and the evidence

**How many terms does this curve need?** The best fit cannot say, since another term never makes it
worse. The *evidence* averages the likelihood over the prior, where the best fit takes its peak:

$$
p(y \mid M) = \int p(y \mid w, M) \, p(w \mid M) \, dw
$$

A model that could explain many data sets gives little probability to each. So a needless term costs
evidence, with no penalty added by hand. These 40 rows come from a cubic.
"""

import numpy as np

import uqzoo
from uqzoo.diagnostics import plot_fit, plot_occam
from uqzoo.models import Polynomial

rng = np.random.default_rng(0)
X = {"x": rng.uniform(-2, 2, 40)}
y = X["x"] ** 3 - 2 * X["x"] + rng.normal(0, 0.4, 40)

degrees = uqzoo.compare_degrees(X, y)
print(degrees[["log_likelihood", "log_evidence", "probability", "elpd"]].round(2))
plot_occam(degrees).savefig("scores-by-degree.png")

"""
- `log_likelihood` leaps at degree 3, and then creeps up as the curve starts to follow the noise.
- `log_evidence` peaks at 3, and falls by about 2 for each further term.
- `probability` is that of each degree, if all were equally likely beforehand.
- `elpd` scores each row as predicted from the others, by leave-one-out cross-validation (LOO). It
  peaks at 3 too, but falls more gently.

## What the needless terms cost
"""

fits = {
    f"degree {degree}": Polynomial(degree=degree, shrink=True).fit(X, y, method="exact", seed=0)
    for degree in (3, 9)
}
plot_fit(fits["degree 3"]).savefig("degree-3.png")
plot_fit(fits["degree 9"]).savefig("degree-9.png")

"""
Among the rows, the two fits are much alike. At the edges the higher degree could go anywhere, and
its blue band says so.

## The evidence rests on the prior

Does a vaguer prior make the comparison more neutral? Set the cubic against the quartic, with ever
wider priors on the weights.
"""


def with_prior(degree, sd):
    model = Polynomial(degree=degree, prior_mean=0, prior_cov=sd**2, noise_sd=0.4)
    return model.fit(X, y, method="exact", seed=0)


for sd in (1, 100, 10_000):
    cubic, quartic = with_prior(3, sd), with_prior(4, sd)
    by_evidence = cubic.evidence().log_evidence - quartic.evidence().log_evidence
    by_loo = cubic.loo().elpd - quartic.loo().elpd
    print(f"prior sd {sd:5}: the cubic's lead is {by_evidence:4.1f}, or by LOO {by_loo:.1f}")

"""
It does not. Each hundredfold widening adds ln 100 = 4.6 to the cubic's lead in evidence, from the
same data. The predictions hardly change, and so neither does LOO.

To ask which model predicts best, use LOO, by which [`compare`](../comparing.md) ranks. To ask which
is true, use [the evidence](../evidence.md), with priors that you would defend.
"""
