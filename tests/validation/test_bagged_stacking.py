"""Bagged stacking, on scores whose truth is known."""

import numpy as np
import pytest
from scipy import special, stats

from uqzoo.validation.bagged_stacking import bagged_stacking, contenders
from uqzoo.validation.model_weights import stacking


def mixed(elpd, weights):
    return special.logsumexp(elpd, b=weights, axis=1)


def test_many_rows_give_the_true_mixture():
    rng = np.random.default_rng(0)
    y = rng.normal(np.where(rng.random(2000) < 0.3, -2, 2))
    weights = bagged_stacking(stats.norm.logpdf(y[:, None], [-2, 2, 9])).weights
    assert weights[0] == pytest.approx(0.3, abs=4 * np.sqrt(0.21 / 2000))
    assert weights[2] == 0


def test_on_few_rows_it_is_steadier_than_stacking_and_its_score_is_not_flattered():
    """Four models miss the truth in four ways, so the fresh rows' score is an integral."""
    rng = np.random.default_rng(0)

    def scores(y):
        return stats.norm.logpdf(y[:, None], [-0.3, 0.3, 0, 0], [1, 1, 0.75, 1.35])

    fresh = scores(stats.norm.ppf((np.arange(2000) + 0.5) / 2000))
    even = np.full(4, 0.25)
    gains, honest, flattered = [], [], []
    for _ in range(60):
        elpd = scores(rng.normal(size=25))
        weights, out_of_bag = bagged_stacking(elpd)
        truth = mixed(fresh, weights).mean()
        gains.append(truth - mixed(fresh, stacking(elpd)).mean())
        # The even mixture takes out the luck that all weights share on these rows.
        luck = mixed(elpd, even).mean() - mixed(fresh, even).mean()
        honest.append(mixed(elpd, out_of_bag).mean() - luck - truth)
        flattered.append(mixed(elpd, weights).mean() - luck - truth)
    assert np.mean(gains) > 3 * stats.sem(gains)
    assert np.mean(flattered) > 3 * stats.sem(flattered)
    assert abs(np.mean(honest)) < 3 * stats.sem(honest)


def test_a_group_has_no_say_in_its_own_weights():
    elpd = np.random.default_rng(0).normal(size=(40, 3))
    groups = np.arange(40) % 8
    changed = elpd + np.outer(groups == 2, [5, 0, -5])
    before, after = (bagged_stacking(each, groups).out_of_bag for each in (elpd, changed))
    np.testing.assert_allclose(after[groups == 2], before[groups == 2])
    assert np.abs(after - before)[groups != 2].max() > 0.05
    np.testing.assert_allclose(bagged_stacking(elpd, np.zeros(40)).out_of_bag, 1 / 3)


def test_a_vague_model_is_no_contender_unless_it_is_the_best():
    y = np.r_[np.random.default_rng(0).normal(size=97), 6, -6, 7]
    assert list(contenders(stats.norm.logpdf(y[:, None], 0, [1, 1.5, 10]))) == [True, True, False]
    y[-1] = 100
    assert contenders(stats.norm.logpdf(y[:, None], 0, [1, 1.5, 10])).all()
