"""Design towards a goal, against the closed forms of a GP whose parameters are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from uqzoo import InputError
from uqzoo.models import GP

X = pd.DataFrame({"x": [0.0, 1.0, 2.5, 4.0, 6.5, 8.0, 10.0]})
GRID = pd.DataFrame({"x": np.linspace(0, 10, 101)})


@pytest.fixture(scope="module")
def fit():
    fixed = {"amplitude": 1.0, "lengthscale": 1.5, "noise_sd": 1e-3}
    return GP("rbf", "zero", priors=fixed).fit(X, np.sin(X["x"]), seed=0)


@pytest.mark.parametrize(("goal", "sign"), [("maximize", 1), ("minimize", -1)])
def test_the_first_gain_is_the_greatest_expected_improvement(fit, goal, sign):
    function = fit.predict(GRID, noise=False)
    gap, sd = sign * function.mean() - (sign * fit.y).max(), function.std()
    exact = gap * stats.norm.cdf(gap / sd) + sd * stats.norm.pdf(gap / sd)
    picks = fit.suggest(GRID, 3, goal=goal)
    error = 4 * sd[picks.index[0]] / np.sqrt(2000)
    assert picks["gain"].iloc[0] == pytest.approx(exact[picks.index[0]], abs=error)
    assert exact[picks.index[0]] > exact.max() - error
    assert picks["gain"].is_monotonic_decreasing
    assert np.diff(np.sort(picks["x"])).min() > 0.15  # a neighbour of a pick has little to add


def test_a_threshold_is_sought_where_the_function_may_cross_it(fit):
    picks = fit.suggest(GRID, 1, goal=-0.6)
    function = fit.predict(picks[["x"]], noise=False)
    assert (np.abs(function.mean() + 0.6) < 1.5 * function.std()).all()
    assert (np.abs(fit.suggest(GRID, 1, goal=0.9)["x"] - picks["x"].iloc[0]) > 1).all()


def test_a_goal_finds_its_few_hopeful_rows_among_many(fit):
    many = pd.DataFrame({"x": np.r_[np.random.default_rng(0).uniform(0, 2.5, 5000), 4.9]})
    assert list(fit.suggest(many, 1, goal="minimize").index) == [5000]


@pytest.mark.parametrize("goal", ["maximum", np.nan, True, [1]])
def test_a_goal_that_is_not_understood_is_refused(fit, goal):
    with pytest.raises(InputError, match="goal"):
        fit.suggest(GRID, 1, goal=goal)
