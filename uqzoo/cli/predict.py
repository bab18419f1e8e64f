"""`uqzoo predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import uqzoo
from uqzoo.base.errors import InputError
from uqzoo.cli.flags import FitFile, Keep, Reading, Scheduler, check_out, flag
from uqzoo.cli.output import Output

UNNAMED = "*"


def predict(
    *,
    fit: FitFile,
    data: Annotated[Path, Argument(help="The new rows: CSV, TSV, Excel or Parquet.")],
    out: Annotated[Path, flag("FILE", "A .csv, .tsv or .parquet file.")] = Path("predictions.csv"),
    level: Annotated[
        float | None, flag("P", "The probability of the interval. By default, 0.9.")
    ] = None,
    above: Annotated[
        list[float] | None, flag("VALUE", "Add the probability of exceeding this value.")
    ] = None,
    conformal: Annotated[
        bool,
        Option(
            "--conformal", help="Add an interval calibrated on held-out rows of each row's kind."
        ),
    ] = False,
    by_term: Annotated[
        bool, Option("--by-term", help="Add each term of an additive fit, with its variance.")
    ] = False,
    total_by: Annotated[
        str | None, flag("COLUMN", "Write each group's total and mean, in place of its rows.")
    ] = None,
    report: Annotated[
        Path | None, flag("[FILE.html]", "Also write a page on them. By default, beside --out.")
    ] = None,
    keep: Keep = None,
    scheduler: Scheduler = None,
    reading: Reading,
    output: Output,
) -> None:
    """Predict new rows, each with its uncertainty and the parts of it."""
    from uqzoo.workflow.conclusions import log_grade
    from uqzoo.workflow.dask_cluster import connect
    from uqzoo.workflow.predictions import Request, write_predictions
    from uqzoo.workflow.totals import write_totals

    request = Request(
        0.9 if level is None else level, tuple(above or ()), conformal, by_term=by_term
    )
    if total_by and (conformal or by_term or keep or scheduler):
        raise InputError(
            "--total-by writes no single rows. Leave out --conformal, --by-term, --keep and "
            "--scheduler."
        )
    check_out(out, fit, data)
    page = out.with_suffix(".html") if report == Path(UNNAMED) else report
    if page is not None and page.resolve() == out.resolve():
        raise InputError(f"--out and --report are both {out}. Give them different names.")
    if page is not None:
        check_out(page, fit, data)
    loaded = uqzoo.load(fit)
    if loaded.classes:
        sample = loaded.predict(loaded.X[:1], progress=False)
        refused = {
            "--level": level and not (total_by or sample.is_ordered),
            "--above": above and (total_by or sample.level_values is None),
            "--conformal": conformal,
        }
        if flags := " and ".join(name for name in refused if refused[name]):
            raise InputError(f"{fit} predicts classes. Leave out {flags}.")
    log = output.log
    options = reading.parsed()
    request = replace(request, grade=log_grade(fit, loaded, log))
    if total_by:
        write_totals(loaded, request, data, total_by, options, out, log)
    else:
        with connect(scheduler, log) as cluster:
            write_predictions(loaded, request, data, keep, options, out, cluster, log)
    if page is not None:
        from uqzoo.workflow.prediction_report import report_rows

        report_rows(loaded, data, request.level, options, page, log)


def with_page_named(words: list[str]) -> list[str]:
    """The command's words, where a `--report` that names no HTML file has a name to parse."""
    named = []
    for word, following in zip(words, [*words[1:], ""], strict=True):
        is_bare = word == "--report" and not following.lower().endswith((".html", ".htm"))
        named.append(f"--report={UNNAMED}" if is_bare else word)
    return named
