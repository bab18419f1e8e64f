"""`uqzoo run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from uqzoo.cli.cluster import connect
from uqzoo.cli.exits import Exit
from uqzoo.cli.flags import Modelling, Reading, Roles, Sampling, Scheduler, Validation, flag
from uqzoo.cli.output import Output


def run(
    *,
    data: Annotated[Path, Argument(help="A CSV, TSV, Excel or Parquet file.")],
    roles: Roles,
    out: Annotated[Path, flag("FOLDER", "Where the results go.")] = Path("uqzoo-results"),
    scheduler: Scheduler = None,
    modelling: Modelling,
    validation: Validation,
    sampling: Sampling,
    reading: Reading,
    output: Output,
) -> Exit:
    """Fit the models to a table, compare them, and write a report.

    Each fit is saved as it finishes, and a second run reuses those that are unchanged.
    """
    from uqzoo.cli.pipeline import Job, carry_out

    job = Job(
        data=data,
        out=out,
        roles=roles,
        modelling=modelling,
        sampling=sampling,
        validation=validation,
        reading=reading,
    )
    with connect(scheduler, output) as cluster:
        return carry_out(job, cluster, output)
