"""Saving and loading."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import uqzoo
from uqzoo import InputError, Prior, TrustWarning
from uqzoo.loading import ZOO
from uqzoo.models import MLE, Linear, Polynomial
from uqzoo.storage import netcdf as storage
from uqzoo.storage.manifest import decode, describe, encode, restore
from uqzoo.validation.holdout import held_out

EXACT = {"method": "exact", "seed": 0, "draws": 100}


@dataclass(frozen=True, kw_only=True, repr=False)
class Bent(Linear):
    """A user's own model, with a function among its options."""

    bend: Callable = np.tanh

    def components(self, data, draws, rows):
        return super().components(data, draws, replace(rows, z=self.bend(rows.z)))


@pytest.fixture(scope="module")
def saved(fitted, tmp_path_factory):
    fit, path = fitted(Polynomial(2), method="exact"), tmp_path_factory.mktemp("saved") / "fit.nc"
    fit.save(path)
    return fit, path


def again(fit, folder, model=None):
    fit.save(folder / "fit.nc")
    return uqzoo.load(folder / "fit.nc", model)


def edited(path, target, edit):
    with xr.open_datatree(path) as tree:
        tree = tree.load()
    edit(tree)
    tree.to_netcdf(target)
    return target


def test_a_loaded_fit_is_the_same_fit(saved):
    fit, loaded = saved[0], uqzoo.load(saved[1])
    for name in ("model", "settings", "convergence", "evidences", "versions", "health"):
        assert getattr(loaded, name) == getattr(fit, name)
    xr.testing.assert_identical(loaded.idata, fit.idata)
    xr.testing.assert_identical(loaded.decompose([-3.0, 4.0]), fit.decompose([-3.0, 4.0]))
    pd.testing.assert_frame_equal(loaded.X, fit.X)


def test_arviz_opens_the_file(saved):
    import arviz as az

    with az.from_netcdf(saved[1]) as tree:
        assert "w[x^2]" in az.summary(tree.load(), var_names="w").index
        assert az.loo(tree).elpd == pytest.approx(saved[0].loo().elpd, abs=0.01)


@pytest.mark.parametrize(
    "model",
    [
        Linear(prior_mean=[0, 1], prior_cov=[[2, 0.5], [0.5, 2]], noise_sd=0.2),
        Linear(priors={"w": Prior("Normal", mu=[0, 1], sigma=2), "noise_sd": 0.3}, transform="log"),
        Polynomial(np.int64(4), task="classification"),
        MLE(basis="radial", n_centres=4),
    ],
    ids=repr,
)
def test_a_specification_is_strict_json(model):
    assert restore(json.loads(json.dumps(describe(model), allow_nan=False)), None, ZOO) == model


@pytest.mark.parametrize(
    "label",
    [
        True,
        2**70,
        0.1,
        float("-inf"),
        "\0\ud800é",
        b"\xff",
        (1, ("a", None)),
        {"$": "tuple", 3: [1]},
        Decimal("1.10"),
        date(2020, 2, 29),
        pd.Timestamp("2020-06-01 12:00:00.000000001", tz="Europe/Paris"),
        pd.Timedelta("36h"),
        pd.Period("2020Q3"),
        pd.Interval(0.5, 2.0, "left"),
    ],
    ids=ascii,
)
def test_values_keep_their_type(label):
    back = decode(json.loads(json.dumps(encode(label, pytest.fail), allow_nan=False)))
    assert (back, type(back)) == (label, type(label))


def test_hostile_names_stay_as_they_are(tmp_path):
    rng = np.random.default_rng(0)
    names = ["<script>alert(1)</script>", "$x^$", "a/b", "=1+1", "$", "nul\0", "chain", "温度"]
    X = pd.DataFrame(rng.normal(size=(40, len(names))), columns=names)
    X["../site"] = rng.choice(["", "x/y", "NaN"], 40)
    X["day"], X["flag"] = pd.date_range("2020-01-01", periods=40), rng.random(40) < 0.5
    fit = Linear().fit(X, pd.Series(rng.normal(size=40), name="y/<b>"), **EXACT)
    fit.kfold(2)
    loaded = again(fit, tmp_path)
    pd.testing.assert_frame_equal(loaded.X, fit.X)
    pd.testing.assert_series_equal(loaded.y, fit.y)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    for shown in (loaded._repr_html_(), uqzoo.blend({names[0]: loaded}, [1])._repr_html_()):
        assert "&lt;script&gt;" in shown
        assert "<script" not in shown
        assert "<b>" not in shown


def test_class_labels_keep_their_type(sine, tmp_path):
    X, y = sine()
    fit = MLE().fit(X, pd.cut(y, 3), **EXACT)
    loaded = again(fit, tmp_path)
    assert loaded.classes == fit.classes
    assert isinstance(loaded.classes[0], pd.Interval)
    np.testing.assert_array_equal(loaded.predict(X).logpdf(fit.y), fit.predict(X).logpdf(fit.y))


