"""How the cost of a whole linear run grows with the levels of a random effect.

    python benchmarks/scaling.py [LEVELS ...]

Each level has five rows of five inputs. Each run is a new process, with a warm compile cache if
the script has been run before. `waiting.py` has the cases with many rows and no groups.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

ROWS_PER_LEVEL = 5


def table(levels: int) -> pd.DataFrame:
    """A line, with an effect for each site that is as large as the noise."""
    rng = np.random.default_rng(0)
    site = rng.permutation(levels * ROWS_PER_LEVEL) % levels
    x = rng.normal(size=(len(site), 5))
    y = x @ [1.0, -2.0, 0.5, 0.0, 3.0] + rng.normal(size=levels)[site] + rng.normal(size=len(site))
    return pd.DataFrame(x, columns=list("abcde")).assign(y=y, site=site).round(5)


def main() -> None:
    """Print each run's CPU seconds and peak memory."""
    flags = "--target y --effects site --models linear --seed 0 --cores 1 --quiet --out out"
    for levels in map(int, sys.argv[1:] or (100, 1000, 10_000)):
        with tempfile.TemporaryDirectory() as folder:
            table(levels).to_csv(Path(folder, "train.csv"), index=False)
            command = [sys.executable, "-m", "uqzoo", "run", "train.csv", *flags.split()]
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"The run with {levels:,} levels failed.")
        cpu = usage.ru_utime + usage.ru_stime
        print(f"{levels:,} levels: {cpu:.0f} CPU s, {usage.ru_maxrss / 1e6:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
