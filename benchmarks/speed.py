"""Speed and memory, as ratios to peers in the same run.

Efficiency is the least bulk ESS per CPU second. Each side runs on one core, without compiling.
The plain program runs under the defaults of `pm.sample` (nutpie), and is timed on its sampling
alone. uqzoo has two figures: for its sampling, with the search for coordinates; and for the whole
fit, which adds the checks, the evidence and any nested models.
"""

import subprocess
import sys
import tempfile
from timeit import repeat
from typing import Any
from unittest import mock

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from common import TARGETS, clock, parser, show, uci_split
from ensemble import MEMBERS, simulate
from peers import sklearn_gp

from uqzoo import Prior
from uqzoo.base.parallel import serial_blas
from uqzoo.contract.spec import checked, prepared
from uqzoo.models import BNE, GP, Linear
from uqzoo.models.bne import likelihood as bne_likelihood
from uqzoo.models.bne import warp
from uqzoo.posterior import fitting as fitting
from uqzoo.predictive.families import Normal
from uqzoo.predictive.mixture import mix

SEEDS = 3


def ours(model: Any, X: Any, y: Any, names: list[str]) -> Any:
    """uqzoo's efficiency in sampling and in the whole fit, pooled over seeds."""
    model.fit(X[:50], y[:50], seed=0)
    ess = 0.0
    cpu = np.zeros(2)
    spent = []
    sample = fitting.sample_nuts
    extend = fitting.extend_nuts

    def timed(*arguments: Any) -> Any:
        with clock() as sampling:
            run = sample(*arguments)
        spent.append(sampling["cpu_seconds"])
        return run

    def timed_extension(run: Any, judge: Any) -> Any:
        def untimed(draws: Any) -> Any:
            with clock() as judging:
                verdict = judge(draws)
            spent[-1] -= judging["cpu_seconds"]
            return verdict

        with clock() as sampling:
            result = extend(run, untimed)
        spent[-1] += sampling["cpu_seconds"]
        return result

    for seed in range(SEEDS):
        spent.clear()
        timing = mock.patch.multiple(fitting, sample_nuts=timed, extend_nuts=timed_extension)
        with timing, clock() as time:
            fit = model.fit(X, y, seed=seed, cores=1)
        least = _least_ess(fit.trace, names)
        cpu = cpu + np.array([spent[0], time["cpu_seconds"]])
        ess += least
        show(f"  uqzoo, seed {seed}", ok=fit.convergence.ok, ess=least, sampling=spent[0], **time)
    return ess / cpu


def theirs(program: pm.Model, names: list[str], seeds: int = SEEDS) -> float:
    """The efficiency of `pm.sample`'s defaults, pooled over runs of one chain."""
    compiled = nutpie.compile_pymc_model(program, var_names=names)
    ess = 0.0
    cpu = 0.0
    for seed in range(seeds):
        with serial_blas(), clock() as time:
            trace = nutpie.sample(compiled, chains=1, seed=seed, progress_bar=False)
        least = _least_ess(trace, names)
        ess = ess + least
        cpu = cpu + time["cpu_seconds"]
        divergent = float(trace["sample_stats"]["diverging"].mean())
        show(f"  plain, seed {seed}", ess=least, divergent=divergent, **time)
    return ess / cpu


def _least_ess(trace: Any, names: list[str]) -> float:
    ess = az.ess(trace, var_names=names)
    return min(float(ess[name].min()) for name in names)


def gp(options: Any) -> None:
    """The GP on yacht and on 200 rows of two more sets, against `pm.gp.Marginal`."""
    _gp("yacht", *uci_split(options.data, "yacht", 0)[:2], options.plain_seeds)
    for name in ("energy", "concrete"):
        rows = pd.read_csv(options.data / f"{name}.csv").sample(200, random_state=0)
        _gp(name, rows.drop(columns=TARGETS[name]), rows[TARGETS[name]], options.plain_seeds)


def _gp(label: str, X: Any, y: Any, seeds: int) -> None:
    model = GP()
    names = ["amplitude", "lengthscale", "noise_sd", "intercept"]
    with pm.Model() as plain:
        given = {
            name: getattr(pm, prior.family)(name, **{k: np.array(v) for k, v in prior.parameters})
            for name, prior in model.resolved_priors(checked(model, X, y)).items()
        }
        covariance = given["amplitude"] ** 2 * pm.gp.cov.Matern52(
            X.shape[1], ls=given["lengthscale"]
        )
        process = pm.gp.Marginal(
            mean_func=pm.gp.mean.Constant(given["intercept"]), cov_func=covariance
        )
        process.marginal_likelihood("y", X.to_numpy(), y.to_numpy(), sigma=given["noise_sd"])
    ratio = ours(model, X, y, names) / theirs(plain, names, seeds)
    with serial_blas(), clock() as estimate:
        sklearn_gp(X, y, X[:1])
    show(f"gp, {label}", ratio=ratio, sklearn_cpu_seconds=estimate["cpu_seconds"])


