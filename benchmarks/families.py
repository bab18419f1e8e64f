"""The families for successes, ratings, proportions, amounts and extra zeros.

references    coefficients and their sds, beside statsmodels' estimates and standard errors
calibration   simulation-based calibration, and a control that counts each row four times
speed         the least effective draws per CPU second, beside Bambi's
"""

import logging
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import clock, parser, show
from scipy import stats

from uqzoo import Prior
from uqzoo.base.arrays import thin
from uqzoo.contract.spec import checked, prepared
from uqzoo.inference.settings import Settings
from uqzoo.models import MLE, Linear
from uqzoo.posterior.fitting import find_posterior

RANKS = 19
ROWS = 40
SATISFACTION = ["Low", "Medium", "High"]
STANDARD = Prior("Normal", mu=0, sigma=1)
SHAPE = Prior("LogNormal", mu=2.5, sigma=0.4)
ZEROS = {"zero_intercept": Prior("Normal", mu=-1, sigma=0.7), "zero_slope": STANDARD}
ONES = {"one_intercept": Prior("Normal", mu=-2, sigma=0.7), "one_slope": STANDARD}
#: By family: its options, and a target that settles its levels and its extra values.
SIMULATED: dict[str, tuple[dict[str, Any], list[float]]] = {
    "binomial": ({"trials_column": "trials"}, [0, 1, 2, 1]),
    "ordinal": ({}, [1, 2, 3, 4]),
    "beta": ({"priors": {"precision": SHAPE, **ZEROS, **ONES}}, [0, 0.3, 0.6, 1]),
    "gamma": ({"priors": {"shape": SHAPE, **ZEROS}}, [0, 0.5, 1, 2]),
    "zero_inflated": ({"prior_mean": [1.5, 0], "priors": ZEROS}, [0, 2, 5, 9]),
}


def indicators(table: pd.DataFrame, **baselines: Any) -> pd.DataFrame:
    """A column for each level but the baseline, so that both libraries fit the same terms."""
    each = [
        pd.get_dummies(table[name], name, dtype=float).drop(columns=f"{name}_{first}")
        for name, first in baselines.items()
    ]
    return pd.concat(each, axis=1)


def cases(folder: Path) -> Iterator[tuple[str, dict[str, Any], pd.DataFrame, pd.Series, Any, Any]]:
    """A name, the model's options, X and y; then statsmodels' estimates, and their errors."""
    import statsmodels.api as sm
    from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP
    from statsmodels.miscmodels.ordinal_model import OrderedModel
    from statsmodels.othermod.betareg import BetaModel

    table = pd.read_csv(folder / "cbpp.csv")
    X, y = indicators(table, period=1), table["incidence"]
    outcomes = np.c_[y, table["size"] - y]
    model = sm.GLM(outcomes, sm.add_constant(X), sm.families.Binomial())
    plain = model.fit()
    options = {"noise": "pure_binomial", "trials_column": "size"}
    yield "cbpp", options, X.assign(size=table["size"]), y, plain.params, plain.bse
    robust = model.fit(cov_type="HC0")
    options = {**options, "noise": "binomial"}
    yield (
        "cbpp, dispersed, by robust errors",
        options,
        X.assign(size=table["size"]),
        y,
        *(
            robust.params,
            robust.bse,
        ),
    )
    many = table.loc[np.tile(table.index, 2)].reset_index(drop=True)
    X = indicators(many, period=1)
    chances = plain.predict(sm.add_constant(X))
    y = pd.Series(np.random.default_rng(0).binomial(many["size"], chances))
    plain = sm.GLM(np.c_[y, many["size"] - y], sm.add_constant(X), sm.families.Binomial()).fit()
    yield (
        "cbpp's like, truly binomial",
        options,
        X.assign(size=many["size"]),
        y,
        *(
            plain.params,
            plain.bse,
        ),
    )

    table = pd.read_csv(folder / "housing.csv")
    X = indicators(table, Infl="Low", Type="Tower", Cont="Low")
    y = table["Sat"].astype(pd.CategoricalDtype(SATISFACTION, ordered=True))
    rows = table.index.repeat(table["Freq"])
    theirs = OrderedModel(y.loc[rows], X.loc[rows], distr="logit").fit(method="bfgs", disp=0)
    options = {"noise": "ordinal", "weight_column": "Freq"}
    yield "housing", options, X.assign(Freq=table["Freq"]), y, theirs.params, theirs.bse

    table = pd.read_csv(folder / "gasoline.csv")
    X, y = indicators(table, batch=10).assign(temp=table["temp"]), table["yield"]
    theirs = BetaModel(y, sm.add_constant(X)).fit(disp=0, method="newton")
    yield "gasoline", {"noise": "beta"}, X, y, theirs.params, theirs.bse

    table = pd.read_csv(folder / "wage.csv").head(1000)
    X, y = table[["age", "year"]] - [40, 2006], table["wage"]
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Gamma(sm.families.links.Log())).fit()
    yield "wage", {"noise": "gamma"}, X, y, theirs.params, theirs.bse

    table = pd.read_csv(folder / "visits.csv")
    X, y = table[["chronic", "school"]].join(indicators(table, insurance="no")), table["visits"]
    design = sm.add_constant(X)
    theirs = ZeroInflatedNegativeBinomialP(y, design, design).fit(disp=0, maxiter=500, gtol=1e-7)
    yield "visits", {"noise": "zero_inflated"}, X, y, theirs.params, theirs.bse


