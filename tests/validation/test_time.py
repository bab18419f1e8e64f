"""Scoring each stretch of time from its past."""

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo import InputError
from uqzoo.models import Linear
from uqzoo.validation import held_out

EXACT = {"method": "exact", "seed": 0}
GIVEN = Linear(prior_cov=4.0, noise_sd=0.5)


def walk(rows=60):
    """The rows are not in the order of their times."""
    rng = np.random.default_rng(0)
    y, order = rng.normal(0, 0.3, rows).cumsum(), rng.permutation(rows)
    return pd.DataFrame({"t": order * 1.0}), pd.Series(y[order], name="y")


def test_each_stretch_is_scored_by_a_fit_to_its_past():
    X, y = walk()
    result = GIVEN.fit(X, y, **EXACT).kfold(3, time="t")
    expected = pd.Series(np.nan, X.index)
    for start in (15, 30, 45):
        past, own = X["t"] < start, X["t"].between(start, start + 14)
        expected[own] = GIVEN.fit(X[past], y[past], **EXACT).predict(X[own]).logpdf(y[own])
    np.testing.assert_allclose(result.elpd_i, expected.dropna(), rtol=1e-6)
    assert result.elpd_i["obs"].values.tolist() == expected.dropna().index.tolist()
    assert result.se == pytest.approx(np.sqrt(3) * expected.groupby(X["t"] // 15).sum()[1:].std())
    assert "first 15 rows have no score" in result.note


def test_not_even_a_default_prior_knows_the_future(tmp_path):
    X, y = walk()
    fits = [Linear().fit(X, y + shift * (X["t"] >= 45), **EXACT) for shift in (0, 1000)]
    first, second = (fit.kfold(3, time="t").elpd_i.to_series()[X["t"] < 45] for fit in fits)
    np.testing.assert_allclose(first, second)
    fits[1].save(tmp_path / "fit.nc")
    loaded = uqzoo.load(tmp_path / "fit.nc")
    assert uqzoo.calibration(loaded, folds=3, time="t").scores.equals(
        uqzoo.calibration(fits[1], folds=3, time="t").scores
    )


def test_nor_does_the_scale_of_an_input(tmp_path):
    X, y = walk()
    X["square"] = X["t"] ** 2
    y += X["t"] / 10
    fit, past = (Linear().fit(X[X["t"] < end], y[X["t"] < end], **EXACT) for end in (60, 15))
    own = X["t"].between(15, 29)
    held, expected = held_out(fit, folds=3, time="t"), past.predict(X[own])
    fit.save(tmp_path / "fit.nc")
    for found in (held, held_out(uqzoo.load(tmp_path / "fit.nc"), folds=3, time="t")):
        first = found.take(np.flatnonzero(found.groups == 1))
        np.testing.assert_allclose(first.elpd, expected.logpdf(y[own]), rtol=1e-5)
        np.testing.assert_allclose(first.predictive.mean(), expected.mean(), rtol=1e-5)


def test_rows_of_one_date_stay_together_and_fits_are_compared_and_blended_so():
    X, y = walk()
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(X["t"] // 20, unit="D")
    fits = {"given": GIVEN.fit(X, y, **EXACT), "default": Linear().fit(X, y, **EXACT)}
    table = uqzoo.compare({**fits, "blend": uqzoo.blend(fits, time=days)}, time=days)
    assert (table["scored_by"] == "forward 2-fold").all()
    assert table["elpd"]["given"] == pytest.approx(fits["given"].kfold(2, time="t").elpd)
    assert table["elpd"]["blend"] >= table["elpd"].drop("blend").max() - 1e-6
    assert "later rows" in str(uqzoo.answer(fits, time=days))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time": "when"}, "no input 'when'"),
        ({"time": np.zeros(60)}, "none has a past"),
        ({"time": ["spring", "autumn"] * 30}, "no order"),
        ({"time": "t", "groups": "t"}, "only one"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(InputError, match=words):
        GIVEN.fit(*walk(), **EXACT).kfold(3, **options)
