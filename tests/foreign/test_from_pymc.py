"""A user's own model as a fit. Conjugate models give exact draws, and exact answers to check."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

import uqzoo
from uqzoo import InputError, TrustWarning
from uqzoo.contract.spec import checked
from uqzoo.foreign.joint import Joint
from uqzoo.foreign.snapshot import snapshot
from uqzoo.models import Linear

ROWS = 40
NOISE = 0.5
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"age": RNG.normal(3, 1, ROWS), "income": RNG.normal(size=ROWS)})
SITE = np.arange(ROWS) % 4
Y = 1 + TABLE["age"].to_numpy() - 2 * TABLE["income"].to_numpy() + RNG.normal(0, NOISE, ROWS)
NEW = pd.DataFrame({"age": [0.0, 3, 9], "income": [1.0, 0, -4]})


def trace_of(draws, **groups):
    """Four chains of independent draws."""
    variables = {}
    for name, values in draws.items():
        dims = ("chain", "draw", *(f"{name}_dim_{k}" for k in range(values.ndim - 1)))
        variables[name] = (dims, values.reshape(4, -1, *values.shape[1:]))
    posterior = xr.Dataset(variables)
    posterior = posterior.assign_coords({k: range(posterior.sizes[k]) for k in ("chain", "draw")})
    return xr.DataTree.from_dict({"posterior": posterior, **groups})


def exact_draws(design, y=Y, prior_sd=2.0, size=4000):
    """Of the coefficients of a linear model with known noise."""
    covariance = np.linalg.inv(design.T @ design / NOISE**2 + np.eye(design.shape[1]) / prior_sd**2)
    mean = covariance @ design.T @ y / NOISE**2
    return np.random.default_rng(1).multivariate_normal(mean, covariance, size)


def line(prior_sd=2.0, y=Y):
    with pm.Model(coords={"input": list(TABLE)}) as model:
        X = pm.Data("X", TABLE.to_numpy(), dims=("row", "input"))
        w = pm.Normal("w", 0, prior_sd, shape=3)
        pm.Normal("y", w[0] + X @ w[1:], NOISE, observed=y)
    return model


DESIGN = np.column_stack([np.ones(ROWS), TABLE])
W = exact_draws(DESIGN)


@pytest.fixture(scope="module")
def fit():
    return uqzoo.from_pymc(line(), trace_of({"w": W}), seed=0)


@pytest.fixture(scope="module")
def zoo():
    model = Linear(prior_cov=4 * np.eye(3), noise_sd=NOISE)
    return model.fit(TABLE, Y, method="exact", seed=0)


def test_a_conjugate_model_has_the_answers_of_linear(fit, zoo):
    evidence = fit.evidence()
    assert evidence.reliable
    assert evidence.log_evidence == pytest.approx(zoo.evidence().log_evidence, abs=4 * evidence.se)
    precision = np.linalg.inv(4 * DESIGN @ DESIGN.T + NOISE**2 * np.eye(ROWS))
    exact = stats.norm.logpdf(precision @ Y / np.diag(precision), 0, np.diag(precision) ** -0.5)
    error = np.sqrt(2 * fit.loo().p / 4000) * 4  # of a sum of averages over 4,000 draws
    assert fit.loo().elpd == pytest.approx(exact.sum(), abs=error)
    assert fit.loo().elpd == pytest.approx(zoo.loo().elpd, abs=1.5 * error)
    own, theirs = fit.decompose(NEW), zoo.decompose(NEW)
    np.testing.assert_allclose(own["aleatoric"], theirs["aleatoric"])
    np.testing.assert_allclose(own["epistemic"], theirs["epistemic"], rtol=4 * np.sqrt(2 / 1000))


def test_new_rows_are_matched_by_name_and_do_not_affect_each_other(fit):
    whole = fit.predict(NEW).mean()
    np.testing.assert_allclose(fit.predict({"X": NEW.to_numpy()}).mean(), whole)
    np.testing.assert_allclose(fit.predict(NEW[["income", "age"]]).mean(), whole)
    np.testing.assert_allclose(fit.predict(NEW[1:2]).mean(), whole[1])
    assert fit.predict(NEW[:0]).mean().shape == (0,)
    with pytest.raises(InputError, match="has 3 columns"):
        fit.predict({"X": np.ones((2, 3))})


def test_it_compares_and_blends_with_the_zoo(fit, zoo):
    table = uqzoo.compare([fit, zoo])
    assert table.loc["PyMC", "probability"] == pytest.approx(0.5, abs=0.02)
    blend = uqzoo.blend([fit, zoo], weights=[0.5, 0.5])
    mean = (fit.predict(NEW).mean() + zoo.predict(NEW).mean()) / 2
    np.testing.assert_allclose(blend.predict({"X": NEW.to_numpy()}).mean(), mean)


def test_refits_leave_the_model_alone_and_score_as_the_closed_form(zoo):
    model = line()
    trace = trace_of({"w": W})
    fit = uqzoo.from_pymc(model, trace, seed=0)
    pm.set_data({"X": np.zeros((3, 2))}, model, coords={"row": range(3)})
    np.testing.assert_allclose(fit.kfold(2).elpd_i, zoo.kfold(2).elpd_i, atol=0.25)
    assert model["X"].get_value().shape == (3, 2)
    assert trace.identical(trace_of({"w": W}))


def test_a_saved_fit_needs_the_same_model_again(fit, tmp_path):
    fit.save(path := tmp_path / "fit.nc")
    again = uqzoo.load(path, model=line())
    np.testing.assert_array_equal(again.predict(NEW).mean(), fit.predict(NEW).mean())
    with pytest.raises(InputError, match=r"load\(path, model=model\)"):
        uqzoo.load(path)
    with pytest.raises(InputError, match="priors or data differ"):
        uqzoo.load(path, model=line(prior_sd=3.0))


def grouped():
    with pm.Model(coords={"sites": ["north", "south", "east", "west", "unseen"]}) as model:
        age = pm.Data("age", TABLE["age"])
        standard = (age - age.mean()) / age.std()
        effect = pm.Normal("effect", 0, 2, dims="sites")[pm.Data("site", SITE)]
        pm.Normal("y", effect + pm.Normal("slope", 0, 2) * standard, NOISE, observed=Y)
    w = exact_draws(np.column_stack([np.eye(5)[SITE], stats.zscore(TABLE["age"])]), size=1000)
    return uqzoo.from_pymc(model, trace_of({"effect": w[:, :5], "slope": w[:, 5]}), seed=0), w


def test_what_the_graph_learns_from_the_rows_is_frozen():
    fit, w = grouped()
    standard = (NEW["age"] - TABLE["age"].mean()) / TABLE["age"].std(ddof=0)
    expected = w[:, [4, 0, 2]].mean(axis=0) + w[:, 5].mean() * standard
    for site in ([4, 0, 2], ["unseen", "north", "east"]):
        np.testing.assert_allclose(fit.predict(NEW.assign(site=site)).mean(), expected)
    for site in (5, -1, 0.5, "nowhere"):
        with pytest.raises(InputError, match="values only for"):
            fit.predict(NEW.assign(site=site))

    some = fit.data.take(np.arange(7))
    program = fit.model.program(some)
    logp = program.compile_logp(program.observed_RVs, mode="FAST_COMPILE")
    means = w[0, SITE] + w[0, 5] * stats.zscore(TABLE["age"])
    expected = stats.norm.logpdf(Y, means, NOISE)[:7].sum()
    assert logp({"effect": w[0, :5], "slope": w[0, 5]}) == pytest.approx(expected)


def test_an_index_blends_with_the_zoos_column_of_that_name():
    fit, _ = grouped()
    for site in (SITE, np.array(["north", "south", "east", "west"])[SITE]):
        table = TABLE.assign(site=site)
        zoo = Linear(prior_cov=np.eye(4 if site is SITE else 6), noise_sd=NOISE)
        blend = uqzoo.blend([fit, other := zoo.fit(table, Y, method="exact")], weights=[0.5, 0.5])
        mean = (fit.predict(table).mean() + other.predict(table).mean()) / 2
        np.testing.assert_allclose(blend.predict(blend.X).mean(), mean)


def test_a_report_has_no_failed_plot(tmp_path):
    page = uqzoo.report(grouped()[0], tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Prior predictive" in page
    assert "could not be made" not in page


def recorded(name, **variables):
    dims = ("chain", "draw", "row")
    shaped = {k: (dims[: v.ndim + 1], v.reshape(4, -1, *v.shape[1:])) for k, v in variables.items()}
    return {name: xr.Dataset(shaped, coords={"chain": range(4), "draw": range(len(W) // 4)})}


TERMS = stats.norm.logpdf(Y, W @ DESIGN.T, NOISE)
LP = TERMS.sum(axis=1) + stats.norm.logpdf(W, 0, 2).sum(axis=1)
FOREIGN = {
    "other priors, by the draws alone": (line, {"prior_sd": 0.5}, {}, "do not follow"),
    "other data, by the draws alone": (line, {"y": Y + 0.1}, {}, "do not follow"),
    "other priors": (line, {"prior_sd": 2.5}, recorded("sample_stats", lp=LP), "log density"),
    "other likelihood": (line, {}, recorded("log_likelihood", y=1.01 * TERMS), "log likelihood"),
    "other y": (line, {}, {"observed_data": xr.Dataset({"y": ("row", Y[::-1])})}, "values of 'y'"),
}


@pytest.mark.parametrize("case", FOREIGN)
def test_a_trace_of_another_model_is_refused(case):
    make, options, groups, message = FOREIGN[case]
    with pytest.raises(InputError, match=message):
        uqzoo.from_pymc(make(**options), trace_of({"w": W}, **groups))


def test_draws_of_the_wrong_spread_or_shape_are_refused():
    own = trace_of(
        {"w": W}, **recorded("sample_stats", lp=LP), **recorded("log_likelihood", y=TERMS)
    )
    assert uqzoo.from_pymc(line(), own).health.ok
    for draws, message in [
        ({"w": W.mean(axis=0) + 1.5 * (W - W.mean(axis=0))}, "do not follow"),
        ({"w": W[:, :2]}, "shape"),
        ({"v": W}, "lacks 'w'"),
    ]:
        with pytest.raises(InputError, match=message):
            uqzoo.from_pymc(line(), trace_of(draws))


def test_a_rows_own_effect_is_integrated_out():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2)
        pm.Normal("y", pm.Normal("own", mu, 3, shape=ROWS), NOISE, observed=Y)
    variance = 3**2 + NOISE**2
    rng = np.random.default_rng(0)
    precision = 1 / 4 + ROWS / variance
    mu = rng.normal(Y.sum() / variance / precision, precision**-0.5, 1000)
    own = mu[:, None] + 9 / variance * (Y - mu[:, None])
    own += rng.normal(0, 3 * NOISE / np.sqrt(variance), own.shape)
    fit = uqzoo.from_pymc(model, trace_of({"mu": mu, "own": own}), seed=0)
    expected = stats.norm.logpdf(Y, mu[:, None], np.sqrt(variance))
    np.testing.assert_allclose(
        fit.idata["log_likelihood"]["y"].values.reshape(-1, ROWS), expected, 1e-4
    )
    new = pd.DataFrame(index=range(2))
    np.testing.assert_allclose(fit.decompose(new)["epistemic"], 9 + mu.var(), rtol=0.05)
    assert abs(np.corrcoef(fit.function_draws(new, seed=0).T)[0, 1]) < 0.03 + 4 / np.sqrt(1000)
    assert fit.model.program(fit.data.take(np.arange(7))).initial_point()["own"].shape == (7,)


def test_rows_that_depend_on_each_other_are_predicted_only_in_training():
    with pm.Model() as model:
        total = pm.Data("income", TABLE["income"]).cumsum()
        pm.Normal("y", pm.Normal("w", 0, 2) * total, NOISE, observed=Y)
    total = TABLE["income"].cumsum().to_numpy()
    w = exact_draws(total[:, None], size=1000)[:, 0]
    fit = uqzoo.from_pymc(model, trace_of({"w": w}), seed=0)
    np.testing.assert_allclose(fit.predict(fit.X[::-1]).mean(), w.mean() * total[::-1])
    with pytest.raises(InputError, match="only its training rows"):
        fit.predict(NEW)


def test_plain_arrays_and_flat_priors_give_what_they_can():
    with pm.Model() as model:
        pm.Normal("y", DESIGN @ pm.Flat("w", shape=3), NOISE, observed=Y)
    fit = uqzoo.from_pymc(model, trace_of({"w": exact_draws(DESIGN, prior_sd=1e9)}), seed=0)
    assert np.isfinite(fit.loo().elpd)
    assert "improper" in fit.evidence().note
    assert fit.model.without_draws == ["w"]
    with pytest.raises(InputError, match=r"pm\.Data"):
        fit.predict(NEW)


def test_a_second_observed_variable_must_be_told_apart():
    with line() as model:
        pm.Normal("other", model["w"][1], 1e3, observed=[0.0, 1.0])
        pm.Potential("gentle", -1e-6 * model["w"][0] ** 2)
    with pytest.raises(InputError, match="observed='y'"):
        uqzoo.from_pymc(model, trace_of({"w": W}))
    fit = uqzoo.from_pymc(model, trace_of({"w": W}), observed="y", seed=0)
    assert not fit.evidence().reliable
    assert all(any(name in note for note in fit.health.notes) for name in ("other", "gentle"))


def test_models_without_rows_to_hold_out_are_refused():
    with pm.Model() as joint:
        pm.MvNormal("y", pm.Normal("mu") * np.ones(ROWS), np.eye(ROWS), observed=Y)
    with pm.Model() as twice:
        y = pm.Data("values", Y)
        mu = pm.Normal("mu")
        pm.Normal("y", mu, observed=y)
        pm.Potential("again", -((y - mu) ** 2).sum())
    for model, message in [(joint, "joint observation"), (twice, "'again' reads"), (W, "pm.Model")]:
        with pytest.raises(InputError, match=message):
            uqzoo.from_pymc(model)


def test_switched_labels_spoil_the_summary_but_not_the_predictions():
    y = np.r_[Y[:20] / 10 - 10, Y[20:] / 10 + 10]
    with pm.Model() as model:
        pm.NormalMixture("y", [0.5, 0.5], pm.Normal("mu", 0, 20, shape=2), sigma=NOISE, observed=y)
    mu = exact_draws(np.eye(2)[(y > 0) * 1], y, 20.0)
    mu[2000:] = mu[2000:, ::-1].copy()
    with pytest.warns(TrustWarning, match="different orders"):
        fit = uqzoo.from_pymc(model, trace_of({"mu": mu}), seed=0)
    assert fit.health.predictions_agree
    assert not fit.evidence().reliable


def test_ordered_classes_and_censored_rows_have_pymcs_likelihood():
    """Without a trace it samples. Short chains do, since the comparison is draw by draw."""
    with pm.Model() as model:
        x = pm.Data("income", TABLE["income"])
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", 0, 3, shape=2, transform=ordered, initval=[-1, 1])
        b = pm.Normal("b")
        pm.OrderedLogistic("rating", b * x, cuts, observed=np.digitize(Y, [3, 5]))
        limit = pm.Data("limit", 4.0 + SITE)
        true = pm.Gumbel.dist(4 + b * x, 2)
        pm.Censored("y", true, None, limit, observed=np.minimum(Y, 4.0 + SITE))
    short = {"draws": 20, "tune": 20, "chains": 1, "quiet": True, "nuts_sampler": "pymc"}
    short |= {"compile_kwargs": {"mode": "FAST_COMPILE"}, "nuts": {"max_treedepth": 2}}
    with pytest.warns(TrustWarning):
        ratings = uqzoo.from_pymc(model, observed="rating", seed=0, **short)
    with pytest.warns(TrustWarning):
        lives = uqzoo.from_pymc(model, ratings.trace, observed="y", seed=0)
    draws = ratings.posterior.draws
    below = special.expit(draws["cuts"][:, None] - np.outer(draws["b"], NEW["income"])[..., None])
    expected = np.diff(below, axis=2, prepend=0, append=1).mean(axis=0)
    np.testing.assert_allclose(ratings.predict(NEW).proba(), expected)

    true = stats.gumbel_r(4 + np.outer(lives.posterior.draws["b"], TABLE["income"]), 2)
    expected = np.where(Y > 4 + SITE, true.logsf(4 + SITE), true.logpdf(Y))
    np.testing.assert_allclose(lives.idata["log_likelihood"]["y"][0], expected, rtol=1e-6)
    np.testing.assert_allclose(lives.predict(TABLE).mean(), true.mean().mean(axis=0))
    assert list(lives.X) == ["income", "censored"]


def with_any_draws(model, **draws):
    """A fit whose trace has the model's log density, wherever its draws lie."""
    joint = Joint(model)
    lp = joint.logp(joint.points(draws))
    trace = trace_of(draws, sample_stats=trace_of({"lp": lp})["posterior"].to_dataset())
    return uqzoo.from_pymc(model, trace, seed=0)


