"""Suggested rows against exact posterior updates, and against random rows."""

import numpy as np
import pandas as pd
import pytest

from uqzoo import InputError, blend
from uqzoo.models import MLE, Linear, Polynomial

BUMPS = Linear(basis="radial", n_centres=15, noise_sd=0.1, prior_cov=1.0)


def test_gains_are_the_exact_falls_in_variance(sine):
    X, y = sine(8)
    grid = np.linspace(0, 10, 41)
    model = Polynomial(3, prior_cov=1.0, noise_sd=0.5)
    chosen = model.fit(X, y, method="exact", seed=0).suggest(grid, 4)
    design = np.vander(grid, 4)

    def doubt(x):
        precision = np.vander(x, 4).T @ np.vander(x, 4) / 0.25 + np.eye(4)
        return np.trace(design @ np.linalg.solve(precision, design.T)) / 41

    # Gains are squared covariances of 2,000 draws, with a relative error of about √(8 / 2000).
    seen, error = X["x"].to_numpy(), 3 * np.sqrt(8 / 2000)
    assert chosen.attrs["epistemic"] == pytest.approx(doubt(seen), rel=error)
    for position, gain in chosen["gain"].items():
        falls = np.array([doubt(seen) - doubt(np.r_[seen, x]) for x in grid])
        assert gain == pytest.approx(falls[position], rel=error)
        assert falls[position] > (1 - error) * np.delete(falls, chosen.index).max()
        seen = np.r_[seen, grid[position]]


@pytest.mark.slow
def test_twenty_suggested_points_beat_twenty_random_ones():
    grid, ratios = np.linspace(0, 10, 200), []
    for seed in range(40):
        rng = np.random.default_rng(seed)

        def observe(x, rng=rng):
            return np.sin(2 * x) + rng.normal(0, 0.1, len(x))

        x = np.r_[0, 10, rng.uniform(0, 10, 6)]
        y = observe(x)
        fit = BUMPS.fit(x, y, method="exact", seed=seed)
        errors = []
        for more in (grid[fit.suggest(grid, 20).index], rng.choice(grid, 20, replace=False)):
            after = BUMPS.fit(np.r_[x, more], np.r_[y, observe(more)], method="exact", draws=10)
            errors.append(np.mean((after.predict(grid).mean() - np.sin(2 * grid)) ** 2))
        ratios.append(np.log(errors[0] / errors[1]))
    assert np.mean(ratios) < -2 * np.std(ratios) / np.sqrt(40)


def test_near_copies_are_not_picked_together():
    x = np.r_[0, np.linspace(4, 6, 20), 10]
    fit = BUMPS.fit(x, np.sin(x), method="exact", seed=0)
    candidates = np.r_[2 + np.arange(30) / 1e4, 8.2 + np.arange(10) / 1e4, 5]
    assert list(fit.suggest(candidates, 2)["x0"].round()) == [2, 8]


def test_classes_are_sought_near_the_boundary():
    rng = np.random.default_rng(0)
    x = rng.uniform(-10, 10, 300)
    fit = MLE().fit(x, x + rng.logistic(size=300) > 3, seed=0)
    grid = np.linspace(-10, 10, 81)
    chosen = fit.suggest(grid, 3)
    assert (np.abs(chosen["x0"] - 3) < 2.5).all()
    p = fit.function_draws(grid, 2000, seed=0)[..., 1]
    first = chosen.index[0]
    fall = 2 * np.mean(np.cov(p.T)[first] ** 2) / (p[:, first].mean() * (1 - p[:, first].mean()))
    assert chosen["gain"].iloc[0] == pytest.approx(fall, rel=1e-3)


def test_one_remote_row_is_found_among_very_many(fitted):
    x = np.random.default_rng(0).uniform(0, 10, 50_000)
    x[1234] = 40
    chosen = fitted(Linear(), method="exact").suggest(pd.DataFrame({"x": x, "gain": "mine"}), 2)
    assert chosen.index[0] == 1234
    assert list(chosen.columns) == ["x", "gain", "gain_"]
    assert chosen.attrs["considered"] < 1000


def test_a_log_transform_is_judged_on_the_log_scale(sine):
    X, y = sine()
    plain = MLE().fit(X, y, seed=0).suggest(X, 3)
    logged = MLE(transform="log").fit(X, np.exp(y), seed=0).suggest(X, 3)
    pd.testing.assert_frame_equal(plain, logged)
    assert logged.attrs["scale"] == "log"


@pytest.mark.parametrize("n", [0, 4, 1.5])
def test_n_must_fit_the_candidates(fitted, n):
    with pytest.raises(InputError, match="from 1 to 3"):
        fitted(Linear(), method="exact").suggest([1.0, 2.0, 3.0], n)


def test_a_blend_asks_where_its_members_disagree(sine):
    X, y = sine()
    X = X.assign(other=np.random.default_rng(0).normal(size=60))
    fits = {"flat": Polynomial(0), "curve": Polynomial(2)}
    fits = {name: model.fit(X, y, method="exact", seed=0) for name, model in fits.items()}
    candidates = np.array([[5.0, 0.0], [6.0, 0.0], [20.0, 0.0]])
    assert list(blend(fits, weights=[0.5, 0.5]).suggest(candidates).index) == [2]
