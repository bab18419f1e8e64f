"""What each special sampler stage or solver gains: it is switched off and on in the same run.

Nothing in uqzoo has such a switch, so each part is patched out from here. Times are the process's
CPU seconds, after compilation. A gain is a ratio, on to off, and above 1 the part helps.
"""

import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch

import numpy as np
import pandas as pd
from common import clock, parser, show, uci_split

import uqzoo
from uqzoo.base.parallel import serial_blas
from uqzoo.inference import sampling
from uqzoo.inference.reparameterisation import marginal_transforms
from uqzoo.inference.reparameterisation.coupling_flow import CouplingFlow
from uqzoo.inference.samplers.nuts import Sampler
from uqzoo.models import BNN, GP, Linear
from uqzoo.models.gp import blocked_density, covariance, densities, planning
from uqzoo.posterior import fitting
from uqzoo.validation.refits import lightened

#: About how many values an automatic run keeps of a posterior.
KEPT_VALUES = 200_000
#: Each case's model, table, target, and the most rows that it uses.
CASES = {
    "gp mcycle": (GP(), "mcycle", "accel", 133),
    "gp yacht": (GP(), "yacht", "resistance", 150),
    "gp energy": (GP(), "energy", "heating_load", 150),
    "gp concrete": (GP(), "concrete", "strength", 150),
    "gp 277 of yacht": (GP(), "yacht", "resistance", 277),
    "gp 400 of concrete": (GP(), "concrete", "strength", 400),
    "gp 400 of energy": (GP(), "energy", "heating_load", 400),
    "linear sleepstudy": (Linear(effects=["Subject"]), "sleepstudy", "Reaction", 180),
    "linear radon": (Linear(effects=["county"]), "radon", "log_radon", 919),
}
GPS = ["gp mcycle", "gp concrete", "gp yacht", "gp energy"]


class NoFlow(CouplingFlow):
    """The marginal transforms alone, at none of the flow's cost."""

    def __init__(self, marginals: Any, points: Any, gradients: Any) -> None:
        self.callback = marginals.callback
        self.forward = marginals.forward
        self.backward = marginals.backward
        self.largest_sd = float(np.sqrt(np.mean(self.backward(points)[0] ** 2, axis=0).max()))


def without_flow() -> Any:
    return patch.object(sampling, "CouplingFlow", NoFlow)


def without_marginal_transforms() -> Any:
    """Equal slopes make each transform linear. The dense whitening and the flow remain."""
    return patch.object(
        marginal_transforms, "_fit_slopes", lambda basis, _: np.ones(basis.shape[2:])
    )


def without_fixed_metric() -> Any:
    """nutpie in the same coordinates, with enough tuning for its own adaptation."""

    def run(sampler: Sampler, *arguments: Any) -> Any:
        return replace(sampler, tune=max(sampler.tune, 50)).run(*arguments)

    return patch.object(Sampler, "run_fixed_metric", run)


def without_emulator() -> Any:
    """NUTS on the density's own gradients, in learnt coordinates."""
    return patch.object(planning, "is_emulated", lambda *_: False)


def with_plan(**changes: Any) -> Any:
    planned = fitting.planned
    return patch.object(fitting, "planned", lambda *given: replace(planned(*given), **changes))


#: How each stage is switched off, and the cases that it is tried on.
STAGES: dict[str, tuple[Callable[[], Any], list[str]]] = {
    "emulator": (without_emulator, ["gp 277 of yacht", "gp 400 of concrete", "gp 400 of energy"]),
    "coupling-flow": (without_flow, GPS),
    "marginal-transforms": (without_marginal_transforms, GPS),
    "fixed-metric": (without_fixed_metric, GPS[:2]),
    "block-whitening": (
        partial(with_plan, geometry="laplace"),
        ["linear sleepstudy", "linear radon"],
    ),
}


class SampledError(Exception):
    """Ends a fit once it has been sampled, and carries its effective draws per CPU second."""


def efficiency(folder: Path, case: str, seed: int, length: int | None = None) -> float:
    """The least bulk or tail ESS per CPU second, with all tuning counted, of a default run."""
    model, name, target, rows = CASES[case]
    table = pd.read_csv(folder / f"{name}.csv")
    table = table.sample(min(rows, len(table)), random_state=0)
    X = table.drop(columns=target)

    judged = fitting._judged  # noqa: SLF001

    def timed(*arguments: Any) -> Any:
        arguments[0].compile()
        with clock() as spent:
            run = sampling.sample_nuts(*arguments)
        seconds.append(spent["cpu_seconds"])
        return run

    def stopped(*arguments: Any) -> None:
        verdict = judged(*arguments)[1]
        raise SampledError(min(verdict.ess_bulk, verdict.ess_tail) / seconds[0])

    seconds: list[float] = []
    try:
        with patch.object(fitting, "sample_nuts", timed), patch.object(fitting, "_judged", stopped):
            model.fit(
                X, table[target], seed=seed, draws=length, cores=1, extend=False, progress=False
            )
    except SampledError as sampled:
        return float(sampled.args[0])
    raise RuntimeError(f"{case} was not sampled by NUTS.")