@pytest.mark.parametrize(
    ("observe", "needed"),
    [
        (lambda u, **y: pm.Rice("y", nu=1, sigma=u, **y), "sigma"),
        (lambda u, **y: pm.BetaBinomial("y", n=9, alpha=u, beta=8, **y), "alpha > 0"),
        (lambda u, **y: pm.Bernoulli("y", u / 10, **y), "0 <= p <= 1"),
        (lambda u, **y: pm.Normal("y", pm.math.log(u), 1, **y), "not NaN"),
    ],
    ids=["rice", "beta-binomial", "bernoulli", "normal"],
)
def test_a_parameter_out_of_range_gives_nan_and_names_the_row(observe, needed):
    with pm.Model() as model:
        observe(pm.LogNormal("b") * pm.Data("age", TABLE["age"].abs()), observed=np.ones(ROWS))
    fit = with_any_draws(model, b=np.random.default_rng(0).uniform(0.9, 1.1, 1000))
    with pytest.warns(TrustWarning, match=f"at row 1 is NaN.*{needed}"):
        predicted = fit.predict({"age": [2.0, -1.0]})
    for values in [predicted.proba()] if fit.classes else [predicted.mean(), predicted.median()]:
        assert np.isfinite(values[0]).all()
        assert np.isnan(values[1]).all()


