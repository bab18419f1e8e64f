"""The first screen, where the fit to use is a trace without its model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from uqzoo.api.answer import Answer
from uqzoo.api.answer_wording import amount, choice, flagged_others
from uqzoo.api.trace import Trace
from uqzoo.base.errors import joined
from uqzoo.findings.traces import WITH_THE_MODEL
from uqzoo.validation.calibration_tests import is_inside
from uqzoo.validation.proper_score import LEAST_SHARE, is_clear


def trace_answer(name: str, trace: Trace, tied: Sequence[str], others: Mapping[str, str]) -> Answer:
    """The answer for a usable trace. `others` are the grades of its rivals, by name."""
    verdict = trace.verdict
    facts = Answer(model=name, grade=verdict.grade, tied=tuple(tied))
    if trace.has_predictions:
        facts = _with_errors(facts, trace)
        sentences = [choice(facts, not trace.health.loo_ok), *facts.sentences]
    else:
        sentences = [f"Use {name}, with caution." if verdict.caution else f"Use {name}."]
        sentences += [f"It is tied with {joined(tied)}."] if tied else []
    sentences += [f"The caution: {finding.problem}" for finding in verdict.caution[:1]]
    sentences += [f"Also: {finding.problem}" for finding in verdict.caution[1:]]
    sentences += [finding.problem for finding in trace.remarks]
    return replace(facts, sentences=sentences + flagged_others(others), next_step=_next_step(trace))


def _with_errors(facts: Answer, trace: Trace) -> Answer:
    """Its errors by LOO, beside those of a baseline that knows only the other rows' y."""
    assert trace.observed is not None
    checked = trace.calibration()
    terms = checked.pointwise
    y = trace.observed[terms.index]
    others = (y.sum() - y) / (len(y) - 1)
    if trace.classes:
        commonest = int(y.mean() > 0.5)
        baseline = f"always answering {commonest}"
        own, theirs = 1 - terms["accuracy"].mean(), np.mean(y != commonest)
        scores, their_scores = 2 * terms["brier"], 2 * (y - others) ** 2
        shown = [f"{own:.1%}", f"{theirs:.1%}"]
        said = f"it got {trace.target} wrong {shown[0]} of the time"
    else:
        baseline = "predicting the average"
        own, theirs = terms["error"].abs().mean(), np.abs(y - others).mean()
        distances = np.abs(y - y[:, None]).sum(axis=1) / (len(y) - 1)
        scores, their_scores = terms["crps"], distances - distances.mean() / 2
        shown = [amount(own), amount(theirs)]
        said = f"its predictions of {trace.target} were typically off by {shown[0]}"
    sentences = [f"On rows that it had not seen, {said}, against {shown[1]} for {baseline}."]
    coverage = None if trace.classes else float(is_inside(checked.pit, 0.9).mean())
    if coverage is not None:
        sentences.append(f"Its 90% intervals held {coverage:.0%} of the true values.")
    is_gain = is_clear(their_scores - scores.to_numpy(), None, stats.norm.sf(2))
    largest = max(own, theirs) or 1
    return replace(
        facts,
        error=float(own),
        baseline=baseline,
        baseline_error=float(theirs),
        score=float(scores.mean()),
        baseline_score=float(their_scores.mean()),
        gained=bool(is_gain and scores.mean() < (1 - LEAST_SHARE) * their_scores.mean()),
        coverage=coverage,
        sentences=sentences,
        bars=[(str(facts.model), shown[0], own / largest), (baseline, shown[1], theirs / largest)],
    )


def _next_step(trace: Trace) -> str:
    if not trace.convergence.ok:
        return "Sample it again, with four chains and more tuning and draws."
    if trace.held_out().in_doubt:
        return f"Repair its LOO by refitting, with {WITH_THE_MODEL}.loo(repair=True)."
    if remedies := [finding.remedy for finding in trace.verdict.caution if finding.remedy]:
        return remedies[0]
    if not trace.has_predictions:
        return "Add observed_data and posterior_predictive to the trace, to see its errors."
    return f"To predict with it and to split its uncertainty, use {WITH_THE_MODEL}."
