"""`uqzoo compare`."""

from pathlib import Path
from typing import Annotated, Any

import uqzoo
from uqzoo.cli.cluster import connect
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
    from uqzoo.cli.saved import gather
    from uqzoo.cli.scoring import as_rows, show_comparison
    from uqzoo.tables import write_table

    if out is not None:
        check_out(out, test)
    found = gather(fits, test, reading, output)
    repair: dict[str, Any] = {"repair": True, "budget": refits} if refits else {}
    with connect(scheduler, output) as cluster:
        table = uqzoo.compare(found.fits, **found.scoring.arguments, **repair, executor=cluster)
    show_comparison(table, found.fits, found.scoring, output)
    if out is not None:
        write_table(out, as_rows(table))
        output.results["files"] = {"comparison": out}
