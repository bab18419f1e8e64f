"""The contract of `test_zoo`, for the deep models of numbers.

Each model is fitted once, and the checks share that fit. Those that need further fits run for
`DeepEnsemble` alone, unless the environment has UQZOO_SLOW=1.
"""

import warnings

import numpy as np
import pytest
import test_zoo as zoo

from uqzoo import models
from uqzoo.models import BatchEnsemble, DeepEnsemble, DeepGP, DeepKernel, Dropout, PriorNetwork

slow = pytest.mark.slow
MODELS = [DeepEnsemble(), BatchEnsemble(), Dropout(), DeepKernel(), DeepGP()]
every = zoo.every(MODELS)
one_or_slow = zoo.every([MODELS[0], *(pytest.param(model, marks=slow) for model in MODELS[1:])])


def brief(model, X, y, **settings):
    """A short run, which may or may not warn: optima have no convergence to fail."""
    with warnings.catch_warnings(record=True):
        tune = None if "nuts" in model.methods else 32
        return model.fit(X, y, **{"seed": 0, "draws": 20, "tune": tune, "chains": 2, **settings})


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(zoo, "brief", brief)


@every
@pytest.mark.parametrize(
    "check",
    [
        zoo.test_components_have_the_programs_likelihood,
        zoo.test_density_cdf_quantiles_moments_and_draws_agree,
        zoo.test_joint_draws_have_the_means_spread,
        zoo.test_suggestions_go_where_the_fit_is_unsure_or_hopeful,
        zoo.test_epistemic_uncertainty_grows_away_from_the_data_and_such_rows_are_flagged,
    ],
)
def test_a_fit(fitted, model, check):
    check(fitted, model)


def test_no_model_goes_without_a_fit():
    """`PriorNetwork` takes only classes, so it is fitted in `test_deep`."""
    covered = {type(model) for model in zoo.ZOO + MODELS} | {PriorNetwork}
    assert covered == {getattr(models, name) for name in models.__all__}


@every
def test_a_fit_finds_the_sine_and_covers_new_rows(fitted, sine, model):
    X, y = sine(1000, seed=5)
    predictive = fitted(model).predict(X)
    assert np.std(predictive.mean() - np.sin(X["x"])) < 0.2  # the noise's sd
    lower, upper = predictive.interval(0.8)
    se = np.sqrt(0.16 / 60 + 0.16 / 1000)  # from the training rows and the new ones
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.8, abs=3 * se)


@every
def test_rows_and_tables(fitted, sine, model):
    zoo.test_one_output_per_row_whatever_its_companions(fitted, sine, model)
    zoo.test_unusable_tables_are_refused_with_their_cause(sine, model)
    zoo.test_specifications_are_immutable_values(model)


@one_or_slow
def test_refits_and_prior_draws(fitted, sine, model):
    zoo.test_conformal_intervals_cover_new_rows(fitted, sine, model)
    zoo.test_the_program_generates_data_on_the_targets_scale(sine, model)


def test_saved_fits(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(zoo, "ZOO", MODELS)
    zoo.test_saved_fits_predict_the_same_in_a_new_process_without_pymc(fitted, tmp_path)


@slow
@every
def test_columns(model, tmp_path):
    zoo.test_columns_are_matched_by_name(model, tmp_path)


@slow
@every
@pytest.mark.parametrize("case", ["constant input", "wide", "noise-free and repeated"])
def test_degenerate_tables(model, case, request):
    if model == Dropout() and case.startswith("noise-free"):
        reason = "its masks blur an exact line by more than the 1% that is asked"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    zoo.test_degenerate_tables_give_finite_results(model, case)


@slow
@every
def test_units_of_the_target_carry_through(fitted, sine, model):
    """Rounding sets the two runs on different paths, so they agree as two seeds would."""
    X, y = sine()
    plain, scaled = fitted(model).predict(zoo.GRID), model.fit(X, 1000 * y + 1e6, seed=0)
    after = scaled.predict(zoo.GRID)
    assert (np.abs((after.mean() - 1e6) / 1000 - plain.mean()) < plain.std() / 2).all()
    assert after.var().mean() / 1e6 == pytest.approx(plain.var().mean(), rel=4 * np.sqrt(2 / 200))


@one_or_slow
def test_a_seed_settles_everything_on_any_number_of_cores(sine, model):
    first = brief(model, *sine(30), seed=None, cores=2)
    second = brief(model, *sine(30), seed=first.settings.seed, cores=1)
    posterior = first.idata["posterior"]
    assert posterior.equals(second.idata["posterior"])
    assert not posterior.isel(chain=0, drop=True).equals(posterior.isel(chain=1, drop=True))
    assert not first.evidence().reliable


@slow
@every
def test_counts_with_missing_inputs(sine, model):
    X, _ = sine(150)
    rng = np.random.default_rng(0)
    X["days"], X["u"] = rng.uniform(1, 3, 150), np.where(X.index % 6, rng.normal(size=150), np.nan)
    counted = type(model)(noise="negative_binomial", exposure_column="days")
    fit = brief(counted, X, rng.poisson(X["days"] * np.exp(X["x"] / 4)), fill_missing=True)
    p = fit.predict({"x": [2.0, 8.0], "days": [2.0, 2.0], "u": [0.0, np.nan]})
    assert (np.abs(p.mean() - 2 * np.exp([0.5, 2])) < p.std()).all()
