"""Telling a target's family, bounds and rounding from its values, and checking by quick fits."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.data.checks import fill_codes
from uqzoo.data.rows import Data
from uqzoo.validation.model_weights import SMALL_DIFFERENCE
from uqzoo.workflow.quick_fits import Options, QuickFits

_FEWEST_ROWS = 20
#: Counts begin at zero, and the least of a few dozen is seldom above this.
_LEAST_COUNT = 3
#: A step matters from this share of the noise's sd.
_COARSE = 1 / 3
#: Ratings run from 0 or 1 to at most this.
_HIGHEST_RATING = 10
#: Counts thin out towards their highest value. Ratings keep at least this share of the rows there.
_AT_THE_TOP = 0.05
#: Residuals below this share of the target's sd are a quick fit's own misfit more than noise.
_FAINT_NOISE = 0.1
#: In nats a row. A long table makes smaller gains clear, but they are not worth a slower family.
_LEAST_GAIN = 0.02
#: Noise below this share of an amount has no skew to speak of, and never reaches zero.
_LEAST_SPREAD = 0.05
#: How far an interval reaches, in sds.
_REACH = 2

_COUNTS = {"noise": "negative_binomial"}
_ROUNDED = {"bounds": (0, None), "resolution": 1}
_LOG = {"transform": "log"}
_GAMMA = {"noise": "gamma"}


class Proposal(NamedTuple):
    """A model's options for a target, and why, in a sentence."""

    options: Options
    reason: str


def propose(
    data: Data, others: Any = None, is_usable: Callable[[Options], bool] = lambda _: True
) -> Proposal:
    """The options for a target that is not plainly continuous. Otherwise there are none.

    No option would make any of the `others`, such as test targets, impossible. A family other than
    counts is proposed only if it `is_usable`.
    """
    y = data.observed
    name = repr(data.schema.target)
    if data.n_classes or len(data) < _FEWEST_ROWS:
        return Proposal({}, "")
    quick = QuickFits.lines(data)
    # A code for missing values is no bound.
    if np.ptp(quick.rows.observed) == 0 or any(fill_codes(name, y)):
        return Proposal({}, "")
    every = y if others is None else np.r_[y, others]
    plain = _counts(name, y, every, quick) or _recorded(name, y, every, quick)
    for find in (_ratings, _extra_zeros, _proportions, _amounts):
        for options, what in find(y, every, quick, plain.options):
            if is_usable(options):
                return Proposal(options, f"{name} is modelled as {what}. Quick fits favour that.")
    return plain


def _counts(name: str, y: Array, every: Array, quick: QuickFits) -> Proposal | None:
    if not 0 <= every.min() <= _LEAST_COUNT or (every % 1).any():
        return None
    if quick.beats(_ROUNDED, _COUNTS):
        return None
    reason = f"{name} holds whole numbers from {y.min():g} up, and is modelled as counts."
    return Proposal(dict(_COUNTS), reason)


def _recorded(name: str, y: Array, every: Array, quick: QuickFits) -> Proposal:
    """Gaussian noise, with any bounds and rounding."""
    options: Options = {}
    facts = []
    low = y.min() if _has_point_mass(y, every) else None
    high = y.max() if _has_point_mass(-y, -every) else None
    ends = [low, high]
    bounds = [float(end) for end in ends if end is not None]
    if bounds and not np.isin(quick.rows.observed, bounds).all():
        options["bounds"] = tuple(None if end is None else float(end) for end in ends)
        facts += [f"a bound at {end:g}, where {np.mean(y == end):.0%} of it lies" for end in bounds]
    step = _step(y)
    if step and step >= _COARSE * quick.noise():
        options["resolution"] = step
        facts.append(f"a resolution of {step:g}, which is coarse beside its noise")
    has_floor_at_zero = "bounds" in options and low == 0
    if has_floor_at_zero and quick.beats(options | {"transform": "sqrt"}, options):
        options["transform"] = "sqrt"
        facts.append("a square root, which fits it better")
    return Proposal(options, f"{name} is modelled with {'; and '.join(facts)}." if facts else "")


# Each of these yields the families that improve on the `plain` options, the best first.


def _ratings(y: Array, every: Array, quick: QuickFits, plain: Options) -> Iterator[Proposal]:
    levels = np.unique(every)
    is_scale = levels[0] in (0, 1) and len(levels) >= 3 and levels[-1] <= _HIGHEST_RATING
    if not (
        is_scale and (np.diff(levels) == 1).all() and np.isin(levels, quick.rows.observed).all()
    ):
        return
    if np.mean(y == levels[-1]) < _AT_THE_TOP:
        return
    ordinal = {"noise": "ordinal"}
    # Only ordered levels keep predictions on the scale, so it is enough that they fit better.
    if all(quick.curves.gain(ordinal, rival) > 0 for rival in (_COUNTS, _ROUNDED)):
        yield Proposal(ordinal, f"ratings from {levels[0]:g} to {levels[-1]:g}, in that order")


