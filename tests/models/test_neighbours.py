"""The nearest-neighbour GP against the exact one and dense algebra, and the choice of a solver."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

import uqzoo
from uqzoo.models import GP
from uqzoo.models.gp.neighbours import TRAINING, Search

FIXED = {"amplitude": 1.3, "lengthscale": [0.7, 2.0], "noise_sd": 0.2}
KERNEL = ConstantKernel(1.3**2) * Matern([0.7, 2.0], nu=2.5)


def table(rows):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (rows, 2))
    return X, rng.normal(np.sin(2 * X[:, 0]) + X[:, 1] / 3, 0.2), rng.uniform(-1, 5, (9, 2))


def fixed(rows):
    return GP(mean="zero", solver="neighbours", priors=FIXED).fit(*table(rows)[:2], seed=0)


def test_it_is_exact_where_every_row_is_a_neighbour():
    (X, y, new), fit = table(TRAINING), fixed(TRAINING)
    peer = GaussianProcessRegressor(KERNEL, alpha=0.04, optimizer=None).fit(X, y)
    mean, covariance = peer.predict(new, return_cov=True)
    variances = np.diag(covariance)
    np.testing.assert_allclose(fit.predict(new).mean(), mean, atol=1e-6)
    np.testing.assert_allclose(fit.decompose(new)["epistemic"], variances, atol=1e-6)
    assert fit.evidence().log_evidence == pytest.approx(peer.log_marginal_likelihood(), abs=1e-6)
    se = np.sqrt((np.outer(variances, variances) + covariance**2) / 20_000)
    assert (np.abs(np.cov(fit.function_draws(new, 20_000, seed=0).T) - covariance) < 4.5 * se).all()
    exact = GP(mean="zero", priors=FIXED).fit(X, y)
    np.testing.assert_allclose(*(f.conformal(new, 0.8).lower for f in (fit, exact)), atol=1e-6)


def test_its_density_and_loo_are_those_of_the_conditionals_written_out():
    (X, y, _), fit = table(150), fixed(150)
    whole, root = KERNEL(X) + 0.04 * np.eye(150), np.zeros((150, 150))
    for *near, row in Search(X, fit.data.state["metric"]).sets:
        near = [other for other in near if other >= 0]
        weights = np.linalg.solve(whole[np.ix_(near, near)], whole[near, row])
        root[row, [*near, row]] = [*-weights, 1] / np.sqrt(
            whole[row, row] - weights @ whole[near, row]
        )
    joint = np.linalg.inv(root.T @ root)
    density = stats.multivariate_normal.logpdf(y, cov=joint)
    assert fit.evidence().log_evidence == pytest.approx(density, abs=1e-5)
    for row in (0, 70, 149):
        rest = np.delete(np.arange(150), row)
        others = stats.multivariate_normal.logpdf(y[rest], cov=joint[np.ix_(rest, rest)])
        assert fit.loo().elpd_i[row] == pytest.approx(density - others, abs=1e-5)


def test_neighbours_come_earlier_and_are_near():
    X = table(600)[0]
    sets = Search(X, np.ones(2)).sets
    place = np.argsort(np.random.RandomState(0).permutation(600))
    assert sorted(sets[:, -1]) == list(range(600))
    for *near, row in sets:
        near, distances = [n for n in near if n >= 0], cdist(X[[row]], X)[0]
        assert len(set(near)) == min(place[row], TRAINING)
        assert (place[near] < place[row]).all()
        nearest = np.sort(distances[place < place[row]])[:TRAINING]
        assert (np.sort(distances[near]) <= 1.1 * nearest).all()  # the search may be this loose


@pytest.fixture(scope="module")
def rough():
    """A Brownian path, with detail far finer than 400 inducing points can hold."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 1, 2000))
    y = rng.normal(np.cumsum(rng.normal(0, np.sqrt(np.diff(x, prepend=0)))), 0.005)
    train = rng.permutation(2000) < 1600
    fit = GP().fit(pd.DataFrame({"x": x[train]}), y[train], seed=0, method="laplace", draws=50)
    return fit, x, y, train


def test_fine_detail_gets_neighbours_and_nearly_the_true_score(rough):
    fit, x, y, train = rough
    assert "nearest neighbours" in fit.health.notes[0]
    truth = np.minimum.outer(x, x) + 0.005**2 * np.eye(2000)
    weights = np.linalg.solve(truth[train][:, train], truth[train][:, ~train])
    variance = np.diag(truth)[~train] - (weights * truth[train][:, ~train]).sum(axis=0)
    best = stats.norm.logpdf(y[~train], y[train] @ weights, np.sqrt(variance))
    loss = best - fit.predict(pd.DataFrame({"x": x[~train]})).logpdf(y[~train])
    assert loss.mean() < 3 * stats.sem(loss)


def test_doubt_grows_away_from_the_data_and_the_fit_is_saved_whole(rough, tmp_path):
    fit, new = rough[0], pd.DataFrame({"x": [0.5, 1.001, 1.01, 1.1, 50]})
    parts = fit.decompose(new)
    assert (np.diff(parts["epistemic"]) > 0).all()
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(uqzoo.load(tmp_path / "fit.nc").decompose(new).total, parts.total)


def test_a_smooth_function_of_many_inputs_keeps_its_inducing_points(fused):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1600, 5))
    program = fused(GP(), X, rng.normal(np.sin(X).sum(axis=1) + X[:, 0] * X[:, 1], 0.3))
    assert "inducing_x" in program.named_vars


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"solver": "neighbors"}, 10, "Did you mean 'neighbours'"),
        ({"solver": "neighbours", "n_inducing": 5}, 10, "Leave n_inducing out"),
        ({"solver": "neighbours", "kernel": "periodic"}, 10, "ties distant rows"),
        ({"solver": "neighbours", "noise": "student"}, 10, "plain Gaussian noise"),
        ({"solver": "exact"}, 5001, "at most 5,000 rows"),
        ({}, 200_001, "at most 200,000 rows"),
    ],
    ids=str,
)
def test_a_solver_that_cannot_serve_is_refused(options, rows, message):
    with pytest.raises(uqzoo.InputError, match=message):
        GP(**options).fit(*table(rows)[:2])


def test_many_new_rows_are_correlated_as_under_the_exact_solver():
    rng = np.random.default_rng(0)
    x, grid = rng.uniform(0, 10, 1400), np.linspace(10, 12, 1000)
    y, fixed = rng.normal(np.sin(x), 0.2), {"amplitude": 1, "lengthscale": 2, "noise_sd": 0.2}
    spreads = []
    for solver in ("exact", "neighbours"):
        fit = GP(mean="zero", priors=fixed, solver=solver).fit(x, y, seed=0)
        rows = fit.data.schema.encode(grid)
        spreads.append(fit.posterior.function_draws(rows, 4000, rng).mean(axis=1).std())
    assert spreads[1] == pytest.approx(spreads[0], rel=0.1)


def test_replicates_do_not_all_share_their_neighbours():
    sets = Search(np.repeat(np.arange(4.0), 500)[:, None], np.ones(1)).sets
    # In a random order, the first of 500 is among the 30 nearest of about 30 (1 + ln(500 / 30)).
    assert np.bincount(sets[sets >= 0]).max() < 250
