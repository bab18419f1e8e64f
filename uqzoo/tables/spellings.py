"""Whether a training column's spellings, such as Steel and steel, or AA and Aa, are one level."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.base.labels import shared_form

#: Wrongly merging levels biases each of them, while wrongly parting one costs only precision.
_SIGNIFICANCE = 0.05
_MOST_LEVELS = 20
_MOST_FEATURES = 200


def commonest_spellings(labels: pd.Series) -> dict[str, str]:
    """By each label that is a rarer spelling of another, that other one."""
    commonest: dict[str, str] = {}
    rarer = {}
    for label, _ in Counter(labels.value_counts(sort=False).to_dict()).most_common():
        first = commonest.setdefault(shared_form(label, in_training=True), label)
        if first != label:
            rarer[label] = first
    return rarer


def spellings_differ(
    labels: pd.Series,
    rarer: dict[str, str],
    outcomes: Sequence[pd.Series],
    covariates: Sequence[pd.Series],
) -> bool:
    """Whether any outcome differs between the spellings of a level, by analysis of covariance.

    The answer holds for the whole column: if case tells AA from Aa, it also tells BB from Bb.
    """
    rows = labels.isin([*rarer, *rarer.values()]).to_numpy()
    labels = labels[rows]
    spelling = pd.factorize(labels)[0]
    level = pd.factorize(labels.map(rarer).fillna(labels))[0]
    y = _within(_features(outcomes, rows), level)
    x = _within(_features(covariates, rows), level)[:, : len(labels) // 4]
    total = (y**2).sum(axis=0)
    y = y - x @ np.linalg.lstsq(x, y)[0]
    left = (_within(y, spelling) ** 2).sum(axis=0)
    between = (y**2).sum(axis=0) - left
    freedom = len(labels) - (spelling.max() + 1) - x.shape[1]
    varies = total > 1e-12
    if freedom < 1 or not varies.any():
        return False
    ratios = (between / len(rarer))[varies] / (np.maximum(left, 1e-9 * total) / freedom)[varies]
    chances = special.fdtrc(len(rarer), freedom, np.maximum(ratios, 0))
    return bool(chances.min() * len(chances) < _SIGNIFICANCE)


def _features(columns: Sequence[pd.Series], rows: Array) -> Array:
    """Rows x features of sd 1: numbers as they are, and an indicator for each common label."""
    features = [np.empty((rows.sum(), 0))]
    for column in columns[:_MOST_FEATURES]:
        values = column[rows]
        if values.dtype.kind == "M":
            values = (values - values.min()).dt.total_seconds()
        if values.dtype == float:
            values = values.where(np.isfinite(values))
            scaled = (values - values.mean()) / (values.std() or 1)
            features.append(scaled.fillna(0).to_numpy()[:, None])
        else:
            common = values.value_counts().index[:_MOST_LEVELS]
            common = common[:1] if len(common) == 2 else common
            features += [(values == label).to_numpy(float)[:, None] for label in common]
    return np.hstack(features)[:, :_MOST_FEATURES]


def _within(values: Array, groups: Array) -> Array:
    """The values less their group's mean."""
    sums = np.zeros((groups.max() + 1, values.shape[1]))
    np.add.at(sums, groups, values)
    return np.asarray(values - (sums / np.bincount(groups)[:, None])[groups])
