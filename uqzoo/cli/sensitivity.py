"""`uqzoo sensitivity`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from uqzoo.cli.flags import FitFile, Reading, Test, check_out, flag
from uqzoo.cli.output import Output

_FORMS = "uniform(LOW,HIGH), loguniform(LOW,HIGH), normal(MEAN,SD), lognormal(MU,SIGMA), a|b|c"


def sensitivity(
    *,
    fit: FitFile,
    inputs: Annotated[
        list[str] | None,
        Option("--input", metavar="NAME=FORM", help=f"For Sobol indices: {_FORMS}, or one value."),
    ] = None,
    out: Annotated[Path | None, flag("FILE", "Also write the table, as CSV or Parquet.")] = None,
    test: Test = None,
    seed: Annotated[int, flag("N", "The random seed.", min=0)] = 0,
    reading: Reading,
    output: Output,
) -> None:
    """Say which inputs matter to a saved fit: their worth, or their Sobol indices."""
    from uqzoo.tables import write_table
    from uqzoo.workflow.sensitivity import sensitivity_of

    if out is not None:
        check_out(out, fit, test)
    log = output.log
    rows, meaning = sensitivity_of(fit, inputs or (), test, seed, reading.parsed(), log)
    log.facts["sensitivity"] = rows.to_dict("records")
    output.frame(rows, digits=3)
    log.note(meaning)
    if out is not None:
        write_table(out, rows.assign(grade=log.facts["grade"]))
        log.facts["files"] = {"sensitivity": out}