@pytest.mark.parametrize(
    "observe",
    [
        lambda u, **y: pm.Normal("y", 0, u, **y),
        lambda u, **y: pm.Poisson("y", u, **y),
        lambda u, **y: pm.Bernoulli("y", u / 10, **y),
    ],
    ids=["normal", "poisson", "bernoulli"],
)
def test_a_row_at_which_only_some_draws_are_out_of_range_has_no_draws(observe):
    with pm.Model() as model:
        observe(pm.LogNormal("b") + pm.Data("age", TABLE["age"].abs()), observed=np.ones(ROWS))
    fit = with_any_draws(model, b=np.random.default_rng(0).uniform(0.9, 1.1, 1000))
    with pytest.warns(TrustWarning, match="at row 1 is NaN"):
        predicted = fit.predict({"age": [2.0, -0.92]})
    predicted = replace(predicted, check_total=None)  # these draws are not the posterior's
    for joint in (False, True):
        if fit.classes:
            for ask in (predicted.mode, partial(predicted.rvs, 5, seed=0, joint=joint)):
                with pytest.raises(InputError, match="no class can be given"):
                    ask()
        else:
            assert (np.isnan(predicted.rvs(5, seed=0, joint=joint)) == [False, True]).all()


def test_a_subclass_warns_of_a_parameter_out_of_range(fit):
    class Scale(uqzoo.Model):
        def program(self, data):
            with pm.Model() as program:
                pm.Normal("y", 0, pm.LogNormal("b") * pm.Data("x", data.x[:, 0]), observed=data.y)
            return program

    data = checked(Scale(), TABLE[["age"]].abs(), Y)
    trace = trace_of({"b": np.ones(100)})
    posterior = replace(fit.posterior, model=Scale(), table=data, trace=trace)
    with pytest.warns(TrustWarning, match="at row 1 is NaN.*sigma > 0"):
        posterior.predictive(data.schema.encode({"age": [2.0, -1.0]}))


