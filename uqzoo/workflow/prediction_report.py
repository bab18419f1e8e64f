"""The page on new rows, which is drawn from a random sample of them."""

from pathlib import Path

import numpy as np
import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError
from uqzoo.diagnostics.report.new_rows import NewRows, write_page
from uqzoo.findings import run
from uqzoo.tables import Table, open_table
from uqzoo.tables.names import find
from uqzoo.validation.calibration_tests import MOST_ROWS
from uqzoo.workflow.job import Reading
from uqzoo.workflow.log import Log
from uqzoo.workflow.new_rows import (
    imputable,
    input_rules,
    read_blocks,
    rules_of,
)

_LISTED = 20


def report_rows(
    fit: Predictor, data: Path, level: float, reading: Reading, path: Path, log: Log
) -> None:
    """Read the file again, in bounded memory, and write the page."""
    table = open_table(data, reading, fit.data.schema.names)
    rng = np.random.default_rng(0)
    rules = input_rules(fit, table, Log())
    imputed = imputable(*fit.model_average.tables)
    samples: list[pd.DataFrame] = []
    outside = []
    keys = np.empty(0)
    total = 0
    beyond = 0
    for block in read_blocks(table, rules, None, reading, Log(), imputed=imputed):
        X = block.frame.set_axis(block.rows)
        flags = fit.outside(X)
        keys = np.r_[keys, rng.random(len(X))]
        if beyond < _LISTED:
            outside.append(X[flags][: _LISTED - beyond])
        # The rows with the smallest random keys are a uniform sample of those read so far.
        kept = np.sort(np.argsort(keys)[:MOST_ROWS])
        samples = [pd.concat([*samples, X]).iloc[kept]]
        keys = keys[kept]
        total += len(X)
        beyond += int(flags.sum())
    if not total:
        raise InputError(f"{data.name} has no rows, so there is nothing to report.")
    known = _targets(fit, table, samples[0].index, log)
    y = known.pop(fit.data.schema.target)
    rows = NewRows(data.name, total, samples[0].assign(**known), y, pd.concat(outside), beyond)
    # The page gives the fit's grade and its reasons by itself.
    reasons = set(fit.health.verdict.findings)
    warnings = [text for text, stated in log.warnings.items() if not reasons.issuperset(stated)]
    write_page(fit, rows, level, warnings, path)
    log.facts["files"]["report"] = path
    log.say(f"Open {path}", bold=True)


def _targets(fit: Predictor, table: Table, rows: pd.Index, log: Log) -> pd.DataFrame:
    """At these rows, the target and any marks of its limits, as far as the file has them."""
    schema = fit.data.schema
    rules = rules_of(fit)
    wanted = (schema.target, schema.observation.censored_column)
    names = [name for name in wanted if name and name in rules and find(name, table.names)]
    try:
        if schema.target in names:
            blocks = (b.frame.set_axis(b.rows) for b in table.chunks({n: rules[n] for n in names}))
            known = pd.concat(block[block.index.isin(rows)] for block in blocks).reindex(rows)
            return known.fillna(dict.fromkeys(known.columns.drop(schema.target), 0))
    except InputError as error:
        log.tell(run.new_targets_unreadable(str(error)))
    return pd.DataFrame({schema.target: np.nan}, index=rows)
