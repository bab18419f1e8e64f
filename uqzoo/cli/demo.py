"""`uqzoo demo`."""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from uqzoo.base.errors import joined
from uqzoo.cli.exits import Exit
from uqzoo.cli.flags import flag
from uqzoo.cli.output import Output
from uqzoo.cli.run import run_job

if TYPE_CHECKING:
    from uqzoo.workflow.job import Job


def demo(
    *,
    out: Annotated[Path, flag("FOLDER", "Where the data and results go.")] = Path("uqzoo-demo"),
    seed: Annotated[int, flag("N", "The seed of the data and the fits.", min=0)] = 0,
    output: Output,
) -> Exit:
    """See it work, in a few minutes: on an ensemble, a quantity, classes and counts."""
    from uqzoo.workflow.demo_data import demo_jobs

    jobs = demo_jobs(out, seed, output.log)
    codes = []
    facts: dict[str, Any] = {}
    for number, job in enumerate(jobs, start=1):
        output.show(f"Part {number} of {len(jobs)}: {job.title}", "bold underline")
        output.say(" ".join(job.notes))
        output.say(f"The same as: {_command(job)}")
        output.say()
        output.log.facts = {}
        codes.append(run_job(job, None, output))
        facts[Path(str(job.out)).name] = output.log.facts
        output.say()
    output.log.facts = facts
    reports = [str(part["files"]["report"]) for part in facts.values()]
    output.say(f"The reports are {joined(reports)}.")
    return max(codes)


def _command(job: "Job") -> str:
    flags = {
        "--target": job.roles.target,
        "--members": ",".join(job.roles.members),
        "--exposure-column": job.roles.exposure_column,
        "--method": job.sampling.method,
        "--models": ",".join(job.modelling.models),
        "--test": str(job.validation.test or ""),
        "--seed": str(job.sampling.seed),
        "--out": str(job.out),
    }
    words = [word for name, value in flags.items() if value for word in (name, value)]
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join(["uqzoo", "run", str(job.table), *words])
