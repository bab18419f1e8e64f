"""The network against its plain form, SciPy's densities, and data whose truth is known.

Fits share three compiled forms: Gaussian noise, Student-t noise, and classes.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.replace import clone_replace
from scipy import special, stats

from uqzoo import InputError, Prior, TrustWarning
from uqzoo.contract.spec import checked, prepared
from uqzoo.inference.convergence import judge_chains
from uqzoo.inference.density.graphs import evaluate
from uqzoo.inference.density.log_density import Density
from uqzoo.models import BNN
from uqzoo.models.bnn.kernels import NOISE_REACH
from uqzoo.models.bnn.network import network
from uqzoo.models.bnn.run_length import affordable_run, cpu_seconds, default_run
from uqzoo.models.bnn.state import Architecture, Edges, compressed, network_inputs
from uqzoo.posterior.fitting import monitored
from uqzoo.validation.grading import current_verdict, many_parameters
from uqzoo.validation.psis_loo import importance_loo

SHORT = {"seed": 0, "draws": 60, "tune": 80, "chains": 2, "cores": 1}


def table(rows, classes=0):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal([0, 50, 0], [1, 10, 0.1], (rows, 3)), columns=["a", "b", "c"])
    return X, rng.choice(list("pqr"[:classes]), rows) if classes else rng.normal(5, 3, rows)


def training(model, X, y):
    return prepared(model, checked(model, X, y))


def short_fit(model, X, y, **settings):
    """A run too short to converge, which has to say so."""
    with pytest.warns(TrustWarning):
        return model.fit(X, y, **{**SHORT, **settings})


def plain_log_likelihood(model, data, p):
    z, form = network_inputs(data.z, data.state), Architecture.read(data.state)
    top = network(p["weights"], z, form.sizes, model.activation, form.linear)
    if data.n_classes:
        return pm.logp(pm.Categorical.dist(logit_p=top), data.y).sum()
    factor = pt.exp(NOISE_REACH * pt.tanh(top[:, 1] / NOISE_REACH)) if model.varying_noise else 1
    if (outputs := data.state["sizes"][-1]) > 2:
        sd, terms = p["noise_sd"] * factor, []
        logits = pt.stack([0 * sd, *(top[:, k + 2] for k in range(2, outputs, 3))])
        for d, t in [(0, 0), *((top[:, k], top[:, k + 1]) for k in range(2, outputs, 3))]:
            u = t + 2 / np.sqrt(3)
            width = sd * pt.exp(2 * u / pt.sqrt(4 + u**2) - 1)
            terms.append(pm.logp(pm.Normal.dist(top[:, 0] + sd * d, width), data.y))
        return (pt.logsumexp(pt.stack(terms) + logits, 0) - pt.logsumexp(logits, 0)).sum()
    if model.noise == "student":
        noise = pm.StudentT.dist(2 + p["extra_df"], mu=top[:, 0], sigma=p["noise_scale"] * factor)
    else:
        noise = pm.Normal.dist(top[:, 0], p["noise_sd"] * factor)
    return pm.logp(noise, data.y).sum()


@pytest.mark.parametrize(
    ("model", "rows", "classes"),
    [
        (BNN(hidden=5), 300, 0),  # two whole blocks of rows, and part of one
        (BNN(hidden=(17, 2), activation="tanh", lumps=2), 40, 0),
        (BNN(hidden=(4, 1, 3), activation="relu", varying_noise=False), 128, 0),
        (BNN(hidden=(6, 3), noise="student"), 129, 0),
        (BNN(hidden=1, noise="student", varying_noise=False), 3, 0),
        (BNN(hidden=(3, 5), activation="relu"), 140, 2),
        (BNN(hidden=4), 140, 3),
    ],
    ids=str,
)
def test_fused_likelihood_equals_the_plain_network_and_the_components(model, rows, classes):
    data = training(model, *table(rows, classes))
    program, rng = model.program(data), np.random.default_rng(1)
    density = Density(program)
    point = density.point({}) + 0.7 * rng.standard_normal(density.size)
    values = [program.rvs_to_values[rv] for rv in program.free_RVs]
    at = {
        value: pytensor.shared(point[part].reshape(() if value.ndim == 0 else -1))
        for value, part in zip(values, density.where.values(), strict=True)
    }
    [plain] = program.replace_rvs_by_values([plain_log_likelihood(model, data, program)])
    results = []
    for logp in (program.logp([program["y"]]), plain):
        outputs = clone_replace([logp, *pt.grad(logp, values)], at)
        results.append(np.concatenate(evaluate(outputs), axis=None))
    np.testing.assert_allclose(*results, rtol=1e-9, atol=1e-9)

    parts = model.components(data, density.variables(point[None])[0], data)
    assert parts.logpdf(data.y[:, None]).sum() == pytest.approx(results[1][0], rel=1e-10)


@pytest.mark.parametrize(
    "options", [{"bounds": (2, 8)}, {"bounds": (2, 8), "resolution": 1, "transform": "sqrt"}]
)
def test_a_mixture_gives_bounded_and_rounded_rows_their_intervals_probability(options):
    X, y = table(150)
    y = (y.round() if "resolution" in options else y).clip(2, 8)
    model = BNN(hidden=3, **options)
    data = training(model, X, y)
    density = Density(model.program(data))
    rng = np.random.default_rng(1)
    point = density.point({"lumpiness": 1.0, "noise_sd": 3.0}) + 0.3 * rng.normal(size=density.size)

    def by_scipy(point):
        parts = model.components(data, density.variables(point[None])[0], data)
        assert parts.weights.shape[2] == 3
        each = stats.norm(parts.means[:, 0], parts.sds[:, 0])
        low, high = (end[:, None] for end in data.ends)
        upper, lower = each.sf(low) - each.sf(high), each.cdf(high) - each.cdf(low)
        terms = np.where(low < high, np.where(low > each.mean(), upper, lower), each.pdf(low))
        return np.log((terms * parts.weights[:, 0]).sum(axis=1)).sum()

    step = np.zeros(density.size)
    own = density.where["weights_raw"]
    for size in (0.2, 1e-5):
        step[own] = size * rng.normal(size=len(step[own]))
        change = density(point + step)[0] - density(point - step)[0]
        of_prior = -2 * point @ step
        expected = by_scipy(point + step) - by_scipy(point - step) + of_prior
        assert change == pytest.approx(expected, rel=1e-6)
    assert 2 * density(point)[1] @ step == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "activation"),
    [("tanh", np.tanh), ("ramp", lambda v: (v + np.hypot(v, 0.5)) / 2 - 0.25)],
)
def test_program_follows_the_documented_equations_in_the_users_units(name, activation):
    X, y = table(20)
    X = X.rank() ** 1.1 * [0.2, 2, 0.02] + 7  # uneven, but with no gap to move the steps
    lengths, gain = np.array([2.0, 30.0, 0.5]), [1.5, 0.7]
    fixed = {"lengthscale": lengths, "gain": gain, "amplitude": 4, "noise_variation": 0.8}
    rough = np.array([1.0, 0.0, 3.0])
    fixed |= {"roughness": 0.6, "relative_roughness": rough, "linearity": 1.7}
    fixed |= {"logarithm_scale": 1.0, "contrast_scale": 1.0}
    model = BNN(
        hidden=(4, 2),
        activation=name,
        lumps=1,
        priors={**fixed, "noise_sd": 0.3, "intercept": Prior("Normal", mu=100, sigma=7)},
    )
    data = training(model, X, y)
    density = Density(model.program(data))
    raw = np.random.default_rng(2).standard_normal(density.size)
    draws, constants = density.variables(raw[None])
    parts = model.components(data, {**draws, **{k: v[None] for k, v in constants.items()}}, data)

    counts = np.cumsum([4 * 33, 4, 8, 2, 2, 2, 1, 1])
    w1, b1, w2, b2, v, u, intercept, _, path = np.split(raw, counts)
    x = X.to_numpy()
    lower, centre, upper = (np.quantile(x, (np.arange(8) + q) / 8, 0) for q in (0.25, 0.5, 0.75))
    beyond = np.ptp(x, axis=0) / 16
    centre = np.vstack([x.min(0) - beyond, centre, x.max(0) + beyond])
    width = np.vstack([beyond / 2, upper - lower, beyond / 2])
    s = 2 * x.std(0) * 0.6 * rough * np.tanh((x[:, None] - centre) / width) / 10**0.5
    s = ((s - s.mean(0)) / lengths).transpose(0, 2, 1).reshape(20, 30)
    h0 = np.c_[(x - x.mean(0)) / lengths, s]
    h = activation(gain[0] * (h0 @ (0.35 * (w1 + w1**3)).reshape(4, 33).T / 3**0.5 + b1))
    h = activation(gain[1] * (h @ w2.reshape(2, 4).T / 2 + b2))
    f = 100 + 7 * intercept + 4 * h @ v / 2**0.5 + 1.7 * h0 @ path / 3**0.5
    np.testing.assert_allclose(parts.loc[:, 0], f)
    sd = 0.3 * np.exp(5 * np.tanh(0.8 * h @ u / 2**0.5 / 5))
    np.testing.assert_allclose(parts.noise_sd[:, 0], sd)


@pytest.mark.parametrize("noise", ["gaussian", "student"])
def test_the_generative_form_draws_from_the_components(noise):
    model = BNN(hidden=3, noise=noise, priors={"noise_variation": Prior("Gamma", mu=2, sigma=0.1)})
    data = training(model, *table(2000))
    program = model.program(data)
    variables = [*program.unobserved_RVs, program["y"]]
    *values, y = pm.draw(variables, random_seed=0, mode=pytensor.compile.Mode("py", "None"))
    draws = {rv.name: value[None] for rv, value in zip(variables, values, strict=False)}
    pit = model.components(data, draws, data).cdf(y[:, None])
    assert stats.kstest(pit.ravel(), "uniform").pvalue > 1e-3


def test_the_posterior_is_the_same_in_any_units():
    X, y = table(40)
    model = BNN(hidden=(5, 4))
    before = Density(model.program(training(model, X, y)))
    after = Density(model.program(training(model, 0.01 * X - 3, 1000 * y + 1e6)))
    step = 0.5 * np.random.default_rng(0).standard_normal(before.size)
    (old, old_slope), (new, new_slope) = (d(d.point({}) + step) for d in (before, after))
    assert new == pytest.approx(old - len(y) * np.log(1000), rel=1e-9)
    np.testing.assert_allclose(new_slope, old_slope, rtol=1e-6, atol=1e-7)


def test_only_the_warm_up_is_in_single_precision():
    model = BNN()
    data = training(model, *table(200))
    density = Density(model.program(data))
    point = density.point({}) + 0.5 * np.random.default_rng(0).standard_normal(density.size)
    sketch, exact = density.given(model.plan(data).warm_up.cheaper_data)(point), density(point)
    assert 0 < abs(sketch[0] / exact[0] - 1) < 1e-5
    np.testing.assert_allclose(sketch[1], exact[1], atol=1e-4 * np.abs(exact[1]).max())


@pytest.mark.parametrize("effects", [(), ("g",)], ids=["plain", "effects"])
def test_minibatches_average_to_the_whole_likelihood(effects):
    """Rows that do not divide evenly, in minibatches of more than one block."""
    X, y = table(1001)
    X["g"] = np.resize(list("uvwx"), len(X))
    model = BNN(hidden=(5, 4), effects=effects)
    program = model.program(training(model, X, y))
    rng = np.random.default_rng(0)
    values = [program.rvs_to_values[rv] for rv in program.free_RVs]
    logp = program.logp([program["y"]])
    outputs = [logp, *pt.grad(logp, values)]
    function = pytensor.function(values, outputs, mode=pytensor.compile.Mode("py", "None"))
    parts = zip(values, Density(program).where.values(), strict=True)
    point = [0.5 * rng.standard_normal((part.stop - part.start,)[: v.ndim]) for v, part in parts]

    def nearby():
        moved = (v + 1e-10 * rng.standard_normal(np.shape(v)) for v in point)
        return np.concatenate(function(*moved), axis=None)

    whole = nearby()
    program["shortcuts"].set_value(np.array([0.0, 3.0]))
    drawn = np.array([nearby() for _ in range(40)])
    _, firsts = np.unique(np.round(drawn[:, 0]), return_index=True)
    assert len(firsts) == 3
    np.testing.assert_allclose(drawn[firsts].mean(axis=0), whole, rtol=1e-5, atol=1e-4)


@pytest.fixture(scope="module")
def long_fit():
    """ln y is x₀x₁ with noise of sd 0.1, the rows are sorted by y, and one input is mistyped."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (12_000, 2))
    y = np.exp(rng.normal(X[:, 0] * X[:, 1], 0.1))
    X[0, 0] = 30
    order = np.argsort(y)
    return short_fit(BNN(hidden=(12, 12), transform="log"), X[order], y[order], tune=14, draws=4)


