"""The additive model against Bambi, pyGAM and generated truths.

`sleep`        slopes by subject, new subjects' intervals, and what a run finds unaided
`bambi`        coefficients, scales and effective draws per CPU second, on three data sets
`bands`        the coverage of smooths' bands, and the flatness of an idle input's
`pygam`        test scores on wage and concrete
`sampling`     the sampling checks, with strong, weak and crossed effects
`search`       how often held-out errors show slopes by group, with and without them
`scaling`      time and memory at 10,000 and 100,000 rows
`calibration`  simulation-based calibration, with a control that must fail
"""

import logging
import resource
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats import ess, mcse
from common import clock, parser, score, show, uci_split
from scipy import stats

import uqzoo
from uqzoo import Prior
from uqzoo.base.arrays import thin
from uqzoo.contract.spec import checked, prepared
from uqzoo.inference.settings import Settings
from uqzoo.models import Additive, Linear
from uqzoo.posterior.by_term import term_draws
from uqzoo.posterior.fitting import find_posterior
from uqzoo.posterior.prediction import by_term
from uqzoo.validation.holdout import held_out

SLOPES = "Days + (Days | Subject)"
CURVES = {
    "wave": lambda x: np.sin(2 * np.pi * x),
    "bump": lambda x: 2 * np.exp(-((x - 0.4) ** 2) / 0.02),
    "bend": lambda x: 2 * np.exp(3 * x - 3),
    "line": lambda x: x,
    "idle": lambda x: 0 * x,
}


def fitted(model: Any, X: Any, y: Any, seed: int = 0) -> Any:
    return model.fit(X, y, seed=seed, cores=1, progress=False)


def sleep(folder: Path, seeds: int) -> None:
    table = pd.read_csv(folder / "sleepstudy.csv")
    fit = fitted(Additive(SLOPES), table, table["Reaction"])
    show("Days", **fit.coefficients().loc["Days", ["mean", "sd"]], ok=fit.health.ok)
    held = held_out(fit, groups="Subject", folds=18)
    low, high = held.predictive.interval(0.9)
    rows = pd.DataFrame({"width": high - low, "inside": (low < held.y) & (held.y < high)})
    days = rows.groupby(held.X["Days"].to_numpy()).mean()
    show(
        "new subjects",
        width_on_day_0=days["width"][0],
        width_on_day_9=days["width"][9],
        coverage=days["inside"].mean(),
        coverage_on_days_8_and_9=days["inside"][[8, 9]].mean(),
    )
    result = uqzoo.run(table, target="Reaction", effects="Subject", seed=0, cores=1, progress=False)
    show("run", best=result.answer.model, formula=result.fits["additive"].model.formula)
    print(result.comparison[["elpd", "grade"]])


def bambi(folder: Path, seeds: int) -> None:
    """From the table to the draws, with nutpie for Bambi. The first fits warm the caches."""
    import bambi as bmb

    cases = {
        "sleepstudy": ("Reaction", SLOPES, "Subject", {}),
        "radon": ("log_radon", "floor + log_uranium + (1 | county)", "county", {}),
        "cbpp": (
            "incidence",
            "C(period) + (1 | herd)",
            "herd",
            {"noise": "pure_binomial", "trials_column": "size"},
        ),
    }
    for name, (target, formula, group, options) in cases.items():
        table = pd.read_csv(folder / f"{name}.csv", dtype={group: str})
        left, family = ("p(incidence, size)", "binomial") if options else (target, "gaussian")
        # Bambi's default for a logit is N(0, 1), which would pull the periods a sd towards zero.
        priors = {"C(period)": bmb.Prior("Normal", mu=0, sigma=5)} if options else None
        sums = np.zeros((2, 2))
        for seed in range(seeds + 1):
            with clock() as ours:
                fit = fitted(Additive(formula, **options), table, table[target], seed)
            with clock() as theirs:
                trace = bmb.Model(f"{left} ~ {formula}", table, family, priors).fit(
                    draws=1000 if seed else 20,
                    chains=4,
                    cores=1,
                    inference_method="nutpie",
                    random_seed=seed,
                    progressbar=False,
                )
            pairs = _paired(fit.trace["posterior"], trace["posterior"], group)
            if seed:
                least = np.min([[_ess(each) for each in pair] for pair in pairs.values()], axis=0)
                sums += np.c_[least, [ours["cpu_seconds"], theirs["cpu_seconds"]]]
        for parameter, (own, other) in pairs.items():
            error = np.hypot(mcse(own), mcse(other))
            show(
                f"  {parameter}",
                mean=own.mean(),
                bambi=other.mean(),
                sd=own.std(),
                bambi_sd=other.std(),
                apart_in_sds=abs(own.mean() - other.mean()) / other.std(),
                in_mc_errors=float(abs(own.mean() - other.mean()) / error),
            )
        own, other = sums[:, 0] / sums[:, 1]
        seconds = dict(zip(("seconds", "bambi_seconds"), sums[:, 1] / seeds, strict=True))
        show(name, ess_per_second=own, bambi=other, ratio=own / other, ok=fit.health.ok, **seconds)


