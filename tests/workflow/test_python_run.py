"""`uqzoo.run`: the command's run, from Python, on a path or a DataFrame."""

import inspect
import json
import os
import pickle
import re
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.main import get_command

import uqzoo
from uqzoo import InputError, SamplingError, TrustWarning
from uqzoo.cli import application, main
from uqzoo.models import Linear, Polynomial
from uqzoo.workflow.json_values import plain

EXACT = {"target": "y", "models": "linear", "method": "exact", "draws": 200, "seed": 0}
BOTH = EXACT | {"models": ["linear", "polynomial"]}

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def survey(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, rows).round(3)
    site = np.resize(["north", "south", "east"], rows)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D")
    y = (x**2 + (site == "north") + rng.normal(0, 0.3, rows)).round(4)
    return pd.DataFrame({"x": x, "site": site, "day": day, "y": y})


@pytest.fixture(scope="module")
def result():
    return uqzoo.run(survey(), **BOTH)


def test_its_keywords_and_defaults_are_the_commands_flags():
    flags = {item.name: item for item in get_command(application()).commands["run"].params}
    table, *keywords = inspect.signature(uqzoo.run).parameters.values()
    assert table.name == "table"
    assert all(keyword.kind == keyword.KEYWORD_ONLY for keyword in keywords)
    defaults = {keyword.name: keyword.default for keyword in keywords}
    assert defaults.keys() - flags.keys() == {"executor", "progress"}
    assert flags.keys() - defaults.keys() == {"data", "json", "quiet"}
    shared = defaults.keys() & flags.keys() - {"target", "out"}
    assert {n: defaults[n] for n in shared} == {n: flags[n].default for n in shared}
    assert (defaults["target"], defaults["out"]) == (None, None)
    headings = " ".join(re.findall(r"^[a-z_, ]+$", inspect.getdoc(uqzoo.run), re.M))
    assert defaults.keys() <= set(re.findall(r"\w+", headings))


def test_it_refuses_the_numbers_that_the_command_refuses():
    flags = get_command(application()).commands["run"].callback.__annotations__
    least = {name: getattr(flag.__metadata__[0], "min", None) for name, flag in flags.items()}
    least = {name: value for name, value in least.items() if value is not None}
    assert "draws" in least
    for name, value in least.items():
        with pytest.raises(InputError, match=f"{name} must be a whole number of {value} or more"):
            uqzoo.run(survey(), **EXACT | {name: value - 1})


def test_a_path_a_dataframe_and_the_command_give_the_same_run(capsys):
    table = survey().assign(id=range(60))
    table.loc[[3, 9], "x"] = np.nan
    table.loc[5, "y"] = np.nan
    table.loc[7, "site"] = " North"
    table.loc[8, "site"] = None
    table.to_csv("data.csv", index=False, date_format="%d/%m/%Y")
    line = "run data.csv --target y --models linear,polynomial --method laplace --seed 4"
    assert main([*line.split(), "--refits=0", "--json"]) == 0
    command = json.loads(capsys.readouterr().out)
    options = {"models": ["linear", "polynomial"], "method": "laplace", "seed": 4, "refits": 0}
    for source in ("data.csv", pd.read_csv("data.csv"), pl.read_csv("data.csv")):
        with pytest.warns(TrustWarning):
            found = uqzoo.run(source, target="y", **options)
        for name, figure in command["answer"].items():
            if name not in ("sentences", "next_step"):
                assert plain(getattr(found.answer, name)) == figure, name
        rows = plain(found.comparison.drop(columns="notes").to_dict("records"))
        assert list(found.comparison.index) == [row["model"] for row in command["comparison"]]
        for row, expected in zip(rows, command["comparison"], strict=True):
            assert row == {name: expected[name] for name in row}
        assert found.blend.weights.to_dict() == command["blend"]
        assert [f.code for f in found.findings] == [f["code"] for f in command["findings"]]
        assert list(found.columns.index) == ["y", "x", "site", "day"]


def test_it_prints_and_writes_nothing_and_leaves_the_frame_alone(capfd):
    table = survey().astype({"site": "category"}).set_axis(range(60, 0, -1))
    before = table.copy(deep=True)
    found = uqzoo.run(table, **EXACT | {"seed": None})
    assert tuple(capfd.readouterr()) == ("", "")
    assert os.listdir() == []
    pd.testing.assert_frame_equal(table, before)
    assert found.blend is None
    assert found.best.settings.seed == found.seed


