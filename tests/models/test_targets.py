"""Counts, censoring, bounds and rounding, from the options to everything downstream."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import uqzoo
from uqzoo import InputError, diagnostics
from uqzoo.contract.spec import checked
from uqzoo.estimators import Regressor
from uqzoo.models import BNE, BNN, GP, MLE, Linear

COUNTS = {"noise": "negative_binomial", "exposure_column": "days"}
OPTIONS = {
    "counts": COUNTS,
    "censored": {"transform": "log", "censored_column": "limit", "censoring": "left"},
    "rain": {"transform": "sqrt"},
    "rounded": {"resolution": 1, "bounds": (0, 5)},
}
each_kind = pytest.mark.parametrize("kind", OPTIONS)


def table(kind, rows=150, seed=0):
    """X and y, and each row's true log likelihood."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(-2, 2, rows)})
    f = 0.8 + 0.7 * X["x"].to_numpy()
    noise, z = stats.norm(f, 0.8), rng.normal(f, 0.8)
    if kind == "counts":
        X["days"] = rng.uniform(0.5, 3, rows)
        truth = stats.nbinom(2, 2 / (2 + np.exp(f) * X["days"]))
        y = truth.rvs(rows, rng)
        return X, y, truth.logpmf(y)
    if kind == "censored":
        limit = rng.choice([0.0, 0.7], rows)
        terms = np.where(z < limit, noise.logcdf(limit), noise.logpdf(z) - z)
        return X.assign(limit=z < limit), np.exp(np.maximum(z, limit)), terms
    if kind == "rain":
        terms = np.where(z < 0, noise.logcdf(0), noise.logpdf(z) - np.log(2 * np.abs(z)))
        return X, np.maximum(z, 0) ** 2, terms
    y = np.clip(np.round(z), 0, 5)
    low, high = np.where(y == 0, -np.inf, y - 0.5), np.where(y == 5, np.inf, y + 0.5)
    return X, y, np.log(noise.cdf(high) - noise.cdf(low))


@cache
def fit_of(kind, model=Linear):
    return model(**OPTIONS[kind]).fit(*table(kind)[:2], seed=0)


def assert_near_the_truth(fit, kind, parameters):
    """Twice the training rows' worth of loss is χ², with a degree for each parameter."""
    X, y, truth = table(kind, 500, seed=1)
    loss = truth - fit.predict(X).logpdf(y)
    most = stats.chi2.isf(0.001, parameters) / 2 / len(fit.data)
    assert -4 * stats.sem(loss) < loss.mean() < most + 4 * stats.sem(loss)


@each_kind
@pytest.mark.parametrize("model", [Linear, MLE])
def test_new_rows_score_as_under_the_truth(model, kind):
    fit = fit_of(kind, model)
    assert_near_the_truth(fit, kind, 3)
    assert fit.health.grade == "sound"
    found = uqzoo.calibration(fit, test=table(kind, 300, seed=1)[:2])
    # The fit's own error, from 150 rows, adds to that of the 300.
    assert stats.kstest(found.pit, "uniform").statistic < stats.kstwo.isf(0.001, 100)


@pytest.mark.filterwarnings("ignore::uqzoo.TrustWarning")  # the runs are short
@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (GP(n_inducing=12), "counts"),
        (GP(n_inducing=12), "censored"),
        (BNN(hidden=4), "counts"),
        (BNE(), "rain"),
    ],
    ids=repr,
)
def test_flexible_models_take_the_same_targets(model, kind):
    (X, y, _), run = table(kind), {"draws": 150, "tune": 100, "chains": 2}
    fit = replace(model, **OPTIONS[kind]).fit(X, y, seed=0, **run)
    assert_near_the_truth(fit, kind, 8)
    draws, means = fit.function_draws(X[:3], 300, seed=0), fit.predict(X[:3], noise=False)
    assert (np.abs((draws < means.median()).mean(axis=0) - 0.5) < 4 * 0.5 / np.sqrt(300)).all()


