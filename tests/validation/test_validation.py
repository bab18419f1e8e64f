"""LOO, its repair and K-fold, against refits and integrals that share no code with them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import uqzoo
from uqzoo import InputError, Prior, TrustWarning
from uqzoo.findings.sampling import saved_sampling_problem
from uqzoo.inference.convergence import Convergence
from uqzoo.models import MLE, Linear
from uqzoo.validation.holdout import fold_fits, held_out
from uqzoo.validation.loo_repair import repair
from uqzoo.validation.psis_loo import importance_loo

EXACT = {"method": "exact", "seed": 0}
KNOWN = Linear(prior_cov=2.0, noise_sd=0.2)
UNKNOWN = Linear(prior_cov=2.0, priors={"noise_sd": Prior("LogNormal", mu=-1, sigma=1)})


def line(rows=40, outliers=(), size=4.0):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, rows)
    y = -0.3 + 0.5 * x + rng.normal(0, 0.2, rows)
    y[list(outliers)] += size
    return x, y


def conditional(x, y, held, sd=0.2):
    """The distribution of the rows `held` given the rest, under KNOWN, from y's joint Gaussian."""
    K = 2 * (1 + np.outer(x, x)) + sd**2 * np.eye(len(x))
    rest = np.setdiff1d(np.arange(len(x)), held)
    gain = np.linalg.solve(K[np.ix_(rest, rest)], K[np.ix_(rest, held)]).T
    variance = np.diag(K[np.ix_(held, held)] - gain @ K[np.ix_(rest, held)])
    return stats.norm(gain @ y[rest], np.sqrt(variance))


def log_evidence(x, y):
    """That of UNKNOWN, by quadrature over ln σ."""
    grid, step = np.linspace(-5, 3, 800, retstep=True)
    values, vectors = np.linalg.eigh(2 * (1 + np.outer(x, x)))
    terms = stats.norm.logpdf(y @ vectors, 0, np.sqrt(values + np.exp(2 * grid)[:, None])).sum(1)
    return logsumexp(terms + stats.norm.logpdf(grid, -1, 1)) + np.log(step)


@pytest.fixture(scope="module")
def outlier():
    """A fit by NUTS that has no closed form, and one row 20 standard deviations out."""
    x, y = line(outliers=[7])
    return x, y, UNKNOWN.fit(x, y, seed=0)


def test_repair_matches_brute_force_at_a_gross_outlier(altered, outlier):
    x, y, fit = outlier
    fit = altered(fit, memory={})
    exact = log_evidence(x, y) - np.array(
        [log_evidence(np.delete(x, i), np.delete(y, i)) for i in range(len(x))]
    )
    before, copy = fit.loo(), replace(fit, annotations={"a": 1})
    assert before.warning
    assert (copy.health.loo_ok, copy.health.high_k) == (False, 1)
    assert before.elpd_i[7] - exact[7] > 5

    after = fit.loo(repair=True)
    [refit] = fit.memory["refits"][fit.memory["repair"]]
    # The Monte Carlo variance of each importance-sampled row is about that of its weights over S.
    weights = np.exp(-np.delete(fit.posterior.log_likelihood(np.arange(len(x))), 7, axis=0))
    errors = weights.std(axis=1) / weights.mean(axis=1) / np.sqrt(fit.health.ess_bulk)
    print(f"LOO: {before.elpd:.3f}, repaired {after.elpd:.3f}, exact {exact.sum():.3f}")
    assert refit.error[0] < 0.05
    assert abs(after.elpd_i[7] - exact[7]) < 4 * refit.error[0]
    assert (np.abs(np.delete(after.elpd_i.values - exact, 7)) < 4 * errors).all()
    assert not after.warning
    assert (copy.health.loo_ok, copy.health.high_k) == (True, 0)
    assert "repaired at 1 row" in after.note
    assert fit.loo().elpd == after.elpd


def test_repair_takes_no_ratio_of_evidences_when_the_prior_depends_on_the_rows():
    class Rescaling(Linear):
        def program(self, data):
            noise = Prior("LogNormal", mu=np.log(data.y.std()), sigma=1)
            return replace(UNKNOWN, priors={"noise_sd": noise}).program(data)

    fit = Rescaling(prior_cov=2.0, priors=UNKNOWN.priors).fit(*line(outliers=[7]), seed=0)
    assert fit.evidence().reliable
    assert "rests on a draw or two" in fit.loo(repair=True).note