def table(rows: int, columns: int) -> tuple[Any, Any]:
    """A linear problem."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows)


def linear(options: Any) -> None:
    """Linear on 100,000 x 20, against the same model written row by row."""
    X, y = table(100_000, 20)
    prior = {"noise_variance": Prior("InverseGamma", alpha=1, beta=1)}
    with pm.Model() as plain:
        sd = pt.sqrt(pm.InverseGamma("noise_variance", alpha=1, beta=1))
        w = pm.Normal("w", 0, 10 * sd, shape=21)
        pm.Normal("y", w[0] + X @ w[1:], sd, observed=y)
    names = ["w", "noise_variance"]
    show(
        "linear",
        ratio=ours(Linear(prior_cov_scale=100, priors=prior), X, y, names) / theirs(plain, names),
    )


def bne(options: Any) -> None:
    """The BNE, all three fits, against the full model alone, non-centred in plain operations."""
    X, y, _ = simulate(500, 0)

    def observe(data: Any, median: Any, log_scale: Any, g: Any, *_: Any) -> None:
        z = (data.y - median) * pt.exp(-log_scale)
        slopes = pt.exp(g)
        steps = pt.sigmoid((z - warp.KNOTS[:, None]) / warp.WIDTH)
        slope = slopes[0] + ((slopes[1:] - slopes[:-1]) * steps).sum(axis=0)
        pm.Potential("y", pt.log(slope) - bne_likelihood.plain_warp(z, g) ** 2 / 2 - log_scale)

    with mock.patch.object(bne_likelihood, "observe_warped", observe):
        model = BNE(MEMBERS)  # its fused program holds the bases as data, computed once
        plain = model.program(prepared(model, checked(model, X, y)))
    names = [rv.name for rv in plain.free_RVs]
    show("bne", ratio=ours(BNE(MEMBERS), X, y, names) / theirs(plain, names))


_FIRST_DRAW = """
import sys, time, numpy as np
start = time.process_time()
import pymc as pm, nutpie
from uqzoo.models import GP
imported = time.process_time()
rng = np.random.default_rng()
X = rng.normal(size=(int(sys.argv[2]), 2))
y = np.sin(X[:, 0]) + rng.normal(size=len(X)) / 5
if sys.argv[1] == "uqzoo":
    GP().fit(X, y, draws=4, tune=1, chains=1)
else:
    with pm.Model():
        kernel = pm.LogNormal("a") ** 2 * pm.gp.cov.Matern52(2, ls=pm.LogNormal("l", shape=2))
        process = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(pm.Normal("m")), cov_func=kernel)
        process.marginal_likelihood("y", pm.Data("x", X), pm.Data("o", y), pm.LogNormal("s"))
        pm.sample(draws=4, tune=1, chains=1, quiet=True)
print(time.process_time() - start, time.process_time() - imported)
"""


def startup(options: Any) -> None:
    """CPU seconds to a GP's first draws in a new process, on new data, with a warm cache."""

    def run(which: str, rows: int) -> Any:
        done = subprocess.run(
            [sys.executable, "-c", _FIRST_DRAW, which, str(rows)], capture_output=True, check=True
        )
        return np.array(done.stdout.split()[-2:], dtype=float)

    fast, plain = ([run(which, rows) for rows in (40, 50)][1] for which in ("uqzoo", "plain"))
    show(
        "startup",
        uqzoo=fast,
        plain=plain,
        ratio_with_imports=plain[0] / fast[0],
        ratio_after_imports=plain[1] / fast[1],
    )


def entropy(options: Any) -> None:
    """Entropy decomposition, against NumPy on the coarsest even grid that is as accurate."""
    rng = np.random.default_rng(0)
    means = rng.normal(size=(300, 400)) * np.geomspace(0.05, 5, 300)[:, None]
    sds = np.exp(rng.normal(0, 0.3, means.shape))

    def dense(nodes: int) -> Any:
        result = np.empty(len(means))
        for row, (mean, sd) in enumerate(zip(means, sds, strict=True)):
            y, step = np.linspace((mean - 6 * sd).min(), (mean + 6 * sd).max(), nodes, retstep=True)
            log_p = -0.5 * ((y[:, None] - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
            p = np.exp(log_p)
            result[row] = step * (p * (log_p - np.log(p.mean(axis=1))[:, None])).mean(axis=1).sum()
        return result

    truth = dense(1000)
    nodes = 16
    found = mix(Normal(means, sds)).entropy()["epistemic"]
    error = np.abs(found / truth - 1).max()
    while np.abs(dense(nodes) / truth - 1).max() > error:
        nodes = int(1.2 * nodes)
    fast, slow = (
        min(repeat(f, number=1, repeat=10))
        for f in (lambda: mix(Normal(means, sds)).entropy(), lambda: dense(nodes))
    )
    show("entropy", ratio=slow / fast, relative_error=error, dense_nodes=nodes)


_MILLION = """
import re, sys, time, numpy as np, uqzoo
fit = uqzoo.load(sys.argv[1])
X = np.random.default_rng(0).normal(size=(int(sys.argv[2]), 3))
fit.decompose(X[:10])
start = time.process_time()
fit.predict(X).mean(), fit.decompose(X)
# ru_maxrss would include the parent's peak.
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(time.process_time() - start, int(peak) / 2**20)
"""


def million(options: Any) -> None:
    """Predicting and decomposing many rows: CPU seconds, and peak gigabytes. Needs Linux."""
    with tempfile.TemporaryDirectory() as folder:
        Linear().fit(*table(500, 3), seed=0).save(f"{folder}/fit.nc")
        for rows in (100_000, 1_000_000):
            done = subprocess.run(
                [sys.executable, "-c", _MILLION, f"{folder}/fit.nc", str(rows)],
                capture_output=True,
                check=True,
            )
            seconds, peak = map(float, done.stdout.split())
            show("million", rows=rows, cpu_seconds=seconds, peak_gb=peak)


if __name__ == "__main__":
    studies = {f.__name__: f for f in (gp, linear, bne, startup, entropy, million)}
    arguments = parser(__doc__)
    arguments.add_argument("studies", nargs="*", choices=studies, help="by default, all")
    arguments.add_argument("--plain-seeds", type=int, default=SEEDS, help="for the slow plain GP")
    options = arguments.parse_args()
    for study in options.studies or studies:
        studies[study](options)
