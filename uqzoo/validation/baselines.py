"""Held-out predictions beside the baseline: a predictive distribution that uses no input.

For a forecast it is the best of that, the last value, and the last season's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from uqzoo.base.arrays import Array, even_scores, some_counts, some_rows
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.predictive.distribution import label_codes
from uqzoo.validation.calibration_tests import MOST_ROWS
from uqzoo.validation.censored_values import completed, possible_values
from uqzoo.validation.naive_forecasts import naive_forecasts
from uqzoo.validation.proper_score import (
    DRAWS,
    LEAST_SHARE,
    SEED,
    crps,
    draws_of,
    evenly,
    is_clear,
    is_logged,
    scaled,
)
from uqzoo.validation.schemes import HeldOut

#: How often a model may seem to beat a naive forecast that is as good. A few stretches allow no
#: stricter test: one in five is often lost by a model with half the error.
_NAIVE_CHANCE = 0.1


@dataclass(frozen=True)
class Errors:
    """How a model and its `baseline` did on the same held-out rows.

    Attributes
    ----------
    own, theirs
        Their mean absolute errors, or their shares of wrong classes.
    own_score, their_score, gained
        Their mean proper scores, and whether the model's is clearly the lower.
    every
        By name, the error of each baseline that was tried.
    """

    own: float
    baseline: str
    theirs: float
    own_score: float
    their_score: float
    gained: bool
    every: Mapping[str, float]


def centres(held: HeldOut) -> Array:
    """Each row's point prediction: the mean, or the median where there may be none."""
    return held.predictive.median() if held.predictive.logged else held.predictive.mean()


def errors(fit: ModelAverage, whole: HeldOut, members: Sequence[str] = ()) -> Errors:
    """Against the training rows that the model knew, or else against the `members`' mean."""
    held = whole.take(some_rows(len(whole), MOST_ROWS))
    pool = some_counts(fit.data.weight, MOST_ROWS)
    known = _known(fit, whole, held, pool)
    if fit.data.n_classes:
        names, misses, scores = _of_classes(fit, held, pool, known)
    else:
        names, misses, scores = _of_numbers(fit, held, pool, known, members)
    every = dict(zip(names, misses[1:].mean(axis=1).tolist(), strict=True))
    best = int(scores[1:].mean(axis=1).argmin())
    name, scores = names[best], scores[[0, 1 + best]]
    own, theirs = scores.mean(axis=1).tolist()
    # A sample of n values scores 1 + 1/n times its population. Mere smoothing wins that back.
    to_beat = scores[1] / (1 + 1 / known.sum(axis=1))
    chance = _NAIVE_CHANCE if best else stats.norm.sf(2)
    clear = is_clear(to_beat - scores[0], held.groups, chance)
    gained = clear and own < (1 - LEAST_SHARE) * float(to_beat.mean())
    return Errors(float(misses[0].mean()), name, every[name], own, theirs, gained, every)


def _known(fit: ModelAverage, whole: HeldOut, held: HeldOut, pool: Array) -> Array:
    """Held-out rows x the training rows `pool`: which of these each was predicted from."""
    if held.scheme.is_test:
        return np.ones((len(held), len(pool)), bool)
    units = -1 - np.arange(len(fit.data))
    if whole.groups is not None:
        units[whole.rows] = whole.groups
    known = units[held.rows, None] != units[pool]
    member = next(iter(fit.members.values()))
    for refit in held.scheme.refits(fit, member):
        scored = np.isin(member.source[held.rows], refit.held)
        unseen = np.isin(member.source[pool], refit.held if refit.later is None else refit.later)
        known[np.ix_(scored, unseen)] = False
    # A sample of a long table may lie wholly within one fold.
    return np.asarray(known | ~known.any(axis=1, keepdims=True))


def _of_classes(
    fit: ModelAverage, held: HeldOut, pool: Array, known: Array
) -> tuple[list[str], Array, Array]:
    """The baselines' names; then the model's and their misses at each row, and their scores."""
    classes = fit.data.schema.classes
    codes = label_codes(classes, held.y.to_numpy())
    indicators = np.eye(len(classes))
    own = held.predictive.proba()
    usual = known @ indicators[fit.data.observed[pool]] / known.sum(axis=1, keepdims=True)
    commonest = np.bincount(fit.data.observed, fit.data.weight).argmax()
    misses = np.array([own.argmax(axis=1) != codes, commonest != codes])
    scores = ((np.array([own, usual]) - indicators[codes]) ** 2).sum(axis=2)
    return [f"always answering {classes[commonest]}"], misses, scores


