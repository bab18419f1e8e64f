"""Write one tiny saved fit per model, and what it predicts, for tests/storage/test_saved.py.

    python tests/saved/make.py [name ...]

A file that exists is left alone unless it is named: these files stand for the ones that users
hold, so a released format's files must never be written again.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import uqzoo
from uqzoo import models
from uqzoo.storage.netcdf import FORMAT

NEW = {"x": [-1.0, 2.5, 7.0], "site": ["a", "b", "a"], "p": [0.0, 0.5, 0.6], "q": [0.1, 0.7, 0.4]}
NEW |= {"r": [-0.2, 0.4, 0.9], "days": [1.0, 2.0, 9.0]}
NEW |= {"ward": [0, 3, 99], "depth": [0.5, np.nan, 0.1], "lon": [179.0, -179.0, 170.0]}
NEW |= {"lat": [10.0, 12.0, 11.0], "month": ["2019-11-01", "2020-06-01", "2022-03-01"]}
COUNTS = {"noise": "negative_binomial", "exposure_column": "days"}
LIMITS = {"transform": "log", "censored_column": "low", "censoring": "left"}
SHORT = {"seed": 0, "draws": 20, "tune": 50, "chains": 2, "progress": False}

rng = np.random.default_rng(0)
x = rng.uniform(0, 6, 24)
X = pd.DataFrame({"x": x, "site": rng.choice(["a", "b"], 24)})
y = pd.Series(3 + np.sin(x) + rng.normal(0, 0.2, 24), name="y")
kind = pd.Series(np.where(x + rng.normal(0, 2, 24) > 3, "high", "low"), name="kind")
members = X[["x"]].assign(p=np.sin(x) + 0.1 * x, q=0.8 * np.sin(x + 0.2))
counts = pd.Series(rng.poisson(y - 1.5), name="count")
wards = X.assign(ward=np.arange(24) % 5, depth=np.where(np.arange(24) % 2, np.cos(x), np.nan))
places = pd.DataFrame({"lon": (177 + x + 180) % 360 - 180, "lat": 10 + np.cos(3 * x)})
months = wards.assign(month=pd.date_range("2020", periods=24, freq="MS"))
amounts = members.assign(x=np.exp(x / 2))
POOLED = SHORT | {"fill_missing": True}


def linear():
    fit = models.Linear().fit(X, y, **SHORT)
    fit.loo(repair=True, budget=2)
    return fit


def forward():
    fit = models.Linear().fit(X, y, method="exact", **SHORT)
    fit.kfold(2, time="x")
    return fit


def polynomial():
    return models.Polynomial(3, transform="log").fit(X[["x"]], y, method="exact", **SHORT)


def group_means():
    """The wards' effects rise with their mean x, though y falls with x within a ward."""
    ward = np.arange(48) % 12
    own = np.random.default_rng(1).normal(0, [[0.5], [0.2]], (2, 48))
    table = pd.DataFrame({"x": ward / 2 + own[0], "ward": ward})
    return models.Linear(effects="ward").fit(table, ward - own[0] + own[1], **SHORT)


def resampled():
    """A bootstrap sample under its own index, with a constant column."""
    rows = np.random.default_rng(1).integers(24, size=48)
    return models.Linear().fit(X.assign(p=0.0).iloc[rows], y.iloc[rows], method="exact", **SHORT)


