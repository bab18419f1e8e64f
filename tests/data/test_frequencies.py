"""A row counts as often as its weight says: against the expanded table, and against statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import uqzoo
from uqzoo.contract.spec import checked, prepared
from uqzoo.data import frequencies
from uqzoo.models import BNE, BNN, GP, MLE, Linear, Polynomial
from uqzoo.models.linear.degrees import compare_degrees, score_degrees
from uqzoo.validation.calibration_tests import reliability_table
from uqzoo.validation.holdout import held_out

ROWS = 40
RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.uniform(0, 3, ROWS), "b": RNG.normal(size=ROWS)})
Y = np.exp(0.5 * X["a"].to_numpy() + RNG.normal(0, 0.4, ROWS))
TARGETS = {
    "gaussian": Y,
    "gamma": Y,
    "poisson": RNG.poisson(Y),
    "beta": Y / (1 + Y),
    "ordinal": np.digitize(Y, [1.5, 3]),
    "classes": np.where(Y > 2, "high", "low"),
}
WEIGHTS = np.resize([3, 1, 0, 5, 2], ROWS)
#: These add up to more rows than are scored, and depend on the inputs.
HEAVY = WEIGHTS * np.where(X["a"] > 2, 150, 20)
EXACT = {"method": "exact", "draws": 50, "seed": 0}


def expanded(inputs, y, weights=WEIGHTS):
    rows = np.repeat(np.arange(ROWS), weights)
    return inputs.iloc[rows].reset_index(drop=True), y[rows]


def both(model, y=Y, weights=WEIGHTS):
    """The fit with weights, and that of the expanded table."""
    weighted = replace(model, weight_column="n").fit(X.assign(n=weights), y, **EXACT)
    return weighted, model.fit(*expanded(X, y, weights), count_copies=True, **EXACT)


@pytest.fixture
def not_written_out(monkeypatch):
    """Takes a table that can still be expanded down the path of one that cannot."""
    monkeypatch.setattr(frequencies, "MOST_WRITTEN_OUT", 4000)


@pytest.mark.parametrize(
    "model",
    [Linear(effects=["site"]), Polynomial(2, noise="gamma"), GP(), BNN(), BNE()],
    ids=repr,
)
def test_what_is_learnt_is_that_of_the_expanded_table(model):
    inputs = X.assign(b=X["b"].mask(np.arange(ROWS) % 7 == 0), site=np.resize(list("pqrs"), ROWS))
    weighted = replace(model, weight_column="n")
    ours = prepared(weighted, checked(weighted, inputs.assign(n=WEIGHTS), Y, fill_missing=True))
    theirs = prepared(model, checked(model, *expanded(inputs, Y), False, True, True))
    np.testing.assert_array_equal(ours.z, theirs.z)
    np.testing.assert_equal(dict(ours.state), dict(theirs.state))


def test_every_score_is_that_of_the_expanded_table(tmp_path):
    ours, theirs = both(Linear())
    ours.save(tmp_path / "fit.nc")
    ours = uqzoo.load(tmp_path / "fit.nc")
    # These weights add up to the number of rows, so a length cannot tell the two tables apart.
    even, repeated = both(Linear(), weights=np.resize([2, 0], ROWS))
    sites = np.arange(ROWS) // 8
    pairs = [
        (ours.loo(), theirs.loo()),
        (ours.kfold(folds=3), theirs.kfold(folds=3)),
        (ours.kfold(groups=sites), theirs.kfold(groups=np.repeat(sites, WEIGHTS))),
        (even.kfold(groups=sites), repeated.kfold(groups=np.repeat(sites[::2], 2))),
    ]
    for found, expected in pairs:
        assert (found.elpd, found.se) == pytest.approx((expected.elpd, expected.se))
    np.testing.assert_allclose(ours.conformal(X).lower, theirs.conformal(X).lower)
    found = held_out(ours, test=(X.assign(n=WEIGHTS), Y))
    expected = held_out(theirs, test=expanded(X, Y))
    assert (found.total, found.se) == pytest.approx((expected.total, expected.se))
    with pytest.raises(uqzoo.InputError, match="88 and 40 rows"):
        uqzoo.compare({"weighted": ours, "plain": Linear().fit(X, Y, **EXACT)})


@pytest.mark.usefixtures("not_written_out")
@pytest.mark.parametrize("noise", TARGETS)
def test_weights_that_stay_on_their_rows_give_the_same_scales(noise):
    model = Linear() if noise == "classes" else Linear(noise=noise)
    ours = checked(replace(model, weight_column="n"), X.assign(n=HEAVY), TARGETS[noise])
    theirs = checked(model, *expanded(X, TARGETS[noise], HEAVY), count_copies=True)
    assert ours.total_weight == len(theirs) > len(ours)
    for name in ("centre", "scale", "y_centre", "y_scale"):
        np.testing.assert_allclose(getattr(ours.schema, name), getattr(theirs.schema, name))


@pytest.mark.usefixtures("not_written_out")
def test_and_the_same_posterior_evidence_and_scores():
    ours, theirs = both(Polynomial(2, transform="log"), weights=HEAVY)
    assert ours.evidence().log_evidence == pytest.approx(theirs.evidence().log_evidence)
    np.testing.assert_allclose(ours.predict(X).logpdf(Y), theirs.predict(X).logpdf(Y))
    model = Polynomial(transform="log", weight_column="n")
    degrees = compare_degrees(X.assign(n=HEAVY), Y, degrees=[2], model=model)
    plain = Polynomial(transform="log")
    exact = score_degrees(plain, checked(plain, *expanded(X, Y, HEAVY), count_copies=True), [2])
    pd.testing.assert_frame_equal(degrees, exact)
    for found, expected in (ours.loo(), theirs.loo()), (ours.kfold(folds=3), theirs.kfold(folds=3)):
        assert found.n_data_points == HEAVY.sum()
        assert abs(found.elpd - expected.elpd) < 3 * expected.subsampling_se
        assert found.se == pytest.approx(expected.se, rel=0.1)


@pytest.mark.parametrize("weights", [WEIGHTS, WEIGHTS * 200_000, WEIGHTS + 0.5], ids=np.max)
@pytest.mark.parametrize(
    ("target", "family"),
    [("gaussian", "Gaussian"), ("poisson", "Poisson"), ("classes", "Binomial")],
)
def test_maximum_likelihood_agrees_with_statsmodels(target, family, weights):
    model = MLE(noise="gaussian" if target == "classes" else target, weight_column="n")
    y = TARGETS[target]
    ours = model.fit(X.assign(n=weights), y, **EXACT).estimate
    y = (y == "low").astype(float) if target == "classes" else y
    family = getattr(sm.families, family)()
    theirs = sm.GLM(y, sm.add_constant(X), family, freq_weights=weights).fit(tol=1e-12)
    np.testing.assert_allclose(ours.params, theirs.params, rtol=1e-4)
    np.testing.assert_allclose(np.diag(ours.covariance) ** 0.5, theirs.bse, rtol=1e-4)
    assert ours.log_likelihood == pytest.approx(theirs.llf)


def test_fractions_are_fitted_but_not_scored():
    model = Linear(weight_column="n")
    halves = model.fit(pd.concat([X, X]).assign(n=0.5), np.r_[Y, Y], **EXACT)
    plain = Linear().fit(X, Y, **EXACT)
    np.testing.assert_allclose(halves.predict(X).logpdf(Y), plain.predict(X).logpdf(Y))
    assert halves.health.grade == "caution"
    with pytest.raises(uqzoo.InputError, match=r"whole weights, and 'n' has 0\.5"):
        halves.loo()
    with pytest.raises(uqzoo.InputError, match="BNE takes only whole weights"):
        BNE(weight_column="n").fit(X.assign(n=0.5), Y)


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_names_its_row(weight):
    weights = np.where(np.arange(ROWS) == 7, weight, WEIGHTS)
    with pytest.raises(uqzoo.InputError, match=f"'n' is {weight:g} in the row at position 7 "):
        Linear(weight_column="n").fit(X.assign(n=weights), Y)


def test_a_bad_target_names_the_row_as_given_unless_it_has_no_weight():
    counts = TARGETS["poisson"].astype(float)
    counts[[2, 8]] = np.nan, 0.5
    with pytest.raises(uqzoo.InputError, match="position 8 "):
        Linear(noise="poisson", weight_column="n").fit(X.assign(n=WEIGHTS), counts)


def test_a_run_counts_the_weights_of_its_table_and_needs_none_in_new_rows():
    table = X.assign(y=Y, n=WEIGHTS)
    options = {"target": "y", "models": ["linear"], "test": X.assign(y=Y + 0.1), **EXACT}
    ours = uqzoo.run(table, weight_column="n", **options)
    repeated = table.loc[table.index.repeat(WEIGHTS)].drop(columns="n")
    theirs = uqzoo.run(repeated, count_copies=True, **options)
    assert ours.comparison["elpd"].iloc[0] == pytest.approx(theirs.comparison["elpd"].iloc[0])
    np.testing.assert_allclose(ours.predict(X).mean(), theirs.predict(X).mean())


def test_rows_with_equal_inputs_are_not_sorted_into_tenths_by_their_outcomes():
    codes = np.repeat([1, 0], [40, 60])
    left_out = (40 - codes) / 99  # just either side of 0.4
    proba = np.column_stack([1 - left_out, left_out])
    table = reliability_table(proba, codes, ("no", "yes"), None, pd.DataFrame({"x": np.ones(100)}))
    np.testing.assert_allclose(table["observed"], table["predicted"])
