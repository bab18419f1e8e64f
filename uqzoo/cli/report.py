"""`uqzoo report`."""

from pathlib import Path
from typing import Annotated

import uqzoo
from uqzoo.base.files import refuse_if_read
from uqzoo.cli.flags import FitFiles, Reading, Test, check_out, flag
from uqzoo.cli.output import Output


def report(
    *,
    fits: FitFiles,
    out: Annotated[Path, flag("FILE", "The HTML file to write.")] = Path("report.html"),
    title: Annotated[str | None, flag("TEXT", "The report's title.")] = None,
    test: Test = None,
    reading: Reading,
    output: Output,
) -> None:
    """Write the report on saved fits, scored as their run scored them."""
    from uqzoo.workflow.conclusions import assess
    from uqzoo.workflow.saved_fits import fit_files, gather

    check_out(out, test)
    refuse_if_read(out, fit_files(fits))
    found = gather(fits, test, reading.parsed(), output.log)
    table = uqzoo.compare(found.fits, **found.scoring.arguments)
    assess(table, found.fits, found.scoring, output.log, found.weights)
    failures = found.run.get("failures", {})
    uqzoo.report(
        found.fits,
        out,
        **found.scoring.arguments,
        title=title or found.run.get("title"),
        failures={name: why for name, why in failures.items() if name not in found.fits},
        notes=found.run.get("notes", ()),
        progress=output.progress,
        weights=found.weights,
    )
    output.log.facts["files"] = {"report": out}
    output.say()
    output.say(f"Open {out}", bold=True)
