"""Testing whether an input's slope differs by group, from held-out errors.

Each group's errors get a line of their own, whose slope has a sandwich variance, so that changing
noise does not pass for slopes. A group has few rows to tell that variance, so it is moderated by
the other groups'. The slopes' t statistics, as normal scores, then sum to a χ².
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from uqzoo.base.arrays import Array
from uqzoo.data.grouping import Grouping
from uqzoo.findings import Finding, groups
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.predictive.distribution import label_codes
from uqzoo.validation.autocorrelation import FALSE_ALARMS, MOST_INPUTS
from uqzoo.validation.calibration_tests import pit_of
from uqzoo.validation.schemes import HeldOut

_FEWEST_GROUPS = 3
_MOST_CLASSES = 5
#: What the other groups say of a group's variance counts for so many degrees of freedom.
_PRIOR_DF = 4
#: Slopes matter from this share of the errors' variance within groups.
_LEAST_SHARE = 0.02


class Slope(NamedTuple):
    """An input, the columns of the groups by which its slope differs, and what that explains."""

    column: str
    by: tuple[str, ...]
    share: float


def findings(fit: ModelAverage, held: HeldOut) -> list[Finding]:
    """The clearest slope by group that a fit lacks."""
    found = missing_slopes(fit, held)
    return [groups.slopes_differ(s.column, ":".join(s.by), s.share) for s in found[:1]]


def missing_slopes(fit: ModelAverage, held: HeldOut) -> list[Slope]:
    """The slopes by group that the held-out errors show and the fit lacks, the largest first."""
    schemas = [member.data.schema for member in fit.members.values()]
    effects = {each.columns: each for schema in schemas for each in schema.effects}
    if not effects or not len(held):
        return []
    known = next(iter(fit.members.values())).memory.setdefault("slopes", {})
    key = (held.elpd.tobytes(), held.rows.tobytes())
    if key not in known:
        known[key] = _search(fit, held, list(effects.values()))
    return list(known[key])


def _search(fit: ModelAverage, held: HeldOut, effects: list[Grouping]) -> list[Slope]:
    inputs = dict(_inputs(fit, held.X))
    codes = [each.read(held.X) for each in effects]
    candidates = [
        (name, place)
        for name in inputs
        for place, effect in enumerate(effects)
        if name not in effect.columns and not _has_slope(fit, name, effect)
    ]
    if not candidates:
        return []
    errors = _errors(held)
    tests = []
    for name, place in candidates:
        others = [own for other, own in enumerate(codes) if other != place]
        each = [slope_test(inputs[name], error, codes[place], others) for error in errors]
        if each := [test for test in each if test is not None]:
            chance, share = min(each)
            tests.append((chance * len(each), Slope(name, effects[place].columns, share)))
    found = [slope for chance, slope in tests if chance < FALSE_ALARMS / len(tests)]
    return sorted((s for s in found if s.share >= _LEAST_SHARE), key=lambda slope: -slope.share)


def _inputs(fit: ModelAverage, X: pd.DataFrame) -> Iterator[tuple[str, Array]]:
    """Those that are one number: not labels of three levels or more, nor parts of a place."""
    schema = fit.data.schema
    places = schema.places.names if schema.places else ()
    single = [c for c in schema.columns if len(c.features) == 1 and c.name not in places]
    for column in single[:MOST_INPUTS]:
        if not column.coded:
            yield column.name, column.encode_with_missing(X[column.name])[:, 0]


def _has_slope(fit: ModelAverage, name: str, effect: Grouping) -> bool:
    """Whether most of the weight is on members that let this input act by group."""

    def has(member: Posterior) -> bool:
        terms = member.model.terms(member.data).values()
        return any({name, *effect.columns} <= {*term.columns} for term in terms)

    return bool(np.dot(fit.shares, [has(member) for member in fit.members.values()]) > 0.5)


def _errors(held: HeldOut) -> Array:
    """Kinds x rows: normal scores, or how far each of the commonest classes was missed."""
    if not (classes := held.predictive.classes):
        return np.asarray(special.ndtri(np.clip(pit_of(held), 1e-4, 1 - 1e-4))[None])
    truth = np.eye(len(classes))[label_codes(classes, held.y.to_numpy())]
    commonest = np.argsort(-truth.sum(axis=0))[: 1 if len(classes) == 2 else _MOST_CLASSES]
    return np.asarray((truth - held.predictive.proba()).T[commonest])


def slope_test(
    x: Array, error: Array, group: Array, others: list[Array]
) -> tuple[float, float] | None:
    """The p-value of one slope for all groups, and the share of variance that slopes explain.

    `others` are the codes of other groupings. None if the input varies in too few groups.
    """
    known = np.isfinite(x)
    x, error = x[known], error[known]
    group, *others = (pd.factorize(codes[known])[0] for codes in (group, *others))
    if not known.any():
        return None
    nested = []
    for other in others:
        if len(np.unique(other * len(x) + group)) > other.max() + 1:
            error = _centred(error, other)
        elif other.max() > group.max():
            nested.append(other)
    # Groups within these have intercepts and slopes of their own. The finest are centred, and the
    # coarsest are the independent units.
    cell = max(nested, key=np.max, default=group)
    unit = min(nested, key=np.max, default=np.arange(len(x)))
    owner = group[np.unique(unit, return_index=True)[1]]
    x, error = (_centred(values, cell) for values in ((x - x.mean()) / (x.std() or 1), error))
    unit_levers = np.bincount(unit, x**2)
    levers = np.bincount(owner, unit_levers) + 1e-100
    slopes = np.bincount(group, x * error) / levers
    leverage = unit_levers / levers[owner] + (0 if nested else 1 / np.bincount(group)[group])
    misses = np.bincount(unit, x * (error - slopes[group] * x))
    noise = np.bincount(owner, misses**2 / np.maximum(1 - leverage, 0.05)) / levers
    # Satterthwaite's degrees of freedom, less the slope's own.
    df = levers**2 / (np.bincount(owner, unit_levers**2) + 1e-300) - 1
    df = np.clip(np.minimum(df, np.bincount(group) - 2), 0, None)
    varies = levers > 1e-9
    slopes, levers, noise, df = (values[varies] for values in (slopes, levers, noise, df))
    if len(slopes) < _FEWEST_GROUPS or df.sum() < _PRIOR_DF or not df @ noise > 0:
        return None
    pooled = df @ noise / df.sum()
    variances = (df * noise + _PRIOR_DF * pooled) / (df + _PRIOR_DF) / levers
    apart = slopes - np.average(slopes, weights=1 / variances)
    tails = stats.t.sf(np.abs(apart) / np.sqrt(variances), df + _PRIOR_DF)
    chance = stats.chi2.sf(np.sum(special.ndtri(tails) ** 2), len(slopes) - 1)
    share = levers @ (apart**2 - variances) / (error @ error)
    return float(chance), float(np.clip(share, 0, 0.99))


def _centred(values: Array, codes: Array) -> Array:
    return np.asarray(values - (np.bincount(codes, values) / np.bincount(codes))[codes])
