"""The first screen, for several fits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from uqzoo.api import entrants
from uqzoo.api.answer import Answer
from uqzoo.api.answer_wording import answer_for
from uqzoo.api.blend import Blend
from uqzoo.api.comparison import compare, verdict_in
from uqzoo.api.entrants import Entrant, Entrants
from uqzoo.api.trace import Trace
from uqzoo.api.trace_answer import trace_answer
from uqzoo.findings import messages


def answer(
    fits: Entrants,
    *,
    groups: Any = None,
    folds: int | None = None,
    test: tuple[Any, Any] | None = None,
    time: Any = None,
    horizon: int | None = None,
) -> Answer:
    """Which fit to use, how wrong it will be, what drives it, and what to do next.

    Parameters
    ----------
    fits
        Fits and blends of the same rows, by name.
    groups, folds, test, time, horizon
        How to hold rows out, as in `compare`. By default, LOO.

    Returns
    -------
    Answer
        It prints as a few sentences, and has the figures behind them.

    Examples
    --------
    >>> answer = uqzoo.answer({"line": line, "curve": fit})
    >>> answer.model, answer.important, round(answer.error, 1)
    ('curve', [['x']], 0.4)
    """
    named = entrants.by_name(fits)
    how = entrants.scheme_of(
        named, groups=groups, folds=folds, test=test, time=time, horizon=horizon
    ).arguments
    return answer_from(compare(named, **how), named, how)


def answer_from(table: pd.DataFrame, fits: Mapping[str, Entrant], how: Mapping[str, Any]) -> Answer:
    """The same, from the fits' comparison, which was made with the arguments `how`."""
    if (best := table.attrs["best"]) is None:
        reasons = [line for lines in table.attrs["reasons"].values() for line in lines]
        step = reasons[0] if reasons else table["notes"].iloc[0]
        return Answer(sentences=["No model can be used: each failed its checks."], next_step=step)
    level = table.index[table["tied"]] if table["tied"][best] else ()
    tied = [name for name in level if name != best and not isinstance(fits[name], Blend)]
    others = table["grade"].drop(best).to_dict()
    if isinstance(fit := fits[best], Trace):
        found = trace_answer(best, fit, tied, others)
    else:
        held = entrants.hold_out(best, fits, entrants.scheme_of(fits, **how))
        ensembles = (each.model_average.ensemble for each in entrants.predictors(fits).values())
        members: list[str] = next(filter(None, ensembles), [])
        verdict = verdict_in(table, best)
        found = answer_for(best, fit.model_average, held, verdict, tied, members, others)
    return replace(found, sentences=[*found.sentences, *messages(entrants.assumptions(fits))])