def _paired(own: Any, other: Any, group: str) -> dict[str, tuple[Any, Any]]:
    """By parameter, chains x draws of ours and of Bambi's, which has no correlation."""
    common = [other["Intercept"].values[..., None]]
    for name in ("Days", "floor", "log_uranium", "C(period)"):
        if name in other:
            common.append(np.atleast_3d(other[name].values))
    theirs = np.concatenate(common, axis=2)
    pairs = {
        str(term): (own["w"].values[..., place], theirs[..., place])
        for place, term in enumerate(own["term"].values)
    }
    for place, name in enumerate(own["grouping"].values):
        label = f"1|{group}" if name == group else name.replace(" ", "")
        pairs[f"sd of {name}"] = own["effect_sd"].values[..., place], other[f"{label}_sigma"].values
    if "sigma" in other:
        pairs["noise_sd"] = own["noise_sd"].values, other["sigma"].values
    return pairs


def _ess(draws: Any) -> float:
    return float(min(ess(draws), ess(draws, method="tail", prob=(0.05, 0.95))))


def bands(folder: Path, seeds: int) -> None:
    for rows, noise in ((100, 0.5), (400, 0.5), (1500, 1.0)):
        found = []
        for seed in range(seeds):
            rng = np.random.default_rng([rows, seed])
            X = pd.DataFrame(rng.random((rows, len(CURVES))), columns=list(CURVES))
            truths = {name: curve(X[name].to_numpy()) for name, curve in CURVES.items()}
            fit = fitted(Additive(), X, sum(truths.values()) + rng.normal(0, noise, rows), seed)
            drawn = term_draws(fit.posterior, fit.posterior.data, 1000)
            own = {"ok": fit.health.ok, "idle_rms": drawn["s(idle)"].mean(axis=1).std() / noise}
            for name, truth in truths.items():
                low, high = np.quantile(drawn[f"s({name})"], [0.05, 0.95], axis=1)
                own[name] = np.mean((low <= truth - truth.mean()) & (truth - truth.mean() <= high))
            found.append(own)
        means = pd.DataFrame(found).mean()
        show(f"{rows} rows", **means, active=means[list(CURVES)[:-1]].mean())