def test_the_count_peaks_are_statsmodels():
    X, y, _ = table("counts")
    design, exposure = sm.add_constant(X[["x"]]), X["days"]
    for noise, kind in (("poisson", sm.Poisson), ("negative_binomial", sm.NegativeBinomial)):
        ours = MLE(noise=noise, exposure_column="days").fit(X, y, seed=0).estimate
        theirs = kind(y, design, exposure=exposure).fit(method="newton", disp=False)
        np.testing.assert_allclose([*ours.params, *ours.noise.values()], theirs.params, rtol=1e-5)
        np.testing.assert_allclose(ours.std_errors, theirs.bse[:2], rtol=1e-4)
        assert ours.aic == pytest.approx(theirs.aic)


def test_the_peak_of_times_cut_short_with_heavy_tails_is_scipys():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    true, end = 2 * x + rng.standard_t(4, 300), rng.normal(1, 1, 300)
    y, cut = np.minimum(true, end), true > end

    def loss(p):
        noise = stats.t(p[3], p[0] + p[1] * x, p[2])
        return -np.where(cut, noise.logsf(y), noise.logpdf(y)).sum()

    theirs = optimize.minimize(loss, [0, 2, 1, 4], method="Nelder-Mead", tol=1e-8)
    model = MLE(noise="student", censored_column="cut", censoring="right")
    ours = model.fit({"x": x, "cut": cut}, y, seed=0).estimate
    found = [*ours.params, ours.noise["noise_scale"], 2 + ours.noise["extra_df"]]
    np.testing.assert_allclose(found, theirs.x, rtol=1e-4, atol=1e-5)
    assert ours.log_likelihood == pytest.approx(-theirs.fun)


@pytest.mark.parametrize(
    ("name", "target", "options", "expected"),
    [
        (
            "roaches",
            "caught",
            {**COUNTS, "exposure_column": "trap_days"},
            [2.839, 0.0129, -0.777, -0.344, 3.65],
        ),
        (
            "tce",
            "tce",
            {**OPTIONS["censored"], "censored_column": "below_limit"},
            [-2.88, 0.251, -0.00437, 0.0406, 2.81],
        ),
    ],
)
def test_published_coefficients(real_data, name, target, options, expected):
    X = real_data(name)
    y = X.pop(target)
    peak, summary = MLE(**options).fit(X, y).estimate, Linear(**options).fit(X, y, seed=0).summary()
    np.testing.assert_allclose([*peak.params, *peak.noise.values()], expected, rtol=2e-3)
    rows = summary.loc[[*(f"w[{name}]" for name in peak.params.index), *peak.noise]]
    assert (np.abs(rows["mean"] - expected) < rows["sd"] / 2).all()


def test_evidence_and_loo_of_counts_are_those_of_quadrature():
    y, level = np.array([0, 3, 1, 0, 7, 2, 2, 1]), np.linspace(-5, 5, 2001)
    model = uqzoo.models.Polynomial(0, noise="poisson", prior_cov=1)
    fit, terms = (
        model.fit(np.arange(8.0), y, seed=0),
        stats.poisson.logpmf(y[:, None], np.exp(level)),
    )
    joint = terms.sum(axis=0) + stats.norm.logpdf(level) + np.log(level[1] - level[0])
    evidence = special.logsumexp(joint)
    assert fit.evidence().log_evidence == pytest.approx(evidence, abs=4 * fit.evidence().se + 1e-3)
    exact = evidence - special.logsumexp(joint - terms, axis=1)
    np.testing.assert_allclose(fit.loo(repair=True).elpd_i, exact, rtol=4 / np.sqrt(1000))


@each_kind
def test_a_saved_fit_and_its_folds_come_back_whole(kind, tmp_path):
    fit, (X, y, _) = fit_of(kind, MLE), table(kind, 20, seed=1)
    folds = fit.kfold(5)
    assert folds.elpd == pytest.approx(fit.loo().elpd, abs=4)  # a tie
    fit.save(tmp_path / "fit.nc")
    loaded = uqzoo.load(tmp_path / "fit.nc")
    assert (loaded.model, loaded.kfold(5).elpd) == (fit.model, folds.elpd)
    pd.testing.assert_frame_equal(loaded.X, table(kind)[0])
    np.testing.assert_allclose(loaded.predict(X).logpdf(y), fit.predict(X).logpdf(y))


