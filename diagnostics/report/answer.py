"""The answer in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.api.blend import Blend
from uqzoo.api.entrants import Entrant, assumptions
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.api.trace import Trace
from uqzoo.base.arrays import some_rows
from uqzoo.base.errors import joined, listed
from uqzoo.data.support import Support
from uqzoo.diagnostics.plots import grids, priors
from uqzoo.diagnostics.report.page import as_given, cell, percent, reason
from uqzoo.findings import Finding, in_words
from uqzoo.findings.traces import WITH_THE_MODEL
from uqzoo.posterior.ensemble_bias import has_shape
from uqzoo.validation.calibration import Calibration, calibration_of
from uqzoo.validation.calibration_tests import MOST_ROWS
from uqzoo.validation.grading import Verdict, judge
from uqzoo.validation.horizons import future_change
from uqzoo.validation.model_weights import is_tie
from uqzoo.validation.reservations import APPROXIMATIONS, reservations
from uqzoo.validation.schemes import HeldOut, LeaveOneOut, Scheme, rescored

METHODS = {
    "nuts": "NUTS sampling",
    "exact": "closed form",
    **APPROXIMATIONS,
    "optimise": "optimisation",
    "blend": "blending other fits",
    "trace": "its own sampler",
}
#: A model books misfit as noise if it finds this many times the noise that a better one finds.
_EXCESS_NOISE = 1.25


@dataclass(frozen=True, eq=False)
class Entry:
    """One fit in a report, with how it is scored and the results that several parts use."""

    name: str
    fit: Predictor
    scheme: Scheme
    support: Support = field(default_factory=Support)

    @cached_property
    def held(self) -> HeldOut:
        """Every row, predicted without it."""
        return rescored(self.scheme.hold_out(self.fit.model_average), self.support)

    @cached_property
    def verdict(self) -> Verdict:
        """Its grade on those rows."""
        return judge(self.fit.model_average, self.held)

    @cached_property
    def doubts(self) -> list[Finding]:
        """Each reason not to take its numbers at face value."""
        found = [*self.verdict.findings]
        found += reservations(self.fit.model_average, self.held, self.verdict)
        if isinstance(self.fit, Blend):
            found += [finding for finding in self.fit.findings if finding.severity != "note"]
        return found

    @cached_property
    def sample(self) -> HeldOut:
        """Those rows, or as many of them as `checked` uses."""
        return self.held.take(some_rows(len(self.held), MOST_ROWS))

    @cached_property
    def checked(self) -> Calibration:
        """Their calibration."""
        return calibration_of(self.fit, self.held, most_integrals=500)

    @cached_property
    def parts(self) -> pd.DataFrame:
        """The `aleatoric` and `epistemic` parts at the held-out rows.

        At a row that it was trained on, a flexible model has far less doubt than at a new one.
        """
        held = self.sample
        if self.scale == "entropy" and not self.fit.classes:  # this takes a quadrature per row
            held = held.take(grids.some(len(held), 100))
        elif held.predictive.support and not held.predictive.support.counted:  # and this, per draw
            held = held.take(grids.some(len(held), 300))
        predictive = held.predictive.log_scale() if self.scale == "log" else held.predictive
        parts = predictive.chunked.parts(self.fit.model_average.measure)
        return pd.DataFrame({name: parts[name] for name in ("aleatoric", "epistemic")})

    @cached_property
    def future_change(self) -> float:
        """The mean of the epistemic part that was change yet to happen."""
        held = self.sample.take(grids.some(len(self.sample), 300))
        return float(future_change(self.fit.model_average, held).mean())

    @property
    def scale(self) -> str:
        """`"entropy"`, or else the scale of the variances in `parts`: `"log"` or `"original"`."""
        if self.fit.model_average.measure == "entropy":
            return "entropy"
        return "log" if self.fit.data.schema.logged else "original"

    @property
    def noise_share(self) -> float | None:
        """The aleatoric share of the mean variance. Entropies are not given as shares."""
        means = self.parts.mean()
        if self.scale == "entropy" or not np.isfinite(means).all():
            return None
        return float(means["aleatoric"] / means.sum())

    @property
    def noise(self) -> float:
        """The noise's root mean variance, or its mean entropy."""
        mean = float(self.parts["aleatoric"].mean())
        return mean if self.scale == "entropy" else mean**0.5


@dataclass(frozen=True, eq=False)
class TraceEntry:
    """The like for a trace without its model, which has no `parts`."""

    name: str
    fit: Trace
    scheme: Scheme
    held: HeldOut

    @property
    def verdict(self) -> Verdict:
        """Its grade."""
        return self.fit.verdict

    @property
    def doubts(self) -> list[Finding]:
        """Each reason not to take its numbers at face value."""
        return [finding for finding in self.fit.health.findings if finding.severity != "note"]

    @property
    def sample(self) -> HeldOut:
        """As many of its rows as `checked` uses."""
        return self.held.take(some_rows(len(self.held), MOST_ROWS))

    @property
    def checked(self) -> Calibration:
        """Their calibration."""
        return self.fit.calibration()


