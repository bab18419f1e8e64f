"""The first screen: a fit's worth, in a few plain sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import some_rows
from uqzoo.base.errors import first_sentence, joined
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.validation import baselines
from uqzoo.validation.calibration_tests import MOST_ROWS, is_inside, pit_of
from uqzoo.validation.grading import Verdict
from uqzoo.validation.holdout import HeldOut
from uqzoo.validation.permutation_importance import permutation_importance

#: More rows are worth advising if they could narrow the intervals by this share.
_WORTH_MEASURING = 0.1
_MOST_NAMED = 4
#: A share of rows in new groups that is too small to count.
_FEW_NEW = 0.02
_CHECK_IT = "Check it on rows that it has never seen, with folds=5 or with test=."


@dataclass(frozen=True, kw_only=True, repr=False)
class Answer:
    """Which model to use, how wrong it will be, what drives it, and what to do next.

    Attributes
    ----------
    model, grade, tied
        The fit to use, if there is one; its grade; and the others that do about as well.
    error, baseline, baseline_error, gained
        Its mean absolute error on held-out rows, or its share of wrong classes; what it is compared
        with, and that one's error; and whether it does clearly better.
    coverage
        The share of those rows inside its 90% interval. None for classes.
    important
        The inputs that matter, the most first. Those that share their worth come together.
    reducible
        The share of an interval's width, or of a class's doubt, that more rows could remove.
    sentences, next_step
        All that in words, and the one thing to do.
    """

    model: str | None = None
    grade: str = "unusable"
    tied: Sequence[str] = ()
    error: float | None = None
    baseline: str = ""
    baseline_error: float | None = None
    gained: bool = False
    coverage: float | None = None
    important: Sequence[Sequence[str]] = ()
    reducible: float | None = None
    sentences: Sequence[str] = ()
    next_step: str = ""
    #: The errors in words, each with what it is of and its share of the larger.
    bars: Sequence[tuple[str, str, float]] = field(default=(), compare=False)

    def __repr__(self) -> str:
        return "\n".join([*self.sentences, f"Next: {self.next_step}"])

    def _repr_html_(self) -> str:
        return as_html(self)


def as_html(answer: Answer) -> str:
    """The sentences and the bars, for a notebook."""
    first, *rest = map(escape, answer.sentences)
    bars = "".join(
        f'<tr><td>{escape(name)}</td><td style="width:14em"><div style="height:0.8em;width:'
        f'{max(100 * share, 1):.0f}%;background:#7B8794"></div></td><td>{escape(text)}</td></tr>'
        for name, text, share in answer.bars
    )
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{first}</strong><br>'
        f"{'<br>'.join(rest)}</p><table>{bars}</table>"
        f"<p><strong>Next:</strong> {escape(answer.next_step)}</p></div>"
    )


def amount(value: float) -> str:
    """A size to three digits, as people write it."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 100 <= abs(rounded) < 1e12 else f"{rounded:.3g}"


def cached_importance(fit: ModelAverage, held: HeldOut, how: Mapping[str, Any]) -> pd.DataFrame:
    """`worth`, found once for a fit and its held-out rows."""
    known = next(iter(fit.members.values())).memory.setdefault("worth", {})
    if (key := held.elpd.tobytes()) not in known:
        known[key] = permutation_importance(fit, held, how)
    return known[key]


