"""Conformal intervals against brute-force refits, and their coverage under a wrong model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo.models import MLE, Linear, Polynomial
from uqzoo.validation import conformal
from uqzoo.validation.holdout import fold_fits

NEW = np.array([-1.0, 2.5, 7.0, 12.0])


@dataclass(frozen=True, kw_only=True, repr=False)
class NoShortcut(MLE):
    def jackknife(self, data, draws, rows):
        return None


def brute_force(x, y, predict, parts, rank):
    """Barber et al.'s interval from one refit without each of `parts`."""
    lows, highs = [], []
    for held in parts:
        rest = np.setdiff1d(np.arange(len(x)), held)
        for residual in np.abs(y[held] - predict(x[rest], y[rest], x[held])):
            lows.append(predict(x[rest], y[rest], NEW) - residual)
            highs.append(predict(x[rest], y[rest], NEW) + residual)
    return np.sort(lows, axis=0)[rank - 1], np.sort(highs, axis=0)[len(x) - rank]


def line(x, y, new):
    return np.polyval(np.polyfit(x, y, 1), new)


def ridge(x, y, new):
    design = np.vander(x, 3)
    return np.vander(new, 3) @ np.linalg.solve(design.T @ design + np.eye(3) / 2, design.T @ y)


@pytest.fixture
def rows(sine):
    X, y = sine(29)
    return X["x"].to_numpy(), y.to_numpy()


@pytest.mark.parametrize(
    ("model", "predict"), [(MLE(), line), (Polynomial(2, prior_cov=2.0, noise_sd=1.0), ridge)]
)
def test_jackknife_plus_equals_refits(rows, model, predict, monkeypatch):
    monkeypatch.setattr(conformal, "_CHUNK", 90)  # three new rows at a time
    found = model.fit(*rows, method="exact", seed=0).conformal(NEW, 0.9)
    expected = brute_force(*rows, predict, np.arange(29)[:, None], 3)
    np.testing.assert_allclose([found.lower, found.upper], expected)
    assert (found.method, found.least_coverage) == ("jackknife+", pytest.approx(0.8))
    assert "at least 80%" in found.guarantee
    assert "exchangeable" in found.guarantee


@pytest.mark.parametrize("transform", [None, "log"])
def test_cv_plus_equals_refits(rows, transform):
    (x, y), back = rows, np.exp if transform else np.asarray
    fit = NoShortcut(transform=transform).fit(x, back(y), seed=0)
    found = fit.conformal(NEW, 0.8, folds=5)
    expected = brute_force(x, y, line, [held for held, _ in fold_fits(fit.model_average, 5)], 6)
    np.testing.assert_allclose([found.lower, found.upper], back(expected))
    assert found.method == "CV+"
    assert found.least_coverage == pytest.approx(0.6 - (1 - 5 / 29) / 6)


def test_a_log_transform_gives_intervals_for_y(rows):
    x, y = rows
    found = MLE(transform="log").fit(x, np.exp(y), seed=0).conformal(NEW)
    expected = brute_force(x, y, line, np.arange(29)[:, None], 3)
    np.testing.assert_allclose([found.lower, found.upper], np.exp(expected))


def test_coverage_under_a_wrong_model():
    rng, covered, own = np.random.default_rng(0), [], []
    for _ in range(30):
        x = rng.uniform(0, 10, 599)
        y = np.sin(x) + 0.1 * x * rng.standard_t(3, 599)
        fit = Linear(noise_sd=0.3).fit(x[:99], y[:99], method="exact", draws=10, seed=0)
        found, (lower, upper) = fit.conformal(x[99:], 0.9), fit.predict(x[99:]).interval(0.9)
        covered.append(np.mean((found.lower <= y[99:]) & (y[99:] <= found.upper)))
        own.append(np.mean((lower <= y[99:]) & (y[99:] <= upper)))
    assert np.mean(covered) == pytest.approx(0.9, abs=3.3 * np.std(covered) / np.sqrt(30))
    assert np.mean(own) < 0.6


@pytest.mark.parametrize("transform", [None, "log"])
def test_a_blend_follows_its_weights(rows, transform):
    x, y = rows[0], np.exp(rows[1])
    fits = {"a": NoShortcut().fit(x, y, seed=0)}
    fits["b"] = Polynomial(transform=transform).fit(x, y, method="exact", seed=0)
    found = uqzoo.blend(fits, weights=[1 - 1e-9, 1e-9]).conformal(NEW, folds=3)
    alone = fits["a"].conformal(NEW, folds=3)
    np.testing.assert_allclose([found.lower, found.upper], [alone.lower, alone.upper], rtol=1e-6)


def test_ninety_percent_needs_nine_rows(sine):
    with pytest.raises(uqzoo.InputError, match="needs 9 training rows"):
        MLE().fit(*sine(8)).conformal(NEW, 0.9)
    fit = MLE().fit(*sine(9))
    assert np.isfinite(fit.conformal(NEW, 0.9).upper).all()
    assert fit.conformal(NEW[:0]).lower.shape == (0,)


def test_a_row_that_alone_fixes_a_weight_bounds_nothing(sine):
    X, y = sine(12)
    X = X.assign(site=["a"] * 11 + ["b"])
    fit, new = MLE().fit(X, y), pd.DataFrame({"x": [1.0], "site": ["a"]})
    assert np.isposinf(fit.conformal(new, 0.9).upper).all()
    assert np.isfinite(fit.conformal(new, 0.8).upper).all()
