"""The contract, and the faults that users of similar tools report, for every model."""

import pickle
import subprocess
import sys
import warnings
from dataclasses import FrozenInstanceError, replace

import arviz as az
import numpy as np
import pandas as pd
import polars
import pymc as pm
import pytest
from arviz_stats.base import array_stats

import uqzoo
from uqzoo.base.arrays import thin
from uqzoo.inference.density.log_density import Density
from uqzoo.models import BNE, BNN, GP, MLE, Additive, Linear, Polynomial

ZOO = [Linear(), Polynomial(7), GP(), BNE(), BNN(), Additive(), MLE(basis="polynomial", degree=7)]
FLEXIBLE = ZOO[1:]
GRID = pd.DataFrame({"x": np.linspace(1, 9, 9)})


def every(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def brief(model, X, y, **settings):
    """A run far too short to converge, which must say so unless it has a closed form."""
    if isinstance(model, MLE):
        return model.fit(X, y, **{"seed": 0, **settings})
    with pytest.warns(uqzoo.TrustWarning):
        return model.fit(X, y, **{"seed": 0, "draws": 40, "tune": 40, "chains": 2, **settings})


def mixed_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a/b": rng.normal(size=150),
            "$x^$": rng.uniform(size=150) < 0.5,
            "site": rng.choice(["A", "B", "=1+1"], 150),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 150), "D"),
        }
    )
    return X, X["a/b"].to_numpy() + 2 * (X["site"] == "B").to_numpy() + rng.normal(0, 0.3, 150)


@every([model for model in ZOO if model != Additive()])  # its likelihood has no term for each row
def test_components_have_the_programs_likelihood(fitted, model):
    fit = fitted(model)
    if isinstance(model, GP):  # its terms are conditionals: p(y) / p(y without the row)
        draws = {name: values[:1] for name, values in fit.posterior.draws.items()}
        logps = []
        for data in (fit.data, fit.data.take(np.arange(1, 60))):
            density = Density(model.program(data))
            logps.append(density(density.points(draws)[0])[0])
        assert fit.idata["log_likelihood"]["y"][0, 0, 0] == pytest.approx(logps[0] - logps[1])
        return
    program = model.program(fit.data)
    point = Density(program).points(
        {name: values[:1] for name, values in fit.posterior.draws.items()}
    )[0]
    [expected] = Density(program).at([program.observedlogp], point[None])
    assert fit.idata["log_likelihood"]["y"][0, 0].sum() == pytest.approx(expected.item())


@every(ZOO[:-1])
def test_the_program_generates_data_on_the_targets_scale(sine, model):
    X, y = sine()
    program = model.build(X, 1000 + y)
    prior = pm.sample_prior_predictive(
        100, model=program, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"}
    )
    values = prior["prior_predictive"]["y"].values
    assert values.shape == (1, 100, 60)
    assert 0.1 < np.median(np.abs(values - 1000)) < 30


@every(ZOO)
def test_arviz_takes_the_fit_as_it_is(fitted, model):
    fit = fitted(model)
    with warnings.catch_warnings(record=True):  # its Pareto k warning; fit.health has the same
        theirs = az.loo(fit.idata)
    assert fit.loo().elpd == pytest.approx(theirs.elpd, abs=0.3 + 0.5 * fit.health.high_k)
    assert set(fit.summary().index) <= set(az.summary(fit.idata, kind="stats").index)
    assert fit.health.ok or isinstance(model, BNN)


@every(ZOO)
def test_density_cdf_quantiles_moments_and_draws_agree(fitted, model):
    predictive = fitted(model).predict({"x": [2.0, 9.5]})
    q = np.array([[1e-4], [0.3], [0.5], [0.99]])
    np.testing.assert_allclose(predictive.cdf(predictive.ppf(q)), q + np.zeros(2), rtol=1e-7)
    np.testing.assert_allclose(predictive.sf(predictive.ppf(q)), 1 - q + np.zeros(2), rtol=1e-7)
    y = predictive.median() + predictive.std() * np.sinh(np.linspace(-10, 10, 1001))[:, None]
    density = predictive.pdf(y)
    np.testing.assert_allclose(np.trapezoid(density, y, axis=0), 1, atol=1e-3)
    np.testing.assert_allclose(np.trapezoid(y * density, y, axis=0), predictive.mean(), atol=2e-3)
    spread = np.trapezoid((y - predictive.mean()) ** 2 * density, y, axis=0)
    np.testing.assert_allclose(spread, predictive.var(), rtol=0.01)
    entropy = -np.trapezoid(density * predictive.logpdf(y), y, axis=0)
    total = fitted(model).decompose({"x": [2.0, 9.5]}, measure="entropy")["total"]
    np.testing.assert_allclose(total, entropy, atol=1e-3)
    below = (predictive.rvs(10_000, seed=0) < predictive.ppf(0.3)).mean(axis=0)
    np.testing.assert_allclose(below, 0.3, atol=4 * np.sqrt(0.21 / 10_000))


