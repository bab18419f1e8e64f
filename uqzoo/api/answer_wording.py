"""The first screen in plain words: which fit to use, how wrong it will be, and what to do next."""

from collections.abc import Sequence
from dataclasses import replace

from uqzoo.api.answer import Answer, facts_of
from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import joined
from uqzoo.findings import Finding
from uqzoo.findings.finding import Words
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.validation.grading import Verdict
from uqzoo.validation.schemes import HeldOut

#: More rows are worth advising if they could narrow the intervals by this share.
_WORTH_MEASURING = 0.1
_MOST_NAMED = 4
LIMITS = "Where only a limit is known, any value beyond it counts as right."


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
) -> Answer:
    """The answer, where `fit` is the one to use and `held` are its held-out rows."""
    if verdict.unusable:
        return Answer(
            sentences=[f"Do not use {name}: it failed its checks."], next_step=verdict.reasons[0]
        )
    members = [member for member in members or fit.ensemble if member in held.X]
    facts = replace(facts_of(fit, held, members), model=name, grade=verdict.grade, tied=tuple(tied))
    caution = _chief_caution(fit, held, verdict) if verdict.caution else None
    sentences = [_choice(facts), _error(facts, fit, held)]
    if held.predictive.sides.any():
        sentences.append(LIMITS)
    if facts.coverage is not None:
        sentences.append(f"Its 90% intervals held {facts.coverage:.0%} of the true values.")
    sentences += [finding.problem for finding in (*held.roughness, *held.scope)]
    sentences.append(_important_inputs(facts, fit))
    if facts.reducible is not None:
        sentences.append(_more_rows(facts.reducible, fit))
    if caution is not None:
        sentences.append(f"The caution: {caution.problem}")
    errors = {name: facts.error or 0.0, facts.baseline: facts.baseline_error or 0.0}
    largest = max(errors.values()) or 1
    return replace(
        facts,
        sentences=sentences,
        next_step=_next_step(facts, fit, caution),
        bars=[(of, _shown(error, fit), error / largest) for of, error in errors.items()],
    )


def _shown(error: float | None, fit: ModelAverage) -> str:
    return f"{error:.1%}" if fit.data.n_classes else amount(error or 0.0)


def _choice(facts: Answer) -> str:
    if not facts.gained:
        return f"No model clearly beats {facts.baseline}. The best of them is {facts.model}."
    if facts.grade == "sound":
        sentence = f"Use {facts.model}. It passed its checks."
    else:
        sentence = f"Use {facts.model}, with caution."
    if facts.tied:
        verb = "does" if len(facts.tied) == 1 else "do"
        sentence += f" {joined(facts.tied)} {verb} about as well."
    return sentence


def _error(facts: Answer, fit: ModelAverage, held: HeldOut) -> str:
    target = fit.data.schema.target
    own = _shown(facts.error, fit)
    against = f"against {_shown(facts.baseline_error, fit)} for {facts.baseline}"
    rows = held.scheme.rows_phrase
    if not fit.data.n_classes:
        return f"On {rows}, its predictions of {target} were typically off by {own}, {against}."
    sentence = f"On {rows}, it got {target} wrong {own} of the time, {against}."
    if facts.gained and (facts.error or 0) >= (facts.baseline_error or 0):
        sentence += " Its gain is in the probabilities that it gives."
    return sentence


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
    return (
        f"More rows could narrow its intervals by {share}. The rest is scatter that it cannot "
        "explain."
    )


def _is_technical(finding: Finding) -> bool:
    return finding.topic in ("sampling", "fitting", "cross_validation")


def _chief_caution(fit: ModelAverage, held: HeldOut, verdict: Verdict) -> Words:
    """The chief reason for caution, without the sampler's terms, and its remedy."""
    # A fault of the table or of the predictions says more than one of the sampler.
    chief = min(verdict.caution, key=_is_technical)
    check_it = (
        f"Check it on rows that it has never seen, with {option('folds', 5)} or with "
        f"{option('test', ...)}."
    )
    if chief.topic == "sampling":
        problem = "another run of its fit may give somewhat different numbers."
        if any(member.plan.geometry == "separate" for member in fit.members.values()):
            return Words(problem, check_it)
        return Words(
            problem, f"Fit it again for longer: raise {option('tune')} and {option('draws')}."
        )
    if chief.topic == "cross_validation" and held.scheme.is_loo:
        return Words("these figures rest on a shortcut that failed, and may flatter it.", check_it)
    if chief.topic == "cross_validation":
        return Words(
            "some of the refits behind these figures failed or did not settle.",
            f"Fit it again for longer: raise {option('tune')}.",
        )
    return Words(chief.problem[:1].lower() + chief.problem[1:], chief.remedy or check_it)


def _next_step(facts: Answer, fit: ModelAverage, caution: Words | None) -> str:
    if not facts.gained:
        return (
            f"Look for other inputs that bear on {fit.data.schema.target}, or add rows. Until "
            "then, this model adds only its intervals."
        )
    if caution is not None:
        return caution.remedy
    if facts.reducible is None:
        return "Predict with it, and check it on new rows as they come."
    if facts.reducible < _WORTH_MEASURING:
        return "Predict with it. To make it surer, find a new input: more rows would add little."
    suggest = for_audience(library="fit.suggest", run="result.best.suggest", shell="uqzoo suggest")
    return f"Predict with it. To make it surer, measure more rows: {suggest} says which."