def references(folder: Path) -> None:
    for name, options, X, y, estimates, errors in cases(folder):
        for kind in (MLE, Linear):
            fit = kind(**options).fit(X, y, seed=0, cores=1, count_copies=True, progress=False)
            table = fit.summary()
            found = {"mean": table["mean"], "sd": table["sd"]}
            if kind is MLE:
                exact = {"mean": fit.estimate.params, "sd": fit.estimate.std_errors}
                found = {k: exact[k].rename("w[{}]".format).combine_first(found[k]) for k in found}
            names = {"w[intercept]": "const"} | {f"w[{c}]": c for c in X}
            names |= {f"zero_slope[{c}]": f"inflate_{c}" for c in X}
            ours = pd.DataFrame(found).rename(names)
            shared = estimates.index.intersection(list(names.values()))
            ratios = ours["sd"][shared] / errors[shared]
            show(
                f"{name}: {kind.__name__}",
                terms=len(shared),
                most_errors_apart=float((np.abs(ours["mean"] - estimates) / errors)[shared].max()),
                least_sd_ratio=float(ratios.min()),
                most_sd_ratio=float(ratios.max()),
                converged=not fit.sampling_problems,
            )


def ranks(noise: str, replicates: int, weight: float) -> pd.DataFrame:
    """Each true value's rank among the draws. The data come from PyMC's own distribution."""
    import pymc as pm

    options, y = SIMULATED[noise]
    model = Linear(noise=noise, prior_cov=0.25, weight_column="weight", **options)
    X = pd.DataFrame({"x": np.linspace(-1.5, 1.5, ROWS), "weight": weight})
    X = X.assign(trials=np.resize([2, 5, 12, 30], ROWS)) if model.trials_column else X
    data = prepared(model, checked(model, X, np.resize(y, ROWS), count_copies=True))
    simulated = pm.sample_prior_predictive(
        replicates,
        model=model.program(data),
        random_seed=0,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    rows = []
    for index, y in enumerate(simulated["prior_predictive"]["y"].values[0]):
        settings = Settings("nuts", seed=index, draws=190, tune=80, chains=1, cores=1, extend=False)
        observed = replace(data, observed=y.astype(data.observed.dtype))
        fit = find_posterior(model, observed, settings, progress=False, refit=True)
        draws = thin(fit.draws, RANKS)
        row = {}
        for name in fit.parameters:
            below = draws[name] < simulated["prior"][name].values[0, index]
            row |= {f"{name}{i or ''}": n for i, n in enumerate(np.ravel(below.sum(axis=0)))}
        rows.append(row)
    return pd.DataFrame(rows)


def calibration(families: list[str], replicates: int) -> None:
    """Kolmogorov and Smirnov's test of each parameter's ranks, as they are and folded in two."""
    logging.getLogger("pymc").setLevel(logging.WARNING)
    for noise in families:
        for label, weight, size in (("", 1.0, replicates), (", control", 4.0, replicates // 2)):
            table = ranks(noise, size, weight)
            even = (table + np.random.default_rng(0).random(table.shape)) / (RANKS + 1)
            both = np.c_[even, np.abs(2 * even - 1)]
            least = stats.kstest(both, "uniform").pvalue.min()
            adjusted = min(float(least) * both.shape[1], 1.0)
            show(noise + label, replicates=size, parameters=table.shape[1], bonferroni_p=adjusted)


def least_ess(trace: Any, names: list[str]) -> float:
    from arviz_stats import summary

    return float(summary(trace, names, kind="diagnostics")[["ess_bulk", "ess_tail"]].min(axis=None))


def speed(folder: Path, seeds: int) -> None:
    """From the table to the draws, with nutpie for Bambi. The first fits warm the caches."""
    import bambi as bmb

    herds = pd.read_csv(folder / "cbpp.csv", dtype={"herd": str, "period": str})
    homes = pd.read_csv(folder / "housing.csv")
    homes["Sat"] = homes["Sat"].astype(pd.CategoricalDtype(SATISFACTION, ordered=True))
    pairs = {
        "cbpp": (
            Linear(noise="pure_binomial", trials_column="size", effects=["herd"]),
            (herds.drop(columns="incidence"), herds["incidence"]),
            ("p(incidence, size) ~ period + (1 | herd)", herds, "binomial"),
        ),
        "housing": (
            Linear(noise="ordinal", weight_column="Freq"),
            (homes.drop(columns="Sat"), homes["Sat"]),
            (
                "Sat ~ Infl + Type + Cont",
                homes.loc[homes.index.repeat(homes["Freq"])],
                "cumulative",
            ),
        ),
    }
    for name, (model, rows, (formula, table, family)) in pairs.items():
        sums = np.zeros((2, 2))
        for seed in range(seeds + 1):
            with clock() as ours:
                fit = model.fit(*rows, seed=seed, cores=1, progress=False)
            with clock() as theirs:
                trace = bmb.Model(formula, table.reset_index(), family=family).fit(
                    draws=1000 if seed else 20,
                    chains=4,
                    cores=1,
                    inference_method="nutpie",
                    random_seed=seed,
                    progressbar=False,
                )
            if seed:
                kept = [n for n in trace["posterior"].data_vars if n != "1|herd"]
                sums[0] += least_ess(fit.trace, fit.posterior.parameters), ours["cpu_seconds"]
                sums[1] += least_ess(trace, kept), theirs["cpu_seconds"]
        own, other = sums[:, 0] / sums[:, 1]
        seconds = dict(zip(("seconds", "bambi_seconds"), sums[:, 1] / seeds, strict=True))
        show(name, ess_per_second=own, bambi=other, ratio=own / other, **seconds)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("part", choices=["references", "calibration", "speed"])
    arguments.add_argument("--replicates", type=int, default=40)
    arguments.add_argument("--families", nargs="+", default=list(SIMULATED), choices=SIMULATED)
    arguments.add_argument("--seeds", type=int, default=2)
    given = arguments.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    if given.part == "references":
        references(given.data)
    elif given.part == "calibration":
        calibration(given.families, given.replicates)
    else:
        speed(given.data, given.seeds)
