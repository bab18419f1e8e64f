"""A label means the same whatever its spelling or type."""

import pandas as pd
import pytest
from small_runs import EXACT, best_of, call, mean_at, predicted, run, saved, table_of

import uqzoo
from uqzoo.models import Linear

pytestmark = pytest.mark.usefixtures("bare_runs")


@pytest.mark.parametrize("labels", [("AA", "Aa", "aa"), ("mS", "MS", "other")])
def test_spellings_whose_targets_differ_are_levels_of_their_own(labels):
    said = run(table_of(dict(zip(labels, (55, 50, 45), strict=True))))
    assert predicted(g=labels) == pytest.approx([55, 50, 45], abs=4 / 30**0.5)
    assert "their rows differ" in said


def test_spellings_with_no_sign_of_differing_are_merged_aloud():
    table = table_of({"Steel": 5, "Alu": 0})
    pair = table[table["g"] == "Steel"][:20]
    # The rarer spelling's rows mirror others, so that they differ by nothing, not even by chance.
    mirrored = pair.assign(g="steel", y=2 * (pair["x"] + 5) - pair["y"])
    said = run(pd.concat([table, pair.assign(g="steel", y=pair["y"] + 1e-3), mirrored]))
    assert "read 'steel' as 'Steel'" in said


def test_classes_that_differ_only_in_case_are_told_apart_by_the_inputs():
    table = table_of({"AA": 2, "Aa": 1, "aa": 0})
    run(table, target="g", model="mle")
    assert saved("mle").classes == ("AA", "Aa", "aa")


def test_a_categoricals_levels_are_as_it_declares_them():
    table = table_of({"a": 0, "A": 0, "NA": 0}).astype({"g": "category"})
    assert set(best_of(table).X["g"]) == {"a", "A", "NA"}


@pytest.mark.parametrize(
    ("trained", "new"), [("01001", 1001), ("S3", "s3"), ("7", 7.0), ("New York", "new_york ")]
)
def test_a_level_is_known_in_any_spelling_or_type(trained, new):
    table = table_of({trained: 10, "b": 0, "c": 0})
    for fill_missing in (False, True):
        fit = Linear().fit(table[["x", "g"]], table["y"], fill_missing=fill_missing, **EXACT)
        assert mean_at(fit, g=[new]) == pytest.approx(mean_at(fit, g=[trained]))


def test_an_effects_level_is_known_in_any_spelling_or_type():
    table = table_of({"01001": 3, "S3": -3, "b": 0, "c": 1, "d": -1})
    fit = Linear(effects=["g"]).fit(table[["x", "g"]], table["y"], seed=0, progress=False)
    assert mean_at(fit, g=[1001, "s3"]) == pytest.approx(mean_at(fit, g=["01001", "S3"]))


@pytest.mark.parametrize(("levels", "new"), [(("Aa", "aa"), "AA"), (("1.1", "1.10"), 1.1)])
def test_a_label_that_could_be_two_levels_is_refused(levels, new):
    table = table_of(dict(zip(levels, (0, 5), strict=True)))
    fit = Linear().fit(table[["x", "g"]], table["y"], fill_missing=True, **EXACT)
    with pytest.raises(uqzoo.InputError, match="could be any of"):
        mean_at(fit, g=[new])


def test_sobol_forms_match_labels_and_refuse_unknown_ones():
    run(table_of({"Steel": 2, "Alu": 0}, noise=0.1))
    line = "sensitivity out/linear.nc --input x=normal(0,1) --input g="
    assert call(f"{line}steel|alu") == call(f"{line}Steel|Alu")
    call(f"{line}steel|brass", code=2)
    call(f"{line}steel|alu --input x=1", code=2)


@pytest.mark.parametrize(
    ("labels", "flags"),
    [(("1.1", "1.10", "2.1", "2.10"), ""), (("1.2", "1.20", "3", "4"), "--features x,g")],
)
def test_groups_are_labels_and_never_numbers(labels, flags):
    assert "grouped 4-fold" in run(table_of(dict.fromkeys(labels, 0)), f"--group g {flags}")


@pytest.mark.parametrize("order", [("placebo", "low", "high"), (10, 2, 1)])
def test_the_baseline_is_a_categoricals_first_level(order):
    table = table_of(dict(zip(order, (0, 1, 2), strict=True)))
    table["g"] = pd.Categorical(table["g"], order)
    for fit in (Linear().fit(table[["g"]], table["y"], **EXACT), best_of(table[["g", "y"]])):
        terms = fit.idata.posterior["term"].to_numpy().tolist()
        assert terms == ["intercept", f"g[{order[1]}]", f"g[{order[2]}]"]