@pytest.mark.parametrize("name", ["sample_stats", "log_likelihood"])
def test_a_renumbered_posterior_is_told_so(name):
    joint = Joint(line())
    recorded = {
        "sample_stats": {"lp": joint.logp(W)},
        "log_likelihood": {"y": stats.norm.logpdf(Y, W @ DESIGN.T, NOISE)},
    }
    whole = trace_of(recorded[name])["posterior"].to_dataset()
    with pytest.raises(InputError, match=f"{name} has 4 x 1000.*renumbered"):
        uqzoo.from_pymc(line(), trace_of({"w": W[::5]}, **{name: whole}))


def test_missing_cells_are_not_sent_to_an_option_that_it_lacks(fit):
    with pytest.raises(InputError, match=r"Fill or drop those rows\.$"):
        fit.predict(NEW.assign(age=np.nan))


def numbered(*names):
    """A fit in which the sites 1 to 4 have effects near 10 to 40."""
    with pm.Model(coords={"site": [1, 2, 3, 4]}) as model:
        a = pm.Normal("a", dims="site")
        pm.Normal("y", sum(a[pm.Data(name, SITE)] for name in names), observed=Y)
    return with_any_draws(
        model, a=np.random.default_rng(0).normal([10, 20, 30, 40], 0.1, (2000, 4))
    )


