"""Predictions to a file: from a file of any length to its predictions, a chunk at a time."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import tee
from pathlib import Path

import numpy as np
import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array, chunks
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, counted
from uqzoo.base.parallel import Executor, executor_map
from uqzoo.base.progress import Progress
from uqzoo.findings import run
from uqzoo.posterior.model_average import Measure
from uqzoo.predictive.distribution import Predictive, check_level, label_array
from uqzoo.tables import Columns, open_table, write_table
from uqzoo.tables.cells import BLOCK_ROWS
from uqzoo.validation.row_kinds import one_of_each_kind
from uqzoo.workflow.job import Reading
from uqzoo.workflow.log import Log
from uqzoo.workflow.new_rows import (
    imputable,
    input_rules,
    read_blocks,
)

#: The columns that flag a row, each with the finding that counts such rows.
FLAGGED = {
    "outside": run.rows_outside,
    "near_ceiling": run.rows_near_ceiling,
    "filled": run.rows_imputed,
    "new_group": run.rows_in_new_groups,
}


@dataclass(frozen=True)
class Request:
    """The interval's probability, the thresholds, whether to go conformal, and the fit's grade."""

    level: float
    above: tuple[float, ...]
    conformal: bool
    grade: str = ""
    by_term: bool = False

    def __post_init__(self) -> None:
        check_level(self.level)
        if not all(map(math.isfinite, self.above)):
            raise InputError(f"{option('above')} needs a finite number.")


def write_predictions(
    fit: Predictor,
    request: Request,
    data: Path,
    keep: Iterable[str] | None,
    reading: Reading,
    out: Path,
    executor: Executor | None,
    log: Log,
) -> None:
    """Write one row for each row of `data`, in bounded memory, and say what the columns mean."""
    table = open_table(data, reading, fit.data.schema.names)
    sample = fit.X[:1]
    size = min(max(fit.predict(sample).chunked.size, 1), BLOCK_ROWS)
    rules = input_rules(fit, table, log)
    imputed = imputable(*fit.model_average.tables)
    blocks = read_blocks(table, rules, keep, reading, log, BLOCK_ROWS // size * size, imputed)
    flagged: Counter[str] = Counter()

    def frames() -> Iterator[pd.DataFrame]:
        if request.conformal:  # any refits happen once, here, and the fit remembers them
            again = read_blocks(table, rules, (), reading, Log(), imputed=imputed)
            examples = [one_of_each_kind(fit.model_average, block.frame) for block in again]
            found = fit.conformal(pd.concat(examples), request.level, executor=executor)
            log.note(f"The conformal interval is {found.method}. {found.guarantee}")
        inputs, kept = tee(_pieces(blocks, size))
        results = executor_map(partial(predicted, fit, request), (X for X, _ in inputs), executor)
        steps = math.ceil((table.estimated_rows() or 0) / size) or None
        with Progress(data.name, log.listener.progress).stage("predicting", steps) as step:
            for result, (_, copied) in zip(results, kept, strict=True):
                flagged.update({name: int(result[name].sum()) for name in FLAGGED.keys() & result})
                log.facts["columns"] = [*copied.columns, *result.columns]
                yield pd.concat([copied.reset_index(drop=True), result], axis=1)
                step()

    rows = write_table(out, frames())
    log.facts |= {"rows": rows, "outside": flagged["outside"], "files": {"predictions": out}}
    log.say(f"Wrote {counted(rows, 'row')} to {out}.", bold=True)
    if fit.model_average.measure == "entropy":
        log.note("Entropies are in nats.")
    if not fit.classes or fit.data.schema.observation.is_ordered:
        log.facts["level"] = request.level
        log.note(f"lower and upper bound the central {100 * request.level:g}% interval.")
    if "log_mean" in log.facts["columns"]:
        log.tell(run.log_scale_columns())
    if request.by_term:
        log.note("The terms are on the scale of the model's function, such as the log of a rate.")
    warn_of_flags(flagged, rows, log)


def warn_of_flags(flagged: Counter[str], rows: int, log: Log) -> None:
    """Say how many rows bear each flag."""
    for name, finding in FLAGGED.items():
        if flagged[name]:
            log.tell(finding(int(flagged[name]), rows))


def input_flags(fit: Predictor, X: pd.DataFrame) -> dict[str, Array]:
    """Which rows have an imputed value, and which a new group, for a fit that takes such rows."""
    schema = fit.data.schema
    flags = {}
    if schema.imputer:
        unknown = [column.unknown(X[column.name]) for column in schema.columns]
        flags["filled"] = np.any([np.zeros(len(X), bool), *unknown], axis=0)
    if any(data.schema.effects for data in fit.model_average.tables):
        flags["new_group"] = fit.model_average.in_new_groups(X)
    return flags


def _pieces(blocks: Iterable[Columns], size: int) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    for block in blocks:
        for index in chunks(len(block.frame), size):
            yield block.frame.iloc[index], block.kept.iloc[index]


def predicted(fit: Predictor, request: Request, X: pd.DataFrame) -> pd.DataFrame:
    """The columns of some rows' predictions.

    A predictive of a single chunk builds its components once, for all that is asked of it.
    """
    predictive = fit.predict(X, progress=False)
    columns = (_classes if fit.classes else _numbers)(fit, X, predictive, request)
    if request.conformal:
        found = fit.conformal(X, request.level)
        columns |= {"conformal_lower": found.lower, "conformal_upper": found.upper}
    if request.by_term:
        columns |= _by_term(fit, X)
    # A file outlives the warnings that came with it.
    return pd.DataFrame(columns).assign(
        outside=fit.outside(X),
        fit_ok=not fit.sampling_problems,
        grade=request.grade,
        **input_flags(fit, X),
    )


def _by_term(fit: Predictor, X: pd.DataFrame) -> dict[str, Array]:
    """The brackets keep a term that is called "total" apart from the total."""
    parts = fit.decompose_terms(X)
    columns: dict[str, Array] = {}
    for prefix, name in {"term_mean": "mean", "term_var": "variance"}.items():
        if parts[name].ndim == 2:
            columns |= {f"{prefix}[{t}]": v.to_numpy() for t, v in parts[name].to_pandas().items()}
    return columns | {f"term_var_{name}": parts[name].to_numpy() for name in ("shared", "total")}


def _classes(
    fit: Predictor, X: pd.DataFrame, predictive: Predictive, request: Request
) -> dict[str, Array]:
    proba = predictive.proba()
    labels = label_array(fit.classes)[proba.argmax(axis=1)]
    return {
        "predicted": labels.astype(str) if labels.dtype == object else labels,
        **_ordered(predictive, request),
        **{f"p_{label}": column for label, column in zip(fit.classes, proba.T, strict=True)},
        **_parts(fit, X, predictive, "entropy", "entropy"),
    }


def _ordered(predictive: Predictive, request: Request) -> dict[str, Array]:
    """The median and the interval of classes that have an order, and more if they are numbers."""
    if not predictive.is_ordered:
        return {}
    labels = predictive.ppf([[0.5], [(1 - request.level) / 2], [(1 + request.level) / 2]])
    labels = labels.astype(str) if labels.dtype == object else labels
    columns = dict(zip(("median", "lower", "upper"), labels, strict=True))
    if predictive.level_values is None:
        return columns
    moments = {"mean": predictive.mean(), "sd": predictive.std()}
    return moments | columns | _above(predictive, request)


def _above(predictive: Predictive, request: Request) -> dict[str, Array]:
    return {f"p_above_{value:.15g}": predictive.sf(value) for value in request.above}


def _numbers(
    fit: Predictor, X: pd.DataFrame, predictive: Predictive, request: Request
) -> dict[str, Array]:
    if fit.model_average.measure == "entropy":  # a blend of y and ln y has no scale for a variance
        parts = _parts(fit, X, predictive, "entropy", "entropy")
    elif predictive.logged:
        of_log = predictive.log_scale()
        parts = _parts(fit, X, of_log, "variance", "log_var")
        parts = {"log_mean": of_log.mean(), "log_sd": np.sqrt(parts["log_var_total"]), **parts}
    else:
        parts = _parts(fit, X, predictive, "variance", "var")
    if predictive.logged:
        centre = {"median": predictive.median()}
    else:
        centre = {"mean": predictive.mean(), "sd": np.sqrt(parts["var_total"])}
    lower = predictive.ppf((1 - request.level) / 2)
    upper = predictive.ppf((1 + request.level) / 2)
    at_bounds = {f"p_at_{end:.15g}": predictive.pdf(end) for end in predictive.support.bounds}
    above = _above(predictive, request)
    return {**centre, "lower": lower, "upper": upper, **at_bounds, **above, **parts}


def _parts(
    fit: Predictor, X: pd.DataFrame, predictive: Predictive, measure: Measure, prefix: str
) -> dict[str, Array]:
    parts = fit.model_average.parts(X, predictive, measure)
    flags = {"near_ceiling": parts.pop("near_ceiling")} if "near_ceiling" in parts else {}
    parts = {"total": parts["aleatoric"] + parts["epistemic"], **parts}
    return {f"{prefix}_{name}": values for name, values in parts.items()} | flags
