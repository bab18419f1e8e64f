"""What a command says: sentences and tables for people, or one JSON object for programs."""

import json
import math
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Option

from uqzoo.base.flags import in_flags

if TYPE_CHECKING:
    from uqzoo.api.answer import Answer
    from uqzoo.api.predictor import Predictor
    from uqzoo.findings import Finding

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass
class Output:
    """Results go to standard output; warnings, errors and progress bars to standard error."""

    json: Annotated[
        bool, Option("--json", help="Print one JSON object.", rich_help_panel="Output")
    ] = False
    quiet: Annotated[
        bool,
        Option("--quiet", "-q", help="Print only warnings and errors.", rich_help_panel="Output"),
    ] = False
    results: dict[str, Any] = field(default_factory=dict, init=False)
    notes: list[str] = field(default_factory=list, init=False)
    warnings: list[str] = field(default_factory=list, init=False)

    @property
    def progress(self) -> bool:
        """Whether progress bars are wanted. They appear only on a terminal."""
        return not self.quiet

    def say(self, text: str = "", style: str = "") -> None:
        """A line for people only."""
        if not (self.json or self.quiet):
            _print(sys.stdout, Text(_line(text), style))

    def note(self, *sentences: str) -> None:
        """Something that was assumed, chosen or left out."""
        for sentence in map(in_flags, sentences):
            self.notes.append(sentence)
            self.say(sentence)

    def warn(self, sentence: str) -> None:
        """A reason for doubt. Nothing silences it, and it is given once."""
        if (sentence := in_flags(sentence)) not in self.warnings:
            self.warnings.append(sentence)
            _print(sys.stderr, Text.assemble(("Warning: ", "yellow"), _line(sentence)))

    def findings(self, found: Iterable["Finding"]) -> None:
        """What is suspect in the training rows, each thing once."""
        for finding in found:
            if finding.severity != "note":
                self.warn(finding.message)
            elif in_flags(finding.message) not in self.notes:
                self.note(finding.message)

    def doubt(self, path: object, fit: "Predictor") -> None:
        """Give the grade of the saved fit in use, and the reasons for it."""
        health = fit.health
        self.results["grade"] = health.grade
        self.results["trusted"] = not fit.sampling_problems and health.grade == "sound"
        for reason in health.reasons:
            self.warn(f"{path} is graded {health.grade}. {reason}")
        for doubt in getattr(fit, "doubts", ()):
            self.warn(f"{path}: {doubt}")
        self.note(*getattr(fit, "notes", ()))

    def answer(self, answer: "Answer") -> None:
        """The first screen: its sentences, a bar for each error, and the next step."""
        first, *rest = sentences = [in_flags(line) for line in answer.sentences]
        step = in_flags(answer.next_step)
        facts = {name: value for name, value in vars(answer).items() if name != "bars"}
        self.results["answer"] = facts | {"sentences": sentences, "next_step": step}
        self.say()
        self.say(first, "bold")
        for line in rest:
            self.say(line)
        width = max((len(bar[0]) for bar in answer.bars), default=0)
        block = _block(sys.stdout)
        for name, text, share in answer.bars:
            self.say(f"  {name:>{width}}  {block * max(round(30 * share), 1)} {text}")
        self.say(f"Next: {step}", "bold")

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
        self.results["error"] = message = " ".join(in_flags(message).splitlines())
        _print(sys.stderr, Text.assemble(("Error: ", "bold red"), _line(message)))
        self.finish(code)

    def finish(self, code: int) -> None:
        """End, with the JSON object if that was asked for."""
        if self.json:
            said = {"notes": self.notes, "warnings": self.warnings, "exit_code": int(code)}
            _write(sys.stdout, json.dumps(plain({**self.results, **said}), indent=2) + "\n")


class Silent(Output):
    """For a second reading of a file, about which everything has been said."""

    def note(self, *sentences: str) -> None:
        """Nothing."""

    def warn(self, sentence: str) -> None:
        """Nothing."""


def plain(value: Any) -> Any:
    """A value as JSON can hold it. A number that is missing or infinite becomes None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def _block(stream: TextIO) -> str:
    return "█" if (stream.encoding or "utf-8").lower().startswith("utf") else "#"


def _line(text: str) -> str:
    """The text on one line, with nothing that a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], " ".join(text.splitlines()))


def _print(stream: TextIO, content: Text | Table) -> None:
    console = Console(file=stream, width=10_000)  # the terminal wraps, and a log keeps whole lines
    with console.capture() as capture:
        console.print(content)
    _write(stream, "".join(line.rstrip() + "\n" for line in capture.get().splitlines()))


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except BrokenPipeError:  # as after `| head`: the files are still wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
