"""Default runs on series, beside statsforecast and statsmodels, and what they cost.

statsforecast needs pandas < 3, so `--peers` names the Python of an environment that has it.
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import clock, parser, show
from scipy import signal, stats

import uqzoo
from uqzoo.models import Additive

SERIES = "AirPassengers nottem UKgas UKDriverDeaths USAccDeaths JohnsonJohnson Nile LakeHuron"
#: By the steps in a year, the steps to forecast.
HORIZONS = {12: 12, 4: 8, 1: 6}
PROBABILITIES = np.arange(0.05, 1, 0.1)
RUN = {"seed": 0, "cores": 1, "progress": False}


def crps(quantiles, y):
    """Twice the mean pinball loss of steps x `PROBABILITIES`."""
    misses = np.asarray(y)[:, None] - quantiles
    return float(2 * np.maximum(PROBABILITIES * misses, (PROBABILITIES - 1) * misses).mean())


def covers(quantiles, y):
    return (quantiles[:, 0] <= y) & (y <= quantiles[:, -1])


def quantiles_of(forecast):
    return forecast.predictive.ppf(PROBABILITIES[:, None]).T


def seasons_of(result):
    found = [each.figures["seasons"] for each in result.findings if each.code == "time_found"]
    return "+".join(found[0]) or "none" if found else "no time"


def against_peers(tables, origins, python):
    """Each table's last stretches, each forecast from all that came before it."""
    cases = []
    for name, table in tables.items():
        season = table["date"].dt.month.nunique()
        steps = HORIZONS[season]
        for end in len(table) - steps * np.arange(1, origins + 1):
            cases.append((name, table[:end], table["value"].to_numpy()[end:][:steps], season))
    asked = [{"values": p["value"].tolist(), "season": s, "steps": len(y)} for _, p, y, s in cases]
    script = Path(__file__).with_name("forecasting_peers.py")
    answer = subprocess.run(
        [python, script], input=json.dumps(asked), text=True, capture_output=True, check=True
    )
    peers = json.loads(answer.stdout)
    scores = []
    for place, (name, past, y, _) in enumerate(cases):
        with clock() as spent:
            result = uqzoo.run(past, target="value", **RUN)
        found = {peer: np.array(each[place]) for peer, each in peers.items()}
        found["uqzoo"] = quantiles_of(result.forecast(len(y)))
        for model, quantiles in found.items():
            scores.append((name, model, crps(quantiles, y), covers(quantiles, y).sum(), len(y)))
        show(
            f"{name}[:{len(past)}]",
            best=result.answer.model,
            grade=result.answer.grade,
            seasons=seasons_of(result),
            log=result.best.data.schema.logged,
            ratio=crps(found["uqzoo"], y) / crps(found["AutoETS"], y),
            cpu_seconds=spent["cpu_seconds"],
        )
    table = pd.DataFrame(scores, columns=["series", "model", "crps", "covered", "rows"])
    means = table.pivot_table("crps", "series", "model", sort=False)
    ratios = means.div(means["AutoETS"], axis=0)
    print(means.assign(ratio=ratios["uqzoo"]).to_string(float_format="{:.4g}".format))
    for model, own in table.groupby("model"):
        coverage = own["covered"].sum() / own["rows"].sum()
        show(model, ratio=stats.gmean(ratios[model]), worst=ratios[model].max(), coverage=coverage)


def series(options):
    """Eight classic series."""
    paths = {name: options.data / "series" / f"{name}.csv" for name in SERIES.split()}
    tables = {name: pd.read_csv(path, parse_dates=["date"]) for name, path in paths.items()}
    against_peers(tables, 3, options.peers)


