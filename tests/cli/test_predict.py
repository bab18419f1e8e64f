"""`predict` and `suggest`, and the program's start."""

import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import uqzoo
from uqzoo.cli import application, main
from uqzoo.cli.flags import Reading
from uqzoo.data.rows import Data
from uqzoo.models import MLE, Linear, Polynomial
from uqzoo.posterior import posterior
from uqzoo.tables import ReadOptions
from uqzoo.workflow import demo_data, predictions

EXACT = {"method": "exact", "draws": 100, "seed": 0}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "x": rng.uniform(0, 10, 40),
            "site": np.resize(["north", "south"], 40),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 40), "D"),
        }
    )
    return X, pd.Series(np.exp(0.2 * X["x"] + rng.normal(0, 0.2, 40)), name="y")


@pytest.fixture(scope="module")
def line(rows):
    return Linear().fit(*rows, **EXACT)


def predict(fit, new, flags="", code=0):
    fit.save("fit.nc")
    new.to_csv("new.csv", index=False)
    out = "" if "--out" in flags else "--out out.parquet"
    assert main(f"predict fit.nc new.csv {out} {flags}".split()) == code
    return None if code else pd.read_parquet("out.parquet")


def test_predictions_match_the_closed_form():
    x, y, new = np.array([-1, -0.5, 0.2, 1]), np.array([-0.9, -0.4, -0.1, 0.3]), np.array([0.1, 3])
    fit = Linear(prior_mean=[0, 0], prior_cov=2, noise_sd=0.2).fit(x, y, **EXACT)
    found = predict(fit, pd.DataFrame({"x0": new}), "--level 0.8 --above -0.25")
    design, at = np.vander(x, 2), np.vander(new, 2)
    covariance = np.linalg.inv(np.eye(2) / 2 + design.T @ design / 0.04)
    doubt = np.einsum("ij,jk,ik->i", at, covariance, at)
    truth = stats.norm(at @ covariance @ design.T @ y / 0.04, np.sqrt(doubt + 0.04))
    expected = {
        "mean": truth.mean(),
        "sd": truth.std(),
        "lower": truth.ppf(0.1),
        "upper": truth.ppf(0.9),
        "p_above_-0.25": truth.sf(-0.25),
        "var_total": truth.var(),
        "var_aleatoric": 0.04,
        "var_epistemic": doubt,
        "outside": [False, True],
        "fit_ok": True,
        "grade": fit.health.grade,
    }
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected), rtol=1e-7)


@pytest.mark.parametrize("count", [0, 1, 23])
def test_chunks_keep_the_rows_in_order_and_are_built_once(line, rows, monkeypatch, count):
    new = rows[0][["day", "site", "x"]][:count].assign(id=[f"{i:03}" for i in range(count)])
    expected = line.predict(new).mean()
    built, original = [], posterior.distribution

    def counted(*arguments, **options):
        if not isinstance(arguments[4], Data):  # the training rows, whose LOO gives the grade
            built.append(len(arguments[4]))
        return original(*arguments, **options)

    monkeypatch.setattr(posterior, "distribution", counted)
    monkeypatch.setattr(posterior.Posterior, "chunk", 5)
    monkeypatch.setattr(predictions, "BLOCK_ROWS", 10)
    found = predict(line, new.assign(site=new["site"].str.upper()), "--keep id --above 3")
    assert list(found["id"]) == list(new["id"])
    np.testing.assert_allclose(found["mean"], expected, rtol=1e-12)
    assert sum(built) == count
    assert max(built) <= 5


def test_a_log_model_has_a_median_and_labelled_parts(rows):
    X, y = rows
    fit = Linear(transform="log").fit(X, y, **EXACT)
    found, p = predict(fit, X, "--above 3 --above -1 --conformal"), fit.predict(X)
    assert not {"mean", "sd", "var_total"} & set(found)
    np.testing.assert_allclose(
        found[["lower", "median", "upper"]].T, p.ppf([[0.05], [0.5], [0.95]])
    )
    np.testing.assert_allclose(found[["p_above_3", "p_above_-1"]].T, p.sf([[3], [-1]]))
    np.testing.assert_allclose(found["log_var_epistemic"], fit.decompose(X)["epistemic"])
    np.testing.assert_allclose(found["conformal_upper"], fit.conformal(X, 0.9).upper)


@pytest.mark.parametrize(("transform", "prefix"), [(None, "var"), ("log", "entropy")])
def test_a_blend_has_a_structural_part(line, rows, transform, prefix):
    X, y = rows
    other = Polynomial(degree=2, transform=transform).fit(X[["x"]], y, **EXACT)
    blend = uqzoo.blend([line, other], [1, 1])
    found = predict(blend, X[:3])
    np.testing.assert_allclose(found[f"{prefix}_structural"], blend.decompose(X[:3])["structural"])


def test_numbered_classes_keep_their_names(rows, monkeypatch, capsys):
    monkeypatch.setitem(vars(uqzoo), "report", lambda *_, **__: None)
    x = rows[0][["x"]]
    grade = np.digitize(x["x"] + np.random.default_rng(1).normal(0, 2, len(x)), [3, 7])
    x.assign(grade=grade).to_csv("data.csv", index=False)
    run = "run data.csv --target grade --models mle --refits 0 --out out"
    assert main(run.split()) == 0
    assert "pass --task classification" in capsys.readouterr().err
    assert main(f"{run} --task classification".split()) == 0
    fit = uqzoo.load("out/mle.nc")
    assert isinstance(fit.model, MLE)
    found, proba = predict(fit, x), fit.predict(x).proba()
    np.testing.assert_allclose(found[["p_0", "p_1", "p_2"]], proba)
    np.testing.assert_allclose(found["entropy_total"], stats.entropy(proba, axis=1))
    assert list(found["predicted"]) == list(proba.argmax(axis=1))
    predict(fit, x, "--above 1", code=2)