@each_kind
def test_intervals_draws_and_design_keep_to_the_support(kind):
    fit, (X, y, _) = fit_of(kind, MLE), table(kind, 400, seed=1)
    X, measured = (
        X.drop(columns="limit", errors="ignore"),
        ~X.get("limit", pd.Series([False] * 400)),
    )
    p, found = fit.predict(X), fit.conformal(X, 0.8, folds=5)
    values = np.vstack([*p.interval(0.99), p.rvs(5, seed=0), found.lower, found.upper])
    assert values.min() >= 0
    assert kind not in ("counts", "rounded") or not (values % 1).any()
    inside = (y <= found.upper) & ((y >= found.lower) | ~measured)
    assert inside.mean() > 0.8 - 4 * np.sqrt(0.16 / 150 + 0.16 / 400)
    assert (fit.suggest(X, 2)["gain"] > 0).all()
    draws = fit.function_draws(X[:5], 2000, seed=0)
    spread = (np.log(draws) if p.logged else draws).var(axis=0)
    np.testing.assert_allclose(
        spread, fit.decompose(X[:5])["epistemic"], rtol=4 * np.sqrt(2 / 2000)
    )


def test_a_density_is_scored_and_blended_on_the_counts_cells():
    X, y, _ = table("counts")
    fits = {"counts": fit_of("counts"), "plain": Linear().fit(X, y, method="exact", seed=0)}
    new, truth, _ = table("counts", 50, seed=1)
    own = fits["plain"].predict(new)
    cells = own.cdf(truth + 0.5) - np.where(truth > 0, own.cdf(truth - 0.5), 0)
    found = uqzoo.compare(fits, test=(new, truth))
    assert found.loc["plain", "elpd"] == pytest.approx(np.log(cells).sum())
    assert found["log_evidence"].isna().to_dict() == {"counts": False, "plain": True}
    blend = uqzoo.blend(fits, [0.5, 0.5])
    mixed = (fits["counts"].predict(new).pdf(truth) + cells) / 2
    np.testing.assert_allclose(blend.predict(new).pdf(truth), mixed)
    np.testing.assert_allclose(blend.predict(new[:3]).pdf(np.arange(400)[:, None]).sum(axis=0), 1)
    low = {"x": [-4.0], "days": [0.5]}
    assert blend.predict(low, noise=False).mean() == pytest.approx(
        blend.predict(low).mean(), rel=0.1
    )
    assert blend.function_draws(low, 200, seed=0).min() >= 0
    assert blend.loo().elpd == pytest.approx(uqzoo.compare({**fits, "b": blend}).loc["b", "elpd"])


def test_fits_that_differ_in_censoring_are_not_compared():
    X, y, _ = table("censored")
    with pytest.raises(InputError, match="which rows are censored"):
        uqzoo.compare([fit_of("censored", MLE), MLE().fit(X[["x"]], y)])


def test_an_estimator_predicts_without_the_censored_column():
    X, y, _ = table("censored")
    found = Regressor(MLE(**OPTIONS["censored"])).fit(X, y).predict(X[["x"]])
    np.testing.assert_allclose(found, fit_of("censored", MLE).predict(X).median())


def test_an_estimator_refuses_masked_values():
    X, y, _ = table("rain")
    with pytest.raises(InputError, match="1 values are masked"):
        Regressor(MLE()).fit(X, np.ma.masked_array(y, np.arange(150) == 3))


def test_the_rootogram_and_the_bounds_reliability_count_the_rows():
    y = table("counts")[1]
    bars = diagnostics.plot_rootogram(fit_of("counts", MLE)).axes[0].patches
    assert (bars[0].get_height(), sum(bar.get_height() for bar in bars)) == ((y == 0).sum(), 150)
    found = uqzoo.calibration(fit_of("rain", MLE)).reliability
    assert found["observed"] @ found["rows"] == pytest.approx((table("rain")[1] == 0).sum())
    with pytest.raises(InputError, match="for counts"):
        diagnostics.plot_rootogram(fit_of("rain", MLE))