def _extra_zeros(y: Array, every: Array, quick: QuickFits, plain: Options) -> Iterator[Proposal]:
    inflated = {"noise": "zero_inflated"}
    if every.min() < 0 or quick.rows.observed.min() > 0 or (every % 1).any():
        return
    # Amounts may be whole too, but then few of them tie.
    are_counts = plain == _COUNTS or len(np.unique(y[y > 0])) < np.count_nonzero(y) / 2
    if are_counts and all(_clearly_better(quick, inflated, rival) for rival in (_COUNTS, _ROUNDED)):
        percent = 100 * np.mean(y == 0)
        yield Proposal(inflated, f"counts with extra zeros, and {percent:.3g}% of it is zero")


def _proportions(y: Array, every: Array, quick: QuickFits, plain: Options) -> Iterator[Proposal]:
    beta = {"noise": "beta"}
    if every.min() < 0 or every.max() > 1 or not _has_same_atoms(every, quick, plain, (0, 1)):
        return
    # Where a Gaussian would reach beyond 0 or 1, it is enough that a beta fits better.
    is_near_an_end = min(y.min(), 1 - y.max()) < _REACH * quick.noise()
    is_better = is_near_an_end and quick.curves.gain(beta, plain) > 0
    if (is_better or _clearly_better(quick, beta, plain)) and not _has_faint_noise(quick):
        is_amount = every.max() < 1 and _has_same_atoms(every, quick, plain, (0,))
        if not (is_amount and quick.curves.beats(_GAMMA, beta)):
            yield Proposal(beta, "a proportion, with a beta distribution")


def _amounts(y: Array, every: Array, quick: QuickFits, plain: Options) -> Iterator[Proposal]:
    """A gamma has the benefit of a tie with the log, since it models the mean itself."""
    if every.min() < 0 or not _has_same_atoms(every, quick, plain, (0,)):
        return
    if quick.noise() < _LEAST_SPREAD * np.median(y):
        return
    families = [_GAMMA] if every.min() == 0 else [_GAMMA, _LOG]
    better = [options for options in families if _clearly_better(quick, options, plain)]
    if not better or _has_faint_noise(quick):
        return
    if len(better) == 2 and quick.curves.gain(_LOG, _GAMMA) > SMALL_DIFFERENCE:
        better.reverse()
    for options in better:
        way = "on the log scale" if options == _LOG else "with a gamma distribution"
        yield Proposal(dict(options), f"a positive, skewed amount, {way}")


def _clearly_better(quick: QuickFits, options: Options, plain: Options) -> bool:
    """Lines are tried first, since they cost less, and the first answer is waiting."""
    if quick.beats(plain, options) or not quick.curves.beats(options, plain):
        return False
    return quick.curves.gain(options, plain) > _LEAST_GAIN * len(quick.rows)


def _has_faint_noise(quick: QuickFits) -> bool:
    return bool(quick.curves.noise() < _FAINT_NOISE * quick.rows.observed.std())


def _has_same_atoms(every: Array, quick: QuickFits, plain: Options, ends: tuple[int, ...]) -> bool:
    """Whether a family with these ends has a density, or a probability, where `plain` has."""
    atoms = {end for end in ends if end in every}
    is_continuous = "resolution" not in plain and "noise" not in plain
    bounds = set(plain.get("bounds", ())) - {None}
    return is_continuous and bounds == atoms and atoms <= set(quick.rows.observed)


def _has_point_mass(y: Array, every: Array) -> bool:
    """Whether the least value is far more common than its neighbours, and nothing is beneath it."""
    counts = np.unique(y, return_counts=True)[1]
    return bool(
        counts[0] >= max(5, 0.03 * len(y), 3 * counts[1:4].max()) and every.min() == y.min()
    )


def _step(y: Array) -> float:
    """The spacing of a grid that holds every value, if many of them tie. Otherwise zero."""
    values = np.unique(y)
    steps = np.r_[0, np.round(np.diff(values) / np.diff(values).min()).cumsum()]
    found = np.ptp(values) / steps[-1]
    for step in (float(f"{found:.3g}"), 1 / max(round(1 / found), 1), found):
        if len(values) < 0.8 * len(y) and np.ptp(values / step - steps) < 0.02:
            return float(step)
    return 0.0
