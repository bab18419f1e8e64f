"""What a comparison comes to: the answer, and which findings are warnings or only notes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from uqzoo.api import entrants
from uqzoo.api.advice import answer_from
from uqzoo.api.blend import Blend
from uqzoo.api.comparison import caveats_in, verdict_in, with_weights
from uqzoo.api.entrants import Entrant
from uqzoo.api.predictor import Predictor
from uqzoo.findings import Finding, in_words, run
from uqzoo.findings.fitting import model_note
from uqzoo.validation import prior_sensitivity
from uqzoo.validation.schemes import HeldOut
from uqzoo.workflow.assessment import Assessment
from uqzoo.workflow.failures import explain, stop_if_interrupted
from uqzoo.workflow.log import Log
from uqzoo.workflow.scoring import Scoring


def assess(
    table: pd.DataFrame,
    fits: Mapping[str, Entrant],
    scoring: Scoring,
    log: Log,
    blend_weights: Mapping[str, float] | None = None,
) -> Assessment:
    """Give the listener the answer and the table, and then log what qualifies them.

    The assessment's table has any `blend_weights` in place of its own.
    """
    table = with_weights(table, blend_weights)
    answer = None
    try:
        answer = answer_from(table, fits, scoring.arguments)
    except Exception as error:  # the table is still worth having
        stop_if_interrupted()
        log.tell(run.answer_failed(explain(error)))
    scheme = entrants.scheme_of(fits, **scoring.arguments)
    held = {name: entrants.hold_out(name, fits, scheme) for name in table.index}
    accuracy = None
    if any(fit.classes for fit in fits.values()):
        scored = table.index[np.isfinite(table["elpd"])]
        accuracy = {name: _accuracy(held[name]) for name in scored if fits[name].classes}
    unreliable = frozenset(name for name in held if held[name].in_doubt)
    assessment = Assessment(table, answer, accuracy, unreliable)
    log.listener.show_comparison(assessment)
    for caveat in caveats_in(table, about_evidence=False):
        log.tell(caveat)
    for name in table.index:
        _log_findings(name, table, fits[name], held[name], log)
    return assessment


def log_grade(path: object, fit: Predictor, log: Log) -> str:
    """Log the grade of a saved fit that is about to be used, with its reasons, and return it."""
    health = fit.health
    log.facts["grade"] = health.grade
    log.facts["trusted"] = not fit.sampling_problems and health.grade == "sound"
    for reason in health.verdict.findings:
        log.warn(f"{path} is graded {health.grade}. {reason.message}", reason)
    on_weights: tuple[Finding, ...] = fit.findings if isinstance(fit, Blend) else ()
    for finding in on_weights:
        if finding.severity == "note":
            log.tell(finding)
        else:
            log.warn(f"{path}: {finding.message}", finding)
    return health.grade


def _accuracy(held: HeldOut) -> float:
    return float(np.mean(held.predictive.mode() == held.y.to_numpy()))


def _log_findings(name: str, table: pd.DataFrame, fit: Entrant, held: HeldOut, log: Log) -> None:
    """Warn about the model to use. Any other's faults are a footnote, without their remedies."""
    members = fit.model_average.members.values() if isinstance(fit, Predictor) else ()
    on_rows = [finding for member in members for finding in member.findings]
    log.tell_once(*on_rows)
    told = {finding.code for finding in on_rows}
    reasons = [finding for finding in verdict_in(table, name).findings if finding.code not in told]
    if table.attrs["best"] not in (name, None):
        if reasons:
            problems = " ".join(reason.problem for reason in reasons)
            log.note(f"{name} ({table['grade'][name]}): {problems}", *reasons, model=name)
        return
    for reason in reasons:
        log.warn(f"{name}: {reason.message}", reason, model=name)
    warned_of = {reason.code for reason in reasons}
    on_scores = [finding for finding in held.findings if finding.code not in warned_of]
    if on_scores:
        log.note(f"{name}: {in_words(on_scores)}", *on_scores, model=name)
    for remark in () if isinstance(fit, Predictor) else fit.remarks:
        log.note(f"{name}: {remark.message}", remark, model=name)
    for member in members:
        for finding in prior_sensitivity.findings(member):
            log.note(f"{name}: {finding.message}", finding, model=name)
        for note in member.plan.notes:
            log.note(f"{name}: {note}", model_note(note), model=name)