@pytest.mark.usefixtures("no_prior_check")
def test_with_a_folder_it_writes_what_the_command_reuses(capsys):
    uqzoo.run(survey(), **BOTH, out="out")
    files = {"linear.nc", "polynomial.nc", "blend.nc", "comparison.csv", "report.html"}
    assert set(os.listdir("out")) == files
    survey().to_csv("data.csv", index=False)
    line = "run data.csv --target y --models linear --method exact --draws 200 --out out --json"
    assert main(line.split()) == 0
    assert json.loads(capsys.readouterr().out)["reused"] == ["linear"]


def test_the_result_predicts_by_the_training_rules(result):
    assert result.best is result.fits[result.answer.model] is result.fits["polynomial"]
    clean = pd.DataFrame({"x": [0.5], "site": ["north"], "day": [pd.Timestamp("2024-02-13")]})
    untidy = pd.DataFrame({"Day": ["13 Feb 2024"], "X ": ["0.5"], "site": ["NORTH "]})
    untidy.to_csv("new.csv", index=False)
    expected = result.best.predict(clean).mean()
    for new in (clean, untidy, pl.from_pandas(clean), "new.csv", Path("new.csv")):
        np.testing.assert_allclose(result.predict(new).mean(), expected)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(result)).predict(clean).mean(), expected)
    assert result.predict(clean[:0]).mean().shape == (0,)
    with pytest.raises(InputError, match="X has no column 'x'"):
        result.predict(clean.drop(columns="x"))


def test_the_result_shows_its_answer_escaped_and_writes_the_report():
    name = "<script>x</script>"
    found = uqzoo.run(survey().rename(columns={"y": name}), **BOTH | {"target": name})
    assert repr(found).startswith(found.answer.sentences[0])
    assert name in repr(found)
    page = found._repr_html_()
    assert "&lt;script&gt;x" in page
    assert "<script>" not in page
    assert "The polynomial has degree 2" in found.report("r.html").read_text()


@pytest.mark.usefixtures("no_prior_check")
def test_dtypes_are_respected():
    table = survey().assign(
        code=np.resize(["10", "20", "30", "40"], 60),
        level=pd.Categorical(np.resize([1, 2], 60)),
        flag=np.arange(60) % 5 == 0,
        whole=pd.array(np.arange(60) % 7, "Int64"),
        band=pd.cut(np.arange(60) % 11, 2),
        mixed=pd.Series(["b", "a", 2.5, "a", "b", "b", "b"] * 9, dtype=object)[:60],
    )
    schema = uqzoo.run(table, **EXACT).best.data.schema
    kinds = {column.name: column.kind for column in schema.columns}
    assert kinds == {
        **dict.fromkeys(["site", "code", "level", "band", "mixed"], "text"),
        **{"x": "number", "whole": "number", "day": "date", "flag": "boolean"},
    }


@pytest.mark.parametrize(
    ("index", "row"), [(range(60), 7), (range(100, 160), 107), ([f"r{i}" for i in range(60)], 7)]
)
def test_a_row_is_named_by_its_integer_index_or_else_its_position(index, row):
    table = survey().set_axis(index)
    stray = table.astype({"x": object})
    stray.iloc[7, 0] = "oops"
    with pytest.raises(InputError, match=f"Row {row} of column 'x'.*drop the row.*missing='oops'"):
        uqzoo.run(stray, **EXACT)
    counts = table.assign(y=np.where(np.arange(60) == 7, 2.5, np.arange(60) % 9))
    with pytest.raises(InputError, match=f"2.5 in row {row} "):
        uqzoo.run(counts, target="y", noise="poisson")


def test_warnings_carry_findings_and_point_at_the_caller():
    table = survey()
    table.loc[4, "y"] = np.nan
    with pytest.warns(TrustWarning) as caught:
        found = uqzoo.run(table, **EXACT | {"models": None})
    findings = [finding for each in caught for finding in each.message.findings]
    assert [finding.code for finding in findings[:4]] == [
        "missing_targets_left_out",
        *["model_skipped"] * 3,
    ]
    assert findings[0].figures == {"target": "y", "rows": [4]}
    assert all(finding in found.findings for finding in findings)
    assert {each.filename for each in caught} == {__file__}
    assert "method='exact'" in str(caught[1].message)


