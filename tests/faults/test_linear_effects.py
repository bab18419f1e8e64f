"""Effects that go with the inputs are in the program, and strong effects sample soundly."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import uqzoo
from uqzoo.models import GP, Linear


def days(first, count, size, seed):
    """Within a day y has the slope 1 in x, and between days the slope 2."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(count), size)
    X = pd.DataFrame({"x": rng.normal(size=count)[day] + rng.normal(0, 0.5, len(day))})
    X["day"] = first + day
    y = X["x"] + X.groupby("day")["x"].transform("mean") + rng.normal(0, 0.3, count)[day]
    return X, y + rng.normal(0, 0.2, len(day))


@pytest.fixture(scope="module")
def line():
    return Linear(effects="day").fit(*days(0, 60, 20, seed=0), seed=0)


def test_the_groups_mean_is_a_term_of_the_program(line):
    X, y = days(0, 60, 20, seed=0)
    program = line.model.build(X, y)
    assert set(line.posterior.draws) <= set(program.named_vars)
    means = X.groupby("day").mean()["x"]
    between = sm.OLS(y.groupby(X["day"]).mean(), sm.add_constant(means)).fit()
    table = line.summary()
    total = table["mean"]["w[x]"] + table["mean"]["effect_slope[x by day]"]
    assert total == pytest.approx(between.params["x"], abs=0.15 * between.bse["x"])
    effects = line.effects().loc["day"].rename(int).sort_index()["mean"]
    assert np.polyfit(means, effects, 1)[0] == pytest.approx(1, abs=4 * between.bse["x"])
    assert line.health.ok


def test_new_groups_and_their_totals_are_covered(line):
    """Over 300 groups, and a spread that is learnt from 60, coverage has an error of 0.03."""
    new, truth = days(60, 300, 20, seed=1)
    predictive = line.predict(new)
    assert np.mean(np.abs(predictive.cdf(truth) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.07)
    totals = predictive.rvs(300, seed=0, joint=True).reshape(300, -1, 20).sum(axis=2)
    shares = np.mean(totals < truth.to_numpy().reshape(-1, 20).sum(axis=1), axis=0)
    assert np.mean(np.abs(shares - 0.5) < 0.45) == pytest.approx(0.9, abs=0.07)


def test_a_new_groups_row_is_the_same_alone_and_once_saved(line, tmp_path):
    new = days(60, 2, 20, seed=1)[0]
    line.save(tmp_path / "fit.nc")
    alone = uqzoo.load(tmp_path / "fit.nc").predict(new[:1]).interval(0.9)
    np.testing.assert_allclose(np.ravel(alone), np.array(line.predict(new).interval(0.9))[:, 0])


def test_effects_may_follow_an_input_that_the_prediction_ignores():
    """Only the site's mean of b matters. The exact GP integrates the rest of the effect out."""
    rng = np.random.default_rng(0)

    def sites(first, count):
        site = np.repeat(np.arange(count), 5)
        X = pd.DataFrame({"a": rng.normal(size=len(site)), "site": first + site})
        X["b"] = rng.normal(size=count)[site] + rng.normal(0, 0.3, len(site))
        f = X["a"] + 2 * X.groupby("site")["b"].transform("mean")
        return X, f + rng.normal(0, 0.3, count)[site] + rng.normal(0, 0.2, len(site))

    X, y = sites(0, 20)
    fixed = {"amplitude": 3.0, "lengthscale": [5.0, 1e3], "effect_sd": 0.3, "noise_sd": 0.2}
    fit = GP("rbf", "zero", effects="site", priors=fixed).fit(X, y, seed=0)
    new, truth = sites(20, 100)
    # The row's own b gives its site's mean to within 0.26, so the least error is 0.63.
    assert np.sqrt(np.mean((fit.predict(new).mean() - truth) ** 2)) < 0.8
    assert np.sqrt(np.mean((fit.predict(X).mean() - y) ** 2)) < 0.25


@pytest.mark.parametrize(
    ("levels", "noise", "options"), [(6, 0.3, {}), (6, 0.3, {"shrink": True}), (12, 0.001, {})]
)
def test_strong_effects_beside_small_noise_sample_soundly(levels, noise, options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=240), "site": np.arange(240) % levels})
    y = X["x"] + np.linspace(-10, 10, levels)[X["site"]] + rng.normal(0, noise, 240)
    fit = Linear(effects="site", **options).fit(X, y, seed=0)
    assert fit.health.ok
    reference = sm.OLS(y, pd.get_dummies(X, columns=["site"], dtype=float)).fit()
    slope = fit.summary().loc["w[x]"]
    assert slope["mean"] == pytest.approx(reference.params["x"], abs=0.15 * reference.bse["x"])
