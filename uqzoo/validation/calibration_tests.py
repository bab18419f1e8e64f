"""Tests of held-out predictions. A fault must be both beyond chance and large enough to matter."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from uqzoo.base.arrays import Array, some_rows
from uqzoo.findings import Finding, calibration
from uqzoo.predictive.distribution import label_codes, some_of
from uqzoo.validation.autocorrelation import (
    FALSE_ALARMS,
    MOST_INPUTS,
    correlated,
    seasonal,
    wandering,
)
from uqzoo.validation.psis_loo import standard_error
from uqzoo.validation.schemes import Forward, HeldOut

MOST_ROWS = 2000
#: Unlike a seed that a user would choose, so that the PIT shares no numbers with simulated data.
_JUMP_SEED = 0x9E3779B9
_PROBABILITY_BINS = 10
_BINS = 5
#: By level, the least shortfall and the least excess in coverage that matter over all rows.
_LEAST_DIFFERENCES = {0.5: (0.1, 0.15), 0.9: (0.035, 0.06)}
#: The least difference that matters in a part of the rows.
_LEAST_LOCAL_DIFFERENCE = 0.1


@dataclass(frozen=True)
class _Test:
    """How often something happened to held-out rows, how often it should, and the finding."""

    observed: float
    expected: float
    error: float
    rows: int
    least_difference: float
    finding: Finding

    @property
    def chance(self) -> float:
        """A two-sided binomial p-value, from as many rows as would give this standard error."""
        if abs(self.observed - self.expected) < self.least_difference:
            return 1.0
        effective_rows = (
            self.expected * (1 - self.expected) / self.error**2 if self.error else self.rows
        )
        rows = max(round(min(effective_rows, self.rows)), 1)
        return float(stats.binomtest(round(self.observed * rows), rows, self.expected).pvalue)


def _clearest(tests: list[_Test]) -> list[Finding]:
    """The clearest fault that is beyond chance, after Bonferroni's correction."""
    faults = [test for test in tests if test.chance < FALSE_ALARMS / len(tests)]
    return (
        [min(faults, key=lambda t: (t.observed > t.expected, t.chance)).finding] if faults else []
    )


def share_error(hits: Array, chance: Array | float, groups: Array | None) -> float:
    """The standard error of a share: binomial, or larger if rows of a group hit together."""
    binomial = np.sqrt(np.mean(chance * (1 - chance)) / len(hits))
    between = np.nan if groups is None else standard_error(hits - chance, groups) / len(hits)
    return float(np.fmax(binomial, between))