def answer_for(
    name: str,
    fit: ModelAverage,
    held: HeldOut,
    verdict: Verdict,
    how: Mapping[str, Any],
    tied: Sequence[str] = (),
    members: Sequence[str] = (),
) -> Answer:
    """The answer, where `fit` is the one to use and the rows `held` were held out as `how` says."""
    if verdict.unusable:
        return Answer(
            sentences=[f"Do not use {name}: it failed its checks."], next_step=verdict.unusable[0]
        )
    members = [m for m in members or fit.ensemble if m in held.X]
    known = next(iter(fit.members.values())).memory.setdefault("answer", {})
    if (key := (held.elpd.tobytes(), *members)) not in known:
        known[key] = _facts(fit, held, how, members)
    facts = replace(known[key], model=name, grade=verdict.grade, tied=tuple(tied))
    shown = "{:.1%}".format if fit.data.n_classes else amount
    sizes = {name: facts.error, facts.baseline: facts.baseline_error}
    return replace(
        facts,
        sentences=[
            s for s in _sentences(facts, fit, held, verdict, [*map(shown, sizes.values())]) if s
        ],
        next_step=_next_step(facts, fit, held, verdict),
        bars=[(n, shown(size), size / (max(sizes.values()) or 1)) for n, size in sizes.items()],
    )


def _facts(
    fit: ModelAverage, whole: HeldOut, how: Mapping[str, Any], members: Sequence[str]
) -> Answer:
    held = whole.take(some_rows(len(whole), MOST_ROWS))
    found = baselines.errors(fit, whole, members)
    important = {}
    if found.gained or members:  # the best of several fits to noise may seem to use an input
        table = cached_importance(fit, whole, how)
        for name, others in table.loc[table["important"], "shared_with"].items():
            important[frozenset([name, *others])] = [n for n in table.index if n in (name, *others)]
    return Answer(
        error=found.own,
        baseline=found.baseline,
        baseline_error=found.theirs,
        gained=found.gained,
        coverage=None if fit.data.n_classes else float(is_inside(pit_of(held), 0.9).mean()),
        important=list(important.values()),
        reducible=_reducible(fit, held.take(some_rows(len(held), 100 if fit.support else 300))),
    )


def _reducible(fit: ModelAverage, held: HeldOut) -> float | None:
    """Unknown for optima, whose spread is no measure of what rows could teach."""
    optimised = any(member.settings.method == "optimise" for member in fit.members.values())
    if optimised or (fit.measure == "entropy" and not fit.data.n_classes):
        return None
    if max(held.new_shares.values(), default=0) > _FEW_NEW:
        X = held.X.copy()
        places = np.linspace(0, 1, len(held), endpoint=False)
        for name, share in held.new_shares.items() if held.method != "test rows" else ():
            X[name] = X[name].astype(object).mask(places < share, "(new)")
        parts = fit.parts(X, fit.predict(X), fit.measure)
    else:
        predictive = held.predictive.log_scale() if held.predictive.logged else held.predictive
        parts = predictive.chunked.parts(fit.measure)
    # No number of rows tells the effect of a group that is yet to come.
    noise = parts["aleatoric"] + parts.get("new_groups", 0.0)
    total = parts["aleatoric"] + parts["epistemic"]
    if not np.isfinite(total).all():
        return None
    power = 1.0 if fit.data.n_classes else 0.5
    return max(float(1 - np.mean(noise**power) / max(np.mean(total**power), 1e-300)), 0.0)


def _sentences(
    facts: Answer, fit: ModelAverage, held: HeldOut, verdict: Verdict, sizes: list[str]
) -> list[str]:
    target = fit.data.schema.target
    own, theirs = sizes
    where = {
        "test": "the test rows",
        "grouped": "groups that it had not seen",
        "forward": "later rows",
    }
    rows = where.get(held.method.split()[0], "rows that it had not seen")
    if facts.gained:
        care = "It passed its checks." if facts.grade == "sound" else ""
        others = (
            f" {joined(facts.tied)} do{'es' * (len(facts.tied) == 1)} about as well."
            if facts.tied
            else ""
        )
        first = f"Use {facts.model}{'.' if care else ', with caution.'} {care}".strip() + others
    else:
        first = f"No model clearly beats {facts.baseline}. The best of them is {facts.model}."
    if fit.data.n_classes:
        error = (
            f"On {rows}, it got {target} wrong {own} of the time, against {theirs} for "
            f"{facts.baseline}."
        )
        if facts.gained and (facts.error or 0) >= (facts.baseline_error or 0):
            error += " Its gain is in the probabilities that it gives."
    else:
        error = (
            f"On {rows}, its predictions of {target} were typically off by {own}, against "
            f"{theirs} for {facts.baseline}."
        )
    held_so = (
        ""
        if facts.coverage is None
        else f"Its 90% intervals held {facts.coverage:.0%} of the true values."
    )
    doubt = f"The caution: {_doubt(fit, held, verdict)[0]}" if verdict.caution else ""
    return [
        first,
        error,
        baselines.LIMITS * bool(held.predictive.sides.any()),
        held_so,
        first_sentence(baselines.rough(held)),
        held.scope and first_sentence(held.scope),
        _matters(facts, fit),
        _more_rows(facts, fit),
        doubt,
    ]


