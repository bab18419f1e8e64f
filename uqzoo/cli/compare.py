"""`uqzoo compare`."""

from pathlib import Path
from typing import Annotated, Any

import uqzoo
from uqzoo.cli.flags import FitFiles, Reading, Scheduler, Test, check_out, flag
from uqzoo.cli.output import Output


def compare(
    *,
    fits: FitFiles,
    out: Annotated[Path | None, flag("FILE", "Also write the table, as CSV or Parquet.")] = None,
    test: Test = None,
    refits: Annotated[
        int, flag("N", "Repair each doubtful LOO with at most N refits.", "Scoring", min=0)
    ] = 0,
    scheduler: Scheduler = None,
    reading: Reading,
    output: Output,
) -> None:
    """Compare saved fits, scored as their run scored them."""
    from uqzoo.tables import write_table
    from uqzoo.workflow.conclusions import assess
    from uqzoo.workflow.dask_cluster import connect
    from uqzoo.workflow.saved_fits import fit_files, gather
    from uqzoo.workflow.scoring import as_rows

    if out is not None:
        check_out(out, test, *fit_files(fits))
    found = gather(fits, test, reading.parsed(), output.log)
    repair: dict[str, Any] = {"repair": True, "budget": refits} if refits else {}
    with connect(scheduler, output.log) as cluster:
        table = uqzoo.compare(found.fits, **found.scoring.arguments, **repair, executor=cluster)
    table = assess(table, found.fits, found.scoring, output.log, found.weights).table
    if out is not None:
        write_table(out, as_rows(table))
        output.log.facts["files"] = {"comparison": out}