def test_an_index_takes_positions_and_its_dimension_takes_labels(tmp_path):
    fit = numbered("index")
    fit.save(path := tmp_path / "fit.nc")
    for each in (fit, uqzoo.load(path, model=fit.model.joint.model)):
        for rows in ({"index": [0, 3]}, {"site": [1, 4]}, {"index": [0, 3], "site": [1.0, 4.0]}):
            assert each.predict(rows).mean().round().tolist() == [10, 40]
    with pytest.raises(InputError, match="different groups"):
        fit.predict({"index": [1], "site": [1]})
    with pytest.raises(InputError, match="has values only for"):
        fit.predict({"site": [0]})


def test_a_dimension_of_two_indexes_names_neither():
    names = ("home", "away")
    fit = numbered(*names)
    with pytest.raises(InputError, match=f"its labels as '{names[0]} label'"):
        fit.predict({"site": [1]})
    for rows in ({f"{name} label": [2] for name in names}, {name: [1] for name in fit.X}):
        assert fit.predict(rows).mean().round() == 20 * len(names)


@pytest.mark.parametrize("transform", ["log", "sqrt"])
def test_a_changed_program_of_a_transformed_target_is_not_compared_with_fits_of_y(transform):
    y = np.exp(Y / 5)
    model = Linear(transform=transform, prior_cov=25.0, noise_sd=NOISE)
    own = model.fit(TABLE, y, method="exact", seed=0)
    with model.build(TABLE, y) as program:
        pm.Normal("extra")
    rng = np.random.default_rng(0)
    draws = {
        rv.name: rng.normal(size=(2000, *rv.shape.eval(mode="FAST_COMPILE")))
        for rv in program.free_RVs
    }
    changed = with_any_draws(program, **draws)
    for join in (uqzoo.compare, uqzoo.blend):
        with pytest.raises(InputError, match="with y in the same units"):
            join({"own": own, "changed": changed})


