"""The BNE's warp, its whitening, and what it says about a known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats
from scipy.optimize import approx_fprime

import uqzoo
from uqzoo.contract.spec import checked, prepared
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.reparameterisation.block_whitening import BlockWhitened, Layout
from uqzoo.models import BNE
from uqzoo.models.bne.densities import warped_logp
from uqzoo.models.bne.state import State
from uqzoo.models.bne.warp import Warped
from uqzoo.predictive.mixture import mix

MODEL = BNE(["line", "wave"])


def inputs(x):
    return pd.DataFrame({"x": x, "line": x / 2, "wave": np.sin(1.2 * x)})


def truth(x):
    sd = 0.15 + 0.5 * special.expit(2 * x)
    return stats.gamma(3, np.sin(1.5 * x) + x / 2 - np.sqrt(3) * sd, sd / np.sqrt(3))


def simulate(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, rows)
    return inputs(x), truth(x).rvs(random_state=rng)


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(*simulate(500, 0), seed=0)


def one(g):
    return Warped(np.array([[0.3]]), np.array([[1.7]]), np.exp(g).reshape(1, 1, 8))


def test_draws_with_a_spike_are_decomposed_on_few_panels():
    rng, draws = np.random.default_rng(0), 20
    g = np.where(np.arange(8) == 3, rng.uniform(9, 12, (1, draws, 1)), 0.0)
    parts = Warped(rng.normal(0, 1e-5, (1, draws)), np.exp(rng.normal(0, 1, (1, draws))), np.exp(g))
    mixture, y = mix(parts), parts.ppf(rng.uniform(size=(5000, draws)))
    terms = parts.logpdf(y).ravel() - mixture.logpdf(y.ravel())
    assert len(mixture.edges()) < 50 * draws
    assert mixture.entropy()["epistemic"] == pytest.approx(terms.mean(), abs=4 * stats.sem(terms))


def test_fixed_weights_leave_a_density_with_its_own_gradient(fused):
    program = fused(
        BNE(MODEL.members, warp=False, priors={"weights": [0.5, 0.5]}), *simulate(30, 0)
    )
    density = Density(program)
    point = density.point({}) + 0.1
    slopes = approx_fprime(point, lambda at: density(at)[0])
    np.testing.assert_allclose(density(point)[1], slopes, rtol=1e-4, atol=1e-3)


def test_no_warp_is_exactly_gaussian():
    y, plain, gaussian = np.linspace(-15, 15, 61)[:, None], one(np.zeros(8)), stats.norm(0.3, 1.7)
    np.testing.assert_allclose(plain.logpdf(y), gaussian.logpdf(y), rtol=1e-13)
    np.testing.assert_allclose(plain.cdf(y), gaussian.cdf(y), rtol=1e-12)
    np.testing.assert_allclose(plain.variances()[0], 1.7**2)
    np.testing.assert_allclose(plain.entropies()[0], gaussian.entropy())


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.floats(-2.5, 2.5), min_size=8, max_size=8))
def test_any_warp_is_a_distribution_whose_parts_agree(g):
    warped = one(np.array(g))
    y = np.linspace(-220, 220, 80_001)
    density, cdf = np.exp(warped.logpdf(y[:, None]))[:, 0], warped.cdf(y[:, None])[:, 0]
    assert (np.diff(cdf) >= 0).all()
    np.testing.assert_allclose(
        integrate.cumulative_simpson(density, x=y, initial=0), cdf, atol=1e-6
    )
    assert np.trapezoid(density, y) == pytest.approx(1)
    mean = np.trapezoid(y * density, y)
    variance, third = (np.trapezoid((y - mean) ** power * density, y) for power in (2, 3))
    found = [warped.mean(), warped.variances()[0], warped.skewness(), warped.entropies()[0]]
    expected = [mean, variance, third / variance**1.5, np.trapezoid(special.entr(density), y)]
    np.testing.assert_allclose(np.ravel(found), expected, rtol=1e-4, atol=1e-4)
    q = np.array([[1e-6], [0.2], [0.5], [0.999]])
    np.testing.assert_allclose(warped.cdf(warped.ppf(q)), q, rtol=1e-8)


def test_fused_density_has_the_components_value_and_its_own_gradient():
    rng = np.random.default_rng(0)
    point = np.vstack([3 * rng.normal(size=150), rng.normal(0, 0.5, (9, 150))])

    def terms(p):
        slopes = np.exp(p[2:].T)[:, None]
        return Warped(np.zeros((150, 1)), np.exp(p[1])[:, None], slopes).logpdf(p[0][:, None])[:, 0]

    value, *gradients = warped_logp(point[0], point[1], point[2:])
    steps = 1e-6 * np.eye(10)[:, :, None]
    assert value == pytest.approx(terms(point).sum())
    expected = [(terms(point + step) - terms(point - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(np.vstack(gradients), expected, rtol=1e-5, atol=1e-5)


def test_whitening_is_an_exact_change_of_variable(fit):
    """So the whitened and plain forms have the same posterior."""
    density, plan = Density(MODEL.program(fit.data)), MODEL.plan(fit.data)
    start = density.point(plan.starts[0])
    space = BlockWhitened(Layout(density, plan, start), start[None])
    for v in 0.3 * np.random.default_rng(0).normal(size=(2, density.size)):
        (value, gradient), point = space(v), space.forward(v)[0]
        jacobian = approx_fprime(v, lambda u: space.forward(u)[0], 1e-7)
        assert value == pytest.approx(density(point)[0] + np.linalg.slogdet(jacobian)[1], abs=1e-3)
        numeric = [(space(v + s)[0] - space(v - s)[0]) / 2e-6 for s in 1e-6 * np.eye(len(v))]
        np.testing.assert_allclose(gradient, numeric, rtol=1e-4, atol=1e-3)
        np.testing.assert_allclose(space.backward(point), v, atol=1e-8)


def test_it_comes_close_to_the_true_density_and_covers(fit):
    X, y = simulate(1500, 1)
    predictive = fit.predict(X)
    assert fit.health.ok
    assert (truth(X["x"]).logpdf(y) - predictive.logpdf(y)).mean() < 0.05
    distance = np.abs(predictive.cdf(y) - 0.5)
    for half in (X["x"] < 0, X["x"] > 0):
        for level in (0.5, 0.9, 0.99):
            se = np.sqrt(level * (1 - level) * (1 / half.sum() + 1 / 250))  # test and training rows
            assert (distance[half] < level / 2).mean() == pytest.approx(level, abs=3 * se)


def test_nested_loo_and_bias_find_both_faults(fit):
    elpd = np.array([part.loo().elpd_i for part in fit.nested.values()])
    gains = np.diff(elpd, axis=0)
    assert list(fit.nested) == ["weights", "delta", "full"]
    assert (gains.sum(axis=1) > 2 * np.sqrt(500) * gains.std(axis=1)).all()
    x = np.linspace(-2.7, 2.7, 10)
    bias = fit.bias(inputs(x), level=0.999)
    actual = truth(x).mean() - fit.nested["weights"].predict(inputs(x)).mean()
    assert ((bias["mean_lower"] < actual) & (actual < bias["mean_upper"])).all()
    assert (bias["p_positive"][actual > 0.2] > 0.95).all()
    ratio = truth(x).std() / np.median(fit.nested["delta"].idata["posterior"]["noise_sd"])
    assert ((bias["sd_ratio_lower"] < ratio) & (ratio < bias["sd_ratio_upper"])).all()
    usual = fit.bias(inputs(x))
    assert usual["sd_ratio_upper"][0] < 1 < usual["sd_ratio_lower"][-2]
    assert (usual["skewness_lower"] > 0).all()
    curves = fit.warp(inputs(x[[0, -1]]))["G"]
    assert curves[0].interp(u=0.8) > 0.8 > curves[1].interp(u=0.8)


@pytest.mark.parametrize("measure", ["variance", "entropy"])
def test_the_split_adds_up_and_epistemic_uncertainty_grows_away_from_the_data(fit, measure):
    X = inputs(np.array([2.0, 3.5, 6.0]))
    parts = fit.decompose(X, measure=measure)
    split = parts["parametric"] + parts["structural_mean"] + parts["structural_shape"]
    np.testing.assert_allclose(split, parts["epistemic"])
    np.testing.assert_allclose(parts["structural"], split - parts["parametric"], atol=1e-12)
    np.testing.assert_allclose(
        parts["parametric"], fit.nested["weights"].decompose(X, measure=measure)["epistemic"]
    )
    assert (np.diff(parts["structural_mean"]) > 0).all()


def test_members_are_checked_before_anything_compiles():
    X, y = simulate(30, 0)
    with pytest.raises(uqzoo.InputError, match="Did you mean 'wave'"):
        BNE(["waev"]).fit(X, y)
    with pytest.raises(uqzoo.InputError, match="Members are predictions"):
        BNE(["site"]).fit(X.assign(site=["a", "b"] * 15), y)


def test_identical_members_share_their_weight():
    X, y = simulate(60, 0)
    table = BNE("l*", delta=False, warp=False).fit(X.assign(like=X["line"]), y, seed=0).summary()
    first, second = table.loc["weights[line]"], table.loc["weights[like]"]
    assert first["mean"] == pytest.approx(second["mean"], abs=8 * first["mcse_mean"])


def test_g_does_not_earn_its_place_on_gaussian_noise(fitted):
    nested = fitted(BNE()).nested
    assert uqzoo.compare({name: nested[name] for name in ("delta", "full")})["tied"]["delta"]


def test_g_earns_its_place_on_mcycle(real_data):
    table = real_data("mcycle")
    nested = BNE().fit(table[["times"]], table["accel"], seed=0).nested
    assert nested["full"].loo().elpd - nested["delta"].loo().elpd > 40


def test_noise_follows_the_members_disagreement():
    rng = np.random.default_rng(0)
    x, spread = rng.uniform(size=150), np.exp(rng.normal(size=150))
    gap = spread * rng.choice([-1, 1], 150)  # a steady offset would be no disagreement
    members = {f"m{k}": 20 * x + gap * side for k, side in enumerate((-1, 0, 1))}
    model = BNE("m*", delta=False)
    data = prepared(model, checked(model, {"x": x, **members}, 20 * x + rng.normal(0, spread)))
    draws = {
        name: np.zeros((1, *variable.eval(mode="FAST_COMPILE").shape))
        for name, variable in model.program(data).named_vars.items()
        if name.endswith(("_raw", "_amplitude", "weights", "level", "_weight"))
    }
    draws |= {"noise_sd": np.ones(1), "spread_weight": np.ones(1)}
    scale = model.loo_components(data, draws, np.arange(150)).scale[:, 0]
    assert stats.spearmanr(scale, spread).statistic > 0.8


def test_weights_follow_the_member_that_is_right_at_each_input():
    """One member is right on the left and another on the right. Their errors are white noise."""
    rng = np.random.default_rng(0)
    x, signal, errors = rng.uniform(-1, 1, 700), rng.normal(0, 5, 700), rng.normal(size=(3, 700))
    X = pd.DataFrame({"x": x, **{f"m{k}": signal + errors[k] for k in range(3)}})
    share = special.expit(4 * x)
    y = rng.normal(share * X["m0"] + (1 - share) * X["m1"], 0.1)
    fit = BNE("m*", warp=False).fit(X[:200], y[:200], seed=0)
    errors = {name: part.predict(X[200:]).mean() - y[200:] for name, part in fit.nested.items()}
    assert errors["weights"].std() > 0.4  # √2 sd(share), which constant weights cannot beat
    assert errors["full"].std() < 0.12
    covered = np.abs(fit.predict(X[200:]).cdf(y[200:]) - 0.5) < 0.45
    assert covered.mean() == pytest.approx(0.9, abs=3 * np.sqrt(0.09 * (1 / 500 + 1 / 200)))

    far = pd.DataFrame({"x": 4.0, "m0": [1.0, 3.0], "m1": [-1.0, -3.0], "m2": 0.0})
    epistemic = fit.decompose(far)["epistemic"].values
    assert epistemic[1] > 4 * epistemic[0]  # nine times, but for δ's part that ignores the members
    joint = fit.function_draws(far, 4000, seed=0)
    np.testing.assert_allclose(np.var(joint, axis=0), epistemic, rtol=0.15)


def test_only_an_old_fit_with_too_small_a_basis_is_scored_by_folds():
    x, model = np.linspace(0, 30, 45), BNE()
    data = prepared(model, checked(model, x, np.random.default_rng(0).normal(np.sin(x), 0.01)))
    assert "finer detail as noise" in model.plan(data).notes[0]
    assert not model.plan(data).needs_folds
    old = replace(data, state={k: v for k, v in data.state.items() if k != "follows_noise"})
    assert "more doubt at new rows" in model.plan(old).needs_folds


def test_the_pilot_does_not_take_a_fast_wave_for_noise():
    x = np.linspace(0, 150, 150)
    y, model = np.random.default_rng(0).normal(np.sin(x), 0.01), BNE()
    assert prepared(model, checked(model, x, y)).state["pilot_noise"] < y.std() / 2


def with_flat_tails(data):
    """The program's density, and a point at which g is -8 in both tails and 0 near the centre."""
    density = Density(BNE().program(data))
    modes = State.read(data.state).knot_modes
    raw = np.linalg.lstsq(modes, [-8.0, 0, 0, 0, 0, 0, 0, -8.0])[0]
    return density, density.point({"shape_amplitude": 1.0, "shape_raw": raw})[None]