type AnyEntry = Entry | TraceEntry


def with_models(entries: Sequence[AnyEntry]) -> list[Entry]:
    """Those that are no bare trace."""
    return [entry for entry in entries if isinstance(entry, Entry)]


@dataclass(frozen=True)
class Answer:
    """What the report opens with.

    `grades` are those of the models that the headline names. `doubts` pairs a subject with
    sentences about it.
    """

    headline: str
    grades: dict[str, str]
    best: list[str]
    noise_headline: str
    noise_share: float | None
    noise: list[str]
    doubts: list[tuple[str, list[str]]]


def answer(table: pd.DataFrame, entries: Sequence[AnyEntry], failures: Mapping[str, str]) -> Answer:
    """The answer, from `compare`'s table and its entries in the same order."""
    scored = [entry for entry in entries if np.isfinite(table["elpd"][entry.name])]
    scored = [entry for entry in scored if entry.verdict.grade != "unusable"]
    top, *others = [e for e in scored if not isinstance(e.fit, Blend)] or scored or entries
    best = next((entry for entry in entries if entry.name == table.attrs["best"]), top)
    if isinstance(best.fit, Blend) and best is not top:
        top, others = best, [top, *others]
    named = [best]
    if not scored:
        headline = "No model can be used"
        named = list(entries)
    elif not others:
        headline = f"Only one was scored: {best.name}"
    elif tied := [entry for entry in others if not beats(top, entry)]:
        named = [top, *tied]
        headline = f"A tie: {joined([entry.name for entry in named])}"
    else:
        headline = f"{best.name} predicts best"
    if others and table.attrs["provisional"]:
        headline += ", provisionally"
    how = (
        f"{best.name!r} was fitted by {method(best.fit)}, and scored by {best.held.method}. ELPD "
        "measures how well a model predicts rows that it has not seen. " + in_words(best.held.scope)
    ).strip()

    noise_headline, share, noise = _noise_card(best)
    if share is not None:
        noise.append("Any signal that the model misses, or has no input for, counts as noise.")
    try:
        noise += misfit(with_models(scored), with_models(scored))
    except Exception as error:
        noise.append(f"The models' noise could not be compared. {reason(error)}")
    if best.verdict.reasons and isinstance(best, Entry):
        noise.append(f"This split is in doubt, since {best.name!r} failed a check.")

    doubts = [(name, [f"failed, and is left out. {why}"]) for name, why in failures.items()]
    for entry in sorted(entries, key=lambda entry: entry is not best):
        if found := entry.doubts:  # the others' remedies are in their own sections
            brief = dict.fromkeys(f.message if entry is best else f.problem for f in found)
            doubts.append((f"{entry.name} ({entry.verdict.grade}):", list(brief)))
    if assumed := assumptions({entry.name: entry.fit for entry in entries}):
        doubts.append(("The comparison:", [finding.message for finding in assumed]))
    said = [table.attrs["verdict"], how]
    grades = {entry.name: str(entry.verdict.grade) for entry in named}
    return Answer(headline, grades, said, noise_headline, share, noise, doubts)


def _noise_card(best: AnyEntry) -> tuple[str, float | None, list[str]]:
    """Its headline, the noise's share, and its first sentence."""
    if isinstance(best, TraceEntry):
        needed = f"A trace cannot tell noise from the model's doubt. {WITH_THE_MODEL} can."
        return "Not known", None, [needed]
    try:
        return _noise_headline(best), best.noise_share, [split(best)]
    except Exception as error:
        return "Not known", None, [reason(error)]


def method(fit: Entrant) -> str:
    """How the fit was made."""
    if isinstance(fit, Fit) and priors.estimate(fit) is not None:
        return "maximum likelihood"
    name = getattr(fit, "method", "")
    return METHODS.get(name, name)


def beats(first: AnyEntry, second: AnyEntry) -> bool:
    """Whether the first predicts clearly better."""
    differences = first.held.elpd - second.held.elpd
    return bool(differences.sum() > 0) and not is_tie(differences, first.held.groups)