def pygam(folder: Path, seeds: int) -> None:
    """pyGAM has a spline for each number, a factor for each label, and its own search by GCV."""
    from pygam import LinearGAM, f, s
    from pygam.terms import TermList

    wage = pd.read_csv(folder / "wage.csv")
    for name in ("wage", "concrete"):
        found = []
        for split in range(seeds):
            if name == "concrete":
                X, y, X_test, y_test = uci_split(folder, name, split)
            else:
                test = wage.sample(frac=0.2, random_state=split)
                X, X_test = (rows.drop(columns="wage") for rows in (wage.drop(test.index), test))
                y, y_test = wage["wage"].drop(test.index), test["wage"]
            fit = fitted(Additive(), X, y, split)
            codes = pd.concat([X, X_test])
            labels = codes.select_dtypes(exclude="number").columns
            codes[labels] = codes[labels].apply(lambda column: pd.factorize(column)[0])
            train, new = np.split(codes.to_numpy(float), [len(X)])
            terms = TermList(*((f if c in labels else s)(i) for i, c in enumerate(codes)))
            peer = LinearGAM(terms).gridsearch(train, y.to_numpy(), progress=False)
            low, high = peer.prediction_intervals(new, width=0.9).T
            theirs = score(stats.norm(peer.predict(new), (high - low) / 3.29), y_test)
            theirs = {f"pygam_{key}": value for key, value in theirs.items()}
            found.append({**score(fit.predict(X_test), y_test), **theirs, "ok": fit.health.ok})
        table = pd.DataFrame(found)
        ratios = table["crps"] / table["pygam_crps"]
        show(name, **table.mean(), crps_ratio=ratios.mean(), se=ratios.sem())


def _grouped(rng: Any, groups: int, size: int, sd: float, slope_sd: float) -> tuple[Any, Any]:
    """Inputs with two groupings, and a function in which `g` has intercepts and slopes."""
    rows = groups * size
    g = np.arange(rows) % groups
    X = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.random(rows), "g": g})
    by_group = rng.normal(0, sd, groups)[g] + rng.normal(0, slope_sd, groups)[g] * X["x"]
    return X, 0.5 * X["x"] + np.sin(5 * X["z"]) + by_group


def _observed(rng: Any, f: Any, family: str) -> Any:
    if family == "poisson":
        return rng.poisson(np.exp(f))
    if family == "classes":
        return rng.random(len(f)) < 1 / (1 + np.exp(-f))
    return f + rng.normal(size=len(f))


def sampling(folder: Path, seeds: int) -> None:
    for family in ("gaussian", "poisson", "classes"):
        options = {"noise": family} if family == "poisson" else {}
        for name, sd in {"strong": 1.5, "weak": 0.05, "crossed": 0.7}.items():
            found = []
            for seed in range(seeds):
                rng = np.random.default_rng(seed)
                X, f = _grouped(rng, 30, 12, sd, sd / 3)
                formula = "x + s(z) + (x | g)"
                if name == "crossed":
                    X["h"] = rng.integers(20, size=len(X))
                    f = f + rng.normal(0, sd, 20)[X["h"]]
                    formula += " + (1 | h)"
                with clock() as time:
                    fit = fitted(Additive(formula, **options), X, _observed(rng, f, family), seed)
                chains = fit.convergence
                found.append([chains.ok, chains.ess_bulk, chains.divergent, time["cpu_seconds"]])
            table = pd.DataFrame(found, columns=["ok", "ess", "divergent", "seconds"])
            show(f"{family}, {name}", **table.astype(float).median()[1:], passed=table["ok"].sum())


def search(folder: Path, seeds: int) -> None:
    """The test is that of every grade, so a line with effects stands in for the additive model."""
    for family in ("gaussian", "poisson"):
        for slope_sd, tables in ((0.0, 10 * seeds), (0.6, 2 * seeds)):
            alarms = []
            for seed in range(tables):
                rng = np.random.default_rng(seed)
                X, f = _grouped(rng, 20, 12, 1.0, slope_sd)
                X["z"] = np.sin(5 * X["z"])
                model = Linear(effects="g", noise=family)
                y = _observed(rng, f, family)
                fit = model.fit(X, y, seed=seed, chains=1, draws=300, cores=1, progress=False)
                alarms.append(any(each.code == "slopes_differ" for each in fit.health.findings))
            show(f"{family}, slopes of sd {slope_sd}", found=sum(alarms), tables=tables)