@each_kind
def test_copies_are_found_among_coarse_inputs_and_repeats_are_not(kind):
    (X, y, _), model = table(kind, 600), Linear(**OPTIONS[kind])
    X = X.assign(x=(4 * X["x"]).round(), **{"days": 1.0} if "days" in X else {})
    assert checked(model, X, y).original is None
    rows = np.tile(np.arange(60), 4)
    X = X.assign(**{f"u{k}": np.arange(600) // 5**k % 5 for k in range(3)})
    assert len(checked(model, X.iloc[rows], y[rows]).distinct()) == 60


@pytest.mark.parametrize("kind", [float, np.float32])
def test_predictions_lie_on_the_decimal_grid_itself(kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 30, 300)
    y = np.round(0.3 + 0.4 * x + rng.normal(0, 0.05, 300), 1)
    p = MLE(resolution=0.1).fit(x, y.astype(kind)).predict(x)
    values = np.vstack([*p.interval(0.9), p.rvs(3, seed=0)])
    np.testing.assert_array_equal(values, values.round(1))
    np.testing.assert_array_equal(p.cdf(y.astype(kind)), p.cdf(y + 0.05))


def test_a_resolution_that_the_target_lacks_calls_for_caution():
    X, y, _ = table("rain")
    with pytest.warns(uqzoo.TrustWarning, match="between the steps"):
        assert MLE(resolution=1).fit(X, y).health.grade == "caution"


def test_a_test_row_that_only_one_fit_allows_is_named():
    X, y, _ = table("rain")
    with pytest.raises(InputError, match=r"position 0.*Another fit's bounds"):
        uqzoo.compare([MLE().fit(X, y), fit_of("rain", MLE)], test=(X, np.r_[-0.1, y[1:]]))


@pytest.mark.parametrize(("noise", "size"), [("poisson", 1e9), ("negative_binomial", 1e7)])
def test_the_peak_of_vast_counts_is_found(noise, size):
    for rng in np.random.default_rng(0).spawn(5):
        x, spread = rng.normal(size=100), 1 if noise == "poisson" else rng.gamma(4, 1 / 4, 100)
        peak = MLE(noise=noise).fit(x, rng.poisson(size * np.exp(0.3 * x) * spread)).estimate
        assert peak.contains([np.log(size), 0.3], 0.9999)


def test_a_level_of_zeros_and_counts_of_a_million_are_finite():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": np.repeat(list("abc"), 15)})
    y = rng.poisson(np.repeat([0, 3, 1e6], 15))
    medians = Linear(noise="poisson").fit(X, y, seed=0).predict(X[::15]).median()
    assert medians[0] == 0
    assert medians[2] == pytest.approx(1e6, abs=4 * 1e3 / np.sqrt(15))
    with pytest.raises(InputError, match=r"all zero.*Use Linear"):
        MLE(noise="poisson").fit(X, y)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        (COUNTS, {"y": 2.5}, r"'y' is 2\.5 in the row at position 7"),
        (COUNTS, {"y": -1}, "'y' is -1 in the row at position 7"),
        (COUNTS, {"days": 0}, "'days' is 0 in the row at position 7"),
        ({"bounds": (0, 500)}, {"y": 501}, "position 7.*beyond the bounds"),
        ({"transform": "sqrt"}, {"y": -1}, "position 7.*no square root"),
        ({"censored_column": "all", "censoring": "left"}, {}, "Every value of 'y' is censored"),
        ({"censored_column": "all", "censoring": "left"}, {"all": 2}, "'all' is 2 in the row"),
    ],
)
def test_a_target_that_cannot_be_so_names_its_row(options, change, message):
    X, y, _ = table("counts")
    X = X.assign(y=y * 1.0, all=1)
    for name, value in change.items():
        X.loc[7, name] = value
    with pytest.raises(InputError, match=message):
        Linear(**options).fit(X.drop(columns="y"), X["y"])


@pytest.mark.parametrize(
    ("model", "options", "alternative"),
    [
        (BNE, {"noise": "poisson"}, "transform='sqrt' and resolution=1"),
        (GP, {"noise": "poisson", "transform": "log"}, "Leave it out"),
        (BNN, {"exposure_column": "days"}, "Add noise='negative_binomial'"),
        (MLE, {"censored_column": "limit"}, "'left' for values below"),
        (Linear, {"bounds": (3, 1)}, r"such as \(0, None\)"),
        (Linear, {"bounds": (0, 2.5), "resolution": 1}, "whole number of steps"),
        (Linear, {"resolution": 0}, "positive step"),
    ],
)
def test_options_that_cannot_work_are_refused_at_once(model, options, alternative):
    with pytest.raises(InputError, match=alternative):
        model(**options)
