"""Identical rows that may be real are kept, and inputs that give the target away are found."""

import warnings

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo.models import GP, Linear


def exact(X, y, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", uqzoo.TrustWarning)  # the tests read the health
        return Linear().fit(X, y, method="exact", seed=0, draws=250, **options)


def residual_sd(X, y):
    design = np.column_stack([np.ones(len(X)), X])
    return np.std(y - design @ np.linalg.lstsq(design, y)[0])


def solar_panel(rng):
    """At night the panel is exactly as warm as the air, which is read in whole degrees."""
    hours = np.arange(24 * 90)
    light = np.maximum(np.sin(2 * np.pi * hours / 24 + 0.1), 0) * rng.uniform(300, 900, len(hours))
    air = np.round(rng.normal(12, 5, len(hours)))
    panel = air + 0.03 * light + (light > 0) * rng.normal(0, 1, len(hours))
    return pd.DataFrame({"air": air, "light": light}), panel


def fares(rng):
    """A trip without waiting costs exactly the tariff of its zone."""
    zone = rng.integers(1, 13, 600).astype(float)
    waiting = rng.exponential(5, 600) * (rng.random(600) < 0.5)
    fare = 2.5 * zone + 0.4 * waiting + (waiting > 0) * rng.normal(0, 0.5, 600)
    return pd.DataFrame({"zone": zone, "waiting": waiting}), fare


def resampled(rng, rows=200, size=200):
    x = rng.uniform(0, 10, rows)
    y = np.sin(x) + rng.normal(0, 0.5, rows)
    chosen = rng.integers(rows, size=size)
    return pd.DataFrame({"x": x[chosen]}), y[chosen]


@pytest.mark.parametrize("table", [solar_panel, fares])
def test_measurements_that_coincide_are_ordinary_rows(table):
    X, y = table(np.random.default_rng(0))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit = Linear().fit(X, y, method="exact", seed=0, draws=250)
    assert fit.summary()["mean"]["noise_sd"] == pytest.approx(residual_sd(X, y), rel=0.03)


@pytest.mark.parametrize(("rows", "size"), [(200, 200), (40, 160)])
def test_a_resample_counts_in_full_but_no_copy_predicts_another(rows, size):
    X, y = resampled(np.random.default_rng(0), rows, size)
    fit = exact(X, y)
    in_full = exact(X, y, count_copies=True)
    assert fit.evidence().log_evidence == pytest.approx(in_full.evidence().log_evidence)
    # The row with the most copies gains the most from them.
    copies = (X["x"] == X["x"].mode()[0]).to_numpy()
    without = exact(X[~copies], y[~copies], count_copies=True)
    expected = without.predict(X[copies]).logpdf(y[copies])
    np.testing.assert_allclose(fit.loo(repair=True).elpd_i[copies], expected, atol=0.05)


def test_a_resample_does_not_collapse_the_noise_of_a_gp():
    with pytest.warns(uqzoo.TrustWarning, match="Each counts once"):
        fit = GP().fit(*resampled(np.random.default_rng(0), 80, 80), seed=0)
    noise = fit.summary().loc["noise_sd"]
    assert noise["mean"] == pytest.approx(0.5, abs=4 * noise["sd"])
    assert noise["sd"] < 0.1


def sales(seed=0, rows=120):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area": rng.uniform(1, 9, rows), "age": rng.uniform(0, 40, rows)})
    return X, pd.Series(np.round(20 + 2 * X["area"] + rng.normal(0, 3, rows), 2), name="y"), rng


LEAKS = {
    "a rounded share": lambda y, rng: {"tax": np.round(0.2 * y, 1)},
    "a band": lambda y, rng: {"band": np.floor(4 * np.log(y) ** 2)},
    "a sum": lambda y, rng: {"cost": (c := y * rng.uniform(0.4, 0.9, len(y))), "profit": y - c},
    "a rounded difference": lambda y, rng: {
        "gross": np.round(g := y * rng.uniform(1.1, 1.9, len(y)), 1),
        "discount": np.round(g - y, 1),
    },
    "a product": lambda y, rng: {"items": (n := rng.integers(1, 9, len(y))), "each": y / n},
}


@pytest.mark.parametrize("kind", LEAKS)
def test_inputs_that_give_the_target_away_are_named_first(kind):
    X, y, rng = sales()
    leaked = LEAKS[kind](y, rng)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        fit = exact(X.assign(**leaked), y)
        answer = uqzoo.answer(fit)
    [reason] = [reason for reason in fit.health.reasons if "all but exactly" in reason]
    assert all(repr(name) in reason for name in leaked)
    assert "area" not in reason
    assert "leave it out" in answer.next_step


@pytest.mark.parametrize("noise", [0.0, 0.01, 0.1])
def test_a_precise_experiment_is_no_leak(noise):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(1, 25, (150, 2)), columns=["dose", "hours"])
    y = 3 * X["dose"] + 0.02 * X["hours"] + rng.normal(0, noise, len(X))
    assert not [reason for reason in exact(X, y).health.reasons if "Together" in reason]
    y = X["dose"] + rng.normal(0, 0.05 + noise, len(X))
    assert not [reason for reason in exact(X, y).health.reasons if "all but exactly" in reason]