def test_a_short_run_on_many_rows_finds_the_function_and_the_noise(long_fit):
    X = np.random.default_rng(1).uniform(-1, 1, (500, 2))
    predictive = long_fit.predict(X).log_scale()
    # Some 300 weights, fitted to 12,000 rows, leave an error of at most 0.1 √(300 / 12,000).
    assert np.std(predictive.mean() - X[:, 0] * X[:, 1]) < 0.1 * np.sqrt(300 / 12_000)
    assert predictive.std().mean() == pytest.approx(0.1, rel=0.05)


def test_a_wild_input_does_not_run_away_on_the_log_scale(long_fit):
    """A straight line would give e⁵⁰ and e⁻⁵⁰, where the training rows lie within e^±1.4."""
    X = np.array([[50.0, 1.0], [1.0, -50.0]])
    assert np.abs(np.log(long_fit.predict(X).median())).max() < 3
    assert long_fit.outside(X).all()


def test_a_rare_level_is_not_compressed():
    z = np.zeros((20_000, 1))
    z[:3] = 2
    np.testing.assert_array_equal(compressed(z, Edges.learnt(z).stored()), z)


def districts(rows, seed=0):
    """Two amounts that grow with a district's size, and an input that may be negative."""
    rng = np.random.default_rng(seed)
    size, crowding = rng.normal(6, 1, rows), rng.normal(0, 0.1, rows)
    X = {"homes": np.exp(size), "people": np.exp(size + crowding), "c": rng.normal(size=rows)}
    return pd.DataFrame(X), crowding


