"""A time that was cut short at zero tells nothing, and so changes nothing."""

import numpy as np
import pandas as pd
import pytest

from uqzoo.models import MLE, Linear

CUT = {"transform": "log", "censored_column": "cut", "censoring": "right"}


@pytest.fixture(scope="module")
def times():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=60), "cut": np.arange(60) % 4 == 0})
    y = np.exp(X["x"] + rng.normal(0, 0.5, 60))
    return X, y.mask(X.index.isin([0, 4]), 0.0)


def test_a_zero_limit_leaves_the_likelihoods_peak_where_it_was(times):
    X, y = times
    whole, rest = (MLE(**CUT).fit(X[rows], y[rows], seed=0) for rows in (y >= 0, y > 0))
    np.testing.assert_allclose(whole.estimate.params, rest.estimate.params, 1e-5)


def test_a_zero_limit_is_certain_under_a_posterior(times):
    fit = Linear(**CUT).fit(*times, seed=0)
    assert fit.health.ok
    np.testing.assert_allclose(fit.loo().elpd_i[[0, 4]], 0, atol=1e-9)
