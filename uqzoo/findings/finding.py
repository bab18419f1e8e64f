"""A finding: something that a user should know of a table, a fit or a score, as a value."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from inspect import signature
from typing import Any, Literal, NamedTuple

from uqzoo.base.audience import Audience, current_audience, speaking_to
from uqzoo.base.errors import TrustWarning

#: The first two set a fit's grade. A `"warning"` does not, and a `"note"` is not warned of.
type Severity = Literal["unusable", "caution", "warning", "note"]


class Words(NamedTuple):
    """What was found, and what to do about it."""

    problem: str
    remedy: str = ""


class Kind(NamedTuple):
    """The usual severity of a code's findings, and how they are worded from their figures."""

    severity: Severity
    wording: Callable[..., Words]


#: Every kind of finding, by its code. docs/warnings.md lists them.
KINDS: dict[str, Kind] = {}


@dataclass(frozen=True)
class Finding:
    """Something to know about a table, a fit or a score.

    Attributes
    ----------
    code
        What kind of thing it is. Codes keep their meaning from release to release.
    severity
        `"unusable"` or `"caution"`, which set the grade; `"warning"`; or `"note"`.
    figures
        The numbers and names that the message is made from. A `cause` is another finding.
    model
        In a blend or a comparison, the fit that it is about.
    audience
        Whose spelling of options its words use. By default, that of whoever reads it.

    Examples
    --------
    >>> short = Linear().fit(X, y, seed=0, draws=20)
    >>> "low_ess" in [finding.code for finding in short.health.findings]
    True
    """

    code: str
    severity: Severity
    figures: Mapping[str, Any] = field(default_factory=dict, hash=False)
    model: str | None = None
    audience: Audience | None = field(default=None, compare=False, repr=False)

    def _words(self) -> Words:
        with speaking_to(self.audience or current_audience()):
            return KINDS[self.code].wording(**self.figures)

    @property
    def topic(self) -> str:
        """The module of `uqzoo.findings` that words it, such as `"sampling"`."""
        return KINDS[self.code].wording.__module__.rpartition(".")[2]

    @property
    def problem(self) -> str:
        """What was found."""
        problem = self._words().problem
        return problem if self.model is None else f"In {self.model!r}: {problem}"

    @property
    def remedy(self) -> str:
        """What to do about it, with options named as the reader would type them."""
        return self._words().remedy

    @property
    def message(self) -> str:
        """The problem, and then the remedy."""
        return f"{self.problem} {self.remedy}".strip()

    def with_severity(self, severity: Severity) -> "Finding":
        """The same, where it matters more or less than usual."""
        return replace(self, severity=severity)

    def as_dict(self) -> dict[str, Any]:
        """Its fields and its message, for JSON."""
        figures = dict(self.figures)
        if "cause" in figures:
            figures["cause"] = figures["cause"].as_dict()
        return {
            "code": self.code,
            "severity": self.severity,
            "figures": figures,
            "model": self.model,
            "message": self.message,
        }

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> "Finding":
        """The inverse of `as_dict`."""
        figures = dict(plain["figures"])
        if "cause" in figures:
            figures["cause"] = cls.from_dict(figures["cause"])
        return cls(plain["code"], plain["severity"], figures, plain["model"])


def kind[**P](severity: Severity) -> Callable[[Callable[P, Words]], Callable[P, Finding]]:
    """Declare a kind of finding by a function that words it.

    The function's name is the code, and its arguments are the figures. Calling the decorated
    function gives the `Finding`, which is worded only when it is read.
    """

    def declare(wording: Callable[P, Words]) -> Callable[P, Finding]:
        KINDS[wording.__name__] = Kind(severity, wording)

        @wraps(wording)
        def found(*args: P.args, **kwargs: P.kwargs) -> Finding:
            figures = signature(wording).bind(*args, **kwargs).arguments
            return Finding(wording.__name__, severity, dict(figures))

        return found

    return declare


def messages(findings: Iterable[Finding]) -> tuple[str, ...]:
    """Each one's message, once."""
    return tuple(dict.fromkeys(finding.message for finding in findings))


def in_words(findings: Iterable[Finding]) -> str:
    """Their messages, as one paragraph."""
    return " ".join(messages(findings))


def distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each finding once, in order."""
    return tuple(dict.fromkeys(findings))


def warn(*findings: Finding, about: str = "", stacklevel: int = 1) -> None:
    """Give one `TrustWarning` that carries these findings, if there are any."""
    if findings:
        warning = TrustWarning(f"{about}: {in_words(findings)}" if about else in_words(findings))
        warning.findings = findings
        warnings.warn(warning, stacklevel=stacklevel + 1)