def test_tails_that_no_row_reaches_cannot_inflate_the_variance(sine):
    """Without a floor, one such draw in a thousand sets the predictive variance."""
    data = prepared(BNE(), checked(BNE(), *sine()))
    old = replace(data, state=replace(State.read(data.state), log_tail_floor=None).stored())
    ratios = []
    for rows in (data, old):
        density, point = with_flat_tails(rows)
        parts = BNE().loo_components(rows, density.variables(point)[0], np.arange(60))
        ratios.append(np.max(parts.variances()[0] / parts.scale**2))
        [expected] = density.at([density.program.observedlogp], point)
        assert parts.logpdf(rows.y[:, None]).sum() == pytest.approx(expected.item())
    assert ratios[0] < 2
    assert ratios[1] > 1000
    assert State.read(BNE().prepare_again(old)).log_tail_floor is None
    assert State.read(BNE().prepare_again(data)).log_tail_floor is not None


def test_the_floor_lets_a_tail_reach_a_gross_outlier(sine):
    X, y = sine(200)
    y[0] += 50 * 0.2
    state = State.read(prepared(BNE(), checked(BNE(), X, y)).state)
    widest_sd = np.exp(-state.log_tail_floor)  # in units of the noise's scale
    assert widest_sd > 50


def test_moments_are_accurate_beside_spikes_and_walls():
    """Each draw's, against Gauss-Legendre quadrature on far more nodes."""
    g = np.random.default_rng(0).normal(0, 1, (1, 19, 8))
    g[0, np.arange(16), np.arange(16) % 8] = np.repeat([6, 12], 8)
    edges = np.r_[0, np.geomspace(1e-8, 1e3, 2000)]
    nodes, weights = np.polynomial.legendre.leggauss(4)
    z = (edges[:-1, None] + np.outer(np.diff(edges), nodes + 1) / 2).ravel()
    z = np.r_[-z, z][:, None]
    parts = Warped(np.zeros((1, 19)), np.ones((1, 19)), np.exp(g))
    logs = parts.logpdf(z)
    masses = np.tile(np.outer(np.diff(edges), weights / 2).ravel(), 2)[:, None] * np.exp(logs)
    mean = (masses * z).sum(axis=0)
    variance = (masses * (z - mean) ** 2).sum(axis=0)
    np.testing.assert_allclose((parts.mean()[0] - mean) / np.sqrt(variance), 0, atol=1e-5)
    np.testing.assert_allclose(parts.variances()[0][0], variance, rtol=1e-5)
    np.testing.assert_allclose(parts.entropies()[0][0], -(masses * logs).sum(axis=0), atol=1e-5)


