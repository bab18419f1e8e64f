"""The default prior leaves a lone effect alone, and a labelled prior is matched by label."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import uqzoo
from uqzoo import InputError, Prior
from uqzoo.models import BNE, BNN, GP, DeepKernel, Linear, Polynomial

EXACT = {"method": "exact", "seed": 0}


def trial(rows=100, idle=10, seed=0):
    """A treatment with the effect 0.6, among idle inputs."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, idle))).add_prefix("idle")
    X.insert(0, "treated", np.arange(rows) % 2)
    return X, 0.6 * X["treated"] + rng.normal(size=rows)


def weights(fit, term):
    return fit.trace["posterior"]["w"].sel(term=term).values.ravel()


@pytest.mark.parametrize(("rows", "idle"), [(100, 10), (200, 38)])
def test_a_lone_effect_has_the_interval_of_least_squares(rows, idle):
    """That interval covers exactly. A tail quantile of 4,000 draws has an error of 0.033 sd."""
    X, y = trial(rows, idle)
    reference = sm.OLS(y, sm.add_constant(X)).fit()
    found = np.quantile(weights(Linear().fit(X, y, **EXACT), "treated"), [0.05, 0.95])
    expected = reference.conf_int(0.1).loc["treated"]
    np.testing.assert_allclose(found, expected, atol=0.15 * reference.bse["treated"])


@pytest.mark.parametrize(
    ("model", "options", "family"),
    [
        (Linear(noise_sd=1.0), EXACT, None),
        (Polynomial(1), EXACT, None),
        (Linear(noise="poisson"), {"seed": 0}, sm.families.Poisson()),
    ],
    ids=["known noise", "polynomial", "counts"],
)
def test_other_forms_leave_a_lone_effect_unshrunk(model, options, family):
    X, y = trial()
    if family:
        y = np.random.default_rng(1).poisson(np.exp(1 + 0.3 * X["treated"]))
    reference = sm.GLM(y, sm.add_constant(X), family).fit()
    found = weights(model.fit(X, y, **options), "treated").mean()
    assert found == pytest.approx(reference.params["treated"], abs=0.15 * reference.bse["treated"])


def test_shrinkage_fades_as_rows_are_added_and_is_reported():
    """The design is orthogonal, so the share of least squares that is lost is the shrinkage."""
    lost = []
    for rows in range(40, 101, 10):
        rng = np.random.default_rng(0)
        axes = np.linalg.qr(np.c_[np.ones(rows), rng.normal(size=(rows, 20))])[0][:, 1:]
        X = axes[:, :19] * rows**0.5
        y = axes @ np.r_[3, np.ones(18), (rows - 20) ** 0.5]
        fit = Linear().fit(X, y, **EXACT)
        lost.append(1 - weights(fit, "x0").mean() * rows**0.5 / 3)
        assert lost[-1] < 0.03 or rows < 100
    assert np.abs(np.diff(lost)).max() < 0.25
    for model in (Linear(), Linear(shrink=True)):
        fit = model.fit(X, y, **EXACT)
        reported = model.shrinkage(fit.data, fit.posterior.draws)[1]
        assert reported == pytest.approx(1 - weights(fit, "x0").mean() * 10 / 3, abs=0.06)


def test_the_evidence_under_the_floor_is_that_of_quadrature():
    X, y = trial(30, 3)
    z = (X - X.mean()) / np.r_[Linear().fit(X, y, **EXACT).data.schema.scale]
    scales = np.exp(np.arange(-3, 7, 0.05))
    each = []
    for scale in scales:
        beta = y.var(ddof=0) * (1 / (1 + scale**2) + 4 * (4 * 2.5**2) / (2 * scale**2))
        shape = 2 * beta * (np.eye(30) + 2.5**2 + scale**2 * z @ z.T / 4)
        each.append(stats.multivariate_t.pdf(y - y.mean(), shape=shape, df=1))
    expected = np.log(np.sum(each * scales * (1 + scales**2) ** -1.5) * 0.05)
    assert Linear().fit(X, y, **EXACT).evidence().log_evidence == pytest.approx(expected, abs=1e-6)


