"""The examples that need no sampling. `examples/run_all.py` runs the rest."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("name", "lesson"),
    [
        ("line_posterior", "100 rows: aleatoric 0.0400"),
        ("occams_razor", "peaks at degree 3"),
        ("fisher_information", "160 rows"),
    ],
)
def test_an_example_teaches_and_draws(name, lesson, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert lesson in capsys.readouterr().out
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
