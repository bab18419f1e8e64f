"""The first screen's figures and words."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import uqzoo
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
    assert "No input clearly matters." in found.sentences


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
        coded.convergence, r_hat=np.inf, sampling_problems=("It is stuck. Raise tune.",)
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