def test_refits_by_nuts_match_quadrature_on_any_executor(altered, outlier):
    x, y, fit = outlier
    local, remote = altered(fit, memory={}), altered(fit, memory={})
    scored = held_out(local, folds=2)
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(remote.kfold(2, executor=pool).elpd_i, scored.elpd)
    assert scored.reliable
    assert "rests on a draw or two" in scored.note
    [refits] = local.memory["refits"].values()
    for refit in refits:
        rest = np.delete(np.arange(len(x)), refit.held)
        slowing = np.sqrt(max(1000 / refit.fit.convergence.ess_bulk, 1))
        for row, error in zip(refit.held, refit.error, strict=True):
            both = np.append(rest, row)
            exact = log_evidence(x[both], y[both]) - log_evidence(x[rest], y[rest])
            assert row == 7 or abs(scored.elpd[row] - exact) < 4 * error * slowing


@pytest.mark.usefixtures("no_exact_loo")
def test_a_dask_cluster_gives_the_same_refits():
    distributed = pytest.importorskip("distributed")
    x, y = line(outliers=[7], size=8)
    local, remote = (Linear().fit(x, y, **EXACT) for _ in range(2))
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, n_workers=1, **options) as client:
        assert remote.loo(repair=True, executor=client).elpd == local.loo(repair=True).elpd
        assert remote.kfold(3, executor=client).elpd == local.kfold(3).elpd
    assert "repaired" in remote.loo().note


def test_refits_that_do_not_converge_are_reported(altered, outlier):
    fit = outlier[2]
    hasty = altered(fit, settings=replace(fit.settings, draws=10, tune=5), memory={})
    assert hasty.loo(repair=True).warning
    assert "did not converge" in hasty.health.loo_problems[0]
    with pytest.warns(TrustWarning, match="2 of 2 refits did not converge"):
        assert hasty.kfold(2).warning


@pytest.mark.usefixtures("no_exact_loo")
def test_the_loo_predictive_is_the_distribution_without_the_row():
    x, y = line(outliers=[7], size=8)
    fit = KNOWN.fit(x, y, **EXACT)
    fit.loo(repair=True)
    scored, exact = held_out(fit), [conditional(x, y, [row]) for row in range(len(x))]
    assert scored.method.startswith("LOO with")
    means = np.array([each.mean()[0] for each in exact])
    # The mean of 1,000 weighted draws, whose sd is about 0.05, with 200 or more effective.
    np.testing.assert_allclose(scored.predictive.mean(), means, atol=4 * 0.06 / np.sqrt(200))
    assert np.abs(fit.predict(x).mean() - means).max() > 0.1
    assert scored.elpd[7] == pytest.approx(exact[7].logpdf(y[7])[0])
    some = np.array([30, 7, 2])
    np.testing.assert_allclose(scored.take(some).predictive.mean(), scored.predictive.mean()[some])


@pytest.mark.usefixtures("no_exact_loo")
def test_more_doubtful_rows_than_the_budget_share_refits():
    x, y = line(outliers=[1, 2, 3, 4, 5], size=10)
    fit = KNOWN.fit(x, y, **EXACT)
    doubtful = np.flatnonzero(importance_loo(fit.posterior).doubtful)
    assert len(doubtful) >= 5
    result = fit.loo(repair=True, budget=2)
    assert "harsher than LOO" in result.note
    for held in (doubtful[::2], doubtful[1::2]):
        np.testing.assert_allclose(result.elpd_i[held], conditional(x, y, held).logpdf(y[held]))
    finer = fit.loo(repair=True, budget=3)
    assert "3 refits" in finer.note
    assert fit.loo(repair=True, budget=2).elpd == finer.elpd


def test_chains_in_different_modes_fall_back_on_kfold(altered):
    fit = KNOWN.fit(*line(), **EXACT)
    apart = Convergence(
        separate_modes=True, sampling_findings=(saved_sampling_problem("The chains disagree."),)
    )
    split = altered(
        fit, convergence=apart, settings=replace(fit.settings, method="nuts"), memory={}
    )
    assert not split.health.loo_ok
    result = split.loo(repair=True, budget=4)
    assert (result.kind, result.elpd) == ("loo_kfold", fit.kfold(4).elpd)
    assert split.health.loo_ok
    table = uqzoo.compare({"whole": fit, "split": split})
    assert table["scored_by"].to_dict() == {"whole": "LOO", "split": "4-fold"}
    assert any("K-fold" in note for note in table.attrs["notes"])


def test_a_repair_by_folds_gives_the_kfold_score():
    fit = KNOWN.fit(*line(), **EXACT)
    repair(fit.posterior, 4, None, by_folds=True)
    assert (fit.loo().kind, fit.loo().elpd) == ("loo_kfold", fit.kfold(4).elpd)


