"""What `run` makes of the target: its flags, its cells and its values."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_diabetes

import uqzoo
from uqzoo.contract.spec import checked
from uqzoo.models import BNN, MLE, Linear
from uqzoo.workflow.family_detection import propose
from uqzoo.workflow.job import Job, Modelling, Roles
from uqzoo.workflow.log import Log
from uqzoo.workflow.model_choice import all_take
from uqzoo.workflow.preparation import prepare

RUN = "run data.csv --target y --models mle --seed 0 --out out"
rng = np.random.default_rng(0)
x, e = rng.normal(size=(2, 300))
TARGETS = {
    "counts": (rng.poisson(np.exp(1 + 0.5 * x + 0.5 * e)), {"noise": "negative_binomial"}),
    "rare counts": (rng.poisson(np.exp(-1.5 + 0.5 * x)), {"noise": "negative_binomial"}),
    "floor": (np.maximum(5 + x + e, 4.5), {"bounds": (4.5, None)}),
    "percent": (np.clip(50 + 30 * x + 20 * e, 0, 100), {"bounds": (0, 100)}),
    "rain": (np.maximum(1 + x + e, 0) ** 2, {"bounds": (0, None), "transform": "sqrt"}),
    "rounded": (np.round(2 * (x + 0.4 * e)) / 2, {"resolution": 0.5}),
    "whole, with steady noise": (np.round(13 + 3.5 * x + 0.7 * e), {"resolution": 1}),
    "seconds in minutes": (np.round(4 * x + e) / 60, {"resolution": 1 / 60}),
    "single precision": (np.round(20 + x / 3 + e / 10, 1).astype(np.float32), {"resolution": 0.1}),
    "fill codes": (np.where(e > 1, -99, 24 + x), {}),
    "finely rounded": (np.round(x + e, 1), {}),
    "grams": (25 * np.round(160 + 20 * x + 15 * e), {}),
    "plain": (x + e, {}),
    "claims": (rng.exponential(np.exp(6 + 0.5 * x)), {"noise": "gamma"}),
    "claims or none": (rng.exponential(np.exp(6 + 0.5 * x)) * (e > 0), {"noise": "gamma"}),
    "incomes": (np.exp(10 + 0.5 * x + 1.5 * e), {"transform": "log"}),
    "steep, with steady noise": (8 + np.exp(1 + x) + 1.5 * e, {}),
    "far from zero": (450 + 15 * x + (4 + x.clip(-3)) * e, {}),
    "nearly exact": (np.exp(x + e / 200), {}),
    "shares": (rng.beta(4 / (1 + np.exp(-x)), 4 / (1 + np.exp(x))), {"noise": "beta"}),
    "stars": (1 + np.digitize(x + e, [-1.8, -1.5, 0, 0.5]), {"noise": "ordinal"}),
    "extra zeros": (rng.poisson(np.exp(2 + 0.3 * x)) * (e > -0.5), {"noise": "zero_inflated"}),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name="data.csv", **columns):
    pd.DataFrame({"x": x, **columns}).to_csv(name, index=False)


@pytest.mark.parametrize("name", TARGETS)
def test_the_kind_of_target_is_noticed(name):
    y, expected = TARGETS[name]
    assert propose(checked(Linear(), x, y))[0] == expected


def test_whole_numbers_that_are_no_counts_stay_continuous(real_data):
    assert propose(checked(Linear(), *load_diabetes(return_X_y=True)))[0] == {}
    X = real_data("penguins").dropna()
    assert propose(checked(Linear(), X, X.pop("body_mass_g")))[0] == {}


@pytest.mark.parametrize(("name", "impossible"), [("claims", 0), ("shares", 1.5), ("stars", 6)])
def test_no_family_is_chosen_that_cannot_have_a_test_row(name, impossible):
    y, family = TARGETS[name]
    assert propose(checked(Linear(), x, y), [impossible])[0] != family


@pytest.mark.parametrize(
    ("name", "asked", "members"),
    [
        ("shares", {"models": ["bne"]}, []),
        ("stars", {"task": "regression"}, []),
        ("claims", {}, ["x"]),
    ],
)
def test_no_family_is_chosen_against_what_was_asked_for(name, asked, members):
    y, family = TARGETS[name]
    is_usable = partial(all_take, Modelling(**asked), members)
    assert propose(checked(Linear(), x, y), None, is_usable)[0] != family


@pytest.mark.parametrize("name", ["claims or none", "shares"])
def test_a_family_that_was_noticed_leaves_the_bne_in_the_run(name):
    table = pd.DataFrame({"x": x, "n": 1 + np.arange(300) % 2, "y": TARGETS[name][0]})
    job = Job(table=table, out=None, roles=Roles("y", weight_column="n"))
    entries = prepare(job, Log()).entries
    assert entries["linear"].model.noise == TARGETS[name][1]["noise"]
    assert entries["bne"].model.observation().support.lower == 0


@pytest.mark.parametrize(
    ("y", "asked", "expected"),
    [
        (TARGETS["claims"][0], None, BNN(transform="sqrt")),
        (TARGETS["claims"][0], "gamma", BNN(noise="gamma")),
        (TARGETS["claims"][0] * (e > 0.25), None, BNN(noise="gamma")),
        (TARGETS["counts"][0], None, BNN(noise="negative_binomial")),
        (TARGETS["counts"][0] ** 2, None, BNN(transform="sqrt", resolution=1)),
    ],
)
def test_the_network_learns_the_noise_of_amounts_and_of_large_counts(y, asked, expected):
    table = pd.DataFrame({"x": x, "y": y})
    job = Job(table=table, out=None, roles=Roles("y"), modelling=Modelling(noise=asked))
    log = Log()
    assert repr(prepare(job, log).entries["bnn"].model) == repr(expected)
    said = " ".join(each.message for each in log.findings if each.code == "family_replaced")
    assert ("bnn" in said) == (expected.transform == "sqrt")


@pytest.mark.parametrize(
    ("name", "inputs", "models", "is_fitted"),
    [
        ("counts", 6, [], False),
        ("counts", 5, [], True),
        ("plain", 6, [], True),
        ("counts", 6, ["gp", "bne"], True),
    ],
)
def test_a_sampled_gp_on_many_inputs_is_left_out_unless_named(name, inputs, models, is_fitted):
    idle = np.random.default_rng(1).normal(size=(300, inputs - 1))
    table = pd.DataFrame(idle).add_prefix("idle").assign(x=x, y=TARGETS[name][0])
    log = Log()
    job = Job(table=table, out=None, roles=Roles("y"), modelling=Modelling(models=models))
    assert ("gp" in prepare(job, log).entries) == is_fitted
    assert ("gp" in log.facts["skipped"]) != is_fitted


def test_a_test_row_that_the_family_cannot_have_is_refused_before_any_fit(call):
    write(y=TARGETS["claims"][0])
    write("test.csv", y=TARGETS["claims or none"][0])
    assert "'y' is 0 in row" in call(f"{RUN} --noise gamma --test test.csv", 2)["error"]


def test_conformal_intervals_of_a_gamma_hold_the_large_amounts_too():
    own = np.random.default_rng(1)
    fit = MLE(noise="gamma").fit(x, own.gamma(3, np.exp(x)), seed=0)
    found = fit.conformal(np.array([-1.5, 1.5]), 0.9, folds=3)
    truth = stats.gamma(3, scale=np.exp([-1.5, 1.5]))
    np.testing.assert_allclose(truth.cdf(found.upper) - truth.cdf(found.lower), 0.9, atol=0.06)


def test_conformal_ends_of_a_blend_do_not_pass_the_trials():
    X = pd.DataFrame({"x": x, "n": 1 + np.arange(300) % 5})
    y = np.random.default_rng(1).binomial(X["n"], stats.logistic.cdf(x))
    models = {"shares": MLE(noise="binomial", trials_column="n"), "counts": MLE(noise="poisson")}
    fits = {name: model.fit(X, y, seed=0) for name, model in models.items()}
    both = uqzoo.blend(fits, weights=dict.fromkeys(fits, 0.5))
    assert both.conformal(pd.DataFrame({"x": [2.0], "n": [2]}), folds=3).upper == 2


def test_run_says_what_it_chose_and_takes_an_override(call):
    write(y=TARGETS["counts"][0])
    result = call(RUN)
    assert result["target"] == {"noise": "negative_binomial"}
    assert any("as counts" in note and "--noise gaussian" in note for note in result["notes"])
    call("predict out/mle.nc data.csv")
    found = pd.read_csv("predictions.csv")
    assert found["lower"].min() == 0
    np.testing.assert_allclose(found["p_at_0"], uqzoo.load("out/mle.nc").predict(x).cdf(0))
    call(f"{RUN} --noise gaussian")
    assert uqzoo.load("out/mle.nc").model == MLE()
    write("test.csv", y=TARGETS["counts"][0] + 0.5)
    assert "noise" not in call(f"{RUN} --test test.csv")["target"]


def test_limits_in_cells_are_the_same_as_a_censored_column(call):
    y = np.clip(np.exp(x + e), 0.5, 6).round(3)
    sides = (y == 6) * 1 - (y == 0.5)
    write(y=[f"{['', '> ', '<'][side]}{value}" for side, value in zip(sides, y, strict=True)])
    write("test.csv", y=["<1", "2", "≥3"] * 100)
    cells = call(f"{RUN} --log --test test.csv")["comparison"][0]["elpd"]
    call("predict out/mle.nc test.csv")
    write(y=y, side=sides)
    write("test.csv", y=[1, 2, 3] * 100, side=[-1, 0, 1] * 100)
    flags = "--log --censored-column side --censoring both --test test.csv"
    assert call(f"{RUN} {flags}")["comparison"][0]["elpd"] == pytest.approx(cells)
    p = uqzoo.load("out/mle.nc").predict(x)
    terms = np.choose(np.arange(300) % 3, [p.cdf(1), p.pdf(2), p.sf(3)])
    assert cells == pytest.approx(np.log(terms).sum())


def test_yes_and_no_mark_censored_rows_and_new_rows_need_neither(call):
    write(y=np.minimum(x + e, 1), cut=np.where(x + e > 1, "yes", "no"))
    call(f"{RUN} --censored-column cut --censoring right")
    np.testing.assert_array_equal(uqzoo.load("out/mle.nc").data.censored, x + e > 1)
    write("new.csv")
    assert call("predict out/mle.nc new.csv")["rows"] == 300


@pytest.mark.parametrize("labels", [("<=50K", ">50K"), ("<50", ">=50"), ("<5", "5-10", ">10")])
def test_labels_with_signs_stay_classes(call, labels):
    write(y=np.resize(labels, 300))
    call(RUN)
    assert set(uqzoo.load("out/mle.nc").classes) == set(labels)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--noise poisson", "'y' is 2.5 in row 9 "),
        ("--exposure-column days", "'days' is 0 in row 2 "),
        ("--bounds 0,2", "in row 9 "),
        ("--bounds 0", "such as 0,100"),
        ("--censored-column days", "--censored-column and --censoring go together"),
        ("--log --transform sqrt", "Leave one out"),
    ],
)
def test_a_mistake_names_the_files_row_or_the_flag(call, flags, message):
    write(y=np.where(np.arange(300) == 7, 2.5, x > 0), days=np.arange(300) % 7)
    assert message in call(f"{RUN} {flags}", 2)["error"]


def test_skewed_groups_are_not_taken_for_skewed_noise():
    site = np.arange(300) % 30
    y = 6 + np.random.default_rng(1).exponential(8, 30)[site] + x + e
    table = pd.DataFrame({"x": x, "site": site})
    assert propose(checked(Linear(), table[["x"]], y)).options
    assert propose(checked(Linear(effects="site"), table, y)).options == {}
