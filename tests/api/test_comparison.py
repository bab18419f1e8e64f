"""The comparison table."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import uqzoo
from uqzoo import InputError
from uqzoo.findings.sampling import saved_sampling_problem
from uqzoo.inference.convergence import Convergence
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.models import MLE, Linear, Polynomial
from uqzoo.validation.model_weights import is_tie, stacking

EXACT = {"method": "exact", "seed": 0}


@pytest.fixture(scope="module")
def fits(sine):
    fits = {f"degree {d}": Polynomial(d).fit(*sine(), **EXACT) for d in (1, 4, 6)}
    assert uqzoo.compare(fits, repair=True)["elpd_ok"].all()
    return fits


def test_the_table_agrees_with_arviz(fits):
    import arviz as az

    ours = uqzoo.compare(fits)
    theirs = az.compare({name: fit.loo() for name, fit in fits.items()}, round_to="none")
    assert list(ours.index) == list(theirs.index)
    for column in ("elpd", "se", "elpd_diff", "dse"):
        np.testing.assert_allclose(ours[column], theirs[column])
    np.testing.assert_allclose(ours["weight"], theirs["weight"], atol=2e-3)
    np.testing.assert_allclose(ours["probability"], softmax(ours["log_evidence"]))
    assert ours["log_bayes_factor"].max() == 0
    assert list(ours["tied"]) == [True, False, False]
    assert "'degree 6' predicts best, and its lead over 'degree 4'" in ours.attrs["verdict"]


@pytest.mark.parametrize("seed", range(10))
def test_stacking_reaches_the_optimum_despite_outliers(seed):
    rng = np.random.default_rng(seed)
    y = rng.standard_t(2, (int(10 ** rng.uniform(1, 4)), 1))
    y[0] = 300  # every density underflows here
    elpd = stats.norm.logpdf(y, rng.normal(0, 0.5, 6), rng.uniform(0.5, 3, 6))
    weights, density = stacking(elpd), softmax(elpd, axis=1)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    # At the optimum, moving weight towards any one model does not raise the score.
    assert (density / (density @ weights)[:, None]).mean(axis=0).max() < 1 + 1e-4


def test_one_model_entered_twice_is_a_tie(fits):
    table = uqzoo.compare([fits["degree 6"], fits["degree 1"], fits["degree 6"]])
    assert list(table.index) == ["Polynomial", "Polynomial 3", "Polynomial 2"]
    assert list(table["tied"]) == [True, True, False]
    assert table["weight"].sum() == pytest.approx(1)
    assert table["weight"].iloc[0] == table["weight"].iloc[1]
    assert "tie" in table.attrs["verdict"]


def test_other_rows_are_refused(sine, fits):
    X, y = sine()
    for other, message in [
        ((X[::-1], y[::-1]), "different orders"),
        ((X, y + 1e-3), "different targets"),
        ((X[1:], y[1:]), "60 and 59 rows"),
        ((X, y > 0), "differ in task"),
    ]:
        pair = {"a": fits["degree 1"], "b": MLE().fit(*other, seed=0)}
        for combine in (uqzoo.compare, uqzoo.blend):
            with pytest.raises(InputError, match=message):
                combine(pair)
    for wrong in ({}, "gp.nc", {"a": Linear()}):
        with pytest.raises(InputError, match="fit"):
            uqzoo.compare(wrong)


def test_rows_swapped_within_a_class_are_refused(sine):
    X, y = sine()
    order, high = np.arange(60), np.flatnonzero(y > 0)
    order[high] = high[::-1]
    pair = [MLE().fit(table, (y > 0).to_numpy(), seed=0) for table in (X, X.iloc[order])]
    with pytest.raises(InputError, match="different orders"):
        uqzoo.compare(pair)


def test_a_model_of_log_y_is_scored_on_y(sine):
    X, y = sine()
    y = 1000 * np.exp(y)
    pair = {"y": Linear().fit(X, y, **EXACT), "log": Linear(transform="log").fit(X, y, **EXACT)}
    table, inner = uqzoo.compare(pair), Linear().fit(X, np.log(y), **EXACT)
    shift = np.log(y).sum()
    assert table.loc["log", "elpd"] == pytest.approx(inner.loo().elpd - shift)
    assert table.loc["log", "log_evidence"] == pytest.approx(inner.evidence().log_evidence - shift)
    on_test = uqzoo.compare(pair, test=([1.0, 2.0], [900.0, -1.0]))
    assert list(on_test["elpd"] == -np.inf) == [False, True]
    assert "impossible" in on_test.loc["log", "notes"]


def test_an_unreliable_evidence_withholds_only_its_own_probability(altered, fits):
    shaky = altered(fits["degree 4"], evidences={"bridge": Evidence(9, 3, "bridge", False, "Few.")})
    table = uqzoo.compare({**fits, "degree 4": shaky})
    assert list(table["probability"].isna()) == [False, True, False]
    assert list(table["log_bayes_factor"].isna()) == [False, True, False]
    assert table["log_bayes_factor"].max() == 0
    assert table[["weight", "probability"]].sum().tolist() == pytest.approx([1, 1])
    assert any("leave out 'degree 4'" in note for note in table.attrs["notes"])
    with pytest.raises(InputError, match="at least two"):
        uqzoo.blend({"line": fits["degree 1"], "degree 4": shaky}, "probability")


def test_what_has_no_evidence_takes_no_probability(fits, fitted):
    table = uqzoo.compare({**fits, "mle": fitted(MLE()), "blend": uqzoo.blend(fits)})
    assert set(table.index[table["probability"].isna()]) == {"mle", "blend"}
    assert set(table.index[table["weight"].isna()]) == {"blend"}
    assert table[["probability", "weight"]].sum().tolist() == pytest.approx([1, 1])
    assert "optimistic" in table.loc["blend", "notes"]
    assert "'degree 6' predicts best" in table.attrs["verdict"]


def test_bad_sampling_shows_in_the_verdict(altered, fits):
    stuck = altered(
        fits["degree 6"],
        convergence=Convergence(sampling_findings=(saved_sampling_problem("Stuck."),)),
    )
    table = uqzoo.compare({"stuck": stuck, "line": fits["degree 1"]})
    assert not table.loc["stuck", ["sampling_ok", "elpd_ok"]].any()
    assert "Stuck." in table.loc["stuck", "notes"]
    assert "provisional" in table.attrs["verdict"]


def test_a_tie_goes_to_the_reliable_score_where_neither_model_is_sound(altered):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = rng.normal(x, np.exp(0.6 * x))  # a line with even noise is miscalibrated
    fit = Linear().fit(x, y, **EXACT)
    fit.loo(repair=True)
    stuck = altered(
        fit, convergence=Convergence(sampling_findings=(saved_sampling_problem("Stuck."),))
    )
    table = uqzoo.compare({"stuck": stuck, "line": fit})
    assert list(table["grade"]) == ["caution", "caution"]
    assert (table.index[0], table.attrs["best"]) == ("stuck", "line")
    assert "Use 'line', whose score is reliable" in table.attrs["verdict"]


def test_test_rows_are_scored_by_their_density(sine, fits):
    X, y = sine(25, seed=1)
    table = uqzoo.compare(fits, test=(X, y))
    for name, fit in fits.items():
        assert table.loc[name, "elpd"] == pytest.approx(fit.predict(X).logpdf(y).sum())


def test_groups_expose_a_model_that_only_knows_its_sites():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(8), 10)
    X = pd.DataFrame({"x": rng.normal(size=80), "site": [f"s{s}" for s in site]})
    y = X["x"] + rng.normal(size=8)[site] + rng.normal(0, 0.1, 80)
    pair = {"plain": Linear().fit(X[["x"]], y, **EXACT), "sites": Linear().fit(X, y, **EXACT)}
    assert not uqzoo.compare(pair).loc["plain", "tied"]
    table = uqzoo.compare(pair, groups="site")
    assert table.loc["plain", "tied"]
    assert set(table["scored_by"]) == {"grouped 8-fold"}


def test_one_wild_miss_by_the_worse_model_does_not_make_a_tie():
    rng = np.random.default_rng(0)
    level = rng.normal(0, 1, 2000)
    level -= level.mean()
    wild = np.r_[1e6, np.zeros(1999)]
    assert not is_tie(level + 0.3 + wild)
    assert not is_tie(-(level + 0.3 + wild))
    assert is_tie(level + wild)  # one row alone shows nothing
    assert is_tie(level + 0.3 - wild)  # nor is a model clearly better that makes such a miss
