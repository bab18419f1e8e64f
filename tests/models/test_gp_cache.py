"""A GP keeps its factorisations in bounded memory, and skips a gradient that is not wanted."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from uqzoo.models import GP
from uqzoo.models.gp import conditioning, covariance, densities, factor_cache, vecchia
from uqzoo.models.gp.neighbours import Search

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 4, (40, 2))
Y = np.sin(2 * X[:, 0]) + RNG.normal(0, 0.2, 40)
NEW = RNG.uniform(-1, 5, (9, 2))
FIXED = {"amplitude": 1.3, "lengthscale": [0.7, 2.0], "noise_sd": 0.2}


def fitted(**options):
    return GP(mean="zero", priors=FIXED, **options).fit(X, Y, seed=0)


def moments(fit, rows):
    predictive = fit.predict(rows)
    return np.array([predictive.mean(), predictive.std()])


@pytest.mark.parametrize("options", [{}, {"n_inducing": 10}], ids=["exact", "inducing"])
def test_later_rows_are_the_same_and_factorise_nothing(options, monkeypatch):
    fit = fitted(**options)
    size = len(pickle.dumps(fit.posterior.data))
    together = moments(fit, NEW)
    monkeypatch.setattr(conditioning, "inverse_root", None)
    alone = np.hstack([moments(fit, row[None]) for row in NEW])
    np.testing.assert_allclose(alone, together, rtol=1e-9)
    assert len(pickle.dumps(fit.posterior.data)) < size + 8 * 40 * 20  # less than one triangle


def test_one_bound_serves_all_fits_and_threads(monkeypatch):
    fits = [fitted() for _ in range(3)]
    monkeypatch.setattr(factor_cache, "MOST_BYTES", 20_000)  # two fits' worth
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda fit: moments(fit, NEW), fits * 8))
    assert 0 < factor_cache.held_bytes() <= 20_000
    monkeypatch.setattr(factor_cache, "MOST_BYTES", 0)
    np.testing.assert_array_equal(found, [moments(fitted(), NEW)] * len(found))


def test_a_fits_entries_go_with_it():
    gc.collect()
    before = factor_cache.held_bytes()
    fit = fitted()
    moments(fit, NEW)
    assert factor_cache.held_bytes() > before
    del fit
    gc.collect()
    assert factor_cache.held_bytes() == before


@pytest.mark.parametrize("solver", ["exact", "inducing", "neighbours"])
def test_the_density_is_the_same_without_its_gradient(solver):
    density, own = {
        "exact": (densities.exact_logp, []),
        "inducing": (densities.sparse_logp, [NEW]),
        "neighbours": (vecchia.neighbour_logp, [Search(X, np.ones(2)).sets]),
    }[solver]
    given = np.ones((1, 5)), Y, np.full(len(Y), 0.04), np.array([covariance.MATERN52]), X, *own
    whole = density(*given, np.ones(1))
    alone = density(*given, np.zeros(1))
    assert alone[0] == whole[0]
    assert whole[1].any()
    assert not alone[1].any()
