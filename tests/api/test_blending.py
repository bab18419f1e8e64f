"""Blends, against their members."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, special

import uqzoo
from uqzoo import InputError, TrustWarning
from uqzoo.findings.sampling import saved_sampling_problem
from uqzoo.inference.convergence import Convergence
from uqzoo.models import MLE, Linear, Polynomial
from uqzoo.validation.holdout import fold_fits

EXACT = {"method": "exact", "seed": 0}


@pytest.fixture(scope="module")
def pair(sine):
    fits = {name: Polynomial(d).fit(*sine(), **EXACT) for name, d in (("a", 1), ("b", 4))}
    for fit in fits.values():
        fit.loo(repair=True)
    return fits


def ramp(x):
    """A column, and a copy of it that levels off beyond [-1, 1]."""
    return pd.DataFrame({"x": x, "capped": np.clip(x, -1, 1)})


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 200)
    return ramp(x), x + rng.normal(0, 0.2, 200)


def test_the_parts_of_the_variance_add_up(pair):
    x = [0.5, 5.0, 11.0]
    parts = uqzoo.blend(pair, {"b": 3, "a": 1}).decompose(x)
    a, b = (fit.predict(x) for fit in pair.values())
    mean = 0.25 * a.mean() + 0.75 * b.mean()
    second = 0.25 * (a.var() + a.mean() ** 2) + 0.75 * (b.var() + b.mean() ** 2)
    np.testing.assert_allclose(parts.aleatoric + parts.parametric + parts.structural, parts.total)
    np.testing.assert_allclose(parts.total, second - mean**2)
    np.testing.assert_allclose(parts.structural, 0.25 * 0.75 * (a.mean() - b.mean()) ** 2)


def test_the_parts_of_the_entropy_add_up_to_the_mixtures(pair):
    parts = uqzoo.blend(pair, [1, 3]).decompose([10.5], measure="entropy")
    grid = np.linspace(-15, 15, 6001)
    a, b = (fit.predict([10.5]).pdf(grid[:, None])[:, 0] for fit in pair.values())
    entropy = integrate.trapezoid(special.entr(0.25 * a + 0.75 * b), grid)
    total = parts.aleatoric + parts.parametric + parts.structural
    assert total.item() == pytest.approx(entropy, abs=1e-3)


def test_structural_uncertainty_appears_only_where_the_models_part(line):
    X, y = line
    blend = uqzoo.blend({name: Linear().fit(X[[name]], y, **EXACT) for name in X}, [1, 1])
    inside, beyond = blend.decompose(X), blend.decompose(ramp([-3.0, 3.0]))
    print(f"Structural: {inside.structural.max():.1e} inside, {beyond.structural.values} beyond")
    assert inside.structural.max() < 1e-20
    slope = np.polyfit(X["x"], y, 1)[0]  # the means are two slopes apart
    np.testing.assert_allclose(beyond.structural, slope**2, rtol=0.01)
    assert beyond.outside.all()


def test_lopsided_stacking_of_similar_models_is_pointed_out(line, pair):
    X, y = line
    blend = uqzoo.blend([Linear(noise_sd=sd).fit(X[["x"]], y, **EXACT) for sd in (0.3, 0.303)])
    assert blend.weights.max() > 0.9
    assert "hides their disagreement" in blend.health.notes[0]
    clear = uqzoo.blend(pair)
    assert clear.weights["b"] > 0.9
    assert not clear.notes


def test_weights_come_from_the_comparison(pair):
    table = uqzoo.compare(pair).loc[list(pair)]
    np.testing.assert_allclose(uqzoo.blend(pair).weights, table["weight"])
    np.testing.assert_allclose(uqzoo.blend(pair, "probability").weights, table["probability"])
    assert "optimistic" in uqzoo.blend(pair).loo().note


def test_cross_validation_mixes_the_members(pair):
    blend = uqzoo.blend(pair, [1, 3])
    for score in (lambda fit: fit.loo(), lambda fit: fit.kfold(3)):
        a, b = (np.exp(score(fit).elpd_i) for fit in pair.values())
        np.testing.assert_allclose(score(blend).elpd_i, np.log(0.25 * a + 0.75 * b))
        assert "optimistic" not in score(blend).note
    for held, refit in fold_fits(blend.model_average, 3):
        density = refit.predict(blend.X.iloc[held]).logpdf(blend.y[held])
        np.testing.assert_allclose(density, blend.kfold(3).elpd_i[held])


def test_function_draws_keep_each_members_shape(pair):
    blend, x = uqzoo.blend(pair, [1, 3]), [0.0, 5.0, 10.0]
    draws, mean = blend.function_draws(x, 4000, seed=0), blend.predict(x, noise=False)
    straight = np.abs(np.diff(draws, 2)[:, 0]) < 1e-9
    assert straight[:2000].mean() == pytest.approx(0.25, abs=4 * np.sqrt(0.25 * 0.75 / 2000))
    assert (np.abs(draws.mean(axis=0) - mean.mean()) < 4 * mean.std() * np.sqrt(2 / 4000)).all()


def test_members_may_have_different_columns(sine, tmp_path):
    X, y = sine()
    X = X.assign(site=np.where(X["x"] > 3, "far", "near"), square=X["x"] ** 2)
    columns = {"a": ["x", "site"], "b": ["square", "x"]}
    fits = {name: Linear().fit(X[used], y, **EXACT) for name, used in columns.items()}
    blend = replace(uqzoo.blend(fits, [1, 1]), annotations={"why": "test"})
    expected = np.mean([fit.predict(X).mean() for fit in fits.values()], axis=0)
    for table in (X[["square", "site", "x"]], blend.X):
        np.testing.assert_allclose(blend.predict(table).mean(), expected)
    with pytest.raises(InputError, match="cannot be matched by position"):
        blend.predict(X.to_numpy())
    assert blend.predict(X[:0]).mean().shape == (0,)
    blend.save(tmp_path / "blend.nc")
    loaded = uqzoo.load(tmp_path / "blend.nc")
    xr.testing.assert_identical(loaded.decompose(X), blend.decompose(X))
    assert (loaded.annotations, loaded.loo().elpd) == (blend.annotations, blend.loo().elpd)
    with pytest.raises(InputError, match="column 'x', with different values"):
        uqzoo.blend([fits["a"], Linear().fit(X[["x"]] * 2, y, **EXACT)], [1, 1])


def test_an_array_keeps_its_order_whichever_member_comes_first():
    rng = np.random.default_rng(0)
    X = rng.uniform(0.1, 1, (40, 3))
    y, new = X[:, 0] + 10 * X[:, 2] + rng.normal(0, X[:, 1]), [[0.5, 0.2, 0.9]]
    fits = [m.fit(X, y, **EXACT) for m in (Linear(noise_column="x1", noise_sd=0), Linear())]
    expected = np.mean([fit.predict(new).mean() for fit in fits])
    for members in (fits, fits[::-1]):
        assert uqzoo.blend(members, [1, 1]).predict(new).mean() == pytest.approx(expected)
    other = Linear(noise_column="x1", noise_sd=0).fit(X[:, :2], y, **EXACT)
    third = Linear(noise_column="e", noise_sd=0).fit({"x0": X[:, 0], "e": X[:, 1]}, y, **EXACT)
    with pytest.raises(InputError, match="different noise columns"):
        uqzoo.blend([other, third], [1, 1])


def test_conformal_reads_an_array_as_predict_does_though_a_member_has_no_weight(line):
    X, y = line[0].assign(capped=line[0]["x"] ** 2), line[1]
    fits = [Linear().fit(table, y, **EXACT) for table in (X, X[["capped"]])]
    blend = uqzoo.blend(fits, [0, 1])
    np.testing.assert_array_equal(
        blend.conformal(X[:3].to_numpy(), folds=3).lower, blend.conformal(X[:3], folds=3).lower
    )


def test_classes(sine):
    X, y = sine()
    labels = pd.cut(y, 3, labels=["low", "middle", "high"])
    fits = [MLE(basis="polynomial", degree=d).fit(X, labels, seed=0) for d in (1, 2)]
    blend, (a, b) = uqzoo.blend(fits, [1, 3]), (fit.predict(X).proba() for fit in fits)
    np.testing.assert_allclose(blend.predict(X).proba(), 0.25 * a + 0.75 * b)
    total, first, second = (special.entr(p).sum(axis=1) for p in (0.25 * a + 0.75 * b, a, b))
    parts = blend.decompose(X)
    np.testing.assert_allclose(parts.total, total)
    np.testing.assert_allclose(parts.structural, total - 0.25 * first - 0.75 * second, atol=1e-12)
    assert blend.function_draws(X[:2], 5).shape == (5, 2, 3)
    assert np.isfinite(uqzoo.calibration(blend).scores).all()


def test_members_of_log_y(sine):
    X, y = sine()
    logs = [Polynomial(d, transform="log").fit(X, np.exp(y), **EXACT) for d in (1, 4)]
    plain = Polynomial(4).fit(X, np.exp(y), **EXACT)
    assert uqzoo.blend(logs, [1, 1]).decompose([3.0]).scale == "log"
    assert uqzoo.blend([logs[0], plain], [0, 1]).decompose([3.0]).scale == "original"
    mixed = uqzoo.blend([logs[1], plain], [1, 1])
    median = mixed.predict([3.0]).median()
    assert logs[1].predict([3.0]).cdf(median) + plain.predict([3.0]).cdf(median) == pytest.approx(1)
    assert mixed.predict([3.0]).ppf(0) == -np.inf
    assert uqzoo.blend(logs, [1, 1]).predict([3.0]).ppf(0) == 0
    assert mixed.decompose([3.0]).measure == "entropy"
    with pytest.raises(InputError, match="no common scale"):
        mixed.decompose([3.0], measure="variance")


def test_a_members_problems_are_the_blends(altered, pair):
    stuck = altered(
        pair["b"], convergence=Convergence(sampling_findings=(saved_sampling_problem("Stuck."),))
    )
    with pytest.warns(TrustWarning, match="unreliable score for 'b'"):
        blend = uqzoo.blend({**pair, "b": stuck})
    assert blend.health.sampling_problems == ("In 'b': Stuck.",)
    assert blend.loo().warning
    assert "Stuck." in blend._repr_html_()
    assert uqzoo.blend({**pair, "b": stuck}, [1, 0]).health.ok


@pytest.mark.parametrize(
    "weights", ["stack", [1], [1, -1], [0, 0], [1, np.nan], [1, np.inf], {"a": 1, "c": 1}, None]
)
def test_bad_weights_are_refused(pair, weights):
    with pytest.raises(InputError, match="weights"):
        uqzoo.blend(pair, weights)
