"""A log for work that may be done again, which says nothing until it is published."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import methodcaller

from uqzoo.findings import Finding
from uqzoo.workflow.log import Log


@dataclass
class DraftLog(Log):
    """It keeps its entries in order, for another log."""

    entries: list[Callable[[Log], None]] = field(default_factory=list)

    def say(self, text: str = "", *, bold: bool = False) -> None:
        self.entries.append(methodcaller("say", text, bold=bold))

    def note(self, text: str, *findings: Finding, model: str | None = None) -> None:
        self.entries.append(methodcaller("note", text, *findings, model=model))

    def warn(self, text: str, *findings: Finding, model: str | None = None) -> None:
        self.entries.append(methodcaller("warn", text, *findings, model=model))

    def publish(self, log: Log) -> None:
        """Enter it all in `log`."""
        log.facts |= self.facts
        for entry in self.entries:
            entry(log)
