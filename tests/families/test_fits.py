"""Successes, ratings, proportions, amounts and extra zeros, from a table to a saved prediction."""

import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import uqzoo
from uqzoo import InputError
from uqzoo.contract.spec import checked
from uqzoo.models import MLE, Linear

ROWS = 150
LEVELS = ["poor", "fair", "good", "best"]
rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(2, 1.5, ROWS)})
F = 0.5 * X["x"].to_numpy() - 1
TRIALS = rng.integers(1, 12, ROWS)
IS_ZERO = rng.random(ROWS) < special.expit(-F - 1)
SHARES = rng.beta(4 * special.expit(F), 4 * special.expit(-F))
RANKS = np.digitize(F + rng.logistic(size=ROWS), [-1.2, 0, 1.5])
TARGETS = {
    "binomial": rng.binomial(TRIALS, SHARES),
    "ordinal": np.array(LEVELS)[RANKS],
    "beta": np.where(IS_ZERO, 0, SHARES),
    "gamma": np.where(IS_ZERO, 0, rng.gamma(2, np.exp(F) / 2)),
    "zero_inflated": np.where(IS_ZERO, 0, rng.poisson(rng.gamma(3, np.exp(F + 2) / 3))),
}
OPTIONS = {"binomial": {"trials_column": "n"}, "ordinal": {"levels": LEVELS}}
NEW = pd.DataFrame({"x": [-40.0, 0.0, 2.0, 5.0], "n": [3, 0, 2, 1000]})


def table(noise):
    return X.assign(n=TRIALS) if noise == "binomial" else X


@cache
def estimate(noise):
    model = MLE(noise=noise, **OPTIONS.get(noise, {}))
    return model.fit(table(noise), TARGETS[noise], seed=0, progress=False)


def log_likelihood(noise, point):
    """By SciPy, at an intercept, a slope, and then the family's own parameters."""
    y, x = TARGETS[noise], X["x"].to_numpy()
    f, own = point[0] + point[1] * x, np.exp(point[2])
    a, b = special.expit([f, -f]) * own
    if noise == "ordinal":
        cuts = np.r_[-np.inf, -own, 0, np.exp(point[3]), np.inf]
        return np.log(special.expit(cuts[RANKS + 1] - f) - special.expit(cuts[RANKS] - f)).sum()
    if noise == "binomial":
        return stats.betabinom.logpmf(y, TRIALS, a, b).sum()
    zero = special.expit(point[3] + point[4] * x)
    if noise == "zero_inflated":
        body = stats.nbinom.pmf(y, own, own / (own + np.exp(f)))
    else:
        frozen = stats.beta(a, b) if noise == "beta" else stats.gamma(own, scale=np.exp(f) / own)
        body = frozen.pdf(np.where(y > 0, y, 0.5)) * (y > 0)
    return np.log(zero * (y == 0) + (1 - zero) * body + 1e-300).sum()


@pytest.mark.parametrize("noise", TARGETS)
def test_the_estimate_is_the_peak_of_scipys_likelihood(noise):
    start = np.zeros({"binomial": 3, "ordinal": 4}.get(noise, 5))
    peak = optimize.minimize(lambda point: -log_likelihood(noise, point), start, method="Powell")
    peak = optimize.minimize(lambda point: -log_likelihood(noise, point), peak.x)
    found = estimate(noise).estimate
    assert found.log_likelihood == pytest.approx(-peak.fun, abs=1e-4)
    np.testing.assert_allclose(found.params, peak.x[:2], atol=1e-3)
    assert found.aic == pytest.approx(2 * (len(start) + peak.fun), abs=1e-3)
    steps = 1e-3 * np.eye(len(start))
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [
            sum(s * t * log_likelihood(noise, peak.x + s * u + t * v) for s, t in signs)
            for u in steps
        ]
        for v in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(np.divide(hessian, -4e-6))))
    np.testing.assert_allclose(found.std_errors, errors[:2], rtol=1e-2)
    if len(start) == 5:
        assert found.noise["zero_slope[x]"] == pytest.approx(peak.x[4], abs=1e-3)


@pytest.mark.parametrize("noise", TARGETS)
def test_predictions_keep_to_the_support_and_their_parts_add_up(noise):
    fit = estimate(noise)
    p = fit.predict(NEW)
    joint = p.rvs(4000, seed=0, joint=True)
    if noise == "ordinal":
        assert fit.classes == tuple(LEVELS)
        np.testing.assert_allclose(p.proba().sum(axis=1), 1)
        np.testing.assert_allclose(
            (joint == "good").mean(axis=0), p.pdf("good"), atol=2 / 4000**0.5
        )
        whole = special.entr(p.proba()).sum(axis=1)
    else:
        values = np.vstack([joint, p.rvs(100, seed=0), *p.interval(0.999)])
        top = {"binomial": NEW["n"].to_numpy(), "beta": 1}.get(noise, np.inf)
        assert ((values >= 0) & (values <= top)).all()
        assert (np.abs(joint.mean(axis=0) - p.mean()) <= 4 * p.std() / 4000**0.5)[1:].all()
        np.testing.assert_allclose((joint == 0).mean(axis=0), p.pdf(0), atol=2 / 4000**0.5 + 0.01)
        whole = p.var()
    parts = fit.decompose(NEW)
    np.testing.assert_allclose(parts["aleatoric"] + parts["epistemic"], whole, atol=1e-9)