def test_the_default_cost_grows_gently_and_any_allowance_is_kept():
    rows = np.geomspace(50, 500_000, 200).astype(int).tolist()
    costs = np.array([cpu_seconds(default_run(n), 10) for n in rows])
    assert (costs[1:] / costs[:-1]).max() < 1.35
    assert costs[-1] / costs[0] < np.sqrt(rows[-1] / rows[0]) * 1.5
    for seconds in (2, 5, 20, 130):
        for n in (100, 3000, 50_000, 10**7):
            run = affordable_run(n, 10, 0, seconds)
            assert cpu_seconds(run, 10) <= seconds
            assert run.rows <= min(n, 500_000)
    assert affordable_run(3000, 10, 0, np.inf) == default_run(3000)


def test_the_noise_is_one_normal_by_default_where_most_rows_are_at_a_bound():
    X, y = table(50)
    for floor, outputs in ((2, 8), (8, 2)):
        data = training(BNN(bounds=(floor, None)), X, y.clip(floor))
        assert Architecture.read(data.state).n_outputs == outputs


def test_a_gain_for_each_of_two_layers_gets_two_layers():
    assert len(BNN(priors={"gain": [1.5, 0.7]}).build(*table(20)).coords["layer"]) == 2


def test_lumps_find_two_branches():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 200)
    fit = short_fit(BNN(), x, rng.normal(x * rng.choice([-1, 1], 200), 0.1), draws=25)
    predictive = fit.predict(np.full(3, 2.0))
    low, middle, high = predictive.pdf([-2, 0, 2])
    assert middle < 0.01 * min(low, high)
    assert predictive.cdf(0)[0] == pytest.approx(0.5, abs=4 * np.sqrt(0.25 / 100))
    parts = fit.decompose([2.0]).isel(obs=0)
    assert parts["aleatoric"] > 10 * parts["epistemic"]


