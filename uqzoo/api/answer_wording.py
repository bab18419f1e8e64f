"""The first screen in plain words: which fit to use, how wrong it will be, and what to do next."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from uqzoo.api.answer import Answer, facts_of
from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import counted, joined
from uqzoo.findings import Finding
from uqzoo.findings.finding import Words
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.validation.grading import Verdict
from uqzoo.validation.proper_score import score_name
from uqzoo.validation.reservations import reservations
from uqzoo.validation.schemes import HeldOut

#: More rows are worth advising if they could narrow the intervals by this share.
_WORTH_MEASURING = 0.1
#: An error below this share of the baseline's reads as a gain, whatever the score says.
_SEEMING_GAIN = 0.95
_MOST_NAMED = 4
_MOST_RARE = 2
LIMITS = "Where only a limit is known, the error is the one that the model expects beyond it."
#: By topic, a fault that does not lower the grade, without the sampler's terms.
_EXCUSED = {
    "sampling": "Its parameters did not all settle, so quote only its predictions.",
    "cross_validation": "A few rows' scores are rough, by too little to change the ranking.",
}


def amount(value: float) -> str:
    """A size to three digits, as people write it."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 100 <= abs(rounded) < 1e12 else f"{rounded:.3g}"


def answer_for(
    name: str,
    fit: ModelAverage,
    held: HeldOut,
    verdict: Verdict,
    tied: Sequence[str] = (),
    members: Sequence[str] = (),
    others: Mapping[str, str] | None = None,
) -> Answer:
    """The answer, where `fit` is the one to use and `held` are its held-out rows.

    `others` are the grades of the fits that it was compared with, by name.
    """
    if verdict.unusable:
        return Answer(
            sentences=[f"Do not use {name}: it failed its checks."], next_step=verdict.reasons[0]
        )
    members = [member for member in members or fit.ensemble if member in held.X]
    facts = replace(facts_of(fit, held, members), model=name, grade=verdict.grade, tied=tuple(tied))
    caution = _caution(_chief(verdict), fit, held) if verdict.caution else None
    doubts = _other_doubts(fit, held, verdict)
    sentences = [choice(facts, bool(doubts)), *_mixture(fit, others or {})]
    sentences.append(_error(facts, fit, held))
    sentences += rare_class_sentences(facts.rare_classes)
    if held.predictive.sides.any():
        sentences.append(LIMITS)
    if facts.coverage is not None:
        sentences.append(f"Its 90% intervals held {facts.coverage:.0%} of the true values.")
    if len(facts.by_horizon) > 1:
        sentences.append(_by_horizon(facts.by_horizon))
    sentences += [finding.problem for finding in (*held.few_unit_findings, *held.scope)]
    if not fit.has_only_time:
        sentences.append(_important_inputs(facts, fit))
    if facts.reducible is not None:
        sentences.append(_more_rows(facts.reducible, fit))
    if caution is not None:
        sentences.append(f"The caution: {caution.problem}")
    sentences += doubts
    mixed = () if fit.only else fit.members
    sentences += flagged_others({n: grade for n, grade in (others or {}).items() if n not in mixed})
    errors = {name: facts.error or 0.0, **facts.baselines}
    largest = max(errors.values()) or 1
    return replace(
        facts,
        sentences=sentences,
        next_step=_next_step(facts, fit, caution),
        bars=[(of, _shown(error, fit), error / largest) for of, error in errors.items()],
    )


def _shown(error: float | None, fit: ModelAverage) -> str:
    return f"{error:.1%}" if fit.data.n_classes else amount(error or 0.0)


def choice(facts: Answer, has_doubts: bool) -> str:
    """The first sentence: which fit to use."""
    if not facts.gained:
        return f"No model clearly beats {facts.baseline}. The best of them is {facts.model}."
    if facts.grade != "sound":
        sentence = f"Use {facts.model}, with caution."
    elif has_doubts:
        sentence = f"Use {facts.model}. Its predictions passed their checks."
    else:
        sentence = f"Use {facts.model}. It passed its checks."
    if facts.tied:
        verb = "does" if len(facts.tied) == 1 else "do"
        sentence += f" {joined(facts.tied)} {verb} about as well."
    return sentence


def _mixture(fit: ModelAverage, grades: Mapping[str, str]) -> list[str]:
    """What a blend is made of, and which of those models are not sound."""
    if fit.only:
        return []
    shares = sorted(zip(fit.shares, fit.members, strict=True), reverse=True)
    sentences = [f"The blend mixes {joined([f'{name} ({share:.0%})' for share, name in shares])}."]
    if flagged := [name for _, name in shares if grades.get(name, "sound") != "sound"]:
        sentences.append(f"Taken alone, {joined(flagged)} failed a check.")
    return sentences


def _error(facts: Answer, fit: ModelAverage, held: HeldOut) -> str:
    target = fit.data.schema.target
    own = _shown(facts.error, fit)
    against = f"against {_shown(facts.baseline_error, fit)} for {facts.baseline}"
    rows = held.scheme.rows_phrase
    if fit.data.n_classes:
        sentence = f"On {rows}, it got {target} wrong {own} of the time, {against}."
    else:
        sentence = f"On {rows}, its predictions of {target} were typically off by {own}, {against}."
    error = facts.error or 0.0
    theirs = facts.baseline_error or 0.0
    scores = f"{amount(facts.score or 0.0)} against {amount(facts.baseline_score or 0.0)}"
    if facts.gained and error >= theirs:
        sentence += (
            f" Its gain is in the probabilities that it gives: a {score_name(fit)} of {scores}."
        )
    elif not facts.gained and error < _SEEMING_GAIN * theirs:
        sentence += (
            f" The {score_name(fit)}, which judges the whole prediction, shows no clear gain: "
            f"{scores}."
        )
    return sentence


