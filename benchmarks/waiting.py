"""How long a run keeps its user waiting, beside another version of uqzoo.

    python benchmarks/waiting.py --data FOLDER --other PYTHON [CASE ...]

Each case is one command on a pseudo-terminal, in a new process. `--other` is the interpreter of an
environment with the other version. Cold cases have an empty compile cache, which the warm ones then
use. Test rows are the last tenth of a fixed shuffle, and the command never sees them.
"""

import argparse
import json
import os
import pty
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

#: What each version first prints that is in the target's units.
FIRST_ANSWER = re.compile(rb"off by| wrong .* of the time")


@dataclass(frozen=True)
class Case:
    """A table, and the flags of its run."""

    table: str
    target: str = "y"
    rows: int | None = None
    flags: tuple[str, ...] = ()
    cold: bool = False


CASES = {
    "cold-yacht": Case("yacht.csv", "resistance", cold=True),
    "cold-mcycle": Case("mcycle.csv", "accel", cold=True),
    "cold-demo": Case("demo", cold=True),
    "yacht": Case("yacht.csv", "resistance"),
    "mcycle": Case("mcycle.csv", "accel"),
    "penguins": Case("penguins.csv", "species"),
    "concrete-300": Case("concrete.csv", "strength", 300),
    "concrete": Case("concrete.csv", "strength"),
    "linear-100k": Case("line", rows=100_000, flags=("--models", "linear")),
    "linear-1m": Case("line", rows=1_000_000, flags=("--models", "linear")),
    "diamonds-120": Case("diamonds.csv.gz", "price", 50_000, ("--budget", "120")),
    **{
        f"{name}-{seconds}": Case(table, target, rows, ("--budget", str(seconds)))
        for seconds in (10, 30)
        for name, table, target, rows in [
            ("yacht", "yacht.csv", "resistance", None),
            ("power", "power.csv", "output", None),
            ("diamonds", "diamonds.csv.gz", "price", 50_000),
        ]
    },
}

SCORE = """
import json, sys, numpy, pandas, uqzoo
fit = uqzoo.load(sys.argv[1])
table = pandas.read_csv(sys.argv[2])
y = table.pop(sys.argv[3])
found = fit.predict(table)
densities = found.logpdf(y)
scores = {"log_density": float(densities.mean()), "se": float(densities.std() / len(y) ** 0.5)}
if pandas.api.types.is_numeric_dtype(y):
    lower, median, upper = (numpy.asarray(found.ppf(q)) for q in (0.05, 0.5, 0.95))
    scores["mae"] = float(numpy.mean(abs(median - y)))
    scores["coverage"] = float(numpy.mean((lower <= y) & (y <= upper)))
    scores["lowest"] = float(lower.min())
print(json.dumps(scores))
"""


def split(case: Case, data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows and the test rows."""
    rng = np.random.default_rng(0)
    if case.table == "line":
        x = rng.normal(size=((case.rows or 0) + 1000, 5))
        y = x @ [1.0, -2.0, 0.5, 0.0, 3.0] + rng.normal(size=len(x))
        table = pd.DataFrame(x, columns=list("abcde")).assign(y=y).round(5)
        return table[:-1000], table[-1000:]
    table = pd.read_csv(data / case.table).dropna()
    table = table.iloc[rng.permutation(len(table))]
    cut = case.rows or round(0.9 * len(table))
    return table[:cut], table[cut:]


def watched(command: list[str], cache: Path, folder: Path) -> dict[str, float]:
    """Run a command on a terminal, and time what it shows."""
    environment = {
        **os.environ,
        "NUMBA_CACHE_DIR": str(cache / "numba"),
        "PYTENSOR_FLAGS": f"base_compiledir={cache / 'pytensor'}",
        "TERM": "xterm",
        "COLUMNS": "100",
    }
    screen, terminal = pty.openpty()
    start = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env=environment, cwd=folder
    )
    os.close(terminal)
    shown = b""
    times = [0.0]
    first = None
    while chunk := _read(screen):
        times.append(time.perf_counter() - start)
        shown += chunk
        if first is None and FIRST_ANSWER.search(shown[-len(chunk) - 20 :]):
            first = times[-1]
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    (folder / "screen").write_bytes(shown)
    return {
        "status": os.waitstatus_to_exitcode(status),
        "cpu": usage.ru_utime + usage.ru_stime,
        "wall": wall,
        "first": wall if first is None else first,
        "still": float(np.diff([*times, wall]).max()),
        "gigabytes": usage.ru_maxrss / 1e6,
    }


def _read(screen: int) -> bytes:
    try:
        return os.read(screen, 65536)
    except OSError:  # how Linux says that the terminal has closed
        return b""


def measure(case: Case, python: str, data: Path, cache: Path, folder: Path) -> dict[str, object]:
    """The times of one case, and the recommended model's grade and test scores."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    used = folder / "cache" if case.cold else cache
    command = [python, "-m", "uqzoo", "demo"]
    if case.table != "demo":
        train, test = split(case, data)
        train.to_csv(folder / "train.csv", index=False)
        test.to_csv(folder / "test.csv", index=False)
        command[3:] = ["run", "train.csv", "--target", case.target, "--seed", "0", *case.flags]
    found: dict[str, object] = {**watched([*command, "--out", "out"], used, folder)}
    if case.cold:
        shutil.copytree(used, cache, dirs_exist_ok=True)
    if case.table == "demo":
        return found
    best = re.search(r"Use (\w+)", (folder / "screen").read_text())
    table = pd.read_csv(folder / "out" / "comparison.csv", index_col=0)
    name = best[1] if best and best[1] in table.index else table.index[0]
    scoring = [python, "-W", "ignore", "-c", SCORE, f"out/{name}.nc", "test.csv", case.target]
    scores = subprocess.run(scoring, cwd=folder, capture_output=True, text=True, check=False)
    found |= {"best": name, "grade": table["grade"][name]}
    if "--budget" in case.flags:
        found["boosting_mae"] = boosting_error(train, test, case.target)
    return found | json.loads(scores.stdout or "{}")


def boosting_error(train: pd.DataFrame, test: pd.DataFrame, target: str) -> float:
    """The mean absolute error of scikit-learn's gradient boosting, with its defaults."""
    X = pd.get_dummies(pd.concat([train, test]).drop(columns=target))
    fitted = HistGradientBoostingRegressor(random_state=0).fit(X[: len(train)], train[target])
    return float(np.abs(fitted.predict(X[len(train) :]) - test[target]).mean())


def main() -> None:
    """Print a line of JSON for each case and version."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--other", help="the Python of another version")
    parser.add_argument("--only", choices=["this", "other"])
    parser.add_argument("--work", type=Path, help="a folder in which to keep outputs and caches")
    given = parser.parse_args()
    work = given.work or Path(tempfile.mkdtemp())
    versions = {"other": given.other, "this": sys.executable}
    for name in given.cases:
        for version, python in versions.items():
            if python and given.only in (None, version):
                folder = work / version
                found = measure(CASES[name], python, given.data, folder / "cache", folder / name)
                print(json.dumps({"case": name, "version": version, **found}), flush=True)


if __name__ == "__main__":
    main()