def test_a_weak_line_in_many_inputs_is_not_taken_for_a_curve():
    X, y = trial(100, 5)
    assert uqzoo.compare_degrees(X, y + 0.5 * X["treated"]).attrs["best"] == 1


def test_an_older_fit_refits_its_folds_under_its_own_prior():
    old = uqzoo.load(Path(__file__).parents[1] / "saved/format-3/polynomial.nc")
    same = Polynomial(3, transform="log", shrink=True).fit(old.X, old.y, **EXACT)
    assert old.kfold(3).elpd == pytest.approx(same.kfold(3).elpd)


TERMS = ["intercept", "a", "b"]
MEAN = pd.Series([0.5, 1.0, -2.0], TERMS)
COV = pd.DataFrame([[4, 0.1, 0], [0.1, 0.02, 0.01], [0, 0.01, 1]], TERMS, TERMS)
SD = pd.Series([2.0, 0.1, 1.0], TERMS)
OTHER = ["b", "intercept", "a"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
    return X, X["a"] - X["b"] + rng.normal(size=30)


@pytest.mark.parametrize(
    ("options", "covariance"),
    [
        ({"prior_mean": MEAN[OTHER], "prior_cov": COV.loc[OTHER, TERMS[::-1]]}, COV),
        ({"prior_mean": MEAN[OTHER], "prior_cov_scale": SD[OTHER] ** 2}, np.diag(SD**2)),
        ({"priors": {"w": Prior("Normal", mu=MEAN[OTHER], sigma=SD[::-1])}}, np.diag(SD**2)),
        ({"prior_mean": pd.Series(MEAN.values), "prior_cov": pd.DataFrame(COV.values)}, COV),
    ],
)
def test_a_labelled_prior_is_matched_by_label_and_saved(table, options, covariance, tmp_path):
    X, y = table
    design = np.c_[np.ones(30), X]
    precision = np.linalg.inv(covariance)
    mean = np.linalg.solve(precision + design.T @ design, precision @ MEAN + design.T @ y)
    model = Linear(noise_sd=1.0, **options)
    model.fit(X, y, **EXACT).save(tmp_path / "fit.nc")
    loaded = uqzoo.load(tmp_path / "fit.nc")
    assert loaded.model == model
    np.testing.assert_allclose(loaded.predict(X).mean(), design @ mean)
    swapped = X[["b", "a"]]
    if isinstance(options.get("prior_mean", MEAN).index[0], str):
        again = loaded.model.fit(swapped, y, **EXACT)
        np.testing.assert_allclose(again.predict(X).mean(), design @ mean)


@pytest.mark.parametrize("model", [GP, BNN, DeepKernel])
def test_any_models_labelled_values_reach_their_own_inputs(table, model):
    given = pd.Series({"b": 7.0, "a": 2.0})
    fixed = model(priors={"lengthscale": given}).build(*table)
    assert fixed["lengthscale"].eval(mode="FAST_COMPILE").tolist() == [2, 7]
    free = model(priors={"lengthscale": Prior("HalfNormal", sigma=given)}).build(*table)
    assert free["lengthscale"].owner.inputs[-1].eval(mode="FAST_COMPILE").tolist() == [2, 7]


def test_labelled_sds_reach_their_own_effects(table):
    X = table[0].assign(site=np.arange(30) % 5, day=np.arange(30) % 3)
    model = Linear(effects=["site", "day"], priors={"effect_sd": pd.Series({"day": 1, "site": 3})})
    assert model.build(X, table[1])["effect_sd"].eval(mode="FAST_COMPILE").tolist() == [3, 1]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (Linear(prior_mean=MEAN.rename({"a": "A"})), "prior_mean.*lacks 'a'.*unknown 'A'"),
        (Linear(prior_cov=COV.rename(columns={"b": "a"})), "prior_cov.*repeats 'a'"),
        (GP(priors={"lengthscale": pd.Series({"a": 1, "c": 2})}), "lengthscale.*unknown 'c'"),
        (BNE(priors={"delta_lengthscale": pd.Series({"a": 1})}), "delta_lengthscale.*lacks 'b'"),
    ],
)
def test_labels_that_are_not_the_terms_are_refused_by_name(table, model, words):
    with pytest.raises(InputError, match=words):
        model.build(*table)
