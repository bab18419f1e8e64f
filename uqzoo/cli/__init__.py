"""The `uqzoo` command: flags in, text or JSON out. The work is in `uqzoo.workflow`.

A command's module holds its flags, and imports the numerical libraries only when it runs, so that
`--help` is quick.
"""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from uqzoo import __version__
from uqzoo.cli import compare, demo, forecast, predict, report, run, sensitivity, suggest
from uqzoo.cli.exits import Exit, guarded
from uqzoo.cli.flags import Command, expanded
from uqzoo.cli.output import Output

__all__ = ["main"]


def _version(asked: bool) -> None:
    if asked:
        print(f"uqzoo {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Which model should I believe, how unsure is each prediction, and what would make it surer?

    Try `uqzoo demo`, then `uqzoo run data.csv --target y`.
    """


def application() -> typer.Typer:
    """The commands and their flags."""
    app = typer.Typer(
        add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback()(_root)
    commands = (
        demo.demo,
        run.run,
        predict.predict,
        forecast.forecast,
        compare.compare,
        report.report,
        sensitivity.sensitivity,
        suggest.suggest,
    )
    for command in commands:
        app.command(cls=Command)(expanded(guarded(command)))
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line on `arguments`, or on the process's own, and return the exit code."""
    # Apple's BLAS reads its limit only as NumPy loads it, so `serial_blas` cannot set it.
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")
    # PyMC and matplotlib make so many small objects that collecting often takes a tenth of a run.
    gc.set_threshold(20_000)
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if words[0] == "predict":
        words = predict.with_page_named(words)
    command = typer.main.get_command(application())
    try:
        return int(command.main(words, prog_name="uqzoo", standalone_mode=False) or 0)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        advice = f"See {context.command_path if context else 'uqzoo'} --help."
        message = error.format_message()
        if not message.endswith((".", "?", ")")):
            message += "."
        Output(json="--json" in words).fail(f"{message} {advice}", Exit.MISTAKE)
        return int(Exit.MISTAKE)
