"""The work of `predict --report`: a random sample of a file's rows, for a page on them."""

from pathlib import Path

import numpy as np
import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError
from uqzoo.cli.flags import Reading
from uqzoo.cli.output import Output, Silent
from uqzoo.cli.reading import fillable, input_rules, new_rows, open_file, rules_of
from uqzoo.diagnostics.report.new_rows import NewRows, write_page
from uqzoo.tables import Table
from uqzoo.tables.names import find
from uqzoo.validation.calibration_tests import MOST_ROWS

_LISTED = 20


def report_rows(
    fit: Predictor, data: Path, level: float, reading: Reading, path: Path, output: Output
) -> None:
    """Read the file again, in bounded memory, and write the page."""
    table = open_file(data, reading, fit.data.schema.names)
    rng = np.random.default_rng(0)
    rules = input_rules(fit, table, Silent())
    filled = fillable(*fit.model_average.tables)
    samples: list[pd.DataFrame] = []
    outside = []
    keys = np.empty(0)
    total = 0
    beyond = 0
    for block in new_rows(table, rules, None, reading, Silent(), filled=filled):
        X = block.frame.set_axis(block.rows)
        flags = fit.outside(X)
        keys = np.r_[keys, rng.random(len(X))]
        outside += [X[flags][: max(_LISTED - beyond, 0)]] * (beyond < _LISTED)
        kept = np.sort(np.argsort(keys)[:MOST_ROWS])
        samples = [pd.concat([*samples, X]).iloc[kept]]
        keys = keys[kept]
        total = total + len(X)
        beyond = beyond + int(flags.sum())
    if not total:
        raise InputError(f"{data.name} has no rows, so there is nothing to report.")
    known = _targets(fit, table, samples[0].index, output)
    y = known.pop(fit.data.schema.target)
    rows = NewRows(data.name, total, samples[0].assign(**known), y, pd.concat(outside), beyond)
    write_page(fit, rows, level, [w for w in output.warnings if " is graded " not in w], path)
    output.results["files"]["report"] = path
    output.say(f"Open {path}", "bold")


def _targets(fit: Predictor, table: Table, rows: pd.Index, output: Output) -> pd.DataFrame:
    """At these rows, the target and any marks of its limits, as far as the file has them."""
    schema = fit.data.schema
    rules = rules_of(fit)
    names = [
        n
        for n in (schema.target, schema.observation.censored_column)
        if n and n in rules and find(n, table.names)
    ]
    try:
        if schema.target in names:
            blocks = (b.frame.set_axis(b.rows) for b in table.chunks({n: rules[n] for n in names}))
            known = pd.concat(block[block.index.isin(rows)] for block in blocks).reindex(rows)
            return known.fillna(dict.fromkeys(known.columns.drop(schema.target), 0))
    except InputError as error:
        output.warn(f"The report has no scores. {error}")
    return pd.DataFrame({schema.target: np.nan}, index=rows)
