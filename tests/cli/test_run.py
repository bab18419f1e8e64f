"""`run`, `compare` and `report`, in this process and with linear fits."""

import errno
import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo.base.files import sole_use
from uqzoo.cli import main
from uqzoo.models import Linear, Polynomial

RUN = "run data.csv --target y --method exact --draws 250 --out out"
BOTH = f"{RUN} --models linear,polynomial"

pytestmark = pytest.mark.usefixtures("no_exact_loo", "no_prior_check")


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """A cubic at six sites, saved as data.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    frame = cubic(60, 0)
    frame.drop(columns="site").to_csv("data.csv", index=False)
    frame.to_csv("sites.csv", index=False)
    return frame


def cubic(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, rows)
    y = 10 + x**3 - x + rng.normal(0, 0.3, rows)
    return pd.DataFrame({"x": x, "site": np.resize(list("ABCDEF"), rows), "y": y})


def scores(result):
    return {row["model"]: row["elpd"] for row in result["comparison"]}


def test_a_run_writes_everything_and_keeps_text_as_text(table, capsys):
    name = "[bold]<script>alert(1)</script>[/red] :smile:"
    table[["x", "y"]].rename(columns={"x": name}).to_csv("data.csv", index=False)
    assert main(BOTH.split()) == 0
    said = capsys.readouterr()
    files = {"linear.nc", "polynomial.nc", "blend.nc", "comparison.csv", "report.html"}
    assert set(os.listdir("out")) == files
    assert name in said.out
    assert "'polynomial' predicts best" in said.out
    assert "The polynomial has degree 3" in said.out
    assert "\x1b" not in said.out + said.err
    assert "<script>alert" not in Path("out/report.html").read_text()
    assert list(pd.read_csv("out/comparison.csv")["model"]) == ["polynomial", "linear"]
    assert uqzoo.load("out/polynomial.nc").annotations["degrees"]["degree"] == list(range(10))


def test_scores_are_the_librarys(table, call):
    result = call(f"{BOTH} --seed 3 --log --refits 0")
    for name, model in {"linear": Linear, "polynomial": Polynomial}.items():
        degree = uqzoo.load("out/polynomial.nc").model.degree
        options = {} if name == "linear" else {"degree": degree, "shrink": True}
        fit = model(transform="log", **options).fit(
            table[["x"]], table["y"], method="exact", draws=250, seed=3
        )
        assert scores(result)[name] == pytest.approx(fit.loo().elpd, rel=1e-9)


@pytest.mark.parametrize(
    ("flags", "method"),
    [
        ("", "LOO with"),
        ("--group site --folds 3", "grouped 3-fold"),
        ("--test test.csv", "test rows"),
    ],
)
def test_compare_and_report_score_as_the_run_did(table, call, reports, flags, method):
    table.loc[7, "y"] += 40  # an outlier, so that LOO needs repair
    table.to_csv("data.csv", index=False)
    cubic(30, 1).to_csv("test.csv", index=False)
    first = call(f"{BOTH} --features x --seed 0 {flags}")
    assert all(row["scored_by"].startswith(method) for row in first["comparison"])
    os.remove("data.csv")
    os.remove("test.csv")
    files = " ".join(sorted(map(str, Path("out").glob("*.nc"))))
    assert call(f"compare {files} --out again.csv")["comparison"] == first["comparison"]
    assert Path("again.csv").read_text() == Path("out/comparison.csv").read_text()
    assert call("report out")["verdict"] == first["verdict"]
    (fits, given), (fits_again, again) = reports
    assert list(fits) == list(fits_again)
    assert given.pop("brief")
    assert given.pop("plots")
    assert repr(given) == repr(again)


def test_effort_is_spared_aloud_unless_the_run_is_thorough(table, call, reports):
    table.loc[7, ["x", "y"]] = 6, 10 + 6**3 - 6  # true to the cubic, and far from any line
    table[["x", "y"]].to_csv("data.csv", index=False)
    line = (
        "run data.csv --target y --method exact --draws 20000 --models linear,polynomial --seed 0"
    )
    quick, whole = call(f"{line} --out quick"), call(f"{line} --out whole --thorough")
    assert (quick["unrepaired"], whole["unrepaired"]) == (["polynomial", "linear"], [])
    assert any("'linear' was left unrepaired" in note for note in quick["notes"])
    assert quick["best"] == whole["best"] == "polynomial"
    assert [result["comparison"][1]["elpd_ok"] for result in (quick, whole)] == [False, True]
    assert scores(quick)["polynomial"] == pytest.approx(scores(whole)["polynomial"], abs=4)
    assert [given["brief"] for _, given in reports] == [True, False]

    small, large = (Path(folder, "polynomial.nc") for folder in ("quick", "whole"))
    assert small.stat().st_size < large.stat().st_size / 10
    thin, full = (uqzoo.load(path).summary() for path in (small, large))
    assert ((thin["mean"] - full["mean"]).abs() < 4 * full["sd"] / np.sqrt(10_000)).all()
    assert quick["blend"] == {"linear": 0, "polynomial": 1}
    assert any("no weight to 'linear'" in note for note in quick["notes"])
    call("report quick")
    assert any("left unrepaired" in note for note in reports[-1][1]["notes"])

    assert call(f"{line} --out quick --thorough")["reused"] == []
    assert call(f"{line} --out whole")["reused"] == ["linear", "polynomial"]
    assert uqzoo.load(large).summary().equals(full)


def test_the_quick_models_standing_is_shown_before_the_next_is_fitted(capsys, reports):
    assert main(BOTH.split()) == 0
    said = capsys.readouterr().out
    assert said.index("Fitting linear") < said.index("So far") < said.index("Fitting polynomial")


def test_a_group_is_held_out_whole_and_is_not_an_input(table, call):
    result = call(f"{RUN.replace('data', 'sites')} --models linear --group site --seed 0")
    fit = Linear().fit(table[["x"]], table["y"], method="exact", draws=250, seed=0)
    assert scores(result)["linear"] == pytest.approx(fit.kfold(5, groups=table["site"]).elpd)
    assert list(uqzoo.load("out/linear.nc").X) == ["x"]


def test_an_unrepaired_score_is_flagged_even_when_quiet(table, capsys, reports):
    table.loc[7, "y"] += 400
    table[["x", "y"]].to_csv("data.csv", index=False)
    assert main(f"{RUN} --models linear --refits 0 --quiet --seed 0".split()) == 0
    said = capsys.readouterr()
    assert said.out == ""
    assert "linear: LOO is unreliable" in said.err
    assert "--refits" in said.err


def test_a_fit_is_reused_only_if_nothing_changed(table, call, monkeypatch):
    line = f"{RUN} --models linear"
    first = call(line)
    again = call(f"{line} --cores 1")
    assert (first["reused"], again["reused"]) == ([], ["linear"])
    assert (again["seed"], again["comparison"]) == (first["seed"], first["comparison"])
    table[["y", "x"]].to_parquet("same.parquet")
    assert call(line.replace("data.csv", "same.parquet"))["reused"] == ["linear"]

    for change in (f"--seed {first['seed'] + 1}", "--chains 3", "--log"):
        line += f" {change}"
        assert call(line)["reused"] == []
    table.loc[0, "x"] += 1e-9
    table[["x", "y"]].to_csv("data.csv", index=False)
    assert call(line)["reused"] == []
    Path("out/linear.nc").write_bytes(Path("out/linear.nc").read_bytes()[:2000])
    assert call(line)["reused"] == []
    assert call(line)["reused"] == ["linear"]
    monkeypatch.setattr(uqzoo, "__version__", "99")
    assert call(line)["reused"] == []


def test_a_fit_that_the_user_renamed_is_left_but_not_mixed_with_newer_ones(table, call):
    call(BOTH)
    os.rename("out/polynomial.nc", "out/mine.nc")
    call(f"{RUN} --models linear --folds 2")
    assert "different --group, --time, --folds or --test" in call("compare out", 2)["error"]
    table[["x", "y"]].assign(x=-table["x"]).to_csv("data.csv", index=False)
    assert "'mine.nc' from before" in call(f"{RUN} --models linear")["warnings"][-1]
    for command in ("compare", "report"):
        error = call(f"{command} out", 2)["error"]
        assert "mine.nc' and the newer 'out/linear.nc'" in error
        assert "different data" in error


def test_fits_from_python_are_scored_on_a_test_table(table, call):
    fit = Linear().fit(table[["x", "site"]], table["y"], method="exact", draws=100, seed=0)
    fit.save("mine.nc")
    test = cubic(20, 1)
    test.to_parquet("test.parquet")
    expected = fit.predict(test).logpdf(test["y"]).sum()
    assert scores(call("compare mine.nc --test test.parquet")) == {"mine": pytest.approx(expected)}
    assert "training rows" in call("compare mine.nc --test sites.csv", 2)["error"]


def test_accuracy_is_that_of_the_held_out_rows(table, call):
    for name, frame in {"data": table, "test": cubic(40, 1)}.items():
        frame[["x"]].assign(high=frame["y"] > 10).to_csv(f"{name}.csv", index=False)
    result = call("run data.csv --target high --models mle --test test.csv --refits 0 --out out")
    test = pd.read_csv("test.csv")
    right = uqzoo.load("out/mle.nc").predict(test).mode() == test["high"]
    assert result["accuracy"] == {"mle": right.mean()}


def test_a_default_model_that_cannot_take_an_option_is_skipped(table, call):
    result = call(RUN)
    assert set(scores(result)) == {"linear", "polynomial"}
    assert set(result["skipped"]) == {"additive", "gp", "bne", "bnn"}
    assert sum("--method exact" in warning for warning in result["warnings"]) == 4
    table.assign(error=0.1).to_csv("data.csv", index=False)
    error = call("run data.csv --target y --models linear,bnn --noise-column error", 2)["error"]
    assert error == "bnn cannot be fitted. It does not take --noise-column."
    assert not Path("uqzoo-results").exists()


def break_polynomial(monkeypatch, action):
    monkeypatch.setattr(Polynomial, "fit", lambda *_, **__: action(), raising=False)


def test_one_failure_spares_the_other_models(call, reports, monkeypatch):
    break_polynomial(monkeypatch, lambda: 1 / 0)
    result = call(BOTH, 3)
    assert list(scores(result)) == ["linear"]
    assert "ZeroDivisionError" in result["failures"]["polynomial"]
    call("report out")
    assert [given["failures"] for _, given in reports] == [result["failures"]] * 2
    assert "Every model failed" in call(f"{RUN} --models polynomial", 3)["error"]


@pytest.mark.parametrize("disguised", [False, True])
def test_ctrl_c_stops_and_the_next_run_carries_on(call, reports, monkeypatch, disguised):
    def interrupt():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if disguised:
                raise RuntimeError("as a compiler reports it") from None
            raise

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            break_polynomial(patch, interrupt)
            assert "Interrupted" in call(BOTH, 130)["error"]
    finally:
        signal.signal(signal.SIGINT, before)
    assert sorted(os.listdir("out")) == ["comparison.csv", "linear.nc"]
    [(fits, given)] = reports
    assert list(fits) == list(pd.read_csv("out/comparison.csv")["model"]) == ["linear"]
    assert any("interrupted before 'polynomial'" in note for note in given["notes"])
    assert call(BOTH)["reused"] == ["linear"]


def test_a_full_disk_leaves_earlier_files_whole(call, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    call(f"{RUN} --models linear --seed 0")
    before = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    assert "no room to write" in call(f"{RUN} --models linear --seed 1", 4)["error"]
    assert os.listdir("out") == ["earlier"]
    assert {path.name: path.read_bytes() for path in Path("out/earlier/1").iterdir()} == before


def test_missing_cells_are_refused_or_dropped_aloud(table, call, reports):
    table.loc[[3, 4], "x"] = np.nan
    table[["x", "y"]].to_csv("data.csv", index=False)
    error = call(f"{RUN} --models linear", 2)["error"]
    assert "The empty cells of 'x' leave it no closed form" in error
    assert "--drop-missing" in error
    result = call(f"{RUN} --models linear --drop-missing --skip-rows 10-12,20")
    assert result["rows"] == 54
    assert result["warnings"][0].startswith("Left out 2 of 56 rows")
    assert result["warnings"][0] in reports[0][1]["notes"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run data.csv", "--target"),
        ("run data.csv --target y --sed 1", "--seed"),
        ("run nothing.csv --target y", "does not exist"),
        ("run data.csv --target yy", "Did you mean 'y'?"),
        ("run data.csv --target y --models liner", "Did you mean 'linear'?"),
        ("run data.csv --target y --draws 0", "--draws"),
        ("run data.csv --target y --noise cauchy", "student"),
        ("run data.csv --target y --group y", "one role"),
        ("run data.csv --target x --log", "positive"),
        ("run data.csv --target y --folds 61", "only 60 rows"),
        ("run data.csv --target y --test data.csv", "holds the training rows"),
        ("run data.csv --target y --skip-rows 9-3", "--skip-rows"),
        ("run data.csv --target y --out data.csv", "name of a folder"),
        ("run sites.csv --target y --members site", "--members needs numbers"),
        ("run sites.csv --target site --task regression", "needs numbers"),
        ("run sites.csv --target site --noise student", "Classes have no noise"),
        ("run sites.csv --target site --models bne", "regression"),
        ("compare data.csv", "not a uqzoo fit"),
        ("compare out/*.nc", "No saved fit"),
        ("report fit.nc --out nowhere/report.html", "does not exist"),
        ("demo --out data.csv", "name of a folder"),
        ("fit", "No such command"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(line, words, capsys):
    assert main(line.split()) == 2
    [error] = capsys.readouterr().err.splitlines()
    assert words in error
    assert sorted(os.listdir()) == ["data.csv", "sites.csv"]


def test_a_second_run_into_a_busy_folder_is_refused(call):
    Path("out").mkdir()
    with sole_use(Path("out")):
        assert "Another run is writing" in call(BOTH, 2)["error"]
    assert not list(Path("out").glob("*.nc"))
    assert call(BOTH)["grade"] == "sound"


def test_missed_test_rows_give_one_verdict_everywhere(call):
    rows = cubic(200, 1)
    rows.assign(y=rows["y"] + np.resize([-1, 1], 200)).to_csv("test.csv", index=False)
    result = call(f"{RUN} --models polynomial --test test.csv")
    assert (result["grade"], result["trusted"]) == ("caution", False)
    assert result["comparison"][0]["grade"] == "caution"
    assert any("too narrow" in warning for warning in result["warnings"])
    assert uqzoo.load("out/polynomial.nc").health.grade == "caution"
    assert call("predict out/polynomial.nc test.csv")["grade"] == "caution"
    assert set(pd.read_csv("predictions.csv")["grade"]) == {"caution"}


@pytest.mark.parametrize("short", [Linear, Polynomial])
def test_only_a_model_that_could_win_is_continued(call, reports, monkeypatch, short):
    def plan(model, data, usual=Linear.plan):
        return replace(usual(model, data), draws=30) if type(model) is short else usual(model, data)

    monkeypatch.setattr(Linear, "plan", plan)
    result = call(
        "run data.csv --target y --features x --models linear,polynomial --seed 0 --method nuts"
    )
    [(fits, given)], loses = reports, short is Linear
    assert (result["best"], result["cut_short"]) == ("polynomial", ["linear"] * loses)
    assert any("'linear' was cut short" in note for note in given["notes"]) == loses
    assert (fits[short.__name__.lower()].posterior.memory["drawn"] == 4 * 30) == loses


def test_every_warning_has_a_finding_with_a_code(table, call):
    table.loc[7, "y"] += 400
    table.loc[3, "y"] = np.nan
    table[["x", "y"]].assign(id=range(60)).to_csv("data.csv", index=False)
    result = call(f"{RUN} --models linear --refits 0 --seed 0")
    found = {finding["code"]: finding for finding in result["findings"]}
    assert found["missing_targets_left_out"]["figures"] == {"target": "y", "rows": [5]}
    assert found["identifier_left_out"]["severity"] == "note"
    assert found["high_pareto_k"]["model"] == "linear"
    assert "--refits" in found["high_pareto_k"]["message"]
    assert sum(f["severity"] != "note" for f in result["findings"]) == len(result["warnings"])
    assert "high_pareto_k" in [
        f["code"] for f in call("predict out/linear.nc sites.csv")["findings"]
    ]
    assert call("run data.csv", 2)["findings"] == []
