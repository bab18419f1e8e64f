"""The BNE on simulations with a known truth, and on real ensembles."""

from typing import Any

import numpy as np
import pandas as pd
from common import clock, parser, scores, show
from scipy import signal, special, stats

import uqzoo
from uqzoo.models import BNE

MEMBERS = ["line", "wave"]
CAUSES = {
    "correct": (False, False),
    "mean": (True, False),
    "shape": (False, True),
    "both": (True, True),
}


def simulate(
    rows: int, seed: int, wrong_mean: bool = True, wrong_shape: bool = True
) -> tuple[Any, ...]:
    """X, y, and the true log density of each y."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, rows)
    X = pd.DataFrame({"x": x, "line": x / 2, "wave": np.sin(1.2 * x)})
    mean = np.sin((1.5 if wrong_mean else 1.2) * x) + x / 2
    sd = 0.15 + 0.5 * special.expit(2 * x)
    truth = (
        stats.gamma(3, mean - np.sqrt(3) * sd, sd / np.sqrt(3))
        if wrong_shape
        else stats.norm(mean, 0.4)
    )
    y = truth.rvs(random_state=rng)
    return X, y, truth.logpdf(y)


def gains(fit: uqzoo.Fit) -> dict[str, float]:
    """The gain in ELPD from δ and from G, each with its standard error."""
    steps = np.diff([part.loo().elpd_i.values for part in fit.nested.values()], axis=0)
    totals = steps.sum(axis=1)
    errors = np.sqrt(steps.shape[1]) * steps.std(axis=1)
    return {"delta_gain": totals[0], "delta_se": errors[0], "G_gain": totals[1], "G_se": errors[1]}


def health(fit: uqzoo.Fit) -> dict[str, Any]:
    """The full fit's sampling figures, and the verdict on all three."""
    figures = fit.convergence
    draws = fit.idata["posterior"].sizes["draw"]
    return {
        "ok": not fit.sampling_problems,
        "draws": draws,
        "ess": figures.ess_bulk,
        "r_hat": figures.r_hat,
        "divergent": figures.divergent,
    }


def skewed(options: Any) -> None:
    """Skewed noise of changing size, and a wrong mean."""
    rows = []
    for seed in range(options.seeds or 10):
        with clock() as time:
            fit = BNE(MEMBERS).fit(*simulate(500, seed)[:2], seed=seed)
        X, y, truth = simulate(2000, 1000 + seed)
        predictive = fit.predict(X)
        pit = predictive.cdf(y)
        row = {"loss": (truth - predictive.logpdf(y)).mean()}
        for half, rows_in in (("quiet", X["x"] < 0), ("noisy", X["x"] > 0)):
            row |= {
                f"{half}{p}": (np.abs(pit[rows_in] - 0.5) < p / 200).mean() for p in (50, 90, 99)
            }
        rows.append(row)
        show(f"seed {seed}", **health(fit), **row, **time)
    show("mean", **pd.DataFrame(rows).mean())


def causes(options: Any) -> None:
    """Four simulations, and whether the bias, the nested LOO and the split name the cause."""
    grid = simulate(60, 999)[0]
    for name, flags in CAUSES.items():
        rows = []
        for seed in range(options.seeds or 3):
            fit = BNE(MEMBERS).fit(*simulate(500, seed, *flags)[:2], seed=seed)
            bias = fit.bias(grid)
            parts = fit.decompose(grid, measure="entropy")
            row = gains(fit)
            for term, null in (("mean", 0), ("sd_ratio", 1), ("skewness", 0)):
                row[f"{term}_flagged"] = float(
                    ((bias[f"{term}_lower"] > null) | (bias[f"{term}_upper"] < null)).mean()
                )
            rows.append(
                row
                | {
                    t: float(parts[t].mean())
                    for t in ("parametric", "structural_mean", "structural_shape")
                }
            )
            show(f"{name} {seed}", ok=not fit.sampling_problems, **rows[-1])
        show(f"{name} mean", **pd.DataFrame(rows).mean())
    for rows_used in (125, 500, 2000):
        fit = BNE(MEMBERS, delta=False, warp=False).fit(
            *simulate(rows_used, 0, False, False)[:2], seed=0
        )
        show(
            f"n={rows_used}",
            n_times_parametric=rows_used
            * float(fit.decompose(grid, measure="entropy")["parametric"].mean()),
        )


def classics(options: Any) -> None:
    """mcycle and geyser."""
    for name, x, y in (("mcycle", "times", "accel"), ("geyser", "waiting", "duration")):
        table = pd.read_csv(options.data / f"{name}.csv")
        with clock() as time:
            fit = BNE().fit(table[[x]], table[y], seed=0)
        show(name, **health(fit), **gains(fit), **time)
    grid = np.linspace(0.5, 6, 221)
    waits = [55, 75, 80, 90]
    for wait, density in zip(
        waits, fit.predict({"waiting": waits}).pdf(grid[:, None]).T, strict=True
    ):
        show(
            f"geyser peaks at waiting={wait}",
            at=grid[signal.find_peaks(density, prominence=0.03)[0]],
        )


def _held_out(name: str, table: pd.DataFrame, inputs: list[str], train: Any) -> None:
    X = table[[*inputs, *table.filter(like="pred_")]]
    y = table["obs"]
    with clock() as time:
        fit = BNE("pred_*").fit(X[train], y[train], seed=0)
    show(name, **health(fit), functions=len(fit.data.state["delta_start"]), **time)
    for part, nested in fit.nested.items():
        show(f"{name} {part}", **scores(nested.predict(X[~train]), y[~train]))
    print(fit.summary().iloc[:, :2], *fit.sampling_problems, sep="\n")


def nuclei(options: Any) -> None:
    """Train on the 2003 evaluation, and test on the nuclei measured later."""
    table = pd.read_csv(options.data / "nuclear_masses.csv")
    _held_out("nuclei", table, ["Z", "N"], table["in_ame2003"] == 1)


def earlier_nuclei(options: Any) -> None:
    """The same kind of test within the training rows, from 1995 to 2003: for choosing defaults."""
    table = pd.read_csv(options.data / "nuclear_masses.csv").query("in_ame2003 == 1")
    _held_out("earlier nuclei", table, ["Z", "N"], table["in_ame1995"] == 1)


def weather(options: Any) -> None:
    """Train on January, and test on February."""
    table = pd.read_csv(options.data / "srft.csv")
    _held_out("weather", table, ["lon", "lat"], table["date"] < "2004-02")


if __name__ == "__main__":
    studies = {f.__name__: f for f in (skewed, causes, classics, nuclei, earlier_nuclei, weather)}
    arguments = parser(__doc__)
    arguments.add_argument("studies", nargs="+", choices=studies)
    arguments.add_argument("--seeds", type=int)
    options = arguments.parse_args()
    for study in options.studies:
        studies[study](options)