@every(ZOO)
def test_joint_draws_have_the_means_spread(fitted, model):
    fit = fitted(model)
    draws, function = fit.function_draws(GRID, 2000, seed=0), fit.predict(GRID, noise=False)
    np.testing.assert_allclose(function.var(), fit.decompose(GRID)["epistemic"])
    np.testing.assert_allclose(draws.std(axis=0), function.std(), rtol=4 / np.sqrt(2 * 400))
    assert (np.abs(draws.mean(axis=0) - function.mean()) < 4 * function.std() / np.sqrt(400)).all()


@every(ZOO)
def test_suggestions_go_where_the_fit_is_unsure_or_hopeful(fitted, model):
    fit, rows = fitted(model), pd.DataFrame({"x": np.linspace(0, 10, 41)})
    draws = fit.function_draws(rows, 4000, seed=1)
    covariance, noise = np.cov(draws.T), fit.decompose(rows)["aleatoric"].values
    falls = (covariance**2).mean(axis=0) / (np.diag(covariance) + noise)
    picks = fit.suggest(rows, 3)
    assert picks.index.is_unique
    assert falls[picks.index[0]] > falls.max() / 2  # both sides are estimates from draws
    for goal, sign in (("maximize", 1), ("minimize", -1)):
        hopes = np.quantile(sign * draws, 0.95, axis=0)  # a flat line has hope at both its ends
        assert hopes[fit.suggest(rows, 1, goal=goal).index[0]] > np.median(hopes)


@every(ZOO)
def test_conformal_intervals_cover_new_rows(fitted, sine, model):
    X, y = sine(1000, seed=5)
    found = fitted(model).conformal(X, 0.8, folds=3)
    # Given 60 training rows, the coverage has the sd of a beta distribution.
    assert np.mean((found.lower <= y) & (y <= found.upper)) == pytest.approx(
        0.8, abs=3 * np.sqrt(0.16 / 60 + 0.16 / 1000)
    )


@every(ZOO)
def test_one_output_per_row_whatever_its_companions(fitted, sine, model):
    fit, X = fitted(model), sine(61, seed=1)[0]
    whole = fit.predict(X)
    for rows in (0, 1, 7, 60):
        part = fit.predict(X[:rows])
        np.testing.assert_allclose(part.mean(), whole.mean()[:rows], rtol=1e-9)
        np.testing.assert_allclose(part.interval(0.9)[1], whole.interval(0.9)[1][:rows], rtol=1e-9)
        assert fit.decompose(X[:rows]).sizes["obs"] == rows
    assert fit.decompose(X[:0], measure="entropy").sizes["obs"] == 0
    alone, among = fit.predict([3]), fit.predict([0, 3, 100])
    assert (alone.mean()[0], alone.std()[0]) == pytest.approx((among.mean()[1], among.std()[1]))
    chunked = fit.predict(X)
    chunked = replace(chunked, chunked=replace(chunked.chunked, size=10))
    np.testing.assert_allclose(
        chunked.logpdf(np.sin(X["x"])), whole.logpdf(np.sin(X["x"])), rtol=1e-9
    )


@every(ZOO)
def test_epistemic_uncertainty_grows_away_from_the_data_and_such_rows_are_flagged(fitted, model):
    parts = fitted(model).decompose([5, 12, 100])
    assert (np.diff(parts["epistemic"]) > 0).all()
    assert list(parts["outside"]) == [False, True, True]


