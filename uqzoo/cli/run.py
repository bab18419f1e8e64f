"""`uqzoo run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from uqzoo.cli.exits import Exit
from uqzoo.cli.flags import Modelling, Reading, Roles, Sampling, Scheduler, Timing, Validation, flag
from uqzoo.cli.output import Output

if TYPE_CHECKING:
    from uqzoo.base.parallel import Executor
    from uqzoo.workflow.job import Job


def run(
    *,
    data: Annotated[Path, Argument(help="A CSV, TSV, Excel or Parquet file.")],
    roles: Roles,
    out: Annotated[Path, flag("FOLDER", "Where the results go.")] = Path("uqzoo-results"),
    scheduler: Scheduler = None,
    modelling: Modelling,
    validation: Validation,
    sampling: Sampling,
    timing: Timing,
    reading: Reading,
    output: Output,
) -> Exit:
    """Fit the models to a table, compare them, and write a report.

    Each fit is saved as it finishes, and a second run reuses those that are unchanged.
    """
    from uqzoo.workflow.dask_cluster import connect
    from uqzoo.workflow.job import Job

    options = {"table": data, "out": out}
    for flags in (roles, modelling, validation, sampling, timing, reading):
        options |= vars(flags)
    job = Job.from_options(options)
    with connect(scheduler, output.log) as cluster:
        return run_job(job, cluster, output)


def run_job(job: "Job", executor: "Executor | None", output: Output) -> Exit:
    """Do a whole run, and point to its report."""
    from uqzoo.workflow.pipeline import carry_out
    from uqzoo.workflow.preparation import prepare

    result = carry_out(prepare(job, output.log), executor, output.log)
    output.say()
    output.say(f"Open {output.log.facts['files']['report']}", bold=True)
    if any(finding.code == "output_locked" for finding in result.findings):
        return Exit.SYSTEM
    return Exit.MODEL_FAILED if result.failures else Exit.DONE
