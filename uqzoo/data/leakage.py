"""Target leakage: inputs from which the target follows exactly, or but for rounding."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.data.rows import Data
from uqzoo.findings import Finding, table

_FEWEST_ROWS = 20
#: A step function of fewer steps than this may as well be a real cause.
_FEWEST_STEPS = 5
#: The most columns that are taken for the parts of a sum or the factors of a product.
_MOST_PARTS = 6


def leaks(data: Data) -> Iterator[Finding]:
    """Inputs that give the target away. With one input, that is only a curve without noise."""
    y = pd.Series(data.observed)
    if len(data.schema.columns) < 2 or len(data) < _FEWEST_ROWS or y.nunique() < 2:
        return
    X = data.schema.decode(data)
    target = data.schema.target
    alone = _single_inputs(data, X, y)
    for name in alone:
        yield table.target_leak(name, target, len(data))
    if alone or data.n_classes:
        return
    names = [column.name for column in data.schema.columns if column.kind == "number"]
    numbers = X[names].loc[data.censored == 0].dropna(axis=1, thresh=len(data) // 2).dropna()
    is_all = len(numbers.columns) == len(data.schema.names)
    for logged in (False, True):
        if parts := _parts(numbers, y[numbers.index], logged, is_all):
            yield table.joint_target_leak(parts, target, len(numbers))
            return


def _single_inputs(data: Data, X: pd.DataFrame, y: pd.Series) -> list[str]:
    unexplained = {}  # by input, the share of the target's variance
    for column in data.schema.columns:
        values = X[column.name]
        levels = values.nunique()
        if levels < 2 or values.count() < _FEWEST_ROWS:
            continue
        if data.n_classes and levels == y.nunique() and (y.groupby(values).nunique() == 1).all():
            unexplained[column.name] = 0.0
        elif column.kind == "number" and not data.n_classes:
            known = values.notna() & (data.censored == 0)
            pair = values[known].to_numpy(), y[known].to_numpy()
            is_derived = _is_monotone_in(*pair) or _is_monotone_in(*pair[::-1])
            unexplained[column.name] = 0.0 if is_derived else 1 - values.corr(y) ** 2
    # Several inputs that are all near the target are other models' predictions of it.
    limit = 1e-5 if sum(share < 1e-3 for share in unexplained.values()) == 1 else 1e-12
    return [name for name, share in unexplained.items() if share < limit]


def _is_monotone_in(derived: Array, source: Array) -> bool:
    """Whether `derived` is a monotone function of `source`, perhaps rounded.

    A design's levels with little noise are monotone in their target too. But its values then lie
    in clusters, whereas rounding cuts an even spread of values into steps.
    """
    pairs = np.unique(np.column_stack([source, derived]), axis=0)
    spacing, rise = np.diff(pairs, axis=0).T
    steps = rise != 0
    if len(pairs) < _FEWEST_ROWS or steps.sum() < _FEWEST_STEPS - 1 or not spacing.all():
        return False
    if not ((rise >= 0).all() or (rise <= 0).all()):
        return False
    if steps.mean() > 0.8:
        return True
    if np.median(spacing[steps]) > 10 * np.mean(spacing[~steps]):
        return False
    by_step = pd.Series(pairs[:, 0]).groupby(np.r_[0, np.cumsum(steps)])
    covered = (by_step.max() - by_step.min()) / np.gradient(by_step.mean())
    # k values that are spread evenly over a step cover (k - 1) / (k + 1) of it.
    expected = (by_step.size() - 1) / (by_step.size() + 1)
    return bool(covered.sum() > 0.7 * expected.sum())


def _parts(X: pd.DataFrame, y: pd.Series, logged: bool, is_all: bool) -> list[str]:
    """The few columns whose weighted sum is y or, if `logged`, whose powers multiply to it.

    `is_all` says that the table has no other input. A relation among all its inputs is a model
    without noise, unless it only adds, subtracts, multiplies or divides them.
    """
    usable = X.loc[:, (X > 0).all()] if logged else X
    usable = usable.loc[:, usable.nunique() > 1]
    if (logged and not (y > 0).all()) or len(y) < max(_FEWEST_ROWS, 2 * usable.shape[1] + 5):
        return []
    values = np.column_stack([usable, y])
    rounding = np.array([_rounding_sd(column) for column in values.T])
    if logged:
        rounding *= np.sqrt(np.mean(values**-2.0, axis=0))
        values = np.log(values)
    scales = values.std(axis=0)
    if usable.shape[1] < 2 or not scales.all():
        return []
    z = (values - values.mean(axis=0)) / scales
    weights = np.linalg.lstsq(z[:, :-1], z[:, -1], rcond=1e-9)[0]
    residual = np.std(z[:, -1] - z[:, :-1] @ weights)
    from_rounding = np.linalg.norm(np.r_[weights, 1] * rounding / scales)
    if residual > min(1.5 * from_rounding + 1e-6, 0.01):
        return []
    used = np.abs(weights) > 3 * residual + 1e-6
    if not 2 <= used.sum() <= _MOST_PARTS:
        return []
    is_plain = np.allclose(np.abs(weights * scales[-1] / scales[:-1])[used], 1, atol=0.01)
    if is_all and used.sum() == X.shape[1] and not is_plain:
        return []
    return list(usable.columns[used])


def _rounding_sd(values: Array) -> float:
    """The sd of the error in values that are rounded to some decimal place.

    Few different values are taken for a design's settings, which are exact.
    """
    if 2 * len(np.unique(values)) < min(len(values), 200):
        return 0.0
    for places in range(7):
        if np.allclose(values, np.round(values, places), rtol=1e-12, atol=0):
            return float(10.0**-places / np.sqrt(12))
    return 0.0