@pytest.mark.usefixtures("no_prior_check")
def test_options_take_pythons_values():
    table = survey().assign(y=lambda t: t["y"].clip(lower=0.5))
    table.to_csv("data.csv", sep=";", index=False)
    test = survey(20, 1).assign(y=lambda t: t["y"].clip(lower=0.5))
    options = {"target": "y", "models": "mle", "features": ["x", "site"], "seed": 0, "refits": 0}
    with warnings.catch_warnings(record=True):
        found = uqzoo.run(
            "data.csv", bounds=(0.5, None), skip_rows=[2], delimiter=";", test=test, **options
        )
    assert found.best.model.bounds == (0.5, None)
    assert len(found.best.y) == 59
    expected = found.best.predict(test).logpdf(test["y"]).sum()
    assert found.comparison["elpd"]["mle"] == pytest.approx(expected)


@pytest.mark.usefixtures("no_prior_check")
def test_an_executor_gives_the_same_numbers():
    alone = uqzoo.run(survey(), **BOTH, folds=3)
    with ThreadPoolExecutor(1) as executor:
        shared = uqzoo.run(survey(), **BOTH, folds=3, executor=executor)
    pd.testing.assert_frame_equal(shared.comparison, alone.comparison)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"delimiter": ";"}, "delimiter= is for reading a file"),
        ({"skip_rows": [2]}, "skip_rows= is for reading a file"),
        ({"target": None}, "Name the column to predict"),
        ({"target": "yy"}, "table has no column 'yy'. Did you mean 'y'"),
        ({"models": ["liner"]}, "models= has no model 'liner'"),
        ({"models": [Linear()]}, "models must be a name"),
        ({"method": "nut"}, "Did you mean 'nuts'"),
        ({"task": "regress"}, "Did you mean 'regression'"),
        ({"noise": "cauchy"}, "student"),
        ({"noise": 3}, "noise"),
        ({"transform": "exp"}, "sqrt"),
        ({"censoring": "up"}, "censoring"),
        ({"draws": 10.5}, "draws must be a whole number"),
        ({"seed": True}, "seed must be a whole number"),
        ({"log": "no"}, "log must be True or False"),
        ({"resolution": "1"}, "resolution must be a number"),
        ({"bounds": 0}, r"such as \(0, 100\)"),
        ({"places": "x"}, "places= needs a longitude"),
        ({"test": (survey(), 1)}, "test must be a pandas or Polars DataFrame"),
        ({"test": survey()}, "test holds the training rows"),
        ({"time": "day", "group": "site"}, "time= and group="),
        ({"executor": 4}, "executor must be"),
        ({"executor": ThreadPoolExecutor, "scheduler": "unused"}, "Leave one out"),
        ({"out": 3}, "out must be a path"),
    ],
)
def test_a_mistake_is_refused_in_pythons_words(options, words):
    with pytest.raises(InputError, match=words) as refusal:
        uqzoo.run(survey(), **EXACT | options)
    assert "--" not in str(refusal.value)


@pytest.mark.usefixtures("no_prior_check")
def test_one_failure_spares_the_other_models(monkeypatch):
    monkeypatch.setattr(Polynomial, "fit", lambda *_, **__: 1 / 0, raising=False)
    with pytest.warns(TrustWarning) as caught:
        found = uqzoo.run(survey(), **BOTH)
    assert caught[0].message.findings[0].code == "model_failed"
    assert (list(found.fits), list(found.failures)) == (["linear"], ["polynomial"])
    with pytest.warns(TrustWarning), pytest.raises(SamplingError, match="ZeroDivisionError"):
        uqzoo.run(survey(), **EXACT | {"models": "polynomial"})


def test_ctrl_c_stops_the_run_even_if_a_compiler_disguises_it(monkeypatch):
    def interrupt(*_, **__):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise RuntimeError("as a compiler reports it") from None

    monkeypatch.setattr(Polynomial, "fit", interrupt, raising=False)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            uqzoo.run(survey(), **BOTH)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert uqzoo.run(survey(), **EXACT).failures == {}
