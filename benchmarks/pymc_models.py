"""Models as PyMC's and Bambi's users write them, each with some new rows, for from_pymc.py."""

import numpy as np
import pandas as pd
import pymc as pm


def linear(rng, rows):
    X = rng.normal(size=(rows, 3))
    y = 1 + X @ [2, -1, 0] + rng.normal(0, 0.7, rows)
    with pm.Model(coords={"input": ["age", "income", "noise"]}) as model:
        data = pm.Data("X", X, dims=("row", "input"))
        mu = pm.Normal("a", 0, 5) + data @ pm.Normal("b", 0, 5, dims="input")
        pm.Normal(
            "y", pm.Deterministic("mu", mu), pm.HalfNormal("sigma", 2), observed=y, shape=mu.shape
        )
    return model, {"X": 1.5 * rng.normal(size=(5, 3))}


def logistic(rng, rows):
    dose = rng.normal(size=rows)
    died = rng.random(rows) < 1 / (1 + np.exp(-0.5 - 1.5 * dose))
    with pm.Model() as model:
        x = pm.Data("dose", dose)
        logit = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * x
        pm.Bernoulli("died", logit_p=logit, observed=died, shape=x.shape)
    return model, {"dose": np.linspace(-3, 3, 5)}


def eight_schools(rng, rows):
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        se = pm.Data("se", [15.0, 10, 16, 11, 9, 11, 10, 18], dims="school")
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Normal("effect", theta, se, observed=[28, 8, -3, 7, -1, 1, 18, 12], dims="school")
    return model, {"se": np.linspace(2, 20, 8)}


def varying_slopes(rng, rows):
    site = rng.integers(12, size=rows)
    x = rng.normal(size=rows)
    y = rng.normal(1, 1, 12)[site] + rng.normal(0.5, 0.5, 12)[site] * x + rng.normal(0, 1, rows)
    with pm.Model(coords={"sites": [f"site {k}" for k in "ABCDEFGHIJKL"]}) as model:
        index = pm.Data("site", site)
        x = pm.Data("x", x)
        a = pm.Normal("a", pm.Normal("mu_a", 0, 3), pm.HalfNormal("sd_a", 2), dims="sites")
        b = pm.Normal("b", pm.Normal("mu_b", 0, 3), pm.HalfNormal("sd_b", 2), dims="sites")
        pm.Normal(
            "y", a[index] + b[index] * x, pm.Exponential("sigma", 1), observed=y, shape=x.shape
        )
    return model, {"site": np.array([0, 3, 3, 7, 11]), "x": np.linspace(-2, 2, 5)}


def gamma_curve(rng, rows):
    substrate = rng.uniform(1.5, 10, rows)
    rate = rng.gamma(30, 12 * substrate / (1.5 + substrate) / 30)
    with pm.Model() as model:
        x = pm.Data("substrate", substrate)
        mean = pm.LogNormal("top", 2, 1) * x / (pm.LogNormal("half", 0, 1) + x)
        shape = pm.LogNormal("shape", 2, 2)
        pm.Gamma("rate", shape, shape / mean, observed=rate, shape=x.shape)
    return model, {"substrate": np.array([0.1, 1, 3, 10, 50])}


def censored_weibull(rng, rows):
    load = rng.normal(size=rows)
    life = np.exp(2 - 0.5 * load) * rng.weibull(1.7, rows)
    ends = rng.uniform(5, 20, rows)
    with pm.Model() as model:
        x = pm.Data("load", load)
        scale = pm.math.exp(pm.Normal("a", 0, 3) + pm.Normal("b", 0, 1) * x)
        true = pm.Weibull.dist(pm.LogNormal("shape", 0, 1), scale)
        upper = pm.Data("end", ends)
        pm.Censored("life", true, None, upper, observed=np.minimum(life, ends), shape=x.shape)
    return model, {"load": np.linspace(-2, 2, 5), "end": np.full(5, np.inf)}


def zero_inflated(rng, rows):
    hours = rng.normal(size=rows)
    fish = rng.poisson(np.exp(1 + 0.6 * hours)) * (rng.random(rows) < 0.7)
    with pm.Model() as model:
        x = pm.Data("hours", hours)
        mu = pm.math.exp(pm.Normal("a", 0, 2) + pm.Normal("b", 0, 1) * x)
        pm.ZeroInflatedPoisson("fish", pm.Beta("psi", 2, 2), mu, observed=fish, shape=x.shape)
    return model, {"hours": np.linspace(-2, 3, 5)}


