"""Every example runs, prints the numbers that its lesson needs, and saves its figure."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import uqzoo

EXAMPLES = Path(__file__).parents[1] / "examples"


def line_posterior(printed, variables):
    assert "100 rows: aleatoric 0.0400" in printed


def occams_razor(printed, variables):
    assert "peaks at degree 3" in printed


def fisher_information(printed, variables):
    assert "160 rows" in printed


def gp_few_and_many(printed, variables):
    few, many = (float(line.split()[-1]) for line in printed.splitlines())
    assert many < few / 3
    parts = variables["fit"].decompose([5.0, 13.0])
    assert parts["aleatoric"][0] == pytest.approx(0.2**2, rel=4 * np.sqrt(2 / 100))
    assert parts["epistemic"][1] > 10 * parts["epistemic"][0]


def overlap_and_empty_space(printed, variables):
    assert "in the overlap: P(right)" in printed
    parts = variables["fit"].decompose(list(variables["places"].values()), unit="bits")
    overlap, empty = (parts.isel(obs=row) for row in range(2))
    assert overlap["aleatoric"] > empty["aleatoric"]
    assert empty["epistemic"] > 3 * overlap["epistemic"]


def ensemble(printed, variables):
    assert "structural_shape" in printed
    fit = variables["fit"]
    assert list(uqzoo.compare(fit.nested).index) == ["full", "delta", "weights"]
    x = np.array([0.5, 3.0, 9.5])
    bias = fit.bias({"x": x, "early": np.sin(x + 0.3), "late": np.sin(x - 0.3)})
    assert bias["mean_lower"][1] > 0  # the bump
    assert bias["sd_ratio_upper"][0] < 1 < bias["sd_ratio_lower"][2]


def own_model(printed, variables):
    assert "saturation" in printed
    summary = variables["fit"].summary()
    for name, truth in {"top": 12, "half": 1.5, "noise_sd": 0.5}.items():
        assert summary.loc[name, "mean"] == pytest.approx(truth, abs=4 * summary.loc[name, "sd"])
    X = variables["X"]
    saved, fitted = (variables[name].predict(X).mean() for name in ("again", "fit"))
    np.testing.assert_array_equal(saved, fitted)


#: Each is named for its example, and is given what that printed and its global variables.
LESSONS = [
    line_posterior,
    occams_razor,
    fisher_information,
    gp_few_and_many,
    overlap_and_empty_space,
    ensemble,
    own_model,
]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.__name__)
def test_an_example_teaches_and_draws(lesson, tmp_path, monkeypatch, capsys):
    name = lesson.__name__
    monkeypatch.chdir(tmp_path)
    variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    lesson(capsys.readouterr().out, variables)
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_every_example_is_run_here_and_listed_in_the_readme():
    scripts = {path.stem for path in EXAMPLES.glob("*.py")} - {"run_all"}
    assert scripts == {lesson.__name__ for lesson in LESSONS}
    readme = (EXAMPLES / "README.md").read_text(encoding="utf-8")
    assert [name for name in scripts if f"({name}.py)" not in readme] == []
