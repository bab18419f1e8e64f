"""The first screen, for several fits."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from uqzoo.api.answer import Answer
from uqzoo.api.answer_wording import answer_for
from uqzoo.api.blend import Blend
from uqzoo.api.comparability import by_name, scheme_for
from uqzoo.api.comparison import compare, verdict_in
from uqzoo.api.predictor import Predictor
from uqzoo.validation.holdout import held_out, shared_support
from uqzoo.validation.schemes import rescored


def answer(
    fits: Mapping[str, Predictor] | Sequence[Predictor] | Predictor,
    *,
    groups: Any = None,
    folds: int | None = None,
    test: tuple[Any, Any] | None = None,
    time: Any = None,
) -> Answer:
    """Which fit to use, how wrong it will be, what drives it, and what to do next.

    It prints as a few sentences, and has the figures behind them. The arguments are `compare`'s.
    """
    named = by_name(fits)
    how = scheme_for(named, groups=groups, folds=folds, test=test, time=time).arguments
    return answer_from(compare(named, **how), named, how)


def answer_from(
    table: pd.DataFrame, fits: Mapping[str, Predictor], how: Mapping[str, Any]
) -> Answer:
    """The same, from the fits' comparison, which was made with the arguments `how`."""
    if (best := table.attrs["best"]) is None:
        reasons = [line for lines in table.attrs["reasons"].values() for line in lines]
        step = reasons[0] if reasons else table["notes"].iloc[0]
        return Answer(sentences=["No model can be used: each failed its checks."], next_step=step)
    held = rescored(held_out(fits[best], **how), shared_support(fits.values()))
    level = table.index[table["tied"]] if table["tied"][best] else ()
    tied = [name for name in level if name != best and not isinstance(fits[name], Blend)]
    members = next(
        (fit.model_average.ensemble for fit in fits.values() if fit.model_average.ensemble), []
    )
    verdict = verdict_in(table, best)
    others = table["grade"].drop(best).to_dict()
    return answer_for(best, fits[best].model_average, held, verdict, tied, members, others)
