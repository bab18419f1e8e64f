"""The Python in the README and the manual runs, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo.cli import main
from uqzoo.families import FAMILIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]

# A report does not fail when a plot does, so drawing them here would check nothing.
pytestmark = pytest.mark.usefixtures("no_plots")


def code(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture
def families_restored():
    before = dict(FAMILIES)
    yield
    FAMILIES.clear()
    FAMILIES.update(before)


@pytest.mark.usefixtures("families_restored")
@pytest.mark.parametrize("page", [page for page in PAGES if code(page)], ids=lambda page: page.name)
def test_code_runs(page, sine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    if page.name != "README.md":  # the manual takes these for granted
        X, y = sine()
        names |= {name: getattr(uqzoo.models, name) for name in uqzoo.models.__all__}
        names |= {"np": np, "pd": pd, "uqzoo": uqzoo, "X": X, "y": y, "X_new": sine(5, seed=1)[0]}
    for block in code(page):
        exec(compile(block, str(page), "exec"), names)


def test_no_block_of_code_escapes_being_run():
    for page in PAGES:
        fences = re.findall(r"^ *```(.*)", page.read_text(encoding="utf-8"), re.M)
        assert set(fences[::2]) <= {"python", "sh", "text"}, page.name
        assert fences.count("python") == len(code(page)), page.name


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(
            r"\]\((?!https?:|#)([^)#\s]+\.\w+)", page.read_text(encoding="utf-8")
        ):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def recipes():
    sections = (ROOT / "docs/recipes.md").read_text(encoding="utf-8").split("\n## ")[1:]
    return {text.split("\n")[0]: re.findall(r"^uqzoo (.*)", text, re.M) for text in sections}


@pytest.mark.parametrize("kind", recipes())
def test_a_recipe_runs(kind, sine, tmp_path, monkeypatch):
    X, y = sine()
    x, rows = X["x"], np.arange(60)
    caught = np.round(3 * np.exp(y) * (1 + rows % 3)) * (rows % 4 > 0)
    tables = {
        "traps": {"x": x, "days": 1 + rows % 3, "catch": caught},
        "pupils": {"x": x, "school": rows % 6, "mark": y + rows % 6},
        "houses": {"x": x, "area": np.where(rows % 5, np.cos(rows), -999), "price": np.exp(y)},
        "sales": {"date": pd.date_range("2024-01-01", periods=60), "sales": y},
        "forecasts": {"x": x, "pred_a": np.sin(x) + 0.2, "pred_b": np.cos(x), "observed": y},
        "herds": {"x": x, "size": 9 + rows % 4, "cases": np.round(4 + 2 * y)},
        "survey": {"x": x, "rating": pd.qcut(y, 3, ["poor", "fair", "good"])},
        "housing": {"x": x, "Sat": pd.qcut(y, 3, ["Low", "Medium", "High"]), "Freq": rows % 3},
        "plots": {"x": x, "cover": np.clip(0.5 + y / 2, 0, 1)},
        "claims": {"x": x, "region": np.resize(["n", "s"], 60), "paid": np.exp(np.cos(rows**2))},
        "runs": {"angle": x, "speed": 3 + np.cos(rows), "drag": y},
    }
    monkeypatch.chdir(tmp_path)
    for name, columns in {**tables, "candidates": tables["runs"]}.items():
        pd.DataFrame(columns).to_csv(f"{name}.csv", index=False)
    # Only the model that the recipe goes on to use is fitted.
    [model] = set(re.findall(r"/(\w+)\.nc", " ".join(recipes()[kind]))) or ["linear"]
    commands = recipes()[kind]
    if re.search("--noise|--log|--time", commands[0]):  # `mle` takes these, and needs no sampler
        model, commands = "mle", [command.replace("/linear.", "/mle.") for command in commands]
    for command in map(shlex.split, commands):
        brief = ["--models", model, "--seed", "0", "--draws", "300"] * (command[0] == "run")
        assert main([*command, *brief]) == 0
        assert "--out" not in command or Path(command[command.index("--out") + 1]).exists()
