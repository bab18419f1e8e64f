"""How the workflow reports: it keeps a log, and tells a listener as things happen."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

from uqzoo.base.audience import current_audience
from uqzoo.base.errors import TrustWarning

if TYPE_CHECKING:
    from uqzoo.findings import Finding
    from uqzoo.workflow.assessment import Assessment


class Listener(Protocol):
    """Whoever watches the work, such as a terminal."""

    @property
    def progress(self) -> bool:
        """Whether progress bars are wanted."""

    def say(self, text: str = "", *, bold: bool = False) -> None:
        """Take a line on what is happening."""

    def warn(self, text: str) -> None:
        """Take a warning."""

    def show_comparison(self, assessment: "Assessment") -> None:
        """Take the answer, and the table behind it."""


@dataclass(frozen=True)
class Silent:
    """A listener that shows nothing, unless it is progress bars."""

    progress: bool = False

    def say(self, text: str = "", *, bold: bool = False) -> None:
        """Do nothing."""

    def warn(self, text: str) -> None:
        """Do nothing."""

    def show_comparison(self, assessment: "Assessment") -> None:
        """Do nothing."""


@dataclass
class Log:
    """What has been found so far. It outlives an error, so that a caller can still report it.

    Attributes
    ----------
    facts
        Results by name, as the commands' JSON gives them.
    notes
        What was assumed, chosen or left out, in words.
    warnings
        The text of each warning, with the findings that it states.
    findings
        The findings behind the notes and the warnings, each once.
    started
        When the work began, by `time.monotonic`.
    """

    listener: Listener = field(default_factory=Silent)
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: "dict[str, tuple[Finding, ...]]" = field(default_factory=dict)
    findings: "list[Finding]" = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    def say(self, text: str = "", *, bold: bool = False) -> None:
        """Pass on a line that is not kept."""
        self.listener.say(text, bold=bold)

    def tell(self, *findings: "Finding") -> None:
        """Give each finding in its own words, as a note or a warning by its severity."""
        for finding in findings:
            if finding.severity == "note":
                self.note(finding.message, finding)
            else:
                self.warn(finding.message, finding)

    def tell_once(self, *findings: "Finding") -> None:
        """The same, for findings that several models may share."""
        for finding in findings:
            if finding not in self.findings:
                self.tell(finding)

    def note(self, text: str, *findings: "Finding", model: str | None = None) -> None:
        """Keep and say a note, which states any `findings` on a `model`."""
        self._keep(findings, model)
        self.notes.append(text)
        self.say(text)

    def warn(self, text: str, *findings: "Finding", model: str | None = None) -> None:
        """Keep and give a warning, once."""
        stated = self._keep(findings, model)
        if text not in self.warnings:
            self.warnings[text] = stated
            self.listener.warn(text)

    def _keep(self, findings: "tuple[Finding, ...]", model: str | None) -> "tuple[Finding, ...]":
        # They are read after the run has ended, and must still name the run's own options.
        audience = current_audience()
        named = tuple(
            replace(finding, model=finding.model or model, audience=audience)
            for finding in findings
        )
        for finding in named:
            if finding not in self.findings:
                self.findings.append(finding)
        return named


@contextmanager
def logging_warnings(log: Log, category: type[Warning] = TrustWarning) -> Iterator[None]:
    """Put the block's warnings of this category in the log, in place of showing them."""
    show = warnings.showwarning

    def catch(warning: Warning | str, *where: Any, **rest: Any) -> None:
        from uqzoo.findings.run import other_warning

        if isinstance(warning, category):
            findings = getattr(warning, "findings", ()) or [other_warning(str(warning))]
            log.warn(str(warning), *findings)
        else:
            show(warning, *where, **rest)

    with warnings.catch_warnings():
        warnings.simplefilter("always", TrustWarning)
        warnings.showwarning = catch  # type: ignore[assignment]
        yield


@contextmanager
def warning_afterwards(log: Log) -> Iterator[None]:
    """Give the block's logged warnings to Python when it ends, each as a `TrustWarning`.

    They point at the caller of the function that holds the block.
    """
    earlier = len(log.warnings)
    try:
        with logging_warnings(log):
            yield
    finally:
        for text, findings in list(log.warnings.items())[earlier:]:
            warning = TrustWarning(text)
            warning.findings = findings
            warnings.warn(warning, stacklevel=4)
