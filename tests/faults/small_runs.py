"""Small tables, and runs of an exact linear model on them in the working folder."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import openpyxl
import pandas as pd

import uqzoo
from uqzoo.cli import main

EXACT = {"method": "exact", "seed": 0, "progress": False}
ROWS = 90


def call(line, code=0):
    """What the command line prints, as JSON in plain text."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        found = main([*line.split(), "--json"])
    said = json.dumps(json.loads(out.getvalue()), ensure_ascii=False)
    assert found == code, said
    return said


def run(table, flags="", target="y", model="linear", code=0):
    """Run on a file or a DataFrame, and leave the fit in the folder `out`."""
    if isinstance(table, pd.DataFrame):
        table.to_csv("data.csv", index=False)
        table = "data.csv"
    fixed = f"--models {model} --method exact --seed 0 --out out"
    return call(f"run {table} --target {target} {fixed} {flags}", code)


def saved(model="linear"):
    return uqzoo.load(f"out/{model}.nc")


def predicted(**columns):
    pd.DataFrame(columns).assign(x=0.0).to_parquet("new.parquet")
    call("predict out/linear.nc new.parquet --date-order dmy --out p.csv")
    return pd.read_csv("p.csv")["mean"].to_numpy()


def best_of(frame):
    return uqzoo.run(frame, target="y", models=["linear"], **EXACT).best


def table_of(means, noise=1.0):
    """y is x, plus the mean of the row's label in g, plus noise."""
    rng = np.random.default_rng(0)
    g = pd.Series(np.resize(np.array(list(means), dtype=object), ROWS))
    x = rng.normal(size=ROWS)
    return pd.DataFrame({"x": x, "g": g, "y": x + g.map(means) + rng.normal(0, noise, ROWS)})


def mean_at(fit, **columns):
    return fit.predict(pd.DataFrame(columns).assign(x=0.0)).mean()


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
