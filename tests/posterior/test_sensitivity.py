"""Sobol indices against analytic ones, and the inputs' worth against Gaussian algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from uqzoo import InputError, TrustWarning
from uqzoo.diagnostics.plots import grids
from uqzoo.diagnostics.plots.local_effects import local_effects
from uqzoo.models import GP, Linear, Polynomial

UNIT = stats.uniform(-1, 2)


@pytest.fixture(scope="module")
def surface():
    """f = 2a + b + 3ab, whose terms have the variances 4/3, 1/3 and 1."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (200, 3)), columns=[*"abc"])
    y = 2 * X["a"] + X["b"] + 3 * X["a"] * X["b"] + rng.normal(0, 0.1, 200)
    return Polynomial(2).fit(X, y, seed=0, method="exact")


def test_sobol_indices_are_the_analytic_ones(surface):
    table = surface.sensitivity(dict.fromkeys("abc", UNIT))
    for kind, truth in {"first": [1 / 2, 1 / 8, 0], "total": [7 / 8, 1 / 2, 0]}.items():
        width = table[f"{kind}_upper"] - table[f"{kind}_lower"]
        assert (width < 0.04).all()
        np.testing.assert_array_less(np.abs(table[kind] - truth), width + 1e-3)


def test_an_input_may_be_held_still_or_take_listed_values(surface):
    table = surface.sensitivity({"a": [-0.5, 0.5], "b": UNIT, "c": 0})
    assert list(table.index) == ["a", "b"]
    np.testing.assert_allclose(table["first"], np.array([1, 1 / 3]) / (4 / 3 + 3 / 4), atol=0.02)


def test_indices_from_few_rows_have_wide_intervals(surface):
    few = Polynomial(2).fit(
        surface.X[:12], surface.y[:12] + np.resize([1, -1, 0], 12), method="exact", seed=0
    )
    with pytest.warns(TrustWarning, match="outside the training data"):
        few.sensitivity(dict.fromkeys("abc", stats.uniform(-2, 4)))
    table = few.sensitivity(dict.fromkeys("abc", stats.uniform(-0.7, 1.4)))
    assert table["total_upper"]["a"] - table["total_lower"]["a"] > 0.15


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"a": UNIT, "b": UNIT}, "Give 'c' a distribution"),
        ({"a": UNIT, "b": 0, "c": 0, "d": 0}, "no input 'd'"),
        (dict.fromkeys("abc", 0), "needs a distribution"),
        ([UNIT] * 3, "must be a dict"),
    ],
)
def test_mistaken_inputs_are_named(surface, inputs, words):
    with pytest.raises(InputError, match=words):
        surface.sensitivity(inputs)


def twins(seed, rows=300):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        rng.normal(size=(rows, 7)), columns=["a", "b", *(f"idle{k}" for k in range(5))]
    )
    return X.assign(copy=X["a"] + rng.normal(0, 0.05, rows)), 2 * X["a"] + X["b"] + rng.normal(
        0, 0.5, rows
    )


@pytest.mark.parametrize(
    "how", [{}, {"folds": 3}, {"test": twins(1)}], ids=["loo", "folds", "test"]
)
def test_worth_is_the_rise_in_crps_and_twins_share_it(how):
    table = Linear().fit(*twins(0), seed=0, method="exact").sensitivity(**how)
    assert set(table.index[table["important"]]) == {"a", "copy", "b"}
    assert table["shared_with"][["a", "copy", "b"]].tolist() == [("copy",), ("a",), ()]
    assert table["worth"]["a"] == table["worth"]["copy"]
    for name, slope in (("a", 2), ("b", 1)):  # a Gaussian's CRPS is its sd over root pi
        error = (table["worth_upper"][name] - table["worth"][name]) / 1.645
        exact = (np.hypot(slope, 0.5) - 0.5) / np.sqrt(np.pi)
        assert table["worth"][name] == pytest.approx(exact, abs=4 * error)


def test_worth_is_judged_on_rows_that_an_interpolating_gp_has_not_seen():
    X, y = twins(0, 80)
    fit = GP(priors={"amplitude": 2.0, "lengthscale": 0.3, "noise_sd": 0.01}).fit(X, y, seed=0)
    table = fit.sensitivity()
    assert table.attrs["whole"] > 1  # on the rows that it has seen, this would be 0.006
    assert not table["important"].any()


def test_classes_counts_and_effects_have_worth():
    X, y = twins(0)
    X, site = X[["a", "idle0"]], np.arange(300) % 15
    counts = np.random.default_rng(0).poisson(np.exp(X["a"] / 2 + np.sin(site)))
    pooled = Linear(noise="poisson", effects="site").fit(X.assign(site=site), counts, seed=0)
    for fit, names in ((pooled, {"a", "site"}), (Linear().fit(X, y > 0, seed=0), {"a"})):
        table = fit.sensitivity()
        assert set(table.index[table["important"]]) == names


@pytest.mark.parametrize("rounding", [0, 0.003])
def test_parts_and_their_sum_are_never_parted(rounding):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 4)), columns=[*"abcd"])
    X["total"] = X[[*"abc"]].sum(axis=1) + rng.normal(0, rounding, 300)
    y = X["a"] + 3 * X["d"] + rng.normal(0, 0.3, 300)
    fit = Polynomial(2).fit(X, y, seed=0, method="exact")
    table = fit.sensitivity()
    assert table.index[0] == "d"
    assert table["shared_with"]["total"] == ("a", "b", "c")
    error = (table["worth_upper"]["a"] - table["worth"]["a"]) / 1.645
    exact = (np.hypot(1, 0.3) - 0.3) / np.sqrt(np.pi)
    assert table["worth"]["a"] == pytest.approx(exact, abs=4 * error)
    assert [column.name for column, _ in grids.ranked(fit)][:2] == ["d", "a"]
    edges, draws = local_effects(fit, ("total",))["total"]
    slope = np.polyfit(edges, draws.mean(axis=0)[:, 0], 1)[0]
    assert slope == pytest.approx(np.polyfit(X["total"], X["a"], 1)[0], abs=0.04)  # 4 errors
