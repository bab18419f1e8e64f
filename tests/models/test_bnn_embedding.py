"""What a network reads beside its inputs: steps, logs and contrasts."""

import numpy as np
import pytest
from test_bnn import districts, short_fit, table, training

from uqzoo import load
from uqzoo.contract.spec import checked, prepared
from uqzoo.inference.density.log_density import Density
from uqzoo.models import BNN
from uqzoo.models.bnn.embedding import Embedding
from uqzoo.models.bnn.state import Architecture, network_inputs
from uqzoo.models.bnn.steps import Steps, stepped_inputs


def test_steps_are_apart_on_tied_rows_and_no_more_than_the_values_need():
    rng = np.random.default_rng(0)
    mostly_zero = rng.exponential(size=200) * (rng.random(200) < 0.2)
    two_values = np.resize([0.3, 0.1 + 0.2, 1.0], 200)
    z = np.c_[mostly_zero, two_values, rng.integers(4, size=200)]
    inputs = stepped_inputs(z, room=100)
    assert np.bincount(inputs).tolist() == [10, 0, 2]
    steps = Steps.learnt(z, inputs)
    assert np.linalg.matrix_rank(np.c_[z, steps.of(z)]) == 1 + 10 + 1 + 1 + 2
    assert np.bincount(stepped_inputs(z, room=3)).tolist() == [1, 0, 1]


def test_a_fold_learns_its_own_steps_even_of_an_input_that_it_finds_constant():
    X, y = table(40)
    X["c"] = np.r_[np.zeros(37), 1, 2, 3]
    data = training(BNN(), X, y)
    fold = data.take(np.arange(30))
    state = BNN().prepare_again(fold)
    assert Architecture.read(state) == Architecture.read(data.state)
    np.testing.assert_allclose(network_inputs(fold.z, state)[:, 3:].mean(axis=0), 0, atol=1e-12)


def test_a_contrast_of_logs_is_the_ratio_of_two_amounts_in_any_units():
    X, crowding = districts(300)
    features = []
    for units in (1, [1e-3, 50, 7]):
        data = training(BNN(), X * units, crowding)
        assert Embedding.read(data.state).logs.inputs.tolist() == [0, 1]
        features.append(network_inputs(data.z, data.state))
    np.testing.assert_allclose(*features, atol=1e-8)
    assert features[0].shape[1] == 3 + 30 + 2 + 1
    assert abs(np.corrcoef(features[0][:, -1], crowding)[0, 1]) > 0.98


def test_the_path_weighs_logs_and_contrasts_by_their_documented_scales():
    X, y = districts(50)
    fixed = {"roughness": 0, "amplitude": 0, "linearity": 1.7, "intercept": 0}
    model = BNN(hidden=1, priors=fixed | {"logarithm_scale": [2, 3, 4], "contrast_scale": 5})
    data = training(model, X, y)
    density = Density(model.program(data))
    point = np.zeros(density.size)
    point[density.where["weights_raw"]] = 1
    weights = density.variables(point[None])[0]["weights"][0]
    np.testing.assert_allclose(weights[-3:], 1.7 * np.array([2, 3, 5]) / np.sqrt(3))


def test_an_input_that_a_lengthscale_turns_off_is_not_read_through_a_ratio():
    data = training(BNN(priors={"lengthscale": [1e9, 100, 1]}), *districts(100))
    assert Embedding.read(data.state).n_features == 30


def test_a_fold_learns_its_own_ratios_even_where_an_amount_is_always_zero():
    X, y = districts(60)
    X["c"] = np.r_[np.zeros(55), 1, 2, 3, 9, 50]
    data = training(BNN(), X, y)
    assert Embedding.read(data.state).logs.inputs.tolist() == [0, 1, 2]
    fold = data.take(np.arange(50))
    features = network_inputs(fold.z, BNN().prepare_again(fold))
    assert features.shape[1] == Architecture.read(data.state).n_inputs
    np.testing.assert_allclose(features[:, -4:-1].std(axis=0), [1, 1, 0], atol=1e-12)
    assert abs(np.corrcoef(features[:, -1], y[:50])[0, 1]) > 0.95


@pytest.mark.parametrize(("gaps", "logged"), [(9, [0, 1]), (10, [1])])
def test_an_amount_whose_gaps_are_predicted_from_their_filling_has_no_log(gaps, logged):
    X, y = districts(100)
    X.iloc[:gaps, 0] = np.nan
    data = prepared(BNN(), checked(BNN(), X, y, fill_missing=True))
    assert Embedding.read(data.state).logs.inputs.tolist() == logged


def test_a_ratio_is_learnt_from_a_few_dozen_rows():
    X, crowding = districts(250)
    y = np.random.default_rng(1).normal(10 * crowding, 0.2)
    fit = short_fit(BNN(), X[:50], y[:50], tune=40, draws=10)
    assert np.median(np.abs(fit.predict(X[50:]).median() - 10 * crowding[50:])) < 0.2


def test_steps_and_the_path_never_take_a_network_past_the_limit():
    rng = np.random.default_rng(0)
    for inputs, hidden, classes in [(3, (66, 62), 0), (400, None, 20)]:
        X, y = rng.normal(size=(60, inputs)), rng.normal(size=60)
        data = training(
            BNN(hidden=hidden),
            X,
            np.arange(60).astype(str)[np.arange(60) % classes] if classes else y,
        )
        assert 2500 < Architecture.read(data.state).n_weights <= 5000


def test_inputs_with_no_steps_are_fitted_and_saved(tmp_path):
    X, y = {"site": list("ab") * 20}, np.random.default_rng(0).normal([0, 5] * 20, 0.1)
    fit = short_fit(BNN(hidden=3), X, y, tune=20, draws=10)
    fit.save(tmp_path / "fit.nc")
    found = load(tmp_path / "fit.nc").predict({"site": ["a", "b"]}).median()
    np.testing.assert_allclose(found, [0, 5], atol=4 * 0.1 / np.sqrt(20))


def test_a_jump_in_a_skewed_input_is_found_among_idle_ones():
    """The jump lies within a hundredth of an sd of most rows, where a ramp cannot turn."""
    rng = np.random.default_rng(0)
    X = np.exp(3 * rng.normal(size=(400, 4)))
    truth = 1.0 * (X[:, 0] > 0.5)
    fit = short_fit(BNN(), X[:150], rng.normal(truth[:150], 0.2), tune=40, draws=10)
    assert np.abs(fit.predict(X[150:]).median() - truth[150:]).mean() < 0.1