def _by_horizon(parts: Sequence[Mapping[str, float]]) -> str:
    clauses = []
    for part in parts:
        steps = " to ".join(dict.fromkeys(f"{part[end]:,}" for end in ("first", "last")))
        clauses.append(f"{steps}, off by {amount(part['error'])} with {part['coverage']:.0%} held")
    return f"By steps ahead: {'; '.join(clauses)}."


def rare_class_sentences(rare: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The recall and the precision of the rarest classes."""
    sentences = []
    for label, own in list(rare.items())[:_MOST_RARE]:
        recall = f"It found {own['found']} of the {counted(own['rows'], 'row')} of {label} "
        recall += f"(recall {own['recall']:.0%})"
        if own["predicted"]:
            sentences.append(
                f"{recall}, and was right in {own['found']} of the {own['predicted']} that it "
                f"called so (precision {own['precision']:.0%})."
            )
        else:
            sentences.append(
                f"{recall}: that is never its likeliest class, so there is no precision. Go by its "
                "probability."
            )
    return sentences


def _important_inputs(facts: Answer, fit: ModelAverage) -> str:
    if not facts.important:
        return "No single input clearly matters." if facts.gained else "No input clearly helps."
    first, *rest = (_set_of_inputs(names, fit) for names in facts.important)
    if not rest:
        return f"It relies most on {first}."
    return f"It relies most on {first}, then on {_few(rest, _MOST_NAMED - 1)}."


def _set_of_inputs(names: Sequence[str], fit: ModelAverage) -> str:
    if set(names) == set(fit.ensemble):
        return "the members"
    return names[0] if len(names) == 1 else f"{names[0]} (together with {_few(names[1:], 2)})"


def _few(names: Sequence[str], most: int) -> str:
    return joined([*names[:most], f"{len(names) - most} more"] if len(names) > most else names)


def _more_rows(reducible: float, fit: ModelAverage) -> str:
    share = "under 1%" if reducible < 0.01 else f"about {reducible:.0%}"
    if fit.data.n_classes:
        return (
            f"More rows could remove {share} of its doubt. The rest is overlap between the classes."
        )
    change = ", and change that has yet to happen" if fit.time_terms else ""
    return (
        f"More rows could narrow its intervals by {share}. The rest is scatter that it cannot "
        f"explain{change}."
    )


def _is_technical(finding: Finding) -> bool:
    return finding.topic in ("sampling", "fitting", "cross_validation")


def _chief(verdict: Verdict) -> Finding:
    """A fault of the table or of the predictions says more than one of the sampler."""
    return min(verdict.caution, key=_is_technical)


def _other_doubts(fit: ModelAverage, held: HeldOut, verdict: Verdict) -> list[str]:
    """A sentence for each kind of thing that is flagged, beside the chief caution."""
    graded = [_caution(finding, fit, held).problem for finding in verdict.caution]
    chief = _caution(_chief(verdict), fit, held).problem if graded else ""
    sentences = [f"Also: {problem}" for problem in graded if problem != chief]
    topics = {finding.topic for finding in verdict.caution}
    for finding in reservations(fit, held, verdict):
        if finding.topic not in _EXCUSED:
            sentences.append(finding.problem)
        elif finding.topic not in topics:
            sentences.append(_EXCUSED[finding.topic])
    return list(dict.fromkeys(sentences))


def flagged_others(grades: Mapping[str, str]) -> list[str]:
    """A sentence on the rivals that are not sound, if there are any."""
    flagged = [f"{name} ({grade})" for name, grade in grades.items() if grade != "sound"]
    return [f"Of the other models, {joined(flagged)} failed a check."] if flagged else []


def _caution(finding: Finding, fit: ModelAverage, held: HeldOut) -> Words:
    """A reason for caution, without the sampler's terms, and its remedy."""
    check_it = (
        f"Check it on rows that it has never seen, with {option('folds', 5)} or with "
        f"{option('test', ...)}."
    )
    if finding.topic == "sampling":
        problem = "Another run of its fit may give somewhat different numbers."
        if any(member.plan.geometry == "separate" for member in fit.members.values()):
            return Words(problem, check_it)
        return Words(
            problem, f"Fit it again for longer: raise {option('tune')} and {option('draws')}."
        )
    if finding.topic == "cross_validation" and held.scheme.is_loo:
        return Words("These figures rest on a shortcut that failed, and may flatter it.", check_it)
    if finding.topic == "cross_validation":
        return Words(
            "Some of the refits behind these figures failed or did not settle.",
            f"Fit it again for longer: raise {option('tune')}.",
        )
    return Words(finding.problem, finding.remedy or check_it)


def _next_step(facts: Answer, fit: ModelAverage, caution: Words | None) -> str:
    if caution is not None and (facts.gained or facts.important):
        return caution.remedy
    if fit.time_terms:
        forecast = for_audience(
            library="fit.forecast", run="result.forecast", shell="uqzoo forecast"
        )
        return f"Look ahead with {forecast}, and fit again as later rows come."
    if not facts.gained:
        return (
            f"Look for other inputs that bear on {fit.data.schema.target}, or add rows. Until "
            "then, this model adds only its intervals."
        )
    if facts.reducible is None:
        return "Predict with it, and check it on new rows as they come."
    if facts.reducible < _WORTH_MEASURING:
        return "Predict with it. To make it surer, find a new input: more rows would add little."
    suggest = for_audience(library="fit.suggest", run="result.best.suggest", shell="uqzoo suggest")
    return f"Predict with it. To make it surer, measure more rows: {suggest} says which."