def stage(name: str, folder: Path, seeds: int) -> None:
    """The geometric mean of the gain over the seeds, and the range of one standard error."""
    switched_off, cases = STAGES[name]
    for case in cases:
        efficiency(folder, case, 0, length=20)  # these short runs compile what is needed
        with switched_off():
            efficiency(folder, case, 0, length=20)
        on = []
        off = []
        for seed in range(seeds):  # in turn, so that a change in the machine's load affects both
            on.append(efficiency(folder, case, seed))
            with switched_off():
                off.append(efficiency(folder, case, seed))
        logs = np.log(on) - np.log(off)
        se = logs.std(ddof=1) / np.sqrt(seeds)
        low, gain, high = np.exp(logs.mean() + np.array([-se, 0, se])).tolist()
        show(f"{name}, {case}:", ess_per_second=np.median(on), gain=gain, low=low, high=high)


def least_seconds(work: Callable[[], Any], repeats: int) -> float:
    """The CPU time of the quickest of several runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def blocked_cholesky(folder: Path, seeds: int) -> None:
    """The cost of a GP's gradient."""
    for name in ("yacht", "concrete"):
        X, y, _, _ = uci_split(folder, name, 0)
        for rows in (50, 150, 275):
            x = np.ascontiguousarray(((X - X.mean()) / X.std()).to_numpy()[:rows])
            residual = ((y - y.mean()) / y.std()).to_numpy()[:rows].copy()
            given = np.ones((1, 1 + 2 * x.shape[1])), residual, np.full(rows, 0.1)
            kinds = np.array([covariance.MATERN52])
            blocked = partial(blocked_density.blocked_logp, *given, kinds, x)
            lapack = partial(densities.exact_logp, *given, kinds, x, np.ones(1))
            np.testing.assert_allclose(blocked()[1], lapack()[1], rtol=1e-6)
            with serial_blas():
                on = least_seconds(blocked, 50 * seeds)
                off = least_seconds(lapack, 50 * seeds)
            show(f"blocked-cholesky, {name}:", rows=rows, microseconds=1e6 * on, gain=off / on)


def langevin_warmup(folder: Path, seeds: int) -> None:
    """A network's chains never mix, so they are scored on test rows, and not by ESS.

    In place of the warm-up, nutpie tunes for as many draws, and then for three times as many.
    """

    def by_nutpie(factor: int) -> Any:
        def run(sampler: Sampler, density: Any, _: Any, starts: Any, rng: Any) -> Any:
            space = Mock(callback=density, side_effect=density)
            return replace(sampler, tune=factor * sampler.tune).run(space, starts, rng, "sampling")

        return patch.object(Sampler, "run_separately", run)

    arms = {"on": nullcontext, "off": partial(by_nutpie, 1), "off x3": partial(by_nutpie, 3)}
    for name in ("yacht", "energy"):
        X, y, X_test, y_test = uci_split(folder, name, 0)
        fit_to = partial(BNN().fit, X[:250], y[:250], chains=2, cores=1, progress=False)
        fit_to(tune=7, draws=4, seed=0)  # compiles
        for label, arm in arms.items():
            scores = []
            with arm(), clock() as spent:
                for seed in range(seeds):
                    scores.append(fit_to(seed=seed).predict(X_test).logpdf(y_test).mean())
            show(
                f"langevin-warmup {label}, {name}:",
                log_density=np.mean(scores),
                se=np.std(scores, ddof=1) / np.sqrt(seeds),
                cpu_seconds=spent["cpu_seconds"] / seeds,
            )


def thinning(folder: Path, seeds: int) -> None:
    """The size of a saved fit, and the time to save it and to predict from it."""
    radon = pd.read_csv(folder / "radon.csv")
    X, y, _, _ = uci_split(folder, "concrete", 0)
    cases = {
        "linear radon": (Linear(effects=["county"]), radon.iloc[:, :-1], radon["log_radon"]),
        "radial concrete": (Linear(basis="radial"), X, y),
    }
    for case, (model, X, y) in cases.items():
        full = model.fit(X, y, seed=0, progress=False)
        thinned = replace(full, posterior=lightened(full.posterior, KEPT_VALUES))
        on = _costs(thinned, X, seeds)
        off = _costs(full, X, seeds)
        gains = {f"{cost}_gain": off[cost] / on[cost] for cost in on}
        show(f"thinning, {case}:", megabytes=on["size"] / 1e6, **gains)


def _costs(fit: Any, X: Any, repeats: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "fit.nc")
        return {
            "save": least_seconds(lambda: fit.save(path), repeats),
            "size": path.stat().st_size,
            "predict": least_seconds(lambda: fit.predict(X).mean(), repeats),
        }


PARTS = {
    "blocked-cholesky": blocked_cholesky,
    **{name: partial(stage, name) for name in STAGES},
    "langevin-warmup": langevin_warmup,
    "thinning": thinning,
}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", choices=PARTS, help="by default, all of them")
    arguments.add_argument("--seeds", type=int, default=4)
    asked = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # a run without a stage may well fall short
    for part in asked.parts or PARTS:
        # A GP's other stages serve only where it is not emulated.
        with nullcontext() if part == "emulator" else without_emulator():
            PARTS[part](asked.data, asked.seeds)
