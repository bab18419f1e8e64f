"""The Python in the README and the manual runs, and their links lead somewhere."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqzoo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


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


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(
            r"\]\((?!https?:|#)([^)#\s]+\.\w+)", page.read_text(encoding="utf-8")
        ):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
