"""Pooled effects and gaps: simulated coverage, radon, Ames, the weather, and speed.

python benchmarks/groups.py coverage radon ames weather speed
"""

import resource
import warnings

import numpy as np
import pandas as pd
from common import clock, parser, score, show

import uqzoo
from uqzoo.models import BNE, BNN, GP, Linear

QUIET = {"progress": False}


def simulate(rng, groups, each, sites, curved):
    """Rows, of which a fifth lack `b`. That input matters, and follows `a` a little."""
    site = np.repeat(groups, each)
    a = rng.uniform(-2, 2, len(site))
    b = 0.4 * a + rng.normal(size=len(site))
    y = (np.sin(1.5 * a) if curved else a) + b + sites[site] + rng.normal(0, 0.3, len(site))
    return pd.DataFrame(
        {"a": a, "b": np.where(rng.random(len(b)) < 0.2, np.nan, b), "site": site}
    ), y


def coverage(arguments):
    models = {"linear": Linear, "gp": GP, "bne": BNE, "bnn": BNN}
    for name in arguments.models:
        hits = {kind: [] for kind in ("known", "new", "gap", "complete", "means")}
        sound = []
        noise = []
        for seed in range(arguments.tables * (4 if name == "linear" else 1)):
            rng = np.random.default_rng(seed)
            sites = rng.normal(0, 0.7, 130)
            curved = name != "linear"
            X, y = simulate(rng, np.arange(30), 8, sites, curved)
            fit = models[name](effects=["site"]).fit(X, y, seed=seed, fill_missing=True, **QUIET)
            new, truth = simulate(rng, np.arange(130), 10, sites, curved)
            predictive = fit.predict(new, **QUIET)
            inside = np.abs(predictive.cdf(truth) - 0.5) < 0.45
            known = (new["site"] < 30).to_numpy()
            gap = new["b"].isna().to_numpy()
            kinds = {"known": known, "new": ~known, "gap": known & gap, "complete": known & ~gap}
            for kind, rows in kinds.items():
                hits[kind].append(inside[rows].mean())
            draws = fit.predict(new[~known], **QUIET).rvs(400, seed=seed, joint=True)
            low, high = np.quantile(draws.reshape(400, 100, 10).mean(axis=2), [0.05, 0.95], axis=0)
            means = truth[~known].reshape(100, 10).mean(axis=1)
            hits["means"].append(np.mean((low <= means) & (means <= high)))
            sound.append(not fit.sampling_problems)
            noise.append(float(fit.decompose(new[~gap][:100], **QUIET)["aleatoric"].mean()) ** 0.5)
        figures = {kind: float(np.mean(shares)) for kind, shares in hits.items()}
        show(name, tables=len(sound), converged=sum(sound), noise=float(np.mean(noise)), **figures)


def radon(arguments):
    from statsmodels.formula.api import mixedlm

    table = pd.read_csv(arguments.data / "radon.csv")
    fit = Linear(effects=["county"]).fit(
        table.drop(columns="log_radon"), table["log_radon"], seed=0
    )
    peer = mixedlm("log_radon ~ floor + log_uranium", table, groups=table["county"]).fit()
    theirs = {f"w[{name.lower()}]": value for name, value in peer.fe_params.items()}
    theirs |= {"noise_sd": peer.scale**0.5, "effect_sd[county]": peer.cov_re.iloc[0, 0] ** 0.5}
    for name, value in theirs.items():
        mean, sd = fit.summary().loc[name, ["mean", "sd"]]
        show(name, ours=mean, mixedlm=float(value), gap_in_sds=abs(mean - value) / sd)


def ames(arguments):
    """The command itself, on split 0."""
    import tempfile
    from pathlib import Path

    from uqzoo.cli import main

    lines = (arguments.data / "ames.csv").read_text().splitlines(keepends=True)
    order = np.random.RandomState(1).permutation(len(lines) - 1) + 1
    with tempfile.TemporaryDirectory() as name, clock() as spent:
        folder = arguments.out or Path(name)
        folder.mkdir(exist_ok=True)
        for part, rows in zip(
            ("train", "test"), np.split(order, [round(0.9 * len(order))]), strict=True
        ):
            (folder / f"{part}.csv").write_text("".join(lines[row] for row in [0, *rows]))
        train, test, out = (str(folder / part) for part in ("train.csv", "test.csv", "out"))
        main(
            [
                "run",
                train,
                "--target",
                "price",
                "--log",
                "--test",
                test,
                "--out",
                out,
                "--seed",
                "0",
            ]
        )
        for path in sorted(Path(out).glob("*.nc")):
            fit = uqzoo.load(path)
            rows = fit.annotations["run"]["scoring"]["test"]
            predictive = fit.predict(pd.DataFrame(rows["X"]), **QUIET).log_scale()
            show(path.stem, rows=len(fit.X), **score(predictive, np.log(rows["y"]["price"])))
    show("ames", **spent)