def ordered_logit(rng, rows):
    price = rng.normal(size=rows)
    rating = np.digitize(-price + rng.logistic(size=rows), [-1.5, 0, 1])
    with pm.Model() as model:
        x = pm.Data("price", price)
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", 0, 3, shape=3, transform=ordered, initval=[-1, 0, 1])
        eta = pm.Normal("b", 0, 2) * x
        pm.OrderedLogistic("rating", eta, cuts, observed=rating, shape=x.shape)
    return model, {"price": np.linspace(-3, 3, 5)}


def hsgp(rng, rows):
    time = rng.uniform(0, 10, rows)
    y = np.sin(time) + rng.normal(0, 0.4, rows)
    with pm.Model() as model:
        X = pm.Data("time", time[:, None])
        ell = pm.LogNormal("ell", 0.5, 0.4)
        covariance = pm.HalfNormal("eta", 1.5) ** 2 * pm.gp.cov.Matern52(1, ell)
        f = pm.gp.HSGP(m=[20], c=1.8, cov_func=covariance).prior("f", X)
        pm.Normal("y", f, pm.HalfNormal("sigma", 1), observed=y, shape=f.shape)
    return model, {"time": np.array([[1.0], [2], [3], [4], [11]])}


def mixture(rng, rows):
    y = np.where(rng.random(rows) < 0.35, rng.normal(-2, 0.5, rows), rng.normal(2, 1, rows))
    with pm.Model() as model:
        weights = pm.Dirichlet("w", [2.0, 2.0])
        means = pm.Normal("mu", 0, 3, shape=2)
        pm.NormalMixture("y", weights, means, pm.HalfNormal("sigma", 2, shape=2), observed=y)
    return model, {}


def _subjects(rng, rows):
    table = pd.DataFrame({"subject": 300 + rng.integers(12, size=rows)})
    table["days"] = rng.integers(10, size=rows)
    table["diet"] = rng.choice(["lean", "mixed", "rich"], rows)
    table["age"] = rng.uniform(20, 70, rows)
    return table


def bambi_slopes(rng, rows):
    import bambi

    table = _subjects(rng, rows)
    a, b = rng.normal([[250], [10]], [[25], [6]], (2, 12))[:, table["subject"] - 300]
    table["reaction"] = a + b * table["days"] + rng.normal(0, 25, rows)
    new = pd.DataFrame({"subject": [300, 305, 311], "days": [0, 4.5, 12]})
    return bambi.Model("reaction ~ days + (days | subject)", table), new


def bambi_binomial(rng, rows):
    import bambi

    table = _subjects(rng, rows).assign(trials=rng.integers(1, 20, rows))
    logit = (table["age"] - 45) / 20 + (table["diet"] == "rich")
    table["hits"] = rng.binomial(table["trials"], 1 / (1 + np.exp(-logit)))
    new = pd.DataFrame({"age": [25, 40, 65.0], "diet": "rich", "trials": [1, 10, 40], "hits": 0})
    return bambi.Model("p(hits, trials) ~ scale(age) + diet", table, family="binomial"), new


def bambi_counts(rng, rows):
    import bambi

    table = _subjects(rng, rows).assign(years=rng.uniform(0.5, 3, rows))
    mean = table["years"] * np.exp(table["age"] / 40 + 0.4 * (table["diet"] == "lean"))
    table["visits"] = rng.negative_binomial(4, 4 / (4 + mean))
    new = pd.DataFrame({"age": [25, 40, 65.0], "diet": "lean", "years": [0.2, 1, 5]})
    formula = "visits ~ bs(age, df=4) + diet + offset(log(years))"
    return bambi.Model(formula, table, family="negativebinomial"), new


MODELS = {
    make.__name__: make
    for make in (
        *(linear, logistic, eight_schools, varying_slopes, gamma_curve, censored_weibull),
        *(zero_inflated, ordered_logit, hsgp, mixture),
        *(bambi_slopes, bambi_binomial, bambi_counts),
    )
}
