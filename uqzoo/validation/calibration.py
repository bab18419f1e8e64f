"""Whether predictions for unseen rows are as sure as they should be."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, chunks, some_rows
from uqzoo.base.errors import InputError, did_you_mean
from uqzoo.base.parallel import Executor
from uqzoo.predictive.distribution import check_level, label_codes
from uqzoo.predictive.quadrature import TAIL
from uqzoo.validation.calibration_tests import (
    MOST_ROWS,
    is_inside,
    pit_of,
    reliability_table,
    share_error,
)
from uqzoo.validation.censored_values import completed
from uqzoo.validation.folds import check_count
from uqzoo.validation.holdout import HeldOut, Scorable, held_out

_LEVELS = (0.5, 0.8, 0.9, 0.95)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration:
    """Scores and checks of held-out predictions. What does not apply to the task is empty.

    Attributes
    ----------
    scores
        Means over rows: `log_score`, for which higher is better, then `crps` and `rmse`; or for
        classes `brier`, `accuracy` and `calibration_error`, after the ranked probability score
        `rps` if they are ordered.
    pit
        Each row's predictive CDF at its y, or a random point of any jump there. These are uniform
        if the model is calibrated.
    coverage
        By level: the share of rows inside the central interval, the standard error that this
        share would have in a calibrated model, and the interval's mean width. The share is of
        `pit`: where y has jumps, `interval` includes its ends, and so holds more.
    reliability
        For classes, by `class` and by tenths of its probability: the mean `predicted` probability,
        the `observed` share, its `se` and the number of `rows`. Of two classes, only the second.
        For a target with bounds, the same with each bound as a class.
    pointwise, X
        Each row's terms and inputs, indexed by its position in its table.
    groups
        Each row's independent unit, if these are not the rows themselves.
    method, reliable, note
        How the rows were held out, whether to trust the result, and what to know about it.
    limits
        The part of `note` that is about these scores, and not about how rows were held out.
    """

    scores: pd.Series
    pit: Array
    coverage: pd.DataFrame
    reliability: pd.DataFrame
    pointwise: pd.DataFrame
    X: pd.DataFrame
    method: str
    reliable: bool
    note: str
    limits: str
    _widths: pd.DataFrame
    groups: Array | None

    def __repr__(self) -> str:
        heading = f"Calibration by {self.method}{'' if self.reliable else ' (unreliable)'}"
        tables = [table for table in (self.scores, self.coverage) if len(table)]
        parts = [heading, *(table.to_string(float_format="{:.4g}".format) for table in tables)]
        return "\n\n".join(filter(None, [*parts, self.note]))

    def along(self, column: str, bins: int = 5) -> pd.DataFrame:
        """Calibration within bins of one input, which shows faults that cancel overall.

        A number or a date is cut into `bins` of about equal counts; each label is its own bin.

        Parameters
        ----------
        column
            The input.
        bins
            How many bins to cut a number or a date into.

        Returns
        -------
        pandas.DataFrame
            Indexed by `bin` and `level`, with the columns of `coverage`; for classes, by `bin`,
            with `log_score`, `brier`, `accuracy` and the mean `confidence` in the likeliest class.
            Both have the number of `rows`, and `centre`: the bin's median, or its label.

        Examples
        --------
        >>> table = uqzoo.calibration(line, levels=[0.5]).along("x", 3)
        >>> table["coverage"].round(2).tolist()
        [0.45, 0.4, 0.35]
        """
        if column not in self.X:
            raise InputError(f"There is no input {column!r}. {did_you_mean(column, self.X)}")
        check_count("bins", bins, 1)
        values = self.X[column]
        tables = {}
        ordered = values.dtype.kind in "iufM"
        keys = values
        if ordered and values.nunique() > bins:  # equal values share a rank, and so a bin
            keys = (values.rank() - 0.5) * bins // len(values)
        for key, index in sorted(values.groupby(keys.to_numpy()).indices.items()):
            inside = values.iloc[index]
            terms = self.pointwise.iloc[index]
            if len(self.pit):
                groups = None if self.groups is None else self.groups[index]
                table = _coverage(self.pit[index], self._widths.iloc[index], groups)
            else:
                table = terms.mean().to_frame().T
            label = pd.Interval(inside.min(), inside.max(), "both") if ordered else key
            tables[label] = table.assign(
                rows=len(index), centre=inside.median() if ordered else key
            )
        result = pd.concat(tables, names=["bin"])
        return result if len(self.pit) else result.droplevel(1)


def calibration(
    fit: Scorable,
    *,
    groups: Any = None,
    folds: int | None = None,
    test: tuple[Any, Any] | None = None,
    time: Any = None,
    horizon: int | None = None,
    levels: Sequence[float] = _LEVELS,
    executor: Executor | None = None,
) -> Calibration:
    """Score a fit's whole predictive distribution on rows that it has not seen.

    The log score is of a fixed random sample of at most 4,000 training rows, and everything else
    of at most 2,000.

    Parameters
    ----------
    fit
        A fit or a blend.
    groups, folds, test, time, horizon, executor
        Use K-fold, by groups or in time, or a pair (X, y) in place of LOO, as in `compare`.
    levels
        The probabilities of the central intervals to check.

    Returns
    -------
    Calibration
        The scores, the PIT values and the coverage.

    References
    ----------
    Gneiting, Balabdaoui and Raftery (2007). Probabilistic forecasts, calibration and sharpness.

    Examples
    --------
    >>> uqzoo.calibration(fit, levels=[0.5, 0.9]).coverage.round(2)
           coverage    se  width
    level
    0.5        0.53  0.06   0.74
    0.9        0.90  0.04   1.81
    """
    for level in levels:
        check_level(level)
    whole = held_out(
        fit, groups=groups, folds=folds, test=test, time=time, horizon=horizon, executor=executor
    )
    return calibration_of(fit, whole, levels)


def calibration_of(
    fit: Scorable | None,
    whole: HeldOut,
    levels: Sequence[float] = _LEVELS,
    most_integrals: int = MOST_ROWS,
) -> Calibration:
    """The same, for rows that are already held out.

    A row's CRPS and widths cost a hundred times its PIT, so `most_integrals` limits their rows.
    """
    chosen = np.unique(np.asarray(levels, dtype=float))
    if not len(whole):
        raise InputError(f"No row has a held-out prediction. {whole.note}")
    held = whole.take(some_rows(len(whole), MOST_ROWS))
    notes = []
    if len(held) < len(whole):
        notes.append(f"All but the log score uses a random {len(held):,} rows of {len(whole):,}.")
    if held.predictive.classes:
        terms, reliability = _classes(held)
        pit = np.empty(0)
        widths = pd.DataFrame()
        misses = (reliability["predicted"] - reliability["observed"]).abs()
        scores = terms.filter(["rps", "brier", "accuracy"]).mean().to_dict()
        scores["calibration_error"] = np.average(misses, weights=reliability["rows"])
    else:
        terms, widths = _numbers(held, chosen, some_rows(len(held), most_integrals))
        if most_integrals < len(held):
            notes.append(f"The CRPS and the widths use a random {most_integrals:,} rows.")
        pit = terms["pit"].to_numpy()
        reliability = _at_bounds(held)
        scores = {"crps": terms["crps"].mean(), "rmse": np.sqrt((terms["error"] ** 2).mean())}
        if held.predictive.logged:
            notes.append("A model of ln y may give y no mean, so the RMSE is that of the median.")
        if held.predictive.sides.any():
            notes.append(
                "In the CRPS and the RMSE, a censored row is the model's own draw beyond it."
            )
        if np.isinf(scores["crps"]):
            notes.append("The upper tail is too heavy for a finite CRPS.")
    columns = fit.model_average.data.schema.columns if fit else ()
    inputs = [column.name for column in columns if column.name in held.X]
    return Calibration(
        scores=pd.Series({"log_score": whole.elpd.mean(), **scores}),
        pit=pit,
        coverage=_coverage(pit, widths, held.groups),
        reliability=reliability,
        pointwise=terms.set_axis(held.rows),
        X=held.X[inputs].set_axis(held.rows),
        method=held.method,
        reliable=held.reliable,
        note=" ".join([whole.remarks, *notes]).strip(),
        limits=" ".join(notes),
        _widths=widths,
        groups=held.groups,
    )


def _numbers(held: HeldOut, levels: Array, integrated: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each row's terms, and its interval's width at each level. Only some rows are `integrated`."""
    terms = []
    widths = []
    for index in chunks(len(held), held.predictive.chunked.size):  # one chunk is built only once
        part = held.take(index)
        predictive = part.predictive
        y = completed(predictive, part.y.to_numpy(dtype=float))
        centre = predictive.median() if predictive.logged else predictive.mean()
        crps = np.full(len(index), np.nan)
        spans = np.full((len(index), len(levels)), np.nan)
        some = np.flatnonzero(np.isin(index, integrated))
        if len(some):
            chosen = part if len(some) == len(index) else part.take(some)
            crps[some] = _crps(chosen, y[some])
            spans[some] = np.transpose(
                [np.ptp(chosen.predictive.interval(level), axis=0) for level in levels]
            )
        columns = {"log_score": part.elpd, "crps": crps, "error": y - centre}
        terms.append(pd.DataFrame({**columns, "pit": pit_of(part)}))
        widths.append(pd.DataFrame(spans, index, levels))
    return pd.concat(terms), pd.concat(widths)