def calibration(folder: Path, seeds: int) -> None:
    """Truths come from the prior of the program that samples every coefficient.

    With Gaussian noise the fit integrates them out, so the two computations check each other. The
    control fits rows whose noise is half as large as the truth says.
    """
    rng = np.random.default_rng(0)
    X, f = _grouped(rng, 6, 6, 0.5, 0.3)
    priors = {
        "w": Prior("Normal", mu=0.5, sigma=0.4),
        "term_sd": Prior("LogNormal", mu=-1.5, sigma=0.7),
        "effect_sd": Prior("HalfNormal", sigma=0.4),
    }
    noise_prior = {"noise_sd": Prior("LogNormal", mu=-1, sigma=0.5)}
    formula = "x + s(z, k=5) + (x | g)"
    cases = {
        "gaussian": (Additive(formula, priors=priors | noise_prior), 1.0, 40 * seeds),
        "poisson": (Additive(formula, priors=priors, noise="poisson"), 1.0, 20 * seeds),
        "control": (Additive(formula, priors=priors | noise_prior), 0.5, 4 * seeds),
    }
    for name, (model, factor, replicates) in cases.items():
        data = prepared(model, checked(model, X, _observed(rng, f, name)))
        sampled = replace(data, state={**data.state, "is integrated": np.array(False)})
        program = model.program(sampled)
        names = ["w", "basis", "term_sd", "effect", "effect_sd", "effect_corr", "noise_sd"]
        names = [each for each in names if each in program.named_vars]
        values = pm.draw([program[each] for each in names], replicates, random_seed=1)
        truths = dict(zip(names, values, strict=True))
        means = sum(by_term(model, sampled, truths, sampled, rng).values())
        ranks = []
        for index, mean in enumerate(means.T):
            if name == "poisson":
                y = rng.poisson(np.exp(mean)).astype(float)
            else:
                y = rng.normal(mean, factor * truths["noise_sd"][index])
            settings = Settings("nuts", seed=index, draws=380, chains=1, cores=1)
            fit = find_posterior(model, replace(data, observed=y), settings, False, refit=True)
            draws = thin(fit.draws, 19)
            ranks.append(np.hstack([(draws[n] < truths[n][index]).sum(axis=0) for n in names]))
        even = (np.array(ranks) + rng.random(np.shape(ranks))) / 20
        both = np.c_[even, np.abs(2 * even - 1)]  # folded ranks show a wrong width
        adjusted = min(float(stats.kstest(both, "uniform").pvalue.min()) * both.shape[1], 1.0)
        show(name, replicates=replicates, parameters=even.shape[1], bonferroni_p=adjusted)


def scaling(folder: Path, seeds: int) -> None:
    """Ten smooths and 1,000 groups. The first fit warms the caches."""
    seconds = []
    for rows in (3000, 10_000, 100_000):
        rng = np.random.default_rng(0)
        X = pd.DataFrame(rng.random((rows, 10))).add_prefix("x")
        y = sum(np.sin((1 + j) * X[name]) for j, name in enumerate(X)) + rng.normal(size=rows)
        X["g"] = rng.integers(1000, size=rows)
        with clock() as time:
            fit = fitted(Additive(effects="g"), X, y + rng.normal(size=1000)[X["g"]])
        seconds.append(time["cpu_seconds"])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        show(f"{rows} rows", seconds=seconds[-1], peak_gb=peak, ok=fit.convergence.ok)
    show("100,000 over 10,000", ratio=seconds[2] / seconds[1])


if __name__ == "__main__":
    PARTS = {
        f.__name__: f for f in (sleep, bambi, bands, pygam, sampling, search, scaling, calibration)
    }
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="+", choices=PARTS)
    arguments.add_argument("--seeds", type=int, default=5)
    given = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # each part reports the checks itself
    for library in ("pymc", "bambi"):
        logging.getLogger(library).setLevel(logging.WARNING)
    for part in given.parts:
        PARTS[part](given.data, given.seeds)
