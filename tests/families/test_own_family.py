"""A family from outside the package, with no compiled score, does all that a built-in one does."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from laplace import Laplace
from pytensor.compile.mode import Mode
from scipy import special, stats

import uqzoo
from uqzoo import InputError
from uqzoo.contract.spec import checked, prepared
from uqzoo.families import FAMILIES, register
from uqzoo.families.student import Student
from uqzoo.models import BNE, BNN, GP, MLE, Linear, Polynomial
from uqzoo.posterior import prediction
from uqzoo.predictive.mixture import mix

SCALE = 0.5
ROWS = 300
rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.uniform(-2, 2, ROWS)})
Y = pd.Series(1 + 2 * X["x"] + rng.laplace(0, SCALE, ROWS), name="y")
NEW = pd.DataFrame({"x": [-1.0, 0.5, 6.0]})


@pytest.fixture(scope="module")
def fit():
    return Linear(noise="laplace").fit(X, Y, seed=0)


@pytest.fixture
def table_restored():
    before = dict(FAMILIES)
    yield
    FAMILIES.clear()
    FAMILIES.update(before)


def by_draw(fit, table):
    """SciPy's distribution of y, as rows x draws, from the trace alone."""
    posterior = fit.idata["posterior"]
    intercept, slope = posterior["w"].values.reshape(-1, 2).T
    scale = posterior["noise_scale"].values.ravel()
    return stats.laplace(intercept + slope * table[["x"]].to_numpy(), scale)


def test_it_finds_the_true_scale(fit):
    assert fit.health.ok
    scale = fit.idata["posterior"]["noise_scale"].values
    standard_error = SCALE / np.sqrt(ROWS)
    assert scale.mean() == pytest.approx(SCALE, abs=3 * standard_error)
    assert scale.std() == pytest.approx(standard_error, rel=0.2)


def test_predictions_are_the_mixture_of_scipys(fit):
    predictive = fit.predict(NEW)
    each = by_draw(fit, NEW)
    y = 1.2 + 2 * NEW[["x"]].to_numpy()
    np.testing.assert_allclose(predictive.cdf(y[:, 0]), each.cdf(y).mean(axis=1), atol=0.01)
    lower, upper = predictive.interval(0.9)
    mass = each.cdf(upper[:, None]) - each.cdf(lower[:, None])
    np.testing.assert_allclose(mass.mean(axis=1), 0.9, atol=0.005)


def test_loo_is_that_of_scipys_densities_and_beats_gaussian_noise(fit):
    terms = by_draw(fit, X).logpdf(Y.to_numpy()[:, None])
    unsmoothed = np.log(terms.shape[1]) - special.logsumexp(-terms, axis=1)
    assert fit.loo().elpd == pytest.approx(unsmoothed.sum(), abs=0.1)
    gaussian = Linear().fit(X, Y, method="exact", seed=0)
    assert uqzoo.compare({"gaussian": gaussian, "laplace": fit}).index[0] == "laplace"


def test_the_variance_splits_as_the_draws_do(fit):
    each = by_draw(fit, NEW)
    parts = fit.decompose(NEW)
    np.testing.assert_allclose(parts["aleatoric"], each.var().mean(axis=1), rtol=0.02)
    np.testing.assert_allclose(parts["epistemic"], each.mean().var(axis=1), rtol=0.15)


def test_the_entropy_splits_as_a_fine_grid_does(fit):
    draws = {name: values[:200] for name, values in fit.posterior.draws.items()}
    parts = fit.model.components(fit.data, draws, fit.data.schema.encode(NEW))
    found = mix(parts).entropy()
    for row, loc in enumerate(parts.loc):
        each = stats.laplace(loc, draws["noise_scale"])
        grid, step = np.linspace(loc.mean() - 12, loc.mean() + 12, 12_001, retstep=True)
        densities = each.pdf(grid[:, None])
        divergence = special.rel_entr(densities, densities.mean(axis=1, keepdims=True))
        assert found["aleatoric"][row] == pytest.approx(each.entropy().mean())
        assert found["epistemic"][row] == pytest.approx(divergence.mean(axis=1).sum() * step, 0.01)


