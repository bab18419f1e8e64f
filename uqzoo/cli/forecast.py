"""`uqzoo forecast`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import uqzoo
from uqzoo.cli.flags import FitFile, Reading, check_out, flag
from uqzoo.cli.output import Output

_MOST_SHOWN = 36


def forecast(
    *,
    fit: FitFile,
    steps: Annotated[
        int | None, flag("N", "How many steps ahead. By default, the times in --inputs.", min=1)
    ] = None,
    inputs: Annotated[
        Path | None, flag("FILE", "Other inputs' future values: a row for each step, or for all.")
    ] = None,
    out: Annotated[Path, flag("FILE", "A .csv, .tsv or .parquet file.")] = Path("forecast.csv"),
    level: Annotated[float, flag("P", "The probability of the interval.")] = 0.9,
    above: Annotated[
        list[float] | None, flag("VALUE", "Add the probability of exceeding this value.")
    ] = None,
    total: Annotated[
        bool, Option("--total", help="Also show the sum over the steps, from joint draws.")
    ] = False,
    reading: Reading,
    output: Output,
) -> None:
    """Forecast the steps that follow a saved fit's rows, for each of its series."""
    from uqzoo.workflow.conclusions import log_grade
    from uqzoo.workflow.forecasts import read_inputs, totals_of, write_forecast
    from uqzoo.workflow.predictions import Request

    request = Request(level, tuple(above or ()), conformal=False)
    check_out(out, fit, inputs)
    loaded = uqzoo.load(fit)
    log = output.log
    request = replace(request, grade=log_grade(fit, loaded, log))
    X = None if inputs is None else read_inputs(loaded, inputs, reading.parsed(), log)
    ahead = loaded.forecast(steps, X, level=level)
    totals = totals_of(ahead) if total else None
    shown = write_forecast(loaded, ahead, request, out, log)
    output.frame(shown.head(_MOST_SHOWN), digits=5)
    if len(shown) > _MOST_SHOWN:
        output.say(f"These are the first {_MOST_SHOWN} rows.")
    if totals is not None:
        log.facts["totals"] = totals.to_dict("records")
        output.frame(totals, digits=5)
