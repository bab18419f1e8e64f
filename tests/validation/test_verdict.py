"""One grade, from the sampling, the score and held-out rows. Each case once passed as sound."""

import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from awkward import KINDS, trial
from scipy import stats

import uqzoo
from uqzoo.findings.sampling import saved_sampling_problem
from uqzoo.models import GP, Linear, Polynomial
from uqzoo.validation import held_out
from uqzoo.validation.autocorrelation import wandering


def exact(X, y, model=None):
    return (model or Linear()).fit(X, y, method="exact", seed=0)


def line(rows, seed=0, sd=0.5):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(0, 10, rows)})
    return X, X["x"].to_numpy() + rng.normal(0, sd, rows)


@pytest.fixture(scope="module")
def awkward():
    seeds, models = range(2), ["linear", "polynomial"]
    return pd.concat([trial(kind, seed, models) for kind in KINDS for seed in seeds])


def test_sound_fits_keep_their_word_on_awkward_tables(awkward):
    sound = awkward[awkward["grade"] == "sound"]
    assert len(sound) > len(awkward) / 2
    assert 0.86 < sound["coverage"].mean() < 0.95
    assert sound[sound["rows"] >= 100]["coverage"].min() > 0.8
    assert not sound["boasts"].any()


def test_errors_that_rows_share_in_secret_are_never_sound(awkward):
    shared = awkward[(awkward["kind"] == "shared errors") & awkward["recommended"]]
    assert shared["reason"].str.contains("correlated").all()


def test_clean_tables_are_sound():
    grades = [exact(*line(100, seed)).health.grade for seed in range(40)]
    assert grades.count("sound") >= 36


def test_a_fit_whose_sampling_failed_never_wins_and_gets_no_weight(fitted, altered):
    good = fitted(Polynomial(7))
    problem = "80% of the draws diverged."
    chains = replace(
        good.convergence, divergent=0.8, sampling_findings=(saved_sampling_problem(problem),)
    )
    fits = {"failed": altered(good, convergence=chains, memory={}), "line": fitted(Linear())}
    table = uqzoo.compare(fits)
    assert table["elpd"]["failed"] > table["elpd"]["line"] + 20
    assert list(table.index) == ["line", "failed"]
    assert table.attrs["best"] == "line"
    assert fits["failed"].health.grade == table["grade"]["failed"] == "unusable"
    assert table["weight"]["failed"] == uqzoo.blend(fits).weights["failed"] == 0
    assert np.isnan(table["probability"]["failed"])


def test_intervals_that_miss_the_test_rows_lower_the_grade():
    fit = exact(*line(200))
    assert uqzoo.compare([fit], test=line(200, 1)).attrs["grade"] == "sound"
    table = uqzoo.compare([fit], test=line(200, 1, sd=1.5))
    assert table.attrs["grade"] == "caution"
    assert "too narrow" in table.attrs["reasons"]["Linear"][0]


def test_a_slight_fault_on_many_rows_is_no_fault():
    table = uqzoo.compare([exact(*line(2000))], test=line(20_000, 1, sd=0.52))
    assert table.attrs["grade"] == "sound"


def test_groups_are_the_units_of_a_test_tables_errors():
    def sites(seed):
        X, y = line(600, seed, sd=0.3)
        return X, y + np.repeat(np.random.default_rng(seed + 9).normal(0, 1, 20), 30)

    fit, test, site = exact(*sites(0)), sites(1), np.repeat(np.arange(20), 30)
    totals = fit.predict(test[0]).logpdf(test[1]).reshape(20, 30).sum(axis=1)
    expected = np.sqrt(20) * totals.std(ddof=1)
    assert uqzoo.compare([fit], test=test, groups=site)["se"].item() == pytest.approx(expected)
    assert uqzoo.compare([fit], test=test)["se"].item() < expected / 3
    errors = [uqzoo.calibration(fit, test=test, groups=g).coverage["se"][0.5] for g in (None, site)]
    assert errors[1] > 2 * errors[0]


def test_no_stride_falls_in_with_alternating_rows():
    rng = np.random.default_rng(0)
    x, sd = rng.normal(size=(3999, 1)), np.resize([0.3, 3.0], 3999)
    rmse = uqzoo.calibration(exact(x, x[:, 0] + rng.normal(0, sd))).scores["rmse"]
    assert rmse == pytest.approx(np.sqrt(np.mean(sd**2)), rel=0.1)


@pytest.mark.parametrize("model", [Linear(), Polynomial(5), GP(), GP("rbf")], ids=repr)
def test_a_random_walk_is_not_taken_for_independent_rows(model):
    walk = np.random.default_rng(0).normal(size=160).cumsum()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", uqzoo.TrustWarning)
        method = "nuts" if isinstance(model, GP) else "exact"
        fit = model.fit(pd.DataFrame({"t": np.arange(160.0)}), walk, seed=0, method=method)
    assert fit.health.grade == "caution"
    assert any("correlated" in reason and "groups=" in reason for reason in fit.health.reasons)


def test_a_curve_with_independent_noise_is_not_taken_for_a_walk():
    rng, t = np.random.default_rng(0), np.arange(160.0)
    held, alarms = held_out(exact(t[:, None], rng.normal(size=160))), 0
    for period, sd in product((6, 9, 12, 20, 30, 50, 100), np.geomspace(0.01, 1, 20)):
        y = pd.Series(np.sin(2 * np.pi * t / period) + rng.normal(0, sd, 160))
        alarms += len(wandering(replace(held, y=y)))
    assert alarms <= stats.binom.isf(0.001, 140, 0.01)
    walks = (pd.Series(rng.normal(size=160).cumsum()) for _ in range(100))
    assert sum(len(wandering(replace(held, y=y))) for y in walks) > 80


def test_a_row_that_is_classified_with_certainty_raises_no_alarm():
    rng = np.random.default_rng(0)
    x = rng.choice([-4.0, 4.0], 80) + rng.normal(size=80)
    fit = Linear(prior_cov=25).fit(x[:, None], x > 0, seed=0)
    assert (fit.loo().pareto_k > 0.7).any()
    assert fit.health.loo_ok
    assert fit.health.grade == "sound"
