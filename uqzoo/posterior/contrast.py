"""The difference in expected y between two sets of rows, from joint draws of both."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from uqzoo.base.arrays import Array, chunks, thin
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import serial_blas
from uqzoo.data.rows import Rows
from uqzoo.data.support import Support
from uqzoo.posterior import prediction
from uqzoo.posterior.coefficients import ratio_name, summarised
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.predictive.families import Normal

_DRAWS = 4000
_PAIRS_AT_ONCE = 250
#: Normal scores for the trapezoid rule. The mean of y lies in the upper tail of ln y.
_SCORES = np.linspace(-4.5, 6.75, 16)
_MOST_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Contrast:
    """What is expected at the rows `X_a`, less what is expected at `X_b`.

    Attributes
    ----------
    rows
        For each pair of rows: the difference's `mean`, `sd`, `lower` and `upper`; `p_positive`, the
        probability that it is above zero; and whether either row is `outside` the training data.
        Where y is positive by the model's link or transform, `ratio` is the first over the second.
        Classes have that and `odds_ratio`. Each ratio has `_lower` and `_upper` ends. More than two
        classes add `class` to the index.
    average
        The same for the averages over the rows, as a Series, or by class as a DataFrame.
    quantity
        What is compared, in words.
    level, problems
        The probability of the intervals, and any problems with the fit's sampling.
    """

    rows: pd.DataFrame
    average: Any
    quantity: str
    level: float
    problems: str

    def __repr__(self) -> str:
        shown = {"float_format": "{:.4g}".format}
        parts = [
            f"{self.quantity}: X_a less X_b, with {100 * self.level:g}% intervals",
            f"On average\n{self.average.to_string(**shown)}",
            f"By row\n{self.rows.to_string(max_rows=_MOST_SHOWN, **shown)}",
            self.problems,
        ]
        return "\n\n".join(filter(None, parts))


def contrast(fit: ModelAverage, X_a: Any, X_b: Any, level: float, seed: int) -> Contrast:
    """See `Predictor.contrast`."""
    first, second, index = _paired(fit, X_a, X_b)
    members = fit.members.values()
    of_medians = _needs_medians(fit)
    draw = Posterior.function_draws if of_medians else _expected
    draw = partial(draw, support=None if fit.only else fit.support)
    # Without a latent function, one seed gives the same draws of the parameters at any rows.
    together = any(member.model.draws_rows_together() for member in members)
    tables = []
    totals: Any = 0.0
    for some in chunks(len(first), len(first) if together else _PAIRS_AT_ONCE):
        both = pd.concat([first.iloc[some], second.iloc[some]], ignore_index=True)
        hashes = pd.util.hash_pandas_object(both, index=False)
        _, distinct, copies = np.unique(hashes, return_index=True, return_inverse=True)
        values = fit.drawn_by(draw, both.iloc[distinct], _DRAWS, seed)[:, copies]
        pair = np.array(np.split(values, 2, axis=1))
        totals = totals + pair.sum(axis=2, keepdims=True)
        tables.append(_compared(fit, pair, level))
    rows = pd.concat(tables).set_axis(_labelled(fit, index))
    outside = fit.outside(first) | fit.outside(second)
    rows["outside"] = np.repeat(outside, len(rows) // len(first))
    average = _compared(fit, totals / len(first), level)
    classes = fit.data.schema.classes
    return Contrast(
        rows=rows,
        average=average.set_axis(pd.Index(classes, name="class"))
        if len(classes) > 2
        else average.iloc[0].rename("average"),
        quantity=_quantity(fit, of_medians),
        level=level,
        problems=" ".join(fit.sampling_problems),
    )


def _paired(fit: ModelAverage, X_a: Any, X_b: Any) -> tuple[pd.DataFrame, pd.DataFrame, pd.Index]:
    """Tables of one length, with the columns that the fit reads, and the labels of their rows."""
    tables = fit.frame(X_a), fit.frame(X_b)
    size = max(map(len, tables))
    if not size or any(len(table) not in (1, size) for table in tables):
        raise InputError(
            f"X_a has {len(tables[0]):,} rows and X_b has {len(tables[1]):,}. They are paired by "
            "position, so give both the same number, or one of them a single row."
        )
    schema = fit.data.schema
    for table in tables:  # an error then names the user's own row, and any column that it lacks
        fit.outside(table)
    names = [n for n in schema.names + schema.extras if all(n in table for table in tables)]
    first, second = (
        table[names or table.columns].iloc[np.arange(size) % len(table)] for table in tables
    )
    longer = X_a if len(tables[0]) == size else X_b
    is_labelled = isinstance(longer, pd.DataFrame | pd.Series)
    return first, second, longer.index if is_labelled else pd.RangeIndex(size, name="row")


def _labelled(fit: ModelAverage, index: pd.Index) -> pd.Index:
    classes = fit.data.schema.classes
    if len(classes) <= 2:
        return index
    names = [index.name or "row", "class"]
    return pd.MultiIndex.from_product([index.to_flat_index(), classes], names=names)


def _needs_medians(fit: ModelAverage) -> bool:
    """Whether y has no mean, as where ln y has Student's tails."""

    def has_no_mean(member: Posterior) -> bool:
        if not member.data.schema.logged:
            return False
        row = member.data.take(np.arange(1))
        parts = prediction.jointly(
            member.model, member.data, thin(member.draws, 1), row, 1, np.random.default_rng(0)
        )
        return hasattr(parts, "tail_index")

    members = fit.members.values()
    if not any(map(has_no_mean, members)):
        return False
    if not all(member.data.schema.logged for member in members):
        raise InputError(
            "One member gives y no mean, since its ln y has heavy tails, and another models y "
            "itself. Take the contrast of each of the blend's .fits."
        )
    return True


