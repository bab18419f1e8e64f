"""Options mean what they say, and a message's advice can be followed."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import uqzoo
from uqzoo.cli import main
from uqzoo.estimators import Classifier, Regressor
from uqzoo.models import MLE, Linear

pytestmark = pytest.mark.filterwarnings("default::uqzoo.TrustWarning")
EXACT = {"method": "exact", "draws": 50, "chains": 2, "random_state": 0}


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("run t.csv --target lift --target drag", "--target"),
        ("run t.csv --target y --seed=1 --group site --seed 2", "--seed"),
        ("predict fit.nc t.csv --level 0.5 --level 0.9", "--level"),
        ("predict fit.nc t.csv --report --report page.html", "--report"),
        ("compare out --test a.csv --test b.csv", "--test"),
        ("report out --title one --title two", "--title"),
        ("suggest fit.nc t.csv -n3 -qn 4", "-n"),
        ("sensitivity fit.nc --sheet a --sheet b", "--sheet"),
        ("demo --out t.csv/a --out t.csv/b", "--out"),
    ],
)
def test_a_flag_that_takes_one_value_refuses_two(line, flag, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").touch()
    assert main(line.split()) == 2
    assert f"{flag} takes one value" in capsys.readouterr().err


def test_a_flag_may_be_repeated_if_it_takes_several_values_or_agrees_with_itself(capsys):
    line = "run absent.csv --target y --target y -q -q --text a --text b"
    assert main(line.split()) == 2
    assert "does not exist" in capsys.readouterr().err


@pytest.mark.parametrize("noise", ["weibull", "beta_binomial", "inverse_gaussian", "quasipoisson"])
def test_a_family_that_is_lacking_is_not_taken_for_a_misspelling(noise):
    with pytest.raises(uqzoo.InputError, match="Choose from 'gaussian'") as caught:
        Linear(noise=noise)
    assert "Did you mean" not in str(caught.value)


@pytest.mark.parametrize(
    ("noise", "meant"), [("poison", "poisson"), ("negative-binomal", "negative_binomial")]
)
def test_a_misspelling_is_still_recognised(noise, meant):
    with pytest.raises(uqzoo.InputError, match=f"Did you mean '{meant}'"):
        Linear(noise=noise)


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_the_estimators_take_every_option_of_fit(kind):
    parameters = inspect.signature(Linear.fit).parameters.values()
    options = {p.name: p.default for p in parameters if p.kind == p.KEYWORD_ONLY}
    options["random_state"] = options.pop("seed")
    assert kind().get_params() == options | {"model": None, "progress": False}


@pytest.fixture
def runs(monkeypatch):
    """Limits the automatic run to its quickest model, and records its keywords."""
    calls = []

    def run(table, whole=uqzoo.run, **options):
        calls.append(options)
        return whole(table, models="mle", **options)

    monkeypatch.setitem(vars(uqzoo), "run", run)
    return calls


def rows(count=60):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=count), "b": rng.normal(size=count)})
    return X, (2 * X["a"] - X["b"] + rng.normal(0, 0.1, count)).to_numpy()


@pytest.mark.parametrize("model", [MLE(), "auto"])
def test_an_estimators_advice_on_missing_values_can_be_followed(model, runs):
    X, y = rows()
    X.loc[:4, "a"] = np.nan
    with pytest.raises(uqzoo.InputError, match="fill_missing=True"):
        Regressor(model, random_state=0).fit(X, y)
    for table in (X, X.to_numpy()):
        filled = Regressor(model, fill_missing=True, random_state=0).fit(table, y)
        assert len(filled.fit_.y) == 60
        sd = filled.predict(table, return_std=True)[1]
        assert sd[:5].min() > sd[5:].max()
    assert len(Regressor(model, drop_missing=True, **EXACT).fit(X, y).fit_.y) == 55


def test_the_automatic_model_passes_on_the_other_options(runs):
    with ThreadPoolExecutor(1) as pool:
        given = {"extend": False, "count_copies": True, "executor": pool, "cores": 1}
        fitted = clone(Regressor("auto", **given, **EXACT)).fit(*rows())
    assert given.items() <= runs[0].items()
    assert not fitted.fit_.settings.extend


@pytest.mark.parametrize("model", [MLE(), "auto"])
def test_a_class_that_loses_its_rows_is_not_among_the_classes(model, runs):
    X, y = rows()
    noise = np.random.default_rng(1).normal(0, 1.5, 60)
    labels = np.where(y + noise > 0, "up", "down").astype(object)
    labels[:3] = ["absent", "absent", None]
    X.loc[:1, "a"] = np.nan
    fitted = Classifier(model, drop_missing=True, random_state=0).fit(X, labels)
    assert list(fitted.classes_) == ["down", "up"]
    assert list(fitted.predict(pd.DataFrame({"a": [-3.0, 3.0], "b": 0.0}))) == ["down", "up"]


def test_the_automatic_model_uses_every_column_whatever_its_name(runs):
    X, y = rows()
    X = X.set_axis([" y", "b*"], axis=1).assign(id=np.arange(60), constant=1.0)
    y = y + X["id"].to_numpy()
    assert Regressor("auto", **EXACT).fit(X, y).score(X, y) > 0.999


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_the_automatic_model_matches_unnamed_columns_by_position(runs):
    X, y = rows()
    forms = [X, X.to_numpy(), X.set_axis([1, 0], axis=1)]
    expected = Regressor(MLE()).fit(X, y).predict(X)
    for training in forms:
        fitted = Regressor("auto", **EXACT).fit(training, y)
        for new in forms:
            np.testing.assert_allclose(fitted.predict(new), expected)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_the_automatic_model_keeps_every_level_of_an_input(runs, dtype):
    X, y = rows()
    X["kind"] = pd.Series(np.resize(["a", "A", "NA"], 60), dtype=dtype)
    found = Regressor("auto", **EXACT).fit(X, y).predict(X)
    np.testing.assert_allclose(found, Regressor(MLE()).fit(X, y).predict(X))
