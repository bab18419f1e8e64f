"""What a comparison takes: fits, blends and bare traces. Only here do the two kinds part ways."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from uqzoo.api.comparability import REORDERED, difference, scheme_for, target_difference
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.api.trace import Trace
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, listed
from uqzoo.base.parallel import Executor
from uqzoo.data.support import Support, common
from uqzoo.findings import Finding, traces
from uqzoo.validation.grading import Verdict, judge
from uqzoo.validation.schemes import HeldOut, Scheme, rescored

type Entrant = Predictor | Trace
#: One or several of them, as a user gives them.
type Entrants = (
    Entrant | xr.DataTree | Mapping[str, Entrant | xr.DataTree] | Sequence[Entrant | xr.DataTree]
)


def by_name(fits: Any) -> dict[str, Entrant]:
    """Fits by name, checked to be of the same rows. Those in a list are named for their models."""
    if isinstance(fits, Predictor | Trace | xr.DataTree):
        fits = [fits]
    if not isinstance(fits, Mapping | Sequence) or isinstance(fits, str) or not fits:
        raise InputError("Give one or more fits, as a dict such as {'line': a, 'gp': b}.")
    names = list(map(str, fits)) if isinstance(fits, Mapping) else _names(fits)
    if len(set(names)) < len(names):
        raise InputError("Two fits have names that read the same. Rename one.")
    given = fits.values() if isinstance(fits, Mapping) else fits
    named = {name: _entrant(name, fit) for name, fit in zip(names, given, strict=True)}
    # The one that shows the most of its rows is the best to check the others by.
    first = min(named, key=lambda n: (isinstance(named[n], Trace), observed(named[n]) is None))
    for name, fit in named.items():
        if name != first and (reason := _difference(named[first], fit)):
            raise InputError(
                f"{first!r} and {name!r} {reason}. Fit every model to the same rows, in the same "
                "order, with y in the same units; for a model of ln y, use transform='log', or in "
                "PyMC observe y itself with a log-normal likelihood."
            )
    return named


def fits_by_name(fits: Any) -> dict[str, Predictor]:
    """The same, where each must be able to predict."""
    named = by_name(fits)
    _refuse_traces(named, "predict")
    return predictors(named)


def predictors(named: Mapping[str, Entrant]) -> dict[str, Predictor]:
    """The fits and the blends among them."""
    return {name: fit for name, fit in named.items() if isinstance(fit, Predictor)}


def bare_traces(named: Mapping[str, Entrant]) -> dict[str, Trace]:
    """The traces among them."""
    return {name: fit for name, fit in named.items() if isinstance(fit, Trace)}


def observed(fit: Entrant) -> Array | None:
    """The target, or each row's position among the classes, if that is known."""
    return fit.observed if isinstance(fit, Trace) else fit.data.observed


def n_rows(fit: Entrant) -> int:
    """The length of its table."""
    return fit.rows if isinstance(fit, Trace) else len(fit.data)


def target_of(fit: Entrant) -> str:
    """The name of y."""
    return fit.target if isinstance(fit, Trace) else fit.data.schema.target


def scheme_of(named: Mapping[str, Entrant], **arguments: Any) -> Scheme:
    """One way of holding rows out for them all, from the arguments of `uqzoo.compare`."""
    if any(value is not None for value in arguments.values()):
        _refuse_traces(named, "be refitted or scored on other rows, and has only LOO")
    return scheme_for(predictors(named), **arguments)


def support_of(named: Mapping[str, Entrant]) -> Support:
    """The support on which all are scored. A fit can move to a coarser one, but a trace cannot."""
    fits = predictors(named).values()
    known = {name: each for name, each in bare_traces(named).items() if each.observed is not None}
    has_classes = any(fit.classes for fit in fits)
    supports = [fit.model_average.support for fit in fits]
    supports += [] if has_classes else [trace.support for trace in known.values()]
    support = common(supports or [Support()])
    for name, trace in known.items():
        if trace.support.step != (1.0 if has_classes else support.step):
            raise InputError(
                f"{name!r} and the others are not scored alike: a density cannot be compared with "
                "the probability of a class, a count or a rounded value. Give them likelihoods of "
                "one kind. If the trace is of counts, add its posterior_predictive, which shows so."
            )
    return support


def hold_out(
    name: str, named: Mapping[str, Entrant], scheme: Scheme, executor: Executor | None = None
) -> HeldOut:
    """One entrant's held-out rows, scored as all the others' are."""
    fit = named[name]
    if isinstance(fit, Trace):
        return fit.held_out(beside_fits=bool(predictors(named)))
    return rescored(scheme.hold_out(fit.model_average, executor), support_of(named))


def grade(fit: Entrant, held: HeldOut) -> Verdict:
    """Its verdict on those rows."""
    return fit.verdict if isinstance(fit, Trace) else judge(fit.model_average, held)


def assumptions(named: Mapping[str, Entrant]) -> list[Finding]:
    """What a comparison must take on trust, since a trace cannot show it."""
    bare = bare_traces(named)
    found = []
    if len(named) > 1 and (blind := [name for name in bare if bare[name].observed is None]):
        found.append(traces.rows_unchecked(blind))
    tables = [fit.data for fit in predictors(named).values()]
    if bare and any(
        data.censored.any()
        or (
            not data.schema.support.step
            and np.isin(data.observed, data.schema.support.bounds).any()
        )
        for data in tables
    ):
        found.append(traces.limits_unchecked(list(bare)))
    return found


def _names(fits: Sequence[Any]) -> list[str]:
    seen = Counter[str]()
    names = []
    for fit in fits:
        name = type(fit.model if isinstance(fit, Fit) else fit).__name__
        name = "Trace" if isinstance(fit, xr.DataTree) else name
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} {seen[name]}")
    return names


def _entrant(name: str, fit: Any) -> Entrant:
    if isinstance(fit, Predictor | Trace):
        return fit
    if not isinstance(fit, xr.DataTree):
        raise InputError(f"{fit!r} is not a fit. Pass the result of model.fit(X, y), or a trace.")
    try:
        return Trace(fit)
    except InputError as error:
        raise InputError(f"Cannot score {name!r}. {error}") from None


def _refuse_traces(named: Mapping[str, Entrant], what: str) -> None:
    if bare := bare_traces(named):
        raise InputError(
            f"A trace without its model cannot {what}: {listed(bare)}. Give the model too, with "
            f"{traces.WITH_THE_MODEL}."
        )


def _difference(a: Entrant, b: Entrant) -> str:
    if isinstance(a, Predictor) and isinstance(b, Predictor):
        return difference(a, b)
    if n_rows(a) != n_rows(b):
        return f"were fitted to {n_rows(a):,} and {n_rows(b):,} rows"
    if isinstance(a, Predictor) and (a.data.weight != 1).any():
        return "differ in their weights, since each row of a trace counts once"
    if isinstance(a, Trace) and isinstance(b, Trace):
        # Rows with equal targets can swap places without y showing it.
        left, right = (pd.Index([] if each.labels is None else each.labels) for each in (a, b))
        if not left.equals(right) and set(left) == set(right):
            return REORDERED
    first, second = observed(a), observed(b)
    if first is None or second is None:
        return ""
    if a.classes:  # any numbering of the same classes will do
        pairs = np.unique([first, second], axis=1)
        if pairs.shape[1] == len(set(first)) == len(set(second)):
            return ""
    # JAX keeps y in single precision.
    slack = 1e-7 * max(np.abs(first).max(), np.abs(second).max())
    return target_difference(first, second, slack)