def split(entry: Entry) -> str:
    """How a model divides its uncertainty about held-out rows."""
    noise, doubt = entry.parts.mean()
    if entry.scale == "entropy":
        cause = "overlap between the classes" if entry.fit.classes else "noise"
        return (
            f"For a held-out row, {entry.name!r} has on average {cell(noise + doubt, 2)} nats of "
            f"entropy: {cell(noise, 2)} is {cause} (aleatoric), and {cell(doubt, 2)} is the "
            "model's own doubt (epistemic)."
        )
    if (share := entry.noise_share) is None:
        return f"The tails of {entry.name!r} are too heavy for a finite variance."
    target = ("ln " if entry.scale == "log" else "") + entry.fit.data.schema.target
    if change := min(entry.future_change, doubt):
        shares = [percent(part / (noise + doubt)) for part in (noise, change, doubt - change)]
        return (
            f"For held-out rows, {entry.name!r} puts {shares[0]} of the predictive variance of "
            f"{target} down to noise (sd {cell(entry.noise)}), {shares[1]} to change that had yet "
            f"to happen (sd {cell(change**0.5)}), and {shares[2]} to doubt about the level and the "
            f"parameters (sd {cell((doubt - change) ** 0.5)})."
        )
    return (
        f"For held-out rows, {entry.name!r} puts {percent(share)} of the predictive variance of "
        f"{target} down to noise (sd {cell(entry.noise)}), and {percent(1 - share)} to its own "
        f"doubt (sd {cell(doubt**0.5)})."
    )


def misfit(entries: list[Entry], scored: list[Entry]) -> list[str]:
    """Name those of `entries` that find clearly more noise than a clearly better model does."""
    found: dict[Entry, list[str]] = {}
    for entry in entries:
        if entry not in scored or (entry.scale == "entropy" and not entry.fit.classes):
            continue
        for other in (e for e in scored if e.scale == entry.scale and isinstance(e.fit, Fit)):
            own, less = (e.parts["aleatoric"].mean() for e in (entry, other))
            if (_is_student(other) and not _is_student(entry)) or _is_count(entry):
                continue  # such an sd rests on the tails, and not on the residuals alone
            if beats(other, entry) and np.inf > own > _EXCESS_NOISE * less:
                found.setdefault(other, []).append(f"{entry.name!r} ({_noise(entry)})")
                break
    return [
        f"{joined(names)} {'books' if len(names) == 1 else 'book'} misfit as noise: the better "
        f"{other.name!r} finds only {_noise(other)}."
        for other, names in found.items()
    ]


def _is_count(entry: Entry) -> bool:
    return entry.fit.model_average.support.counted


def _is_student(entry: Entry) -> bool:
    return isinstance(entry.fit, Fit) and getattr(entry.fit.model, "noise", None) == "student"


def _noise(entry: Entry) -> str:
    forms = {"entropy": "{} nats", "log": "sd {} on the log scale", "original": "sd {}"}
    return forms[entry.scale].format(cell(entry.noise))


def span(key: Any) -> str:
    """A bin of an input, in words."""
    if not isinstance(key, pd.Interval):
        return str(key)
    return " to ".join(dict.fromkeys(as_given(end) for end in (key.left, key.right)))


def earning(entry: Entry) -> Iterator[str]:
    """Whether each step up through the nested fits predicts better than the last."""
    fit = entry.fit
    scheme = entry.scheme if entry.scheme.is_test else LeaveOneOut()
    assert isinstance(fit, Fit)
    scored = {name: scheme.hold_out(part.model_average) for name, part in fit.nested.items()}
    for simpler, richer in pairwise(scored):
        shape = has_shape(fit.nested[richer].posterior)
        term, fault = ("G", "the noise's size or shape") if shape else ("δ", "the mean")
        differences = scored[richer].elpd - scored[simpler].elpd
        gain, error = entry.held.summed(differences)
        size = f"{abs(gain):,.1f} ± {error:,.1f} in ELPD"
        if is_tie(differences, entry.held.groups):
            words = (
                f"{term} does not clearly earn its place: adding it "
                f"{'gains' if differences.sum() > 0 else 'loses'} {size}, which is within the "
                "noise."
            )
        elif differences.sum() > 0:
            words = (
                f"{term} earns its place: adding it gains {size}. Without it, the ensemble gets "
                f"{fault} wrong."
            )
        else:
            words = f"{term} does not earn its place: adding it loses {size}."
        if doubtful := [name for name in (simpler, richer) if not scored[name].reliable]:
            words += f" This is provisional, since the LOO of {listed(doubtful)} is unreliable."
        yield words
    if entry.scheme.names_units and not entry.scheme.is_test:
        yield "The nested fits are scored row by row, not by group, which flatters δ and G."


def _noise_headline(best: Entry) -> str:
    if best.noise_share is not None:
        where = ", on the log scale" if best.scale == "log" else ""
        return f"{percent(best.noise_share).capitalize()} of the uncertainty{where}"
    if best.scale != "entropy":
        return "The variance is not finite"
    return f"{cell(best.noise, 2)} of {cell(best.parts.mean().sum(), 2)} nats"
