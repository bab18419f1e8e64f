"""What a command says: sentences and tables for people, or one JSON object for programs."""

import errno
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Option

from uqzoo.workflow.json_values import plain
from uqzoo.workflow.log import Log

if TYPE_CHECKING:
    import pandas as pd

    from uqzoo.api.answer import Answer
    from uqzoo.workflow.assessment import Assessment

_SCORES = ("elpd", "se", "elpd_diff", "dse")
#: A closed pipe, the same on Windows, and a closed terminal.
_NO_READER = (errno.EPIPE, errno.EINVAL, errno.EIO)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass
class Output:
    """The workflow's listener. Warnings, errors and progress bars go to standard error."""

    json: Annotated[
        bool, Option("--json", help="Print one JSON object.", rich_help_panel="Output")
    ] = False
    quiet: Annotated[
        bool,
        Option("--quiet", "-q", help="Print only warnings and errors.", rich_help_panel="Output"),
    ] = False
    log: Log = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.log = Log(self)

    @property
    def progress(self) -> bool:
        """Whether progress bars are wanted. They appear only on a terminal."""
        return not self.quiet

    def say(self, text: str = "", *, bold: bool = False) -> None:
        """A line for people only."""
        self.show(text, "bold" if bold else "")

    def show(self, text: str, style: str) -> None:
        """The same, in any of Rich's styles."""
        if not (self.json or self.quiet):
            _print(sys.stdout, Text(_line(text), style))

    def warn(self, text: str) -> None:
        """A warning. Nothing silences it."""
        _print(sys.stderr, Text.assemble(("Warning: ", "yellow"), _line(text)))

    def show_comparison(self, assessment: "Assessment") -> None:
        """The answer, the table and the verdict."""
        from uqzoo.workflow.scoring import as_rows

        table = assessment.table
        weights = assessment.blend_weights
        if assessment.answer is not None:
            self._show_answer(assessment.answer)
        lines = []
        for name, row in table.iterrows():
            weight = weights[name] if weights else row["weight"]
            scores = [_rounded(row[column], 1) for column in _SCORES]
            lines.append([name, row["grade"], *scores, _rounded(weight, 2), row["scored_by"]])
        self.table(["model", "grade", *_SCORES, "weight", "scored by"], lines)
        self.say(table.attrs["verdict"], bold=True)
        if len(table) > 1:
            mixture = "the saved blend" if weights else "the mixture that predicts these rows best"
            self.say(f"weight is each model's share of {mixture}. It is not a probability.")
        self._show_accuracy(assessment)
        for key in ("verdict", "best", "grade", "reasons"):
            self.log.facts[key] = table.attrs[key]
        self.log.facts["trusted"] = assessment.trusted
        self.log.facts["comparison"] = as_rows(table).to_dict("records")

    def _show_answer(self, answer: "Answer") -> None:
        """The first screen: its sentences, a bar for each error, and the next step."""
        self.log.facts["answer"] = {k: value for k, value in vars(answer).items() if k != "bars"}
        first, *rest = answer.sentences
        self.say()
        self.say(first, bold=True)
        for line in rest:
            self.say(line)
        width = max((len(name) for name, _, _ in answer.bars), default=0)
        block = _block(sys.stdout)
        for name, text, share in answer.bars:
            self.say(f"  {name:>{width}}  {block * max(round(30 * share), 1)} {text}")
        self.say(f"Next: {answer.next_step}", bold=True)

    def _show_accuracy(self, assessment: "Assessment") -> None:
        if assessment.accuracy is None:
            return
        self.log.facts["accuracy"] = assessment.accuracy
        shown = []
        for name, accuracy in assessment.accuracy.items():
            mark = " (unreliable)" if name in assessment.unreliable else ""
            shown.append(f"{name} {accuracy:.1%}{mark}")
        if shown:
            self.say(f"Held-out accuracy: {', '.join(shown)}.")

    def frame(self, rows: "pd.DataFrame", digits: int) -> None:
        """A DataFrame for people, with its numbers to so many significant digits."""

        def shown(cell: object) -> str:
            return f"{cell:.{digits}g}" if isinstance(cell, float) else str(cell)

        records = rows.to_dict("records")
        self.table(list(rows), ([shown(cell) for cell in row.values()] for row in records))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """A table for people. No cell is ever cut short."""
        if self.json or self.quiet:
            return
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for position, name in enumerate(header):
            table.add_column(Text(_line(name)), justify="right" if position else "left")
        for row in rows:
            table.add_row(*(Text(_line(cell)) for cell in row))
        _print(sys.stdout, table)

    def fail(self, message: str, code: int) -> None:
        """End with an error."""
        message = " ".join(message.splitlines())
        self.log.facts["error"] = message
        _print(sys.stderr, Text.assemble(("Error: ", "bold red"), _line(message)))
        self.finish(code)

    def finish(self, code: int) -> None:
        """End, with the JSON object if that was asked for."""
        if not self.json:
            return
        result = {
            **self.log.facts,
            "notes": self.log.notes,
            "warnings": list(self.log.warnings),
            "findings": [finding.as_dict() for finding in self.log.findings],
            "exit_code": int(code),
        }
        _write(sys.stdout, json.dumps(plain(result), indent=2) + "\n")


def _rounded(value: float, places: int) -> str:
    return "-" if math.isnan(value) else f"{value:.{places}f}"


def _block(stream: TextIO) -> str:
    return "█" if Console(file=stream).encoding.startswith("utf") else "#"


def _line(text: str) -> str:
    """The text on one line, with nothing that a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], " ".join(text.splitlines()))


def _print(stream: TextIO, content: Text | Table) -> None:
    console = Console(file=stream, width=10_000)  # the terminal wraps, and a log keeps whole lines
    with console.capture() as capture:
        console.print(content)
    _write(stream, "".join(line.rstrip() + "\n" for line in capture.get().splitlines()))


def _write(stream: TextIO, text: str) -> None:
    encoding = Console(file=stream).encoding  # Rich looks through the proxy of its progress bars
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        if error.errno not in _NO_READER:
            raise
        # As after `| head`. The files are still wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
