"""Fixtures shared by all tests. A fit made through `fitted` is made once per process."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def sine_table(rows=60, seed=0):
    """x uniform on [0, 10], and y = sin x + N(0, 0.2²)."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, rows)
    return pd.DataFrame({"x": x}), pd.Series(np.sin(x) + rng.normal(0, 0.2, rows), name="y")


@pytest.fixture(scope="session")
def sine():
    return sine_table


@pytest.fixture(scope="session")
def fitted():
    """`fitted(model, **settings)` is that model's fit to the sine table."""

    @cache
    def fit(model, **settings):
        return model.fit(*sine_table(), seed=0, **settings)

    return fit


@pytest.fixture(scope="session")
def real_data():
    """Reads a public data set from ../shared/data, and skips the test where that is absent."""

    def read(name):
        path = Path(__file__).parents[2] / "shared" / "data" / f"{name}.csv"
        if not path.exists():
            pytest.skip(f"{name}.csv is not in ../shared/data")
        return pd.read_csv(path)

    return read


@pytest.fixture(scope="session")
def altered():
    """`altered(fit, **fields)` is a copy of the fit whose posterior has those fields."""
    return lambda fit, **fields: replace(fit, posterior=replace(fit.posterior, **fields))