def test_saved_fits_predict_the_same_without_pymc(tmp_path):
    lines = ["import sys, pandas, uqzoo", f"new = pandas.DataFrame({NEW.to_dict('list')})"]
    for noise, y in TARGETS.items():
        fit, path = estimate(noise), tmp_path / f"{noise}.nc"
        fit.save(path)
        expected = fit.predict(NEW).cdf(y[0]).tolist()
        found = f"uqzoo.load({str(path)!r}).predict(new).cdf({y[0].item()!r})"
        lines.append(f"assert abs({found} - {expected}).max() < 1e-9")
    lines.append("assert 'pymc' not in sys.modules")
    done = subprocess.run([sys.executable, "-c", "\n".join(lines)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_level_that_no_row_has_gives_a_finite_fit_and_a_small_probability():
    levels = ["none", *LEVELS]
    y = pd.Categorical(np.where(RANKS == 2, "best", TARGETS["ordinal"]), levels, ordered=True)
    fit = Linear(noise="ordinal").fit(X, y, seed=0, progress=False)
    assert fit.health.ok
    shares = fit.predict(X).proba().mean(axis=0)
    np.testing.assert_allclose(shares, pd.Series(y).value_counts(sort=False) / ROWS, atol=0.03)
    assert (shares > 0).all()
    with pytest.raises(InputError, match="an ordered level has no row"):
        MLE(noise="ordinal").fit(X, y)


def test_a_weight_gives_the_estimate_of_so_many_rows_and_zero_trials_add_nothing():
    weights = np.resize([3, 0, 1], ROWS)
    rows = np.repeat(np.arange(ROWS), weights)
    X, y = table("binomial"), TARGETS["binomial"]
    idle = pd.concat([X.iloc[rows], X.assign(n=0)], ignore_index=True)
    model = MLE(noise="binomial", trials_column="n")
    repeated = model.fit(idle, np.r_[y[rows], 0 * y], count_copies=True).estimate
    model = MLE(noise="binomial", trials_column="n", weight_column="w")
    weighted = model.fit(X.assign(w=weights), y).estimate
    assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood)
    np.testing.assert_allclose(weighted.params, repeated.params, rtol=1e-5)
    np.testing.assert_allclose(weighted.covariance, repeated.covariance, rtol=1e-3)


@pytest.mark.parametrize(
    ("y", "levels", "expected"),
    [
        ([5, 1, 2, 4], None, (1, 2, 3, 4, 5)),
        ([30, 10, 20, 10], None, (10, 20, 30)),
        ([1, 2, 3, 1], ["3", "2", "1", "0"], (3, 2, 1, 0)),
        (["b", "a", "c", "a"], ["c", "a", "b"], ("c", "a", "b")),
    ],
)
def test_levels_are_in_the_order_of_their_numbers_or_as_given(y, levels, expected):
    data = checked(Linear(noise="ordinal", levels=levels), X[:4], y)
    assert data.schema.classes == expected
    assert [expected[code] for code in data.observed] == y


@pytest.mark.parametrize(
    ("options", "column", "y", "message"),
    [
        ({"noise": "binomial", "trials_column": "c"}, 2, [0, 3, 1], "3 in the row at position 1"),
        ({"noise": "binomial", "trials_column": "c"}, 2, [0, 0.5, 1], "not their share"),
        ({"noise": "binomial", "trials_column": "c"}, [2, 2, -1], [0, 1, 0], "position 2"),
        ({"noise": "binomial"}, 2, [0, 1, 1], "needs a trials_column"),
        ({"trials_column": "c"}, 2, [0, 1, 1], "Add noise='binomial'"),
        ({"weight_column": "c"}, [1, -2, 1], [0, 1, 3], "-2 in the row at position 1"),
        ({"weight_column": "c"}, 0, [0, 1, 3], "Every weight in 'c' is zero"),
        ({"noise": "beta"}, 1, [10, 0.5, 0.2], "Divide percentages"),
        ({"noise": "beta"}, 1, [0, 1, 1], "treat it as classes"),
        ({"noise": "gamma"}, 1, [1, 2, -3], "-3 in the row at position 2"),
        ({"noise": "gamma", "transform": "log"}, 1, [1, 2, 3], "takes no log transform"),
        ({"noise": "zero_inflated"}, 1, [0, 2.5, 3], "whole number"),
        ({"noise": "ordinal"}, 1, ["low", "high", "low"], "no order.*levels="),
        ({"noise": "ordinal", "levels": ["a", "b"]}, 1, ["a", "b", "c"], "holds 'c'"),
        ({"noise": "ordinal", "levels": "ab"}, 1, ["a", "b", "a"], "two or more different"),
        ({"noise": "ordinal", "task": "regression"}, 1, [1, 2, 1], "Ordered levels are classes"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(options, column, y, message):
    with pytest.raises(InputError, match=message):
        checked(Linear(**options), X[:3].assign(c=column), y)


def test_a_mixed_density_is_compared_only_on_the_same_cells():
    y = np.round(TARGETS["gamma"], 3)
    gamma, line, rounded = (
        MLE(**options).fit(X, y, seed=0)
        for options in ({"noise": "gamma"}, {}, {"resolution": 0.001})
    )
    held = line.predict(X)
    expected = np.where(y == 0, np.log(held.cdf(0)), held.logpdf(y)).sum()
    table = uqzoo.compare({"gamma": gamma, "line": line}, test=(X, y))
    assert table.loc["line", "elpd"] == pytest.approx(expected)
    with pytest.raises(InputError, match="no cells in common"):
        uqzoo.compare({"gamma": gamma, "rounded": rounded})