def weather(arguments):
    table = pd.read_csv(arguments.data / "srft.csv")
    inputs = ["lon", "lat", "station", "date", *table.filter(like="pred_")]
    train = table[table["date"] < "2004-02"]
    test = table[table["date"] >= "2004-02"]
    with clock() as spent:
        model = BNE(members="pred_*", effects=["station", "date"])
        fit = model.fit(train[inputs], train["obs"], seed=0, **QUIET)
    if arguments.out:
        fit.save(arguments.out / "weather.nc")
    show("fit", **spent, r_hat=fit.convergence.r_hat, problems=len(fit.sampling_problems))
    predictive = fit.predict(test[inputs], **QUIET)
    inside = np.abs(predictive.cdf(test["obs"]) - 0.5) < 0.45
    show("february", log_density=predictive.logpdf(test["obs"]).mean(), coverage=inside.mean())
    held = []
    for number, (_, day) in enumerate(test.groupby("date")):
        means = fit.predict(day[inputs], **QUIET).rvs(400, seed=number, joint=True).mean(axis=1)
        held.append(0.05 < np.mean(means < day["obs"].mean()) < 0.95)
    show("a day's mean", days=len(held), held=sum(held))


def speed(arguments):
    """Effective draws a CPU second, of the slowest parameter or level. Both sides are warm."""
    import arviz as az
    import pymc as pm

    def least(posterior, names):
        return min(float(values.min()) for values in az.ess(posterior[names]).data_vars.values())

    for seed, (sd, uneven) in enumerate([(1.0, False), (0.3, True)]):
        rng = np.random.default_rng(seed)
        shares = rng.lognormal(size=1000) if uneven else np.ones(1000)
        site = np.r_[np.arange(1000), rng.choice(1000, 19_000, p=shares / shares.sum())]
        x = rng.normal(size=(20_000, 5))
        y = x @ rng.normal(size=5) + rng.normal(0, sd, 1000)[site] + rng.normal(size=20_000)
        X = pd.DataFrame(x).assign(site=site)
        model = Linear(effects=["site"])
        model.fit(X, y, seed=0, draws=10, tune=10, **QUIET)
        with clock() as ours:
            fit = model.fit(X, y, seed=1, **QUIET)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        own = least(fit.trace["posterior"].to_dataset(), ["w", "noise_sd", "effect_sd", "effect"])
        show("uqzoo", sd=sd, ess=own, gigabytes_so_far=peak, ok=fit.convergence.ok, **ours)
        for centred in (True, False):
            with pm.Model():
                scale = pm.HalfStudentT("w_scale", nu=2, sigma=0.5**0.5)
                w = pm.Normal("w", 0, scale * y.std() / 5**0.5, shape=5)
                level = pm.Normal("level", y.mean(), 2.5 * y.std())
                spread = pm.HalfNormal("sd", y.std())
                if centred:
                    effect = pm.Normal("effect", 0, spread, shape=1000)
                else:
                    effect = pm.Deterministic("effect", spread * pm.Normal("raw", shape=1000))
                noise = pm.LogNormal("noise_sd", np.log(0.2 * y.std()), 1.5)
                pm.Normal(
                    "y", level + (x - x.mean(0)) / x.std(0) @ w + effect[site], noise, observed=y
                )
                options = {"chains": 4, "progressbar": False, "compute_convergence_checks": False}
                pm.sample(10, tune=10, **options)
                with clock() as plain:
                    idata = pm.sample(1000, random_seed=1, **options)
            ess = least(idata.posterior.to_dataset(), ["w", "level", "noise_sd", "sd", "effect"])
            ratio = own / ours["cpu_seconds"] / (ess / plain["cpu_seconds"])
            show("plain PyMC", sd=sd, centred=centred, ess=ess, **plain, ratio=ratio)


if __name__ == "__main__":
    from pathlib import Path

    parts = {part.__name__: part for part in (coverage, radon, ames, weather, speed)}
    command = parser(__doc__)
    command.add_argument("parts", nargs="+", choices=parts)
    command.add_argument("--models", nargs="+", default=["linear", "gp", "bne", "bnn"])
    command.add_argument("--tables", type=int, default=6, help="simulated tables for each model")
    command.add_argument("--out", type=Path, help="a folder in which to keep the fits")
    given = command.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # each part reports its fits' health
    for part in given.parts:
        parts[part](given)
