"""What is found in a table before it is fitted, and what the models then do."""

import warnings

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo import TrustWarning
from uqzoo.models import GP, MLE, Linear
from uqzoo.validation.folds import split


def base(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 10, (rows, 3)), columns=["x", "u", "v"])
    return X, pd.Series(np.sin(X["x"]) + rng.normal(0, 0.5, rows), name="y")


def copied():
    X, y = base(60, 0)
    return (pd.concat([part, part[:12]], ignore_index=True) for part in (X, y))


def trips(rows, seed):
    rng = np.random.default_rng(seed)
    start, length = rng.uniform(1e4, 2e5, rows), rng.uniform(5, 100, rows)
    X = pd.DataFrame({"start": start, "end": start + length})
    return X, 0.08 * length + rng.normal(0, 0.2, rows)


def exact(X, y, **options):
    return Linear().fit(X, y, method="exact", seed=0, **options)


def test_copied_rows_are_reported_and_do_not_collapse_the_noise():
    with pytest.warns(TrustWarning, match="12 of 72 rows repeat.*count_copies"):
        fit = GP().fit(*copied(), seed=0)
    assert 0.35 < fit.summary()["mean"]["noise_sd"] < 0.65
    X, y = base(2000, 1)
    loo = fit.loo()
    assert abs(loo.elpd / 72 - fit.predict(X).logpdf(y).mean()) < 3 * loo.se / 72
    assert len(fit.X) == len(loo.elpd_i) == 72


def test_no_fold_parts_a_row_from_its_copy(tmp_path):
    with pytest.warns(TrustWarning, match="repeat"):
        exact(*copied()).save(tmp_path / "fit.nc")
    folds = split(uqzoo.load(tmp_path / "fit.nc").data, 5)
    assert sorted(np.concatenate(folds)) == list(range(72))
    assert all(set(held[held < 12] + 60) == set(held[held >= 60]) for held in folds)


def test_copies_count_when_the_user_or_maximum_likelihood_says_so():
    X, y = copied()
    with pytest.warns(TrustWarning, match="repeat"):
        once, classical = exact(X, y), MLE().fit(X, y, seed=0)
    assert once.evidence().log_evidence == pytest.approx(
        exact(X[:60], y[:60]).evidence().log_evidence, abs=0.2
    )
    assert exact(X, y, count_copies=True).evidence().log_evidence < once.evidence().log_evidence - 8
    assert classical.estimate.df == 72 - 4
    assert classical.health.grade == "caution"


def test_repeats_of_a_coarse_design_are_not_copies():
    rng = np.random.default_rng(0)
    x = np.repeat(np.arange(10.0), 8)
    assert exact(x[:, None], np.round(x + rng.normal(0, 1, 80))).data.original is None


@pytest.mark.parametrize("model", [Linear(), GP()], ids=repr)
def test_a_small_difference_between_large_inputs_is_found(model):
    fit, (X, y) = model.fit(*trips(140, 0), seed=0), trips(2000, 1)
    predictive = fit.predict(X)
    assert np.sqrt(np.mean((predictive.mean() - y) ** 2)) < 0.23
    assert 0.84 < np.mean(np.abs(predictive.cdf(y) - 0.5) < 0.45) < 0.96
    assert any("'end' follows from 'start'" in note for note in fit.health.notes)


@pytest.mark.parametrize(("column", "code"), [("y", -99.99), ("x", -200), ("x", -9999)])
def test_a_fill_code_is_named_with_its_count_and_the_flag(column, code):
    X, y = base(26, 0)
    table = X.assign(y=y + 22)
    table.loc[[3, 11], column] = code
    with pytest.warns(TrustWarning, match=f"'{column}' is {code} in 2 rows.*--missing={code}"):
        fit = exact(table.drop(columns="y"), table["y"])
    assert fit.health.grade == "caution"


def test_a_leak_and_an_identifier_are_each_named():
    X, y = base(60, 0)
    X = X.assign(cents=100 * y, parcel=np.random.default_rng(0).integers(10**8, 10**9, 60))
    with pytest.warns(TrustWarning) as caught:
        exact(X, y)
    leak, identifier = (str(warning.message) for warning in caught)
    assert "'cents' gives 'y' all but exactly" in leak
    assert "'parcel' has 60 different values" in identifier


def test_clock_times_without_the_training_zone_are_reported():
    times = pd.date_range("2024-01-01", periods=48, freq="h", tz="America/Denver")
    fit = exact(
        pd.DataFrame({"t": times}), np.arange(48) + np.random.default_rng(0).normal(size=48)
    )
    with pytest.warns(TrustWarning, match="America/Denver"):
        fit.predict(pd.DataFrame({"t": times.tz_localize(None)}))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit.predict(pd.DataFrame({"t": times.tz_convert("UTC")}))


@pytest.mark.parametrize("name", ["yacht", "energy", "mcycle", "power", "nuclear_masses", "radon"])
def test_ordinary_tables_raise_no_doubt(real_data, name):
    table = real_data(name).select_dtypes("number")
    target = {"nuclear_masses": "obs", "radon": "log_radon"}.get(name, table.columns[-1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TrustWarning)
        fit = exact(table.drop(columns=target), table[target])
    assert not [found.message for found in fit.posterior.findings if found.severity == "caution"]