def test_one_compiled_form_serves_every_size_and_activation():
    def compiled(model, X, y):
        return Density(model.program(training(model, X, y))).callback.function

    X, y = table(200)
    first = compiled(BNN(hidden=2), X[["a"]][:10], y[:10])
    assert compiled(BNN(hidden=(7, 3, 2), activation="relu"), X, y) is first


@pytest.fixture(scope="module")
def gap_fit():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(0, 3.5, 60), rng.uniform(6.5, 10, 60)])
    y = rng.normal(np.sin(x), np.where(x > 8, 0.5, 0.1))
    return short_fit(BNN(), pd.DataFrame({"x": x}), y)


def test_a_gap_is_told_from_a_noisy_stretch(gap_fit):
    parts = gap_fit.decompose(pd.DataFrame({"x": [2.0, 5.0, 9.0]}))
    quiet, _, noisy = np.sqrt(parts["aleatoric"].values)
    # An sd from about 30 rows has a relative error of 1/√60; these allow three times that.
    assert quiet == pytest.approx(0.1, rel=0.4)
    assert noisy == pytest.approx(0.5, rel=0.4)
    assert parts["epistemic"][1] > 10 * parts["epistemic"][0]
    assert (
        abs(gap_fit.predict({"x": [5.0]}).mean()[0] - np.sin(5)) < 3 * parts["epistemic"][1] ** 0.5
    )
    assert parts["epistemic"][2] < parts["aleatoric"][2] / 3
    assert parts["outside"].values.tolist() == [False, True, False]


