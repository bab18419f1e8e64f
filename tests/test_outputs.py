"""Every released key of a command's JSON, and every column of its files, is still written.

`released/outputs/*.json` hold what each release wrote. Add a release's file with
`python tests/test_outputs.py NAME`, and never write an earlier one again.
"""

import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uqzoo.cli import main

RELEASES = Path(__file__).parent / "released" / "outputs"
QUICK = "--seed 0 --draws 100 --chains 2"
COMMANDS = [
    f"run t.csv --target y --features x --models linear,mle --method exact {QUICK} --out plain",
    f"run t.csv --target y --features x --models mle --log {QUICK} --out log",
    f"run t.csv --target kind --features x --models mle {QUICK} --out classes",
    f"run t.csv --target count --features x --models mle --noise poisson {QUICK} --out counts",
    f"run t.csv --target y --features x --effects site --models linear {QUICK} --out groups",
    "predict plain/linear.nc t.csv --above 3 --conformal --keep site --out out.csv",
    "predict plain/blend.nc t.csv --out out.csv",
    "predict log/mle.nc t.csv --out out.csv",
    "predict classes/mle.nc t.csv --out out.csv",
    "predict counts/mle.nc t.csv --out out.csv",
    "predict groups/linear.nc t.csv --out out.csv",
    "predict groups/linear.nc t.csv --total-by site --above 30 --out out.csv",
    "predict classes/mle.nc t.csv --total-by site --out out.csv",
    "predict absent.nc t.csv",
    "compare plain --out out.csv",
    "report plain/linear.nc",
    "suggest plain/linear.nc t.csv --out out.csv",
    "sensitivity plain/linear.nc --out out.csv",
    "sensitivity plain/linear.nc --input x=uniform(1,5) --out out.csv",
]


def keys(value, path=""):
    """The path of every key, however deep."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, path)}
    if isinstance(value, dict):
        own = {f"{path}/{name}": item for name, item in value.items()}
        return {*own, *(key for name, item in own.items() for key in keys(item, name))}
    return set()


def written(folder):
    """By command, the keys of its JSON and the columns of its tables."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(0, 6, 48), "site": np.tile(list("abcdef"), 8)})
    table["y"] = 3 + table["x"] + rng.normal(0, 0.3, 48)
    table["kind"] = np.where(table["x"] + rng.normal(0, 2, 48) > 3, "high", "low")
    table["count"] = rng.poisson(table["x"])
    found = {}
    with contextlib.chdir(folder):
        table.to_csv("t.csv", index=False)
        for command in COMMANDS:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                main([*command.split(), "--json"])
            result = json.loads(printed.getvalue())
            found[command] = sorted(keys(result))
            for name, path in result.get("files", {}).items():
                if path.endswith(".csv"):
                    found[command] += [f"{name}: {column}" for column in pd.read_csv(path)]
    return found


@pytest.mark.usefixtures("no_plots")
def test_no_released_key_or_column_has_gone(tmp_path):
    now = written(tmp_path)
    for path in sorted(RELEASES.glob("*.json")):
        for command, released in json.loads(path.read_text()).items():
            gone = [name for name in released if name not in now[command]]
            assert gone == [], f"{path.stem}: {command}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in written(scratch).items()]
    with (RELEASES / f"{sys.argv[1]}.json").open("x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