def test_a_label_that_needs_code_becomes_text_with_a_warning(sine, tmp_path):
    class Side(Enum):
        UP, DOWN = 1, 2

        def __lt__(self, other):
            return self.value < other.value

    X, y = sine()
    fit = MLE().fit(X, [Side.UP if value > 0 else Side.DOWN for value in y], **EXACT)
    with pytest.warns(TrustWarning, match="will load as 'Side"):
        assert again(fit, tmp_path).classes == ("Side.UP", "Side.DOWN")


@pytest.mark.usefixtures("no_exact_loo")
def test_annotations_and_refits_are_saved(sine, tmp_path, monkeypatch):
    X, y = sine()
    y[5] += 9
    notes = {"degrees": {"aic": [1.5, float("inf")]}, "$": None}
    fit = replace(Linear().fit(X, y, **EXACT), annotations=notes)
    repaired, folded = fit.loo(repair=True), fit.kfold(3)
    loaded = again(again(fit, tmp_path), tmp_path)
    monkeypatch.setattr(
        "uqzoo.posterior.fitting.find_posterior", lambda *_, **__: pytest.fail("It refitted.")
    )
    assert loaded.annotations == notes
    assert "repaired" in loaded.health.notes[0]
    assert (loaded.loo(repair=True).elpd, loaded.kfold(3).elpd) == (repaired.elpd, folded.elpd)
    for how in ({}, {"folds": 3}):
        ours, theirs = (held_out(each, **how).predictive.cdf(y) for each in (loaded, fit))
        np.testing.assert_array_equal(ours, theirs)
    with pytest.raises(InputError, match="annotations hold a set"):
        replace(fit, annotations={"a": {1}}).save(tmp_path / "other.nc")


def test_a_users_own_model_is_passed_again_and_checked(sine, tmp_path):
    X, y = sine()
    model = Bent(bend=lambda z: z**3)
    fit = model.fit(X, y, **EXACT)
    assert again(fit, tmp_path, Bent(bend=lambda z: z**3)).loo().elpd == fit.loo().elpd
    for wrong, message in [
        (None, r"load\(path, model=Bent"),
        (Linear(), "a fit of Bent, not of Linear"),
        (replace(model, noise_sd=1), "noise_sd was None"),
        (Bent(bend=lambda z: z**2), "does not give the saved predictions"),
    ]:
        with pytest.raises(InputError, match=message):
            uqzoo.load(tmp_path / "fit.nc", wrong)
    blend = uqzoo.blend({"mine": fit, "line": Linear().fit(X, y, **EXACT)}, [1, 1])
    assert again(blend, tmp_path, {"mine": model}).fits["mine"].model is model
    with pytest.raises(InputError, match=r"model=\{'mine'"):
        uqzoo.load(tmp_path / "fit.nc")


def test_a_class_named_in_a_file_is_never_imported():
    with pytest.raises(InputError, match="files hold no code"):
        restore(
            {"class": "import_module", "options": {"name": "this"}, "complete": True}, None, ZOO
        )


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, tmp_path, kept):
    content = saved[1].read_bytes()
    (tmp_path / "cut.nc").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=r"cut\.nc is damaged"):
        uqzoo.load(tmp_path / "cut.nc")


def test_corruption_anywhere_is_refused(saved, tmp_path):
    content = saved[1].read_bytes()
    for place in np.linspace(0, len(content) - 1, 40).astype(int):
        corrupt = bytearray(content)
        corrupt[place] ^= 1
        (tmp_path / "corrupt.nc").write_bytes(corrupt)
        with pytest.raises(InputError, match=r"damaged|not a uqzoo fit"):
            uqzoo.load(tmp_path / "corrupt.nc")


def test_other_files_are_refused(saved, tmp_path):
    def nudge(tree):
        tree["posterior"]["w_basis"].values[0, 0, 0] += 1

    (tmp_path / "table.csv").write_text("x,y\n1,2\n")
    saved[0].idata.to_netcdf(tmp_path / "trace.nc")
    newer = edited(saved[1], tmp_path / "new.nc", lambda tree: tree.attrs.update(uqzoo_format=99))
    for path, message in [
        (tmp_path / "absent.nc", "Cannot read"),
        (tmp_path, "Cannot read"),
        (tmp_path / "table.csv", "not a uqzoo fit"),
        (tmp_path / "trace.nc", "not a uqzoo fit"),
        (newer, "newer format 99"),
        (edited(saved[1], tmp_path / "changed.nc", nudge), "rewritten"),
    ]:
        with pytest.raises(InputError, match=message):
            uqzoo.load(path)


def test_an_older_format_is_migrated(saved, monkeypatch):
    def migrate(manifest, groups):
        manifest["annotations"] = {"migrated": True}

    monkeypatch.setitem(storage.MIGRATIONS, storage.FORMAT, migrate)
    monkeypatch.setattr(storage, "FORMAT", storage.FORMAT + 1)
    assert uqzoo.load(saved[1]).annotations == {"migrated": True}


def test_a_full_disk_leaves_the_earlier_file_whole(saved, tmp_path, monkeypatch):
    def fill(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "fit.nc").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(OSError, match="No space"):
        saved[0].save(tmp_path / "fit.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
