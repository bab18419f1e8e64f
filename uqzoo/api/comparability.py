"""Fits side by side: whether they share their rows, and which have an evidence."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.data.support import Support
from uqzoo.findings import Finding, comparison
from uqzoo.validation.holdout import shared_support
from uqzoo.validation.schemes import Scheme, choose_scheme


def by_name(fits: Any) -> dict[str, Predictor]:
    """Fits by name, checked to be of the same rows. Those in a list are named for their models."""
    if isinstance(fits, Predictor):
        fits = [fits]
    if not isinstance(fits, Mapping | Sequence) or isinstance(fits, str) or not fits:
        raise InputError("Give one or more fits, as a dict such as {'line': a, 'gp': b}.")
    given = fits.values() if isinstance(fits, Mapping) else fits
    for fit in given:
        if not isinstance(fit, Predictor):
            raise InputError(f"{fit!r} is not a fit. Pass the result of model.fit(X, y).")
    if isinstance(fits, Mapping):
        named = {str(name): fit for name, fit in fits.items()}
        if len(named) < len(fits):
            raise InputError("Two fits have names that read the same. Rename one.")
    else:
        named = {}
        seen = Counter[str]()
        for fit in fits:
            name = type(fit.model if isinstance(fit, Fit) else fit).__name__
            seen[name] += 1
            named[name if seen[name] == 1 else f"{name} {seen[name]}"] = fit
    (first, reference), *others = named.items()
    for name, fit in others:
        if reason := _difference(reference, fit):
            raise InputError(
                f"{first!r} and {name!r} {reason}. Fit every model to the same rows, in the same "
                "order, with y in the same units; for a model of ln y, use transform='log'."
            )
    return named


def scheme_for(fits: Mapping[str, Predictor], **arguments: Any) -> Scheme:
    """One way of holding rows out for all these fits, from the arguments of `uqzoo.compare`."""
    indexes = (fit.data.schema.index for fit in fits.values())
    return choose_scheme((fit.X for fit in fits.values()), indexes, **arguments)


def _difference(a: Predictor, b: Predictor) -> str:
    first = a.data.observed
    second = b.data.observed
    if len(first) != len(second):
        return f"were fitted to {len(first):,} and {len(second):,} rows"
    if bool(a.classes) != bool(b.classes):
        return "differ in task: a probability and a density cannot be compared"
    if a.classes != b.classes:
        return "have different classes"
    reordered = "have the same rows in different orders"
    if not _same(first, second):
        return reordered if _same(np.sort(first), np.sort(second)) else "have different targets"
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
            return reordered
    return ""


def _same(a: Array, b: Array) -> bool:
    return bool(np.abs(a - b).max() <= 1e-9 * np.ptp(a))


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
    fits: Mapping[str, Predictor], unusable: Collection[str]
) -> dict[str, float]:
    """The log evidences that are reliable, and are of the same intervals and rows as the others."""
    support = shared_support(fits.values())
    found = {
        name: (fit.evidence().log_evidence, fit.posterior.source.tobytes())
        for name, fit in fits.items()
        if isinstance(fit, Fit) and fit.evidence().reliable and name not in unusable
        if is_of_all_rows(fit, support)
    }
    usual = Counter(rows for _, rows in found.values()).most_common(1)
    return {name: value for name, (value, rows) in found.items() if rows == usual[0][0]}


def probabilities(
    fits: Mapping[str, Predictor], unusable: Collection[str]
) -> tuple[dict[str, float], tuple[Finding, ...]]:
    """Posterior probabilities among the comparable evidences, at equal odds, and any caveat."""
    evidences = comparable_evidences(fits, unusable)
    if len(evidences) < 2:
        return {}, (comparison.too_few_evidences(),)
    left = [name for name, fit in fits.items() if has_prior(fit) and name not in evidences]
    shares = softmax(list(evidences.values())).tolist()
    caveats = (comparison.evidence_left_out(left),) if left else ()
    return dict(zip(evidences, shares, strict=True)), caveats
