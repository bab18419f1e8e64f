"""Totals by group, conformal intervals by kind of row, and the search for groups.

Every table is generated, so the truth is known. Coverages are of 90% intervals.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import parser, show

import uqzoo
from uqzoo.models import MLE, Linear
from uqzoo.workflow.job import Job, Modelling, Roles
from uqzoo.workflow.log import Log
from uqzoo.workflow.preparation import prepare

SHORT = {"seed": 0, "chains": 2, "draws": 300, "progress": False}
EXACT = {"seed": 0, "method": "exact", "progress": False}


def grouped(rng, effects, rows, column="store", first=1):
    codes = np.repeat(np.arange(len(effects)), rows)
    x = rng.normal(size=len(codes))
    y = 100 + 8 * x + effects[codes] + rng.normal(0, 10, len(codes))
    return pd.DataFrame({column: codes + first, "x": x, "y": y}).sample(frac=1, random_state=rng)


def as_text(rows):
    return rows.assign(store="s" + rows["store"].astype(str))


def prepared(table):
    """All that a run settles before its first fit."""
    modelling = Modelling(
        models=("linear",), noise=None if table["y"].dtype == bool else "gaussian"
    )
    return prepare(Job(table=table, out=None, roles=Roles("y"), modelling=modelling), Log())


def finds_groups(table):
    job = prepared(table).job
    return bool(job.roles.effects or job.reading.text)


def clean_table(rng, noise):
    """Independent rows, with an idle identifier, idle codes and a count that matters."""
    rows = rng.choice([60, 200, 600])
    x, visits = rng.normal(size=rows), rng.poisson(4, rows)
    table = {"x": x, "visits": visits, "loc": rng.integers(12, size=rows)}
    table["store_id"] = np.minimum(rng.geometric(12 / rows, rows), rows // 4)
    return pd.DataFrame(table).assign(y=noise(rng, np.sin(2 * x) + np.sqrt(visits)))


def dose_table(rng):
    count = rng.choice([8, 12, 24])
    t = np.linspace(0, 1, count)
    curves = [np.sin(6 * t), np.exp(6 * t), np.log(t + 0.02), t > 0.5, t == 0, np.abs(t - 0.4)]
    curve = [*curves, np.exp(-((t - 0.5) ** 2) / 0.05)][rng.integers(7)].astype(float)
    return grouped(rng, rng.choice([3, 10, 100]) * curve / curve.std(), 240 // count, "dose")


def search(rng, tables):
    """How often groups are found."""
    noises = {
        "gaussian": lambda rng, f: f + rng.normal(size=len(f)),
        "heavy tails": lambda rng, f: f + rng.standard_t(2, len(f)),
        "lognormal": lambda rng, f: rng.lognormal(f),
        "classes": lambda rng, f: f + rng.logistic(size=len(f)) > 3.5,
    }
    cases = {f"clean, {name}": partial(clean_table, noise=noise) for name, noise in noises.items()}
    cases |= {
        "doses": dose_table,
        "40 in store_id": lambda rng: grouped(rng, rng.normal(0, 5, 40), 25, "store_id"),
        "12 codes in loc": lambda rng: grouped(rng, rng.normal(0, 5, 12), 80, "loc"),
    }
    for name, make in cases.items():
        show(name, found=np.mean([finds_groups(make(rng)) for _ in range(tables)]))


def totals_cover(fit, new, by):
    """The share of the groups whose total lies in its interval, or NaN if totals are refused."""
    try:
        draws = fit.predict(new, progress=False).rvs(500, seed=0, joint=True)
    except uqzoo.InputError:
        return np.nan
    sums = pd.DataFrame(draws.T).groupby(new[by].to_numpy()).sum()
    return new.groupby(by)["y"].sum().between(*np.quantile(sums, [0.05, 0.95], axis=1)).mean()


def report(name, shares):
    kept = pd.Series(shares).dropna()
    show(name, coverage=kept.mean(), se=kept.sem(), refused=1 - len(kept) / len(shares))


def found_groups(rng, tables):
    """Totals from the model that a run chooses."""
    for column, count, rows in [("store_id", 40, 25), ("loc", 12, 40)]:
        known, new = [], []
        for _ in range(max(tables // 8, 2)):
            effects = rng.normal(0, 5, count)
            run = prepared(grouped(rng, effects, rows, column))
            fit = run.entries["linear"].model.fit(run.training.X, run.training.y, **SHORT)
            known.append(totals_cover(fit, grouped(rng, effects, rows, column), column))
            others = grouped(rng, rng.normal(0, 5, 60), rows, column, first=count + 1)
            new.append(totals_cover(fit, others, column))
        report(f"totals, {column}, known groups", known)
        report(f"totals, {column}, new groups", new)


def new_levels(rng, tables):
    """Totals for new levels of a text input."""
    for count in (4, 15):
        shares = []
        for _ in range(tables):
            table = as_text(grouped(rng, rng.normal(0, 10, count), 20))
            fit = Linear().fit(table[["store", "x"]], table["y"], fill_missing=True, **EXACT)
            new = as_text(grouped(rng, rng.normal(0, 10, 10), 50, first=100))
            shares.append(totals_cover(fit, new, "store"))
        report(f"totals, new levels after {count}", shares)


def shapes(rng, tables):
    """Totals of 300 rows, where the noise may not have the model's shape."""

    def rows(noise):
        x = rng.normal(size=300)
        return pd.DataFrame({"x": x, "y": noise(np.exp(2 + 0.2 * x)), "all": 0})

    cases = {
        "exponential, log": (rng.exponential, Linear(transform="log")),
        "exponential, no log": (rng.exponential, Linear()),
        "gamma of shape 4, log": (partial(rng.gamma, 4), Linear(transform="log")),
        "lognormal, log": (lambda mean: rng.lognormal(np.log(mean)), Linear(transform="log")),
        "overdispersed, poisson": (lambda m: rng.poisson(rng.exponential(m)), MLE(noise="poisson")),
        "poisson, poisson": (rng.poisson, MLE(noise="poisson")),
    }
    for name, (noise, model) in cases.items():
        shares = []
        for _ in range(tables):
            table = rows(noise)
            fit = model.fit(table[["x"]], table["y"], **EXACT)
            shares.append(np.mean([totals_cover(fit, rows(noise), "all") for _ in range(3)]))
        report(f"totals, {name}", shares)


