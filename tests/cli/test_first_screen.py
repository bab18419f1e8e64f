"""The first screen, sensitivity, time, goals and the page on new rows, from the command line."""

import numpy as np
import pandas as pd
import pytest

from uqzoo.cli import main

RUN = "--target y --models linear --method exact --seed 0"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("answer"), np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(-1, 1, (160, 3)), columns=[*"abc"])
    rows["y"] = 3 * rows["a"] + rows["b"] + rng.normal(0, 0.2, 160)
    rows["day"] = pd.date_range("2024-01-01", periods=160)
    rows[:120].to_csv(folder / "train.csv", index=False)
    rows.loc[121, "a"], rows.loc[122, "y"] = 4.0, np.nan
    rows[120:].to_csv(folder / "new.csv", index=False)
    assert main(f"run {folder}/train.csv {RUN} --features a,b,c --out {folder} -q".split()) == 0
    return folder


def test_the_terminal_the_json_and_the_report_open_with_the_same_answer(folder, call, capsys):
    answer = call(f"compare {folder}/linear.nc")["answer"]
    main(["compare", f"{folder}/linear.nc"])
    said, page = capsys.readouterr().out, (folder / "report.html").read_text()
    assert answer["important"] == [["a"], ["b"]]
    assert answer["error"] == pytest.approx(0.2 * 0.8, rel=0.25)
    for line in [*answer["sentences"], answer["next_step"]]:
        assert said.index(line) < said.index("elpd")
        assert page.index(line) < page.index("ELPD")
    assert all(words in page for words in ("The effect of a", "The coefficients of linear"))
    assert "could not be made" not in page


def test_sensitivity_gives_worth_or_sobol_indices(folder, call):
    line = f"sensitivity {folder}/linear.nc"
    assert [row["important"] for row in call(line)["sensitivity"]] == [True, True, False]
    found = call(f"{line} --input a=uniform(0,0.9) --input b=-0.9|0.9 --input c=0")["sensitivity"]
    variances = np.array([2.7**2 / 12, 0.81])
    np.testing.assert_allclose(
        [row["first"] for row in found], variances / variances.sum(), atol=0.05
    )
    assert "not understood" in call(f"{line} --input a=uniform(1,0)", code=2)["error"]


def test_a_goal_chooses_the_best_candidate(folder, call):
    assert (
        call(f"suggest {folder}/linear.nc {folder}/new.csv -n 1 --goal maximize")["suggestions"][0][
            "a"
        ]
        == 4
    )
    assert (
        "goal" in call(f"suggest {folder}/linear.nc {folder}/new.csv --goal best", code=2)["error"]
    )


def test_time_scores_each_stretch_from_its_past_and_is_saved(folder, call, tmp_path):
    first = call(f"run {folder}/train.csv {RUN} --time day --out {tmp_path}")
    assert first["comparison"][0]["scored_by"] == "forward 5-fold"
    assert first["columns"]["day"]["role"] == "input"
    assert call(f"compare {tmp_path}")["comparison"] == first["comparison"]
    apart = call(f"run {folder}/train.csv {RUN} --time day --features a,b --out {tmp_path}")
    assert apart["columns"]["day"]["role"] == "time"


def test_a_page_on_new_rows_names_those_outside_and_scores_the_rest(folder, call):
    files = call(f"predict {folder}/linear.nc --report {folder}/new.csv --out {folder}/p.csv")[
        "files"
    ]
    page = (folder / "p.html").read_text()
    assert files["report"] == f"{folder}/p.html"
    assert "40 predictions of y" in page
    assert "a is 4, beyond" in page
    assert "On 39 rows whose y is known" in page
    assert "could not be made" not in page
    pd.read_csv(folder / "new.csv").drop(columns="y").to_csv(folder / "bare.csv", index=False)
    call(
        f"predict {folder}/linear.nc {folder}/bare.csv --out {folder}/p.csv --report "
        f"{folder}/b.html"
    )
    assert "whose y is known" not in (folder / "b.html").read_text()
