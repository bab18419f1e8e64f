"""Fixtures shared by all tests. A fit made through `fitted` is made once per process."""

import gc
import os
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytensor
import pytest

from uqzoo.contract.spec import checked, prepared, seen

# PyTensor and Numba make millions of small objects, and looking for cycles among them at the usual
# rate takes a twentieth of the tests' time.
gc.set_threshold(50_000)
# Where it finds a C compiler, PyTensor builds each Op of an inner graph with it, even in a mode
# that compiles nothing else. That takes over a second an Op, and uqzoo needs no such compiler.
pytensor.config.cxx = ""

#: One worker compiles the shared kernels in the first of these, while the other needs none.
FIRST = [
    "models/test_zoo",
    "tables/",
    "predictive/",
    "base/",
    "native/",
    "api/",
    "data/",
    "validation/",
]
FIRST += ["contract/", "models/", "test_docs", "test_estimators", "cli/", "inference/"]
#: `pytest -m quick` runs these, which reach every layer but sample little.
QUICK = ["tables/", "predictive/", "base/", "data/", "families/", "storage/test_storage"]
QUICK += ["api/test_blending", "api/test_comparison", "api/test_foreign_draws"]
QUICK += ["validation/test_validation", "validation/test_calibration", "validation/test_time"]
QUICK += ["validation/test_conformal", "posterior/test_goals", "diagnostics/test_plots"]
QUICK += ["models/test_linear", "models/test_mle", "models/test_degrees", "models/test_teaching"]
QUICK += ["cli/test_predict", "cli/test_first_screen", "test_interface", "test_finding_codes"]


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by marker
def pytest_collection_modifyitems(items):
    def place(item):
        own = (n for n, start in enumerate(FIRST) if item.nodeid.startswith(f"tests/{start}"))
        return next(own, len(FIRST))

    items.sort(key=place)
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(tuple(QUICK)):
            item.add_marker(pytest.mark.quick)
        if item.get_closest_marker("slow") and not os.environ.get("UQZOO_SLOW"):
            item.add_marker(pytest.mark.skip(reason="needs UQZOO_SLOW=1"))


@pytest.fixture(scope="session")
def fused():
    """`build`, in the form that the default sampler compiles."""

    def build(model, X, y, **options):
        return model.program(seen(model, prepared(model, checked(model, X, y, **options))))

    return build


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


@pytest.fixture
def no_exact_loo(monkeypatch):
    """Exact fits, which are quick, get importance sampling and its repairs, as sampled ones do."""
    monkeypatch.setattr("uqzoo.validation.psis_loo.ExactLoo", type("Nothing", (), {}))


@pytest.fixture
def no_plots(monkeypatch):
    """Spares the drawing of a report's figures, which takes seconds. Its text is still written."""
    from uqzoo.diagnostics.report import page, writing  # noqa: F401 (it imports all that draws)

    draw = page.plot
    for name, module in list(sys.modules.items()):
        if name.startswith("uqzoo.diagnostics") and vars(module).get("plot") is draw:
            monkeypatch.setattr(module, "plot", lambda title, *_: page.Text(title))


@pytest.fixture
def no_prior_check(monkeypatch):
    """Spares each answer its power-scaling, which takes longer than the rest of an exact run."""
    monkeypatch.setattr("uqzoo.validation.prior_sensitivity.findings", lambda fit: [])


@pytest.fixture(scope="session")
def altered():
    """`altered(fit, **fields)` is a copy of the fit whose posterior has those fields."""
    return lambda fit, **fields: replace(fit, posterior=replace(fit.posterior, **fields))
