"""Filled cells, and places on the globe."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import haversine_distances

import uqzoo
from uqzoo import InputError
from uqzoo.contract.spec import checked
from uqzoo.data.training import before, without
from uqzoo.models import BNE, GP, MLE, Linear
from uqzoo.validation import held_out
from uqzoo.validation.holdout import fold_fits

NOISE, LEFT = 0.2, 0.8
#: y = a + 2b + noise, and b = 0.6a + `LEFT` e. So a row without b has the mean 2.2a, and this sd.
WIDE = np.hypot(NOISE, 2 * LEFT)
NEW = pd.DataFrame({"a": [1.0, 1.0], "b": [0.6, np.nan], "kind": "p"})


def table(rows=600, missing=0.3, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=rows)
    b = 0.6 * a + LEFT * rng.normal(size=rows)
    X = pd.DataFrame({"a": a, "b": b, "kind": rng.choice([*"pq"], rows)})
    y = a + 2 * b + 3 * (X["kind"] == "q") + rng.normal(0, NOISE, rows)
    return X.assign(b=X["b"].mask(rng.random(rows) < missing)), y.rename("y")


@pytest.fixture(scope="module")
def learnt():
    return Linear().fit(*table(), seed=0, fill_missing=True)


def test_a_fit_to_the_past_scales_and_fills_as_if_it_were_all():
    X, y = table(200)
    X["a"] += np.arange(200) / 10
    whole, past = (checked(Linear(), X[:end], y[:end], fill_missing=True) for end in (200, 80))
    np.testing.assert_allclose(before(whole, np.arange(80, 200)).z, past.z, atol=1e-9)


def test_a_gap_widens_its_row_and_leaves_complete_rows_sharp(learnt):
    predictive = learnt.predict(NEW)
    assert learnt.health.grade == "sound"
    np.testing.assert_allclose(predictive.std(), [NOISE, WIDE], rtol=4 / 360**0.5)
    np.testing.assert_array_less(np.abs(predictive.mean() - 2.2), [0.06, 0.5])
    assert any("Filled the empty cells" in note for note in learnt.health.notes)
    pd.testing.assert_frame_equal(learnt.X, table()[0], check_dtype=False)


@pytest.mark.parametrize(
    ("model", "missing", "method"),
    [(Linear(), 0, "exact"), (MLE(), 0, "exact"), (Linear(), 0.008, "nuts")],
)
def test_a_gap_that_training_scarcely_had_is_drawn_from_the_other_inputs(model, missing, method):
    fit = model.fit(*table(missing=missing), seed=0, method=method, fill_missing=True)
    np.testing.assert_allclose(fit.predict(NEW).std(), [NOISE, WIDE], rtol=4 / 1200**0.5)
    unseen = fit.predict(NEW[:1].assign(kind="r"))  # either level, at about even odds
    assert unseen.mean()[0] == pytest.approx(2.2 + 1.5, abs=0.4)
    assert unseen.std()[0] == pytest.approx(1.5, abs=0.1)
    assert fit.predict(NEW[1:]).std() == pytest.approx(fit.predict(NEW).std()[1])
    assert fit.predict(NEW).rvs(4000, seed=0, joint=True)[:, 1].std() == pytest.approx(
        WIDE, rel=0.15
    )


def test_a_gps_loo_with_gaps_is_that_of_dense_algebra():
    X, y = table(40)
    priors = {"amplitude": 2.0, "lengthscale": 3.0, "noise_sd": NOISE, "gap_sd": 1.5}
    fit = GP("rbf", "zero", priors=priors).fit(X, y, seed=0, fill_missing=True)
    x = fit.data.x
    whole = 4 * np.exp(-((x[:, None] - x) ** 2).sum(axis=2) / 18)
    precision = np.linalg.inv(whole + np.diag(NOISE**2 + 1.5**2 * X["b"].isna()))
    np.testing.assert_allclose(held_out(fit).predictive.var(), 1 / np.diag(precision), rtol=1e-6)
    np.testing.assert_allclose(
        y - held_out(fit).predictive.mean(), precision @ y / np.diag(precision), atol=1e-6
    )


def test_a_gap_makes_classes_less_sure():
    X, y = table(300, missing=0)
    fit = Linear().fit(X[["a", "b"]], y - 3 * (X["kind"] == "q") > 0, seed=0, fill_missing=True)
    known, unknown = fit.predict(NEW).proba()[:, 1]
    assert known > 0.99
    assert unknown == pytest.approx(0.914, abs=0.05)  # Φ(2.2 / WIDE)


@pytest.mark.filterwarnings("ignore::uqzoo.TrustWarning")  # the run is short
def test_a_missing_member_is_filled_from_the_others():
    rng = np.random.default_rng(0)
    truth = rng.uniform(100, 1000, 150)
    X = pd.DataFrame({f"m{k}": truth + rng.normal(0, 1, 150) for k in range(2)})
    X["m0"] = X["m0"].mask(np.arange(150) % 4 == 0)
    model = BNE("m*", delta=False, warp=False)
    fit = model.fit(X, truth, seed=0, fill_missing=True, draws=200)
    predictive = fit.predict({"m0": [500.0, np.nan], "m1": [500.0, 500.0]})
    np.testing.assert_allclose(predictive.mean(), 500, atol=0.3)
    np.testing.assert_allclose(predictive.std(), [0.5**0.5, 1], rtol=0.25)


def test_a_fold_is_filled_from_its_own_rows_alone():
    X, y = table(60)
    held, wild = np.arange(20), X.copy()
    wild.loc[:19, "b"] = -5 * wild["a"][:20]
    first, second = (without(checked(Linear(), t, y, fill_missing=True), held) for t in (X, wild))
    np.testing.assert_allclose(first.x[:, 1], second.x[:, 1], atol=0.02)  # where EM stops
    whole = checked(Linear(), wild, y, fill_missing=True).x[20:, 1]
    assert np.abs(whole - second.x[:, 1]).max() > 1


def test_a_fit_with_gaps_is_saved_whole(learnt, tmp_path):
    score = learnt.kfold(2).elpd
    learnt.save(tmp_path / "fit.nc")
    loaded = uqzoo.load(tmp_path / "fit.nc")
    assert loaded.kfold(2).elpd == score
    for first, second in zip(
        *(fold_fits(f.model_average, 2) for f in (learnt, loaded)), strict=True
    ):
        np.testing.assert_array_equal(first[1].predict(NEW).var(), second[1].predict(NEW).var())
    assert loaded.decompose(NEW).equals(learnt.decompose(NEW))


def test_every_kind_of_column_can_have_gaps():
    rows = np.arange(24)
    X = pd.DataFrame({"n": rows**2.0, "flag": rows % 2 == 0, "text": np.resize([*"abc"], 24)})
    X["day"] = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(rows * 7 % 24, unit="D")
    X = X.mask(np.arange(96).reshape(24, 4) % 7 == 0)
    data = checked(Linear(), X, np.sin(rows), fill_missing=True)
    assert np.isfinite(data.z).all()
    assert data.schema.columns[2].levels == ("a", "b", "c", "(missing)")
    decoded = data.schema.decode(data)
    assert decoded.drop(columns="text").isna().equals(X.drop(columns="text").isna())
    np.testing.assert_allclose(data.schema.encode(decoded).x, data.x)
    unseen, empty = (data.schema.encode(X.assign(text=value)).x for value in ("z", None))
    np.testing.assert_array_equal(unseen, empty)


def test_what_cannot_be_filled_is_refused(learnt):
    X, y = table(30)
    with pytest.raises(InputError, match="fill_missing=True"):
        Linear().fit(X, y)
    with pytest.raises(InputError, match="1 in 'y'"):
        Linear().fit(X, y.mask(y.index == 3), fill_missing=True)
    with pytest.raises(InputError, match="'b' is empty"):
        Linear().fit(X.assign(b=np.nan), y, fill_missing=True)
    with pytest.raises(InputError, match="2 in 'a'"):
        learnt.predict(NEW.assign(a=np.inf))


def test_places_are_as_far_apart_as_on_the_globe():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"lat": rng.uniform(-80, 80, 30), "lon": rng.uniform(-180, 180, 30)})
    data = checked(GP(places=("lon", "lat")), X, rng.normal(size=30))
    angles = haversine_distances(np.radians(X))[np.triu_indices(30, 1)]
    np.testing.assert_allclose(pdist(data.x), 2 * 6371 * np.sin(angles / 2))
    assert np.ptp(pdist(data.z) / pdist(data.x)) < 1e-12
    assert data.schema.decode(data).equals(X)
    with pytest.raises(InputError, match="Check their order"):
        checked(GP(places=("lat", "lon")), X, rng.normal(size=30))


def test_a_gp_sees_across_the_date_line():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"lon": rng.uniform(170, 179.9, 40), "lat": rng.uniform(-5, 5, 40)})
    y = np.sin(X["lon"] / 4)
    model = GP(priors={"amplitude": 1.0, "lengthscale": 1500.0, "noise_sd": 0.01})
    fit = replace(model, places=("lon", "lat")).fit(
        X, y + rng.normal(0, 0.01, 40), seed=0, method="laplace"
    )
    west, east = fit.predict({"lon": [-179.8, 180.2], "lat": [0, 0]}).mean()
    assert west == pytest.approx(east)
    assert west == pytest.approx(np.sin(180.2 / 4), abs=0.06)
