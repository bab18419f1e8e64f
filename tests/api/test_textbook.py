"""What `build` returns works as a PyMC user expects, and comes back as a fit."""

import inspect

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pytensor.graph.traversal import ancestors
from scipy import stats

import uqzoo
from uqzoo.estimators import Regressor
from uqzoo.models import BNE, BNN, GP, MLE, DeepEnsemble, Linear, Polynomial

UNCOMPILED = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.uniform(0, 10, 40), "site": rng.choice(["a", "b"], 40)})
Y = 3 + X["x"] / 2 + 2 * (X["site"] == "b") + rng.normal(0, 0.5, 40)
NEW = pd.DataFrame({"site": ["b", "a", "b"], "x": [1.0, 5.0, 14.0]})


@pytest.fixture(scope="module")
def exact():
    return Linear().fit(X, Y, method="exact", seed=0, chains=2)


@pytest.fixture(scope="module")
def sampled():
    """The fit, with the program and the trace that passed through `pm.sample`."""
    seen = {}

    def sample(*arguments, original=pm.sample, **options):
        seen.update(program=options["model"], trace=original(*arguments, **options))
        return seen["trace"]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pm, "sample", sample)
        return Linear().fit(X, Y, sampler="pymc", seed=0), seen["program"], seen["trace"]


def assert_draws_follow(draws, predictive):
    """The draws are chains x draws x rows, and nearly independent."""
    pit = predictive.cdf(draws.values.reshape(-1, draws.shape[-1]))
    assert stats.kstest(pit, "uniform").pvalue.min() > 1e-3


def test_pymcs_sampler_finds_the_exact_posterior(sampled, exact, tmp_path):
    fit = sampled[0]
    assert fit.health.ok
    ours, theirs = fit.predict(NEW), exact.predict(NEW)
    np.testing.assert_allclose(ours.mean(), theirs.mean(), atol=0.02)
    np.testing.assert_allclose(ours.std(), theirs.std(), rtol=0.02)
    assert fit.loo().elpd == pytest.approx(exact.loo().elpd, abs=0.3)
    bridged = fit.evidence(method="bridge")
    assert bridged.log_evidence == pytest.approx(exact.evidence().log_evidence, abs=4 * bridged.se)
    assert fit.kfold(2).elpd == pytest.approx(exact.kfold(2).elpd, abs=1)
    fit.save(tmp_path / "fit.nc")
    loaded = uqzoo.load(tmp_path / "fit.nc")
    assert (loaded.settings.sampler, exact.settings.sampler) == ("pymc", "uqzoo")
    assert loaded.decompose(NEW).equals(fit.decompose(NEW))


def test_an_unchanged_program_comes_back_as_its_model(sampled):
    fit, _, trace = sampled
    back = uqzoo.from_pymc(Linear().build(X, Y), trace)
    assert back.model == Linear()
    np.testing.assert_allclose(back.predict(NEW).mean(), fit.predict(NEW).mean())
    with pytest.raises(uqzoo.InputError, match="not this model's"):
        uqzoo.from_pymc(Linear(shrink=True).build(X, Y), trace)


def test_arviz_scores_each_row(sampled):
    fit, program, trace = sampled
    scored = pm.compute_log_likelihood(trace.copy(), model=program, **UNCOMPILED)
    np.testing.assert_allclose(az.loo(scored).elpd_i, fit.loo().elpd_i, atol=0.03)


def test_other_rows_are_set_as_data(exact):
    with Linear().build(X, Y) as program:
        pm.set_data(program.data_for(NEW))
        drawn = pm.sample_posterior_predictive(exact.idata, random_seed=0, **UNCOMPILED)
    assert_draws_follow(drawn["posterior_predictive"]["y"], exact.predict(NEW))


def test_a_fit_inside_an_open_model_is_no_part_of_it(exact):
    with pm.Model(coords={"obs": range(3)}) as own:
        pm.Normal("level")
        fit = Linear().fit(X, Y, method="exact", seed=0, chains=2)
        uqzoo.answer(fit)
        pm.Normal("later")
    assert set(own.named_vars) == {"level", "later"}
    assert fit.summary().equals(exact.summary())


