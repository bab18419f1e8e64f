"""Testing whether the rows of a group share an error.

The errors are the leave-one-out residuals of a ridge regression on the inputs and their low powers.
A one-way analysis of variance compares them between a column's levels.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from uqzoo.base.arrays import Array, some_rows
from uqzoo.base.parallel import serial_blas
from uqzoo.data.rows import Data

#: How often a table of independent rows may pass for grouped, over all its candidates.
_FALSE_ALARMS = 0.01
#: How often each of two tests may take the effects of codes for a smooth curve.
_MISSES = 0.015
#: Von Neumann's ratio is about 2 for codes. Beneath this it is a curve's, however few the levels.
_SMOOTH = 0.85
#: The degree of the curve that a quantity is allowed.
_DEGREE = 3
#: Without their most extreme one, groups keep at least this share of their variance.
_LEAST_LEFT = 0.1
_MOST_ROWS = 20_000
_MOST_TERMS = 300
_MOST_CLASSES = 10
#: The powers of the inputs are fitted too, if that leaves this many rows to a term.
_ROWS_PER_TERM = 10
#: The share of the errors at each end that is pulled in, so that no outlier makes a group.
_WINSORISED = 0.01


@dataclass(frozen=True, eq=False)
class Candidate:
    """A column that may hold groups.

    Attributes
    ----------
    codes
        Each training row's level, from 0 in the order of the values, or -1 if it has none.
    may_be_quantity
        Whether nothing but the target can tell its values from doses.
    """

    name: str
    codes: Array
    may_be_quantity: bool = False


class SharedError(NamedTuple):
    """A column whose groups share an error, and that error's share of the errors' variance."""

    name: str
    share: float


class _Levels(NamedTuple):
    """Each level's size and mean, and the variance within levels with its degrees of freedom."""

    sizes: Array
    means: Array
    within: float
    df: int


def find_shared_errors(data: Data, candidates: Sequence[Candidate]) -> list[SharedError]:
    """The candidates that share an error beyond the data's effects and the earlier candidates."""
    if not candidates:
        return []
    # A copy of a row has that row's error, whatever its group.
    firsts = np.arange(len(data)) if data.original is None else np.unique(data.original)
    index = firsts[some_rows(len(firsts), _MOST_ROWS)]
    rows = data.take(index)
    targets = _targets(rows)
    design, owners = _design(rows, targets)
    with serial_blas():
        errors, weights = _ridge(design, targets)
    errors = np.clip(errors, *np.quantile(errors, [_WINSORISED, 1 - _WINSORISED], axis=0))

    threshold = _FALSE_ALARMS / (len(candidates) * targets.shape[1])
    modelled = list(rows.levels.T)
    found = []
    for candidate in candidates:
        codes = candidate.codes[index]
        own = owners == candidate.name
        trends = design[:, own] @ weights[own]
        shares = []
        for error, trend in zip(errors.T, trends.T, strict=True):
            units = _units(codes, error, trend, modelled)
            p_value, share = _test(units, candidate.may_be_quantity)
            # A few large errors can pass for groups, and so can the ranks of errors that are
            # skewed in some groups alone. A shared error shows in both.
            if p_value < threshold and _test_ranks(units, candidate.may_be_quantity) < threshold:
                shares.append(float(share))
        if shares:
            found.append(SharedError(candidate.name, max(shares)))
            modelled.append(codes)
    return found


def held_out_errors(data: Data, ignored: Collection[str]) -> Array:
    """Each row's error in its first target, by a fit to all but the `ignored` inputs."""
    targets = _targets(data)[:, :1]
    design, owners = _design(data, targets)
    with serial_blas():
        errors = _ridge(design[:, ~np.isin(owners, list(ignored))], targets)[0][:, 0]
    for codes in data.levels.T:
        errors = errors - pd.Series(errors).groupby(codes).transform("mean").to_numpy()
    return errors


def _targets(data: Data) -> Array:
    """Rows x targets, centred: the target itself, or indicators of the commonest classes."""
    if data.n_classes:
        commonest = np.argsort(-np.bincount(data.observed))
        classes = commonest[: 1 if data.n_classes == 2 else _MOST_CLASSES]
        values = (data.observed[:, None] == classes).astype(float)
    else:
        values = data.working[:, None]
    return np.asarray(values - values.mean(axis=0))


def _design(data: Data, targets: Array) -> tuple[Array, Array]:
    """Rows x terms, centred, and the name of the column behind each term."""
    design = data.z
    owners = np.array([owner.name for owner in data.schema.owners], dtype=object)
    curved = np.array([owner.kind in ("number", "date") for owner in data.schema.owners])
    if _ROWS_PER_TERM * (len(owners) + 2 * curved.sum()) <= len(data):
        bounded = np.clip(design[:, curved], -3, 3)
        design = np.hstack([design, bounded**2, bounded**3])
        owners = np.r_[owners, owners[curved], owners[curved]]
    design = design - design.mean(axis=0)
    relevance = np.abs(design.T @ targets).max(axis=1) / (design.std(axis=0) + 1e-100)
    kept = np.argsort(-relevance)[:_MOST_TERMS]
    return design[:, kept], owners[kept]