@every([Linear(), Polynomial(2), GP(), BNE(), BNN(), MLE()])
def test_columns_are_matched_by_name(model, tmp_path):
    X, y = mixed_table()
    fit = brief(model, X, y)
    expected = fit.predict(X[:5]).mean()
    shuffled = X[X.columns[::-1]].assign(unused=np.nan)[:5]
    np.testing.assert_array_equal(fit.predict(shuffled).mean(), expected)
    np.testing.assert_array_equal(fit.predict(polars.from_pandas(X[:5])).mean(), expected)
    assert np.abs(expected - y[:5]).max() < 1.5
    pd.testing.assert_frame_equal(fit.X, X, check_dtype=False)
    with pytest.raises(uqzoo.InputError, match="no column 'site'"):
        fit.predict(X.drop(columns="site"))
    with pytest.raises(uqzoo.InputError, match="'site' has the level 'D'"):
        fit.predict(X.assign(site="D"))
    with pytest.raises(uqzoo.InputError, match="150 in 'a/b'"):
        fit.predict(X.assign(**{"a/b": np.inf}))
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(uqzoo.load(tmp_path / "fit.nc").predict(X[:5]).mean(), expected)


@every(ZOO)
def test_unusable_tables_are_refused_with_their_cause(sine, model):
    X, y = sine()
    words = X.astype(object).where(X.index.to_series() != 4, "n/a", axis=0)
    for table, target, message in [
        (X, y.where(y.index > 1), "2 in 'y'"),
        (X.where(X["x"] != X["x"].max(), np.inf), y, "1 in 'x'"),
        (X, 0 * y, "constant"),
        (X[:1], y[:1], "at least 3 rows"),
        (X, y[:59], "60 rows, but y has 59"),
        (X, y[::-1], "different orders"),
        (X, y[::-1].rename(None), "different orders"),
        (X[::-1], y.to_frame(), "different orders"),
        ({"a": X["x"], "b": X["x"][::-1]}, y.to_numpy(), "different orders"),
        (X.set_axis(X.index + 1), y.set_axis(y.index + 2), "lacks some of the labels"),
        ({"g": ["a", "b", np.nan] * 20}, y, "20 in 'g'"),
        (1e-170 * X, y, "other units"),
        (X.assign(y=y), y, "also a column"),
        (words, y, "'n/a' in the row at position 4"),
    ]:
        with pytest.raises(uqzoo.InputError, match=message):
            model.fit(table, target)


def test_dropping_rows_is_opt_in_and_reported(sine):
    X, y = sine()
    with pytest.warns(uqzoo.TrustWarning, match="Dropped 2 of 60"):
        fit = Linear().fit(X, y.where(y.index > 1), drop_missing=True, method="exact")
    np.testing.assert_array_equal(fit.y, y[2:])


@every(ZOO[:1] + ZOO[2:-1])
@pytest.mark.parametrize("case", ["constant input", "wide", "noise-free and repeated"])
def test_degenerate_tables_give_finite_results(model, case):
    rng = np.random.default_rng(0)
    x = np.repeat(np.linspace(0, 1, 10), 2)
    X, y = {
        "constant input": (np.column_stack([x, np.full(20, 0.1)]), rng.normal(size=20)),
        "wide": (rng.normal(size=(5, 8)), rng.normal(size=5)),
        "noise-free and repeated": (x, 2 * x),
    }[case]
    fit = brief(model, X, y)
    parts = fit.decompose(X)
    assert np.isfinite(fit.predict(X).logpdf(y)).all()
    assert (parts["aleatoric"] > 0).all()
    assert (parts["epistemic"] >= 0).all()
    if case == "noise-free and repeated" and isinstance(model, BNN):
        # A brief run may miss the line, and ten points allow a rare, distant mixture component.
        with pytest.warns(uqzoo.TrustWarning):
            np.testing.assert_allclose(model.fit(X, y, seed=0).predict(X).median(), y, atol=0.02)
    elif case == "noise-free and repeated":
        np.testing.assert_allclose(fit.predict(X).mean(), y, atol=0.02)


