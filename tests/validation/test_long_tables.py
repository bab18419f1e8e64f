"""Scores from a sample of the rows, and fits that leave rows out, against textbook formulas."""

from dataclasses import replace

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats

import uqzoo
from uqzoo import InputError
from uqzoo.contract.spec import checked, limited, seen
from uqzoo.data.subsampling import MOST_SCORED, scored_rows
from uqzoo.inference.psis import smooth
from uqzoo.models import Linear
from uqzoo.validation import held_out, prior_sensitivity

EXACT = {"method": "exact", "seed": 0, "draws": 100}
KNOWN = Linear(prior_cov=2.0, noise_sd=0.2)
ROWS = 10_000


def table(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, rows)
    return x, 0.5 * x + 0.1 * x**2 + rng.normal(0, 0.2, rows)


def given(x, y, known, at):
    """KNOWN's prediction at some rows, from the normal equations of the `known` ones."""
    design = np.column_stack([np.ones(len(x)), x])
    covariance = np.linalg.inv(design[known].T @ design[known] / 0.04 + np.eye(2) / 2)
    mean = design[at] @ covariance @ design[known].T @ y[known] / 0.04
    return stats.norm(mean, np.sqrt(0.04 + np.sum(design[at] @ covariance * design[at], axis=1)))


@pytest.fixture(scope="module")
def long():
    x, y = table(ROWS)
    return x, y, KNOWN.fit(x, y, **EXACT), KNOWN.fit(x, y, max_rows=30, **EXACT)


@pytest.mark.parametrize(("draws", "efficiency"), [(100, 1.0), (4000, 0.4)])
def test_smoothing_agrees_with_arviz(draws, efficiency):
    ratios = np.random.default_rng(0).standard_t(4, (40, draws)) * np.linspace(0.01, 2, 40)[:, None]
    weights, k = smooth(ratios, efficiency)
    theirs, their_k = array_stats.psislw(-ratios, r_eff=efficiency)
    np.testing.assert_allclose(k, their_k, rtol=1e-8)
    np.testing.assert_allclose(weights, theirs, atol=1e-8)


def test_an_exact_fit_leaves_out_a_gross_outlier_with_no_refit():
    x, y = table(30)
    y[7] += 8
    held = held_out(KNOWN.fit(x, y, **EXACT))
    exact = [given(x, y, np.delete(np.arange(30), row), [row]) for row in range(30)]
    assert (held.method, held.reliable) == ("LOO", True)
    np.testing.assert_allclose(held.elpd, [d.logpdf(v)[0] for d, v in zip(exact, y, strict=True)])
    np.testing.assert_allclose(held.predictive.mean(), [d.mean()[0] for d in exact])
    # With the noise and the prior's scale unknown, the distribution must still give the score.
    held = held_out(Linear().fit(x, y, **EXACT))
    np.testing.assert_allclose(held.predictive.logpdf(y), held.elpd)


def test_a_sample_estimates_the_whole_tables_score_within_its_error(long):
    x, y, whole, _ = long
    everywhere = np.arange(ROWS)
    every = given(x, y, everywhere, everywhere).logpdf(y)  # above LOO by about two nats in all
    loo = whole.loo()
    assert (loo.subsample_size, loo.n_data_points) == (MOST_SCORED, ROWS)
    assert abs(loo.elpd - every.sum()) < 4 * loo.subsampling_se
    assert loo.se == pytest.approx(ROWS * every.std() / MOST_SCORED**0.5, rel=0.1)
    assert loo.se**2 - loo.subsampling_se**2 == pytest.approx(ROWS * every.var(), rel=0.2)
    np.testing.assert_allclose(loo.elpd_i.dropna("obs"), every[loo.elpd_i.notnull()], atol=0.02)
    assert "4,000" in loo.note
    assert "4000" in repr(whole.kfold(2))


def test_rows_that_a_fit_never_saw_are_scored_by_its_prediction(long, tmp_path):
    x, y, whole, some = long
    some.save(tmp_path / "fit.nc")
    for fit in (some, uqzoo.load(tmp_path / "fit.nc")):
        held = held_out(fit)
        assert (len(fit.data), len(fit.posterior.data)) == (ROWS, 30)
        np.testing.assert_array_equal(held.rows, held_out(whole).rows)
        assert not np.isin(fit.data.kept, held.rows).any()
        exact = given(x, y, fit.data.kept, held.rows)
        np.testing.assert_allclose(held.elpd, exact.logpdf(y[held.rows]))
        np.testing.assert_allclose(held.predictive.mean(), exact.mean())
        assert "rows_left_out" in {finding.code for finding in fit.health.findings}


def test_fits_of_different_rows_are_compared_and_blended(long):
    _, _, whole, some = long
    fits = {"whole": whole, "some": some}
    ours = uqzoo.compare(fits)
    theirs = arviz_stats.compare({name: fit.loo() for name, fit in fits.items()}, round_to="none")
    assert list(ours["scored_by"]) == ["LOO on 4,000 rows", "holdout on 4,000 rows"]
    np.testing.assert_allclose(ours[["elpd", "elpd_diff"]], theirs[["elpd", "elpd_diff"]])
    both = np.hypot(theirs["dse"], theirs["subsampling_dse"])
    np.testing.assert_allclose(ours["dse"], both, rtol=0.01)
    assert ours["log_evidence"].isna().tolist() == [False, True]
    mixed = np.logaddexp(held_out(whole).elpd, held_out(some).elpd) - np.log(2)
    assert uqzoo.blend(fits, [1, 1]).loo().elpd == pytest.approx(ROWS * mixed.mean())
    assert some.sensitivity()["important"].all()