def _expected(
    fit: Posterior,
    rows: Rows,
    size: int,
    rng: np.random.Generator,
    support: Support | None,
    new: Array | None,
) -> Array:
    """Joint draws of the mean of y. Under a log, the function's own are draws of its median."""
    if not fit.data.schema.logged:
        return fit.function_draws(rows, size, rng, support, new)
    with serial_blas():
        parts: Any = fit.jointly(rows, size, rng, new)
    recorded = support or fit.data.schema.support
    if isinstance(parts, Normal) and not recorded:
        return np.asarray(np.exp(parts.loc + parts.noise_sd**2 / 2).T)
    weights = special.softmax(-(_SCORES**2) / 2)
    # Rounding all but leaves a mean alone, whereas its steps would spoil the rule.
    values = (
        np.exp(parts.ppf(float(q))).clip(recorded.lower, recorded.upper)
        for q in special.ndtr(_SCORES)
    )
    return np.asarray(sum(w * value for w, value in zip(weights, values, strict=True))).T


def _compared(fit: ModelAverage, pair: Array, level: float) -> pd.DataFrame:
    """From 2 x draws x rows, and then any classes. Of two classes, only the second is shown."""
    has_classes = pair.ndim == 4
    if has_classes and pair.shape[3] == 2:
        pair = pair[..., 1]
    a, b = pair.reshape(*pair.shape[:2], -1)
    columns = {**summarised(a - b, level), "p_positive": (a > b).mean(axis=0)}
    logs = {}
    if all(map(ratio_name, fit.members.values())):
        logs["ratio"] = _log(a) - _log(b)
    if has_classes:
        logs["odds_ratio"] = logs["ratio"] - _log(1 - a) + _log(1 - b)
    for name, values in logs.items():
        ends = np.exp(np.quantile(values, [0.5, (1 - level) / 2, (1 + level) / 2], axis=0))
        columns |= dict(zip([name, f"{name}_lower", f"{name}_upper"], ends, strict=True))
    return pd.DataFrame(columns)


def _log(values: Array) -> Array:
    """A probability can round to 0 or 1 in some draws. The quantiles do not depend on those."""
    return np.asarray(np.log(np.maximum(values, np.finfo(float).tiny)))


def _quantity(fit: ModelAverage, of_medians: bool) -> str:
    schema = fit.data.schema
    if len(schema.classes) == 2:
        return f"The probability that {schema.target} is {schema.classes[1]}"
    if schema.classes:
        return f"The probability of each class of {schema.target}"
    return f"The {'median' if of_medians else 'mean'} of {schema.target}"