def _crps(held: HeldOut, y: Array) -> Array:
    """It is infinite where the far tail still adds to the integral, which is not converging."""
    predictive = held.predictive
    crps = predictive.crps(y)
    if not predictive.logged:
        return crps
    quartile, far = predictive.ppf([[0.75], [1 - TAIL]])
    return np.where(far * TAIL**2 > 1e-4 * quartile, np.inf, crps)


def _at_bounds(held: HeldOut) -> pd.DataFrame:
    """The reliability table of the probability at each bound. Censored rows cannot be told."""
    tables = []
    bounds = held.predictive.support.bounds
    if held.predictive.sides.any():
        return pd.DataFrame()
    for bound in bounds:
        chance = held.predictive.pdf(bound)
        hits = (held.y.to_numpy() == bound).astype(int)
        proba = np.column_stack([1 - chance, chance])
        tables.append(reliability_table(proba, hits, (None, bound), held.groups, held.X))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _coverage(pit: Array, widths: pd.DataFrame, groups: Array | None) -> pd.DataFrame:
    rows = []
    for level in widths.columns:
        inside = is_inside(pit, level).astype(float)
        rows.append((inside.mean(), share_error(inside, level, groups), widths[level].mean()))
    index = pd.Index(widths.columns, name="level", dtype=float)
    return pd.DataFrame(rows, index=index, columns=["coverage", "se", "width"], dtype=float)


def _classes(held: HeldOut) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each row's terms, and the reliability table."""
    classes = held.predictive.classes
    proba = held.predictive.proba()
    codes = label_codes(classes, held.y.to_numpy())
    truth = np.eye(len(classes))[codes]
    first = int(len(classes) == 2)
    terms = {
        "log_score": held.elpd,
        "brier": ((proba - truth)[:, first:] ** 2).sum(axis=1),
        "accuracy": (proba.argmax(axis=1) == codes).astype(float),
        "confidence": proba.max(axis=1),
    }
    if held.predictive.is_ordered:
        terms["rps"] = held.predictive.crps(held.y.to_numpy())
    return pd.DataFrame(terms), reliability_table(proba, codes, classes, held.groups, held.X)
