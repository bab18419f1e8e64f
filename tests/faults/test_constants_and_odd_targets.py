"""Constant columns, and targets that look like something else."""

import numpy as np
import pandas as pd
import pytest
from small_runs import EXACT, ROWS, call, mean_at, predicted, run, saved, table_of

import uqzoo
from uqzoo.models import MLE, Linear

pytestmark = pytest.mark.usefixtures("bare_runs")


@pytest.mark.parametrize("model", [Linear(), MLE()])
@pytest.mark.parametrize("value", [5.0, "same"])
def test_a_constant_column_is_left_out(model, value):
    table = table_of({"a": 10})
    plain, fit = (
        model.fit(X, table["y"], **EXACT) for X in (table[["x"]], table[["x"]].assign(c=value))
    )
    pd.testing.assert_frame_equal(fit.summary(), plain.summary())
    with pytest.warns(uqzoo.TrustWarning, match="'c' was .* in every training row"):
        mean_at(fit, c=[6.0])


@pytest.mark.parametrize("model", [Linear(), MLE()])
def test_a_model_with_no_inputs_fits_the_mean(model):
    y = table_of({"a": 10})["y"]
    fit = model.fit(pd.DataFrame(index=y.index), y, **EXACT)
    assert fit.idata.posterior["term"].to_numpy().tolist() == ["intercept"]
    expected = fit.predict(pd.DataFrame(index=[0]), noise=False)
    assert expected.mean() == pytest.approx(y.mean())
    assert expected.std() == pytest.approx(y.sem(), rel=0.05)


def test_a_run_with_no_inputs_fits_the_mean():
    table = table_of({"a": 10})[["g", "y"]]
    run(table, model="linear,mle")
    assert predicted(g=["a"]) == pytest.approx(table["y"].mean(), abs=1e-4)
    assert mean_at(saved("mle"), g=["a"]) == pytest.approx(table["y"].mean())


def test_an_array_keeps_the_place_of_its_constant_column():
    table = table_of({"a": 10})
    X = np.column_stack([np.ones(ROWS), table["x"]])
    fit = MLE().fit(X, table["y"], **EXACT)
    expected = np.polyval(np.polyfit(table["x"], table["y"], 1), table["x"])
    np.testing.assert_allclose(fit.predict(X).mean(), expected)


def test_a_run_notes_a_constant_column_and_new_rows_that_change_it():
    table = table_of({"a": 10})
    assert "constant_left_out" in run(table)
    for label, changed in [("A", False), ("b", True)]:
        table.assign(g=label).to_csv("new.csv", index=False)
        said = call("predict out/linear.nc new.csv --out p.csv")
        assert ("constant_changed" in said) == changed


@pytest.mark.parametrize("word", ["ND", "not detected"])
def test_a_target_that_is_mostly_undetected_is_no_set_of_classes(word):
    table = table_of({"a": 0}).assign(y=np.resize([word] * 8 + ["0.5", "1.2"], ROWS))
    assert "write the limit" in run(table, model="mle", code=2)
    with pytest.raises(uqzoo.InputError, match="censored_column"):
        MLE().fit(table[["x"]], table["y"])


@pytest.mark.parametrize("values", [range(1, 9), range(10)])
def test_class_codes_get_a_hint_of_the_task(values):
    table = table_of({"a": 0}).assign(y=np.resize(values, ROWS))
    assert "--task classification" in run(table)
