"""Forecasts to a file, and reading the future inputs that they need."""

from collections import Counter
from pathlib import Path

import pandas as pd

from uqzoo.api.forecast import Forecast
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError, counted, listed
from uqzoo.data.future import names_time, other_time
from uqzoo.findings import run
from uqzoo.posterior.timeline import timeline_of
from uqzoo.tables import write_table
from uqzoo.tables.kinds import infer_rule
from uqzoo.workflow.job import Reading, TableSource
from uqzoo.workflow.log import Log
from uqzoo.workflow.new_rows import concatenate, input_rules
from uqzoo.workflow.predictions import FLAGGED, Request, predicted, warn_of_flags
from uqzoo.workflow.training_rows import open_source


def read_inputs(fit: Predictor, source: TableSource, reading: Reading, log: Log) -> pd.DataFrame:
    """Those of the fit's columns that a table has, read by the rules of the training table."""
    names = fit.data.schema.names
    table = open_source(source, "X", reading, names)
    rules = {name: rule for name, rule in input_rules(fit, table, log).items() if table.has(name)}
    if not rules:
        raise InputError(f"{table.name} has none of the fit's inputs, which are {listed(names)}.")
    time = timeline_of(fit.model_average).time
    if time not in rules:
        used = {table.column(name) for name in rules}
        for cells in table.cells([name for name in table.names if name not in used]):
            if names_time(cells.name, time) or infer_rule(cells, (), as_text=False).kind == "date":
                raise other_time(cells.name, time)
    return concatenate(table.chunks(rules)).frame


def write_forecast(
    fit: Predictor, ahead: Forecast, request: Request, out: Path, log: Log
) -> pd.DataFrame:
    """Write each future row with all that `predict` gives, and return the columns worth showing."""
    found = predicted(fit, request, ahead.X)
    times = ahead.X[ahead.time]
    if times.dtype.kind == "M" and times.dt.tz is None and times.dt.normalize().equals(times):
        times = times.dt.date
    shown = ahead.table.assign(**{ahead.time: times})
    write_table(out, pd.concat([ahead.X.assign(**{ahead.time: times}), found], axis=1))
    log.facts |= {"rows": len(ahead), "level": request.level, "files": {"forecast": out}}
    log.facts |= {"columns": [*ahead.X, *found], "forecast": shown.to_dict("records")}
    log.say(f"Wrote {counted(len(ahead), 'row')} to {out}.", bold=True)
    if not fit.classes:
        log.note(f"lower and upper bound the central {100 * request.level:g}% interval.")
    if "log_mean" in found:
        log.tell(run.log_scale_columns())
    flagged = Counter({name: int(found[name].sum()) for name in FLAGGED.keys() & found})
    warn_of_flags(flagged, len(ahead), log)
    return shown


def totals_of(ahead: Forecast) -> pd.DataFrame:
    """The total over the steps: of each series if there are several, and of them all."""
    totals = [ahead.total(name) for name in ahead.series[:1]] + [ahead.total()]
    return pd.concat(totals).rename_axis("of").reset_index()