def test_doubt_grows_at_once_beyond_the_rows(gap_fit):
    """The sine goes on falling, whereas steps among the rows level off."""
    x = np.array([10.0, 10.5, 11.0])
    last, near, far = np.sqrt(gap_fit.decompose({"x": x})["epistemic"].values)
    assert min(near, far) > 1.5 * last
    misses = np.abs(gap_fit.predict({"x": x}).mean() - np.sin(x))
    np.testing.assert_array_less(misses, [3 * last, 3 * near, 3 * far])


def test_a_row_is_predicted_alike_in_any_company(gap_fit):
    grid = pd.DataFrame({"x": np.linspace(-5, 15, 300)})
    whole = gap_fit.predict(grid).std()
    for rows in (slice(0, 0), slice(200, 201), slice(3, 260)):
        np.testing.assert_allclose(gap_fit.predict(grid[rows]).std(), whole[rows], rtol=1e-10)


def verdict(fit, weights):
    """The fit's verdict, had its chains x draws x weights been these."""
    draws = {**fit.posterior.draws, "weights": weights.reshape(-1, weights.shape[2])}
    watched = monitored(fit.model, fit.data, fit.posterior.plan, draws, {})
    by_chain = {name: v.reshape(*weights.shape[:2], -1) for name, v in watched.items()}
    statistics = {name: v.values for name, v in fit.trace["sample_stats"].data_vars.items()}
    return judge_chains(by_chain, statistics, many_modes=True)


def test_permuting_one_chains_units_leaves_the_verdict(gap_fit):
    weights, rng = gap_fit.trace["posterior"]["weights"].values.copy(), np.random.default_rng(0)
    order = rng.permutation(16)
    # A unit of the first layer reads the input and 8 steps, and has a bias and 16 weights above it.
    into = np.arange(16 * 9).reshape(16, 9)[order]
    rest = 16 * 9 + np.arange(17 * 16).reshape(17, 16)[:, order]
    weights[0, :, : 26 * 16] = weights[0][:, np.r_[into.ravel(), rest.ravel()]]
    after = verdict(gap_fit, weights)
    assert after.r_hat == pytest.approx(gap_fit.health.r_hat)
    assert after.sampling_problems == gap_fit.sampling_problems


def test_chains_that_predict_differently_are_called_an_ensemble(altered, gap_fit):
    weights = gap_fit.trace["posterior"]["weights"].values.copy()
    sizes = gap_fit.data.state["sizes"]
    weights[0, :, -sizes[0] - sizes[-1]] += 1  # the intercept
    after = verdict(gap_fit, weights)
    assert after.separate_modes
    assert "ensemble" in after.sampling_problems[0]
    assert not altered(gap_fit, convergence=after).health.loo_ok


def test_evidence_of_a_hundred_weights_from_few_draws_is_unreliable(gap_fit):
    assert gap_fit.trace["posterior"].sizes["connection"] > 100
    assert not gap_fit.evidence().reliable


def test_evidence_from_one_of_two_mirrored_modes_is_unreliable():
    """The chain converges in its predictions, yet never flips the unit's sign: ln 2 is missing."""
    x = np.linspace(-2, 2, 30)
    y = np.random.default_rng(0).normal(np.tanh(2 * x), 0.3)
    alone = {"roughness": 0, "relative_roughness": 1, "linearity": 0}  # the unit must do the work
    fit = BNN(hidden=1, activation="tanh", lumps=1, priors=alone).fit(
        x[:, None], y, seed=0, chains=1, draws=10_000
    )
    assert fit.health.ok
    assert len(np.unique(np.sign(fit.trace["posterior"]["weights"][0, :, 0]))) == 1
    assert not fit.evidence().reliable


def test_student_noise_ignores_gross_outliers():
    rng, x = np.random.default_rng(0), np.linspace(-2, 2, 80)
    y = rng.normal(np.tanh(2 * x), 0.1)
    y[[15, 40, 65]] += 8
    fit = short_fit(BNN(hidden=6, noise="student"), x[:, None], y)
    at_outliers = fit.predict(x[[15, 40, 65], None]).median()
    np.testing.assert_allclose(at_outliers, np.tanh(2 * x[[15, 40, 65]]), atol=0.15)
    assert fit.summary().loc["extra_df", "mean"] < 3


