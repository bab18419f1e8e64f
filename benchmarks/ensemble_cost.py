"""The CPU time of a default BNE fit on one core, and its test score. Run it in each version."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, show

from uqzoo.models import BNE

#: Each table's file, its target, and the most rows to train on.
TABLES = {
    "mcycle": ("mcycle", "accel", None),
    "yacht": ("yacht", "resistance", None),
    "concrete_300": ("concrete", "strength", 300),
    "concrete": ("concrete", "strength", None),
}


def measure(folder: Path, name: str, seed: int) -> None:
    """Fit nine tenths of a table, and score the rest."""
    file, target, most = TABLES[name]
    table = pd.read_csv(folder / f"{file}.csv")
    order = np.random.RandomState(1).permutation(len(table))
    train, test = np.split(order, [most or round(0.9 * len(table))])
    X, y = table.drop(columns=target), table[target]
    start = time.process_time()
    fit = BNE().fit(X.iloc[train], y.iloc[train], seed=seed, cores=1, progress=False)
    show(
        name,
        cpu_seconds=time.process_time() - start,
        log_density=fit.predict(X.iloc[test]).logpdf(y.iloc[test]).mean(),
        draws=fit.idata["posterior"].sizes["draw"],
        converged=not fit.sampling_problems,
    )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("tables", nargs="+", choices=TABLES, help="the first pays to compile")
    options = arguments.parse_args()
    for seed, name in enumerate(options.tables):
        measure(options.data, name, seed)