MAKERS = {
    "linear-group-means": group_means,
    "linear-resampled": resampled,
    "linear": linear,
    "polynomial": polynomial,
    "mle": lambda: models.MLE().fit(X, y, **SHORT),
    "gp": lambda: models.GP().fit(X, y, **SHORT),
    "bnn": lambda: models.BNN(hidden=3).fit(X, y, **SHORT),
    "bne": lambda: models.BNE(members=["p", "q"]).fit(members, y - 3, **SHORT | {"draws": 8}),
    "bne-three-members": lambda: models.BNE(members=["p", "q", "r"]).fit(
        members.assign(r=np.cos(x - 1.4)), y - 3, **SHORT | {"draws": 8}
    ),
    "linear-classes": lambda: models.Linear().fit(X, kind, **SHORT),
    "mle-classes": lambda: models.MLE().fit(X, kind, **SHORT),
    "gp-classes": lambda: models.GP(n_inducing=6).fit(X, kind, **SHORT),
    "bnn-classes": lambda: models.BNN(hidden=3).fit(X, kind, **SHORT),
    "linear-counts": lambda: models.Linear(**COUNTS).fit(X.assign(days=1 + x), counts, **SHORT),
    "mle-censored": lambda: models.MLE(**LIMITS).fit(X.assign(low=y < 2.5), y.clip(2.5), **SHORT),
    "gp-student": lambda: models.GP(noise="student", n_inducing=6).fit(X, y, **SHORT),
    "bnn-counts": lambda: models.BNN(hidden=3, noise="poisson").fit(X, counts, **SHORT),
    "bne-rounded": lambda: models.BNE(["p", "q"], transform="sqrt", resolution=1).fit(
        members, counts, **SHORT | {"draws": 8}
    ),
    "bnn-layers": lambda: models.BNN(hidden=(3, 2), lumps=2).fit(X, y, **SHORT),
    "gp-neighbours": lambda: models.GP(solver="neighbours").fit(X, y, **SHORT),
    "bne-local-doubt": lambda: models.BNE().fit(X[["x"]], y, **SHORT | {"draws": 8}),
    "linear-groups": lambda: models.Linear(effects="ward").fit(wards, y, **POOLED),
    "gp-groups": lambda: models.GP(effects="ward").fit(wards, y, **POOLED),
    "bnn-ratios": lambda: models.BNN(hidden=3, transform="sqrt", resolution=1).fit(
        amounts, counts, **SHORT
    ),
    "bnn-groups": lambda: models.BNN(hidden=3, effects="ward").fit(wards, kind, **POOLED),
    "gp-places": lambda: models.GP(places=("lon", "lat")).fit(places, y, **SHORT),
    "linear-forward": forward,
    "linear-binomial": lambda: models.Linear(noise="binomial", trials_column="days").fit(
        X.assign(days=9.0), counts, **SHORT
    ),
    "mle-ordinal": lambda: models.MLE(noise="ordinal").fit(X, counts.clip(0, 2), **SHORT),
    "mle-beta": lambda: models.MLE(noise="beta").fit(X, y / 5, **SHORT),
    "bnn-gamma": lambda: models.BNN(hidden=3, noise="gamma").fit(X, y, **SHORT),
    "linear-zero-inflated": lambda: models.Linear(noise="zero_inflated").fit(X, counts, **SHORT),
    "linear-weighted": lambda: models.Linear(weight_column="n").fit(
        X.assign(n=np.arange(24) % 3), y, method="exact", **SHORT
    ),
    "linear-some-rows": lambda: models.Linear().fit(X, y, method="exact", max_rows=15, **SHORT),
    "linear-named-prior": lambda: models.Linear(
        priors={"w[x]": uqzoo.Prior("StudentT", nu=3, mu=0, sigma=1)}
    ).fit(X, y, **SHORT),
    "additive": lambda: models.Additive().fit(X, y, **SHORT),
    "additive-formula": lambda: models.Additive(
        "log(x + 2) * site + s(x, depth, k=5) + (x | ward) + (1 | ward:site)", noise_formula="x"
    ).fit(wards, y, **POOLED),
    "additive-time": lambda: models.Additive(
        "trend(month, by=site) + trend(month) + season(month, 4) + ar(month, by=site)"
    ).fit(months, y, **SHORT),
    "additive-counts": lambda: models.Additive(
        "trend(month) + s(x, by=site) + (x | ward)", noise="poisson"
    ).fit(months, counts, **SHORT),
    "deep-kernel": lambda: models.DeepKernel(hidden=3, n_inducing=6).fit(X, y, **SHORT),
    "deep-gp": lambda: models.DeepGP(n_inducing=6).fit(X, y, **SHORT),
    "deep-ensemble": lambda: models.DeepEnsemble(hidden=3).fit(X, y, **SHORT),
    "batch-ensemble": lambda: models.BatchEnsemble(hidden=3, n_members=2).fit(X, y, **SHORT),
    "dropout": lambda: models.Dropout(hidden=3).fit(X, y, **SHORT | {"chains": 1}),
    "prior-network": lambda: models.PriorNetwork(hidden=3).fit(X, kind, **SHORT | {"chains": 1}),
    "blend": lambda: uqzoo.blend(
        {
            "line": models.Linear().fit(X, y, method="exact", **SHORT),
            "cubic": models.Polynomial(3).fit(X[["x"]], y, method="exact", **SHORT),
        },
        [0.3, 0.7],
    ),
}


MAKERS["blend-bagged"] = lambda: uqzoo.blend(MAKERS["blend"]().fits, "bagged")


def answers(fit):
    """What a fit says about the new rows, and its LOO."""
    predictive = fit.predict(NEW)
    values = predictive.proba() if fit.classes else predictive.interval(0.8)
    parts = fit.decompose(NEW, measure="variance")
    return {
        "prediction": np.asarray(values).tolist(),
        **{name: part.values.tolist() for name, part in parts.items()},
        "elpd": fit.loo().elpd,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # the runs are far too short, on purpose
    folder = Path(__file__).parent / f"format-{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name in sys.argv[1:] or [n for n in MAKERS if not (folder / f"{n}.nc").exists()]:
        fit, path = MAKERS[name](), folder / f"{name}.nc"
        path.with_suffix(".json").write_text(json.dumps(answers(fit)) + "\n")
        fit.save(path)
        print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB", flush=True)
