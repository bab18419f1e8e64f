"""Coefficients and contrasts, against statsmodels and closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import uqzoo
from uqzoo import InputError
from uqzoo.models import GP, MLE, Linear

#: Four standard errors of a mean of 4,000 draws, in sds. Their sd is within 0.05 of its own value.
MEAN_ERROR = 4 / 4000**0.5
EXACT = {"method": "exact", "seed": 0}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.normal(50, 10, 300), "arm": rng.choice(list("abc"), 300)})
    f = 0.04 * (rows["age"] - 50) + rows["arm"].map({"a": 0, "b": 0.7, "c": -0.4})
    return rows.assign(
        y=f + rng.normal(size=300),
        cost=np.exp(f + rng.normal(size=300)),
        visits=rng.poisson(np.exp(f)),
        ill=f + rng.logistic(size=300) > 0,
        stage=np.digitize(f + rng.logistic(size=300), [-0.5, 1]),
    )


@pytest.fixture(scope="module")
def X(table):
    return table[["age", "arm"]]


@pytest.fixture(scope="module")
def line(X, table):
    return Linear().fit(X, table["y"], **EXACT)


def assert_agrees(found, mean, sd):
    assert np.all(np.abs(found["mean"] - mean) < MEAN_ERROR * sd)
    np.testing.assert_allclose(found["sd"], sd, rtol=0.05)


@pytest.mark.parametrize(
    ("target", "options", "peer", "ratio"),
    [
        ("y", {}, smf.ols, ""),
        ("visits", {"noise": "poisson"}, smf.poisson, "rate_ratio"),
        ("ill", {}, smf.logit, "odds_ratio"),
    ],
    ids=["gaussian", "counts", "classes"],
)
def test_an_estimates_coefficients_are_statsmodels(table, X, target, options, peer, ratio):
    found = MLE(**options).fit(X, table[target], seed=0).coefficients(level=0.8)
    theirs = peer(f"{target} ~ age + arm", table.astype({"ill": int})).fit(disp=0)
    expected = np.column_stack([theirs.params, theirs.bse, theirs.conf_int(0.2)])[[0, 3, 1, 2]]
    np.testing.assert_allclose(found[["mean", "sd", "lower", "upper"]], expected, rtol=1e-3)
    assert found["baseline"].to_dict() == {"intercept": "", "age": "", "arm[b]": "a", "arm[c]": "a"}
    ratios = found.filter(like="ratio")
    assert list(ratios)[:1] == [ratio] * bool(ratio)
    if ratio:
        np.testing.assert_allclose(ratios, np.exp(expected[:, [0, 2, 3]]), rtol=1e-3)


def test_extra_zeros_have_coefficients_of_their_own(table, X):
    kept = np.random.default_rng(1).logistic(size=300) > (X["age"] - 55) / 10
    y = table["visits"].add(3) * kept
    fit = MLE(noise="gamma").fit(X, y, seed=0)
    theirs = smf.logit("zero ~ age + arm", X.assign(zero=1 - kept)).fit(disp=0)
    order = [0, 3, 1, 2]
    found = fit.coefficients(part="zero")
    assert_agrees(found, theirs.params.to_numpy()[order], theirs.bse.to_numpy()[order])
    assert "odds_ratio" in found
    with pytest.raises(InputError, match="Leave part out"):
        fit.coefficients(part="one")


def test_each_class_has_its_coefficients_and_its_contrast(table, X):
    fit = MLE(task="classification").fit(X, table["stage"], seed=0)
    theirs = smf.mnlogit("stage ~ age + arm", table).fit(disp=0)
    found = fit.coefficients()
    np.testing.assert_allclose(found.loc["arm[b]", "mean"], theirs.params.loc["arm[T.b]"], 1e-3)
    change = fit.contrast(X.assign(arm="b"), X.assign(arm="a"))
    expected = (theirs.predict(X.assign(arm="b")) - theirs.predict(X.assign(arm="a"))).mean()
    # The mean over the estimate's spread differs from the value at the peak by a term of order 1/n.
    assert np.all(np.abs(change.average["mean"] - expected) < 0.2 * change.average["sd"])
    assert change.rows["mean"].groupby("row").sum().abs().max() < 1e-9


def test_a_lines_contrast_is_its_coefficient_so_shared_doubt_cancels(line, X):
    slope = line.coefficients().loc["arm[b]"]
    far = X.assign(age=X["age"] + 200).set_axis(range(1000, 1300))
    change = line.contrast(far.assign(arm="b"), far.assign(arm="a"))
    assert_agrees(change.rows, slope["mean"], slope["sd"])
    assert_agrees(change.average, slope["mean"], slope["sd"])
    assert change.rows.index.equals(far.index)
    assert change.rows["outside"].all()
    assert "ratio" not in change.rows
    assert "The mean of y" in repr(change)


def test_a_contrast_does_not_depend_on_the_baseline(table, X):
    theirs = smf.ols("y ~ age + arm", table).fit().t_test("arm[T.b] - arm[T.c]")
    for order in ("abc", "cab"):
        own = X.assign(arm=pd.Categorical(X["arm"], list(order), ordered=True))
        fit = Linear().fit(own, table["y"], **EXACT)
        assert fit.coefficients().attrs["baseline"] == {"arm": order[0]}
        change = fit.contrast(X.assign(arm="b"), X.assign(arm="c"))
        assert_agrees(change.average, theirs.effect.item(), theirs.sd.item())


@pytest.mark.parametrize(
    ("target", "options", "ratio", "column"),
    [
        ("visits", {"noise": "poisson"}, "ratio", "rate_ratio"),
        ("ill", {}, "odds_ratio", "odds_ratio"),
    ],
    ids=["counts", "classes"],
)
def test_a_contrasts_ratio_is_the_coefficients(table, X, target, options, ratio, column):
    fit = MLE(**options).fit(X, table[target], seed=0)
    slope = fit.coefficients().loc["arm[b]"]
    rows = fit.contrast(X[:3].assign(arm="b"), X[:3].assign(arm="a")).rows
    for end in ("", "_lower", "_upper"):  # a 5% quantile's error is about twice a mean's
        misses = np.log(rows[ratio + end] / slope[column + end])
        assert misses.abs().max() < 2.2 * MEAN_ERROR * slope["sd"]


def test_a_model_of_ln_y_compares_means_and_not_medians(table, X):
    fit = Linear(transform="log", noise_sd=1.0).fit(X, table["cost"], **EXACT)
    pair = pd.DataFrame({"age": 50.0, "arm": ["b", "a"]})
    logs = fit.predict(pair).log_scale()
    means = np.exp(logs.mean() + logs.var() / 2)
    change = fit.contrast(pair[:1], pair[1:]).average
    assert abs(change["mean"] - (means[0] - means[1])) < MEAN_ERROR * change["sd"]

    plain = Linear().fit(X, table["cost"], **EXACT)
    blend = uqzoo.blend({"log": fit, "plain": plain}, weights={"log": 0.3, "plain": 0.7})
    mixed = blend.contrast(pair[:1], pair[1:]).average
    expected = 0.3 * (means[0] - means[1]) - 0.7 * np.diff(plain.predict(pair).mean()).item()
    assert abs(mixed["mean"] - expected) < MEAN_ERROR * mixed["sd"]
    with pytest.raises(InputError, match="contrast"):
        blend.coefficients()


def test_a_gps_contrast_is_its_closed_form():
    x = np.linspace(0, 5, 25)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.3, 25)
    fixed = {"amplitude": 1.0, "lengthscale": 1.0, "noise_sd": 0.3, "intercept": 0.0}
    fit = GP(kernel="rbf", priors=fixed).fit(x, y, seed=0)
    new = np.array([6.0, 6.2])

    def kernel(a, b):
        return np.exp(-0.5 * np.subtract.outer(a, b) ** 2)

    gain = np.linalg.solve(kernel(x, x) + 0.09 * np.eye(25), kernel(x, new)).T
    covariance = kernel(new, new) - gain @ kernel(x, new)
    mean = [1, -1] @ gain @ y
    sd = np.sqrt([1, -1] @ covariance @ [1, -1])
    rows = fit.contrast(new, new[1:]).rows
    assert_agrees(rows.iloc[0], mean, sd)
    assert abs(rows["p_positive"].iloc[0] - stats.norm.cdf(mean / sd)) < MEAN_ERROR / 2
    assert rows["sd"].iloc[1] == 0
    with pytest.raises(InputError, match=r"GP has no coefficients.*contrast"):
        fit.coefficients()


def test_rows_that_cannot_be_paired_are_refused(line, X):
    with pytest.raises(InputError, match="3 rows and X_b has 2"):
        line.contrast(X[:3], X[:2])
    with pytest.raises(InputError, match="age"):
        line.contrast(X, X[["arm"]])
    with pytest.raises(InputError, match="level"):
        line.contrast(X, X, level=90)