def reliability_table(
    proba: Array, codes: Array, classes: Any, groups: Array | None, X: pd.DataFrame | None = None
) -> pd.DataFrame:
    """By class and by tenths of its probability, how often it occurs. Of two, only the second.

    Rows with the same inputs `X` share a tenth. Leaving one out lowers its own class's probability,
    so at the edge of a tenth they would be sorted by their outcomes.
    """
    truth = np.eye(len(classes))[codes]
    first = int(len(classes) == 2)
    shared = proba
    if X is not None and len(X.columns):
        alike = pd.util.hash_pandas_object(X, index=False).to_numpy()
        shared = pd.DataFrame(proba).groupby(alike).transform("mean").to_numpy()
    tenths = np.minimum(shared * _PROBABILITY_BINS // 1, _PROBABILITY_BINS - 1)
    rows = []
    for k in range(first, len(classes)):
        for tenth in np.unique(tenths[:, k]):
            inside = tenths[:, k] == tenth
            chance = np.minimum(proba[inside, k], 1.0)
            hits = truth[inside, k]
            error = share_error(hits, chance, None if groups is None else groups[inside])
            rows.append((classes[k], chance.mean(), hits.mean(), error, len(hits)))
    return pd.DataFrame(rows, columns=["class", "predicted", "observed", "se", "rows"])


def is_inside(pit: Array, level: float) -> Array:
    """Which rows lie within their central interval of probability `level`."""
    return np.asarray(np.abs(pit - 0.5) <= level / 2)


def pit_of(held: HeldOut) -> Array:
    """Each row's CDF at its y or, where that jumps or y is censored, a random point of the jump."""
    predictive = held.predictive
    y = held.y.to_numpy(dtype=float)
    pit = predictive.chunked.pointwise("cdf", y)
    low, high = predictive.support.interval(y, predictive.sides)
    jumps = np.flatnonzero(low < high)
    if len(jumps):
        mass = some_of(predictive, jumps).pdf(y[jumps])
        top = np.where(np.isinf(high[jumps]), 1.0, np.where(np.isinf(low[jumps]), mass, pit[jumps]))
        uniform = np.random.default_rng(_JUMP_SEED).random(held.rows.max() + 1)[held.rows[jumps]]
        pit[jumps] = np.clip(top - mass * uniform, 0, 1)
    return pit


def faults(whole: HeldOut) -> list[Finding]:
    """What is wrong with held-out predictions, and the remedy."""
    held = whole.take(some_rows(len(whole), MOST_ROWS))
    if classes := held.predictive.classes:
        proba = held.predictive.proba()
        codes = label_codes(classes, held.y.to_numpy())
        return _clearest(
            list(_probabilities(reliability_table(proba, codes, classes, held.groups, held.X)))
        )
    pit = pit_of(held)
    everywhere = [
        _coverage(held, pit, np.arange(len(pit)), level, "") for level in _LEAST_DIFFERENCES
    ]
    local = [_coverage(held, pit, index, 0.9, where) for where, index in _parts(held)]
    if _clearest(everywhere[1:]):  # a fault of all the rows shows in every part of them too
        local = []
    found = (
        _clearest(local) or _clearest(everywhere) or _outliers(pit, held.predictive.support.counted)
    )
    scores = special.ndtri(np.clip(pit, 1e-4, 1 - 1e-4))
    shared = seasonal(held, scores) or correlated(held, scores) or wandering(whole)
    return [*shared, *found]


def _probabilities(table: pd.DataFrame) -> Iterator[_Test]:
    for label, predicted, observed, error, rows in table.itertuples(index=False):
        found = calibration.class_probability(str(label), float(predicted), float(observed))
        yield _Test(observed, min(predicted, 1.0), error, rows, 0.05, found)


def _coverage(held: HeldOut, pit: Array, index: Array, level: float, where: str) -> _Test:
    inside = is_inside(pit[index], level).astype(float)
    error = share_error(inside, level, None if held.groups is None else held.groups[index])
    if isinstance(held.scheme, Forward) and held.groups is not None:
        error = max(error, _error_in_stretches(pit[index], level, held.groups[index]))
    coverage = float(inside.mean())
    found = calibration.interval_coverage(level, coverage, where, held.predictive.support.counted)
    least = _LEAST_LOCAL_DIFFERENCE if where else _LEAST_DIFFERENCES[level][coverage > level]
    return _Test(coverage, level, error, len(index), least, found)


def _error_in_stretches(pit: Array, level: float, stretches: Array) -> float:
    """The standard error of a coverage, where the forecasts from one origin miss together.

    A few stretches can agree by chance, so their scatter alone may understate it. The sizes of
    two normal errors correlate as the square of their own correlation.
    """
    scores = pd.Series(special.ndtri(np.clip(pit, 1e-4, 1 - 1e-4)))
    by_stretch = scores.groupby(stretches)
    correlation = (by_stretch.transform("mean") ** 2).mean() / max((scores**2).mean(), 1e-300)
    inflation = 1 + (by_stretch.transform("size").mean() - 1) * correlation**2
    return float(np.sqrt(level * (1 - level) * inflation / len(pit)))


def _parts(held: HeldOut) -> Iterator[tuple[str, Array]]:
    """Fifths of the rows along each input, or its levels."""
    for name, values in list(held.X.items())[:MOST_INPUTS]:
        ordered = values.dtype.kind in "iufM"
        if 10 <= (empty := values.isna()).sum() < len(values):
            yield f"{name} is missing", np.flatnonzero(empty)
        keys = (values.rank() - 0.5) * _BINS // len(values) if ordered else values.astype(str)
        for key, index in values.groupby(keys.to_numpy()).indices.items():
            inside = values.array[index]
            ends = [inside.min(), inside.max()] if ordered else [key]
            shown = (f"{end:.4g}" if isinstance(end, float) else str(end) for end in ends)
            if 10 <= len(index) < len(values):
                yield f"{name} is {' to '.join(dict.fromkeys(shown))}", index


def _outliers(pit: Array, counts: bool) -> list[Finding]:
    """Rows so far out that a model which is right would have none, or a quarter as many."""
    tail = min(FALSE_ALARMS / 2 / len(pit), 1e-4)
    far = int((np.minimum(pit, 1 - pit) < tail / 2).sum())
    if far < max(1, len(pit) / 500):
        return []
    return [calibration.light_tails(far, len(pit), 10 ** int(-np.log10(tail)), counts)]


def gain_from_ties(held: HeldOut) -> float:
    """The nats a row that a density wins by spiking at tied targets, beyond any probability."""
    y = held.y.to_numpy(dtype=float)
    exact = np.equal(*held.predictive.support.interval(y, held.predictive.sides))
    values, which, counts = np.unique(y, False, True, True)
    spacing = np.diff(values, prepend=-np.inf, append=np.inf)
    excess = held.elpd + np.log(np.minimum(spacing[:-1], spacing[1:]))[which]
    heaped = exact & (counts[which] > 1) & (excess > 1) & np.isfinite(excess)
    # A target without noise is sharp at all its rows, and rightly so.
    return 0.0 if np.mean(excess > 1) > 0.9 else float(excess[heaped].sum() / len(held))