def test_a_gp_predicts_given_its_training_rows():
    model = GP(priors={"amplitude": 2, "lengthscale": 3, "noise_sd": 0.5, "intercept": 5})
    program = model.build(X, Y)
    with pytest.raises(uqzoo.InputError, match="conditional"):
        program.data_for(NEW)
    new = program.conditional("y_new", NEW)
    mean, covariance = (v.eval(mode="FAST_COMPILE") for v in new.owner.op.dist_params(new.owner))
    expected = model.fit(X, Y, seed=0).predict(NEW)
    np.testing.assert_allclose(mean, expected.mean(), rtol=1e-6)
    np.testing.assert_allclose(np.diag(covariance) ** 0.5, expected.std(), rtol=1e-6)


@pytest.mark.parametrize(
    "model", [Linear(), Polynomial(2), BNE(), BNN(hidden=3), GP(n_inducing=5, bounds=(0, None))]
)
def test_every_variable_reaches_y_so_that_an_intervention_counts(model):
    program = model.build(X, np.maximum(Y - 5, 0))
    beneath = set(ancestors([program["y"]]))
    assert set(program.free_RVs + program.deterministics) <= beneath


def test_an_intervention_sets_the_weights_in_the_users_units():
    program = pm.do(Linear().build(X, Y), {"w": np.array([1.0, 2.0, 10.0])})
    expected = 1 + 2 * X["x"] + 10 * (X["site"] == "b")
    np.testing.assert_allclose(program["f"].eval(mode="FAST_COMPILE"), expected)


def test_a_changed_program_comes_back():
    """Fixing the noise by `pm.do` gives the model that has it as an option."""
    prior = {"prior_cov": 25.0}
    known = Linear(**prior, noise_sd=0.5).fit(X, Y, method="exact", seed=0)
    program = Linear(**prior, priors={"noise_sd": uqzoo.Prior("HalfNormal", sigma=1)}).build(X, Y)
    trace = az.from_dict({"posterior": {"w_raw": known.idata["posterior"]["w"].values / 5}})
    fit = uqzoo.from_pymc(pm.do(program, {"noise_sd": 0.5}), trace, seed=0)
    ours, theirs = fit.predict(program.data_for(NEW)), known.predict(NEW)
    np.testing.assert_allclose(ours.mean(), theirs.mean(), atol=0.03)
    np.testing.assert_allclose(ours.std(), theirs.std(), rtol=0.02)


def test_rounded_rows_are_drawn_as_they_were_recorded():
    model = Linear(transform="log", resolution=0.5, bounds=(0, 8), weight_column="n")
    program = model.build(X.assign(n=2), (2 * Y).round().clip(upper=16) / 2)
    y = np.exp(pm.draw(program["y"], 50, random_seed=0, mode="FAST_COMPILE"))
    assert set(y.round(6).ravel()) <= {0.125, *np.arange(1, 17) / 2}
    with pytest.raises(uqzoo.InputError, match="rounded or weighted"):
        uqzoo.from_pymc(pm.do(program, {"w_scale": 1.0}))


def test_a_level_that_the_program_lacks_is_refused():
    with pytest.raises(uqzoo.InputError, match="no effect for 1 of"):
        Linear(effects="site").build(X, Y).data_for({"x": [1, 2], "site": ["a", "c"]})


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Linear(), {"sampler": "pymc", "method": "exact"}, "Leave one of them out"),
        (MLE(), {"sampler": "pymc"}, "not sampled"),
        (DeepEnsemble(), {"sampler": "pymc"}, "not sampled"),
        (Linear(), {"sampler": "pymc3"}, "pymc"),
        ("auto", {"sampler": "pymc"}, "Leave sampler"),
    ],
    ids=repr,
)
def test_a_sampler_that_cannot_run_is_refused(model, options, message):
    with pytest.raises(uqzoo.InputError, match=message):
        Regressor(model, **options).fit(X, Y)


def test_the_estimators_take_every_option_of_fit():
    options = set(inspect.signature(uqzoo.Model.fit).parameters) - {"self", "X", "y", "seed"}
    assert options <= set(Regressor().get_params(deep=False))