def _matters(facts: Answer, fit: ModelAverage) -> str:
    ensemble = set(fit.ensemble)
    names = [
        "the members"
        if {*each} == ensemble
        else each[0]
        if len(each) == 1
        else f"{each[0]} (together with {_few(each[1:], 2)})"
        for each in facts.important
    ]
    if not names:
        return "No single input clearly matters." if facts.gained else "No input clearly helps."
    rest = f", then on {_few(names[1:], _MOST_NAMED - 1)}" if names[1:] else ""
    return f"It relies most on {names[0]}{rest}."


def _few(names: Sequence[str], most: int) -> str:
    return joined([*names[:most], f"{len(names) - most} more"] if len(names) > most else names)


def _more_rows(facts: Answer, fit: ModelAverage) -> str:
    if facts.reducible is None:
        return ""
    share = "under 1%" if facts.reducible < 0.01 else f"about {facts.reducible:.0%}"
    if fit.data.n_classes:
        return (
            f"More rows could remove {share} of its doubt. The rest is overlap between the classes."
        )
    return (
        f"More rows could narrow its intervals by {share}. The rest is scatter that it cannot "
        "explain."
    )


def _doubt(fit: ModelAverage, held: HeldOut, verdict: Verdict) -> tuple[str, str]:
    """The chief reason for caution, without the sampler's terms, and its remedy."""
    sampled = fit.gathered(
        [m.sampling_problems * (m.settings.method != "optimise") for m in fit.members.values()]
    )
    # A fault of the table or of the predictions says more than one of the sampler.
    reason = min(verdict.caution, key=lambda line: line in (*fit.sampling_problems, held.note))
    if reason in sampled:
        remedy = "Fit it again for longer: raise tune and draws."
        if any(member.plan.geometry == "separate" for member in fit.members.values()):
            remedy = _CHECK_IT
        return "another run of its fit may give somewhat different numbers.", remedy
    if reason == held.note and held.in_doubt:
        if held.method.startswith("LOO"):
            return "these figures rest on a shortcut that failed, and may flatter it.", _CHECK_IT
        remedy = "Fit it again for longer: raise tune."
        return "some of the refits behind these figures failed or did not settle.", remedy
    fault, _, remedy = reason.rpartition(". ")
    fault = f"{fault}." if fault else reason
    return fault[:1].lower() + fault[1:], remedy


def _next_step(facts: Answer, fit: ModelAverage, held: HeldOut, verdict: Verdict) -> str:
    target = fit.data.schema.target
    if not facts.gained:
        return (
            f"Look for other inputs that bear on {target}, or add rows. Until then, this model "
            "adds only its intervals."
        )
    if verdict.caution:
        return _doubt(fit, held, verdict)[1]
    if facts.reducible is None:
        return "Predict with it, and check it on new rows as they come."
    if facts.reducible >= _WORTH_MEASURING:
        return "Predict with it. To make it surer, measure more rows: fit.suggest says which."
    return "Predict with it. To make it surer, find a new input: more rows would add little."