def variance_mcse(fit):
    """The Monte Carlo standard error of `fit.predict(GRID).var()`.

    That variance is a mean of one term for each draw that a prediction uses, and those draws are
    correlated within their chains.
    """
    draws = thin(fit.posterior.draws, fit.posterior.plan.predictive_draws)
    parts = fit.model.components(fit.data, draws, fit.data.schema.encode(GRID))
    means = parts.mean()
    terms = sum(parts.variances()) + (means - means.mean(axis=1, keepdims=True)) ** 2
    chains = fit.trace["posterior"].sizes["chain"]
    whole = terms.shape[1] // chains * chains
    return array_stats.mcse(terms[:, :whole].reshape(len(GRID), chains, -1), method="mean")


@every(ZOO)
def test_units_of_the_target_carry_through(fitted, sine, model):
    X, y = sine()
    plain, scaled = fitted(model), model.fit(X, 1000 * y + 1e6, seed=0)
    error = 4 * np.sqrt(2 / 200)  # of a variance, from the fewest draws that a prediction uses
    for measure, factor in (("variance", 1e6), ("entropy", 1)):
        before, after = (fit.decompose(GRID, measure=measure) for fit in (plain, scaled))
        assert after["epistemic"].mean() == pytest.approx(
            factor * before["epistemic"].mean(), rel=error
        )
    difference = scaled.predict(GRID).var() / 1e6 - plain.predict(GRID).var()
    mcse = np.hypot(variance_mcse(scaled) / 1e6, variance_mcse(plain))
    np.testing.assert_array_less(np.abs(difference), 4 * mcse)
    # An unstable variance must not pass on the strength of its own large error.
    # A network's variance is a mean over only eight modes, and its error is 4% to 12% by seed.
    most = 0.2 if isinstance(model, BNN) else 0.1
    np.testing.assert_array_less(mcse, most * plain.predict(GRID).var())
    shift = 60 * np.log(1000)
    assert scaled.loo().elpd == pytest.approx(plain.loo().elpd - shift, abs=1 + plain.health.high_k)
    before, after = plain.evidence(), scaled.evidence()
    if before.reliable and after.reliable:
        slack = 1e-5 + 4 * np.hypot(before.se, after.se)
        assert after.log_evidence == pytest.approx(before.log_evidence - shift, abs=slack)


@every(FLEXIBLE)
def test_more_rows_cut_the_epistemic_uncertainty_and_not_the_noise(sine, model):
    few, many = (brief(model, *sine(rows), draws=60).decompose(GRID).mean() for rows in (30, 300))
    assert many["epistemic"] < few["epistemic"] / 3
    assert many["aleatoric"] == pytest.approx(0.04, rel=4 * np.sqrt(2 / 300))


@every(ZOO)
def test_a_seed_settles_everything_on_any_number_of_cores(sine, model):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first = brief(model, *sine(30), seed=None, cores=2)
    second = brief(model, *sine(30), seed=first.settings.seed, cores=1)
    assert first.idata["posterior"].equals(second.idata["posterior"])
    assert (
        not first.idata["posterior"]
        .isel(chain=0, drop=True)
        .equals(first.idata["posterior"].isel(chain=1, drop=True))
    )
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
    assert first.health.ok == isinstance(model, MLE)
    assert not first.evidence().reliable or first.evidence().method == "exact"


def test_saved_fits_predict_the_same_in_a_new_process_without_pymc(fitted, tmp_path):
    for index, model in enumerate(ZOO):
        fitted(model).save(tmp_path / f"{index}.nc")
    script = (
        "import sys, numpy, uqzoo\n"
        f"fits = [uqzoo.load(f'{{i}}.nc') for i in range({len(ZOO)})]\n"
        "numpy.save('out', [fit.predict([1, 11]).ppf(0.9) for fit in fits])\n"
        "assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = [fitted(model).predict([1, 11]).ppf(0.9) for model in ZOO]
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)


@every(ZOO)
def test_arvizs_interval_setting_changes_nothing(fitted, model):
    fit = fitted(model)
    before = fit.summary()
    with az.rc_context({"stats.ci_prob": 0.5, "stats.ci_kind": "hdi"}):
        pd.testing.assert_frame_equal(fit.summary(), before)
    assert "eti90_lb" in before


@every(ZOO)
def test_specifications_are_immutable_values(model):
    assert pickle.loads(pickle.dumps(model)) == model
    with pytest.raises(FrozenInstanceError):
        model.transform = "log"