def generated_series(seed):
    """A level, a slope, a season and autocorrelated noise of random sizes, on one of 3 scales."""
    rng = np.random.default_rng(seed)
    season = (12, 12, 4, 1)[seed % 4]
    size = int(rng.integers(60, 200) if season == 12 else rng.integers(50, 110))
    slope = signal.lfilter([1], [1, -rng.uniform(0.8, 1)], rng.normal(size=size))
    slope = rng.choice([0, 0.03, 0.1]) * slope + rng.choice([0, 0.1, 0.4]) * rng.normal()
    level = np.cumsum(slope + rng.choice([0.05, 0.3, 0.8]) * rng.normal(size=size))
    noise = signal.lfilter([1], [1, -rng.choice([0, 0.4, 0.7])], rng.normal(size=size))
    shapes = rng.choice([0, 0.2, 0.5]) * rng.normal(size=(size, season)).cumsum(axis=0)
    wave = np.sin(2 * np.pi * np.arange(season) / season + rng.uniform(0, 7))
    shapes += rng.choice([1, 3, 8]) * (wave + 0.4 * rng.normal(size=season))
    shapes -= shapes.mean(axis=1, keepdims=True)
    steps = np.arange(size)
    f = level + noise + shapes[steps // season, steps % season]
    f = rng.uniform(0.5, 2.5) * (f - f.min()) / np.ptp(f)
    value = [np.exp(f), (1 + f) ** 2, 1 + f][seed % 3]
    dates = pd.date_range("1900", periods=size, freq=f"{12 // season}MS")
    return pd.DataFrame({"date": dates, "value": 100 * value})


def generated(options):
    """The series on which the defaults were chosen."""
    tables = {f"seed {seed}": generated_series(seed) for seed in range(options.seeds)}
    against_peers(tables, 1, options.peers)


def electricity(options):
    """The last eight weeks of daily demand, given their inputs."""
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    table = pd.read_csv(options.data / "electricity.csv", parse_dates=["date"])
    past, later = table[:-56], table[-56:]
    y = later["Demand"].to_numpy()
    result = uqzoo.run(past, target="Demand", **RUN)
    found = {"uqzoo": quantiles_of(result.forecast(56, later.drop(columns="Demand")))}
    plain = table[["WorkDay", "Temperature"]]
    squared = plain.assign(square=(plain["Temperature"] - 20) ** 2)
    orders = [
        ((p, d, q), (seasonal, 0, seasonal, 7))
        for p, d, q in [(1, 0, 0), (1, 0, 1), (2, 0, 1), (0, 1, 1), (1, 1, 1), (2, 1, 2)]
        for seasonal in (0, 1)
    ]
    for name, inputs in {"SARIMAX": plain, "SARIMAX with a square": squared}.items():
        fits = [
            SARIMAX(past["Demand"], inputs[:-56], *order, trend=None if order[0][1] else "c").fit(
                disp=False, maxiter=200
            )
            for order in orders
        ]
        ahead = min(fits, key=lambda fit: fit.aic).get_forecast(56, exog=inputs[-56:])
        normal = stats.norm(ahead.predicted_mean, ahead.se_mean)
        found[name] = normal.ppf(PROBABILITIES[:, None]).T
    show("electricity", best=result.answer.model, seasons=seasons_of(result))
    for name, quantiles in found.items():
        show(name, crps=crps(quantiles, y), coverage=covers(quantiles, y).mean())


def drift(options):
    """60 weeks of 10 rows whose level drifts, and the next 12 weeks' rows and totals."""
    rows, totals = [], []
    for seed in range(options.seeds):
        rng = np.random.default_rng(seed)
        weeks = pd.date_range("2023-01-02", periods=72, freq="7D").repeat(10)
        table = pd.DataFrame({"week": weeks, "x": rng.normal(size=720)})
        level = rng.normal(0, 0.5, 72).cumsum().repeat(10)
        table["y"] = 20 + level + 2 * table["x"] + rng.normal(size=720)
        result = uqzoo.run(table[:600], target="y", **RUN)
        later = table[600:].reset_index(drop=True)
        ahead = result.forecast(12, later.drop(columns="y"))
        rows.append(later["y"].between(ahead.table["lower"], ahead.table["upper"]).mean())
        weekly = ahead.total("week")
        sums = later.groupby("week")["y"].sum().to_numpy()
        totals.append(np.mean((weekly["lower"] <= sums) & (sums <= weekly["upper"])))
        show(f"seed {seed}", best=result.answer.model, rows=rows[-1], totals=totals[-1])
    errors = {"rows_se": stats.sem(rows), "totals_se": stats.sem(totals)}
    show("drift", rows=np.mean(rows), totals=np.mean(totals), **errors)


def scaling(options):
    """One fit of a trend, a season and an autoregression, by the number of steps."""
    model = Additive("trend(date) + season(date, 'week') + ar(date)")
    rng = np.random.default_rng(0)
    for size in (100, 1000, 10_000, 100_000)[: options.sizes]:  # the first only compiles
        X = pd.DataFrame({"date": pd.date_range("1750", periods=size, unit="s")})
        y = 0.1 * rng.normal(size=size).cumsum() + np.sin(2 * np.pi * np.arange(size) / 7)
        y += signal.lfilter([0.5], [1, -0.6], rng.normal(size=size)) + rng.normal(0, 0.5, size)
        with clock() as spent:
            fit = model.fit(X, y, chains=2, draws=options.draws, **RUN)
        show(f"{size} steps", cpu_seconds=spent["cpu_seconds"], r_hat=fit.convergence.r_hat)


def cost(options):
    """The whole command on monthly series, with its report, beside another version's."""
    for name in ("AirPassengers", "nottem"):
        for label, python in {"now": sys.executable, "other": options.other}.items():
            for _ in range(2 if python else 0):  # the first run warms the caches
                with tempfile.TemporaryDirectory() as folder:
                    path = (options.data / "series" / f"{name}.csv").resolve()
                    flags = ["--target", "value", "--seed", "0", "--cores", "1"]
                    before = sum(os.times()[2:4])
                    command = [python, "-m", "uqzoo", "run", path, *flags]
                    subprocess.run(command, cwd=folder, capture_output=True, check=True)
                show(f"{name} {label}", cpu_seconds=sum(os.times()[2:4]) - before)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (series, generated, electricity, drift, scaling, cost)}
    arguments = parser(__doc__)
    arguments.add_argument("part", choices=parts)
    arguments.add_argument("--peers", default=sys.executable, help="a Python with statsforecast")
    arguments.add_argument("--other", help="the Python of another version of uqzoo, for cost")
    arguments.add_argument("--seeds", type=int, default=20, help="for generated and drift")
    arguments.add_argument("--sizes", type=int, default=4, help="for scaling")
    arguments.add_argument("--draws", type=int, default=200, help="for scaling")
    chosen = arguments.parse_args()
    warnings.simplefilter("ignore")
    parts[chosen.part](chosen)
