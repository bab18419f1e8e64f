"""What is done for labels, dates, groups and constants leaves other columns as they are."""

import warnings

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo.models import Linear

EXACT = {"method": "exact", "seed": 0, "draws": 100}


def run(table):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", uqzoo.TrustWarning)  # the tests read the result
        return uqzoo.run(table, target="y", models="linear", **EXACT)


def test_a_size_that_is_named_like_groups_keeps_its_curve():
    rng = np.random.default_rng(0)
    lot = 25 * rng.integers(4, 400, 1000)
    table = pd.DataFrame({"lot": lot, "x": rng.normal(size=1000)})
    result = run(table.assign(y=80 * np.log(lot) + table["x"] + rng.normal(0, 5, 1000)))
    assert result.columns.loc["lot", "role"] == "input"


def test_years_that_share_an_error_keep_their_trend():
    rng = np.random.default_rng(0)
    year = np.repeat(np.arange(20), 20)
    y = year + rng.normal(0, 3, 20)[year] + rng.normal(0, 1, 400)
    result = run(pd.DataFrame({"year": 2000 + year, "x": rng.normal(size=400), "y": y}))
    near, far = result.predict(pd.DataFrame({"year": [2020, 2030], "x": 0.0})).mean()
    slope_error = 3 / np.sqrt(20 * np.var(np.arange(20)))
    assert (far - near) / 10 == pytest.approx(1, abs=4 * slope_error)


@pytest.mark.parametrize(("name", "low"), [("foreign_born", 200), ("sales_to_date", 10_000)])
def test_a_word_of_dates_in_its_name_makes_no_amount_a_date(name, low):
    rng = np.random.default_rng(0)
    amount = rng.integers(low, 45_000, 60)
    result = run(pd.DataFrame({name: amount, "y": amount / 1000 + rng.normal(0, 0.1, 60)}))
    assert result.predict(pd.DataFrame({name: [500]})).mean() == pytest.approx(0.5, abs=0.3)


def test_a_new_section_is_not_taken_for_one_without_its_last_zero():
    X = pd.DataFrame({"section": pd.Categorical(["1.1", "1.2", "1.9"] * 10)})
    fit = Linear().fit(X, np.arange(30.0), fill_missing=True, **EXACT)
    with pytest.raises(uqzoo.InputError, match=r"'1\.10' .* could be '1\.1' or a new level"):
        fit.predict(pd.DataFrame({"section": ["1.10"]}))


def test_a_constant_column_stays_where_a_prior_or_an_array_counts_on_it(sine):
    X, y = sine()
    fit = Linear(prior_mean=[0, 0, 0]).fit(X.assign(c=1.0), y, **EXACT)
    assert fit.idata.posterior.sizes["term"] == 3
    both = np.c_[np.ones(len(X)), X]
    fit = Linear().fit(both, y, **EXACT)
    np.testing.assert_allclose(fit.predict(fit.X.to_numpy()).mean(), fit.predict(both).mean())


def test_whichever_line_a_run_recommends_has_the_coefficient_of_least_squares():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, 11))).add_prefix("x")
    y = 0.6 * X["x0"] + rng.normal(size=100)
    result = uqzoo.run(X.assign(y=y), target="y", models=["linear", "polynomial"], **EXACT)
    expected = np.linalg.lstsq(np.c_[np.ones(100), X], y)[0][1]
    for fit in result.fits.values():
        slope = fit.summary().loc["w[x0]"]
        assert slope["mean"] == pytest.approx(expected, abs=4 * slope["sd"] / np.sqrt(400))
