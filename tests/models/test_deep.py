"""The deep models, against their papers' definitions. Their contract is in `test_deep_contract`."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytensor
import pytest
from pytensor.compile.mode import Mode
from scipy import special, stats
from test_deep_contract import slow

import uqzoo
from uqzoo.cli import main
from uqzoo.contract.spec import checked, prepared
from uqzoo.inference.adam import Redrawn
from uqzoo.inference.density.log_density import Density
from uqzoo.models import (
    GP,
    BatchEnsemble,
    DeepEnsemble,
    DeepGP,
    DeepKernel,
    Dropout,
    Linear,
    PriorNetwork,
)
from uqzoo.predictive.dirichlet import Dirichlet
from uqzoo.predictive.mixture import mix

SMALL = DeepEnsemble(hidden=8, n_members=3)
RING = np.exp(2j * np.pi * np.arange(12) / 12).view(float).reshape(-1, 2)


def clouds(rows, seed):
    """Three unit Gaussians, whose centres are at 2 from the origin."""
    labels = np.resize([0, 1, 2], rows)
    X = 2 * RING[4 * labels] + np.random.default_rng(seed).normal(size=(rows, 2))
    return X, np.array(["a", "b", "c"])[labels]


def anywhere(model, X, y, size=1):
    """The rows, the program's density, and some points about its centre."""
    data = prepared(model, checked(model, X, y))
    density = Density(model.program(data))
    points = density.point({}) + 0.5 * np.random.default_rng(0).normal(size=(size, density.size))
    return data, density, points


def layers(weights, sizes):
    """Each layer's matrix and biases."""
    for inputs, units in pairwise(sizes):
        matrix, biases, weights = np.split(weights, [inputs * units, (inputs + 1) * units])
        yield matrix.reshape(units, inputs), biases


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (DeepKernel(hidden=4, n_inducing=6), False),
        (DeepGP(n_inducing=6), True),
        (PriorNetwork(), True),
    ],
    ids=repr,
)
def test_predictions_have_the_programs_likelihood_at_any_point(model, classes):
    X, y = clouds(20, 0)
    data, density, points = anywhere(model, X, y if classes else X[:, 0] ** 2)
    parts = model.loo_components(data, density.variables(points)[0], np.arange(20))
    [expected] = density.at([density.program.observedlogp], points)
    assert parts.logpdf(data.y[:, None]).sum() == pytest.approx(expected.item(), rel=1e-8)


def test_a_deep_gp_without_its_inner_layer_is_the_plain_gp():
    X, _ = clouds(20, 0)
    deep = DeepGP(noise="student", n_inducing=6, priors={"inner_amplitude": 0})
    data, density, points = anywhere(deep, X, X[:, 0] ** 2)
    draws, fixed = density.variables(points)
    draws = {**draws, "inner_amplitude": fixed["inner_amplitude"][None]}
    plain = GP("matern52", noise="student", n_inducing=6)
    theirs = plain.loo_components(prepared(plain, data), draws, np.arange(20)).loc
    ours = deep.loo_components(data, draws, np.arange(20)).loc
    np.testing.assert_allclose(ours, theirs, atol=0.01 * theirs.std())  # but for the nugget


def test_each_member_of_a_batch_has_the_shared_matrices_times_a_factor_of_rank_one(sine):
    data, density, points = anywhere(BatchEnsemble(hidden=(4, 3), n_members=3), *sine(20))
    points = np.repeat(points, 4, axis=0)
    points[:, density.where["member_raw"]] = stats.norm.ppf([[0.01], [0.32], [0.34], [0.67]])
    first, same, *others = density.variables(points)[0]["weights"]
    np.testing.assert_array_equal(first, same)
    for other in others:
        both = (list(layers(weights, data.state["sizes"])) for weights in (first, other))
        for (a, own), (b, theirs) in zip(*both, strict=True):
            assert np.linalg.matrix_rank(a / b) == 1
            assert not np.allclose(a, b)
            assert own[0] != theirs[0]


