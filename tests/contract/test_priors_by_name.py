"""Priors for single elements, against densities by hand and against quadrature."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import uqzoo
from uqzoo import InputError, Prior, models
from uqzoo.contract.priors import element_names
from uqzoo.contract.spec import checked, prepared
from uqzoo.inference.density.graphs import evaluate
from uqzoo.inference.density.log_density import Density
from uqzoo.models import GP, Linear, Polynomial

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.normal(40, 5, 30), "income": RNG.normal(0, 2, 30)})
X["income"] += X["age"] / 2
Y = 0.1 * X["age"] + 0.05 * X["income"] + RNG.normal(size=30)
TARGETS = {
    "numbers": Y,
    "counts": RNG.poisson(3, 30),
    "two": np.resize(["a", "b"], 30),
    "three": np.resize(["a", "b", "c"], 30),
}
HEAVY = Prior("StudentT", nu=3, mu=0.4, sigma=0.05)


def prior_draws(model, y, name, size=600):
    program = model.build(X, y)
    return pm.draw(program[name], size, random_seed=0, mode="FAST_COMPILE")


def assert_follows(draws, distribution):
    assert stats.kstest(draws, distribution).pvalue > 1e-3


@pytest.mark.parametrize(
    ("kind", "options", "target", "name", "place", "other"),
    [
        (Linear, {}, "numbers", "w[income]", (2,), (1,)),
        (Linear, {"noise": "poisson"}, "counts", "w[intercept]", (0,), (2,)),
        (Linear, {}, "two", "w[age]", (1,), (2,)),
        (Linear, {}, "three", "w[age, b]", (1, 0), (1, 1)),
        (Polynomial, {"degree": 2}, "numbers", "w[age]", (1,), (5,)),
        (GP, {}, "numbers", "lengthscale[income]", (1,), (0,)),
    ],
    ids=["line", "counts", "two classes", "three classes", "polynomial", "gp"],
)
def test_one_element_takes_its_prior_and_another_keeps_its_own(
    kind, options, target, name, place, other
):
    parameter = name.partition("[")[0]
    named = kind(**options, priors={name: Prior("Uniform", lower=1, upper=3)})
    draws = prior_draws(named, TARGETS[target], parameter)
    assert_follows(draws[:, *place], stats.uniform(1, 2).cdf)
    default = prior_draws(kind(**options), TARGETS[target], parameter)
    assert_follows(draws[:, *other], default[:, *other])


def test_a_vector_of_mixed_families_has_their_densities_and_jacobians(fused):
    priors = {
        "lengthscale": Prior("Gamma", mu=pd.Series({"income": 2, "age": 4}), sigma=2),
        "lengthscale[income]": Prior("Uniform", lower=1, upper=3),
        "slope[age]": HEAVY,
        "slope": Prior("HalfNormal", sigma=2),
    }
    program = fused(GP(mean="linear", priors=priors), X, Y)
    density = Density(program)
    point = density.point({"lengthscale": [5.0, 1.5], "slope": [-0.2, 0.7]})[None]
    terms = program.logp([program["lengthscale"], program["slope"]], sum=False)
    expected = [
        stats.gamma(4).logpdf(5) + np.log(5) + np.log(0.25 * 0.75),
        stats.t(3).logpdf(-12) + stats.halfnorm(scale=2).logpdf(0.7) + np.log(0.7),
    ]
    np.testing.assert_allclose(np.ravel(density.at(terms, point)), expected)


@pytest.fixture(scope="module")
def fit():
    priors = {"w": Prior("Normal", mu=0, sigma=[5, 1, 1]), "w[income]": HEAVY}
    return Linear(noise_sd=1.0, priors=priors).fit(X, Y, seed=0)


def by_quadrature(rows):
    """The named weight's grid, its posterior there, and the log evidence."""
    grid, step = np.linspace(-2, 2, 2001, retstep=True)
    some = X.iloc[rows]
    covariance = 25 + np.outer(some["age"], some["age"]) + np.eye(len(some))
    residuals = Y.to_numpy()[rows] - np.outer(grid, some["income"])
    logs = stats.multivariate_normal(cov=covariance).logpdf(residuals)
    logs += stats.t(3, 0.4, 0.05).logpdf(grid)
    return grid, special.softmax(logs), special.logsumexp(logs) + np.log(step)


