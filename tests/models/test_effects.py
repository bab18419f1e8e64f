"""Pooled effects, against dense Gaussian algebra and quadrature."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import uqzoo
from uqzoo import InputError, TrustWarning
from uqzoo.contract.effects_and_imputation import planned
from uqzoo.contract.spec import checked, prepared
from uqzoo.data.checks import findings
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.reparameterisation.block_whitening import BlockWhitened, Layout
from uqzoo.models import BNE, BNN, GP, MLE, Linear
from uqzoo.validation import held_out

SDS, NOISE = np.array([1.0, 0.5]), 0.4
FIXED = {"effect_sd": SDS, "noise_sd": NOISE}
LINE = Linear(effects=["site", "day"], prior_cov=4.0, priors=FIXED)
SHORT = {"seed": 0, "draws": 30, "tune": 40, "chains": 2}
NEW = pd.DataFrame(
    {"x": [0.5, 0.5, -1.0, 2.0, 0.0], "site": [3, 900, 900, 901, 119], "day": [*"abzaz"]}
)


def table(sites=120, rows=300, seed=0):
    """The last sites have one row each."""
    rng = np.random.default_rng(seed)
    site = np.r_[rng.integers(sites - 10, size=rows - sites), np.arange(sites)]
    day = rng.integers(4, size=rows)
    X = pd.DataFrame({"x": rng.normal(size=rows), "site": site, "day": np.array([*"abcd"])[day]})
    shared = rng.normal(0, SDS[0], sites)[site] + rng.normal(0, SDS[1], 4)[day]
    return X, (1 + X["x"] + shared + rng.normal(0, NOISE, rows)).rename("y")


def covariance(a, b):
    """That of `LINE`'s function, which is also that of `PROCESS`'s but for its kernel."""
    same = (a[name].to_numpy()[:, None] == b[name].to_numpy() for name in ("site", "day"))
    return 4 * (1 + np.outer(a["x"], b["x"])) + sum(
        sd**2 * s for sd, s in zip(SDS, same, strict=True)
    )


def conditioned(X, y, new, kernel=covariance):
    whole = kernel(X, X) + NOISE**2 * np.eye(len(X))
    weights = np.linalg.solve(whole, kernel(X, new)).T
    return weights @ y, kernel(new, new) - weights @ kernel(X, new) + NOISE**2 * np.eye(len(new))


@pytest.fixture(scope="module")
def line():
    return LINE.fit(*table(), seed=0)


def test_known_and_new_levels_are_predicted_as_dense_algebra_has_it(line):
    mean, joint = conditioned(*table(), NEW)
    sd, predictive = np.sqrt(np.diag(joint)), line.predict(NEW)
    assert line.health.ok
    np.testing.assert_array_less(np.abs(predictive.mean() - mean), 4 * sd / 1000**0.5)
    np.testing.assert_allclose(predictive.std(), sd, rtol=4 / 2000**0.5)
    drawn = np.cov(predictive.rvs(20_000, seed=0, joint=True).T)
    np.testing.assert_array_less(np.abs(drawn - joint), 4 * np.outer(sd, sd) * (2 / 4000) ** 0.5)
    assert abs(np.corrcoef(predictive.rvs(20_000, seed=0).T)[1, 2]) < 4 / 20_000**0.5


def test_a_new_level_is_a_named_part_of_the_doubt(line):
    parts = line.decompose(NEW)
    np.testing.assert_allclose(parts["new_groups"], [0, 1, 1.25, 1, 0.25], atol=1e-9)
    np.testing.assert_allclose(parts["aleatoric"], NOISE**2)
    assert (parts["epistemic"] > parts["new_groups"]).all()


def test_a_new_group_is_drawn_alike_whatever_rows_it_is_among(line):
    group = pd.DataFrame({"x": 0.0, "site": [777] * 3, "day": "a"})
    alone = line.function_draws(group, 50, seed=1)
    np.testing.assert_allclose(alone, np.repeat(alone[:, :1], 3, axis=1))
    np.testing.assert_allclose(
        line.function_draws(pd.concat([NEW, group]), 50, seed=1)[:, 5:], alone
    )
    first, second = (line.predict(group).rvs(5, seed=2, joint=True) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_loo_of_a_levels_only_row_integrates_its_effect_out(line):
    X, y = table()
    precision = np.linalg.inv(covariance(X, X) + NOISE**2 * np.eye(len(X)))
    sd = np.diag(precision) ** -0.5
    exact, loo = stats.norm.logpdf(precision @ y * sd**2, 0, sd), line.loo()
    np.testing.assert_allclose(loo.elpd_i[-10:], exact[-10:], atol=0.03)
    assert (loo.pareto_k[-10:] < 0.5).all()


def test_the_exact_gp_integrates_effects_out():
    X, y = table(20, 60)
    fixed = FIXED | {"amplitude": 1.5, "lengthscale": 2.0}
    fit = GP("rbf", "zero", effects=["site", "day"], priors=fixed).fit(X, y, seed=0)

    def kernel(a, b):
        smooth = 1.5**2 * np.exp(-(np.subtract.outer(a["x"].values, b["x"].values) ** 2) / 8)
        return covariance(a, b) - 4 * (1 + np.outer(a["x"], b["x"])) + smooth

    mean, joint = conditioned(X, y, NEW, kernel)
    np.testing.assert_allclose(fit.predict(NEW).mean(), mean, atol=1e-6)
    np.testing.assert_allclose(fit.predict(NEW).var(), np.diag(joint), atol=1e-6)
    drawn, sd = np.cov(fit.predict(NEW).rvs(8000, seed=0, joint=True).T), np.diag(joint) ** 0.5
    np.testing.assert_array_less(np.abs(drawn - joint), 4 * np.outer(sd, sd) * (2 / 8000) ** 0.5)
    pull = np.linalg.solve(kernel(X, X) + NOISE**2 * np.eye(60), y)
    sites = fit.effects().loc["site"].rename(int).sort_index()
    np.testing.assert_allclose(sites["mean"], np.bincount(X["site"], pull), atol=1e-6)


def test_a_counts_lone_row_is_integrated_by_quadrature():
    X, y = table(30, 80)
    counts = np.random.default_rng(1).poisson(np.exp(y / 2 + 2))
    fit = Linear(noise="poisson", effects=["site"]).fit(X[["x", "site"]], counts, seed=0)
    draws, terms = fit.posterior.draws, fit.idata["log_likelihood"]["y"].values[0]
    assert fit.health.ok
    for row, draw in [(79, 0), (75, 300), (70, 600)]:
        f, sd = draws["w"][draw] @ [1, X["x"][row]], draws["effect_sd"][draw, 0]
        u = np.linspace(-8, 8, 8001) * sd
        exact = integrate.trapezoid(
            stats.poisson.pmf(counts[row], np.exp(f + u)) * stats.norm.pdf(u, 0, sd), u
        )
        assert terms[draw, row] == pytest.approx(np.log(exact), abs=1e-3)


def test_whitening_a_large_effect_is_an_exact_change_of_variable():
    data = prepared(LINE, checked(LINE, *table()))
    density, plan = Density(LINE.program(data)), planned(LINE, data)
    layout = Layout(density, plan, start := density.point(plan.starts[0]))
    assert len(layout.order) - layout.dense == 120
    space, rng = BlockWhitened(layout, start[None]), np.random.default_rng(0)
    v, w = rng.normal(size=(2, density.size))
    point, log_jacobian = space.forward(v)
    assert space(v)[0] == pytest.approx(density(point)[0] + log_jacobian)
    np.testing.assert_allclose(space.backward(point), v, atol=1e-8)
    # With the scales fixed the posterior is Gaussian, and so becomes a standard normal.
    np.testing.assert_allclose(space(v)[1], -v, atol=0.01)
    assert space(v)[0] - space(w)[0] == pytest.approx((w @ w - v @ v) / 2, abs=0.05)


def test_a_score_says_what_it_is_for():
    X, y = table(20, 200)
    fit = LINE.fit(X, y, seed=0)
    assert "new rows of known 'site' groups" in fit.loo().note
    grouped = fit.kfold(3, groups="site")
    assert "new 'site' groups, and new rows of known 'day' groups" in grouped.note
    assert grouped.elpd < fit.loo().elpd - 50
    assert (
        "new 'site' groups (60% of its"
        in held_out(fit, test=(NEW.assign(site=[1, 2, 90, 91, 92]), NEW["x"])).remarks
    )
    assert any("known 'site'" in note for note in uqzoo.compare([fit]).attrs["notes"])


@pytest.mark.filterwarnings("ignore::uqzoo.TrustWarning")  # the runs are short
@pytest.mark.parametrize("model", [BNN(hidden=4), BNE(warp=False), GP(n_inducing=8)], ids=repr)
def test_every_family_finds_the_levels_and_shares_a_new_one(model):
    X, y = table(20, 200)
    fit = replace(model, effects=["site", "day"]).fit(X, y, **SHORT)
    mean, joint = conditioned(X, y, NEW)
    sd = np.sqrt(np.diag(joint))
    np.testing.assert_array_less(np.abs(fit.predict(NEW[:1]).mean() - mean[0]), sd[0])
    assert 0.7 < fit.predict(NEW).std()[1] / sd[1] < 1.5
    assert np.corrcoef(fit.predict(NEW).rvs(500, seed=0, joint=True).T)[1, 2] > 0.4


def test_classes_have_effects_too():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(9), 20)
    kind = np.where(rng.random(180) < 0.9, site % 3, rng.integers(3, size=180))
    fit = Linear(effects="site").fit({"site": site}, np.array([*"abc"])[kind], seed=0)
    proba = fit.predict({"site": [0, 1, 2, 50]}).proba()
    assert (np.diag(proba) > 0.7).all()
    assert (np.abs(proba[3] - 1 / 3) < 0.1).all()
    labels = fit.predict({"site": [50, 50, 51]}).rvs(2000, seed=0, joint=True)
    assert np.mean(labels[:, 0] == labels[:, 1]) > np.mean(labels[:, 0] == labels[:, 2]) + 0.15
    assert fit.effects().loc[("site", "1")]["mean"].idxmax() == "b"


def test_a_fit_with_effects_is_saved_whole_and_blends(line, tmp_path):
    X, y = table()
    mixed = uqzoo.blend(
        {"pooled": line, "plain": Linear().fit(X[["x"]], y, seed=0, method="exact")}, [1, 1]
    )
    mixed.save(tmp_path / "fit.nc")
    loaded = uqzoo.load(tmp_path / "fit.nc")
    assert loaded.decompose(NEW).equals(mixed.decompose(NEW))
    assert loaded.fits["pooled"].effects().equals(line.effects())
    assert loaded.X["site"].tolist() == X["site"].astype(str).tolist()
    np.testing.assert_array_equal(
        *(f.predict(NEW).rvs(9, seed=0, joint=True) for f in (loaded, mixed))
    )


def test_rows_with_no_label_share_no_effect():
    X, y = table()
    X["site"] = X["site"].mask(np.arange(len(X)) < 20)
    data = checked(Linear(effects=["site"]), X, y, fill_missing=True)
    assert (data.sizes[0][data.levels[:20, 0]] == 1).all()
    assert (data.schema.encode(X[:20]).levels < 0).all()
    assert (data.schema.encode(data.schema.decode(data)).levels == data.levels).all()
    assert any("a group of its own: 20 in all" in found.message for found in findings(data))


def test_a_level_is_the_same_however_it_is_written():
    days = pd.to_datetime(["2024-01-01", "2024-01-02"] * 3)
    X = pd.DataFrame({"code": [7, 8, 9] * 2, "day": days})
    schema = checked(Linear(effects=["code", "day"]), X, np.arange(6.0)).schema
    new = {"code": [7.0, "8", 7.5], "day": ["2024-01-02", "2024-01-01T00:00:00", "2024-03-01"]}
    np.testing.assert_array_equal(schema.encode(new).levels[:2], [[0, 1], [1, 0]])
    assert (schema.encode(new).levels[2] < -1).all()


@pytest.mark.parametrize(
    ("site", "day", "words"),
    [
        (np.arange(30), np.arange(30) % 3, "cannot be told from the noise"),
        (np.zeros(30), np.arange(30) % 3, "cannot be told from the intercept"),
        (np.arange(30) % 5, np.arange(30) % 5 + 7, "cannot be told apart"),
    ],
)
def test_a_fit_says_what_cannot_be_told_apart(site, day, words):
    X, y = table(20, 30)
    with pytest.warns(TrustWarning, match=words):
        fit = LINE.fit(X.assign(site=site, day=day), y, seed=0)
    assert fit.health.grade == "caution"
    assert np.isfinite(fit.loo().elpd)
    assert not findings(checked(LINE, X, y))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: MLE(effects=["site"]), "Use Linear"),
        (lambda: Linear(priors={"effect_sd": 1}), "needs effects"),
        (lambda: Linear(effects=["sight"]).build(*table()), "Did you mean 'site'"),
        (lambda: Linear(effects=["site", "site"]).build(*table()), "two roles"),
        (lambda: LINE.fit(*table(), method="exact"), "no closed form"),
        (lambda: GP(solver="neighbours", effects="site").build(*table()), "solver='inducing'"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_a_new_groups_effect_follows_a_trend_that_the_levels_show(line):
    """Within a day y has the slope 1, and between days the slope 2."""
    rng = np.random.default_rng(0)

    def days(first, count):
        warmth = np.repeat(rng.normal(size=count), 40)
        x = warmth + rng.normal(0, 0.5, len(warmth))
        y = x + warmth + np.repeat(rng.normal(0, 0.3, count), 40) + rng.normal(0, 0.2, len(x))
        return pd.DataFrame({"x": x, "day": first + np.arange(len(x)) // 40}), y

    fit, (new, truth) = Linear(effects="day").fit(*days(0, 60), seed=0), days(60, 100)
    assert fit.summary()["mean"]["w[x]"] == pytest.approx(1, abs=0.04)
    # Given x alone, the day's warmth has the mean 0.8x and the variance 0.2.
    predictive = fit.predict(new)
    assert np.polyfit(new["x"], predictive.mean(), 1)[0] == pytest.approx(1.8, abs=0.2)
    assert np.mean((truth - predictive.mean()) ** 2) == pytest.approx(
        predictive.var().mean(), rel=0.4
    )
    assert any("rise with the group's mean" in note for note in fit.health.notes)
    assert not any("with the group's mean" in note for note in line.health.notes)
