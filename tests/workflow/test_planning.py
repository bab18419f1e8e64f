"""What each model gets: by the table's size, by a budget, and again from the record of a run."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo import InputError
from uqzoo.base.progress import SILENT
from uqzoo.cli import main
from uqzoo.models import Polynomial
from uqzoo.workflow import costs
from uqzoo.workflow.costs import Effort, Size
from uqzoo.workflow.planning import Planner
from uqzoo.workflow.result import ReportContents

MODELS = ["linear", "polynomial", "gp", "bne", "bnn"]
QUICK = {"target": "y", "models": ["linear", "polynomial"], "progress": False}


@pytest.fixture(autouse=True)
def steady_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(costs, "pace", lambda threads: 1 / threads)


def planner(rows, budget=None, logits=0, compiled=True):
    size = Size(rows, 8, logits, is_gaussian=not logits, has_terms=False, folds=0)
    return Planner(
        size=size,
        started=time.monotonic(),
        budget=budget,
        cores=2,
        in_full=False,
        writes=True,
        compiling={name: costs.compiling(name, False) for name in MODELS if not compiled},
    )


def curve(rows, bend=1.0):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, rows)
    return pd.DataFrame({"x": x, "y": x + bend * x**2 + rng.normal(0, 0.3, rows)})


@pytest.mark.parametrize("logits", [0, 3])
def test_without_a_budget_the_time_grows_gently_and_no_model_is_lost(logits):
    sizes = np.geomspace(1600, 2e6, 40).astype(int)
    outlooks = [planner(int(rows), logits=logits).outlook(MODELS) for rows in sizes]
    assert all(names == MODELS for names, _ in outlooks)
    steps = [later[1] / earlier[1] for earlier, later in pairwise(outlooks)]
    assert 0.7 < min(steps) < max(steps) < sizes[1] / sizes[0] * 1.25


@pytest.mark.parametrize("name", MODELS)
def test_a_small_table_gets_every_model_in_full(name):
    assert planner(2000).without_budget(name) == Effort()


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("rows", [100, 1000, 8000, 50_000, 1_000_000])
@pytest.mark.parametrize("budget", [10, 30, 120])
def test_what_is_planned_fits_the_budget(rows, budget, compiled):
    names, seconds = planner(rows, budget, compiled=compiled).outlook(MODELS)
    assert names[0] == "linear"
    assert seconds <= budget
    assert budget < 120 or "bnn" in names


def test_a_long_table_scores_its_network_on_rows_that_were_left_out():
    assert planner(50_000, 120).next(["bnn"]).max_rows == 46_000


def test_the_first_answer_is_the_lines_error_and_precedes_the_search_for_a_degree(capsys):
    table = curve(200)
    table.to_csv("data.csv", index=False)
    assert main(["run", "data.csv", "--target", "y", "--models", "linear,polynomial"]) == 0
    said = capsys.readouterr().out
    design = np.c_[np.ones(200), table["x"]]
    hat = design @ np.linalg.pinv(design)
    error = np.abs((table["y"] - hat @ table["y"]) / (1 - np.diag(hat))).mean()
    first = said.split("A first answer: linear is typically off by ")[1]
    assert float(first.split()[0]) == pytest.approx(error, rel=0.01)
    assert first.index("To come: polynomial") < first.index("The polynomial has degree 2")
    assert uqzoo.load("uqzoo-results/linear.nc").method == "exact"


def test_the_first_answer_does_not_wait_for_the_sampler_to_be_imported():
    script = "import sys, uqzoo.workflow.pipeline; print({'nutpie', 'arviz'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "set()", done.stderr


def test_a_budget_that_nothing_meets_gives_one_model_and_its_plan_repeats_the_run():
    with pytest.warns(uqzoo.TrustWarning):  # of the line's poor fit
        first = uqzoo.run(curve(200), **QUICK, budget=0.01, out="out")
    assert list(first.fits) == ["linear"]
    [cut] = [finding for finding in first.findings if finding.code == "cut_for_time"]
    assert "polynomial" in cut.message
    assert json.loads(Path("out/plan.json").read_text()) == first.plan
    with pytest.warns(uqzoo.TrustWarning):
        again = uqzoo.run(curve(200), **QUICK, plan="out/plan.json")
    assert again.plan == first.plan
    assert again.fits["linear"].posterior.trace.equals(first.fits["linear"].posterior.trace)


def test_a_model_that_overruns_is_given_up_and_is_no_failure(monkeypatch):
    def program(model, data):
        monkeypatch.setattr(time, "monotonic", lambda clock=time.monotonic: clock() + 1000)
        with SILENT.stage("a step of its sampler"):
            pytest.fail("The deadline was ignored.")

    monkeypatch.setattr(Polynomial, "program", program)
    with pytest.warns(uqzoo.TrustWarning):
        result = uqzoo.run(curve(200), **QUICK, budget=500)
    assert (list(result.fits), result.failures) == (["linear"], {})
    assert result.plan["models"]["polynomial"] is None
    assert {"cut_for_time", "over_budget"} <= {finding.code for finding in result.findings}


def test_a_straight_line_is_not_fitted_again_as_a_polynomial():
    result = uqzoo.run(curve(200, bend=0), target="y", method="exact", seed=0)
    assert "polynomial" not in result.fits
    assert "polynomial_is_linear" in {finding.code for finding in result.findings}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"budget": 0}, "positive number of seconds"),
        ({"budget": float("nan")}, "positive number of seconds"),
        ({"budget": "60"}, "positive number of seconds"),
        ({"budget": 5, "plan": {}}, "Leave out budget"),
        ({"plan": "absent.json"}, "not a readable plan"),
        ({"plan": {"seed": 0, "models": {"linear": {"rows": 3}}}}, "not a readable plan"),
        ({"plan": {"seed": 0, "models": {"gp": {}}}}, "has none of"),
    ],
)
def test_a_bad_budget_or_plan_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        uqzoo.run(curve(40), **QUICK, **options)


def test_a_plan_that_is_repeated_stays_in_its_folder_and_blames_no_skip_on_time(monkeypatch):
    monkeypatch.setattr(ReportContents, "write", lambda report, fits, path, *_: path.touch())
    options = {"target": "y", "method": "exact", "progress": False, "out": "out"}
    first = uqzoo.run(curve(200, bend=0), **options, budget=5000)
    Path("out/linear.nc").unlink()
    again = uqzoo.run(curve(200, bend=0), **options, plan="out/plan.json")
    assert json.loads(Path("out/plan.json").read_text()) == again.plan == first.plan
    assert "cut_for_time" not in {finding.code for finding in again.findings}


def test_after_a_failure_the_next_model_is_the_one_that_must_answer():
    hurried = planner(200, budget=0.01)
    hurried.next(["linear", "mle"])
    hurried.withdraw("linear")
    assert hurried.next(["mle"]) is not None


def test_a_run_in_full_is_not_told_to_run_in_full():
    whole = replace(planner(50_000), in_full=True)
    whole.next(["bnn"])
    assert whole.cuts() is None


def test_folds_that_overrun_are_given_up(monkeypatch):
    def prepare_again(model, data):
        monkeypatch.setattr(time, "monotonic", lambda clock=time.monotonic: clock() + 1000)
        return data.state

    monkeypatch.setattr(Polynomial, "prepare_again", prepare_again)
    with pytest.warns(uqzoo.TrustWarning):
        result = uqzoo.run(curve(200), **QUICK, budget=500, folds=3)
    assert (list(result.fits), result.failures) == (["linear"], {})


def test_a_score_that_there_was_no_time_to_repair_earns_no_weight(monkeypatch):
    plan = Polynomial.plan
    monkeypatch.setattr(
        Polynomial, "plan", lambda *given: replace(plan(*given), needs_folds="It is flexible")
    )
    efforts = {"linear": {}, "polynomial": {"may_repair": False}}
    with pytest.warns(uqzoo.TrustWarning):
        result = uqzoo.run(curve(200), **QUICK, plan={"seed": 0, "models": efforts})
    assert result.blend.weights["polynomial"] == 0
