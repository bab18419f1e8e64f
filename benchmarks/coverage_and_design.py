"""The coverage of confidence regions and conformal intervals, and the worth of suggested rows."""

import numpy as np
from common import show
from scipy.special import expit

from uqzoo.contract.spec import checked, prepared
from uqzoo.models import MLE, Linear


def summarise(label, values):
    show(label, mean=np.mean(values), se=np.std(values, ddof=1) / np.sqrt(len(values)))


def regions(rng, runs=1000):
    def covers(model, x, y, truth):
        data = prepared(model, checked(model, x, y))  # the estimate needs none of a fit's draws
        return model.closed_form(data).estimate.contains(truth, 0.95)

    x = np.linspace(-1, 1, 82)
    truth = np.ones(11)
    model = MLE(basis="polynomial", degree=10)
    curve = np.polyval(truth, x)
    hits = [covers(model, x, rng.normal(curve, 0.3), truth) for _ in range(runs)]
    summarise("95% region, degree 10 on 82 rows", hits)
    x = np.linspace(-2, 2, 200)
    hits = [covers(MLE(), x, rng.random(200) < expit(0.5 + x), [0.5, 1]) for _ in range(runs)]
    summarise("95% region, logistic on 200 rows", hits)


def conformal(rng, runs=100):
    """A line with too little noise, on a sine whose noise is heavy-tailed and grows."""
    covered = {"jackknife+": [], "the model's own": []}
    for _ in range(runs):
        x = rng.uniform(0, 10, 599)
        y = np.sin(x) + 0.1 * x * rng.standard_t(3, 599)
        fit = Linear(noise_sd=0.3).fit(x[:99], y[:99], method="exact", draws=10, seed=0)
        found = fit.conformal(x[99:], 0.9)
        ends = [(found.lower, found.upper), fit.predict(x[99:]).interval(0.9)]
        for shares, (lower, upper) in zip(covered.values(), ends, strict=True):
            shares.append(np.mean((lower <= y[99:]) & (y[99:] <= upper)))
    for name, shares in covered.items():
        summarise(f"90% interval, {name}", shares)


def design(rng, runs=30):
    """The RMSE on sin 2x, after 8 rows and then 20 more."""
    model = Linear(basis="radial", n_centres=15, noise_sd=0.1, prior_cov=1.0)
    grid = np.linspace(0, 10, 200)
    errors = {"suggested": [], "random": []}
    for seed in range(runs):
        x = np.r_[0, 10, rng.uniform(0, 10, 6)]
        y = rng.normal(np.sin(2 * x), 0.1)
        chosen = model.fit(x, y, method="exact", seed=seed).suggest(grid, 20, seed=seed)
        batches = (grid[chosen.index], rng.choice(grid, 20, replace=False))
        for scores, more in zip(errors.values(), batches, strict=True):
            both = np.r_[x, more], np.r_[y, rng.normal(np.sin(2 * more), 0.1)]
            mean = model.fit(*both, method="exact", draws=10, seed=seed).predict(grid).mean()
            scores.append(np.sqrt(np.mean((mean - np.sin(2 * grid)) ** 2)))
    for name, scores in errors.items():
        summarise(f"RMSE after 20 {name} rows", scores)


if __name__ == "__main__":
    for study in (regions, conformal, design):
        study(np.random.default_rng(0))