def conformal_cover(fit, new):
    found = fit.conformal(new, 0.9, folds=5)
    is_refused = np.isinf(found.upper).all()
    return np.nan if is_refused else new["y"].between(found.lower, found.upper).mean()


def conformal(rng, tables):
    """Conformal intervals for new groups, and for rows with an empty cell."""
    for count, sd, effects in [(6, 20, ()), (12, 3, ()), (12, 30, ()), (30, 20, ("store",))]:
        shares = []
        for _ in range(max(tables // (10 if effects else 2), 2)):
            table = as_text(grouped(rng, rng.normal(0, sd, count), 8))
            options = SHORT if effects else EXACT
            fit = Linear(effects=effects).fit(
                table[["store", "x"]], table["y"], fill_missing=True, **options
            )
            new = as_text(grouped(rng, rng.normal(0, sd, 100), 1, first=100))
            shares.append(conformal_cover(fit, new))
        report(f"conformal, new groups after {count}, sd {sd}, effects={effects}", shares)
    shares = []
    for _ in range(max(tables // 4, 2)):
        table = pd.DataFrame(rng.normal(size=(250, 2)), columns=["a", "b"])
        table["y"] = table["a"] + 3 * table["b"] + rng.standard_t(3, 250)
        fit = Linear().fit(table[["a", "b"]][:150], table["y"][:150], fill_missing=True, **EXACT)
        shares.append(conformal_cover(fit, table[150:].assign(b=np.nan)))
    report("conformal, rows with an empty cell", shares)


STUDIES = {study.__name__: study for study in (search, found_groups, new_levels, shapes, conformal)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("studies", nargs="*", choices=STUDIES)
    arguments.add_argument("--tables", type=int, default=100)
    given = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)
    for name in given.studies or STUDIES:
        STUDIES[name](np.random.default_rng(0), given.tables)
