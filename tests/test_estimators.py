"""The estimators under scikit-learn's own checks, and inside its tools."""

import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor, StackingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import uqzoo
from uqzoo.estimators import Classifier, Regressor
from uqzoo.models import BNE, MLE, Linear, Polynomial
from uqzoo.workflow import model_choice

ROUNDING = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Its 30 inputs fit the repeated rows with no noise. Rounding then follows the rows' order, "
        "which the check shuffles, and moves predictions by 4e-6 where it allows 1e-7."
    )
}


@parametrize_with_checks(
    [
        # The checks take repeated rows for weights, and not for rows that were entered twice.
        Regressor(method="exact", draws=10, count_copies=True),
        Classifier(method="laplace", draws=50, chains=2, count_copies=True),
    ],
    expected_failed_checks=lambda estimator: ROUNDING if isinstance(estimator, Regressor) else {},
)
def test_scikit_learns_checks(estimator, check):
    """scikit-learn skips its array API check unless SciPy opts in."""
    check(estimator)


def test_a_pipeline_in_two_processes_scores_as_least_squares_does(sine):
    X, y = sine()
    powers = PolynomialFeatures(3, include_bias=False)
    ours = cross_val_score(make_pipeline(powers, Regressor(MLE())), X, y, cv=2, n_jobs=2)
    theirs = cross_val_score(make_pipeline(powers, LinearRegression()), X, y, cv=2)
    np.testing.assert_allclose(ours, theirs)


def test_a_grid_search_reaches_the_models_options():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (60, 1))
    y = X[:, 0] ** 3 - 2 * X[:, 0] + rng.normal(0, 0.2, 60)
    start = Regressor(Polynomial(1), method="exact", random_state=0)
    search = GridSearchCV(make_pipeline(start), {"regressor__model__degree": [1, 2, 3]}, cv=3)
    assert search.fit(X, y).best_estimator_[0].fit_.model.degree == 3
    assert start.model == Polynomial(1)
    with pytest.raises(uqzoo.InputError, match="Did you mean 'degree'"):
        start.set_params(model__degre=2)


@pytest.mark.parametrize("as_table", [lambda frame: frame, pl.from_pandas])
def test_tables_keep_their_names_and_text(sine, as_table):
    X, y = sine()
    X = X.assign(site=["a", "b", "c"] * 20)
    estimator = Regressor(method="exact", random_state=0).fit(as_table(X), y)
    expected = Linear().fit(X, y, method="exact").predict(X)
    found = estimator.predict(as_table(X), return_std=True)
    np.testing.assert_allclose(found, [expected.mean(), expected.std()])
    assert "w[site[b]]" in estimator.fit_.summary().index


def test_a_log_transform_predicts_the_median(sine):
    X, y = sine()
    estimator = Regressor(MLE(transform="log")).fit(X, np.exp(y))
    np.testing.assert_allclose(
        np.log(estimator.predict(X)), LinearRegression().fit(X, y).predict(X)
    )
    with pytest.raises(uqzoo.InputError, match="no finite mean"):
        estimator.predict(X, return_std=True)


def test_probabilities_are_in_the_order_of_the_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1))
    y = np.array([10, 2, -1])[(X * [1, 0, -1] + rng.gumbel(size=(2000, 3))).argmax(axis=1)]
    ours, theirs = Classifier(MLE()).fit(X, y), LogisticRegression(C=np.inf).fit(X, y)
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    # Averaging over the weights moves a probability by the order of 1 / rows.
    np.testing.assert_allclose(ours.predict_proba(X[:50]), theirs.predict_proba(X[:50]), atol=2e-3)


def test_the_bne_is_the_final_estimator_of_a_stack(sine):

    (X, y), (X_new, y_new) = sine(), sine(200, seed=1)
    members = [("line", LinearRegression()), ("forest", RandomForestRegressor(20, random_state=0))]
    final = Regressor(BNE(members=["x0", "x1"], warp=False), random_state=0)
    stack = StackingRegressor(members, final, passthrough=True).fit(X, y)
    mean, sd = stack.predict(X_new, return_std=True)
    assert np.sqrt(np.mean((mean - y_new) ** 2)) < 1.5 * 0.2  # the noise's own sd is 0.2
    assert 0.5 < np.mean(((mean - y_new) / sd) ** 2) < 2


def test_with_no_random_state_the_seed_comes_from_numpys_global_one(sine):
    def seed(start):
        np.random.seed(start)  # noqa: NPY002
        return Regressor(method="exact", draws=10).fit(*sine()).fit_.settings.seed

    assert seed(0) == seed(0) != seed(1)


def test_the_automatic_model_is_the_one_that_the_run_recommends():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (60, 1))
    y = x[:, 0] ** 2 + rng.normal(0, 0.3, 60)
    regressor = clone(Regressor("auto", method="exact", draws=100, random_state=0))
    assert regressor.get_params()["model"] == "auto"
    with pytest.warns(uqzoo.TrustWarning, match="Skipped"):
        regressor.fit(x, y)
    assert regressor.result_.answer.model == "polynomial"
    assert regressor.fit_ is regressor.result_.best
    curve = Polynomial(degree=2, shrink=True).fit(x, y, method="exact", draws=100, seed=0)
    expected = curve.predict(x).mean()
    np.testing.assert_allclose(pickle.loads(pickle.dumps(regressor)).predict(x), expected)
    with pytest.raises(uqzoo.InputError, match="has no options"):
        regressor.set_params(model__degree=2)


def test_the_automatic_classifier_keeps_every_label_apart(monkeypatch):
    monkeypatch.setattr(model_choice, "_FOR_CLASSES", ("linear",))
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"y": np.repeat([-2.0, 0, 2], 30) + rng.normal(0, 0.7, 90)})
    labels = np.repeat(["a", "NA", "A"], 30)
    classifier = Classifier("auto", random_state=0).fit(X, labels)
    assert list(classifier.classes_) == ["A", "NA", "a"]
    assert list(classifier.predict(pl.DataFrame({"y": [-2.0, 0.0, 2.0]}))) == ["a", "NA", "A"]