def _ridge(design: Array, targets: Array) -> tuple[Array, Array]:
    """The leave-one-out residuals, and the weights. The penalty only keeps the fit defined."""
    projection = np.linalg.solve(design.T @ design + 0.01 * np.eye(design.shape[1]), design.T)
    weights = projection @ targets
    leverage = np.einsum("ij,ji->i", design, projection)
    return (targets - design @ weights) / (1 - leverage)[:, None], weights


def _units(codes: Array, error: Array, trend: Array, modelled: Sequence[Array]) -> pd.DataFrame:
    """The independent units of a test, each with its level, its error and the column's own trend.

    They are rows, less what other groups explain. Where other groups are nested in these, as
    stores are in regions, each of them is one unit.
    """
    units = pd.DataFrame({"level": codes, "error": error, "trend": trend})
    units = units[codes >= 0]
    nested = []
    for other in modelled:
        by_other = units.groupby(other[units.index])
        if (by_other["level"].nunique() == 1).all():
            nested.append(other[units.index])
        else:
            units["error"] -= by_other["error"].transform("mean")
    if not nested:
        return units
    coarsest = min(nested, key=lambda groups: len(np.unique(groups)))
    return units.groupby(coarsest).mean()


def _test(units: pd.DataFrame, may_be_quantity: bool) -> tuple[float, float]:
    """The p-value of a shared error, and the intraclass correlation."""
    by_level = units.groupby("level")
    df = len(units) - by_level.ngroups
    scatter = ((units["error"] - by_level["error"].transform("mean")) ** 2).sum()
    if df < 2 or by_level.ngroups < 2 or not scatter:
        return 1.0, 0.0
    means = by_level.mean()
    levels = _Levels(by_level.size().to_numpy(), means["error"].to_numpy(), scatter / df, df)
    trend = means["trend"].to_numpy()
    between = _variance_between(levels)
    share = between / (between + levels.within)
    # The column's own powers have fitted some of its groups' errors, which are put back.
    levels = levels._replace(means=levels.means + trend)
    if not may_be_quantity:
        degree = 1 if trend.any() else 0
        return _beyond_trend(levels, means.index.to_numpy(float), degree), share
    if _is_smooth(levels):
        return 1.0, 0.0
    # One level may stand apart from a curve, as a dose of zero does.
    ranks = np.arange(len(means))
    rest = np.delete(ranks, np.abs(levels.means - np.median(levels.means)).argmax())
    others = levels._replace(sizes=levels.sizes[rest], means=levels.means[rest])
    if _variance_between(others) < _LEAST_LEFT * _variance_between(levels):
        return 1.0, 0.0
    return max(_beyond_trend(levels, ranks, _DEGREE), _beyond_trend(others, rest, _DEGREE)), share


def _test_ranks(units: pd.DataFrame, may_be_quantity: bool) -> float:
    """The same p-value, for the errors' normal scores."""
    scores = stats.norm.ppf(units["error"].rank() / (len(units) + 1))
    return _test(units.assign(error=scores * units["error"].std()), may_be_quantity)[0]


def _variance_between(levels: _Levels) -> float:
    """The variance of the levels' true means, by moments."""
    sizes = levels.sizes
    deviations = levels.means - np.average(levels.means, weights=sizes)
    excess = sizes @ deviations**2 - (len(sizes) - 1) * levels.within
    return max(float(excess / (sizes.sum() - sizes @ sizes / sizes.sum())), 0.0)


def _beyond_trend(levels: _Levels, values: Array, degree: int) -> float:
    """The p-value of an F test that the levels' means lie on a polynomial in their `values`."""
    df = len(values) - 1 - degree
    if df < 1:
        return 1.0
    curve = np.polynomial.Polynomial.fit(values, levels.means, degree, w=np.sqrt(levels.sizes))
    mean_square = levels.sizes @ (levels.means - curve(values)) ** 2 / df
    return float(stats.f.sf(mean_square / levels.within, df, levels.df))


def _is_smooth(levels: _Levels) -> bool:
    """Whether the levels' means follow their order, as those of doses do and of codes do not.

    That is so if neighbours are alike, by von Neumann's ratio, or if a cubic fits them.
    """
    count = len(levels.sizes)
    if count <= _DEGREE + 1:
        return True
    variances = _variance_between(levels) + levels.within / levels.sizes
    scores = (levels.means - np.average(levels.means, weights=1 / variances)) / np.sqrt(variances)
    ratio = np.sum(np.diff(scores) ** 2) / (scores @ scores)
    by_neighbours = stats.norm.cdf(ratio, 2, 2 * np.sqrt((count - 2) / (count**2 - 1)))
    ranks = np.arange(count)
    misfit = scores - np.polynomial.Polynomial.fit(ranks, scores, _DEGREE)(ranks)
    unexplained = misfit @ misfit / (scores @ scores)
    by_curve = stats.beta.cdf(unexplained, (count - 1 - _DEGREE) / 2, _DEGREE / 2)
    return bool(ratio < _SMOOTH or min(by_neighbours, by_curve) < _MISSES)