def _of_numbers(
    fit: ModelAverage, held: HeldOut, pool: Array, known: Array, members: Sequence[str]
) -> tuple[list[str], Array, Array]:
    """The same. A censored row's miss is the one that the model expects, given its limit."""
    X = fit.data.schema.decode(fit.data.take(pool))
    y = fit.data.observed[pool].astype(float)
    if fit.data.censored.any():
        y = completed(fit.predict(X), y)

    name = f"predicting the {'median' if held.predictive.logged else 'average'}"
    if members := [member for member in members if member in X]:
        name = "the members' mean"
        centre, plain = _around_members(fit, held.X[members], X[members], y, known)
    elif np.ptp(np.r_[fit.data.exposure, _column(fit, held.X, "exposure", 1.0)]):
        centre, plain = _by_exposure(fit, held, fit.data.exposure[pool], y, known)
    elif np.ptp(np.r_[fit.data.trials, _column(fit, held.X, "trials", 1.0)]):
        centre, plain = _by_trials(fit, held, fit.data.trials[pool], y, known)
    elif fit.data.error.any():
        centre, plain = _with_known_errors(fit, held, fit.data.error[pool], y, known)
    else:
        plain = _quantiles(y, known)
        logged = held.predictive.logged
        centre = np.array([np.median(y[some]) for some in known]) if logged else _means(y, known)

    truth = possible_values(held.predictive, held.y.to_numpy(float))
    rivals = {name: (centre, plain), **naive_forecasts(fit, held)}
    points, draws = zip((centres(held), draws_of(held.predictive)), *rivals.values(), strict=True)
    misses = np.abs(np.array(points)[:, :, None] - truth).mean(axis=2)
    return list(rivals), misses, np.array([crps(fit, held, each) for each in draws])


def _quantiles(values: Array, known: Array) -> Array:
    """For each held-out row, evenly spaced quantiles of the `values` that it knows."""
    order = np.argsort(values)
    ordered = values[order]
    return np.array([evenly(ordered[some]) for some in known[:, order]])


def _means(values: Array, weights: Array) -> Array:
    return np.asarray(weights @ values / weights.sum(axis=1))


def _column(fit: ModelAverage, X: pd.DataFrame, key: str, default: float) -> Array:
    name = fit.data.schema.observation.row_columns.get(key)
    return X[name].to_numpy(float) if name in X else np.full(len(X), default)


def _recorded(fit: ModelAverage, values: Array) -> Array:
    """From the scale that is scored to y."""
    return fit.support.record(np.exp(values) if is_logged(fit) else values)


def _around_members(
    fit: ModelAverage, new: pd.DataFrame, old: pd.DataFrame, y: Array, known: Array
) -> tuple[Array, Array]:
    """The members' mean, and draws that scatter about it as the known rows did."""
    centre, earlier = (X.mean(axis=1).fillna(y.mean()).to_numpy() for X in (new, old))
    least = y.min() if is_logged(fit) else -np.inf
    residuals = scaled(fit, y) - scaled(fit, np.maximum(earlier, least))
    scatter = _quantiles(residuals, known) - _means(residuals, known)[:, None]
    return centre, _recorded(fit, scaled(fit, np.maximum(centre, least))[:, None] + scatter)


def _by_exposure(
    fit: ModelAverage, held: HeldOut, exposure: Array, y: Array, known: Array
) -> tuple[Array, Array]:
    """The mean at the known rows' rate, and draws from a negative binomial with their moments."""
    rate = _means(y, known) / _means(exposure, known)
    expected = np.maximum(rate[:, None] * exposure, 1e-12)
    # Each row has a say in proportion to its mean, so that the longest exposures do not decide.
    excess = (known * ((y - expected) ** 2 - y) / expected).sum(axis=1)
    dispersion = np.maximum(excess / (known * expected).sum(axis=1), 1e-9)[:, None]
    centre = rate * _column(fit, held.X, "exposure", 1.0)
    rng = np.random.default_rng(SEED)
    means = rng.gamma(1 / dispersion, dispersion * centre[:, None], (len(held), DRAWS))
    return centre, rng.poisson(means).astype(float)


def _by_trials(
    fit: ModelAverage, held: HeldOut, trials: Array, y: Array, known: Array
) -> tuple[Array, Array]:
    """The mean at the known rows' share, and draws from a beta-binomial with their moments."""
    share = (_means(y, known) / _means(trials, known).clip(1e-12)).clip(1e-9, 1 - 1e-9)[:, None]
    variance = share * (1 - share)
    excess = (known * ((y - share * trials) ** 2 / variance - trials)).sum(axis=1)
    correlation = (excess / (known @ (trials * (trials - 1))).clip(1)).clip(1e-9, 1 - 1e-9)
    size = 1 / correlation[:, None] - 1
    own = _column(fit, held.X, "trials", 1.0)
    rng = np.random.default_rng(SEED)
    chances = rng.beta(size * share, size * (1 - share), (len(held), DRAWS))
    return share[:, 0] * own, rng.binomial(own.astype(int)[:, None], chances).astype(float)


def _with_known_errors(
    fit: ModelAverage, held: HeldOut, error: Array, y: Array, known: Array
) -> tuple[Array, Array]:
    """The known rows' weighted mean, and Gaussian draws that allow for each row's own error."""
    values = scaled(fit, y)
    least = max(1e-9 * values.var(), 1e-100)
    shared = np.full((len(held), 1), max(stats.median_abs_deviation(values) ** 2, least))
    for _ in range(5):  # the variance that rows have beside their errors, by maximum likelihood
        precision = known / (shared + error**2)
        centre = _means(values, precision)[:, None]
        excess = (values - centre) ** 2 - error**2
        shared = np.average(excess, axis=1, weights=precision**2, keepdims=True).clip(least)
    sd = np.sqrt(shared + _column(fit, held.X, "error", 0.0)[:, None] ** 2)
    draws = centre + sd * even_scores(DRAWS, 1)[:, 0]
    return (np.exp(centre) if is_logged(fit) else centre)[:, 0], _recorded(fit, draws)