@pytest.mark.parametrize("delta", [True, False])
def test_the_fused_likelihood_is_that_of_the_components_with_covariates_and_floors(delta):
    X, y = simulate(83, 0)
    model = BNE(["line", "wave", "bend"], delta=delta)
    data = prepared(model, checked(model, X.assign(bend=X["x"] ** 2), y))
    density = Density(model.program(data))
    rng = np.random.default_rng(0)
    point = density.point(model.plan(data).starts[0]) + rng.normal(0, 0.3, density.size)
    steps = 1e-6 * np.eye(density.size)
    draws = density.variables(np.vstack([point, point + steps, point - steps]))[0]
    tails = model.loo_components(data, draws, np.arange(83)).slopes[:, 0, [0, -1]]
    data = replace(data, state={**data.state, "log_tail_floor": np.log(tails).mean()})
    program = model.program(data)
    density = Density(program)
    expected = model.loo_components(data, draws, np.arange(83)).logpdf(data.y[:, None]).sum(axis=0)
    ahead, behind = expected[1:].reshape(2, -1)

    logp = program.observedlogp
    value, *gradients = density.at([logp, *pt.grad(logp, program.value_vars)], point[None])
    assert value.item() == pytest.approx(expected[0])
    found = np.concatenate(gradients, axis=None)
    np.testing.assert_allclose(found, (ahead - behind) / 2e-6, rtol=1e-4, atol=1e-4)


def test_the_nested_fits_need_no_sampler(fit):
    assert [part.method for part in fit.nested.values()] == ["exact", "exact", "nuts"]