def test_overlap_is_aleatoric_and_distance_is_epistemic():
    rng, y = np.random.default_rng(0), np.repeat(["left", "right"], 75)
    X = np.column_stack([rng.normal(np.where(y == "right", 1, -1)), rng.normal(size=150)])
    fit = short_fit(BNN(), X, y)
    places = np.array([[0, 0], [2.5, 0], [0, 8], [0, -8]])
    parts = fit.decompose(places, unit="bits")
    assert parts["aleatoric"][0] > 0.85 > 0.3 > parts["aleatoric"][1]
    assert parts["epistemic"][2:].min() > 3 * parts["epistemic"][0]
    assert parts["outside"].values.tolist() == [False, False, True, True]
    truth = special.expit(2 * X[:, 0])
    assert np.abs(fit.predict(X).proba()[:, 1] - truth).mean() < 0.08


def test_separable_classes_and_a_class_of_one_row_give_finite_results():
    x = np.linspace(-1, 1, 31)[:, None]
    y = np.array(["low"] * 15 + ["high"] * 15 + ["lone"])
    fit = short_fit(BNN(hidden=4, activation="relu"), x, y)
    assert fit.predict([[-0.6], [0.5]]).mode().tolist() == ["low", "high"]
    assert np.isfinite(fit.decompose([[-1e6], [0.0], [1e6]]).to_dataarray()).all()


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"hidden": ()}, 10, "use Linear"),
        ({"hidden": (4, 0)}, 10, "units in each"),
        ({"hidden": "wide"}, 10, "units in each"),
        ({"hidden": 2.5}, 10, "units in each"),
        ({"activation": "Relu"}, 10, "Did you mean 'relu'"),
        ({"lumps": 2, "noise": "student"}, 10, "Leave lumps out"),
        ({"lumps": 0}, 10, "lumps"),
        ({"hidden": (100, 100)}, 10, "limit at 10 rows is 5,000"),
        ({"hidden": (60, 60)}, 375_000, "limit at 375,000 rows is 4,000"),
        ({}, 500_001, "at most 500,000 rows.*Linear"),
        ({"priors": {"lengthscales": 1}}, 10, "Did you mean 'lengthscale'"),
        ({"priors": {"lengthscale": [1, 2]}}, 10, "one for each"),
        ({"priors": {"noise_sd": 0}}, 10, "cannot be zero"),
        ({"priors": {"gain": Prior("Normal", mu=0, sigma=1)}}, 10, "cannot be negative"),
        ({"priors": {"intercept": Prior("Laplace", mu=0, b=1)}}, 10, "Gaussian"),
    ],
    ids=str,
)
def test_bad_options_and_sizes_are_refused(options, rows, message):
    with pytest.raises(InputError, match=message):
        BNN(**options).fit(*table(rows))


def test_classes_take_no_noise():
    with pytest.raises(InputError, match="no noise"):
        BNN(noise="student").fit(*table(10, classes=2))


def test_the_default_network_narrows_to_fit_many_inputs():
    rng = np.random.default_rng(0)
    program = BNN().build(rng.normal(size=(20, 400)), rng.normal(size=20))
    assert len(program.coords["connection"]) <= 5000


def test_idle_lumps_do_not_inflate_the_noise(fitted):
    """Sixty rows fix a variance to 18%, and varying noise allows as much again."""
    noise = fitted(BNN()).decompose({"x": np.linspace(1, 9, 9)})["aleatoric"]
    assert float(noise.mean()) == pytest.approx(0.2**2, rel=0.36)


def test_a_fixed_noise_is_the_whole_noise():
    X, y = table(20)
    with pytest.warns(TrustWarning):
        fit = BNN(hidden=3, priors={"noise_sd": 0.2, "noise_variation": 0}).fit(X, y, **SHORT)
    np.testing.assert_allclose(fit.decompose(X)["aleatoric"], 0.04)


def test_a_network_on_few_rows_is_not_judged_by_its_p_loo():
    X, y = districts(24)
    network = short_fit(BNN(), X, np.random.default_rng(0).normal(y, 0.05), chains=2)
    assert many_parameters(importance_loo(network.posterior))
    verdict = current_verdict(network.model_average)
    assert "many_parameters" not in [finding.code for finding in verdict.findings]