def test_the_posterior_and_the_evidence_are_those_of_quadrature(fit):
    grid, masses, log_evidence = by_quadrature(np.arange(30))
    summary = fit.summary().loc["w[income]"]
    assert abs(summary["mean"] - masses @ grid) < 4 * summary["mcse_mean"]
    assert list(fit.evidences) != ["exact"]
    assert abs(fit.evidence().log_evidence - log_evidence) < 4 * fit.evidence().se
    step = pd.DataFrame({"age": 40.0, "income": [20.0, 21.0]})
    assert abs(np.diff(fit.predict(step).mean()).item() - masses @ grid) < 8 * summary["mcse_mean"]
    with pytest.raises(InputError, match="no closed form"):
        fit.model.fit(X, Y, method="exact")


def test_a_prior_that_conflicts_with_the_rows_is_seen_to(fit):
    sensitivity = uqzoo.validation.prior_sensitivity.sensitivity(fit.posterior)
    assert sensitivity.loc["w[income]", "prior"] > 0.05


def test_a_saved_fit_keeps_the_prior_for_its_refits(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = uqzoo.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    assert f"'w[income]': {HEAVY!r}" in repr(loaded.model)
    for held, refit in uqzoo.validation.holdout.fold_fits(loaded.model_average, 2):
        grid, masses, _ = by_quadrature(np.setdiff1d(np.arange(30), held))
        draws = refit.only.draws["w"][:, 2]
        assert abs(draws.mean() - masses @ grid) < 4 * draws.std() / 200**0.5


@pytest.mark.parametrize(
    ("kind", "priors", "message"),
    [
        (Linear, {"w[incme]": HEAVY}, r"Did you mean 'w\[income\]'"),
        (GP, {"lengthscale[Age]": Prior("Exponential", lam=1)}, r"mean 'lengthscale\[age\]'"),
        (GP, {"lenghtscale[age]": Prior("Exponential", lam=1)}, "Did you mean 'lengthscale'"),
        (GP, {"lengthscale[age]": HEAVY}, "cannot be negative"),
        (GP, {"amplitude[age]": Prior("Exponential", lam=1)}, "one number"),
        (GP, {"lengthscale": 2, "lengthscale[age]": Prior("Exponential", lam=1)}, "is fixed"),
        (Linear, {"w[age]": 0.0}, "narrow prior"),
        (Linear, {"w[age]": Prior("Normal", mu=[0, 1], sigma=1)}, "not arrays"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_prior_that_cannot_be_used_says_why(kind, priors, message):
    with pytest.raises(InputError, match=message):
        kind(priors=priors).build(X, Y)


WALKED = {name: (getattr(models, name), {}) for name in dir(models) if name[0].isupper()} | {
    "effects": (Linear, {"effects": ["site"], "noise": "student"}),
    "extra zeros": (Linear, {"noise": "zero_inflated"}),
    "ordinal": (Linear, {"noise": "ordinal"}),
    "linear mean": (GP, {"mean": "linear", "effects": ["site"]}),
}


@pytest.mark.parametrize("case", WALKED)
def test_every_parameter_of_a_summary_takes_a_prior_or_says_why_not(case):
    kind, options = WALKED[case]
    inputs = X.assign(site=np.resize(list("pqrstu"), 30)) if options else X
    y = TARGETS["two" if kind.tasks == ("classification",) else "numbers"]
    y = TARGETS["counts"] if case in ("extra zeros", "ordinal") else y
    model = kind(**options)
    data = prepared(model, checked(model, inputs, y))
    program = model.program(data)
    hidden = uqzoo.contract.effects_and_imputation.planned(model, data).nuisance
    for variable in [*program.free_RVs, *program.deterministics]:
        if variable.name in hidden:
            continue
        axes = [program.coords[dim] for dim in program.named_vars_to_dims.get(variable.name, ())]
        name = f"{variable.name}[{element_names(axes)[-1]}]" if axes else variable.name
        try:
            own = kind(**options, priors={name: Prior("Uniform", lower=7, upper=7.01)})
            changed = own.program(prepared(own, checked(own, inputs, y)))
        except InputError as error:
            refusal = str(error)
        else:
            assert 7 <= np.ravel(evaluate([changed[variable.name]])[0])[-1] <= 7.01, name
            continue
        assert "has no parameter" not in refusal