def test_new_files_are_read_by_the_training_rules(rows, monkeypatch):
    monkeypatch.setitem(vars(uqzoo), "report", lambda *_, **__: None)
    X, y = rows
    X.assign(y=y).to_csv("data.csv", sep=";", decimal=",", date_format="%d/%m/%Y", index=False)
    assert (
        main(["run", "data.csv", "--target", "y", "--models", "linear", "--method", "exact"]) == 0
    )
    fit = uqzoo.load("uqzoo-results/linear.nc")
    found = predict(fit, pd.DataFrame({"X ": [2.5], "Site": ["North"], "day": ["01/02/2024"]}))
    clean = pd.DataFrame({"x": [2.5], "site": ["north"], "day": [pd.Timestamp("2024-02-01")]})
    np.testing.assert_allclose(found["mean"], fit.predict(clean).mean())


def test_an_unhealthy_fit_says_so_in_the_file(rows, capsys):
    with pytest.warns(uqzoo.TrustWarning):
        fit = Linear().fit(*rows, draws=20, tune=5, chains=2, seed=0)
    assert not predict(fit, rows[0], "--quiet")["fit_ok"].any()
    assert "fit.nc is graded unusable" in capsys.readouterr().err


def test_a_bad_row_leaves_the_earlier_output_whole(line, rows, capsys, monkeypatch):
    monkeypatch.setattr(predictions, "BLOCK_ROWS", 10)
    X = rows[0]
    before = predict(line, X)
    holed = X.assign(x=X["x"].mask(X.index == 35))
    cases = [
        (holed, "", "--drop-missing"),
        (X.assign(site=X["site"].mask(X.index == 35, "east")), "", "'site' has the level 'east'"),
        (X.drop(columns="x"), "", "no column 'x'"),
        (X, "--level 90", "between 0 and 1"),
        (X.assign(mean=1), "--keep mean", "two columns named 'mean'"),
        (X, "--out new.csv", "would be lost"),
    ]
    for new, flags, words in cases:
        capsys.readouterr()
        predict(line, new, flags, code=2)
        [error] = capsys.readouterr().err.splitlines()
        assert words in error
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), before)
    assert len(predict(line, holed, "--drop-missing")) == 39
    assert "Left out 1 of the 40 rows of new.csv" in capsys.readouterr().err


def test_suggestions_name_their_rows_in_the_file(line, rows, capsys):
    X = rows[0]
    line.save("fit.nc")
    X.assign(tag=[f"t{i}" for i in X.index]).to_csv("new.csv", index=False)
    assert (
        main(["suggest", "fit.nc", "new.csv", "-n3", "--keep=tag", "--out=next.csv", "--json"]) == 0
    )
    found, expected = json.loads(capsys.readouterr().out)["suggestions"], line.suggest(X, 3)
    assert [(row["row"], row["tag"]) for row in found] == [(i + 2, f"t{i}") for i in expected.index]
    np.testing.assert_allclose(pd.read_csv("next.csv")["gain"], expected["gain"])


def test_help_and_version_load_no_heavy_library():
    script = (
        "import sys; from uqzoo.cli import main; main(['--version']); main([]);"
        "main(['run', '-h']);"
        "assert not {'pymc', 'matplotlib', 'pandas', 'numpy', 'distributed'} & set(sys.modules)"
    )
    said = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert said.stdout.startswith(f"uqzoo {uqzoo.__version__}\n")
    module = subprocess.run([sys.executable, "-m", "uqzoo", "run"], capture_output=True)
    assert module.returncode == 2


def test_every_flag_is_documented():
    from typer.main import get_command

    commands = get_command(application()).commands.values()
    assert [p.opts for c in commands for p in c.params if not p.help] == []
    assert {f.name for f in fields(ReadOptions)} <= {f.name for f in fields(Reading)}


def test_the_demo_truth_is_the_one_it_states():
    frame, truth = demo_data.ensemble_rows(20_000, np.random.default_rng(0))
    x = frame["x"]
    sd = 0.15 + 0.5 / (1 + np.exp(-2 * x))
    gamma = 3 + np.sqrt(3) * (frame["y"] - np.sin(1.5 * x) - x / 2) / sd
    assert stats.kstest(gamma, stats.gamma(3).cdf).pvalue > 1e-4
    assert truth == pytest.approx((2 * np.log(gamma) - gamma - np.log(2 * sd / np.sqrt(3))).sum())


def test_the_header_is_the_row_with_the_targets_name_or_the_inputs(call):
    rows = "".join(f"{i * 7 % 10}.5,{i * 7 % 10 + i % 3}\n" for i in range(20))
    Path("data.csv").write_text("Smith, Jones\nOslo, Norway\nx,y\n" + rows)
    assert call("run data.csv --target y --models mle --refits 0 --out out")["rows"] == 20
    call("predict out/mle.nc data.csv --out new.csv")
    assert len(pd.read_csv("new.csv")) == 20
