"""The work of `predict`: from a file of any length to its predictions, a chunk at a time."""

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
from uqzoo.base.errors import counted
from uqzoo.base.parallel import Executor, executor_map
from uqzoo.base.progress import Progress
from uqzoo.cli.flags import Reading
from uqzoo.cli.output import Output
from uqzoo.cli.reading import fillable, input_rules, new_rows, open_file
from uqzoo.posterior.model_average import Measure
from uqzoo.predictive.distribution import Predictive, label_array
from uqzoo.tables import Columns, write_table
from uqzoo.tables.cells import BLOCK_ROWS

FLAGGED = {
    "outside": "outside the training data, where the uncertainty may be understated",
    "near_ceiling": "so uncertain that the epistemic entropy is only a lower bound",
    "filled": "predicted with a cell filled in, since it is empty or has an unknown label",
    "new_group": "in a group that training did not have, and are predicted from the population",
}


@dataclass(frozen=True)
class Request:
    """The interval's probability, the thresholds, whether to go conformal, and the fit's grade."""

    level: float
    above: tuple[float, ...]
    conformal: bool
    grade: str = ""


def write_predictions(
    fit: Predictor,
    request: Request,
    data: Path,
    keep: Iterable[str] | None,
    reading: Reading,
    out: Path,
    executor: Executor | None,
    output: Output,
) -> None:
    """Write one row for each row of `data`, in bounded memory, and say what the columns mean."""
    table = open_file(data, reading, fit.data.schema.names)
    sample = fit.X[:1]
    size = min(max(fit.predict(sample).chunked.size, 1), BLOCK_ROWS)
    rules = input_rules(fit, table, output)
    filled = fillable(*fit.model_average.tables)
    blocks = new_rows(table, rules, keep, reading, output, BLOCK_ROWS // size * size, filled)
    flagged: Counter[str] = Counter()

    def frames() -> Iterator[pd.DataFrame]:
        if request.conformal:  # any refits happen once, here, and the fit remembers them
            found = fit.conformal(sample, request.level, executor=executor)
            output.note(f"The conformal interval is {found.method}. {found.guarantee}")
        inputs, kept = tee(_pieces(blocks, size))
        results = executor_map(partial(_predict, fit, request), (X for X, _ in inputs), executor)
        steps = math.ceil((table.estimated_rows() or 0) / size) or None
        with Progress(data.name, output.progress).stage("predicting", steps) as step:
            for result, (_, copied) in zip(results, kept, strict=True):
                flagged.update({name: int(result[name].sum()) for name in FLAGGED.keys() & result})
                output.results["columns"] = [*copied.columns, *result.columns]
                yield pd.concat([copied.reset_index(drop=True), result], axis=1)
                step()

    rows = write_table(out, frames())
    output.results |= {"rows": rows, "outside": flagged["outside"], "files": {"predictions": out}}
    output.say(f"Wrote {counted(rows, 'row')} to {out}.", "bold")
    if fit.model_average.measure == "entropy":
        output.note("Entropies are in nats.")
    if not fit.classes:
        output.results["level"] = request.level
        output.note(f"lower and upper bound the central {100 * request.level:g}% interval.")
    if "log_mean" in output.results["columns"]:
        output.note(
            "This is a model of the target's log, so the target itself may have no mean or "
            "variance. Columns that begin with log_ describe its natural log."
        )
    warn_of_flags(flagged, rows, output)


def warn_of_flags(flagged: Counter[str], rows: int, output: Output) -> None:
    """Say how many rows bear each flag."""
    for name, meaning in FLAGGED.items():
        if flagged[name]:
            output.warn(f"{flagged[name]:,} of {rows:,} rows are {meaning}. See the column {name}.")


def lacks(fit: Predictor, X: pd.DataFrame) -> dict[str, Array]:
    """Which rows have a filled cell, and which a new group, for a fit that takes such rows."""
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


def _predict(fit: Predictor, request: Request, X: pd.DataFrame) -> pd.DataFrame:
    """A predictive of a single chunk builds its components once, for all that is asked of it."""
    predictive = fit.predict(X, progress=False)
    columns = _classes(fit, X, predictive) if fit.classes else _numbers(fit, X, predictive, request)
    if request.conformal:
        found = fit.conformal(X, request.level)
        columns |= {"conformal_lower": found.lower, "conformal_upper": found.upper}
    # A file outlives the warnings that came with it.
    return pd.DataFrame(columns).assign(
        outside=fit.outside(X),
        fit_ok=not fit.sampling_problems,
        grade=request.grade,
        **lacks(fit, X),
    )


def _classes(fit: Predictor, X: pd.DataFrame, predictive: Predictive) -> dict[str, Array]:
    proba = predictive.proba()
    labels = label_array(fit.classes)[proba.argmax(axis=1)]
    return {
        "predicted": labels.astype(str) if labels.dtype == object else labels,
        **{f"p_{label}": column for label, column in zip(fit.classes, proba.T, strict=True)},
        **_parts(fit, X, predictive, "entropy", "entropy"),
    }


def _numbers(
    fit: Predictor, X: pd.DataFrame, predictive: Predictive, request: Request
) -> dict[str, Array]:
    tails = (1 - request.level) / 2, (1 + request.level) / 2
    if fit.model_average.measure == "entropy":  # a blend of y and ln y has no scale for a variance
        parts = _parts(fit, X, predictive, "entropy", "entropy")
    elif predictive.logged:
        log = predictive.log_scale()
        parts = _parts(fit, X, log, "variance", "log_var")
        parts = {"log_mean": log.mean(), "log_sd": np.sqrt(parts["log_var_total"]), **parts}
    else:
        parts = _parts(fit, X, predictive, "variance", "var")
    if predictive.logged:
        centre = {"median": predictive.median()}
    else:
        centre = {"mean": predictive.mean(), "sd": np.sqrt(parts["var_total"])}
    lower, upper = map(predictive.ppf, tails)
    chances = map(predictive.sf, request.above)
    at_bounds = {f"p_at_{end:.15g}": predictive.pdf(end) for end in predictive.support.bounds}
    above = {f"p_above_{v:.15g}": p for v, p in zip(request.above, chances, strict=True)}
    return {**centre, "lower": lower, "upper": upper, **at_bounds, **above, **parts}


def _parts(
    fit: Predictor, X: pd.DataFrame, predictive: Predictive, measure: Measure, prefix: str
) -> dict[str, Array]:
    parts = fit.model_average.parts(X, predictive, measure)
    flags = {"near_ceiling": parts.pop("near_ceiling")} if "near_ceiling" in parts else {}
    parts = {"total": parts["aleatoric"] + parts["epistemic"], **parts}
    return {f"{prefix}_{name}": values for name, values in parts.items()} | flags
