"""The figures of the first screen: a fit's error, its coverage, and the inputs that matter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import some_rows
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.validation import baselines
from uqzoo.validation.calibration_tests import MOST_ROWS, is_inside, pit_of
from uqzoo.validation.horizons import by_horizon, future_change
from uqzoo.validation.permutation_importance import FEWEST_ROWS, permutation_importance
from uqzoo.validation.rare_class import rare_classes
from uqzoo.validation.schemes import HeldOut

#: A share of rows in new groups that is too small to count.
_FEW_NEW = 0.02


@dataclass(frozen=True, kw_only=True, repr=False)
class Answer:
    """Which model to use, how wrong it will be, what drives it, and what to do next.

    Attributes
    ----------
    model, grade, tied
        The fit to use, if there is one; its grade; and the others that do about as well.
    error, baseline, baseline_error
        Its mean absolute error on held-out rows, or its share of wrong classes; what it is compared
        with; and that one's error.
    baselines
        By name, the error of each baseline that was tried. A forecast has several.
    by_horizon
        For a forecast, from the `first` to the `last` step ahead: the held-out `rows`, and their
        `error` and `coverage`.
    score, baseline_score, gained
        Their CRPS, or their Brier score for classes; and whether the model's is clearly the lower.
    rare_classes
        By label, the rarest first: its `recall` and `precision`, which is None if it is never the
        likeliest class; and the held-out `rows` that have it, are `predicted` to, and are `found`.
    coverage
        The share of those rows inside its 90% interval. None for classes.
    important
        The inputs that matter, the most first. Those that share their importance come together.
    reducible
        The share of an interval's width, or of a class's entropy, that more rows could remove.
    sentences, next_step
        All that in words, and the one thing to do.
    """

    model: str | None = None
    grade: str = "unusable"
    tied: Sequence[str] = ()
    error: float | None = None
    baseline: str = ""
    baseline_error: float | None = None
    baselines: Mapping[str, float] = field(default_factory=dict, hash=False)
    by_horizon: Sequence[Mapping[str, float]] = field(default=(), hash=False)
    score: float | None = None
    baseline_score: float | None = None
    gained: bool = False
    rare_classes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, hash=False)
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


def cached_importance(fit: ModelAverage, held: HeldOut) -> pd.DataFrame:
    """`permutation_importance`, found once for a fit and its held-out rows."""
    known = next(iter(fit.members.values())).memory.setdefault("importance", {})
    key = held.elpd.tobytes()
    if key not in known:
        known[key] = permutation_importance(fit, held)
    return known[key]


def facts_of(fit: ModelAverage, held: HeldOut, members: Sequence[str]) -> Answer:
    """An answer's figures, found once for a fit, its held-out rows and any ensemble's `members`."""
    known = next(iter(fit.members.values())).memory.setdefault("answer", {})
    key = (held.elpd.tobytes(), *members)
    if key not in known:
        known[key] = _facts(fit, held, members)
    facts: Answer = known[key]
    return facts


def _facts(fit: ModelAverage, whole: HeldOut, members: Sequence[str]) -> Answer:
    held = whole.take(some_rows(len(whole), MOST_ROWS))
    found = baselines.errors(fit, whole, members)
    important = {}
    if len(whole) >= FEWEST_ROWS and fit.data.schema.names and not fit.has_only_time:
        table = cached_importance(fit, whole)
        for name, others in table.loc[table["important"], "shared_with"].items():
            important[frozenset([name, *others])] = [n for n in table.index if n in (name, *others)]
    return Answer(
        error=found.own,
        baseline=found.baseline,
        baseline_error=found.theirs,
        baselines=found.every,
        by_horizon=by_horizon(fit, held),
        score=found.own_score,
        baseline_score=found.their_score,
        gained=found.gained,
        rare_classes=rare_classes(fit, held),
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
        if not held.scheme.is_test:  # the fit knows these rows' groups, so some are made new
            columns = {e.name: e.columns[-1] for data in fit.tables for e in data.schema.effects}
            numbers = [column.name for column in fit.data.schema.columns if column.kind != "text"]
            for effect, share in held.new_shares.items():
                if (name := columns[effect]) not in numbers:
                    X[name] = X[name].astype(object).mask(places < share, "(new)")
        parts = fit.parts(X, fit.predict(X), fit.measure)
        change = parts.get("future_change", 0.0)
    else:
        predictive = held.predictive.log_scale() if held.predictive.logged else held.predictive
        parts = predictive.chunked.parts(fit.measure)
        change = future_change(fit, held)
    # No number of rows tells the effect of a group that is yet to come, or what has yet to happen.
    noise = parts["aleatoric"] + parts.get("new_groups", 0.0) + change
    total = parts["aleatoric"] + parts["epistemic"]
    if not np.isfinite(total).all():
        return None
    power = 1.0 if fit.data.n_classes else 0.5
    return max(float(1 - np.mean(noise**power) / max(np.mean(total**power), 1e-300)), 0.0)
