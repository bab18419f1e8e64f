"""The additive model's coefficients and groups, against dense algebra and least squares."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from scipy import linalg, stats

from uqzoo import InputError, Prior
from uqzoo.contract.spec import checked, prepared
from uqzoo.diagnostics.plots import grids
from uqzoo.models import Additive

ROWS = 90
DRAWS = 4000
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": rng.uniform(0, 4, ROWS),
        "year": 2000 + rng.uniform(0, 10, ROWS),
        "kind": rng.choice(["p", "q", "r"], ROWS),
        "g": rng.integers(0, 9, ROWS),
        "h": rng.integers(0, 4, ROWS),
    }
)
TABLE["flag"] = TABLE["h"] > 1
Y = (1 + TABLE["g"] % 3) * TABLE["x"] + TABLE["h"] + rng.normal(0, 0.5, ROWS)
CROSSED = {"noise_sd": 0.5, "effect_sd": [1.0, 0.7, 0.9, 0.3], "w": Prior("Normal", mu=1, sigma=2)}


def with_known_scales(formula, X=TABLE, y=Y, priors=None, **options):
    model = Additive(formula, priors={"noise_sd": 0.5, **(priors or {})}, **options)
    return model.fit(X, y, seed=0, draws=DRAWS // 4)


def test_crossed_slopes_have_hendersons_posterior_and_evidence():
    """One grouping goes through the filter and the other among the columns, at any correlations."""
    model = Additive("x + (x | g) + (x | h)", priors=CROSSED)
    data = prepared(model, checked(model, TABLE, Y))
    scales = {"noise_sd": 0.5, "effect_sd": CROSSED["effect_sd"], "effect_corr": [0.6, -0.4]}
    given = {name: np.repeat([values], DRAWS, axis=0) for name, values in scales.items()}
    drawn = model.conditional_draws(data, given, np.random.default_rng(0))

    x = TABLE[["x"]].to_numpy()
    g, h = (pd.get_dummies(TABLE[name]).to_numpy(float) for name in "gh")
    design = np.hstack([np.ones((ROWS, 1)), x, g, g * x, h, h * x])
    prior = linalg.block_diag(
        4 * np.eye(2),
        np.kron([[1, 0.42], [0.42, 0.49]], np.eye(9)),
        np.kron([[0.81, -0.108], [-0.108, 0.09]], np.eye(4)),
    )
    centre = np.r_[1, 1, np.zeros(26)]
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design / 0.25)
    mean = centre + covariance @ design.T @ (Y - design @ centre) / 0.25
    sds = np.sqrt(np.diag(covariance))
    found = np.hstack([drawn["w"], drawn["effect"]])
    assert (np.abs(found.mean(axis=0) - mean) < 4 * sds / np.sqrt(DRAWS)).all()
    assert np.abs((np.cov(found.T) - covariance) / np.outer(sds, sds)).max() < 4.5 * np.sqrt(
        2 / DRAWS
    )

    program = model.program(data)
    shares = (np.array(scales["effect_corr"]) + 1) / 2
    point = {program.value_vars[0]: np.log(shares / (1 - shares))}
    logp = program.potentiallogp.eval(point, mode="FAST_COMPILE")
    marginal = design @ prior @ design.T + 0.25 * np.eye(ROWS)
    assert logp == pytest.approx(stats.multivariate_normal.logpdf(Y, design @ centre, marginal))


def test_a_new_group_gets_wider_with_its_slope_and_its_rows_share_it():
    fit = with_known_scales("x + (x || g)", priors={"effect_sd": [1.0, 0.7]})
    rows = pd.DataFrame({"x": [0.0, 4.0, 4.0], "g": ["new", "new", "other"]})
    np.testing.assert_allclose(fit.decompose(rows)["new_groups"], [1, 8.84, 8.84], rtol=1e-6)
    draws = fit.function_draws(rows, DRAWS, seed=0)
    assert np.cov(draws[:, 0], draws[:, 1] - draws[:, 2])[0, 1] == pytest.approx(1, abs=0.3)
    assert list(fit.effects().index.unique("effect")) == ["g", "x | g"]


@pytest.mark.parametrize(
    "formula",
    ["year * kind", "0 + kind + kind:x", "year + I(year**2)", "0 + flag + kind", "flag / x"],
)
def test_fixed_terms_are_those_of_least_squares_wherever_zero_lies(formula):
    y = Y + (TABLE["year"] - 2005) ** 2 / 5 + (TABLE["kind"] == "q") * (TABLE["year"] - 2005)
    theirs = smf.ols(f"y ~ {formula}", TABLE.assign(y=y)).fit()
    ours = with_known_scales(formula, y=y).coefficients()
    errors = np.sort(theirs.bse * 0.5 / np.sqrt(theirs.scale))
    np.testing.assert_allclose(np.sort(ours["sd"]), errors, rtol=4 / np.sqrt(2 * DRAWS))
    distances = np.abs(ours["mean"].to_numpy()[:, None] - theirs.params.to_numpy()).min(axis=1)
    assert (distances < (4 / np.sqrt(DRAWS) + 0.03) * ours["sd"]).all()  # the prior moves them 0.03


def test_a_high_polynomial_in_a_year_keeps_its_highest_power():
    y = (TABLE["year"] - TABLE["year"].mean()) ** 5 / 100
    highest = with_known_scales("poly(year, 5)", y=y).coefficients().iloc[-1]
    assert highest["mean"] == pytest.approx(0.01, abs=4 * highest["sd"] / np.sqrt(DRAWS) + 1e-5)


def test_an_empty_cell_is_as_doubtful_as_its_groups_own_slope_makes_it():
    x = TABLE["x"] - TABLE["x"].mean()
    model = Additive("x + (x || g)", priors={"noise_sd": 0.1, "effect_sd": [0.1, 3.0]})
    y = (TABLE["g"] - 4) * x + np.random.default_rng(1).normal(0, 0.1, ROWS)
    fit = model.fit(TABLE.assign(x=x), y, seed=0, draws=100, fill_missing=True)
    steep, flat, new = fit.predict({"x": [np.nan] * 3, "g": [8, 4, 99]}).std() / x.std()
    assert steep == pytest.approx(4, rel=0.15)
    assert flat < 0.2
    assert new == pytest.approx(np.hypot(3, 1), rel=0.5)  # it rests on 16 draws of a slope


def test_only_a_contrast_has_a_baseline():
    found = with_known_scales("0 + kind + x + kind:x + C(h):year").coefficients()
    assert found.attrs["baseline"] == {"kind": "p"}
    assert list(found.index[found["baseline"] == "p"]) == ["kind[q]:x", "kind[r]:x"]


@pytest.mark.parametrize(
    ("formula", "noise_formula", "terms"),
    [
        (". + (1 | g)", "C(g)", ["x", "h", "(1 | g)"]),
        (".", ". - g", ["x", "g", "h"]),
        ("x + . - x", None, ["g", "h"]),
        ("s(x, by=g) + (1 | g)", None, ["s(x, by=g)", "(1 | g)"]),
    ],
)
def test_a_column_acts_on_the_mean_only_as_its_formula_says(formula, noise_formula, terms):
    model = Additive(formula, noise_formula=noise_formula)
    data = prepared(model, checked(model, TABLE[["x", "g", "h"]], Y))
    assert list(model.terms(data)) == terms


def test_a_smooth_by_numbered_groups_has_a_curve_for_each():
    priors = {"effect_sd": 3.0, "term_sd": [3.0, 0.01]}
    fit = with_known_scales("s(x, by=g) + (1 | g)", y=Y - TABLE["h"], priors=priors)
    rows = pd.DataFrame({"x": 1.0, "g": range(9)})
    slopes = fit.contrast(rows.assign(x=2.0), rows).rows
    assert (abs(slopes["mean"] - (1 + rows["g"] % 3)) < np.minimum(4 * slopes["sd"], 1)).all()


@pytest.mark.parametrize("formula", ["x + (1 | g/h)", "g + (1 | g:h)"])
def test_conformal_intervals_of_a_new_nested_level_come_from_whole_levels_held_out(formula):
    # Each g has so many levels that a fold leaves its mean well known.
    table = TABLE.assign(g=np.arange(ROWS) // 30, h=np.arange(ROWS) % 15)
    cell = np.random.default_rng(1).normal(0, 3, (3, 15))[table["g"], table["h"]]
    y = 100 * table["g"] + cell + Y / 100
    priors = {"noise_sd": 0.5, "effect_sd": [100.0, 3.0] if "/" in formula else 3.0}
    fit = Additive(formula, priors=priors).fit(table, y, seed=0, draws=100)
    found = fit.conformal(table[:1].assign(h=99), 0.8, folds=3)
    # Known levels would give a width near 0, and a new g one of hundreds.
    assert 0.5 < (found.upper - found.lower)[0] / (2 * 1.28 * cell.std()) < 2


@pytest.mark.parametrize("formula", ["log(x) + twin", "I(1 / x) + twin", "I((4 - x)**0.5) + twin"])
def test_plots_stay_where_the_formula_has_a_value(formula):
    table = TABLE.assign(twin=TABLE["x"] + TABLE["h"] / 100)
    fit = Additive(formula, priors={"noise_sd": 0.5}).fit(table, Y, seed=0, draws=25)
    for column in fit.data.schema.columns:
        x = grids.grid(fit, column).rows["x"]
        assert (x.min(), x.max()) == pytest.approx((table["x"].min(), table["x"].max()))


def test_noise_sd_is_that_of_the_average_row_whatever_the_prior():
    model = Additive("x", noise_formula="year", priors={"noise_w": Prior("Normal", mu=1, sigma=1)})
    program = model.program(prepared(model, checked(model, TABLE, Y)))
    weights = pm.draw(program["noise_w"], 5, random_seed=0, mode="FAST_COMPILE")
    np.testing.assert_allclose(weights @ [1, TABLE["year"].mean()], 0, atol=1e-8)


@pytest.mark.parametrize("formula", ["`x:h` + x:h", "`log(x)`:h + log(x)", "s(.)", "0 + intercept"])
def test_a_column_named_like_a_term_is_refused(formula):
    table = TABLE.assign(**{"x:h": TABLE["g"], "log(x)": TABLE["year"], "intercept": TABLE["kind"]})
    with pytest.raises(InputError, match="Rename"):
        Additive(formula).fit(table, Y)


def test_a_weight_counts_as_often_as_it_says_even_if_it_is_a_fraction():
    weight = np.resize([0.5, 2.5, 0.0], ROWS)
    priors = {"effect_sd": 1.0, "w": Prior("Normal", mu=0, sigma=5)}
    halves = with_known_scales(
        "x + (1 | g)", TABLE.assign(n=weight), priors=priors, weight_column="n"
    )
    kept = weight > 0
    design = np.c_[np.ones(ROWS), TABLE["x"], pd.get_dummies(TABLE["g"])][kept]
    covariance = design * np.r_[25, 25, np.ones(9)] @ design.T + np.diag(0.25 / weight[kept])
    powers = (1 - weight[kept]) * np.log(2 * np.pi * 0.25) - np.log(weight[kept])
    expected = stats.multivariate_normal.logpdf(Y[kept], cov=covariance) + powers.sum() / 2
    assert halves.evidence().log_evidence == pytest.approx(expected)


def test_correlations_have_the_lkj_prior_however_the_sampler_holds_them():
    """Under LKJ(2) in three dimensions, each correlation has variance 1/6. Scores have 1."""
    program = Additive("(x + year | g)", noise="student").build(TABLE, Y)
    names = ["effect_corr", "effect_sd", "effect"]
    drawn = pm.draw([program[name] for name in names], 1500, random_seed=0, mode="FAST_COMPILE")
    correlations, sds, effects = drawn
    np.testing.assert_allclose(correlations.var(axis=0), 1 / 6, rtol=4 * np.sqrt(1.3 / 1500))
    scores = effects.reshape(-1, 3, 9) / sds[..., None]
    np.testing.assert_allclose(scores.var(axis=(0, 2)), 1, rtol=4 * np.sqrt(2 / 13_500))
    products = scores[:, 1] * scores[:, 2] * correlations[:, 2:]
    assert products.mean() == pytest.approx(
        1 / 6, abs=4 * products.mean(axis=1).std() / np.sqrt(1500)
    )


def test_a_line_with_no_noise_is_fitted():
    fit = Additive().fit(TABLE[["x"]], 2 * TABLE["x"], seed=0)
    predictive = fit.predict({"x": [1.0, 3.0]})
    assert fit.health.ok
    np.testing.assert_allclose(predictive.mean(), [2, 6], atol=1e-4)
    assert (predictive.std() > 0).all()
    assert (predictive.std() < 1e-3).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "log(x - 1)"}, "no finite value where x is"),
        ({"formula": "s(kind)"}, "holds labels"),
        ({"formula": "x", "priors": {"w[x]": Prior("Laplace", mu=0, b=1)}}, "must be Normal"),
        ({"formula": "x", "priors": {"w[z]": Prior("Normal", mu=0, sigma=1)}}, "no parameter"),
        ({"noise_formula": "(1 | g)"}, "fixed terms and smooths"),
        ({"noise_formula": "x", "noise": "poisson"}, "no noise_formula"),
        ({"formula": "h", "noise_formula": "C(h)"}, "a copy of that column"),
        ({"formula": "(x | g)", "priors": {"effect_sds": 1.0}}, "mean 'effect_sd'"),
        ({"formula": "other ~ x"}, "is for 'other'"),
    ],
    ids=str,
)
def test_what_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Additive(**options).fit(TABLE, Y.rename("y"))
