"""The CPU time to predict one row, after the first, beside a peer from scikit-learn.

python benchmarks/latency.py
python benchmarks/latency.py --models GP --other path/to/another/.venv/bin/python

Each model is fitted to 400 rows of concrete. A call gives the row's mean and sd, or the mean alone
from a peer that has no sd. A short run serves, if it has every draw that predictions use.
"""

import json
import subprocess
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from common import parser, show, uci_split
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.linear_model import BayesianRidge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from uqzoo import models

ROWS = 400
PROCESS = GaussianProcessRegressor(Matern(nu=2.5) + WhiteKernel(), normalize_y=True)
#: Each model's peer, and the length of its run.
CASES: dict[str, tuple[list[Any], dict[str, int]]] = {
    "Linear": ([BayesianRidge()], {}),
    "Polynomial": ([PolynomialFeatures(2), BayesianRidge()], {}),
    "GP": ([PROCESS], {"draws": 100, "tune": 10}),
    "BNN": ([MLPRegressor(max_iter=50, random_state=0)], {"tune": 14}),
    "BNE": ([PROCESS], {"draws": 150, "tune": 10}),
}


def milliseconds(predict: Callable[[Any], Any], X: Any, calls: int) -> tuple[float, float]:
    """The first call's CPU time, and the median of the later ones, each on another row."""
    times = []
    for row in range(calls + 1):
        one = X.iloc[[row]]
        start = time.process_time()
        predict(one)
        times.append(1000 * (time.process_time() - start))
    return times[0], float(np.median(times[1:]))


def mean_and_sd(fit: Any, row: Any) -> tuple[Any, Any]:
    predictive = fit.predict(row)
    return predictive.mean(), predictive.std()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    options.add_argument("--calls", type=int, default=20)
    options.add_argument("--other", help="the Python of another version, to time as well")
    options.add_argument("--json", action="store_true", help="print only uqzoo's later calls")
    asked = options.parse_args()
    warnings.simplefilter("ignore")  # the short runs do not converge, and nor need the peers
    X, y, new, _ = uci_split(asked.data, "concrete", 0)
    X, y = X[:ROWS], y[:ROWS]
    for name in asked.models:
        steps, length = CASES[name]
        fit = getattr(models, name)().fit(X, y, seed=0, cores=1, progress=False, **length)
        first, later = milliseconds(partial(mean_and_sd, fit), new, asked.calls)
        if asked.json:
            print(json.dumps(later))
            continue
        peer = make_pipeline(StandardScaler(), *steps).fit(X, y)
        with_sd = {} if name == "BNN" else {"return_std": True}
        peers = milliseconds(partial(peer.predict, **with_sd), new, asked.calls)[1]
        show(f"{name}:", first_ms=first, later_ms=later, peer_ms=peers, over_peer=later / peers)
        if asked.other:
            words = ["--data", str(asked.data), "--models", name, "--calls", "3", "--json"]
            done = subprocess.run([asked.other, __file__, *words], capture_output=True, check=True)
            others = json.loads(done.stdout)
            show(f"{name}, other version:", later_ms=others, gain=others / later)


if __name__ == "__main__":
    main()