def test_dropout_removes_whole_hidden_units_at_its_rate_and_keeps_the_mean(sine):
    data, density, points = anywhere(Dropout(hidden=(4, 3), rate=0.2), *sine(20))
    masks, points = density.where["mask_raw"], np.repeat(points, 51, axis=0)
    points[0, masks] = 9.0
    points[1:, masks] = Redrawn(np.arange(7), 50).values(50, np.random.default_rng(0))
    whole, *drawn = density.variables(points)[0]["weights"]
    sizes = data.state["sizes"]
    for number, (matrix, biases) in enumerate(layers(whole, sizes)):
        each = [list(layers(weights, sizes))[number] for weights in drawn]
        kept = np.array([own / matrix for own, _ in each])
        assert (kept == kept[:, :1]).all()
        np.testing.assert_allclose(kept.mean(axis=0), 0.8 if number else 1)
        np.testing.assert_array_equal([own for _, own in each], [biases] * 50)
    plain = Density(DeepEnsemble(hidden=(4, 3)).program(data))
    [usual] = plain.variables(plain.points(density.variables(points[:1])[0]))[0]["weights"]
    np.testing.assert_allclose(np.mean(drawn, axis=0), usual)


@pytest.fixture(scope="module")
def ensemble(sine):
    return SMALL.fit(*sine(), seed=0, tune=32)


def test_optima_are_scored_by_folds_have_no_evidence_and_say_so(ensemble, sine):
    line = Linear().fit(*sine(), seed=0, method="exact")
    table = uqzoo.compare({"nets": ensemble, "line": line})
    nets = table.loc["nets"]
    assert (nets["scored_by"], nets["elpd_ok"], nets["method"]) == ("5-fold", True, "optimise")
    assert nets["elpd"] == ensemble.kfold(5).elpd == ensemble.loo().elpd
    assert nets["elpd"] < ensemble.predict(sine()[0]).logpdf(sine()[1]).sum()
    assert np.isnan([nets["log_evidence"], nets["probability"]]).all()
    assert "no evidence" in nets["notes"]
    assert "no posterior" in ensemble.evidence("smc").note
    assert "not sampled" in repr(ensemble.health)
    assert list(ensemble.summary()) == ["mean"]
    with pytest.raises(uqzoo.InputError, match="optimise"):
        SMALL.fit(*sine(), method="nuts")


def test_held_out_rows_stop_a_network_before_it_fits_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 8)), rng.normal(size=100)
    fit = DeepEnsemble(n_members=2).fit(X, y, seed=0)
    noise = fit.decompose(rng.normal(size=(200, 8)))["aleatoric"].mean()
    assert noise == pytest.approx(1, rel=4 * np.sqrt(2 / 100))


def test_a_climb_that_is_cut_short_or_alone_says_so(sine):
    with pytest.warns(uqzoo.TrustWarning, match="Raise tune above 1.*One optimum has no spread"):
        assert not SMALL.fit(*sine(), seed=0, tune=1, chains=1).convergence.ok


@slow
def test_the_command_fits_scores_saves_and_reports_one(sine, tmp_path, capsys):
    X, y = sine(30)
    X.assign(y=y).to_csv(tmp_path / "a.csv", index=False)
    line = f"run {tmp_path / 'a.csv'} --target y --out {tmp_path} --seed 0 --models"
    assert main([*line.split(), "priornetwork"]) != 0
    assert "is for classes" in " ".join(capsys.readouterr().err.split())
    assert main([*line.split(), "DeepEnsemble", "--tune", "4", "--chains", "2"]) == 0
    assert pd.read_csv(tmp_path / "comparison.csv")["scored_by"].tolist() == ["5-fold"]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "steps of Adam" in page
    assert uqzoo.load(tmp_path / "deepensemble.nc").model == DeepEnsemble()


def test_a_dirichlets_closed_forms_agree_with_monte_carlo():
    alpha, size = np.array([[1.0, 1, 1], [40, 35, 1], [200, 1, 1.5], [2, 5, 3]]), 200_000
    mixture = mix(Dirichlet.from_concentrations(alpha[:, None])).take(np.arange(4))
    for row, own in enumerate(alpha):
        p, mean = np.random.default_rng(row).dirichlet(own, size), own / own.sum()
        for parts, noise, doubt in [
            (mixture.entropy(), special.entr(p), special.kl_div(p, mean)),
            (mixture.variance(), p * (1 - p), (p - mean) ** 2),
        ]:
            for name, values in {"aleatoric": noise.sum(1), "epistemic": doubt.sum(1)}.items():
                assert parts[name][row] == pytest.approx(values.mean(), abs=4 * stats.sem(values))