def test_a_short_table_mixes_loo_with_rows_that_were_never_seen():
    x, y = table(40)
    fit = KNOWN.fit(x, y, max_rows=25, **EXACT)
    exact = [given(x, y, np.setdiff1d(fit.data.kept, row), [row]) for row in range(40)]
    held = held_out(fit)
    np.testing.assert_allclose(held.elpd, [d.logpdf(v)[0] for d, v in zip(exact, y, strict=True)])
    np.testing.assert_allclose(held.predictive.mean(), [d.mean()[0] for d in exact])


@pytest.mark.parametrize("unit", ["groups", "time"])
def test_refits_of_some_rows_know_neither_the_group_nor_the_future(long, unit, tmp_path):
    x, y, _, fit = long
    labels = np.arange(ROWS) * 3 // ROWS
    how = {"folds": 3, "groups": labels} if unit == "groups" else {"folds": 2, "time": labels * 1.0}
    result = fit.kfold(**how)
    fit.save(tmp_path / "fit.nc")
    held = held_out(uqzoo.load(tmp_path / "fit.nc"), **how)
    kept = fit.data.kept
    for label in np.unique(labels[held.rows]):
        known = kept[labels[kept] != label if unit == "groups" else labels[kept] < label]
        own = labels[held.rows] == label
        exact = given(x, y, known, held.rows[own])
        np.testing.assert_allclose(held.elpd[own], exact.logpdf(y[held.rows[own]]))
        np.testing.assert_allclose(held.predictive.mean()[own], exact.mean())
    rows = ROWS if unit == "groups" else np.count_nonzero(labels)
    assert (result.n_data_points, result.elpd) == (rows, pytest.approx(rows * held.elpd.mean()))


def test_conformal_intervals_of_some_rows_cover(long):
    x, y, _, fit = long
    found = fit.conformal(x, 0.9, folds=3)
    assert np.mean((found.lower <= y) & (y <= found.upper)) == pytest.approx(0.9, abs=0.03)


def test_the_rows_to_fit_keep_rare_labels_and_the_shares_of_classes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=ROWS), "site": ["rare"] * 2 + ["usual"] * (ROWS - 2)})
    y = rng.permutation(["a"] * 7000 + ["b"] * 2997 + ["c"] * 3)
    kept = limited(Linear(), checked(Linear(), X, y), 200).kept
    assert (len(kept), *kept[:2]) == (200, 0, 1)
    np.testing.assert_allclose(np.unique(y[kept], return_counts=True)[1], [139, 59, 2], atol=1)
    with pytest.raises(InputError, match="max_rows must be a whole number of 6 or more"):
        Linear().fit(X, y, max_rows=5)


def test_a_duplicate_is_seen_with_its_original():
    x, y = (np.tile(values, 2) for values in table(100))
    data = limited(KNOWN, checked(KNOWN, x, y), 40)
    assert len(seen(KNOWN, data)) == 40
    np.testing.assert_array_equal(data.kept[40:], data.kept[:40] + 100)


def test_the_closed_form_likelihood_of_each_draw_is_the_sum_over_rows():
    x, y = table(30)
    fit = Linear().fit(x, y, **EXACT).posterior
    w, sd = fit.draws["w"], fit.draws["noise_sd"]
    summed = stats.norm.logpdf(y, w[:, :1] + w[:, 1:] * x, sd[:, None]).sum(axis=1)
    closed = fit.model.closed_form(fit.data).log_likelihood(fit.draws)
    np.testing.assert_allclose(closed - 15 * np.log(2 * np.pi), summed)


def test_an_exact_fit_finds_a_prior_that_its_rows_contradict():
    x, y = table(30)
    tight, wide = (
        replace(KNOWN, prior_cov=cov).fit(x, y, method="exact", seed=0) for cov in (0.003, 100.0)
    )
    assert [found.code for found in prior_sensitivity.findings(tight.posterior)] == [
        "prior_conflict"
    ]
    assert not prior_sensitivity.findings(wide.posterior)


def test_a_blend_of_fits_to_different_rows_has_conformal_intervals(long):
    x, y, whole, some = long
    found = uqzoo.blend({"whole": whole, "some": some}, [1, 1]).conformal(x[:2000], 0.9, folds=2)
    covered = (found.lower <= y[:2000]) & (y[:2000] <= found.upper)
    assert covered.mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("kind", ["classes", "labels", "duplicates"])
def test_a_fit_that_leaves_out_enough_rows_sees_no_scored_row(kind):
    x, y = table(ROWS)
    X = pd.DataFrame({"x": x})
    scored = scored_rows(ROWS)
    if kind == "classes":
        y = np.digitize(y, [-0.2, 0.2]).astype(str)
    elif kind == "labels":
        rare = [*scored[:3], *np.setdiff1d(np.arange(ROWS), scored)[:2]]
        X["site"] = np.where(np.isin(np.arange(ROWS), rare), "rare", "usual")
    else:
        X.iloc[-500:], y[-500:] = X.iloc[:500], y[:500]
    kept = limited(Linear(), checked(Linear(), X, y), ROWS - MOST_SCORED).kept
    assert len(kept) > 5000
    assert not np.isin(scored, kept).any()