def test_an_array_that_is_used_twice_is_one_column_and_numbered_groups_get_a_note():
    with pm.Model(coords={"site": [1, 2, 3, 4]}) as model:
        a, b = (pm.Normal(name, dims="site") for name in "ab")
        pm.Normal("y", a[SITE] + b[SITE] * TABLE["age"].to_numpy(), observed=Y)
    draws = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 1000, 4)), strict=True))
    fit = with_any_draws(model, **draws)
    predicted = fit.predict({"array 1": [3], "array 2": [2.0]}).mean()
    np.testing.assert_allclose(predicted, (draws["a"] + 2 * draws["b"])[:, 3].mean())
    assert any("0 stands for 1" in note for note in fit.posterior.plan.notes)


def test_a_saved_fit_is_not_blamed_for_a_model_that_holds_other_rows(tmp_path):
    fit, _ = grouped()
    fit.save(path := tmp_path / "fit.nc")
    model = snapshot(fit.model.joint.model)
    pm.set_data({"age": [1.0, 2.0]}, model)
    with pytest.raises(InputError, match="set them back"):
        uqzoo.load(path, model=model)


def test_a_model_of_ln_y_is_told_how_to_join_a_comparison(fit):
    logged = with_any_draws(line(y=np.exp(Y)), w=W[:1000])
    with pytest.raises(InputError, match=r"Jacobian.*log-normal"):
        uqzoo.compare([fit, logged])