def test_a_prior_network_climbs_minus_the_reverse_kl():
    X, y = clouds(20, 0)
    model = PriorNetwork(hidden=4, precision=50)
    data, density, points = anywhere(model, X, y, size=2)
    program, generated = density.program, data.state["generated"]

    def divergence(alpha, target):
        logs = special.digamma(alpha) - special.digamma(alpha.sum())
        constant = special.gammaln(target.sum()) - special.gammaln(target).sum()
        return -stats.dirichlet.entropy(alpha) - constant - (target - 1) @ logs

    def loss(point):
        draws, rows = density.variables(point[None])[0], data.take(np.zeros(len(generated), int))
        seen, away = (
            (parts.mean() * parts.precision)[:, 0]
            for at in (data, replace(rows, z=generated))
            for parts in [model.components(data, draws, at)]
        )
        among = sum(map(divergence, seen, 1 + 50 * np.eye(3)[data.y])) / 50
        return among + 90 * np.mean([divergence(alpha, np.ones(3)) for alpha in away])

    values = program.value_vars
    slopes = pytensor.grad(program.datalogp, values)
    climbed = pytensor.function(values, [program.datalogp, *slopes], mode=Mode("py", "None"))
    shapes = [value.shape for value in program.initial_point().values()]
    (first, *gradient), (second, *_) = (
        climbed(*(p[at].reshape(s) for at, s in zip(density.where.values(), shapes, strict=True)))
        for p in points
    )
    assert first - second == pytest.approx(loss(points[1]) - loss(points[0]), rel=1e-7)
    step = 1e-5 * (points[1] - points[0])
    change = (loss(points[0] - step) - loss(points[0] + step)) / 2
    assert np.concatenate(gradient, axis=None) @ step == pytest.approx(change, rel=1e-5)


def test_a_prior_network_tells_overlap_from_distance(tmp_path):
    X, y = clouds(150, 0)
    PriorNetwork().fit(X, y, seed=0, tune=16, fill_missing=True).save(tmp_path / "fit.nc")
    fit = uqzoo.load(tmp_path / "fit.nc")
    overlap, pure, far = (fit.decompose(at) for at in (0 * RING[:1], 3 * RING[::4], 20 * RING))
    flat = np.log(3) - (1 / 2 + 1 / 3)  # the mutual information of a flat Dirichlet
    assert overlap["aleatoric"] > np.log(2) > 2 * pure["aleatoric"].max()
    assert max(overlap["epistemic"].max(), pure["epistemic"].max()) < flat / 4
    np.testing.assert_allclose(far["epistemic"], flat, rtol=0.05)
    beside_a_gap = fit.decompose([[20.0, 0.0], [np.nan, 0.0]])
    assert beside_a_gap["epistemic"][0] == pytest.approx(float(far["epistemic"][0]))

    X_new, y_new = clouds(1000, 1)
    best = np.array(["a", "b", "c"])[(X_new @ RING[::4].T).argmax(axis=1)]
    gaps = 1.0 * (best == y_new) - (fit.predict(X_new).mode() == y_new)
    assert gaps.mean() < 4 * stats.sem(gaps)
    rows = [[0.0, 0.0], [20.0, 0.0]]
    squares = ((fit.function_draws(rows, 4000, seed=0) - fit.predict(rows).proba()) ** 2).sum(2)
    stated = fit.decompose(rows, measure="variance")["epistemic"].values
    assert (np.abs(squares.mean(axis=0) - stated) < 4 * stats.sem(squares)).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DeepEnsemble(n_members=1), "n_members must be a whole number from 2"),
        (lambda: BatchEnsemble(n_members=2.5), "n_members"),
        (lambda: Dropout(rate=0), "rate must be a probability"),
        (lambda: Dropout(effects=["site"]), "takes no effects"),
        (lambda: PriorNetwork(precision=np.nan), "precision"),
        (lambda: PriorNetwork().fit([1.0, 2, 3, 4], [0.5, 1.5, 2.2, 0.1]), "is for classes"),
        (lambda: PriorNetwork(noise="student").fit(*clouds(9, 0)), "no noise"),
        (lambda: DeepKernel(n_features=0), "n_features"),
        (lambda: DeepKernel(hidden=(99, 99)).fit(*clouds(9, 0)), "smaller hidden"),
        (lambda: DeepGP(n_inducing=1), "n_inducing"),
        (lambda: DeepGP().fit(*clouds(10_001, 0)), "at most 10,000 rows"),
        (lambda: DeepGP(priors={"lengthscale": 0}).fit(*clouds(9, 0)), "cannot be zero"),
    ],
)
def test_bad_options_are_refused_with_their_cause(make, message):
    with pytest.raises(uqzoo.InputError, match=message):
        make()
