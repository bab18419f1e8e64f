"""compare_degrees against statsmodels, SciPy's densities and refits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import uqzoo
from uqzoo.models import Linear, Polynomial


def cubic(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, rows)
    return x, 8 + x**3 - 2 * x + 0.5 * x**2 + rng.normal(0, 0.3, rows)


@pytest.mark.parametrize("seed", range(5))
def test_likelihood_rises_while_evidence_peaks_at_the_truth(seed):
    table = uqzoo.compare_degrees(*cubic(seed=seed))
    assert list(table.index) == list(range(10))
    assert (np.diff(table["log_likelihood"]) > 0).all()
    assert table.attrs["best"] == 3
    assert table["probability"].sum() == pytest.approx(1)
    assert table["elpd_ok"].all()


def test_likelihood_and_aic_are_those_of_statsmodels():
    x, y = cubic()
    row, reference = uqzoo.compare_degrees(x, y, [4]).loc[4], sm.OLS(y, np.vander(x, 5)).fit()
    assert row["log_likelihood"] == pytest.approx(reference.llf)
    assert row["aic"] == pytest.approx(reference.aic + 2)  # statsmodels does not count the noise


def test_known_noise_matches_the_joint_gaussian():
    x, y = cubic(20)
    error = np.linspace(0.1, 0.5, 20)
    model = Polynomial(prior_cov=4.0, noise_sd=0.3, noise_column="e")
    row = uqzoo.compare_degrees(pd.DataFrame({"x": x, "e": error}), y, [3], model=model).loc[3]
    powers, variance = np.vander(x, 4), 0.09 + error**2
    covariance = 4 * powers @ powers.T + np.diag(variance)
    whole = stats.multivariate_normal(cov=covariance).logpdf(y)
    rest = [
        stats.multivariate_normal(cov=covariance[np.ix_(keep, keep)]).logpdf(y[keep])
        for keep in ~np.eye(20, dtype=bool)
    ]
    assert row["log_evidence"] == pytest.approx(whole)
    assert row["elpd"] == pytest.approx(np.sum(whole - np.array(rest)))
    fitted = sm.WLS(y, powers, 1 / variance).fit().fittedvalues
    assert row["aic"] == pytest.approx(8 - 2 * stats.norm.logpdf(y, fitted, variance**0.5).sum())


@pytest.mark.parametrize("transform", [None, "log"])
def test_loo_equals_refits(transform):
    x, y = cubic(20)
    model = Polynomial(5, transform=transform, shrink=True)
    fit = model.fit(x, y, method="exact", seed=0)
    whole = model.closed_form(fit.data).log_evidence
    rest = [model.closed_form(fit.data.take(k)).log_evidence for k in ~np.eye(20, dtype=bool)]
    each = whole - np.array(rest) - (np.log(y) if transform else 0)
    row = uqzoo.compare_degrees(x, y, [5], model=model).loc[5]
    assert row["elpd"] == pytest.approx(each.sum())
    assert row["se"] == pytest.approx(np.sqrt(20 * each.var()))
    assert row["log_evidence"] == pytest.approx(fit.evidence().log_evidence)


def test_default_degrees_suit_the_table():
    rng = np.random.default_rng(0)

    def highest(X):
        return uqzoo.compare_degrees(X, rng.normal(size=len(X))).index.max()

    assert highest(rng.normal(size=6)) == 3
    assert highest(rng.normal(size=(100, 6))) == 3
    assert highest(rng.normal(size=(50, 80))) == 1
    assert highest(np.arange(60) % 3) == 2
    assert highest(pd.DataFrame({"site": list("abcd") * 10})) == 1


def test_a_curve_through_every_row_has_no_peak():
    x = np.linspace(0, 1, 12)
    table = uqzoo.compare_degrees(x, 2 * x, range(4))
    assert table["aic"].isna().tolist() == [False, True, True, True]
    assert table.attrs["best"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degrees": 3}, "range"),
        ({"degrees": [1.5]}, "whole numbers"),
        ({"model": Linear()}, "Polynomial"),
        ({"model": Polynomial(noise="student")}, "no closed form"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(uqzoo.InputError, match=message):
        uqzoo.compare_degrees(*cubic(), **options)
