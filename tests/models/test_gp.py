"""The GP against scikit-learn, PyMC's own GPs, brute force and closed forms."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import special, stats
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

import uqzoo
from uqzoo.families import categorical, dispatch
from uqzoo.models import GP
from uqzoo.models.gp import covariance, densities
from uqzoo.models.gp.kernels import NamedKernel
from uqzoo.models.gp.solvers import EXACT

FIXED = {"amplitude": 1.3, "lengthscale": [0.7, 2.0], "noise_sd": 0.2}
#: The search for a mode finds the period. The draws need only give its sd.
SHORT = {"seed": 0, "draws": 100}
ALL_KERNELS = NamedKernel("rbf+matern32+matern52+periodic+linear")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (20, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] / 3 + rng.normal(0, 0.2, 20), rng.uniform(-1, 5, (9, 2))


@pytest.fixture(scope="module")
def fixed(table):
    return GP(mean="zero", priors=FIXED).fit(*table[:2], seed=0)


def reference(X, y, noise=0.04):
    kernel = ConstantKernel(1.3**2) * Matern([0.7, 2.0], nu=2.5)
    return GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(X, y)


def test_fixed_hyperparameters_match_scikit_learn(table, fixed):
    X, y, new = table
    peer = reference(X, y)
    mean, sd = peer.predict(new, return_std=True)
    np.testing.assert_allclose(fixed.predict(new).mean(), mean, atol=1e-6)
    np.testing.assert_allclose(fixed.predict(new, noise=False).var(), sd**2, atol=1e-6)
    np.testing.assert_allclose(fixed.predict(new).var(), sd**2 + 0.04, atol=1e-6)
    assert fixed.evidence().log_evidence == pytest.approx(peer.log_marginal_likelihood(), abs=1e-6)
    information = fixed.decompose(new, measure="entropy")["epistemic"]
    np.testing.assert_allclose(information, 0.5 * np.log1p(sd**2 / 0.04), atol=1e-6)


def test_loo_equals_refits(table, fixed):
    X, y, _ = table
    refits = []
    for row in range(len(y)):
        mean, sd = reference(np.delete(X, row, 0), np.delete(y, row)).predict(X[[row]], True)
        refits.append(stats.norm.logpdf(y[row], mean[0], np.hypot(sd[0], 0.2)))
    np.testing.assert_allclose(fixed.loo().elpd_i, refits, atol=1e-6)
    assert fixed.health.ok
    assert fixed.health.loo_ok


def test_joint_draws_have_the_posterior_covariance(table, fixed):
    X, y, new = table
    expected = reference(X, y).predict(new, return_cov=True)[1]
    found = np.cov(fixed.function_draws(new, 20_000, seed=0).T)
    se = np.sqrt((np.outer(np.diag(expected), np.diag(expected)) + expected**2) / 20_000)
    assert (np.abs(found - expected) < 4.5 * se).all()


def test_known_errors_add_to_the_noise(table):
    X, y, new = table
    error = np.linspace(0.05, 0.6, len(y))
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "error": error})
    fit = GP(mean="zero", priors=FIXED, noise_column="error").fit(frame, y, seed=0)
    mean, sd = reference(X, y, 0.04 + error**2).predict(new, return_std=True)
    predictive = fit.predict(pd.DataFrame({"a": new[:, 0], "b": new[:, 1], "error": 0.5}))
    np.testing.assert_allclose(predictive.mean(), mean, atol=1e-6)
    np.testing.assert_allclose(predictive.var(), sd**2 + 0.04 + 0.25, atol=1e-6)


def test_fast_op_matches_pymc_marginal_in_value_and_gradient(table):
    X, y, _ = table
    theta = np.random.default_rng(1).uniform(0.6, 2, (5, 5))
    with pm.Model() as plain:
        free, sd = pm.Flat("theta", shape=(5, 5)), pm.Flat("sd")
        process = pm.gp.Marginal(cov_func=ALL_KERNELS.symbolic(free, 2))
        process.marginal_likelihood("y", X, y, sigma=sd, jitter=0)
    free, sd = plain.value_vars
    fast = EXACT.logp(free, y, sd**2 * np.ones(len(y)), ALL_KERNELS.kinds, X, np.ones(1))
    outputs = [[logp, *pytensor.grad(logp, [free, sd])] for logp in (plain.logp(), fast)]
    point = {"theta": theta, "sd": np.array(0.3)}
    theirs, ours = (
        plain.compile_fn(o, inputs=[free, sd], mode="FAST_COMPILE")(point) for o in outputs
    )
    theirs[1][-1, 1:] = 0  # the linear term's lengthscales are not parameters
    for expected, found in zip(theirs, ours, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


def dense_features(theta, X, inducing):
    own = covariance.between(ALL_KERNELS.kinds, theta, inducing, inducing)
    lower = np.linalg.cholesky(own + np.diag(densities.INDUCING_JITTER * np.diag(own)))
    return np.linalg.solve(lower, covariance.between(ALL_KERNELS.kinds, theta, inducing, X)).T


def assert_gradients(results, plain, arguments):
    assert results[0] == pytest.approx(plain(*arguments), abs=1e-8)
    for index, (argument, found) in enumerate(zip(arguments, results[1:], strict=True)):

        def vary(flat, index=index, shape=argument.shape):
            return plain(*arguments[:index], flat.reshape(shape), *arguments[index + 1 :])

        expected = approx_fprime(argument.ravel(), vary, 1e-7).reshape(argument.shape)
        if index == 0:
            expected[-1, 1:] = 0
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_sparse_density_matches_its_dense_form(table):
    X, y, inducing = table
    rng = np.random.default_rng(2)

    def plain(theta, residual, noise):
        explained = (features := dense_features(theta, X, inducing)) @ features.T
        missed = np.diag(covariance.between(ALL_KERNELS.kinds, theta, X, X) - explained)
        return stats.multivariate_normal.logpdf(residual, cov=explained + np.diag(missed + noise))

    arguments = rng.uniform(0.6, 2, (5, 5)), 4 * y, rng.uniform(0.1, 0.3, len(y))
    results = densities.sparse_logp(*arguments, ALL_KERNELS.kinds, X, inducing, np.ones(1))
    assert_gradients(results, plain, arguments)


@pytest.mark.parametrize("latents", [1, 3])
def test_class_density_matches_its_dense_form(table, latents):
    X, _, inducing = table
    rng = np.random.default_rng(3)
    labels = rng.integers(max(latents, 2), size=len(X))

    def plain(theta, raw, offset):
        logits = offset + dense_features(theta, X, inducing) @ raw
        logits = np.column_stack([np.zeros(len(X)), logits]) if latents == 1 else logits
        return special.log_softmax(logits, axis=1)[np.arange(len(X)), labels].sum()

    arguments = (
        rng.uniform(0.6, 2, (5, 5)),
        rng.normal(size=(9, latents)),
        rng.normal(size=(20, latents)),
    )
    code = dispatch.code_of(categorical.Classes(against_first=False).compiled_score(False))
    seam = np.ones(1), np.zeros((0, 0)), np.array([code]), np.outer(labels, np.ones(4))
    results = densities.latent_logp(*arguments, *seam, ALL_KERNELS.kinds, X, inducing)[:-2]
    assert_gradients(results, plain, arguments)


def test_sparse_form_is_exact_with_a_point_at_every_row(table, fixed):
    X, y, new = table
    sparse = GP(mean="zero", priors=FIXED, n_inducing=20).fit(X, y, seed=0)
    np.testing.assert_allclose(sparse.predict(new).mean(), fixed.predict(new).mean(), atol=1e-5)
    np.testing.assert_allclose(sparse.predict(new).std(), fixed.predict(new).std(), atol=1e-5)
    np.testing.assert_allclose(sparse.loo().elpd_i, fixed.loo().elpd_i, atol=1e-4)


def test_many_rows_switch_to_the_sparse_form_and_keep_their_doubt(sine):
    fit = GP(priors={"amplitude": 1, "lengthscale": 2, "noise_sd": 0.2, "intercept": 0}).fit(
        *sine(2000)
    )
    assert "sparse" in fit.health.notes[0]
    doubt = fit.decompose(pd.DataFrame({"x": [5, 11, 15, 1000]}))["epistemic"].values
    assert (np.diff(doubt) > 0).all()
    assert doubt[-1] == pytest.approx(1)


def test_own_kernel_matches_the_named_one(table, fixed):
    X, y, new = table
    own = GP(1.3**2 * pm.gp.cov.Matern52(2, ls=[0.7, 2.0]), "zero", priors={"noise_sd": 0.2})
    np.testing.assert_allclose(
        own.fit(X, y).predict(new).std(), fixed.predict(new).std(), atol=1e-6
    )


def test_own_kernel_with_priors_has_the_named_kernels_evidence(sine):
    def kernel(inputs):
        return pm.gp.cov.Matern52(inputs, ls=pm.LogNormal("length", 0.5, 0.5))

    X, y = sine(25)
    grid = np.linspace(-2, 3, 200)
    peers = [
        GaussianProcessRegressor(Matern(np.exp(t), nu=2.5), alpha=0.04, optimizer=None)
        for t in grid
    ]
    terms = [peer.fit(X, y).log_marginal_likelihood() for peer in peers] + stats.norm.logpdf(
        grid, 0.5, 0.5
    )
    fit = GP(kernel, "zero", priors={"noise_sd": 0.2}).fit(X, y, seed=0)
    evidence = fit.evidence()
    expected = special.logsumexp(terms) + np.log(grid[1] - grid[0])
    assert evidence.log_evidence == pytest.approx(expected, abs=4 * evidence.se)
    assert np.isfinite(fit.predict(X).logpdf(y)).all()


def test_periodic_kernel_finds_the_period_and_extrapolates_it():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 20, 60)
    fit = GP("periodic", "linear").fit(
        x, 0.3 * x + np.sin(2 * np.pi * x / 2.5) + rng.normal(0, 0.1, 60), **SHORT
    )
    period = fit.summary().loc["period[x0]"]
    assert period["mean"] == pytest.approx(2.5, abs=4 * period["sd"])
    new = np.linspace(25, 30, 11)
    function = fit.predict(new, noise=False)
    assert function.std().max() < 0.1
    assert (
        np.abs(function.mean() - 0.3 * new - np.sin(2 * np.pi * new / 2.5)) < 4 * function.std()
    ).all()


@pytest.mark.parametrize(
    ("harmonic", "priors"), [(2, {}), (5, {"period": uqzoo.Prior("LogNormal", mu=3.2, sigma=0.02)})]
)
def test_a_strong_harmonic_does_not_hide_the_period(harmonic, priors):
    x = np.arange(96.0)
    y = np.sin(2 * np.pi * x / 24) / 2 + np.sin(2 * np.pi * harmonic * x / 24)
    y = np.random.default_rng(0).normal(y, 0.15)
    period = GP("periodic", priors=priors).fit(x, y, **SHORT).summary().loc["period[x0]"]
    assert period["mean"] == pytest.approx(24, abs=4 * period["sd"])
    assert period["sd"] < 0.2


def test_own_kernel_may_not_take_the_means_names(sine):
    model = GP(lambda inputs: pm.gp.cov.ExpQuad(inputs, ls=pm.HalfNormal("intercept")), "zero")
    with pytest.raises(uqzoo.InputError, match="Rename"):
        model.build(*sine())


def test_classifier_tells_overlap_from_empty_space():
    rng = np.random.default_rng(0)
    labels = np.repeat(["left", "right"], 60)
    X = rng.normal(size=(120, 2)) + np.outer(np.where(labels == "left", -1, 1), [1, 0])
    fit = GP().fit(X, labels, seed=0)
    overlap, far = (fit.decompose([point]).isel(obs=0) for point in ([0, 0], [0, 25]))
    assert fit.health.ok
    assert overlap["aleatoric"] > 0.85 * np.log(2)
    assert far["epistemic"] > 4 * overlap["epistemic"]
    assert (bool(overlap["outside"]), bool(far["outside"])) == (False, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "mattern52"}, "Did you mean 'matern52'"),
        ({"priors": {"lenghtscale": 1}}, "Did you mean 'lengthscale'"),
        ({"priors": {"lengthscale": [1, 2, 3]}}, "one for each element"),
        ({"priors": {"amplitude": uqzoo.Prior("Normal", mu=0, sigma=1)}}, "cannot be negative"),
    ],
)
def test_bad_options_name_their_remedy(table, options, message):
    with pytest.raises(uqzoo.InputError, match=message):
        GP(**options).fit(*table[:2])


def test_student_noise_starts_on_a_wave_with_almost_no_noise():
    x = np.linspace(0, 10, 60)
    y = np.random.default_rng(0).normal(np.sin(x), 1e-3)
    short = {"chains": 1, "tune": 50, "draws": 50, "extend": False}
    with pytest.warns(uqzoo.TrustWarning):
        fit = GP(noise="student").fit(x[:, None], y, seed=0, **short)
    np.testing.assert_allclose(fit.predict(x[:, None]).median(), np.sin(x), atol=3e-3)