def test_grouped_kfold_matches_brute_force():
    (x, y), sites = line(), np.repeat(list("abcde"), [4, 6, 8, 10, 12])
    y = y + 0.3 * (sites == "c")
    fit, exact, pit = KNOWN.fit(x, y, **EXACT), np.empty(40), np.empty(40)
    for site in "abcde":
        held = np.flatnonzero(sites == site)
        given = conditional(x, y, held)
        exact[held], pit[held] = given.logpdf(y[held]), given.cdf(y[held])
    result = fit.kfold(groups=sites)
    np.testing.assert_allclose(result.elpd_i, exact)
    np.testing.assert_allclose(uqzoo.calibration(fit, groups=sites).pit, pit)
    totals = pd.Series(exact - exact.mean()).groupby(sites).sum()
    assert (result.n_folds, result.se) == (5, pytest.approx(np.sqrt(5 / 4 * (totals**2).sum())))
    folds = [held for held, _ in fold_fits(fit.model_average, 2, sites)]
    assert sorted(np.concatenate(folds)) == list(range(40))
    assert not set(sites[folds[0]]) & set(sites[folds[1]])


def test_a_fold_learns_its_state_from_its_own_rows():
    x, y = line()
    for held, refit in fold_fits(Linear(basis="radial").fit(x, y, **EXACT).model_average, 2):
        schema = refit.data.schema
        centres = refit.data.state["centres"][:, 0] * schema.scale + schema.centre
        np.testing.assert_allclose(centres[[0, -1]], np.sort(np.delete(x, held))[[0, -1]])


def test_a_log_model_is_held_out_on_the_scale_of_y():
    x, y = line()
    plain = KNOWN.fit(x, y, **EXACT)
    logged = replace(KNOWN, transform="log").fit(x, np.exp(y), **EXACT)
    for how in ({}, {"folds": 3}):
        ours, theirs = held_out(logged, **how), held_out(plain, **how)
        np.testing.assert_allclose(ours.elpd, theirs.elpd - y)
        np.testing.assert_allclose(ours.predictive.median(), np.exp(theirs.predictive.median()))


def test_a_refit_that_fails_is_reported():
    x, y = line()
    X = pd.DataFrame({"x": x, "site": ["rare"] + ["usual"] * 39})
    fits = {"mle": MLE().fit(X, y, seed=0), "line": Linear().fit(X, y, **EXACT)}
    assert fits["mle"].loo(repair=True).warning
    assert "failed" in fits["mle"].health.loo_problems[0]
    with pytest.warns(TrustWarning, match="1 of 4 refits failed"):
        assert np.isnan(fits["mle"].kfold(4).elpd)
    table = uqzoo.compare(fits, folds=4)
    assert list(table.index) == ["line", "mle"]
    assert table.loc["mle", ["elpd", "weight"]].isna().all()
    assert "Not ranked" in table.attrs["verdict"]
    for fit in (fits["mle"], uqzoo.blend(fits, [1, 1])):
        checked = uqzoo.calibration(fit, folds=4)
        assert (len(checked.pit), checked.reliable) == (30, False)
    with pytest.raises(InputError, match="refits failed"):
        fold_fits(fits["mle"].model_average, 4)
    with pytest.raises(InputError, match="No row has a held-out prediction"):
        uqzoo.calibration(fits["mle"], groups="site")
    with pytest.warns(TrustWarning, match="'mle' has no weight"):
        assert uqzoo.blend(fits, folds=4).weights["mle"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "2 or more"),
        ({"folds": 2.5}, "whole number"),
        ({"groups": "site"}, "no input 'site'"),
        ({"groups": [1, 2]}, "groups has 2"),
        ({"groups": [1] * 60}, "one group"),
        ({"groups": [1, None] * 30}, "30 in 'groups'"),
        ({"test": [1, 2, 3]}, "must be a pair"),
        ({"test": ([1, 2], [1, np.nan])}, "missing"),
        ({"test": ([1, 2], [1, 2]), "folds": 3}, "Leave out one"),
        ({"test": (pd.DataFrame({"x": [1, 2]}), pd.Series([1, 2], [1, 0]))}, "different orders"),
        ({"test": (pd.DataFrame({"x": [1, 2]}, [1, 2]), pd.Series([1, 2], [2, 3]))}, "lacks"),
    ],
)
def test_bad_options_are_refused(fitted, options, message):
    with pytest.raises(InputError, match=message):
        held_out(fitted(Linear(), method="exact"), **options)