def test_a_saved_fit_opens_without_pymc_once_the_family_is_registered(fit, tmp_path):
    script = """
import json, sys, uqzoo
try:
    uqzoo.load(sys.argv[1])
except uqzoo.InputError as error:
    refusal = str(error)
import laplace
means = uqzoo.load(sys.argv[1]).predict({"x": [-1.0, 0.5, 6.0]}).mean()
print(json.dumps([refusal, means.tolist(), "pymc" in sys.modules]))
"""
    fit.save(tmp_path / "fit.nc")
    command = [sys.executable, "-c", script, str(tmp_path / "fit.nc")]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    refusal, means, imported_pymc = json.loads(done.stdout)
    assert "'laplace' is not known" in refusal
    assert "uqzoo.families.register" in refusal
    np.testing.assert_allclose(means, fit.predict(NEW).mean())
    assert not imported_pymc


class Mismatched(Laplace):
    standard = stats.logistic()


@pytest.mark.usefixtures("table_restored")
def test_another_family_of_that_name_does_not_open_it(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    register(Mismatched())
    with pytest.raises(InputError, match="does not give the saved predictions"):
        uqzoo.load(tmp_path / "fit.nc")


def test_the_report_has_no_failed_plot(fit, tmp_path):
    html = uqzoo.report({"laplace": fit}, tmp_path / "report.html", progress=False).read_text()
    assert html.count("<img") > 5
    assert "could not be made" not in html


@pytest.mark.parametrize("with_terms", [False, True])
@pytest.mark.parametrize("model", [Polynomial(2), GP(n_inducing=5), BNN(hidden=3)], ids=repr)
def test_each_model_observes_y_through_it(model, with_terms):
    """The program's log likelihood is SciPy's, at the components' locations and scales."""
    table = X[:40]
    model = replace(model, noise="laplace")
    if with_terms:
        table = table.assign(site=np.arange(40) % 3, u=np.resize([np.nan, 1, 2, 4, 3], 40))
        model = replace(model, effects=["site"])
    data = prepared(model, checked(model, table, Y[:40], fill_missing=with_terms))
    program = model.program(data)
    jitter = np.random.default_rng(1)
    point = {k: v + 0.3 * jitter.normal(size=v.shape) for k, v in program.initial_point().items()}
    variables = program.unobserved_value_vars
    outputs = [program.logp(program.observed_RVs), *variables]
    options = {"inputs": program.value_vars, "mode": Mode("py", "None"), "accept_inplace": True}
    logp, *values = program.compile_fn(outputs, **options)(point)
    draws = {variable.name: value[None] for variable, value in zip(variables, values, strict=True)}
    assert ("gap_sd" in draws) == ("effect" in draws) == with_terms

    parts, terms = prediction.left_out(model, data, draws, np.arange(40))
    expected = stats.laplace.logpdf(data.y[:, None], parts.loc, parts.scale)
    np.testing.assert_allclose(terms, expected)
    assert logp == pytest.approx(expected.sum(), rel=1e-5)
    assert pm.draw(program["y"], random_seed=0, mode="FAST_COMPILE").shape == (40,)


def test_imputation_adds_its_variance_to_that_of_the_noise():
    parts = Laplace().components(np.zeros((1, 1)), {"noise_scale": np.array([SCALE])}, None)
    assert parts.widened(0.3).variances()[0] == pytest.approx(2 * SCALE**2 + 0.3)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Linear, {"censored_column": "c", "censoring": "left"}, "takes no censored_column"),
        (Linear, {"bounds": (0, None)}, "takes no bounds"),
        (GP, {"resolution": 1}, "takes no resolution"),
        (GP, {"noise_column": "error"}, "takes no noise_column"),
        (BNN, {"transform": "sqrt"}, "takes no sqrt transform"),
        (BNN, {"lumps": 2}, "need Gaussian noise"),
        (BNE, {}, "takes no noise='laplace'"),
        (MLE, {}, "takes no noise='laplace'"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(model, options, message):
    with pytest.raises(InputError, match=message):
        model(noise="laplace", **options)


@pytest.mark.usefixtures("table_restored")
@pytest.mark.parametrize(
    ("base", "declared", "message"),
    [
        (Laplace, {"name": "student"}, "built-in family"),
        (Laplace, {"options": ("bounds",)}, "cannot take bounds"),
        (Laplace, {"standard": stats.cauchy()}, "finite variance"),
        (Student, {"name": "mine"}, "would be computed as a built-in"),
    ],
)
def test_a_family_that_would_be_computed_wrongly_is_not_registered(base, declared, message):
    with pytest.raises(InputError, match=message):
        register(type("Mine", (base,), declared)())


@pytest.mark.usefixtures("table_restored")
def test_pymc_and_scipy_must_mean_the_same_distribution():
    register(Mismatched())
    with pytest.raises(InputError, match="different densities"):
        Linear(noise="laplace").build(X, Y)
