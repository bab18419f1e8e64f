"""`uqzoo suggest`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uqzoo.cli.flags import FitFile, Keep, Reading, check_out, flag
from uqzoo.cli.output import Output


def suggest(
    *,
    fit: FitFile,
    candidates: Annotated[Path, Argument(help="A table of the rows that could be measured.")],
    n: Annotated[int, Option("-n", metavar="N", min=1, help="How many to choose.")] = 5,
    goal: Annotated[
        str | None,
        flag("GOAL", "maximize, minimize, or a threshold to locate. By default, to learn."),
    ] = None,
    out: Annotated[Path | None, flag("FILE", "Also write them, as CSV or Parquet.")] = None,
    keep: Keep = None,
    seed: Annotated[int, flag("N", "The random seed.", min=0)] = 0,
    reading: Reading,
    output: Output,
) -> None:
    """Choose the rows whose measurement would teach a saved fit the most, or serve a goal."""
    from uqzoo.tables import write_table
    from uqzoo.workflow.suggestions import suggest_rows

    if out is not None:
        check_out(out, fit, candidates)
    log = output.log
    rows, meaning = suggest_rows(fit, candidates, n, goal, keep, seed, reading.parsed(), log)
    if out is not None:
        write_table(out, rows)
        log.facts["files"] = {"suggestions": out}
    log.facts["suggestions"] = rows.to_dict("records")
    output.frame(rows, digits=6)
    log.note(meaning)
