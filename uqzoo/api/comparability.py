"""Fits side by side: whether they share their rows, and which have an evidence."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.data.support import Support
from uqzoo.findings import Finding, comparison
from uqzoo.validation.schemes import Scheme, choose_scheme

REORDERED = "have the same rows in different orders"


def scheme_for(fits: Mapping[str, Predictor], **arguments: Any) -> Scheme:
    """One way of holding rows out for all these fits, from the arguments of `uqzoo.compare`."""
    indexes = (fit.data.schema.index for fit in fits.values())
    return choose_scheme((fit.X for fit in fits.values()), indexes, **arguments)


def difference(a: Predictor, b: Predictor) -> str:
    """A clause that says how the rows of two fits differ, if they do."""
    first = a.data.observed
    second = b.data.observed
    if len(first) != len(second):
        return f"were fitted to {len(first):,} and {len(second):,} rows"
    if bool(a.classes) != bool(b.classes):
        return "differ in task: a probability and a density cannot be compared"
    if set(a.classes) != set(b.classes):
        return "have different classes"
    if a.classes:  # an ordinal fit lists them in their own order
        second = np.array([a.classes.index(label) for label in b.classes])[second]
    if reason := target_difference(first, second):
        return reason
    if (a.data.weight != b.data.weight).any():
        return "differ in their weights"
    if (a.data.censored != b.data.censored).any():
        return "differ in which rows are censored"
    # Rows with equal targets, such as those of one class, can swap places without y showing it.
    left = a.X
    right = b.X
    if shared := [name for name in left if name in right]:
        left_rows, right_rows = (
            pd.util.hash_pandas_object(table[shared], index=False).to_numpy()
            for table in (left, right)
        )
        orders = np.lexsort([left_rows, first]), np.lexsort([right_rows, first])
        if (left_rows != right_rows).any() and (
            left_rows[orders[0]] == right_rows[orders[1]]
        ).all():
            return REORDERED
    return ""


def target_difference(first: Array, second: Array, slack: float = 0.0) -> str:
    """The same for two targets of one length, whose values may differ by a `slack`."""
    tolerance = 1e-9 * np.ptp(first) + slack
    if np.abs(first - second).max() <= tolerance:
        return ""
    for plain, logged in ((first, second), (second, first)):
        if plain.min() > 0 and np.allclose(np.log(plain), logged, rtol=1e-6, atol=1e-6):
            return "are of y and of ln y, whose densities differ by a Jacobian"
    is_reordered = np.abs(np.sort(first) - np.sort(second)).max() <= tolerance
    return REORDERED if is_reordered else "have different targets"


def has_same_intervals(fit: Predictor, support: Support) -> bool:
    """Whether each training row stands for the same interval in a fit as on this support."""
    own, other = (
        g.interval(fit.data.observed, fit.data.censored)
        for g in (fit.model_average.support, support)
    )
    return np.array_equal(own, other)


def is_of_all_rows(fit: Predictor, support: Support) -> bool:
    """Whether a fit's likelihood is of the whole table, as this support records it."""
    return fit.data.kept is None and has_same_intervals(fit, support)


def has_prior(fit: Predictor) -> bool:
    """Whether a fit has an evidence at all, well estimated or not."""
    if not isinstance(fit, Fit):
        return False
    return "exact" not in fit.evidences or fit.evidences["exact"].method != "none"


def comparable_evidences(
    fits: Mapping[str, Predictor], unusable: Collection[str], support: Support
) -> dict[str, float]:
    """The log evidences that are reliable, and are of the same intervals and rows as the others."""
    found = {
        name: (fit.evidence().log_evidence, fit.posterior.source.tobytes())
        for name, fit in fits.items()
        if isinstance(fit, Fit) and fit.evidence().reliable and name not in unusable
        if is_of_all_rows(fit, support)
    }
    usual = Counter(rows for _, rows in found.values()).most_common(1)
    return {name: value for name, (value, rows) in found.items() if rows == usual[0][0]}


def probabilities(
    fits: Mapping[str, Predictor], unusable: Collection[str], support: Support
) -> tuple[dict[str, float], tuple[Finding, ...]]:
    """Posterior probabilities among the comparable evidences, at equal odds, and any caveat."""
    evidences = comparable_evidences(fits, unusable, support)
    if len(evidences) < 2:
        return {}, (comparison.too_few_evidences(),)
    left = [name for name, fit in fits.items() if has_prior(fit) and name not in evidences]
    shares = softmax(list(evidences.values())).tolist()
    caveats = (comparison.evidence_left_out(left),) if left else ()
    return dict(zip(evidences, shares, strict=True)), caveats
