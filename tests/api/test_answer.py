"""The first screen's figures and words."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import uqzoo
from uqzoo.findings.sampling import saved_sampling_problem
from uqzoo.models import MLE, Linear, Polynomial

EXACT = {"method": "exact", "seed": 0}


def table(rows=150, seed=0, slope=3.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["<dose>", "age", "idle"])
    return X, (10 + slope * X["<dose>"] + slope / 3 * X["age"] + rng.normal(size=rows)).rename(
        "yield"
    )


def test_the_figures_are_those_of_leaving_each_row_out():
    X, y = table()
    found = uqzoo.answer({"line": MLE().fit(X, y, seed=0)})
    misses = np.abs(y - cross_val_predict(LinearRegression(), X, y, cv=LeaveOneOut()))
    assert found.error == pytest.approx(misses.mean(), rel=0.01)
    assert found.baseline_error == pytest.approx(np.abs(y - (y.sum() - y) / 149).mean())
    assert found.coverage == pytest.approx(0.9, abs=4 * 0.3 / 150**0.5)
    assert found.reducible == pytest.approx(1 - (1 + 4 / 150) ** -0.5, abs=0.005)
    assert (found.model, found.gained, found.important) == ("line", True, [["<dose>"], ["age"]])
    assert str(found).startswith("Use line. It passed its checks.")
    assert "ELPD" not in str(found)
    assert "find a new input" in found.next_step


@pytest.mark.parametrize("seed", range(4))
def test_on_pure_noise_no_model_beats_the_average(seed):
    X, y = table(seed=seed, slope=0)
    found = uqzoo.answer([Linear().fit(X, y, **EXACT), Polynomial(2).fit(X, y, **EXACT)])
    assert str(found).startswith("No model clearly beats predicting the average.")
    assert not found.important
    assert "No input clearly helps." in found.sentences


def test_a_log_model_of_pure_noise_is_not_praised_for_being_a_median():
    X, y = table(400, slope=0)
    found = uqzoo.answer(Linear(transform="log").fit(X, np.exp(y), **EXACT))
    assert str(found).startswith("No model clearly beats predicting the median.")
    sizes = np.exp(y)
    medians = [sizes.drop(row).median() for row in sizes.index]
    assert found.baseline_error == pytest.approx(np.abs(sizes - medians).mean())


@pytest.mark.parametrize(("slope", "gained"), [(1.5, True), (0, False)])
def test_censored_rows_count_for_the_model_and_for_the_baseline(slope, gained):
    X, y = table(slope=slope)
    X["beyond"] = y > 9.5
    found = uqzoo.answer(
        Linear(censored_column="beyond", censoring="right").fit(X, y.clip(upper=9.5), seed=0)
    )
    assert found.gained == gained
    assert "the one that the model expects beyond it" in str(found)


def test_a_few_groups_show_a_gain_in_each_and_are_said_to_be_few():
    X, y = table()
    sites = np.repeat([0, 1, 2], [130, 10, 10])
    X.loc[sites == 1, "<dose>"] += 30
    y[sites == 1] += 90
    found = uqzoo.answer(MLE().fit(X, y, seed=0), groups=sites)
    assert (found.gained, found.important[0]) == (True, ["<dose>"])
    assert ["idle"] not in found.important
    assert "These figures rest on only 3 groups, so they are rough." in found.sentences


def test_more_rows_are_not_said_to_tell_the_effect_of_a_new_group():
    X, y = table(600)
    X["site"] = np.arange(600) % 40
    y += np.random.default_rng(1).normal(0, 3, 40)[X["site"]]
    fit = Linear(effects=["site"]).fit(X[X["site"] < 30], y[X["site"] < 30], seed=0)
    found = uqzoo.answer(fit, test=(X[X["site"] >= 30], y[X["site"] >= 30]))
    assert 0 < found.reducible < 0.05  # the mean of 30 sites adds about a thirtieth of the variance
    grouped = uqzoo.answer(fit, groups="site", folds=3)
    assert grouped.reducible == pytest.approx(found.reducible, abs=0.01)


def test_with_few_rows_the_next_step_is_to_measure_more():
    X, y = table(30)
    assert (
        "measure more rows"
        in uqzoo.answer(Polynomial(2).fit(X, y, **EXACT), test=table(seed=1)).next_step
    )


def test_classes_are_compared_with_the_commonest():
    X, y = table()
    kind = pd.Series(np.where(y > 12, "high", "low"), name="kind")
    found = uqzoo.answer(Linear().fit(X, kind, seed=0))
    assert found.baseline == "always answering low"
    assert found.baseline_error == pytest.approx(np.mean(y > 12))
    assert found.gained
    assert found.coverage is None


def test_a_caution_and_a_failure_come_first(altered):
    X, y = table()
    coded = Linear().fit(X, y, **EXACT)
    wide = uqzoo.answer(coded, test=(X, y + 2 * np.resize([1, -1], 150)))
    assert wide.sentences[0].startswith("Use Linear, with caution.")
    assert "too narrow" in wide.sentences[-1]
    stuck = replace(
        coded.convergence,
        r_hat=np.inf,
        sampling_findings=(saved_sampling_problem("It is stuck. Raise tune."),),
    )
    failed = uqzoo.answer(altered(coded, convergence=stuck, memory={}))
    assert (failed.model, failed.sentences) == (
        None,
        ["No model can be used: each failed its checks."],
    )


def test_a_notebook_shows_it_above_the_parameters():
    html = Linear().fit(*table(), **EXACT)._repr_html_()
    assert html.index("typically off by") < html.index("noise_sd")
    assert "&lt;dose&gt;" in html
    assert "<dose>" not in html
